/*
 * What the tracer asks of the kernel, rather than hears from it. These run as the tracer, when it
 * reads an iterator. A task whose output does not fit is visited again, so nothing here changes
 * anything until its output is written.
 */
#include "copies.h"
#include "files.h"
#include "scope.h"

#define STACK_SLACK 64
#define STACK_REACH (8 << 20)

/* Only the event thread takes checkpoints. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct file_record);
} checkpoint_file SEC(".maps");

static __always_inline struct control *any_control(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&control, &zero);
}

static __always_inline void learn_tracer(struct control *ctl)
{
	struct task_struct *tracer = bpf_get_current_task_btf();
	struct pid *pid = BPF_CORE_READ(tracer, thread_pid);
	struct upid *number;

	ctl->pid_level = BPF_CORE_READ(pid, level);
	number = upid_at(pid, ctl->pid_level);
	ctl->pid_namespace = (__u64)BPF_CORE_READ(number, ns);
	if (ctl->scope == SCOPE_CGROUP) {
		struct file *directory = file_of(tracer, ctl->cgroup_fd);
		struct kernfs_node *node = BPF_CORE_READ(directory, f_inode, i_private);
		struct cgroup *cgroup = BPF_CORE_READ(node, priv);

		ctl->cgroup_node = (__u64)node;
		ctl->cgroup_root = (__u64)BPF_CORE_READ(cgroup, root);
	}
	barrier();
	ctl->tracer_tgid = tracer->tgid;
}

/* Whether the kernel skipped the programs for this task's fork, or for its last exec. */
static __always_inline bool was_missed(const struct control *ctl, struct task_struct *task,
				       const struct thread_state *thread)
{
	if (!ctl->announce_all || (task->flags & PF_EXITING) ||
	    BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
		return false;
	if (thread)
		return thread->image != image_of(ctl, task);
	return ctl->scope == SCOPE_COMMAND && visible_tid(ctl, task) &&
	       (thread_of(task->group_leader) || thread_of(task->real_parent));
}

/* Finds the tasks that belong in the scope and were there before the programs were. */
SEC("iter/task")
int search(struct bpf_iter__task *ctx)
{
	struct control *ctl = running_control();
	struct task_struct *task = ctx->task;
	struct thread_record record = {};
	struct thread_state *thread;

	if (!ctl || !task)
		return 0;
	if (!ctl->tracer_tgid)
		learn_tracer(ctl);
	thread = thread_of(task);
	if (was_missed(ctl, task, thread))
		thread = NULL;
	else if (thread ? !ctl->announce_all
			: !(lives_in_scope(ctl, task) ||
			    ((ctl->scope == SCOPE_PIDS || ctl->scope == SCOPE_JOBS) &&
			     can_be_named(ctl, task) && descends_from_root(ctl, task))))
		return 0;
	describe_thread(ctl, task, ORIGIN_FOUND, &record);
	if (thread)
		record.head.image = thread->image;
	if (bpf_seq_write(ctx->meta->seq, &record, sizeof(record)) == 0 && !thread)
		adopt_running(ctl, task, &record.head);
	return 0;
}

/* Where an exit may have been missed, only a thread that sleeps in such a call is still in it. */
static __always_inline bool is_in_syscall(struct task_struct *task,
					  const struct thread_state *thread,
					  const struct syscall_record *call)
{
	struct pt_regs *regs = (void *)bpf_task_pt_regs(task);

	if (!in_pileup_turn(thread) && !may_have_returned(thread))
		return true;
	return task->__state && syscall_number(regs) == call->head.detail &&
	       syscall_argument_0(regs) == call->arguments[0];
}

static __always_inline void write_syscall(struct seq_file *out, const struct control *ctl,
					  struct task_struct *task,
					  const struct thread_state *thread)
{
	struct syscall_record call = thread->syscall;
	__u32 zero = 0, fd_argument = syscall_spec_of(ctl, &call)->fd_argument;
	struct file_record *named = bpf_map_lookup_elem(&checkpoint_file, &zero);
	struct file *file;

	if (!call.start || !named || !is_in_syscall(task, thread, &call))
		return;
	file = fd_argument ? file_of(task, syscall_argument(&call, fd_argument)) : NULL;
	call.file = 0;
	if (file) {
		named->head = (struct record){ .type = RECORD_FILE, .flags = RECORD_OPEN };
		named->file = call.file = file_key(file);
		read_peer(file, &named->peer);
		read_path(task, file, &named->path);
		bpf_seq_write(out, named, sizeof(*named));
	}
	call.head.flags |= RECORD_OPEN;
	bpf_seq_write(out, &call, sizeof(call));
}

static __always_inline void write_call(struct seq_file *out, struct task_struct *task,
				       struct call_frame *frame, __u32 depth)
{
	struct pt_regs *regs = (void *)bpf_task_pt_regs(task);
	struct record head = frame->record.head;
	__u64 climbed = regs->sp - frame->stack_pointer;

	/* A thread that has been seen above the call's frame left it by a longjmp. */
	if ((climbed > STACK_SLACK && climbed < STACK_REACH) || depth >= pending_returns(task))
		head.flags |= RECORD_END_UNKNOWN;
	else
		head.flags |= RECORD_OPEN;
	bpf_seq_write(out, &head, sizeof(head));
	bpf_seq_write(out, &frame->record.start, sizeof(frame->record) - sizeof(head));
}

static __always_inline void write_state(struct seq_file *out, const struct control *ctl,
					struct task_struct *task, const struct thread_state *thread)
{
	struct sched_record state = thread->sched;
	struct thread_time_record times;

	if (state.head.detail == SCHED_UNKNOWN)
		return;
	if (ctl->light) {
		read_times(thread, task, bpf_ktime_get_ns(), &times);
		times.head.flags = RECORD_OPEN;
		bpf_seq_write(out, &times, sizeof(times));
		if (!thread->is_followed || state.head.detail == SCHED_RUNNING)
			return;
	}
	state.head.flags |= RECORD_OPEN;
	bpf_seq_write(out, &state, sizeof(state));
}

/* Writes what each thread is in the middle of, in records of full size. */
SEC("iter/task")
int checkpoint(struct bpf_iter__task *ctx)
{
	const struct control *ctl = any_control();
	struct seq_file *out = ctx->meta->seq;
	struct task_struct *task = ctx->task;
	struct thread_state *thread = task ? thread_of(task) : NULL;

	if (!ctl || !thread)
		return 0;
	for (int depth = 0; depth < CALL_DEPTH && depth < thread->depth; depth++)
		write_call(out, task, &thread->frames[depth], depth);
	if (!ctl->light || thread->is_followed)
		write_syscall(out, ctl, task, thread);
	if (ctl->sources & SOURCE_BIT(SOURCE_SCHED))
		write_state(out, ctl, task, thread);
	return 0;
}

/*
 * Uprobes belong to the inode underneath an overlay, which stat() hides and a mapping shows. Two
 * probes on one inode, reached by two paths, would count every call twice.
 */
SEC("iter/task_vma")
int find_inode(struct bpf_iter__task_vma *ctx)
{
	struct control *ctl = any_control();
	struct vm_area_struct *vma = ctx->vma;
	struct task_struct *task = ctx->task;

	if (ctl && vma && task && task->tgid == ctl->tracer_tgid &&
	    vma->vm_start == ctl->query.address)
		ctl->query.inode = (__u64)BPF_CORE_READ(vma, vm_file, f_inode);
	return 0;
}
