/*
 * What one foreign file holds, in the form that all formats are read into. A file lists its events
 * in any order and a trace by their ends, so this is in memory, at about 32 bytes for each.
 * All zeros is an empty one. Numbers that are unknown are -1, and text 0 is "".
 */
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "trace/step_finder.h"

#define MOST_SPANS (1U << 26)
#define MOST_THREADS UINT16_MAX
#define MOST_TEXT_BYTES ((size_t)256 << 20)
#define MOST_FILE_BYTES ((uint64_t)32 << 30) /* once it is unpacked */
#define LATEST_TIME (INT64_C(1) << 61)

enum span_kind {
	SPAN_CALL,
	SPAN_LABEL,
	SPAN_OPERATOR,
	SPAN_PYTHON,
	SPAN_NVTX,
	SPAN_NVTX_ASYNC,
	SPAN_MARK,
	/* These are worked out from the others. */
	SPAN_COLLECTIVE,
	SPAN_FORWARD,
	SPAN_BACKWARD,
	SPAN_STEP,
	/* These ran on a GPU. */
	SPAN_KERNEL,
	SPAN_COPY,
	SPAN_MEMSET,
	SPAN_GRAPH,
};

struct timeline_span {
	int64_t start, end; /* in ns since the timeline's base */
	uint32_t name;
	/*
	 * On a GPU: its place in `works`. Of a call: its result plus one, or 0. Of a step: its
	 * number. Of a range: its place in `collectives` plus one, or 0.
	 */
	uint32_t detail;
	uint32_t correlation; /* joins a call to what it launched; 0 for none */
	uint16_t thread;
	uint8_t kind, flags; /* the second are an event's */
};

struct gpu_work {
	int32_t device, context, stream;
	uint32_t launch;     /* its call's place in `spans` plus one, or 0 */
	uint32_t collective; /* as a range's detail */
	union {
		struct {
			int32_t grid[3], block[3];
			int32_t shared_bytes, static_shared_bytes, registers;
		};
		struct {
			int64_t bytes;
			uint32_t direction, from, to; /* texts */
		} __attribute__((packed, aligned(4)));
	};
};

struct collective_detail {
	int64_t count, seq;
	int32_t size, first_rank, rank_stride, peer;
	uint32_t operation, dtype, group, description; /* texts */
};

struct timeline_thread {
	int32_t tid;
	uint32_t process, name;
	uint16_t index;
};

struct timeline_process {
	int32_t pid, rank, device;
	uint32_t index, name;
	uint16_t main_thread;
	bool has_steps;
};

struct timeline {
	const char *format;
	int64_t base; /* in ns since the Unix epoch */
	uint32_t host;
	int32_t rank, world_size;
	const char *rank_from;
	struct map gpu_names; /* by device -> a text */

	VEC(struct timeline_span) spans;
	VEC(struct gpu_work) works;
	VEC(struct collective_detail) collectives;
	VEC(struct timeline_thread *) threads;
	VEC(struct timeline_process *) processes;

	const char *damage;  /* why the file was not read to its end, or NULL; one of its texts */
	const char *too_big; /* the limit that it passed, or NULL */
	uint64_t untimely;   /* events that were left out for their times */
	/* Events that are not valid JSON. The text is as `damage`. */
	uint64_t flawed_kept, flawed_left_out;
	const char *first_flaw;

	struct map text_ids, thread_ids, process_ids;
	VEC(const char *) texts;
	size_t text_bytes;
	struct timeline_thread *recent_thread;
};

static inline bool is_on_gpu(const struct timeline_span *span)
{
	return span->kind >= SPAN_KERNEL;
}

/* Past a limit, these set `too_big` and return something harmless. */
uint32_t timeline_intern(struct timeline *timeline, const char *text, size_t length);
struct timeline_thread *timeline_thread(struct timeline *timeline, int32_t pid, int32_t tid);
/* False if it was left out. `work` is for a span on a GPU, and otherwise NULL. */
bool timeline_add(struct timeline *timeline, struct timeline_span span,
		  const struct gpu_work *work);

static inline uint32_t timeline_intern_text(struct timeline *timeline, const char *text)
{
	return timeline_intern(timeline, text, strlen(text));
}

static inline const char *timeline_text(const struct timeline *timeline, uint32_t text)
{
	return text ? timeline->texts.items[text - 1] : "";
}

static inline struct timeline_process *span_process(const struct timeline *timeline,
						    const struct timeline_span *span)
{
	return timeline->processes.items[timeline->threads.items[span->thread]->process];
}

/* NULL for a thread that has no event. */
struct timeline_thread *timeline_find_thread(const struct timeline *timeline, int32_t pid,
					     int32_t tid);

void timeline_note_damage(struct timeline *timeline, const char *format, ...) PRINTF_LIKE(2, 3);

/* Leaves out spans that lie weeks from the rest, and puts the others in the order of their ends. */
void timeline_sort(struct timeline *timeline);
/* The same when only the spans from `first` on are out of order. */
void timeline_merge(struct timeline *timeline, size_t first);

/* Gives each work on a GPU its call. The spans must not move afterwards. */
void timeline_join_launches(struct timeline *timeline);

void timeline_free(struct timeline *timeline);
