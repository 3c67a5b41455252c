/* A report as JSON. docs/diagnosis.md describes the keys. */
#include <math.h>
#include <stdio.h>

#include "export/fields.h"
#include "export/gpu_table.h"
#include "export/json.h"
#include "export/report.h"
#include "job/call_site.h"

static void put_text(struct json *json, const char *key, const char *text)
{
	json_text(json, key, *text ? text : NULL);
}

/* Under the key NAME_ns. */
static void put_duration(struct json *json, const char *name, int64_t ns)
{
	char key[32];

	snprintf(key, sizeof(key), "%s_ns", name);
	json_known(json, key, ns);
}

static bool in_one_list(const struct fact *a, const struct fact *b)
{
	return a->type == FACT_ITEM && b->type == FACT_ITEM && strcmp(a->key, b->key) == 0;
}

static void put_facts(struct json *json, const struct fact *facts, size_t count)
{
	for (const struct fact *fact = facts; count && fact < facts + count; fact++) {
		switch (fact->type) {
		case FACT_ITEM:
			if (fact == facts || !in_one_list(fact - 1, fact))
				json_begin_array(json, fact->key);
			json_text(json, NULL, fact->value.text);
			if (fact + 1 == facts + count || !in_one_list(fact, fact + 1))
				json_end_array(json);
			break;
		case FACT_TEXT:
		case FACT_LINES:
		case FACT_KERNEL:
			json_text(json, fact->key, fact->value.text);
			break;
		case FACT_ADDRESS:
			json_hex(json, fact->key, fact->value.u);
			break;
		case FACT_BOOL:
			json_bool(json, fact->key, fact->value.u);
			break;
		default:
			json_int(json, fact->key, fact->value.i);
		}
	}
}

static void put_evidence(struct json *json, const struct finding *finding)
{
	json_begin_object(json, "evidence");
	put_facts(json, finding->evidence.items, finding->evidence.count);
	if (finding->sites.count) {
		json_begin_array(json, "call_sites");
		vec_for_each(site, &finding->sites) {
			json_begin_object(json, NULL);
			json_text(json, "call", site->call);
			put_text(json, "where", site->where);
			json_double(json, "calls_per_step", round(site->calls_per_step * 10) / 10);
			json_int(json, "time_per_step_ns", site->time_per_step);
			json_end_object(json);
		}
		json_end_array(json);
	}
	if (finding->stack.frame_count)
		json_stack(json, "stack", &finding->stack);
	json_end_object(json);
}

/* The index of the frame at which a page opens a stack. */
static int64_t own_frame(const struct stack *stack)
{
	return stack->frame_count ? call_site(stack) - stack->frames : 0;
}

static void put_finding(struct json *json, const struct finding *finding, bool pictures)
{
	json_begin_object(json, NULL);
	json_text(json, "rule", finding->rule);
	json_text(json, "severity", severity_name(finding->severity));
	json_known(json, "rank", finding->rank);
	json_known(json, "pid", finding->pid);
	put_text(json, "host", finding->host);
	put_text(json, "job", finding->job);
	json_int(json, "attempt", finding->attempt);
	json_text(json, "cause", finding->cause);
	json_text(json, "summary", finding->summary);
	json_known(json, "since_ns", finding->since);
	json_known(json, "cost_ns", finding->cost);
	put_text(json, "where", finding->where);
	put_evidence(json, finding);
	if (pictures)
		json_int(json, "own_frame", own_frame(&finding->stack));
	put_text(json, "advice", finding->advice);
	json_text(json, "action", action_name(finding->action));
	json_known(json, "gain_ns", finding->gain);
	json_known(json, "gain_percent", finding->gain_percent);
	put_text(json, "gain_per", finding->gain < 0 ? "" : finding->gain_is_once ? "run" : "step");
	json_end_object(json);
}

static void put_breakdown(struct json *json, const struct step_table *table)
{
	put_text(json, "unit", table->unit);
	json_int(json, "step_ns", table->turn);
	json_begin_object(json, "phases");
	for (enum phase phase = 0; phase < PHASES; phase++)
		put_duration(json, phase_name(phase),
			     table->phases[phase] ? table->phases[phase] : -1);
	json_end_object(json);
	json_begin_array(json, "lines");
	vec_for_each(line, &table->lines) {
		json_begin_object(json, NULL);
		json_text(json, "where", line->where);
		json_text(json, "part", time_parts[line->part].name);
		json_int(json, "step_ns", line->time);
		json_end_object(json);
	}
	json_end_array(json);
	if (table->run) {
		json_begin_object(json, "run");
		json_int(json, "total_ns", table->run);
		json_known(json, "startup_ns", table->start_up);
		json_int(json, "training_ns", table->training);
		json_int(json, "pauses_ns", table->paused);
		json_end_object(json);
	}
	if (table->ranges.name) {
		json_begin_object(json, "requests");
		json_text(json, "name", table->ranges.name);
		json_uint(json, "count", table->ranges.count);
		json_int(json, "p50_ns", table->ranges.median);
		json_int(json, "p90_ns", table->ranges.p90);
		json_int(json, "p99_ns", table->ranges.p99);
		json_int(json, "longest_ns", table->ranges.longest);
		json_end_object(json);
	}
}

/* Arrays without keys keep the page small. */
static void put_turns(struct json *json, const struct step_table *table)
{
	json_begin_array(json, "turns");
	vec_for_each(point, &table->turns) {
		json_begin_array(json, NULL);
		json_int(json, NULL, point->number);
		json_int(json, NULL, point->time);
		json_int(json, NULL, point->longest);
		json_bool(json, NULL, point->is_pause);
		json_bool(json, NULL, point->is_slow);
		json_end_array(json);
	}
	json_end_array(json);
}

static void put_flames(struct json *json, const struct step_table *table)
{
	json_begin_array(json, "frames");
	vec_for_each(frame, &table->frames) {
		json_begin_array(json, NULL);
		json_int(json, NULL, frame->caller);
		json_text(json, NULL, frame->function);
		json_text(json, NULL, frame->file);
		json_uint(json, NULL, frame->line);
		json_bool(json, NULL, frame->is_users);
		json_end_array(json);
	}
	json_end_array(json);
	json_begin_array(json, "flames");
	vec_for_each(flame, &table->flames) {
		json_begin_object(json, NULL);
		json_known(json, "rank", flame->rank);
		json_int(json, "pid", flame->pid);
		json_bool(json, "of_workers", flame->of_workers);
		json_uint(json, "steps", flame->steps);
		json_begin_array(json, "frames_and_us");
		vec_for_each(time, &flame->times) {
			json_int(json, NULL, time->frame);
			json_int(json, NULL, time->time / 1000);
		}
		json_end_array(json);
		json_end_object(json);
	}
	json_end_array(json);
}

static void put_row(struct json *json, const struct step_table *table, const struct rank_row *row)
{
	json_begin_object(json, NULL);
	json_known(json, "rank", row->rank);
	json_int(json, "pid", row->pid);
	json_text(json, "host", row->host);
	json_uint(json, "steps", row->steps);
	json_int(json, "step_ns", row->step);
	json_known(json, "late_ns", row->late);
	for (enum time_part part = 0; part < TIME_PARTS; part++)
		put_duration(json, time_parts[part].name, row->parts[part]);
	json_int(json, "between_steps_ns", row->between);
	if (row->heat) {
		json_begin_array(json, "late_us");
		for (size_t i = 0; i < table->columns.count; i++)
			json_known(json, NULL, row->heat[i] < 0 ? -1 : row->heat[i] / 1000);
		json_end_array(json);
	}
	json_end_object(json);
}

static void put_table(struct json *json, const struct step_table *table)
{
	json_begin_object(json, NULL);
	put_text(json, "job", table->job);
	json_int(json, "attempt", table->attempt);
	json_text(json, "bound", bound_name(table->bound));
	json_bool(json, "steps_inferred", table->inferred);
	put_breakdown(json, table);
	gpu_table_to_json(table, json);
	if (table->turns.count)
		put_turns(json, table);
	if (table->flames.count)
		put_flames(json, table);
	if (table->columns.count) {
		json_text(json, "bound_sentence", bound_sentence(table));
		json_begin_array(json, "columns");
		vec_for_each(column, &table->columns)
			json_int(json, NULL, *column);
		json_end_array(json);
	}
	json_begin_array(json, "ranks");
	vec_for_each(row, &table->rows)
		put_row(json, table, row);
	json_end_array(json);
	json_end_object(json);
}

static void put_pictures(struct json *json, const struct report *report)
{
	json_bool(json, "sampled", report->sampled);
	json_begin_array(json, "parts");
	for (enum time_part part = TIME_PARTS; part-- > 0;) {
		json_begin_array(json, NULL);
		json_text(json, NULL, time_parts[part].name);
		json_text(json, NULL, time_parts[part].title);
		json_text(json, NULL, time_parts[part].colour);
		json_end_array(json);
	}
	json_end_array(json);
	json_begin_array(json, "series");
	vec_for_each(series, &report->series) {
		json_begin_object(json, NULL);
		json_text(json, "chart", series->chart);
		json_text(json, "unit", series->unit);
		json_text(json, "host", series->host);
		json_text(json, "device", series->device);
		/* Whole numbers keep a page of a thousand GPUs small. */
		json_begin_array(json, "ms_and_thousandths");
		vec_for_each(point, &series->points) {
			json_int(json, NULL, point->time / 1000000);
			json_int(json, NULL, (int64_t)MIN(point->value * 1000, 9e15));
		}
		json_end_array(json);
		json_end_object(json);
	}
	json_end_array(json);
	json_begin_array(json, "places");
	vec_for_each(place, &report->places) {
		json_begin_object(json, NULL);
		json_text(json, "ranks", place->ranks);
		json_text(json, "state", place->state);
		json_uint(json, "count", place->count);
		json_stack(json, "stack", &place->stack);
		json_int(json, "own_frame", own_frame(&place->stack));
		json_end_object(json);
	}
	json_end_array(json);
}

static void put_omissions(struct json *json, const struct report *report)
{
	struct buffer lines = { 0 };

	json_begin_array(json, "missing_hosts");
	vec_for_each(host, &report->missing_hosts) {
		json_begin_object(json, NULL);
		put_text(json, "job", host->job);
		json_int(json, "node", host->node);
		json_text(json, "ranks", host->ranks);
		json_end_object(json);
	}
	json_end_array(json);
	json_begin_array(json, "not_judged");
	vec_for_each(unjudged, &report->unjudged) {
		json_begin_object(json, NULL);
		json_text(json, "check", unjudged->check);
		put_text(json, "job", unjudged->job);
		json_int(json, "attempt", unjudged->attempt);
		json_bool(json, "decisive", unjudged->decisive);
		json_text(json, "reason", unjudged->reason);
		put_text(json, "advice", unjudged->advice);
		json_end_object(json);
	}
	json_end_array(json);
	json_begin_array(json, "not_covered");
	report_list_omissions(report, true, &lines);
	for (char *line = buffer_text(&lines), *end; (end = strchr(line, '\n')); line = end + 1) {
		*end = '\0';
		json_text(json, NULL, line);
	}
	json_end_array(json);
	buffer_free(&lines);
}

static void put_nodes(struct json *json, const struct report *report)
{
	json_begin_array(json, "nodes");
	vec_for_each(node, &report->nodes) {
		json_begin_object(json, NULL);
		json_text(json, "name", node->name);
		json_text(json, "state", fate_name(node->fate));
		put_text(json, "reason", node->trouble);
		if (node->clock_bound >= 0)
			json_int(json, "clock_offset_ns", node->clock_offset);
		else
			json_null(json, "clock_offset_ns");
		json_known(json, "clock_uncertainty_ns", node->clock_bound);
		json_end_object(json);
	}
	json_end_array(json);
}

void report_json_members(const struct report *report, struct json *json)
{
	json_text(json, "verdict", verdict_name(report->verdict));
	json_begin_array(json, "findings");
	vec_for_each(finding, &report->findings)
		put_finding(json, finding, report->pictures);
	json_end_array(json);
	json_uint(json, "hosts", report->host_count);
	json_uint(json, "ranks", report->rank_count);
	json_int(json, "end_ns", report->now);
	json_begin_array(json, "jobs");
	vec_for_each(table, &report->tables)
		put_table(json, table);
	json_end_array(json);
	put_omissions(json, report);
	if (report->nodes.count)
		put_nodes(json, report);
	if (report->pictures)
		put_pictures(json, report);
}

void report_to_json(const struct report *report, struct json *json)
{
	json_begin_object(json, NULL);
	report_json_members(report, json);
	json_end_object(json);
}

void report_print_json(const struct report *report, struct buffer *out)
{
	struct json json = { .out = out };

	report_to_json(report, &json);
	json_end_line(&json);
}
