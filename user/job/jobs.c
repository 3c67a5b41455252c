/*
 * Which processes make a job, and which of them are its ranks. A capture's word on a process is
 * where this starts. What processes do overrules it: those that share a communicator are one job,
 * and two that both communicate are not one rank.
 */
#include "base/dense.h"
#include "job/model.h"

void model_drop_jobs(struct model *model)
{
	vec_for_each(each, &model->jobs) {
		struct job *job = *each;

		vec_for_each(process, &job->processes) {
			(*process)->job = NULL;
			(*process)->leader = NULL;
		}
		free(job->name);
		vec_free(&job->processes);
		vec_free(&job->ranks);
		map_clear(&job->rank_ends);
		free(job);
	}
	model->jobs.count = 0;
}

/* NULL unless the process has only inherited what the capture says of it. */
static struct job_process *giver_of(const struct job_process *process)
{
	struct job_process *parent = host_process(process->host, process->ppid);

	return parent && parent != process && parent->given_rank == process->given_rank ? parent
											: NULL;
}

static bool has_worked(const struct job_process *process)
{
	return process->progress_count || process->history.closed;
}

/*
 * Such a process says nothing of ranks: it may have its number from one that turned out a launcher.
 */
static bool is_idle_worker(const struct job_process *process)
{
	return process->is_worker && !has_worked(process);
}

/* A rank that comes back after all its processes have ended begins a new attempt. */
static struct job *find_job(struct model *model, struct map *latest_attempts,
			    const struct job_process *process)
{
	const struct job_process *parent = giver_of(process);
	struct buffer *key = &model->scratch;
	struct job **latest, *job;
	const int64_t *rank_end;

	if (parent && parent->job &&
	    (process->is_worker || !*process->job_name || !*parent->job_name ||
	     strcmp(process->job_name, parent->job_name) == 0) &&
	    (parent->given_rank >= 0 || has_worked(parent)))
		return parent->job;
	key->size = 0;
	if (*process->job_name || process->given_rank >= 0)
		buffer_printf(key, "%d %s", process->restarts, process->job_name);
	else
		buffer_printf(key, "children of %d on %p", process->ppid, (void *)process->host);
	latest = map_obtain(latest_attempts, key->data, key->size, sizeof(void *), NULL);
	rank_end =
		*latest ? map_find_id(&(*latest)->rank_ends, (uint64_t)process->given_rank) : NULL;
	if (*latest && (process->given_rank < 0 || is_idle_worker(process) || !rank_end ||
			*rank_end >= process->first_seen))
		return *latest;

	job = xcalloc(1, sizeof(*job));
	/* A live model forgets earlier attempts, but a process remembers which its own was. */
	job->attempt = MAX(*latest ? (*latest)->attempt + 1 : process->restarts, process->attempt);
	*vec_add(&model->jobs) = job;
	return *latest = job;
}

static void join(struct job *job, struct job_process *process)
{
	if (!is_idle_worker(process)) {
		bool added;
		int64_t *end = map_obtain_id(&job->rank_ends, (uint64_t)process->given_rank,
					     sizeof(*end), &added);

		*end = MAX(added ? INT64_MIN : *end, process_seen_until(process));
	}
	if (!job->name || !*job->name) {
		free(job->name);
		job->name = xstrdup(process->job_name);
	}
	*vec_add(&job->processes) = process;
	process->job = job;
	process->attempt = job->attempt;
}

/* Two jobs that each have a rank 0 stay two, as a trainer does that sends weights to a server. */
static bool share_a_rank(const struct job *job, const struct job *other)
{
	vec_for_each(process, &other->processes) {
		if ((*process)->given_rank >= 0 && !(*process)->is_worker &&
		    map_find_id(&job->rank_ends, (uint64_t)(*process)->given_rank))
			return true;
	}
	return false;
}

static void merge(struct job *job, struct job *other)
{
	if (job == other || share_a_rank(job, other))
		return;
	vec_for_each(process, &other->processes)
		join(job, *process);
	other->processes.count = 0;
}

static void merge_by_communicators(struct model *model)
{
	struct communicator *comm;

	map_for_each(comm, &model->comms) {
		struct member **first = map_first(&comm->members), **member;

		map_for_each(member, &comm->members) {
			if (comm->joins_jobs)
				merge((*first)->process->job, (*member)->process->job);
		}
	}
}

/* Ranks that cannot find each other may well disagree on the address that names their job. */
static void merge_by_rendezvous(struct model *model)
{
	struct job_process *process, **first;
	struct map by_parent = { 0 };

	for (int pass = 0; pass < 2; pass++) {
		map_for_each(process, &model->processes) {
			const uintptr_t key[] = { (uintptr_t)process->host,
						  (uintptr_t)process->ppid };

			if (pass == 0 && process_is_in_rendezvous(process))
				*(struct job_process **)map_obtain(&by_parent, key, sizeof(key),
								   sizeof(void *), NULL) = process;
			first = pass ? map_find(&by_parent, key, sizeof(key)) : NULL;
			if (first && are_early_peers(*first, process))
				merge((*first)->job, process->job);
		}
	}
	map_clear(&by_parent);
}

/* A program that has not begun to train may wait for ever for a helper that has died. */
static void merge_with_stuck_parents(struct model *model)
{
	struct job_process *process;

	map_for_each(process, &model->processes) {
		const struct job_process *parent = host_process(process->host, process->ppid);

		if (parent && process_died(process) && !*process->job_name &&
		    process->given_rank < 0 && !has_worked(process) &&
		    process_is_stuck_python(parent) && !parent->is_launcher)
			merge(parent->job, process->job);
	}
}

/* Its member with the lowest rank in its widest communicator, the oldest of those; or NULL. */
static const struct member *widest_member(const struct job_process *process)
{
	const struct member *member, *widest = NULL;

	map_for_each(member, &process->members) {
		if (member->comm_rank < 0 || member->comm_rank > INT32_MAX)
			continue;
		if (!widest || member->comm->size > widest->comm->size ||
		    (member->comm == widest->comm && member->comm_rank < widest->comm_rank))
			widest = member;
	}
	return widest;
}

static bool is_inside_call(const struct job_process *process)
{
	vec_for_each(activity, &process->open) {
		if (activity->event->type->kind == KIND_CALL ||
		    event_is(activity->event, CLASS_COLLECTIVE))
			return true;
	}
	return process->waiting_dump;
}

/*
 * A wrapper may be the rank by its role and the trainer its worker, so this goes by what they do.
 */
static uint64_t claim_to_rank(const struct job_process *process)
{
	if (has_worked(process))
		return (process->history.meets_others ? UINT64_C(1) << 62 : 4) +
		       process->history.closed + process->progress_count;
	if (is_inside_call(process) || process->call_count)
		return 4;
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
	if (a->rank >= 0 && claim_to_rank(a) != claim_to_rank(b))
		return COMPARE(claim_to_rank(b), claim_to_rank(a));
	return a->is_worker != b->is_worker ? a->is_worker - b->is_worker
					    : COMPARE(a->index, b->index);
}

static bool are_peers(const struct job_process *a, const struct job_process *b)
{
	return a != b && a->given_rank == b->given_rank && a->history.meets_others &&
	       b->history.meets_others && a->first_seen < process_seen_until(b) &&
	       b->first_seen < process_seen_until(a);
}

/* Sets the rank of a process from its own evidence, or from the process that it inherited from. */
static void number(struct job_process *process, const struct job_process *rival)
{
	const struct member *widest = widest_member(process), *member;
	const struct job_process *parent = giver_of(process);
	bool inherited = process->is_worker && rival;

	process->rank = inherited ? -1 : process->given_rank;
	process->rank_count = 1;
	process->rank_inherited = inherited;
	if (!widest && !inherited && parent && parent->job == process->job && !has_worked(process))
		process->rank = parent->rank;
	if (!widest || (process->rank >= 0 && (widest->comm->size != process->world_size ||
					       widest->comm_rank != process->rank)))
		return;
	process->rank = (int32_t)widest->comm_rank;
	map_for_each(member, &process->members)
		process->rank_count += member != widest && member->comm == widest->comm;
}

static void number_all(struct job *job)
{
	struct map rivals = { 0 }; /* given rank -> two processes that communicate under it */
	struct job_process **pair;

	vec_for_each(each, &job->processes) {
		if (!(*each)->history.meets_others)
			continue;
		pair = map_obtain_id(&rivals, (uint64_t)(*each)->given_rank, 2 * sizeof(void *),
				     NULL);
		pair[pair[0] && are_peers(pair[0], *each)] = *each;
	}
	vec_for_each(each, &job->processes) {
		pair = map_find_id(&rivals, (uint64_t)(*each)->given_rank);
		number(*each, pair && (*each)->history.meets_others ? pair[1] : NULL);
	}
	map_clear(&rivals);
}

/* Those that have only handed a rank's variables on to ranks of another number are no ranks. */
static void demote_spawners(struct job *job)
{
	vec_for_each(each, &job->processes) {
		struct job_process *parent = *each;

		if (!parent->rank_inherited)
			continue;
		for (int depth = 0; depth < 16 && (parent = giver_of(parent)); depth++)
			parent->rank = has_worked(parent) ? parent->rank : -1;
	}
}

static void add_ranks(struct job *job, struct job_process *process)
{
	const struct member *widest = widest_member(process), *member;

	*vec_add(&job->ranks) = (struct job_rank){ process->rank, process };
	if (process->rank >= 0 && process->rank == process->given_rank)
		job->world_size = MAX(job->world_size, process->world_size);
	else if (widest && widest->comm->size <= INT32_MAX)
		job->world_size = MAX(job->world_size, (int32_t)widest->comm->size);
	map_for_each(member, &process->members) {
		if (widest && process->rank_count > 1 && member != widest &&
		    member->comm == widest->comm)
			*vec_add(&job->ranks) =
				(struct job_rank){ (int32_t)member->comm_rank, process };
	}
}

static int compare_ranks(const void *left, const void *right)
{
	const struct job_rank *a = left, *b = right;

	return a->number != b->number ? COMPARE((uint32_t)a->number, (uint32_t)b->number)
				      : COMPARE(a->process->index, b->process->index);
}

static void choose_ranks(struct job *job)
{
	const struct job_process *leader = NULL;

	job->world_size = -1;
	number_all(job);
	demote_spawners(job);
	vec_sort(&job->processes, compare_claims);
	vec_for_each(each, &job->processes) {
		struct job_process *process = *each;

		if (process->rank < 0)
			leader = has_worked(process) || is_inside_call(process) ? process : NULL;
		else if (!leader || leader->rank != process->rank)
			leader = is_idle_worker(process) && process->ended &&
						 !map_find_id(&job->rank_ends,
							      (uint64_t)process->rank)
					 ? NULL
					 : process;
		process->leader = leader;
		if (leader == process)
			add_ranks(job, process);
	}
	vec_sort(&job->ranks, compare_ranks);
}

static void remember_ranks(struct model *model)
{
	for (size_t i = 0; model->reader && i < trace_reader_process_count(model->reader); i++) {
		const struct process *record = trace_reader_process(model->reader, i);
		const struct job_process *process = model_process(model, record);
		int32_t rank = process ? process->rank : model_rank(model, record);

		*vec_at(&model->read_ranks, i) = rank;
	}
}

void model_arrange(struct model *model)
{
	struct map latest_attempts = { 0 };
	struct job_process *process;

	model_drop_jobs(model);
	map_for_each(process, &model->processes)
		join(find_job(model, &latest_attempts, process), process);
	map_clear(&latest_attempts);
	merge_by_communicators(model);
	merge_by_rendezvous(model);
	merge_with_stuck_parents(model);
	vec_for_each(job, &model->jobs)
		choose_ranks(*job);
	add_early_ranks(model);
	remember_ranks(model);
}
