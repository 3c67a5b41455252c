/* The coordinator's end of the connection to one node. Only cluster.c changes a node. */
#pragma once

#include <poll.h>

#include "base/map.h"
#include "remote/bootstrap.h"
#include "remote/channel.h"
#include "remote/transport.h"

#define NODE_STREAMS 3

/* In order. Those from NODE_DONE on are final. */
enum node_state {
	NODE_WAITING, /* for its turn to be called */
	NODE_CALLED,
	NODE_RECEIVING, /* the binary */
	NODE_GREETED,	/* its clock is being measured */
	NODE_ATTACHING,
	NODE_TRACING,
	NODE_DONE,
	NODE_REPEATED, /* it is another name for a host that has answered already */
	NODE_NO_JOB,
	NODE_REFUSED,
	NODE_UNREACHABLE,
	NODE_SLOW, /* it was still on its way when time ran out */
	NODE_LOST,
};

/* What all the nodes of a cluster share. */
struct node_plan {
	const struct transport *transport;
	struct buffer order; /* words for the agent, each with its NUL */
	struct own_binary binary;
	struct map greeted; /* by what tells hosts apart */

	/* For each message that only the caller understands: MESSAGE_FOUND and MESSAGE_TRACE. */
	void (*deliver)(void *context, size_t node, const struct message *message);
	void *context;
};

struct node {
	const char *name;
	size_t index;
	enum node_state state;
	char *reason;	      /* for a final state: what failed, and on further lines what to do */
	int64_t clock_offset; /* how far its wall clock is ahead of this machine's */
	int64_t round_trip;   /* the shortest, which is twice the offset's bound; 0 if unmeasured */

	struct node_plan *plan;
	pid_t pid; /* of the transport, until that has been waited for */
	struct channel channel;
	int errors;
	struct buffer said; /* the transport's standard error, as far as it has not been shown */
	size_t binary_sent;
	int pongs;
	int64_t entered, heard, traced, pinged, told_to_stop; /* by clock_now() */
};

static inline bool node_has_ended(const struct node *node)
{
	return node->state >= NODE_DONE;
}

void node_call(struct node *node);

/* What to poll for, and what to do about the result. */
void node_watch(const struct node *node, struct pollfd streams[NODE_STREAMS]);
void node_serve(struct node *node, const struct pollfd streams[NODE_STREAMS]);

/* Has an agent finish its trace. A node that has no agent at work is given up as slow. */
void node_stop(struct node *node);
void node_abandon(struct node *node);

/* Whether the transport has ended. If not, it gets `signal`, unless that is 0. */
bool node_reap(struct node *node, int signal);

/* Closes the connection, which ends the agent. */
void node_hang_up(struct node *node);
