/* Making findings, and the phrases that rules share. */
#include <inttypes.h>

#include "analysis/diagnosis/context.h"
#include "job/call_site.h"

#define LIST_LIMIT 12

const char *say(struct report *report, const char *format, ...)
{
	const char *kept;
	va_list args;

	va_start(args, format);
	kept = map_intern_vprintf(&report->texts, format, args);
	va_end(args);
	return kept;
}

static const char *say_buffer(struct report *report, struct buffer *text)
{
	const char *kept = map_intern(&report->texts, buffer_text(text));

	buffer_free(text);
	return kept;
}

const char *say_who(struct report *report, const struct job_process *process)
{
	span_set held = { 0 };
	const char *ranks;

	if (process->rank_count > 1) {
		ranks_add(&held, process);
		ranks = say_ranks(report, &held);
		vec_free(&held);
		return say(report, "the process of %s", ranks);
	}
	if (process->rank < 0)
		return say(report, "%s (pid %d)", process->comm, process->pid);
	if (process->is_worker && process->leader != process)
		return say(report, "a worker of rank %d (%s, pid %d)", process->rank, process->comm,
			   process->pid);
	return say(report, "rank %d", process->rank);
}

const char *say_list(struct report *report, span_set *numbers)
{
	struct buffer text = { 0 };

	spans_tidy(numbers);
	spans_print(numbers, LIST_LIMIT, &text);
	return say_buffer(report, &text);
}

const char *say_ranks(struct report *report, span_set *ranks)
{
	const char *list = say_list(report, ranks);

	if (!ranks->count)
		return "other processes";
	return say(report, "rank%s %s", strpbrk(list, ",-") ? "s" : "", list);
}

const char *say_site(struct report *report, const struct stack *stack)
{
	struct buffer text = { 0 };

	describe_site(stack, &text);
	return say_buffer(report, &text);
}

const char *say_short(struct report *report, const char *where)
{
	const char *file = strstr(where, " (");

	if (!file)
		return say(report, "%s", where);
	return say(report, "%.*s (%s", (int)(file - where), where,
		   path_basename(file + strlen(" (")));
}

const char *say_at(struct report *report, const char *where)
{
	return where && *where ? say(report, " at %s", where) : "";
}

const char *say_operation(struct report *report, const struct operation *operation)
{
	struct buffer text = { 0 };

	describe_operation(operation, &text);
	return say_buffer(report, &text);
}

static const char *say_when(struct report *report, const char *what, int64_t time)
{
	return time == TIME_UNKNOWN
		       ? ""
		       : say(report, ", %s at %s", what, format_duration(MAX(time, 0)).text);
}

const char *say_collective(struct report *report, const struct collective *collective)
{
	return say(report, "#%" PRId64 " %s%s%s%s", collective->seq,
		   say_operation(report, &collective->operation),
		   say_when(report, "enqueued", collective->enqueued),
		   say_when(report, "started", collective->started),
		   say_when(report, "completed", collective->completed));
}

const char *say_result(struct report *report, const struct event *call)
{
	const char *name = event_label(call, FIELD_RET);

	return *name ? say(report, "%s", name)
		     : say(report, "error %" PRId64, event_int(call, FIELD_RET, 0));
}

/* Linux's numbers, whatever machine reads the trace. */
const char *say_signal(struct report *report, int64_t number)
{
	static const char *const names[] = {
		NULL,	  "HUP",  "INT",    "QUIT", "ILL",   "TRAP", "ABRT", "BUS",
		"FPE",	  "KILL", "USR1",   "SEGV", "USR2",  "PIPE", "ALRM", "TERM",
		"STKFLT", "CHLD", "CONT",   "STOP", "TSTP",  "TTIN", "TTOU", "URG",
		"XCPU",	  "XFSZ", "VTALRM", "PROF", "WINCH", "IO",   "PWR",  "SYS",
	};

	if (number > 0 && number < (int64_t)ARRAY_SIZE(names))
		return say(report, "SIG%s", names[number]);
	return say(report, "signal %" PRId64, number);
}

struct finding *add_finding(struct report *report, const char *rule, enum severity severity,
			    const char *cause, const struct job_process *process)
{
	struct finding *finding = vec_add(&report->findings);

	*finding = (struct finding){
		.rule = rule,
		.severity = severity,
		.cause = cause,
		.summary = "",
		.advice = "",
		.where = "",
		.job = process ? say(report, "%s", process->job->name) : "",
		.host = process ? say(report, "%s", process->host->name) : "",
		.attempt = process ? process->job->attempt : 0,
		.rank = process ? process->rank : -1,
		.pid = process ? process->pid : -1,
		.since = -1,
		.cost = -1,
		.gain = -1,
		.gain_percent = -1,
	};
	return finding;
}

struct finding *add_job_finding(const struct diagnosis_context *context, const char *rule,
				enum severity severity, const char *cause,
				const struct job_process *process)
{
	struct finding *finding = add_finding(context->report, rule, severity, cause, process);

	finding->job = say(context->report, "%s", context->job->name);
	finding->attempt = context->job->attempt;
	return finding;
}

struct finding *find_finding(const struct diagnosis_context *context, const char *rule)
{
	for (size_t i = context->first_finding; i < context->report->findings.count; i++) {
		struct finding *finding = &context->report->findings.items[i];

		if (finding->severity != SEVERITY_INFO && strcmp(finding->rule, rule) == 0)
			return finding;
	}
	return NULL;
}

void drop_finding(struct report *report, struct finding *finding)
{
	finding_free(finding);
	*finding = report->findings.items[--report->findings.count];
}

void finding_began(struct finding *finding, int64_t since, enum precedence precedence)
{
	finding->since = MAX(since, 0);
	finding->order = finding->severity == SEVERITY_ERROR ? since : precedence;
}

struct stack copy_stack(struct report *report, const struct stack *stack)
{
	struct frame *frames;

	if (!stack || !stack->frame_count)
		return (struct stack){ 0 };
	frames = xmemdup(stack->frames, stack->frame_count * sizeof(*frames));
	for (uint32_t i = 0; i < stack->frame_count; i++) {
		frames[i].function = map_intern(&report->texts, frames[i].function);
		frames[i].file = map_intern(&report->texts, frames[i].file);
	}
	return (struct stack){ frames, stack->frame_count, stack->truncated };
}

void finding_stack(struct report *report, struct finding *finding, const struct stack *stack)
{
	finding->stack = copy_stack(report, stack);
	finding->where = say_site(report, stack);
}

bool finding_has(const struct finding *finding, const char *key)
{
	vec_for_each(fact, &finding->evidence) {
		if (strcmp(fact->key, key) == 0)
			return true;
	}
	return false;
}

void fact_add(struct finding *finding, const char *key, enum fact_type type, int64_t value)
{
	*vec_add(&finding->evidence) = (struct fact){ key, type, { .i = value } };
}

static void add_text(struct report *report, struct finding *finding, struct fact fact)
{
	if (!fact.value.text || !*fact.value.text)
		return;
	fact.value.text = map_intern(&report->texts, fact.value.text);
	*vec_add(&finding->evidence) = fact;
}

void fact_text(struct report *report, struct finding *finding, const char *key, const char *text)
{
	add_text(report, finding, (struct fact){ key, FACT_TEXT, { .text = text } });
}

void fact_lines(struct report *report, struct finding *finding, const char *key, const char *text)
{
	add_text(report, finding, (struct fact){ key, FACT_LINES, { .text = text } });
}

void fact_item(struct report *report, struct finding *finding, const char *key, const char *text)
{
	add_text(report, finding, (struct fact){ key, FACT_ITEM, { .text = text } });
}

void fact_kernel(struct report *report, struct finding *finding, const char *name)
{
	add_text(report, finding, (struct fact){ "kernel", FACT_KERNEL, { .text = name } });
}

void fact_number(struct finding *finding, const char *key, int64_t number)
{
	if (number >= 0)
		fact_add(finding, key, FACT_NUMBER, number);
}

void fact_duration(struct finding *finding, const char *key, int64_t ns)
{
	if (ns >= 0)
		fact_add(finding, key, FACT_DURATION, ns);
}
