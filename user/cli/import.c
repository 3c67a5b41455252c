/* sidelight import: the files of torch.profiler and nsys, as a trace. */
#include "import/import.h"

#include <errno.h>
#include <getopt.h>
#include <sys/stat.h>

#include "cli/command.h"
#include "export/sink.h"

struct request {
	const char *output;
	bool force;
	struct import_inputs inputs;
};

static int parse(struct request *request, int argc, char **argv, struct error *err)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "force-overwrite", no_argument, NULL, 'f' },
		{ 0 },
	};

	for (int option; (option = next_option(argc, argv, "o:f", options, err)) != -1;) {
		if (option == '?')
			return STATUS_USAGE;
		request->output = option == 'o' ? optarg : request->output;
		request->force |= option == 'f';
	}
	if (!*request->output || strcmp(request->output, "-") == 0)
		return usage_error(err, "name the trace to write, as in -o job.sltrace.");
	if (optind == argc)
		return usage_error(
			err, "name a file of torch.profiler or nsys, or a directory of them.");
	for (int i = optind; i < argc; i++) {
		if (import_inputs_add(&request->inputs, argv[i], err) < 0)
			return STATUS_FAILED;
	}
	return STATUS_DONE;
}

static void tell(const char *path, const struct import_totals *totals, uint64_t bytes)
{
	struct buffer word = { 0 };

	text_quote(&word, path);
	log_note(
		"wrote %s: %s events of %s file%s, %s.\n"
		"Kernels: %s. Copies and memsets: %s. Steps: %s.\n%s"
		"Next: sidelight report %s",
		path, format_count(totals->events).text, format_count(totals->files).text,
		totals->files == 1 ? "" : "s", format_bytes(bytes).text,
		format_count(totals->kernels).text, format_count(totals->transfers).text,
		format_count(totals->steps).text,
		totals->ranks_from_devices
			? "nsys does not record ranks, so they are numbered in the order of their GPUs.\n"
			: "",
		buffer_text(&word));
	buffer_free(&word);
}

static int write_trace(const struct request *request, struct error *err)
{
	const struct sink_options options = { request->output, false,
					      (const char *const *)request->inputs.paths.items,
					      request->inputs.paths.count, true };
	struct import_totals totals = { 0 };
	struct import_output output = { 0 };
	struct stat existing;
	struct sink sink;
	int rc;

	if (!request->force && stat(request->output, &existing) == 0 && S_ISREG(existing.st_mode))
		return error_set(
			err, EEXIST,
			"'%s' exists.\nReplace it with -f, or choose another name with -o.",
			request->output);
	if ((rc = sink_open(&sink, &options, err)) < 0)
		return rc;
	give_to_invoking_user(&sink);
	output.fd = sink.fd;
	rc = import_all(&request->inputs, &output, &totals, err);
	if (rc < 0)
		sink_discard(&sink);
	else if ((rc = sink_commit(&sink, err)) == 0)
		tell(request->output, &totals, output.bytes);
	import_output_free(&output);
	return rc;
}

static int run_import(int argc, char **argv, struct error *err)
{
	struct request request = { .output = "" };
	int status = parse(&request, argc, argv, err);

	if (status == STATUS_DONE && write_trace(&request, err) < 0)
		status = STATUS_FAILED;
	import_inputs_free(&request.inputs);
	return status;
}

const struct command import_command = {
	.name = "import",
	.summary = "make a trace of torch.profiler and nsys files, with what ran on the GPU",
	.help = "usage: sidelight import [-f] -o OUT FILE...\n"
		"\n"
		"Writes one trace with the ranks, steps, calls, ranges and collectives of these files, and\n"
		"with each kernel, copy and memset that ran on the GPU. It needs no privileges. Every\n"
		"command reads the result, alone or beside a recording of the same run.\n"
		"\n"
		"  -o, --output OUT             the trace to write, such as job.sltrace\n"
		"  -f, --force-overwrite        replace it if it exists\n"
		"\n"
		"A FILE is the JSON of torch.profiler, an SQLite export of nsys, either of them in gzip,\n"
		"or a directory of them. A file may have 32 GiB, 67 million events and 64 levels of nesting.\n",
	.run = run_import,
};
