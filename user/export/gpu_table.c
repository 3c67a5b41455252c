#include "export/gpu_table.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"

#define GPUS_SHOWN 16
#define IDLE_SHOWN 5

static const char *part_name(const struct idle_row *row)
{
	return row->part == TIME_PARTS ? "queued" : time_parts[row->part].name;
}

static double percent_of(int64_t part, int64_t whole)
{
	return 100 * (double)part / (double)MAX(whole, 1);
}

static int compare_computing(const void *left, const void *right)
{
	const struct gpu_row *a = left, *b = right;

	return a->shares.computing != b->shares.computing
		       ? COMPARE(b->shares.computing, a->shares.computing)
		       : COMPARE(a->rank, b->rank);
}

static void add_gpu(struct buffer *out, const struct gpu_row *row, bool with_pace)
{
	const struct gpu_shares *shares = &row->shares;

	buffer_printf(out, row->rank < 0 ? "     -" : "%6d", row->rank);
	buffer_printf(out, " %4" PRId64 " %10.1f %9.1f%% %13.1f%% %7.1f%% %6.1f%%", row->device,
		      (double)shares->span / 1e6, percent_of(shares->computing, shares->span),
		      percent_of(shares->communication, shares->span),
		      percent_of(shares->copying, shares->span),
		      percent_of(shares->idle, shares->span));
	if (with_pace && row->pace > 0)
		buffer_printf(out, " %8.2f", row->pace);
	else if (with_pace)
		buffer_printf(out, " %8s", "-");
	buffer_add_text(out, "  ");
	text_escape(out, row->host);
	buffer_printf(out, ", %d%s", row->pid, *row->model ? ", " : "");
	text_escape(out, row->model);
	buffer_add_text(out, "\n");
}

static void add_gpus(struct buffer *out, const struct step_table *table, bool everything)
{
	size_t count = table->gpus.count, shown = everything ? count : MIN(count, GPUS_SHOWN);
	struct gpu_row *rows = xmemdup(table->gpus.items, count * sizeof(*rows));
	double exposed = 0, hidden = 0;
	bool with_pace = false;

	vec_for_each(row, &table->gpus) {
		with_pace |= row->pace > 0;
		exposed += (double)row->shares.communication;
		hidden += (double)row->shares.hidden_communication;
	}
	if (shown < count)
		qsort(rows, count, sizeof(*rows), compare_computing);
	buffer_printf(
		out,
		"Where the GPU's time went, from its first work to its last:\n%6s %4s %10s %10s %14s %8s %7s%s  host, pid\n",
		"rank", "GPU", "ms", "computing", "communication", "copying", "idle",
		with_pace ? "  kernels" : "");
	for (size_t i = 0; i < shown; i++)
		add_gpu(out, &rows[i], with_pace);
	if (shown < count)
		buffer_printf(
			out,
			"These are the %zu of %zu GPUs that compute most; --all shows the rest.\n",
			shown, count);
	if (exposed + hidden > 0)
		buffer_printf(
			out,
			"Communication counts while nothing computes, and includes waiting for peers. Computing hid %.0f%% of it.\n",
			100 * hidden / (exposed + hidden));
	if (with_pace)
		buffer_add_text(
			out,
			"Under kernels is the time of a GPU's kernels over that of the same ones on the typical peer.\n");
	if (table->bound && !table->rows.count)
		buffer_printf(out, "%s\n", bound_sentence(table));
	buffer_add_text(out, "\n");
	free(rows);
}

static void add_clause(struct buffer *out, const char *before, const char *text)
{
	if (!*text)
		return;
	buffer_add_text(out, before);
	text_escape(out, text);
}

static void add_idle(struct buffer *out, const struct step_table *table, bool everything)
{
	size_t count = everything ? table->idle.count : MIN(table->idle.count, IDLE_SHOWN);
	int64_t idle = 0;

	if (!count)
		return;
	vec_for_each(row, &table->gpus)
		idle += row->shares.idle / (int64_t)table->gpus.count;
	buffer_printf(out, "What the host did while %s idle, in ms:\n",
		      table->gpus.count > 1 ? "the mean GPU was" : "the GPU was");
	for (const struct idle_row *row = table->idle.items; row < table->idle.items + count;
	     row++) {
		buffer_printf(out, " %10.1f %4.0f%%  %-10s ", (double)row->time / 1e6,
			      percent_of(row->time, idle),
			      row->part == TIME_PARTS ? part_name(row)
						      : time_parts[row->part].title);
		if (row->part == TIME_PARTS)
			buffer_add_text(out, " the next work was already launched");
		else if (!*row->resource && !*row->range && !*row->where)
			buffer_add_text(out, " outside any labelled range");
		add_clause(out, " ", row->resource);
		add_clause(out, " in ", row->range);
		add_clause(out, " at ", row->where);
		buffer_add_text(out, "\n");
	}
	buffer_add_text(out, "\n");
}

void gpu_table_print(const struct step_table *table, bool everything, struct buffer *out)
{
	if (!table->gpus.count)
		return;
	add_gpus(out, table, everything);
	add_idle(out, table, everything);
}

static void put_text(struct json *json, const char *key, const char *text)
{
	json_text(json, key, *text ? text : NULL);
}

static void put_gpu(struct json *json, const struct gpu_row *row)
{
	json_begin_object(json, NULL);
	json_known(json, "rank", row->rank);
	json_int(json, "pid", row->pid);
	json_text(json, "host", row->host);
	json_int(json, "device", row->device);
	put_text(json, "model", row->model);
	json_uint(json, "kernels", row->kernels);
	json_int(json, "span_ns", row->shares.span);
	json_int(json, "computing_ns", row->shares.computing);
	json_int(json, "communication_ns", row->shares.communication);
	json_int(json, "hidden_communication_ns", row->shares.hidden_communication);
	json_int(json, "copying_ns", row->shares.copying);
	json_int(json, "idle_ns", row->shares.idle);
	if (row->pace > 0)
		json_double(json, "kernel_time_ratio", round(row->pace * 1000) / 1000);
	else
		json_null(json, "kernel_time_ratio");
	json_end_object(json);
}

void gpu_table_to_json(const struct step_table *table, struct json *json)
{
	json_begin_array(json, "gpus");
	vec_for_each(row, &table->gpus)
		put_gpu(json, row);
	json_end_array(json);
	json_begin_array(json, "gpu_idle");
	vec_for_each(row, &table->idle) {
		json_begin_object(json, NULL);
		json_text(json, "part", part_name(row));
		put_text(json, "resource", row->resource);
		put_text(json, "range", row->range);
		put_text(json, "where", row->where);
		json_int(json, "idle_ns", row->time);
		json_end_object(json);
	}
	json_end_array(json);
}
