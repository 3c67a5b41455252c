/* NCCL's operations and groups. */
#include "batch.h"
#include "common.h"

static _Thread_local struct {
	int depth, count;
	ncclStream stream;
	struct operation *operations;
} group;

static ncclResult_t launch(void)
{
	int count = group.count;

	if (group.depth || !count)
		return ncclSuccess;
	group.count = 0;
	return batch_launch(group.operations, count, group.stream);
}

static ncclResult_t enqueue(enum operation_kind kind, NCCL_DATA, int peer, NCCL_PLACE)
{
	if (!comm || peer < 0 || peer >= comm->nRanks)
		return ncclInvalidArgument;
	if (group.count == MAX_GROUP)
		return ncclInvalidUsage;
	if (!group.operations)
		group.operations = sim_allocate(MAX_GROUP * sizeof(*group.operations));
	group.operations[group.count++] = (struct operation){
		.comm = comm,
		.kind = kind,
		.from = from,
		.to = to,
		.count = count,
		.type = type,
		.peer = peer,
	};
	group.stream = stream;
	return launch();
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

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer, NCCL_PLACE)
{
	return enqueue(SEND, from, NULL, count, type, peer, comm, stream);
}

ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer, NCCL_PLACE)
{
	return enqueue(RECEIVE, NULL, to, count, type, peer, comm, stream);
}

ncclResult_t ncclAllReduce(NCCL_DATA, ncclRedOp_t op, NCCL_PLACE)
{
	return enqueue(ALL_REDUCE, from, to, count, type, 0, comm, stream);
}

ncclResult_t ncclReduce(NCCL_DATA, ncclRedOp_t op, int root, NCCL_PLACE)
{
	return enqueue(REDUCE, from, to, count, type, root, comm, stream);
}

ncclResult_t ncclReduceScatter(NCCL_DATA, ncclRedOp_t op, NCCL_PLACE)
{
	return enqueue(REDUCE_SCATTER, from, to, count, type, 0, comm, stream);
}

/* ncclBcast() really calls it, as in the real library. */
__attribute__((noinline)) ncclResult_t ncclBroadcast(NCCL_DATA, int root, NCCL_PLACE)
{
	return enqueue(BROADCAST, from, to, count, type, root, comm, stream);
}

ncclResult_t ncclAllGather(NCCL_DATA, NCCL_PLACE)
{
	return enqueue(ALL_GATHER, from, to, count, type, 0, comm, stream);
}

ncclResult_t ncclAlltoAll(NCCL_DATA, NCCL_PLACE)
{
	return enqueue(ALL_TO_ALL, from, to, count, type, 0, comm, stream);
}

ncclResult_t ncclGather(NCCL_DATA, int root, NCCL_PLACE)
{
	return enqueue(GATHER, from, to, count, type, root, comm, stream);
}

ncclResult_t ncclScatter(NCCL_DATA, int root, NCCL_PLACE)
{
	return enqueue(SCATTER, from, to, count, type, root, comm, stream);
}

ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, NCCL_PLACE)
{
	return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

ncclResult_t ncclAllReduceConfig(NCCL_DATA, ncclRedOp_t op, NCCL_CONFIGURED)
{
	return enqueue(ALL_REDUCE, from, to, count, type, 0, comm, stream);
}

ncclResult_t ncclReduceConfig(NCCL_DATA, ncclRedOp_t op, int root, NCCL_CONFIGURED)
{
	return enqueue(REDUCE, from, to, count, type, root, comm, stream);
}

ncclResult_t ncclReduceScatterConfig(NCCL_DATA, ncclRedOp_t op, NCCL_CONFIGURED)
{
	return enqueue(REDUCE_SCATTER, from, to, count, type, 0, comm, stream);
}

ncclResult_t ncclBroadcastConfig(NCCL_DATA, int root, NCCL_CONFIGURED)
{
	return enqueue(BROADCAST, from, to, count, type, root, comm, stream);
}

ncclResult_t ncclAllGatherConfig(NCCL_DATA, NCCL_CONFIGURED)
{
	return enqueue(ALL_GATHER, from, to, count, type, 0, comm, stream);
}

ncclResult_t ncclAlltoAllConfig(NCCL_DATA, NCCL_CONFIGURED)
{
	return enqueue(ALL_TO_ALL, from, to, count, type, 0, comm, stream);
}

ncclResult_t ncclGatherConfig(NCCL_DATA, int root, NCCL_CONFIGURED)
{
	return enqueue(GATHER, from, to, count, type, root, comm, stream);
}

ncclResult_t ncclScatterConfig(NCCL_DATA, int root, NCCL_CONFIGURED)
{
	return enqueue(SCATTER, from, to, count, type, root, comm, stream);
}
