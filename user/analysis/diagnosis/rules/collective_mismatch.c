/* collective_mismatch: the ranks of a communicator did not issue the same collectives. */
#include <inttypes.h>

#include "analysis/diagnosis/context.h"
#include "job/waits.h"

#define ADVICE                                                                                     \
	"Every rank must issue the same collectives, with the same sizes, in the same order. "     \
	"Look for a branch, a shape or a batch count that depends on the rank or its data."

static struct finding *add_mismatch(const struct diagnosis_context *context,
				    const struct communicator *comm, const char *cause,
				    const struct job_process *odd, int64_t time)
{
	struct finding *finding =
		add_job_finding(context, "collective_mismatch", SEVERITY_ERROR, cause, odd);

	finding_began(finding, time, PRECEDENCE_STOPPED);
	finding->advice = ADVICE;
	fact_text(context->report, finding, "communicator", comm->name);
	fact_number(finding, "communicator_size", comm->size ? comm->size : -1);
	return finding;
}

static const char *say_hidden(struct report *report, struct finding *finding, int64_t first,
			      int64_t last)
{
	if (first >= last)
		return "";
	fact_add(finding, "position_hidden", FACT_BOOL, true);
	fact_number(finding, "earliest_seq", first);
	return say(report,
		   " Identical operations hide the position: one may have been skipped or added "
		   "anywhere from #%" PRId64 " to #%" PRId64 ".",
		   first, last);
}

static const struct job_process *issuer_of(const struct diagnosis_context *context,
					   const struct variant *variant)
{
	return map_find_id(&context->model->processes, variant->process);
}

/* A process that drives several GPUs is a different rank on each. */
static int32_t rank_of(const struct diagnosis_context *context, const struct communicator *comm,
		       const struct variant *variant)
{
	const struct job_process *process = issuer_of(context, variant);

	if (process && (process->rank_count == 1 || comm->size != context->job->world_size))
		return process->rank;
	return (int32_t)variant->comm_rank;
}

static const char *say_issuers(const struct diagnosis_context *context,
			       const struct communicator *comm, const struct variant *variant)
{
	struct report *report = context->report;

	if (variant->ranks == 1)
		return say(report, "rank %d", rank_of(context, comm, variant));
	return say(report, "rank %d and %u more", rank_of(context, comm, variant),
		   variant->ranks - 1);
}

/* Of two ranks, the odd one is the one that broke a habit that the other kept. */
static bool is_odder(const struct variant *a, const struct variant *b)
{
	if (a->ranks != b->ranks)
		return a->ranks < b->ranks;
	return b->run > 1 && operations_equal(&b->operation, &b->before);
}

static bool missed_collectives(const struct job_process *process, unsigned reasons, int64_t from,
			       int64_t to)
{
	return unseen_within(process, sources_showing(CLASS_COLLECTIVE), reasons, from, to);
}

/* How many members may have issued the operation unseen, on either side. */
static int64_t count_unseen(const struct diagnosis_context *context,
			    const struct communicator *comm)
{
	int64_t unseen = 0, absent = comm->size ? comm->size : (int64_t)context->job->ranks.count;
	struct member **first = map_first(&comm->members);

	vec_for_each(variant, &comm->variants)
		absent -= variant->ranks;
	vec_for_each(rank, &context->ranks) {
		if (missed_collectives(rank->process, UNSEEN_LOST, INT64_MIN, INT64_MAX) ||
		    missed_collectives(rank->process, UNSEEN_UNPROBED, (*first)->joined, INT64_MAX))
			unseen += rank->process->rank_count;
	}
	return MAX(MIN(unseen, absent), 0);
}

/* Calls that no probe saw were not numbered either. */
static bool has_true_numbers(const struct communicator *comm, int64_t time)
{
	struct member **member;

	map_for_each(member, &comm->members) {
		if ((*member)->counted && missed_collectives((*member)->process, UNSEEN_UNPROBED,
							     (*member)->joined, time))
			return false;
	}
	return true;
}

static void report_divergence(const struct diagnosis_context *context,
			      const struct communicator *comm)
{
	const struct variant *odd = comm->variants.items, *usual = NULL;
	struct report *report = context->report;
	struct finding *finding;
	bool is_known, in_run;
	int64_t unseen;

	vec_for_each(variant, &comm->variants)
		odd = is_odder(variant, odd) ? variant : odd;
	vec_for_each(variant, &comm->variants) {
		if (variant != odd && (!usual || variant->ranks > usual->ranks))
			usual = variant;
	}
	if (!usual || !has_true_numbers(comm, MAX(odd->time, usual->time)))
		return;
	unseen = count_unseen(context, comm);
	is_known = unseen ? odd->ranks + unseen < usual->ranks : is_odder(odd, usual);
	finding = add_mismatch(context, comm,
			       odd->operation.name == usual->operation.name &&
					       (odd->operation.count != usual->operation.count ||
						odd->operation.dtype != usual->operation.dtype)
				       ? "size"
				       : "operation",
			       is_known ? issuer_of(context, odd) : NULL,
			       MIN(odd->time, usual->time));
	finding->rank = is_known ? rank_of(context, comm, odd) : -1;
	finding->where = say(report, "%s", odd->where);
	fact_number(finding, "seq", comm->divergence);
	vec_for_each(variant, &comm->variants)
		fact_item(report, finding, "issued",
			  say(report, "%s: %s%s", say_issuers(context, comm, variant),
			      say_operation(report, &variant->operation),
			      say_at(report, variant->where)));
	in_run = operations_equal(&usual->operation, &usual->before) ||
		 operations_equal(&odd->operation, &odd->before);
	finding->summary =
		say(report,
		    "at collective #%" PRId64
		    " of communicator %s, %s issued %s, but %s issued %s.%s%s",
		    comm->divergence, comm->name, say_issuers(context, comm, odd),
		    say_operation(report, &odd->operation), say_issuers(context, comm, usual),
		    say_operation(report, &usual->operation),
		    is_known ? ""
		    : unseen ? " What the other ranks issued was not seen."
			     : " Neither side is the majority.",
		    say_hidden(report, finding, comm->divergence - (in_run ? odd->run : 0),
			       comm->divergence));
}

static bool has_finished(const struct member *member)
{
	const struct job_process *process = member->process;

	return (member->left || (process->exit && !process_died(process))) &&
	       !missed_collectives(process, UNSEEN_WAITS, member_time(member),
				   process_seen_until(process));
}

/* A rank that is merely behind may catch up. One that has finished with fewer never will. */
static void report_counts(const struct diagnosis_context *context, const struct communicator *comm)
{
	const struct member *low = NULL, *high = NULL, *odd;
	struct report *report = context->report;
	int64_t at_low = 0, at_high = 0, unseen = comm->size;
	struct finding *finding;
	struct member **each;

	map_for_each(each, &comm->members) {
		const struct member *member = *each;

		if (!member->counted || member->last.seq < 0)
			continue;
		if (!high || member->last.seq > high->last.seq)
			high = member, at_high = 0;
		at_high += member->last.seq == high->last.seq;
		if (!has_finished(member))
			continue;
		if (!low || member->last.seq < low->last.seq)
			low = member, at_low = 0;
		at_low += member->last.seq == low->last.seq;
	}
	if (!low || low->last.seq >= high->last.seq || !has_true_numbers(comm, member_time(low)))
		return;
	unseen = MIN(count_unseen(context, comm),
		     MAX(unseen, (int64_t)map_count(&comm->members)) - at_low - at_high);
	odd = at_high + unseen < at_low ? high : at_low + unseen <= at_high ? low : NULL;
	finding = add_mismatch(context, comm, "count", odd ? odd->process : NULL, member_time(low));
	finding->where = say(report, "%s", high->where);
	fact_number(finding, "seq", low->last.seq + 1);
	fact_text(report, finding, "unmatched", say_operation(report, &high->last.operation));
	finding->summary =
		say(report,
		    "%s finished with communicator %s after collective #%" PRId64
		    ", but %s went on to #%" PRId64 ".%s",
		    say_who(report, low->process), comm->name, low->last.seq,
		    say_who(report, high->process), high->last.seq,
		    say_hidden(report, finding, MIN(high->last.seq - high->run, low->last.seq) + 1,
			       low->last.seq + 1));
}

/* After a late attach, all that can be compared is what each rank issued last. */
static void report_last_operations(const struct diagnosis_context *context,
				   const struct communicator *comm)
{
	const struct member *sides[2] = { NULL, NULL };
	struct report *report = context->report;
	size_t counts[2] = { 0, 0 }, odd;
	struct finding *finding;
	struct member **each;
	bool hidden = false;

	map_for_each(each, &comm->members) {
		const struct rank_state *rank = state_of(context, (*each)->process);
		const struct member *member = *each;
		size_t side;

		if (!rank || member->last.seq < 0)
			continue;
		if (!rank->stalled || !rank->waiting || !is_latest(rank, member_time(member)))
			return;
		hidden |= !member->counted && member->process->attached;
		side = sides[0] &&
		       !operations_equal(&sides[0]->last.operation, &member->last.operation);
		if (!counts[side]++)
			sides[side] = member;
	}
	if (!hidden || !counts[1])
		return;
	odd = counts[1] < counts[0];
	finding = add_mismatch(context, comm, "operation",
			       counts[0] == counts[1] ? NULL : sides[odd]->process,
			       member_time(sides[odd]));
	finding->where = say(report, "%s", sides[odd]->where);
	fact_add(finding, "count_hidden", FACT_BOOL, true);
	finding->summary =
		say(report,
		    "on communicator %s, %s last issued %s, but %s last issued %s. The late "
		    "attach hides the count, so they may have diverged earlier.",
		    comm->name, say_who(report, sides[odd]->process),
		    say_operation(report, &sides[odd]->last.operation),
		    say_who(report, sides[!odd]->process),
		    say_operation(report, &sides[!odd]->last.operation));
}

static bool is_of_job(const struct diagnosis_context *context, const struct communicator *comm)
{
	struct member **first = map_first(&comm->members);

	return (*first)->process->job == context->job;
}

/* After a late attach, and only once the job hangs: PyTorch's numbers, or else the last operations.
 */
static void report_uncounted(const struct diagnosis_context *context)
{
	const struct communicator *comm;

	map_for_each(comm, &context->model->comms) {
		if (is_of_job(context, comm) && comm->of_works && !comm->has_p2p &&
		    comm->variants.count)
			report_divergence(context, comm);
	}
	if (find_finding(context, "collective_mismatch"))
		return;
	map_for_each(comm, &context->model->comms) {
		if (is_of_job(context, comm))
			report_last_operations(context, comm);
	}
}

/* Ranks that wait in one operation. */
struct side {
	const struct rank_state *first;
	const char *operation;
	span_set ranks;
	size_t count;
};

/* All ranks run the backward pass, so of two sides the odd one is the one that has left it. */
static bool is_odder_side(const struct side *a, const struct side *b)
{
	if (a->count != b->count)
		return a->count < b->count;
	return stack_calls_collective(a->first->stack) && !stack_calls_collective(b->first->stack);
}

static void report_sides(const struct diagnosis_context *context, struct map *sides)
{
	struct side *odd = map_first(sides), *usual = NULL, *side;
	struct report *report = context->report;
	struct finding *finding;

	map_for_each(side, sides)
		odd = is_odder_side(side, odd) ? side : odd;
	map_for_each(side, sides)
		usual = side != odd && (!usual || side->count > usual->count) ? side : usual;
	if (!usual)
		return;
	finding = add_job_finding(context, "collective_mismatch", SEVERITY_ERROR, "operation",
				  is_odder_side(odd, usual) ? odd->first->process : NULL);
	finding_began(finding, context->hung_since, PRECEDENCE_STOPPED);
	finding_stack(report, finding, odd->first->stack);
	finding->advice = ADVICE;
	map_for_each(side, sides)
		fact_item(report, finding, "issued",
			  say(report, "%s: %s%s", say_ranks(report, &side->ranks), side->operation,
			      say_at(report, say_site(report, side->first->stack))));
	fact_add(finding, "count_hidden", FACT_BOOL, true);
	finding->summary = say(
		report, "%s waits in %s%s, but %s in %s%s.", say_who(report, odd->first->process),
		odd->operation, say_at(report, say_short(report, finding->where)),
		say_ranks(report, &usual->ranks), usual->operation,
		say_at(report, say_short(report, say_site(report, usual->first->stack))));
}

/*
 * An attach after the hang has begun sees no operation issued, but the stacks say what each rank is
 * in. Stages of a pipeline are rightly in different ones, and so are hosts that are ahead of their
 * GPUs.
 */
static void report_stacks(const struct diagnosis_context *context)
{
	bool all_wait = !context->missing.count && !find_stuck_gpu(context);
	struct map sides = { 0 };
	struct side *side;

	vec_for_each(rank, &context->ranks) {
		const char *operation = operation_of_stack(rank->stack);
		bool in_sync = !operation && stack_synchronises(rank->stack) && rank->running &&
			       !event_has(rank->running, FIELD_P2P);

		all_wait &= rank->waiting && rank->stalled && !rendezvous_frame(rank->stack) &&
			    (operation ? !is_exchange(operation) : in_sync);
		if (!all_wait)
			break;
		side = map_obtain_text(&sides, operation ? operation : "a wait for its GPU",
				       sizeof(*side), NULL);
		side->first = side->count++ ? side->first : rank;
		side->operation = map_key(side);
		ranks_add(&side->ranks, rank->process);
	}
	if (all_wait && map_count(&sides) > 1)
		report_sides(context, &sides);
	map_for_each(side, &sides)
		vec_free(&side->ranks);
	map_clear(&sides);
}

void rule_collective_mismatch(const struct diagnosis_context *context)
{
	const struct communicator *comm;

	map_for_each(comm, &context->model->comms) {
		if (!is_of_job(context, comm) || comm->of_works)
			continue;
		if (comm->variants.count)
			report_divergence(context, comm);
		else
			report_counts(context, comm);
	}
	if (context->hung && !find_finding(context, "collective_mismatch"))
		report_uncounted(context);
	if (context->hung && context->hung_before_capture &&
	    !find_finding(context, "collective_mismatch"))
		report_stacks(context);
}
