#include "target/globals.h"

#include <pthread.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "target/code.h"
#include "target/maps.h"
#include "target/unwind.h"

#define REMEMBERED_FILES 64

/* Addresses are as linked. */
struct file_globals {
	struct file_key key;
	uint64_t environment, group_registry;
	bool distributed;
};

static struct {
	pthread_mutex_t lock;
	struct file_globals files[REMEMBERED_FILES];
	size_t next;
} remembered = { PTHREAD_MUTEX_INITIALIZER };

bool is_c_library(const char *name)
{
	return text_starts_with(name, "libc.so") || text_starts_with(name, "libc-") ||
	       text_starts_with(name, "ld-musl-");
}

bool is_mpi_library(const char *name)
{
	return text_starts_with(name, "libmpi");
}

bool is_torch_library(const char *name)
{
	return text_starts_with(name, "libtorch_cpu");
}

static uint64_t find_variable(const struct binary *binary, const char *name, uint64_t least_size,
			      uint64_t most_size)
{
	return binary_find_symbol(binary, &(struct symbol_query){ name, least_size, most_size })
		.address;
}

static struct symbol find_export(const struct binary *binary, const char *prefix)
{
	return binary_find_symbol(
		binary, &(struct symbol_query){ prefix, 0, UINT64_MAX, .function = true });
}

struct zeroed_data {
	uint64_t start, size, last_used;
};

static bool note_address(void *context, const struct code_step *step)
{
	struct zeroed_data *data = context;

	if (step->action == CODE_CONSTANT && (uint64_t)step->value - data->start < data->size)
		data->last_used = (uint64_t)step->value;
	return false;
}

/* In a stripped build, the registry is the one variable whose address the look-up takes. */
static uint64_t find_stripped_registry(const struct binary *binary)
{
	struct symbol function = find_export(binary, "_ZN4c10d21resolve_process_groupE");
	struct zeroed_data data = { 0 };

	if (binary_section(binary, ".bss", &data.start, &data.size))
		code_walk(binary, function.address, function.size, note_address, &data);
	return data.last_used;
}

static void examine(const struct binary *binary, bool is_torch, struct file_globals *file)
{
	if (!is_torch) {
		file->environment = find_variable(binary, "environ", 8, 8);
		if (!file->environment)
			file->environment = find_variable(binary, "__environ", 8, 8);
		return;
	}
	/* A std::map, which is 48 bytes, and a lock. */
	file->group_registry = find_variable(binary, "_ZN4c10dL16process_registryE", 56, 256);
	/* Up to PyTorch 2.2, which lacks this function, each thread has a registry of its own. */
	if (!file->group_registry &&
	    find_export(binary, "_ZN4c10d25set_thread_isolation_modeE").address)
		file->group_registry = find_stripped_registry(binary);
	file->distributed =
		file->group_registry || find_export(binary, "_ZN4c10d12ProcessGroupC").address;
}

static struct file_globals globals_of_file(const struct binary *binary, bool is_torch)
{
	struct file_globals file = { *binary_key(binary) };
	bool known = false;

	pthread_mutex_lock(&remembered.lock);
	for (size_t i = 0; i < REMEMBERED_FILES && !known; i++) {
		known = memcmp(&remembered.files[i].key, &file.key, sizeof(file.key)) == 0;
		file = known ? remembered.files[i] : file;
	}
	pthread_mutex_unlock(&remembered.lock);
	if (known)
		return file;
	examine(binary, is_torch, &file);
	pthread_mutex_lock(&remembered.lock);
	remembered.files[remembered.next++ % REMEMBERED_FILES] = file;
	pthread_mutex_unlock(&remembered.lock);
	return file;
}

struct search {
	pid_t pid;
	struct globals *globals;
	size_t seen;
};

/* The program lies lowest. If it uses `environ` it has a copy, which libc then uses too. */
static void take_mapping(void *context, const struct mapping *mapping)
{
	struct search *search = context;
	struct globals *globals = search->globals;
	const char *name = path_basename(mapping->path);
	bool is_program = !search->seen++, is_torch = is_torch_library(name);
	struct file_globals file;
	struct binary *binary;
	uint64_t bias;
	int fd;

	if (is_torch ? *globals->torch_path
		     : globals->environment || !(is_program || is_c_library(name)))
		return;
	fd = mapping_open(search->pid, mapping);
	binary = fd < 0 ? NULL : binary_open(fd, mapping->path);
	if (binary && mapping_bias(binary, mapping->start, mapping->offset, &bias)) {
		file = globals_of_file(binary, is_torch);
		if (file.environment)
			globals->environment = file.environment + bias;
		if (file.group_registry)
			globals->group_registry = file.group_registry + bias;
		if (file.distributed)
			text_copy(globals->torch_path, sizeof(globals->torch_path), mapping->path);
	}
	binary_put(binary);
}

bool globals_find(pid_t pid, struct globals *globals)
{
	*globals = (struct globals){ 0 };
	return maps_each(pid, take_mapping, &(struct search){ pid, globals }) == 0;
}
