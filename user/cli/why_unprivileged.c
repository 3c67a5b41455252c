#include "cli/why_unprivileged.h"

#include <math.h>
#include <stdio.h>

#include "analysis/diagnosis/context.h"
#include "cli/why_watch_findings.h"
#include "export/fields.h"
#include "export/report.h"
#include "target/memory.h"

#define ADVICE "Run 'sudo sidelight why'."

static const char *const root_would_add[] = {
	"whether the job is hung or only slow, and since when",
	"each rank's steps, collectives and waits, and so which rank is late and what that costs",
	"failed CUDA and NCCL calls, and the exception or signal that ends a rank",
	"the other threads and the workers, and who holds the lock, pipe or socket that a rank waits for",
};

static bool were_stacks_refused(const struct watch *watch)
{
	vec_for_each(job, &watch->jobs) {
		vec_for_each(rank, &job->ranks) {
			if (rank->stacks_refused)
				return true;
		}
	}
	return false;
}

/* Appends a line for each thing that root would see. */
static void list_additions(const struct watch *watch, const struct found_jobs *found,
			   struct buffer *out)
{
	struct buffer scope = { 0 };

	for (size_t i = 0; found->jobs.count && i < ARRAY_SIZE(root_would_add); i++)
		buffer_printf(out, "%s\n", root_would_add[i]);
	if (were_stacks_refused(watch)) {
		read_small_file(&scope, 1, "/proc/sys/kernel/yama/ptrace_scope");
		buffer_add_text(out, "Python lines: this user may not read the job's memory");
		if (scope.size && *scope.data != '0')
			buffer_printf(out, ", since kernel.yama.ptrace_scope is %c", *scope.data);
		buffer_add_text(out, "\n");
	}
	if (found->unreadable)
		buffer_printf(out,
			      "any job among the %zu process%s that this user may not look at\n",
			      found->unreadable, found->unreadable == 1 ? "" : "es");
	buffer_free(&scope);
}

static struct formatted format_share(double share)
{
	struct formatted formatted = { "-" };

	if (!isnan(share))
		snprintf(formatted.text, sizeof(formatted.text), "%.0f%%", 100 * share);
	return formatted;
}

static double waiting_share(const struct watched_rank *rank)
{
	return rank->looks && !rank->stacks_refused ? (double)rank->looks_waiting / rank->looks
						    : NAN;
}

static void add_rank(struct buffer *out, const struct watched_rank *rank)
{
	struct buffer place = { 0 };

	if (rank->process.rank < 0)
		buffer_printf(out, "  %5s", "-");
	else
		buffer_printf(out, "  %5d", rank->process.rank);
	buffer_printf(out, " %8d %6s %9s %8s  ", rank->process.pid, format_share(rank->cpu).text,
		      format_share(rank->cpu_wait).text, format_share(waiting_share(rank)).text);
	if (rank->ended) {
		buffer_add_text(&place, "ended");
	} else {
		watched_place_describe(rank->usual, &place);
		if (rank->usual->looks < rank->looks)
			buffer_printf(&place, ", in %u of %u looks", rank->usual->looks,
				      rank->looks);
	}
	text_escape(out, buffer_text(&place));
	buffer_add_text(out, "\n");
	buffer_free(&place);
}

static void print_text(const struct watch *watch, const struct report *report, char *additions,
		       struct buffer *out)
{
	vec_for_each(finding, &report->findings)
		finding_print_text(finding, false, out);
	if (!watch->jobs.count)
		buffer_add_text(out, "No training or serving job of this user was found.\n\n");
	else if (!report->findings.count)
		buffer_add_text(
			out, "cannot judge: no rank is stopped or gone, and none stands out.\n\n");
	vec_for_each(job, &watch->jobs) {
		buffer_printf(
			out,
			"%s, over %s:\n   rank      pid    CPU  CPU wait  waiting  main thread\n",
			job->found->description, format_duration(watch->duration).text);
		vec_for_each(rank, &job->ranks)
			add_rank(out, rank);
		buffer_add_text(out, "\n");
	}
	buffer_add_text(out, "This is only what /proc shows. Tracing is refused: ");
	text_escape(out, report->unjudged.items->reason);
	buffer_printf(out, ".\n%s", *additions ? "'sudo sidelight why' would add:\n" : "");
	for (const char *line; (line = strsep(&additions, "\n")) && *line;)
		buffer_printf(out, "  %s\n", line);
}

static void put_place(struct json *json, const struct watched_place *place)
{
	json_begin_object(json, NULL);
	json_uint(json, "looks", place->looks);
	json_text(json, "state", place->state);
	json_text(json, "call", *place->call ? place->call : NULL);
	json_text(json, "path", *place->subject ? place->subject : NULL);
	json_text(json, "where", *place->where ? place->where : NULL);
	json_stack(json, "stack", place->stack ? place->stack : &(struct stack){ 0 });
	json_end_object(json);
}

static void put_rank(struct json *json, const struct watched_rank *rank)
{
	const struct watched_place *place;

	json_begin_object(json, NULL);
	json_known(json, "rank", rank->process.rank);
	json_int(json, "pid", rank->process.pid);
	json_text(json, "state", rank->ended ? "ended" : rank->usual->state);
	json_double(json, "cpu", round(rank->cpu * 1000) / 1000);
	json_double(json, "cpu_wait", round(rank->cpu_wait * 1000) / 1000);
	json_double(json, "waiting", round(waiting_share(rank) * 1000) / 1000);
	json_uint(json, "looks", rank->looks);
	json_begin_array(json, "places");
	if (rank->usual)
		put_place(json, rank->usual);
	map_for_each(place, &rank->places) {
		if (place != rank->usual)
			put_place(json, place);
	}
	json_end_array(json);
	json_end_object(json);
}

static void print_json(const struct watch *watch, const struct report *report, char *additions,
		       struct buffer *out)
{
	struct json json = { .out = out };

	json_begin_object(&json, NULL);
	report_json_members(report, &json);
	json_begin_object(&json, "unprivileged");
	json_begin_array(&json, "jobs");
	vec_for_each(job, &watch->jobs) {
		json_begin_object(&json, NULL);
		json_text(&json, "description", job->found->description);
		json_begin_array(&json, "ranks");
		vec_for_each(rank, &job->ranks)
			put_rank(&json, rank);
		json_end_array(&json);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_begin_array(&json, "root_would_add");
	for (const char *line; (line = strsep(&additions, "\n")) && *line;)
		json_text(&json, NULL, line);
	json_end_array(&json);
	json_end_object(&json);
	json_end_object(&json);
	json_end_line(&json);
}

void why_unprivileged(const struct found_jobs *found, const char *refusal, bool json,
		      struct buffer *out)
{
	const char *reason = refusal ? refusal : "this user lacks the privileges";
	struct buffer additions = { 0 };
	struct report report;
	struct watch watch;

	watch_jobs(&watch, found);
	judge_watch(&watch, &report);
	reason = say(&report, "%.*s", (int)strlen(reason) - text_ends_with(reason, "."), reason);
	*vec_add(&report.unjudged) = (struct unjudged){ "all", "", 0, reason, ADVICE, true };
	list_additions(&watch, found, &additions);
	(json ? print_json : print_text)(&watch, &report, buffer_text(&additions), out);
	buffer_free(&additions);
	report_free(&report);
	watch_free(&watch);
}
