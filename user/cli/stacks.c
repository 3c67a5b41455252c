/* sidelight stacks: a capture that takes its stack dump on attach, and nothing else. */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>

#include "analysis/diagnosis/diagnosis.h"
#include "base/clock.h"
#include "capture/capture.h"
#include "cli/input.h"
#include "cli/nodes.h"
#include "cli/record.h"
#include "export/stacks_text.h"
#include "kernel/rings.h"
#include "sources/registry.h"

#define NOTES_TIMEOUT NS_PER_S

struct survey {
	struct record_request request;
	bool json, all;
	struct model model;
	int64_t now;
	struct stack_groups groups;
	struct map notes;
};

static int parse(struct survey *survey, int argc, char **argv, struct error *err)
{
	static const struct option options[] = {
		{ "pid", required_argument, NULL, 'P' },
		{ "json", no_argument, NULL, 'j' },
		{ "all", no_argument, NULL, 'a' },
		NODES_OPTIONS,
		{ 0 },
	};
	int option, status = STATUS_DONE;

	while (status == STATUS_DONE &&
	       (option = next_option(argc, argv, "", options, err)) != -1) {
		if (option == 'j')
			survey->json = true;
		else if (option == 'a')
			survey->all = true;
		else if (!take_nodes_option(&survey->request.nodes, option))
			status = option == 'P' ? take_pids(&survey->request, err) : STATUS_USAGE;
	}
	if (status == STATUS_DONE && optind < argc && survey->request.pids.count)
		return usage_error(err, "--pid takes process ids, and '%s' is not one.",
				   argv[optind]);
	if (status == STATUS_DONE)
		status = check_nodes_options(&survey->request.nodes, survey->request.pids.count,
					     err);
	if (status == STATUS_DONE && names_nodes(&survey->request.nodes))
		return optind < argc ? usage_error(err, "stacks takes no argument such as '%s'.",
						   argv[optind])
				     : STATUS_DONE;
	if (status == STATUS_DONE && !survey->request.pids.count)
		return usage_error(err, "give the job as --pid P, such as the pid of torchrun.");
	return status;
}

static void note_event(struct survey *survey, const struct event *event)
{
	char *note;

	survey->now = MAX(survey->now, event->ts);
	if (event->type->id == TYPE_STACK_DUMP)
		stack_groups_add(&survey->groups, event);
	if (event->type->kind != KIND_COVERAGE || !*event_text(event, FIELD_DETAIL, "") ||
	    !*event_text(event, FIELD_PATH, ""))
		return;
	note = xasprintf("%s: %s", event_text(event, FIELD_PATH, ""),
			 event_text(event, FIELD_DETAIL, ""));
	map_intern(&survey->notes, note);
	free(note);
}

static void take_event(void *context, const struct event *event)
{
	struct survey *survey = context;

	model_add(&survey->model, event);
	note_event(survey, event);
}

static int flush_nothing(void *context, int64_t now, bool last)
{
	return 0;
}

static int print(struct survey *survey, struct model *model, struct error *err)
{
	struct buffer out = { 0 }, waits = { 0 };
	const void *note;
	bool written;

	if (!survey->groups.threads.count)
		return error_set(err, ESRCH,
				 "no thread could be read; the job may have just ended.");
	stack_groups_finish(&survey->groups);
	model_checkpoint(model);
	describe_waits(model, survey->now, &waits);
	if (survey->json)
		stacks_json(&out, &survey->groups, buffer_text(&waits), &survey->notes);
	else
		stacks_text(&out, &survey->groups, buffer_text(&waits), survey->all);
	buffer_free(&waits);
	written = fwrite(out.data, 1, out.size, stdout) == out.size && fflush(stdout) == 0;
	buffer_free(&out);
	map_for_each(note, &survey->notes)
		log_note("%s", (const char *)map_key(note));
	return written ? 0 : error_set_errno(err, errno, "cannot write the stacks");
}

static int take_survey(struct survey *survey, struct error *err)
{
	const struct capture_sink sink = { survey, take_event, flush_nothing };
	const struct capture_options *options = &survey->request.options;
	struct capture *capture = NULL;
	int result = check_pids(options->pids, options->pid_count, err);

	if (result == 0)
		result = capture_open(&capture, options, err);
	if (result == 0)
		survey->model.live_host = capture_info(capture)->host;
	if (result == 0)
		result = capture_start(capture, &sink, err);
	if (result == 0) {
		capture_settle(capture, NOTES_TIMEOUT);
		capture_stop(capture);
		result = print(survey, &survey->model, err);
	}
	capture_close(capture);
	return result;
}

static int print_traces(struct survey *survey, const struct nodes *nodes, struct error *err)
{
	char *source = node_files_source(&nodes->files);
	struct input input = { .in_full = true };
	struct buffer text = { 0 };
	int status = input_open(&input, &source, 1, err);

	/* On a terminal, nodes_finish() has told of these. */
	vec_for_each(node, &nodes->cluster.nodes) {
		text.size = 0;
		describe_node(&text, node);
		if (survey->json && node->state > NODE_REPEATED)
			map_intern(&survey->notes, buffer_text(&text));
	}
	buffer_free(&text);
	if (status == STATUS_DONE) {
		input_preload(&input);
		for (const struct event *event; (event = input_next(&input));)
			note_event(survey, event);
		status = print(survey, input.model, err) < 0 ? STATUS_FAILED : STATUS_DONE;
	}
	input_close(&input);
	return status;
}

static int survey_nodes(struct survey *survey, struct error *err)
{
	static char *const command[] = { "stacks",	    "--trace=none",
					 "--stacks=attach", "--buffer-size=64K",
					 "--duration=1ns",  NULL };
	struct nodes nodes = { 0 };
	int status = nodes_open(&nodes, &survey->request.nodes, err);

	if (status == STATUS_DONE && nodes_start(&nodes, command, false, err) < 0)
		status = STATUS_FAILED;
	while (status == STATUS_DONE && nodes_serve(&nodes))
		progress_show(
			&nodes.progress, "%s answered",
			nodes_say_count(&nodes, cluster_count(&nodes.cluster, NODE_DONE, NODE_DONE))
				.text);
	if (status == STATUS_DONE)
		status = nodes_finish(&nodes, err) < 0 ? STATUS_FAILED
						       : print_traces(survey, &nodes, err);
	nodes_close(&nodes, false);
	return status;
}

static int run(int argc, char **argv, struct error *err)
{
	struct survey survey = { .request.options = { .scope = SCOPE_PIDS,
						      .registry = source_registry,
						      .sources = SOURCE_BIT(SOURCE_PROCESS),
						      .ring_size = RING_SIZE_MIN,
						      .stacks = "attach" } };
	int status = parse(&survey, argc, argv, err);

	if (status == STATUS_DONE && names_nodes(&survey.request.nodes))
		status = survey_nodes(&survey, err);
	else if (status == STATUS_DONE && take_survey(&survey, err) < 0)
		status = STATUS_FAILED;
	stack_groups_free(&survey.groups);
	model_free(&survey.model);
	map_clear(&survey.notes);
	vec_free(&survey.request.pids);
	return status;
}

const struct command stacks_command = {
	.name = "stacks",
	.summary = "show where every rank is right now",
	.help = "Usage: sidelight stacks [--all] [--json] --pid P[,P...]\n"
		"       sidelight stacks [--all] [--json] --slurm JOB | --hosts LIST | --hostfile FILE\n"
		"\n"
		"Says where each rank is and what it waits for. Then it shows the Python and native\n"
		"stack of each thread of the processes and their descendants. Threads that are in the\n"
		"same place are shown once. The job is not stopped, and no probe is put on it.\n"
		"\n"
		"  --pid P[,P...]   the job, as in $(pgrep python); the pid of torchrun is enough\n"
		"  --all            also the threads that sleep inside a library\n"
		"  --json           one JSON object, with every thread\n"
		"\n" NODES_HELP,
	.run = run,
};
