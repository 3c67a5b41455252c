/*
 * The messages between a coordinator and an agent, over the agent's standard input and output.
 * A message is a mark, a letter for its type, its size in eight hex digits, and that many bytes, so
 * that a shell can print one. Whatever lies between messages, such as a login banner, is skipped.
 * Nothing here blocks. A channel is for one thread at a time.
 */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/clock.h"

/* An agent serves only a coordinator of its own release, whose options it is sure to know. */
#define AGENT_VERSION "sidelight " SIDELIGHT_VERSION " agent 1"

#define MESSAGE_MARK "\036SL"
#define MESSAGE_MARK_FOR_PRINTF "\\036SL"
#define MESSAGE_LIMIT (1 << 20)

#define HEARTBEAT NS_PER_S

/* Numbers are in decimal. */
enum message_type {
	/* To the agent. */
	MESSAGE_PING = 'p',   /* the heartbeat; has the coordinator's time */
	MESSAGE_START = 's',  /* the clock's offset and its bound, then the words of the order */
	MESSAGE_DETAIL = 'd', /* the level to go on at */
	MESSAGE_STOP = 'q',

	/* From the node. */
	MESSAGE_NO_AGENT = 'N', /* from its shell, which waits for a binary; has `uname -m` */
	MESSAGE_HELLO = 'H',	/* has what tells this host from any other */
	MESSAGE_PONG = 'P',	/* the ping's time, a space, and the node's wall clock */
	MESSAGE_FOUND = 'F',	/* a job, in words */
	MESSAGE_ATTACHED = 'A',
	MESSAGE_TRACE = 'T', /* the next bytes of the trace file */

	/* Each of these is the node's last. */
	MESSAGE_DONE = 'D',
	MESSAGE_NO_JOB = 'J',
	MESSAGE_REFUSED = 'R', /* has the reason */
};

struct message {
	enum message_type type;
	const char *data; /* followed by a NUL; valid until the channel is next read */
	size_t size;
};

/* Set the two descriptors, which it then owns and must not block, and zero the rest. */
struct channel {
	int in, out; /* -1 once closed */
	struct buffer received, payload, unsent;
	size_t taken; /* of what was received */
};

void channel_send(struct channel *channel, enum message_type type, const void *data, size_t size);
void channel_printf(struct channel *channel, enum message_type type, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* Writes what the other end has room for. If that end has gone, it closes `out`. */
void channel_flush(struct channel *channel);

/* Reads what has come, and returns whether anything had. At the end it closes `in`. */
bool channel_fill(struct channel *channel);
bool channel_next(struct channel *channel, struct message *message);

void channel_close(struct channel *channel);

/* Closes a descriptor unless it is -1, and makes it so. */
void close_once(int *fd);
