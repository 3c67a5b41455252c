#include "cli/agent_history.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/map.h"
#include "base/text.h"
#include "monitor/control.h"
#include "monitor/segments.h"
#include "target/memory.h"
#include "target/procfs.h"
#include "trace/reader.h"
#include "trace/writer.h"

#define HISTORY_SPAN (120 * NS_PER_S)
/* It is read again for each diagnosis. */
#define HISTORY_BYTES (4 << 20)
#define GENERATIONS 32

void align_info(struct aligned_info *aligned, const struct capture_info *info,
		const struct uplink *uplink)
{
	snprintf(aligned->offset, sizeof(aligned->offset), "%" PRId64, uplink->clock_offset);
	aligned->attributes = xcalloc(info->attribute_count + 1, sizeof(*aligned->attributes));
	for (uint32_t i = 0; i < info->attribute_count; i++)
		aligned->attributes[i] = info->attributes[i];
	aligned->attributes[info->attribute_count] =
		(struct attribute){ "clock_offset_ns", aligned->offset };
	aligned->info = *info;
	aligned->info.attributes = aligned->attributes;
	aligned->info.attribute_count++;
	aligned->info.wall_start -= uplink->clock_offset;
	aligned->info.clock_uncertainty = uplink->clock_bound;
}

struct search {
	pid_t pid;
	int directory;
	struct buffer text;
};

static void try_descriptor(void *context, pid_t number)
{
	struct search *search = context;
	struct stat status;
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", search->pid, number);
	if (search->directory >= 0 || (fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return;
	if (fstatat(fd, CONTROL_SOCKET, &status, AT_SYMLINK_NOFOLLOW) == 0)
		search->directory = fd;
	else
		close(fd);
}

/* Anyone can give a process a name, so it must be root's or our own user's too. */
static void try_process(void *context, pid_t pid)
{
	struct search *search = context;
	struct task_stat stat;
	const char *program;
	uint64_t user;
	char path[64];

	if (search->directory >= 0 || !task_stat_read(pid, 0, &stat) ||
	    !text_starts_with(stat.comm, "sidelight") ||
	    read_small_file(&search->text, 4096, "/proc/%d/status", pid) < 0)
		return;
	user = labelled_number(buffer_text(&search->text), "\nUid:");
	if ((user != 0 && user != getuid()) ||
	    target_read_file(&search->text, 4096, pid, "cmdline") < 0)
		return;
	program = buffer_text(&search->text);
	if (strlen(program) == search->text.size ||
	    strcmp(program + strlen(program) + 1, "monitor") != 0)
		return;
	search->pid = pid;
	snprintf(path, sizeof(path), "/proc/%d/fd", pid);
	each_numbered(path, try_descriptor, search);
}

/* Returns a file in memory, or -1. */
static int take_excerpt(void)
{
	struct search search = { .directory = -1 };
	struct excerpt excerpt;
	int fd;

	each_numbered("/proc", try_process, &search);
	buffer_free(&search.text);
	if (search.directory < 0)
		return -1;
	excerpt_choose(&excerpt, search.directory, HISTORY_SPAN, HISTORY_BYTES);
	fd = excerpt.bytes ? memfd_create("history", MFD_CLOEXEC) : -1;
	if (fd >= 0 && excerpt_write(&excerpt, fd) < 0)
		close_once(&fd);
	excerpt_free(&excerpt);
	close(search.directory);
	return fd;
}

/* The trace knows the parents of those that have ended, and /proc those above a launcher. */
static bool descends_from_root(const struct history_scope *scope, const struct map *parents,
			       pid_t pid)
{
	for (int generation = 0; pid > 0 && generation < GENERATIONS; generation++) {
		const pid_t *parent = map_find_id(parents, (uint64_t)pid);
		struct task_stat stat;

		for (size_t i = 0; i < scope->root_count; i++) {
			if (scope->roots[i] == pid)
				return true;
		}
		pid = parent ? *parent : task_stat_read(pid, 0, &stat) ? stat.ppid : 0;
	}
	return false;
}

static bool is_in_scope(const struct history_scope *scope, const struct map *parents,
			const struct process *process)
{
	const char *job =
		attribute_find(process->attributes, process->attribute_count, "SLURM_JOB_ID");

	if (scope->slurm_job && job && strcmp(job, scope->slurm_job) == 0)
		return true;
	return scope->root_count ? descends_from_root(scope, parents, process->pid)
				 : !scope->slurm_job;
}

/* Collects the indexes of the capture's processes that are in scope. */
static void choose_processes(struct trace_reader *reader, const struct capture_info *capture,
			     const struct history_scope *scope, struct map *chosen)
{
	struct map parents = { 0 };

	trace_reader_preload(reader);
	for (size_t i = 0; i < trace_reader_process_count(reader); i++) {
		const struct process *process = trace_reader_process(reader, i);

		*(pid_t *)map_obtain_id(&parents, (uint64_t)process->pid, sizeof(pid_t), NULL) =
			process->ppid;
	}
	for (size_t i = 0; i < trace_reader_process_count(reader); i++) {
		const struct process *process = trace_reader_process(reader, i);

		if (process->capture == capture && is_in_scope(scope, &parents, process))
			map_obtain_id(chosen, process->index, 0, NULL);
	}
	map_clear(&parents);
}

static void copy_capture(struct trace_reader *reader, const struct capture_status *capture,
			 const struct map *chosen, struct uplink *uplink)
{
	int64_t shift =
		capture->info->wall_start - trace_reader_capture(reader, 0)->info->wall_start;
	struct aligned_info aligned;
	struct trace_writer *writer;

	align_info(&aligned, capture->info, uplink);
	writer = trace_writer_new(uplink->trace, &aligned.info);
	trace_writer_flush(writer, capture->start - shift, NULL);
	for (const struct event *event; (event = trace_reader_next(reader));) {
		struct event copy = *event;

		copy.ts -= shift;
		if (event->capture == capture->info &&
		    (!event->thread || map_find_id(chosen, event->thread->process->index)))
			trace_writer_add(writer, &copy);
	}
	trace_writer_finish(writer, capture->end - shift, NULL);
	trace_writer_free(writer);
	free(aligned.attributes);
}

bool history_send(const struct history_scope *scope, struct uplink *uplink)
{
	struct trace_reader *reader = NULL;
	struct map chosen = { 0 };
	int fd = take_excerpt();
	char *path = xasprintf("/proc/self/fd/%d", fd);
	bool any = false;

	if (fd >= 0 && trace_reader_open(&reader, (const char *[]){ path }, 1, NULL) == 0 &&
	    trace_reader_capture_count(reader)) {
		const struct capture_status *latest =
			trace_reader_capture(reader, trace_reader_capture_count(reader) - 1);

		choose_processes(reader, latest->info, scope, &chosen);
		any = map_count(&chosen) > 0;
		if (any)
			copy_capture(reader, latest, &chosen, uplink);
	}
	map_clear(&chosen);
	trace_reader_close(reader);
	close_once(&fd);
	free(path);
	return any;
}
