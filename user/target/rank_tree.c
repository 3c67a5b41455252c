#include "target/rank_tree.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

/* Above that of any variable. */
#define STRENGTH_OF_DEEDS 1000

struct rank_node *rank_tree_add(struct rank_tree *tree, struct rank_node *parent)
{
	struct rank_node *node = map_obtain_id(&tree->nodes, tree->serial++, sizeof(*node), NULL);

	node->placement = (struct placement){ -1, -1, -1, .job = xstrdup("") };
	if (parent)
		rank_tree_adopt(parent, node);
	return node;
}

void rank_tree_adopt(struct rank_node *parent, struct rank_node *child)
{
	for (const struct rank_node *at = parent; at; at = at->parent) {
		if (at == child)
			return;
	}
	child->parent = parent;
	parent->children++;
}

static bool is_same_hint(const struct rank_hint *a, const struct rank_hint *b)
{
	return a->strength == b->strength && a->rank == b->rank &&
	       (a->world_size == b->world_size || a->world_size < 0 || b->world_size < 0);
}

static bool has_set_hint(const struct rank_node *node)
{
	return node->now.strength != node->at_exec.strength || node->now.rank != node->at_exec.rank;
}

static bool handed_down(const struct rank_node *ancestor, const struct rank_node *node)
{
	/* A script between mpirun and the program that loads MPI only passes the rank on. */
	if (node->now.of_mpi && node->uses_mpi && !ancestor->uses_mpi)
		return false;
	if (is_same_hint(&ancestor->at_exec, &node->now) ||
	    ancestor->at_exec.strength > node->now.strength)
		return true;
	/* A job of one rank shows no second child by which to know its launcher. */
	return is_same_hint(&ancestor->now, &node->now) && !ancestor->sets_for_children &&
	       ancestor->now.world_size != 1;
}

bool rank_node_has_own_hint(const struct rank_node *node)
{
	if (!node->now.strength || node->just_forked)
		return false;
	for (const struct rank_node *at = node->parent; at && !at->has_launcher_name;
	     at = at->parent) {
		if (handed_down(at, node))
			return false;
	}
	return true;
}

/* A fork copies the memory of the parent's group, but not its membership. */
static bool has_own_group(struct rank_node *node)
{
	const struct process_group *group = &node->group;

	for (const struct rank_node *at = node->parent; at && group->size; at = at->parent) {
		if (at->group.address == group->address && at->group.rank == group->rank &&
		    strcmp(at->group.rendezvous, group->rendezvous) == 0)
			node->copied_group = group->address;
	}
	/* A library may make a group of one within a job that communicates in other ways. */
	if (group->size == 1 && MAX(node->now.world_size, node->communicator.size) > 1)
		return false;
	return group->size && group->address != node->copied_group;
}

static bool hint_agrees(const struct rank_node *node, int32_t rank, int32_t size)
{
	return node->now.rank == rank && node->now.world_size == size;
}

/* A communicator may be a part of the job, or the whole in another order. */
static bool communicator_is_world(const struct rank_node *node)
{
	const struct membership *comm = &node->communicator;

	if (!comm->size || comm->among_several || (node->has_own_hint && node->now.world_size < 0))
		return false;
	if (comm->size != node->now.world_size)
		return comm->size > node->now.world_size;
	return comm->from_id || comm->rank == node->now.rank || !node->has_own_hint;
}

static int hint_strength(const struct rank_node *node)
{
	return 2 * node->now.strength + (node->now.of_mpi && node->uses_mpi);
}

static void weigh(struct rank_node *node)
{
	struct placement *own = &node->placement;

	node->has_own_hint = rank_node_has_own_hint(node);
	node->strength = STRENGTH_OF_DEEDS;
	if (has_own_group(node)) {
		*own = (struct placement){ node->group.rank, -1, node->group.size,
					   .rank_from = RANK_FROM_GROUP, own->job };
	} else if (communicator_is_world(node)) {
		*own = (struct placement){ node->communicator.rank, -1, node->communicator.size,
					   .rank_from = RANK_FROM_COMMUNICATOR, own->job };
	} else if (node->has_own_hint) {
		*own = (struct placement){ node->now.rank, node->now.local_rank,
					   node->now.world_size, .rank_from = node->now.variable,
					   own->job };
		node->strength = hint_strength(node);
	} else {
		node->strength = 0;
	}
}

static bool is_rank(const struct rank_node *node)
{
	return node->strength && node->strength >= node->outranked &&
	       (node->strength == STRENGTH_OF_DEEDS || !node->sets_for_children);
}

static bool is_launcher(const struct rank_node *node)
{
	return !is_rank(node) && (node->has_launcher_name || node->starts_ranks ||
				  (node->outranked && node->now.strength));
}

/* One that sets RANK before it starts each child is left with the last child's. */
static bool sets_hint_for(const struct rank_node *parent, const struct rank_node *child)
{
	return child->has_own_hint && has_set_hint(parent) &&
	       parent->now.strength == child->now.strength && child->now.rank <= parent->now.rank;
}

/* Returns whether it found a launcher whose variables had been taken for a rank's. */
static bool mark_ancestors(const struct rank_node *node)
{
	const struct placement *own = &node->placement;
	bool as_hinted = node->has_own_hint && node->now.rank == own->rank, found = false;

	for (struct rank_node *at = node->parent; at; at = at->parent) {
		int strength = node->strength;

		/* A rank may start its peers, and be the only one to have made no call yet. */
		if (as_hinted && at->now.strength == node->now.strength)
			strength =
				hint_strength(node) + (at->now.world_size != node->now.world_size);
		at->outranked = MAX(at->outranked, strength);
		at->starts_ranks |= at == node->parent;
		if (!at->sets_for_children && sets_hint_for(at, node))
			found = at->sets_for_children = true;
	}
	return found;
}

static void set_job(struct rank_node *node, const char *name)
{
	char *copy;

	if (strcmp(node->placement.job, name) == 0)
		return;
	copy = xstrdup(name);
	free(node->placement.job);
	node->placement.job = copy;
}

/* Where its ranks meet, as its group or communicator shows; or "". */
static const char *meeting_place(const struct rank_node *node)
{
	if (node->strength != STRENGTH_OF_DEEDS)
		return "";
	return strcmp(node->placement.rank_from, RANK_FROM_GROUP) == 0 ? node->group.rendezvous
								       : node->communicator.name;
}

/*
 * A peer that has made no call has only its variables, so while those are right they name the job.
 */
static const char *job_name(const struct rank_node *node)
{
	const struct placement *own = &node->placement;
	const struct identity *identity = node->identity;
	bool from_group = strcmp(own->rank_from, RANK_FROM_GROUP) == 0;

	if (identity->job_is_scheduled || !*meeting_place(node))
		return identity->job;
	if (from_group ? *identity->job && hint_agrees(node, own->rank, own->world_size)
		       : *identity->job || hint_agrees(node, own->rank, own->world_size))
		return identity->job;
	return meeting_place(node);
}

static void place_rank(struct rank_node *node)
{
	struct placement *own = &node->placement;

	own->role = ROLE_RANK;
	if (node->strength == STRENGTH_OF_DEEDS)
		own->local_rank = identity_local_rank(node->identity, own->rank, own->world_size);
	set_job(node, job_name(node));
}

static void place_other(struct rank_node *node)
{
	struct placement *own = &node->placement;
	const struct rank_node *above = node;

	while (above && !is_rank(above) && !is_launcher(above))
		above = above->parent;
	if (above && is_rank(above)) {
		char *job = own->job;

		*own = above->placement;
		own->role = ROLE_WORKER;
		own->job = job;
		set_job(node, above->placement.job);
		return;
	}
	*own = (struct placement){ -1, -1, -1, above == node ? ROLE_LAUNCHER : NULL,
				   .job = own->job };
	/* One that holds several ranks has no single one, but still has a job. */
	set_job(node, !*node->identity->job && node->communicator.among_several
			      ? node->communicator.name
			      : node->identity->job);
}

/* What differs between two jobs that have one name, and is equal for the ranks of each. */
static void job_mark(const struct rank_node *node, char mark[RENDEZVOUS_SIZE])
{
	const struct rank_node *top = node;
	bool from_group = strcmp(node->placement.rank_from, RANK_FROM_GROUP) == 0;

	text_copy(mark, RENDEZVOUS_SIZE, from_group ? meeting_place(node) : "");
	if (!*mark)
		identity_job_mark(node->identity, mark, RENDEZVOUS_SIZE);
	if (!*mark && !hint_agrees(node, node->placement.rank, node->placement.world_size))
		text_copy(mark, RENDEZVOUS_SIZE, meeting_place(node));
	while (top->parent && is_same_hint(&top->parent->at_exec, &node->at_exec) &&
	       node->at_exec.strength)
		top = top->parent;
	if (!*mark)
		snprintf(mark, RENDEZVOUS_SIZE, "pid%d", top->ppid);
}

/* The living ranks that have one name and mark. */
struct local_job {
	uint64_t key;
	char mark[RENDEZVOUS_SIZE];
	uint64_t network, start_time;
	bool from_deeds;
	const struct rank_node *renamed; /* a rank that already has a longer name */
	VEC(struct rank_node *) ranks;
};

static void add_to_job(struct map *jobs, struct rank_node *node)
{
	struct local_job first = { .network = node->network, .start_time = UINT64_MAX }, *job;
	char *key;
	bool added;

	job_mark(node, first.mark);
	key = xasprintf("%s\n%s\n%" PRIu64, node->placement.job, first.mark, node->network);
	first.key = hash_bytes(key, strlen(key));
	free(key);
	job = map_obtain_id(jobs, first.key, sizeof(*job), &added);
	if (added)
		*job = first;
	job->start_time = MIN(job->start_time, node->start_time);
	job->from_deeds |= node->strength == STRENGTH_OF_DEEDS;
	job->renamed = node->renamed_job == job->key ? node : job->renamed;
	*vec_add(&job->ranks) = node;
}

static int compare_jobs(const void *left, const void *right)
{
	const struct local_job *a = *(void *const *)left, *b = *(void *const *)right;

	return a->from_deeds != b->from_deeds ? b->from_deeds - a->from_deeds
					      : COMPARE(a->start_time, b->start_time);
}

static const struct local_job **holder_of(struct map *holders, const struct rank_node *node)
{
	const char *name = node->placement.job;
	const uint64_t key[] = { hash_bytes(name, strlen(name)), (uint64_t)node->placement.rank };

	return map_obtain(holders, key, sizeof(key), sizeof(struct local_job *), NULL);
}

static void rename_job(const struct local_job *job, bool by_network)
{
	const char *name = job->ranks.items[0]->placement.job, *slash = *name ? "/" : "";
	char *longer = by_network ? xasprintf("%s%snet%" PRIu64, name, slash, job->network)
				  : xasprintf("%s%s%s", name, slash, job->mark);

	vec_for_each(rank, &job->ranks) {
		(*rank)->renamed_job = job->key;
		(*rank)->renamed_by_network = by_network;
		set_job(*rank, longer);
	}
	free(longer);
}

static void claim_name(struct map *holders, const struct local_job *job)
{
	const struct local_job *rival = NULL;

	vec_for_each(rank, &job->ranks)
		rival = rival ? rival : *holder_of(holders, *rank);
	if (job->renamed) {
		rename_job(job, job->renamed->renamed_by_network);
	} else if (rival) {
		rename_job(job, strcmp(rival->mark, job->mark) == 0);
	} else {
		vec_for_each(rank, &job->ranks)
			*holder_of(holders, *rank) = job;
	}
}

/*
 * Two living processes with one job name and rank are of two jobs, if anything sets them apart.
 * The older job keeps the name, and the other has a longer one for as long as it lives.
 */
static void tell_jobs_apart(struct rank_tree *tree)
{
	struct map jobs = { 0 }, holders = { 0 };
	VEC(struct local_job *) by_age = { 0 };
	struct local_job *job;
	struct rank_node *node;

	map_for_each(node, &tree->nodes) {
		if (node->identity && is_rank(node) && node->network)
			add_to_job(&jobs, node);
	}
	map_for_each(job, &jobs)
		*vec_add(&by_age) = job;
	vec_sort(&by_age, compare_jobs);
	vec_for_each(oldest, &by_age)
		claim_name(&holders, *oldest);
	map_for_each(job, &jobs)
		vec_free(&job->ranks);
	vec_free(&by_age);
	map_clear(&holders);
	map_clear(&jobs);
}

void rank_tree_resolve(struct rank_tree *tree)
{
	struct rank_node *node;

	for (bool again = true; again;) {
		again = false;
		map_for_each(node, &tree->nodes) {
			if (!node->identity)
				continue;
			weigh(node);
			again |= is_rank(node) && mark_ancestors(node);
		}
	}
	map_for_each(node, &tree->nodes) {
		if (node->identity && is_rank(node))
			place_rank(node);
	}
	tell_jobs_apart(tree);
	map_for_each(node, &tree->nodes) {
		if (node->identity && !is_rank(node))
			place_other(node);
	}
}

bool rank_tree_place(struct rank_tree *tree, struct rank_node *node)
{
	weigh(node);
	if (node->strength || node->children) {
		rank_tree_resolve(tree);
		return true;
	}
	place_other(node);
	return false;
}

static void remove_node(struct rank_tree *tree, struct rank_node *node)
{
	free(node->placement.job);
	map_remove(&tree->nodes, node);
}

/* A rank or a launcher stays for the sake of its children. Any other leaves them to its parent. */
void rank_tree_end(struct rank_tree *tree, struct rank_node *node)
{
	struct rank_node *child;

	node->identity = NULL;
	if (node->children && node->parent && !is_rank(node) && !is_launcher(node)) {
		map_for_each(child, &tree->nodes) {
			if (child->parent == node)
				rank_tree_adopt(node->parent, child);
		}
		node->children = 0;
	}
	while (node && !node->identity && !node->children) {
		struct rank_node *parent = node->parent;

		remove_node(tree, node);
		node = parent;
		if (node)
			node->children--;
	}
}

void rank_tree_free(struct rank_tree *tree)
{
	struct rank_node *node;

	map_for_each(node, &tree->nodes)
		remove_node(tree, node);
}
