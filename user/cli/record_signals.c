#include "cli/record_signals.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "kernel/mailbox.h"

/*
 * Time is counted in ticks, so that a tracer that was stopped for a while is not taken for stuck.
 */
#define TICK (100 * NS_PER_MS)
#define STUCK_AFTER_TICKS 35
#define WORK_IN_A_TICK (3 * NS_PER_MS)
#define LAST_MESSAGE_PATIENCE (200 * NS_PER_MS)

/* The terminal's own two, and the one by which the kernel tells of a writer to a probed file. */
static const int left_alone[] = { SIGTTIN, SIGTTOU, SIGURG };
static const int harmless[] = { SIGCHLD, SIGCONT, SIGTSTP, SIGWINCH, SIGPIPE, SIGXFSZ };

#define PROBABLY_STUCK "a file system or the terminal is probably stuck."
static const char *const stuck_in[] = {
	[STAGE_STARTING] = PROBABLY_STUCK "\nNothing was recorded.",
	[STAGE_RECORDING] = PROBABLY_STUCK "\nThe trace lacks its end.",
	[STAGE_FINISHING] = PROBABLY_STUCK "\nThe trace lacks its end.",
	[STAGE_FINISHED] = ("a library's file system is stuck, or the kernel is slow to detach.\n"
			    "This does not affect the trace, and the kernel removes the probes."),
};

static bool is_harmless(int signal)
{
	for (size_t i = 0; i < ARRAY_SIZE(harmless); i++) {
		if (harmless[i] == signal)
			return true;
	}
	return false;
}

/* Not one from the terminal or to the whole process group: the command has that already. */
static bool is_for_command(const struct signal_relay *relay, const siginfo_t *info)
{
	if (info->si_code != SI_USER && info->si_code != SI_QUEUE && info->si_code != SI_TKILL)
		return info->si_signo == SIGHUP && getsid(0) == getpid();
	if (info->si_pid == relay->launch->pid || info->si_pid == getpid() ||
	    (info->si_signo == SIGCONT && !relay->passed_a_stop))
		return false;
	return !relay->capture ||
	       !capture_command_got_signal(relay->capture, info->si_signo, info->si_pid);
}

static void forward(struct signal_relay *relay, const siginfo_t *info)
{
	if (info->si_signo == SIGCHLD || !is_for_command(relay, info))
		return;
	if (info->si_code == SI_QUEUE)
		sigqueue(relay->launch->pid, info->si_signo, info->si_value);
	else
		kill(relay->launch->pid, info->si_signo);
	if (info->si_signo == SIGTSTP || info->si_signo == SIGCONT)
		relay->passed_a_stop = info->si_signo == SIGTSTP;
}

/* As if the signal had never been taken, so that a shell sees what it expects. */
static void suspend(void)
{
	sigset_t stop;

	sigemptyset(&stop);
	sigaddset(&stop, SIGTSTP);
	raise(SIGTSTP);
	pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
	pthread_sigmask(SIG_BLOCK, &stop, NULL);
}

static void take(struct signal_relay *relay, const siginfo_t *info)
{
	pthread_mutex_lock(&relay->lock);
	if (!relay->launch->pid)
		relay->must_end |= !is_harmless(info->si_signo);
	else if (launch_ended(relay->launch))
		relay->must_end = true;
	else
		forward(relay, info);
	pthread_cond_signal(&relay->changed);
	pthread_mutex_unlock(&relay->lock);
	if (info->si_signo == SIGTSTP)
		suspend();
}

static void *say_why(void *argument)
{
	const struct signal_relay *relay = argument;

	log_warning("giving up after %s without progress: %s",
		    format_duration(STUCK_AFTER_TICKS * TICK).text, stuck_in[relay->stage]);
	return NULL;
}

/* It may be stderr that is stuck. */
static _Noreturn void give_up(struct signal_relay *relay)
{
	struct timespec deadline = to_timespec(clock_now() + LAST_MESSAGE_PATIENCE);
	pthread_t speaker;

	if (thread_start(&speaker, "sl-message", 0, say_why, relay) == 0)
		pthread_clockjoin_np(speaker, NULL, CLOCK_MONOTONIC, &deadline);
	_exit(relay->launch->pid ? relay->launch->status : relay->status);
}

/* Until the capture is told to stop, its threads work on whatever becomes of the main one. */
static int64_t work_done(const struct signal_relay *relay)
{
	clockid_t clock = CLOCK_PROCESS_CPUTIME_ID;

	if (relay->stage < STAGE_FINISHING)
		pthread_getcpuclockid(relay->main_thread, &clock);
	return clock_read(clock);
}

static void *run(void *argument)
{
	struct signal_relay *relay = argument;
	int64_t next_tick = 0, worked = 0;
	int idle_ticks = 0;
	siginfo_t info;

	while (!relay->leaving) {
		struct timespec wait = to_timespec(MAX(next_tick - clock_now(), 0));
		int64_t before = worked;
		bool ending;

		if (sigtimedwait(&relay->taken, &info, &wait) > 0)
			take(relay, &info);
		if (clock_now() < next_tick)
			continue;
		next_tick = clock_now() + TICK;
		worked = work_done(relay);
		ending =
			relay->must_end || (!relay->launch->pid && relay->stage >= STAGE_FINISHING);
		if (atomic_exchange(&relay->progressed, false) ||
		    worked - before > WORK_IN_A_TICK || !ending)
			idle_ticks = 0;
		else if (++idle_ticks == STUCK_AFTER_TICKS)
			give_up(relay);
	}
	return NULL;
}

int relay_start(struct signal_relay *relay, struct launch *launch, struct error *err)
{
	struct sigaction before;
	int rc;

	*relay = (struct signal_relay){ launch, .main_thread = pthread_self(),
					.status = STATUS_FAILED, .lock = PTHREAD_MUTEX_INITIALIZER,
					.changed = PTHREAD_COND_INITIALIZER };
	sigfillset(&relay->taken);
	for (size_t i = 0; i < ARRAY_SIZE(left_alone); i++)
		sigdelset(&relay->taken, left_alone[i]);
	/* Under nohup a hang-up is to be ignored. */
	if (sigaction(SIGHUP, NULL, &before) == 0 && before.sa_handler == SIG_IGN)
		sigdelset(&relay->taken, SIGHUP);
	sigprocmask(SIG_BLOCK, &relay->taken, NULL);
	signal(SIGCHLD, SIG_DFL);
	rc = thread_start(&relay->thread, "sl-signals", 0, run, relay);
	relay->running = rc == 0;
	return rc < 0 ? error_set_errno(err, -rc, "cannot start a thread") : 0;
}

void relay_consult(struct signal_relay *relay, struct capture *capture)
{
	pthread_mutex_lock(&relay->lock);
	relay->capture = capture;
	pthread_mutex_unlock(&relay->lock);
}

bool relay_await_end(struct signal_relay *relay, int64_t timeout)
{
	struct timespec deadline = to_timespec(clock_now() + timeout);
	bool must_end;

	pthread_mutex_lock(&relay->lock);
	/* The command may have ended before its SIGCHLD could be taken. */
	relay->must_end |= relay->launch->pid && launch_ended(relay->launch);
	while (!relay->must_end && pthread_cond_clockwait(&relay->changed, &relay->lock,
							  CLOCK_MONOTONIC, &deadline) == 0)
		continue;
	must_end = relay->must_end;
	pthread_mutex_unlock(&relay->lock);
	return must_end;
}

void relay_note_progress(void *relay)
{
	((struct signal_relay *)relay)->progressed = true;
}

void relay_stop(struct signal_relay *relay)
{
	if (!relay->running)
		return;
	relay->leaving = true;
	pthread_kill(relay->thread, SIGCHLD);
	pthread_join(relay->thread, NULL);
	relay->running = false;
}
