/* A queue of pointers between threads. Whoever takes a message owns it. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/memory.h"

struct messages {
	void **items;
	size_t count, capacity;
};

struct mailbox {
	pthread_mutex_t lock;
	pthread_cond_t filled;
	struct messages messages;
};

void mailbox_init(struct mailbox *mailbox);
void mailbox_destroy(struct mailbox *mailbox);
void mailbox_send(struct mailbox *mailbox, void *message);
/* Sends them at once, and leaves the list empty. */
void mailbox_send_all(struct mailbox *mailbox, struct messages *messages);

/* Everything sent so far, in order; the caller frees the list with vec_free(). */
struct messages mailbox_take(struct mailbox *mailbox, bool wait);

/* Starts a thread that takes no signals and has a name. A `stack_size` of 0 is the default. */
int thread_start(pthread_t *thread, const char *name, size_t stack_size, void *(*run)(void *),
		 void *argument);
