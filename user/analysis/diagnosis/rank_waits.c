#include "analysis/diagnosis/rank_waits.h"

#include "analysis/diagnosis/wait_chain.h"

/* A member may be first seen in the middle of its work, if what came before was lost. */
static bool is_true_count(const struct rank_state *rank, const struct member *member, bool any,
			  int64_t latest)
{
	return is_latest(rank, any ? latest : member->joined) &&
	       (any || !unseen_within(rank->process, sources_showing(CLASS_COLLECTIVE), UNSEEN_LOST,
				      INT64_MIN, member->joined));
}

/* NULL unless it is a rank's, and its count of collectives is the true one. */
static const struct rank_state *if_counted(const struct diagnosis_context *context,
					   const struct member *member)
{
	const struct rank_state *rank = state_of(context, member->process);

	if (!rank || !member->counted)
		return NULL;
	return is_true_count(rank, member, member->last.seq >= 0, member->last.enqueued) ? rank
											 : NULL;
}

/* The counted member that has enqueued the least, or NULL. `cache` is by communicator. */
static const struct member *last_in(const struct diagnosis_context *context, struct map *cache,
				    const struct communicator *comm)
{
	bool added;
	const struct member **last = map_obtain_id(cache, (uintptr_t)comm, sizeof(void *), &added);
	struct member **member;

	if (!added)
		return *last;
	map_for_each(member, &comm->members) {
		if (if_counted(context, *member) &&
		    (!*last || (*member)->last.seq < (*last)->last.seq))
			*last = *member;
	}
	return *last;
}

static bool owes(const struct rank_state *peer, const struct member *member,
		 struct exchange_count theirs, struct exchange_count own)
{
	return own.count > theirs.count && is_true_count(peer, member, theirs.count, theirs.time);
}

static const struct rank_state *awaited_in(const struct diagnosis_context *context,
					   const struct member *last, const struct member *member)
{
	const struct exchange *own;

	if (last && last->last.seq < member->last.seq && last->process != member->process)
		return state_of(context, last->process);
	map_for_each(own, &member->peers) {
		struct member **peer =
			map_find(&member->comm->members, map_key(own), sizeof(uint64_t));
		const struct rank_state *rank = peer ? state_of(context, (*peer)->process) : NULL;
		const struct exchange none = { 0 }, *theirs;

		if (!rank || !(*peer)->counted || rank->process == member->process)
			continue;
		theirs = map_find_id(&(*peer)->peers, (uint64_t)member->comm_rank);
		theirs = theirs ? theirs : &none;
		if (owes(rank, *peer, theirs->receives, own->sends) ||
		    owes(rank, *peer, theirs->sends, own->receives))
			return rank;
	}
	return NULL;
}

static void find_waits(struct rank_waits *waits)
{
	const struct diagnosis_context *context = waits->context;
	const struct member *member;
	struct map cache = { 0 };

	waits->in_doubt = context->missing.count;
	for (size_t i = 0; i < context->ranks.count; i++) {
		const struct rank_state *rank = &context->ranks.items[i];

		waits->in_doubt |= rank->uncounted;
		map_for_each(member, &rank->process->members) {
			waits->in_doubt |= !member->left && !if_counted(context, member);
			if (waits->on[i] || !rank->waiting || !member->counted)
				continue;
			waits->on[i] =
				awaited_in(context, last_in(context, &cache, member->comm), member);
			waits->in[i] = member->comm;
		}
	}
	map_clear(&cache);
}

/* Those with the lowest count where a member waits, and those that a send or a receive waits for.
 */
static bool *find_awaited(const struct rank_waits *waits)
{
	const struct diagnosis_context *context = waits->context;
	bool *awaited = xcalloc(context->ranks.count, sizeof(*awaited));
	struct map furthest = { 0 }, cache = { 0 };
	const struct member *member;
	int64_t *seq;

	vec_for_each(rank, &context->ranks) {
		if (rank->stalled && awaited_by(waits, rank))
			awaited[awaited_by(waits, rank) - context->ranks.items] = true;
		map_for_each(member, &rank->process->members) {
			if (!rank->stalled || !rank->waiting || !member->counted)
				continue;
			seq = map_obtain_id(&furthest, (uintptr_t)member->comm, sizeof(*seq), NULL);
			*seq = MAX(*seq, member->last.seq);
		}
	}
	vec_for_each(rank, &context->ranks) {
		map_for_each(member, &rank->process->members) {
			seq = map_find_id(&furthest, (uintptr_t)member->comm);
			if (seq && member->last.seq<*seq && * seq> 0 &&
			    if_counted(context, member) &&
			    member->last.seq == last_in(context, &cache, member->comm)->last.seq)
				awaited[rank - context->ranks.items] = true;
		}
	}
	map_clear(&furthest);
	map_clear(&cache);
	return awaited;
}

/* Its host would enqueue the rest, if only its GPU went on. */
static bool is_behind_a_full_queue(const struct rank_state *rank)
{
	return rank->running && !(rank->in && event_is(rank->in->event, CLASS_SYNC));
}

/*
 * One that is behind, but waits too, may be waiting for a rank that is not counted, or in a way
 * that is not. So it is named only if no other is, and only if all are counted.
 */
static void add_ends(struct rank_waits *waits)
{
	const struct diagnosis_context *context = waits->context;
	bool *awaited = find_awaited(waits);

	for (int waiting = 0; waiting < 2 && !(waiting && waits->guilty.count); waiting++) {
		vec_for_each(rank, &context->ranks) {
			if (!awaited[rank - context->ranks.items] || awaited_by(waits, rank) ||
			    rank->waiting != waiting ||
			    (waits->in_doubt && (rank->waiting || rank->blind)) ||
			    has_stuck_gpu(context, rank))
				continue;
			if (!is_behind_a_full_queue(rank) || !find_common_collective(context, true))
				*vec_add(&waits->guilty) = rank;
		}
	}
	free(awaited);
}

static bool has_circle(const struct rank_waits *waits)
{
	size_t count = waits->context->ranks.count, *walk = xcalloc(count, sizeof(*walk));
	const struct rank_state *ranks = waits->context->ranks.items;
	bool found = false;

	for (size_t i = 0; i < count && !found; i++) {
		const struct rank_state *at = ranks[i].stalled ? &ranks[i] : NULL;

		for (; at && !walk[at - ranks]; at = awaited_by(waits, at))
			walk[at - ranks] = i + 1;
		found = at && walk[at - ranks] == i + 1;
	}
	free(walk);
	return found;
}

/*
 * In a wait for most of the time that the job has stood still, though not yet for a hang's length.
 */
static bool has_begun_to_wait(const struct diagnosis_context *context,
			      const struct rank_state *rank)
{
	vec_for_each(activity, &rank->process->open) {
		if (activity->driving && event_is(activity->event, CLASS_SYNC | CLASS_COLLECTIVE) &&
		    activity->event->dur >= (rank->until - context->hung_since) / 2)
			return true;
	}
	return false;
}

/* Without counts: the ranks that are somewhere else than in a wait. */
static void add_absent(struct rank_waits *waits)
{
	const struct diagnosis_context *context = waits->context;

	vec_for_each(rank, &context->ranks) {
		bool is_seen = rank->in && rank->in->event->type->kind == KIND_CALL;

		if (rank->waiting || has_begun_to_wait(context, rank))
			continue;
		/* It may be the one, and any other only waiting for it in some way that is not
		 * known. */
		if (rank->blind && !is_seen && !rank->is_stuck) {
			waits->guilty.count = 0;
			return;
		}
		/* A rank that was attached inside a wait shows that only by its stack. */
		if (!context->hung_before_capture || rank->stack || rank->process->ended || is_seen)
			*vec_add(&waits->guilty) = rank;
	}
}

/* Those that stand still go before those that work, and then the longest there. */
static int compare_guilt(const void *left, const void *right)
{
	const struct rank_state *a = *(const struct rank_state *const *)left;
	const struct rank_state *b = *(const struct rank_state *const *)right;

	if (a->works != b->works)
		return a->works - b->works;
	return a->since != b->since ? COMPARE(a->since, b->since) : COMPARE(a, b);
}

/* A rank that has merely gone on with its own work is not to blame beside one that has stopped. */
static void keep_stopped(struct rank_waits *waits, size_t first)
{
	size_t kept = first;
	bool any_stopped = first;

	for (size_t i = first; i < waits->guilty.count; i++)
		any_stopped |= waits->guilty.items[i]->stalled;
	for (size_t i = first; i < waits->guilty.count; i++) {
		if (!any_stopped || waits->guilty.items[i]->stalled)
			waits->guilty.items[kept++] = waits->guilty.items[i];
	}
	waits->guilty.count = kept;
	if (kept > first)
		qsort(waits->guilty.items + first, kept - first, sizeof(void *), compare_guilt);
}

/* One that waits for a lock or a pipe of another guilty rank is as innocent as one in a collective.
 */
static void absolve_those_that_wait(struct rank_waits *waits)
{
	const struct rank_state *ranks = waits->context->ranks.items;
	size_t kept = 0;

	vec_for_each(rank, &waits->guilty) {
		struct wait_chain chain;

		wait_chain_follow(&chain, waits->context, *rank);
		if (chain.other_rank && waits->is_guilty[chain.other_rank - ranks] &&
		    !chain.is_circle)
			waits->is_guilty[*rank - ranks] = false;
		else
			waits->guilty.items[kept++] = *rank;
	}
	waits->guilty.count = kept;
}

void rank_waits_find(struct rank_waits *waits, const struct diagnosis_context *context)
{
	const struct rank_state *stuck = find_stuck_gpu(context);
	size_t gpus;

	*waits = (struct rank_waits){ context, xcalloc(context->ranks.count, sizeof(void *)),
				      xcalloc(context->ranks.count, sizeof(void *)),
				      xcalloc(context->ranks.count, sizeof(bool)) };
	find_waits(waits);
	if (stuck)
		*vec_add(&waits->guilty) = stuck;
	vec_for_each(rank, &context->ranks) {
		if (rank != stuck && has_stuck_gpu(context, rank))
			*vec_add(&waits->guilty) = rank;
	}
	gpus = waits->guilty.count;
	/* Where every GPU waits in one collective, the hosts' counts differ only by chance. */
	if (!gpus && find_common_collective(context, false))
		return;
	add_ends(waits);
	waits->is_circle = !waits->guilty.count && has_circle(waits);
	if (!waits->guilty.count && !waits->is_circle)
		add_absent(waits);
	keep_stopped(waits, gpus);
	vec_for_each(rank, &waits->guilty)
		waits->is_guilty[*rank - context->ranks.items] = true;
	absolve_those_that_wait(waits);
}

void rank_waits_free(struct rank_waits *waits)
{
	free(waits->on);
	free(waits->in);
	free(waits->is_guilty);
	vec_free(&waits->guilty);
}
