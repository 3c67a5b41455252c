/* sidelight stats: summary tables. */
#include <strings.h>

#include "analysis/imports.h"
#include "analysis/stats/catalog.h"
#include "analysis/stats/run.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/input.h"
#include "export/table.h"

/* What the summaries of --by rank may hold. The reader and the allocator need room beside it. */
#define SUMMARY_BYTES ((size_t)96 << 20)

enum {
	OPTION_BY = 256,
	OPTION_FORCE_EXPORT
};

struct stats {
	struct input input;
	const struct stats_report *reports[RUN_MAX_REPORTS];
	size_t count;
	bool chosen; /* by the user, so that an empty one is worth a word */
	bool by_rank;
	enum table_format format;
	const char *output;

	struct sink sink;
	size_t shown;
	bool any_rows;
	bool read; /* a pass has been made */
};

static void include(struct stats *stats, const struct stats_report *report)
{
	for (size_t i = 0; i < stats->count; i++) {
		if (stats->reports[i] == report)
			return;
	}
	stats->reports[stats->count++] = report;
}

static int choose_reports(struct stats *stats, struct error *err)
{
	const struct stats_report *report = NULL;
	char *names, *rest, *name;

	join_names(is_file);
	names = rest = xstrdup(optarg);
	stats->chosen = true;
	name = list_next(&rest);
	if (!name)
		usage_error(err, "-r names no report.");
	for (; name && (report = stats_report_find(name, err)); name = list_next(&rest))
		include(stats, report);
	free(names);
	return report ? STATUS_DONE : STATUS_USAGE;
}

static int take_option(struct stats *stats, int option, struct error *err)
{
	switch (option) {
	case 'r':
		return choose_reports(stats, err);
	case 'f':
		if (table_format_parse(optarg, &stats->format))
			return STATUS_DONE;
		return usage_error(err, "the format is column, csv or json, not '%s'.", optarg);
	case 'o':
		stats->output = optarg;
		return STATUS_DONE;
	case OPTION_BY:
		stats->by_rank = strcasecmp(optarg, "rank") == 0;
		return stats->by_rank ? STATUS_DONE
				      : usage_error(err, "--by takes 'rank', not '%s'.", optarg);
	case 'q':
	case OPTION_FORCE_EXPORT:
		return STATUS_DONE;
	default:
		return input_option(&stats->input, option, err);
	}
}

static int parse(struct stats *stats, int argc, char **argv, struct error *err)
{
	static const struct option options[] = {
		{ "report", required_argument, NULL, 'r' },
		{ "format", required_argument, NULL, 'f' },
		{ "output", required_argument, NULL, 'o' },
		{ "by", required_argument, NULL, OPTION_BY },
		{ "quiet", no_argument, NULL, 'q' },
		{ "force-export", required_argument, NULL, OPTION_FORCE_EXPORT },
		INPUT_OPTIONS,
		{ 0 },
	};
	const struct stats_report *report;

	for (int option; (option = next_option(argc, argv, "r:f:o:q", options, err)) != -1;) {
		int status = take_option(stats, option, err);

		if (status != STATUS_DONE)
			return status;
	}
	for (size_t i = 0; !stats->chosen && (report = stats_report_at(i)); i++) {
		if (!report->on_request)
			include(stats, report);
	}
	return STATUS_DONE;
}

static void feed(struct stats *stats, struct stats_run *run)
{
	const struct event *event;

	if (stats->read)
		input_rewind(&stats->input);
	stats->read = true;
	while (!stats->sink.failure && (event = input_next(&stats->input)))
		stats_run_add(run, event);
	/* Ranks that rows are already divided by must stay as they are. */
	if (!stats->by_rank)
		model_arrange(stats->input.model);
}

static void print_heading(struct stats *stats, const struct stats_report *report)
{
	struct buffer *out = &stats->sink.buffer;
	bool several = stats->count > 1;

	if (stats->format == TABLE_FORMAT_COLUMN)
		buffer_printf(out, "%s ** %s (%s):\n\n", stats->shown ? "\n" : "", report->title,
			      report->name);
	else if (several && stats->format == TABLE_FORMAT_CSV)
		buffer_printf(out, "%s# %s\n", stats->shown ? "\n" : "", report->name);
	else if (several)
		buffer_printf(out, "%s\"%s\": ", stats->shown ? ",\n" : "{", report->name);
}

static void print_notes(struct stats *stats, const struct stats_report *report, struct rows *rows)
{
	for (char *rest = buffer_text(&rows->notes), *line;
	     *(line = strsep(&rest, "\n")) && rest;) {
		if (stats->format != TABLE_FORMAT_COLUMN) {
			log_note("%s: %s", report->name, line);
			continue;
		}
		buffer_add_text(&stats->sink.buffer, " ");
		text_escape(&stats->sink.buffer, line);
		buffer_add_text(&stats->sink.buffer, "\n");
	}
}

/* A report that lists events prints as it reads, and so makes a pass of its own. */
static void list_events(struct stats *stats, const struct stats_report *report, struct rows *rows)
{
	struct stats_run run = { stats->input.model, stats->by_rank, SUMMARY_BYTES };

	stats_run_include(&run, report, rows);
	feed(stats, &run);
	stats_run_finish(&run, report, rows);
	stats_run_free(&run);
}

static const char *advice_on(const struct stats *stats, const struct stats_report *report)
{
	if (report->advice && !count_imports(stats->input.reader))
		return report->advice;
	return "'sidelight info' shows what was traced.";
}

static void print_report(struct stats *stats, struct stats_run *run,
			 const struct stats_report *report)
{
	bool keep_empty = stats->format == TABLE_FORMAT_JSON ||
			  (stats->format == TABLE_FORMAT_CSV && stats->chosen);
	struct table table;
	size_t start;

	/* Nothing is drained before the first row, so an empty report can be taken back. */
	sink_flush(&stats->sink);
	start = stats->sink.buffer.size;
	print_heading(stats, report);
	table_begin(&table, &stats->sink, stats->format, report->columns, stats->by_rank);
	stats->input.no_progress = stats->sink.is_terminal;
	if (report->list)
		list_events(stats, report, &table.rows);
	while (!report->list && !stats_run_finish(run, report, &table.rows))
		feed(stats, run);
	table_end(&table);

	stats->any_rows |= table.rows.row_count > 0;
	if (table.rows.row_count)
		print_notes(stats, report, &table.rows);
	else if (stats->chosen)
		log_note("%s is empty: the trace has no %s%s.\n%s", report->name, report->needs,
			 stats->input.filter.active ? " that pass the filters" : "",
			 advice_on(stats, report));
	if (table.rows.row_count || keep_empty)
		stats->shown++;
	else
		stats->sink.buffer.size = start;
	buffer_free(&table.rows.notes);
}

static int summarize(struct stats *stats, struct error *err)
{
	struct sink_options output = { stats->output, false, stats->input.paths,
				       stats->input.path_count };
	struct stats_run run = { stats->input.model, stats->by_rank, SUMMARY_BYTES };
	int result;

	if (sink_open(&stats->sink, &output, err) < 0)
		return STATUS_FAILED;
	give_to_invoking_user(&stats->sink);
	if (stats->by_rank)
		input_preload(&stats->input);
	for (size_t i = 0; i < stats->count; i++) {
		if (!stats->reports[i]->list)
			stats_run_include(&run, stats->reports[i], NULL);
	}
	if (run.count)
		feed(stats, &run);
	for (size_t i = 0; i < stats->count; i++)
		print_report(stats, &run, stats->reports[i]);
	stats_run_free(&run);
	if (stats->format == TABLE_FORMAT_JSON)
		buffer_add_text(&stats->sink.buffer, stats->count > 1 ? "}\n" : "\n");
	result = sink_commit(&stats->sink, err);

	if (!stats->any_rows && !stats->chosen)
		log_note(
			"the trace has nothing to summarise. 'sidelight info' shows what was traced.");
	input_warn(&stats->input);
	return result < 0 ? STATUS_FAILED : STATUS_DONE;
}

static int run_stats(int argc, char **argv, struct error *err)
{
	struct stats stats = { 0 };
	int status = parse(&stats, argc, argv, err);

	stats.input.needs_ranks = stats.by_rank;
	if (status == STATUS_DONE)
		status = input_open(&stats.input, argv + optind, argc - optind, err);
	if (status == STATUS_DONE)
		status = summarize(&stats, err);
	input_close(&stats.input);
	return status;
}

const struct command stats_command = {
	.name = "stats",
	.summary = "print summary tables",
	.help = "usage: sidelight stats [-r REPORT] [-f FORMAT] [--by rank] [FILTERS] FILE...\n"
		"\n"
		"Prints summary tables: without -r, every summary that has something to show.\n"
		"\n"
		"  -r, --report NAME[,NAME]     may be repeated:\n"
		"        step_sum               training steps\n"
		"        nvtx_sum               NVTX and PyTorch ranges\n"
		"        cuda_api_sum           CUDA calls by function\n"
		"        cuda_api_trace         every CUDA call\n"
		"        cuda_launch_sum        launches by kernel\n"
		"        cuda_mem_sum           bytes copied; peak, live and never-freed allocations\n"
		"        nccl_sum               NCCL operations\n"
		"        verbs_sum              RDMA work requests\n"
		"        nic_sum                network port counters\n"
		"        syscall_sum            all system calls, exactly counted\n"
		"        osrt_sum               those that reached the threshold, with their spread\n"
		"        io_sum                 I/O by file\n"
		"        usage_sum              CPU time, I/O and faults by process, from record --no-bpf\n"
		"        sched_sum              running, runnable and blocked time by thread\n"
		"        callsite_sum           time by line of code\n"
		"      and from the GPU's side, in a trace from 'sidelight import':\n"
		"        cuda_gpu_kern_sum      kernels by name\n"
		"        cuda_gpu_mem_time_sum  copies and memsets by time\n"
		"        cuda_gpu_mem_size_sum  the same by size\n"
		"        cuda_kern_exec_sum     launch, queue and kernel times; only with -r\n"
		"        cuda_gpu_trace         every kernel, copy and memset\n"
		"  -f, --format FORMAT          column (the default), csv or json\n"
		"  -o, --output FILE            write there instead of to standard output\n"
		"      --by rank                a set of rows for each rank\n"
		"  -q, --force-export BOOL      accepted for nsys scripts; nothing to do\n"
		"\n" INPUT_HELP,
	.run = run_stats,
};
