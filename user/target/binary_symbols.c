/* A binary's symbol tables, which are streamed and never held whole. */
#include <string.h>

#include "base/text.h"
#include "target/binary_state.h"
#include "target/offload.h"

#define SYMBOLS_A_READ 131072
#define VERSION_HIDDEN 0x8000
#define MAX_TABLE_BYTES (UINT64_C(256) << 20)

static const uint32_t symbol_tables[] = { SHT_DYNSYM, SHT_SYMTAB };

static bool is_function(const Elf64_Sym *symbol)
{
	return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
}

/* A view of part of a string table: libtorch's is 77 MB, and is never held whole. */
struct name_window {
	const struct binary *binary;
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
		window->start = offset;
		window->size = binary_read_at(window->binary, window->table_at + offset,
					      window->text, wanted);
		window->text[window->size] = '\0';
	}
	return window->text + (offset - window->start);
}

struct symbol_table {
	Elf64_Shdr symbols, names;
	uint64_t versions_at; /* 0 if it has none */
};

static bool find_symbol_table(const struct binary *binary, uint32_t type,
			      struct symbol_table *table)
{
	const Elf64_Shdr *symbols = binary_section_of_type(binary, type);
	const Elf64_Shdr *versions = binary_section_of_type(binary, SHT_GNU_versym);

	if (!symbols || symbols->sh_size > MAX_TABLE_BYTES ||
	    symbols->sh_link >= binary->section_count)
		return false;
	*table = (struct symbol_table){ *symbols, binary->sections[symbols->sh_link],
					type == SHT_DYNSYM && versions ? versions->sh_offset : 0 };
	return true;
}

static Elf64_Sym *make_room(Elf64_Sym *entries, const struct symbol_table *table)
{
	return xrealloc(entries, MIN(table->symbols.sh_size / sizeof(*entries), SYMBOLS_A_READ),
			sizeof(*entries));
}

/*
 * Reads the functions, objects and imports among the next entries. An old version of a function is
 * left out: it has another signature, and is usually a wrapper of the default one.
 */
static size_t read_symbols(const struct binary *binary, const struct symbol_table *table,
			   size_t first, Elf64_Sym *entries)
{
	size_t count = MIN(table->symbols.sh_size / sizeof(*entries) - first, SYMBOLS_A_READ),
	       kept = 0;
	size_t got = binary_read_at(binary, table->symbols.sh_offset + first * sizeof(*entries),
				    entries, count * sizeof(*entries));
	uint16_t *versions = xcalloc(count, sizeof(*versions));

	if (table->versions_at)
		binary_read_at(binary, table->versions_at + first * sizeof(*versions), versions,
			       count * sizeof(*versions));
	for (size_t i = 0; i < got / sizeof(*entries); i++) {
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

/* Returns how many of the entries may answer the query, which are moved to the front. */
static size_t keep_candidates(Elf64_Sym *entries, size_t count, const struct symbol_query *query)
{
	size_t kept = 0;

	for (const Elf64_Sym *entry = entries; entry < entries + count; entry++) {
		if (entry->st_shndx != SHN_UNDEF && is_function(entry) == query->function &&
		    entry->st_size >= query->least_size && entry->st_size <= query->most_size)
			entries[kept++] = *entry;
	}
	return kept;
}

/* `query` is NULL for all of them. */
static void each_symbol(const struct binary *binary, const struct symbol_query *query,
			void (*visit)(void *context, const struct symbol *symbol), void *context)
{
	Elf64_Sym *entries = NULL;
	struct name_window *window = xcalloc(1, sizeof(*window));
	struct symbol_table table;

	for (size_t kind = 0; kind < ARRAY_SIZE(symbol_tables); kind++) {
		if ((query && query->function && symbol_tables[kind] != SHT_DYNSYM) ||
		    !find_symbol_table(binary, symbol_tables[kind], &table))
			continue;
		*window =
			(struct name_window){ binary, table.names.sh_offset, table.names.sh_size };
		entries = make_room(entries, &table);
		for (size_t first = 0; first < table.symbols.sh_size / sizeof(*entries);
		     first += SYMBOLS_A_READ) {
			size_t count = read_symbols(binary, &table, first, entries);

			count = query ? keep_candidates(entries, count, query) : count;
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

void binary_each_symbol(const struct binary *binary,
			void (*visit)(void *context, const struct symbol *symbol), void *context)
{
	each_symbol(binary, NULL, visit, context);
}

static void note_match(void *context, const struct symbol *symbol)
{
	struct symbol *found = context;

	if (found->defined || (symbol->function ? !text_starts_with(symbol->name, found->name)
						: strcmp(symbol->name, found->name) != 0))
		return;
	*found = (struct symbol){ found->name, symbol->address, symbol->size, symbol->function,
				  true };
}

struct symbol binary_find_symbol(const struct binary *binary, const struct symbol_query *query)
{
	struct symbol found = { query->name };

	each_symbol(binary, query, note_match, &found);
	return found;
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
	Elf64_Sym *entries = NULL;
	struct symbol_table table;
	uint64_t misses = offload_misses();

	for (size_t kind = 0; kind < ARRAY_SIZE(symbol_tables); kind++) {
		if (!find_symbol_table(binary, symbol_tables[kind], &table))
			continue;
		binary->names_at[kind] = table.names.sh_offset;
		entries = make_room(entries, &table);
		for (size_t first = 0; first < table.symbols.sh_size / sizeof(*entries);
		     first += SYMBOLS_A_READ) {
			size_t count = read_symbols(binary, &table, first, entries);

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
	binary->indexed = offload_misses() == misses;
	if (!binary->indexed)
		vec_free(&binary->functions);
	vec_sort(&binary->functions, compare_functions);
}

char *binary_function_at(struct binary *binary, uint64_t address)
{
	const struct function *function;
	size_t low = 0, high;
	char name[SYMBOL_NAME_LIMIT];
	size_t got;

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
	got = binary_read_at(binary, binary->names_at[function->in_symtab] + function->name, name,
			     sizeof(name) - 1);
	if (!got)
		return NULL;
	name[got] = '\0';
	return demangle(name);
}
