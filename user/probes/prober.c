#include "probes/prober.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "probes/probes.h"

enum command_kind {
	DO_PREDICT,
	DO_MAP,
	DO_FORK,
	DO_MARK,
	DO_STEER,
	DO_LEAVE_OUT,
	DO_REVIEW,
	DO_RELEASE,
	DO_STOP,
};

struct command {
	enum command_kind kind;
	struct probe_request request;
	uint64_t parent;
	struct binary *binary; /* a reference */
	enum source_id source;
	enum probe_group group;
	enum probe_wish wish;
	enum process_trait trait;
	struct map oldest_calls;
};

struct prober {
	struct probes probes;
	struct mailbox commands;
	pthread_t thread;
	bool running, gathering;
	struct messages gathered;
	atomic_bool review_waits;

	pthread_mutex_t lock;
	pthread_cond_t progressed;
	uint64_t asked, done;
};

static void run_command(struct prober *prober, struct command *command)
{
	switch (command->kind) {
	case DO_PREDICT:
		probes_predict(&prober->probes, command->binary);
		break;
	case DO_MAP:
		probes_map(&prober->probes, &command->request, command->binary);
		break;
	case DO_FORK:
		probes_fork(&prober->probes, &command->request, command->parent);
		break;
	case DO_MARK:
		probes_mark(&prober->probes, command->request.image, command->trait);
		break;
	case DO_STEER:
		probes_steer(&prober->probes, command->request.image, command->source,
			     command->group, command->wish);
		break;
	case DO_LEAVE_OUT:
		probes_leave_out(&prober->probes, command->source, command->wish == WISH_PAUSED);
		break;
	case DO_REVIEW:
		probes_review(&prober->probes, command->request.time, &command->oldest_calls);
		prober->review_waits = false;
		break;
	case DO_RELEASE:
		probes_release(&prober->probes, command->request.image);
		break;
	case DO_STOP:
		probes_release_all(&prober->probes);
		break;
	}
}

/* A process that has already ended, as most do between fork and exec, is not worth probing. */
static void mark_the_ended(struct messages *commands)
{
	struct map ended = { 0 };

	for (size_t i = commands->count; i-- > 0;) {
		struct command *command = commands->items[i];

		if (command->kind == DO_RELEASE)
			map_obtain_id(&ended, command->request.image, 0, NULL);
		command->request.ended = map_find_id(&ended, command->request.image) != NULL;
	}
	map_clear(&ended);
}

static void run_commands(struct prober *prober, const struct messages *commands, bool endings)
{
	for (size_t i = 0; i < commands->count; i++) {
		struct command *command = commands->items[i];

		if ((command->kind == DO_RELEASE || command->kind == DO_STOP) == endings)
			run_command(prober, command);
	}
	probes_apply(&prober->probes);
}

static void *work(void *argument)
{
	struct prober *prober = argument;
	bool stop = false;

	while (!stop) {
		struct messages commands = mailbox_take(&prober->commands, true);

		mark_the_ended(&commands);
		/* Endings come last, so that a brief process still hears that it went unprobed. */
		run_commands(prober, &commands, false);
		run_commands(prober, &commands, true);
		for (size_t i = 0; i < commands.count; i++) {
			struct command *command = commands.items[i];

			stop |= command->kind == DO_STOP;
			binary_put(command->binary);
			map_clear(&command->oldest_calls);
			free(command);
		}
		pthread_mutex_lock(&prober->lock);
		prober->done += commands.count;
		pthread_cond_broadcast(&prober->progressed);
		pthread_mutex_unlock(&prober->lock);
		vec_free(&commands);
	}
	return NULL;
}

int prober_start(struct prober **started, const struct prober_setup *setup)
{
	struct prober *prober = *started = xcalloc(1, sizeof(*prober));
	int rc;

	pthread_mutex_init(&prober->lock, NULL);
	pthread_cond_init(&prober->progressed, NULL);
	mailbox_init(&prober->commands);
	rc = probes_init(&prober->probes, setup);
	if (rc == 0)
		rc = thread_start(&prober->thread, "sl-probe", 0, work, prober);
	prober->running = rc == 0;
	return rc;
}

static void ask(struct prober *prober, struct command command)
{
	pthread_mutex_lock(&prober->lock);
	prober->asked++;
	*vec_add(&prober->gathered) = xmemdup(&command, sizeof(command));
	if (!prober->gathering)
		mailbox_send_all(&prober->commands, &prober->gathered);
	pthread_mutex_unlock(&prober->lock);
}

void prober_gather(struct prober *prober, bool gathering)
{
	if (!prober)
		return;
	pthread_mutex_lock(&prober->lock);
	prober->gathering = gathering;
	mailbox_send_all(&prober->commands, &prober->gathered);
	pthread_mutex_unlock(&prober->lock);
}

void prober_predict(struct prober *prober, struct binary *binary)
{
	ask(prober, (struct command){ DO_PREDICT, .binary = binary_get(binary) });
}

void prober_map(struct prober *prober, struct probe_request request, struct binary *binary)
{
	ask(prober, (struct command){ DO_MAP, request, .binary = binary_get(binary) });
}

void prober_fork(struct prober *prober, struct probe_request child, uint64_t parent_image)
{
	ask(prober, (struct command){ DO_FORK, child, parent_image });
}

void prober_mark(struct prober *prober, uint64_t image, enum process_trait trait)
{
	ask(prober, (struct command){ DO_MARK, { image }, .trait = trait });
}

void prober_steer(struct prober *prober, uint64_t image, enum source_id source,
		  enum probe_group group, enum probe_wish wish)
{
	ask(prober, (struct command){
			    DO_STEER, { image }, .source = source, .group = group, .wish = wish });
}

void prober_leave_out(struct prober *prober, enum source_id source, bool left_out)
{
	ask(prober, (struct command){ DO_LEAVE_OUT, .source = source,
				      .wish = left_out ? WISH_PAUSED : WISH_LIVE });
}

void prober_review(struct prober *prober, int64_t now, struct map *oldest_calls)
{
	if (atomic_exchange(&prober->review_waits, true))
		map_clear(oldest_calls);
	else
		ask(prober,
		    (struct command){ DO_REVIEW, { .time = now }, .oldest_calls = *oldest_calls });
}

void prober_release(struct prober *prober, uint64_t image)
{
	ask(prober, (struct command){ DO_RELEASE, { image } });
}

bool prober_settle(struct prober *prober, int64_t timeout)
{
	struct timespec deadline = to_timespec(clock_now() + timeout);
	uint64_t asked;
	bool settled;

	pthread_mutex_lock(&prober->lock);
	asked = prober->asked;
	while (prober->done < asked && pthread_cond_clockwait(&prober->progressed, &prober->lock,
							      CLOCK_MONOTONIC, &deadline) == 0)
		continue;
	settled = prober->done >= asked;
	pthread_mutex_unlock(&prober->lock);
	return settled;
}

void prober_give_up(struct prober *prober)
{
	prober->probes.given_up = true;
}

bool prober_stop(struct prober *prober, int64_t timeout)
{
	struct timespec deadline = to_timespec(clock_now() + timeout);

	if (!prober || !prober->running)
		return true;
	prober->probes.given_up = true;
	if (!atomic_exchange(&prober->probes.unheard, true))
		ask(prober, (struct command){ DO_STOP });
	prober->running =
		pthread_clockjoin_np(prober->thread, NULL, CLOCK_MONOTONIC, &deadline) != 0;
	return !prober->running;
}

void prober_free(struct prober *prober)
{
	if (!prober)
		return;
	while (!prober_stop(prober, NS_PER_S))
		continue;
	probes_free(&prober->probes);
	mailbox_destroy(&prober->commands);
	free(prober);
}

const struct call_plan *prober_plan(const struct prober *prober, uint32_t spec)
{
	return spec < CALL_SPECS ? prober->probes.planner.by_spec[spec] : NULL;
}
