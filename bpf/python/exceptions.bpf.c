/*
 * CPython calls PyTraceBack_Here() for each frame that an exception passes, and most are soon
 * caught. One that reaches the start of a thread or a worker, or that the interpreter goes on to
 * print, is copied whole, with its causes. Of the others a hundred a second are, in case the
 * program catches one and then exits.
 */
#include "python/codes.h"
#include "python/last_words.h"
#include "uprobe_program.h"

#define python_bound(variable) pin(variable)
#include "python/exception_walk.h"

#define NS_PER_COPY 10000000ULL
#define BURST_NS 1000000000ULL
#define MOST_STATES 512
#define PLACES 32
#define REPEATS_APART_BITS 27		/* of the clock: about an eighth of a second */
#define BOOTSTRAP 0x727473746f6f625fULL /* "_bootstr": how threads and processes begin */

struct exception_work {
	__u64 paid_until[2];  /* for those that are passing, and for those that have escaped */
	__u32 copied[PLACES]; /* hashes of a place and a time */
	__u64 state, thread_pointer;
	__u64 objects[3];
	struct raised raised;
	struct python_runtime runtime;
	struct exception_record record;
};

/* A thread's own, because a uprobe program can be preempted while it works here. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct exception_work);
} exception_works SEC(".maps");

static __always_inline struct exception_work *current_work(__u64 flags)
{
	return bpf_task_storage_get(&exception_works, bpf_get_current_task_btf(), NULL, flags);
}

/* These are not inlined, so that the verifier walks each once. */
__weak __noinline int exception_try_state(void)
{
	struct exception_work *work = current_work(0);
	const struct python_layout *layout;

	if (!work || !work->state)
		return false;
	layout = &work->runtime.layout;
	if (work->thread_pointer - python_word(NULL, work->state + layout->thread_id) <
	    PTHREAD_REACH)
		work->raised = python_raised_in(NULL, layout, work->state);
	work->state = work->raised.type ? 0 : python_word(NULL, work->state + PYTHON_THREAD_NEXT);
	return true;
}

__weak __noinline int exception_follow_traceback(void)
{
	struct exception_work *work = current_work(0);

	return work && python_follow_traceback(NULL, &work->runtime, &work->raised,
					       &work->record.exception);
}

__weak __noinline int exception_share_code(__u64 index)
{
	struct exception_work *work = current_work(0);
	const struct python_frame *frame;

	if (!work || index >= EXCEPTION_FRAMES || index >= work->record.exception.depth)
		return false;
	pin(index);
	frame = &work->record.exception.frames[index % EXCEPTION_FRAMES];
	share_code(&work->runtime.layout, &work->record.head,
		   &(struct code_key){ work->record.head.image, frame->code, frame->check,
				       RECORD_EXCEPTION_CODE });
	return true;
}

__weak __noinline int exception_copy_value(int which)
{
	struct exception_work *work = current_work(0);
	const struct python_layout *layout;
	struct python_exception *out;

	if (!work)
		return false;
	layout = &work->runtime.layout;
	out = &work->record.exception;
	if (which == 0)
		python_copy_value(NULL, layout, work->objects[0], &out->first, out->first_text,
				  sizeof(out->first_text));
	else if (which == 1)
		python_copy_value(NULL, layout, work->objects[1], &out->second, out->second_text,
				  sizeof(out->second_text));
	else
		python_copy_value(NULL, layout, work->objects[2], &out->file, out->file_text,
				  sizeof(out->file_text));
	return true;
}

/* The text goes straight into the ring: newer kernels give a task no more than a page or two. */
__weak __noinline int exception_send_long(void)
{
	const __u64 size = sizeof(struct exception_record) + EXCEPTION_TEXT_SIZE;
	struct exception_work *work = current_work(0);
	const struct control *ctl = running_control();
	struct exception_record *record;
	void *ring = roomy_ring();

	if (!work || !ctl || !ring || !(record = bpf_ringbuf_reserve(ring, size, 0)))
		return false;
	bpf_probe_read_kernel(record, sizeof(*record), &work->record);
	python_copy_text(NULL, &work->runtime.layout, work->objects[0], &record->exception.first,
			 (__u8 *)(record + 1), EXCEPTION_TEXT_SIZE);
	submit(ctl, ring, record, size);
	return true;
}

/* Sends `raised`, and moves that on to its cause. Returns the link to that, or LINK_PASSING. */
__weak __noinline int exception_send(__u64 frame, int link)
{
	struct exception_work *work = current_work(0);
	const struct control *ctl = running_control();
	struct exception_record *record;
	int next;

	if (!work || !ctl)
		return LINK_PASSING;
	record = &work->record;
	record->head.detail = link;
	record->exception.depth = 0;
	record->exception.type[0] = 0;
	if (frame)
		python_add_passed_frame(NULL, &work->runtime, &record->exception, frame);
	for (int i = 0; i < EXCEPTION_TRACEBACK_STEPS && exception_follow_traceback(); i++)
		;
	for (int i = 0; i < EXCEPTION_FRAMES && exception_share_code(i); i++)
		;
	python_copy_type_name(NULL, &work->runtime.layout, work->raised.type,
			      record->exception.type);
	python_find_arguments(NULL, &work->runtime.layout, &work->raised, work->objects);
	for (int which = 0; which < 3; which++)
		exception_copy_value(which);
	next = link == LINK_PASSING
		       ? LINK_PASSING
		       : python_follow_cause(NULL, &work->runtime.layout, &work->raised);
	record->has_more = next != LINK_PASSING;
	if (!record->exception.first.is_cut || !exception_send_long())
		emit(ctl, SOURCE_EXCEPTION, record, sizeof(*record));
	record->traps = record->repeats = 0;
	return next;
}

static __always_inline bool is_bootstrap(const struct python_layout *layout, __u64 frame)
{
	__u64 code = python_word(NULL, frame + layout->frame_code) & ~PYTHON_TAG_BITS;

	return python_word(NULL, python_word(NULL, code + layout->code_name) +
					 layout->ascii_data) == BOOTSTRAP;
}

static __always_inline bool can_pay(__u64 *paid_until, __u64 now)
{
	if (*paid_until >= now + BURST_NS)
		return false;
	*paid_until = (*paid_until > now ? *paid_until : now) + NS_PER_COPY;
	return true;
}

/* Frameworks raise and catch at the same few places in every step, and a copy takes long. */
static __always_inline bool is_repeat(struct exception_work *work,
				      const struct python_layout *layout, __u64 frame, __u64 now)
{
	__u64 position = python_word(NULL, frame + layout->frame_position) ^
			 python_word(NULL, frame + layout->frame_code) << 16;
	__u64 hash = position * 0x9e3779b97f4a7c15ULL >> 32;
	__u32 *copied = &work->copied[hash % PLACES], mark = hash + (now >> REPEATS_APART_BITS);
	bool is_same = *copied == mark;

	*copied = mark;
	return is_same;
}

static __always_inline int on_exception(struct pt_regs *regs, struct thread_state *thread,
					enum exception_probe probe)
{
	const struct control *ctl = running_control();
	__u64 frame = 0, now;
	const struct python_runtime *runtime = current_runtime(thread);
	struct exception_work *work = runtime ? current_work(BPF_LOCAL_STORAGE_GET_F_CREATE) : NULL;
	struct python_cursor cursor;
	int link = LINK_ESCAPED;

	if (runtime && !work)
		count_lost(SOURCE_EXCEPTION);
	if (!ctl || !runtime || !work)
		return 0;
	if (probe == PROBE_TRACEBACK) {
		frame = python_frame_in(NULL, &runtime->layout, PT_REGS_PARM1(regs));
		link = is_bootstrap(&runtime->layout, frame) ? LINK_ESCAPED : LINK_PASSING;
	}
	now = bpf_ktime_get_ns();
	if (link == LINK_PASSING && ctl->light && is_repeat(work, &runtime->layout, frame, now)) {
		work->record.repeats++;
		return 0;
	}
	work->record.traps += probe == PROBE_TRACEBACK;
	if (!can_pay(link == LINK_ESCAPED ? &work->paid_until[1] : &work->paid_until[0], now))
		return 0;
	record_init(&work->record.head, RECORD_EXCEPTION, thread, now);
	work->runtime = *runtime;
	work->thread_pointer = thread_pointer_of(bpf_get_current_task_btf());
	python_begin(NULL, runtime, work->thread_pointer, &cursor);
	work->state = cursor.state;
	work->raised.type = 0;
	for (int i = 0; i < MOST_STATES && exception_try_state(); i++)
		;
	if (!work->raised.type)
		return 0;
	link = exception_send(frame, link);
	for (int i = 1; i < EXCEPTION_LINKS && link != LINK_PASSING; i++)
		link = exception_send(0, link);
	return 0;
}

static __always_inline int on_probe(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	struct thread_state *thread = entering_thread(regs, cookie);

	if (!thread)
		return 0;
	if ((__u32)cookie != PROBE_TERMINATE)
		return on_exception(regs, thread, cookie);
	note_handlers_call(regs, thread);
	return 0;
}

UPROBE_PROGRAMS("uprobe", exception, on_probe)
