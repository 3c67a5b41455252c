#include "probes/reports.h"

#include <errno.h>
#include <stdio.h>

#include "base/text.h"
#include "kernel/descriptors.h"
#include "probes/notice.h"

struct set_state {
	const char *name; /* "" if the process or the capture ended first */
	const char *detail;
	int error;
	int64_t since;
	bool live;
};

static struct set_state state_of_links(const struct attachment *links)
{
	if (links->error == -ECANCELED || links->error == -ESRCH)
		return (struct set_state){ "", "", .since = INT64_MAX };
	if (links->error)
		return (struct set_state){ STATE_FAILED, "", links->error };
	if (!links->entry_only)
		return (struct set_state){ STATE_LIVE, "", .since = links->since, .live = true };
	return (struct set_state){
		STATE_ENTRY_ONLY,
		"return probes are off, or would kill a process under seccomp on this kernel",
		.since = links->since, .live = true
	};
}

static struct set_state plain_state_of(const struct probes *probes, const struct file_use *use,
				       size_t index)
{
	const struct probed_file *file = use->file;
	const struct probe_set *set = &file->sets.items[index];
	const struct set_use *part = &use->sets.items[index];
	struct set_state state = { STATE_PAUSED,
				   set->source == EVERY
					   ? ""
					   : probes->setup.sources[set->source].pause_reason,
				   .since = MAX(set->shared.since, part->own.since) };

	if (!file->guard)
		return (struct set_state){ STATE_FAILED, "", file->error };
	if (write_guard_tripped(file->guard))
		return (struct set_state){
			STATE_FAILED,
			"the probes were taken off, because the file was being written",
			.since = write_guard_tripped(file->guard) - probes->setup.epoch
		};
	if (part->own.wanted && (!part->own.error || !set->shared.wanted))
		return state_of_links(&part->own);
	if (set->shared.wanted)
		return state_of_links(&set->shared);
	if (use->request.ended)
		return (struct set_state){ "", "", .since = INT64_MAX };
	if (!set->crowded && (use->process->traits & TRAIT_LEADERLESS))
		return (struct set_state){
			STATE_FAILED,
			"its main thread has exited, so the kernel cannot probe this process alone",
			.since = part->own.since
		};
	return state;
}

static struct set_state state_of(const struct probes *probes, const struct file_use *use,
				 size_t index)
{
	const struct probe_set *set = &use->file->sets.items[index];
	struct set_state state = plain_state_of(probes, use, index);
	bool is_off = strcmp(state.name, STATE_PAUSED) == 0 && probe_set_is_left_out(probes, set);

	if (is_off || (state.live && probe_set_is_brief(probes, set))) {
		state.name = is_off ? STATE_LEFT_OUT : STATE_BRIEF;
		state.detail =
			is_off ? "its most frequent calls are not probed"
			       : "of its most frequent calls, only the start of each launch and copy is seen";
	}
	return state;
}

static struct notice *notice_about(const struct file_use *use, enum notice_kind kind,
				   enum source_id source)
{
	struct notice *notice = notice_new(kind, binary_path(use->binary));

	notice->image = use->request.image;
	notice->source = source;
	notice->mapped = notice->since = use->request.time;
	notice->file = (uintptr_t)use->file;
	return notice;
}

static void describe_state(const struct set_state *state, struct notice *notice)
{
	notice->state = *state->name ? state->name : NULL;
	notice->since = MAX(notice->mapped, state->since);
	if (is_out_of_descriptors(state->error))
		text_copy(notice->detail, sizeof(notice->detail), descriptor_shortage().text);
	else if (state->error)
		snprintf(notice->detail, sizeof(notice->detail),
			 "cannot attach uprobes: %s; see 'sidelight check'",
			 strerror(-state->error));
	else
		text_copy(notice->detail, sizeof(notice->detail), state->detail);
}

static void report_coverage(struct probes *probes, const struct file_use *use, size_t index,
			    const struct set_state *state)
{
	const struct probed_file *file = use->file;
	const struct probe_set *set = &file->sets.items[index];
	bool first = !use->sets.items[index].told;
	uint32_t functions[SOURCE_COUNT] = { 0 };

	vec_for_each(site, &file->list->sites)
		functions[site->source] += probe_set_holds(probes, set, site);
	for (enum source_id source = 0; source < SOURCE_COUNT; source++) {
		struct notice *notice;

		if (!functions[source])
			continue;
		notice = notice_about(use, NOTICE_COVERAGE, source);
		notice->group = set->group;
		notice->functions = functions[source];
		notice->gap_reason = first ? use->request.reason : NULL;
		notice->is_new_library = first;
		text_copy(notice->version, sizeof(notice->version),
			  sites_version(file->list, source));
		text_copy(notice->build_id, sizeof(notice->build_id),
			  binary_build_id(file->binary));
		describe_state(state, notice);
		mailbox_send(probes->setup.notices, notice);
	}
}

static void report_to_budget(struct probes *probes, const struct file_use *use,
			     const struct probe_set *set, const struct set_state *state,
			     uint32_t links)
{
	struct notice *notice = notice_about(use, NOTICE_PROBES, set->source);
	size_t sites = 0, stepped = 0;

	vec_for_each(site, &use->file->list->sites) {
		if (probe_set_holds(probes, set, site)) {
			sites++;
			stepped += site->stepped;
		}
	}
	notice->change =
		(struct probe_change){ set->source,
				       set->group,
				       state->live,
				       state->since,
				       .links = links,
				       .stepped = 2 * stepped > sites,
				       .entry_only = strcmp(state->name, STATE_ENTRY_ONLY) == 0 ||
						     probe_set_is_brief(probes, set),
				       .costs = probes->costs };
	mailbox_send(probes->setup.notices, notice);
}

void probe_set_report(struct probes *probes, struct file_use *use, size_t index)
{
	const struct probe_set *set = &use->file->sets.items[index];
	struct set_use *part = &use->sets.items[index];
	struct set_state state = state_of(probes, use, index);
	uint32_t links = set->own_count + set->shared.wanted;
	bool changed = !part->told || strcmp(part->told, state.name) != 0;
	/* Or each of a hundred workers would hear of every other. */
	bool repriced = 4 * links > 5 * part->told_links || 5 * links < 4 * part->told_links;

	/* A brief process may have been served by the file's link before a writer came. */
	if (!part->told && !state.live && set->shared.wanted && !set->shared.error &&
	    use->request.time < state.since) {
		struct set_state before = state_of_links(&set->shared);

		report_coverage(probes, use, index, &before);
		part->told = before.name;
	}
	if (changed)
		report_coverage(probes, use, index, &state);
	part->told = state.name;
	if (set->source == EVERY || !(changed || (repriced && state.live)))
		return;
	report_to_budget(probes, use, set, &state, links);
	part->told_links = links;
}

void probe_notes_report(struct probes *probes, const struct file_use *use)
{
	vec_for_each(note, &use->file->list->notes) {
		struct notice *notice = notice_about(use, NOTICE_COVERAGE, note->source);

		notice->state = note->state;
		text_copy(notice->detail, sizeof(notice->detail), note->detail);
		mailbox_send(probes->setup.notices, notice);
	}
}
