/*
 * Does what its argument says, three calls deep and without frame pointers. The middle frame uses
 * alloca(), which cannot be unwound from the stack pointer alone.
 */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "cuda_runtime.h"
#include "sim.h"
#include "workload.h"

#define KEPT __attribute__((noinline))
#define ALLOCATIONS 100

SIM_KERNEL(wait_kernel)

static volatile int sink;

static void run_kernel(uint64_t duration_ns)
{
	cudaLaunchKernel(wait_kernel, (dim3){ 1, 1, 1 }, (dim3){ 1, 1, 1 },
			 (void *[]){ &duration_ns }, 0, NULL);
}

KEPT static int allocate(size_t bytes)
{
	void *pointer;

	return cudaMalloc(&pointer, bytes) != 0;
}

/* These two differ only in a return address half way up the stack. */
KEPT static void allocate_here(void)
{
	sink = allocate(1);
}

KEPT static void allocate_there(void)
{
	sink = allocate(2);
}

KEPT static void make_calls(void)
{
	for (int i = 0; i < ALLOCATIONS; i++) {
		allocate_here();
		if (i % 4 == 0)
			allocate_there();
	}
	run_kernel(20 * 1000 * 1000);
	cudaDeviceSynchronize();
	sim_fail("cuMemcpyHtoDAsync", 1, 1);
	sim_fail("cuMemcpyAsync", 1, 1);
	sink = cudaMemcpyAsync(NULL, NULL, 2, cudaMemcpyHostToDevice, NULL);
}

KEPT static void on_signal(int number)
{
	char byte;

	if (write(STDOUT_FILENO, "there\n", 6) > 0)
		sink = number + (int)read(STDIN_FILENO, &byte, 1);
}

/* Points the linker's stub for clock_gettime() at itself, so that a caller never gets past it. */
static void trap_in_stub(void)
{
#if defined(__x86_64__)
	unsigned char *stub;
	int32_t distance;

	__asm__("lea clock_gettime@PLT(%%rip), %0" : "=r"(stub));
	REQUIRE(stub[0] == 0xff && stub[1] == 0x25); /* jmp *distance(%rip) */
	memcpy(&distance, stub + 2, sizeof(distance));
	memcpy(stub + 6 + distance, &stub, sizeof(stub));
#endif
}

KEPT static void spin(void)
{
	announce("there");
	for (;;)
		sink = (int)now_ns();
}

static void *idle(void *unused)
{
	return unused;
}

/* Threads and their stacks come and go while they are being read. */
KEPT static void churn(void)
{
	announce("there");
	for (;;) {
		pthread_t thread;

		REQUIRE(pthread_create(&thread, NULL, idle, NULL) == 0);
		pthread_join(thread, NULL);
	}
}

KEPT static void smash(void)
{
	unsigned long *above = __builtin_frame_address(0);

	for (int i = 0; i < 256; i++)
		((volatile unsigned long *)above)[i] = (unsigned long)smash + 7UL * i * (i % 3);
	pause_at("there");
	_exit(0);
}

KEPT static void inner(const char *action)
{
	void (*volatile nothing)(void) = NULL;

	if (strcmp(action, "calls") == 0)
		make_calls();
	if (strcmp(action, "block") == 0)
		pause_at("there");
	if (strcmp(action, "spin-in-stub") == 0)
		trap_in_stub();
	if (strncmp(action, "spin", 4) == 0)
		spin();
	if (strcmp(action, "churn") == 0)
		churn();
	if (strcmp(action, "smash") == 0)
		smash();
	if (strcmp(action, "abort") == 0)
		abort();
	if (strcmp(action, "jump") == 0)
		nothing(); /* NOLINT(clang-analyzer-core.CallAndMessage): this is the crash. */
	if (strcmp(action, "handler") == 0 && signal(SIGUSR1, on_signal) != SIG_ERR)
		raise(SIGUSR1);
	if (strcmp(action, "hang") == 0) {
		run_kernel(SIM_FOREVER);
		announce("there");
		cudaDeviceSynchronize();
	}
	sink++;
}

KEPT static void middle(const char *action)
{
	size_t size = strlen(action) + 1;

	inner(memcpy(alloca(size + sink), action, size));
	sink++;
}

KEPT static void outer(const char *action)
{
	middle(action);
	sink++;
}

int main(int argc, char **argv)
{
	REQUIRE(argc >= 2);
	if (argc > 2)
		cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync);
	outer(argv[1]);
	return sink < 0;
}
