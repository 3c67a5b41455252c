#include "capture/coverage.h"

#include "base/text.h"
#include "capture/state.h"
#include "sources/sources.h"

static const struct field coverage_fields[] = {
	{ "source", VALUE_TEXT },    { "state", VALUE_TEXT },  { "path", VALUE_TEXT },
	{ "functions", VALUE_UINT }, { "detail", VALUE_TEXT }, { "group", VALUE_TEXT },
};
static const struct field unprobed_fields[] = { { "source", VALUE_TEXT },
						{ "path", VALUE_TEXT },
						{ "reason", VALUE_TEXT } };
static const struct field lost_fields[] = { { "source", VALUE_TEXT },
					    { "count", VALUE_UINT },
					    { "reason", VALUE_TEXT } };
static const struct field library_fields[] = {
	{ "source", VALUE_TEXT },
	{ "path", VALUE_TEXT },
	{ "version", VALUE_TEXT },
	{ "build_id", VALUE_TEXT },
};

static const struct event_type coverage_type = { KIND_COVERAGE, "coverage", "process", "",
						 EVENT_FIELDS(coverage_fields) };
static const struct event_type unprobed_type = { KIND_GAP, "unprobed", "process", "",
						 EVENT_FIELDS(unprobed_fields) };
static const struct event_type lost_type = { KIND_GAP, "lost", "process", "",
					     EVENT_FIELDS(lost_fields) };
static const struct event_type library_type = { KIND_PROCESS, "library", "process", "",
						EVENT_FIELDS(library_fields) };

struct notice *notice_new(enum notice_kind kind, const char *path)
{
	size_t size = strlen(path) + 1;
	struct notice *notice = xcalloc(1, sizeof(*notice) + size);

	notice->kind = kind;
	notice->group = -1;
	memcpy(notice->path, path, size);
	return notice;
}

void capture_cover(struct capture *capture, enum source_id source, const char *state,
		   const char *detail)
{
	struct notice *notice = notice_new(NOTICE_COVERAGE, "");

	notice->source = source;
	notice->state = state;
	notice->mapped = notice->since = capture_now(capture);
	text_copy(notice->detail, sizeof(notice->detail), detail ? detail : "");
	mailbox_send(&capture->notices, notice);
}

void coverage_blind(struct capture *capture, const struct traced_process *process,
		    const char *detail)
{
	struct notice *notice = notice_new(NOTICE_COVERAGE, "");

	notice->image = process->image;
	notice->state = "failed";
	notice->mapped = notice->since = capture_now(capture);
	text_copy(notice->detail, sizeof(notice->detail), detail);
	capture->coverage.incomplete = true;
	mailbox_send(&capture->notices, notice);
}

static struct event span(const struct event_type *type, const struct traced_process *process,
			 int64_t from, int64_t to)
{
	return (struct event){ .type = type,
			       .thread = process ? &process->main_thread->thread : NULL,
			       .ts = from,
			       .dur = MAX(to - from, 0) };
}

/* An empty string is a value that is not known. */
static void set_text(struct event *event, int field, const char *text)
{
	event->values[field].text = text;
	event->absent |= (uint32_t) !*text << field;
}

static void emit_gap(struct capture *capture, struct event event, const char *source,
		     const char *path, const char *reason)
{
	set_text(&event, 0, source);
	set_text(&event, 1, path);
	set_text(&event, 2, reason);
	capture_emit(capture, &event);
}

void coverage_gap(struct capture *capture, const struct traced_process *process, const char *path,
		  const char *reason, int64_t from, int64_t to, uint32_t flags)
{
	struct event event = span(&unprobed_type, process, from, to);

	event.flags = flags;
	emit_gap(capture, event, "", path, reason);
}

static void emit_interval(struct capture *capture, const struct notice *notice, int64_t to,
			  uint32_t flags)
{
	struct event event =
		span(&coverage_type, map_find_id(&capture->processes.by_image, notice->image),
		     notice->since, to);

	event.flags = flags;
	set_text(&event, 0, source_name(notice->source));
	set_text(&event, 1, notice->state);
	set_text(&event, 2, notice->path);
	event.values[3].u = notice->functions;
	event.absent |= (uint32_t)!notice->functions << 3;
	set_text(&event, 4, notice->detail);
	set_text(&event, 5, notice->group < 0 ? "" : probe_group_name(notice->group));
	capture_emit(capture, &event);
}

/* Ends the open intervals of a process: all of them, or those that `successor` replaces. */
static void end_intervals(struct capture *capture, uint64_t image, const struct notice *successor,
			  int64_t time)
{
	struct coverage *coverage = &capture->coverage;
	size_t kept = 0;

	for (size_t i = 0; i < coverage->open.count; i++) {
		struct notice *notice = coverage->open.items[i];

		if (notice->image == image &&
		    (!successor ||
		     (notice->source == successor->source && notice->file == successor->file &&
		      notice->group == successor->group &&
		      !notice->functions == !successor->functions))) {
			emit_interval(capture, notice, time, 0);
			free(notice);
		} else {
			coverage->open.items[kept++] = notice;
		}
	}
	coverage->open.count = kept;
}

void coverage_end_process(struct capture *capture, struct traced_process *process)
{
	end_intervals(capture, process->image, NULL, process->end);
}

static void emit_library(struct capture *capture, const struct traced_process *process,
			 const struct notice *notice)
{
	struct event event = span(&library_type, process, notice->mapped, notice->mapped);

	set_text(&event, 0, source_name(notice->source));
	set_text(&event, 1, notice->path);
	set_text(&event, 2, notice->version);
	set_text(&event, 3, notice->build_id);
	capture_emit(capture, &event);
}

/* Under a budget, each group of a library has a notice of its own. */
static bool knows_library(const struct coverage *coverage, const struct notice *about)
{
	vec_for_each(notice, &coverage->open) {
		if ((*notice)->image == about->image && (*notice)->file == about->file &&
		    (*notice)->source == about->source && (*notice)->functions)
			return true;
	}
	return false;
}

/* Returns whether the notice is kept, as an interval that is open. */
static bool take_coverage(struct capture *capture, struct traced_process *process,
			  struct notice *notice)
{
	int64_t end = process && process->ended ? process->end : capture_now(capture);

	capture->coverage.sources_seen |= SOURCE_BIT(notice->source);
	if (notice->is_new_library && !knows_library(&capture->coverage, notice))
		emit_library(capture, process, notice);
	if (notice->gap_reason && notice->since > notice->mapped)
		emit_gap(capture,
			 span(&unprobed_type, process, notice->mapped, MIN(notice->since, end)),
			 source_name(notice->source), notice->path, notice->gap_reason);
	if (!notice->state || notice->since > end)
		return false;
	end_intervals(capture, notice->image, notice, notice->since);
	if (process && process->ended) {
		emit_interval(capture, notice, end, 0);
		return false;
	}
	*vec_add(&capture->coverage.open) = notice;
	return true;
}

void coverage_take_notices(struct capture *capture)
{
	struct messages notices = mailbox_take(&capture->notices, false);

	for (size_t i = 0; i < notices.count; i++) {
		struct notice *notice = notices.items[i];
		struct traced_process *process =
			map_find_id(&capture->processes.by_image, notice->image);

		if (notice->kind == NOTICE_RELEASED && process)
			process->released = true;
		if (notice->kind == NOTICE_PROBES && process)
			for_each_hook(capture, probes_changed, process, &notice->change);
		if (notice->kind != NOTICE_COVERAGE || (notice->image && !process) ||
		    !take_coverage(capture, process, notice))
			free(notice);
	}
	vec_free(&notices);
}

/* Returns the source's bit if it lost any. */
static uint32_t emit_loss(struct capture *capture, enum source_id source, uint64_t count,
			  const char *reason, int64_t now)
{
	struct event event = span(&lost_type, NULL, capture->coverage.counted_at, now);

	if (!count)
		return 0;
	event.values[0].text = source_name(source);
	event.values[1].u = count;
	set_text(&event, 2, reason);
	capture_emit(capture, &event);
	return SOURCE_BIT(source);
}

uint32_t coverage_count_losses(struct capture *capture, int64_t now)
{
	struct coverage *coverage = &capture->coverage;
	uint64_t skipped[SOURCE_COUNT] = { 0 };
	uint32_t sources = 0;

	skipped_runs_count(&capture->kernel.skipped_runs, skipped);
	for (enum source_id source = 0; source < SOURCE_COUNT; source++) {
		uint64_t lost = MAX(kernel_lost(&capture->kernel, source), coverage->lost[source]);

		sources |= emit_loss(capture, source, lost - coverage->lost[source], "", now);
		sources |= emit_loss(capture, source, skipped[source], "skipped", now);
		coverage->lost[source] = lost;
	}
	coverage->counted_at = now;
	return sources;
}

static void emit_absent(struct capture *capture, int64_t now, uint32_t flags)
{
	struct notice *notice = notice_new(NOTICE_COVERAGE, "");

	notice->state = "absent";
	text_copy(notice->detail, sizeof(notice->detail),
		  "no traced process mapped a file with its functions");
	for (notice->source = 0; notice->source < SOURCE_STACK; notice->source++) {
		if (capture_wants(capture, notice->source) &&
		    !(capture->coverage.sources_seen & SOURCE_BIT(notice->source)))
			emit_interval(capture, notice, now, flags);
	}
	free(notice);
}

void coverage_checkpoint(struct capture *capture, int64_t now, bool last)
{
	uint32_t flags = last ? 0 : EVENT_OPEN;

	vec_for_each(notice, &capture->coverage.open) {
		if ((*notice)->since <= now || last)
			emit_interval(capture, *notice, now, flags);
	}
	stalled_files_checkpoint(capture, now, last);
	if (!capture->coverage.incomplete && !capture->stalled.count)
		emit_absent(capture, now, flags);
}

void coverage_free(struct coverage *coverage)
{
	vec_for_each(notice, &coverage->open)
		free(*notice);
	vec_free(&coverage->open);
}
