/*
 * What unwinding needs of one mapped file: its call frame information, and names for its code.
 *
 * libdw wants a whole ELF file in memory, but libtorch's tables alone take 20 MB, and a mapped file
 * that shrinks would kill the tracer. So it is given a made-up file that holds only the tables, and
 * each entry is read into that just before libdw looks for it.
 */
#pragma once

#include <libelf.h>

#include "base/map.h"
#include "target/binary.h"
#include "target/decode.h"

#define FUNCTION_NAME_LIMIT 512

struct unwind_table;

/* Valid until the next look-up in the same table. */
struct code_location {
	const char *function; /* without its parameters; "" when unknown */
	bool unwinds;	      /* the table has an entry for it */
};

/*
 * For the code that starts at a linked address. Users of one file share one table through `tables`,
 * which must outlive them.
 */
struct unwind_table *unwind_table_get(struct map *tables, struct binary *binary, uint64_t start);
void unwind_table_put(struct map *tables, struct unwind_table *table);

/* A new handle for elf_end(), or NULL. Its one segment starts where the code does. */
Elf *unwind_table_elf(struct unwind_table *table);

struct code_location unwind_table_look_up(struct unwind_table *table, uint64_t address);

/* The function, or the piece of one, that holds `address`. Its size is 0 if there is none. */
struct code_span unwind_table_function(const struct binary *binary, uint64_t address);

/* The size that the file's tables give the function that starts at `address`, or 0. */
uint64_t unwind_table_function_size(const struct binary *binary, uint64_t address);
