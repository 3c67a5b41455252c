#include "target/binary.h"

#include <gelf.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

#if defined(__x86_64__)
#define THIS_MACHINE EM_X86_64
#else
#define THIS_MACHINE EM_AARCH64
#endif

#define SYMBOLS_A_READ 131072
#define VERSION_HIDDEN 0x8000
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

struct file_key file_key_of(int fd)
{
	struct stat status = { 0 };

	fstat(fd, &status);
	return (struct file_key){ status.st_dev, status.st_ino, (uint64_t)status.st_size,
				  (uint64_t)status.st_mtim.tv_sec << 30 |
					  (uint64_t)status.st_mtim.tv_nsec };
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

/* A view of part of a string table: libtorch's is 77 MB, and is never held whole. */
struct name_window {
	int fd;
	uint64_t table_at, table_size;
	uint64_t start, size;
	char text[4 * SYMBOL_NAME_LIMIT + 1];
};

/* Cheap while the offsets rise. A longer name than the limit may be cut. */
static const char *name_at(struct name_window *window, uint64_t offset)
{
	uint64_t wanted = offset < window->table_size
				  ? MIN(window->table_size - offset, sizeof(window->text) - 1)
				  : 0;

	if (offset < window->start ||
	    offset + MIN(wanted, SYMBOL_NAME_LIMIT) > window->start + window->size || !wanted) {
		ssize_t got =
			pread(window->fd, window->text, wanted, (off_t)(window->table_at + offset));

		window->start = offset;
		window->size = got > 0 ? (uint64_t)got : 0;
		window->text[window->size] = '\0';
	}
	return window->text + (offset - window->start);
}

struct symbol_table {
	GElf_Shdr symbols, names;
	uint64_t versions_at; /* 0 if it has none */
};

static bool find_section(Elf *elf, uint32_t type, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, header) && header->sh_type == type)
			return true;
	}
	return false;
}

static bool find_symbol_table(int fd, uint32_t type, struct symbol_table *table)
{
	Elf *elf = begin_elf(fd);
	GElf_Shdr versions;
	bool found = find_section(elf, type, &table->symbols) &&
		     table->symbols.sh_size <= MAX_TABLE_BYTES &&
		     gelf_getshdr(elf_getscn(elf, table->symbols.sh_link), &table->names);

	table->versions_at =
		found && type == SHT_DYNSYM && find_section(elf, SHT_GNU_versym, &versions)
			? versions.sh_offset
			: 0;
	elf_end(elf);
	return found;
}

/*
 * Reads the functions, objects and imports among the next entries. An old version of a function is
 * left out: it has another signature, and is usually a wrapper of the default one.
 */
static size_t read_symbols(int fd, const struct symbol_table *table, size_t first,
			   Elf64_Sym *entries)
{
	size_t count = MIN(table->symbols.sh_size / sizeof(*entries) - first, SYMBOLS_A_READ),
	       kept = 0;
	ssize_t got = pread(fd, entries, count * sizeof(*entries),
			    (off_t)(table->symbols.sh_offset + first * sizeof(*entries)));
	uint16_t *versions = xcalloc(count, sizeof(*versions));

	if (table->versions_at &&
	    pread(fd, versions, count * sizeof(*versions),
		  (off_t)(table->versions_at + first * sizeof(*versions))) < 0)
		got = 0;
	for (size_t i = 0; got > 0 && i < (size_t)got / sizeof(*entries); i++) {
		const Elf64_Sym *entry = &entries[i];

		if (entry->st_name && !(versions[i] & VERSION_HIDDEN) &&
		    (is_function(entry) || entry->st_shndx == SHN_UNDEF ||
		     ELF64_ST_TYPE(entry->st_info) == STT_OBJECT))
			entries[kept++] = *entry;
	}
	free(versions);
	return kept;
}

static int compare_names(const void *left, const void *right)
{
	return COMPARE(((const Elf64_Sym *)left)->st_name, ((const Elf64_Sym *)right)->st_name);
}

void binary_each_symbol(const struct binary *binary,
			void (*visit)(void *context, const struct symbol *symbol), void *context)
{
	Elf64_Sym *entries = xrealloc(NULL, SYMBOLS_A_READ, sizeof(*entries));
	struct name_window *window = xcalloc(1, sizeof(*window));
	struct symbol_table table;

	for (size_t kind = 0; kind < ARRAY_SIZE(symbol_tables); kind++) {
		if (!find_symbol_table(binary->fd, symbol_tables[kind], &table))
			continue;
		*window = (struct name_window){ binary->fd, table.names.sh_offset,
						table.names.sh_size };
		for (size_t first = 0; first < table.symbols.sh_size / sizeof(*entries);
		     first += SYMBOLS_A_READ) {
			size_t count = read_symbols(binary->fd, &table, first, entries);

			qsort(entries, count, sizeof(*entries), compare_names);
			for (const Elf64_Sym *entry = entries; entry < entries + count; entry++)
				visit(context, &(struct symbol){ name_at(window, entry->st_name),
								 entry->st_value, entry->st_size,
								 is_function(entry),
								 entry->st_shndx != SHN_UNDEF });
		}
	}
	free(window);
	free(entries);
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
	Elf64_Sym *entries = xrealloc(NULL, SYMBOLS_A_READ, sizeof(*entries));
	struct symbol_table table;

	for (size_t kind = 0; kind < ARRAY_SIZE(symbol_tables); kind++) {
		if (!find_symbol_table(binary->fd, symbol_tables[kind], &table))
			continue;
		binary->names_at[kind] = table.names.sh_offset;
		for (size_t first = 0; first < table.symbols.sh_size / sizeof(*entries);
		     first += SYMBOLS_A_READ) {
			size_t count = read_symbols(binary->fd, &table, first, entries);

			for (const Elf64_Sym *entry = entries; entry < entries + count; entry++) {
				if (is_function(entry) && entry->st_shndx != SHN_UNDEF)
					*vec_add(&binary->functions) =
						(struct function){ entry->st_value,
								   (uint32_t)entry->st_size,
								   entry->st_name, kind };
			}
		}
	}
	free(entries);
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
