#include "import/read_ahead.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/memory.h"

#define PIECES 4
#define PIECE_BYTES (256 << 10)

struct read_ahead {
	gzFile file;
	pthread_t thread;
	bool has_thread;
	atomic_bool is_stopped;
	sem_t empty, full;
	size_t filled, taken;
	struct piece {
		int size;
		uint8_t bytes[PIECE_BYTES];
	} pieces[PIECES];
};

static void await(sem_t *semaphore)
{
	while (sem_wait(semaphore) < 0)
		;
}

static bool fill(struct read_ahead *ahead)
{
	struct piece *piece = &ahead->pieces[ahead->filled++ % PIECES];
	int size = piece->size = gzread(ahead->file, piece->bytes, PIECE_BYTES);

	sem_post(&ahead->full);
	return size > 0;
}

static void *run(void *context)
{
	struct read_ahead *ahead = context;

	do
		await(&ahead->empty);
	while (!ahead->is_stopped && fill(ahead));
	return NULL;
}

struct read_ahead *read_ahead_new(gzFile file)
{
	struct read_ahead *ahead = xcalloc(1, sizeof(*ahead));

	ahead->file = file;
	/* One piece is the caller's. */
	sem_init(&ahead->empty, 0, PIECES - 1);
	sem_init(&ahead->full, 0, 0);
	ahead->has_thread = pthread_create(&ahead->thread, NULL, run, ahead) == 0;
	return ahead;
}

int read_ahead_next(struct read_ahead *ahead, const uint8_t **piece)
{
	const struct piece *next = &ahead->pieces[ahead->taken++ % PIECES];

	if (ahead->has_thread)
		sem_post(&ahead->empty);
	else
		fill(ahead);
	await(&ahead->full);
	*piece = next->bytes;
	return next->size;
}

void read_ahead_free(struct read_ahead *ahead)
{
	ahead->is_stopped = true;
	sem_post(&ahead->empty);
	if (ahead->has_thread)
		pthread_join(ahead->thread, NULL);
	sem_destroy(&ahead->empty);
	sem_destroy(&ahead->full);
	free(ahead);
}
