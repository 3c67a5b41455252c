#include "export/step_table.h"

#include "base/text.h"

#define ROWS_SHOWN 16
#define LINES_SHOWN 5

static int compare_lateness(const void *left, const void *right)
{
	const struct rank_row *a = left, *b = right;

	return a->late != b->late ? COMPARE(b->late, a->late) : COMPARE(a->rank, b->rank);
}

static void add_milliseconds(struct buffer *out, int64_t ns)
{
	if (ns < 0)
		buffer_printf(out, " %10s", "-");
	else
		buffer_printf(out, " %10.1f", (double)ns / 1e6);
}

static void add_ranks(struct buffer *out, const struct step_table *table, bool everything)
{
	size_t count = table->rows.count, shown = everything ? count : MIN(count, ROWS_SHOWN);
	struct rank_row *rows;
	bool used[TIME_PARTS] = { [TIME_WAIT] = true, [TIME_OTHER] = true }, gaps = false;

	if (!count)
		return;
	rows = xmemdup(table->rows.items, count * sizeof(*rows));
	if (shown < count)
		qsort(rows, count, sizeof(*rows), compare_lateness);
	buffer_add_text(out, "Where the mean step went, in ms");
	buffer_add_text(out, *table->job ? ", job " : "");
	text_escape(out, table->job);
	if (table->attempt)
		buffer_printf(out, ", after restart %d", table->attempt);
	buffer_printf(out, "%s:\n%6s %6s %10s %10s",
		      table->inferred ? " (a step runs from one wait for a collective to the next)"
				      : "",
		      "rank", "steps", "step", "late");
	for (enum time_part part = 0; part < TIME_PARTS; part++) {
		for (size_t i = 0; i < shown; i++)
			used[part] |= rows[i].parts[part] >= 50000;
		if (used[part])
			buffer_printf(out, " %10s", time_parts[part].title);
	}
	for (size_t i = 0; i < shown; i++)
		gaps |= rows[i].between >= rows[i].step / 100 && rows[i].between >= 50000;
	buffer_printf(out, "%s  host, pid\n", gaps ? "  | between" : "");
	for (const struct rank_row *row = rows; row < rows + shown; row++) {
		buffer_printf(out, row->rank < 0 ? "     -" : "%6d", row->rank);
		buffer_printf(out, " %6zu", row->steps);
		add_milliseconds(out, row->step);
		add_milliseconds(out, row->late);
		for (enum time_part part = 0; part < TIME_PARTS; part++) {
			if (used[part])
				add_milliseconds(out, row->parts[part]);
		}
		if (gaps)
			add_milliseconds(out, row->between);
		buffer_add_text(out, "  ");
		text_escape(out, row->host);
		buffer_printf(out, ", %d\n", row->pid);
	}
	if (table->bound)
		buffer_printf(out, "%s\n", bound_sentence(table));
	if (used[TIME_UNSEEN])
		buffer_add_text(
			out, "Unseen time may be work or waiting: the trace cannot tell which.\n");
	if (gaps)
		buffer_add_text(
			out,
			"The time between two steps is no part of either, but counts towards being late.\n");
	if (shown < count)
		buffer_printf(out, "These are the latest %zu of %zu ranks; --all shows the rest.\n",
			      shown, count);
	free(rows);
}

static double percent_of(int64_t part, int64_t whole)
{
	return 100 * (double)part / (double)MAX(whole, 1);
}

static void add_phases(struct buffer *out, const struct step_table *table)
{
	int64_t rest = table->turn;

	for (enum phase phase = 0; phase < PHASES; phase++) {
		if (!table->phases[phase])
			continue;
		buffer_printf(out, "%s%s %s", rest == table->turn ? "By phase: " : ", ",
			      phase_name(phase), format_duration(table->phases[phase]).text);
		rest -= table->phases[phase];
	}
	if (rest != table->turn)
		buffer_printf(out, ", the rest %s.\n", format_duration(MAX(rest, 0)).text);
}

static void add_run(struct buffer *out, const struct step_table *table)
{
	if (!table->run)
		return;
	buffer_printf(out, "Training took %.0f%% of the %s that were %s",
		      percent_of(table->training, table->run), format_duration(table->run).text,
		      table->start_up < 0 ? "seen" : "run");
	if (table->start_up >= 0)
		buffer_printf(out, ", start-up %.0f%%", percent_of(table->start_up, table->run));
	if (table->paused >= table->run / 100)
		buffer_printf(out, ", pauses %.0f%%", percent_of(table->paused, table->run));
	buffer_add_text(out, ".\n");
}

static void add_requests(struct buffer *out, const struct range_times *ranges)
{
	if (!ranges->name)
		return;
	buffer_printf(out, "%zu ranges named ", ranges->count);
	text_escape(out, ranges->name);
	buffer_printf(out, ": p50 %s, p90 %s, p99 %s, longest %s.\n",
		      format_duration(ranges->median).text, format_duration(ranges->p90).text,
		      format_duration(ranges->p99).text, format_duration(ranges->longest).text);
}

static void add_lines(struct buffer *out, const struct step_table *table, bool everything)
{
	size_t count = everything ? table->lines.count : MIN(table->lines.count, LINES_SHOWN);

	if (!count)
		return;
	buffer_add_text(out, *table->unit ? "Top lines, in ms of the mean "
					  : "Top lines, in ms of the wall clock");
	text_escape(out, table->unit);
	buffer_printf(out, "%s:\n", table->rows.count > 1 ? " of all ranks" : "");
	for (const struct line_row *line = table->lines.items; line < table->lines.items + count;
	     line++) {
		add_milliseconds(out, line->time);
		buffer_printf(out, " %4.0f%%  %-10s  ", percent_of(line->time, table->turn),
			      time_parts[line->part].title);
		text_escape(out, line->where);
		buffer_add_text(out, "\n");
	}
	buffer_add_text(out, "\n");
}

void step_table_print(const struct step_table *table, bool everything, struct buffer *out)
{
	size_t before = out->size;

	add_ranks(out, table, everything);
	add_phases(out, table);
	add_run(out, table);
	add_requests(out, &table->ranges);
	if (out->size > before)
		buffer_add_text(out, "\n");
	add_lines(out, table, everything);
}
