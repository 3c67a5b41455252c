/*
 * A verbs provider with no device, for kernels without RDMA. It has the shape of a real one, and
 * its post does nothing, so that all the time of a traced post is the tracer's.
 */
#include <infiniband/verbs.h>

/* libibverbs exports these for its providers, without a public header. */
void verbs_set_ops(void *context, const void *ops);
int ibv_cmd_query_device_any(void *context);

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **bad)
{
	__asm__ volatile("" : : "r"(__builtin_frame_address(0)));
	return 0;
}

static int query_device(void *context)
{
	return ibv_cmd_query_device_any(context);
}

static const struct {
	void *earlier[40], *poll_cq, *post_recv, *post_send, *post_srq_ops, *post_srq_recv;
	void *query_device_ex, *later[40];
} ops = { .post_send = post_send, .query_device_ex = query_device };

void sim_alloc_context(void *context)
{
	verbs_set_ops(context, &ops);
}

void sim_open(struct ibv_context *context)
{
	context->ops.post_send = ops.post_send;
}
