/* `sidelight export`: a trace in another tool's format. */
#include <getopt.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "export/exporter.h"

static const struct exporter *const exporters[] = {
	&jsonl_exporter, &csv_exporter, &perfetto_exporter, &sqlite_exporter, &folded_exporter,
};

static int run_export(int argc, char **argv, struct error *err)
{
	static const struct option options[] = { { "type", 1, NULL, 't' },
						 { "output", 1, NULL, 'o' },
						 { 0 } };
	const struct exporter *exporter = NULL;
	struct sink_options output = { 0 };
	struct trace_reader *reader;
	const struct event *event;
	struct sink sink;
	void *state;
	int option;

	while ((option = next_option(argc, argv, "t:o:", options, err)) != -1) {
		if (option == '?')
			return STATUS_USAGE;
		if (option == 'o')
			output.path = optarg;
		for (size_t i = 0; option == 't' && i < ARRAY_SIZE(exporters); i++)
			if (strcmp(optarg, exporters[i]->name) == 0)
				exporter = exporters[i];
	}
	if (exporter != &jsonl_exporter || optind == argc)
		return usage_error(err, "export needs -t jsonl and a trace.");
	output.inputs = (const char *const *)argv + optind;
	output.input_count = (size_t)(argc - optind);
	if (trace_reader_open(&reader, output.inputs, output.input_count, err))
		return STATUS_FAILED;
	if (sink_open(&sink, &output, err)) {
		trace_reader_close(reader);
		return STATUS_FAILED;
	}
	state = exporter->create(&sink);
	while (sink_drain(&sink) && (event = trace_reader_next(reader)))
		exporter->add(state, event);
	exporter->destroy(state);
	trace_reader_close(reader);
	return sink_commit(&sink, err) ? STATUS_FAILED : STATUS_DONE;
}

const struct command export_command = {
	.name = "export",
	.summary = "write a trace in another tool's format",
	.help = "usage: sidelight export -t jsonl [-o OUT] FILE...\n",
	.run = run_export,
};
