/*
 * The data path of libibverbs: probes inside a provider, on the functions that programs call
 * through pointers. Posts are seen on entry only, which halves their cost.
 */
#include "uprobe_program.h"
#include "verbs/abi.h"
#include "verbs/verbs_records.h"

/* A call's requests are walked in runs, because the verifier simulates every turn of a loop. */
#define RUN 64
#define MAX_REQUESTS (RUN * RUN)
#define MAX_PIECES 64
/* A probe may lie this far into its function, past a costly first instruction. */
#define PROLOGUE_BYTES 16

struct batch_key {
	__u64 image, qp;
};

/* A request is built by several calls, and is whole when the next one starts. */
struct batch {
	struct post_record request;
	__u32 count;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, struct batch_key);
	__type(value, struct batch);
} batches SEC(".maps");

struct poll {
	__u64 cq;	   /* 0 unless a poll is under way */
	__u64 completions; /* 0 for an ibv_cq_ex */
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct poll);
} polls SEC(".maps");

#define read_user(to, address) bpf_probe_read_user(to, sizeof(*(to)), (void *)(address))
#define read_member(to, base, type, member) read_user(to, (base) + __builtin_offsetof(type, member))

/* Of an ibv_sge or an ibv_data_buf; -1 if it cannot be read. */
static __always_inline __s64 piece_length(__u64 piece)
{
	__u32 length;

	return read_member(&length, piece, struct abi_sge, length) ? -1 : (__s64)length;
}

/* Global, like the others that loops call, so that it is verified once. */
__noinline __s64 total_length(__u64 list, __u64 count)
{
	__s64 total = 0;

	if (count > MAX_PIECES)
		return -1;
	for (__u64 i = 0; i < MAX_PIECES && i < count; i++) {
		__s64 length = piece_length(list + i * sizeof(struct abi_sge));

		if (length < 0)
			return -1;
		total += length;
	}
	return total;
}

static __always_inline void emit_post(const struct control *ctl, struct post_record *post)
{
	if ((__s64)post->bytes < 0)
		count_lost(SOURCE_VERBS);
	else
		emit(ctl, SOURCE_VERBS, post, sizeof(*post));
}

/* Emits one request of a chain, and returns the next. */
static __always_inline __u64 emit_request(struct post_record *post, __u64 address)
{
	const struct control *ctl = running_control();
	struct abi_wr request;

	if (!ctl)
		return 0;
	if (read_user(&request, address)) {
		count_lost(SOURCE_VERBS);
		return 0;
	}
	post->head.detail = post->head.type == RECORD_POST_SEND ? request.opcode : OPCODE_RECV;
	post->wr_id = request.wr_id;
	post->bytes = request.num_sge == 1 ? piece_length(request.sg_list)
					   : total_length(request.sg_list, request.num_sge);
	emit_post(ctl, post);
	return request.next;
}

__noinline __u64 post_request(struct post_record *post, __u64 address)
{
	return post ? emit_request(post, address) : 0;
}

__noinline __u64 post_run(struct post_record *post, __u64 request)
{
	for (int i = 0; i < RUN && request; i++)
		request = post_request(post, request);
	return request;
}

static __always_inline int post(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs), request = PT_REGS_PARM2(regs);
	struct post_record record = { .queue = PT_REGS_PARM1(regs) };
	struct thread_state *thread = entering_thread(regs, cookie);

	if (!thread)
		return 0;
	record_init(&record.head, cookie, thread, bpf_ktime_get_ns());
	read_member(&record.qpn, record.queue, struct abi_qp, qp_num);
	/* Most calls post one request of one piece, which takes no call of a subprogram. */
	if (request)
		request = emit_request(&record, request);
	for (int i = 0; i < RUN && request; i++)
		request = post_run(&record, request);
	if (request)
		count_lost(SOURCE_VERBS);
	return 0;
}

/* Which of a queue's functions is running, or -1. */
static __always_inline int running_slot(__u64 here, const __u64 *functions, int count)
{
	__u64 nearest = PROLOGUE_BYTES;
	int slot = -1;

	for (int i = 0; i < count; i++) {
		if (here - functions[i] < nearest) {
			nearest = here - functions[i];
			slot = i;
		}
	}
	return slot;
}

/* The ibv_wr_opcode that each slot starts, plus one; 0 for those that start no request. */
static const __u8 opcodes[WR_SLOTS] = {
	[WR_RDMA_WRITE] = 1,	   [WR_RDMA_WRITE_IMM] = 2, [WR_SEND] = 3,
	[WR_SEND_IMM] = 4,	   [WR_RDMA_READ] = 5,	    [WR_ATOMIC_CMP_SWP] = 6,
	[WR_ATOMIC_FETCH_ADD] = 7, [WR_LOCAL_INV] = 8,	    [WR_BIND_MW] = 9,
	[WR_SEND_INV] = 10,	   [WR_SEND_TSO] = 11,	    [WR_FLUSH] = 15,
	[WR_ATOMIC_WRITE] = 16,
};

__noinline int qp_ex_slot(__u64 qp, __u64 here)
{
	__u64 functions[WR_SLOTS];

	if (read_member(&functions, qp, struct abi_qp_ex, functions))
		return -1;
	return running_slot(here, functions, WR_SLOTS);
}

static __always_inline void finish_request(const struct control *ctl, struct thread_state *thread,
					   struct batch *batch, __u8 type)
{
	__u16 opcode = batch->request.head.detail;

	if (!batch->count)
		return;
	record_init(&batch->request.head, type, thread, bpf_ktime_get_ns());
	batch->request.head.detail = opcode;
	emit_post(ctl, &batch->request);
}

static __always_inline void begin_request(struct batch *batch, __u64 qp, __u8 opcode)
{
	struct post_record *request = &batch->request;

	*request = (struct post_record){ .head.detail = opcode,
					 .queue = qp,
					 .position = batch->count++ };
	read_member(&request->qpn, qp, struct abi_qp, qp_num);
	read_member(&request->wr_id, qp, struct abi_qp_ex, wr_id);
}

static __always_inline struct batch *batch_of(const struct thread_state *thread, __u64 qp)
{
	struct batch_key key = { thread->image, qp };
	struct batch *batch = bpf_map_lookup_elem(&batches, &key), empty = {};

	if (batch)
		return batch;
	bpf_map_update_elem(&batches, &key, &empty, BPF_NOEXIST);
	return bpf_map_lookup_elem(&batches, &key);
}

static __always_inline int build(struct pt_regs *regs)
{
	struct thread_state *thread = entering_thread(regs, bpf_get_attach_cookie(regs));
	const struct control *ctl = running_control();
	__u64 qp = PT_REGS_PARM1(regs), slot;
	struct batch *batch;

	if (!thread || !ctl)
		return 0;
	slot = qp_ex_slot(qp, PT_REGS_IP(regs));
	pin(slot);
	batch = slot < WR_SLOTS ? batch_of(thread, qp) : NULL;
	if (!batch)
		return 0;
	if (opcodes[slot]) {
		finish_request(ctl, thread, batch, RECORD_WR_STAGED);
		begin_request(batch, qp, opcodes[slot] - 1);
		if (slot == WR_ATOMIC_WRITE)
			batch->request.bytes = sizeof(__u64);
	} else if (slot == WR_SET_SGE) {
		batch->request.bytes = (__u32)PT_REGS_PARM4(regs);
	} else if (slot == WR_SET_INLINE_DATA) {
		batch->request.bytes = PT_REGS_PARM3(regs);
	} else if (slot == WR_SET_SGE_LIST || slot == WR_SET_INLINE_DATA_LIST) {
		batch->request.bytes = total_length(PT_REGS_PARM3(regs), PT_REGS_PARM2(regs));
	} else if (slot >= WR_START) {
		if (slot == WR_COMPLETE)
			finish_request(ctl, thread, batch, RECORD_WR_COMPLETED);
		batch->count = 0;
	}
	return 0;
}

static __always_inline struct poll *current_poll(void)
{
	return bpf_task_storage_get(&polls, bpf_get_current_task_btf(), NULL,
				    BPF_LOCAL_STORAGE_GET_F_CREATE);
}

static __always_inline int poll_begin(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs), cq = PT_REGS_PARM1(regs), functions[2];
	struct poll *poll = probed_thread(cookie) ? current_poll() : NULL;

	if (!poll)
		return 0;
	if (!(cookie & COOKIE_EXTENDED_CQ))
		*poll = (struct poll){ cq, PT_REGS_PARM3(regs) };
	else if (!read_member(&functions, cq, struct abi_cq_ex, start_poll) &&
		 running_slot(PT_REGS_IP(regs), functions, 2) >= 0)
		*poll = (struct poll){ cq };
	return 0;
}

__noinline int emit_completion(struct completion_record *record, __u64 address)
{
	const struct control *ctl = running_control();
	struct abi_wc completion;

	if (!ctl || !record)
		return 0;
	if (read_user(&completion, address)) {
		count_lost(SOURCE_VERBS_POLL);
		return 0;
	}
	record->wr_id = completion.wr_id;
	record->status = completion.status;
	record->opcode = completion.opcode;
	record->bytes = completion.byte_len;
	record->qpn = completion.qp_num;
	emit(ctl, SOURCE_VERBS_POLL, record, sizeof(*record));
	return 0;
}

__noinline int emit_completion_run(struct completion_record *record, __u64 first, int count)
{
	for (int i = 0; i < RUN && i < count; i++)
		emit_completion(record, first + i * sizeof(struct abi_wc));
	return 0;
}

static __always_inline int poll_end(struct pt_regs *regs)
{
	struct thread_state *thread = probed_thread(bpf_get_attach_cookie(regs));
	struct poll *poll = thread ? current_poll() : NULL;
	const struct control *ctl = running_control();
	struct completion_record record = {};
	int result = PT_REGS_RC(regs);

	if (!thread || !poll || !poll->cq || !ctl)
		return 0;
	record_init(&record.head, RECORD_COMPLETION, thread, bpf_ktime_get_ns());
	record.cq = poll->cq;
	poll->cq = 0;
	if (poll->completions) {
		for (int i = 0; i < MAX_REQUESTS && i < result; i += RUN)
			emit_completion_run(&record, poll->completions + i * sizeof(struct abi_wc),
					    result - i);
		if (result > MAX_REQUESTS)
			count_lost(SOURCE_VERBS_POLL);
	} else if (result == 0) {
		record.head.detail = true;
		read_member(&record.status, record.cq, struct abi_cq_ex, status);
		read_member(&record.wr_id, record.cq, struct abi_cq_ex, wr_id);
		emit(ctl, SOURCE_VERBS_POLL, &record, sizeof(record));
	}
	return 0;
}

UPROBE_PROGRAMS("uprobe", post, post)
UPROBE_PROGRAMS("uprobe", build, build)
UPROBE_PROGRAMS("uprobe", poll_begin, poll_begin)
UPROBE_PROGRAMS("uretprobe", poll_end, poll_end)
