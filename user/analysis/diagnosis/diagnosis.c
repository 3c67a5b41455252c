/* Makes a report: arranges each job for the rules, runs them, and orders what they find. */
#include "analysis/diagnosis/diagnosis.h"

#include "analysis/diagnosis/context.h"

static void (*const job_rules[])(const struct diagnosis_context *context) = {
	rule_oom,	  rule_cuda_error, rule_collective_mismatch, rule_network_queue_pairs,
	rule_hang,	  rule_crash,	   rule_straggler,	     rule_slow_gpu,
	rule_alloc_churn, rule_sync_heavy,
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

static void examine(struct diagnosis_context *context)
{
	context->first_finding = context->report->findings.count;
	list_ranks(context);
	add_missing_hosts(context);
	find_stalls(context);
	compare_steps(context);
	for (size_t i = 0; i < ARRAY_SIZE(job_rules); i++)
		job_rules[i](context);
	add_step_table(context);
	list_unjudged(context);
	if (context->report->pictures)
		add_places(context);
	context->report->rank_count = MAX(context->report->rank_count, context->job->ranks.count);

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
}

static int compare_findings(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	if (a->severity != b->severity)
		return COMPARE(a->severity, b->severity);
	if (a->order != b->order)
		return COMPARE(a->order, b->order);
	return a->cost != b->cost ? COMPARE(b->cost, a->cost) : strcmp(a->summary, b->summary);
}

void diagnose(struct model *model, int64_t now, bool pictures, struct report *report)
{
	const struct job_host *host;

	*report = (struct report){ .now = now,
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
	vec_sort(&report->findings, compare_findings);
	give_verdict(model, report);
}
