/* What a report says of a job besides its findings: its steps, and what could not be seen of it. */
#include <inttypes.h>

#include "analysis/diagnosis/context.h"

#define HEAT_COLUMNS 160
#define MISSING_HOST_LIMIT 4096

static size_t slots_per_column(const struct diagnosis_context *context)
{
	return (context->slot_count + HEAT_COLUMNS - 1) / HEAT_COLUMNS;
}

/* -1 if the rank was compared in none of these slots. */
static int64_t mean_lateness(const struct rank_state *rank, size_t first, size_t end)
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

static void add_row(const struct diagnosis_context *context, struct step_table *table,
		    const struct rank_state *rank)
{
	struct rank_row row = { rank->process->rank, rank->process->pid,
				say(context->report, "%s", rank->process->host->name) };
	size_t width = slots_per_column(context);

	vec_for_each(step, &rank->process->history.steps) {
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
	row.late = mean_lateness(rank, 0, context->slot_count);
	if (table->columns.count)
		row.heat = xcalloc(table->columns.count, sizeof(*row.heat));
	for (size_t i = 0; i < table->columns.count; i++)
		row.heat[i] =
			mean_lateness(rank, i * width, MIN((i + 1) * width, context->slot_count));
	*vec_add(&table->rows) = row;
}

void add_step_table(const struct diagnosis_context *context)
{
	struct step_table *table;

	if (!context->slot_count)
		return;
	table = vec_add(&context->report->tables);
	table->job = say(context->report, "%s", context->job->name);
	table->attempt = context->job->attempt;
	table->inferred = !context->reference->process->history.marked;
	for (size_t i = 0; context->diagnosis->options.pictures && i < context->slot_count;
	     i += slots_per_column(context))
		*vec_add(&table->columns) = context->slots[i].number;
	vec_for_each(rank, &context->ranks)
		add_row(context, table, rank);
}

static void not_covered(const struct diagnosis_context *context, const char *text)
{
	struct buffer *out = &context->report->not_covered;

	if (context->job->attempt)
		text = say(context->report, "after restart %d, %s", context->job->attempt, text);
	text = say(context->report, "%s\n", text);
	if (!strstr(buffer_text(out), text))
		buffer_add_text(out, text);
}

/* 0 unless every host runs the same number of ranks, in one block. */
static int64_t ranks_per_host(const struct diagnosis_context *context)
{
	int64_t count = 0;

	vec_for_each(rank, &context->ranks)
		count = MAX(count, (int64_t)rank->process->local_rank + 1);
	vec_for_each(rank, &context->ranks) {
		const struct job_process *process = rank->process;

		if (process->rank >= 0 && (!count || process->rank % count != process->local_rank))
			return 0;
	}
	return count;
}

void add_missing_hosts(struct diagnosis_context *context)
{
	int64_t next = 0, size = context->job->world_size, width = ranks_per_host(context);
	struct report *report = context->report;
	span_set nodes = { 0 };
	size_t count = 0;

	vec_for_each(rank, &context->ranks) {
		if (rank->process->rank > next && next < size)
			spans_add(&context->missing, next, MIN(rank->process->rank, size) - 1);
		next = MAX(next, (int64_t)rank->process->rank + 1);
	}
	if (next < size)
		spans_add(&context->missing, next, size - 1);
	if (!context->missing.count)
		return;
	vec_for_each(span, &context->missing) {
		for (int64_t node = width ? (span->first + width - 1) / width : 0;
		     width && (node + 1) * width <= span->last + 1 && count < MISSING_HOST_LIMIT;
		     node++, count++) {
			spans_add(&nodes, node, node);
			*vec_add(&report->missing_hosts) = (struct missing_host){
				say(report, "%s", context->job->name), (int32_t)node,
				say(report, width > 1 ? "%" PRId64 "-%" PRId64 : "%" PRId64,
				    node * width, (node + 1) * width - 1)
			};
		}
	}
	not_covered(context, say(report, "no trace holds %s of the job's %" PRId64 "%s",
				 say_ranks(report, &context->missing), size,
				 count ? say(report, ": host%s %s, counting from 0, %s missing",
					     count > 1 ? "s" : "", say_list(report, &nodes),
					     count > 1 ? "are" : "is")
				       : ""));
	vec_free(&nodes);
}

void add_blind_spots(const struct diagnosis_context *context)
{
	struct report *report = context->report;
	bool active = false, dropped = false, sched = false;
	span_set alone = { 0 };

	vec_for_each(rank, &context->ranks) {
		const struct step_history *history = &rank->process->history;

		active |= rank->process->progress_count > 0;
		dropped |= history->dropped > 0;
		sched |= history->has_sched;
		if (context->slot_count && context->ranks.count > 1 &&
		    mean_lateness(rank, 0, context->slot_count) < 0)
			ranks_add(&alone, rank->process);
	}
	if (active && !context->slot_count && !context->hung)
		not_covered(context,
			    "no steps were seen after warm-up, so slowness was not judged: "
			    "record for longer, or name the step with --step-range");
	if (context->slot_count && !sched)
		not_covered(context, "without the source sched, waiting for a CPU counts as other");
	if (dropped)
		not_covered(context, "there were more steps than are kept, so only the later ones "
				     "were compared: choose others with --steps or --filter-time");
	if (alone.count)
		not_covered(context, say(report,
					 "no other rank has steps of the same work as %s, so "
					 "being late was not judged there",
					 say_ranks(report, &alone)));
	vec_free(&alone);
}
