#include "probes/state.h"

/* A module's own probes work in pairs that only it knows, so they all go together. */
static enum probe_group group_of(const struct site *site)
{
	return site->is_row || site->stands_alone ? site->group : GROUP_HOT;
}

/* As few as can be, since each is slow to close; but a budget detaches group by group. */
struct probe_set probe_set_for(const struct probes *probes, const struct site *site)
{
	unsigned relevant = API_PER_PROCESS | (probes->setup.gpu_jobs_only ? API_GPU_JOBS_ONLY : 0);
	const struct probed_source *source = &probes->setup.sources[site->source];
	bool by_group =
		source->pause_reason || (source->hot != HOT_PROBED && group_of(site) == GROUP_HOT);

	return (struct probe_set){ by_group ? (int)site->source : EVERY,
				   by_group ? (int)group_of(site) : EVERY, site->flags & relevant };
}

bool probe_set_holds(const struct probes *probes, const struct probe_set *set,
		     const struct site *site)
{
	struct probe_set own = probe_set_for(probes, site);

	return set->source == own.source && set->group == own.group && set->flags == own.flags;
}

bool probe_set_is_left_out(const struct probes *probes, const struct probe_set *set)
{
	return set->group == GROUP_HOT && (probes->left_out & SOURCE_BIT(set->source));
}

bool probe_set_is_brief(const struct probes *probes, const struct probe_set *set)
{
	return set->group == GROUP_HOT && probes->setup.sources[set->source].hot == HOT_BRIEF;
}
