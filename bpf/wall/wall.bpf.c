/*
 * Samples Python threads by wall clock. A thread's memory can be read only while it is the current
 * task. So a timer catches it while it runs, and its frames are saved whenever it leaves the CPU.
 * They cannot change until it comes back, and only then is it known whether they count.
 *
 * Both programs run with interrupts off. Neither allocates: one holds the run queue's lock.
 */
#include "core/times.h"
#include "python/codes.h"
#include "system/sleeping_calls.h"
#include "wall/wall_records.h"

/* A thread may have 20,000 frames a second read as it leaves the CPU, after a burst of 5,000. */
#define NS_PER_FRAME 50000
#define BURST_NS 250000000ULL
#define SAME_PLACE_NS 1000000 /* within which a thread that seems not to have moved has not */

#define MOST_STATES 512
#define FIRST_SEARCH_NS 50000ULL
#define SEARCH_DOUBLINGS 14

#define TASK_DEAD 0x80
#define FRAME_BYTES 128
#define CODE_BYTES 256
#define VARIABLES 40
#define CONTENT_WORDS 5 /* as far as the start of a string's text */

const volatile struct wall_settings settings;

/* By image: a process is sampled at every so many ticks, or never for 0. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, WALL_PROCESSES);
	__type(key, __u64);
	__type(value, __u32);
} strides SEC(".maps");

struct python_thread {
	__u64 state, gil; /* the addresses of its PyThreadState and of the GIL */
	__u64 period, ticks;
	__u64 paid_until;
	__u64 place, read_at; /* of the frames in `record` */
	__u16 saved_count;
	__u8 is_off_cpu;
	struct python_runtime runtime;
	struct wall_record record;
};

/* By the kernel's own id of the thread. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, WALL_THREADS);
	__type(key, __u32);
	__type(value, struct python_thread);
} python_threads SEC(".maps");

struct scratch {
	struct python_cursor cursor;
	/* With room for the verifier's idea of the last member. */
	__u8 frame[FRAME_BYTES + 8], code[CODE_BYTES + 8];
	__u64 variables[VARIABLES];
	struct python_thread fresh;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct scratch);
} wall_scratch SEC(".maps");

#define member(type, bytes, offset) (*(type *)((bytes) + ((offset) & (sizeof(bytes) - 9))))

static __always_inline struct scratch *scratch_space(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&wall_scratch, &zero);
}

static __always_inline struct python_thread *python_thread_of(struct task_struct *task)
{
	__u32 id = task->pid;

	return bpf_map_lookup_elem(&python_threads, &id);
}

static __always_inline void forget(struct task_struct *task)
{
	__u32 id = task->pid;

	bpf_map_delete_elem(&python_threads, &id);
}

static __always_inline __u64 period_of(const struct thread_state *thread)
{
	const __u32 *stride = bpf_map_lookup_elem(&strides, &thread->image);

	return settings.period * (stride ? *stride : settings.usual_stride);
}

/* These three are not inlined, so that the verifier walks each once. */
__weak __noinline int wall_try_state(void)
{
	struct scratch *scratch = scratch_space();

	if (!scratch || !scratch->cursor.state)
		return false;
	python_find_thread(NULL, &scratch->fresh.runtime.layout, &scratch->cursor);
	return true;
}

/* Most threads have no Python frames, so each search that fails puts the next one further off. */
__weak __noinline int wall_adopt(__u64 now)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread_state *thread = current_thread();
	struct scratch *scratch = scratch_space();
	const struct python_runtime *runtime;
	struct python_thread *fresh;
	__u32 id = task->pid;

	if (!thread || !scratch)
		return false;
	thread->next_search = now + (FIRST_SEARCH_NS << (thread->searches & 15));
	thread->searches += thread->searches < SEARCH_DOUBLINGS;
	fresh = &scratch->fresh;
	runtime = current_runtime(thread);
	fresh->period = runtime ? period_of(thread) : 0;
	if (!runtime || !fresh->period)
		return false;
	fresh->runtime = *runtime;
	python_begin(NULL, runtime, thread_pointer_of(task), &scratch->cursor);
	for (int i = 0; i < MOST_STATES && wall_try_state(); i++)
		;
	if (!scratch->cursor.found)
		return false;
	fresh->state = scratch->cursor.found;
	fresh->gil = python_gil(NULL, runtime);
	fresh->ticks = id;
	thread->is_followed = true;
	record_init(&fresh->record.head, RECORD_WALL, thread, now);
	if (bpf_map_update_elem(&python_threads, &id, fresh, BPF_ANY) == 0)
		return true;
	count_lost(SOURCE_WALL);
	return false;
}

/* One read of the frame and one of its code. Returns false past the last frame. */
__weak __noinline int wall_read_frame(void)
{
	struct python_thread *own = python_thread_of(bpf_get_current_task_btf());
	struct scratch *scratch = scratch_space();
	const struct python_layout *layout;
	__u64 frame, count, size, position;
	struct code_key key;

	if (!own || !scratch)
		return false;
	layout = &own->runtime.layout;
	frame = scratch->cursor.frame;
	size = (layout->frame_position + sizeof(__u64)) & (FRAME_BYTES - 1);
	if (!frame || !python_peek(NULL, scratch->frame, size, frame))
		return false;
	if (own->record.count >= PYTHON_DEPTH)
		return false;
	scratch->cursor.frame = member(__u64, scratch->frame, layout->frame_previous);
	position = member(__u64, scratch->frame, layout->frame_position);
	key.code = member(__u64, scratch->frame, layout->frame_code) & ~PYTHON_TAG_BITS;
	size = (layout->code_body ? layout->code_body : layout->code_table + sizeof(__u64)) &
	       (CODE_BYTES - 1);
	/* A shim's is something else, or in 3.12 a code object of its own. */
	if (!python_peek(NULL, scratch->code, size, key.code) ||
	    member(__u64, scratch->code, layout->header + PYTHON_OBJECT_TYPE) !=
		    own->runtime.code_type)
		return true;
	if (layout->code_body) {
		position = (position - python_body(NULL, layout, frame, key.code)) >> 1;
		if ((__s32)position < member(__s32, scratch->code, layout->code_first_traced))
			return true;
	}
	key.check = python_quick_check(member(__u64, scratch->code, layout->code_name),
				       member(__u64, scratch->code, layout->code_file),
				       member(__u64, scratch->code, layout->code_table),
				       member(__u32, scratch->code, layout->code_first_line));
	key.image = own->record.head.image;
	key.type = RECORD_WALL_CODE;
	/* Older verifiers forget the bounds of what has been on the stack. */
	count = own->record.count % PYTHON_DEPTH;
	own->record.frames[count] = (struct wall_frame){ key.code, key.check, (__s32)position };
	own->record.count = count + 1;
	share_code(layout, &own->record.head, &key);
	return true;
}

/* The current thread with its innermost frame, or NULL if it is running no Python. */
static __always_inline struct python_thread *find_frames(struct task_struct *task,
							 struct thread_state *thread,
							 struct scratch *scratch, __u64 now)
{
	struct python_thread *own = python_thread_of(task);

	if (!own && now >= thread->next_search && wall_adopt(now))
		own = python_thread_of(task);
	if (!own)
		return NULL;
	scratch->cursor = (struct python_cursor){ thread_pointer_of(task), own->state };
	python_find_thread(NULL, &own->runtime.layout, &scratch->cursor);
	if (scratch->cursor.frame && own->record.head.image == thread->image) {
		thread->searches = 0;
		return own;
	}
	forget(task);
	return NULL;
}

static __always_inline void describe(struct task_struct *task, struct python_thread *own,
				     __u16 state, __u64 now)
{
	struct pt_regs *regs = (void *)bpf_task_pt_regs(task);
	struct wall_record *record = &own->record;

	record->head.detail = state;
	record->head.time = record->start = now;
	record->address = PT_REGS_IP(regs);
	record->syscall = syscall_number(regs);
	if (!own->gil)
		record->gil = WALL_GIL_UNKNOWN;
	else if (record->syscall == SYS_FUTEX && state == WALL_BLOCKED &&
		 syscall_argument_0(regs) - own->gil < PYTHON_GIL_SIZE)
		record->gil = WALL_GIL_AWAITED;
	else
		record->gil = python_holds_gil(NULL, own->gil, own->state) ? WALL_GIL_HELD
									   : WALL_GIL_FREE;
}

static __always_inline void read_frames(struct python_thread *own, struct scratch *scratch)
{
	own->record.count = 0;
	for (int i = 0; i < 2 * PYTHON_DEPTH && wall_read_frame(); i++)
		;
	own->record.truncated = scratch->cursor.frame != 0;
	own->saved_count = own->record.count;
}

static __always_inline void send(const struct control *ctl, struct python_thread *own, __u64 weight)
{
	__u64 count = own->record.count;

	pin(count);
	if (count > PYTHON_DEPTH)
		return;
	own->record.weight = weight;
	emit(ctl, SOURCE_WALL, &own->record,
	     __builtin_offsetof(struct wall_record, frames) + count * sizeof(struct wall_frame));
}

static __always_inline __u64 mix(__u64 sum, __u64 value)
{
	return ((sum >> 29) ^ sum ^ value) * 0x9e3779b97f4a7c15ULL;
}

/*
 * Of what a frame's variables and temporaries point to: the digits of a number, a text, the place
 * of an iterator. A loop that gets nowhere has only a few such states. 0 if it is unknown.
 */
__weak __noinline __u64 wall_hash_variables(__u64 address, __u64 header)
{
	struct scratch *scratch = scratch_space();
	__u64 sum = 1;

	if (!scratch || !python_peek(NULL, scratch->variables, sizeof(scratch->variables), address))
		return 0;
	for (int i = 0; i < VARIABLES; i++) {
		__u64 value = scratch->variables[i], contents[CONTENT_WORDS] = { value };

		if (value &&
		    !python_peek(NULL, contents, sizeof(contents),
				 (value & ~PYTHON_TAG_BITS) + header + PYTHON_OBJECT_LENGTH))
			contents[0] = value;
		for (int k = 0; k < CONTENT_WORDS; k++)
			sum = mix(sum, contents[k]);
	}
	return sum;
}

static __always_inline void hash_state(struct task_struct *task, struct python_thread *own,
				       __u64 frame)
{
	const struct python_layout *layout = &own->runtime.layout;
	struct pt_regs *regs = (void *)bpf_task_pt_regs(task);
	__u64 sum = wall_hash_variables(frame + layout->frame_locals, layout->header);
	__u64 caller = python_word(NULL, frame + layout->frame_previous);

	if (sum && caller)
		sum = mix(sum, wall_hash_variables(caller + layout->frame_locals, layout->header));
	own->record.python_state = sum >> 32;
	sum = mix(mix(mix(PT_REGS_IP(regs), PT_REGS_SP(regs)), PT_REGS_PARM1(regs)),
		  PT_REGS_PARM2(regs));
	own->record.native_state = mix(mix(sum, PT_REGS_PARM3(regs)), PT_REGS_RC(regs)) >> 32;
}

SEC("perf_event")
int wall_tick(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct control *ctl = running_control();
	struct thread_state *thread = thread_of(task);
	struct scratch *scratch = scratch_space();
	struct python_thread *own;
	__u64 now, period;

	if (!ctl || !thread || !scratch)
		return 0;
	now = bpf_ktime_get_ns();
	own = find_frames(task, thread, scratch, now);
	if (!own || !(period = period_of(thread)))
		return 0;
	own->period = period;
	if (own->ticks++ % (period / settings.period))
		return 0;
	describe(task, own, WALL_RUNNING, now);
	hash_state(task, own, scratch->cursor.frame);
	read_frames(own, scratch);
	own->place = 0;
	send(ctl, own, period);
	if (ctl->light) {
		glimpse_syscall(ctl, thread, task, now + 1);
		send_notable_bytes(ctl, thread, task, now);
	}
	return 0;
}

/* Equal for a thread that has not moved, and seldom otherwise. */
static __always_inline __u64 place_of(struct task_struct *task, const struct python_thread *own,
				      __u64 frame)
{
	struct pt_regs *regs = (void *)bpf_task_pt_regs(task);

	return python_word(NULL, frame + own->runtime.layout.frame_position) ^ (frame << 17) ^
	       (regs->sp << 34);
}

static __always_inline void leave_cpu(struct task_struct *task, __u16 state)
{
	struct thread_state *thread = switched_thread(task);
	struct python_thread *own;
	struct scratch *scratch;
	__u64 now, place;
	bool can_pay;

	if (!thread || !(scratch = scratch_space()))
		return;
	now = bpf_ktime_get_ns();
	own = find_frames(task, thread, scratch, now);
	if (!own)
		return;
	describe(task, own, state, now);
	own->is_off_cpu = true;
	place = place_of(task, own, scratch->cursor.frame);
	can_pay = own->paid_until < now + BURST_NS;
	if (place == own->place && (!can_pay || now - own->read_at < SAME_PLACE_NS)) {
		own->record.count = own->saved_count;
	} else if (!can_pay) {
		own->record.count = 0;
	} else {
		read_frames(own, scratch);
		own->place = place;
		own->read_at = now;
		own->paid_until = (own->paid_until > now ? own->paid_until : now) +
				  (__u64)own->record.count * NS_PER_FRAME;
	}
}

/* The scheduler's program runs first, and what it stores is put in order by its reading. */
static __always_inline __u64 time_of_return(const struct control *ctl, struct task_struct *task,
					    __u64 left)
{
	const struct thread_state *thread = ctl->light ? thread_of(task) : NULL;

	if (thread && thread->sched.head.detail == SCHED_RUNNING && thread->sched.start >= left)
		return thread->sched.start + 1;
	return bpf_ktime_get_ns();
}

/* A long absence counts for its length, and a short one for a period if a tick fell within it. */
static __always_inline void come_back(const struct control *ctl, struct task_struct *task)
{
	struct python_thread *own = python_thread_of(task);
	__u64 now, length;

	if (!own || !own->is_off_cpu)
		return;
	own->is_off_cpu = false;
	own->record.head.time = now = time_of_return(ctl, task, own->record.start);
	length = now - own->record.start;
	if (length >= own->period)
		send(ctl, own, length);
	else if (now % own->period < length)
		send(ctl, own, own->period);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(wall_switch, bool preempted, struct task_struct *previous, struct task_struct *next)
{
	const struct control *ctl = running_control();
	__u32 sleep = preempted ? 0 : previous->__state;

	if (!ctl)
		return 0;
	if (sleep & TASK_DEAD)
		forget(previous);
	else
		leave_cpu(previous, sleep ? WALL_BLOCKED : WALL_RUNNABLE);
	if (!(next->flags & PF_KTHREAD))
		come_back(ctl, next);
	return 0;
}
