/* Puts a delay into words: its cause, its line, and the evidence: who, which quota, which file. */
#include "analysis/diagnosis/delays.h"

#include "analysis/diagnosis/helpers.h"

#define PREEMPTORS_SHOWN 3
#define WIDE_ERROR 0.25 /* of an estimate, from which it is given as a range */

static int64_t time_of_namesakes(const struct step_history *history, const struct tally *preemptor)
{
	size_t length = strcspn(preemptor->name, "(");
	const struct tally *tally;
	int64_t time = 0;

	map_for_each(tally, &history->tallies) {
		if (tally->part == preemptor->part && strcspn(tally->name, "(") == length &&
		    strncmp(tally->name, preemptor->name, length) == 0)
			time += tally->time;
	}
	return time;
}

/* A wait goes to whoever began it, so a pool of busy workers counts as one against a passer-by. */
static const struct tally *top_preemptor(const struct step_history *history)
{
	const struct tally *tally, *top = NULL;
	int64_t most = 0;

	map_for_each(tally, &history->tallies) {
		int64_t time =
			tally->part == TIME_CPU_CONTENTION ? time_of_namesakes(history, tally) : 0;

		if (time > most || (top && time == most && tally->time > top->time)) {
			top = tally;
			most = time;
		}
	}
	return top;
}

static const char *explain_contention(const struct diagnosis_context *context,
				      struct finding *finding, const struct job_process *process,
				      const struct tally *top)
{
	const struct tally *tally;
	struct report *report = context->report;
	const char *cpus = process->affinity ? event_label(process->affinity, FIELD_CPUS) : "";
	span_set sharing = { 0 };
	size_t shown = 0;

	map_for_each(tally, &process->history.tallies) {
		if (tally->part == TIME_CPU_CONTENTION && tally != top &&
		    tally->time >= top->time / 4 && shown++ < PREEMPTORS_SHOWN)
			fact_item(report, finding, "also_preempted_by", tally->name);
	}
	fact_text(report, finding, "affinity", cpus);
	if (process->affinity)
		fact_text(report, finding, "affinity_before",
			  event_label(process->affinity, FIELD_PREVIOUS));
	vec_for_each(rank, &context->ranks) {
		const struct job_process *other = rank->process;

		if (other != process && other->host == process->host && other->affinity &&
		    strcmp(event_label(other->affinity, FIELD_CPUS), cpus) == 0)
			ranks_add(&sharing, other);
	}
	fact_text(report, finding, "ranks_with_same_affinity", say_list(report, &sharing));
	vec_free(&sharing);
	return top ? say(report, ", behind %s", top->name) : "";
}

const char *explain_throttling(struct report *report, struct finding *finding,
			       const struct event *throttle)
{
	int64_t quota = event_int(throttle, FIELD_QUOTA_NS, -1);
	int64_t period = event_int(throttle, FIELD_PERIOD_NS, -1);

	fact_text(report, finding, "cgroup", event_label(throttle, FIELD_CGROUP));
	fact_duration(finding, "quota_ns", quota);
	fact_duration(finding, "period_ns", period);
	return say(report, " (%.2f CPUs for %s)", percent(quota, period) / 100,
		   event_label(throttle, FIELD_CGROUP));
}

const char *say_line(struct report *report, const struct code_line *line)
{
	return say_short(report, line->where);
}

const char *say_estimate(struct report *report, const struct culprit *culprit)
{
	if ((double)culprit->error < WIDE_ERROR * (double)culprit->time)
		return say(report, "%s", format_duration(culprit->time).text);
	return say(report, "%s to %s", format_duration(culprit->time - culprit->error).text,
		   format_duration(culprit->time + culprit->error).text);
}

bool same_function(const char *where, const char *other)
{
	const char *colon = strrchr(where, ':');

	return colon && strncmp(where, other, (size_t)(colon + 1 - where)) == 0;
}

/* The samples of a thread that a quota holds back say only that it waits for a CPU. */
static uint32_t parts_like(enum time_part cause)
{
	if (cause == TIME_CPU_THROTTLED || cause == TIME_CPU_CONTENTION)
		return PART_BIT(TIME_CPU_CONTENTION) | PART_BIT(TIME_POOL);
	return cause == TIME_OTHER ? COMPUTING : PART_BIT(cause);
}

void delay_find_line(const struct diagnosis_context *context, struct delay *delay)
{
	struct map *texts = &context->report->texts;
	struct culprit saving =
		find_culprit(&delay->difference, ANY_PART & ~PART_BIT(TIME_WAIT), texts);
	int64_t amount = delay->cause == TIME_OTHER ? delay->difference.total / 2
						    : delay->difference.parts[delay->cause];

	delay->culprit = find_culprit(&delay->difference, parts_like(delay->cause), texts);
	if (saving.line && saving.line->kind == WORK_CHECKPOINT && saving.time >= amount / 2)
		delay->culprit = saving;
	if (delay->culprit.time < amount / 4)
		delay->culprit.line = NULL;
	/* A wait that has only moved to another line is no new work. */
	if (delay->cause == TIME_WAIT && delay->culprit.time > delay->difference.total / 2 * 3)
		delay->culprit.is_new = false;
}

struct delay delay_between(const struct diagnosis_context *context,
			   const struct job_process *process, const struct account *more,
			   const struct account *usual)
{
	struct delay delay = { process, difference_of(more, usual) };

	delay.cause = delay.difference.parts[TIME_WAIT] > 2 * delay.difference.total
			      ? TIME_WAIT
			      : cause_of_delay(delay.difference.parts, delay.difference.total);
	delay_find_line(context, &delay);
	return delay;
}

bool delay_is_checkpoint(const struct delay *delay)
{
	return delay->culprit.line && delay->culprit.line->kind == WORK_CHECKPOINT;
}

struct wording {
	const char *cause, *phrase, *advice;
	enum action action;
};

/* The model's own computing is a cause only when a line shows how it differs. */
static struct wording wording_of(const struct delay *delay)
{
	static const struct wording
		checkpoint = { "checkpoint", "it saves a checkpoint",
			       "Save less often, or in the background, as torch.distributed.checkpoint.async_save does.",
			       ACTION_FIX_CONFIG },
		extra = { "python", "it does extra work",
			  "Do this work less often, share it among the ranks, or move it to a job of its own.",
			  ACTION_FIX_CODE },
		computing = { "unknown", "the model computes for longer",
			      "Look for larger inputs, denormal numbers, or a CPU that has lowered its clock." },
		uneven = {
			"uneven_work", "it computes for longer",
			"Balance the batches, as by bucketing them by length. If they are equal, this rank's CPU is slower.",
			ACTION_FIX_CODE
		};
	const struct time_part_info *part = &time_parts[delay->cause];

	if (delay_is_checkpoint(delay))
		return checkpoint;
	if (delay->culprit.line && delay->culprit.is_new &&
	    (delay->cause == TIME_OTHER || delay->cause == TIME_WAIT))
		return extra;
	if (delay->culprit.line && delay->cause == TIME_OTHER)
		return delay->against_peers ? uneven : computing;
	if (!part->phrase)
		return (struct wording){
			"unknown", "it waits for the GPU or for other ranks",
			"Look at the GPUs' clocks and the network's counters for that time."
		};
	return (struct wording){ part->cause ? part->cause : part->name, part->phrase, part->advice,
				 part->action };
}

const char *delay_cause(const struct delay *delay)
{
	return wording_of(delay).cause;
}

/* The samples know it for just these steps. The tallies know it for all, and without samples. */
static const char *explain_resource(const struct diagnosis_context *context,
				    struct finding *finding, const struct delay *delay)
{
	const struct job_process *process = delay->process;
	const struct tally *top = delay->cause == TIME_CPU_CONTENTION
					  ? top_preemptor(&process->history)
					  : history_top(&process->history, delay->cause);
	const struct time_part_info *part = &time_parts[delay->cause];
	const char *resource = delay->culprit.resource;
	struct report *report = context->report;

	if (top && part->evidence && !(*resource && part->in_summary)) {
		fact_text(report, finding, part->evidence, top->name);
		finding->where = say(report, "%s", top->where);
	}
	if (delay->cause == TIME_CPU_CONTENTION)
		return explain_contention(context, finding, process, top);
	if (delay->cause == TIME_CPU_THROTTLED && process->throttle)
		return explain_throttling(report, finding, process->throttle);
	if (*resource)
		fact_text(report, finding, *resource == '/' ? "file" : "peer", resource);
	else if (top && part->in_summary)
		resource = top->name;
	return *resource ? say(report, " (%s)", resource) : "";
}

static const char *explain_line(const struct diagnosis_context *context, struct finding *finding,
				const struct delay *delay)
{
	const struct culprit *culprit = &delay->culprit;
	struct report *report = context->report;

	if (!culprit->line || delay->cause == TIME_CPU_CONTENTION)
		return "";
	finding->where = say(report, "%s", culprit->line->where);
	fact_text(report, finding, "calls", culprit->line->callee);
	fact_duration(finding, "function_ns", culprit->time);
	if ((double)culprit->error >= WIDE_ERROR * (double)culprit->time)
		fact_duration(finding, "give_or_take_ns", culprit->error);
	return say(report, " in %s", say_line(report, culprit->line));
}

const char *delay_explain(const struct diagnosis_context *context, struct finding *finding,
			  const struct delay *delay)
{
	struct wording wording = wording_of(delay);
	struct report *report = context->report;
	const char *resource = explain_resource(context, finding, delay);
	const char *line = explain_line(context, finding, delay), *more = "";
	size_t compiles = delay->difference.more->compiles;
	const char *range =
		delay->against_peers && delay->cause == TIME_OTHER && !delay->culprit.line
			? range_that_starves(context, delay->process,
					     delay->difference.parts[TIME_OTHER])
			: NULL;

	if (range) {
		wording.phrase = say(report, "its GPU is idle while its host is in %s", range);
		wording.advice =
			"See what this rank does in that range that its peers do not. A recording of the same run names the line.";
		fact_text(report, finding, "range", range);
	}
	finding->cause = wording.cause;
	finding->part = delay->cause;
	finding->advice = wording.advice;
	finding->action = wording.action;
	if (delay->cause == TIME_COMPILE && compiles) {
		fact_number(finding, "compilations", (int64_t)compiles);
		more = say(report, ", %zu time%s", compiles, compiles == 1 ? "" : "s");
	} else {
		more = follow_into_helpers(context, finding, delay);
	}
	return say(report, "%s%s%s%s", wording.phrase, resource, line, more);
}

struct finding *add_turn_finding(const struct diagnosis_context *context, const char *rule,
				 bool warns, const struct job_process *process, bool by_all)
{
	return add_job_finding(context, rule, warns ? SEVERITY_WARNING : SEVERITY_INFO, "unknown",
			       by_all && context->turns.members.count > 1 ? NULL : process);
}

const char *say_on(const struct diagnosis_context *context, const struct job_process *process,
		   bool by_all)
{
	if (context->turns.members.count < 2)
		return "";
	return say(context->report, "on %s ",
		   by_all ? "every rank" : say_who(context->report, process));
}

void add_percentiles(const struct diagnosis_context *context, struct finding *finding)
{
	const struct turns *turns = &context->turns;

	if (turns->kind != TURNS_REQUESTS)
		return;
	fact_text(context->report, finding, "range", turns->name);
	fact_duration(finding, "p50_ns", turns_percentile(turns, 0, turns->list.count, 0.5));
	fact_duration(finding, "p90_ns", turns_percentile(turns, 0, turns->list.count, 0.9));
	fact_duration(finding, "p99_ns", turns_percentile(turns, 0, turns->list.count, 0.99));
}

void absolve_ranks(const struct diagnosis_context *context, const struct delay *delay)
{
	const struct account *shared = delay->difference.more;
	int64_t cost = delay->difference.parts[delay->cause] * (int64_t)shared->steps;
	struct report *report = context->report;

	for (size_t i = report->findings.count; i-- > context->first_finding;) {
		struct finding *finding = &report->findings.items[i];

		if (strcmp(finding->rule, "straggler") == 0 && finding->part == delay->cause &&
		    (finding->rank < 0 || finding->cost < cost) &&
		    (delay->cause < TIME_SOCKET || !delay->culprit.line || !*finding->where ||
		     same_function(delay->culprit.line->where, finding->where)))
			drop_finding(report, finding);
	}
}

void finding_gain(struct finding *finding, int64_t gain, int64_t whole)
{
	finding->gain = MIN(gain, whole);
	finding->gain_percent = (int32_t)(percent(finding->gain, whole) + 0.5);
}

struct finding *finding_at(const struct diagnosis_context *context, const struct code_line *line)
{
	for (size_t i = context->first_finding; line && i < context->report->findings.count; i++) {
		struct finding *finding = &context->report->findings.items[i];

		if (finding->severity != SEVERITY_INFO &&
		    same_function(line->where, finding->where))
			return finding;
	}
	return NULL;
}

bool delay_is_removable(const struct delay *delay)
{
	const struct time_part_info *part = &time_parts[delay->cause];
	const struct code_line *line = delay->culprit.line;

	if (delay_is_checkpoint(delay))
		return true;
	if (part->needs_own_line || delay->cause > TIME_OTHER)
		return line && part->limiting_share &&
		       (line->kind == WORK_OWN || !part->needs_own_line);
	return part->limiting_share;
}
