#include "target/linkage.h"

#include <elf.h>

#include "target/code.h"

#define MAX_SECTION_BYTES (8 << 20)
#define STUB_BYTES 16
#define NAME_BYTES 64

struct relocation {
	uint64_t target;
	char import[NAME_BYTES];
};

/* .eh_frame_hdr in the one encoding that linkers write. Addresses count from its start. */
struct unwind_index {
	uint8_t version, frames_encoding, count_encoding, table_encoding;
	int32_t frames;
	uint32_t count;
	struct {
		int32_t function, frame;
	} table[];
};

#define ENCODING_UDATA4 0x03
#define ENCODING_DATAREL_SDATA4 0x3b

/* For free(). `size` becomes 0 if there is no such section. */
static void *read_section(const struct binary *binary, const char *name, uint64_t *address,
			  uint64_t *size)
{
	void *bytes;

	if (!binary_section(binary, name, address, size) || *size > MAX_SECTION_BYTES)
		*address = *size = 0;
	bytes = xcalloc(*size + 1, 1);
	*size = binary_read(binary, *address, bytes, *size);
	return bytes;
}

static int compare_addresses(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void read_functions(struct linkage *linkage)
{
	uint64_t address, size, text, text_size;
	struct unwind_index *index =
		read_section(linkage->binary, ".eh_frame_hdr", &address, &size);

	if (size >= sizeof(*index) && index->count_encoding == ENCODING_UDATA4 &&
	    index->table_encoding == ENCODING_DATAREL_SDATA4 &&
	    index->count <= (size - sizeof(*index)) / sizeof(index->table[0]) &&
	    binary_section(linkage->binary, ".text", &text, &text_size)) {
		for (uint32_t i = 0; i < index->count; i++)
			if (address + index->table[i].function - text < text_size)
				*vec_add(&linkage->functions) = address + index->table[i].function;
		*vec_add(&linkage->functions) = text + text_size;
		vec_sort(&linkage->functions, compare_addresses);
	}
	free(index);
}

static void read_relocations(struct linkage *linkage, const char *section)
{
	const struct binary *binary = linkage->binary;
	uint64_t address, size, symbols = 0, names = 0;
	Elf64_Rela *entries = read_section(binary, section, &address, &size);

	binary_section(binary, ".dynsym", &symbols, NULL);
	binary_section(binary, ".dynstr", &names, NULL);
	for (size_t i = 0; i < size / sizeof(*entries); i++) {
		struct relocation *relocation = map_obtain_id(
			&linkage->relocations, entries[i].r_offset, sizeof(*relocation), NULL);
		uint64_t index = ELF64_R_SYM(entries[i].r_info);
		Elf64_Sym symbol = { 0 };

		if (index)
			binary_read(binary, symbols + index * sizeof(symbol), &symbol,
				    sizeof(symbol));
		if (index && symbol.st_shndx == SHN_UNDEF)
			binary_read(binary, names + symbol.st_name, relocation->import,
				    NAME_BYTES - 1);
		else
			relocation->target = symbol.st_value + entries[i].r_addend;
	}
	free(entries);
}

bool linkage_read(struct linkage *linkage, const struct binary *binary)
{
	*linkage = (struct linkage){ .binary = binary };
	read_functions(linkage);
	read_relocations(linkage, ".rela.dyn");
	read_relocations(linkage, ".rela.plt");
	return linkage->functions.count > 1;
}

void linkage_free(struct linkage *linkage)
{
	vec_free(&linkage->functions);
	map_clear(&linkage->relocations);
}

uint64_t linkage_function_size(const struct linkage *linkage, uint64_t address)
{
	const uint64_t *start =
		bsearch(&address, linkage->functions.items, linkage->functions.count - 1,
			sizeof(address), compare_addresses);

	return start ? start[1] - start[0] : 0;
}

uint64_t linkage_function_in(const struct linkage *linkage, uint64_t address)
{
	const struct relocation *relocation = map_find_id(&linkage->relocations, address);
	uint64_t target = 0;

	/* Packed relative relocations keep their targets in place. */
	if (relocation)
		target = relocation->target;
	else
		binary_read(linkage->binary, address, &target, sizeof(target));
	return linkage_function_size(linkage, target) ? target : 0;
}

const char *linkage_import_in(const struct linkage *linkage, uint64_t address)
{
	const struct relocation *relocation = map_find_id(&linkage->relocations, address);

	return relocation ? relocation->import : "";
}

static bool note_first_load(void *context, const struct code_step *step)
{
	uint64_t *slot = context;

	if (!*slot && step->action == CODE_LOAD && step->base == BASE_ABSOLUTE)
		*slot = (uint64_t)step->value;
	return false;
}

const char *linkage_import_called(const struct linkage *linkage, uint64_t address)
{
	const uint64_t *starts = linkage->functions.items;
	uint64_t slot = 0;

	if (!address || (address >= starts[0] && address < starts[linkage->functions.count - 1]))
		return "";
	code_walk(linkage->binary, address, STUB_BYTES, note_first_load, &slot);
	return linkage_import_in(linkage, slot);
}
