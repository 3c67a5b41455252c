/* sync_heavy: the host stops for the GPU so often in a step that it cannot work ahead of it. */
#include "analysis/diagnosis/context.h"

#define CALLS_PER_STEP 10
#define SHARE_OF_STEP 0.2
#define LEAST_GAIN 0.1 /* of the step, where the GPU's idle time is known */

void rule_sync_heavy(const struct diagnosis_context *context)
{
	struct report *report = context->report;
	struct call_costs costs;
	struct finding *finding;
	int64_t gain;

	if (!find_call_costs(context, TIME_WAIT, CALLS_PER_STEP, SHARE_OF_STEP, &costs))
		return;
	gain = most_gain_from_host(costs.process, costs.step);
	if ((double)gain < LEAST_GAIN * (double)costs.step) {
		vec_free(&costs.ranks);
		return;
	}
	finding = add_job_finding(context, "sync_heavy", SEVERITY_WARNING, "synchronisation",
				  costs.process);
	describe_call_costs(report, finding, &costs);
	if (gain < costs.time)
		finding->cost =
			(int64_t)((double)finding->cost * (double)gain / (double)costs.time);
	finding->summary =
		say(report, "%s stops for the GPU %.0f times in each step, for %s (%.0f%% of it).",
		    say_who(report, costs.process), costs.calls, format_duration(costs.time).text,
		    percent(costs.time, costs.step));
	finding->advice = "Take .item(), .cpu(), printing and tests of tensors out of the step, or "
			  "do them once at its end. The GPU works during these waits, so the gain "
			  "is its idle time after each, which is less than their sum.";
	vec_free(&costs.ranks);
}
