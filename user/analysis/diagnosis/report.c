#include "analysis/diagnosis/report.h"

const char *severity_name(enum severity severity)
{
	static const char *const names[] = { "error", "warning", "info" };

	return names[severity];
}

const char *fate_name(enum node_fate fate)
{
	static const char *const names[] = { "traced",	    "no_job", "refused",
					     "unreachable", "slow",   "lost" };

	return names[fate];
}

const char *verdict_name(enum verdict verdict)
{
	static const char *const names[] = { "problem", "healthy", "cannot_judge" };

	return names[verdict];
}

const char *action_name(enum action action)
{
	static const char *const names[] = { "unknown", "fix_code", "fix_config", "check_host",
					     "check_network" };

	return names[action];
}

const char *phase_name(enum phase phase)
{
	static const char *const names[PHASES] = { "data", "forward", "backward", "optimizer" };

	return names[phase];
}

static const struct {
	const char *name, *sentence, *measured; /* the last is for a trace with the GPU's work */
} bounds[] = {
	[BOUND_UNKNOWN] = { "unknown", "", "" },
	[BOUND_GPU] = { "gpu", "The GPU limits the step: the host has time left to wait for it.",
			"The GPU limits the step: it seldom runs out of work." },
	[BOUND_HOST] = { "host",
			 "The host limits the step: its busiest rank spends little of it waiting for a GPU or a peer.",
			 "The host limits the step: the GPU often runs out of work." },
	[BOUND_INPUT] = { "input",
			  "The input limits the step: much of it is spent waiting for data.",
			  "The input limits the step: the GPU runs out of work while the host waits for data." },
	[BOUND_COMMUNICATION] = { "communication",
				  "Communication limits the step: every rank spends much of it in collectives.",
				  "Communication limits the step: every GPU spends much of it in collectives that computing does not hide." },
};

const char *bound_name(enum bound bound)
{
	return bounds[bound].name;
}

const char *bound_sentence(const struct step_table *table)
{
	return table->gpus.count ? bounds[table->bound].measured : bounds[table->bound].sentence;
}

void report_list_omissions(const struct report *report, bool decisive, struct buffer *out)
{
	vec_for_each(unjudged, &report->unjudged) {
		if (unjudged->decisive && !decisive)
			continue;
		if (unjudged->decisive && unjudged->attempt)
			buffer_printf(out, "after restart %d, ", unjudged->attempt);
		if (!unjudged->decisive)
			buffer_printf(out, "%s was not checked: ", unjudged->check);
		buffer_printf(out, "%s%s%s\n", unjudged->reason, *unjudged->advice ? ". " : "",
			      unjudged->advice);
	}
	if (report->not_covered.size)
		buffer_add(out, report->not_covered.data, report->not_covered.size);
}

void finding_free(struct finding *finding)
{
	free((void *)finding->stack.frames);
	vec_free(&finding->evidence);
	vec_free(&finding->sites);
}

static void free_table(struct step_table *table)
{
	vec_for_each(row, &table->rows)
		free(row->heat);
	vec_for_each(flame, &table->flames)
		vec_free(&flame->times);
	vec_free(&table->rows);
	vec_free(&table->columns);
	vec_free(&table->lines);
	vec_free(&table->gpus);
	vec_free(&table->idle);
	vec_free(&table->turns);
	vec_free(&table->frames);
	vec_free(&table->flames);
}

void report_free(struct report *report)
{
	vec_for_each(finding, &report->findings)
		finding_free(finding);
	vec_for_each(table, &report->tables)
		free_table(table);
	vec_for_each(series, &report->series)
		vec_free(&series->points);
	vec_for_each(place, &report->places)
		free((void *)place->stack.frames);
	vec_free(&report->findings);
	vec_free(&report->unjudged);
	vec_free(&report->tables);
	vec_free(&report->missing_hosts);
	vec_free(&report->nodes);
	vec_free(&report->series);
	vec_free(&report->places);
	buffer_free(&report->not_covered);
	map_clear(&report->texts);
}
