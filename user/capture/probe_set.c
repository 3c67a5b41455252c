#include "capture/probe_set.h"

#include <errno.h>
#include <stdio.h>

#include "base/text.h"
#include "capture/state.h"
#include "capture/uprobes.h"

enum share share_of(const struct probes *probes, const struct site *site)
{
	if ((site->flags & API_GPU_JOBS_ONLY) && probes->capture->options->scope == SCOPE_ALL)
		return SHARE_GPU_JOB;
	return probes->per_file && !(site->flags & API_PER_PROCESS) ? SHARE_FILE : SHARE_PROCESS;
}

/* A module's own probes work in pairs that only it knows, so they all go together. */
enum probe_group group_of(const struct site *site)
{
	return site->is_row ? site->group : GROUP_HOT;
}

static bool holds(const struct probes *probes, const struct probe_set *set, const struct site *site)
{
	return share_of(probes, site) == set->share &&
	       (set->source == EVERY ||
		(set->source == (int)site->source && set->group == (int)group_of(site)));
}

void probe_set_attach(struct probes *probes, struct probe_set *set, const struct probe_place *place,
		      const struct probe_request *request)
{
	const struct kernel *kernel = &probes->capture->kernel;
	bool endangered =
		request && request->seccomp && !kernel->features.return_probes_under_seccomp;
	struct uprobe_target target = {
		.fd = binary_fd(place->binary),
		.image = request ? request->image : 0,
		.entry_only = endangered || !kernel->features.return_probes,
		.give_up = &probes->given_up,
	};
	VEC(struct site) chosen = { 0 };

	vec_for_each(site, &place->list->sites) {
		if (holds(probes, set, site))
			*vec_add(&chosen) = *site;
	}
	if (probes->given_up || (request && request->ended))
		set->error = -ECANCELED;
	else
		set->error =
			uprobes_attach(kernel, &target, chosen.items, chosen.count, &set->links);
	if (set->error)
		closer_add(kernel->closer, &set->links);
	set->tried = true;
	set->paused = false;
	set->entry_only = target.entry_only;
	set->since = capture_now(probes->capture);
	vec_free(&chosen);
}

void probe_set_detach(struct probes *probes, struct probe_set *set)
{
	set->since = capture_now(probes->capture);
	set->paused = true;
	closer_add(probes->capture->kernel.closer, &set->links);
}

static struct notice *notice_about(const struct probe_place *place,
				   const struct probe_request *request, enum source_id source)
{
	struct notice *notice = notice_new(NOTICE_COVERAGE, binary_path(place->binary));

	notice->image = request->image;
	notice->source = source;
	notice->mapped = notice->since = request->time;
	notice->file = place->file;
	return notice;
}

static void describe_state(const struct probe_set *set, struct notice *notice)
{
	const char *detail = "";

	notice->since = MAX(notice->mapped, set->since);
	if (set->error == -ECANCELED || set->error == -ESRCH) {
		notice->since = INT64_MAX; /* the process or the capture ended first */
	} else if (set->error) {
		notice->state = "failed";
		notice->since = notice->mapped;
		snprintf(notice->detail, sizeof(notice->detail),
			 "cannot attach uprobes: %s; see 'sidelight check'", strerror(-set->error));
		return;
	} else if (set->paused) {
		notice->state = "paused";
		detail = "detached to keep within the overhead budget";
	} else if (set->entry_only) {
		notice->state = "entry_only";
		detail =
			"return probes are off, or would kill a process under seccomp on this kernel";
	} else {
		notice->state = "live";
	}
	text_copy(notice->detail, sizeof(notice->detail), detail);
}

void probe_set_report(struct probes *probes, const struct probe_set *set,
		      const struct probe_place *place, const struct probe_request *request,
		      bool first)
{
	uint32_t functions[SOURCE_COUNT] = { 0 };

	vec_for_each(site, &place->list->sites)
		functions[site->source] += holds(probes, set, site);
	for (enum source_id source = 0; source < SOURCE_COUNT; source++) {
		struct notice *notice;

		if (!functions[source])
			continue;
		notice = notice_about(place, request, source);
		notice->group = set->group;
		notice->functions = functions[source];
		notice->gap_reason = request->reason;
		notice->is_new_library = first;
		text_copy(notice->version, sizeof(notice->version),
			  sites_version(place->list, source));
		text_copy(notice->build_id, sizeof(notice->build_id),
			  binary_build_id(place->binary));
		describe_state(set, notice);
		mailbox_send(&probes->capture->notices, notice);
	}
}

void probe_notes_report(struct probes *probes, const struct probe_place *place,
			const struct probe_request *request)
{
	vec_for_each(note, &place->list->notes) {
		struct notice *notice = notice_about(place, request, note->source);

		notice->state = note->state;
		text_copy(notice->detail, sizeof(notice->detail), note->detail);
		mailbox_send(&probes->capture->notices, notice);
	}
}
