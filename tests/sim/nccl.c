/* The NCCL stand-in. Ranks meet in shared memory that is named after the communicator. */
#include "nccl.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cuda.h"

#ifndef NCCL_VERSION
#define NCCL_VERSION 22800
#endif

#define MAX_RANKS 32
#define MAX_GROUP 128
/* No rank gets further ahead of one that it waits for than two groups. */
#define SLOTS (4 * MAX_GROUP)

/* What a rank has reached: the signature of operation n is in slot n. */
typedef _Atomic uint64_t lane[SLOTS];

struct meeting {
	atomic_int changes, joined;
	lane collectives[MAX_RANKS];
	lane sends[MAX_RANKS][MAX_RANKS], receives[MAX_RANKS][MAX_RANKS]; /* [from][to] */
	struct {
		int color, key;
	} splits[MAX_RANKS];
};

/* As in the real one, the hash, rank and size lie together, far from the start. */
struct ncclComm {
	char unused[0x2340];
	uint64_t commHash;
	int rank, nRanks;
	uint64_t name; /* of its meeting */
	struct meeting *meeting;
	uint64_t collectives, sends[MAX_RANKS], receives[MAX_RANKS];
	atomic_int pending;
	atomic_bool aborted;
};

struct operation {
	struct ncclComm *comm;
	uint64_t slot, signature;
	lane *own, *others;
	int other_count;
};

struct batch {
	int count;
	struct operation operations[MAX_GROUP];
};

static _Thread_local struct {
	int depth;
	struct batch *batch;
	ncclStream stream;
} group;

static uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value ^ 0x2545f4914f6cdd1d) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

static void wake(struct meeting *meeting)
{
	meeting->changes++;
	syscall(SYS_futex, &meeting->changes, FUTEX_WAKE, INT_MAX, NULL);
}

#define AWAIT(meeting, condition)                                                                  \
	for (int seen; seen = (meeting)->changes, !(condition);)                                   \
	syscall(SYS_futex, &(meeting)->changes, FUTEX_WAIT, seen, NULL)

/* Runs in stream order. All are announced before any is awaited, which is what a group is for. */
static void run_batch(void *data)
{
	struct batch *batch = data;
	struct operation *end = batch->operations + batch->count;

	for (struct operation *op = batch->operations; op < end; op++) {
		(*op->own)[op->slot] = op->signature;
		wake(op->comm->meeting);
	}
	for (struct operation *op = batch->operations; op < end; op++) {
		for (int i = 0; i < op->other_count; i++)
			AWAIT(op->comm->meeting,
			      op->others[i][op->slot] == op->signature || op->comm->aborted);
		op->comm->pending--;
	}
	free(batch);
}

static ncclResult_t launch(void)
{
	struct batch *batch = group.batch;

	if (group.depth || !batch)
		return ncclSuccess;
	group.batch = NULL;
	return cuLaunchHostFunc(group.stream, run_batch, batch) ? ncclUnhandledCudaError
								: ncclSuccess;
}

static ncclResult_t enqueue(struct operation op, uint64_t *sequence, ncclStream stream)
{
	if (!group.batch)
		group.batch = calloc(1, sizeof(*group.batch));
	if (group.batch->count == MAX_GROUP)
		return ncclInvalidUsage;
	op.slot = ++*sequence % SLOTS;
	op.signature = mix(op.signature, *sequence);
	op.comm->pending++;
	group.batch->operations[group.batch->count++] = op;
	group.stream = stream;
	return launch();
}

static struct operation collective_on(ncclComm_t comm, uint64_t signature)
{
	lane *lanes = comm->meeting->collectives;

	return (struct operation){ comm, 0, signature, &lanes[comm->rank], lanes, comm->nRanks };
}

static ncclResult_t collective(int kind, size_t count, ncclDataType_t type, int root, NCCL_PLACE)
{
	if (!comm || root < 0 || root >= comm->nRanks)
		return ncclInvalidArgument;
	return enqueue(collective_on(comm, mix(mix(mix(kind, count), type), root)),
		       &comm->collectives, stream);
}

static ncclResult_t exchange(bool sending, size_t count, ncclDataType_t type, int peer, NCCL_PLACE)
{
	struct operation op = { .comm = comm, .signature = mix(count, type), .other_count = 1 };

	if (!comm || peer < 0 || peer >= comm->nRanks)
		return ncclInvalidArgument;
	if (sending) {
		op.own = &comm->meeting->sends[comm->rank][peer];
		op.others = &comm->meeting->receives[comm->rank][peer];
		return enqueue(op, &comm->sends[peer], stream);
	}
	op.own = &comm->meeting->receives[peer][comm->rank];
	op.others = &comm->meeting->sends[peer][comm->rank];
	return enqueue(op, &comm->receives[peer], stream);
}

static void barrier(ncclComm_t comm)
{
	struct batch *batch = calloc(1, sizeof(*batch));

	batch->operations[batch->count++] = collective_on(comm, ++comm->collectives);
	batch->operations[0].slot = comm->collectives % SLOTS;
	comm->pending++;
	run_batch(batch);
}

static ncclResult_t join(ncclComm_t *made, uint64_t hash, int size, int rank)
{
	struct meeting *meeting = MAP_FAILED;
	char name[48];
	int fd;

	if (!made || size > MAX_RANKS || rank < 0 || rank >= size)
		return ncclInvalidArgument;
	snprintf(name, sizeof(name), "/sim-nccl-%lx", hash);
	fd = shm_open(name, O_RDWR | O_CREAT, 0600);
	if (fd < 0)
		return ncclSystemError;
	if (!ftruncate(fd, sizeof(*meeting)))
		meeting = mmap(NULL, sizeof(*meeting), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	if (meeting == MAP_FAILED)
		return ncclSystemError;
	if (++meeting->joined == size)
		shm_unlink(name);
	wake(meeting);
	*made = malloc(sizeof(**made));
	**made = (struct ncclComm){
		.commHash = hash, .rank = rank, .nRanks = size, .name = hash, .meeting = meeting
	};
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
		hash = mix(hash, (uint8_t)id->internal[i]);
	return hash;
}

static ncclResult_t leave(ncclComm_t comm, bool abort)
{
	if (!comm)
		return ncclSuccess;
	comm->aborted = abort;
	wake(comm->meeting);
	while (comm->pending)
		usleep(100);
	munmap(comm->meeting, sizeof(*comm->meeting));
	free(comm);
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
	ncclResult_t result;

	if (!comm)
		return ncclInvalidArgument;
	comm->meeting->splits[comm->rank].color = color;
	comm->meeting->splits[comm->rank].key = key;
	barrier(comm);
	for (int other = 0; other < comm->nRanks; other++) {
		int other_key = comm->meeting->splits[other].key;

		if (comm->meeting->splits[other].color != color)
			continue;
		size++;
		rank += other_key < key || (other_key == key && other < comm->rank);
	}
	barrier(comm);
	*part = NULL;
	if (color == NCCL_SPLIT_NOCOLOR)
		return ncclSuccess;
	result = join_and_wait(part, mix(mix(comm->name, comm->collectives), color), size, rank);
	/* As in those releases, two splits of one colour have one hash. */
	if (!result && NCCL_VERSION < 22400)
		(*part)->commHash = mix(comm->commHash, color);
	return result;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
	return leave(comm, true);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
	return leave(comm, false);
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

ncclResult_t ncclAllReduce(NCCL_DATA, ncclRedOp_t op, NCCL_PLACE)
{
	return collective(1, count, type, 0, comm, stream);
}

ncclResult_t ncclReduce(NCCL_DATA, ncclRedOp_t op, int root, NCCL_PLACE)
{
	return collective(2, count, type, root, comm, stream);
}

ncclResult_t ncclReduceScatter(NCCL_DATA, ncclRedOp_t op, NCCL_PLACE)
{
	return collective(3, count, type, 0, comm, stream);
}

/* ncclBcast() really calls it, as in the real library. */
__attribute__((noinline)) ncclResult_t ncclBroadcast(NCCL_DATA, int root, NCCL_PLACE)
{
	return collective(4, count, type, root, comm, stream);
}

ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, NCCL_PLACE)
{
	return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

ncclResult_t ncclAllGather(NCCL_DATA, NCCL_PLACE)
{
	return collective(5, count, type, 0, comm, stream);
}

ncclResult_t ncclAlltoAll(NCCL_DATA, NCCL_PLACE)
{
	return collective(6, count, type, 0, comm, stream);
}

ncclResult_t ncclGather(NCCL_DATA, int root, NCCL_PLACE)
{
	return collective(7, count, type, root, comm, stream);
}

ncclResult_t ncclScatter(NCCL_DATA, int root, NCCL_PLACE)
{
	return collective(8, count, type, root, comm, stream);
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer, NCCL_PLACE)
{
	return exchange(true, count, type, peer, comm, stream);
}

ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer, NCCL_PLACE)
{
	return exchange(false, count, type, peer, comm, stream);
}

ncclResult_t ncclGroupStart(void)
{
	group.depth++;
	return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
	if (!group.depth)
		return ncclInvalidUsage;
	group.depth--;
	return launch();
}
