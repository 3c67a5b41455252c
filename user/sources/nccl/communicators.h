/*
 * The communicators of one process, by handle. Each gets an id that is equal on all its members:
 * NCCL's own hash where that can be read and is unique, and otherwise one made from its creation.
 * For the event thread. All zeros is an empty set.
 */
#pragma once

#include "base/map.h"
#include "sources/nccl/layout.h"

/* What the call that made a communicator says of it. */
struct creation {
	uint64_t id;	    /* 0 if unknown */
	int32_t rank, size; /* a size of 0 is unknown */
	bool is_part;	    /* of another communicator */
	bool hash_readable; /* at least once it has been built */
	bool hash_repeats;  /* NCCL may give another communicator the same hash */
};

struct communicator {
	struct nccl_identity identity; /* a hash or a size of 0 is unknown */
	struct creation creation;
	bool seen_created;
	bool ambiguous;	       /* it has the same id as another, and nothing to set it apart */
	bool introduced;       /* its id and rank have been compared with the others' */
	struct map numberings; /* by tag and peer */
};

struct communicators {
	struct map by_handle;
	struct map part_hashes;
	/*
	 * A non-blocking creation shows no handle, so its communicator is known by its first use.
	 */
	struct creation pending;
	unsigned pending_count;
};

struct communicator *communicator_at(struct communicators *all, uint64_t handle);

/* 0 if it is not known. */
uint64_t communicator_id(const struct communicator *comm);

/* The `number`th split of `parent`, from 1. It has an id if the parent was seen created. */
struct creation creation_of_part(const struct communicator *parent, uint64_t number, uint64_t kind,
				 int64_t color, const char *nccl_version);

void communicator_create(struct communicator *comm, const struct creation *creation);
void communicator_expect(struct communicators *all, const struct creation *creation);
void communicator_end(struct communicator *comm);

/* Takes what a call read of it. `seen_whole` is whether every creation in the process was seen. */
void communicator_update(struct communicators *all, struct communicator *comm,
			 struct nccl_identity read, bool seen_whole);

enum introduction {
	INTRODUCED_BEFORE, /* or it cannot be yet */
	INTRODUCED_ALONE,
	INTRODUCED_AMONG_SEVERAL, /* the process is other members of it too */
};

enum introduction communicator_introduce(struct communicators *all, struct communicator *comm);

/*
 * The kernel counts a handle's calls of one kind, whichever communicator has it. From the count
 * `before` a call, returns its number in this one, from 1; or 0 if it belongs to an earlier one.
 */
uint64_t communicator_number(struct communicator *comm, uint64_t kind, uint64_t peer,
			     uint64_t before);

void communicators_free(struct communicators *all);
