/* What a capture without BPF saw of each process. */
#include "analysis/stats/report.h"

static const enum field_id counts[] = {
	FIELD_RUNNING_NS,    FIELD_RUNNABLE_NS,	 FIELD_READ_BYTES,
	FIELD_WRITTEN_BYTES, FIELD_MINOR_FAULTS, FIELD_MAJOR_FAULTS,
};

struct usage {
	struct group group;
	const struct process *process; /* NULL once it stands for several */
	int64_t totals[ARRAY_SIZE(counts)];
	uint32_t known;
	int64_t peak_resident;
};

static bool is_usage(const struct event_type *type)
{
	return type_is(type, CLASS_USAGE);
}

static void add_reading(void *state, const struct event *event)
{
	const struct process *process = event->thread ? event->thread->process : NULL;
	struct usage *usage;

	if (!process)
		return;
	usage = group_keyed(state, "",
			    (const uint64_t[]){ process->capture->index, process->start_time,
						(uint64_t)process->pid },
			    3 * sizeof(uint64_t), sizeof(*usage));
	usage->process = *usage->group.name ? NULL : process;
	usage->peak_resident = MAX(usage->peak_resident, event_int(event, FIELD_RESIDENT_BYTES, 0));
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		int64_t amount = event_int(event, counts[i], -1);

		usage->known |= (uint32_t)(amount >= 0) << i;
		usage->totals[i] = add_saturating(usage->totals[i], MAX(amount, 0));
	}
	usage->group.other_time = usage->totals[0];
}

static void finish(void *state, struct rows *rows)
{
	struct groups *groups = state;

	groups_sort(groups, rows);
	vec_for_each(group, &groups->sorted) {
		const struct usage *usage = (struct usage *)*group;
		const struct process *process = usage->process;

		for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
			row_known_int(rows, usage->known >> i & 1 ? usage->totals[i] : -1);
		row_int(rows, usage->peak_resident);
		row_text(rows, process ? process->capture->host : NULL);
		row_known_id(rows, process ? process->pid : -1);
		row_text(rows, process ? process->comm : usage->group.name);
		row_end(rows);
	}
	if (groups->sorted.count)
		rows_note(
			rows,
			"Sampled from /proc without BPF. A process's I/O includes that of the children it has waited for.");
	groups_free(groups);
}

const struct stats_report usage_sum_report = {
	.name = "usage_sum",
	.title = "Process Usage Summary",
	.columns = REPORT_COLUMNS("Running (ns)", "Runnable (ns)", "Read (B)", "Written (B)",
				  "Minor Faults", "Major Faults", "Peak RSS (B)", "Host", "Pid",
				  "Name"),
	.needs = "samples of /proc, which record --no-bpf takes",
	.state_size = sizeof(struct groups),
	.wants = is_usage,
	.add = add_reading,
	.size = groups_size,
	.finish = finish,
};
