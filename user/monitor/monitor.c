#include "monitor/monitor.h"

#include <inttypes.h>
#include <pthread.h>
#include <unistd.h>

#include "analysis/diagnosis/diagnosis.h"
#include "base/clock.h"
#include "base/text.h"
#include "capture/capture.h"
#include "monitor/catalog.h"
#include "monitor/incidents.h"
#include "monitor/recorder.h"
#include "monitor/view.h"
#include "target/memory.h"

#define PUBLISH_INTERVAL (750 * NS_PER_MS)
#define STALLED_AFTER (5 * NS_PER_S)
#define SETTLE_TIMEOUT (10 * NS_PER_S)

struct monitor {
	const struct monitor_options *options;
	struct store store;
	struct capture *capture;
	struct recorder *recorder;

	/* The capture's thread only. */
	struct model model;
	struct metrics metrics;
	struct incidents incidents;
	uint64_t ticket_in_hand;

	_Atomic uint64_t tickets, triggers;
	_Atomic int64_t published_at;
	_Atomic int64_t flushed_at; /* by clock_now() */
	pthread_mutex_t lock;	    /* for the pages */
	struct buffer metrics_page, view_page;
};

static void take_event(void *context, const struct event *event)
{
	struct monitor *monitor = context;

	recorder_add(monitor->recorder, event);
	model_add(&monitor->model, event);
	metrics_add(&monitor->metrics, &monitor->model, event);
}

static void replace_page(struct monitor *monitor, struct buffer *page, struct buffer with)
{
	pthread_mutex_lock(&monitor->lock);
	buffer_free(page);
	*page = with;
	pthread_mutex_unlock(&monitor->lock);
}

static void publish(struct monitor *monitor, int64_t now)
{
	struct buffer metrics = { 0 }, view = { 0 };
	struct report report = { 0 };

	model_forget(&monitor->model, now - monitor->options->expire_after);
	diagnose(&monitor->model, now, false, &report);
	if (incidents_review(&monitor->incidents, &report))
		capture_ask_for_stacks(monitor->capture);
	monitor->triggers = monitor->incidents.triggers;
	metrics_print(&monitor->metrics, &report, &metrics);
	view_print(&monitor->metrics, &report, now - monitor->published_at, &view);
	report_free(&report);
	replace_page(monitor, &monitor->metrics_page, metrics);
	replace_page(monitor, &monitor->view_page, view);
	monitor->published_at = now;
}

static int take_checkpoint(void *context, int64_t now, bool last)
{
	struct monitor *monitor = context;
	uint64_t tickets = monitor->tickets;
	struct incident *incident;

	/* The stacks that are asked for now come with the next checkpoint. */
	recorder_flush(monitor->recorder, now, last, monitor->ticket_in_hand);
	if (tickets != monitor->ticket_in_hand)
		capture_ask_for_stacks(monitor->capture);
	monitor->ticket_in_hand = tickets;

	model_checkpoint(&monitor->model);
	if (last || !monitor->published_at || now - monitor->published_at >= PUBLISH_INTERVAL)
		publish(monitor, now);
	metrics_sweep(&monitor->metrics, now, now - monitor->options->expire_after);
	incident = incidents_due(&monitor->incidents, now, last);
	if (incident)
		recorder_keep(monitor->recorder, incident);
	monitor->flushed_at = clock_now();
	return 0;
}

int monitor_open(struct monitor **opened, const struct monitor_options *options, struct error *err)
{
	struct monitor *monitor = xcalloc(1, sizeof(*monitor));
	int rc = store_open(&monitor->store, options->directory, options->max_disk, err);

	monitor->options = options;
	monitor->incidents.span = options->incident_span;
	monitor->incidents.interval = options->incident_interval;
	pthread_mutex_init(&monitor->lock, NULL);
	if (rc < 0)
		monitor_close(monitor);
	else
		*opened = monitor;
	return rc;
}

int monitor_start(struct monitor *monitor, struct error *err)
{
	const struct capture_sink sink = { monitor, take_event, take_checkpoint };
	int rc = capture_open(&monitor->capture, &monitor->options->capture, err);

	if (rc < 0)
		return rc;
	monitor->model.live_host = capture_info(monitor->capture)->host;
	monitor->model.hang_after = monitor->model.hang_after_attach = monitor->options->hang_after;
	monitor->flushed_at = clock_now();
	rc = recorder_start(&monitor->recorder, &monitor->store, capture_info(monitor->capture),
			    err);
	if (rc == 0)
		rc = capture_start(monitor->capture, &sink, err);
	if (rc < 0)
		return rc;
	capture_settle(monitor->capture, SETTLE_TIMEOUT);
	/* Whoever is told that the monitor is up must find its pages. */
	for (int64_t waited = 0; !monitor->published_at && waited < SETTLE_TIMEOUT;
	     waited += NS_PER_MS)
		nanosleep(&(struct timespec){ 0, NS_PER_MS }, NULL);
	return 0;
}

void monitor_close(struct monitor *monitor)
{
	if (!monitor)
		return;
	if (monitor->capture)
		capture_stop(monitor->capture);
	recorder_free(monitor->recorder);
	store_close(&monitor->store);
	model_free(&monitor->model);
	metrics_free(&monitor->metrics);
	incidents_free(&monitor->incidents);
	capture_close(monitor->capture);
	buffer_free(&monitor->metrics_page);
	buffer_free(&monitor->view_page);
	pthread_mutex_destroy(&monitor->lock);
	free(monitor);
}

int monitor_take_listener(struct monitor *monitor)
{
	return store_take_listener(&monitor->store);
}

static void copy_page(struct monitor *monitor, const struct buffer *page, struct buffer *out)
{
	pthread_mutex_lock(&monitor->lock);
	if (page->size)
		buffer_add(out, page->data, page->size);
	pthread_mutex_unlock(&monitor->lock);
}

static int64_t capture_age(const struct monitor *monitor)
{
	int64_t flushed_at = monitor->flushed_at;

	return clock_now() - flushed_at;
}

static double resident_bytes(void)
{
	struct buffer sizes = { 0 };
	const char *pages = read_small_file(&sizes, 256, "/proc/self/statm") == 0
				    ? strchr(buffer_text(&sizes), ' ')
				    : NULL;
	double bytes = pages ? strtod(pages, NULL) * (double)sysconf(_SC_PAGESIZE) : 0;

	buffer_free(&sizes);
	return bytes;
}

/* The monitor's own state is read when it is asked for, so that it is true during a stall too. */
bool monitor_print_metrics(struct monitor *monitor, struct buffer *out)
{
	const struct recorder_status *disk = recorder_status(monitor->recorder);
	const struct {
		enum metric_id id;
		double value;
	} own[] = {
		{ METRIC_BUDGET, monitor->options->capture.budget },
		{ METRIC_CAPTURE_AGE, (double)capture_age(monitor) / NS_PER_S },
		{ METRIC_RECORDING, !disk->failing },
		{ METRIC_DISK, (double)disk->disk_bytes },
		{ METRIC_DISK_LIMIT, (double)monitor->options->max_disk },
		{ METRIC_WRITTEN, (double)disk->written_bytes },
		{ METRIC_UNRECORDED_EVENTS, (double)disk->dropped_events },
		{ METRIC_INCIDENTS, (double)disk->incidents },
		{ METRIC_INCIDENT_TRIGGERS, (double)monitor->triggers },
		{ METRIC_OWN_CPU_TIME, (double)clock_read(CLOCK_PROCESS_CPUTIME_ID) / NS_PER_S },
		{ METRIC_OWN_MEMORY, resident_bytes() },
	};
	struct prom_set set = { 0 }, *sets[] = { &set };

	*metric_value(&set, METRIC_BUILD, PROM_LABELS("version", SIDELIGHT_VERSION)) = 1;
	for (size_t i = 0; i < ARRAY_SIZE(own); i++)
		*metric_value(&set, own[i].id, NULL) = own[i].value;
	copy_page(monitor, &monitor->metrics_page, out);
	prom_print(sets, 1, out);
	prom_set_free(&set);
	return true;
}

bool monitor_print_health(struct monitor *monitor, struct buffer *out)
{
	int64_t age = capture_age(monitor);

	if (age > STALLED_AFTER)
		buffer_printf(out, "capture has been stalled for %s\n", format_duration(age).text);
	else if (recorder_status(monitor->recorder)->failing)
		buffer_add_text(out, "ok, but recording has stopped: see the monitor's log\n");
	else
		buffer_add_text(out, "ok\n");
	return age <= STALLED_AFTER;
}

bool monitor_print_view(struct monitor *monitor, struct buffer *out)
{
	const struct recorder_status *disk = recorder_status(monitor->recorder);

	text_escape(out, capture_info(monitor->capture)->host);
	buffer_printf(out, "  disk %s of %s  incidents %" PRIu64 "  budget %g%%  ",
		      format_bytes(disk->disk_bytes).text,
		      format_bytes(monitor->options->max_disk).text, disk->incidents,
		      100 * monitor->options->capture.budget);
	monitor_print_health(monitor, out);
	copy_page(monitor, &monitor->view_page, out);
	return true;
}

bool monitor_print_ticket(struct monitor *monitor, struct buffer *out)
{
	buffer_printf(out, "%" PRIu64, ++monitor->tickets);
	return true;
}

bool monitor_print_served(struct monitor *monitor, struct buffer *out)
{
	buffer_printf(out, "%" PRIu64, recorder_status(monitor->recorder)->mark);
	return true;
}
