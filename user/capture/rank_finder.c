#include "capture/rank_finder.h"

#include "base/clock.h"
#include "base/text.h"
#include "capture/coverage.h"
#include "capture/module.h"
#include "target/environment.h"
#include "target/globals.h"
#include "target/offload.h"
#include "target/procfs.h"

/* A process is looked at again after this share of the time that it has gone unchanged. */
#define QUIET_SHARE 8
#define LONGEST_WAIT (3 * NS_PER_S)
/* A look at a child that has since called exec would show the next program's variables. */
#define EXEC_EXPECTED_WITHIN (200 * NS_PER_MS)

/* One look into a process, which may outlive the capture. */
struct look {
	pid_t pid;
	bool has_globals;
	struct globals globals;
	uint64_t environment_version, network;
	struct buffer variables;
	enum group_search search;
	struct process_group group;
};

struct watch {
	struct traced_process *process;
	struct rank_node *node;
	struct globals globals;
	bool has_globals;
	bool may_train;		  /* it maps PyTorch, MPI or a source's job library */
	bool noted;		  /* that its groups cannot be read */
	enum group_search search; /* the latest */
	uint64_t environment_version;
	int64_t changed_at, due;
};

static struct watch *watch_of(struct rank_finder *finder, const struct traced_process *process)
{
	return process ? map_find_id(&finder->watches, process->image) : NULL;
}

static bool publish(struct watch *watch, bool in_any_case)
{
	const struct placement *placement = &watch->node->placement;
	struct traced_process *process = watch->process;
	struct identity *identity = &process->identity;
	struct process *shown = &process->process;
	bool moved = shown->rank != placement->rank || shown->local_rank != placement->local_rank ||
		     shown->world_size != placement->world_size ||
		     strcmp(shown->job, placement->job) != 0;

	moved |= identity_set(identity, ATTRIBUTE_ROLE, placement->role);
	moved |= identity_set(identity, ATTRIBUTE_RANK_FROM, placement->rank_from);
	if (moved || in_any_case)
		process_place(process, placement);
	return moved;
}

/* A revision reaches the trace only with an event, and a launcher may never have another. */
static void publish_all(struct rank_finder *finder, int64_t time)
{
	struct watch *watch;

	map_for_each(watch, &finder->watches) {
		struct event event = event_at(schema_type(TYPE_IDENTITY), time);

		if (publish(watch, false))
			capture_emit(finder->capture, watch->process->main_thread, &event);
	}
}

static void resolve(struct rank_finder *finder, int64_t time)
{
	rank_tree_resolve(&finder->tree);
	publish_all(finder, time);
}

static void run_look(void *data)
{
	struct look *look = data;

	look->network = network_namespace_of(look->pid);
	if (!look->has_globals)
		look->has_globals = globals_find(look->pid, &look->globals);
	environment_read(look->pid, look->globals.environment, &look->environment_version,
			 &look->variables);
	if (look->globals.group_registry)
		look->search =
			default_group_read(look->pid, look->globals.group_registry, &look->group);
}

static void discard_look(void *data)
{
	buffer_free(&((struct look *)data)->variables);
}

/* Only where it matters: RANK, as torchrun sets it, is what PyTorch itself would have used. */
static void note_unreadable_groups(struct rank_finder *finder, struct watch *watch,
				   enum group_search search)
{
	const struct globals *globals = &watch->globals;
	bool twice = search == GROUP_NOT_UNDERSTOOD && watch->search == search;

	watch->search = search;
	if (watch->noted || !*globals->torch_path || (globals->group_registry && !twice) ||
	    identity_get(&watch->process->identity, "RANK"))
		return;
	watch->noted = true;
	coverage_note(
		finder->capture, watch->process, STATE_STRIPPED, globals->torch_path,
		"this release's process groups cannot be read, so ranks come from collectives and variables");
}

static bool take_variables(struct watch *watch, struct buffer *variables)
{
	struct identity *identity = &watch->process->identity;
	struct rank_node *node = watch->node;
	bool was_wiped = identity->environment_wiped;

	if (!variables->size || !identity_take_environment(identity, variables))
		return false;
	node->now = identity->hint;
	if (was_wiped)
		node->at_exec = node->now;
	process_publish(watch->process);
	return true;
}

/* A group that has been destroyed still says what the process was. */
static bool take_group(struct watch *watch, const struct process_group *group)
{
	struct process_group *known = &watch->node->group;

	if (known->address == group->address && known->rank == group->rank &&
	    known->size == group->size && strcmp(known->rendezvous, group->rendezvous) == 0)
		return false;
	*known = *group;
	return true;
}

/* Returns whether anything is new. */
static bool look_at(struct rank_finder *finder, struct watch *watch, int64_t now)
{
	static const struct offload_kind kind = { run_look, discard_look };
	pid_t pid = watch->process->process.pid;
	struct look *look = offload_new(&kind, (uint64_t)pid, sizeof(*look));
	struct rank_node *node = watch->node;
	bool changed = node->just_forked && node->now.strength;

	*look = (struct look){ pid, watch->has_globals, watch->globals, watch->environment_version,
			       .search = GROUP_NONE };
	node->just_forked = false;
	if (offload_run(look)) {
		/* Without BPF nothing tells of a library that comes later. */
		watch->has_globals =
			look->has_globals &&
			(!capture_options(finder->capture)->no_bpf || *look->globals.torch_path);
		watch->globals = look->globals;
		watch->environment_version = look->environment_version;
		changed |= !node->network && look->network && node->strength;
		node->network = look->network ? look->network : node->network;
		changed |= take_variables(watch, &look->variables);
		changed |= look->search == GROUP_FOUND && take_group(watch, &look->group);
		note_unreadable_groups(finder, watch, look->search);
	}
	offload_free(look);
	watch->changed_at = changed ? now : watch->changed_at;
	watch->due = now + MIN((now - watch->changed_at) / QUIET_SHARE, LONGEST_WAIT);
	return changed;
}

/* What a process seems to have of its own may be a copy of what an ancestor has lately got. */
static bool look_at_ancestors(struct rank_finder *finder, const struct watch *watch, int64_t now)
{
	bool changed = false;

	for (struct rank_node *at = watch->node->parent; at && !at->has_launcher_name;
	     at = at->parent) {
		if (at->identity && (at->now.strength || at == watch->node->parent ||
				     ((struct watch *)at->context)->may_train))
			changed |= look_at(finder, at->context, now);
	}
	return changed;
}

static bool look_at_family(struct rank_finder *finder, struct watch *watch, int64_t now)
{
	if (!look_at(finder, watch, now))
		return false;
	look_at_ancestors(finder, watch, now);
	return true;
}

static void inherit(struct watch *watch, const struct watch *parent)
{
	watch->globals = parent->globals;
	watch->has_globals = parent->has_globals;
	watch->may_train = parent->may_train;
	watch->noted = parent->noted;
	watch->node->at_exec = parent->node->at_exec;
	watch->node->uses_mpi = parent->node->uses_mpi;
	watch->node->just_forked = true;
	watch->due = watch->changed_at + EXEC_EXPECTED_WITHIN;
}

static void adopt_children(struct rank_finder *finder, const struct watch *parent)
{
	struct watch *watch;

	map_for_each(watch, &finder->watches) {
		struct rank_node *node = watch->node;

		if (!node->parent && node->ppid == parent->process->process.pid &&
		    node->start_time >= parent->node->start_time)
			rank_tree_adopt(parent->node, node);
	}
}

void rank_finder_add(struct rank_finder *finder, struct traced_process *process,
		     struct traced_process *parent, enum process_origin origin, int64_t time)
{
	struct watch *above, *watch;
	struct rank_node *node;
	bool changed = false;

	rank_finder_remove(finder,
			   process); /* a search may have found it in the middle of its exec */
	above = watch_of(finder, parent);
	node = rank_tree_add(&finder->tree, above ? above->node : NULL);
	watch = map_obtain_id(&finder->watches, process->image, sizeof(*watch), NULL);
	*watch = (struct watch){ process, node, .changed_at = time };
	node->context = watch;
	node->identity = &process->identity;
	node->at_exec = node->now = process->identity.hint;
	node->has_launcher_name = process->identity.launcher;
	node->start_time = process->process.start_time;
	node->ppid = process->process.ppid;
	if (origin == PROCESS_FORKED && above)
		inherit(watch, above);
	if (origin == PROCESS_FOUND)
		adopt_children(finder, watch);
	if (origin == PROCESS_FOUND && capture_options(finder->capture)->scope != SCOPE_ALL)
		look_at(finder, watch, time);
	if (rank_node_has_own_hint(node) || node->group.size)
		changed = look_at_ancestors(finder, watch, time);
	if (changed)
		rank_tree_resolve(&finder->tree);
	else
		changed = rank_tree_place(&finder->tree, node);
	publish(watch, true);
	if (changed)
		publish_all(finder, time);
}

void rank_finder_note_file(struct rank_finder *finder, struct traced_process *process,
			   const char *name)
{
	bool is_mpi = is_mpi_library(name), is_torch = is_torch_library(name);
	struct watch *watch = watch_of(finder, process);

	if (!watch)
		return;
	if (is_torch ? !*watch->globals.torch_path
		     : is_c_library(name) && !watch->globals.environment)
		watch->has_globals = false;
	if (!is_torch && !is_mpi &&
	    !source_of_library(capture_options(finder->capture)->registry, name))
		return;
	finder->unresolved |= is_mpi && !watch->node->uses_mpi;
	watch->node->uses_mpi |= is_mpi;
	watch->may_train = true;
	watch->changed_at = capture_now(finder->capture);
	watch->due = watch->node->just_forked ? watch->due : 0;
}

/* Under --all, most processes have nothing to do with training. */
static bool is_due(const struct rank_finder *finder, const struct watch *watch, int64_t now)
{
	return watch->due <= now && (capture_options(finder->capture)->scope != SCOPE_ALL ||
				     watch->may_train || watch->node->now.strength);
}

void rank_finder_checkpoint(struct rank_finder *finder, int64_t now)
{
	bool changed = finder->unresolved;
	struct watch *watch;

	map_for_each(watch, &finder->watches)
		changed |= is_due(finder, watch, now) && look_at_family(finder, watch, now);
	if (changed)
		resolve(finder, now);
	finder->unresolved = false;
}

/* After a late attach, ranks meet their communicators in any order, and must choose alike. */
static bool is_better(const struct membership *new, const struct membership *old)
{
	if (new->size != old->size)
		return new->size > old->size &&new->size > 1;
	if (new->among_several != old->among_several)
		return new->among_several;
	return *new->name && (!*old->name || (!old->from_id && strcmp(new->name, old->name) < 0));
}

void rank_finder_note_communicator(struct rank_finder *finder, struct traced_process *process,
				   const struct membership *membership, int64_t time)
{
	struct watch *watch = watch_of(finder, process);
	bool changed;

	if (!watch)
		return;
	changed = look_at_family(finder, watch, time);
	if (is_better(membership, &watch->node->communicator)) {
		watch->node->communicator = *membership;
		changed = true;
	}
	if (changed)
		resolve(finder, time);
}

void rank_finder_remove(struct rank_finder *finder, struct traced_process *process)
{
	struct watch *watch = watch_of(finder, process);

	if (!watch)
		return;
	rank_tree_end(&finder->tree, watch->node);
	map_remove(&finder->watches, watch);
}

void rank_finder_free(struct rank_finder *finder)
{
	rank_tree_free(&finder->tree);
	map_clear(&finder->watches);
}
