#include "analysis/diagnosis/nodes.h"

#include "analysis/diagnosis/context.h"

#define NODES_SHOWN 8
/* A smaller offset changes no order that a rule relies on. */
#define OFFSET_WORTH_TELLING (10 * NS_PER_MS)

void report_add_node(struct report *report, struct node_row node)
{
	int length = (int)strcspn(node.trouble, "\n");

	node.name = say(report, "%s", node.name);
	node.advice = say(report, "%s", node.trouble + length + (node.trouble[length] != '\0'));
	length -= length && node.trouble[length - 1] == '.';
	node.trouble = say(report, "%.*s", length, node.trouble);
	*vec_add(&report->nodes) = node;
}

static bool is_silent(const struct node_row *node)
{
	return node->fate == FATE_UNREACHABLE || node->fate == FATE_SLOW || node->fate == FATE_LOST;
}

static bool lacks_ranks(const struct report *report, const struct finding *finding)
{
	vec_for_each(unjudged, &report->unjudged) {
		if (strcmp(unjudged->check, "all") == 0 && strcmp(unjudged->job, finding->job) == 0)
			return true;
	}
	return false;
}

/* The likeliest to hold what a job waits for. One that refuses is up, and may be well. */
static const struct node_row *find_suspect(const struct report *report,
					   const struct finding *finding)
{
	const struct node_row *suspect = NULL;
	bool lacks = lacks_ranks(report, finding);

	vec_for_each(node, &report->nodes) {
		if (node->fate == FATE_LOST || (lacks && is_silent(node)))
			return node;
		if (lacks && !suspect && node->fate == FATE_NO_JOB)
			suspect = node;
	}
	vec_for_each(node, &report->nodes)
		suspect = node->fate == FATE_REFUSED ? NULL : suspect;
	return suspect;
}

static void blame_node(struct report *report, struct finding *finding, const struct node_row *node)
{
	size_t shown = 0;

	fact_text(report, finding, "on_the_other_nodes", finding->summary);
	vec_for_each(each, &report->nodes) {
		if (each->fate != FATE_TRACED && shown++ < NODES_SHOWN)
			fact_item(report, finding, "nodes", each->trouble);
	}
	finding->host = node->name;
	finding->rank = finding->pid = -1;
	finding->severity = SEVERITY_ERROR;
	if (is_silent(node)) {
		finding->cause = "node_unreachable";
		finding->summary = say(
			report,
			"node %s does not answer, and the ranks on the other nodes are waiting.",
			node->name);
		finding->advice =
			"Check that node's power, console and network. The ranks that wait are not at fault.";
		finding->action = ACTION_CHECK_HOST;
	} else {
		finding->cause = "rank_gone";
		finding->summary = say(
			report,
			"no rank runs on node %s, and the ranks on the other nodes are waiting.",
			node->name);
		finding->advice =
			"Read the job's log of that node, to see why its ranks ended or never began.";
		finding->action = ACTION_UNKNOWN;
	}
}

static void note_clocks(struct report *report)
{
	const struct node_row *worst = NULL;

	vec_for_each(node, &report->nodes) {
		if (llabs(node->clock_offset) > MAX(OFFSET_WORTH_TELLING, node->clock_bound) &&
		    (!worst || llabs(node->clock_offset) > llabs(worst->clock_offset)))
			worst = node;
	}
	if (worst)
		buffer_printf(
			&report->not_covered,
			"the clock of %s is %s %s this machine's; the trace is corrected for that.\n",
			worst->name, format_duration(llabs(worst->clock_offset)).text,
			worst->clock_offset > 0 ? "ahead of" : "behind");
}

void report_weigh_nodes(struct report *report)
{
	size_t idle = 0;

	vec_for_each(finding, &report->findings) {
		const struct node_row *suspect =
			strcmp(finding->rule, "hang") == 0 &&
					strcmp(finding->cause, "not_visible") == 0
				? find_suspect(report, finding)
				: NULL;

		if (suspect)
			blame_node(report, finding, suspect);
	}
	vec_for_each(node, &report->nodes) {
		if (node->fate == FATE_NO_JOB && ++idle <= NODES_SHOWN)
			buffer_printf(&report->not_covered, "%s.\n", node->trouble);
		if (node->fate == FATE_TRACED || node->fate == FATE_NO_JOB)
			continue;
		*vec_add(&report->unjudged) = (struct unjudged){
			"node",
			"",
			0,
			node->trouble,
			*node->advice ? node->advice : "Check that node, and the way to it.",
			true
		};
		if (report->verdict == VERDICT_HEALTHY)
			report->verdict = VERDICT_CANNOT_JUDGE;
	}
	if (idle > NODES_SHOWN)
		buffer_printf(&report->not_covered, "%zu more nodes have no job.\n",
			      idle - NODES_SHOWN);
	note_clocks(report);
}
