#include <stdio.h>
#include <time.h>

#include "analysis/condition.h"
#include "analysis/imports.h"
#include "base/clock.h"
#include "base/text.h"
#include "export/info.h"
#include "export/table.h"

#define LISTED_ROWS 16
#define LISTED_PID_SPANS 3
#define COMMAND_BYTES 72

/* A table under a heading, shortened unless everything was asked for. */
struct section {
	struct table table;
	size_t total, limit;
};

static struct rows *begin_section(struct section *section, const struct info *info,
				  struct sink *sink, const char *heading, size_t total,
				  const char *const *titles)
{
	section->total = total;
	section->limit = info->everything ? SIZE_MAX : LISTED_ROWS;
	if (total)
		buffer_printf(&sink->buffer, "\n%s\n", heading);
	table_begin(&section->table, sink, TABLE_FORMAT_COLUMN, titles, false);
	return &section->table.rows;
}

static bool has_room(const struct section *section)
{
	return section->table.rows.row_count < section->limit;
}

static void end_section(struct section *section)
{
	uint64_t left = section->total - section->table.rows.row_count;

	table_end(&section->table);
	if (left)
		buffer_printf(&section->table.sink->buffer, " and %s more%s\n",
			      format_count(left).text,
			      section->limit == SIZE_MAX ? "" : ", which --all lists");
}

static const char *or_unknown(const char *text)
{
	return *text ? text : NULL;
}

static const char *attribute_of(const struct capture_info *info, const char *key)
{
	return attribute_find(info->attributes, info->attribute_count, key);
}

static void print_counts(struct buffer *out, const struct map *counts)
{
	const char *separator = ": ";
	const uint64_t *count;

	map_for_each(count, counts) {
		buffer_add_text(out, separator);
		text_escape(out, map_key(count));
		buffer_printf(out, " %s", format_count(*count).text);
		separator = ", ";
	}
	buffer_add_text(out, "\n");
}

static void print_settings(const struct capture_info *capture, struct buffer *out)
{
	static const struct {
		const char *key, *label;
	} settings[] = {
		{ ATTRIBUTE_SCOPE, "Scope" },	    { "target", "Target" },
		{ ATTRIBUTE_SOURCES, "Sources" },   { "nvidia_driver", "Driver" },
		{ ATTRIBUTE_VERSION, "Sidelight" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		const char *value = attribute_of(capture, settings[i].key);

		if (!value || !*value)
			continue;
		buffer_printf(out, "%-10s ", settings[i].label);
		text_escape(out, value);
		buffer_add_text(out, "\n");
	}
}

/* The settings are the first recording's. An import has none: a profiler chose what it holds. */
static void print_origins(const struct trace_reader *reader, struct buffer *out)
{
	size_t imports = count_imports(reader);

	if (imports)
		buffer_printf(out, "Imported   from %s file%s of a profiler\n",
			      format_count(imports).text, imports == 1 ? "" : "s");
	for (size_t i = 0; i < trace_reader_capture_count(reader); i++) {
		const struct capture_info *capture = trace_reader_capture(reader, i)->info;

		if (!capture_is_imported(capture)) {
			print_settings(capture, out);
			return;
		}
	}
}

static void print_totals(const struct info *info, struct buffer *out)
{
	buffer_printf(out, "Trace      %s, %s, %s\n",
		      trace_is_complete(info->reader) ? "complete" : "incomplete",
		      format_duration(info->end - info->start).text,
		      format_bytes(info->bytes).text);
	buffer_printf(out, "Events     %s", format_count(info->events).text);
	print_counts(out, &info->overview->by_source);
	/* A profiler's file does not say what it dropped. */
	if (!has_only_imports(info->reader)) {
		buffer_printf(out, "Lost       %s", format_count(info->omissions->lost).text);
		print_counts(out, &info->omissions->lost_by_source);
	}
	if (info->omissions->filtered)
		buffer_printf(out, "Left out   %s, outside the capture range\n",
			      format_count(info->omissions->filtered).text);
	if (map_count(&info->model->hosts) > 1) {
		buffer_add_text(out, "Clocks     ");
		describe_clocks(info->model, out);
	}
	print_origins(info->reader, out);
}

static struct formatted format_wall_time(int64_t ns)
{
	time_t seconds = (time_t)(ns / NS_PER_S);
	struct formatted shown = { "" };
	struct tm parts;

	if (gmtime_r(&seconds, &parts))
		strftime(shown.text, sizeof(shown.text), "%Y-%m-%d %H:%M:%S", &parts);
	return shown;
}

static const char *state_of(const struct capture_status *capture)
{
	if (capture->damaged_chunks)
		return "damaged";
	return capture->complete ? "complete" : capture->finished ? "partial" : "unfinished";
}

static void print_captures(const struct info *info, struct sink *sink)
{
	static const char *const titles[] = { "Host",  "Started (UTC)", "Length", "Clock Error",
					      "State", "Kernel",	"File",	  NULL };
	size_t count = trace_reader_capture_count(info->reader);
	struct section section;
	struct rows *rows = begin_section(&section, info, sink, "Captures",
					  count - count_imports(info->reader), titles);

	for (size_t i = 0; i < count && has_room(&section); i++) {
		const struct capture_status *capture = trace_reader_capture(info->reader, i);
		struct formatted started = format_wall_time(capture->info->wall_start);
		struct formatted length = format_duration(capture->end - capture->start);
		struct formatted error = format_duration(capture->info->clock_uncertainty);

		if (capture_is_imported(capture->info))
			continue;
		row_text(rows, capture->info->host);
		row_text(rows, started.text);
		row_text(rows, length.text);
		row_text(rows, capture->info->clock_uncertainty < 0 ? "unknown" : error.text);
		row_text(rows, state_of(capture));
		row_text(rows, attribute_of(capture->info, "kernel"));
		row_text(rows, capture->path);
		row_end(rows);
	}
	end_section(&section);
}

static void print_imports(const struct info *info, struct sink *sink)
{
	static const char *const titles[] = { "Host",	       "Started (UTC)", "Length",
					      "State",	       "Also Recorded", "Format",
					      "Imported From", "File",		NULL };
	size_t count = trace_reader_capture_count(info->reader);
	struct section section;
	struct rows *rows = begin_section(&section, info, sink, "Imported captures",
					  count_imports(info->reader), titles);

	for (size_t i = 0; i < count && has_room(&section); i++) {
		const struct capture_status *capture = trace_reader_capture(info->reader, i);
		struct formatted started = format_wall_time(capture->info->wall_start);
		struct formatted length = format_duration(capture->end - capture->start);

		if (!capture_is_imported(capture->info))
			continue;
		row_text(rows, capture->info->host);
		row_text(rows, started.text);
		row_text(rows, length.text);
		row_text(rows, state_of(capture));
		row_text(rows, capture->joined ? "yes" : "no");
		row_text(rows, attribute_of(capture->info, ATTRIBUTE_FORMAT));
		row_text(rows, attribute_of(capture->info, ATTRIBUTE_TARGET));
		row_text(rows, capture->path);
		row_end(rows);
	}
	end_section(&section);
}

static struct formatted format_ending(const struct life *life)
{
	struct formatted ending = { "" };

	if (life->signal >= 0)
		snprintf(ending.text, sizeof(ending.text), "signal %d%s", life->signal,
			 life->oom_killed ? ", OOM kill" : "");
	else if (life->exit_code >= 0)
		snprintf(ending.text, sizeof(ending.text), "exit %d", life->exit_code);
	else
		text_copy(ending.text, sizeof(ending.text), life->exited ? "exited" : "not seen");
	return ending;
}

static void row_life(struct rows *rows, const struct life *life, bool everything)
{
	const struct process *process = life->process;
	struct formatted ending = format_ending(life);
	const char *command = process->command;
	char shortened[COMMAND_BYTES + sizeof("...")];

	if (!everything && strlen(command) >= sizeof(shortened)) {
		int length = COMMAND_BYTES;

		while (length && (command[length] & 0xc0) == 0x80)
			length--;
		snprintf(shortened, sizeof(shortened), "%.*s...", length, command);
		command = shortened;
	}
	row_known_id(rows, life->rank);
	row_text(rows, or_unknown(life->role));
	row_text(rows, process->capture->host);
	row_id(rows, process->pid);
	row_int(rows, (int64_t)life->events);
	row_text(rows, ending.text);
	row_text(rows, process->comm);
	row_text(rows, command);
	row_end(rows);
}

static bool ended_badly(const struct life *life)
{
	return life->signal >= 0 || life->exit_code > 0;
}

static void print_processes(const struct info *info, struct sink *sink)
{
	static const char *const titles[] = { "Rank", "Role", "Host",	 "Pid", "Events",
					      "End",  "Name", "Command", NULL };
	const struct overview *overview = info->overview;
	struct section section;
	struct rows *rows = begin_section(&section, info, sink, "Processes",
					  overview->sorted_lives.count, titles);

	/* Those that failed get in even when the list is full, up to as many again. */
	vec_for_each(life, &overview->sorted_lives) {
		if (has_room(&section) || (ended_badly(*life) && rows->row_count < 2 * LISTED_ROWS))
			row_life(rows, *life, info->everything);
	}
	end_section(&section);
}

static void print_libraries(const struct info *info, struct sink *sink)
{
	static const char *const titles[] = { "Source", "Version", "Processes", "Path", NULL };
	const struct map *libraries = &info->overview->libraries;
	const struct library *library;
	struct section section;
	struct rows *rows =
		begin_section(&section, info, sink, "Libraries", map_count(libraries), titles);

	map_for_each(library, libraries) {
		if (!has_room(&section))
			break;
		row_text(rows, library->source);
		row_text(rows, or_unknown(library->version));
		row_int(rows, (int64_t)library->processes);
		row_text(rows, library->path);
		row_end(rows);
	}
	end_section(&section);
}

static void describe_processes(struct coverage_entry *entry, struct buffer *out)
{
	size_t count = map_count(&entry->lives);

	spans_tidy(&entry->pids);
	if (entry->whole_capture)
		buffer_add_text(out, "all");
	else if (entry->pids.count > LISTED_PID_SPANS || count > 8)
		buffer_printf(out, "%s processes", format_count(count).text);
	else
		spans_print(&entry->pids, LISTED_PID_SPANS, out);
}

static void row_coverage(struct rows *rows, struct coverage_entry *entry)
{
	struct formatted from = format_duration(entry->start), to = format_duration(entry->end);
	struct buffer processes = { 0 }, what = { 0 };

	describe_processes(entry, &processes);
	buffer_printf(&what, "%s%s%s", path_basename(entry->path),
		      *entry->path && *entry->detail ? ": " : "", entry->detail);
	row_text(rows, entry->source);
	row_text(rows, entry->state);
	row_known_int(rows, entry->functions);
	row_text(rows, buffer_text(&processes));
	row_text(rows, from.text);
	row_text(rows, to.text);
	row_text(rows, or_unknown(buffer_text(&what)));
	row_end(rows);
	buffer_free(&processes);
	buffer_free(&what);
}

static void print_coverage(const struct info *info, struct sink *sink)
{
	static const char *const titles[] = { "Source", "State", "Functions", "Pids",
					      "From",	"To",	 "Detail",    NULL };
	const struct map *entries = &info->omissions->coverage;
	struct coverage_entry *entry;
	struct section section;
	struct rows *rows =
		begin_section(&section, info, sink, "Coverage", map_count(entries), titles);

	if (!info->everything)
		section.limit = 2 * LISTED_ROWS;
	for (int lacking = 1; lacking >= 0; lacking--) {
		map_for_each(entry, entries) {
			if (coverage_is_lacking(entry) == lacking && has_room(&section))
				row_coverage(rows, entry);
		}
	}
	end_section(&section);
}

static void print_gaps(const struct info *info, struct sink *sink)
{
	static const char *const titles[] = { "Source", "After",   "Pids", "Gaps",
					      "Total",	"Longest", "File", NULL };
	const struct map *entries = &info->omissions->unprobed;
	struct coverage_entry *entry;
	struct section section;
	struct rows *rows = begin_section(&section, info, sink, "Gaps before probes were live",
					  map_count(entries), titles);

	map_for_each(entry, entries) {
		struct formatted total = format_duration((int64_t)MIN(entry->total, INT64_MAX));
		struct formatted longest = format_duration(entry->longest);
		struct buffer processes = { 0 };

		if (!has_room(&section))
			break;
		describe_processes(entry, &processes);
		row_text(rows, entry->source);
		row_text(rows, or_unknown(entry->state));
		row_text(rows, buffer_text(&processes));
		row_int(rows, (int64_t)entry->intervals);
		row_text(rows, total.text);
		row_text(rows, longest.text);
		row_text(rows, or_unknown(path_basename(entry->path)));
		row_end(rows);
		buffer_free(&processes);
	}
	end_section(&section);
}

static void print_open(const struct info *info, struct sink *sink)
{
	static const char *const titles[] = {
		"Rank", "Pid", "Tid", "Open For", "Kind", "Name", NULL
	};
	struct section section;
	struct rows *rows = begin_section(&section, info, sink, "Still open at the end",
					  info->overview->open_count, titles);

	vec_for_each(each, &info->overview->open) {
		const struct event *event = *each;
		struct formatted length = format_duration(event->dur);

		if (!has_room(&section))
			break;
		row_known_id(rows, model_rank(info->model, event->thread->process));
		row_id(rows, event->thread->process->pid);
		row_id(rows, event->thread->tid);
		row_text(rows, length.text);
		row_text(rows, event_kind_name(event->type->kind));
		row_text(rows, event_name(event));
		row_end(rows);
	}
	end_section(&section);
}

void info_print_text(const struct info *info, struct sink *sink)
{
	print_totals(info, &sink->buffer);
	print_captures(info, sink);
	print_imports(info, sink);
	print_processes(info, sink);
	print_libraries(info, sink);
	print_coverage(info, sink);
	print_gaps(info, sink);
	print_open(info, sink);
}
