#include "target/procfs.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "target/memory.h"

/* As numbered in proc(5). */
enum {
	PPID = 4,
	MINOR_FAULTS = 10,
	MAJOR_FAULTS = 12,
	THREADS = 20,
	START_TIME = 22,
	RESIDENT = 24,
	STACK_START = 28,
	EXIT_CODE = 52
};

static bool parse_stat(char *text, struct task_stat *stat)
{
	char *name = strchr(text, '('), *at = strrchr(text, ')');
	uint64_t fields[EXIT_CODE + 1] = { 0 };

	if (!name || !at || strlen(at) < 4)
		return false;
	*at = '\0';
	*stat = (struct task_stat){ .state = at[2] };
	text_copy(stat->comm, sizeof(stat->comm), name + 1);
	at += 3;
	for (int field = PPID; field <= EXIT_CODE; field++)
		fields[field] = strtoull(at, &at, 10);
	stat->ppid = (pid_t)fields[PPID];
	stat->minor_faults = fields[MINOR_FAULTS];
	stat->major_faults = fields[MAJOR_FAULTS];
	stat->threads = fields[THREADS];
	stat->resident_pages = fields[RESIDENT];
	stat->start_time = fields[START_TIME] * (uint64_t)(NS_PER_S / sysconf(_SC_CLK_TCK));
	stat->stack_start = fields[STACK_START];
	stat->exit_status = (int)fields[EXIT_CODE];
	return true;
}

bool task_stat_read(pid_t pid, pid_t tid, struct task_stat *stat)
{
	struct buffer text = { 0 };
	int rc = tid ? read_small_file(&text, 2048, "/proc/%d/task/%d/stat", pid, tid)
		     : read_small_file(&text, 2048, "/proc/%d/stat", pid);
	bool found = rc == 0 && parse_stat(buffer_text(&text), stat);

	buffer_free(&text);
	return found;
}

uint64_t labelled_number(const char *text, const char *label)
{
	const char *at = strstr(text, label);

	return at ? strtoull(at + strlen(label), NULL, 10) : NOT_SHOWN;
}

void each_numbered(const char *directory, void (*visit)(void *context, pid_t id), void *context)
{
	DIR *list = opendir(directory);
	const struct dirent *entry;
	int64_t id;

	while (list && (entry = readdir(list))) {
		if (parse_integer(entry->d_name, 0, INT32_MAX, &id))
			visit(context, (pid_t)id);
	}
	if (list)
		closedir(list);
}

uint64_t network_namespace_of(pid_t pid)
{
	struct stat status;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/ns/net", pid);
	return stat(path, &status) == 0 ? status.st_ino : 0;
}

static bool is_living(pid_t tid)
{
	struct task_stat stat;

	return task_stat_read(tid, tid, &stat) && stat.state != 'Z' && stat.state != 'X';
}

static void keep_first_living(void *context, pid_t tid)
{
	pid_t *found = context;

	if (!*found && is_living(tid))
		*found = tid;
}

pid_t living_thread(pid_t pid)
{
	char threads[32];
	pid_t found = 0;

	snprintf(threads, sizeof(threads), "/proc/%d/task", pid);
	if (!is_living(pid))
		each_numbered(threads, keep_first_living, &found);
	return found ? found : pid;
}
