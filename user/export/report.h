/* A report for people, for programs and for a browser. Each appends to a buffer of the caller's. */
#pragma once

#include "analysis/diagnosis/report.h"

struct json;

/* Long tables are shortened unless `everything` is set. */
void report_print_text(const struct report *report, bool everything, struct buffer *out);
void finding_print_text(const struct finding *finding, bool everything, struct buffer *out);
void report_print_json(const struct report *report, struct buffer *out);
/* One page that needs nothing else. It is at its best for a report with pictures. */
void report_print_html(const struct report *report, struct buffer *out);

/* The object that report_print_json() prints, with the pictures if the report has them. */
void report_to_json(const struct report *report, struct json *json);
/* Its members alone, for an object that has more. */
void report_json_members(const struct report *report, struct json *json);
