/* A process that has nothing to do with the job. It repeats one thing for so many seconds. */
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "workload.h"

static int to_echo[2], from_echo[2];

static void call_system(void)
{
	syscall(SYS_getppid);
}

/* There and back: two context switches. */
static void switch_context(void)
{
	char byte = 0;

	REQUIRE(write(to_echo[1], &byte, 1) == 1 && read(from_echo[0], &byte, 1) == 1);
}

static void run_program(void)
{
	pid_t child = fork();

	if (child == 0)
		_exit(execl("/bin/true", "true", NULL));
	REQUIRE(waitpid(child, NULL, 0) == child);
}

/* On the same CPU, so that no idle one has to be woken. */
static void start_echo(void)
{
	cpu_set_t one;
	char byte;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	REQUIRE(sched_setaffinity(0, sizeof(one), &one) == 0);
	REQUIRE(pipe(to_echo) == 0 && pipe(from_echo) == 0);
	if (fork() != 0)
		return;
	close(to_echo[1]);
	while (read(to_echo[0], &byte, 1) == 1 && write(from_echo[1], &byte, 1) == 1)
		;
	_exit(0);
}

int main(int argc, char **argv)
{
	void (*work)(void) = call_system;
	long long start, length;
	long count = 0;

	REQUIRE(argc == 3);
	length = (long long)(strtod(argv[2], NULL) * 1e9);
	if (strcmp(argv[1], "exec") == 0)
		work = run_program;
	if (strcmp(argv[1], "switch") == 0) {
		work = switch_context;
		start_echo();
	}
	pause_at("ready");
	for (start = now_ns(); now_ns() - start < length; count += 100) {
		for (int i = 0; i < 100; i++)
			work();
	}
	printf("made %ld in %lld\n", count, now_ns() - start);
	return 0;
}
