#include "remote/cluster.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>

/* Logins take CPU time here, and each srun asks Slurm's controller for a step. */
#define CALLS_AT_ONCE 128
#define DESCRIPTORS_PER_NODE (NODE_STREAMS + 1) /* and its trace */
#define DESCRIPTORS_SPARE 64
#define DETACH_PATIENCE (5 * NS_PER_S)
#define SIGNAL_PATIENCE (500 * NS_PER_MS)
#define REAP_INTERVAL (5 * NS_PER_MS)

static int allow_descriptors(size_t nodes, struct error *err)
{
	rlim_t needed = nodes * DESCRIPTORS_PER_NODE + DESCRIPTORS_SPARE;
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
		return 0;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	if (limit.rlim_max >= needed)
		return 0;
	return error_set(
		err, EMFILE,
		"%zu nodes take %ju open files, and the limit is %ju.\nRaise the hard limit that 'ulimit -Hn' shows.",
		nodes, (uintmax_t)needed, (uintmax_t)limit.rlim_max);
}

int cluster_open(struct cluster *cluster, const struct host_list *hosts, struct error *err)
{
	int rc = allow_descriptors(map_count(&hosts->names), err);
	const void *host;

	if (rc == 0 && cluster->plan.transport->words.count)
		rc = own_binary_map(&cluster->plan.binary, err);
	if (rc < 0)
		return rc;
	map_for_each(host, &hosts->names) {
		struct node node = { map_key(host), cluster->nodes.count, .plan = &cluster->plan,
				     .channel = { -1, -1 }, .errors = -1 };

		*vec_add(&cluster->nodes) = node;
	}
	cluster->streams = xcalloc(cluster->nodes.count * NODE_STREAMS, sizeof(*cluster->streams));
	return 0;
}

size_t cluster_count(const struct cluster *cluster, enum node_state first, enum node_state last)
{
	size_t count = 0;

	vec_for_each(node, &cluster->nodes)
		count += node->state >= first && node->state <= last;
	return count;
}

bool cluster_serve(struct cluster *cluster, int64_t timeout)
{
	size_t calls = cluster_count(cluster, NODE_CALLED, NODE_RECEIVING);
	struct timespec wait = to_timespec(timeout);

	vec_for_each(node, &cluster->nodes) {
		if (node->state == NODE_WAITING && calls++ < CALLS_AT_ONCE)
			node_call(node);
		node_watch(node, &cluster->streams[node->index * NODE_STREAMS]);
	}
	ppoll(cluster->streams, cluster->nodes.count * NODE_STREAMS, &wait, NULL);
	vec_for_each(node, &cluster->nodes)
		node_serve(node, &cluster->streams[node->index * NODE_STREAMS]);
	return cluster_count(cluster, NODE_WAITING, NODE_TRACING) > 0;
}

void cluster_set_detail(struct cluster *cluster, int detail)
{
	vec_for_each(node, &cluster->nodes) {
		if (node->state == NODE_TRACING)
			channel_printf(&node->channel, MESSAGE_DETAIL, "%d", detail);
	}
}

void cluster_stop(struct cluster *cluster)
{
	vec_for_each(node, &cluster->nodes)
		node_stop(node);
}

void cluster_abandon(struct cluster *cluster)
{
	vec_for_each(node, &cluster->nodes)
		node_abandon(node);
}

static void reap_all(struct cluster *cluster, int signal, int64_t patience)
{
	int64_t deadline = clock_now() + patience;

	for (;; signal = 0) {
		bool all = true;

		vec_for_each(node, &cluster->nodes)
			all &= node_reap(node, signal);
		if (all || clock_now() > deadline)
			return;
		cluster_serve(cluster, REAP_INTERVAL);
	}
}

void cluster_close(struct cluster *cluster)
{
	cluster_abandon(cluster);
	reap_all(cluster, 0, DETACH_PATIENCE);
	reap_all(cluster, SIGTERM, SIGNAL_PATIENCE);
	reap_all(cluster, SIGKILL, SIGNAL_PATIENCE);
	vec_for_each(node, &cluster->nodes) {
		node_hang_up(node);
		free(node->reason);
	}
	vec_free(&cluster->nodes);
	free(cluster->streams);
	own_binary_unmap(&cluster->plan.binary);
	buffer_free(&cluster->plan.order);
	map_clear(&cluster->plan.greeted);
}
