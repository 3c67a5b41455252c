/*
 * What ran on a process's GPUs, which only an imported file tells, and what its host was doing
 * while they had nothing to run. The process owns this.
 */
#pragma once

#include "job/steps.h"

struct intake;

#define AFTER_UNSEEN INT64_MAX

struct stretch {
	int64_t start, end;
	int64_t launched; /* when the call returned that it began with, INT64_MIN or AFTER_UNSEEN */
};

/* The moments at which something of one kind ran. */
struct cover {
	int64_t time; /* of them all */
	VEC(struct stretch)
	stretches; /* those that a later kernel may still overlap; apart and in order */
};

enum cover_kind {
	COVER_COMPUTING,
	COVER_COMMUNICATION,
	COVER_KERNELS, /* of either sort */
	COVER_ANYTHING,
	COVER_KINDS,
};

struct gpu_use {
	int64_t device;
	const char *model; /* or "" */
	int64_t first, last;
	int64_t unseen; /* of that time, between the rounds of a profiler */
	bool is_between_files;
	uint64_t kernels;
	struct cover covers[COVER_KINDS];
	int64_t transfers; /* the time of its copies and memsets, whatever ran beside them */
	int64_t queued;	   /* of its idle time, that in which its next work had been launched */
	int64_t settled;   /* its idle time has been explained until then */
};

/* Time in which a GPU was idle. Texts may be "". */
struct idle_time {
	enum time_part part; /* of the host's; or TIME_PARTS if the next work was already queued */
	const char *range;   /* the innermost that the program labels */
	const char *resource, *where;
	int64_t time;
};

/* The launches of one kernel with one grid, but for NCCL's. */
struct kernel_times {
	uint64_t count;
	int64_t time;
};

/* Of what one turn launched. */
struct gpu_step {
	int64_t turn_start, computing;
	uint32_t kernels;
	uint32_t exchanges; /* a hash of the order of its sends and receives; 0 for none */
};

struct gpu_activity {
	struct map devices; /* by number -> struct gpu_use */
	struct map idle;    /* -> struct idle_time */
	struct map kernels; /* by a hash that is equal in all processes -> struct kernel_times */
	VEC(struct gpu_step) steps; /* the latest */
	size_t step_count;
	bool has_launches; /* then work that has none was launched before the file began */
	VEC(struct host_stretch) host;
	struct map texts;
	struct map range_names; /* a name without its numbers -> what gpu_range_name() gives */
};

/* Besides the parts, a stretch of the host's may be in a range. */
#define HOST_IN_RANGE TIME_PARTS

void gpu_take_work(const struct intake *in);
void gpu_take_end_of_file(const struct intake *in);
void gpu_note_exchange(const struct intake *in);
/* `text` is a part's resource, or a range's name. */
void gpu_note_host(const struct intake *in, int kind, int64_t start, int64_t end, const char *text);
void gpu_note_sample(const struct intake *in, int64_t start, int64_t end, const struct site *site);

/* After the last event. `activity` may be NULL, as for the next two. */
void gpu_activity_finish(struct gpu_activity *activity);
void gpu_activity_free(struct gpu_activity *activity);

static inline bool has_gpu_activity(const struct gpu_activity *activity)
{
	return activity && map_count(&activity->devices);
}

/* For an idle time's range. It keeps its numbers unless ranges with others were counted with it. */
const char *gpu_range_name(const struct gpu_activity *activity, const char *range);

/* NULL if the step launched nothing. */
const struct gpu_step *gpu_step_of(const struct gpu_activity *activity, const struct step *step);

/* idle_gaps.c, for gpu_activity.c. */
struct host_stretch {
	int64_t start, end;
	const char *text;
	uint8_t kind;
	bool is_sample; /* then `text` is its line */
};

/* Adds the device's idle time before `until` to the activity's. */
void explain_idle_gaps(struct gpu_activity *activity, struct gpu_use *device, int64_t until);
