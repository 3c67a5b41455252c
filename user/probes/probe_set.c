#include "probes/probe_set.h"

#include <errno.h>

#include "base/clock.h"
#include "probes/reports.h"
#include "probes/uprobes.h"

/* Each further link on an address makes a call about 5% dearer. */
#define MOST_OWN_LINKS 4
/*
 * A perf event takes up to 0.1 s to close, and a process needs one for each end of each function.
 */
#define MOST_OWN_PERF_EVENTS 1

/* Who needs one set, and how. */
struct demand {
	size_t users;
	bool paused, sampled, leaderless, sampled_leaderless;
};

void probe_sets_choose(const struct probes *probes, struct probed_file *file)
{
	file->sets.count = 0;
	vec_for_each(site, &file->list->sites) {
		bool known = false;

		vec_for_each(set, &file->sets)
			known |= probe_set_holds(probes, set, site);
		if (!known)
			*vec_add(&file->sets) = probe_set_for(probes, site);
	}
}

struct attempt {
	const struct probes *probes;
	const struct write_guard *guard;
};

static bool is_called_off(void *context)
{
	const struct attempt *attempt = context;

	return attempt->probes->given_up || write_guard_tripped(attempt->guard);
}

/* `use` is NULL for the whole file. */
static void attach(struct probes *probes, struct probed_file *file, const struct probe_set *set,
		   const struct file_use *use, struct attachment *attachment)
{
	const struct kernel *kernel = probes->setup.kernel;
	bool endangered =
		use && use->request.seccomp && !kernel->features.return_probes_under_seccomp;
	struct uprobe_target target = {
		.fd = binary_fd(use ? use->binary : file->binary),
		.image = use ? use->request.image : 0,
		.serial = ++file->last_serial,
		.entry_only = endangered || !kernel->features.return_probes ||
			      probe_set_is_brief(probes, set),
		.give_up = is_called_off,
		.context = &(struct attempt){ probes, file->guard },
	};
	VEC(struct site) chosen = { 0 };
	struct links links = { 0 };
	int rc = -ECANCELED;

	vec_for_each(site, &file->list->sites) {
		if (probe_set_holds(probes, set, site))
			*vec_add(&chosen) = *site;
	}
	write_guard_begin(file->guard);
	if (!is_called_off(target.context))
		rc = uprobes_attach(kernel, &target, chosen.items, chosen.count, &links);
	write_guard_keep(file->guard, target.serial, &links);
	if (rc < 0)
		write_guard_close(file->guard, target.serial);
	*attachment = (struct attachment){ true, target.entry_only, rc, target.serial,
					   clock_now() - probes->setup.epoch };
	vec_free(&chosen);
}

static void detach(struct probes *probes, struct probed_file *file, struct attachment *attachment)
{
	if (!attachment->wanted)
		return;
	write_guard_close(file->guard, attachment->serial);
	*attachment = (struct attachment){ .since = clock_now() - probes->setup.epoch };
}

static bool is_live(const struct attachment *attachment)
{
	return attachment->wanted && !attachment->error;
}

static bool is_meant_for(const struct probe_set *set, const struct file_use *use)
{
	return !(set->flags & API_GPU_JOBS_ONLY) || (use->process->traits & TRAIT_GPU_JOB);
}

static enum probe_wish wish_for(const struct probe_set *set, const struct file_use *use)
{
	return set->source == EVERY ? WISH_LIVE : use->process->wishes[set->source][set->group];
}

static struct demand demand_for(const struct probed_file *file, size_t index)
{
	struct demand demand = { 0 };

	vec_for_each(use, &file->uses) {
		enum probe_wish wish = wish_for(&file->sets.items[index], *use);
		bool leaderless = (*use)->process->traits & TRAIT_LEADERLESS;

		if (!is_meant_for(&file->sets.items[index], *use) || (*use)->request.ended)
			continue;
		demand.users++;
		demand.paused |= wish != WISH_LIVE;
		demand.sampled |= wish == WISH_SAMPLE;
		demand.leaderless |= leaderless;
		demand.sampled_leaderless |= leaderless && wish == WISH_SAMPLE;
	}
	return demand;
}

/*
 * A file's link reaches every process that maps the file. So its return probes must not be able to
 * kill one, and a writer must have to wait until it is gone.
 */
static bool may_share(const struct probes *probes, const struct probed_file *file,
		      const struct probe_set *set)
{
	return !(set->flags & API_PER_PROCESS) &&
	       probes->setup.kernel->features.return_probes_under_seccomp &&
	       write_guard_strength(file->guard) != GUARD_WRITER_PRESENT;
}

static bool own_links_are_cheap(const struct probes *probes)
{
	return probes->setup.kernel->features.multi_uprobe_pid;
}

static bool is_crowd(const struct probes *probes, size_t users)
{
	return users > (own_links_are_cheap(probes) ? MOST_OWN_LINKS : MOST_OWN_PERF_EVENTS);
}

/*
 * A file that nobody runs is the one that gets rewritten. One link goes while the writer is still
 * writing, but perf events take seconds.
 */
static bool may_probe_unused(const struct probes *probes, const struct probed_file *file)
{
	enum guard_strength strength = write_guard_strength(file->guard);

	return strength == GUARD_LEASED ||
	       (strength == GUARD_NOTIFIED && probes->setup.kernel->features.multi_uprobe);
}

static bool wants_shared(const struct probes *probes, const struct probed_file *file,
			 const struct probe_set *set, const struct demand *demand)
{
	bool ahead = file->predicted && may_probe_unused(probes, file);

	if (!set->crowded || !(demand->users || ahead) || probe_set_is_left_out(probes, set))
		return false;
	return !demand->paused || demand->sampled_leaderless ||
	       (demand->sampled && !own_links_are_cheap(probes));
}

/* One process's pause takes the file's link away. Those that make calls then get their own. */
static bool wants_own(const struct probes *probes, const struct probe_set *set,
		      const struct demand *demand, const struct file_use *use)
{
	unsigned traits = use->process->traits;

	if (wish_for(set, use) == WISH_PAUSED || (traits & TRAIT_LEADERLESS) ||
	    use->request.ended || probe_set_is_left_out(probes, set))
		return false;
	if (!set->crowded)
		return true;
	if (set->shared.wanted)
		return false;
	return !is_crowd(probes, demand->users) ||
	       (own_links_are_cheap(probes) && (traits & TRAIT_CALLER));
}

static void drop_own(struct probes *probes, struct probed_file *file, struct probe_set *set,
		     struct set_use *part)
{
	set->own_count -= is_live(&part->own);
	detach(probes, file, &part->own);
}

static void update_own(struct probes *probes, struct probed_file *file, size_t index,
		       const struct demand *demand, struct file_use *use)
{
	struct probe_set *set = &file->sets.items[index];
	struct set_use *part = &use->sets.items[index];

	if (!wants_own(probes, set, demand, use)) {
		/* Only the link that saw a call begin sees it end. */
		if (!set->shared.wanted || part->own_is_idle || wish_for(set, use) == WISH_PAUSED)
			drop_own(probes, file, set, part);
	} else if (!part->own.wanted) {
		attach(probes, file, set, use, &part->own);
		set->own_count += is_live(&part->own);
		part->own_is_idle = false;
	}
}

/* A link is made before the one that it replaces is closed, so that no call falls in between. */
static void update_set(struct probes *probes, struct probed_file *file, size_t index)
{
	struct probe_set *set = &file->sets.items[index];
	struct demand demand = demand_for(file, index);
	struct attachment retiring = { 0 };

	set->crowded |= may_share(probes, file, set) &&
			((probes->setup.per_file && !(set->flags & API_GPU_JOBS_ONLY)) ||
			 is_crowd(probes, demand.users) || demand.leaderless);
	if (!wants_shared(probes, file, set, &demand)) {
		retiring = set->shared;
		set->shared.wanted = false;
	} else if (!set->shared.wanted) {
		attach(probes, file, set, NULL, &set->shared);
	}
	vec_for_each(use, &file->uses) {
		if (is_meant_for(set, *use))
			update_own(probes, file, index, &demand, *use);
	}
	if (retiring.wanted) {
		detach(probes, file, &retiring);
		set->shared = retiring;
	}
}

void probe_sets_update(struct probes *probes, struct probed_file *file)
{
	for (size_t index = 0; index < file->sets.count; index++) {
		if (file->guard && !write_guard_tripped(file->guard))
			update_set(probes, file, index);
		vec_for_each(use, &file->uses) {
			if (is_meant_for(&file->sets.items[index], *use))
				probe_set_report(probes, *use, index);
		}
	}
}

void probe_sets_review(struct file_use *use, int64_t oldest_call)
{
	for (size_t index = 0; index < use->sets.count; index++) {
		const struct attachment *shared = &use->file->sets.items[index].shared;

		use->sets.items[index].own_is_idle = is_live(shared) && shared->since < oldest_call;
	}
}

void probe_sets_leave(struct probes *probes, struct file_use *use)
{
	for (size_t index = 0; index < use->sets.count; index++)
		drop_own(probes, use->file, &use->file->sets.items[index], &use->sets.items[index]);
}
