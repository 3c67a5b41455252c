#include "capture/calls.h"

#include "capture/module.h"
#include "capture/state.h"
#include "probes/prober.h"
#include "target/memory.h"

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

	call.event = event_of_record(capture, &plan->type, &record->head, record->start);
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
	capture_emit(capture, thread, &call.event);
}
