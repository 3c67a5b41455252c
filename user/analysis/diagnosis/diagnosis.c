/* Makes a report: arranges each job for the rules, runs them, and orders what they find. */
#include "analysis/diagnosis/diagnosis.h"

#include "analysis/diagnosis/delays.h"

/* Of the rules of slowness, each leaves alone what an earlier one has explained. */
static void (*const job_rules[])(const struct diagnosis_context *context) = {
	rule_oom,
	rule_cuda_error,
	rule_collective_mismatch,
	rule_network_queue_pairs,
	rule_hang,
	rule_crash,
	rule_straggler,
	rule_late_in_profile,
	rule_gpu_work,
	rule_slow_gpu,
	rule_stage,
	rule_alloc_churn,
	rule_sync_heavy,
};

static void (*const shared_slowness_rules[])(const struct diagnosis_context *context) = {
	rule_slowdown, rule_stalls, rule_bottleneck, rule_startup, rule_memory_growth,
};

/* For findings that do not say it themselves. The first row that fits; a NULL cause fits any. */
static const struct {
	const char *rule, *cause;
	enum action action;
} actions[] = {
	{ "straggler", "slow_gpu", ACTION_CHECK_HOST },
	{ "hang", "gpu_stuck", ACTION_CHECK_HOST },
	{ "hang", "all_stuck", ACTION_CHECK_NETWORK },
	{ "hang", "rendezvous", ACTION_FIX_CODE },
	{ "hang", "deadlock", ACTION_FIX_CODE },
	{ "crash", "fault", ACTION_FIX_CODE },
	{ "cuda_error", "out_of_memory", ACTION_FIX_CONFIG },
	{ "cuda_error", "application_xid", ACTION_FIX_CODE },
	{ "alloc_churn", "retries", ACTION_FIX_CONFIG },
	{ "alloc_churn", NULL, ACTION_FIX_CODE },
	{ "sync_heavy", NULL, ACTION_FIX_CODE },
	{ "collective_mismatch", NULL, ACTION_FIX_CODE },
	{ "oom", NULL, ACTION_FIX_CONFIG },
	{ "gpu_fault", NULL, ACTION_CHECK_HOST },
	{ "network", NULL, ACTION_CHECK_NETWORK },
};

static void (*const host_rules[])(const struct job_host *host,
				  struct report *report) = { rule_gpu_fault, rule_network_ports };

static void list_ranks(struct diagnosis_context *context)
{
	vec_for_each(rank, &context->job->ranks) {
		if (rank->number == rank->process->rank)
			vec_add(&context->ranks)->process = rank->process;
	}
	vec_for_each(rank, &context->ranks)
		*(struct rank_state **)map_obtain_id(&context->by_process, rank->process->index,
						     sizeof(void *), NULL) = rank;
}

static void choose_action(struct finding *finding)
{
	for (size_t i = 0; !finding->action && i < ARRAY_SIZE(actions); i++) {
		if (strcmp(finding->rule, actions[i].rule) == 0 &&
		    (!actions[i].cause || strcmp(finding->cause, actions[i].cause) == 0))
			finding->action = actions[i].action;
	}
}

/* A warning that has only a cost gains that much over all the steps. */
static void share_out_costs(const struct diagnosis_context *context)
{
	int64_t steps = (int64_t)context->step_count, time = 0;

	for (size_t i = 0; i < context->step_count; i++)
		time += step_turn(&context->steps[i]);
	for (size_t i = context->first_finding; steps && i < context->report->findings.count; i++) {
		struct finding *finding = &context->report->findings.items[i];

		if (finding->severity == SEVERITY_WARNING && finding->order != PRECEDENCE_STOPPED &&
		    finding->gain < 0 && finding->cost >= 0)
			finding_gain(finding, finding->cost / steps, time / steps);
	}
}

/* Beside a failure, a remark on the job's speed only distracts. */
static void judge_shared_slowness(const struct diagnosis_context *context)
{
	struct report *report = context->report;
	bool has_failed = context->hung;

	for (size_t i = context->first_finding; i < report->findings.count; i++)
		has_failed |= report->findings.items[i].severity == SEVERITY_ERROR;
	for (size_t i = 0; i < ARRAY_SIZE(shared_slowness_rules); i++) {
		size_t first = report->findings.count;

		shared_slowness_rules[i](context);
		for (size_t k = report->findings.count; has_failed && k-- > first;) {
			if (report->findings.items[k].severity == SEVERITY_INFO)
				drop_finding(report, &report->findings.items[k]);
		}
	}
}

static void free_context(struct diagnosis_context *context)
{
	vec_for_each(rank, &context->ranks) {
		free((void *)rank->joined.frames);
		free(rank->slots);
		free(rank->typical);
		vec_free(&rank->unseen);
		vec_free(&rank->launches_unseen);
	}
	vec_free(&context->ranks);
	map_clear(&context->by_process);
	vec_free(&context->missing);
	free(context->weights);
	free(context->is_missed);
	turns_free(&context->turns);
}

static void examine(struct diagnosis_context *context)
{
	context->first_finding = context->report->findings.count;
	list_ranks(context);
	add_missing_hosts(context);
	find_stalls(context);
	compare_steps(context);
	turns_find(context);
	for (size_t i = 0; i < ARRAY_SIZE(job_rules); i++)
		job_rules[i](context);
	judge_shared_slowness(context);
	share_out_costs(context);
	add_step_table(context);
	list_unjudged(context);
	if (context->report->pictures)
		add_places(context);
	context->report->rank_count = MAX(context->report->rank_count, context->job->ranks.count);
	if (context->turns.kind == TURNS_REQUESTS)
		context->report->rank_count = MAX(context->report->rank_count, 1);
	vec_for_each(rank, &context->ranks)
		context->report->only_profiles &= rank->process->is_profiled;
	vec_for_each(member, &context->turns.members)
		context->report->sampled &= member->process->samples.period > 0;

	free_context(context);
}

static int compare_findings(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	if (a->severity != b->severity)
		return COMPARE(a->severity, b->severity);
	if (a->order != b->order &&
	    (a->severity == SEVERITY_ERROR || MIN(a->order, b->order) == PRECEDENCE_STOPPED))
		return COMPARE(a->order, b->order);
	if (a->cost != b->cost)
		return COMPARE(b->cost, a->cost);
	return a->order != b->order ? COMPARE(a->order, b->order) : strcmp(a->summary, b->summary);
}

void diagnose(struct model *model, int64_t now, bool pictures, struct report *report)
{
	const struct job_host *host;

	*report = (struct report){ .now = now,
				   .sampled = true,
				   .only_profiles = true,
				   .pictures = pictures,
				   .host_count = map_count(&model->hosts) };
	model_arrange(model);
	vec_for_each(job, &model->jobs)
		examine(&(struct diagnosis_context){ model, report, *job });
	map_for_each(host, &model->hosts) {
		for (size_t i = 0; i < ARRAY_SIZE(host_rules); i++)
			host_rules[i](host, report);
		if (pictures)
			add_charts(report, host);
	}
	vec_for_each(finding, &report->findings)
		choose_action(finding);
	vec_sort(&report->findings, compare_findings);
	give_verdict(model, report);
}

void describe_waits(struct model *model, int64_t now, struct buffer *out)
{
	struct report report = { .now = now };

	model_arrange(model);
	vec_for_each(job, &model->jobs) {
		struct diagnosis_context context = { model, &report, *job };

		list_ranks(&context);
		add_glance(&context, out);
		free_context(&context);
	}
	report_free(&report);
}
