#include "capture/process_table.h"

#include <errno.h>
#include <signal.h>

#include "capture/coverage.h"
#include "capture/mappings.h"
#include "capture/state.h"
#include "probes/prober.h"

void capture_ask_for_search(struct capture *capture)
{
	capture->processes.needs_search = true;
}

bool capture_search_is_due(const struct capture *capture)
{
	return capture->processes.needs_search;
}

void process_start(struct capture *capture, struct traced_process *process,
		   struct traced_process *parent, int64_t time)
{
	if (parent)
		prober_fork(capture->prober,
			    (struct probe_request){ process->image, time, REASON_FORK,
						    process->seccomp },
			    parent->image);
	for_each_hook(capture, process_started, process, parent);
}

void thread_restart(struct capture *capture, struct traced_thread *thread)
{
	thread->thread.index = capture->processes.next_thread++;
	thread->ended = false;
}

void process_mark(struct capture *capture, const struct traced_process *process,
		  enum process_trait trait)
{
	if (capture->prober && !process->ended)
		prober_mark(capture->prober, process->image, trait);
}

void process_steer(struct capture *capture, const struct traced_process *process,
		   enum source_id source, enum probe_group group, enum probe_wish wish)
{
	if (!process->ended)
		prober_steer(capture->prober, process->image, source, group, wish);
}

void process_note_pause(struct capture *capture, struct traced_process *process,
			enum source_id source, int64_t time)
{
	for_each_hook(capture, paused, process, source, time);
}

void process_ask_for_stacks(struct capture *capture, struct traced_process *process)
{
	for_each_hook(capture, stacks_wanted, process);
}

void thread_end(struct capture *capture, struct traced_thread *thread, int64_t time)
{
	if (thread->ended)
		return;
	for_each_hook(capture, thread_ended, thread, time);
	thread->ended = true;
}

void process_lose_leader(struct capture *capture, struct traced_process *process)
{
	if (!process->leaderless)
		process_mark(capture, process, TRAIT_LEADERLESS);
	process->leaderless = true;
}

void process_end(struct capture *capture, struct traced_process *process, int64_t time)
{
	struct traced_thread *thread;

	if (process->ended)
		return;
	map_for_each(thread, &process->threads)
		thread_end(capture, thread, time);
	for_each_hook(capture, process_ended, process, time);
	process->ended = true;
	process->end = time;
	capture->processes.live--;
	coverage_end_process(capture, process);
	mappings_end_process(capture, process);
	if (capture->prober)
		prober_release(capture->prober, process->image);
	else
		process->released = true;
}

/* One whose exit was lost, or that a straggling record brought back after it had been freed. */
static bool has_vanished(const struct traced_process *process)
{
	return process->missed_at ||
	       (!process->announced && kill(process->process.pid, 0) < 0 && errno == ESRCH);
}

static void reap_threads(struct traced_process *process)
{
	struct traced_thread *thread;

	map_for_each(thread, &process->threads) {
		if (thread->ended && thread != process->main_thread)
			map_remove(&process->threads, thread);
	}
}

void processes_reap(struct capture *capture, bool all)
{
	struct traced_process *process;

	capture->processes.last_thread = NULL;
	map_for_each(process, &capture->processes.by_image) {
		/* Other threads' last records can trail the one that ended the process. */
		if (all || (process->released && process->lingered)) {
			process_drop_mappings(process);
			map_clear(&process->threads);
			identity_free(&process->identity);
			free((char *)process->process.job);
			map_remove(&capture->processes.by_image, process);
			continue;
		}
		process->lingered = process->ended;
		if (!process->ended)
			reap_threads(process);
		if (has_vanished(process))
			process_end(capture, process, capture_now(capture));
	}
}
