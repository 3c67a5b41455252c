#include "capture/processes.h"

#include "base/text.h"

void process_publish(struct traced_process *process)
{
	const struct identity *identity = &process->identity;
	struct process *shown = &process->process;

	shown->command = identity->command;
	shown->attributes = identity->attributes.items;
	shown->attribute_count = (uint32_t)identity->attributes.count;
	shown->revision++;
}

void process_place(struct traced_process *process, const struct placement *placement)
{
	struct process *shown = &process->process;

	shown->rank = placement->rank;
	shown->local_rank = placement->local_rank;
	shown->world_size = placement->world_size;
	free((char *)shown->job);
	shown->job = xstrdup(placement->job);
	process_publish(process);
}

void thread_rename(struct traced_thread *thread, const char *comm)
{
	struct traced_process *process = thread->process;

	text_copy(thread->comm, sizeof(thread->comm), comm);
	thread->thread.revision++;
	if (thread == process->main_thread) {
		text_copy(process->comm, sizeof(process->comm), comm);
		process->process.revision++;
	}
}

void process_announce(struct traced_process *process, const struct task_info *task)
{
	process->announced = true;
	process->seccomp = task->seccomp != 0;
	process->process.ppid = (int32_t)task->ppid;
	process->process.start_time = task->start_time;
	process->process.exec_count = task->exec_id;
	thread_rename(process->main_thread, task->comm);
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
const struct traced_mapping *process_add_mapping(struct traced_process *process,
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
	return &items[at];
}

void process_drop_mappings(struct traced_process *process)
{
	vec_for_each(mapping, &process->mappings)
		binary_put(mapping->binary);
	vec_free(&process->mappings);
}
