/* memory_growth: a process holds more and more memory, or descriptors, long after it has warmed up.
 */
#include <inttypes.h>

#include "analysis/diagnosis/context.h"

#define FEWEST_READINGS 4
#define THIRDS_SHARE 0.15 /* of the growth, that each third of the time must have */
/* Growth that is small counts if it has lasted this long, and reaches the limit this soon. */
#define LONG_WATCH (60 * NS_PER_S)
#define SOON (86400.0 * NS_PER_S)

static const struct holding_info {
	const char *cause, *advice;
	int64_t much, little; /* growth that counts at once, and after a long watch */
} holdings[HOLDINGS] = {
	[HOLDING_MEMORY] = { "host_memory",
			     "Look for a list, a cache or a metric that keeps something of every step. Keep loss.item(), not the tensor.",
			     256 << 20, 64 << 20 },
	[HOLDING_DESCRIPTORS] = { "descriptors",
				  "Close what each step opens, and copy tensors from DataLoader workers before keeping them. /proc/PID/fd shows what they are.",
				  100, 30 },
};

struct growth {
	const struct job_process *process;
	const struct footprint *first, *last;
	int64_t amount;
	double rate; /* in a ns */
};

/* When the job was at its usual work. Without steps, loading could be taken for a leak for a while.
 */
static void working_time(const struct diagnosis_context *context, const struct job_process *process,
			 int64_t *from, int64_t *until)
{
	const struct turns *turns = &context->turns;

	*from = process->first_seen + 5 * LONG_WATCH;
	*until = INT64_MAX;
	if (turns->kind == TURNS_CLOCK || turns->list.count < FEWEST_STEPS)
		return;
	/* The model may have dropped the earlier steps. */
	*from = MIN(*from, turns->list.items[0].step->turn_start);
	*until = turns->list.items[turns->list.count - 1].step->end;
}

static bool find_growth(const struct diagnosis_context *context, const struct job_process *process,
			enum holding holding, struct growth *growth)
{
	const struct footprint *first = NULL, *last = NULL;
	int64_t from, until;
	ptrdiff_t spans;

	working_time(context, process, &from, &until);
	vec_for_each(reading, &process->footprints.list) {
		if (reading->time < from || reading->time > until || reading->held[holding] < 0)
			continue;
		first = first ? first : reading;
		last = reading;
	}
	spans = last - first;
	if (!first || spans < FEWEST_READINGS - 1 || last->time <= first->time)
		return false;
	*growth =
		(struct growth){ process, first, last, last->held[holding] - first->held[holding] };
	growth->rate = (double)growth->amount / (double)(last->time - first->time);
	for (ptrdiff_t third = 0; third < 3; third++) {
		int64_t part = first[spans * (third + 1) / 3].held[holding] -
			       first[spans * third / 3].held[holding];

		if ((double)part < THIRDS_SHARE * (double)growth->amount)
			return false;
	}
	return growth->amount >= holdings[holding].little;
}

/* -1 if the limit is unknown. */
static int64_t room_left(const struct job_process *process, enum holding holding)
{
	const struct event *latest = process->footprints.latest;
	int64_t limit = event_int(latest, FIELD_DESCRIPTOR_LIMIT, -1);

	if (holding == HOLDING_MEMORY)
		return event_int(latest, FIELD_AVAILABLE_BYTES, -1);
	return limit <= 0 ? -1 : MAX(limit - event_int(latest, FIELD_DESCRIPTORS, 0), 0);
}

static const char *say_amount(struct report *report, enum holding holding, double amount)
{
	if (holding == HOLDING_MEMORY)
		return say(report, "%s", format_bytes((uint64_t)MIN(amount, 1e18)).text);
	return say(report, "%.*f descriptors", amount < 10, amount);
}

static const char *say_limit(struct report *report, struct finding *finding,
			     const struct event *latest, enum holding holding)
{
	bool memory = holding == HOLDING_MEMORY;
	int64_t limit = event_int(latest, memory ? FIELD_LIMIT_BYTES : FIELD_DESCRIPTOR_LIMIT, 0);
	const char *cgroup = memory ? event_label(latest, FIELD_CGROUP) : "";

	fact_number(finding, memory ? "limit_bytes" : "limit", limit);
	fact_text(report, finding, "cgroup", cgroup);
	return say(report, "%s of %s",
		   !memory   ? "its limit"
		   : *cgroup ? "its cgroup's limit"
			     : "the host's memory",
		   say_amount(report, holding, (double)limit));
}

static void report_growth(const struct diagnosis_context *context, enum holding holding,
			  const struct growth *worst, span_set *ranks, double left)
{
	const struct job_process *process = worst->process;
	bool memory = holding == HOLDING_MEMORY;
	struct report *report = context->report;
	const char *list = say_list(report, ranks), *end = "";
	bool several = strpbrk(list, ",-");
	struct finding *finding =
		add_job_finding(context, "memory_growth", SEVERITY_WARNING, holdings[holding].cause,
				several ? NULL : process);

	finding_began(finding, worst->first->time, PRECEDENCE_STOPPED);
	finding->advice = holdings[holding].advice;
	finding->action = ACTION_FIX_CODE;
	fact_text(report, finding, "ranks", several ? list : "");
	fact_number(finding, memory ? "bytes" : "descriptors", worst->last->held[holding]);
	fact_number(finding, memory ? "bytes_per_second" : "descriptors_per_minute",
		    (int64_t)MIN(worst->rate * NS_PER_S * (memory ? 1 : 60), 1e18));
	if (left >= 0) {
		fact_duration(finding, "limit_in_ns", (int64_t)MIN(left, 1e18));
		end = say(report, " At that rate it reaches %s in %s.",
			  say_limit(report, finding, process->footprints.latest, holding),
			  format_duration((int64_t)MIN(left, 1e18)).text);
	}
	finding->summary =
		say(report, "%s grows by %s a second%s, and holds %s%s.%s",
		    say_who(report, process), say_amount(report, holding, worst->rate * NS_PER_S),
		    context->turns.kind == TURNS_STEPS
			    ? say(report, ", or %s a step",
				  say_amount(report, holding, worst->rate * (double)context->turn))
			    : "",
		    say_amount(report, holding, (double)worst->last->held[holding]),
		    several ? say(report, "; %s all grow", say_ranks(report, ranks)) : "", end);
}

/* Processes on one host use up its memory together. */
static void judge(const struct diagnosis_context *context, enum holding holding)
{
	struct growth worst = { 0 }, growth;
	VEC(struct growth) found = { 0 };
	double rate = 0, left;
	span_set ranks = { 0 };
	int64_t amount = 0;

	vec_for_each(process, &context->job->processes) {
		if (!find_growth(context, *process, holding, &growth))
			continue;
		*vec_add(&found) = growth;
		worst = growth.rate > worst.rate ? growth : worst;
	}
	if (!worst.process) {
		vec_free(&found);
		return;
	}
	vec_for_each(each, &found) {
		if (each->rate >= worst.rate / 3)
			ranks_add(&ranks, each->process);
		if (holding == HOLDING_MEMORY ? each->process->host == worst.process->host
					      : each->process == worst.process) {
			rate += each->rate;
			amount += each->process->leader == worst.process->leader ? each->amount : 0;
		}
	}
	left = (double)room_left(worst.process, holding) / rate;
	if (amount >= holdings[holding].much ||
	    (worst.last->time - worst.first->time >= LONG_WATCH && left >= 0 && left <= SOON))
		report_growth(context, holding, &worst, &ranks, left);
	vec_free(&found);
	vec_free(&ranks);
}

void rule_memory_growth(const struct diagnosis_context *context)
{
	for (enum holding holding = 0; holding < HOLDINGS; holding++)
		judge(context, holding);
}
