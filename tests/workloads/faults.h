/* The faults that faulty_job.c plants. Each runs at the start of every step, on every rank. */
#pragma once

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "cuda_runtime.h"
#include "nccl.h"
#include "sim.h"
#include "workload.h"

#define MS 1000000LL
#define FAULT_STEP 8
#define PAGE 4096

#define OK(call) REQUIRE((call) == 0)

struct rank {
	int rank, size, steps, victim, strength, step;
	const char *directory;
	ncclComm_t comm;
	cudaStream_t stream;
	size_t gradients; /* of this step's collective; 0 skips it */
	int file, requests;
	char *mapping;
};

static void layer(uint64_t duration_ns)
{
}

static void launch(const struct rank *self, uint64_t duration_ns)
{
	dim3 one = { 1, 1, 1 };

	OK(cudaLaunchKernel((const void *)layer, one, one, (void *[]){ &duration_ns }, 0,
			    self->stream));
}

static long long cpu_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static void compute(long long ns)
{
	for (long long end = cpu_time() + ns; cpu_time() < end;)
		for (volatile int i = 0; i < 20000; i++)
			;
}

static void rest(long long ns)
{
	nanosleep(&(struct timespec){ ns / (1000 * MS), ns % (1000 * MS) }, NULL);
}

static int open_scratch(const struct rank *self, const char *name, int flags)
{
	char path[4096];
	int fd;

	snprintf(path, sizeof(path), "%s/%s", self->directory, name);
	if (!flags)
		mkfifo(path, 0600);
	fd = open(path, O_RDWR | flags, 0600);
	REQUIRE(fd >= 0);
	return fd;
}

static void fill(int fd, int megabytes)
{
	static char block[1 << 20] = { 1 };

	while (megabytes--)
		REQUIRE(write(fd, block, sizeof(block)) == sizeof(block));
}

/* Returns true in a child that ends with its parent. */
static int in_helper(const char *name)
{
	if (fork())
		return 0;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, name);
	return 1;
}

static int is_victim(const struct rank *self)
{
	return self->rank == self->victim;
}

static int strikes(const struct rank *self)
{
	return is_victim(self) && self->step == FAULT_STEP;
}

/* Healthy */

static void nothing(struct rank *self)
{
}

static void checkpoint(struct rank *self)
{
	if (self->rank || self->step % 8 != 7)
		return;
	self->file = open_scratch(self, "checkpoint", O_CREAT | O_TRUNC);
	fill(self->file, 2 + self->strength / 4);
	OK(fsync(self->file));
	close(self->file);
}

static void compile(struct rank *self)
{
	if (strikes(self))
		compute(10 * MS * self->strength);
}

/* Stages that take very different times, and pass their results on. */
static void pipeline(struct rank *self)
{
	if (self->rank)
		OK(ncclRecv(NULL, 64, ncclFloat32, self->rank - 1, self->comm, self->stream));
	for (int i = 0; i <= self->rank; i++)
		launch(self, 1000);
	rest(is_victim(self) ? self->strength * MS : 0);
	if (self->rank + 1 < self->size)
		OK(ncclSend(NULL, 64, ncclFloat32, self->rank + 1, self->comm, self->stream));
}

/* Slow: the strength is about the delay in milliseconds */

static void slow(struct rank *self)
{
	if (is_victim(self))
		rest(self->strength * MS);
}

static void rotating(struct rank *self)
{
	if (self->step % self->size == self->rank)
		rest(2 * MS * self->strength);
}

static void contention(struct rank *self)
{
	cpu_set_t cpus, own;
	int last = CPU_SETSIZE - 1;

	compute(3 * MS);
	/* By now the stand-in has its own thread, which plays the GPU and must not be pinned. */
	if (self->step != 1)
		return;
	OK(sched_getaffinity(0, sizeof(cpus), &cpus));
	while (!CPU_ISSET(last, &cpus))
		last--;
	CPU_ZERO(&own);
	CPU_SET(last, &own);
	CPU_CLR(last, &cpus);
	OK(sched_setaffinity(0, sizeof(own), is_victim(self) ? &own : &cpus));
	for (int i = 0; is_victim(self) && i < 6 + self->strength; i++)
		if (in_helper("hog"))
			for (;;)
				;
}

/* The launcher has put the victim under a quota. */
static void throttled(struct rank *self)
{
	compute(3 * MS);
}

/* A pipe with a name stands for a file on slow storage. */
static void slow_file(struct rank *self)
{
	char byte;

	if (!is_victim(self))
		return;
	if (self->step == 0) {
		self->file = open_scratch(self, "shard", 0);
		self->requests = eventfd(0, 0);
		if (in_helper("storage"))
			for (eventfd_t asked; eventfd_read(self->requests, &asked) == 0;) {
				rest(self->strength * MS);
				REQUIRE(write(self->file, "x", 1) == 1);
			}
	}
	OK(eventfd_write(self->requests, 1));
	REQUIRE(read(self->file, &byte, 1) == 1);
}

static void page_faults(struct rank *self)
{
	const size_t size = 16 << 20;

	if (!is_victim(self))
		return;
	if (self->step == 0) {
		self->file = open_scratch(self, "tokens", O_CREAT | O_TRUNC);
		fill(self->file, (int)(size >> 20));
		OK(fsync(self->file));
		self->mapping = mmap(NULL, size, PROT_READ, MAP_SHARED, self->file, 0);
		REQUIRE(self->mapping != MAP_FAILED);
		OK(madvise(self->mapping, size, MADV_RANDOM));
	}
	OK(madvise(self->mapping, size, MADV_DONTNEED));
	OK(posix_fadvise(self->file, 0, 0, POSIX_FADV_DONTNEED));
	for (long long at = 0, end = now_ns() + self->strength * MS; now_ns() < end; at += PAGE)
		(void)*(volatile char *)(self->mapping + at % size);
}

__attribute__((noinline)) static void read_each_loss(struct rank *self)
{
	for (int i = 0; is_victim(self) && i < 10 + self->strength; i++) {
		launch(self, MS / 2);
		OK(cudaStreamSynchronize(self->stream));
	}
}

__attribute__((noinline)) static void allocate_afresh(struct rank *self)
{
	void *buffer;

	for (long long end = now_ns() + self->strength * MS / 4;
	     is_victim(self) && now_ns() < end;) {
		OK(cudaMalloc(&buffer, 1 << 20));
		OK(cudaFree(buffer));
	}
}

static void alloc_retry(struct rank *self)
{
	void *buffer;

	if (!is_victim(self) || self->step % 4)
		return;
	REQUIRE(cudaMalloc(&buffer, 2 * SIM_DEVICE_BYTES) != 0);
	OK(cudaMalloc(&buffer, 1 << 20));
}

/* Dead */

__attribute__((noinline)) static void bad_pointer(struct rank *self)
{
	if (strikes(self))
		*(volatile int *)(uintptr_t)(PAGE + self->strength * 8) = 1;
}

static void failed_check(struct rank *self)
{
	if (strikes(self))
		abort();
}

static void exception(struct rank *self)
{
	if (strikes(self))
		exit(1);
}

static void illegal_address(struct rank *self)
{
	launch(self, MS);
	cudaStreamQuery(self->stream); /* not ready, which is no failure */
	if (!strikes(self))
		return;
	sim_fail("cuStreamSynchronize", 700, 100);
	REQUIRE(cudaStreamSynchronize(self->stream) == 700);
	REQUIRE(cudaStreamSynchronize(self->stream) == 700);
	exit(1);
}

static void out_of_memory(struct rank *self)
{
	if (!strikes(self))
		return;
	if (!in_helper("pt_data_worker")) {
		wait(NULL);
		exit(1);
	}
	while (mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) != MAP_FAILED)
		;
	_exit(2);
}

/* Hung */

static int all_get_stuck(const struct rank *self)
{
	if (self->step == FAULT_STEP)
		announce("stuck");
	return strikes(self);
}

__attribute__((noinline)) static void dead_storage(struct rank *self)
{
	char byte;

	if (all_get_stuck(self))
		REQUIRE(read(open_scratch(self, "shard", 0), &byte, 1) == 1);
}

static void endless_kernel(struct rank *self)
{
	if (all_get_stuck(self))
		launch(self, SIM_FOREVER);
}

static void stuck_in_sync(struct rank *self)
{
	endless_kernel(self);
	if (strikes(self))
		cudaDeviceSynchronize();
}

static void wrong_size(struct rank *self)
{
	if (all_get_stuck(self))
		self->gradients += self->strength;
}

static void wrong_operation(struct rank *self)
{
	if (all_get_stuck(self))
		OK(ncclBroadcast(NULL, NULL, 1, ncclInt64, 0, self->comm, self->stream));
}

static void skipped(struct rank *self)
{
	if (self->step == self->steps - 1)
		announce("stuck");
	if (strikes(self))
		self->gradients = 0;
}

#define FAULT(name)                                                                                \
	{                                                                                          \
#name, name                                                                        \
	}
static const struct {
	const char *name;
	void (*plant)(struct rank *self);
} faults[] = {
	FAULT(nothing),
	FAULT(checkpoint),
	FAULT(compile),
	FAULT(pipeline),
	FAULT(slow),
	FAULT(rotating),
	FAULT(contention),
	FAULT(throttled),
	FAULT(slow_file),
	FAULT(page_faults),
	FAULT(read_each_loss),
	FAULT(allocate_afresh),
	FAULT(alloc_retry),
	FAULT(bad_pointer),
	FAULT(failed_check),
	FAULT(exception),
	FAULT(illegal_address),
	FAULT(out_of_memory),
	FAULT(dead_storage),
	FAULT(endless_kernel),
	FAULT(stuck_in_sync),
	FAULT(wrong_size),
	FAULT(wrong_operation),
	FAULT(skipped),
};
