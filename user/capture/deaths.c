/* The module of how processes end: signals, OOM kills and exits. */
#include <signal.h>
#include <sys/wait.h>

#include "capture/state.h"

enum {
	SIGNAL_NUMBER,
	SIGNAL_SENDER_PID,
	SIGNAL_SENDER_COMM,
	SIGNAL_FAULT_ADDRESS,
	SIGNAL_FIELDS
};

/* clang-format off */
#define FIELDS_OF_A_SIGNAL \
	{ "signal", VALUE_INT }, { "sender_pid", VALUE_INT }, { "sender_comm", VALUE_TEXT }, { "fault_address", VALUE_HEX }
/* clang-format on */

static const struct field oom_fields[] = { { "cgroup", VALUE_TEXT } };
static const struct field signal_fields[] = { FIELDS_OF_A_SIGNAL, { "code", VALUE_INT } };
static const struct field exit_fields[] = {
	FIELDS_OF_A_SIGNAL,
	{ "exit_code", VALUE_INT },
	{ "core_dumped", VALUE_BOOL },
	{ "oom_killed", VALUE_BOOL },
};

static const struct event_type oom_type = { KIND_PROCESS, "oom_kill", "process", "",
					    EVENT_FIELDS(oom_fields) };
static const struct event_type signal_type = { KIND_PROCESS, "signal", "process", "",
					       EVENT_FIELDS(signal_fields) };
static const struct event_type exit_type = { KIND_PROCESS, "exit", "process", "",
					     EVENT_FIELDS(exit_fields) };

/* What is known of a process that may explain its exit. */
struct omens {
	struct map signals; /* by number: the signal_record that best explains a death by it */
	bool oom_killed;
};

struct deaths {
	struct capture *capture;
	struct map omens; /* by image */
};

static struct omens *omens_of(struct deaths *deaths, const struct traced_process *process)
{
	return map_obtain_id(&deaths->omens, process->image, sizeof(struct omens), NULL);
}

static void describe_signal(struct event *event, int number, const struct signal_record *record)
{
	bool has_sender = record && record->has_sender;

	event->values[SIGNAL_NUMBER].i = number;
	event->absent |= (uint32_t)!number << SIGNAL_NUMBER |
			 (uint32_t) !(has_sender && record->sender.pid) << SIGNAL_SENDER_PID |
			 (uint32_t)!has_sender << SIGNAL_SENDER_COMM |
			 (uint32_t) !(record && record->is_fault) << SIGNAL_FAULT_ADDRESS;
	if (!record)
		return;
	event->values[SIGNAL_SENDER_PID].i = record->sender.pid;
	event->values[SIGNAL_SENDER_COMM].text = record->sender.comm;
	event->values[SIGNAL_FAULT_ADDRESS].u = record->address;
}

static void on_signal(struct deaths *deaths, struct traced_thread *thread,
		      const struct signal_record *record)
{
	struct event event = event_at(deaths->capture, &signal_type, thread, &record->head);
	struct signal_record *kept;
	bool is_new;

	describe_signal(&event, record->head.detail, record);
	event.values[SIGNAL_FIELDS].i = record->code;
	capture_emit(deaths->capture, &event);
	if (thread->process->ended)
		return;
	/* A handler that cleans up and raises the signal again is not what killed the process. */
	kept = map_obtain_id(&omens_of(deaths, thread->process)->signals, record->head.detail,
			     sizeof(*kept), &is_new);
	if (is_new || !record->has_sender || record->sender.pid != IMAGE_PID(record->head.image))
		*kept = *record;
}

static void on_oom(struct deaths *deaths, struct traced_thread *thread, const struct record *record)
{
	struct event event = event_at(deaths->capture, &oom_type, thread, record);
	struct traced_process *process = thread->process;

	if (!process->ended)
		omens_of(deaths, process)->oom_killed = true;
	event.values[0].text = identity_get(&process->identity, "cgroup");
	event.absent = !event.values[0].text;
	capture_emit(deaths->capture, &event);
}

static void on_exit_record(struct deaths *deaths, struct traced_thread *thread,
			   const struct exit_record *record)
{
	struct traced_process *process = thread->process;
	struct event event =
		event_at(deaths->capture, &exit_type, process->main_thread, &record->head);
	int status = (int)record->status, number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	const struct omens *omens;

	thread_end(deaths->capture, thread, event.ts);
	if (!record->head.detail || process->ended)
		return;
	omens = omens_of(deaths, process);
	describe_signal(&event, number, map_find_id(&omens->signals, (uint64_t)number));
	event.values[SIGNAL_FIELDS].i = WEXITSTATUS(status);
	event.values[SIGNAL_FIELDS + 1].u = number && WCOREDUMP(status);
	event.values[SIGNAL_FIELDS + 2].u = omens->oom_killed;
	event.absent |= (number ? 1U : 6U) << SIGNAL_FIELDS;
	if (record->head.flags & RECORD_END_UNKNOWN)
		event.absent = (1U << exit_type.field_count) - 1;
	else if (deaths->capture->options->no_bpf)
		event.absent |= 4U << SIGNAL_FIELDS; /* /proc does not say who sent a SIGKILL */
	capture_emit(deaths->capture, &event);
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

static void forget(struct deaths *deaths, struct omens *omens)
{
	map_clear(&omens->signals);
	map_remove(&deaths->omens, omens);
}

static void on_process_ended(void *state, struct traced_process *process, int64_t time)
{
	forget(state, omens_of(state, process));
}

static int start(void *state, struct capture *capture, struct error *err)
{
	((struct deaths *)state)->capture = capture;
	return 0;
}

static void free_state(void *state)
{
	struct deaths *deaths = state;
	struct omens *omens;

	map_for_each(omens, &deaths->omens)
		forget(deaths, omens);
}

const struct module death_module = {
	.name = "deaths",
	.state_size = sizeof(struct deaths),
	.start = start,
	.free = free_state,
	.first_record = RECORD_EXIT,
	.last_record = RECORD_OOM,
	.record = on_record,
	.process_ended = on_process_ended,
};
