/* A report as JSON. docs/diagnosis.md describes the keys. */
#include <math.h>
#include <stdio.h>

#include "export/fields.h"
#include "export/json.h"
#include "export/report.h"

static void put_text(struct json *json, const char *key, const char *text)
{
	json_text(json, key, *text ? text : NULL);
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

static void put_finding(struct json *json, const struct finding *finding)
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
	put_text(json, "advice", finding->advice);
	json_end_object(json);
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
	for (enum time_part part = 0; part < TIME_PARTS; part++) {
		char key[32];

		snprintf(key, sizeof(key), "%s_ns", time_parts[part].name);
		json_known(json, key, row->parts[part]);
	}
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
	if (table->columns.count) {
		json_text(json, "bound_sentence", bound_sentence(table->bound));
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

void report_to_json(const struct report *report, struct json *json)
{
	json_begin_object(json, NULL);
	json_text(json, "verdict", verdict_name(report->verdict));
	json_begin_array(json, "findings");
	vec_for_each(finding, &report->findings)
		put_finding(json, finding);
	json_end_array(json);
	json_uint(json, "hosts", report->host_count);
	json_uint(json, "ranks", report->rank_count);
	json_int(json, "end_ns", report->now);
	json_begin_array(json, "jobs");
	vec_for_each(table, &report->tables)
		put_table(json, table);
	json_end_array(json);
	put_omissions(json, report);
	if (report->pictures)
		put_pictures(json, report);
	json_end_object(json);
}

void report_print_json(const struct report *report, struct buffer *out)
{
	struct json json = { .out = out };

	report_to_json(report, &json);
	json_end_line(&json);
}
