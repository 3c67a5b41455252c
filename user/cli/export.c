/* `sidelight export`: a trace in another tool's format. */
#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/input.h"
#include "export/exporter.h"

#define FORMATS "jsonl, csv, perfetto, sqlite or folded"

static const struct exporter *const exporters[] = {
	&jsonl_exporter, &csv_exporter, &perfetto_exporter, &sqlite_exporter, &folded_exporter,
};

struct request {
	const struct exporter *exporter;
	struct sink_options output;
	enum {
		OVERWRITE_IF_NAMED,
		OVERWRITE_ALWAYS,
		OVERWRITE_NEVER
	} overwrite;
	bool quiet;
	char *default_path;
};

static int choose_format(struct request *request, const char *name, struct error *err)
{
	const char *similar = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(exporters); i++) {
		if (strcasecmp(exporters[i]->name, name) == 0) {
			request->exporter = exporters[i];
			return STATUS_DONE;
		}
		if (text_distance(exporters[i]->name, name) <= 2)
			similar = exporters[i]->name;
	}
	usage_error(err, "unknown format '%s': -t takes " FORMATS ".", name);
	if (similar)
		error_advise(err, "Did you mean %s?", similar);
	return STATUS_USAGE;
}

/* A switch may stand alone, or have nsys's true or false after it. */
static int read_switch(int argc, char **argv, bool *value, struct error *err)
{
	const char *word = optarg ? optarg : optind < argc ? argv[optind] : "";
	bool is_false = strcasecmp(word, "false") == 0;
	bool is_value = is_false || strcasecmp(word, "true") == 0;

	if (optarg && !is_value)
		return usage_error(err, "'%s' takes true or false.", argv[optind - 1]);
	optind += !optarg && is_value;
	*value = !is_false;
	return STATUS_DONE;
}

static int read_options(struct request *request, struct input *input, int argc, char **argv,
			struct error *err)
{
	static const struct option options[] = {
		{ "type", required_argument, NULL, 't' },
		{ "output", required_argument, NULL, 'o' },
		{ "force-overwrite", optional_argument, NULL, 'f' },
		{ "quiet", optional_argument, NULL, 'q' },
		{ "zstd", no_argument, NULL, 'z' },
		INPUT_OPTIONS,
		{ 0 },
	};
	int option, status = STATUS_DONE;
	bool force = false;

	while (!status && (option = next_option(argc, argv, "t:o:fqz", options, err)) != -1) {
		if (option == 't') {
			status = choose_format(request, optarg, err);
		} else if (option == 'o') {
			request->output.path = optarg;
		} else if (option == 'f') {
			status = read_switch(argc, argv, &force, err);
			request->overwrite = force ? OVERWRITE_ALWAYS : OVERWRITE_NEVER;
		} else if (option == 'q') {
			status = read_switch(argc, argv, &request->quiet, err);
		} else if (option == 'z') {
			request->output.compress = true;
		} else {
			status = input_option(input, option, err);
		}
	}
	return status;
}

/* job.sltrace and the directory job/ both give job.EXTENSION. */
static char *default_path(const char *input, const char *extension)
{
	size_t length = strlen(input);

	while (length && strchr("/.", input[length - 1]))
		length--;
	if (text_ends_with(input, ".sltrace"))
		length -= strlen(".sltrace");
	if (!length || input[length - 1] == '/')
		return xasprintf("export%s", extension);
	return xasprintf("%.*s%s", (int)length, input, extension);
}

static int name_output(struct request *request, const char *first_input, struct error *err)
{
	const struct exporter *exporter = request->exporter;
	struct sink_options *output = &request->output;
	bool named = output->path;
	struct stat existing;

	if (!named && exporter->extension)
		output->path = request->default_path =
			default_path(first_input, exporter->extension);
	if (output->path && !*output->path)
		return usage_error(err, "the output's name is empty.");
	output->compress |= output->path && text_ends_with(output->path, ".zst");
	if (output->compress && exporter->extension)
		return usage_error(err, "the readers of %s files do not open compressed ones.",
				   exporter->name);
	if (request->overwrite == OVERWRITE_ALWAYS ||
	    (request->overwrite == OVERWRITE_IF_NAMED && named))
		return STATUS_DONE;
	if (!output->path || lstat(output->path, &existing) != 0 || !S_ISREG(existing.st_mode))
		return STATUS_DONE;
	error_set(err, EEXIST, "'%s' exists.", output->path);
	error_advise(err,
		     "Replace it with --force-overwrite=true, or choose another name with -o.");
	return STATUS_FAILED;
}

static int open_output(struct request *request, struct sink *sink, struct error *err)
{
	int status = STATUS_DONE;

	if (sink_open(sink, &request->output, err))
		return STATUS_FAILED;
	if (request->exporter->needs_file && !sink->temporary)
		status = usage_error(err, "%s cannot be written to a stream: name a file with -o.",
				     request->exporter->name);
	else if (sink->is_terminal && (request->output.compress || request->exporter->extension))
		status = usage_error(err, "this output is binary: name a file with -o.");
	else
		give_to_invoking_user(sink);
	if (status)
		sink_discard(sink);
	return status;
}

static void convert(const struct exporter *exporter, struct input *input, struct sink *sink)
{
	void *state = exporter->create(sink);
	const struct event *event;
	struct stat output;

	input_preload(input);
	if (exporter->survey && fstat(sink->fd, &output) == 0 && S_ISREG(output.st_mode)) {
		while ((event = input_next(input)))
			exporter->survey(state, event);
		input_rewind(input);
	}
	input->activity = "exporting";
	if (exporter->begin)
		exporter->begin(state, input->reader, &input->filter);
	while (sink_drain(sink) && (event = input_next(input)))
		exporter->add(state, event);
	if (exporter->finish && !sink->failure)
		exporter->finish(state, input->reader);
	exporter->destroy(state);
}

static int write_output(struct request *request, struct input *input, struct error *err)
{
	struct sink sink;
	int status;

	request->output.inputs = input->paths;
	request->output.input_count = input->path_count;
	status = open_output(request, &sink, err);
	if (status)
		return status;
	input->no_progress = request->quiet || sink.is_terminal;
	convert(request->exporter, input, &sink);
	if (sink_commit(&sink, err))
		return STATUS_FAILED;
	input_warn(input);
	if (request->default_path && !request->quiet)
		log_note("wrote %s events to %s", format_count(input->events).text, sink.name);
	return STATUS_DONE;
}

static int run_export(int argc, char **argv, struct error *err)
{
	struct request request = { 0 };
	struct input input = { .as_recorded = true };
	int status = read_options(&request, &input, argc, argv, err);

	if (!status && !request.exporter) {
		usage_error(err, "choose a format with -t: " FORMATS ".");
		status = STATUS_USAGE;
	}
	if (!status)
		status = input_open(&input, argv + optind, argc - optind, err);
	if (!status)
		status = name_output(&request, argv[optind], err);
	if (!status)
		status = write_output(&request, &input, err);
	input_close(&input);
	free(request.default_path);
	return status;
}

const struct command export_command = {
	.name = "export",
	.summary = "write a trace in another tool's format",
	.help = "usage: sidelight export -t FORMAT [-o OUT] [FILTERS] FILE...\n"
		"\n"
		"  -t, --type FORMAT\n"
		"        perfetto   a timeline for ui.perfetto.dev; by default FILE.pftrace\n"
		"        sqlite     nsys's tables and more; by default FILE.sqlite\n"
		"        jsonl      one JSON object for each event; by default on stdout\n"
		"        csv        one row for each event; by default on stdout\n"
		"        folded     stacks for flame graphs; by default on stdout\n"
		"  -o, --output OUT             replaced once the export is whole; - is stdout\n"
		"  -z, --zstd                   compress text formats, as an OUT ending in .zst does\n"
		"  -f, --force-overwrite        replace a file that has the default name\n"
		"  -q, --quiet                  show no progress\n"
		"\n" INPUT_HELP,
	.run = run_export,
};
