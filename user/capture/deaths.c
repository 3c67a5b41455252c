/* The module of how processes end: signals, OOM kills and exits. */
#include <signal.h>
#include <sys/wait.h>

#include "capture/own_modules.h"
#include "capture/process_table.h"

/* What is known of a process that may explain its exit. */
struct evidence {
	struct map signals; /* by number: the signal_record that best explains a death by it */
	bool oom_killed;
};

struct deaths {
	struct capture *capture;
	struct map evidence; /* by image */
};

static struct evidence *evidence_of(struct deaths *deaths, const struct traced_process *process)
{
	return map_obtain_id(&deaths->evidence, process->image, sizeof(struct evidence), NULL);
}

static struct event event_for(const struct deaths *deaths, enum type_id type,
			      const struct record *record)
{
	return event_at(schema_type(type), capture_time(deaths->capture, record->time));
}

/* `record` is NULL if the signal was not seen being sent. */
static void describe_signal(struct event *event, int number, const struct signal_record *record)
{
	event_set_number(event, FIELD_SIGNAL, number);
	if (record && record->has_sender && record->sender.pid)
		event_set_number(event, FIELD_SENDER_PID, record->sender.pid);
	if (record && record->has_sender)
		event_set_text(event, FIELD_SENDER_COMM, record->sender.comm);
	if (record && record->is_fault)
		event_set_number(event, FIELD_FAULT_ADDRESS, (int64_t)record->address);
}

static void on_signal(struct deaths *deaths, struct traced_thread *thread,
		      const struct signal_record *record)
{
	struct event event = event_for(deaths, TYPE_SIGNAL, &record->head);
	struct signal_record *kept;
	bool is_new;

	describe_signal(&event, record->head.detail, record);
	event_set_number(&event, FIELD_CODE, record->code);
	capture_emit(deaths->capture, thread, &event);
	if (thread->process->ended)
		return;
	/* A handler that cleans up and raises the signal again is not what killed the process. */
	kept = map_obtain_id(&evidence_of(deaths, thread->process)->signals, record->head.detail,
			     sizeof(*kept), &is_new);
	if (is_new || !record->has_sender || record->sender.pid != IMAGE_PID(record->head.image))
		*kept = *record;
}

static void on_oom(struct deaths *deaths, struct traced_thread *thread, const struct record *record)
{
	struct event event = event_for(deaths, TYPE_OOM_KILL, record);
	struct traced_process *process = thread->process;

	if (!process->ended)
		evidence_of(deaths, process)->oom_killed = true;
	event_set_text(&event, FIELD_CGROUP, identity_get(&process->identity, ATTRIBUTE_CGROUP));
	capture_emit(deaths->capture, thread, &event);
}

static void describe_exit(struct event *event, int status, const struct evidence *evidence)
{
	if (!WIFSIGNALED(status)) {
		event_set_number(event, FIELD_EXIT_CODE, WEXITSTATUS(status));
		return;
	}
	describe_signal(event, WTERMSIG(status), map_find_id(&evidence->signals, WTERMSIG(status)));
	event_set_number(event, FIELD_CORE_DUMPED, !!WCOREDUMP(status));
	event_set_number(event, FIELD_OOM_KILLED, evidence->oom_killed);
}

static void on_exit_record(struct deaths *deaths, struct traced_thread *thread,
			   const struct exit_record *record)
{
	struct traced_process *process = thread->process;
	struct event event = event_for(deaths, TYPE_EXIT, &record->head);

	thread_end(deaths->capture, thread, event.ts);
	if (!record->head.detail || process->ended)
		return;
	if (!(record->head.flags & RECORD_END_UNKNOWN))
		describe_exit(&event, (int)record->status, evidence_of(deaths, process));
	if (capture_options(deaths->capture)->no_bpf)
		event_unset(&event, FIELD_OOM_KILLED); /* /proc does not say who sent a SIGKILL */
	capture_emit(deaths->capture, process->main_thread, &event);
	process_end(deaths->capture, process, event.ts);
}

static void on_record(void *state, struct traced_thread *thread, const struct record *record,
		      size_t size)
{
	if (record->type == RECORD_SIGNAL)
		on_signal(state, thread, (const void *)record);
	else if (record->type == RECORD_OOM)
		on_oom(state, thread, record);
	else
		on_exit_record(state, thread, (const void *)record);
}

static void forget(struct deaths *deaths, struct evidence *evidence)
{
	map_clear(&evidence->signals);
	map_remove(&deaths->evidence, evidence);
}

static void on_process_ended(void *state, struct traced_process *process, int64_t time)
{
	forget(state, evidence_of(state, process));
}

static int start(void *state, struct capture *capture, struct error *err)
{
	((struct deaths *)state)->capture = capture;
	return 0;
}

static void free_state(void *state)
{
	struct deaths *deaths = state;
	struct evidence *evidence;

	map_for_each(evidence, &deaths->evidence)
		forget(deaths, evidence);
}

const struct module death_module = {
	.name = "deaths",
	.works_without_bpf = true,
	.state_size = sizeof(struct deaths),
	.start = start,
	.free = free_state,
	.first_record = RECORD_EXIT,
	.last_record = RECORD_OOM,
	.record = on_record,
	.process_ended = on_process_ended,
};
