#include "remote/child.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "remote/channel.h"

#define STREAMS 3
#define CANNOT_RUN 127

/* Which end of a stream's pipe the child gets. */
static int end_of_child(int stream)
{
	return stream != STDIN_FILENO;
}

static _Noreturn void become(const struct child_command *command, int pipes[STREAMS][2])
{
	setsid();
	signal(SIGPIPE, SIG_DFL);
	for (int stream = 0; stream < STREAMS; stream++)
		dup2(pipes[stream][end_of_child(stream)], stream);
	if (!command->uid ||
	    (setgroups(0, NULL) == 0 && setgid(command->gid) == 0 && setuid(command->uid) == 0)) {
		/* Only now, since a change of user clears it. */
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		execvp(command->program ? command->program : *command->argv, command->argv);
	}
	dprintf(STDERR_FILENO, "cannot run %s: %s\n", *command->argv,
		errno == ENOENT ? "command not found" : strerror(errno));
	_exit(CANNOT_RUN);
}

int child_start(struct child *child, const struct child_command *command, struct error *err)
{
	int pipes[STREAMS][2] = { { -1, -1 }, { -1, -1 }, { -1, -1 } }, failure = 0;
	int *const ends[STREAMS] = { &child->input, &child->output, &child->errors };

	for (int stream = 0; stream < STREAMS && !failure; stream++)
		failure = pipe2(pipes[stream], O_CLOEXEC) == 0 ? 0 : errno;
	child->pid = failure ? -1 : fork();
	if (child->pid == 0)
		become(command, pipes);
	if (child->pid < 0 && !failure)
		failure = errno;
	for (int stream = 0; stream < STREAMS; stream++) {
		close_once(&pipes[stream][end_of_child(stream)]);
		*ends[stream] = pipes[stream][!end_of_child(stream)];
		if (failure)
			close_once(ends[stream]);
		else
			fcntl(*ends[stream], F_SETFL, O_NONBLOCK);
	}
	return failure ? error_set_errno(err, failure, "cannot start %s", *command->argv) : 0;
}
