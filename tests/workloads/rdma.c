/*
 * rdma SCENARIO: makes known verbs calls between two queue pairs of the first device. It pauses at
 * "ready" once they are connected, and at "done". Built with LATE_LOAD, it loads libibverbs itself.
 */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

#include "workload.h"

#ifdef LATE_LOAD
#define CALL(name) ((__typeof__(&(name)))dlsym(dlopen("libibverbs.so.1", RTLD_NOW), #name))
#else
#define CALL(name) (name)
#endif
#define OK(call) REQUIRE((call) == 0)

#define BUFFER_BYTES 65536
#define DEPTH 256
#define GID_INDEX 1
#define PROLOGUE_BYTES 16

struct link {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_cq *cq;
	struct ibv_qp *sender, *receiver;
	struct ibv_qp_ex *builder;
	uint8_t poll_code[PROLOGUE_BYTES], post_code[PROLOGUE_BYTES];
};

static struct ibv_qp *create_qp(const struct link *link, uint64_t operations)
{
	struct ibv_qp_init_attr_ex attributes = {
		.send_cq = link->cq,
		.recv_cq = link->cq,
		.cap = { DEPTH, DEPTH, 4, 4, 64 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = link->pd,
		.send_ops_flags = operations,
	};
	struct ibv_qp *qp =
		operations ? verbs_get_ctx(link->context)->create_qp_ex(link->context, &attributes)
			   : CALL(ibv_create_qp)(link->pd, (struct ibv_qp_init_attr *)&attributes);

	REQUIRE(qp);
	return qp;
}

static void connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer)
{
	struct ibv_qp_attr attributes = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer->qp_num,
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.min_rnr_timer = 12,
		.timeout = 20,
		.retry_cnt = 7,
		.rnr_retry = 7,
		.ah_attr = { .grh = { .sgid_index = GID_INDEX, .hop_limit = 1 },
			     .is_global = 1,
			     .port_num = 1 },
	};

	OK(CALL(ibv_query_gid)(qp->context, 1, GID_INDEX, &attributes.ah_attr.grh.dgid));
	OK(CALL(ibv_modify_qp)(qp, &attributes,
			       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				       IBV_QP_ACCESS_FLAGS));
	attributes.qp_state = IBV_QPS_RTR;
	OK(CALL(ibv_modify_qp)(qp, &attributes,
			       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				       IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				       IBV_QP_MIN_RNR_TIMER));
	attributes.qp_state = IBV_QPS_RTS;
	OK(CALL(ibv_modify_qp)(qp, &attributes,
			       IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				       IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

static void open_link(struct link *link)
{
	struct ibv_device **devices = CALL(ibv_get_device_list)(NULL);

	REQUIRE(devices && devices[0]);
	REQUIRE(link->context = CALL(ibv_open_device)(devices[0]));
	REQUIRE(link->pd = CALL(ibv_alloc_pd)(link->context));
	REQUIRE(link->mr = CALL(ibv_reg_mr)(link->pd, calloc(1, BUFFER_BYTES), BUFFER_BYTES,
					    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
						    IBV_ACCESS_REMOTE_READ));
	REQUIRE(link->cq = CALL(ibv_create_cq)(link->context, 4 * DEPTH, NULL, NULL, 0));
	link->sender = create_qp(link, IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE |
					       IBV_QP_EX_WITH_RDMA_READ);
	link->receiver = create_qp(link, 0);
	link->builder = CALL(ibv_qp_to_qp_ex)(link->sender);
	connect_qp(link->sender, link->receiver);
	connect_qp(link->receiver, link->sender);
	memcpy(link->poll_code, link->context->ops.poll_cq, PROLOGUE_BYTES);
	memcpy(link->post_code, link->context->ops.post_send, PROLOGUE_BYTES);
	printf("qpns %u %u\n", link->sender->qp_num, link->receiver->qp_num);
}

static struct ibv_sge piece(const struct link *link, uint32_t bytes)
{
	return (struct ibv_sge){ (uintptr_t)link->mr->addr, bytes, link->mr->lkey };
}

static void reap(const struct link *link, int count, enum ibv_wc_status status)
{
	struct ibv_wc completions[16];

	while (count > 0) {
		int got = ibv_poll_cq(link->cq, 16, completions);

		REQUIRE(got >= 0 && got <= count);
		for (int i = 0; i < got; i++)
			REQUIRE(completions[i].status == status);
		count -= got;
	}
}

static void write_chain(const struct link *link, int count, uint32_t key)
{
	struct ibv_sge pieces[] = { piece(link, 100), piece(link, 20), piece(link, 3) };
	struct ibv_send_wr chain[DEPTH], *bad;

	for (int i = 0; i < count; i++)
		chain[i] = (struct ibv_send_wr){ .wr_id = 1000 + i,
						 .next = i + 1 < count ? &chain[i + 1] : NULL,
						 .sg_list = pieces,
						 .num_sge = 3,
						 .opcode = IBV_WR_RDMA_WRITE,
						 .wr.rdma = { pieces[0].addr, key } };
	OK(ibv_post_send(link->sender, chain, &bad));
}

static void build_requests(const struct link *link)
{
	/* rxe takes every piece of a list to be as long as the first. */
	struct ibv_sge pieces[] = { piece(link, 21), piece(link, 300) };
	struct ibv_data_buf texts[] = { { "abc", 3 }, { "defg", 4 } };
	struct ibv_qp_ex *qp = link->builder;

	ibv_wr_start(qp);
	for (qp->wr_id = 666; qp->wr_id < 669; qp->wr_id++) {
		ibv_wr_send(qp);
		ibv_wr_set_sge(qp, pieces[0].lkey, pieces[0].addr, 666);
	}
	ibv_wr_abort(qp);

	ibv_wr_start(qp);
	qp->wr_id = 1;
	ibv_wr_send(qp);
	ibv_wr_set_sge_list(qp, 2, pieces);
	qp->wr_id = 2;
	qp->wr_flags = IBV_SEND_INLINE;
	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, "hello", 5);
	qp->wr_id = 3;
	ibv_wr_rdma_write(qp, link->mr->rkey, pieces[0].addr);
	ibv_wr_set_inline_data_list(qp, 2, texts);
	qp->wr_id = 4;
	qp->wr_flags = 0;
	ibv_wr_rdma_read(qp, link->mr->rkey, pieces[0].addr);
	ibv_wr_set_sge(qp, pieces[0].lkey, pieces[0].addr, 4000);
	OK(ibv_wr_complete(qp));
}

static void post_everything(const struct link *link)
{
	struct ibv_srq_init_attr shared = { .attr = { .max_wr = 4, .max_sge = 1 } };
	struct ibv_srq *srq = CALL(ibv_create_srq)(link->pd, &shared);
	struct ibv_sge room = piece(link, 512);
	struct ibv_recv_wr second = { 11, NULL, &room, 1 }, first = { 10, &second, &room, 1 }, *bad;

	REQUIRE(srq);
	OK(ibv_post_srq_recv(srq, &second, &bad));
	OK(ibv_post_recv(link->receiver, &first, &bad));
	build_requests(link);
	reap(link, 2 + 4, IBV_WC_SUCCESS);
	write_chain(link, 200, link->mr->rkey);
	reap(link, 200, IBV_WC_SUCCESS);
	OK(CALL(ibv_destroy_srq)(srq));
}

/* A write with a wrong key fails at the sender. A queue that overflows raises an event. */
static void fail(struct link *link)
{
	struct ibv_cq_init_attr_ex tiny = { .cqe = 1 };
	struct ibv_cq_ex *cq = ibv_create_cq_ex(link->context, &tiny);
	struct ibv_poll_cq_attr poll = { 0 };
	struct ibv_async_event event;

	write_chain(link, 1, link->mr->rkey + 1);
	reap(link, 1, IBV_WC_REM_ACCESS_ERR);
	REQUIRE(link->cq = ibv_cq_ex_to_cq(cq));
	link->sender = create_qp(link, 0);
	connect_qp(link->sender, link->sender);
	write_chain(link, 1, link->mr->rkey);
	while (ibv_start_poll(cq, &poll) == ENOENT)
		;
	ibv_end_poll(cq);
	write_chain(link, 8, link->mr->rkey);
	do {
		OK(CALL(ibv_get_async_event)(link->context, &event));
		CALL(ibv_ack_async_event)(&event);
	} while (event.event_type != IBV_EVENT_CQ_ERR);
	pause_at("done");
	exit(0);
}

/* A probe is a breakpoint in the process's own copy of the code. */
static void report_probes(const struct link *link)
{
	printf("probed poll=%d post=%d\n",
	       memcmp(link->poll_code, (void *)link->context->ops.poll_cq, PROLOGUE_BYTES) != 0,
	       memcmp(link->post_code, (void *)link->context->ops.post_send, PROLOGUE_BYTES) != 0);
}

int main(int argc, char **argv)
{
	struct link link;

	REQUIRE(argc == 2);
	open_link(&link);
	pause_at("ready");
	report_probes(&link);
	post_everything(&link);
	if (!strcmp(argv[1], "fail"))
		fail(&link);
	pause_at("done");
	OK(CALL(ibv_destroy_qp)(link.sender));
	OK(CALL(ibv_destroy_qp)(link.receiver));
	OK(CALL(ibv_destroy_cq)(link.cq));
	OK(CALL(ibv_dereg_mr)(link.mr));
	OK(CALL(ibv_dealloc_pd)(link.pd));
	OK(CALL(ibv_close_device)(link.context));
	return 0;
}
