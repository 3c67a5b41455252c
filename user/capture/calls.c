/* From the generic program's record to an event, by way of the modules. */
#include "capture/state.h"
#include "probes/plan.h"
#include "target/memory.h"

int call_field(const struct call *call, const char *name)
{
	return plan_field(call->plan, name);
}

bool call_get(const struct call *call, const char *name, uint64_t *value)
{
	int field = call_field(call, name);

	if (!event_has_at(&call->event, field))
		return false;
	*value = call->event.values[field].u;
	return true;
}

void call_set(struct call *call, const char *name, union value value)
{
	int field = call_field(call, name);

	if (field < 0)
		return;
	call->event.values[field] = value;
	call->event.absent &= ~(1U << field);
}

void call_unset(struct call *call, const char *name)
{
	int field = call_field(call, name);

	if (field >= 0)
		call->event.absent |= 1U << field;
}

void event_begin(const struct capture *capture, struct event *event,
		 const struct traced_thread *thread, const struct record *record, uint64_t start)
{
	event->capture = NULL;
	event->thread = thread ? &thread->thread : NULL;
	event->stack = NULL;
	event->ts = capture_time(capture, start);
	event->dur = (int64_t)(record->time - start);
	event->flags = record->flags &
		       (EVENT_OPEN | EVENT_END_UNKNOWN | EVENT_NESTED | EVENT_START_UNKNOWN);
	event->absent = 0;
}

static void note_open_call(struct traced_process *process, int64_t start)
{
	process->oldest_call = process->has_open_call ? MIN(process->oldest_call, start) : start;
	process->has_open_call = true;
}

void calls_decode(struct capture *capture, struct traced_thread *thread,
		  const struct call_record *record, size_t size)
{
	const struct call_plan *plan = prober_plan(capture->prober, record->head.detail);
	const char *text =
		size > sizeof(*record) && record->text_size ? (const char *)(record + 1) : NULL;
	char late_text[CALL_TEXT_LONG];
	struct call call;

	if (!plan)
		return;
	/* BPF cannot read a page that the process has yet to touch. */
	if (!text && plan->spec.text_word != WORD_NONE &&
	    target_read_text(thread->process->process.pid, record->words[plan->spec.text_word],
			     late_text, sizeof(late_text)))
		text = late_text;

	event_begin(capture, &call.event, thread, &record->head, record->start);
	if (record->head.flags & RECORD_OPEN)
		note_open_call(thread->process, call.event.ts);
	plan_decode(plan, record, text, &call.event);
	call.thread = thread;
	call.table = plan->table;
	call.function = plan->function;
	call.library = &plan->library;
	call.plan = plan;
	call.record = record;
	for (struct running_module *at = capture->modules;
	     at < capture->modules + capture->module_count; at++) {
		if (at->started && at->module->call && !at->module->call(at->state, &call))
			return;
	}
	capture_emit(capture, &call.event);
}
