#include "analysis/diagnosis/report.h"

const char *severity_name(enum severity severity)
{
	static const char *const names[] = { "error", "warning", "info" };

	return names[severity];
}

const char *time_part_name(enum time_part part)
{
	static const char *const names[TIME_PARTS] = {
		"wait", "cpu_throttled", "cpu_contention", "gc",    "page_faults",
		"io",	"dataloader",	 "alloc",	   "other",
	};

	return names[part];
}

void report_free(struct report *report)
{
	vec_for_each(finding, &report->findings) {
		free((void *)finding->stack.frames);
		vec_free(&finding->evidence);
		vec_free(&finding->sites);
	}
	vec_for_each(table, &report->tables) {
		vec_for_each(row, &table->rows)
			free(row->heat);
		vec_free(&table->rows);
		vec_free(&table->columns);
	}
	vec_for_each(series, &report->series)
		vec_free(&series->points);
	vec_for_each(place, &report->places)
		free((void *)place->stack.frames);
	vec_free(&report->findings);
	vec_free(&report->tables);
	vec_free(&report->missing_hosts);
	vec_free(&report->series);
	vec_free(&report->places);
	buffer_free(&report->not_covered);
	map_clear(&report->texts);
}
