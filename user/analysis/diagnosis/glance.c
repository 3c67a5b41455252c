/* Where each rank is at one moment, and what it waits for. One look cannot tell whether that is a
 * hang. */
#include "analysis/diagnosis/wait_chain.h"
#include "job/waits.h"

#define PLACES_SHOWN 8

static void add_line(struct buffer *out, int indent, const char *text, const char *after)
{
	buffer_printf(out, "%*s", indent, "");
	text_escape(out, text);
	buffer_printf(out, "%s\n", after);
}

static void add_place(const struct diagnosis_context *context, struct chain_group *group,
		      bool is_odd, struct buffer *out)
{
	struct report *report = context->report;
	const struct wait_chain *chain = &group->chain;
	const char *ending = wait_chain_ending(report, chain);

	for (size_t i = 0; i < chain->count; i++)
		add_line(out, i ? 4 : 2, chain_group_line(report, group, i),
			 !i && is_odd ? "  <-- the others wait" : "");
	if (*ending)
		add_line(out, 3, ending, "");
	if (process_is_in_rendezvous(chain->rank->process))
		add_line(out, 4,
			 say(report, "it %s", say_meeting_state(report, chain->rank->process)), "");
}

void add_glance(struct diagnosis_context *context, struct buffer *out)
{
	struct chain_groups groups = { 0 };
	bool any_waits = false;

	vec_for_each(rank, &context->ranks) {
		place_by_dump(context, rank);
		any_waits |= rank->waiting;
	}
	for (int waiting = 0; waiting < 2; waiting++) {
		vec_for_each(rank, &context->ranks) {
			if (rank->waiting == waiting && rank->stack)
				chain_groups_add(&groups, context, rank);
		}
	}
	for (size_t i = 0; i < MIN(groups.list.count, PLACES_SHOWN); i++) {
		struct chain_group *group = groups.list.items[i];

		add_place(context, group, any_waits && !group->chain.rank->waiting, out);
	}
	if (groups.list.count > PLACES_SHOWN)
		buffer_printf(out, "  and ranks in %zu more places\n",
			      groups.list.count - PLACES_SHOWN);
	chain_groups_free(&groups);
}
