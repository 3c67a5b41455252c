#include "monitor/metrics.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "monitor/catalog.h"

#define DEVICES_LIMIT 256
#define FINDINGS_LIMIT 256
#define READING_LIFETIME (5 * NS_PER_S)

/* Fields of events of kind counter that are a metric as they stand. */
static const struct field_metric {
	enum field_id field;
	enum metric_id metric;
	double scale;
} syscall_readings[] = {
	{ FIELD_CALLS, METRIC_SYSCALLS, 1 },
	{ FIELD_TOTAL_NS, METRIC_SYSCALL_TIME, 1e-9 },
	{ 0 },
}, overhead_readings[] = {
	{ FIELD_ESTIMATED_NS, METRIC_OVERHEAD_TIME, 1e-9 },
	{ 0 },
}, device_readings[] = {
	{ FIELD_TX_BYTES, METRIC_NIC_TX_BYTES, 1 },
	{ FIELD_RX_BYTES, METRIC_NIC_RX_BYTES, 1 },
	{ FIELD_TX_PACKETS, METRIC_NIC_TX_PACKETS, 1 },
	{ FIELD_RX_PACKETS, METRIC_NIC_RX_PACKETS, 1 },
	{ FIELD_ERRORS, METRIC_NIC_ERRORS, 1 },
	{ FIELD_DROPS, METRIC_NIC_DROPS, 1 },
	{ FIELD_RETRANSMITS, METRIC_NIC_RETRANSMITS, 1 },
	{ FIELD_CONGESTION, METRIC_NIC_CONGESTION, 1 },
	{ FIELD_XMIT_WAIT, METRIC_NIC_XMIT_WAIT, 1 },
	{ FIELD_LINK_DOWNS, METRIC_NIC_LINK_DOWNS, 1 },
	{ FIELD_UTILIZATION, METRIC_GPU_UTILIZATION, 0.01 },
	{ FIELD_MEMORY_USED, METRIC_GPU_MEMORY, 1 },
	{ FIELD_POWER_MW, METRIC_GPU_POWER, 1e-3 },
	{ FIELD_TEMPERATURE, METRIC_GPU_TEMPERATURE, 1 },
	{ FIELD_ECC_UNCORRECTED, METRIC_GPU_ECC_UNCORRECTED, 1 },
	{ FIELD_REMAP_PENDING, METRIC_GPU_REMAP_PENDING, 1 },
	{ FIELD_REMAP_FAILED, METRIC_GPU_REMAP_FAILED, 1 },
	{ 0 },
};

struct device_metrics {
	struct prom_set set;
	int64_t last_seen;
	bool is_gpu;
	int64_t read_at; /* a GPU's transient series are those of this reading */
};

/* Where one function's calls are counted. */
struct call_series {
	double *calls, *errors, *bytes;
	struct prom_series *duration;
};

static double seconds(int64_t ns)
{
	return (double)MAX(ns, 0) / NS_PER_S;
}

/* gloo's collectives share one type, and have their names in a field. */
static struct call_series *series_of(struct rank_metrics *rank, const struct event *event)
{
	const struct event_type *type = event->type;
	const char *name = type->kind == KIND_CALL ? type->name : event_name(event);
	uint64_t key = type->kind == KIND_CALL ? (uintptr_t)type : hash_bytes(name, strlen(name));
	bool added;
	struct call_series *series =
		map_obtain_id(&rank->call_series, key, sizeof(*series), &added);

	if (!added)
		return series;
	series->calls = metric_value(&rank->set, METRIC_CALLS,
				     PROM_LABELS("source", type->source, "function", name));
	/* From 0, so that the first error is an increase. */
	series->errors =
		metric_value(&rank->set, METRIC_CALL_ERRORS, PROM_LABELS("source", type->source));
	series->duration =
		prom_obtain(&rank->set, metric(METRIC_CALL_DURATION),
			    PROM_LABELS("source", type->source, "category", type->category));
	if (type_is(type, CLASS_NCCL) && type_field(type, FIELD_BYTES) >= 0)
		series->bytes = metric_value(&rank->set, METRIC_COLLECTIVE_BYTES,
					     PROM_LABELS("function", type->name));
	return series;
}

static bool has_failed(const struct event *event)
{
	int64_t result = event_int(event, FIELD_RET, 0);
	int at = type_field(event->type, FIELD_RET);

	if (at < 0)
		return event_int(event, FIELD_STATUS, 0) || event_int(event, FIELD_FATAL, 0) ||
		       event_int(event, FIELD_FAILED, 0);
	if (event->type->fields[at].type == VALUE_HEX)
		return event_has(event, FIELD_RET) && !result;
	return result_class_of(event->type, result) > RESULT_HARMLESS;
}

static void add_call(struct rank_metrics *rank, const struct event *event)
{
	struct call_series *series = series_of(rank, event);

	++*series->calls;
	if (!(event->flags & (EVENT_END_UNKNOWN | EVENT_START_UNKNOWN)))
		prom_observe(series->duration, seconds(event->dur));
	if (has_failed(event)) {
		++*series->errors;
		rank->failures += !(event->flags & EVENT_NESTED);
	} else if (series->bytes) {
		*series->bytes += (double)MAX(event_int(event, FIELD_BYTES, 0), 0);
	}
}

static bool counts_as_call(const struct event_type *type)
{
	return type->kind == KIND_CALL || type_is(type, CLASS_COLLECTIVE);
}

static void add_step(struct rank_metrics *rank, const struct event *event)
{
	if (event_step(event) < 0 || !step_is_whole(event))
		return;
	prom_observe(prom_obtain(&rank->set, metric(METRIC_STEP_DURATION), NULL),
		     seconds(event->dur));
	rank->last_step = event->dur;
}

static void add_sched(int64_t times[SCHED_TIMES], const struct event *event)
{
	if (event->type->id == TYPE_RUNNING)
		times[SCHED_RUNNING_TIME] += event->dur;
	else if (event->type->id == TYPE_RUNNABLE)
		times[SCHED_RUNNABLE_TIME] += event->dur;
	times[SCHED_RUNNING_TIME] += event_int(event, FIELD_RUNNING_NS, 0);
	times[SCHED_RUNNABLE_TIME] += event_int(event, FIELD_RUNNABLE_NS, 0);
}

static void add_readings(struct prom_set *set, const struct field_metric *readings,
			 const struct event *event)
{
	for (const struct field_metric *at = readings; at->field; at++) {
		int64_t value = event_int(event, at->field, -1);
		double *series = value < 0 ? NULL : metric_value(set, at->metric, NULL);

		if (series)
			*series = (metric(at->metric)->type == PROM_COUNTER ? *series : 0) +
				  (double)value * at->scale;
	}
}

static void add_decision(struct rank_metrics *rank, const struct event *event)
{
	const char *source = event_label(event, FIELD_SOURCE),
		   *group = event_label(event, FIELD_GROUP);
	const char *decision = event_label(event, FIELD_DECISION);

	++*metric_value(&rank->set, METRIC_BUDGET_DECISIONS,
			PROM_LABELS("source", source, "probes", group, "decision", decision));
	*metric_value(&rank->set, METRIC_ESTIMATED_CALL_RATE,
		      PROM_LABELS("source", source, "probes", group)) =
		event_says(event, FIELD_DECISION, DECISION_RESUME)
			? 0
			: (double)event_int(event, FIELD_CALLS_PER_S, 0);
}

/* Each process of a cgroup tells of the same throttling. */
static void add_throttling(struct rank_metrics *rank, const struct event *event)
{
	if (event_end(event) <= rank->throttling_counted)
		return;
	rank->throttling_counted = event_end(event);
	*metric_value(&rank->set, METRIC_THROTTLED_TIME, NULL) +=
		seconds(event_int(event, FIELD_THROTTLED_NS, 0));
}

static void add_ended(struct rank_metrics *rank, const struct event *event)
{
	const struct event_type *type = event->type;

	if (counts_as_call(type)) {
		add_call(rank, event);
	} else if (type->kind == KIND_SCHED || type->id == TYPE_THREAD_TIME) {
		add_sched(rank->sched_time, event);
	} else if (type->kind == KIND_SYSCALL) {
		rank->syscalls++;
		rank->syscall_time += event->dur;
	} else if (type->kind == KIND_RANGE) {
		add_step(rank, event);
	} else if (type->id == TYPE_UNPROBED) {
		*metric_value(&rank->set, METRIC_UNPROBED_TIME, NULL) += seconds(event->dur);
	} else if (type->id == TYPE_BUDGET) {
		add_decision(rank, event);
	} else if (type->id == TYPE_CPU_THROTTLED) {
		add_throttling(rank, event);
	} else if (type->id == TYPE_SHORT_SYSCALLS || type->id == TYPE_OVERHEAD) {
		add_readings(&rank->set,
			     type->id == TYPE_OVERHEAD ? overhead_readings : syscall_readings,
			     event);
	}
}

static void add_open(struct rank_metrics *rank, const struct event *event)
{
	struct rank_moment *moment = &rank->moment;

	map_obtain_id(&moment->processes, (uint64_t)event->thread->process->pid, 0, NULL);
	if (event->type->kind == KIND_SCHED) {
		add_sched(moment->sched_time, event);
	} else if (event->type->kind == KIND_COVERAGE) {
		const char *state = event_label(event, FIELD_STATE);

		moment->paused |= event_says(event, FIELD_STATE, STATE_PAUSED);
		*metric_value(&rank->set, METRIC_PROBED_FUNCTIONS,
			      PROM_LABELS("source", event_label(event, FIELD_SOURCE), "state",
					  state)) += (double)event_int(event, FIELD_FUNCTIONS, 0);
	} else if (counts_as_call(event->type) && event->dur > moment->call_age) {
		moment->call_age = event->dur;
		text_copy(moment->call, sizeof(moment->call), event_name(event));
	}
}

static struct device_metrics *obtain_device(struct metrics *metrics, const struct event *event)
{
	struct buffer labels = { 0 };
	struct device_metrics *device;
	bool added = false;

	prom_add_labels(&labels, PROM_LABELS("device", event_label(event, FIELD_DEVICE)));
	device = map_find_text(&metrics->devices, buffer_text(&labels));
	if (!device && map_count(&metrics->devices) < DEVICES_LIMIT)
		device = map_obtain_text(&metrics->devices, buffer_text(&labels), sizeof(*device),
					 &added);
	if (added)
		device->set.labels = labels;
	else
		buffer_free(&labels);
	if (!device)
		return NULL;
	device->last_seen = event_end(event);
	device->is_gpu = !event_is(event, CLASS_PORT);
	return device;
}

static void add_device(struct metrics *metrics, const struct event *event)
{
	const char *throttle = event_label(event, FIELD_THROTTLE);
	struct device_metrics *device =
		*event_label(event, FIELD_DEVICE) ? obtain_device(metrics, event) : NULL;
	struct prom_set *set;

	if (!device)
		return;
	set = &device->set;
	/* What this reading cannot tell must not keep its older value. */
	if (event->type->id == TYPE_GPU) {
		prom_sweep(set);
		device->read_at = event->ts;
	}
	add_readings(set, device_readings, event);
	if (event_has(event, FIELD_LINK))
		*metric_value(set, METRIC_NIC_UP, NULL) =
			event_int(event, FIELD_LINK, -1) == LINK_UP;
	if (*throttle)
		*metric_value(set, METRIC_GPU_THROTTLED, NULL) = gpu_throttles(event) != 0;
	if (device->is_gpu)
		*metric_value(set, METRIC_GPU_XIDS, NULL) += event->type->id == TYPE_XID;
}

static void drop_gpu_readings(struct metrics *metrics, int64_t before)
{
	struct device_metrics *device;

	map_for_each(device, &metrics->devices) {
		if (device->is_gpu && device->read_at < before)
			prom_sweep(&device->set);
	}
}

static bool says_gpus_are_unread(const struct event *event)
{
	return event->type->kind == KIND_COVERAGE && (event->flags & EVENT_OPEN) &&
	       event_says(event, FIELD_SOURCE, schema_type(TYPE_GPU)->source) &&
	       !event_says(event, FIELD_STATE, STATE_LIVE);
}

void metrics_add(struct metrics *metrics, const struct model *model, const struct event *event)
{
	const struct event_type *type = event->type;
	bool open = event->flags & EVENT_OPEN;

	metrics->events += !open && type->kind != KIND_COVERAGE;
	if (type_is(type, CLASS_LOST))
		metrics->lost += (uint64_t)event_int(event, FIELD_COUNT, 0);
	else if (event->thread)
		(open ? add_open
		      : add_ended)(ranks_obtain(&metrics->ranks, model, event->thread->process,
						event_end(event)),
				   event);
	else if (type->kind == KIND_COUNTER && type->id != TYPE_SXID)
		add_device(metrics, event);
	else if (says_gpus_are_unread(event))
		drop_gpu_readings(metrics, event->ts);
}

static void settle(struct rank_metrics *rank)
{
	static const enum metric_id sched[SCHED_TIMES] = { METRIC_CPU_TIME, METRIC_RUNQUEUE_TIME };
	const struct rank_moment *moment = &rank->moment;

	*metric_value(&rank->set, METRIC_PROCESSES, NULL) = (double)map_count(&moment->processes);
	*metric_value(&rank->set, METRIC_LONGEST_OPEN, NULL) = seconds(moment->call_age);
	*metric_value(&rank->set, METRIC_SYSCALLS, NULL) += (double)rank->syscalls;
	*metric_value(&rank->set, METRIC_SYSCALL_TIME, NULL) += seconds(rank->syscall_time);
	metric_value(&rank->set, METRIC_THROTTLED_TIME, NULL);
	rank->syscalls = rank->syscall_time = 0;
	/* An open span may turn out shorter, and a counter must never fall. */
	for (int i = 0; i < SCHED_TIMES; i++) {
		double *total = metric_value(&rank->set, sched[i], NULL);

		*total = MAX(*total, seconds(rank->sched_time[i] + moment->sched_time[i]));
	}
}

/* Findings come in order of importance, so the first with these labels has the series. */
static void add_worst(struct prom_set *set, enum metric_id id, const struct finding *finding,
		      const char *rank, double value)
{
	double *series;

	if (value < 0 || finding->severity == SEVERITY_INFO)
		return;
	series = metric_value(set, id,
			      PROM_LABELS("job_id", finding->job, "rank", rank, "rule",
					  finding->rule, "cause", finding->cause));
	*series = *series > 0 ? *series : value;
}

static void add_findings(struct prom_set *set, const struct report *report)
{
	for (size_t i = 0; i < MIN(report->findings.count, FINDINGS_LIMIT); i++) {
		const struct finding *finding = &report->findings.items[i];
		char rank[16] = "";

		if (finding->rank >= 0)
			snprintf(rank, sizeof(rank), "%d", finding->rank);
		++*metric_value(set, METRIC_FINDINGS,
				PROM_LABELS("job_id", finding->job, "rank", rank, "rule",
					    finding->rule, "cause", finding->cause, "severity",
					    severity_name(finding->severity)));
		add_worst(set, METRIC_FINDING_GAIN, finding, rank, finding->gain_percent / 100.0);
		vec_for_each(fact, &finding->evidence) {
			if (strcmp(fact->key, "limit_in_ns") == 0)
				add_worst(set, METRIC_LIMIT_IN, finding, rank,
					  seconds(fact->value.i));
		}
	}
}

void metrics_print(struct metrics *metrics, const struct report *report, struct buffer *out)
{
	VEC(struct prom_set *) sets = { 0 };
	struct device_metrics *device;
	struct rank_metrics *rank;

	*metric_value(&metrics->host, METRIC_EVENTS, NULL) = (double)metrics->events;
	*metric_value(&metrics->host, METRIC_LOST_EVENTS, NULL) = (double)metrics->lost;
	add_findings(&metrics->host, report);
	*vec_add(&sets) = &metrics->host;
	map_for_each(device, &metrics->devices)
		*vec_add(&sets) = &device->set;
	map_for_each(rank, &metrics->ranks.by_labels) {
		settle(rank);
		*vec_add(&sets) = &rank->set;
	}
	prom_print(sets.items, sets.count, out);
	vec_free(&sets);
}

void metrics_sweep(struct metrics *metrics, int64_t now, int64_t before)
{
	struct device_metrics *device;

	prom_sweep(&metrics->host);
	ranks_sweep(&metrics->ranks, now, before);
	drop_gpu_readings(metrics, now - READING_LIFETIME);
	/* A GPU is not read between jobs, and its count of Xids must go on. */
	map_for_each(device, &metrics->devices) {
		if (device->last_seen >= before || device->is_gpu)
			continue;
		prom_set_free(&device->set);
		map_remove(&metrics->devices, device);
	}
}

void metrics_free(struct metrics *metrics)
{
	struct device_metrics *device;

	map_for_each(device, &metrics->devices)
		prom_set_free(&device->set);
	map_clear(&metrics->devices);
	ranks_free(&metrics->ranks);
	prom_set_free(&metrics->host);
}
