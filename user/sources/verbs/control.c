/* The control path of libibverbs: devices, memory, queues, connections and their errors. */
#include <arpa/inet.h>

#include "sources/sources.h"
#include "sources/verbs/verbs.h"
#include "verbs/abi.h"

enum {
	TAG_OTHER,
	TAG_MODIFY,
	TAG_ASYNC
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
#define QPN(read) ABI(read, "qpn", VALUE_UINT, abi_qp, qp_num)
#define DEVICE_NAME \
	MEMBER(".name0", VALUE_HEX, 8, offsetof(struct abi_device, name)), \
	MEMBER(".name1", VALUE_HEX, 8, offsetof(struct abi_device, name) + 8), \
	MEMBER(".name2", VALUE_HEX, 8, offsetof(struct abi_device, name) + 16), COMPUTED("device", VALUE_TEXT)
#define DEVICE_OF_CONTEXT FOLLOW(".device", offsetof(struct abi_context, device)), DEVICE_NAME
#define NEW_QP \
	SKIP, PTR("qp"), QPN(OUT_MEMBER), { PARAM_OUT, "qp_type", VALUE_ENUM, 4, 0, offsetof(struct abi_qp, qp_type), qp_types }
#define CREATE(symbol, name, ...) { symbol, "queue", GROUP_RARE, END_RETURN, { __VA_ARGS__ }, name }
#define NEW_CQ_EX SKIP, SKIP, MEMBER("entries", VALUE_UINT, 4, 0)

/*
 * Where several public functions, inline ones and vendors' own among them, end in one function of
 * the library, that one is probed under the public name.
 */
static const struct api_function functions[] = {
	{ "verbs_open_device", "device", GROUP_RARE, END_POINTER, { SKIP, DEVICE_NAME, RESULT("context") }, "ibv_open_device" },
	{ "ibv_close_device",  "device", GROUP_RARE, END_RETURN,  { PTR("context"), DEVICE_OF_CONTEXT } },

	{ "ibv_reg_mr_iova2",  "mr", GROUP_RARE, END_POINTER, { SKIP, PTR("ptr"), SIZE("bytes"), SKIP, UINT("access"), RESULT("mr") }, "ibv_reg_mr" },
	{ "ibv_reg_dmabuf_mr", "mr", GROUP_RARE, END_POINTER, { SKIP, SKIP, SIZE("bytes"), PTR("ptr"), SKIP, UINT("access"), RESULT("mr") } },
	{ "ibv_dereg_mr",      "mr", GROUP_RARE, END_RETURN,
	  { PTR("mr"), ABI(MEMBER, "ptr", VALUE_HEX, abi_mr, addr), ABI(MEMBER, "bytes", VALUE_UINT, abi_mr, length) } },

	CREATE("ibv_cmd_create_qp",     "ibv_create_qp",  NEW_QP),
	CREATE("ibv_cmd_create_qp_ex",  "ibv_create_qp",  NEW_QP),
	CREATE("ibv_cmd_create_qp_ex2", "ibv_create_qp",  NEW_QP),
	CREATE("ibv_cmd_create_cq",     "ibv_create_cq",  SKIP, UINT("entries"), SKIP, SKIP, PTR("cq")),
	CREATE("ibv_cmd_create_cq_ex",  "ibv_create_cq",  NEW_CQ_EX),
	CREATE("ibv_cmd_create_cq_ex2", "ibv_create_cq",  NEW_CQ_EX),
	CREATE("ibv_cmd_create_srq",    "ibv_create_srq", SKIP, PTR("srq")),
	CREATE("ibv_cmd_create_srq_ex", "ibv_create_srq", SKIP, PTR("srq")),
	{ "ibv_destroy_qp",  "queue", GROUP_RARE, END_RETURN, { PTR("qp"), QPN(MEMBER) } },
	{ "ibv_destroy_cq",  "queue", GROUP_RARE, END_RETURN, { PTR("cq") } },
	{ "ibv_destroy_srq", "queue", GROUP_RARE, END_RETURN, { PTR("srq") } },

	{ "ibv_modify_qp", "connect", GROUP_RARE, END_RETURN,
	  { PTR("qp"), QPN(MEMBER), FOLLOW(".context", offsetof(struct abi_qp, context)), DEVICE_OF_CONTEXT,
	    SKIP, MEMBER_ENUM("state", qp_states, offsetof(struct abi_qp_attr, qp_state)),
	    ABI(MEMBER, "remote_qpn", VALUE_UINT, abi_qp_attr, dest_qp_num),
	    ABI(MEMBER, ".gid0", VALUE_HEX, abi_qp_attr, dgid[0]), ABI(MEMBER, ".gid1", VALUE_HEX, abi_qp_attr, dgid[1]),
	    ABI(MEMBER, "remote_lid", VALUE_UINT, abi_qp_attr, dlid), ABI(MEMBER, ".is_global", VALUE_UINT, abi_qp_attr, is_global),
	    COMPUTED("remote_gid", VALUE_TEXT), UINT(".mask") }, NULL, TAG_MODIFY },

	/* A thread waits in ibv_get_async_event() from before any attach, and may be cancelled there. */
	{ "ibv_ack_async_event", "error", GROUP_RARE, END_NONE,
	  { SKIP, MEMBER_ENUM("event", async_events, offsetof(struct abi_async_event, event_type)),
	    MEMBER("port", VALUE_UINT, 4, 0), FOLLOW("qp", 0), QPN(MEMBER), COMPUTED("fatal", VALUE_BOOL) },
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

	if (!call_get(call, ".name0", &name[0]))
		return;
	call_get(call, ".name1", &name[1]);
	call_get(call, ".name2", &name[2]);
	memcpy(texts->device, name, sizeof(name));
	call_set(call, "device", (union value){ .text = texts->device });
}

/* The attributes that the mask does not name hold anything. */
static void complete_modify(struct call *call, struct verbs_texts *texts)
{
	uint64_t mask = 0, is_global = 0, lid = 0, gid[2];

	call_get(call, ".mask", &mask);
	call_get(call, ".is_global", &is_global);
	call_get(call, "remote_lid", &lid);
	if (!(mask & ABI_QP_STATE))
		call_unset(call, "state");
	if (!(mask & ABI_QP_DEST_QPN))
		call_unset(call, "remote_qpn");
	if (!(mask & ABI_QP_AV) || !lid)
		call_unset(call, "remote_lid");
	if ((mask & ABI_QP_AV) && is_global && call_get(call, ".gid0", &gid[0]) &&
	    call_get(call, ".gid1", &gid[1]) &&
	    inet_ntop(AF_INET6, gid, texts->gid, sizeof(texts->gid)))
		call_set(call, "remote_gid", (union value){ .text = texts->gid });
}

/* What an event is about is a union. */
static void complete_async(struct call *call)
{
	uint64_t event, bit;

	bit = call_get(call, "event", &event) && event < 32 ? UINT64_C(1) << event : 0;
	if (!(bit & QP_EVENTS)) {
		call_unset(call, "qp");
		call_unset(call, "qpn");
	}
	if (!(bit & PORT_EVENTS))
		call_unset(call, "port");
	call_set(call, "fatal", (union value){ .u = (bit & FATAL_EVENTS) != 0 });
}

void verbs_complete_call(struct call *call, struct verbs_texts *texts)
{
	name_device(call, texts);
	if (call->function->tag == TAG_MODIFY)
		complete_modify(call, texts);
	else if (call->function->tag == TAG_ASYNC)
		complete_async(call);
}
