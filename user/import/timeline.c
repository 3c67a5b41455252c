#include "import/timeline.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/select.h"
#include "trace/format.h"

/* CUPTI gives a record that it could not time the time 0. */
#define FURTHEST ((int64_t)30 * 24 * 3600 * NS_PER_S)
#define TIMES_SAMPLED 255

uint32_t timeline_intern(struct timeline *timeline, const char *text, size_t length)
{
	uint32_t *id;

	length = strnlen(text, MIN(length, LIMIT_TEXT));
	if (!length)
		return 0;
	if ((id = map_find(&timeline->text_ids, text, length)))
		return *id;
	timeline->text_bytes += length + MAP_ENTRY_BYTES;
	if (timeline->text_bytes > MOST_TEXT_BYTES) {
		timeline->too_big = "256 MiB of different names";
		return 0;
	}
	id = map_obtain(&timeline->text_ids, text, length, sizeof(*id), NULL);
	*vec_add(&timeline->texts) = map_key(id);
	return *id = (uint32_t)timeline->texts.count;
}

static uint64_t thread_key(int32_t pid, int32_t tid)
{
	return (uint64_t)(uint32_t)pid << 32 | (uint32_t)tid;
}

struct timeline_thread *timeline_find_thread(const struct timeline *timeline, int32_t pid,
					     int32_t tid)
{
	return map_find_id(&timeline->thread_ids, thread_key(pid, tid));
}

static struct timeline_thread *add_thread(struct timeline *timeline,
					  const struct timeline_process *process, int32_t tid)
{
	struct timeline_thread *thread = map_obtain_id(
		&timeline->thread_ids, thread_key(process->pid, tid), sizeof(*thread), NULL);

	*thread = (struct timeline_thread){ tid, process->index, 0,
					    (uint16_t)timeline->threads.count };
	return *vec_add(&timeline->threads) = thread;
}

struct timeline_thread *timeline_thread(struct timeline *timeline, int32_t pid, int32_t tid)
{
	struct timeline_thread *thread = timeline->recent_thread;
	struct timeline_process *process;
	bool added;

	if (thread && thread->tid == tid && timeline->processes.items[thread->process]->pid == pid)
		return thread;
	if ((thread = timeline_find_thread(timeline, pid, tid)))
		return timeline->recent_thread = thread;
	if (timeline->threads.count + 2 > MOST_THREADS) {
		timeline->too_big = "65,535 threads";
		return timeline->threads.items[0];
	}
	process = map_obtain_id(&timeline->process_ids, (uint32_t)pid, sizeof(*process), &added);
	if (added) {
		*process = (struct timeline_process){ pid, -1, -1,
						      (uint32_t)timeline->processes.count };
		*vec_add(&timeline->processes) = process;
		thread = add_thread(timeline, process, pid);
		process->main_thread = thread->index;
	}
	return added && tid == pid ? thread : add_thread(timeline, process, tid);
}

bool timeline_add(struct timeline *timeline, struct timeline_span span, const struct gpu_work *work)
{
	if (timeline->spans.count >= MOST_SPANS) {
		timeline->too_big = "67,108,864 events";
		return false;
	}
	if (span.start < -LATEST_TIME || span.end < span.start || span.end > LATEST_TIME) {
		timeline->untimely++;
		return false;
	}
	if (work) {
		span.detail = (uint32_t)timeline->works.count;
		*vec_add(&timeline->works) = *work;
	}
	*vec_add(&timeline->spans) = span;
	return true;
}

void timeline_note_damage(struct timeline *timeline, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (!timeline->damage)
		timeline->damage = map_intern_vprintf(&timeline->text_ids, format, args);
	va_end(args);
}

static int64_t usual_time(const struct timeline *timeline)
{
	size_t count = MIN(timeline->spans.count, TIMES_SAMPLED);
	struct keyed times[TIMES_SAMPLED];

	for (size_t i = 0; i < count; i++)
		times[i] = (struct keyed){
			timeline->spans.items[i * timeline->spans.count / count].start, i
		};
	return count ? select_place(times, count, count / 2).key : 0;
}

/* What encloses another span, or was worked out from it, comes after it. */
static int compare_spans(const void *left, const void *right)
{
	const struct timeline_span *a = left, *b = right;

	if (a->end != b->end)
		return COMPARE(a->end, b->end);
	if ((a->kind == SPAN_STEP) != (b->kind == SPAN_STEP))
		return a->kind == SPAN_STEP ? 1 : -1;
	return a->start != b->start ? COMPARE(b->start, a->start) : COMPARE(a->kind, b->kind);
}

void timeline_sort(struct timeline *timeline)
{
	int64_t usual = usual_time(timeline);
	size_t kept = 0;

	vec_for_each(span, &timeline->spans) {
		if (span->start >= usual - FURTHEST && span->end <= usual + FURTHEST)
			timeline->spans.items[kept++] = *span;
	}
	timeline->untimely += timeline->spans.count - kept;
	timeline->spans.count = kept;
	vec_sort(&timeline->spans, compare_spans);
}

void timeline_merge(struct timeline *timeline, size_t first)
{
	struct timeline_span *spans = timeline->spans.items, *added;
	size_t count = timeline->spans.count - first;

	if (!count)
		return;
	added = xmemdup(spans + first, count * sizeof(*spans));
	qsort(added, count, sizeof(*added), compare_spans);
	while (count) {
		struct timeline_span *to = &spans[first + count - 1];

		if (first && compare_spans(&spans[first - 1], &added[count - 1]) > 0)
			*to = spans[--first];
		else
			*to = added[--count];
	}
	free(added);
}

struct launch {
	uint32_t process, correlation, span;
};

static int compare_launches(const void *left, const void *right)
{
	const struct launch *a = left, *b = right;

	return a->process != b->process ? COMPARE(a->process, b->process)
					: COMPARE(a->correlation, b->correlation);
}

void timeline_join_launches(struct timeline *timeline)
{
	VEC(struct launch) calls = { 0 };

	vec_for_each(span, &timeline->spans) {
		if (span->kind == SPAN_CALL && span->correlation)
			*vec_add(&calls) =
				(struct launch){ span_process(timeline, span)->index,
						 span->correlation,
						 (uint32_t)(span - timeline->spans.items) };
	}
	vec_sort(&calls, compare_launches);
	vec_for_each(span, &timeline->spans) {
		struct launch key = { span_process(timeline, span)->index, span->correlation };
		const struct launch *call = is_on_gpu(span) && calls.count
						    ? bsearch(&key, calls.items, calls.count,
							      sizeof(key), compare_launches)
						    : NULL;

		if (call)
			timeline->works.items[span->detail].launch = call->span + 1;
	}
	vec_free(&calls);
}

void timeline_free(struct timeline *timeline)
{
	map_clear(&timeline->gpu_names);
	map_clear(&timeline->text_ids);
	map_clear(&timeline->thread_ids);
	map_clear(&timeline->process_ids);
	vec_free(&timeline->spans);
	vec_free(&timeline->works);
	vec_free(&timeline->collectives);
	vec_free(&timeline->threads);
	vec_free(&timeline->processes);
	vec_free(&timeline->texts);
	*timeline = (struct timeline){ 0 };
}
