#include "analysis/condition.h"
#include "analysis/imports.h"
#include "export/info.h"
#include "export/json.h"

static void put_known_text(struct json *json, const char *key, const char *text)
{
	json_text(json, key, *text ? text : NULL);
}

static void put_attributes(struct json *json, const struct attribute *attributes, size_t count)
{
	json_begin_object(json, "attributes");
	for (size_t i = 0; i < count; i++)
		json_text(json, attributes[i].key, attributes[i].value);
	json_end_object(json);
}

static void put_counts(struct json *json, const char *key, const struct map *counts)
{
	const uint64_t *count;

	json_begin_object(json, key);
	map_for_each(count, counts)
		json_uint(json, map_key(count), *count);
	json_end_object(json);
}

static void put_origin(struct json *json, const struct capture_status *capture)
{
	const struct attribute *attributes = capture->info->attributes;
	size_t count = capture->info->attribute_count;

	json_begin_object(json, "imported");
	json_text(json, "file", attribute_find(attributes, count, ATTRIBUTE_TARGET));
	json_text(json, "format", attribute_find(attributes, count, ATTRIBUTE_FORMAT));
	json_bool(json, "joined", capture->joined);
	json_end_object(json);
}

static void put_capture(struct json *json, const struct capture_status *capture)
{
	json_begin_object(json, NULL);
	json_text(json, "path", capture->path);
	json_text(json, "host", capture->info->host);
	json_text(json, "boot_id", capture->info->boot_id);
	json_int(json, "wall_start", capture->info->wall_start);
	json_known(json, "clock_uncertainty", capture->info->clock_uncertainty);
	json_int(json, "ts", capture->start);
	json_int(json, "dur", capture->end - capture->start);
	json_uint(json, "bytes", capture->file_bytes);
	json_uint(json, "format_version", capture->format_version);
	json_bool(json, "complete", capture->complete);
	json_bool(json, "finished", capture->finished);
	json_uint(json, "damaged_chunks", capture->damaged_chunks);
	json_uint(json, "missing_chunks", capture->missing_chunks);
	if (capture_is_imported(capture->info))
		put_origin(json, capture);
	put_attributes(json, capture->info->attributes, capture->info->attribute_count);
	json_end_object(json);
}

static void put_life(struct json *json, const struct life *life)
{
	const struct process *process = life->process;

	json_begin_object(json, NULL);
	json_int(json, "pid", process->pid);
	json_text(json, "comm", process->comm);
	json_known(json, "rank", life->rank);
	json_known(json, "exit_code", life->exit_code);
	json_known(json, "signal", life->signal);
	json_bool(json, "exited", life->exited);
	json_bool(json, "oom_killed", life->oom_killed);
	json_bool(json, "core_dumped", life->core_dumped);
	json_text(json, "host", process->capture->host);
	json_known(json, "ppid", process->ppid);
	json_known(json, "local_rank", process->local_rank);
	json_known(json, "world_size", process->world_size);
	put_known_text(json, "job", life->job);
	put_known_text(json, "role", life->role);
	json_text(json, "command", process->command);
	json_uint(json, "events", life->events);
	put_attributes(json, process->attributes, process->attribute_count);
	json_end_object(json);
}

static void put_entry(struct json *json, struct coverage_entry *entry, bool is_coverage)
{
	json_begin_object(json, NULL);
	json_text(json, "source", entry->source);
	put_known_text(json, is_coverage ? "state" : "reason", entry->state);
	put_known_text(json, "path", entry->path);
	if (is_coverage) {
		json_known(json, "functions", entry->functions);
		put_known_text(json, "detail", entry->detail);
	}
	json_int(json, "ts", entry->start);
	json_int(json, "dur", entry->end - entry->start);
	json_uint(json, "intervals", entry->intervals);
	json_uint(json, "total", entry->total);
	json_int(json, "longest", entry->longest);
	json_bool(json, "whole_capture", entry->whole_capture);
	spans_tidy(&entry->pids);
	json_begin_array(json, "pids");
	vec_for_each(span, &entry->pids) {
		for (int64_t pid = span->first; pid <= span->last; pid++)
			json_int(json, NULL, pid);
	}
	json_end_array(json);
	json_end_object(json);
}

static void put_entries(struct json *json, const char *key, struct map *entries, bool is_coverage)
{
	struct coverage_entry *entry;

	json_begin_array(json, key);
	map_for_each(entry, entries)
		put_entry(json, entry, is_coverage);
	json_end_array(json);
}

static void put_library(struct json *json, const struct library *library)
{
	json_begin_object(json, NULL);
	json_text(json, "source", library->source);
	json_text(json, "path", library->path);
	put_known_text(json, "version", library->version);
	put_known_text(json, "build_id", library->build_id);
	json_uint(json, "processes", library->processes);
	json_end_object(json);
}

static void put_open(struct json *json, const struct model *model, const struct event *event)
{
	const struct process *process = event->thread->process;

	json_begin_object(json, NULL);
	json_text(json, "kind", event_kind_name(event->type->kind));
	json_text(json, "name", event_name(event));
	json_int(json, "ts", event->ts);
	json_int(json, "dur", event->dur);
	json_text(json, "host", process->capture->host);
	json_known(json, "rank", model_rank(model, process));
	json_int(json, "pid", process->pid);
	json_int(json, "tid", event->thread->tid);
	json_end_object(json);
}

static void put_totals(struct json *json, const struct info *info)
{
	json_bool(json, "complete", trace_is_complete(info->reader));
	json_uint(json, "events", info->events);
	json_uint(json, "lost", info->omissions->lost);
	put_counts(json, "lost_by_source", &info->omissions->lost_by_source);
	json_uint(json, "filtered", info->omissions->filtered);
	put_counts(json, "events_by_source", &info->overview->by_source);
	json_begin_object(json, "events_by_kind");
	for (int kind = 0; kind < KIND_COUNT; kind++)
		if (kind != KIND_COVERAGE)
			json_uint(json, event_kind_name(kind), info->overview->by_kind[kind]);
	json_end_object(json);
	json_int(json, "ts", info->start);
	json_int(json, "dur", info->end - info->start);
	json_uint(json, "bytes", info->bytes);
	json_uint(json, "hosts", map_count(&info->model->hosts));
	json_known(json, "clock_uncertainty", model_clock_uncertainty(info->model));
	json_uint(json, "open_count", info->overview->open_count);
}

void info_print_json(const struct info *info, struct sink *sink)
{
	const struct overview *overview = info->overview;
	struct json json = { &sink->buffer };
	const struct library *library;

	json_begin_object(&json, NULL);
	put_totals(&json, info);
	json_begin_array(&json, "captures");
	for (size_t i = 0; i < trace_reader_capture_count(info->reader); i++)
		put_capture(&json, trace_reader_capture(info->reader, i));
	json_end_array(&json);
	json_begin_array(&json, "processes");
	vec_for_each(life, &overview->sorted_lives) {
		put_life(&json, *life);
		sink_drain(sink);
	}
	json_end_array(&json);
	put_entries(&json, "coverage", &info->omissions->coverage, true);
	put_entries(&json, "gaps", &info->omissions->unprobed, false);
	json_begin_array(&json, "libraries");
	map_for_each(library, &overview->libraries)
		put_library(&json, library);
	json_end_array(&json);
	json_begin_array(&json, "open");
	vec_for_each(event, &overview->open)
		put_open(&json, info->model, *event);
	json_end_array(&json);
	json_end_object(&json);
	json_end_line(&json);
}
