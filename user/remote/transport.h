/* How a node is reached: a command that gives a shell there, into which no name is ever pasted. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "remote/child.h"

/* The name of this machine, for which no transport is needed. */
#define LOCAL_NODE "localhost"

/* All zeros is an empty one. */
struct transport {
	VEC(char *) words; /* in which {} stands for the node's name */
	bool is_users;
	uid_t uid; /* as for a child */
	gid_t gid;
};

void transport_ssh(struct transport *transport);
/* A step of its own on each node of a running job, so that one node's failure ends no other. */
void transport_srun(struct transport *transport, const char *job);
/* Splits a command at spaces, with quotes as in a shell. Without {} the name comes last. */
int transport_parse(struct transport *transport, const char *command, struct error *err);

/* Whether the agent of this node is simply a child of this process. */
bool transport_is_direct(const struct transport *transport, const char *node);

/* Starts that agent, or else a shell on the node that reads its commands from the child's input. */
int transport_open(const struct transport *transport, const char *node, struct child *child,
		   struct error *err);

void transport_free(struct transport *transport);
