/* Bytes copied and set, and allocations followed from call to call. */
#include "analysis/stats/report.h"
#include "base/text.h"
#include "job/launches.h"

/* Allocations beyond this many at once are counted, but not followed to their end. */
#define LIVE_LIMIT 500000

struct operation_sums {
	struct group group;
	int64_t bytes, largest;
	bool allocates, has_bytes;
	int64_t live, peak, live_count; /* over all processes */
	int64_t leaked, leaked_count;	/* held when their process ended */
};

struct allocation {
	struct operation_sums *operation;
	int64_t bytes;
};

/* The operation that the last call of one type was. */
struct memory_call {
	struct operation_sums *operation;
	size_t detail_at; /* in its name */
};

struct memory {
	struct groups operations;
	VEC(struct memory_call) calls; /* by type index */
	struct map processes; /* index -> struct map: pointer or handle -> struct allocation */
	struct buffer name;
	size_t followed;
	bool overflowed, freed_unseen, failed;
};

static bool is_memory_event(const struct event_type *type)
{
	return type->id == TYPE_EXIT ||
	       (type_is(type, CLASS_CUDA) &&
		type_is(type, CLASS_COPY | CLASS_MEMSET | CLASS_ALLOC | CLASS_FREE));
}

static struct operation_sums *operation_of(struct memory *memory, const struct event_type *type,
					   const char *detail)
{
	struct memory_call *call = vec_at(&memory->calls, type->index);
	struct buffer *name = &memory->name;

	if (call->operation && strcmp(call->operation->group.name + call->detail_at, detail) == 0)
		return call->operation;
	name->size = 0;
	buffer_add_text(name, type->category);
	buffer_add_text(name, *detail ? " " : "");
	call->detail_at = name->size;
	buffer_add_text(name, detail);
	call->operation =
		group_named(&memory->operations, buffer_text(name), sizeof(struct operation_sums));
	call->detail_at = MIN(call->detail_at, strlen(call->operation->group.name));
	return call->operation;
}

static struct operation_sums *count(struct memory *memory, const struct event *event,
				    const char *detail)
{
	struct operation_sums *operation = operation_of(memory, event->type, detail);
	int64_t bytes = MAX(event_int(event, FIELD_BYTES, 0), 0);

	group_add(&operation->group, event);
	operation->bytes = add_saturating(operation->bytes, bytes);
	operation->has_bytes |= event_has(event, FIELD_BYTES) || !is_profilers_call(event);
	operation->largest = MAX(operation->largest, bytes);
	return operation;
}

static struct map *allocations_of(struct memory *memory, const struct event *event)
{
	return map_obtain_id(&memory->processes, event->thread->process->index, sizeof(struct map),
			     NULL);
}

/* Pointers and handles are separate spaces. A key of zero names nothing. */
static bool key_of(const struct event *event, int64_t key[2])
{
	key[0] = event_int(event, FIELD_PTR, 0);
	key[1] = key[0] ? 0 : event_int(event, FIELD_HANDLE, 0);
	return key[0] || key[1];
}

static void release(struct memory *memory, struct map *allocations, struct allocation *allocation)
{
	allocation->operation->live =
		add_saturating(allocation->operation->live, -allocation->bytes);
	allocation->operation->live_count--;
	memory->followed--;
	map_remove(allocations, allocation);
}

static void allocate(struct memory *memory, const struct event *event)
{
	struct operation_sums *operation = count(memory, event, event_label(event, FIELD_MEMORY));
	struct map *allocations = allocations_of(memory, event);
	struct allocation *allocation;
	int64_t key[2];

	operation->allocates = true;
	if (!key_of(event, key))
		return;
	/* The address is in use again, so its free went unseen, as in cudaDeviceReset(). */
	allocation = map_find(allocations, key, sizeof(key));
	if (allocation)
		release(memory, allocations, allocation);
	if (memory->followed == LIVE_LIMIT) {
		memory->overflowed = true;
		return;
	}
	allocation = map_obtain(allocations, key, sizeof(key), sizeof(*allocation), NULL);
	*allocation = (struct allocation){ operation, MAX(event_int(event, FIELD_BYTES, 0), 0) };
	memory->followed++;
	operation->live = add_saturating(operation->live, allocation->bytes);
	operation->live_count++;
	operation->peak = MAX(operation->peak, operation->live);
}

static void deallocate(struct memory *memory, const struct event *event)
{
	struct map *allocations = allocations_of(memory, event);
	struct allocation *allocation;
	int64_t key[2];

	if (!key_of(event, key))
		return;
	allocation = map_find(allocations, key, sizeof(key));
	if (allocation)
		release(memory, allocations, allocation);
	else
		memory->freed_unseen = true;
}

static void end_process(struct memory *memory, struct map *allocations)
{
	struct allocation *allocation;

	map_for_each(allocation, allocations) {
		struct operation_sums *operation = allocation->operation;

		operation->leaked = add_saturating(operation->leaked, allocation->bytes);
		operation->leaked_count++;
		release(memory, allocations, allocation);
	}
	map_remove(&memory->processes, allocations);
}

static void add_memory_event(void *state, const struct event *event)
{
	struct memory *memory = state;

	if (!event->thread)
		return;
	if (event->type->id == TYPE_EXIT)
		end_process(memory, allocations_of(memory, event));
	else if (event_int(event, FIELD_RET, 0) != 0)
		memory->failed = true;
	else if (event_is(event, CLASS_ALLOC))
		allocate(memory, event);
	else if (event_is(event, CLASS_FREE))
		deallocate(memory, event);
	else
		count(memory, event, event_label(event, FIELD_DIRECTION));
}

static size_t memory_size(const void *state)
{
	const struct memory *memory = state;

	return memory->operations.bytes + memory->followed * (MAP_ENTRY_BYTES + sizeof(int64_t[2]) +
							      sizeof(struct allocation));
}

static void row_operation(struct rows *rows, const struct operation_sums *operation)
{
	bool allocates = operation->allocates && operation->has_bytes;

	row_text(rows, operation->group.name);
	row_int(rows, (int64_t)operation->group.timing.count);
	row_known_int(rows, operation->has_bytes ? operation->bytes : -1);
	row_known_int(rows, operation->has_bytes ? operation->largest : -1);
	row_int(rows, operation->group.timing.total);
	row_known_int(rows, allocates ? operation->peak : -1);
	row_known_int(rows, allocates ? operation->live : -1);
	row_known_int(rows, allocates ? operation->live_count + operation->leaked_count : -1);
	row_known_int(rows, allocates ? add_saturating(operation->live, operation->leaked) : -1);
	row_end(rows);
}

static void finish_memory(void *state, struct rows *rows)
{
	struct memory *memory = state;
	struct map *allocations;

	groups_sort(&memory->operations, rows);
	vec_for_each(group, &memory->operations.sorted)
		row_operation(rows, (struct operation_sums *)*group);
	if (memory->failed)
		rows_note(rows, "Calls that failed are left out; cuda_api_sum counts them.");
	if (memory->overflowed)
		rows_note(rows,
			  "Only %s allocations at a time are followed, so peak and live bytes "
			  "are too low.",
			  format_count(LIVE_LIMIT).text);
	else if (memory->freed_unseen)
		rows_note(rows, "Some memory was allocated before these events, and is not in peak "
				"or live bytes.");
	map_for_each(allocations, &memory->processes)
		map_clear(allocations);
	map_clear(&memory->processes);
	groups_free(&memory->operations);
	vec_free(&memory->calls);
	buffer_free(&memory->name);
}

const struct stats_report cuda_mem_sum_report = {
	.name = "cuda_mem_sum",
	.title = "CUDA Memory Summary",
	.columns = REPORT_COLUMNS("Operation", "Num Calls", "Total Bytes", "Max Bytes",
				  "Total Time (ns)", "Peak Bytes", "Live Bytes", "Never Freed",
				  "Never Freed Bytes"),
	.needs = "successful CUDA copies or allocations",
	.state_size = sizeof(struct memory),
	.wants = is_memory_event,
	.add = add_memory_event,
	.size = memory_size,
	.finish = finish_memory,
	.outer_cuda_calls = true,
};
