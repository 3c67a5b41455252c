/*
 * A report as one page. The page's files are in export/html, and the build embeds them. Names from
 * the trace enter it only as JSON, which its script shows only as text.
 */
#include "base/text.h"
#include "export/json.h"
#include "export/report.h"

extern const char report_html[], report_css[], report_js[];

void report_print_html(const struct report *report, struct buffer *out)
{
	const char *at = report_html, *slot;

	while ((slot = strstr(at, "{{"))) {
		buffer_add(out, at, (size_t)(slot - at));
		if (text_starts_with(slot, "{{style}}"))
			buffer_add_text(out, report_css);
		else if (text_starts_with(slot, "{{script}}"))
			buffer_add_text(out, report_js);
		else
			report_to_json(report, &(struct json){ .out = out, .in_html = true });
		at = strstr(slot, "}}") + 2;
	}
	buffer_add_text(out, at);
}
