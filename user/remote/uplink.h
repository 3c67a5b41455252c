/*
 * The agent's end of the connection, on standard input and output. A thread of its own answers the
 * coordinator and sends the trace, so a capture that is stuck can still be told from a dead node.
 * When the coordinator goes or falls silent, that thread asks for a stop, and soon ends the process
 * whatever else is stuck. The functions are for the main thread.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "remote/channel.h"

struct uplink {
	/* Set once uplink_await_order() has returned true. */
	int64_t clock_offset, clock_bound;
	VEC(char *) words; /* the order, followed by a NULL */

	int trace;	   /* write the trace file here */
	atomic_int detail; /* the level asked for, or -1 once that is taken */

	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct channel channel;
	int unsent_trace;
	char *order, *last_words;
	enum message_type last_type;
	bool must_stop, has_left;
};

/* `identity` tells this host from any other. */
int uplink_open(struct uplink *uplink, const char *identity, struct error *err);

/* Returns false if there will be none. */
bool uplink_await_order(struct uplink *uplink);

/* Waits up to `timeout` ns, and returns whether the capture is to stop. */
bool uplink_await_stop(struct uplink *uplink, int64_t timeout);

void uplink_say(struct uplink *uplink, enum message_type type, const char *text);

/* Ends the trace, and has the node's last message follow it. Only the first call counts. */
void uplink_finish(struct uplink *uplink, enum message_type type, const char *text);

/* After uplink_finish(): waits until all is sent, or nobody is left to take it. */
void uplink_close(struct uplink *uplink);
