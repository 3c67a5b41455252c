/* oom: the kernel killed a process for want of host memory. */
#include "analysis/diagnosis/context.h"

void rule_oom(const struct diagnosis_context *context)
{
	struct report *report = context->report;
	const struct job_process *victim = NULL;
	struct finding *finding;
	const char *cgroup;
	int64_t count = 0;
	bool is_worker;

	vec_for_each(process, &context->job->processes) {
		count += (*process)->oom != NULL;
		if ((*process)->oom && (!victim || (*process)->oom->ts < victim->oom->ts))
			victim = *process;
	}
	if (!victim)
		return;
	cgroup = event_text(victim->oom, FIELD_CGROUP, victim->cgroup);
	is_worker = victim->is_worker && !victim->progress_count;
	finding = add_job_finding(context, "oom", SEVERITY_ERROR, "host_memory", victim);
	finding_began(finding, victim->oom->ts, PRECEDENCE_STOPPED);
	finding_stack(report, finding, victim->exit ? victim->exit->stack : NULL);
	finding->summary = say(report, "%s was killed by the kernel for want of host memory%s%s.",
			       say_who(report, victim), *cgroup ? ", in cgroup " : "", cgroup);
	finding->advice =
		is_worker ? "Lower the DataLoader's num_workers or prefetch_factor, or raise the "
			    "memory limit. The kernel's log (dmesg) says which limit was reached."
			  : "Raise the memory limit, or look for what grows from step to step. The "
			    "kernel's log (dmesg) says which limit was reached.";
	fact_text(report, finding, "victim", victim->comm);
	fact_text(report, finding, "role", is_worker ? "worker" : victim->rank >= 0 ? "rank" : "");
	fact_text(report, finding, "cgroup", cgroup);
	if (count > 1)
		fact_number(finding, "later_victims", count - 1);
}
