/* Adds to a report what became of the nodes that were asked for a trace, which no trace can say. */
#pragma once

#include "analysis/diagnosis/report.h"
#include "job/model.h"

/* Copies the texts. Lines after the first of `trouble` become its advice. */
void report_add_node(struct report *report, struct node_row node);

/* Once all are added: a node that is absent is the cause of a hang, or else limits the verdict. */
void report_weigh_nodes(struct report *report, const struct model *model);
