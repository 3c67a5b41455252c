/* NCCL calls by function and communicator. */
#include <inttypes.h>
#include <stdio.h>

#include "analysis/stats/report.h"

struct operation_sums {
	struct group group;
	int64_t failed, bytes;
	bool has_bytes, has_results;
	int64_t comm, comm_size; /* 0 when unknown */
};

static bool is_nccl_call(const struct event_type *type)
{
	return type_is(type, CLASS_NCCL);
}

static void add_call(void *state, const struct event *event)
{
	int64_t key[] = { event_int(event, FIELD_COMM, 0), event_int(event, FIELD_COMM_SIZE, 0) };
	int64_t result = event_int(event, FIELD_RET, 0), bytes = event_int(event, FIELD_BYTES, -1);
	struct operation_sums *operation =
		group_keyed(state, event->type->name, key, sizeof(key), sizeof(*operation));

	group_add(&operation->group, event);
	if (strcmp(operation->group.name, GROUP_OF_OTHERS) != 0) {
		operation->comm = key[0];
		operation->comm_size = key[1];
	}
	operation->has_results |= type_field(event->type, FIELD_RET) >= 0;
	operation->has_bytes |= bytes >= 0;
	if (result_class_of(event->type, result) > RESULT_HARMLESS)
		operation->failed++;
	else if (bytes > 0)
		operation->bytes = add_saturating(operation->bytes, bytes);
}

static void finish(void *state, struct rows *rows)
{
	struct groups *groups = state;
	char comm[24];

	groups_sort(groups, rows);
	vec_for_each(group, &groups->sorted) {
		const struct operation_sums *operation = (struct operation_sums *)*group;

		snprintf(comm, sizeof(comm), "0x%" PRIx64, (uint64_t)operation->comm);
		row_timing(rows, groups, *group);
		row_known_int(rows, operation->has_results ? operation->failed : -1);
		row_known_int(rows, operation->has_bytes ? operation->bytes : -1);
		row_text(rows, operation->comm ? comm : NULL);
		row_known_id(rows, operation->comm_size ? operation->comm_size : -1);
		row_text(rows, operation->group.name);
		row_end(rows);
	}
	if (groups->sorted.count)
		rows_note(
			rows,
			"Times are those of enqueueing. Waits for other ranks show in later CUDA synchronisations.");
	groups_free(groups);
}

const struct stats_report nccl_sum_report = {
	.name = "nccl_sum",
	.title = "NCCL Summary",
	.columns = REPORT_COLUMNS(TIMING_COLUMNS("Num Calls"), "Failed", "Bytes", "Communicator",
				  "Ranks", "Name"),
	.needs = "NCCL calls",
	.state_size = sizeof(struct groups),
	.wants = is_nccl_call,
	.add = add_call,
	.size = groups_size,
	.finish = finish,
};
