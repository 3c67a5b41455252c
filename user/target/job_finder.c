#include "target/job_finder.h"

#include <errno.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/text.h"
#include "target/globals.h"
#include "target/maps.h"
#include "target/memory.h"
#include "target/offload.h"
#include "target/procfs.h"
#include "target/rank_tree.h"

#define CGROUP_LIMIT 16384
#define MOST_LOCAL_RANKS 4096

/* These start jobs and outlive them. Attaching to one would trace all else that it starts. */
static const char *const services[] = {
	"sshd*", "slurmd", "slurmstepd", "systemd", "containerd*", "dockerd",	 "conmon",
	"runc*", "crun",   "tmux*",	 "screen",  "login",	   "sidelight*", NULL,
};
static const char *const shells[] = { "sh", "[bd]ash", "[ackz]sh", "tcsh", "fish", NULL };
static const char *const other_frameworks[] = {
	"libjax_common.so*",
	"xla_extension.so",
	"libtensorflow*.so*",
	NULL,
};

struct candidate {
	pid_t pid;
	struct task_stat stat;
	struct identity identity;
	char *program;
	struct rank_node *node;
	bool has_library;
	bool off_limits; /* it is no root, and no root lies above it */
	struct candidate *root;
	size_t job_number; /* of a root, from 1 */
};

struct search {
	const struct job_query *query;
	struct found_jobs *found;
	struct map candidates; /* by pid */
	struct rank_tree tree;
	struct buffer text;
	struct candidate *current;
};

static bool matches(const char *const *patterns, const char *name)
{
	while (*patterns && fnmatch(*patterns, name, 0) != 0)
		patterns++;
	return *patterns;
}

static struct candidate *parent_of(const struct candidate *candidate)
{
	return candidate->node->parent ? candidate->node->parent->context : NULL;
}

static void note_mapping(void *context, const struct mapping *mapping)
{
	struct search *search = context;
	struct candidate *candidate = search->current;
	const char *name = path_basename(mapping->path);

	candidate->node->uses_mpi |= is_mpi_library(name);
	candidate->has_library |= is_mpi_library(name) || is_torch_library(name) ||
				  matches(other_frameworks, name) || search->query->marks_job(name);
}

/* The first argument that is no option: a script, a module or code. NULL if there is none. */
static const char *first_operand(struct buffer *arguments, bool *is_code)
{
	const char *at = buffer_text(arguments), *end = at + arguments->size;

	for (at += strlen(at) + 1; at < end && *at == '-'; at += strlen(at) + 1)
		*is_code = at[1] != '-' && strchr(at, 'c');
	return at < end ? at : NULL;
}

static void take_command(struct candidate *candidate, struct buffer *arguments)
{
	bool is_shell = matches(shells, candidate->stat.comm), is_code = false;
	const char *first = buffer_text(arguments), *operand = first_operand(arguments, &is_code);
	const char *program = *first ? path_basename(first) : candidate->stat.comm;

	identity_take_command(&candidate->identity, arguments);
	/* A login shell's name begins with a dash, and an interactive one has no script. */
	candidate->off_limits |= is_shell && (*first == '-' || !operand);
	/* What follows -c is code, which names nothing and may hold secrets. */
	if ((is_shell || text_starts_with(program, "python")) && operand && !is_code)
		program = path_basename(operand);
	candidate->program = xasprintf("%.64s", program);
}

static bool is_in_slurm_job(struct search *search, struct candidate *candidate)
{
	const char *id = search->query->slurm_job;
	const char *given = identity_get(&candidate->identity, "SLURM_JOB_ID"), *at;

	if (given && strcmp(given, id) == 0)
		return true;
	read_small_file(&search->text, CGROUP_LIMIT, "/proc/%d/cgroup", candidate->pid);
	for (at = buffer_text(&search->text); (at = strstr(at, "/job_"));) {
		at += strlen("/job_");
		if (text_starts_with(at, id) && strchr("/\n", at[strlen(id)]))
			return true;
	}
	return false;
}

static void read_candidate(struct search *search, struct candidate *candidate)
{
	struct identity *identity = &candidate->identity;
	struct buffer *text = &search->text;
	pid_t pid = candidate->pid;
	int rc;

	identity_reset(identity);
	target_read_file(text, IDENTITY_COMMAND_LIMIT, pid, "cmdline");
	take_command(candidate, text);
	/* The kernel's own threads have no command line. */
	if (!text->size)
		return;
	rc = target_read_file(text, IDENTITY_ENVIRONMENT_LIMIT, pid, "environ");
	identity_take_environment(identity, text);
	if (rc == -EACCES || rc == -EPERM) {
		search->found->unreadable++;
		candidate->off_limits = true;
	}
	candidate->off_limits |= matches(services, candidate->stat.comm) ||
				 is_management_tool(candidate->stat.comm) ||
				 (search->query->slurm_job && !is_in_slurm_job(search, candidate));
	search->current = candidate;
	if (!candidate->off_limits)
		maps_each(pid, note_mapping, search);
	/* In a container, the first process may be the job itself. */
	candidate->off_limits |= pid == 1 && !candidate->has_library && !identity->launcher;
}

static void add_candidate(void *context, pid_t pid)
{
	struct search *search = context;
	struct candidate *candidate;
	struct task_stat stat;
	struct rank_node *node;

	if (!task_stat_read(pid, 0, &stat))
		return;
	candidate = map_obtain_id(&search->candidates, (uint64_t)pid, sizeof(*candidate), NULL);
	node = rank_tree_add(&search->tree, NULL);
	*candidate = (struct candidate){ pid, stat, .node = node };
	read_candidate(search, candidate);
	node->context = candidate;
	node->identity = &candidate->identity;
	node->at_exec = node->now = candidate->identity.hint;
	node->has_launcher_name = candidate->identity.launcher;
	node->start_time = stat.start_time;
	node->ppid = stat.ppid;
	node->network = network_namespace_of(pid);
}

static void link_relatives(struct search *search)
{
	struct candidate *candidate, *parent;

	map_for_each(candidate, &search->candidates) {
		parent = map_find_id(&search->candidates, (uint64_t)candidate->stat.ppid);
		if (parent)
			rank_tree_adopt(parent->node, candidate->node);
	}
	rank_tree_resolve(&search->tree);
	candidate = map_find_id(&search->candidates, (uint64_t)getpid());
	for (; candidate; candidate = parent_of(candidate))
		candidate->off_limits = true;
}

/* One that only inherited its variables, as all that a user runs in a pod does, is no rank. */
static bool is_rank(const struct search *search, const struct candidate *candidate)
{
	const struct placement *placement = &candidate->node->placement;

	if (!placement->role || strcmp(placement->role, ROLE_RANK) != 0)
		return false;
	if (candidate->has_library || strcmp(placement->rank_from, "SLURM_PROCID") != 0)
		return true;
	/* Slurm numbers every batch script and every task, whatever it does. */
	return identity_get(&candidate->identity, "SLURM_STEP_ID") &&
	       (placement->world_size > 1 || search->query->slurm_job);
}

static bool shows_job(const struct search *search, const struct candidate *candidate)
{
	return !candidate->off_limits && (candidate->has_library || is_rank(search, candidate));
}

static struct candidate *root_above(const struct search *search, struct candidate *member)
{
	struct candidate *root = member, *at = parent_of(member);

	for (int between = 0; at && !at->off_limits && between < IDENTITY_LAUNCHER_WITHIN;
	     at = parent_of(at)) {
		between++;
		if (at->identity.launcher || shows_job(search, at)) {
			root = at;
			between = 0;
		}
	}
	return root;
}

/* Gives each process the highest root that it descends from, if any. */
static void find_roots(struct search *search)
{
	struct candidate *candidate, *root;

	map_for_each(candidate, &search->candidates) {
		if (shows_job(search, candidate)) {
			root = root_above(search, candidate);
			root->root = root;
		}
	}
	map_for_each(candidate, &search->candidates) {
		for (const struct candidate *at = candidate; at; at = parent_of(at))
			candidate->root = at->root ? at->root : candidate->root;
	}
}

static size_t add_job(struct found_jobs *found)
{
	(void)vec_add(&found->jobs);
	return found->jobs.count;
}

/* Ranks that srun or a shell started have no launcher in common, but they do have a job's name. */
static void number_jobs(struct search *search)
{
	struct candidate *candidate;
	struct map by_name = { 0 };

	map_for_each(candidate, &search->candidates) {
		struct candidate *root = candidate->root;
		const char *name = candidate->node->placement.job;
		size_t *number;

		if (!root || root->job_number || !is_rank(search, candidate))
			continue;
		if (!*name && root != candidate)
			continue;
		number = map_obtain_text(&by_name, name, sizeof(*number), NULL);
		*number = *number ? *number : add_job(search->found);
		root->job_number = *number;
	}
	map_clear(&by_name);
}

static void describe(const struct search *search, struct found_job *job)
{
	const struct candidate *first = map_find_id(&search->candidates, job->roots.items[0]);
	size_t count = job->ranks ? job->ranks : job->members.count;
	struct buffer text = { 0 };

	text_escape(&text, first->program);
	buffer_printf(&text, " (pid %d", first->pid);
	if (job->roots.count > 1)
		buffer_printf(&text, " and %zu more", job->roots.count - 1);
	buffer_printf(&text, "), %zu %s%s", count, job->ranks ? "rank" : "process",
		      count == 1   ? ""
		      : job->ranks ? "s"
				   : "es");
	job->description = buffer_text(&text);
}

static struct found_process process_of(const struct candidate *candidate, bool is_rank)
{
	const struct placement *placement = &candidate->node->placement;
	const char *given = identity_get(&candidate->identity, "LOCAL_WORLD_SIZE");
	int64_t size;

	if (!is_rank)
		return (struct found_process){ candidate->pid, -1, -1, -1 };
	if (!given || !parse_integer(given, 1, MOST_LOCAL_RANKS, &size))
		size = -1;
	return (struct found_process){ candidate->pid, placement->rank, placement->local_rank,
				       (int32_t)size };
}

static void list_processes(const struct search *search, struct found_job *job)
{
	vec_for_each(pid, &job->members) {
		const struct candidate *member = map_find_id(&search->candidates, (uint64_t)*pid);

		if (job->ranks ? is_rank(search, member) : member->has_library)
			*vec_add(&job->processes) = process_of(member, job->ranks);
	}
}

static int compare_jobs(const void *left, const void *right)
{
	const struct found_job *a = left, *b = right;

	return COMPARE(a->roots.items[0], b->roots.items[0]);
}

static void list_jobs(struct search *search)
{
	struct found_jobs *found = search->found;
	struct candidate *candidate;

	map_for_each(candidate, &search->candidates) {
		struct candidate *root = candidate->root;
		struct found_job *job;

		if (!root)
			continue;
		root->job_number = root->job_number ? root->job_number : add_job(found);
		job = &found->jobs.items[root->job_number - 1];
		if (candidate == root)
			*vec_add(&job->roots) = candidate->pid;
		*vec_add(&job->members) = candidate->pid;
		job->ranks += is_rank(search, candidate);
	}
	vec_for_each(job, &found->jobs) {
		list_processes(search, job);
		describe(search, job);
	}
	vec_sort(&found->jobs, compare_jobs);
}

void job_finder_search(struct found_jobs *found, const struct job_query *query)
{
	struct search search = { query, found };
	bool was_offloading = offload_is_enabled();
	struct candidate *candidate;

	*found = (struct found_jobs){ 0 };
	/* A process that is stuck on a mount can block whoever reads its memory. */
	offload_enable(true);
	each_numbered("/proc", add_candidate, &search);
	offload_enable(was_offloading);
	link_relatives(&search);
	find_roots(&search);
	number_jobs(&search);
	list_jobs(&search);

	rank_tree_free(&search.tree);
	map_for_each(candidate, &search.candidates) {
		identity_free(&candidate->identity);
		free(candidate->program);
	}
	map_clear(&search.candidates);
	buffer_free(&search.text);
}

void found_jobs_free(struct found_jobs *found)
{
	vec_for_each(job, &found->jobs) {
		vec_free(&job->roots);
		vec_free(&job->members);
		vec_free(&job->processes);
		free(job->description);
	}
	vec_free(&found->jobs);
}
