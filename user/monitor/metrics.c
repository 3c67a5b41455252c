#include "monitor/metrics.h"

#include <stdio.h>

#include "analysis/label.h"
#include "base/clock.h"
#include "base/text.h"
#include "job/filter.h"
#include "monitor/catalog.h"

#define DEVICES_LIMIT 256
#define FINDINGS_LIMIT 256
#define READING_LIFETIME (5 * NS_PER_S)
#define CUDA_NOT_READY 600
#define NCCL_IN_PROGRESS 7

/* Fields of events of kind counter that are a metric as they stand. */
static const struct reading {
	const char *event; /* its name, or else its source */
	const char *field;
	enum metric_id metric;
	double scale;
} readings[] = {
	{ "short_syscalls", "calls", METRIC_SYSCALLS, 1 },
	{ "short_syscalls", "total_ns", METRIC_SYSCALL_TIME, 1e-9 },
	{ "overhead", "estimated_ns", METRIC_OVERHEAD_TIME, 1e-9 },
	{ "nic", "tx_bytes", METRIC_NIC_TX_BYTES, 1 },
	{ "nic", "rx_bytes", METRIC_NIC_RX_BYTES, 1 },
	{ "nic", "tx_packets", METRIC_NIC_TX_PACKETS, 1 },
	{ "nic", "rx_packets", METRIC_NIC_RX_PACKETS, 1 },
	{ "nic", "errors", METRIC_NIC_ERRORS, 1 },
	{ "nic", "drops", METRIC_NIC_DROPS, 1 },
	{ "nic", "retransmits", METRIC_NIC_RETRANSMITS, 1 },
	{ "nic", "congestion", METRIC_NIC_CONGESTION, 1 },
	{ "nic", "xmit_wait", METRIC_NIC_XMIT_WAIT, 1 },
	{ "nic", "link_downs", METRIC_NIC_LINK_DOWNS, 1 },
	{ "gpu", "utilization", METRIC_GPU_UTILIZATION, 0.01 },
	{ "gpu", "memory_used", METRIC_GPU_MEMORY, 1 },
	{ "gpu", "power_mw", METRIC_GPU_POWER, 1e-3 },
	{ "gpu", "temperature", METRIC_GPU_TEMPERATURE, 1 },
};

struct device {
	struct prom_set set;
	int64_t last_seen;
	bool is_gpu;
	int64_t read_at; /* a GPU's transient series are those of this reading */
};

/* Where one function's calls are counted. */
struct call_series {
	double *calls, *errors, *bytes;
	struct prom_series *duration;
	int result, size;
	int64_t harmless; /* a result besides 0 that is no failure */
};

static bool is(const char *text, const char *wanted)
{
	return strcmp(text, wanted) == 0;
}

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
	bool added, is_nccl;
	struct call_series *series =
		map_obtain_id(&rank->call_series, key, sizeof(*series), &added);

	if (!added)
		return series;
	is_nccl = is(type->source, "nccl");
	series->calls = metric_value(&rank->set, METRIC_CALLS,
				     PROM_LABELS("source", type->source, "function", name));
	/* From 0, so that the first error is an increase. */
	series->errors =
		metric_value(&rank->set, METRIC_CALL_ERRORS, PROM_LABELS("source", type->source));
	series->duration =
		prom_obtain(&rank->set, metric(METRIC_CALL_DURATION),
			    PROM_LABELS("source", type->source, "category", type->category));
	series->result = type_field(type, FIELD_RET);
	series->size = is_nccl ? type_field(type, FIELD_BYTES) : -1;
	if (series->size >= 0)
		series->bytes = metric_value(&rank->set, METRIC_COLLECTIVE_BYTES,
					     PROM_LABELS("function", type->name));
	series->harmless = is_nccl ? NCCL_IN_PROGRESS : CUDA_NOT_READY;
	return series;
}

static bool has_failed(const struct call_series *series, const struct event *event)
{
	int64_t result = integer_at(event, series->result, 0);

	if (series->result < 0)
		return event_int(event, FIELD_STATUS, 0) || event_int(event, FIELD_FATAL, 0) ||
		       event_int(event, FIELD_FAILED, 0);
	if (event->type->fields[series->result].type == VALUE_HEX)
		return event_has_at(event, series->result) && !result;
	return result && result != series->harmless;
}

static void add_call(struct rank_metrics *rank, const struct event *event)
{
	struct call_series *series = series_of(rank, event);

	++*series->calls;
	if (!(event->flags & (EVENT_END_UNKNOWN | EVENT_START_UNKNOWN)))
		prom_observe(series->duration, seconds(event->dur));
	if (has_failed(series, event)) {
		++*series->errors;
		rank->failures += !(event->flags & EVENT_NESTED);
	} else if (series->bytes) {
		*series->bytes += (double)MAX(integer_at(event, series->size, 0), 0);
	}
}

static bool counts_as_call(const struct event_type *type)
{
	return type->kind == KIND_CALL ||
	       (type->kind == KIND_RANGE && is(type->category, "collective"));
}

static void add_step(struct rank_metrics *rank, const struct event *event)
{
	if (event_step(event) < 0 || (event->flags & (EVENT_END_UNKNOWN | EVENT_START_UNKNOWN)))
		return;
	prom_observe(prom_obtain(&rank->set, metric(METRIC_STEP_DURATION), NULL),
		     seconds(event->dur));
	rank->last_step = event->dur;
}

static void add_sched(int64_t times[TIME_KINDS], const struct event *event)
{
	if (is(event->type->name, "running"))
		times[TIME_RUNNING] += event->dur;
	else if (is(event->type->name, "runnable"))
		times[TIME_RUNNABLE] += event->dur;
}

static void add_readings(struct prom_set *set, const char *name, const struct event *event)
{
	for (const struct reading *at = readings; at < readings + ARRAY_SIZE(readings); at++) {
		int64_t value = is(at->event, name) ? event_integer(event, at->field, -1) : -1;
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
		is(decision, "resume") ? 0 : (double)event_int(event, FIELD_CALLS_PER_S, 0);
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
	} else if (type->kind == KIND_SCHED) {
		add_sched(rank->sched_time, event);
	} else if (type->kind == KIND_SYSCALL) {
		rank->syscalls++;
		rank->syscall_time += event->dur;
	} else if (type->kind == KIND_RANGE) {
		add_step(rank, event);
	} else if (type->kind == KIND_GAP && is(type->name, "unprobed")) {
		*metric_value(&rank->set, METRIC_UNPROBED_TIME, NULL) += seconds(event->dur);
	} else if (type->kind == KIND_COUNTER && is(type->name, "budget")) {
		add_decision(rank, event);
	} else if (type->kind == KIND_COUNTER && is(type->name, "cpu_throttled")) {
		add_throttling(rank, event);
	} else if (type->kind == KIND_COUNTER) {
		add_readings(&rank->set, type->name, event);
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

		moment->paused |= is(state, "paused");
		*metric_value(&rank->set, METRIC_PROBED_FUNCTIONS,
			      PROM_LABELS("source", event_label(event, FIELD_SOURCE), "state",
					  state)) += (double)event_int(event, FIELD_FUNCTIONS, 0);
	} else if (counts_as_call(event->type) && event->dur > moment->call_age) {
		moment->call_age = event->dur;
		text_copy(moment->call, sizeof(moment->call), event_name(event));
	}
}

static struct device *obtain_device(struct metrics *metrics, const struct event *event)
{
	struct buffer labels = { 0 };
	struct device *device;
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
	device->is_gpu = is(event->type->source, "gpu");
	return device;
}

static void add_device(struct metrics *metrics, const struct event *event)
{
	const char *link = event_label(event, FIELD_LINK),
		   *throttle = event_label(event, FIELD_THROTTLE);
	struct device *device =
		*event_label(event, FIELD_DEVICE) ? obtain_device(metrics, event) : NULL;
	struct prom_set *set;

	if (!device)
		return;
	set = &device->set;
	/* What this reading cannot tell must not keep its older value. */
	if (is(event->type->name, "gpu")) {
		prom_sweep(set);
		device->read_at = event->ts;
	}
	add_readings(set, event->type->source, event);
	if (*link)
		*metric_value(set, METRIC_NIC_UP, NULL) = is(link, "up");
	if (*throttle)
		*metric_value(set, METRIC_GPU_THROTTLED, NULL) =
			strstr(throttle, "slowdown") || strstr(throttle, "power");
	if (device->is_gpu)
		*metric_value(set, METRIC_GPU_XIDS, NULL) += is(event->type->name, "xid");
}

static void drop_gpu_readings(struct metrics *metrics, int64_t before)
{
	struct device *device;

	map_for_each(device, &metrics->devices) {
		if (device->is_gpu && device->read_at < before)
			prom_sweep(&device->set);
	}
}

static bool says_gpus_are_unread(const struct event *event)
{
	return event->type->kind == KIND_COVERAGE && (event->flags & EVENT_OPEN) &&
	       is(event_label(event, FIELD_SOURCE), "gpu") &&
	       !is(event_label(event, FIELD_STATE), "live");
}

void metrics_add(struct metrics *metrics, const struct event *event)
{
	const struct event_type *type = event->type;
	bool open = event->flags & EVENT_OPEN;

	metrics->events += !open && type->kind != KIND_COVERAGE;
	if (type->kind == KIND_GAP && is(type->name, "lost"))
		metrics->lost += (uint64_t)event_int(event, FIELD_COUNT, 0);
	else if (event->thread)
		(open ? add_open : add_ended)(
			ranks_obtain(&metrics->ranks, event->thread->process, event_end(event)),
			event);
	else if (type->kind == KIND_COUNTER)
		add_device(metrics, event);
	else if (says_gpus_are_unread(event))
		drop_gpu_readings(metrics, event->ts);
}

static void settle(struct rank_metrics *rank)
{
	static const enum metric_id sched[TIME_KINDS] = { METRIC_CPU_TIME, METRIC_RUNQUEUE_TIME };
	const struct rank_moment *moment = &rank->moment;

	*metric_value(&rank->set, METRIC_PROCESSES, NULL) = (double)map_count(&moment->processes);
	*metric_value(&rank->set, METRIC_LONGEST_OPEN, NULL) = seconds(moment->call_age);
	*metric_value(&rank->set, METRIC_SYSCALLS, NULL) += (double)rank->syscalls;
	*metric_value(&rank->set, METRIC_SYSCALL_TIME, NULL) += seconds(rank->syscall_time);
	metric_value(&rank->set, METRIC_THROTTLED_TIME, NULL);
	rank->syscalls = rank->syscall_time = 0;
	/* An open span may turn out shorter, and a counter must never fall. */
	for (int i = 0; i < TIME_KINDS; i++) {
		double *total = metric_value(&rank->set, sched[i], NULL);

		*total = MAX(*total, seconds(rank->sched_time[i] + moment->sched_time[i]));
	}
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
	}
}

void metrics_print(struct metrics *metrics, const struct report *report, struct buffer *out)
{
	VEC(struct prom_set *) sets = { 0 };
	struct device *device;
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
	struct device *device;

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
	struct device *device;

	map_for_each(device, &metrics->devices)
		prom_set_free(&device->set);
	map_clear(&metrics->devices);
	ranks_free(&metrics->ranks);
	prom_set_free(&metrics->host);
}
