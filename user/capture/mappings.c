/* Which file each process has its code from. */
#include <errno.h>

#include "base/text.h"
#include "capture/state.h"
#include "kernel/descriptors.h"

struct binary *binary_share(struct capture *capture, struct binary *binary)
{
	bool is_new;
	struct binary **shared = map_obtain(&capture->processes.binaries, binary_key(binary),
					    sizeof(struct file_key), sizeof(*shared), &is_new);

	if (is_new)
		*shared = binary_get(binary);
	return *shared;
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

/* Returns whether `error` is one that hides all of a process's files alike. */
static bool report_blindness(struct capture *capture, const struct traced_process *process,
			     int error)
{
	if (error == -EACCES || error == -EPERM)
		coverage_blind(
			capture, process,
			"the tracer may not read its libraries, so no calls are seen; see 'sidelight check'");
	else if (is_out_of_descriptors(error))
		coverage_blind(capture, process, descriptor_shortage().text);
	else
		return false;
	return true;
}

void process_take_file(struct capture *capture, const struct mapped_file *file,
		       struct binary *binary, int error)
{
	const struct mapping *mapping = &file->mapping;

	/* What it held cannot be known. EINVAL is a device or the like, which holds no library. */
	if (error && error != -EINVAL && !report_blindness(capture, file->process, error))
		coverage_gap(capture, file->process, mapping->path, REASON_UNREADABLE, file->time,
			     capture_now(capture), 0);
	if (!binary)
		return;
	binary = binary_share(capture, binary);
	prober_map(capture->prober, file->process, binary, file->time, file->reason);
	insert(capture, file->process,
	       (struct traced_mapping){ mapping->start, mapping->end,
					file->is_program ? binary_code_offset(binary)
							 : mapping->offset,
					binary_get(binary) });
}

void process_map(struct capture *capture, struct traced_process *process,
		 const struct mapping *mapping, bool is_program, int64_t time, const char *reason)
{
	stalled_files_open(capture,
			   &(struct mapped_file){ process, *mapping, is_program, time, reason });
}

struct scan {
	struct capture *capture;
	struct traced_process *process;
	int64_t time;
	const char *reason, *prefix;
};

static void take_mapping(void *context, const struct mapping *mapping)
{
	const struct scan *scan = context;

	if (!scan->prefix || text_starts_with(path_basename(mapping->path), scan->prefix))
		process_map(scan->capture, scan->process, mapping, false, scan->time, scan->reason);
}

void process_scan(struct capture *capture, struct traced_process *process, int64_t time,
		  const char *reason, const char *prefix)
{
	int rc = maps_each(process->process.pid, take_mapping,
			   &(struct scan){ capture, process, time, reason, prefix });

	if (rc == -ETIMEDOUT)
		stalled_files_scan_later(capture, process, time);
	else
		report_blindness(capture, process, rc);
}

void process_inherit_mappings(struct capture *capture, struct traced_process *child,
			      const struct traced_process *parent)
{
	vec_for_each(mapping, &parent->mappings) {
		binary_get(mapping->binary);
		insert(capture, child, *mapping);
	}
	stalled_files_inherit(capture, child, parent);
}

void process_drop_mappings(struct traced_process *process)
{
	vec_for_each(mapping, &process->mappings)
		binary_put(mapping->binary);
	vec_free(&process->mappings);
}
