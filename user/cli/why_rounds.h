/* Diagnoses the nodes' traces again and again as they grow, and does what why_plan.h says. */
#pragma once

#include "analysis/diagnosis/diagnosis.h"
#include "cli/nodes.h"

struct why_outcome {
	bool is_sure, ran_out;
};

/* Tells a report what has become of the nodes, if any were named. */
void why_add_nodes(const struct nodes *nodes, const struct model *model, struct report *report);

/* Returns when it is sure, after `limit` ns of watching, or when nodes_serve() says so. */
struct why_outcome why_rounds(struct nodes *nodes, int64_t limit, int64_t hang_after);
