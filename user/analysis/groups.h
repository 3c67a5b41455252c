/*
 * The GROUP BY of the summaries: events gathered under a name, with their timing. A group is a
 * struct of the caller's that begins with a struct group. All zeros is an empty set of groups.
 */
#pragma once

#include "analysis/rows.h"
#include "analysis/timing.h"
#include "base/dense.h"
#include "base/map.h"
#include "trace/event.h"

/* Jobs can make up names without end. Those that come after this many share one group. */
#define GROUP_LIMIT 20000
#define GROUP_OF_OTHERS "(others)"

struct group {
	const char *name; /* the groups' own copy */
	struct groups *owner;
	struct timing timing;
	int64_t other_time; /* counts for its place and share, though not in `timing` */
	uint64_t open;	    /* how many of its events were */
};

struct groups {
	struct map map;
	VEC(struct group *) by_type;
	VEC(struct group *) sorted; /* set by groups_sort() */
	double total;		    /* likewise */
	struct group *recent[64];
	struct buffer key;
	size_t bytes; /* about as much memory as the groups hold */
};

/* Each finds the group, or adds one that is zeroed and `size` bytes large. */
void *group_named(struct groups *groups, const char *name, size_t size);
/* Groups of one name are told apart by the bytes of `key`, which must have no padding. */
void *group_keyed(struct groups *groups, const char *name, const void *key, size_t key_size,
		  size_t size);

/* The same as group_named() with the type's name, and faster. */
static inline void *group_of_type(struct groups *groups, const struct event_type *type, size_t size)
{
	struct group **group = vec_at(&groups->by_type, type->index);

	if (!*group)
		*group = group_named(groups, type->name, size);
	return *group;
}

static inline void group_add(struct group *group, const struct event *event)
{
	group->owner->bytes += timing_add(&group->timing, event->dur);
	group->open += (event->flags & EVENT_OPEN) != 0;
}

/* Fills `sorted`, with the most time first, and notes in `rows` what a reader should know. */
void groups_sort(struct groups *groups, struct rows *rows);
void groups_free(struct groups *groups);

/* The columns with which nsys begins a summary, and their cells. Call groups_sort() first. */
#define TIMING_COLUMNS(count_title)                                                                \
	"Time (%)", "Total Time (ns)", count_title, "Avg (ns)", "Med (ns)", "Min (ns)",            \
		"Max (ns)", "StdDev (ns)"
void row_timing(struct rows *rows, const struct groups *groups, struct group *group);
/* The last five of those cells. */
void row_spread(struct rows *rows, const struct timing *timing);

/* The size() of a report whose state begins with a struct groups. */
size_t groups_size(const void *state);

/* A whole report of TIMING_COLUMNS and a name, whose state is a struct groups. */
void finish_timing_report(void *state, struct rows *rows);

static inline int64_t group_time(const struct group *group)
{
	return add_saturating(group->timing.total, group->other_time);
}

/* In percent, after groups_sort(). */
static inline double group_share(const struct groups *groups, const struct group *group)
{
	return groups->total > 0 ? 100 * (double)group_time(group) / groups->total : 0;
}
