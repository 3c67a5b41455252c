/* Diagnoses the nodes' traces again and again as they grow, and does what why_plan.h says. */
#pragma once

#include "analysis/diagnosis/diagnosis.h"
#include "cli/nodes.h"

struct why_times {
	int64_t limit;		   /* of watching, from when the first node's probes are in place */
	int64_t hang_after;	   /* as for a report */
	int64_t hang_after_attach; /* how long a job that stands still from the start is watched */
};

struct why_outcome {
	bool is_sure, ran_out;
};

/* Tells a report what has become of the nodes, if any were named. */
void why_add_nodes(const struct nodes *nodes, const struct model *model, struct report *report);

/* Returns when it is sure, at the limit, or when nodes_serve() says so. */
struct why_outcome why_rounds(struct nodes *nodes, const struct why_times *times);
