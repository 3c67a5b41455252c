/*
 * Collectives in one form, whichever library ran them, and each rank's place in each communicator.
 * A process owns its members, and the model a communicator for as long as it has any.
 */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "base/memory.h"
#include "trace/event.h"

#define TIME_UNKNOWN INT64_MIN

struct job_process;
struct model;

/* What all ranks must agree on. In a communicator, equal strings have one address. */
struct operation {
	const char *name, *dtype, *reduction;
	int64_t count, root;
};

/* One member's part in one operation. Numbers that are unknown are -1. */
struct collective {
	struct operation operation;
	uint64_t comm; /* equal on all members, or 0 */
	int64_t comm_rank, comm_size;
	int64_t seq;
	bool counted; /* `seq` runs from the communicator's creation, and so is every member's */
	int64_t enqueued, started, completed; /* each may be TIME_UNKNOWN */
};

/* For an event of a collective, a send, a receive or a work. The strings are the event's. */
struct collective collective_of(const struct event *event);

/* The members that issued one operation at one place in the sequence. */
struct variant {
	struct operation operation;
	uint32_t ranks;
	uint32_t process; /* the index of the first of them... */
	int64_t comm_rank;
	const char *where;
	int64_t time;
	int64_t run; /* ...and how many operations before this one were, for it, all alike */
	struct operation before;
};

struct sequence_slot {
	int64_t seq;
	struct variant first;
};

struct communicator {
	const char *name;
	uint64_t id;
	int64_t size;		     /* 0 when unknown */
	bool of_works;		     /* it only compares PyTorch's works, by PyTorch's numbers */
	bool has_p2p;		     /* among those, which may shift the numbers of some members */
	bool joins_jobs;	     /* its id is unique beyond its job */
	bool is_misnumbered;	     /* its members give one collective different numbers */
	struct map members;	     /* by their rank in it -> struct member * */
	struct sequence_slot *slots; /* the latest operations, by their number */
	size_t slot_count;	     /* a power of two; it grows while members lag behind */
	bool has_uncompared;	     /* the host that was read first was too far ahead */
	int64_t divergence;	     /* the first number at which members differ, if they do */
	VEC(struct variant) variants;
	struct map texts;
	const char *recent_texts[4]; /* the last name, type, reduction and site */
};

struct member_key {
	uint64_t comm;
	int64_t comm_rank;
	uint64_t kind;
};

/* A rank's part in a communicator. A process that drives several GPUs has one for each. */
struct member {
	struct communicator *comm;
	struct job_process *process;
	struct member_key key;
	int64_t comm_rank, place; /* the second is its key among the members */
	int64_t joined;
	bool counted;
	bool left;
	struct collective last; /* its seq is -1 before the first */
	int64_t run;		/* how many up to that one were alike */
	const char *where;
	int64_t top_work;     /* the highest number of a work that was compared... */
	uint64_t works_below; /* ...and bit i: whether that less i was */
	struct map peers;     /* by their rank in the communicator -> struct exchange */
};

/* How many a member has enqueued, and when the last. */
struct exchange {
	struct exchange_count {
		int64_t count, time;
	} sends, receives;
};

/* Takes a collective, a send, a receive, or a call that makes or ends a communicator. */
void collectives_take(struct model *model, struct job_process *process, const struct event *event);
/* For a process that was attached, in which only PyTorch's numbers are every member's. */
void collectives_take_work(struct model *model, struct job_process *process,
			   const struct event *work);
/* Joins the communicators of a model whose processes have moved into this one. */
void collectives_merge(struct model *model, struct model *from);
void collectives_leave(struct model *model, struct job_process *process);

/* The time of a member's latest collective, or else of its joining. */
static inline int64_t member_time(const struct member *member)
{
	return member->last.seq < 0 ? member->joined : member->last.enqueued;
}

bool operations_equal(const struct operation *a, const struct operation *b);
void describe_operation(const struct operation *operation, struct buffer *out);
