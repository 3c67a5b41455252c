/*
 * Decides each process's rank, job and role from what is known of it and of its relatives. It reads
 * nothing itself. The tree owns its nodes; all zeros is an empty one. For one thread.
 *
 * A process's default process group counts most, then its widest communicator, then a variable that
 * it did not merely inherit. What a rank starts is its worker. What starts a process with better
 * evidence than its own is a launcher.
 */
#pragma once

#include "base/map.h"
#include "target/identity.h"
#include "target/process_groups.h"

/* A process's place in a communicator. A size of 0 is none. */
struct membership {
	int32_t rank, size;
	bool from_id;	    /* it was seen to be made from a unique id, not from another one */
	bool among_several; /* the process is other members of it too, so that it gives no rank */
	char name[RENDEZVOUS_SIZE]; /* equal on all members; "" if unknown */
};

struct placement {
	int32_t rank, local_rank, world_size; /* -1 when unknown */
	const char *role, *rank_from;	      /* literals, or NULL */
	char *job;
};

struct rank_node {
	/* The caller keeps these up to date. */
	struct rank_hint at_exec, now;
	const struct identity *identity; /* NULL once the process has ended */
	struct process_group group;	 /* a size of 0 is none */
	struct membership communicator;
	uint64_t network; /* its network namespace; 0 until that has been read */
	uint64_t start_time;
	pid_t ppid;
	bool has_launcher_name, uses_mpi;
	bool just_forked; /* so that its variables are its parent's */
	void *context;

	struct placement placement;

	/* The tree's own. */
	struct rank_node *parent;
	size_t children;
	int strength;  /* of its own evidence; 0 for none */
	int outranked; /* the strongest that any descendant has had */
	bool has_own_hint, starts_ranks, sets_for_children;
	uint64_t copied_group; /* the address of one that came with a fork */
	uint64_t renamed_job;  /* the key of its job when that was given a longer name */
	bool renamed_by_network;
};

struct rank_tree {
	struct map nodes;
	uint64_t serial;
};

/* `parent` may be NULL. Fill the node in, and then call rank_tree_place(). */
struct rank_node *rank_tree_add(struct rank_tree *tree, struct rank_node *parent);

/* For a parent that is found after its child. */
void rank_tree_adopt(struct rank_node *parent, struct rank_node *child);

/* Whether its variables name a rank that none of its ancestors is known to have given it. */
bool rank_node_has_own_hint(const struct rank_node *node);

/* Places a new node. Returns true if that took rank_tree_resolve(), so others may have moved. */
bool rank_tree_place(struct rank_tree *tree, struct rank_node *node);

/* Sets the placement of every node whose process lives, after any change. */
void rank_tree_resolve(struct rank_tree *tree);

/* The process has ended, and the node is no longer the caller's. */
void rank_tree_end(struct rank_tree *tree, struct rank_node *node);

void rank_tree_free(struct rank_tree *tree);
