/*
 * The NCCL stand-in: the real signatures, for ranks that are processes or threads of one machine.
 *
 * An operation, or a group of them, is a kernel on its stream. It ends once every rank that it
 * needs has started the same operation, so the wait shows in a later synchronisation. If the ranks
 * disagree on the operation, count, type or root, it never ends, until ncclCommAbort().
 *
 * On a modelled GPU (see sim.h), small broadcasts, all-gathers and sends carry their data, which
 * PyTorch needs at its start. Nothing else moves any.
 */
#ifndef SIM_NCCL_H
#define SIM_NCCL_H

#include <stddef.h>

typedef struct ncclComm *ncclComm_t;
typedef struct CUstream_st *ncclStream;
typedef struct ncclConfig ncclConfig_t;
typedef struct ncclCollConfig ncclCollConfig_t;
typedef struct {
	char internal[128]; /* any text will do, as long as no other running job uses it */
} ncclUniqueId;

typedef enum {
	ncclSuccess,
	ncclUnhandledCudaError,
	ncclSystemError,
	ncclInternalError,
	ncclInvalidArgument,
	ncclInvalidUsage,
} ncclResult_t;

typedef enum {
	ncclSum,
	ncclProd,
	ncclMax,
	ncclMin,
	ncclAvg,
} ncclRedOp_t;

typedef enum {
	ncclInt8,
	ncclUint8,
	ncclInt32,
	ncclUint32,
	ncclInt64,
	ncclUint64,
	ncclFloat16,
	ncclFloat32,
	ncclFloat64,
	ncclBfloat16,
} ncclDataType_t;

#ifndef NCCL_VERSION
#define NCCL_VERSION 22800
#endif

#define NCCL_SPLIT_NOCOLOR (-1)

ncclResult_t ncclGetVersion(int *version);
ncclResult_t ncclGetUniqueId(ncclUniqueId *id);
ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank);
ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank,
				    ncclConfig_t *config);
ncclResult_t ncclCommInitRankScalable(ncclComm_t *comm, int size, int rank, int id_count,
				      ncclUniqueId *ids, ncclConfig_t *config);
ncclResult_t ncclCommInitAll(ncclComm_t *comms, int size, const int *devices);
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *part,
			   ncclConfig_t *config);
ncclResult_t ncclCommAbort(ncclComm_t comm);
ncclResult_t ncclCommDestroy(ncclComm_t comm);
ncclResult_t ncclCommFinalize(ncclComm_t comm);
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error);
ncclResult_t ncclCommCount(ncclComm_t comm, int *size);
ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank);

#define NCCL_DATA const void *from, void *to, size_t count, ncclDataType_t type
#define NCCL_PLACE ncclComm_t comm, ncclStream stream

ncclResult_t ncclAllReduce(NCCL_DATA, ncclRedOp_t op, NCCL_PLACE);
ncclResult_t ncclReduce(NCCL_DATA, ncclRedOp_t op, int root, NCCL_PLACE);
ncclResult_t ncclReduceScatter(NCCL_DATA, ncclRedOp_t op, NCCL_PLACE);
ncclResult_t ncclBroadcast(NCCL_DATA, int root, NCCL_PLACE);
ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, NCCL_PLACE);
ncclResult_t ncclAllGather(NCCL_DATA, NCCL_PLACE);
ncclResult_t ncclAlltoAll(NCCL_DATA, NCCL_PLACE);
ncclResult_t ncclGather(NCCL_DATA, int root, NCCL_PLACE);
ncclResult_t ncclScatter(NCCL_DATA, int root, NCCL_PLACE);
ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer, NCCL_PLACE);
ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer, NCCL_PLACE);
ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);

/* As in NCCL 2.32, these do not call the plain ones. */
#define NCCL_CONFIGURED NCCL_PLACE, const ncclCollConfig_t *config
ncclResult_t ncclAllReduceConfig(NCCL_DATA, ncclRedOp_t op, NCCL_CONFIGURED);
ncclResult_t ncclReduceConfig(NCCL_DATA, ncclRedOp_t op, int root, NCCL_CONFIGURED);
ncclResult_t ncclReduceScatterConfig(NCCL_DATA, ncclRedOp_t op, NCCL_CONFIGURED);
ncclResult_t ncclBroadcastConfig(NCCL_DATA, int root, NCCL_CONFIGURED);
ncclResult_t ncclAllGatherConfig(NCCL_DATA, NCCL_CONFIGURED);
ncclResult_t ncclAlltoAllConfig(NCCL_DATA, NCCL_CONFIGURED);
ncclResult_t ncclGatherConfig(NCCL_DATA, int root, NCCL_CONFIGURED);
ncclResult_t ncclScatterConfig(NCCL_DATA, int root, NCCL_CONFIGURED);

#endif
