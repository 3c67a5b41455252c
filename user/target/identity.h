/*
 * Who a process is: its command line with secrets masked, and its rank and job from an allowlist
 * of environment variables. An identity owns its strings; all zeros is ready for identity_reset().
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "trace/event.h"

#define IDENTITY_COMMAND_LIMIT 4096
#define IDENTITY_ENVIRONMENT_LIMIT (1 << 20)
#define IDENTITY_VALUE_LIMIT 512

struct identity {
	int32_t rank, local_rank, world_size;
	const char *rank_variable; /* the one that gave the rank */
	bool launcher;
	char *command, *job;
	VEC(struct attribute) attributes; /* keys are literals */
};

void identity_reset(struct identity *identity);
void identity_free(struct identity *identity);
void identity_copy(struct identity *to, const struct identity *from);
void identity_set(struct identity *identity, const char *key, const char *value);
const char *identity_get(const struct identity *identity, const char *key); /* or NULL */

/* In this order. Both take NUL-separated strings, as in /proc/PID/cmdline and environ. */
void identity_take_command(struct identity *identity, struct buffer *arguments);
void identity_take_environment(struct identity *identity, struct buffer *environment);

/* Sets `role`. `parent` may be NULL. */
void identity_take_role(struct identity *identity, const struct identity *parent);

/* Sets `cgroup`, and `container` and `pod_uid` where the path shows them. */
void identity_take_cgroups(struct identity *identity, char *proc_cgroup);
