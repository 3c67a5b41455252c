#include "trace/schema.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

/* clang-format off */
#define FIELD_SPELLING(id, name) [id] = name, /* NOLINT(bugprone-macro-parentheses): a literal */
const char field_names[FIELD_IDS][24] = { SCHEMA_FIELDS(FIELD_SPELLING) };

const struct enum_name thread_activity_names[] = {
	{ THREAD_RUNNING, "running" }, { THREAD_BLOCKED, "blocked" }, { THREAD_STOPPED, "stopped" },
	{ THREAD_RUNNABLE, "runnable" }, { 0 },
};
static const struct enum_name gil_states[] = {
	{ GIL_RELEASED, "released" }, { GIL_HELD, "held" }, { GIL_AWAITED, "awaited" }, { 0 },
};
static const struct enum_name exception_roles[] = {
	{ EXCEPTION_UNCAUGHT, "uncaught" }, { EXCEPTION_IN_THREAD, "in_thread" },
	{ EXCEPTION_HANDLED, "handled" }, { EXCEPTION_CAUGHT, "caught" },
	{ EXCEPTION_TERMINATE, "terminate" }, { EXCEPTION_CAUSE, "cause" },
	{ EXCEPTION_CONTEXT, "context" }, { EXCEPTION_PASSED_ON, "passed_on" }, { 0 },
};
static const struct enum_name link_states[] = {
	{ LINK_DOWN, "down" }, { LINK_UP, "up" }, { LINK_GONE, "gone" }, { 0 },
};
/* By the letters of /proc. */
static const struct enum_name task_states[] = {
	{ 'R', "running" }, { 'S', "sleeping" }, { 'D', "uninterruptible" }, { 'T', "stopped" },
	{ 't', "stopped" }, { 'Z', "exited" }, { 0 },
};

#define INT(id)         FIELD(id, VALUE_INT)
#define UINT(id)        FIELD(id, VALUE_UINT)
#define HEX(id)         FIELD(id, VALUE_HEX)
#define BOOL(id)        FIELD(id, VALUE_BOOL)
#define TEXT(id)        FIELD(id, VALUE_TEXT)
#define ENUM(id, names) FIELD(id, VALUE_ENUM, names)
#define WITH(...)       EVENT_FIELDS(((const struct field[]){ __VA_ARGS__ }))

#define SIGNAL_FIELDS \
	INT(FIELD_SIGNAL), INT(FIELD_SENDER_PID), TEXT(FIELD_SENDER_COMM), \
	HEX(FIELD_FAULT_ADDRESS)
#define ON_GPU_FIELDS \
	INT(FIELD_DEVICE), UINT(FIELD_CONTEXT), UINT(FIELD_STREAM), UINT(FIELD_CORRELATION), \
	TEXT(FIELD_LAUNCH), INT(FIELD_LAUNCH_TID), INT(FIELD_SINCE_LAUNCH_NS), INT(FIELD_LAUNCH_NS), \
	TEXT(FIELD_MODEL)
#define KERNEL_FIELDS \
	TEXT(FIELD_NAME), ON_GPU_FIELDS, UINT(FIELD_GRID_X), UINT(FIELD_GRID_Y), UINT(FIELD_GRID_Z), \
	UINT(FIELD_BLOCK_X), UINT(FIELD_BLOCK_Y), UINT(FIELD_BLOCK_Z), UINT(FIELD_SHARED_BYTES), \
	UINT(FIELD_STATIC_SHARED_BYTES), UINT(FIELD_REGISTERS)
#define PORT_FIELDS \
	TEXT(FIELD_DEVICE), UINT(FIELD_TX_BYTES), UINT(FIELD_RX_BYTES), \
	UINT(FIELD_TX_PACKETS), UINT(FIELD_RX_PACKETS), UINT(FIELD_ERRORS), \
	UINT(FIELD_DROPS), UINT(FIELD_RETRANSMITS), UINT(FIELD_CONGESTION), \
	UINT(FIELD_XMIT_WAIT), UINT(FIELD_LINK_DOWNS), ENUM(FIELD_LINK, link_states), \
	UINT(FIELD_SPEED_MBPS), BOOL(FIELD_RESET), BOOL(FIELD_SATURATED)

/* Kind, name, source, category and fields. A new field goes at the end of its type. */
static struct event_type types[TYPE_IDS] = {
	[TYPE_ATTACH] = { KIND_PROCESS, "attach", "process", "" },
	[TYPE_FORK] = { KIND_PROCESS, "fork", "process", "", WITH(INT(FIELD_PARENT_PID)) },
	[TYPE_EXEC] = { KIND_PROCESS, "exec", "process", "", WITH(TEXT(FIELD_PATH)) },
	[TYPE_IDENTITY] = { KIND_PROCESS, "identity", "process", "" },
	[TYPE_SIGNAL] = { KIND_PROCESS, "signal", "process", "",
		WITH(SIGNAL_FIELDS, INT(FIELD_CODE)) },
	[TYPE_OOM_KILL] = { KIND_PROCESS, "oom_kill", "process", "", WITH(TEXT(FIELD_CGROUP)) },
	[TYPE_EXIT] = { KIND_PROCESS, "exit", "process", "",
		WITH(SIGNAL_FIELDS, INT(FIELD_EXIT_CODE), BOOL(FIELD_CORE_DUMPED),
		     BOOL(FIELD_OOM_KILLED)) },
	[TYPE_LIBRARY] = { KIND_PROCESS, "library", "process", "",
		WITH(TEXT(FIELD_SOURCE), TEXT(FIELD_PATH), TEXT(FIELD_VERSION),
		     TEXT(FIELD_BUILD_ID)) },
	[TYPE_EXCEPTION] = { KIND_PROCESS, "exception", "exception", "",
		WITH(TEXT(FIELD_TYPE), TEXT(FIELD_MESSAGE), ENUM(FIELD_ROLE, exception_roles)) },

	[TYPE_NVTX_RANGE] = { KIND_RANGE, "nvtx_range", "nvtx", "user",
		WITH(TEXT(FIELD_NAME), TEXT(FIELD_STYLE), BOOL(FIELD_ASYNC),
		     BOOL(FIELD_END_GUESSED)) },
	[TYPE_NVTX_MARK] = { KIND_RANGE, "nvtx_mark", "nvtx", "mark", WITH(TEXT(FIELD_NAME)) },
	[TYPE_NVTX_STEP] = { KIND_RANGE, "step", "nvtx", "step", WITH(INT(FIELD_STEP)) },
	[TYPE_TORCH_STEP] = { KIND_RANGE, "step", "torch", "step", WITH(INT(FIELD_STEP)) },
	[TYPE_LABEL] = { KIND_RANGE, "record_function", "torch", "user", WITH(TEXT(FIELD_NAME)) },
	[TYPE_DATALOADER] = { KIND_RANGE, "record_function", "torch", "dataloader",
		WITH(TEXT(FIELD_NAME)) },
	[TYPE_FORWARD] = { KIND_RANGE, "record_function", "torch", "forward",
		WITH(TEXT(FIELD_NAME)) },
	[TYPE_INFERRED_FORWARD] = { KIND_RANGE, "forward", "torch", "forward",
		WITH(BOOL(FIELD_INFERRED), BOOL(FIELD_ASYNC)) },
	[TYPE_BACKWARD] = { KIND_RANGE, "backward", "torch", "backward" },
	[TYPE_OPTIMIZER] = { KIND_RANGE, "record_function", "torch", "optimizer",
		WITH(TEXT(FIELD_NAME)) },
	[TYPE_GLOO_COLLECTIVE] = { KIND_RANGE, "collective", "torch", "collective",
		WITH(TEXT(FIELD_NAME), TEXT(FIELD_BACKEND), INT(FIELD_GROUP), INT(FIELD_NRANKS),
		     UINT(FIELD_SEQ), TEXT(FIELD_SEQ_ORIGIN), BOOL(FIELD_ASYNC), BOOL(FIELD_FAILED),
		     HEX(FIELD_COMM), INT(FIELD_COMM_RANK), INT(FIELD_COMM_SIZE),
		     TEXT(FIELD_PG_NAME), TEXT(FIELD_PG_DESC)) },
	[TYPE_WORK] = { KIND_RANGE, "work", "torch-nccl", "work",
		WITH(TEXT(FIELD_NAME), TEXT(FIELD_PG_NAME), TEXT(FIELD_PG_DESC), UINT(FIELD_SEQ),
		     BOOL(FIELD_P2P), HEX(FIELD_COMM), INT(FIELD_COMM_RANK), INT(FIELD_COMM_SIZE),
		     UINT(FIELD_COUNT), TEXT(FIELD_DTYPE), UINT(FIELD_BYTES), INT(FIELD_TIMEOUT_NS),
		     INT(FIELD_NOT_STARTED_NS), INT(FIELD_STARTED_NS), INT(FIELD_INCOMPLETE_NS),
		     INT(FIELD_COMPLETED_NS), BOOL(FIELD_TIMED_OUT), BOOL(FIELD_FAILED),
		     BOOL(FIELD_ASYNC)) },
	[TYPE_GLOO_WAIT] = { KIND_RANGE, "wait", "torch", "wait", WITH(TEXT(FIELD_NAME), BOOL(FIELD_P2P)) },
	[TYPE_MPI_WAIT] = { KIND_RANGE, "wait", "mpi", "wait", WITH(TEXT(FIELD_NAME), BOOL(FIELD_P2P)) },
	[TYPE_JAX_STEP] = { KIND_RANGE, "step", "jax", "step", WITH(INT(FIELD_STEP)) },
	[TYPE_GC] = { KIND_RANGE, "gc", "python", "gc", WITH(INT(FIELD_GENERATION)) },
	[TYPE_GIL_WAIT] = { KIND_RANGE, "gil_wait", "python-gil", "gil" },

	[TYPE_OPERATOR] = { KIND_RANGE, "operator", "operator", "operator", WITH(TEXT(FIELD_NAME)) },
	[TYPE_PYTHON_CALL] = { KIND_RANGE, "function", "operator", "python", WITH(TEXT(FIELD_NAME)) },
	[TYPE_GPU_KERNEL] = { KIND_RANGE, "kernel", "device", "kernel", WITH(KERNEL_FIELDS) },
	[TYPE_GPU_COLLECTIVE] = { KIND_RANGE, "kernel", "device", "communication",
		WITH(KERNEL_FIELDS, TEXT(FIELD_COLLECTIVE), UINT(FIELD_BYTES), TEXT(FIELD_PG_NAME),
		     INT(FIELD_COMM_SIZE), UINT(FIELD_SEQ)) },
	[TYPE_GPU_COPY] = { KIND_RANGE, "memcpy", "device", "copy",
		WITH(ON_GPU_FIELDS, UINT(FIELD_BYTES), TEXT(FIELD_DIRECTION), TEXT(FIELD_SRC_MEMORY),
		     TEXT(FIELD_DST_MEMORY)) },
	[TYPE_GPU_MEMSET] = { KIND_RANGE, "memset", "device", "memset",
		WITH(ON_GPU_FIELDS, UINT(FIELD_BYTES), TEXT(FIELD_DST_MEMORY)) },
	[TYPE_GPU_GRAPH] = { KIND_RANGE, "graph", "device", "graph", WITH(ON_GPU_FIELDS) },

	[TYPE_RUNNING] = { KIND_SCHED, "running", "sched", "", WITH(INT(FIELD_CPU)) },
	[TYPE_RUNNABLE] = { KIND_SCHED, "runnable", "sched", "",
		WITH(INT(FIELD_PREEMPTED_BY_PID), INT(FIELD_PREEMPTED_BY_TID),
		     TEXT(FIELD_PREEMPTED_BY_COMM), INT(FIELD_CPU)) },
	[TYPE_BLOCKED] = { KIND_SCHED, "blocked", "sched", "",
		WITH(INT(FIELD_WOKEN_BY_PID), INT(FIELD_WOKEN_BY_TID), TEXT(FIELD_WOKEN_BY_COMM),
		     BOOL(FIELD_UNINTERRUPTIBLE), BOOL(FIELD_IOWAIT)) },
	[TYPE_MAJOR_FAULT] = { KIND_COUNTER, "major_fault", "sched", "",
		WITH(HEX(FIELD_ADDRESS), TEXT(FIELD_PATH), BOOL(FIELD_SWAP)) },
	[TYPE_CPU_THROTTLED] = { KIND_COUNTER, "cpu_throttled", "sched", "",
		WITH(TEXT(FIELD_CGROUP), INT(FIELD_THROTTLED_NS), INT(FIELD_THROTTLED_PERIODS),
		     INT(FIELD_QUOTA_NS), INT(FIELD_PERIOD_NS)) },
	[TYPE_AFFINITY] = { KIND_COUNTER, "affinity", "sched", "",
		WITH(TEXT(FIELD_CPUS), TEXT(FIELD_PREVIOUS)) },
	[TYPE_SHORT_SYSCALLS] = { KIND_COUNTER, "short_syscalls", "syscall", "",
		WITH(TEXT(FIELD_SYSCALL), UINT(FIELD_CALLS), UINT(FIELD_ERRORS),
		     UINT(FIELD_TOTAL_NS), UINT(FIELD_BYTES)) },
	[TYPE_THREAD_TIME] = { KIND_COUNTER, "thread_time", "sched", "",
		WITH(UINT(FIELD_RUNNING_NS), UINT(FIELD_RUNNABLE_NS), UINT(FIELD_READ_BYTES),
		     UINT(FIELD_WRITTEN_BYTES)) },
	[TYPE_THREAD_USAGE] = { KIND_COUNTER, "thread_usage", "procfs", "",
		WITH(UINT(FIELD_RUNNING_NS), UINT(FIELD_RUNNABLE_NS),
		     ENUM(FIELD_STATE, task_states), TEXT(FIELD_WAITING_IN)) },
	[TYPE_PROCESS_USAGE] = { KIND_COUNTER, "process_usage", "procfs", "",
		WITH(UINT(FIELD_READ_BYTES), UINT(FIELD_WRITTEN_BYTES), UINT(FIELD_DISK_READ_BYTES),
		     UINT(FIELD_DISK_WRITTEN_BYTES), UINT(FIELD_MINOR_FAULTS),
		     UINT(FIELD_MAJOR_FAULTS), UINT(FIELD_RESIDENT_BYTES)) },
	[TYPE_FOOTPRINT] = { KIND_COUNTER, "footprint", "sched", "",
		WITH(UINT(FIELD_RESIDENT_BYTES), UINT(FIELD_ANONYMOUS_BYTES),
		     UINT(FIELD_AVAILABLE_BYTES), UINT(FIELD_LIMIT_BYTES), TEXT(FIELD_CGROUP),
		     UINT(FIELD_THREADS), UINT(FIELD_DESCRIPTORS), UINT(FIELD_DESCRIPTOR_LIMIT),
		     UINT(FIELD_MINOR_FAULTS), TEXT(FIELD_MOST_OPEN)) },
	[TYPE_RESOURCE_ERROR] = { KIND_PROCESS, "resource_error", "process", "",
		WITH(TEXT(FIELD_ERROR), TEXT(FIELD_SYSCALL), TEXT(FIELD_PATH), TEXT(FIELD_MOUNT),
		     TEXT(FIELD_FILE_SYSTEM), UINT(FIELD_LIMIT_BYTES), UINT(FIELD_AVAILABLE_BYTES),
		     UINT(FIELD_DESCRIPTOR_LIMIT), TEXT(FIELD_MOST_OPEN)) },

	[TYPE_STACK_DUMP] = { KIND_SAMPLE, "snapshot", "stack", "",
		WITH(ENUM(FIELD_STATE, thread_activity_names), TEXT(FIELD_SYSCALL),
		     BOOL(FIELD_UNINTERRUPTIBLE), TEXT(FIELD_REASON), ENUM(FIELD_GIL, gil_states),
		     TEXT(FIELD_PATH), TEXT(FIELD_PEER), TEXT(FIELD_LOCAL), INT(FIELD_HOLDER_PID),
		     INT(FIELD_HOLDER_TID), TEXT(FIELD_HOLDER_COMM), BOOL(FIELD_TIMED),
		     BOOL(FIELD_SHARED), TEXT(FIELD_MOUNT), TEXT(FIELD_FILE_SYSTEM),
		     TEXT(FIELD_LISTENING)) },
	[TYPE_CPU_SAMPLE] = { KIND_SAMPLE, "cpu", "stack", "", WITH(INT(FIELD_PERIOD_NS)) },
	[TYPE_WALL_SAMPLE] = { KIND_SAMPLE, "wall", "wall", "",
		WITH(INT(FIELD_PERIOD_NS), ENUM(FIELD_STATE, thread_activity_names),
		     TEXT(FIELD_SYSCALL), ENUM(FIELD_GIL, gil_states), BOOL(FIELD_REPEATS)) },

	[TYPE_RDMA_PORT] = { KIND_COUNTER, "rdma_port", "nic", "", WITH(PORT_FIELDS) },
	[TYPE_ETHERNET] = { KIND_COUNTER, "ethernet", "nic", "", WITH(PORT_FIELDS) },
	[TYPE_GPU] = { KIND_COUNTER, "gpu", "gpu", "",
		WITH(TEXT(FIELD_DEVICE), TEXT(FIELD_PCI), TEXT(FIELD_THROTTLE),
		     UINT(FIELD_UTILIZATION), UINT(FIELD_MEMORY_UTILIZATION),
		     UINT(FIELD_MEMORY_USED), UINT(FIELD_MEMORY_TOTAL), UINT(FIELD_SM_MHZ),
		     UINT(FIELD_MEMORY_MHZ), UINT(FIELD_POWER_MW), UINT(FIELD_POWER_LIMIT_MW),
		     UINT(FIELD_TEMPERATURE), UINT(FIELD_ECC_UNCORRECTED), BOOL(FIELD_REMAP_PENDING),
		     BOOL(FIELD_REMAP_FAILED), TEXT(FIELD_RECOVERY_ACTION)) },
	[TYPE_XID] = { KIND_COUNTER, "xid", "gpu", "",
		WITH(TEXT(FIELD_DEVICE), TEXT(FIELD_PCI), UINT(FIELD_XID), UINT(FIELD_PID),
		     TEXT(FIELD_MESSAGE)) },
	[TYPE_SXID] = { KIND_COUNTER, "sxid", "gpu", "",
		WITH(TEXT(FIELD_DEVICE), TEXT(FIELD_PCI), UINT(FIELD_SXID), BOOL(FIELD_FATAL),
		     TEXT(FIELD_MESSAGE)) },

	[TYPE_COVERAGE] = { KIND_COVERAGE, "coverage", "process", "",
		WITH(TEXT(FIELD_SOURCE), TEXT(FIELD_STATE), TEXT(FIELD_PATH), UINT(FIELD_FUNCTIONS),
		     TEXT(FIELD_DETAIL), TEXT(FIELD_GROUP)) },
	[TYPE_UNPROBED] = { KIND_GAP, "unprobed", "process", "",
		WITH(TEXT(FIELD_SOURCE), TEXT(FIELD_PATH), TEXT(FIELD_REASON)) },
	[TYPE_LOST] = { KIND_GAP, "lost", "process", "",
		WITH(TEXT(FIELD_SOURCE), UINT(FIELD_COUNT), TEXT(FIELD_REASON)) },
	[TYPE_LOST_ON_DISK] = { KIND_GAP, "lost", "disk", "",
		WITH(TEXT(FIELD_SOURCE), UINT(FIELD_COUNT)) },
	[TYPE_FILTERED] = { KIND_GAP, "filtered", "process", "",
		WITH(UINT(FIELD_COUNT), TEXT(FIELD_REASON)) },
	[TYPE_BUDGET] = { KIND_COUNTER, "budget", "process", "",
		WITH(TEXT(FIELD_SOURCE), TEXT(FIELD_GROUP), TEXT(FIELD_DECISION),
		     UINT(FIELD_CALLS_PER_S), BOOL(FIELD_ESTIMATED), UINT(FIELD_CALL_COST_NS)) },
	[TYPE_OVERHEAD] = { KIND_COUNTER, "overhead", "process", "",
		WITH(UINT(FIELD_CALLS), UINT(FIELD_ESTIMATED_NS)) },
};

#define GPU_WORK (CLASS_ENQUEUE | CLASS_COPY | CLASS_SYNC | CLASS_ALLOC | CLASS_FREE)
#define PHASES   (CLASS_DATALOADER | CLASS_FORWARD | CLASS_BACKWARD | CLASS_OPTIMIZER)

static const struct source_meaning {
	const char *name;
	uint64_t each;  /* the classes that all its events have */
	uint64_t shows; /* those that some of them have */
} sources[] = {
	{ "cuda-runtime", CLASS_CUDA,                GPU_WORK },
	{ "cuda-driver",  CLASS_CUDA | CLASS_DRIVER, GPU_WORK },
	{ "cuda-poll",    CLASS_CUDA,                CLASS_POLL },
	{ "cublas",       CLASS_ENQUEUE },
	{ "cudnn",        CLASS_ENQUEUE },
	{ "nccl",         CLASS_NCCL,  CLASS_COLLECTIVE | CLASS_P2P | CLASS_NCCL_GROUP | CLASS_COMM },
	{ "verbs",        CLASS_VERBS, CLASS_VERBS_STATUS },
	{ "verbs-poll",   CLASS_VERBS, CLASS_VERBS_STATUS },
	{ "nvtx",         CLASS_NVTX,  CLASS_STEP | CLASS_MARK },
	{ "torch",        0,           CLASS_STEP | CLASS_COLLECTIVE | CLASS_PEER_WAIT | PHASES },
	{ "torch-nccl",   0,           CLASS_WORK },
	{ "python",       0,           CLASS_GC },
	{ "syscall",      0,           CLASS_IO | CLASS_FILE },
	{ "sched",        0,           CLASS_SCHED },
	{ "nic",          CLASS_PORT,  CLASS_PORT },
	{ "procfs",       CLASS_USAGE, CLASS_USAGE },
	{ "process",      0,           CLASS_LIFE },
	{ "mpi",          0,           CLASS_PEER_WAIT },
	{ "jax",          0,           CLASS_STEP },
	{ "python-gil" }, { "gpu" }, { "stack" }, { "wall" }, { "exception" },
	{ "device",       CLASS_ON_GPU,   CLASS_ON_GPU },
	{ "operator",     CLASS_OPERATOR, CLASS_OPERATOR },
};

/* A type has the classes of every row of its kind whose category or name it has. */
static const struct meaning {
	enum event_kind kind;
	uint64_t classes;
	const char *category;
	const char *names[8];
} meanings[] = {
	{ KIND_CALL, CLASS_ENQUEUE | CLASS_KERNEL_LAUNCH, CATEGORY_LAUNCH },
	{ KIND_CALL, CLASS_ENQUEUE | CLASS_GRAPH_LAUNCH, .names = { "cudaGraphLaunch", "cuGraphLaunch" } },
	{ KIND_CALL, CLASS_ENQUEUE | CLASS_MEMSET, CATEGORY_MEMSET },
	{ KIND_CALL, CLASS_COPY,         CATEGORY_COPY },
	{ KIND_CALL, CLASS_SYNC,         CATEGORY_SYNC },
	{ KIND_CALL, CLASS_ALLOC,        CATEGORY_ALLOC },
	{ KIND_CALL, CLASS_FREE,         CATEGORY_FREE },
	{ KIND_CALL, CLASS_POLL,         CATEGORY_POLL },
	{ KIND_CALL, CLASS_SET_DEVICE,   .names = { "cudaSetDevice" } },
	{ KIND_CALL, CLASS_OUT_OF_MEMORY, .names = { OUT_OF_MEMORY_CALL } },
	{ KIND_CALL, CLASS_EVENT_RECORD, .names = { "cudaEventRecord", "cudaEventRecordWithFlags", "cuEventRecord", "cuEventRecordWithFlags" } },
	{ KIND_CALL, CLASS_EVENT_WAIT,   .names = { "cudaStreamWaitEvent", "cuStreamWaitEvent" } },
	{ KIND_CALL, CLASS_CAPTURE_BEGIN, .names = { "cudaStreamBeginCapture", "cuStreamBeginCapture", "cudaStreamBeginCaptureToGraph", "cuStreamBeginCaptureToGraph" } },
	{ KIND_CALL, CLASS_CAPTURE_END,  .names = { "cudaStreamEndCapture", "cuStreamEndCapture" } },
	{ KIND_CALL, CLASS_INSTANTIATE,  .names = { "cudaGraphInstantiate", "cudaGraphInstantiateWithFlags", "cudaGraphInstantiateWithParams", "cudaGraphExecUpdate" } },
	{ KIND_CALL, CLASS_INSTANTIATE,  .names = { "cuGraphInstantiate", "cuGraphInstantiateWithFlags", "cuGraphInstantiateWithParams", "cuGraphExecUpdate" } },
	/* In a runtime of unknown version, its stream has no known place. */
	{ KIND_CALL, CLASS_ASYNC,        .names = { "cudaMemcpyBatchAsync", "cudaMemcpy3DBatchAsync" } },
	{ KIND_CALL, CLASS_COLLECTIVE,   CATEGORY_COLLECTIVE },
	{ KIND_CALL, CLASS_SEND,         .names = { "ncclSend" } },
	{ KIND_CALL, CLASS_RECEIVE,      .names = { "ncclRecv" } },
	{ KIND_CALL, CLASS_NCCL_GROUP,   CATEGORY_GROUP },
	{ KIND_CALL, CLASS_GROUP_START,  .names = { "ncclGroupStart" } },
	{ KIND_CALL, CLASS_COMM,         CATEGORY_COMM },
	{ KIND_CALL, CLASS_COMM_END,     .names = { "ncclCommDestroy", "ncclCommFinalize" } },
	{ KIND_CALL, CLASS_COMM_ABORT,   .names = { "ncclCommAbort" } },
	{ KIND_CALL, CLASS_VERBS_STATUS, CATEGORY_ERROR },
	{ KIND_CALL, CLASS_VERBS_STATUS, CATEGORY_COMPLETION },

	{ KIND_SYSCALL, CLASS_IO,    CATEGORY_IO },
	{ KIND_SYSCALL, CLASS_FILE,  CATEGORY_FILE },
	{ KIND_SYSCALL, CLASS_READ,  .names = { "read", "pread64", "readv", "preadv", "preadv2", "getdents64" } },
	{ KIND_SYSCALL, CLASS_READ,  .names = { "recvfrom", "recvmsg" } },
	{ KIND_SYSCALL, CLASS_WRITE, .names = { "write", "pwrite64", "writev", "pwritev", "pwritev2" } },
	{ KIND_SYSCALL, CLASS_WRITE, .names = { "sendto", "sendmsg", "sendfile", "splice", "copy_file_range" } },
	{ KIND_SYSCALL, CLASS_SLEEP,  .names = { "nanosleep", "clock_nanosleep" } },
	{ KIND_SYSCALL, CLASS_CONNECT, .names = { "connect" } },
	{ KIND_SYSCALL, CLASS_LOCK,   .names = { "flock", "fcntl" } },
	{ KIND_SYSCALL, CLASS_SELECT, .names = { "poll", "ppoll", "select", "pselect6" } },

	{ KIND_RANGE, CLASS_LABEL,      "user" },
	{ KIND_RANGE, CLASS_PEER_WAIT,  "wait" },
	{ KIND_RANGE, CLASS_STEP,       "step" },
	{ KIND_RANGE, CLASS_MARK,       "mark" },
	{ KIND_RANGE, CLASS_DATALOADER, "dataloader" },
	{ KIND_RANGE, CLASS_FORWARD,    "forward" },
	{ KIND_RANGE, CLASS_BACKWARD,   "backward" },
	{ KIND_RANGE, CLASS_OPTIMIZER,  "optimizer" },
	{ KIND_RANGE, CLASS_COLLECTIVE, CATEGORY_COLLECTIVE },
	{ KIND_RANGE, CLASS_WORK,       "work" },
	{ KIND_RANGE, CLASS_GC,         "gc" },
	{ KIND_RANGE, CLASS_GPU_KERNEL, .names = { "kernel" } },
	{ KIND_RANGE, CLASS_GPU_TRANSFER, .names = { "memcpy", "memset" } },

	{ KIND_SCHED,   CLASS_SCHED, "" },
	{ KIND_PROCESS, CLASS_LIFE,  "" },
	{ KIND_GAP,     CLASS_LOST,  .names = { "lost" } },
};

/* The first row that fits. The runtime and the driver share their numbers. */
static const struct {
	uint64_t classes;
	int64_t first, last;
	enum result_class meaning;
} results[] = {
	{ CLASS_CUDA,   2,   2, RESULT_NO_MEMORY },
	{ CLASS_CUDA,   4,   4, RESULT_HARMLESS }, /* the runtime is unloading */
	{ CLASS_CUDA, 600, 600, RESULT_HARMLESS }, /* not ready */
	{ CLASS_CUDA, 704, 705, RESULT_HARMLESS }, /* peer access is already enabled, or is not */
	{ CLASS_CUDA, 708, 708, RESULT_HARMLESS }, /* the primary context is already active */
	{ CLASS_CUDA, 712, 713, RESULT_HARMLESS }, /* the memory is already registered, or is not */
	{ CLASS_CUDA, 800, 801, RESULT_REFUSED },
	{ CLASS_CUDA,  34,  35, RESULT_NO_GPU },   /* the driver is a stub, too old or missing */
	{ CLASS_CUDA, 100, 100, RESULT_NO_GPU },
	{ CLASS_CUDA, 214, 214, RESULT_HARDWARE }, /* an uncorrectable ECC error */
	{ CLASS_CUDA, 220, 220, RESULT_HARDWARE }, /* the same on NVLink */
	{ CLASS_CUDA, 226, 226, RESULT_STICKY },   /* a bad access to a peer, or a hardware error */
	{ CLASS_CUDA, 700, 700, RESULT_STICKY },   /* an illegal address */
	{ CLASS_CUDA, 702, 702, RESULT_STICKY },   /* a kernel timed out */
	{ CLASS_CUDA, 710, 710, RESULT_STICKY },   /* an assertion failed */
	{ CLASS_CUDA, 714, 719, RESULT_STICKY },   /* other exceptions of a kernel */
	{ CLASS_CUDA, 700, 799, RESULT_FAULT },
	{ CLASS_NCCL,   7,   7, RESULT_HARMLESS }, /* in progress */
	{ CLASS_NCCL,   6,   6, RESULT_REMOTE },
	{ CLASS_NCCL,   8,   8, RESULT_REMOTE },   /* a time-out */
};
/* clang-format on */

static const struct source_meaning *find_source(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		if (strcmp(name, sources[i].name) == 0)
			return &sources[i];
	}
	return NULL;
}

uint32_t sources_called(const char *name)
{
	const struct source_meaning *known = find_source(name);

	return known ? 1U << (known - sources) : ALL_SOURCES;
}

uint32_t sources_listed(const char *list)
{
	char *copy = xstrdup(list), *rest = copy, *name;
	uint32_t listed = 0;

	while ((name = list_next(&rest)))
		listed |= find_source(name) ? sources_called(name) : 0;
	free(copy);
	return listed;
}

uint32_t sources_showing(uint64_t classes)
{
	uint32_t showing = 0;

	for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
		showing |= sources[i].shows & classes ? 1U << i : 0;
	return showing;
}

static bool fits(const struct meaning *meaning, const struct event_type *type)
{
	if (meaning->kind != type->kind)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(meaning->names) && meaning->names[i]; i++) {
		if (strcmp(meaning->names[i], type->name) == 0)
			return true;
	}
	return meaning->category && strcmp(meaning->category, type->category) == 0;
}

static uint64_t meaning_of(const struct event_type *type)
{
	uint64_t classes = 0;

	for (size_t i = 0; i < ARRAY_SIZE(meanings); i++)
		classes |= fits(&meanings[i], type) ? meanings[i].classes : 0;
	return classes;
}

uint64_t syscall_classes(const char *name)
{
	return meaning_of(&(struct event_type){ KIND_SYSCALL, name, .category = "" });
}

static enum type_id identify(const struct event_type *type)
{
	for (enum type_id id = TYPE_OTHER + 1; id < TYPE_IDS; id++) {
		if (types[id].kind == type->kind && strcmp(types[id].name, type->name) == 0 &&
		    strcmp(types[id].source, type->source) == 0 &&
		    strcmp(types[id].category, type->category) == 0)
			return id;
	}
	return TYPE_OTHER;
}

void event_type_bind(struct event_type *type)
{
	const struct source_meaning *source = find_source(type->source);

	memset(type->places, 0, sizeof(type->places));
	for (enum field_id id = FIELD_NONE + 1; id < FIELD_IDS; id++) {
		for (uint32_t i = 0; i < type->field_count && !type->places[id]; i++) {
			if (strcmp(type->fields[i].name, field_names[id]) == 0)
				type->places[id] = (uint8_t)(i + 1);
		}
	}
	type->id = identify(type);
	type->source_bit = source ? 1U << (source - sources) : 0;
	type->classes = (source ? source->each : 0) | meaning_of(type);
	/* One source has the polls of both libraries, which only NVIDIA's prefix tells apart. */
	if (type_is(type, CLASS_CUDA) && type_is(type, CLASS_POLL) &&
	    strncmp(type->name, "cuda", 4) != 0)
		type->classes |= CLASS_DRIVER;
	if (type_is(type, CLASS_CUDA) && type->places[FIELD_STREAM] && !type_is(type, CLASS_SYNC))
		type->classes |= CLASS_ASYNC;
}

/* Before main(), so that no thread ever sees them change. */
__attribute__((constructor)) static void bind_types(void)
{
	for (enum type_id id = TYPE_OTHER + 1; id < TYPE_IDS; id++)
		event_type_bind(&types[id]);
}

const struct event_type *schema_type(enum type_id id)
{
	return &types[id];
}

enum result_class result_class_of(const struct event_type *type, int64_t result)
{
	for (size_t i = 0; result && i < ARRAY_SIZE(results); i++) {
		if (type_is(type, results[i].classes) && result >= results[i].first &&
		    result <= results[i].last)
			return results[i].meaning;
	}
	return result ? RESULT_FAILED : RESULT_SUCCESS;
}

const char *event_kind_name(enum event_kind kind)
{
	static const char *const names[KIND_COUNT] = {
		"call",	   "syscall", "range", "sched",	   "process",
		"counter", "sample",  "gap",   "coverage",
	};

	return kind < KIND_COUNT ? names[kind] : "unknown";
}

const char *enum_name_of(const struct enum_name *names, int64_t value)
{
	for (; names && names->name; names++) {
		if (names->value == value)
			return names->name;
	}
	return NULL;
}
