#include "cli/why_rounds.h"

#include <pthread.h>

#include "analysis/diagnosis/nodes.h"
#include "capture/options.h"
#include "cli/command.h"
#include "cli/report.h"
#include "cli/why_plan.h"

/* The nodes flush every 0.4 s. A long diagnosis is followed by as long a rest. */
#define REST_AT_LEAST (250 * NS_PER_MS)
#define LAG_LIMIT NS_PER_S

/* One diagnosis. It has a thread of its own, so that the nodes are served meanwhile. */
struct round {
	pthread_t thread;
	bool runs;
	int64_t began, watched, hang_after;
	bool lacked_nodes;
	struct input input;
	struct report report;
};

struct watch {
	struct nodes *nodes;
	const struct why_times *times;
	struct round round;
	struct why_plan plan;
	enum why_move move;
	int64_t attached, next_round, last_round_took;
	size_t steps;
};

void why_add_nodes(const struct nodes *nodes, const struct model *model, struct report *report)
{
	static const enum node_fate fates[] = {
		[NODE_NO_JOB] = FATE_NO_JOB,
		[NODE_REFUSED] = FATE_REFUSED,
		[NODE_UNREACHABLE] = FATE_UNREACHABLE,
		[NODE_SLOW] = FATE_SLOW,
		[NODE_LOST] = FATE_LOST,
	};
	struct buffer text = { 0 };

	if (!nodes->are_named)
		return;
	vec_for_each(node, &nodes->cluster.nodes) {
		struct node_row row = {
			node->name, FATE_TRACED,	"",
			"",	    node->clock_offset, node->round_trip ? node->round_trip / 2 : -1
		};

		if (node->state == NODE_REPEATED)
			continue;
		if (node->state > NODE_DONE) {
			text.size = 0;
			describe_node(&text, node);
			row.fate = fates[node->state];
			row.trouble = buffer_text(&text);
		}
		report_add_node(report, row);
	}
	buffer_free(&text);
	report_weigh_nodes(report, model);
}

static void *diagnose_input(void *argument)
{
	struct round *round = argument;

	report_from_input(&round->input, round->hang_after, false, &round->report);
	return NULL;
}

static int64_t time_watched(const struct cluster *cluster)
{
	int64_t now = clock_now(), latest = 0;

	vec_for_each(node, &cluster->nodes) {
		if (node->state == NODE_TRACING)
			latest = MAX(latest, node->entered);
		else if (node->state == NODE_ATTACHING && node->traced)
			latest = now;
	}
	return latest ? now - latest : 0;
}

/* A capture that is still running has no end, and lacks nothing. */
static void allow_for_growth(const struct nodes *nodes, const struct model *model)
{
	struct job_capture *capture;

	map_for_each(capture, &model->captures) {
		size_t node = node_files_node_of(&nodes->files, capture->status->path);

		capture->is_cut_off &= node_has_ended(&nodes->cluster.nodes.items[node]);
	}
}

/* It may be about to be lost, and then to be the answer. */
static bool any_node_lags(const struct cluster *cluster)
{
	vec_for_each(node, &cluster->nodes) {
		if (node->state == NODE_TRACING && clock_now() - node->traced > LAG_LIMIT)
			return true;
	}
	return false;
}

/* The reader takes the files as they are when it opens them, which is between two writes. */
static void begin_round(struct watch *watch)
{
	char *source = node_files_source(&watch->nodes->files);
	struct round *round = &watch->round;
	struct error ignored;

	*round = (struct round){
		.began = clock_now(),
		.hang_after = watch->times->hang_after,
		.lacked_nodes = cluster_count(&watch->nodes->cluster, NODE_WAITING, NODE_ATTACHING),
		.input.no_progress = true,
	};
	round->watched = time_watched(&watch->nodes->cluster);
	watch->next_round = round->began + REST_AT_LEAST;
	if (input_open(&round->input, &source, 1, &ignored) == STATUS_DONE) {
		allow_for_growth(watch->nodes, round->input.model);
		round->runs = pthread_create(&round->thread, NULL, diagnose_input, round) == 0;
	}
	if (!round->runs)
		input_close(&round->input);
}

static void free_round(struct round *round)
{
	report_free(&round->report);
	input_close(&round->input);
	round->runs = false;
}

static void end_round(struct watch *watch)
{
	struct round *round = &watch->round;
	enum why_move before = watch->move;

	why_add_nodes(watch->nodes, round->input.model, &round->report);
	watch->move =
		why_plan_next(&watch->plan, &round->report, round->watched, round->lacked_nodes);
	watch->steps = why_steps_seen(&round->report);
	watch->last_round_took = clock_now() - round->began;
	watch->next_round = MAX(watch->next_round, clock_now() + watch->last_round_took);
	free_round(round);
	if (watch->move == before || watch->move == WHY_ANSWER)
		return;
	cluster_set_detail(&watch->nodes->cluster,
			   watch->move == WHY_LOOK_CLOSER ? DETAIL_FULL : DETAIL_LIGHT);
	progress_clear(&watch->nodes->progress);
	if (watch->move == WHY_LOOK_CLOSER)
		log_note("tracing every call for a few steps, to see where the time goes");
}

/* One that outlasted the limit would only delay the last, which is the report. */
static bool is_time_for_round(const struct watch *watch)
{
	int64_t now = clock_now();

	return watch->attached && !watch->round.runs && now >= watch->next_round &&
	       now - watch->attached + watch->last_round_took < watch->times->limit &&
	       !any_node_lags(&watch->nodes->cluster);
}

static void show_progress(const struct watch *watch)
{
	struct nodes *nodes = watch->nodes;
	size_t tracing = cluster_count(&nodes->cluster, NODE_TRACING, NODE_DONE);

	if (!watch->attached)
		progress_show(&nodes->progress, "attaching");
	else
		progress_show(&nodes->progress, "watching%s%s: %.0f s, %zu steps",
			      nodes->are_named ? " " : "",
			      nodes->are_named ? nodes_say_count(nodes, tracing).text : "",
			      (double)(clock_now() - watch->attached) / NS_PER_S, watch->steps);
}

struct why_outcome why_rounds(struct nodes *nodes, const struct why_times *times)
{
	struct watch watch = { nodes, times, .plan.hang_after = times->hang_after_attach };
	int64_t limit = times->limit;
	struct why_outcome outcome = { 0 };

	while (!outcome.is_sure && !outcome.ran_out && nodes_serve(nodes)) {
		if (!watch.attached && cluster_count(&nodes->cluster, NODE_TRACING, NODE_TRACING)) {
			watch.attached = clock_now();
			progress_clear(&nodes->progress);
			log_note("watching lightly until the answer is clear, for at most %s",
				 format_duration(limit).text);
		}
		if (watch.round.runs && pthread_tryjoin_np(watch.round.thread, NULL) == 0)
			end_round(&watch);
		else if (is_time_for_round(&watch))
			begin_round(&watch);
		show_progress(&watch);
		outcome.is_sure = watch.move == WHY_ANSWER;
		outcome.ran_out =
			!outcome.is_sure && watch.attached && clock_now() - watch.attached >= limit;
	}
	cluster_stop(&nodes->cluster);
	if (watch.round.runs) {
		while (pthread_tryjoin_np(watch.round.thread, NULL) != 0)
			nodes_serve(nodes);
		free_round(&watch.round);
	}
	return outcome;
}
