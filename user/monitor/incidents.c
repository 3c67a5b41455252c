#include "monitor/incidents.h"

#include <inttypes.h>

#include "analysis/diagnosis/xid.h"
#include "base/clock.h"
#include "base/text.h"
#include "export/report.h"

#define AFTERMATH (2 * NS_PER_S)   /* lets the stacks and the first consequences in */
#define REMEMBERED (10 * NS_PER_S) /* a finding that flickers is still the same one */

static bool comes_from_driver(const struct finding *finding)
{
	return strcmp(finding->rule, "gpu_fault") == 0 ||
	       strcmp(finding->cause, XID_APPLICATION_CAUSE) == 0;
}

/* A job that is ended while it hangs never gets as far as --hang-after. */
static bool was_ended_hanging(const struct report *report, const struct finding *hang)
{
	if (hang->severity != SEVERITY_WARNING || strcmp(hang->rule, "hang") != 0)
		return false;
	vec_for_each(other, &report->findings) {
		if (strcmp(other->rule, "crash") == 0 && other->attempt == hang->attempt &&
		    strcmp(other->job, hang->job) == 0)
			return true;
	}
	return false;
}

static bool calls_for_incident(const struct report *report, const struct finding *finding)
{
	static const char *const rules[] = { "crash", "oom", "hang", "collective_mismatch" };
	bool wanted = comes_from_driver(finding);

	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		wanted |= strcmp(finding->rule, rules[i]) == 0;
	return (wanted && finding->severity == SEVERITY_ERROR) ||
	       was_ended_hanging(report, finding) ||
	       (strcmp(finding->rule, "slowdown") == 0 && finding->severity == SEVERITY_WARNING);
}

static bool is_new(struct incidents *incidents, const struct finding *finding, int64_t now)
{
	/* The driver's errors may name no process, and differ only in their time. */
	int64_t when = comes_from_driver(finding) ? finding->since : 0;
	char *key = xasprintf("%s %d %d %d %" PRId64 " %s", finding->rule, finding->attempt,
			      finding->rank, finding->pid, when, finding->job);
	bool added;

	*(int64_t *)map_obtain_text(&incidents->known, key, sizeof(now), &added) = now;
	free(key);
	return added;
}

static void trigger(struct incidents *incidents, const struct finding *finding, int64_t now)
{
	bool was_pending = *incidents->pending.rule;

	incidents->triggers++;
	log_note("%s: %s", finding->rule, finding->summary);
	/* A failure outranks a slowdown that is still waiting to be saved. */
	if (!was_pending || strcmp(incidents->pending.rule, "slowdown") == 0)
		text_copy(incidents->pending.rule, sizeof(incidents->pending.rule), finding->rule);
	if (was_pending)
		return;
	incidents->pending_since = now;
	incidents->due = MAX(now + AFTERMATH, incidents->next_allowed);
}

bool incidents_review(struct incidents *incidents, const struct report *report)
{
	struct incident *pending = &incidents->pending;
	uint64_t before = incidents->triggers;
	bool any = false;
	int64_t *seen;

	vec_for_each(finding, &report->findings) {
		if (!calls_for_incident(report, finding))
			continue;
		any = true;
		if (is_new(incidents, finding, report->now))
			trigger(incidents, finding, report->now);
	}
	map_for_each(seen, &incidents->known) {
		if (report->now - *seen > REMEMBERED)
			map_remove(&incidents->known, seen);
	}
	/* The latest report knows most, unless the trouble has passed meanwhile. */
	if (*pending->rule && any) {
		pending->text.size = pending->json.size = 0;
		report_print_text(report, false, &pending->text);
		report_print_json(report, &pending->json);
	}
	return incidents->triggers != before;
}

struct incident *incidents_due(struct incidents *incidents, int64_t now, bool last)
{
	if (!*incidents->pending.rule || (now < incidents->due && !last))
		return NULL;
	incidents->pending.span = incidents->span + now - incidents->pending_since;
	incidents->next_allowed = now + incidents->interval;
	return &incidents->pending;
}

void incidents_free(struct incidents *incidents)
{
	map_clear(&incidents->known);
	buffer_free(&incidents->pending.text);
	buffer_free(&incidents->pending.json);
}
