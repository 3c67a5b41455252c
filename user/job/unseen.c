#include "job/unseen.h"

#include "job/model.h"

#define UNSEEN_LIMIT 4096
/* An open interval comes again at each checkpoint, among this many others at most. */
#define RECENT 32
/* Probes go a little after the budget has decided that they must. */
#define DECISION_DELAY NS_PER_S
/* A loss is written at the next checkpoint, so a hole may hold the word of one just before it. */
#define LOSS_DELAY (500 * NS_PER_MS)

static void widen(struct unseen *known, const struct unseen *more)
{
	known->start = MIN(known->start, more->start);
	known->end = MAX(known->end, more->end);
	known->sources |= more->sources;
	known->reasons = (known->reasons | more->reasons) &
			 ~((known->reasons ^ more->reasons) & UNSEEN_ANNOUNCED);
}

/* To stay small, a list says that more was unseen than was. It never says less. */
static void add(unseen_list *list, struct unseen unseen)
{
	for (size_t i = list->count; i > 0 && i + RECENT > list->count; i--) {
		struct unseen *known = &list->items[i - 1];

		if (known->sources == unseen.sources && known->reasons == unseen.reasons &&
		    known->start <= unseen.end && known->end >= unseen.start) {
			widen(known, &unseen);
			return;
		}
	}
	if (list->count == UNSEEN_LIMIT) {
		for (size_t i = 0; i < UNSEEN_LIMIT / 2; i++) {
			list->items[i] = list->items[2 * i];
			widen(&list->items[i], &list->items[2 * i + 1]);
		}
		list->count /= 2;
	}
	*vec_add(list) = unseen;
}

static void end_announced(unseen_list *list, const struct unseen *pause)
{
	size_t kept = 0;

	vec_for_each(known, list) {
		if (known->reasons != (pause->reasons | UNSEEN_ANNOUNCED) ||
		    known->sources != pause->sources || known->start > pause->end ||
		    known->start < pause->start - DECISION_DELAY)
			list->items[kept++] = *known;
	}
	list->count = kept;
}

static void take_coverage(struct job_process *process, const struct event *event,
			  struct unseen unseen)
{
	if (event_says(event, FIELD_STATE, STATE_LIVE)) {
		process->watched |=
			(unseen.sources & sources_showing(CLASS_SYNC | CLASS_COLLECTIVE)) != 0;
	} else if (event_says(event, FIELD_STATE, STATE_LEFT_OUT) ||
		   event_says(event, FIELD_STATE, STATE_BRIEF)) {
		unseen.reasons =
			unseen.reasons == UNSEEN_LAUNCHES ? UNSEEN_LEFT_OUT : unseen.reasons;
		add(&process->unseen, unseen);
	} else if (event_says(event, FIELD_STATE, STATE_PAUSED) ||
		   event_says(event, FIELD_STATE, STATE_CUT)) {
		end_announced(&process->unseen, &unseen);
		add(&process->unseen, unseen);
	} else {
		/* If a process itself could not be examined, none of its libraries was. */
		bool whole = unseen.sources == sources_showing(CLASS_LIFE) &&
			     event_says(event, FIELD_STATE, STATE_FAILED);

		process->failed_sources |= whole ? ALL_SOURCES : unseen.sources;
	}
}

void unseen_take(struct job_capture *capture, struct job_process *process,
		 const struct event *event)
{
	struct unseen unseen = { event->ts, event_end(event),
				 sources_called(event_label(event, FIELD_SOURCE)),
				 UNSEEN_UNPROBED };

	if (event_says(event, FIELD_GROUP, GROUP_NAME_HOT) &&
	    !(unseen.sources & ~sources_showing(CLASS_SYNC)))
		unseen.reasons = UNSEEN_LAUNCHES;
	if (event->type->kind == KIND_GAP && event->type->id != TYPE_UNPROBED) {
		unseen.reasons = UNSEEN_LOST;
		add(process ? &process->unseen : &capture->unseen, unseen);
	} else if (!process) {
		return;
	} else if (event->type->kind == KIND_COVERAGE) {
		take_coverage(process, event, unseen);
	} else if (event->type->id == TYPE_BUDGET) {
		unseen.reasons |= UNSEEN_ANNOUNCED;
		if (!event_says(event, FIELD_DECISION, DECISION_RESUME))
			add(&process->unseen, unseen);
	} else if (!process->attached || process->progress_count) {
		/* That a late attach misses the past is no news. */
		add(&process->unseen, unseen);
	}
}

/* The latest stays: a process that has made no progress since is still in doubt. */
void unseen_forget(unseen_list *list, int64_t before)
{
	size_t old = 0;

	while (old < list->count && list->items[old].end < before)
		old++;
	if (before == INT64_MAX)
		list->count = 0;
	if (old <= RECENT || !list->count)
		return;
	list->count -= old - RECENT;
	memmove(list->items, list->items + old - RECENT, list->count * sizeof(*list->items));
}

static void add_times(const unseen_list *list, uint32_t sources, unsigned reasons, span_set *times)
{
	vec_for_each(unseen, list) {
		if ((unseen->sources & sources) && (unseen->reasons & reasons) &&
		    !(unseen->reasons & UNSEEN_ANNOUNCED))
			spans_add(times, unseen->start, unseen->end);
	}
}

/* One hole may have taken the word that a pause began, and another the word that it ended. */
static void add_hidden_pauses(const struct job_capture *capture, span_set *times)
{
	span_set holes = { 0 };

	vec_for_each(loss, &capture->unseen) {
		if (loss->sources == ALL_SOURCES)
			spans_add(&holes, loss->start, loss->end);
	}
	vec_for_each(hole, &capture->status->holes)
		spans_add(&holes, hole->first, hole->last);
	if (capture->is_cut_off)
		spans_add(&holes, capture->end, capture->end);
	spans_tidy(&holes);
	if (holes.count > 1)
		spans_add(times, holes.items[0].first, holes.items[holes.count - 1].last);
	vec_free(&holes);
}

/* A capture that was cut off has a last hole, which lasts until another shows the process. */
static void add_losses(const struct job_process *process, uint32_t sources, span_set *times)
{
	add_times(&process->unseen, sources, UNSEEN_LOST, times);
	vec_for_each(each, &process->captures) {
		const struct job_capture *capture = *each;

		add_times(&capture->unseen, sources, UNSEEN_LOST, times);
		if (!capture->status)
			continue;
		vec_for_each(hole, &capture->status->holes)
			spans_add(times, hole->first - LOSS_DELAY, hole->last);
		/* Damage to the first chunk makes the capture seem to begin later. */
		if (capture->status->damaged_chunks && !capture->status->holes.count)
			spans_add(times, INT64_MIN, capture->status->start);
		if (!capture->status->finished && capture == process_capture(process) &&
		    !process->ended)
			spans_add(times, capture->end + 1, INT64_MAX - 1);
	}
	spans_tidy(times);
}

void unseen_times(const struct job_process *process, uint32_t sources, unsigned reasons,
		  span_set *times)
{
	span_set losses = { 0 };
	int64_t last_loss;

	add_losses(process, sources, &losses);
	add_times(&process->unseen, sources, reasons, times);
	vec_for_each(capture, &process->captures) {
		if ((*capture)->may_pause && (reasons & UNSEEN_UNPROBED))
			add_hidden_pauses(*capture, times);
	}
	/* A pause is written when it ends. If that is missing, any later loss may have taken it. */
	last_loss = losses.count ? losses.items[losses.count - 1].last : INT64_MIN;
	if (process_capture(process)->is_cut_off)
		last_loss = INT64_MAX - 1;
	vec_for_each(unseen, &process->unseen) {
		if ((unseen->reasons & UNSEEN_ANNOUNCED) && (unseen->reasons & reasons) &&
		    (unseen->sources & sources) && unseen->start <= last_loss)
			spans_add(times, unseen->start, last_loss);
	}
	vec_for_each(loss, &losses) {
		if (reasons & UNSEEN_LOST)
			spans_add(times, loss->first, loss->last);
	}
	spans_tidy(times);
	vec_free(&losses);
}

bool unseen_within(const struct job_process *process, uint32_t sources, unsigned reasons,
		   int64_t from, int64_t to)
{
	span_set times = { 0 };
	bool overlaps;

	to = process->ended ? MIN(to, process->end) : to;
	unseen_times(process, sources, reasons, &times);
	overlaps = from <= to && spans_overlap(&times, from, to);
	vec_free(&times);
	return overlaps;
}

uint32_t unseen_sources(const struct job_process *process)
{
	return (process->failed_sources | ~process_capture(process)->sources) &
	       ~process->shown_sources;
}
