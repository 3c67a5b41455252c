/* NCCL's functions, and the module that gives each call its communicator and its number in it. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "capture/capture.h"
#include "capture/module.h"
#include "sources/nccl/communicators.h"
#include "sources/registry.h"

enum nccl_tag {
	TAG_OTHER,
	TAG_COLLECTIVE,
	TAG_SEND,
	TAG_RECEIVE,
	TAG_CREATE,
	TAG_CREATE_ALL,
	TAG_GROW,
	TAG_SPLIT,
	TAG_SHRINK,
	TAG_END,
};

enum {
	FROM_CREATE,
	FROM_ATTACH
};

#define PRIVATE_SEQ PRIVATE_FIELD(0)
/* It holds an address and a secret, so not even its hash is a field unless that must be. */
#define UNIQUE_ID PRIVATE_FIELD(1)
#define UNIQUE_ID_SIZE 128
#define HANDLE_OF(rank) PRIVATE_FIELD(1 + (rank)) /* from ncclCommInitAll */
#define MAX_HANDLES 16

#define RESULT_IN_PROGRESS 7

/* clang-format off */
static const struct enum_name results[] = {
	{ 0, "ncclSuccess" }, { 1, "ncclUnhandledCudaError" }, { 2, "ncclSystemError" },
	{ 3, "ncclInternalError" }, { 4, "ncclInvalidArgument" }, { 5, "ncclInvalidUsage" },
	{ 6, "ncclRemoteError" }, { 7, "ncclInProgress" }, { 8, "ncclTimeout" }, { 0 },
};

static const struct enum_name types[] = {
	{ 0, "int8" }, { 1, "uint8" }, { 2, "int32" }, { 3, "uint32" }, { 4, "int64" },
	{ 5, "uint64" }, { 6, "float16" }, { 7, "float32" }, { 8, "float64" }, { 9, "bfloat16" },
	{ 10, "float8e4m3" }, { 11, "float8e5m2" }, { 0 },
};
static const uint8_t type_sizes[] = { 1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1 };

static const struct enum_name reductions[] = {
	{ 0, "sum" }, { 1, "prod" }, { 2, "max" }, { 3, "min" }, { 4, "avg" }, { 0 },
};

static const struct enum_name origins[] = { { FROM_CREATE, SEQ_FROM_CREATE }, { FROM_ATTACH, SEQ_FROM_ATTACH }, { 0 } };

#define IDENTITY(read, name, type, member) \
	read(name, type, sizeof(((struct nccl_identity *)0)->member), 0, offsetof(struct nccl_identity, member))
#define RANK_AND_SIZE(read) \
	IDENTITY(read, FIELD_COMM_RANK, VALUE_INT, rank), IDENTITY(read, FIELD_COMM_SIZE, VALUE_INT, size)
#define COMM     PTR(FIELD_COMM_HANDLE), IDENTITY(MEMBER_AT, FIELD_COMM, VALUE_HEX, hash), RANK_AND_SIZE(MEMBER_AT)
#define HANDLE   OUT_FOLLOW(FIELD_COMM_HANDLE, 0), IDENTITY(OUT_MEMBER_AT, FIELD_COMM, VALUE_HEX, hash)
#define NEW_COMM SKIP, HANDLE
#define NEW_PART(tag) NEW_COMM, RANK_AND_SIZE(OUT_MEMBER_AT), SEQUENCE(PRIVATE_SEQ, tag, 1, 0)
#define OTHER(rank)   OUT_MEMBER(HANDLE_OF(rank), VALUE_HEX, 8, 8 * (rank))
#define THREE(rank)   OTHER(rank), OTHER((rank) + 1), OTHER((rank) + 2)
#define MORE_HANDLES  THREE(1), THREE(4), THREE(7), THREE(10), THREE(13)
#define DATA     SIZE(FIELD_COUNT), ENUM(FIELD_DTYPE, types), COMPUTED(FIELD_BYTES, VALUE_UINT)
#define OP       ENUM(FIELD_OP, reductions)
#define ROOT     INT(FIELD_ROOT)
#define ORIGIN   CONSTANT_ENUM(FIELD_SEQ_ORIGIN, origins, FROM_ATTACH)

/* `at` is the position of the communicator among the parameters. */
#define COLLECTIVE_AS(symbol, name, at, ...) \
	{ symbol, CATEGORY_COLLECTIVE, GROUP_WAIT, END_RETURN, \
	  { SKIP, SKIP, __VA_ARGS__, COMM, PTR(FIELD_STREAM), SEQUENCE(FIELD_SEQ, TAG_COLLECTIVE, at, 0), ORIGIN }, name, TAG_COLLECTIVE }
/* From 2.32 each has a twin with one more parameter. Neither calls the other, and ranks may mix them. */
#define COLLECTIVE(name, ...) COLLECTIVE_AS(name, name, __VA_ARGS__), COLLECTIVE_AS(name "Config", name, __VA_ARGS__)
#define EXCHANGE(symbol, tag) \
	{ symbol, CATEGORY_P2P, GROUP_WAIT, END_RETURN, \
	  { SKIP, DATA, INT(FIELD_PEER), COMM, PTR(FIELD_STREAM), SEQUENCE(FIELD_SEQ, tag, 5, 4), ORIGIN }, NULL, tag }
#define LIFE(symbol, tag, ...) { symbol, CATEGORY_COMM, GROUP_RARE, END_RETURN, { __VA_ARGS__ }, NULL, tag }

/* ncclBcast only calls ncclBroadcast, and would count twice. */
static const struct api_function functions[] = {
	COLLECTIVE("ncclAllReduce",     6, DATA, OP),
	COLLECTIVE("ncclReduce",        7, DATA, OP, ROOT),
	COLLECTIVE("ncclReduceScatter", 6, DATA, OP),
	COLLECTIVE("ncclBroadcast",     6, DATA, ROOT),
	COLLECTIVE("ncclAllGather",     5, DATA),
	COLLECTIVE("ncclAlltoAll",      5, DATA),
	COLLECTIVE("ncclGather",        6, DATA, ROOT),
	COLLECTIVE("ncclScatter",       6, DATA, ROOT),
	EXCHANGE("ncclSend", TAG_SEND),
	EXCHANGE("ncclRecv", TAG_RECEIVE),
	{ "ncclGroupStart", CATEGORY_GROUP, GROUP_WAIT, END_RETURN },
	{ "ncclGroupEnd",   CATEGORY_GROUP, GROUP_WAIT, END_RETURN },
	LIFE("ncclCommInitRank",         TAG_CREATE, NEW_COMM, INT(FIELD_COMM_SIZE), BLOCK(UNIQUE_ID, UNIQUE_ID_SIZE), INT(FIELD_COMM_RANK)),
	LIFE("ncclCommInitRankConfig",   TAG_CREATE, NEW_COMM, INT(FIELD_COMM_SIZE), BLOCK(UNIQUE_ID, UNIQUE_ID_SIZE), INT(FIELD_COMM_RANK)),
	LIFE("ncclCommInitRankScalable", TAG_CREATE, NEW_COMM, INT(FIELD_COMM_SIZE), INT(FIELD_COMM_RANK), SKIP, SKIP, MEMBER(UNIQUE_ID, VALUE_HEX, UNIQUE_ID_SIZE, 0)),
	LIFE("ncclCommInitAll",          TAG_CREATE_ALL, SKIP, MORE_HANDLES, HANDLE, INT(FIELD_COMM_SIZE), CONSTANT(FIELD_COMM_RANK, 0)),
	LIFE("ncclCommSplit",            TAG_SPLIT,  PTR(FIELD_PARENT_HANDLE), INT(FIELD_COLOR), INT(FIELD_KEY), NEW_PART(TAG_SPLIT)),
	LIFE("ncclCommShrink",           TAG_SHRINK, PTR(FIELD_PARENT_HANDLE), SKIP, INT(FIELD_EXCLUDED), NEW_PART(TAG_SHRINK)),
	LIFE("ncclCommGrow",             TAG_GROW,   PTR(FIELD_PARENT_HANDLE), INT(FIELD_COMM_SIZE), SKIP, SKIP, NEW_COMM, IDENTITY(OUT_MEMBER_AT, FIELD_COMM_RANK, VALUE_INT, rank)),
	LIFE("ncclCommFinalize",         TAG_OTHER,  COMM),
	LIFE("ncclCommRevoke",           TAG_OTHER,  COMM),
	/* Their own numbers say where the next communicator at this address starts. */
	LIFE("ncclCommAbort",            TAG_END,    COMM, SEQUENCE(PRIVATE_SEQ, TAG_COLLECTIVE, 1, 0)),
	LIFE("ncclCommDestroy",          TAG_END,    COMM, SEQUENCE(PRIVATE_SEQ, TAG_COLLECTIVE, 1, 0)),
};
/* clang-format on */

static const struct api_table nccl_table = {
	.source = SOURCE_NCCL,
	.flags = API_MARKS_GPU_JOB,
	API_FUNCTIONS(functions),
	.results = results,
	.libraries = (const char *const[]){ "libnccl.so*", NULL },
	.device = "/proc/driver/nvidia",
	.inspect = nccl_inspect,
};

struct nccl_process {
	bool creates; /* it was seen to start making a communicator */
	bool paused;  /* some of its calls have gone uncounted */
	struct communicators communicators;
};

struct nccl_state {
	struct capture *capture;
	uint64_t since; /* a process that started after this has no past */
	struct map processes;
};

static int nccl_start(void *context, struct capture *capture, struct error *err)
{
	struct nccl_state *state = context;

	state->capture = capture;
	if (capture_options(capture)->scope != SCOPE_COMMAND)
		state->since = (uint64_t)clock_read(CLOCK_BOOTTIME);
	return 0;
}

static void put(struct call *call, int field, uint64_t value, bool known)
{
	if (known)
		call_set(call, field, (union value){ .u = value });
	else
		call_unset(call, field);
}

static uint64_t value_of(const struct call *call, int field)
{
	uint64_t value = 0;

	call_get(call, field, &value);
	return value;
}

static struct nccl_identity identity_in(const struct call *call)
{
	return (struct nccl_identity){ value_of(call, FIELD_COMM),
				       (int32_t)value_of(call, FIELD_COMM_RANK),
				       (int32_t)value_of(call, FIELD_COMM_SIZE) };
}

static void note_membership(struct nccl_state *state, const struct call *call,
			    struct membership member, uint64_t id)
{
	if (id)
		snprintf(member.name, sizeof(member.name), "nccl-%016" PRIx64, id);
	if (member.rank >= 0 && member.rank < member.size)
		capture_note_communicator(state->capture, call->thread->process, &member,
					  event_end(&call->event));
}

/* A part of another communicator is never the whole job. */
static void introduce(struct nccl_state *state, struct nccl_process *process,
		      struct communicator *comm, const struct call *call)
{
	enum introduction how = communicator_introduce(&process->communicators, comm);
	bool several = how == INTRODUCED_AMONG_SEVERAL || call->function->tag == TAG_CREATE_ALL;

	if (how != INTRODUCED_BEFORE && !comm->creation.is_part)
		note_membership(state, call,
				(struct membership){ comm->identity.rank, comm->identity.size,
						     comm->creation.id != 0, several },
				communicator_id(comm));
}

static struct creation creation_from_parent(struct nccl_process *process, const struct call *call)
{
	uint64_t kind = (uint64_t)call->function->tag;
	struct communicator *parent =
		communicator_at(&process->communicators, value_of(call, FIELD_PARENT_HANDLE));
	uint64_t number = communicator_number(parent, kind, 0, value_of(call, PRIVATE_SEQ));

	return creation_of_part(parent, number, kind, (int64_t)value_of(call, FIELD_COLOR),
				call->library->version);
}

static struct creation creation_in(struct nccl_state *state, struct nccl_process *process,
				   const struct call *call)
{
	const struct capture_info *info = capture_info(state->capture);
	const uint64_t moment[] = { hash_bytes(info->boot_id, strlen(info->boot_id)),
				    (uint64_t)call->thread->thread.tid, call->record->start };
	struct nccl_identity given = identity_in(call);
	int tag = call->function->tag;

	if (tag == TAG_SPLIT || tag == TAG_SHRINK)
		return creation_from_parent(process, call);
	/* Its old and new members are given nothing in common, so only NCCL's hash can name it. */
	if (tag == TAG_GROW)
		return (struct creation){ 0 };
	if (given.rank < 0 || given.rank >= given.size)
		given.size = 0;
	return (struct creation){ tag == TAG_CREATE ? value_of(call, UNIQUE_ID)
						    : hash_bytes(moment, sizeof(moment)),
				  given.rank, given.size };
}

static void create(struct nccl_state *state, struct nccl_process *process, const struct call *call)
{
	struct communicators *all = &process->communicators;
	struct creation creation = creation_in(state, process, call);
	uint64_t handle = value_of(call, FIELD_COMM_HANDLE), result;
	bool has_returned = call_get(call, FIELD_RET, &result);

	process->creates = true;
	creation.hash_readable = call->library->anchors[0] >= 0;
	if (handle)
		communicator_create(communicator_at(all, handle), &creation);
	else if (has_returned && (!result || result == RESULT_IN_PROGRESS) &&
		 (int64_t)value_of(call, FIELD_COLOR) >= 0)
		communicator_expect(all, &creation);
	/* A job that hangs while its ranks meet has no communicator yet. */
	else if (!has_returned && call->function->tag == TAG_CREATE)
		note_membership(state, call,
				(struct membership){ creation.rank, creation.size, true }, 0);
	if (call->function->tag != TAG_CREATE_ALL)
		return;
	while (++creation.rank < MIN(creation.size, MAX_HANDLES)) {
		if (call_get(call, HANDLE_OF(creation.rank), &handle))
			communicator_create(communicator_at(all, handle), &creation);
	}
}

static void describe(struct communicator *comm, struct call *call)
{
	int kind = call->function->tag == TAG_END ? TAG_COLLECTIVE : call->function->tag;
	const struct nccl_identity *identity = &comm->identity;
	uint64_t id = communicator_id(comm), before, number;

	put(call, FIELD_COMM, id, id);
	put(call, FIELD_COMM_RANK, (uint64_t)identity->rank, identity->size);
	put(call, FIELD_COMM_SIZE, (uint64_t)identity->size, identity->size);
	if (!call_get(call, call->function->tag == TAG_END ? PRIVATE_SEQ : FIELD_SEQ, &before))
		return;
	number = communicator_number(comm, (uint64_t)kind, value_of(call, FIELD_PEER), before);
	put(call, FIELD_SEQ, number, number);
}

static void measure(struct call *call)
{
	uint64_t count, type;

	if (call_get(call, FIELD_COUNT, &count) && call_get(call, FIELD_DTYPE, &type) &&
	    type < ARRAY_SIZE(type_sizes))
		put(call, FIELD_BYTES, count * type_sizes[type], true);
}

static bool nccl_call(void *context, struct call *call)
{
	struct nccl_state *state = context;
	const struct traced_process *traced = call->thread->process;
	int tag = call->function->tag;
	struct nccl_process *process;
	struct communicator *comm;
	uint64_t handle;
	bool seen_whole;

	if (call->table != &nccl_table)
		return true;
	measure(call);
	process = map_obtain_id(&state->processes, traced->image, sizeof(*process), NULL);
	if (tag >= TAG_CREATE && tag <= TAG_SHRINK)
		create(state, process, call);
	if (!call_get(call, FIELD_COMM_HANDLE, &handle))
		return true;

	comm = communicator_at(&process->communicators, handle);
	seen_whole = process->creates && traced->process.start_time >= state->since;
	if (handle)
		communicator_update(&process->communicators, comm, identity_in(call), seen_whole);
	introduce(state, process, comm, call);
	describe(comm, call);
	if ((comm->seen_created || seen_whole) && !process->paused)
		put(call, FIELD_SEQ_ORIGIN, FROM_CREATE, true);
	if (tag == TAG_END && !(call->event.flags & EVENT_OPEN))
		communicator_end(comm);
	return true;
}

static void nccl_paused(void *context, struct traced_process *traced, enum source_id source,
			int64_t time)
{
	struct nccl_state *state = context;
	struct nccl_process *process;

	if (source != SOURCE_NCCL)
		return;
	process = map_obtain_id(&state->processes, traced->image, sizeof(*process), NULL);
	process->paused = true;
}

static void forget_process(struct nccl_state *state, struct nccl_process *process)
{
	communicators_free(&process->communicators);
	map_remove(&state->processes, process);
}

static void nccl_process_ended(void *context, struct traced_process *traced, int64_t time)
{
	struct nccl_state *state = context;
	struct nccl_process *process = map_find_id(&state->processes, traced->image);

	if (process)
		forget_process(state, process);
}

static void nccl_free(void *context)
{
	struct nccl_state *state = context;
	struct nccl_process *process;

	map_for_each(process, &state->processes)
		forget_process(state, process);
}

static const struct module nccl_module = {
	.name = "nccl",
	.state_size = sizeof(struct nccl_state),
	.start = nccl_start,
	.free = nccl_free,
	.call = nccl_call,
	.paused = nccl_paused,
	.process_ended = nccl_process_ended,
};

const struct source nccl_source = {
	.name = "nccl",
	.by_default = true,
	.tables = { &nccl_table },
	.modules = { &nccl_module },
	.job_libraries = (const char *const[]){ "libnccl.so*", NULL },
	.on_gpu = true,
};
