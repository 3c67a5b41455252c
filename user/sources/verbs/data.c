#include "sources/verbs/data.h"

#include <errno.h>

#include "sources/verbs/provider.h"
#include "verbs.skel.h"

/* Of one ibv_wr_* batch. No device has a deeper send queue. */
#define MAX_STAGED 65536

enum {
	INTERFACE_CLASSIC,
	INTERFACE_WR
};

/* clang-format off */
static const struct enum_name post_opcodes[] = {
	{ 0, "RDMA_WRITE" }, { 1, "RDMA_WRITE_WITH_IMM" }, { 2, "SEND" }, { 3, "SEND_WITH_IMM" },
	{ 4, "RDMA_READ" }, { 5, "ATOMIC_CMP_AND_SWP" }, { 6, "ATOMIC_FETCH_AND_ADD" },
	{ 7, "LOCAL_INV" }, { 8, "BIND_MW" }, { 9, "SEND_WITH_INV" }, { 10, "TSO" }, { 14, "FLUSH" },
	{ 15, "ATOMIC_WRITE" }, { OPCODE_RECV, "RECV" }, { 0 },
};

static const struct enum_name completion_opcodes[] = {
	{ 0, "SEND" }, { 1, "RDMA_WRITE" }, { 2, "RDMA_READ" }, { 3, "ATOMIC_CMP_AND_SWP" },
	{ 4, "ATOMIC_FETCH_AND_ADD" }, { 5, "BIND_MW" }, { 6, "LOCAL_INV" }, { 7, "TSO" }, { 8, "FLUSH" },
	{ 9, "ATOMIC_WRITE" }, { OPCODE_RECV, "RECV" }, { 129, "RECV_RDMA_WITH_IMM" }, { 0 },
};

static const struct enum_name statuses[] = {
	{ 0, STATUS_SUCCESS }, { 1, "LOC_LEN_ERR" }, { 2, "LOC_QP_OP_ERR" }, { 3, "LOC_EEC_OP_ERR" },
	{ 4, "LOC_PROT_ERR" }, { 5, STATUS_FLUSHED }, { 6, "MW_BIND_ERR" }, { 7, "BAD_RESP_ERR" },
	{ 8, "LOC_ACCESS_ERR" }, { 9, "REM_INV_REQ_ERR" }, { 10, "REM_ACCESS_ERR" },
	{ 11, "REM_OP_ERR" }, { 12, "RETRY_EXC_ERR" }, { 13, "RNR_RETRY_EXC_ERR" },
	{ 14, "LOC_RDD_VIOL_ERR" }, { 15, "REM_INV_RD_REQ_ERR" }, { 16, "REM_ABORT_ERR" },
	{ 17, "INV_EECN_ERR" }, { 18, "INV_EEC_STATE_ERR" }, { 19, "FATAL_ERR" },
	{ 20, "RESP_TIMEOUT_ERR" }, { 21, "GENERAL_ERR" }, { 0 },
};

static const struct enum_name interfaces[] = { { INTERFACE_CLASSIC, "classic" }, { INTERFACE_WR, "wr" }, { 0 } };

#define POST_FIELDS(queue) \
	FIELD(queue, VALUE_HEX), FIELD(FIELD_OPCODE, VALUE_ENUM, post_opcodes), FIELD(FIELD_BYTES, VALUE_UINT), \
	FIELD(FIELD_WR_ID, VALUE_UINT), FIELD(FIELD_INTERFACE, VALUE_ENUM, interfaces)

static const struct field post_fields[] = { POST_FIELDS(FIELD_QP), FIELD(FIELD_QPN, VALUE_UINT) };
static const struct field shared_post_fields[] = { POST_FIELDS(FIELD_SRQ) };

static const struct field completion_fields[] = {
	FIELD(FIELD_CQ, VALUE_HEX), FIELD(FIELD_STATUS, VALUE_ENUM, statuses), FIELD(FIELD_WR_ID, VALUE_UINT),
	FIELD(FIELD_QPN, VALUE_UINT), FIELD(FIELD_OPCODE, VALUE_ENUM, completion_opcodes), FIELD(FIELD_BYTES, VALUE_UINT),
};

/* In the order of their records. verbs_data_start() binds these. */
static struct event_type post_types[] = {
	{ KIND_CALL, "ibv_post_send",     "verbs", CATEGORY_POST, EVENT_FIELDS(post_fields) },
	{ KIND_CALL, "ibv_post_recv",     "verbs", CATEGORY_POST, EVENT_FIELDS(post_fields) },
	{ KIND_CALL, "ibv_post_srq_recv", "verbs", CATEGORY_POST, EVENT_FIELDS(shared_post_fields) },
};

static struct event_type completion_type = {
	KIND_CALL, "ibv_poll_cq", "verbs-poll", CATEGORY_COMPLETION, EVENT_FIELDS(completion_fields),
};

enum program { PROGRAM_POST, PROGRAM_BUILD, PROGRAM_POLL_BEGIN, PROGRAM_POLL_END, PROGRAM_COUNT };

static const struct {
	enum provider_role role;
	enum source_id source;
	enum program program;
	uint32_t cookie;
} probes[] = {
	{ ROLE_POST_SEND,     SOURCE_VERBS,      PROGRAM_POST,       RECORD_POST_SEND },
	{ ROLE_POST_RECV,     SOURCE_VERBS,      PROGRAM_POST,       RECORD_POST_RECV },
	{ ROLE_POST_SRQ_RECV, SOURCE_VERBS,      PROGRAM_POST,       RECORD_POST_SRQ_RECV },
	{ ROLE_QP_EX,         SOURCE_VERBS,      PROGRAM_BUILD },
	{ ROLE_POLL_CQ,       SOURCE_VERBS_POLL, PROGRAM_POLL_BEGIN },
	{ ROLE_POLL_CQ,       SOURCE_VERBS_POLL, PROGRAM_POLL_END },
	{ ROLE_CQ_EX,         SOURCE_VERBS_POLL, PROGRAM_POLL_BEGIN, COOKIE_EXTENDED_CQ },
	{ ROLE_CQ_EX,         SOURCE_VERBS_POLL, PROGRAM_POLL_END },
};
/* clang-format on */

struct batch_key {
	uint64_t image, qp;
};

struct batch {
	VEC(struct post_record) requests;
};

void verbs_data_start(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(post_types); i++)
		event_type_bind(&post_types[i]);
	event_type_bind(&completion_type);
}

/* A site with only its programs filled in. */
static struct custom_site site_of(const struct verbs_bpf *bpf, enum program program)
{
	const struct custom_site sites[PROGRAM_COUNT] = {
		{ .multi = bpf->progs.post_multi, .single = bpf->progs.post_single },
		{ .multi = bpf->progs.build_multi, .single = bpf->progs.build_single },
		{ .multi = bpf->progs.poll_begin_multi, .single = bpf->progs.poll_begin_single },
		{ .multi = bpf->progs.poll_end_multi,
		  .single = bpf->progs.poll_end_single,
		  .on_return = true },
	};

	return sites[program];
}

static int load_programs(struct verbs_data *data, struct capture *capture, struct error *err)
{
	bool polls = capture_wants(capture, SOURCE_VERBS_POLL);
	struct verbs_bpf *bpf = verbs_bpf__open();
	int rc;

	if (!bpf)
		return error_set_errno(err, errno, "cannot open the BPF programs for verbs");
	for (enum program program = 0; program < PROGRAM_COUNT; program++) {
		struct custom_site site = site_of(bpf, program);

		kernel_prepare_uprobes(capture_kernel(capture),
				       (struct uprobe_program){ site.multi, site.single });
		if (program >= PROGRAM_POLL_BEGIN && !polls) {
			bpf_program__set_autoload(site.multi, false);
			bpf_program__set_autoload(site.single, false);
		}
	}
	rc = kernel_load(capture_kernel(capture), bpf->obj, err);
	if (rc < 0)
		verbs_bpf__destroy(bpf);
	else
		data->bpf = bpf;
	return rc;
}

static void add_sites(const struct verbs_bpf *bpf, uint32_t sources,
		      const struct provider_function *function, struct site_list *sites)
{
	for (size_t i = 0; i < ARRAY_SIZE(probes); i++) {
		struct custom_site site = site_of(bpf, probes[i].program);

		if (!(function->roles & probes[i].role) ||
		    !(sources & SOURCE_BIT(probes[i].source)))
			continue;
		site.source = probes[i].source;
		site.group = GROUP_HOT;
		site.address = function->address;
		site.cookie = probes[i].cookie;
		site_add_custom(sites, &site);
	}
}

void verbs_data_find_sites(struct verbs_data *data, struct capture *capture, struct binary *binary,
			   struct site_list *sites)
{
	uint32_t sources = capture_options(capture)->sources;
	enum source_id source =
		sources & SOURCE_BIT(SOURCE_VERBS) ? SOURCE_VERBS : SOURCE_VERBS_POLL;
	const struct provider_function *function;
	struct map functions = { 0 };
	unsigned roles = 0;
	struct error err;

	/* libibverbs loads every provider, and old kernels are slow to detach each probe. */
	if (!verbs_provider_has_driver(binary_path(binary)) || !is_verbs_provider(binary))
		return;
	if (!data->bpf && load_programs(data, capture, &err) < 0) {
		site_add_note(sites, source, STATE_FAILED, err.text);
		return;
	}
	verbs_provider_scan(binary, &functions);
	map_for_each(function, &functions) {
		roles |= function->roles;
		add_sites(data->bpf, sources, function, sites);
	}
	map_clear(&functions);
	if (!(roles & ROLE_POST_SEND))
		site_add_note(
			sites, source, STATE_FAILED,
			"this provider's table of operations was not found, so its classic posts and polls are not seen");
}

static void emit_post(struct capture *capture, struct traced_thread *thread,
		      const struct post_record *post, uint64_t time)
{
	bool built = post->head.type >= RECORD_WR_STAGED;
	struct event event = event_at(&post_types[built ? 0 : post->head.type - RECORD_POST_SEND],
				      capture_time(capture, time));

	event_set_number(&event, post->head.type == RECORD_POST_SRQ_RECV ? FIELD_SRQ : FIELD_QP,
			 (int64_t)post->queue);
	event_set_number(&event, FIELD_OPCODE, post->head.detail);
	event_set_number(&event, FIELD_BYTES, (int64_t)post->bytes);
	event_set_number(&event, FIELD_WR_ID, (int64_t)post->wr_id);
	event_set_number(&event, FIELD_INTERFACE, built ? INTERFACE_WR : INTERFACE_CLASSIC);
	event_set_number(&event, FIELD_QPN, post->qpn);
	/*
	 * Another call gives a built request its data, and two more start and complete its batch.
	 */
	capture_emit_probed(capture, thread, &event, SOURCE_VERBS,
			    !built	     ? 1
			    : post->position ? 2
					     : 4);
}

static void drop_batch(struct verbs_data *data, struct batch *batch)
{
	vec_free(&batch->requests);
	map_remove(&data->batches, batch);
}

/* Requests are posted when their batch is completed. An aborted batch is replaced by the next. */
static void add_to_batch(struct verbs_data *data, struct capture *capture,
			 struct traced_thread *thread, const struct post_record *post)
{
	struct batch_key key = { post->head.image, post->queue };
	struct batch *batch = map_obtain(&data->batches, &key, sizeof(key), sizeof(*batch), NULL);

	if (post->position == 0)
		batch->requests.count = 0;
	*vec_add(&batch->requests) = *post;
	if (post->head.type == RECORD_WR_STAGED && batch->requests.count < MAX_STAGED)
		return;
	vec_for_each(request, &batch->requests)
		emit_post(capture, thread, request, post->head.time);
	drop_batch(data, batch);
}

static void emit_completion(struct capture *capture, struct traced_thread *thread,
			    const struct completion_record *done)
{
	struct event event = event_at(&completion_type, capture_time(capture, done->head.time));
	bool is_brief = done->head.detail; /* it has only a status and a wr_id */

	event_set_number(&event, FIELD_CQ, (int64_t)done->cq);
	event_set_number(&event, FIELD_STATUS, done->status);
	event_set_number(&event, FIELD_WR_ID, (int64_t)done->wr_id);
	if (!is_brief)
		event_set_number(&event, FIELD_QPN, done->qpn);
	/*
	 * A failed completion has neither opcode nor length, and only arriving data has a length.
	 */
	if (!is_brief && !done->status)
		event_set_number(&event, FIELD_OPCODE, done->opcode);
	if (!is_brief && !done->status && done->opcode >= OPCODE_RECV)
		event_set_number(&event, FIELD_BYTES, done->bytes);
	capture_emit_probed(capture, thread, &event, SOURCE_VERBS_POLL, 1);
}

void verbs_data_record(struct verbs_data *data, struct capture *capture,
		       struct traced_thread *thread, const struct record *record)
{
	if (record->type == RECORD_COMPLETION)
		emit_completion(capture, thread, (const struct completion_record *)record);
	else if (record->type >= RECORD_WR_STAGED)
		add_to_batch(data, capture, thread, (const struct post_record *)record);
	else
		emit_post(capture, thread, (const struct post_record *)record, record->time);
}

void verbs_data_forget(struct verbs_data *data, const struct traced_process *process)
{
	struct batch *batch;

	map_for_each(batch, &data->batches) {
		if (memcmp(map_key(batch), &process->image, sizeof(process->image)) == 0)
			drop_batch(data, batch);
	}
}

void verbs_data_free(struct verbs_data *data)
{
	struct batch *batch;

	map_for_each(batch, &data->batches)
		drop_batch(data, batch);
	verbs_bpf__destroy(data->bpf);
}
