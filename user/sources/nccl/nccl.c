/* NCCL's functions, and the module that gives each call its communicator and its number in it. */
#include "base/clock.h"
#include "capture/module.h"
#include "sources/nccl/layout.h"
#include "sources/registry.h"

enum nccl_tag {
	TAG_OTHER,
	TAG_COLLECTIVE,
	TAG_SEND,
	TAG_RECEIVE,
	TAG_CREATE,
	TAG_END,
};

enum {
	FROM_CREATE,
	FROM_ATTACH
};

#define LAST_SEQ PRIVATE_FIELD(0)

/* clang-format off */
static const struct enum_name results[] = {
	{ 0, "ncclSuccess" }, { 1, "ncclUnhandledCudaError" }, { 2, "ncclSystemError" },
	{ 3, "ncclInternalError" }, { 4, "ncclInvalidArgument" }, { 5, "ncclInvalidUsage" },
	{ 6, "ncclRemoteError" }, { 7, "ncclInProgress" }, { 0 },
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
#define NEW_COMM SKIP, OUT_FOLLOW(FIELD_COMM_HANDLE, 0), IDENTITY(OUT_MEMBER_AT, FIELD_COMM, VALUE_HEX, hash)
#define DATA     SIZE(FIELD_COUNT), ENUM(FIELD_DTYPE, types), COMPUTED(FIELD_BYTES, VALUE_UINT)
#define OP       ENUM(FIELD_OP, reductions)
#define ROOT     INT(FIELD_ROOT)
#define ORIGIN   CONSTANT_ENUM(FIELD_SEQ_ORIGIN, origins, FROM_ATTACH)

/* `at` is the position of the communicator among the parameters. */
#define COLLECTIVE(symbol, at, ...) \
	{ symbol, CATEGORY_COLLECTIVE, GROUP_WAIT, END_RETURN, \
	  { SKIP, SKIP, __VA_ARGS__, COMM, PTR(FIELD_STREAM), SEQUENCE(FIELD_SEQ, TAG_COLLECTIVE, at, 0), ORIGIN }, NULL, TAG_COLLECTIVE }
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
	LIFE("ncclCommInitRank",         TAG_CREATE, NEW_COMM, INT(FIELD_COMM_SIZE), SKIP_BLOCK(128), INT(FIELD_COMM_RANK)),
	LIFE("ncclCommInitRankConfig",   TAG_CREATE, NEW_COMM, INT(FIELD_COMM_SIZE), SKIP_BLOCK(128), INT(FIELD_COMM_RANK)),
	LIFE("ncclCommInitRankScalable", TAG_CREATE, NEW_COMM, INT(FIELD_COMM_SIZE), INT(FIELD_COMM_RANK)),
	LIFE("ncclCommInitAll",          TAG_CREATE, NEW_COMM, INT(FIELD_COMM_SIZE), CONSTANT(FIELD_COMM_RANK, 0)),
	LIFE("ncclCommSplit",            TAG_CREATE, PTR(FIELD_PARENT_HANDLE), INT(FIELD_COLOR), INT(FIELD_KEY), NEW_COMM, RANK_AND_SIZE(OUT_MEMBER_AT)),
	LIFE("ncclCommShrink",           TAG_CREATE, PTR(FIELD_PARENT_HANDLE), SKIP, INT(FIELD_EXCLUDED), NEW_COMM, RANK_AND_SIZE(OUT_MEMBER_AT)),
	LIFE("ncclCommFinalize",         TAG_OTHER,  COMM),
	LIFE("ncclCommRevoke",           TAG_OTHER,  COMM),
	/* Their own numbers say where the next communicator at this address starts. */
	LIFE("ncclCommAbort",            TAG_END,    COMM, SEQUENCE(LAST_SEQ, TAG_COLLECTIVE, 1, 0)),
	LIFE("ncclCommDestroy",          TAG_END,    COMM, SEQUENCE(LAST_SEQ, TAG_COLLECTIVE, 1, 0)),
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

/* The kernel counts calls for each address. These are the first and next of its present user. */
struct numbering {
	uint64_t first, next;
};

struct communicator {
	struct nccl_identity identity; /* a hash or a size of 0 is unknown */
	bool seen_created;
	struct map numberings; /* by tag and peer */
};

struct nccl_process {
	bool creates; /* it was seen to start making a communicator */
	bool paused;  /* some of its calls have gone uncounted */
	struct map communicators;
};

struct nccl_state {
	uint64_t since; /* a process that started after this has no past */
	struct map processes;
};

static int nccl_start(void *context, struct capture *capture, struct error *err)
{
	struct nccl_state *state = context;

	if (capture_options(capture)->scope != SCOPE_COMMAND)
		state->since = (uint64_t)clock_read(CLOCK_BOOTTIME);
	return 0;
}

static void reuse_address(struct communicator *comm)
{
	struct numbering *numbering;

	comm->identity = (struct nccl_identity){ 0 };
	comm->seen_created = false;
	map_for_each(numbering, &comm->numberings)
		numbering->first = numbering->next;
}

static void put(struct call *call, int field, uint64_t value, bool known)
{
	if (known)
		call_set(call, field, (union value){ .u = value });
	else
		call_unset(call, field);
}

/* A communicator that is still being built reads as zeros, and a wrong pointer as anything. */
static void identify(struct communicator *comm, struct call *call)
{
	struct nccl_identity *known = &comm->identity;
	uint64_t hash = 0, rank = 0, size = 0;

	call_get(call, FIELD_COMM, &hash);
	call_get(call, FIELD_COMM_RANK, &rank);
	call_get(call, FIELD_COMM_SIZE, &size);
	if (rank < size && size <= INT32_MAX) {
		if (hash && known->hash && hash != known->hash)
			reuse_address(comm);
		*known = (struct nccl_identity){ hash, (int32_t)rank, (int32_t)size };
	}
	put(call, FIELD_COMM, known->hash, known->hash);
	put(call, FIELD_COMM_RANK, (uint64_t)known->rank, known->size);
	put(call, FIELD_COMM_SIZE, (uint64_t)known->size, known->size);
}

static void number(struct communicator *comm, struct call *call)
{
	uint64_t key[2] = { call->function->tag == TAG_END ? TAG_COLLECTIVE : call->function->tag };
	struct numbering *numbering;
	uint64_t before;

	if (!call_get(call, FIELD_SEQ, &before) && !call_get(call, LAST_SEQ, &before))
		return;
	call_get(call, FIELD_PEER, &key[1]);
	numbering = map_obtain(&comm->numberings, key, sizeof(key), sizeof(*numbering), NULL);
	numbering->next = MAX(numbering->next, before + 1);
	put(call, FIELD_SEQ, before - numbering->first + 1, before >= numbering->first);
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
	process->creates |= tag == TAG_CREATE;
	if (!call_get(call, FIELD_COMM_HANDLE, &handle))
		return true;

	comm = map_obtain_id(&process->communicators, handle, sizeof(*comm), NULL);
	if (tag == TAG_CREATE) {
		reuse_address(comm);
		comm->seen_created = true;
	}
	identify(comm, call);
	number(comm, call);
	/* A non-blocking creation shows no handle, and ncclCommInitAll only its first. */
	seen_whole = comm->seen_created ||
		     (process->creates && traced->process.start_time >= state->since);
	if (seen_whole && !process->paused)
		put(call, FIELD_SEQ_ORIGIN, FROM_CREATE, true);
	if (tag == TAG_END && !(call->event.flags & EVENT_OPEN))
		reuse_address(comm);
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
	struct communicator *comm;

	map_for_each(comm, &process->communicators)
		map_clear(&comm->numberings);
	map_clear(&process->communicators);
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
