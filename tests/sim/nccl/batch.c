#include "batch.h"

#include <string.h>
#include <unistd.h>

#include "common.h"
#include "cuda.h"

/* Of a modelled GPU. */
#define LATENCY_NS 20000
#define BYTES_PER_NS 20

struct batch {
	bool announced, hangs;
	struct operation *end, operations[];
};

static const char *const kernel_names[OPERATION_KINDS] = {
	[ALL_REDUCE] = "ncclDevKernel_AllReduce",
	[REDUCE] = "ncclDevKernel_Reduce",
	[REDUCE_SCATTER] = "ncclDevKernel_ReduceScatter",
	[BROADCAST] = "ncclDevKernel_Broadcast",
	[ALL_GATHER] = "ncclDevKernel_AllGather",
	[ALL_TO_ALL] = "ncclDevKernel_SendRecv",
	[GATHER] = "ncclDevKernel_SendRecv",
	[SCATTER] = "ncclDevKernel_SendRecv",
	[SEND] = "ncclDevKernel_SendRecv",
	[RECEIVE] = "ncclDevKernel_SendRecv",
};

static atomic_bool hang_next;

void sim_hang_next_collective(void)
{
	hang_next = true;
}

static bool is_modelled(void)
{
	return on_stand_in_driver() && sim_is_modelled();
}

static size_t bytes_of(const struct operation *op)
{
	static const uint8_t sizes[] = { 1, 1, 4, 4, 8, 8, 2, 4, 8, 2 };

	return op->count * (op->type < sizeof(sizes) ? sizes[op->type] : 1);
}

static bool carries_data(const struct operation *op)
{
	bool moves = op->kind == BROADCAST || op->kind == ALL_GATHER || op->kind >= SEND;

	return moves && is_modelled() && bytes_of(op) <= PARCEL_BYTES;
}

static struct batch *new_batch(const struct operation *operations, int count)
{
	struct batch *batch = sim_allocate(sizeof(*batch) + count * sizeof(*operations));

	batch->end = batch->operations + count;
	memcpy(batch->operations, operations, count * sizeof(*operations));
	return batch;
}

static void number(struct operation *op)
{
	struct meeting *meeting = op->comm->meeting;
	uint64_t sequence, signature = sim_mix(sim_mix(0, op->count), op->type);
	int rank = op->comm->rank;

	op->other_count = 1;
	if (op->kind == SEND) {
		op->own = &meeting->sends[rank][op->peer];
		op->others = &meeting->receives[rank][op->peer];
		sequence = ++op->comm->sends[op->peer];
	} else if (op->kind == RECEIVE) {
		op->own = &meeting->receives[op->peer][rank];
		op->others = &meeting->sends[op->peer][rank];
		sequence = ++op->comm->receives[op->peer];
	} else {
		op->own = &meeting->collectives[rank];
		op->others = meeting->collectives;
		op->other_count = op->comm->nRanks;
		sequence = ++op->comm->collectives;
		signature = sim_mix(sim_mix(signature, op->kind), op->peer);
	}
	op->slot = sequence % SLOTS;
	op->signature = sim_mix(signature, sequence);
}

static void *queue_batch(void *plan, bool replayed)
{
	struct batch *batch = plan;

	if (replayed)
		batch = new_batch(batch->operations, batch->end - batch->operations);
	batch->hangs = atomic_exchange(&hang_next, false);
	for (struct operation *op = batch->operations; op < batch->end; op++)
		op->turn = op->comm->queued;
	for (struct operation *op = batch->operations; op < batch->end; op++) {
		number(op);
		op->comm->queued++;
	}
	return batch;
}

static void announce(const struct operation *op, uint64_t time)
{
	struct arrival *arrival = &(*op->own)[op->slot];
	ncclComm_t comm = op->comm;

	if (op->from && carries_data(op)) {
		arrival->parcel = comm->parcels++ % SLOTS;
		memcpy(comm->meeting->parcels[comm->rank][arrival->parcel], op->from, bytes_of(op));
	}
	arrival->time = time;
	arrival->signature = op->signature;
	meeting_wake(comm->meeting);
}

static void take_parcel(const struct operation *op, int lane_index, int rank, size_t offset)
{
	unsigned parcel = op->others[lane_index][op->slot].parcel;

	memcpy((char *)op->to + offset, op->comm->meeting->parcels[rank][parcel], bytes_of(op));
}

static void take_data(const struct operation *op)
{
	if (op->kind == RECEIVE)
		take_parcel(op, 0, op->peer, 0);
	if (op->kind == BROADCAST)
		take_parcel(op, op->peer, op->peer, 0);
	for (int rank = 0; op->kind == ALL_GATHER && rank < op->other_count; rank++)
		take_parcel(op, rank, rank, rank * bytes_of(op));
}

static uint64_t end_of(const struct operation *op)
{
	uint64_t last = (*op->own)[op->slot].time;

	for (int i = 0; i < op->other_count; i++) {
		const struct arrival *other = &op->others[i][op->slot];

		if (other->signature != op->signature)
			return SIM_UNKNOWN;
		last = sim_later(last, other->time);
	}
	if (last == SIM_UNKNOWN || !is_modelled())
		return last;
	return last + LATENCY_NS + bytes_of(op) / BYTES_PER_NS;
}

static void finish(struct batch *batch, uint64_t end)
{
	for (struct operation *op = batch->operations; op < batch->end; op++) {
		if (op->to && carries_data(op) && !op->comm->aborted)
			take_data(op);
		op->comm->clock = end;
		op->comm->timed++;
	}
	free(batch);
}

/* All are announced before any is awaited, which is what a group is for. */
static uint64_t meet(struct batch *batch, uint64_t start)
{
	uint64_t end = 0;

	for (struct operation *op = batch->operations; op < batch->end; op++) {
		if (op->comm->aborted)
			return sim_later(start, sim_now());
		if (op->comm->timed != op->turn)
			return SIM_UNKNOWN;
		start = sim_later(start, op->comm->clock);
	}
	if (!batch->announced)
		for (struct operation *op = batch->operations; op < batch->end; op++)
			announce(op, batch->hangs ? SIM_UNKNOWN : start);
	batch->announced = true;
	for (struct operation *op = batch->operations; op < batch->end; op++)
		end = sim_later(end, end_of(op));
	return end;
}

static uint64_t end_batch(void *batch, uint64_t start)
{
	uint64_t end = meet(batch, start);

	if (end != SIM_UNKNOWN)
		finish(batch, end);
	return end;
}

static void run_on_host(void *batch)
{
	for (uint64_t start = sim_now(); end_batch(batch, start) == SIM_UNKNOWN;)
		usleep(50);
}

static CUresult launch_kernel(struct batch *batch, ncclStream stream)
{
	static _Atomic(CUkernel) kernels[OPERATION_KINDS];
	CUlaunchConfig config = { 8, 1, 1, 512, 1, 1, 0, stream, NULL, 0 };
	enum operation_kind kind = batch->operations[0].kind;
	CUkernel kernel = kernels[kind];

	if (!kernel && cuLibraryGetKernel(&kernel, NULL, kernel_names[kind]) == CUDA_SUCCESS)
		kernels[kind] = kernel;
	sim_attach(&(struct sim_task){ queue_batch, end_batch, batch });
	return cuLaunchKernelEx(&config, (CUfunction)kernel, NULL, NULL);
}

ncclResult_t batch_launch(const struct operation *operations, int count, ncclStream stream)
{
	struct batch *batch = new_batch(operations, count);
	CUresult result;

	if (on_stand_in_driver())
		result = launch_kernel(batch, stream);
	else
		result = cuLaunchHostFunc(stream, run_on_host, queue_batch(batch, false));
	if (!result)
		return ncclSuccess;
	free(batch);
	return ncclUnhandledCudaError;
}
