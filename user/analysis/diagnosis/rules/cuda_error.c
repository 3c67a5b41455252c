/* cuda_error: the first call of a job that really failed. Later ones mostly repeat it. */
#include "analysis/diagnosis/context.h"

#define GIVING_UP (3 * NS_PER_S)

struct failure {
	const struct job_process *process;
	const struct event *call;
	enum severity severity;
};

static bool is_sticky(const struct event *call)
{
	return result_class_of(call->type, event_int(call, FIELD_RET, 0)) == RESULT_STICKY;
}

/* A rank that has just failed may still enqueue a little on its way out. */
static bool was_fatal(const struct job_process *process, const struct event *call)
{
	size_t later_steps = 0;

	vec_for_each(step, &process->history.steps)
		later_steps += step->turn_start > call->ts;
	return process_died(process) && later_steps < 2;
}

static void consider(struct failure *first, const struct job_process *process,
		     const struct event *call, enum severity severity)
{
	if (!first->call || severity < first->severity ||
	    (severity == first->severity && call->ts < first->call->ts))
		*first = (struct failure){ process, call, severity };
}

/* Whether what followed a call is known: a retry that succeeded, say. */
static bool was_seen_after(const struct job_process *process, const struct event *call)
{
	return !unseen_within(process, sources_showing(CLASS_ALLOC), UNSEEN_WAITS, call->ts,
			      process_seen_until(process));
}

static void consider_process(struct failure *first, const struct job_process *process)
{
	const struct event *pending = process->allocations.pending;
	const struct event *calls[] = { process->failure,
					pending && (was_fatal(process, pending) ||
						    was_seen_after(process, pending))
						? pending
						: NULL };
	const struct event *probe = process->is_launcher ? NULL : process->probe_failure;

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		if (calls[i])
			consider(first, process, calls[i],
				 is_sticky(calls[i]) || was_fatal(process, calls[i])
					 ? SEVERITY_ERROR
					 : SEVERITY_WARNING);
	}
	/* Asking for a GPU and finding none is routine, unless the process then gave up. */
	if (probe && !process->progress_count && was_seen_after(process, probe) && process->exit &&
	    event_int(process->exit, FIELD_EXIT_CODE, 0) && process->end - probe->ts < GIVING_UP)
		consider(first, process, probe, SEVERITY_ERROR);
	else if (probe)
		consider(first, process, probe, SEVERITY_INFO);
}

static const char *advise(const struct failure *first)
{
	if (first->severity == SEVERITY_INFO)
		return "The job went on, so this was probably a library asking what the machine has.";
	if (first->call == first->process->allocations.pending)
		return "Use a smaller batch or activation checkpointing, and see with nvidia-smi "
		       "whether another process holds memory on this GPU.";
	if (is_sticky(first->call))
		return "The fault is in an earlier kernel, which this call only reports. Run with "
		       "CUDA_LAUNCH_BLOCKING=1 or under compute-sanitizer to find it.";
	if (event_is(first->call, CLASS_NCCL))
		return "Run with NCCL_DEBUG=WARN, which prints NCCL's reason.";
	return "Check this call's arguments, and that the driver is as new as the CUDA runtime.";
}

/*
 * NCCL fails in the ranks that lose a peer too. Its error is the first only if all were seen, and
 * for long enough to tell whether one of them was giving up.
 */
static bool may_be_consequence(const struct diagnosis_context *context, const struct failure *first)
{
	return event_is(first->call, CLASS_NCCL) &&
	       (context->missing.count ||
		!others_were_seen(context, first->process,
				  CLASS_ENQUEUE | CLASS_SYNC | CLASS_COLLECTIVE,
				  event_end(first->call) + GIVING_UP));
}

void rule_cuda_error(const struct diagnosis_context *context)
{
	struct report *report = context->report;
	struct failure first = { 0 };
	struct finding *finding;
	span_set others = { 0 };
	const char *result;

	vec_for_each(process, &context->job->processes)
		consider_process(&first, *process);
	if (!first.call)
		return;
	result = say_result(report, first.call);
	finding = add_job_finding(context, "cuda_error", first.severity,
				  first.call == first.process->allocations.pending ? "out_of_memory"
										   : "failed_call",
				  may_be_consequence(context, &first) ? NULL : first.process);
	finding_began(finding, first.call->ts, PRECEDENCE_EXPLAINED);
	finding_stack(report, finding, first.call->stack);
	finding->summary = say(report, "%s failed with %s in %s%s.", first.call->type->name, result,
			       say_who(report, first.process), say_at(report, finding->where));
	finding->advice = advise(&first);
	fact_text(report, finding, "call", first.call->type->name);
	fact_text(report, finding, "result", result);
	fact_number(finding, "code", event_int(first.call, FIELD_RET, -1));
	fact_text(report, finding, "kernel", event_label(first.call, FIELD_KERNEL));
	fact_number(finding, "bytes", event_int(first.call, FIELD_BYTES, -1));
	if (first.call == first.process->failure && first.process->failure_count > 1)
		fact_number(finding, "later_failures", (int64_t)first.process->failure_count - 1);
	vec_for_each(process, &context->job->processes) {
		if ((*process)->failure && (*process)->rank != first.process->rank)
			ranks_add(&others, *process);
	}
	fact_text(report, finding, "other_failing_ranks", say_list(report, &others));
	vec_free(&others);
}
