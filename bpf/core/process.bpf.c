/* The life of processes: how tasks enter the scope, change program and leave. */
#include "copies.h"
#include "files.h"
#include "scope.h"

static __always_inline int forked(__u64 *arguments, const int copy)
{
	struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
	struct thread_state *forker = thread_of(parent);
	const struct control *ctl = running_control();
	bool is_thread = child->pid != child->tgid;
	struct thread_record record = {};

	if (copy && thread_of(child))
		return 0;
	if (!ctl || (forker ? !visible_tid(ctl, child) : !lives_in_scope(ctl, child)))
		return 0;
	describe_thread(ctl, child, is_thread ? ORIGIN_THREAD : ORIGIN_FORK, &record);
	record.parent_image = forker ? forker->image : 0;
	if (adopt(child, &record.head, SCHED_RUNNABLE, 0))
		emit_life(&record, sizeof(record), !is_thread);
	return 0;
}

/* Only the leader is named here; its other threads are found by the search that follows. */
SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(on_cgroup_attach, struct cgroup *cgroup, const char *path, struct task_struct *task)
{
	const struct control *ctl = running_control();
	struct thread_record record = {};

	if (!ctl || thread_of(task) || !traceable(ctl, task) || !within_cgroup(ctl, cgroup))
		return 0;
	describe_thread(ctl, task, ORIGIN_MOVED, &record);
	adopt_running(ctl, task, &record.head);
	emit_life(&record, sizeof(record), true);
	return 0;
}

static __always_inline void abandon_calls(const struct control *ctl, struct thread_state *thread)
{
	for (int i = 0; i < CALL_DEPTH && thread->depth; i++)
		abandon_call(ctl, thread);
}

static __always_inline void send_text(const struct record *head, __u16 which, __u64 from, __u64 end,
				      const int pieces)
{
	for (int i = 0; i < pieces && from < end; i++, from += EXEC_TEXT_SIZE) {
		struct exec_text_record *record =
			bpf_ringbuf_reserve(&life_ring, sizeof(*record), 0);
		__u64 size = end - from;

		if (!record)
			return; /* user space sees that some is missing, and asks /proc */
		pin(size);
		if (size > EXEC_TEXT_SIZE)
			size = EXEC_TEXT_SIZE;
		record->head = *head;
		record->head.type = RECORD_EXEC_TEXT;
		record->head.detail = which;
		record->size = size;
		bpf_probe_read_user(record->text, size, (void *)from);
		bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	}
}

static __always_inline void announce_exec(const struct control *ctl, struct task_struct *task,
					  const struct record *head, __u64 old_image)
{
	struct mm_struct *mm = task->mm;
	struct exec_record *record;

	send_text(head, 0, BPF_CORE_READ(mm, arg_start), BPF_CORE_READ(mm, arg_end),
		  EXEC_ARGUMENT_PIECES);
	send_text(head, 1, BPF_CORE_READ(mm, env_start), BPF_CORE_READ(mm, env_end),
		  EXEC_ENVIRONMENT_PIECES);
	record = bpf_ringbuf_reserve(&life_ring, sizeof(*record), 0);
	if (!record) {
		count_lost(SOURCE_PROCESS);
		return;
	}
	record->head = *head;
	record->old_image = old_image;
	record->code_start = BPF_CORE_READ(mm, start_code);
	record->code_end = BPF_CORE_READ(mm, end_code);
	record->environment_size = BPF_CORE_READ(mm, env_end) - BPF_CORE_READ(mm, env_start);
	describe_process(ctl, task, &record->task);
	read_path(task, BPF_CORE_READ(mm, exe_file), &record->path);
	bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

static __always_inline int executed(__u64 *arguments, const int copy)
{
	struct task_struct *task = (void *)arguments[0];
	struct thread_state *thread = thread_of(task);
	struct control *ctl = running_control();
	struct record head = { .type = RECORD_EXEC };
	__u64 old_image = 0;

	if (!ctl || (copy && thread && thread->image == image_of(ctl, task)))
		return 0;
	head.tid = visible_tid(ctl, task);
	if (thread) {
		old_image = thread->image;
		abandon_calls(ctl, thread);
	} else if (head.tid && head.tid == ctl->command_pid) {
		ctl->command_pid = 0;
	} else if (!lives_in_scope(ctl, task)) {
		return 0;
	}
	head.image = image_of(ctl, task);
	head.time = bpf_ktime_get_ns();
	if (thread) {
		thread->sched.cpu = bpf_get_smp_processor_id();
		change_state(ctl, thread, SCHED_UNKNOWN, head.time);
		if (ctl->light)
			send_times(ctl, thread, task, head.time);
		head.time++; /* after the old program's last record, which is in another ring */
	}
	if (adopt(task, &head, SCHED_RUNNING, 0))
		announce_exec(ctl, task, &head, old_image);
	return 0;
}

/* Every copy reports it, which does no harm. */
static __always_inline int renamed(__u64 *arguments, const int copy)
{
	struct task_struct *task = (void *)arguments[0];
	const char *comm = (void *)arguments[1];
	struct thread_state *thread = thread_of(task);
	struct rename_record record = {};

	/* An exec renames the task too, but that name is the next program's. */
	if (!thread || !running_control() || BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
		return 0;
	record_init(&record.head, RECORD_RENAME, thread, bpf_ktime_get_ns());
	bpf_probe_read_kernel_str(record.comm, sizeof(record.comm), comm);
	emit_life(&record, sizeof(record), false);
	return 0;
}

static __always_inline int exited(__u64 *arguments, const int copy)
{
	struct task_struct *task = (void *)arguments[0];
	struct thread_state *thread = thread_of(task);
	const struct control *ctl = running_control();
	struct exit_record record = {};
	__u64 now;

	if (!thread || !ctl)
		return 0;
	abandon_calls(ctl, thread);
	now = bpf_ktime_get_ns();
	if (in_pileup_turn(thread) || may_have_returned(thread)) {
		/* The open call may be an earlier one than that in which the thread ends. */
		if (ctl->sources & SOURCE_BIT(SOURCE_SYSCALL))
			count_broken(thread, thread->syscall.start ? 2 : 1);
	} else if (thread->syscall.start) {
		thread->syscall.head.flags |= RECORD_END_UNKNOWN;
		thread->syscall.head.time = now;
		emit(ctl, SOURCE_SYSCALL, &thread->syscall, sizeof(thread->syscall));
	}
	thread->sched.cpu = bpf_get_smp_processor_id();
	change_state(ctl, thread, SCHED_UNKNOWN, now);
	if (ctl->light)
		send_times(ctl, thread, task, now);

	record_init(&record.head, RECORD_EXIT, thread, now + 1);
	record.head.detail = task->signal->live.counter == 0;
	record.status = task->signal->flags & SIGNAL_GROUP_EXIT ? task->signal->group_exit_code
								: task->exit_code;
	thread->image = 0;
	emit_life(&record, sizeof(record), record.head.detail);
	return 0;
}

TRACEPOINT_PROGRAMS("sched_process_fork", on_fork, forked)
TRACEPOINT_PROGRAMS("sched_process_exec", on_exec, executed)
TRACEPOINT_PROGRAMS("task_rename", on_rename, renamed)
TRACEPOINT_PROGRAMS("sched_process_exit", on_exit_thread, exited)
