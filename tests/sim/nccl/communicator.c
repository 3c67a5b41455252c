/* The life of a communicator. Its ranks meet in shared memory that is named after it. */
#include "communicator.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common.h"

#define AWAIT(meeting, condition)                                                                  \
	for (int seen; seen = (meeting)->changes, !(condition);)                                   \
	syscall(SYS_futex, &(meeting)->changes, FUTEX_WAIT, seen, NULL)

/* The next communicator gets the address of the last one that ended, as often happens in NCCL. */
static _Atomic(ncclComm_t) spare;

void meeting_wake(struct meeting *meeting)
{
	meeting->changes++;
	syscall(SYS_futex, &meeting->changes, FUTEX_WAKE, INT_MAX, NULL);
}

static bool advance_until_closed(ncclComm_t comm)
{
	sim_advance();
	return comm->closed;
}

/* Lets the device go on when a peer arrives while this rank's host is elsewhere. */
static void *run_proxy(void *argument)
{
	ncclComm_t comm = argument;

	pthread_setname_np(pthread_self(), "sim-proxy");
	/* Or it would preempt whoever wakes it. */
	sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
	AWAIT(comm->meeting, advance_until_closed(comm));
	return NULL;
}

static bool has_proxy(ncclComm_t comm)
{
	return on_stand_in_driver() && comm->nRanks > 1;
}

static struct meeting *open_meeting(uint64_t hash, int size)
{
	struct meeting *meeting = MAP_FAILED;
	char name[48];
	int fd;

	snprintf(name, sizeof(name), "/sim-nccl-%lx", hash);
	fd = shm_open(name, O_RDWR | O_CREAT, 0600);
	if (fd < 0)
		return NULL;
	if (!ftruncate(fd, sizeof(*meeting)))
		meeting = mmap(NULL, sizeof(*meeting), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	if (meeting == MAP_FAILED)
		return NULL;
	if (++meeting->joined == size)
		shm_unlink(name);
	meeting_wake(meeting);
	return meeting;
}

static ncclResult_t join(ncclComm_t *made, uint64_t hash, int size, int rank)
{
	struct meeting *meeting;
	ncclComm_t comm;

	if (!made || size > MAX_RANKS || rank < 0 || rank >= size)
		return ncclInvalidArgument;
	meeting = open_meeting(hash, size);
	if (!meeting)
		return ncclSystemError;
	comm = atomic_exchange(&spare, NULL);
	if (!comm)
		comm = sim_allocate(sizeof(*comm));
	*comm = (struct ncclComm){
		.commHash = hash, .rank = rank, .nRanks = size, .name = hash, .meeting = meeting
	};
	*made = comm;
	if (has_proxy(comm) && pthread_create(&comm->proxy, NULL, run_proxy, comm))
		return ncclSystemError;
	return ncclSuccess;
}

static ncclResult_t join_and_wait(ncclComm_t *made, uint64_t hash, int size, int rank)
{
	ncclResult_t result = join(made, hash, size, rank);

	if (!result)
		AWAIT((*made)->meeting, (*made)->meeting->joined == size);
	return result;
}

static uint64_t hash_id(const ncclUniqueId *id)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < sizeof(id->internal); i++)
		hash = sim_mix(hash, (uint8_t)id->internal[i]);
	return hash;
}

static ncclResult_t drain(ncclComm_t comm)
{
	while (comm->timed != comm->queued && !comm->aborted)
		usleep(100);
	if (!comm->aborted && comm->clock > sim_now())
		sim_sleep_until(comm->clock);
	return ncclSuccess;
}

/* An aborted one stays mapped, because operations may still be queued on it. */
static ncclResult_t leave(ncclComm_t comm)
{
	if (atomic_exchange(&comm->closed, true))
		return ncclSuccess;
	meeting_wake(comm->meeting);
	if (has_proxy(comm))
		pthread_join(comm->proxy, NULL);
	if (on_stand_in_driver())
		sim_advance();
	if (!comm->aborted) {
		munmap(comm->meeting, sizeof(*comm->meeting));
		spare = comm;
	}
	return ncclSuccess;
}

ncclResult_t ncclGetVersion(int *version)
{
	*version = NCCL_VERSION;
	return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
	return getrandom(id, sizeof(*id), 0) == sizeof(*id) ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank)
{
	return join_and_wait(comm, hash_id(&id), size, rank);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank,
				    ncclConfig_t *config)
{
	return join_and_wait(comm, hash_id(&id), size, rank);
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t *comm, int size, int rank, int id_count,
				      ncclUniqueId *ids, ncclConfig_t *config)
{
	return join_and_wait(comm, hash_id(ids), size, rank);
}

ncclResult_t ncclCommInitAll(ncclComm_t *comms, int size, const int *devices)
{
	ncclUniqueId id;
	ncclResult_t result = ncclGetUniqueId(&id);

	for (int rank = 0; rank < size && !result; rank++)
		result = join(&comms[rank], hash_id(&id), size, rank);
	return result;
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *part,
			   ncclConfig_t *config)
{
	int size = 0, rank = 0;
	struct split *wishes;
	ncclResult_t result;
	uint64_t round;

	if (!comm)
		return ncclInvalidArgument;
	round = ++comm->splits;
	wishes = comm->meeting->splits[round % 2];
	wishes[comm->rank].color = color;
	wishes[comm->rank].key = key;
	wishes[comm->rank].round = round;
	meeting_wake(comm->meeting);
	for (int other = 0; other < comm->nRanks; other++) {
		const struct split *wish = &wishes[other];

		AWAIT(comm->meeting, wish->round == round);
		if (wish->color != color)
			continue;
		size++;
		rank += wish->key < key || (wish->key == key && other < comm->rank);
	}
	*part = NULL;
	if (color == NCCL_SPLIT_NOCOLOR)
		return ncclSuccess;
	result = join_and_wait(part, sim_mix(sim_mix(comm->name, round), color), size, rank);
	/* As in those releases, two splits of one colour have one hash. */
	if (!result && NCCL_VERSION < 22400)
		(*part)->commHash = sim_mix(comm->commHash, color);
	return result;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
	if (!comm)
		return ncclSuccess;
	comm->aborted = true;
	return leave(comm);
}

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
	return comm ? drain(comm) : ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
	if (!comm)
		return ncclSuccess;
	drain(comm);
	return leave(comm);
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *size)
{
	*size = comm->nRanks;
	return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank)
{
	*rank = comm->rank;
	return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error)
{
	*error = ncclSuccess;
	return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
	return result == ncclUnhandledCudaError ? "unhandled cuda error"
						: "an error of the stand-in";
}

const char *ncclGetLastError(ncclComm_t comm)
{
	return "";
}

/* Registered memory is no faster here. */
ncclResult_t ncclCommRegister(ncclComm_t comm, void *buffer, size_t bytes, void **handle)
{
	*handle = buffer;
	return ncclSuccess;
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle)
{
	return ncclSuccess;
}
