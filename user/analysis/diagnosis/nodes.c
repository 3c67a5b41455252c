#include "analysis/diagnosis/nodes.h"

#include "analysis/diagnosis/context.h"

#define NODES_SHOWN 8
/* A job has stopped with the loss of a node once it has stood still for both of these. */
#define STANDSTILL_AFTER_LOSS (5 * NS_PER_S)
#define STEPS_AFTER_LOSS 3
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

static bool lacks_ranks(const struct report *report, const struct job *job)
{
	vec_for_each(unjudged, &report->unjudged) {
		if (strcmp(unjudged->check, "all") == 0 && strcmp(unjudged->job, job->name) == 0)
			return true;
	}
	return false;
}

static const struct node_row *first_with(const struct report *report, enum node_fate fate)
{
	vec_for_each(node, &report->nodes) {
		if (node->fate == fate)
			return node;
	}
	return NULL;
}

/* The likeliest to hold the ranks that no trace has. One that refuses is up, and they may be well.
 */
static const struct node_row *find_absentee(const struct report *report)
{
	static const enum node_fate fates[] = { FATE_LOST, FATE_UNREACHABLE, FATE_SLOW,
						FATE_REFUSED, FATE_NO_JOB };

	for (size_t i = 0; i < ARRAY_SIZE(fates); i++) {
		if (first_with(report, fates[i]))
			return fates[i] == FATE_REFUSED ? NULL : first_with(report, fates[i]);
	}
	return NULL;
}

/* One of the ranks that are still traced, if some are not and all of these have long stood still.
 */
static const struct job_process *find_bereft(const struct report *report, const struct job *job)
{
	const struct job_process *bereft = NULL;
	int64_t limit = STANDSTILL_AFTER_LOSS;
	bool any_lost = false;

	vec_for_each(table, &report->tables)
		limit = MAX(limit, strcmp(table->job, job->name) == 0
					   ? STEPS_AFTER_LOSS * table->turn
					   : 0);
	vec_for_each(rank, &job->ranks) {
		const struct job_process *process = rank->process;

		if (process_capture(process)->is_cut_off)
			any_lost = true;
		else if (process->ended ||
			 process_seen_until(process) - process->last_progress < limit)
			return NULL;
		else
			bereft = process;
	}
	return any_lost ? bereft : NULL;
}

static void blame_node(struct report *report, struct finding *finding, const struct node_row *node)
{
	size_t shown = 0;

	fact_text(report, finding, "in_the_traces", finding->summary);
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
			"node %s does not answer, and the ranks on the other nodes stand still.",
			node->name);
		finding->advice =
			"Check that node's power, console and network. The ranks that wait are not at fault.";
		finding->action = ACTION_CHECK_HOST;
	} else {
		finding->cause = "rank_gone";
		finding->summary = say(
			report,
			"no rank runs on node %s, and the ranks on the other nodes stand still.",
			node->name);
		finding->advice =
			"Read the job's log of that node, to see why its ranks ended or never began.";
		finding->action = ACTION_UNKNOWN;
	}
}

static struct finding *find_hang(const struct report *report, const struct job *job)
{
	vec_for_each(finding, &report->findings) {
		if (strcmp(finding->rule, "hang") == 0 && strcmp(finding->job, job->name) == 0 &&
		    finding->attempt == job->attempt)
			return finding;
	}
	return NULL;
}

static void put_first(struct report *report, struct finding *finding)
{
	struct finding moved = *finding, *first = report->findings.items;

	memmove(first + 1, first, (size_t)(finding - first) * sizeof(*first));
	*first = moved;
	report->verdict = VERDICT_PROBLEM;
}

/* A hang that has a cause of its own keeps it. A rank whose trace breaks off only seems busy. */
static void weigh_for_job(struct report *report, const struct job *job)
{
	const struct node_row *suspect = first_with(report, FATE_LOST);
	const struct job_process *bereft = suspect ? find_bereft(report, job) : NULL;
	struct finding *hang = find_hang(report, job);
	bool is_unexplained = hang && strcmp(hang->cause, "not_visible") == 0;

	if (bereft && (!hang || strcmp(hang->cause, "rank_busy") == 0)) {
		if (hang)
			drop_finding(report, hang);
		hang = add_finding(report, "hang", SEVERITY_ERROR, "", bereft);
		hang->since = bereft->last_progress;
		hang->cost = process_seen_until(bereft) - hang->since;
	} else if (!is_unexplained) {
		return;
	} else if (!bereft) {
		suspect = lacks_ranks(report, job) ? find_absentee(report) : NULL;
	}
	if (!suspect)
		return;
	blame_node(report, hang, suspect);
	put_first(report, hang);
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

void report_weigh_nodes(struct report *report, const struct model *model)
{
	size_t idle = 0;

	vec_for_each(job, &model->jobs)
		weigh_for_job(report, *job);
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
