/* collective_mismatch: the ranks of a communicator did not issue the same collectives. */
#include <inttypes.h>

#include "analysis/diagnosis/context.h"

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
	fact_number(finding, "communicator_size", comm->size);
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

static const char *say_issuers(struct report *report, const struct variant *variant)
{
	if (variant->ranks == 1)
		return say(report, "rank %d", variant->rank);
	return say(report, "rank %d and %u more", variant->rank, variant->ranks - 1);
}

/* Of two ranks, the odd one is the one that broke a habit that the other kept. */
static bool is_odder(const struct variant *a, const struct variant *b)
{
	if (a->ranks != b->ranks)
		return a->ranks < b->ranks;
	return b->run > 1 && operations_equal(&b->operation, &b->before);
}

static void report_divergence(const struct diagnosis_context *context,
			      const struct communicator *comm)
{
	const struct variant *odd = comm->variants.items, *usual = NULL;
	struct report *report = context->report;
	struct finding *finding;
	bool is_known, in_run;

	vec_for_each(variant, &comm->variants)
		odd = is_odder(variant, odd) ? variant : odd;
	vec_for_each(variant, &comm->variants) {
		if (variant != odd && (!usual || variant->ranks > usual->ranks))
			usual = variant;
	}
	if (!usual)
		return;
	is_known = is_odder(odd, usual);
	finding = add_mismatch(context, comm,
			       odd->operation.name == usual->operation.name &&
					       (odd->operation.count != usual->operation.count ||
						odd->operation.dtype != usual->operation.dtype)
				       ? "size"
				       : "operation",
			       is_known ? host_process(odd->host, odd->pid) : NULL,
			       MIN(odd->time, usual->time));
	finding->where = say(report, "%s", odd->where);
	fact_number(finding, "seq", comm->divergence);
	vec_for_each(variant, &comm->variants)
		fact_item(report, finding, "issued",
			  say(report, "%s: %s%s", say_issuers(report, variant),
			      say_operation(report, &variant->operation),
			      say_at(report, variant->where)));
	in_run = operations_equal(&usual->operation, &usual->before) ||
		 operations_equal(&odd->operation, &odd->before);
	finding->summary =
		say(report,
		    "at collective #%" PRId64
		    " of communicator %s, %s issued %s, but %s issued %s.%s%s",
		    comm->divergence, comm->name, say_issuers(report, odd),
		    say_operation(report, &odd->operation), say_issuers(report, usual),
		    say_operation(report, &usual->operation),
		    is_known ? "" : " Neither side is the majority.",
		    say_hidden(report, finding, comm->divergence - (in_run ? odd->run : 0),
			       comm->divergence));
}

static bool has_finished(const struct rank_state *rank, const struct member *member)
{
	return member->left || (rank->process->exit && !process_died(rank->process));
}

/* A rank that is merely behind may catch up. One that has finished with fewer never will. */
static void report_counts(const struct diagnosis_context *context, const struct communicator *comm)
{
	const struct rank_state *fewest = NULL, *most = NULL, *odd;
	const struct member *low = NULL, *high = NULL;
	struct report *report = context->report;
	size_t at_low = 0, at_high = 0;
	struct finding *finding;

	vec_for_each(rank, &context->ranks) {
		const struct member *member = member_in(rank->process, comm);

		if (!member || !member->counted || member->seq < 0)
			continue;
		if (!high || member->seq > high->seq)
			most = rank, high = member, at_high = 0;
		at_high += member->seq == high->seq;
		if (!has_finished(rank, member) ||
		    MAX(rank->process->uncounted_until, rank->process->host->lost_until) >=
			    member->time)
			continue;
		if (!low || member->seq < low->seq)
			fewest = rank, low = member, at_low = 0;
		at_low += member->seq == low->seq;
	}
	if (!low || low->seq >= high->seq)
		return;
	odd = at_high < at_low ? most : fewest;
	finding = add_mismatch(context, comm, "count", odd->process, low->time);
	finding->where = say(report, "%s", high->where);
	fact_number(finding, "seq", low->seq + 1);
	fact_text(report, finding, "unmatched", say_operation(report, &high->last));
	finding->summary = say(report,
			       "%s finished with communicator %s after collective #%" PRId64
			       ", but %s went on to #%" PRId64 ".%s",
			       say_who(report, fewest->process), comm->name, low->seq,
			       say_who(report, most->process), high->seq,
			       say_hidden(report, finding, MIN(high->seq - high->run, low->seq) + 1,
					  low->seq + 1));
}

/* With no common count, all that can be compared is what each rank issued last. */
static void report_last_operations(const struct diagnosis_context *context,
				   const struct communicator *comm)
{
	const struct rank_state *sides[2] = { NULL, NULL };
	const struct member *members[2] = { NULL, NULL };
	struct report *report = context->report;
	size_t counts[2] = { 0, 0 }, odd;
	struct finding *finding;
	bool counted = true;

	vec_for_each(rank, &context->ranks) {
		const struct member *member = member_in(rank->process, comm);
		size_t side;

		if (!member || member->seq < 0)
			continue;
		if (!rank->stalled || !rank->waiting || rank->uncounted)
			return;
		counted &= member->counted;
		side = members[0] && !operations_equal(&members[0]->last, &member->last);
		if (!counts[side]++)
			sides[side] = rank, members[side] = member;
	}
	if (counted || !counts[1])
		return;
	odd = counts[1] < counts[0];
	finding = add_mismatch(context, comm, "operation",
			       counts[0] == counts[1] ? NULL : sides[odd]->process,
			       members[odd]->time);
	finding->where = say(report, "%s", members[odd]->where);
	fact_add(finding, "count_hidden", FACT_BOOL, true);
	finding->summary = say(
		report,
		"on communicator %s, %s last issued %s, but %s last issued %s. The late "
		"attach hides the count, so they may have diverged earlier.",
		comm->name, say_who(report, sides[odd]->process),
		say_operation(report, &members[odd]->last), say_who(report, sides[!odd]->process),
		say_operation(report, &members[!odd]->last));
}

void rule_collective_mismatch(const struct diagnosis_context *context)
{
	const struct communicator *comm;

	map_for_each(comm, &context->job->comms) {
		if (comm->variants.count) {
			report_divergence(context, comm);
			continue;
		}
		report_counts(context, comm);
		if (context->hung)
			report_last_operations(context, comm);
	}
}
