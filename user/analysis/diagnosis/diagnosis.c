/* Makes a report: arranges each job for the rules, runs them, and orders what they find. */
#include "analysis/diagnosis/context.h"

static void (*const job_rules[])(const struct diagnosis_context *context) = {
	rule_oom,   rule_cuda_error, rule_collective_mismatch, rule_network_queue_pairs, rule_hang,
	rule_crash, rule_straggler,  rule_alloc_churn,	       rule_sync_heavy,
};

static void (*const host_rules[])(const struct job_host *host,
				  struct report *report) = { rule_gpu_fault, rule_network_ports };

static bool is_inside_call(const struct job_process *process)
{
	vec_for_each(kept, &process->open) {
		if (kept->event->type->kind == KIND_CALL || kept->role == ROLE_GLOO)
			return true;
	}
	return process->waiting_snapshot;
}

/* A wrapper may be the rank by its role and the trainer its worker, so this goes by what they do.
 */
static uint64_t claim_to_rank(const struct job_process *process)
{
	if (process->progress_count)
		return 4 + process->progress_count;
	if (is_inside_call(process) || process->call_count)
		return 4;
	if (process->rank < 0)
		return 0;
	if (process->ended && !process->exit)
		return 1;
	return 2 + process->has_library;
}

static int compare_claims(const void *left, const void *right)
{
	const struct job_process *a = *(const struct job_process *const *)left;
	const struct job_process *b = *(const struct job_process *const *)right;

	if (a->rank != b->rank)
		return COMPARE((uint32_t)a->rank, (uint32_t)b->rank);
	if (claim_to_rank(a) != claim_to_rank(b))
		return COMPARE(claim_to_rank(b), claim_to_rank(a));
	return a->is_worker != b->is_worker ? a->is_worker - b->is_worker
					    : COMPARE(a->index, b->index);
}

static void choose_ranks(struct diagnosis_context *context)
{
	int32_t last = -1;

	vec_sort(&context->processes, compare_claims);
	vec_for_each(at, &context->processes) {
		const struct job_process *process = *at;

		if (process->rank >= 0 ? process->rank != last
				       : process->progress_count || is_inside_call(process))
			vec_add(&context->ranks)->process = process;
		last = process->rank;
	}
}

static void examine(struct diagnosis_context *context)
{
	choose_ranks(context);
	add_missing_hosts(context);
	find_stalls(context);
	compare_steps(context);
	for (size_t i = 0; i < ARRAY_SIZE(job_rules); i++)
		job_rules[i](context);
	add_step_table(context);
	add_blind_spots(context);
	if (context->diagnosis->options.pictures)
		add_places(context);
	context->report->rank_count = MAX(context->report->rank_count, context->ranks.count);

	vec_for_each(rank, &context->ranks) {
		free(rank->steps);
		free(rank->typical);
	}
	vec_free(&context->ranks);
	vec_free(&context->processes);
	vec_free(&context->missing);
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

void diagnosis_report(const struct diagnosis *diagnosis, int64_t now, struct report *report)
{
	struct map contexts = { 0 }, names = { 0 };
	const struct job_process *process;
	const struct job_host *host;
	struct diagnosis_context *context;

	*report = (struct report){ .now = now };
	map_for_each(process, &diagnosis->processes) {
		context = map_obtain_id(&contexts, (uintptr_t)process->job, sizeof(*context), NULL);
		context->diagnosis = diagnosis;
		context->report = report;
		context->job = process->job;
		*vec_add(&context->processes) = process;
	}
	map_for_each(context, &contexts)
		examine(context);
	map_for_each(host, &diagnosis->hosts) {
		map_intern(&names, host->name);
		for (size_t i = 0; i < ARRAY_SIZE(host_rules); i++)
			host_rules[i](host, report);
		if (diagnosis->options.pictures)
			add_charts(report, host);
	}
	report->host_count = map_count(&names);
	vec_sort(&report->findings, compare_findings);
	map_clear(&contexts);
	map_clear(&names);
}
