/* Which file each process has its code from. */
#include <errno.h>
#include <unistd.h>

#include "capture/state.h"

struct binary *binary_share(struct capture *capture, int fd, const char *path)
{
	struct map *binaries = &capture->processes.binaries;
	struct file_key key = file_key_of(fd);
	struct binary **shared = map_find(binaries, &key, sizeof(key)), *binary;

	if (shared) {
		close(fd);
		return *shared;
	}
	binary = binary_open(fd, path);
	if (binary)
		*(struct binary **)map_obtain(binaries, &key, sizeof(key), sizeof(binary), NULL) =
			binary;
	return binary;
}

/* An open file would keep its container's file system from being unmounted. */
void binaries_reap(struct capture *capture)
{
	struct binary **shared;

	map_for_each(shared, &capture->processes.binaries) {
		if (!binary_is_shared(*shared)) {
			binary_put(*shared);
			map_remove(&capture->processes.binaries, shared);
		}
	}
}

/* The first mapping that ends above `address`. */
static size_t position_of(const struct traced_process *process, uint64_t address)
{
	size_t low = 0, high = process->mappings.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (process->mappings.items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct binary *process_locate(const struct traced_process *process, uint64_t address,
			      uint64_t *linked)
{
	size_t at = position_of(process, address);
	const struct traced_mapping *mapping =
		at < process->mappings.count ? &process->mappings.items[at] : NULL;

	if (!mapping || address < mapping->start ||
	    !binary_address_of(mapping->binary, address - mapping->start + mapping->offset, linked))
		return NULL;
	return mapping->binary;
}

/* munmap() is not watched: a mapping goes when another takes its place. */
static void insert(struct capture *capture, struct traced_process *process,
		   struct traced_mapping mapping)
{
	size_t at = position_of(process, mapping.start), after = at;
	struct traced_mapping *items;

	while (after < process->mappings.count &&
	       process->mappings.items[after].start < mapping.end)
		binary_put(process->mappings.items[after++].binary);
	(void)vec_add(&process->mappings);
	items = process->mappings.items;
	memmove(items + at + 1, items + after,
		(process->mappings.count - 1 - after) * sizeof(*items));
	process->mappings.count -= after - at;
	items[at] = mapping;
	for_each_hook(capture, mapped, process, &items[at]);
}

void process_map(struct capture *capture, struct traced_process *process,
		 const struct mapping *mapping, bool is_program, int64_t time, const char *reason)
{
	int fd = mapping_open(process->process.pid, mapping);
	struct binary *binary = fd < 0 ? NULL : binary_share(capture, fd, mapping->path);

	/* What it held cannot be known. EINVAL is a device or the like, which holds no library. */
	if (fd == -EACCES || fd == -EPERM)
		coverage_refused(capture, process);
	else if (fd < 0 && fd != -EINVAL)
		coverage_gap(capture, process, mapping->path, "unreadable", time,
			     capture_now(capture));
	if (!binary)
		return;
	prober_map(capture->prober, process, binary, time, reason);
	insert(capture, process,
	       (struct traced_mapping){ mapping->start, mapping->end,
					is_program ? binary_code_offset(binary) : mapping->offset,
					binary_get(binary) });
}

void process_inherit_mappings(struct capture *capture, struct traced_process *child,
			      const struct traced_process *parent)
{
	vec_for_each(mapping, &parent->mappings) {
		binary_get(mapping->binary);
		insert(capture, child, *mapping);
	}
}

void process_drop_mappings(struct traced_process *process)
{
	vec_for_each(mapping, &process->mappings)
		binary_put(mapping->binary);
	vec_free(&process->mappings);
}
