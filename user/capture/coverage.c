#include "capture/coverage.h"

#include "base/text.h"
#include "capture/state.h"

struct coverage {
	VEC(struct notice *) open;
	uint32_t sources_seen;
	bool incomplete; /* some file went unread, so no source is known to be absent */
	uint64_t lost[SOURCE_COUNT];
	int64_t counted_at;
};

struct coverage *coverage_new(void)
{
	return xcalloc(1, sizeof(struct coverage));
}

void coverage_note_unread(struct capture *capture)
{
	capture->coverage->incomplete = true;
}

static void note_since(struct capture *capture, const struct traced_process *process, int64_t since,
		       const char *state, const char *path, const char *detail)
{
	struct notice *notice = notice_new(NOTICE_COVERAGE, path);

	notice->image = process->image;
	notice->state = state;
	notice->mapped = notice->since = since;
	text_copy(notice->detail, sizeof(notice->detail), detail);
	mailbox_send(&capture->notices, notice);
}

void coverage_note(struct capture *capture, const struct traced_process *process, const char *state,
		   const char *path, const char *detail)
{
	note_since(capture, process, capture_now(capture), state, path, detail);
}

void coverage_blind(struct capture *capture, const struct traced_process *process, int64_t since,
		    const char *detail)
{
	coverage_note_unread(capture);
	note_since(capture, process, since, STATE_FAILED, "", detail);
}

static struct event span(enum type_id type, int64_t from, int64_t to)
{
	return event_over(schema_type(type), from, MAX(to, from));
}

/* `process` is NULL for the whole capture. */
static void emit(struct capture *capture, const struct traced_process *process, struct event *event)
{
	capture_emit(capture, process ? process->main_thread : NULL, event);
}

/* An empty string is a value that is not known. */
static void set_text(struct event *event, enum field_id field, const char *text)
{
	event_set_text(event, field, *text ? text : NULL);
}

void coverage_gap(struct capture *capture, const struct traced_process *process, const char *path,
		  const char *reason, int64_t from, int64_t to, uint32_t flags)
{
	struct event event = span(TYPE_UNPROBED, from, to);

	event.flags = flags;
	set_text(&event, FIELD_PATH, path);
	set_text(&event, FIELD_REASON, reason);
	emit(capture, process, &event);
}

static struct event event_of_notice(const struct capture *capture, const struct notice *notice,
				    enum type_id type, int64_t from, int64_t to)
{
	struct event event = span(type, from, to);

	set_text(&event, FIELD_SOURCE, capture->options->registry[notice->source]->name);
	set_text(&event, FIELD_PATH, notice->path);
	return event;
}

static void emit_interval(struct capture *capture, const struct notice *notice, int64_t to,
			  uint32_t flags)
{
	struct event event = event_of_notice(capture, notice, TYPE_COVERAGE, notice->since, to);

	event.flags = flags;
	set_text(&event, FIELD_STATE, notice->state);
	set_text(&event, FIELD_DETAIL, notice->detail);
	if (notice->functions)
		event_set_number(&event, FIELD_FUNCTIONS, notice->functions);
	if (notice->group >= 0)
		set_text(&event, FIELD_GROUP, probe_group_name(notice->group));
	emit(capture, map_find_id(&capture->processes.by_image, notice->image), &event);
}

/* Ends the open intervals of a process: all of them, or those that `successor` replaces. */
static void end_intervals(struct capture *capture, uint64_t image, const struct notice *successor,
			  int64_t time)
{
	struct coverage *coverage = capture->coverage;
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
	struct event event =
		event_of_notice(capture, notice, TYPE_LIBRARY, notice->mapped, notice->mapped);

	set_text(&event, FIELD_VERSION, notice->version);
	set_text(&event, FIELD_BUILD_ID, notice->build_id);
	emit(capture, process, &event);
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

	capture->coverage->sources_seen |= SOURCE_BIT(notice->source);
	if (notice->is_new_library && !knows_library(capture->coverage, notice))
		emit_library(capture, process, notice);
	if (notice->gap_reason && notice->since > notice->mapped) {
		struct event gap = event_of_notice(capture, notice, TYPE_UNPROBED, notice->mapped,
						   MIN(notice->since, end));

		set_text(&gap, FIELD_REASON, notice->gap_reason);
		emit(capture, process, &gap);
	}
	if (!notice->state || notice->since > end)
		return false;
	end_intervals(capture, notice->image, notice, notice->since);
	if (process && process->ended) {
		emit_interval(capture, notice, end, 0);
		return false;
	}
	*vec_add(&capture->coverage->open) = notice;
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
	struct event event = span(TYPE_LOST, capture->coverage->counted_at, now);

	if (!count)
		return 0;
	set_text(&event, FIELD_SOURCE, capture->options->registry[source]->name);
	event_set_number(&event, FIELD_COUNT, (int64_t)count);
	set_text(&event, FIELD_REASON, reason);
	emit(capture, NULL, &event);
	return SOURCE_BIT(source);
}

uint32_t coverage_count_losses(struct capture *capture, int64_t now)
{
	struct coverage *coverage = capture->coverage;
	uint64_t skipped[SOURCE_COUNT] = { 0 };
	uint32_t sources = 0;

	skipped_runs_count(&capture->kernel.skipped_runs, skipped);
	for (enum source_id source = 0; source < SOURCE_COUNT; source++) {
		uint64_t lost = MAX(kernel_lost(&capture->kernel, source), coverage->lost[source]);

		sources |= emit_loss(capture, source, lost - coverage->lost[source], "", now);
		sources |= emit_loss(capture, source, skipped[source], REASON_SKIPPED, now);
		coverage->lost[source] = lost;
	}
	coverage->counted_at = now;
	return sources;
}

uint64_t coverage_missed_mappings(const struct capture *capture)
{
	return capture->coverage->lost[SOURCE_PROCESS] +
	       capture->kernel.skipped_runs.hidden_mappings;
}

static void emit_absent(struct capture *capture, int64_t now, uint32_t flags)
{
	struct notice *notice = notice_new(NOTICE_COVERAGE, "");

	notice->state = STATE_ABSENT;
	text_copy(notice->detail, sizeof(notice->detail),
		  "no traced process mapped a file with its functions");
	for (notice->source = 0; notice->source < SOURCE_COUNT; notice->source++) {
		if (capture_wants(capture, notice->source) &&
		    !(capture->coverage->sources_seen & SOURCE_BIT(notice->source)))
			emit_interval(capture, notice, now, flags);
	}
	free(notice);
}

void coverage_checkpoint(struct capture *capture, int64_t now, bool last, bool all_read)
{
	uint32_t flags = last ? 0 : EVENT_OPEN;

	vec_for_each(notice, &capture->coverage->open) {
		if ((*notice)->since <= now || last)
			emit_interval(capture, *notice, now, flags);
	}
	if (!capture->coverage->incomplete && all_read)
		emit_absent(capture, now, flags);
}

void coverage_free(struct coverage *coverage)
{
	vec_for_each(notice, &coverage->open)
		free(*notice);
	vec_free(&coverage->open);
	free(coverage);
}
