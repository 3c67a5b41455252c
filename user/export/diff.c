#include "export/diff.h"

#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "export/json.h"
#include "export/table.h"

#define LISTED_CHANGES 40

static const char *verdict_of(const struct change *change)
{
	const struct comparison *count = &change->count, *time = &change->time;

	if (!change_is_real(change))
		return "same";
	if (count->changed && (count->a == 0 || count->b == 0))
		return count->a == 0 ? "new" : "gone";
	if (time->changed)
		return time->b > time->a ? "slower" : "faster";
	return count->b > count->a ? "more" : "fewer";
}

static struct formatted format_time(double ns)
{
	return isnan(ns) ? (struct formatted){ "-" } : format_duration(llround(fmin(ns, 9e18)));
}

static struct formatted format_difference(const struct comparison *time)
{
	struct formatted shown = { "-" };

	if (!isnan(time->a))
		snprintf(shown.text, sizeof(shown.text), "%c%.30s", time->b < time->a ? '-' : '+',
			 format_time(fabs(time->b - time->a)).text);
	return shown;
}

static void print_run(struct buffer *out, const struct diff_view *view, int side)
{
	const struct run_summary *run = view->runs[side];

	buffer_printf(out, "%c: ", 'A' + side);
	text_escape(out, view->paths[side]);
	if (view->filters[side]) {
		buffer_add_text(out, " with ");
		text_escape(out, view->filters[side]);
	}
	if (!run->whole_run)
		buffer_printf(out, ", %s step%s on %s rank%s%s", format_count(run->steps).text,
			      run->steps == 1 ? "" : "s", format_count(run->ranks).text,
			      run->ranks == 1 ? "" : "s",
			      run->dropped_warm_up ? " after the first, which warms up" : "");
	buffer_add_text(out, "\n");
}

static void print_headline(const struct diff_view *view, struct buffer *out)
{
	const struct change *step = view->diff->changes.items;
	const struct comparison *time = &step->time;

	print_run(out, view, 0);
	print_run(out, view, 1);
	buffer_printf(out, "\nA %s takes %s in A and %s in B: ", step->name,
		      format_time(time->a).text, format_time(time->b).text);
	if (time->changed && time->a > 0)
		buffer_printf(out, "%s, by %.1f%%.\n", verdict_of(step),
			      100 * fabs(time->b - time->a) / time->a);
	else if (time->changed)
		buffer_printf(out, "%s.\n", verdict_of(step));
	else
		buffer_printf(out, "within the noise of %s.\n", format_time(time->noise).text);
	if (view->runs[0]->whole_run)
		buffer_add_text(
			out,
			"One or both have no steps, so whole runs are compared, and their "
			"noise is assumed.\n'record --step-range NAME' makes steps of a range.\n");
	else if (!view->diff->noise_measured)
		buffer_add_text(
			out, "There are too few steps to measure their noise, so it is assumed.\n");
	if (view->runs[0]->has_gpu_work != view->runs[1]->has_gpu_work)
		buffer_printf(out, "Only %c has times from the GPU, so those are not compared.\n",
			      view->runs[0]->has_gpu_work ? 'A' : 'B');
}

static void row_change(struct rows *rows, const struct change *change)
{
	struct formatted a = format_time(change->time.a), b = format_time(change->time.b);
	struct formatted difference = format_difference(&change->time);
	struct formatted noise = format_time(change->time.noise);
	bool is_kernel = change->kind == MEASURE_KERNEL || change->kind == MEASURE_GPU_KERNEL;

	row_text(rows, verdict_of(change));
	row_text(rows, a.text);
	row_text(rows, b.text);
	row_text(rows, difference.text);
	row_text(rows, noise.text);
	row_real(rows, change->count.a);
	row_real(rows, change->count.b);
	row_text(rows, measure_kind_name(change->kind));
	(is_kernel ? row_symbol : row_text)(rows, change->name);
	row_end(rows);
}

static void print_changes(const struct diff_view *view, struct sink *sink)
{
	static const char *const titles[] = { "Change",	 "Time A",  "Time B", "Difference", "Noise",
					      "Count A", "Count B", "Kind",   "Name",	    NULL };
	size_t total = view->diff->changes.count - 1, real = 0, shown;
	const struct change *changes = view->diff->changes.items + 1;
	struct table table;

	while (real < total && change_is_real(&changes[real]))
		real++;
	shown = view->everything ? total : MIN(real, LISTED_CHANGES);
	if (shown)
		buffer_add_text(&sink->buffer,
				view->runs[0]->whole_run
					? "\nIn the whole run:\n"
					: "\nIn each step of one rank, on average:\n");
	table_begin(&table, sink, TABLE_FORMAT_COLUMN, titles, false);
	for (size_t i = 0; i < shown; i++)
		row_change(&table.rows, &changes[i]);
	table_end(&table);
	if (shown < real)
		buffer_printf(&sink->buffer, " and %zu smaller changes\n", real - shown);
	buffer_printf(&sink->buffer,
		      "\n%zu of %zu %scalls, ranges and waits changed beyond the noise.%s\n", real,
		      total, view->diff->compares_gpus ? "kernels, copies, " : "",
		      shown < total ? " --all lists them all." : "");
}

static void print_facts(const struct diff_view *view, struct sink *sink)
{
	static const char *const titles[] = { "What", "A", "B", NULL };
	struct table table;

	buffer_add_text(&sink->buffer, view->diff->facts.count
					       ? "\nLibraries and settings that differ:\n"
					       : "Library versions and settings are the same.\n");
	table_begin(&table, sink, TABLE_FORMAT_COLUMN, titles, false);
	vec_for_each(fact, &view->diff->facts) {
		row_text(&table.rows, fact->name);
		row_text(&table.rows, *fact->a ? fact->a : "none");
		row_text(&table.rows, *fact->b ? fact->b : "none");
		row_end(&table.rows);
	}
	table_end(&table);
}

void diff_print_text(const struct diff_view *view, struct sink *sink)
{
	print_headline(view, &sink->buffer);
	print_changes(view, sink);
	print_facts(view, sink);
}

static void put_comparison(struct json *json, const char *key, const struct comparison *comparison)
{
	if (isnan(comparison->a)) {
		json_null(json, key);
		return;
	}
	json_begin_object(json, key);
	json_double(json, "a", comparison->a);
	json_double(json, "b", comparison->b);
	json_double(json, "noise", comparison->noise);
	json_bool(json, "changed", comparison->changed);
	json_end_object(json);
}

static void put_change(struct json *json, const char *key, const struct change *change)
{
	json_begin_object(json, key);
	json_text(json, "kind", measure_kind_name(change->kind));
	json_text(json, "name", change->name);
	json_text(json, "change", verdict_of(change));
	put_comparison(json, "time", &change->time);
	put_comparison(json, "count", &change->count);
	json_end_object(json);
}

static void put_run(struct json *json, const char *key, const struct diff_view *view, int side)
{
	const struct run_summary *run = view->runs[side];

	json_begin_object(json, key);
	json_text(json, "path", view->paths[side]);
	json_text(json, "filters", view->filters[side]);
	json_uint(json, "steps", run->steps);
	json_uint(json, "ranks", run->ranks);
	json_end_object(json);
}

void diff_print_json(const struct diff_view *view, struct sink *sink)
{
	const struct change *step = view->diff->changes.items;
	struct json json = { &sink->buffer };

	json_begin_object(&json, NULL);
	put_run(&json, "a", view, 0);
	put_run(&json, "b", view, 1);
	json_text(&json, "per", step->name);
	json_bool(&json, "noise_measured", view->diff->noise_measured);
	json_bool(&json, "gpu_compared", view->diff->compares_gpus);
	put_change(&json, "step", step);
	json_begin_array(&json, "changes");
	vec_for_each(change, &view->diff->changes) {
		if (change != step && (view->everything || change_is_real(change)))
			put_change(&json, NULL, change);
	}
	json_end_array(&json);
	json_begin_array(&json, "versions");
	vec_for_each(fact, &view->diff->facts) {
		json_begin_object(&json, NULL);
		json_text(&json, "name", fact->name);
		json_text(&json, "a", *fact->a ? fact->a : NULL);
		json_text(&json, "b", *fact->b ? fact->b : NULL);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
	json_end_line(&json);
}
