#include "target/binary.h"

#include <gelf.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

#if defined(__x86_64__)
#define THIS_MACHINE EM_X86_64
#else
#define THIS_MACHINE EM_AARCH64
#endif

#define MAX_SEGMENTS 256
#define MAX_SECTIONS 65536
#define MAX_TABLE_BYTES (UINT64_C(256) << 20)

struct segment {
	uint64_t address, offset, size;
	bool executable;
};

/* Names stay in the file: libtorch alone has tens of megabytes of them. */
struct function {
	uint64_t address;
	uint32_t size;
	uint32_t name : 31, in_symtab : 1;
};

struct binary {
	atomic_int references;
	int fd;
	char *path;
	char build_id[41];
	VEC(struct segment) segments;

	pthread_mutex_t lock; /* for what follows, which is read on first use */
	bool indexed;
	VEC(struct function) functions;
	uint64_t names_at[2]; /* file offsets of .dynstr and .strtab */
};

/* A handle for one task only: libelf keeps whatever it has read until elf_end(). */
static Elf *begin_elf(int fd)
{
	size_t sections;
	Elf *elf;

	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	if (elf && (elf_getshdrnum(elf, &sections) != 0 || sections > MAX_SECTIONS)) {
		elf_end(elf);
		return NULL;
	}
	return elf;
}

static void read_build_id(struct binary *binary, Elf *elf, const GElf_Phdr *header)
{
	Elf_Data *data =
		elf_getdata_rawchunk(elf, (int64_t)header->p_offset, MIN(header->p_filesz, 4096),
				     header->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
	size_t at = 0, name_at, id_at;
	GElf_Nhdr note;

	while (data && (at = gelf_getnote(data, at, &note, &name_at, &id_at))) {
		const unsigned char *bytes = data->d_buf;

		if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != 4 ||
		    memcmp(bytes + name_at, "GNU", 4) != 0)
			continue;
		for (size_t i = 0; i < MIN(note.n_descsz, sizeof(binary->build_id) / 2); i++)
			snprintf(binary->build_id + 2 * i, 3, "%02x", bytes[id_at + i]);
	}
}

static bool read_headers(struct binary *binary, Elf *elf)
{
	GElf_Ehdr file;
	GElf_Phdr header;

	if (!elf || gelf_getclass(elf) != ELFCLASS64 || !gelf_getehdr(elf, &file) ||
	    file.e_machine != THIS_MACHINE || file.e_phnum > MAX_SEGMENTS)
		return false;
	for (int i = 0; i < file.e_phnum && gelf_getphdr(elf, i, &header); i++) {
		if (header.p_type == PT_NOTE)
			read_build_id(binary, elf, &header);
		if (header.p_type == PT_LOAD)
			*vec_add(&binary->segments) =
				(struct segment){ header.p_vaddr, header.p_offset, header.p_filesz,
						  header.p_flags & PF_X };
	}
	return binary->segments.count > 0;
}

struct binary *binary_open(int fd, const char *path)
{
	struct binary *binary = xcalloc(1, sizeof(*binary));
	Elf *elf = begin_elf(fd);
	bool usable;

	binary->references = 1;
	binary->fd = fd;
	binary->path = xstrdup(path);
	pthread_mutex_init(&binary->lock, NULL);
	usable = read_headers(binary, elf);
	elf_end(elf);
	if (usable)
		return binary;
	binary_put(binary);
	return NULL;
}

struct binary *binary_get(struct binary *binary)
{
	binary->references++;
	return binary;
}

void binary_put(struct binary *binary)
{
	if (!binary || --binary->references > 0)
		return;
	close(binary->fd);
	pthread_mutex_destroy(&binary->lock);
	vec_free(&binary->functions);
	vec_free(&binary->segments);
	free(binary->path);
	free(binary);
}

bool binary_is_shared(const struct binary *binary)
{
	return binary->references > 1;
}

int binary_fd(const struct binary *binary)
{
	return binary->fd;
}

const char *binary_path(const struct binary *binary)
{
	return binary->path;
}

const char *binary_build_id(const struct binary *binary)
{
	return binary->build_id;
}

static const struct segment *segment_at(const struct binary *binary, uint64_t address)
{
	vec_for_each(segment, &binary->segments) {
		if (address - segment->address < segment->size)
			return segment;
	}
	return NULL;
}

bool binary_offset_of(const struct binary *binary, uint64_t address, uint64_t *offset)
{
	const struct segment *segment = segment_at(binary, address);

	if (segment)
		*offset = address - segment->address + segment->offset;
	return segment != NULL;
}

bool binary_address_of(const struct binary *binary, uint64_t offset, uint64_t *address)
{
	vec_for_each(segment, &binary->segments) {
		if (offset - segment->offset < segment->size) {
			*address = offset - segment->offset + segment->address;
			return true;
		}
	}
	return false;
}

bool binary_is_code(const struct binary *binary, uint64_t address)
{
	const struct segment *segment = segment_at(binary, address);

	return segment && segment->executable;
}

uint64_t binary_code_offset(const struct binary *binary)
{
	vec_for_each(segment, &binary->segments) {
		if (segment->executable)
			return segment->offset;
	}
	return 0;
}

size_t binary_read(const struct binary *binary, uint64_t address, void *to, size_t size)
{
	const struct segment *segment = segment_at(binary, address);
	uint64_t within;
	ssize_t got;

	if (!segment)
		return 0;
	within = address - segment->address;
	got = pread(binary->fd, to, MIN(size, segment->size - within),
		    (off_t)(segment->offset + within));
	return got > 0 ? (size_t)got : 0;
}

/* The section's contents, if it has some and they are of a size worth reading. */
static Elf_Data *bounded_data(Elf_Scn *section, GElf_Shdr *header)
{
	if (!section || !gelf_getshdr(section, header) || header->sh_size > MAX_TABLE_BYTES ||
	    header->sh_type == SHT_NOBITS)
		return NULL;
	return elf_getdata(section, NULL);
}

/* A string table that is known to end in a NUL; empty if it is not one. */
struct strings {
	const char *text;
	size_t size;
};

static struct strings read_strings(Elf *elf, size_t index)
{
	GElf_Shdr header;
	Elf_Data *data = bounded_data(elf_getscn(elf, index), &header);

	if (!data || !data->d_buf || !data->d_size || ((char *)data->d_buf)[data->d_size - 1])
		return (struct strings){ 0 };
	return (struct strings){ data->d_buf, data->d_size };
}

static const char *string_at(struct strings strings, uint64_t offset)
{
	return offset < strings.size ? strings.text + offset : "";
}

bool binary_section(const struct binary *binary, const char *name, uint64_t *address,
		    uint64_t *size)
{
	Elf *elf = begin_elf(binary->fd);
	struct strings names = { 0 };
	Elf_Scn *section = NULL;
	bool found = false;
	GElf_Shdr header;
	size_t index;

	if (elf && elf_getshdrstrndx(elf, &index) == 0)
		names = read_strings(elf, index);
	while (!found && (section = elf_nextscn(elf, section)))
		found = gelf_getshdr(section, &header) &&
			strcmp(string_at(names, header.sh_name), name) == 0;
	if (found && address)
		*address = header.sh_addr;
	if (found && size)
		*size = header.sh_size;
	elf_end(elf);
	return found;
}

/* The first section of a type. A well-formed file has no second one of the types used here. */
static Elf_Data *section_of_type(Elf *elf, uint32_t type, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, header) && header->sh_type == type)
			return bounded_data(section, header);
	}
	return NULL;
}

static const uint32_t symbol_tables[] = { SHT_DYNSYM, SHT_SYMTAB };

static bool is_function(const GElf_Sym *symbol)
{
	return GELF_ST_TYPE(symbol->st_info) == STT_FUNC;
}

/* Kept for old binaries, with another signature, and usually a wrapper of the default one. */
static bool is_old_version(Elf_Data *versions, int index)
{
	GElf_Versym version;

	return versions && gelf_getversym(versions, index, &version) && (version & 0x8000);
}

void binary_each_symbol(const struct binary *binary,
			void (*visit)(void *context, const struct symbol *symbol), void *context)
{
	for (size_t table = 0; table < ARRAY_SIZE(symbol_tables); table++) {
		Elf *elf = begin_elf(binary->fd);
		GElf_Shdr header;
		Elf_Data *data = section_of_type(elf, symbol_tables[table], &header);
		struct strings names =
			data ? read_strings(elf, header.sh_link) : (struct strings){ 0 };
		Elf_Data *versions = symbol_tables[table] == SHT_DYNSYM
					     ? section_of_type(elf, SHT_GNU_versym, &header)
					     : NULL;
		GElf_Sym entry;

		for (int i = 1; names.size && gelf_getsym(data, i, &entry); i++) {
			struct symbol symbol = {
				.name = string_at(names, entry.st_name),
				.address = entry.st_value,
				.size = entry.st_size,
				.function = is_function(&entry),
				.defined = entry.st_shndx != SHN_UNDEF,
			};

			if (is_old_version(versions, i))
				continue;
			if (symbol.function || !symbol.defined ||
			    GELF_ST_TYPE(entry.st_info) == STT_OBJECT)
				visit(context, &symbol);
		}
		elf_end(elf);
	}
}

void binary_each_dynamic(const struct binary *binary, int64_t tag,
			 void (*visit)(void *context, const char *text), void *context)
{
	Elf *elf = begin_elf(binary->fd);
	GElf_Shdr header;
	Elf_Data *data = section_of_type(elf, SHT_DYNAMIC, &header);
	struct strings names = data ? read_strings(elf, header.sh_link) : (struct strings){ 0 };
	GElf_Dyn entry;

	for (int i = 0; names.size && gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++) {
		if (entry.d_tag == tag)
			visit(context, string_at(names, entry.d_un.d_val));
	}
	elf_end(elf);
}

/* Of aliases, the exported one sorts last, which is the one that a search finds. */
static int compare_functions(const void *left, const void *right)
{
	const struct function *a = left, *b = right;

	if (a->address != b->address)
		return COMPARE(a->address, b->address);
	return a->in_symtab != b->in_symtab ? b->in_symtab - a->in_symtab
					    : COMPARE(b->name, a->name);
}

static void index_functions(struct binary *binary)
{
	for (size_t table = 0; table < ARRAY_SIZE(symbol_tables); table++) {
		Elf *elf = begin_elf(binary->fd);
		GElf_Shdr header, names;
		Elf_Data *data = section_of_type(elf, symbol_tables[table], &header);
		GElf_Sym entry;

		if (data && gelf_getshdr(elf_getscn(elf, header.sh_link), &names)) {
			binary->names_at[table] = names.sh_offset;
			for (int i = 1; gelf_getsym(data, i, &entry); i++) {
				if (is_function(&entry) && entry.st_shndx != SHN_UNDEF)
					*vec_add(&binary->functions) =
						(struct function){ entry.st_value,
								   (uint32_t)entry.st_size,
								   entry.st_name, table };
			}
		}
		elf_end(elf);
	}
	vec_sort(&binary->functions, compare_functions);
	binary->indexed = true;
}

char *binary_function_at(struct binary *binary, uint64_t address)
{
	const struct function *function;
	size_t low = 0, high;
	char name[SYMBOL_NAME_LIMIT];
	ssize_t got;

	pthread_mutex_lock(&binary->lock);
	if (!binary->indexed)
		index_functions(binary);
	pthread_mutex_unlock(&binary->lock);

	for (high = binary->functions.count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (binary->functions.items[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return NULL;
	function = &binary->functions.items[low - 1];
	if (address - function->address >= MAX(function->size, 1))
		return NULL;
	got = pread(binary->fd, name, sizeof(name) - 1,
		    (off_t)(binary->names_at[function->in_symtab] + function->name));
	if (got <= 0)
		return NULL;
	name[got] = '\0';
	return demangle(name);
}
