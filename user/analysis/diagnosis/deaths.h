/* How the processes of a job ended, for the rules crash, oom and hang. Texts belong to the report.
 */
#pragma once

#include "analysis/diagnosis/context.h"

#define SIGNAL_BIT(number) (UINT64_C(1) << (number))
/* Linux's SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV and SIGSYS. */
#define FAULT_SIGNALS                                                                              \
	(SIGNAL_BIT(4) | SIGNAL_BIT(5) | SIGNAL_BIT(6) | SIGNAL_BIT(7) | SIGNAL_BIT(8) |           \
	 SIGNAL_BIT(11) | SIGNAL_BIT(31))
/* SIGHUP, SIGINT and SIGTERM. */
#define REQUEST_SIGNALS (SIGNAL_BIT(1) | SIGNAL_BIT(2) | SIGNAL_BIT(15))
#define SIGNAL_HANG_UP 1
#define SIGNAL_ABORT 6
#define SIGNAL_KILL 9

/*
 * A rank that raises an exception can take longer to exit than the ranks that lose it, and another
 * host's clock can be ahead. So a death that looks like a consequence counts as this much later.
 */
#define CONSEQUENCE_DELAY (5 * NS_PER_S)

struct death {
	const struct job_process *process;
	const struct event *event;     /* the signal that led to it, or its exit */
	const struct event *exception; /* or NULL */
	int64_t signal, time, order;
	bool is_first; /* nothing that went unseen can have come before it */
};

static inline bool is_among(uint64_t signals, int64_t number)
{
	return number > 0 && number < 64 && (signals & SIGNAL_BIT(number));
}

/* deaths.c */
/* `exception` may be NULL. */
bool has_lost_peer(const struct event *exception);
bool is_ancestor(const struct job_process *process, int64_t pid);
/* Its process is NULL if none has died in a way that matters. */
struct death first_death(const struct diagnosis_context *context);
/* The rank whose wait was the first to end by a time-out, if nothing had failed before; or NULL. */
const struct job_process *find_time_out(const struct diagnosis_context *context, int64_t *waited);
/* How the other ranks ended. `first` may be NULL. */
void add_consequences(const struct diagnosis_context *context, struct finding *finding,
		      const struct job_process *first);
const char *say_exit(struct report *report, const struct job_process *process); /* "got SIGKILL" */

/* exception_text.c */
/* The one in which the trouble began: a cause, or one that was passed on. */
const struct event *exception_origin(const exception_chain *chain);
/* "KeyError: 'x' in lookup (data.py:5)", and what led to it. */
const char *say_exceptions(struct report *report, const exception_chain *chain);
void add_exception_facts(struct report *report, struct finding *finding,
			 const exception_chain *chain);

/* resources.c */
/* Gives a death the cause, sentence and advice of the resource that ran out just before, if one
 * did. */
void blame_resource(const struct diagnosis_context *context, struct finding *finding,
		    const struct death *death);
/* The same for a rank that got stuck just after it, or one of its workers, had run out. */
void blame_resource_for_hang(const struct diagnosis_context *context, struct finding *finding,
			     const struct rank_state *rank);
const char *say_mount(struct report *report,
		      const struct event *event); /* " on /data (nfs4)", or "" */

/* signals.c */
struct signal_path {
	const struct job_process *first; /* to get one: the victim, or who passed it on */
	const struct event *signal;	 /* that it got */
	const char *text;		 /* "from bash (pid 7), through python (pid 9)" */
	bool is_orderly;		 /* a process of the job sent it when the work was done */
	bool is_hang_up;		 /* of a terminal */
};

struct signal_path follow_signal(struct report *report, const struct death *death);
bool left_in_shutdown(const struct death *death);
