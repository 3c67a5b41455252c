#include "remote/node.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"

#define CLOCK_ROUNDS 6
#define LOGIN_PATIENCE (15 * NS_PER_S)
#define ATTACH_PATIENCE (60 * NS_PER_S)
#define SILENCE_PATIENCE (6 * NS_PER_S)
#define BINARY_PIECE 65536
#define SAID_LIMIT 4096
#define REASON_LIMIT 1000
/* A wall clock beyond this cannot be in a trace. */
#define WALL_CLOCK_LIMIT (INT64_C(1) << 62)

enum {
	STREAM_IN,
	STREAM_OUT,
	STREAM_ERRORS
};

static void enter(struct node *node, enum node_state state)
{
	node->state = state;
	node->entered = node->heard = clock_now();
}

void node_hang_up(struct node *node)
{
	channel_close(&node->channel);
	close_once(&node->errors);
	buffer_free(&node->said);
}

bool node_reap(struct node *node, int signal)
{
	if (node->pid > 0 && waitpid(node->pid, NULL, WNOHANG) != 0)
		node->pid = 0;
	if (node->pid > 0 && signal)
		kill(-node->pid, signal);
	return node->pid <= 0;
}

PRINTF_LIKE(3, 4) static void end(struct node *node, enum node_state state, const char *format, ...)
{
	struct buffer reason = { 0 };
	va_list args;

	va_start(args, format);
	buffer_vprintf(&reason, format, args);
	va_end(args);
	node->reason = buffer_text(&reason);
	enter(node, state);
	/* An agent that has had its say ends by itself, once it has detached. */
	if (state >= NODE_UNREACHABLE) {
		node_hang_up(node);
		node_reap(node, SIGTERM);
	} else {
		close_once(&node->channel.out);
	}
}

void node_call(struct node *node)
{
	struct node_plan *plan = node->plan;
	struct child child;
	struct error err;

	enter(node, NODE_CALLED);
	if (transport_open(plan->transport, node->name, &child, &err) < 0) {
		end(node, NODE_REFUSED, "%s.", err.text);
		return;
	}
	node->pid = child.pid;
	node->channel = (struct channel){ child.output, child.input };
	node->errors = child.errors;
	if (!transport_is_direct(plan->transport, node->name))
		bootstrap_script(&node->channel.unsent, &plan->binary);
}

static void ping(struct node *node)
{
	node->pinged = clock_now();
	channel_printf(&node->channel, MESSAGE_PING, "%" PRId64, node->pinged);
}

static void give_order(struct node *node)
{
	struct buffer start = { 0 };

	/* This machine's clock needs no measuring. */
	if (transport_is_direct(node->plan->transport, node->name)) {
		node->clock_offset = 0;
		node->round_trip = 1;
	}
	buffer_printf(&start, "%" PRId64 "%c%" PRId64 "%c", node->clock_offset, '\0',
		      node->round_trip / 2, '\0');
	buffer_add(&start, node->plan->order.data, node->plan->order.size);
	channel_send(&node->channel, MESSAGE_START, start.data, start.size);
	buffer_free(&start);
	enter(node, NODE_ATTACHING);
}

/* The node read its clock at some time during the round trip, so the shortest one says the most. */
static void take_pong(struct node *node, const char *text)
{
	int64_t trip = MAX(clock_now() - node->pinged, 1), wall = clock_read(CLOCK_REALTIME),
		theirs;
	const char *space = strchr(text, ' ');

	if (!space || strtoll(text, NULL, 10) != node->pinged ||
	    !parse_integer(space + 1, 0, WALL_CLOCK_LIMIT, &theirs))
		return;
	if (!node->round_trip || trip < node->round_trip) {
		node->round_trip = trip;
		node->clock_offset = theirs - (wall - trip / 2);
	}
	if (++node->pongs < CLOCK_ROUNDS)
		ping(node);
	else
		give_order(node);
}

static void take_hello(struct node *node, const char *identity)
{
	const struct node **first =
		map_obtain_text(&node->plan->greeted, identity, sizeof(void *), NULL);

	if (*first) {
		end(node, NODE_REPEATED, "it is the same host as %s.", (*first)->name);
		return;
	}
	*first = node;
	node->said.size = 0;
	enter(node, NODE_GREETED);
	ping(node);
}

static void offer_binary(struct node *node, const char *machine)
{
	struct utsname own;

	uname(&own);
	if (strcmp(machine, own.machine) == 0)
		enter(node, NODE_RECEIVING);
	else
		end(node, NODE_REFUSED,
		    "it is %.20s and lacks this release of Sidelight, and this binary is for %s.\nInstall Sidelight there.",
		    machine, own.machine);
}

static void take_message(struct node *node, const struct message *message)
{
	enum message_type type = message->type;
	bool at_work = node->state >= NODE_ATTACHING;

	if (type == MESSAGE_NO_AGENT && node->state == NODE_CALLED)
		offer_binary(node, message->data);
	else if (type == MESSAGE_HELLO && node->state < NODE_GREETED)
		take_hello(node, message->data);
	else if (type == MESSAGE_PONG && node->state == NODE_GREETED)
		take_pong(node, message->data);
	else if (type == MESSAGE_ATTACHED && node->state == NODE_ATTACHING)
		enter(node, NODE_TRACING);
	else if ((type == MESSAGE_FOUND || type == MESSAGE_TRACE) && at_work)
		node->plan->deliver(node->plan->context, node->index, message);
	else if (type == MESSAGE_DONE && at_work)
		end(node, NODE_DONE, "%s", "");
	else if (type == MESSAGE_NO_JOB || type == MESSAGE_REFUSED)
		end(node, type == MESSAGE_NO_JOB ? NODE_NO_JOB : NODE_REFUSED, "%.*s", REASON_LIMIT,
		    message->data);
	if (type == MESSAGE_TRACE)
		node->traced = clock_now();
}

/* The agent's own messages are passed on. Anything else matters only if the node fails. */
static void pass_on_notes(struct node *node)
{
	static const char prefix[] = "sidelight: ";
	char *line = buffer_text(&node->said);

	for (char *stop; (text_starts_with(line, prefix) || text_starts_with(line, "  ")) &&
			 (stop = strchr(line, '\n'));
	     line = stop + 1) {
		*stop = '\0';
		log_note("%s: %s", node->name, line + (*line == ' ' ? 0 : strlen(prefix)));
	}
	node->said.size = strlen(line);
	memmove(node->said.data, line, node->said.size);
}

static bool read_errors(struct node *node)
{
	struct buffer *said = &node->said;
	ssize_t got;

	if (said->size > SAID_LIMIT) {
		memmove(said->data, said->data + said->size - REASON_LIMIT, REASON_LIMIT);
		said->size = REASON_LIMIT;
	}
	got = read(node->errors, buffer_reserve(said, SAID_LIMIT), SAID_LIMIT);
	if (got == 0)
		close_once(&node->errors);
	if (got <= 0)
		return false;
	said->size += (size_t)got;
	if (node->state >= NODE_GREETED)
		pass_on_notes(node);
	return true;
}

static const char *last_words(struct node *node)
{
	char *text = buffer_text(&node->said), *stop = text + strlen(text);

	while (stop > text && strchr(" .\r\n", stop[-1]))
		*--stop = '\0';
	while (stop > text && stop[-1] != '\n')
		stop--;
	return *stop ? stop : "the connection closed without a word";
}

/* A node that says these is up. */
static bool is_refusal(const char *words)
{
	static const char *const refusals[] = {
		"denied", "Host key", "uthentication", "cannot run", "orbidden", "nauthorized",
	};

	for (size_t i = 0; i < ARRAY_SIZE(refusals); i++) {
		if (strstr(words, refusals[i]))
			return true;
	}
	return false;
}

static void take_closing(struct node *node)
{
	const char *words = last_words(node);

	end(node,
	    node->state > NODE_CALLED ? NODE_LOST
	    : is_refusal(words)	      ? NODE_REFUSED
				      : NODE_UNREACHABLE,
	    "%.*s.", REASON_LIMIT, words);
}

static bool has_binary_to_send(const struct node *node)
{
	return node->state == NODE_RECEIVING && node->binary_sent < node->plan->binary.size;
}

static void send_more(struct node *node)
{
	const struct own_binary *binary = &node->plan->binary;

	if (has_binary_to_send(node) && !node->channel.unsent.size) {
		size_t size = MIN(binary->size - node->binary_sent, BINARY_PIECE);

		buffer_add(&node->channel.unsent, binary->data + node->binary_sent, size);
		node->binary_sent += size;
		node->heard = clock_now();
	}
	channel_flush(&node->channel);
}

static void keep_time(struct node *node)
{
	int64_t now = clock_now();

	if (node->state == NODE_CALLED && now - node->entered > LOGIN_PATIENCE)
		end(node, NODE_SLOW, "it gave no answer in %s.",
		    format_duration(LOGIN_PATIENCE).text);
	else if (node->state == NODE_RECEIVING && now - node->heard > LOGIN_PATIENCE)
		end(node, NODE_SLOW, "it stopped taking the binary that was being sent.");
	else if ((node->state == NODE_GREETED || node->state == NODE_ATTACHING) &&
		 now - node->entered > ATTACH_PATIENCE)
		end(node, NODE_SLOW, "it had not attached after %s.",
		    format_duration(ATTACH_PATIENCE).text);
	else if (node->state >= NODE_GREETED && now - node->heard > SILENCE_PATIENCE)
		end(node, NODE_LOST, "nothing came from it for %s.",
		    format_duration(SILENCE_PATIENCE).text);
	else if (node->told_to_stop &&
		 now - MAX(node->told_to_stop, node->traced) > SILENCE_PATIENCE)
		end(node, NODE_SLOW, "it did not finish its trace.");
	else if (node->state > NODE_GREETED && now - node->pinged >= HEARTBEAT)
		ping(node);
}

void node_watch(const struct node *node, struct pollfd streams[NODE_STREAMS])
{
	bool sends = node->channel.unsent.size || has_binary_to_send(node);

	streams[STREAM_IN] = (struct pollfd){ node->channel.in, POLLIN };
	streams[STREAM_OUT] = (struct pollfd){ sends ? node->channel.out : -1, POLLOUT };
	streams[STREAM_ERRORS] = (struct pollfd){ node->errors, POLLIN };
}

void node_serve(struct node *node, const struct pollfd streams[NODE_STREAMS])
{
	struct message message;

	if (streams[STREAM_ERRORS].revents)
		read_errors(node);
	if (streams[STREAM_OUT].revents)
		send_more(node);
	if (streams[STREAM_IN].revents)
		channel_fill(&node->channel);
	while (channel_next(&node->channel, &message)) {
		node->heard = clock_now();
		if (!node_has_ended(node))
			take_message(node, &message);
	}
	if (node->state == NODE_WAITING || node_has_ended(node))
		return;
	/* ssh gives its reason after it has closed its output. */
	if (node->channel.in < 0 && (node->errors < 0 || node_reap(node, 0))) {
		for (int i = 0; i < SAID_LIMIT && read_errors(node); i++)
			continue;
		take_closing(node);
	} else {
		keep_time(node);
	}
}

void node_abandon(struct node *node)
{
	if (!node_has_ended(node))
		end(node, NODE_SLOW, "it had not finished when the wait was interrupted.");
}

void node_stop(struct node *node)
{
	if (node_has_ended(node) || node->told_to_stop)
		return;
	if (node->state < NODE_ATTACHING) {
		end(node, NODE_SLOW, "it had not answered when the capture ended.");
		return;
	}
	node->told_to_stop = clock_now();
	channel_send(&node->channel, MESSAGE_STOP, "", 0);
}
