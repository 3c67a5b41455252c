/* Known system calls, scheduling and deaths. The first argument names the scene. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "workload.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

/* Writes 1 to 50 bytes to a file, reads 777 back, and fails to open another. */
static void files(char **arguments)
{
	static char bytes[1024];
	int file = open(arguments[0], O_RDWR | O_CREAT, 0600);

	REQUIRE(file >= 0);
	for (long size = 1; size <= 50; size++)
		REQUIRE(write(file, bytes, size) == size);
	REQUIRE(pread(file, bytes, 777, 0) == 777);
	REQUIRE(pread(file, bytes, 1000, 1200) == 75);
	close(file);
	/* The descriptor's number comes back as another file. */
	REQUIRE(open("/dev/zero", O_RDONLY) == file);
	REQUIRE(read(file, bytes, 999) == 999);
	REQUIRE(open(arguments[1], O_RDONLY) < 0);
}

/* Many calls that are nearly always too short to store, and one that never is. */
static void short_calls(char **arguments)
{
	int zero = open("/dev/zero", O_RDONLY);
	char bytes[3];

	for (long i = atol(arguments[0]); i > 0; i--) {
		syscall(SYS_getppid);
		REQUIRE(syscall(SYS_fchdir, -1) < 0);
		REQUIRE(readv(zero, &(struct iovec){ bytes, sizeof(bytes) }, 1) == sizeof(bytes));
	}
	clock_nanosleep(CLOCK_MONOTONIC, 0, &(struct timespec){ .tv_nsec = 20000000 }, NULL);
	for (int i = 0; i < 100; i++)
		REQUIRE(chdir("/") == 0);
	for (int i = 0; i < 100; i++)
		REQUIRE(fsync(-1) < 0);
	pause_at("done");
}

static long involuntary_switches(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nivcsw;
}

/* Spins on one CPU, under the given name, until it has been preempted 20 times. */
static void spin(char **arguments)
{
	cpu_set_t cpus;
	long before;

	CPU_ZERO(&cpus);
	CPU_SET(atoi(arguments[1]), &cpus);
	REQUIRE(sched_setaffinity(0, sizeof(cpus), &cpus) == 0);
	prctl(PR_SET_NAME, arguments[0]);
	pause_at("ready");
	for (before = involuntary_switches(); involuntary_switches() < before + 20;)
		;
	announce("preempted");
	while (poll(&(struct pollfd){ .events = POLLIN }, 1, 0) == 0)
		;
}

static void segfault(char **arguments)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	*(volatile char *)strtoul(arguments[0], NULL, 0) = 1;
}

static void eat_memory(char **arguments)
{
	size_t bytes = atol(arguments[0]);
	char *memory =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(memory != MAP_FAILED);
	announce("eating");
	memset(memory, 1, bytes);
}

/* Prints "signal N" for each SIGINT, SIGTERM, SIGHUP and SIGUSR1. Ends on SIGUSR2 with status 7. */
static void count_signals(char **arguments)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2 };
	sigset_t signals;
	int number;

	sigemptyset(&signals);
	for (size_t i = 0; i < COUNT(numbers); i++)
		sigaddset(&signals, numbers[i]);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	announce("ready");
	while (sigwait(&signals, &number) == 0 && number != SIGUSR2) {
		printf("signal %d\n", number);
		fflush(stdout);
	}
	exit(7);
}

/* Runs a command that may not call bpf(), as a container runtime's default profile does. */
static void run_without(unsigned call, char **arguments)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		      &(struct sock_fprog){ COUNT(filter), filter }) == 0);
	REQUIRE(execv(arguments[0], arguments) == 0);
}

static void without_bpf(char **arguments)
{
	run_without(SYS_bpf, arguments);
}

static void without_memory_reads(char **arguments)
{
	run_without(SYS_process_vm_readv, arguments);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(char **arguments);
	} scenes[] = {
		{ "files", files },
		{ "short-calls", short_calls },
		{ "spin", spin },
		{ "segfault", segfault },
		{ "eat-memory", eat_memory },
		{ "count-signals", count_signals },
		{ "without-bpf", without_bpf },
		{ "without-memory-reads", without_memory_reads },
	};

	for (size_t i = 0; argc > 1 && i < COUNT(scenes); i++) {
		if (strcmp(argv[1], scenes[i].name) == 0) {
			scenes[i].run(argv + 2);
			return 0;
		}
	}
	return 2;
}
