/* A report for a terminal: the answer, then where the steps went, then what was not seen. */
#include <inttypes.h>

#include "base/short_name.h"
#include "base/text.h"
#include "export/fields.h"
#include "export/gpu_table.h"
#include "export/report.h"
#include "export/step_table.h"

#define FINDINGS_SHOWN 12
#define FRAMES_SHOWN 12
#define LINES_SHOWN 6
#define LABEL_WIDTH 24

/* Text from a trace is escaped; `label` is a key, or NULL on the later lines of a list. */
static void add_line(struct buffer *out, const char *label, const char *text)
{
	size_t length = label ? strlen(label) - (text_ends_with(label, "_ns") ? 3 : 0) : 0;

	if (!*text)
		return;
	buffer_add_text(out, "    ");
	for (size_t i = 0; i < length; i++)
		buffer_add(out, label[i] == '_' ? " " : &label[i], 1);
	buffer_printf(out, "%*s", (int)(length < LABEL_WIDTH ? LABEL_WIDTH - length : 0) + 2, "");
	text_escape(out, text);
	buffer_add_text(out, "\n");
}

static void add_buffer(struct buffer *out, const char *label, struct buffer *text)
{
	add_line(out, label, buffer_text(text));
	text->size = 0;
}

static void describe_fact(struct buffer *out, const struct fact *fact)
{
	char *name;

	switch (fact->type) {
	case FACT_NUMBER:
		buffer_printf(out, "%" PRId64, fact->value.i);
		break;
	case FACT_DURATION:
		buffer_add_text(out, format_duration(fact->value.i).text);
		break;
	case FACT_ADDRESS:
		buffer_printf(out, "0x%" PRIx64, fact->value.u);
		break;
	case FACT_BOOL:
		buffer_add_text(out, fact->value.u ? "yes" : "no");
		break;
	case FACT_KERNEL:
		name = short_name(fact->value.text);
		buffer_add_text(out, name);
		free(name);
		break;
	default:
		buffer_add_text(out, fact->value.text);
	}
}

static void describe_subject(struct buffer *out, const struct finding *finding)
{
	if (finding->pid >= 0)
		buffer_printf(out, "pid %d on ", finding->pid);
	buffer_add_text(out, finding->host);
	if (*finding->job)
		buffer_printf(out, "%sjob %s", out->size ? ", " : "", finding->job);
	if (finding->attempt)
		buffer_printf(out, "%safter restart %d", out->size ? ", " : "", finding->attempt);
}

/* However deep the native frames are, the user's own are shown. */
static void add_stack(struct buffer *out, const struct stack *stack, bool everything)
{
	struct buffer text = { 0 };
	size_t shown[2] = { 0, 0 }, skipped = 0;

	for (uint32_t i = 0; i <= stack->frame_count; i++) {
		const struct frame *frame = i < stack->frame_count ? &stack->frames[i] : NULL;

		if (frame && !everything && shown[frame->python]++ >= FRAMES_SHOWN / 2) {
			skipped++;
			continue;
		}
		if (skipped)
			buffer_printf(&text, "(%zu more)", skipped);
		add_buffer(out, NULL, &text);
		skipped = 0;
		if (frame)
			frame_describe(&text, frame);
		add_buffer(out, i ? NULL : "stack", &text);
	}
	buffer_free(&text);
}

static void add_lines(struct buffer *out, const char *label, const char *text, bool everything)
{
	char *copy = xstrdup(text), *rest = copy, *line;

	for (size_t count = 0; (line = strsep(&rest, "\n")) && (everything || count < LINES_SHOWN);
	     count += *line != '\0')
		add_line(out, count ? NULL : label, line);
	if (line)
		add_line(out, NULL, "(--all shows the rest)");
	free(copy);
}

void finding_print_text(const struct finding *finding, bool everything, struct buffer *out)
{
	struct buffer text = { 0 };
	const char *key = "";

	buffer_printf(out, "%s: %s: ", severity_name(finding->severity), finding->rule);
	text_escape(out, finding->summary);
	buffer_add_text(out, "\n");
	if (finding->severity == SEVERITY_INFO && !everything) {
		buffer_add_text(out, "\n");
		return;
	}
	add_line(out, "cause", finding->cause);
	describe_subject(&text, finding);
	add_buffer(out, "who", &text);
	add_line(out, "where", finding->where);
	if (finding->since >= 0)
		buffer_printf(&text, "%s into the trace", format_duration(finding->since).text);
	add_buffer(out, "since", &text);
	if (finding->cost >= 0)
		add_line(out, "cost", format_duration(finding->cost).text);
	if (finding->gain >= 0)
		buffer_printf(&text, "%s %s (%d%%)", format_duration(finding->gain).text,
			      finding->gain_is_once ? "of the run" : "a step",
			      finding->gain_percent);
	add_buffer(out, "gain", &text);
	vec_for_each(fact, &finding->evidence) {
		if (fact->type == FACT_LINES)
			add_lines(out, fact->key, fact->value.text, everything);
		else
			describe_fact(&text, fact);
		add_buffer(out, strcmp(key, fact->key) ? fact->key : NULL, &text);
		key = fact->key;
	}
	vec_for_each(site, &finding->sites) {
		buffer_printf(&text, "%s a step in %.1f x %s%s%s",
			      format_duration(site->time_per_step).text, site->calls_per_step,
			      site->call, *site->where ? " at " : "", site->where);
		add_buffer(out, site == finding->sites.items ? "call sites" : NULL, &text);
	}
	add_stack(out, &finding->stack, everything);
	add_line(out, "action", finding->action ? action_name(finding->action) : "");
	add_line(out, "try", finding->advice);
	buffer_add_text(out, "\n");
	buffer_free(&text);
}

static void add_not_covered(struct buffer *out, const struct report *report)
{
	struct buffer lines = { 0 };

	buffer_add_text(out, "Not covered:\n");
	if (!report->has_kernels)
		buffer_add_text(
			out,
			"  which kernels ran on the GPU, and when: only the host's calls and polls are seen\n");
	report_list_omissions(report, report->verdict != VERDICT_CANNOT_JUDGE, &lines);
	for (char *line = buffer_text(&lines), *end; (end = strchr(line, '\n')); line = end + 1) {
		*end = '\0';
		buffer_add_text(out, "  ");
		text_escape(out, line);
		buffer_add_text(out, "\n");
	}
	buffer_free(&lines);
}

static void add_verdict(struct buffer *out, const struct report *report, bool everything)
{
	struct buffer text = { 0 };
	size_t count = 0;

	if (report->verdict == VERDICT_HEALTHY)
		buffer_printf(
			out,
			"No problem was found in %zu rank%s on %zu host%s.\n"
			"That rules out %s.\n\n",
			report->rank_count, report->rank_count == 1 ? "" : "s", report->host_count,
			report->host_count == 1 ? "" : "s",
			report->only_profiles
				? "a late rank in the steps that were profiled, and says nothing of hangs or deaths"
			: report->sampled
				? "a hang, a death, a late rank, and slowness that has a cause outside the model"
				: "a hang, a death and a late rank, but no Python was sampled, so slow code that all ranks share would not show");
	vec_for_each(unjudged, &report->unjudged) {
		if (report->verdict != VERDICT_CANNOT_JUDGE || !unjudged->decisive ||
		    (++count > FINDINGS_SHOWN && !everything))
			continue;
		buffer_add_text(out, "cannot judge: ");
		text_escape(out, unjudged->reason);
		buffer_add_text(out, ".\n");
		add_line(out, "check", unjudged->check);
		describe_subject(&text, &(struct finding){ .pid = -1,
							   .host = "",
							   .job = unjudged->job,
							   .attempt = unjudged->attempt });
		add_buffer(out, "who", &text);
		add_line(out, "try", unjudged->advice);
		buffer_add_text(out, "\n");
	}
	if (count > FINDINGS_SHOWN && !everything)
		buffer_printf(out, "--all shows %zu more checks that could not run.\n\n",
			      count - FINDINGS_SHOWN);
	buffer_free(&text);
}

void report_print_text(const struct report *report, bool everything, struct buffer *out)
{
	size_t count = report->findings.count,
	       shown = everything ? count : MIN(count, FINDINGS_SHOWN);

	add_verdict(out, report, everything);
	for (size_t i = 0; i < shown; i++)
		finding_print_text(&report->findings.items[i], everything, out);
	if (shown < count)
		buffer_printf(out, "--all shows %zu more findings.\n\n", count - shown);
	vec_for_each(table, &report->tables) {
		step_table_print(table, everything, out);
		gpu_table_print(table, everything, out);
	}
	add_not_covered(out, report);
}
