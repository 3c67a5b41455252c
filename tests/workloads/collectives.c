/*
 * collectives RANKS SCENARIO: forks that many ranks, which run one scenario on NCCL.
 * Each announces itself as "rankN PID".
 */
#include <string.h>
#include <sys/wait.h>

#include "cuda.h"
#include "nccl.h"
#include "workload.h"

struct rank {
	int rank, size;
	ncclUniqueId ids[3];
	CUstream stream;
};

#define OK(call) REQUIRE((call) == 0)

static ncclComm_t open_world(const struct rank *self)
{
	ncclComm_t comm;

	OK(ncclCommInitRank(&comm, self->size, self->ids[0], self->rank));
	return comm;
}

static void all_reduce(const struct rank *self, ncclComm_t comm, size_t count, int times)
{
	while (times--)
		OK(ncclAllReduce(NULL, NULL, count, ncclFloat32, ncclSum, comm, self->stream));
	OK(cuStreamSynchronize(self->stream));
}

static void pass_around(const struct rank *self, ncclComm_t comm)
{
	OK(ncclGroupStart());
	OK(ncclSend(NULL, 50, ncclInt64, (self->rank + 1) % self->size, comm, self->stream));
	OK(ncclRecv(NULL, 50, ncclInt64, (self->rank + self->size - 1) % self->size, comm,
		    self->stream));
	OK(ncclGroupEnd());
	OK(cuStreamSynchronize(self->stream));
}

static void operations(const struct rank *self)
{
	ncclComm_t comm = open_world(self);
	CUstream stream = self->stream;

	OK(ncclAllReduce(NULL, NULL, 1000, ncclFloat32, ncclAvg, comm, stream));
	OK(ncclReduce(NULL, NULL, 200, ncclFloat64, ncclMax, 1, comm, stream));
	OK(ncclBroadcast(NULL, NULL, 300, ncclUint8, 2, comm, stream));
	OK(ncclBcast(NULL, 400, ncclInt8, 1, comm, stream));
	pass_around(self, comm);
	OK(ncclAllGather(NULL, NULL, 1ULL << 32, ncclBfloat16, comm, stream));
	OK(ncclReduceScatter(NULL, NULL, 600, ncclFloat16, ncclSum, comm, stream));
	OK(ncclAlltoAll(NULL, NULL, 700, ncclInt32, comm, stream));
	OK(ncclGather(NULL, NULL, 800, ncclUint32, 0, comm, stream));
	OK(ncclScatter(NULL, NULL, 900, ncclUint64, 2, comm, stream));
	pass_around(self, comm);
	OK(ncclCommDestroy(comm));
}

/* Later communicators get the address of the first. */
static void life(const struct rank *self)
{
	ncclComm_t comm = open_world(self), half, own[2];
	ncclUniqueId third = self->ids[2];

	all_reduce(self, comm, 1, 3);
	pass_around(self, comm);
	OK(ncclCommDestroy(comm));
	OK(ncclCommInitRankConfig(&comm, self->size, self->ids[1], self->rank, NULL));
	all_reduce(self, comm, 2, 2);
	pass_around(self, comm);
	OK(ncclCommAbort(comm));
	OK(ncclCommInitRankScalable(&comm, self->size, self->rank, 1, &third, NULL));
	OK(ncclCommSplit(comm, self->rank % 2, -self->rank, &half, NULL));
	all_reduce(self, half, 3, 1);
	OK(ncclCommInitAll(own, 2, NULL));
	OK(ncclGroupStart());
	for (int i = 0; i < 2; i++)
		OK(ncclAllReduce(NULL, NULL, 4, ncclFloat32, ncclSum, own[i], self->stream));
	OK(ncclGroupEnd());
	OK(cuStreamSynchronize(self->stream));
}

/* The same two colours twice, for other members each time; then one part is split again. */
static void splits(const struct rank *self)
{
	ncclComm_t world = open_world(self), parts[4];

	OK(ncclCommSplit(world, self->rank % 2, 0, &parts[0], NULL));
	OK(ncclCommSplit(world, self->rank / 2, 0, &parts[1], NULL));
	OK(ncclCommSplit(parts[0], 0, 0, &parts[2], NULL));
	OK(ncclCommSplit(parts[1], 0, 0, &parts[3], NULL));
	pause_at("ready");
	for (size_t i = 0; i < 4; i++)
		all_reduce(self, parts[i], i + 1, 1);
	all_reduce(self, world, 5, 1);
}

/* Each process drives three GPUs, and has nothing to do with the others. */
static void all_devices(const struct rank *self)
{
	ncclComm_t own[3];

	OK(ncclCommInitAll(own, 3, NULL));
	pause_at("ready");
	OK(ncclGroupStart());
	for (int i = 2; i >= 0; i--)
		OK(ncclAllReduce(NULL, NULL, 1, ncclFloat32, ncclSum, own[i], self->stream));
	OK(ncclGroupEnd());
	OK(cuStreamSynchronize(self->stream));
}

static void late(const struct rank *self)
{
	ncclComm_t comm = open_world(self);

	all_reduce(self, comm, 1, 7);
	pause_at("ready");
	all_reduce(self, comm, 2, 5);
	pause_at("done");
}

static void flood(const struct rank *self)
{
	ncclComm_t comm = open_world(self);

	pause_at("ready");
	all_reduce(self, comm, 1, 20000);
	pause_at("flooded");
	all_reduce(self, comm, 2, 1);
}

static void flood_later(const struct rank *self)
{
	pause_at("started");
	flood(self);
}

static const struct {
	const char *name;
	void (*run)(const struct rank *self);
} scenarios[] = {
	{ "operations", operations },
	{ "life", life },
	{ "late", late },
	{ "flood", flood },
	{ "flood-later", flood_later },
	{ "splits", splits },
	{ "all-devices", all_devices },
};

static int run_rank(struct rank *self, const char *scenario)
{
	char label[16];

	snprintf(label, sizeof(label), "rank%d", self->rank);
	announce(label);
	OK(cuStreamCreate(&self->stream, 0));
	for (size_t i = 0; i < sizeof(scenarios) / sizeof(scenarios[0]); i++)
		if (!strcmp(scenarios[i].name, scenario)) {
			scenarios[i].run(self);
			return 0;
		}
	return 2;
}

int main(int argc, char **argv)
{
	struct rank self = { 0 };
	int status;

	REQUIRE(argc == 3);
	self.size = (int)strtol(argv[1], NULL, 10);
	for (int i = 0; i < 3; i++)
		OK(ncclGetUniqueId(&self.ids[i]));
	for (; self.rank < self.size; self.rank++)
		if (!fork())
			return run_rank(&self, argv[2]);
	while (wait(&status) > 0)
		OK(status);
	return 0;
}
