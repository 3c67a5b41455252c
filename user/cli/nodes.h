/*
 * A capture on all the nodes of a job, as `why`, `record` and `stacks` run it. Start from all
 *zeros:
 *
 *	nodes_open(), node_files_create() to keep the trace, nodes_start(),
 *	nodes_serve() until there is enough, nodes_finish(), nodes_close() (always)
 */
#pragma once

#include "base/text.h"
#include "cli/nodes_files.h"
#include "cli/nodes_options.h"
#include "cli/record_progress.h"
#include "remote/cluster.h"
#include "remote/slurm.h"

/* The words of an agent's order. */
enum {
	ORDER_SLURM_JOB, /* or "" */
	ORDER_HISTORY,	 /* "" unless a monitor's is wanted */
	ORDER_COMMAND,	 /* a name, and the options of `record` after it */
};

struct nodes {
	struct host_list hosts;
	struct transport transport;
	struct slurm_id slurm_id;
	struct cluster cluster;
	struct node_files files;
	struct progress progress;
	bool are_named; /* if not, there is only this machine */
	bool uses_srun;
	size_t finds_shown, failures_shown;
	bool *is_mourned; /* by node: its failure has been told */
};

/* With no nodes named, it is this machine alone. Returns an exit status. */
int nodes_open(struct nodes *nodes, const struct nodes_options *options, struct error *err);

/* `command` ends with a NULL. From here on, a signal that would end the process asks for a stop. */
int nodes_start(struct nodes *nodes, char *const *command, bool wants_history, struct error *err);

/* Takes a moment. Returns false once all nodes have ended, a signal has come or the disk is full.
 */
bool nodes_serve(struct nodes *nodes);

/* Has every node end its trace, and waits for that. It fails, and says why, if none sent any. */
int nodes_finish(struct nodes *nodes, struct error *err);

/* Those that were traced to the end, or whose connection was lost on the way. */
size_t nodes_traced(const struct nodes *nodes);

/* Says why no node was traced, and returns a negative errno. */
int nodes_explain_failure(const struct nodes *nodes, struct error *err);

/* "3 of 4 nodes" */
struct formatted nodes_say_count(const struct nodes *nodes, size_t count);

/* Waits for the agents to detach. Unless `keep` is set, the output is removed. */
void nodes_close(struct nodes *nodes, bool keep);

/* Appends what became of a node that has ended: "n2 cannot be reached: No route to host." */
void describe_node(struct buffer *out, const struct node *node);
