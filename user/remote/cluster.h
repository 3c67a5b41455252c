/*
 * The coordinator: runs an agent on each node, and hears from them all. A node that fails is left
 * behind with its reason, and the rest go on. For one thread, which ignores SIGPIPE and calls
 * cluster_serve() several times a second: agents that hear nothing detach.
 */
#pragma once

#include "remote/host_list.h"
#include "remote/node.h"

/* Fill in the plan's transport, order and receiver, and zero the rest. */
struct cluster {
	struct node_plan plan;
	VEC(struct node) nodes;
	struct pollfd *streams;
};

/* The hosts must outlive the cluster, which is to be closed whatever this returns. */
int cluster_open(struct cluster *cluster, const struct host_list *hosts, struct error *err);

/* Waits up to `timeout` ns for news, or for a signal. Returns false once every node has ended. */
bool cluster_serve(struct cluster *cluster, int64_t timeout);

/* How many nodes are in these states, or between them. */
size_t cluster_count(const struct cluster *cluster, enum node_state first, enum node_state last);

void cluster_set_detail(struct cluster *cluster, int detail);
void cluster_stop(struct cluster *cluster);
/* Hangs up on the nodes that have not ended. */
void cluster_abandon(struct cluster *cluster);

/* Waits for the agents to detach, and ends the transports that are left. */
void cluster_close(struct cluster *cluster);
