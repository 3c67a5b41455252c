/*
 * What a process says of itself: its command line with secrets masked, and an allowlist of its
 * environment variables. An identity owns its strings; all zeros is ready for identity_reset().
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "trace/event.h"

#define IDENTITY_COMMAND_LIMIT 4096
#define IDENTITY_ENVIRONMENT_LIMIT (1 << 20)
#define IDENTITY_VALUE_LIMIT 512
#define IDENTITY_LAUNCHER_WITHIN 4 /* generations, for the shells in between */

/* What the variables say of the rank, which rank_tree.h weighs against other evidence. */
struct rank_hint {
	int32_t rank, local_rank, world_size; /* -1 when not given */
	const char *variable;		      /* the one that gave the rank */
	int strength; /* 0 for no rank; greater for a variable that wins over others */
	bool of_mpi;
};

struct identity {
	struct rank_hint hint;
	bool launcher; /* by its name */
	bool environment_wiped;
	bool job_is_scheduled; /* a scheduler or a launcher gave the name, and not an address */
	char *command, *job;
	VEC(struct attribute) attributes; /* keys are literals */
};

void identity_reset(struct identity *identity);
void identity_free(struct identity *identity);
void identity_copy(struct identity *to, const struct identity *from);
/* Returns whether that changed anything. NULL removes the attribute. */
bool identity_set(struct identity *identity, const char *key, const char *value);
const char *identity_get(const struct identity *identity, const char *key); /* or NULL */

/* In this order. Both take NUL-separated strings, as in /proc/PID/cmdline and environ. */
void identity_take_command(struct identity *identity, struct buffer *arguments);
/* May come again, with later values. Returns whether any is new. */
bool identity_take_environment(struct identity *identity, struct buffer *environment);

/* NVIDIA's tools may load libcuda too, and are no jobs. */
bool is_management_tool(const char *comm);

/* Whether an entry that starts like this, as far as its "=", is on the allowlist. */
bool identity_keeps(const char *entry);

/* For a process whose rank is known otherwise: what its variables say, if they are about that. */
int32_t identity_local_rank(const struct identity *identity, int32_t rank, int32_t world_size);

/* What tells its job from another in the same allocation of a scheduler, or "". */
void identity_job_mark(const struct identity *identity, char *mark, size_t size);

/* Sets `cgroup`, and `container` and `pod_uid` where the path shows them. */
void identity_take_cgroups(struct identity *identity, char *proc_cgroup);
