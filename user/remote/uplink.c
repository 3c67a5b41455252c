#include "remote/uplink.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define SILENCE_PATIENCE (10 * HEARTBEAT)
#define DETACH_PATIENCE (4 * NS_PER_S)
#define TICK_MS 200
#define TRACE_PIECE 65536
#define TRACE_PIPE_SIZE (1 << 20)

static void take_order(struct uplink *uplink, const struct message *message)
{
	int64_t *const numbers[] = { &uplink->clock_offset, &uplink->clock_bound };
	size_t count = 0;

	uplink->order = xmemdup(message->data, message->size + 1);
	for (char *word = uplink->order; word < uplink->order + message->size;
	     word += strlen(word) + 1, count++) {
		if (count < ARRAY_SIZE(numbers))
			*numbers[count] = strtoll(word, NULL, 10);
		else
			*vec_add(&uplink->words) = word;
	}
	*vec_add(&uplink->words) = NULL;
}

static void take_message(struct uplink *uplink, const struct message *message)
{
	if (message->type == MESSAGE_PING && uplink->channel.unsent.size < MESSAGE_LIMIT)
		channel_printf(&uplink->channel, MESSAGE_PONG, "%.32s %" PRId64, message->data,
			       clock_read(CLOCK_REALTIME));
	else if (message->type == MESSAGE_START && !uplink->order)
		take_order(uplink, message);
	else if (message->type == MESSAGE_DETAIL)
		uplink->detail = (int)strtol(message->data, NULL, 10);
	else if (message->type == MESSAGE_STOP)
		uplink->must_stop = true;
	if (message->type != MESSAGE_PING)
		pthread_cond_broadcast(&uplink->changed);
}

static void send_trace(struct uplink *uplink)
{
	char piece[TRACE_PIECE];
	ssize_t got = read(uplink->unsent_trace, piece, sizeof(piece));

	if (got > 0)
		channel_send(&uplink->channel, MESSAGE_TRACE, piece, (size_t)got);
	if (got != 0)
		return;
	close_once(&uplink->unsent_trace);
	channel_printf(&uplink->channel, uplink->last_type, "%s", uplink->last_words);
}

/* With the lock, which it lets go while it waits. Returns whether the coordinator was heard. */
static bool exchange(struct uplink *uplink)
{
	struct channel *channel = &uplink->channel;
	struct pollfd streams[] = {
		{ channel->in, POLLIN },
		{ channel->unsent.size ? channel->out : -1, POLLOUT },
		{ channel->unsent.size ? -1 : uplink->unsent_trace, POLLIN },
	};
	struct message message;
	bool heard = false;

	pthread_mutex_unlock(&uplink->lock);
	poll(streams, ARRAY_SIZE(streams), TICK_MS);
	pthread_mutex_lock(&uplink->lock);
	channel_flush(channel);
	if (streams[0].revents)
		channel_fill(channel);
	for (; channel_next(channel, &message); heard = true)
		take_message(uplink, &message);
	if (streams[2].revents)
		send_trace(uplink);
	return heard;
}

/* The coordinator hangs up once it has the last message, so that is how every agent ends. */
static void *run(void *argument)
{
	struct uplink *uplink = argument;
	int64_t heard = clock_now();
	struct timespec deadline;

	pthread_mutex_lock(&uplink->lock);
	while (uplink->channel.in >= 0 && uplink->channel.out >= 0 &&
	       clock_now() - heard < SILENCE_PATIENCE) {
		if (exchange(uplink))
			heard = clock_now();
	}
	close_once(&uplink->unsent_trace);
	uplink->must_stop = true;
	pthread_cond_broadcast(&uplink->changed);

	deadline = to_timespec(clock_now() + DETACH_PATIENCE);
	while (!uplink->has_left) {
		/* The kernel removes whatever probes are left. */
		if (pthread_cond_clockwait(&uplink->changed, &uplink->lock, CLOCK_MONOTONIC,
					   &deadline) == ETIMEDOUT)
			_exit(EXIT_FAILURE);
	}
	pthread_mutex_unlock(&uplink->lock);
	return NULL;
}

/* Moves a standard stream out of the reach of the programs that a capture runs. */
static int take_stream(int stream)
{
	int fd = fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (null >= 0 && null != stream) {
		dup2(null, stream);
		close(null);
	}
	if (fd >= 0)
		fcntl(fd, F_SETFL, O_NONBLOCK);
	return fd;
}

int uplink_open(struct uplink *uplink, const char *identity, struct error *err)
{
	int trace[2], failure;

	*uplink = (struct uplink){ .detail = -1,
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .changed = PTHREAD_COND_INITIALIZER };
	signal(SIGPIPE, SIG_IGN);
	uplink->channel.in = take_stream(STDIN_FILENO);
	uplink->channel.out = take_stream(STDOUT_FILENO);
	if (pipe2(trace, O_CLOEXEC) != 0)
		return error_set_errno(err, errno, "cannot make a pipe");
	fcntl(trace[0], F_SETPIPE_SZ, TRACE_PIPE_SIZE);
	fcntl(trace[0], F_SETFL, O_NONBLOCK);
	uplink->unsent_trace = trace[0];
	uplink->trace = trace[1];
	channel_printf(&uplink->channel, MESSAGE_HELLO, "%s", identity);
	failure = pthread_create(&uplink->thread, NULL, run, uplink);
	if (failure)
		return error_set_errno(err, failure, "cannot start a thread");
	pthread_setname_np(uplink->thread, "sl-uplink");
	return 0;
}

bool uplink_await_order(struct uplink *uplink)
{
	bool has_order;

	pthread_mutex_lock(&uplink->lock);
	while (!uplink->order && !uplink->must_stop)
		pthread_cond_wait(&uplink->changed, &uplink->lock);
	has_order = uplink->order != NULL;
	pthread_mutex_unlock(&uplink->lock);
	return has_order;
}

bool uplink_await_stop(struct uplink *uplink, int64_t timeout)
{
	struct timespec deadline = to_timespec(clock_now() + timeout);
	bool must_stop;

	pthread_mutex_lock(&uplink->lock);
	if (!uplink->must_stop)
		pthread_cond_clockwait(&uplink->changed, &uplink->lock, CLOCK_MONOTONIC, &deadline);
	must_stop = uplink->must_stop;
	pthread_mutex_unlock(&uplink->lock);
	return must_stop;
}

void uplink_say(struct uplink *uplink, enum message_type type, const char *text)
{
	pthread_mutex_lock(&uplink->lock);
	channel_printf(&uplink->channel, type, "%s", text);
	pthread_mutex_unlock(&uplink->lock);
}

void uplink_finish(struct uplink *uplink, enum message_type type, const char *text)
{
	pthread_mutex_lock(&uplink->lock);
	if (!uplink->last_words) {
		uplink->last_type = type;
		uplink->last_words = xstrdup(text);
		close_once(&uplink->trace);
	}
	pthread_mutex_unlock(&uplink->lock);
}

void uplink_close(struct uplink *uplink)
{
	pthread_mutex_lock(&uplink->lock);
	uplink->has_left = true;
	pthread_cond_broadcast(&uplink->changed);
	pthread_mutex_unlock(&uplink->lock);
	pthread_join(uplink->thread, NULL);
	channel_close(&uplink->channel);
	vec_free(&uplink->words);
	free(uplink->order);
	free(uplink->last_words);
}
