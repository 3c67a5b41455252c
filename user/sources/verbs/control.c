#include "sources/verbs/control.h"

#include <arpa/inet.h>

#include "verbs/abi.h"

enum {
	TAG_OTHER,
	TAG_MODIFY,
	TAG_ASYNC
};

enum {
	NAME_0 = PRIVATE_FIELD(0),
	NAME_1,
	NAME_2,
	GID_0,
	GID_1,
	IS_GLOBAL,
	MASK,
};

/* clang-format off */
static const struct enum_name qp_types[] = {
	{ 2, "RC" }, { 3, "UC" }, { 4, "UD" }, { 8, "RAW_PACKET" }, { 9, "XRC_SEND" },
	{ 10, "XRC_RECV" }, { 0xff, "DRIVER" }, { 0 },
};

static const struct enum_name qp_states[] = {
	{ 0, "RESET" }, { 1, "INIT" }, { 2, "RTR" }, { 3, "RTS" }, { 4, "SQD" }, { 5, "SQE" },
	{ 6, "ERR" }, { 0 },
};

static const struct enum_name async_events[] = {
	{ 0, "CQ_ERR" }, { 1, "QP_FATAL" }, { 2, "QP_REQ_ERR" }, { 3, "QP_ACCESS_ERR" },
	{ 4, "COMM_EST" }, { 5, "SQ_DRAINED" }, { 6, "PATH_MIG" }, { 7, "PATH_MIG_ERR" },
	{ 8, "DEVICE_FATAL" }, { 9, "PORT_ACTIVE" }, { 10, "PORT_ERR" }, { 11, "LID_CHANGE" },
	{ 12, "PKEY_CHANGE" }, { 13, "SM_CHANGE" }, { 14, "SRQ_ERR" }, { 15, "SRQ_LIMIT_REACHED" },
	{ 16, "QP_LAST_WQE_REACHED" }, { 17, "CLIENT_REREGISTER" }, { 18, "GID_CHANGE" },
	{ 19, "WQ_FATAL" }, { 0 },
};

/* Sets of the events above, one bit each. */
#define QP_EVENTS    (0x7f << 1 | 1 << 16)
#define PORT_EVENTS  (0x1f << 9 | 1 << 17 | 1 << 18)
#define FATAL_EVENTS (0xf | 1 << 8 | 1 << 10 | 1 << 14 | 1 << 19)

#define ABI(read, name, type, structure, member) \
	read(name, type, sizeof(((struct structure *)0)->member), offsetof(struct structure, member))
#define QPN(read) ABI(read, FIELD_QPN, VALUE_UINT, abi_qp, qp_num)
#define DEVICE_NAME \
	MEMBER(NAME_0, VALUE_HEX, 8, offsetof(struct abi_device, name)), \
	MEMBER(NAME_1, VALUE_HEX, 8, offsetof(struct abi_device, name) + 8), \
	MEMBER(NAME_2, VALUE_HEX, 8, offsetof(struct abi_device, name) + 16), COMPUTED(FIELD_DEVICE, VALUE_TEXT)
#define DEVICE_OF_CONTEXT FOLLOW(FIELD_NONE, offsetof(struct abi_context, device)), DEVICE_NAME
#define NEW_QP \
	SKIP, PTR(FIELD_QP), QPN(OUT_MEMBER), { PARAM_OUT, FIELD_QP_TYPE, VALUE_ENUM, 4, 0, offsetof(struct abi_qp, qp_type), qp_types }
#define CREATE(symbol, name, ...) { symbol, CATEGORY_QUEUE, GROUP_RARE, END_RETURN, { __VA_ARGS__ }, name }
#define NEW_CQ_EX SKIP, SKIP, MEMBER(FIELD_ENTRIES, VALUE_UINT, 4, 0)

/*
 * Where several public functions, inline ones and vendors' own among them, end in one function of
 * the library, that one is probed under the public name.
 */
static const struct api_function functions[] = {
	{ "verbs_open_device", CATEGORY_DEVICE, GROUP_RARE, END_POINTER, { SKIP, DEVICE_NAME, RESULT(FIELD_CONTEXT) }, "ibv_open_device" },
	{ "ibv_close_device",  CATEGORY_DEVICE, GROUP_RARE, END_RETURN,  { PTR(FIELD_CONTEXT), DEVICE_OF_CONTEXT } },

	{ "ibv_reg_mr_iova2",  CATEGORY_MR, GROUP_RARE, END_POINTER, { SKIP, PTR(FIELD_PTR), SIZE(FIELD_BYTES), SKIP, UINT(FIELD_ACCESS), RESULT(FIELD_MR) }, "ibv_reg_mr" },
	{ "ibv_reg_dmabuf_mr", CATEGORY_MR, GROUP_RARE, END_POINTER, { SKIP, SKIP, SIZE(FIELD_BYTES), PTR(FIELD_PTR), SKIP, UINT(FIELD_ACCESS), RESULT(FIELD_MR) } },
	{ "mlx5dv_reg_dmabuf_mr", CATEGORY_MR, GROUP_RARE, END_POINTER, { SKIP, SKIP, SIZE(FIELD_BYTES), PTR(FIELD_PTR), SKIP, UINT(FIELD_ACCESS), RESULT(FIELD_MR) } },
	{ "ibv_dereg_mr",      CATEGORY_MR, GROUP_RARE, END_RETURN,
	  { PTR(FIELD_MR), ABI(MEMBER, FIELD_PTR, VALUE_HEX, abi_mr, addr), ABI(MEMBER, FIELD_BYTES, VALUE_UINT, abi_mr, length) } },

	CREATE("ibv_cmd_create_qp",     "ibv_create_qp",  NEW_QP),
	CREATE("ibv_cmd_create_qp_ex",  "ibv_create_qp",  NEW_QP),
	CREATE("ibv_cmd_create_qp_ex2", "ibv_create_qp",  NEW_QP),
	CREATE("ibv_cmd_create_cq",     "ibv_create_cq",  SKIP, UINT(FIELD_ENTRIES), SKIP, SKIP, PTR(FIELD_CQ)),
	CREATE("ibv_cmd_create_cq_ex",  "ibv_create_cq",  NEW_CQ_EX),
	CREATE("ibv_cmd_create_cq_ex2", "ibv_create_cq",  NEW_CQ_EX),
	CREATE("ibv_cmd_create_srq",    "ibv_create_srq", SKIP, PTR(FIELD_SRQ)),
	CREATE("ibv_cmd_create_srq_ex", "ibv_create_srq", SKIP, PTR(FIELD_SRQ)),
	{ "ibv_destroy_qp",  CATEGORY_QUEUE, GROUP_RARE, END_RETURN, { PTR(FIELD_QP), QPN(MEMBER) } },
	{ "ibv_destroy_cq",  CATEGORY_QUEUE, GROUP_RARE, END_RETURN, { PTR(FIELD_CQ) } },
	{ "ibv_destroy_srq", CATEGORY_QUEUE, GROUP_RARE, END_RETURN, { PTR(FIELD_SRQ) } },

	{ "ibv_modify_qp", CATEGORY_CONNECT, GROUP_RARE, END_RETURN,
	  { PTR(FIELD_QP), QPN(MEMBER), FOLLOW(FIELD_NONE, offsetof(struct abi_qp, context)), DEVICE_OF_CONTEXT,
	    SKIP, MEMBER_ENUM(FIELD_STATE, qp_states, offsetof(struct abi_qp_attr, qp_state)),
	    ABI(MEMBER, FIELD_REMOTE_QPN, VALUE_UINT, abi_qp_attr, dest_qp_num),
	    ABI(MEMBER, GID_0, VALUE_HEX, abi_qp_attr, dgid[0]), ABI(MEMBER, GID_1, VALUE_HEX, abi_qp_attr, dgid[1]),
	    ABI(MEMBER, FIELD_REMOTE_LID, VALUE_UINT, abi_qp_attr, dlid), ABI(MEMBER, IS_GLOBAL, VALUE_UINT, abi_qp_attr, is_global),
	    COMPUTED(FIELD_REMOTE_GID, VALUE_TEXT), UINT(MASK) }, NULL, TAG_MODIFY },

	/* A thread waits in ibv_get_async_event() from before any attach, and may be cancelled there. */
	{ "ibv_ack_async_event", CATEGORY_ERROR, GROUP_RARE, END_NONE,
	  { SKIP, MEMBER_ENUM(FIELD_EVENT, async_events, offsetof(struct abi_async_event, event_type)),
	    MEMBER(FIELD_PORT, VALUE_UINT, 4, 0), FOLLOW(FIELD_QP, 0), QPN(MEMBER), COMPUTED(FIELD_FATAL, VALUE_BOOL) },
	  "ibv_async_event", TAG_ASYNC },
};
/* clang-format on */

const struct api_table verbs_table = {
	.source = SOURCE_VERBS,
	API_FUNCTIONS(functions),
	.libraries = (const char *const[]){ "libibverbs.so*", NULL },
	.companions = (const char *const[]){ "libibverbs/lib*-rdmav*.so", "lib*-rdmav*.so", NULL },
	.device = "/dev/infiniband",
};

static void name_device(struct call *call, struct verbs_texts *texts)
{
	uint64_t name[4] = { 0 };

	if (!call_get(call, NAME_0, &name[0]))
		return;
	call_get(call, NAME_1, &name[1]);
	call_get(call, NAME_2, &name[2]);
	memcpy(texts->device, name, sizeof(name));
	call_set(call, FIELD_DEVICE, (union value){ .text = texts->device });
}

/* The attributes that the mask does not name hold anything. */
static void complete_modify(struct call *call, struct verbs_texts *texts)
{
	uint64_t mask = 0, is_global = 0, lid = 0, gid[2];

	call_get(call, MASK, &mask);
	call_get(call, IS_GLOBAL, &is_global);
	call_get(call, FIELD_REMOTE_LID, &lid);
	if (!(mask & ABI_QP_STATE))
		call_unset(call, FIELD_STATE);
	if (!(mask & ABI_QP_DEST_QPN))
		call_unset(call, FIELD_REMOTE_QPN);
	if (!(mask & ABI_QP_AV) || !lid)
		call_unset(call, FIELD_REMOTE_LID);
	if ((mask & ABI_QP_AV) && is_global && call_get(call, GID_0, &gid[0]) &&
	    call_get(call, GID_1, &gid[1]) &&
	    inet_ntop(AF_INET6, gid, texts->gid, sizeof(texts->gid)))
		call_set(call, FIELD_REMOTE_GID, (union value){ .text = texts->gid });
}

/* What an event is about is a union. */
static void complete_async(struct call *call)
{
	uint64_t event, bit;

	bit = call_get(call, FIELD_EVENT, &event) && event < 32 ? UINT64_C(1) << event : 0;
	if (!(bit & QP_EVENTS)) {
		call_unset(call, FIELD_QP);
		call_unset(call, FIELD_QPN);
	}
	if (!(bit & PORT_EVENTS))
		call_unset(call, FIELD_PORT);
	call_set(call, FIELD_FATAL, (union value){ .u = (bit & FATAL_EVENTS) != 0 });
}

void verbs_complete_call(struct call *call, struct verbs_texts *texts)
{
	name_device(call, texts);
	if (call->function->tag == TAG_MODIFY)
		complete_modify(call, texts);
	else if (call->function->tag == TAG_ASYNC)
		complete_async(call);
}
