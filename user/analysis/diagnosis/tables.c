/* What a report says of a job besides its findings: its steps, and the hosts that are missing. */
#include <inttypes.h>

#include "analysis/diagnosis/context.h"

#define HEAT_COLUMNS 160
#define MISSING_HOST_LIMIT 4096

static size_t slots_per_column(const struct diagnosis_context *context)
{
	return (context->step_count + HEAT_COLUMNS - 1) / HEAT_COLUMNS;
}

/* -1 if the rank was compared in none of these slots. */
static int64_t mean_lateness(const struct rank_state *rank, size_t first, size_t end)
{
	int64_t total = 0, count = 0, late;

	for (size_t slot = first; rank && slot < end; slot++) {
		if (lateness_at(rank, slot, &late)) {
			total += MAX(late, 0);
			count++;
		}
	}
	return count ? total / count : -1;
}

static int64_t overlap(const span_set *times, int64_t start, int64_t end)
{
	int64_t sum = 0;

	for (size_t i = spans_find(times, start); i < times->count && times->items[i].first < end;
	     i++)
		sum += MIN(times->items[i].last, end) - MAX(times->items[i].first, start);
	return sum;
}

/* Returns whether waits would have been seen in any of it. */
static bool add_step(const struct diagnosis_context *context, struct rank_row *row,
		     const struct rank_state *rank, const struct step *step)
{
	struct unpacked_times room;
	const struct step_times *times = step_read(step, &room);
	const int64_t *parts = times->inside ? times->inside : times->parts;
	int64_t length = step->end - step->start;
	int64_t unseen =
		context->waits_untraced ? length : overlap(&rank->unseen, step->start, step->end);

	row->steps++;
	row->step += length;
	for (size_t i = 0; i < TIME_PARTS; i++)
		row->parts[i] += parts[i];
	row->parts[TIME_OTHER] -= MIN(unseen, MAX(parts[TIME_OTHER], 0));
	row->parts[TIME_UNSEEN] += MIN(unseen, MAX(parts[TIME_OTHER], 0));
	if (!step->after_gap)
		row->between += MAX(step->start - step->turn_start, 0);
	return unseen < length || parts[TIME_WAIT] >= length / 100;
}

/* Samples can claim a little more than there was to share out. */
static void fit_sampled_parts(int64_t *parts)
{
	int64_t sampled = 0, excess = -parts[TIME_OTHER];

	for (enum time_part part = TIME_OTHER + 1; part < TIME_PARTS; part++)
		sampled += parts[part];
	if (excess <= 0 || sampled <= 0)
		return;
	for (enum time_part part = TIME_OTHER + 1; part < TIME_PARTS; part++)
		parts[part] -= (int64_t)((double)parts[part] * (double)excess / (double)sampled);
	parts[TIME_OTHER] = 0;
}

static void add_row(const struct diagnosis_context *context, struct step_table *table,
		    const struct rank_state *rank)
{
	struct rank_row row = { rank->process->rank, rank->process->pid,
				say(context->report, "%s", rank->process->host->name) };
	size_t width = slots_per_column(context), waits_seen = 0;

	vec_for_each(step, &rank->process->history.steps)
		waits_seen += !step->warm_up && add_step(context, &row, rank, step);
	if (!row.steps)
		return;
	row.step /= (int64_t)row.steps;
	row.between /= (int64_t)row.steps;
	for (size_t i = 0; i < TIME_PARTS; i++)
		row.parts[i] /= (int64_t)row.steps;
	fit_sampled_parts(row.parts);
	if (waits_seen * 2 < row.steps) {
		row.parts[TIME_UNSEEN] += row.parts[TIME_WAIT];
		row.parts[TIME_WAIT] = -1;
	}
	if (context->waits_untraced)
		rank = NULL;
	row.late = mean_lateness(rank, 0, context->step_count);
	if (table->columns.count)
		row.heat = xcalloc(table->columns.count, sizeof(*row.heat));
	for (size_t i = 0; i < table->columns.count; i++)
		row.heat[i] =
			mean_lateness(rank, i * width, MIN((i + 1) * width, context->step_count));
	*vec_add(&table->rows) = row;
}

void add_step_table(const struct diagnosis_context *context)
{
	struct step_table *table;

	if (!context->step_count && !context->turns.kind && !has_gpu_times(context))
		return;
	table = vec_add(&context->report->tables);
	table->job = say(context->report, "%s", context->job->name);
	table->attempt = context->job->attempt;
	add_breakdown(context, table);
	if (context->report->pictures)
		add_flames(context, table);
	add_gpu_times(context, table);
	table->bound = bound_of_gpus(context);
	if (!context->step_count)
		return;
	table->bound = table->bound ? table->bound : find_bound(context);
	table->inferred = !context->reference->process->history.marked;
	for (size_t i = 0; context->report->pictures && i < context->step_count;
	     i += slots_per_column(context))
		*vec_add(&table->columns) = context->steps[i].number;
	vec_for_each(rank, &context->ranks)
		add_row(context, table, rank);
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

	vec_for_each(rank, &context->job->ranks) {
		if (rank->number > next && next < size)
			spans_add(&context->missing, next, MIN(rank->number, size) - 1);
		next = MAX(next, (int64_t)rank->number + 1);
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
	context->what_is_missing =
		say(report, "no trace holds %s of the job's %" PRId64 "%s",
		    say_ranks(report, &context->missing), size,
		    count ? say(report, ": host%s %s, counting from 0, %s missing",
				count > 1 ? "s" : "", say_list(report, &nodes),
				count > 1 ? "are" : "is")
			  : "");
	vec_free(&nodes);
}
