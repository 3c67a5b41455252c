#include "remote/slurm.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "remote/channel.h"
#include "remote/child.h"

#define PATIENCE (20 * NS_PER_S)
#define READ_SIZE 4096
#define LISTS_JOBS "'squeue --me' lists your jobs."

/* Those that say which cluster to ask, and as whom. */
static bool is_kept(const char *variable)
{
	return text_starts_with(variable, "SLURM_CONF") ||
	       text_starts_with(variable, "SLURM_CLUSTERS=") ||
	       text_starts_with(variable, "SLURM_JWT=");
}

static void forget_own_job(void)
{
	struct map names = { 0 };
	const void *name;

	for (char **each = environ; *each; each++) {
		if ((text_starts_with(*each, "SLURM_") && !is_kept(*each)) ||
		    text_starts_with(*each, "SRUN_") || text_starts_with(*each, "SQUEUE_"))
			map_obtain(&names, *each, strcspn(*each, "="), 0, NULL);
	}
	map_for_each(name, &names)
		unsetenv(map_key(name));
	map_clear(&names);
}

/* Reads its output and its errors to their end. Returns its status, or -1 if it took too long. */
static int collect(const struct child *child, struct buffer said[2])
{
	struct pollfd streams[] = { { child->output, POLLIN }, { child->errors, POLLIN } };
	int64_t deadline = clock_now() + PATIENCE, left = PATIENCE;
	int status = -1;

	close(child->input);
	while ((streams[0].fd >= 0 || streams[1].fd >= 0) && (left = deadline - clock_now()) > 0) {
		poll(streams, ARRAY_SIZE(streams), (int)(left / NS_PER_MS));
		for (size_t i = 0; i < ARRAY_SIZE(streams); i++) {
			ssize_t got =
				read(streams[i].fd, buffer_reserve(&said[i], READ_SIZE), READ_SIZE);

			if (got > 0)
				said[i].size += (size_t)got;
			else if (got == 0)
				close_once(&streams[i].fd);
		}
	}
	if (left <= 0)
		kill(child->pid, SIGKILL);
	close_once(&streams[0].fd);
	close_once(&streams[1].fd);
	waitpid(child->pid, &status, 0);
	return left <= 0 ? -1 : status;
}

/* Each line is ID|STATE|NODES. */
static int take_answer(char *answer, const char *job, struct slurm_id *id, struct host_list *hosts,
		       struct error *err)
{
	char *line = strsep(&answer, "\n");
	const char *number = strsep(&line, "|"), *state = strsep(&line, "|");

	if (!line)
		return error_set(err, ESRCH, "Slurm has no running job %s.\n" LISTS_JOBS, job);
	if (answer && *answer)
		return error_set(
			err, EINVAL,
			"%s stands for several Slurm jobs.\nName one as squeue shows it, such as %s_0 or %s+0.",
			job, job, job);
	if (strcmp(state, "RUNNING") != 0)
		return error_set(err, ESRCH, "Slurm job %s is not running: it is %s.\n" LISTS_JOBS,
				 job, state);
	text_copy(id->text, sizeof(id->text), number);
	return host_list_add(hosts, line, err);
}

int slurm_find_job(const char *job, struct slurm_id *id, struct host_list *hosts, struct error *err)
{
	char *argv[] = { "squeue", "--noheader", "--format=%A|%T|%N", "--jobs", (char *)job, NULL };
	struct buffer said[2] = { 0 };
	struct child child;
	int rc, status;

	forget_own_job();
	rc = child_start(&child, &(struct child_command){ argv }, err);
	if (rc < 0)
		return rc;
	status = collect(&child, said);
	if (status == 0)
		rc = take_answer(buffer_text(&said[0]), job, id, hosts, err);
	else if (status < 0)
		rc = error_set(
			err, ETIMEDOUT,
			"squeue gave no answer in %s.\nWithout Slurm's controller, name the nodes with --hosts.",
			format_duration(PATIENCE).text);
	else
		rc = error_set(err, ESRCH, "cannot find Slurm job %s: %.*s\n" LISTS_JOBS, job,
			       (int)strcspn(buffer_text(&said[1]), "\n"), buffer_text(&said[1]));
	buffer_free(&said[0]);
	buffer_free(&said[1]);
	return rc;
}
