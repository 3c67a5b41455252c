/*
 * faulty_job RANKS STEPS FAULT VICTIM STRENGTH DIRECTORY
 *
 * A data-parallel job on the CUDA and NCCL stand-ins, with one planted fault. It starts its ranks
 * as torchrun does, and sends them SIGTERM when one fails. Every run has a slow first step, in
 * which memory is allocated. A rank that has reached a planted hang, or waits behind one, says
 * "stuck". DIRECTORY is for scratch files; $VICTIM_CGROUP is a cgroup that the victim joins.
 */
#include "faults.h"

#define MOST_RANKS 16
#define LAYERS 4
#define GRADIENTS 4096

static void warm_up(const struct rank *self)
{
	void *buffer;

	for (int i = 0; i < 50; i++)
		OK(cudaMalloc(&buffer, 1 << 20));
	rest((20 + 15 * self->rank) * MS);
}

static int train(struct rank *self, void (*plant)(struct rank *self))
{
	ncclUniqueId id = { 0 };

	snprintf(id.internal, sizeof(id.internal), "faulty-%s", getenv("TORCHELASTIC_RUN_ID"));
	OK(cudaSetDeviceFlags(
		4)); /* blocking waits, as spinning ranks would crowd a small machine */
	OK(cudaStreamCreate(&self->stream));
	OK(ncclCommInitRank(&self->comm, self->size, id, self->rank));
	warm_up(self);
	for (; self->step < self->steps; self->step++) {
		self->gradients = GRADIENTS;
		plant(self);
		compute(MS / 4);
		for (int i = 0; i < LAYERS; i++)
			launch(self, 4 * MS);
		if (self->gradients)
			OK(ncclAllReduce(NULL, NULL, self->gradients, ncclFloat32, ncclSum,
					 self->comm, self->stream));
		OK(cudaStreamSynchronize(self->stream));
	}
	OK(ncclCommDestroy(self->comm));
	return 0;
}

static void join_cgroup(void)
{
	char path[4096];
	int fd;

	snprintf(path, sizeof(path), "%s/cgroup.procs", getenv("VICTIM_CGROUP"));
	fd = open(path, O_WRONLY);
	REQUIRE(fd >= 0 && write(fd, "0", 1) == 1);
	close(fd);
}

static int launch_ranks(int size, int victim, char **argv)
{
	pid_t ranks[MOST_RANKS];
	char id[64];
	int status, failed = 0;

	snprintf(id, sizeof(id), "%d-%lld", (int)getpid(), now_ns());
	setenv("TORCHELASTIC_RUN_ID", id, 1);
	set_number("WORLD_SIZE", size);
	for (int rank = 0; rank < size; rank++) {
		ranks[rank] = fork();
		if (ranks[rank])
			continue;
		set_number("RANK", rank);
		set_number("LOCAL_RANK", rank);
		if (rank == victim && getenv("VICTIM_CGROUP"))
			join_cgroup();
		OK(execv(argv[0], argv));
	}
	/* When the whole group is told to end, a launcher outlives its ranks. */
	signal(SIGTERM, SIG_IGN);
	for (pid_t ended; (ended = wait(&status)) > 0; failed |= status) {
		for (int rank = 0; rank < size; rank++) {
			if (ranks[rank] == ended)
				ranks[rank] = 0;
			if (ranks[rank] && status && !failed)
				kill(ranks[rank], SIGTERM);
		}
	}
	return failed != 0;
}

int main(int argc, char **argv)
{
	const char *rank = getenv("RANK");
	struct rank self;

	REQUIRE(argc == 7);
	self = (struct rank){ .size = atoi(argv[1]),
			      .steps = atoi(argv[2]),
			      .victim = atoi(argv[4]),
			      .strength = atoi(argv[5]),
			      .directory = argv[6] };
	REQUIRE(self.size <= MOST_RANKS);
	if (!rank)
		return launch_ranks(self.size, self.victim, argv);
	self.rank = atoi(rank);
	for (size_t i = 0; i < sizeof(faults) / sizeof(faults[0]); i++)
		if (strcmp(faults[i].name, argv[3]) == 0)
			return train(&self, faults[i].plant);
	return 2;
}
