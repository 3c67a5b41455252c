/* A rank's communicator, and the memory in which it meets the other ranks. */
#ifndef SIM_NCCL_COMMUNICATOR_H
#define SIM_NCCL_COMMUNICATOR_H

#include <pthread.h>
#include <stdatomic.h>

#include "nccl.h"
#include "sim.h"

/* On a machine with a GPU, scripts/demo runs this library on NVIDIA's driver. */
#pragma weak sim_advance
#pragma weak sim_attach
#pragma weak sim_is_modelled

#define MAX_RANKS 32
#define MAX_GROUP 128
/* No rank gets further ahead of one that it waits for than two groups. */
#define SLOTS (4 * MAX_GROUP)
#define PARCEL_BYTES 16384

/* That a rank has started an operation. The signature is written last. */
struct arrival {
	_Atomic uint64_t signature;
	uint64_t time;
	unsigned parcel;
};

/* Operation n is in slot n. */
typedef struct arrival lane[SLOTS];

struct split {
	_Atomic uint64_t round;
	int color, key;
};

/* It is large, but only what is used is ever touched. */
struct meeting {
	atomic_int changes, joined;
	struct split splits[2][MAX_RANKS];
	lane collectives[MAX_RANKS];
	lane sends[MAX_RANKS][MAX_RANKS], receives[MAX_RANKS][MAX_RANKS]; /* [from][to] */
	char parcels[MAX_RANKS][SLOTS][PARCEL_BYTES];
};

/* As in the real one, the hash, rank and size lie together, far from the start. */
struct ncclComm {
	char unused[0x2340];
	uint64_t commHash;
	int rank, nRanks;
	uint64_t name; /* of its meeting */
	struct meeting *meeting;
	uint64_t collectives, sends[MAX_RANKS], receives[MAX_RANKS], splits, parcels;
	/* Its operations run in the order in which they were queued, whatever their streams. */
	_Atomic uint64_t queued, timed, clock;
	atomic_bool aborted, closed;
	pthread_t proxy;
};

static inline bool on_stand_in_driver(void)
{
	return sim_attach != NULL;
}

__attribute__((visibility("hidden"))) void meeting_wake(struct meeting *meeting);

#endif
