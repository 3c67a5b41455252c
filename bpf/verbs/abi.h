/*
 * The parts of libibverbs' public structures that are read from a traced process. Programs
 * compile these offsets in, so they never change. Pointers are integers here: they are not ours.
 */
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#endif

#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#define ABI_LOCKS_SIZE (40 + 48) /* a pthread mutex and a condition */
#else
#define ABI_LOCKS_SIZE (48 + 48)
#endif

struct abi_device {
	__u64 ops[2];
	__s32 node_type, transport_type;
	char name[64];
};

struct abi_context {
	__u64 device;
};

struct abi_mr {
	__u64 context, pd, addr, length;
};

struct abi_qp {
	__u64 context, qp_context, pd, send_cq, recv_cq, srq;
	__u32 handle, qp_num, state, qp_type;
	char locks[ABI_LOCKS_SIZE];
	__u32 events_completed;
};

/* The functions of an ibv_qp_ex, in order. */
enum wr_slot {
	WR_ATOMIC_CMP_SWP,
	WR_ATOMIC_FETCH_ADD,
	WR_BIND_MW,
	WR_LOCAL_INV,
	WR_RDMA_READ,
	WR_RDMA_WRITE,
	WR_RDMA_WRITE_IMM,
	WR_SEND,
	WR_SEND_IMM,
	WR_SEND_INV,
	WR_SEND_TSO,
	WR_SET_UD_ADDR,
	WR_SET_XRC_SRQN,
	WR_SET_INLINE_DATA,
	WR_SET_INLINE_DATA_LIST,
	WR_SET_SGE,
	WR_SET_SGE_LIST,
	WR_START,
	WR_COMPLETE,
	WR_ABORT,
	WR_ATOMIC_WRITE,
	WR_FLUSH,
	WR_SLOTS,
};

struct abi_qp_ex {
	struct abi_qp qp_base;
	__u64 comp_mask, wr_id;
	__u32 wr_flags;
	__u64 functions[WR_SLOTS];
};

struct abi_qp_attr {
	__u32 qp_state, cur_qp_state, path_mtu, path_mig_state, qkey, rq_psn, sq_psn, dest_qp_num;
	__u32 qp_access_flags, cap[5];
	__u64 dgid[2], rest_of_route;
	__u16 dlid;
	__u8 sl, src_path_bits, static_rate, is_global;
};

enum {
	ABI_QP_STATE = 1 << 0,
	ABI_QP_AV = 1 << 7,
	ABI_QP_DEST_QPN = 1 << 20,
};

struct abi_cq_ex {
	__u64 context, channel, cq_context;
	__u32 handle, cqe;
	char locks[ABI_LOCKS_SIZE];
	__u32 comp_events_completed, async_events_completed, comp_mask, status;
	__u64 wr_id;
	__u64 start_poll, next_poll;
};

/* An ibv_data_buf has the same size, and its length in the same place. */
struct abi_sge {
	__u64 addr;
	__u32 length, lkey;
};

/* The start of an ibv_send_wr, and but for the opcode the whole of an ibv_recv_wr. */
struct abi_wr {
	__u64 wr_id, next, sg_list;
	__u32 num_sge, opcode;
};

struct abi_wc {
	__u64 wr_id;
	__u32 status, opcode, vendor_err, byte_len, imm_data, qp_num, src_qp, wc_flags;
	__u16 pkey_index, slid;
	__u8 sl, dlid_path_bits;
};

struct abi_async_event {
	__u64 element;
	__u32 event_type;
};
