/* Compiles only if Sidelight's copy of libibverbs' layouts agrees with the real header. */
#include "verbs/abi.h"

#include <infiniband/verbs.h>

#define SAME(ours, member, theirs, other)                                                          \
	_Static_assert(offsetof(struct ours, member) == offsetof(struct theirs, other), #other)
#define MEMBER(name, member) SAME(abi_##name, member, ibv_##name, member)
#define SIZE(name) _Static_assert(sizeof(struct abi_##name) == sizeof(struct ibv_##name), #name)
#define SLOT(slot, member) SAME(abi_qp_ex, functions[slot], ibv_qp_ex, member)

MEMBER(device, name);
MEMBER(context, device);
MEMBER(mr, addr);
MEMBER(mr, length);
MEMBER(qp, qp_num);
MEMBER(qp, qp_type);
MEMBER(qp_ex, wr_id);
SLOT(WR_ATOMIC_CMP_SWP, wr_atomic_cmp_swp);
SLOT(WR_RDMA_READ, wr_rdma_read);
SLOT(WR_SEND, wr_send);
SLOT(WR_SET_INLINE_DATA, wr_set_inline_data);
SLOT(WR_SET_SGE, wr_set_sge);
SLOT(WR_COMPLETE, wr_complete);
SLOT(WR_ATOMIC_WRITE, wr_atomic_write);
MEMBER(qp_attr, dest_qp_num);
SAME(abi_qp_attr, dgid, ibv_qp_attr, ah_attr.grh.dgid);
SAME(abi_qp_attr, dlid, ibv_qp_attr, ah_attr.dlid);
SAME(abi_qp_attr, is_global, ibv_qp_attr, ah_attr.is_global);
MEMBER(cq_ex, status);
MEMBER(cq_ex, wr_id);
MEMBER(cq_ex, next_poll);
SIZE(sge);
_Static_assert(sizeof(struct abi_sge) == sizeof(struct ibv_data_buf), "data_buf");
SAME(abi_sge, length, ibv_data_buf, length);
SAME(abi_wr, opcode, ibv_send_wr, opcode);
SAME(abi_wr, num_sge, ibv_recv_wr, num_sge);
SIZE(wc);
MEMBER(wc, qp_num);
MEMBER(async_event, event_type);

int main(void)
{
	return 0;
}
