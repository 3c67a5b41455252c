/* cuda_error: the first call of a job that really failed. Later ones mostly repeat it. */
#include "analysis/diagnosis/context.h"
#include "analysis/diagnosis/gpus.h"

#define GIVING_UP (3 * NS_PER_S)
#define TEARDOWN (10 * NS_PER_S) /* from an exception to the exit of a job that had trained */
#define SIGNAL_ABORT 6

struct failure {
	const struct job_process *process;
	const struct event *call;
	enum severity severity;
};

static enum result_class result_of(const struct event *call)
{
	return result_class_of(call->type, event_int(call, FIELD_RET, 0));
}

static bool is_out_of_memory(const struct failure *failure)
{
	return failure->call == failure->process->allocations.pending ||
	       failure->call == failure->process->allocations.given_up;
}

/* A rank that has just failed may still enqueue a little on its way out. */
static bool was_fatal(const struct job_process *process, const struct event *call)
{
	size_t later_steps = 0;

	vec_for_each(step, &process->history.steps)
		later_steps += step->turn_start > call->ts;
	return process_died(process) && later_steps < 2;
}

/* Broken hardware makes other ranks fail too, and they may notice first. */
static bool comes_before(const struct failure *a, const struct failure *b)
{
	bool is_hardware = result_of(a->call) == RESULT_HARDWARE;

	if (a->severity != b->severity)
		return a->severity < b->severity;
	if (is_hardware != (result_of(b->call) == RESULT_HARDWARE))
		return is_hardware;
	return a->call->ts < b->call->ts;
}

static void consider(struct failure *first, const struct job_process *process,
		     const struct event *call, enum severity severity)
{
	struct failure failure = { process, call, severity };

	if (!first->call || comes_before(&failure, first))
		*first = failure;
}

/* Whether what followed a call is known: a retry that succeeded, say. */
static bool was_seen_after(const struct job_process *process, const struct event *call)
{
	return !unseen_within(process, sources_showing(CLASS_ALLOC), UNSEEN_WAITS, call->ts,
			      process_seen_until(process));
}

static bool gave_up_after(const struct job_process *process, const struct event *call)
{
	return was_seen_after(process, call) && process->exit &&
	       event_int(process->exit, FIELD_EXIT_CODE, 0) && process->end - call->ts < GIVING_UP;
}

/* For a call that a healthy job may fail in too. */
static bool died_of(const struct job_process *process, const struct event *call)
{
	return was_fatal(process, call) && was_seen_after(process, call) &&
	       process->end - call->ts < TEARDOWN &&
	       (event_int(process->exit, FIELD_EXIT_CODE, 0) ||
		event_int(process->exit, FIELD_SIGNAL, 0) == SIGNAL_ABORT);
}

/* The allocation that it never got, or NULL. */
static const struct event *unmet_allocation(const struct job_process *process)
{
	const struct event *pending = process->allocations.pending;
	const struct event *given_up = process->allocations.given_up;

	if (pending)
		return was_fatal(process, pending) || was_seen_after(process, pending) ? pending
										       : NULL;
	/* A small allocation may succeed while the exception makes its way out. */
	return given_up && died_of(process, given_up) ? given_up : NULL;
}

static void consider_process(struct failure *first, const struct job_process *process)
{
	const struct event *calls[] = { process->failure, unmet_allocation(process) };
	const struct event *probe = process->is_launcher ? NULL : process->probe_failure;
	const struct event *refusal = process->triage.refusal;

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		if (calls[i])
			consider(first, process, calls[i],
				 result_of(calls[i]) >= RESULT_STICKY ||
						 was_fatal(process, calls[i])
					 ? SEVERITY_ERROR
					 : SEVERITY_WARNING);
	}
	if (refusal && !calls[0] && !calls[1] && !process->triage.consequence &&
	    died_of(process, refusal))
		consider(first, process, refusal, SEVERITY_ERROR);
	/* Asking for a GPU and finding none is routine, unless the process then gave up. */
	if (probe && !process->progress_count && gave_up_after(process, probe))
		consider(first, process, probe, SEVERITY_ERROR);
	else if (probe && result_of(probe) != RESULT_NO_GPU)
		consider(first, process, probe, SEVERITY_INFO);
}

/* The allocator's own numbers for a failure, or NULL. */
static const struct event *allocator_report(const struct failure *first)
{
	const struct event *given_up = first->process->allocations.given_up;

	return is_out_of_memory(first) && given_up && given_up->ts >= first->call->ts ? given_up
										      : NULL;
}

static const char *advise_on_memory(const struct event *given_up)
{
	int64_t reserved = given_up ? event_int(given_up, FIELD_RESERVED_BYTES, 0) : 0;
	int64_t allocated = given_up ? event_int(given_up, FIELD_ALLOCATED_BYTES, 0) : 0;

	if (allocated >= 0 && reserved > allocated &&
	    reserved - allocated >= MAX(event_int(given_up, FIELD_BYTES, 0), reserved / 10))
		return "The allocator holds enough free memory, but in smaller pieces. Set "
		       "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or use a smaller batch.";
	return "Use a smaller batch or activation checkpointing, and see with nvidia-smi "
	       "whether another process holds memory on this GPU.";
}

static const char *advise(const struct failure *first)
{
	if (first->severity == SEVERITY_INFO)
		return "The job went on, so this was probably a library asking what the machine has.";
	if (is_out_of_memory(first))
		return advise_on_memory(allocator_report(first));
	if (result_of(first->call) == RESULT_HARDWARE)
		return "This is a fault of the hardware, not of the job. Take this host out of "
		       "service and run NVIDIA's diagnostics (dcgmi diag) on it.";
	if (result_of(first->call) == RESULT_STICKY)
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

static void describe_call(struct report *report, struct finding *finding,
			  const struct failure *first)
{
	const char *result = say_result(report, first->call);

	finding_began(finding, first->call->ts, PRECEDENCE_EXPLAINED);
	finding_stack(report, finding, first->call->stack);
	if (event_is(first->call, CLASS_OUT_OF_MEMORY)) {
		finding->summary =
			say(report, "PyTorch ran out of CUDA memory in %s%s.",
			    say_who(report, first->process), say_at(report, finding->where));
		return;
	}
	finding->summary =
		say(report, "%s failed with %s in %s%s.", first->call->type->name, result,
		    say_who(report, first->process), say_at(report, finding->where));
	fact_text(report, finding, "call", first->call->type->name);
	fact_text(report, finding, "result", result);
	fact_number(finding, "code", event_int(first->call, FIELD_RET, -1));
	fact_kernel(report, finding, event_label(first->call, FIELD_KERNEL));
	fact_number(finding, "bytes", event_int(first->call, FIELD_BYTES, -1));
}

static void describe_allocator(struct report *report, struct finding *finding,
			       const struct event *given_up)
{
	int64_t requested = event_int(given_up, FIELD_BYTES, -1);
	int64_t allocated = event_int(given_up, FIELD_ALLOCATED_BYTES, -1);
	int64_t reserved = event_int(given_up, FIELD_RESERVED_BYTES, -1);

	if (requested < 0 || allocated < 0 || reserved < 0)
		return;
	finding->summary =
		say(report, "%s Its allocator was asked for %s, with %s in use of %s reserved.",
		    finding->summary, format_bytes((uint64_t)requested).text,
		    format_bytes((uint64_t)allocated).text, format_bytes((uint64_t)reserved).text);
	fact_number(finding, "requested_bytes", requested);
	fact_number(finding, "allocated_bytes", allocated);
	fact_number(finding, "reserved_bytes", reserved);
}

/* Only a warning, so that the death or the hang that it follows from comes first. */
static void report_consequence(const struct diagnosis_context *context)
{
	struct failure first = { 0 };
	struct finding *finding;
	span_set ranks = { 0 };

	vec_for_each(process, &context->job->processes) {
		if (!(*process)->triage.consequence)
			continue;
		consider(&first, *process, (*process)->triage.consequence, SEVERITY_WARNING);
		ranks_add(&ranks, *process);
	}
	if (!first.call)
		return;
	finding = add_job_finding(context, "cuda_error", first.severity, "consequence", NULL);
	describe_call(context->report, finding, &first);
	finding->summary =
		say(context->report, "%s %s", finding->summary,
		    result_of(first.call) == RESULT_REMOTE
			    ? "That follows from trouble in another rank or in the network."
			    : "That follows from its own abort of a communicator.");
	finding->advice = "Look for what came before it: a rank that died or hung, or a bad link.";
	fact_text(context->report, finding, "ranks", say_list(context->report, &ranks));
	vec_free(&ranks);
}

void rule_cuda_error(const struct diagnosis_context *context)
{
	struct report *report = context->report;
	struct failure first = { 0 };
	struct finding *finding;
	span_set others = { 0 };

	vec_for_each(process, &context->job->processes)
		consider_process(&first, *process);
	if (!first.call || first.severity == SEVERITY_INFO)
		report_consequence(context);
	if (!first.call)
		return;
	finding = add_job_finding(context, "cuda_error", first.severity,
				  is_out_of_memory(&first) ? "out_of_memory" : "failed_call",
				  may_be_consequence(context, &first) ? NULL : first.process);
	describe_call(report, finding, &first);
	finding->advice = advise(&first);
	if (allocator_report(&first))
		describe_allocator(report, finding, allocator_report(&first));
	if (result_of(first.call) == RESULT_HARDWARE)
		add_gpu_facts(report, finding, first.process);
	if (first.call == first.process->failure && first.process->failure_count > 1)
		fact_number(finding, "later_failures", (int64_t)first.process->failure_count - 1);
	vec_for_each(process, &context->job->processes) {
		if (((*process)->failure || (*process)->triage.consequence) &&
		    (*process)->rank != first.process->rank)
			ranks_add(&others, *process);
	}
	fact_text(report, finding, "other_failing_ranks", say_list(report, &others));
	vec_free(&others);
}
