#include "target/unwind_table.h"

#include <dwarf.h>
#include <sys/mman.h>

#include "base/memory.h"
#include "base/text.h"
#include "trace/event.h"

#define MAX_INDEX_BYTES (UINT64_C(16) << 20)
#define MAX_FRAME_BYTES (UINT64_C(1) << 30)
#define MAX_UNINDEXED_BYTES (UINT64_C(16) << 20)
#define MAX_ENTRY_BYTES (UINT64_C(1) << 20)
#define MAX_LOCATIONS 8192

#define SECTION_NAMES "\0.eh_frame_hdr\0.eh_frame\0.shstrtab"

struct section {
	uint64_t address, size;
};

/* .eh_frame_hdr as every linker writes it. Addresses count from its start. */
struct index_head {
	uint8_t version, encodings[3];
	int32_t frames;
	uint32_t count;
};

struct index_row {
	int32_t start, entry;
};

/* How a frame description entry begins. */
struct entry_head {
	uint32_t length, back_to_common;
	int32_t start;
	uint32_t size;
};

/* The made-up file: this, then the index, then the entries. */
struct image_head {
	Elf64_Ehdr file;
	Elf64_Phdr segment;
	Elf64_Shdr sections[4];
	char names[sizeof(SECTION_NAMES)];
};

struct unwind_table {
	unsigned users;
	struct binary *binary;
	uint64_t start;
	struct section index, frames;
	bool prepared;
	struct image_head *image; /* pages that are never filled in cost nothing */
	size_t image_size;
	struct map locations, names;
};

static struct section find_index(const struct binary *binary)
{
	static const uint8_t usual[] = { DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
					 DW_EH_PE_datarel | DW_EH_PE_sdata4 };
	struct section index;
	struct index_head head;
	uint64_t size;

	if (!binary_section(binary, ".eh_frame_hdr", &index.address, &size) ||
	    binary_read(binary, index.address, &head, sizeof(head)) != sizeof(head) ||
	    memcmp(head.encodings, usual, sizeof(usual)) != 0)
		return (struct section){ 0 };
	index.size = sizeof(head) + (uint64_t)head.count * sizeof(struct index_row);
	return index.size <= MIN(size, MAX_INDEX_BYTES) ? index : (struct section){ 0 };
}

/* Finds the entry that covers `address`. Returns where it is, or 0. */
static uint64_t find_entry(const struct binary *binary, struct section index, uint64_t address,
			   struct entry_head *head, uint64_t *start)
{
	size_t low = 0, high = index.size ? (index.size - sizeof(struct index_head)) / 8 : 0;
	struct index_row row, best = { 0 };

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (binary_read(binary, index.address + sizeof(struct index_head) + middle * 8,
				&row, sizeof(row)) != sizeof(row))
			return 0;
		if (index.address + row.start <= address) {
			best = row;
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	*start = index.address + best.start;
	if (!low ||
	    binary_read(binary, index.address + best.entry, head, sizeof(*head)) != sizeof(*head))
		return 0;
	return address - *start < head->size ? index.address + best.entry : 0;
}

struct code_span unwind_table_function(const struct binary *binary, uint64_t address)
{
	struct entry_head head;
	uint64_t start;

	if (!find_entry(binary, find_index(binary), address, &head, &start))
		return (struct code_span){ 0 };
	return (struct code_span){ start, head.size };
}

uint64_t unwind_table_function_size(const struct binary *binary, uint64_t address)
{
	struct code_span function = unwind_table_function(binary, address);

	return function.address == address ? function.size : 0;
}

static Elf64_Shdr section_header(uint32_t name, uint32_t type, struct section section, size_t at)
{
	return (Elf64_Shdr){ .sh_name = name,
			     .sh_type = type,
			     .sh_addr = section.address,
			     .sh_offset = at,
			     .sh_size = section.size,
			     .sh_addralign = 1 };
}

static void write_head(struct unwind_table *table)
{
	struct image_head *head = table->image;

	head->file = (Elf64_Ehdr)
	{
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		.e_type = ET_DYN,
#if defined(__x86_64__)
		.e_machine = EM_X86_64,
#else
		.e_machine = EM_AARCH64,
#endif
		.e_version = EV_CURRENT, .e_ehsize = sizeof(Elf64_Ehdr),
		.e_phoff = offsetof(struct image_head, segment), .e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = 1, .e_shoff = offsetof(struct image_head, sections),
		.e_shentsize = sizeof(Elf64_Shdr), .e_shnum = ARRAY_SIZE(head->sections),
		.e_shstrndx = 3,
	};
	head->segment = (Elf64_Phdr){ .p_type = PT_LOAD, .p_vaddr = table->start, .p_align = 1 };
	head->sections[1] = section_header(table->index.size ? 1 : 0, SHT_PROGBITS, table->index,
					   sizeof(*head));
	head->sections[2] = section_header(sizeof("\0.eh_frame_hdr"), SHT_PROGBITS, table->frames,
					   sizeof(*head) + table->index.size);
	head->sections[3] =
		section_header(0, SHT_STRTAB, (struct section){ 0, sizeof(head->names) },
			       offsetof(struct image_head, names));
	memcpy(head->names, SECTION_NAMES, sizeof(head->names));
}

static void load_frames(struct unwind_table *table, uint64_t address, uint64_t size)
{
	uint64_t at = address - table->frames.address;

	if (at < table->frames.size)
		binary_read(table->binary, address,
			    (char *)(table->image + 1) + table->index.size + at,
			    MIN(size, table->frames.size - at));
}

static void prepare(struct unwind_table *table)
{
	void *image;

	if (table->prepared)
		return;
	table->prepared = true;
	table->index = find_index(table->binary);
	if (!binary_section(table->binary, ".eh_frame", &table->frames.address,
			    &table->frames.size) ||
	    table->frames.size > (table->index.size ? MAX_FRAME_BYTES : MAX_UNINDEXED_BYTES))
		return;
	table->image_size = sizeof(*table->image) + table->index.size + table->frames.size;
	image = mmap(NULL, table->image_size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (image == MAP_FAILED)
		return;
	madvise(image, table->image_size, MADV_NOHUGEPAGE);
	table->image = image;
	write_head(table);
	/* A static program has no index, and libdw then reads its entries from the first on. */
	if (table->index.size)
		binary_read(table->binary, table->index.address, table->image + 1,
			    table->index.size);
	else
		load_frames(table, table->frames.address, table->frames.size);
}

static bool load_entry(struct unwind_table *table, uint64_t address)
{
	uint64_t start, entry, common;
	struct entry_head head;
	uint32_t length = 0;

	if (!table->image || !table->index.size)
		return table->image != NULL;
	entry = find_entry(table->binary, table->index, address, &head, &start);
	if (!entry)
		return false;
	common = entry + sizeof(head.length) - head.back_to_common;
	binary_read(table->binary, common, &length, sizeof(length));
	load_frames(table, common, MIN(length, MAX_ENTRY_BYTES) + sizeof(length));
	load_frames(table, entry, MIN(head.length, MAX_ENTRY_BYTES) + sizeof(length));
	return true;
}

/* C++ parameter lists run to kilobytes, and say little in a stack. */
static void drop_parameters(char *name)
{
	char *at = strrchr(name, ')');

	for (int depth = 0; at && at > name; at--) {
		depth += (*at == ')') - (*at == '(');
		if (!depth) {
			if (!text_starts_with(at, "(anonymous"))
				*at = '\0';
			return;
		}
	}
}

/* So do template arguments: vector<int> becomes vector<>. */
static void drop_template_arguments(char *name)
{
	char *to = name;
	int depth = 0;

	if (strstr(name, "operator<") || strstr(name, "operator>") || strstr(name, "->"))
		return;
	for (const char *from = name; *from; from++) {
		depth -= *from == '>';
		if (depth <= 0)
			*to++ = *from;
		depth += *from == '<';
	}
	*to = '\0';
}

static bool is_stub(const struct binary *binary, uint64_t address)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got" };
	uint64_t start, size;

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		if (binary_section(binary, sections[i], &start, &size) && address - start < size)
			return true;
	}
	return false;
}

static const char *name_at(struct unwind_table *table, uint64_t address)
{
	char *name = binary_function_at(table->binary, address), cut[FUNCTION_NAME_LIMIT];

	if (!name)
		return is_stub(table->binary, address) ? FUNCTION_STUB : "";
	drop_parameters(name);
	drop_template_arguments(name);
	text_copy(cut, sizeof(cut), name);
	free(name);
	return map_intern(&table->names, cut);
}

struct code_location unwind_table_look_up(struct unwind_table *table, uint64_t address)
{
	struct code_location *location = map_find_id(&table->locations, address);

	if (location)
		return *location;
	if (map_count(&table->locations) >= MAX_LOCATIONS) {
		map_clear(&table->locations);
		map_clear(&table->names);
	}
	prepare(table);
	location = map_obtain_id(&table->locations, address, sizeof(*location), NULL);
	*location = (struct code_location){ name_at(table, address), load_entry(table, address) };
	return *location;
}

Elf *unwind_table_elf(struct unwind_table *table)
{
	prepare(table);
	return table->image ? elf_memory((char *)table->image, table->image_size) : NULL;
}

struct unwind_table *unwind_table_get(struct map *tables, struct binary *binary, uint64_t start)
{
	uint64_t key[] = { (uintptr_t)binary, start };
	struct unwind_table *table = map_obtain(tables, key, sizeof(key), sizeof(*table), NULL);

	if (!table->users++) {
		table->binary = binary_get(binary);
		table->start = start;
	}
	return table;
}

void unwind_table_put(struct map *tables, struct unwind_table *table)
{
	if (--table->users)
		return;
	if (table->image)
		munmap(table->image, table->image_size);
	map_clear(&table->locations);
	map_clear(&table->names);
	binary_put(table->binary);
	map_remove(tables, table);
}
