/* What a report says of a job besides its findings: its steps, and what could not be seen of it. */
#include <inttypes.h>

#include "analysis/diagnosis/context.h"

#define HEAT_COLUMNS 160
#define MISSING_HOST_LIMIT 4096

static size_t slots_per_column(const struct inquiry *inquiry)
{
	return (inquiry->slot_count + HEAT_COLUMNS - 1) / HEAT_COLUMNS;
}

/* -1 if the rank was compared in none of these slots. */
static int64_t mean_lateness(const struct standing *rank, size_t first, size_t end)
{
	int64_t total = 0, count = 0, late;

	for (size_t slot = first; slot < end; slot++) {
		if (lateness_at(rank, slot, &late)) {
			total += MAX(late, 0);
			count++;
		}
	}
	return count ? total / count : -1;
}

static void add_row(const struct inquiry *inquiry, struct step_table *table,
		    const struct standing *rank)
{
	struct rank_row row = { rank->process->rank, rank->process->pid,
				say(inquiry->report, "%s", rank->process->host->name) };
	size_t width = slots_per_column(inquiry);

	vec_for_each(step, &rank->process->ledger.steps) {
		if (step->warm_up)
			continue;
		row.steps++;
		row.step += step->end - step->start;
		for (size_t i = 0; i < TIME_PARTS; i++)
			row.parts[i] += step->parts[i];
	}
	if (!row.steps)
		return;
	row.step /= (int64_t)row.steps;
	for (size_t i = 0; i < TIME_PARTS; i++)
		row.parts[i] /= (int64_t)row.steps;
	row.late = mean_lateness(rank, 0, inquiry->slot_count);
	if (table->columns.count)
		row.heat = xcalloc(table->columns.count, sizeof(*row.heat));
	for (size_t i = 0; i < table->columns.count; i++)
		row.heat[i] =
			mean_lateness(rank, i * width, MIN((i + 1) * width, inquiry->slot_count));
	*vec_add(&table->rows) = row;
}

void add_step_table(const struct inquiry *inquiry)
{
	struct step_table *table;

	if (!inquiry->slot_count)
		return;
	table = vec_add(&inquiry->report->tables);
	table->job = say(inquiry->report, "%s", inquiry->job->name);
	table->attempt = inquiry->job->attempt;
	table->inferred = !inquiry->reference->process->ledger.marked;
	for (size_t i = 0; inquiry->diagnosis->options.pictures && i < inquiry->slot_count;
	     i += slots_per_column(inquiry))
		*vec_add(&table->columns) = inquiry->slots[i].number;
	vec_for_each(rank, &inquiry->ranks)
		add_row(inquiry, table, rank);
}

static void not_covered(const struct inquiry *inquiry, const char *text)
{
	struct buffer *out = &inquiry->report->not_covered;

	if (inquiry->job->attempt)
		text = say(inquiry->report, "after restart %d, %s", inquiry->job->attempt, text);
	text = say(inquiry->report, "%s\n", text);
	if (!strstr(buffer_text(out), text))
		buffer_add_text(out, text);
}

/* 0 unless every host runs the same number of ranks, in one block. */
static int64_t ranks_per_host(const struct inquiry *inquiry)
{
	int64_t count = 0;

	vec_for_each(rank, &inquiry->ranks)
		count = MAX(count, (int64_t)rank->process->local_rank + 1);
	vec_for_each(rank, &inquiry->ranks) {
		const struct tracked *process = rank->process;

		if (process->rank >= 0 && (!count || process->rank % count != process->local_rank))
			return 0;
	}
	return count;
}

void add_missing_hosts(struct inquiry *inquiry)
{
	int64_t next = 0, size = inquiry->job->world_size, width = ranks_per_host(inquiry);
	struct report *report = inquiry->report;
	span_set nodes = { 0 };
	size_t count = 0;

	vec_for_each(rank, &inquiry->ranks) {
		if (rank->process->rank > next && next < size)
			spans_add(&inquiry->missing, next, MIN(rank->process->rank, size) - 1);
		next = MAX(next, (int64_t)rank->process->rank + 1);
	}
	if (next < size)
		spans_add(&inquiry->missing, next, size - 1);
	if (!inquiry->missing.count)
		return;
	vec_for_each(span, &inquiry->missing) {
		for (int64_t node = width ? (span->first + width - 1) / width : 0;
		     width && (node + 1) * width <= span->last + 1 && count < MISSING_HOST_LIMIT;
		     node++, count++) {
			spans_add(&nodes, node, node);
			*vec_add(&report->missing_hosts) = (struct missing_host){
				say(report, "%s", inquiry->job->name), (int32_t)node,
				say(report, width > 1 ? "%" PRId64 "-%" PRId64 : "%" PRId64,
				    node * width, (node + 1) * width - 1)
			};
		}
	}
	not_covered(inquiry, say(report, "no trace holds %s of the job's %" PRId64 "%s",
				 say_ranks(report, &inquiry->missing), size,
				 count ? say(report, ": host%s %s, counting from 0, %s missing",
					     count > 1 ? "s" : "", say_list(report, &nodes),
					     count > 1 ? "are" : "is")
				       : ""));
	vec_free(&nodes);
}

void add_blind_spots(const struct inquiry *inquiry)
{
	struct report *report = inquiry->report;
	bool active = false, dropped = false, sched = false;
	span_set alone = { 0 };

	vec_for_each(rank, &inquiry->ranks) {
		const struct ledger *ledger = &rank->process->ledger;

		active |= rank->process->activity > 0;
		dropped |= ledger->dropped > 0;
		sched |= ledger->has_sched;
		if (inquiry->slot_count && inquiry->ranks.count > 1 &&
		    mean_lateness(rank, 0, inquiry->slot_count) < 0)
			ranks_add(&alone, rank->process);
	}
	if (active && !inquiry->slot_count && !inquiry->hung)
		not_covered(inquiry,
			    "no steps were seen after warm-up, so slowness was not judged: "
			    "record for longer, or name the step with --step-range");
	if (inquiry->slot_count && !sched)
		not_covered(inquiry, "without the source sched, waiting for a CPU counts as other");
	if (dropped)
		not_covered(inquiry, "there were more steps than are kept, so only the later ones "
				     "were compared: choose others with --steps or --filter-time");
	if (alone.count)
		not_covered(inquiry, say(report,
					 "no other rank has steps of the same work as %s, so "
					 "being late was not judged there",
					 say_ranks(report, &alone)));
	vec_free(&alone);
}
