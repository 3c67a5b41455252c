/* startup: where the time went from the start of a rank's process to the end of its first step. */
#include "analysis/diagnosis/delays.h"

#define LONG_FUNCTION (3 * NS_PER_S)
#define FUNCTION_SHARE 0.2 /* of the run */
#define LONG_START_UP (5 * NS_PER_S)
#define START_UP_SHARE 0.5

#define OWN_DOING                                                                                  \
	(PART_BIT(TIME_PYTHON) | PART_BIT(TIME_IO) | PART_BIT(TIME_PAGE_FAULTS) |                  \
	 PART_BIT(TIME_SOCKET) | PART_BIT(TIME_SLEEP) | PART_BIT(TIME_GC) |                        \
	 PART_BIT(TIME_BLOCKED) | PART_BIT(TIME_CPU_CONTENTION))

/* Of a first step, which is never packed. */
static const share_list *shares_of(const struct step *first)
{
	return &step_read(first, NULL)->shares;
}

static int64_t time_of_kind(const struct step *step, enum work_kind kind)
{
	int64_t time = 0;

	vec_for_each(share, shares_of(step))
		time += share->site->line->kind == kind ? share->time : 0;
	return time;
}

static int64_t time_in_function(const struct step *step, const struct code_line *line)
{
	int64_t time = 0;

	vec_for_each(share, shares_of(step))
		time += strcmp(share->site->line->function, line->function) == 0 ? share->time : 0;
	return time;
}

/* The samples of the user's own work, as the only step of an account. */
static void account_own_work(struct account *account, const struct job_process *process)
{
	struct step own = { .turn_start = process->history.first.turn_start,
			    .end = process->history.first.end };

	vec_for_each(share, shares_of(&process->history.first)) {
		const struct site *site = share->site;

		if (site->line->kind != WORK_OWN || !site->line->is_users ||
		    !(OWN_DOING & PART_BIT(site->part)))
			continue;
		*vec_add(&step_edit(&own)->shares) = *share;
		step_edit(&own)->parts[site->part] += share->time;
	}
	account_add(account, process, &own);
	step_free(&own);
}

static const char *say_share(struct report *report, struct finding *finding, const char *key,
			     const char *doing, int64_t time, int64_t whole)
{
	if (time < whole / 20)
		return "";
	fact_duration(finding, key, time);
	return say(report, ", %s %s", format_duration(time).text, doing);
}

static bool is_everyones(const struct turns *turns, const struct culprit *culprit)
{
	size_t count = 0;

	vec_for_each(member, &turns->members)
		count += time_in_function(&member->process->history.first, culprit->line) >=
			 culprit->time / 3;
	return count * 2 > turns->members.count;
}

static void report_start_up(const struct diagnosis_context *context, const struct delay *delay,
			    bool warns, int64_t run)
{
	const struct step *first = &delay->process->history.first;
	int64_t length = step_turn(first);
	bool by_all = !warns || is_everyones(&context->turns, &delay->culprit);
	struct finding *finding =
		add_turn_finding(context, "startup", warns, delay->process, by_all);
	struct report *report = context->report;
	const char *imports, *compiling, *waiting, *own = "";

	finding_began(finding, first->turn_start, PRECEDENCE_EXPLAINED);
	finding->cost = warns ? delay->culprit.time : length;
	fact_duration(finding, "startup_ns", length);
	imports = say_share(report, finding, "imports_ns", "in imports",
			    time_of_kind(first, WORK_IMPORT), length);
	compiling = say_share(report, finding, "compile_ns", "in compiling",
			      time_of_kind(first, WORK_COMPILE), length);
	waiting = say_share(report, finding, "wait_ns", "in waiting for other ranks or the GPU",
			    step_part(first, TIME_WAIT), length);
	finding->cause = time_of_kind(first, WORK_COMPILE) > length / 2 ? "compile" : "unknown";
	if (warns) {
		own = say(report, " For %s %s%s.", say_estimate(report, &delay->culprit),
			  say_on(context, delay->process, by_all),
			  delay_explain(context, finding, delay));
		finding_gain(finding, delay->culprit.time, run);
		finding->gain_is_once = true;
		finding->advice = "Do this once, ahead of the job, and keep its result in a file.";
	}
	finding->summary =
		say(report, "the first step ends after %s, which is %.0f%% of the run%s%s%s%s.%s",
		    format_duration(length).text, percent(length, run),
		    *imports || *compiling || *waiting ? ", with" : "",
		    imports + (*imports != '\0'), compiling + (*compiling && !*imports),
		    waiting + (*waiting && !*imports && !*compiling), own);
}

void rule_startup(const struct diagnosis_context *context)
{
	const struct turns *turns = &context->turns;
	const struct job_process *slowest = NULL;
	struct account account = { 0 };
	struct delay delay;
	int64_t run, length;
	bool warns;

	if (turns->kind != TURNS_STEPS || !turns->list.count)
		return;
	vec_for_each(member, &turns->members) {
		const struct step *first = &member->process->history.first;

		if (shares_of(first)->count &&
		    (!slowest || time_of_kind(first, WORK_OWN) - step_part(first, TIME_WAIT) >
					 time_of_kind(&slowest->history.first, WORK_OWN) -
						 step_part(&slowest->history.first, TIME_WAIT)))
			slowest = member->process;
	}
	if (!slowest)
		return;
	length = step_turn(&slowest->history.first);
	run = context->steps[context->step_count - 1].end - slowest->history.first.turn_start;
	account_own_work(&account, slowest);
	delay = delay_between(context, slowest, &account, NULL);
	warns = delay.culprit.line && delay.cause != TIME_CPU_CONTENTION &&
		delay.cause != TIME_BLOCKED && delay.culprit.time >= LONG_FUNCTION &&
		(double)delay.culprit.time >= FUNCTION_SHARE * (double)run;
	if (warns || (length >= LONG_START_UP && (double)length >= START_UP_SHARE * (double)run))
		report_start_up(context, &delay, warns, run);
	account_clear(&account);
}
