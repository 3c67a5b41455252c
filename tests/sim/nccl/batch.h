/* The operations of one call or one group, which are launched as one kernel. */
#ifndef SIM_NCCL_BATCH_H
#define SIM_NCCL_BATCH_H

#include "communicator.h"

enum operation_kind {
	ALL_REDUCE,
	REDUCE,
	REDUCE_SCATTER,
	BROADCAST,
	ALL_GATHER,
	ALL_TO_ALL,
	GATHER,
	SCATTER,
	SEND,
	RECEIVE,
	OPERATION_KINDS,
};

struct operation {
	ncclComm_t comm;
	enum operation_kind kind;
	const void *from;
	void *to;
	size_t count;
	ncclDataType_t type;
	int peer; /* or root */

	/* Given when it is queued, which for a captured one is at each replay. */
	uint64_t turn, slot, signature;
	lane *own, *others;
	int other_count;
};

/* Copies the operations. */
__attribute__((visibility("hidden"))) ncclResult_t batch_launch(const struct operation *operations,
								int count, ncclStream stream);

#endif
