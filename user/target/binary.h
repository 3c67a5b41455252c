/*
 * An ELF file that a traced process uses. It is only ever read, with pread(), so a file that is
 * truncated or hostile cannot fault the tracer, and every count and size in it is bounded first,
 * which libelf does not do. Reference-counted and safe to share among threads.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SYMBOL_NAME_LIMIT 8192

struct binary;

/* Equal for two descriptors of the same file, unless it was written in between. */
struct file_key {
	uint64_t device, inode, size, modified, changed;
};

struct file_key file_key_of(int fd);

struct symbol {
	const char *name;
	uint64_t address; /* as linked */
	uint64_t size;
	bool function, defined;
};

/* Takes over `fd`, a regular file. Returns NULL unless it is ELF for this machine. */
struct binary *binary_open(int fd, const char *path);
struct binary *binary_get(struct binary *binary);
void binary_put(struct binary *binary);
bool binary_is_shared(const struct binary *binary); /* has more than one reference */

int binary_fd(const struct binary *binary);
const struct file_key *binary_key(const struct binary *binary); /* as it was when opened */
const char *binary_path(const struct binary *binary);		/* as its first user saw it */
const char *binary_build_id(const struct binary *binary);	/* hexadecimal, or "" */

/* Between linked addresses and file offsets. Each returns false outside the loaded segments. */
bool binary_offset_of(const struct binary *binary, uint64_t address, uint64_t *offset);
bool binary_address_of(const struct binary *binary, uint64_t offset, uint64_t *address);

bool binary_is_code(const struct binary *binary, uint64_t address);

/* The file offset at which the first executable segment starts. */
uint64_t binary_code_offset(const struct binary *binary);

/* Reads at a linked address; returns how many bytes there were. */
size_t binary_read(const struct binary *binary, uint64_t address, void *to, size_t size);

/* `address` and `size` may be NULL. */
bool binary_section(const struct binary *binary, const char *name, uint64_t *address,
		    uint64_t *size);

struct note {
	const char *owner;
	uint32_t type;
	const char *data;
	size_t size;
};

/* Visits the notes in the section of that name. */
void binary_each_note(const struct binary *binary, const char *name,
		      void (*visit)(void *context, const struct note *note), void *context);

/* Visits the functions, objects and imports of .dynsym and .symtab; one in both comes twice. */
void binary_each_symbol(const struct binary *binary,
			void (*visit)(void *context, const struct symbol *symbol), void *context);

/* A variable by its name, or an exported function by the start of its name. */
struct symbol_query {
	const char *name;
	uint64_t least_size, most_size; /* only the names of those that fit are read */
	bool function;
};

/* One that is not found is not `defined`, and has address 0. */
struct symbol binary_find_symbol(const struct binary *binary, const struct symbol_query *query);

/* Visits the strings of one tag of the dynamic section, such as DT_NEEDED. */
void binary_each_dynamic(const struct binary *binary, int64_t tag,
			 void (*visit)(void *context, const char *text), void *context);

/* The demangled name of the function that holds a linked address, for free(), or NULL. */
char *binary_function_at(struct binary *binary, uint64_t address);

/* Always returns a string for free(): the name itself if it is not a C++ one, or too large. */
char *demangle(const char *name);
