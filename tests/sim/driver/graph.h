/* Captured work, and its replays. Graphs live as long as the process. */
#ifndef SIM_GRAPH_H
#define SIM_GRAPH_H

#include "work.h"

#define GRAPH_NO_NODE (-1)

#pragma GCC visibility push(hidden)

/* These need the device's lock. */
CUgraph graph_new(void);
/* Adds a node that starts after up to two earlier ones, and returns its number. */
int graph_add(CUgraph graph, const struct work *work, int after, int also_after);
void graph_close(CUgraph graph);
bool graph_is_closed(CUgraph graph);

uint64_t graph_id(CUgraph graph);
size_t graph_size(CUgraph graph);
bool graph_exists(CUgraph graph);
/* A whole replay is one operation of its stream. */
struct work graph_replay(CUgraph graph);

#pragma GCC visibility pop
#endif
