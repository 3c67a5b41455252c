/* What the verbs programs share with user space. */
#pragma once

#include "records.h"

enum verbs_record_type {
	/* The first three are also the cookies of the probes that make them. */
	RECORD_POST_SEND = FIRST_RECORD(SOURCE_VERBS),
	RECORD_POST_RECV,
	RECORD_POST_SRQ_RECV,
	RECORD_WR_STAGED, /* built with ibv_wr_*(), and not posted unless its batch is completed */
	RECORD_WR_COMPLETED, /* the last of such a batch */
	RECORD_COMPLETION,
	RECORD_RDMA_KERNEL,
};

/* The probed function may be the start_poll or next_poll of an ibv_cq_ex. */
#define COOKIE_EXTENDED_CQ 1

/* No ibv_wr_opcode has this number. */
#define OPCODE_RECV 128

struct post_record {
	struct record head; /* detail: the opcode */
	__u64 queue, wr_id, bytes;
	__u32 qpn;
	__u32 position; /* within its ibv_wr_* batch */
};

struct completion_record {
	struct record head; /* detail: whether it has only a status and a wr_id */
	__u64 cq, wr_id;
	__u32 status, opcode, bytes, qpn;
};

/* The tracepoints of the connection manager whose first argument is the connection. */
#define CM_TRACEPOINTS(each)                                                                       \
	each(cm_id_attach) each(cm_send_req) each(cm_send_rep) each(cm_send_rtu) each(cm_send_rej) \
		each(cm_req_handler) each(cm_event_handler) each(cm_disconnect) each(cm_sent_dreq) \
			each(cm_sent_drep) each(cm_id_destroy)

#define TRACEPOINT_NUMBER(name) TRACEPOINT_##name,

enum rdma_tracepoint {
	CM_TRACEPOINTS(TRACEPOINT_NUMBER) TRACEPOINT_mr_dereg,
};

#define SOCKET_ADDRESS_SIZE 28

/* Often made on a kernel worker, so it names the process that owns the object. */
struct rdma_kernel_record {
	struct record head; /* detail: enum rdma_tracepoint */
	__u32 pid, id, qpn, event;
	__s32 status;
	__u64 bytes;
	char device[64];
	char local[SOCKET_ADDRESS_SIZE], remote[SOCKET_ADDRESS_SIZE];
};
