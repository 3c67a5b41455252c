#include "monitor/view.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "monitor/catalog.h"

#define NAME_WIDTH 16
#define ROW "%4s %7s %9s %6s %10s %10s %4s %5s %5s %4s %5s  "

static int compare_ranks(const void *left, const void *right)
{
	const struct rank_metrics *a = *(struct rank_metrics *const *)left,
				  *b = *(struct rank_metrics *const *)right;
	int order = strcmp(a->job, b->job);

	if (!order)
		order = COMPARE(a->number, b->number);
	return order ? order : strcmp(a->place, b->place);
}

static double total_of(const struct rank_metrics *rank, enum metric_id id)
{
	return prom_total(&rank->set, metric(id));
}

static double rate_of(struct rank_metrics *rank, enum metric_id id, int64_t span)
{
	double *shown = map_obtain_id(&rank->shown, id, sizeof(*shown), NULL), before = *shown;

	*shown = total_of(rank, id);
	return (*shown - before) * NS_PER_S / (double)MAX(span, 1);
}

static struct formatted number(const char *prefix, int decimals, double value)
{
	struct formatted text = { "-" };

	if (value >= 0)
		snprintf(text.text, sizeof(text.text), "%s%.*f", prefix, decimals, value);
	return text;
}

static void print_name(const char *name, struct buffer *out)
{
	struct buffer safe = { 0 };
	size_t width = 0;

	text_escape(&safe, *name ? name : "-");
	for (const char *at = buffer_text(&safe); *at && width < NAME_WIDTH; width++) {
		size_t length = MAX(utf8_length(at), 1);

		buffer_add(out, at, length);
		at += length;
	}
	buffer_printf(out, "%*s", (int)(NAME_WIDTH + 1 - width), "");
	buffer_free(&safe);
}

static void print_rank(struct rank_metrics *rank, int64_t span, struct buffer *out)
{
	const struct rank_moment *moment = &rank->moment;
	double unseen = moment->paused ? total_of(rank, METRIC_ESTIMATED_CALL_RATE) : 0;

	print_name(rank->job, out);
	buffer_printf(
		out, ROW, number("", 0, rank->number).text,
		number("", 0, rank->pid ? rank->pid : -1).text,
		rank->last_step ? format_duration(rank->last_step).text : "-",
		number("", 0, total_of(rank, METRIC_STEP_DURATION)).text,
		number(moment->paused ? "~" : "", 0, rate_of(rank, METRIC_CALLS, span) + unseen)
			.text,
		format_bytes((uint64_t)rate_of(rank, METRIC_COLLECTIVE_BYTES, span)).text,
		number("", 0, 100 * rate_of(rank, METRIC_CPU_TIME, span)).text,
		number("", 0, 100 * rate_of(rank, METRIC_RUNQUEUE_TIME, span)).text,
		number("", 0, 100 * rate_of(rank, METRIC_THROTTLED_TIME, span)).text,
		number("", 0, (double)rank->failures).text,
		number("~", 1, 100 * rate_of(rank, METRIC_OVERHEAD_TIME, span)).text);
	print_name(rank->place, out);
	if (!map_count(&moment->processes))
		buffer_add_text(out, "ended");
	else if (*moment->call)
		buffer_printf(out, "in %s for %s", moment->call,
			      format_duration(moment->call_age).text);
	buffer_add_text(out, "\n");
}

void view_print(struct metrics *metrics, const struct report *report, int64_t span,
		struct buffer *out)
{
	VEC(struct rank_metrics *) ranks = { 0 };
	struct rank_metrics *rank;

	vec_for_each(finding, &report->findings) {
		buffer_printf(out, "%s, %s: ", severity_name(finding->severity), finding->rule);
		text_escape(out, finding->summary);
		buffer_add_text(out, "\n");
	}
	buffer_printf(out, "%s\n%-*s " ROW "%-*s NOW\n",
		      report->findings.count ? "" : "No findings.\n", NAME_WIDTH, "JOB", "RANK",
		      "PID", "STEP", "STEPS", "CALLS/S", "NCCL/S", "CPU%", "RUNQ%", "THRT%", "ERRS",
		      "COST%", NAME_WIDTH, "POD");
	map_for_each(rank, &metrics->ranks.by_labels)
		*vec_add(&ranks) = rank;
	vec_sort(&ranks, compare_ranks);
	vec_for_each(item, &ranks)
		print_rank(*item, span, out);
	if (!ranks.count)
		buffer_add_text(out, "No process has mapped CUDA, NCCL or a verbs provider.\n");
	vec_free(&ranks);
}
