#include "kernel/mailbox.h"

#include <signal.h>
#include <string.h>

void mailbox_init(struct mailbox *mailbox)
{
	*mailbox = (struct mailbox){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
}

void mailbox_destroy(struct mailbox *mailbox)
{
	vec_for_each(message, &mailbox->messages)
		free(*message);
	vec_free(&mailbox->messages);
}

void mailbox_send(struct mailbox *mailbox, void *message)
{
	pthread_mutex_lock(&mailbox->lock);
	*vec_add(&mailbox->messages) = message;
	pthread_cond_signal(&mailbox->filled);
	pthread_mutex_unlock(&mailbox->lock);
}

void mailbox_send_all(struct mailbox *mailbox, struct messages *messages)
{
	pthread_mutex_lock(&mailbox->lock);
	vec_for_each(message, messages)
		*vec_add(&mailbox->messages) = *message;
	pthread_cond_signal(&mailbox->filled);
	pthread_mutex_unlock(&mailbox->lock);
	vec_free(messages);
}

struct messages mailbox_take(struct mailbox *mailbox, bool wait)
{
	struct messages taken;

	pthread_mutex_lock(&mailbox->lock);
	while (wait && !mailbox->messages.count)
		pthread_cond_wait(&mailbox->filled, &mailbox->lock);
	taken = mailbox->messages;
	mailbox->messages = (struct messages){ 0 };
	pthread_mutex_unlock(&mailbox->lock);
	return taken;
}

int thread_start(pthread_t *thread, const char *name, size_t stack_size, void *(*run)(void *),
		 void *argument)
{
	pthread_attr_t attributes;
	sigset_t all, before;
	int rc;

	pthread_attr_init(&attributes);
	if (stack_size)
		pthread_attr_setstacksize(&attributes, stack_size);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	rc = pthread_create(thread, &attributes, run, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	if (rc == 0)
		pthread_setname_np(*thread, name);
	return -rc;
}
