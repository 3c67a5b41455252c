#include "graph.h"

#include "common.h"

struct node {
	struct work work;
	int after[2];
	uint64_t end;
};

struct CUgraph_st {
	uint64_t id;
	bool closed;
	int count;
	struct node *nodes;
	CUgraph next;
};

struct replay {
	int count;
	struct node nodes[];
};

static _Atomic(CUgraph) graphs;

CUgraph graph_new(void)
{
	CUgraph graph = sim_allocate(sizeof(*graph));

	graph->next = graphs;
	graph->id = graph->next ? graph->next->id + 1 : 1;
	graphs = graph;
	return graph;
}

int graph_add(CUgraph graph, const struct work *work, int after, int also_after)
{
	struct node *nodes = reallocarray(graph->nodes, graph->count + 1, sizeof(*nodes));

	if (!nodes)
		abort();
	nodes[graph->count] = (struct node){ *work, { after, also_after }, SIM_UNKNOWN };
	graph->nodes = nodes;
	return graph->count++;
}

void graph_close(CUgraph graph)
{
	graph->closed = true;
}

bool graph_is_closed(CUgraph graph)
{
	return graph->closed;
}

uint64_t graph_id(CUgraph graph)
{
	return graph->id;
}

size_t graph_size(CUgraph graph)
{
	return graph->count;
}

bool graph_exists(CUgraph graph)
{
	for (CUgraph known = graphs; known; known = known->next)
		if (known == graph)
			return true;
	return false;
}

static void *queue_replay(void *plan, bool replayed)
{
	CUgraph graph = plan;
	struct replay *replay = sim_allocate(sizeof(*replay) + graph->count * sizeof(struct node));

	replay->count = graph->count;
	for (int i = 0; i < graph->count; i++) {
		replay->nodes[i] = graph->nodes[i];
		work_queue(&replay->nodes[i].work, true);
	}
	return replay;
}

static uint64_t start_of(const struct replay *replay, const struct node *node, uint64_t start)
{
	for (int i = 0; i < 2; i++)
		if (node->after[i] != GRAPH_NO_NODE)
			start = sim_later(start, replay->nodes[node->after[i]].end);
	return start;
}

/* A node depends only on earlier ones, so one pass times all that can be timed. */
static uint64_t end_replay(void *run, uint64_t start)
{
	struct replay *replay = run;
	uint64_t end = start;
	bool known = true;

	for (struct node *node = replay->nodes; node < replay->nodes + replay->count; node++) {
		if (node->end == SIM_UNKNOWN)
			node->end = work_end(&node->work, start_of(replay, node, start));
		known &= node->end != SIM_UNKNOWN;
		end = sim_later(end, node->end);
	}
	if (!known)
		return SIM_UNKNOWN;
	free(replay);
	return end;
}

struct work graph_replay(CUgraph graph)
{
	return (struct work){ .type = WORK_TASK, .task.how = { queue_replay, end_replay, graph } };
}
