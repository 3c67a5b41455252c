/*
 * What events there are and what they mean: every field, type, category and class, declared once
 * for writers and readers. docs/events.md describes the same for users.
 *
 * A trace spells all of this out as text, so the numbers here are in no file, except where that is
 * said. The text is, and may never change. Everything is constant, and safe on any thread.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Two fields are special. FIELD_RET is the result of a call. FIELD_NAME replaces the type's name,
 * for events that the traced program names itself.
 */
/* clang-format off */
#define SCHEMA_FIELDS(X) \
	/* Any event */ \
	X(FIELD_RET, "ret") X(FIELD_NAME, "name") X(FIELD_SOURCE, "source") \
	X(FIELD_PATH, "path") X(FIELD_BYTES, "bytes") X(FIELD_COUNT, "count") \
	X(FIELD_DEVICE, "device") X(FIELD_STATE, "state") X(FIELD_REASON, "reason") \
	X(FIELD_DETAIL, "detail") \
	/* CUDA, cuBLAS and cuDNN */ \
	X(FIELD_KERNEL, "kernel") X(FIELD_KERNEL_FROM_CALLER, "kernel_from_caller") \
	X(FIELD_FUNCTION, "function") X(FIELD_SYMBOL, "symbol") X(FIELD_MODULE, "module") \
	X(FIELD_GRID_X, "grid_x") X(FIELD_GRID_Y, "grid_y") X(FIELD_GRID_Z, "grid_z") \
	X(FIELD_BLOCK_X, "block_x") X(FIELD_BLOCK_Y, "block_y") X(FIELD_BLOCK_Z, "block_z") \
	X(FIELD_SHARED_BYTES, "shared_bytes") X(FIELD_STREAM, "stream") X(FIELD_EVENT, "event") \
	X(FIELD_CONTEXT, "context") X(FIELD_GRAPH, "graph") X(FIELD_TEMPLATE, "template") \
	X(FIELD_PRIORITY, "priority") X(FIELD_FLAGS, "flags") X(FIELD_ATTRIBUTE, "attribute") \
	X(FIELD_PTR, "ptr") X(FIELD_HANDLE, "handle") X(FIELD_POOL, "pool") \
	X(FIELD_MEMORY, "memory") X(FIELD_VALUE, "value") X(FIELD_DST, "dst") \
	X(FIELD_SRC, "src") X(FIELD_DST_DEVICE, "dst_device") X(FIELD_SRC_DEVICE, "src_device") \
	X(FIELD_DIRECTION, "direction") X(FIELD_FREE_BYTES, "free_bytes") \
	X(FIELD_NUMBER, "number") X(FIELD_PEER, "peer") \
	X(FIELD_WORKSPACE_BYTES, "workspace_bytes") X(FIELD_TRANSA, "transa") \
	X(FIELD_TRANSB, "transb") X(FIELD_M, "m") X(FIELD_N, "n") X(FIELD_K, "k") \
	X(FIELD_A_TYPE, "a_type") X(FIELD_B_TYPE, "b_type") X(FIELD_C_TYPE, "c_type") \
	X(FIELD_BATCH, "batch") X(FIELD_ALGO, "algo") X(FIELD_PLAN, "plan") \
	X(FIELD_ALLOCATED_BYTES, "allocated_bytes") X(FIELD_RESERVED_BYTES, "reserved_bytes") \
	X(FIELD_DEVICE_TYPE, "device_type") \
	/* Work on the GPU */ \
	X(FIELD_CORRELATION, "correlation") X(FIELD_LAUNCH, "launch") \
	X(FIELD_LAUNCH_TID, "launch_tid") X(FIELD_SINCE_LAUNCH_NS, "since_launch_ns") \
	X(FIELD_LAUNCH_NS, "launch_ns") X(FIELD_REGISTERS, "registers") \
	X(FIELD_STATIC_SHARED_BYTES, "static_shared_bytes") X(FIELD_COLLECTIVE, "collective") \
	X(FIELD_SRC_MEMORY, "src_memory") X(FIELD_DST_MEMORY, "dst_memory") \
	X(FIELD_MODEL, "model") \
	/* Collectives */ \
	X(FIELD_COMM, "comm") X(FIELD_COMM_HANDLE, "comm_handle") \
	X(FIELD_COMM_RANK, "comm_rank") X(FIELD_COMM_SIZE, "comm_size") \
	X(FIELD_PARENT_HANDLE, "parent_handle") X(FIELD_COLOR, "color") X(FIELD_KEY, "key") \
	X(FIELD_EXCLUDED, "excluded") X(FIELD_DTYPE, "dtype") X(FIELD_OP, "op") \
	X(FIELD_ROOT, "root") X(FIELD_SEQ, "seq") X(FIELD_SEQ_ORIGIN, "seq_origin") \
	X(FIELD_BACKEND, "backend") X(FIELD_GROUP, "group") X(FIELD_NRANKS, "nranks") \
	X(FIELD_FAILED, "failed") X(FIELD_PG_NAME, "pg_name") X(FIELD_PG_DESC, "pg_desc") \
	X(FIELD_TIMEOUT_NS, "timeout_ns") X(FIELD_TIMED_OUT, "timed_out") \
	X(FIELD_NOT_STARTED_NS, "not_started_ns") X(FIELD_STARTED_NS, "started_ns") \
	X(FIELD_INCOMPLETE_NS, "incomplete_ns") X(FIELD_COMPLETED_NS, "completed_ns") \
	X(FIELD_P2P, "p2p") \
	/* Verbs */ \
	X(FIELD_QP, "qp") X(FIELD_QPN, "qpn") X(FIELD_QP_TYPE, "qp_type") X(FIELD_CQ, "cq") \
	X(FIELD_SRQ, "srq") X(FIELD_MR, "mr") X(FIELD_ACCESS, "access") \
	X(FIELD_ENTRIES, "entries") X(FIELD_REMOTE_QPN, "remote_qpn") \
	X(FIELD_REMOTE_LID, "remote_lid") X(FIELD_REMOTE_GID, "remote_gid") \
	X(FIELD_PORT, "port") X(FIELD_FATAL, "fatal") X(FIELD_OPCODE, "opcode") \
	X(FIELD_WR_ID, "wr_id") X(FIELD_INTERFACE, "interface") X(FIELD_STATUS, "status") \
	X(FIELD_ID, "id") X(FIELD_LOCAL, "local") X(FIELD_REMOTE, "remote") \
	/* Ranges and samples */ \
	X(FIELD_STEP, "step") X(FIELD_STYLE, "style") X(FIELD_DOMAIN, "domain") \
	X(FIELD_ASYNC, "async") X(FIELD_END_GUESSED, "end_guessed") \
	X(FIELD_INFERRED, "inferred") X(FIELD_GENERATION, "generation") \
	X(FIELD_PERIOD_NS, "period_ns") X(FIELD_GIL, "gil") X(FIELD_REPEATS, "repeats") \
	X(FIELD_HOLDER_PID, "holder_pid") X(FIELD_HOLDER_TID, "holder_tid") \
	X(FIELD_HOLDER_COMM, "holder_comm") X(FIELD_TIMED, "timed") X(FIELD_SHARED, "shared") \
	X(FIELD_LISTENING, "listening") \
	/* System calls and the scheduler */ \
	X(FIELD_FD, "fd") X(FIELD_REQUEST, "request") X(FIELD_ADDRESS, "address") \
	X(FIELD_SYSCALL, "syscall") X(FIELD_CALLS, "calls") X(FIELD_ERRORS, "errors") \
	X(FIELD_TOTAL_NS, "total_ns") X(FIELD_CPU, "cpu") \
	X(FIELD_PREEMPTED_BY_PID, "preempted_by_pid") \
	X(FIELD_PREEMPTED_BY_TID, "preempted_by_tid") \
	X(FIELD_PREEMPTED_BY_COMM, "preempted_by_comm") X(FIELD_WOKEN_BY_PID, "woken_by_pid") \
	X(FIELD_WOKEN_BY_TID, "woken_by_tid") X(FIELD_WOKEN_BY_COMM, "woken_by_comm") \
	X(FIELD_UNINTERRUPTIBLE, "uninterruptible") X(FIELD_IOWAIT, "iowait") \
	X(FIELD_SWAP, "swap") X(FIELD_CGROUP, "cgroup") X(FIELD_THROTTLED_NS, "throttled_ns") \
	X(FIELD_THROTTLED_PERIODS, "throttled_periods") X(FIELD_QUOTA_NS, "quota_ns") \
	X(FIELD_CPUS, "cpus") X(FIELD_PREVIOUS, "previous") \
	/* Usage, from /proc */ \
	X(FIELD_READY, "ready") \
	X(FIELD_RUNNING_NS, "running_ns") X(FIELD_RUNNABLE_NS, "runnable_ns") \
	X(FIELD_WAITING_IN, "waiting_in") X(FIELD_READ_BYTES, "read_bytes") \
	X(FIELD_WRITTEN_BYTES, "written_bytes") X(FIELD_DISK_READ_BYTES, "disk_read_bytes") \
	X(FIELD_DISK_WRITTEN_BYTES, "disk_written_bytes") X(FIELD_MINOR_FAULTS, "minor_faults") \
	X(FIELD_MAJOR_FAULTS, "major_faults") X(FIELD_RESIDENT_BYTES, "resident_bytes") \
	X(FIELD_ANONYMOUS_BYTES, "anonymous_bytes") X(FIELD_AVAILABLE_BYTES, "available_bytes") \
	X(FIELD_LIMIT_BYTES, "limit_bytes") X(FIELD_THREADS, "threads") \
	X(FIELD_DESCRIPTORS, "descriptors") X(FIELD_DESCRIPTOR_LIMIT, "descriptor_limit") \
	X(FIELD_MOST_OPEN, "most_open") X(FIELD_ERROR, "error") X(FIELD_MOUNT, "mount") \
	X(FIELD_FILE_SYSTEM, "file_system") \
	/* Processes */ \
	X(FIELD_PARENT_PID, "parent_pid") X(FIELD_SIGNAL, "signal") X(FIELD_CODE, "code") \
	X(FIELD_SENDER_PID, "sender_pid") X(FIELD_SENDER_COMM, "sender_comm") \
	X(FIELD_FAULT_ADDRESS, "fault_address") X(FIELD_EXIT_CODE, "exit_code") \
	X(FIELD_CORE_DUMPED, "core_dumped") X(FIELD_OOM_KILLED, "oom_killed") \
	X(FIELD_VERSION, "version") X(FIELD_BUILD_ID, "build_id") X(FIELD_TYPE, "type") \
	X(FIELD_ROLE, "role") \
	/* Ports and GPUs */ \
	X(FIELD_TX_BYTES, "tx_bytes") X(FIELD_RX_BYTES, "rx_bytes") \
	X(FIELD_TX_PACKETS, "tx_packets") X(FIELD_RX_PACKETS, "rx_packets") \
	X(FIELD_DROPS, "drops") X(FIELD_RETRANSMITS, "retransmits") \
	X(FIELD_CONGESTION, "congestion") X(FIELD_XMIT_WAIT, "xmit_wait") \
	X(FIELD_LINK_DOWNS, "link_downs") X(FIELD_LINK, "link") \
	X(FIELD_SPEED_MBPS, "speed_mbps") X(FIELD_RESET, "reset") \
	X(FIELD_SATURATED, "saturated") X(FIELD_PCI, "pci") X(FIELD_THROTTLE, "throttle") \
	X(FIELD_UTILIZATION, "utilization") X(FIELD_MEMORY_UTILIZATION, "memory_utilization") \
	X(FIELD_MEMORY_USED, "memory_used") X(FIELD_MEMORY_TOTAL, "memory_total") \
	X(FIELD_SM_MHZ, "sm_mhz") X(FIELD_MEMORY_MHZ, "memory_mhz") \
	X(FIELD_POWER_MW, "power_mw") X(FIELD_POWER_LIMIT_MW, "power_limit_mw") \
	X(FIELD_TEMPERATURE, "temperature") X(FIELD_XID, "xid") X(FIELD_PID, "pid") \
	X(FIELD_MESSAGE, "message") X(FIELD_ECC_UNCORRECTED, "ecc_uncorrected") \
	X(FIELD_REMAP_PENDING, "remap_pending") X(FIELD_REMAP_FAILED, "remap_failed") \
	X(FIELD_RECOVERY_ACTION, "recovery_action") X(FIELD_SXID, "sxid") \
	/* Coverage and the budget */ \
	X(FIELD_FUNCTIONS, "functions") X(FIELD_DECISION, "decision") \
	X(FIELD_CALLS_PER_S, "calls_per_s") X(FIELD_ESTIMATED, "estimated") \
	X(FIELD_CALL_COST_NS, "call_cost_ns") X(FIELD_ESTIMATED_NS, "estimated_ns")

enum field_id {
#define FIELD_ID(id, name) id,
	FIELD_NONE, SCHEMA_FIELDS(FIELD_ID) FIELD_IDS
#undef FIELD_ID
};
/* clang-format on */

/* The types that are not calls. A call's type is made from its row in a source's table. */
enum type_id {
	TYPE_OTHER,
	/* Processes */
	TYPE_ATTACH,
	TYPE_FORK,
	TYPE_EXEC,
	TYPE_IDENTITY, /* its rank, job or role has been revised */
	TYPE_SIGNAL,
	TYPE_OOM_KILL,
	TYPE_EXIT,
	TYPE_LIBRARY,
	TYPE_EXCEPTION,
	/* Ranges */
	TYPE_NVTX_RANGE,
	TYPE_NVTX_MARK,
	TYPE_NVTX_STEP,
	TYPE_TORCH_STEP,
	TYPE_LABEL,
	TYPE_DATALOADER,
	TYPE_FORWARD,
	TYPE_INFERRED_FORWARD,
	TYPE_BACKWARD,
	TYPE_OPTIMIZER,
	TYPE_GLOO_COLLECTIVE,
	TYPE_WORK,	/* a collective, a send or a receive on the GPU, as PyTorch follows it */
	TYPE_GLOO_WAIT, /* for a send or a receive */
	TYPE_MPI_WAIT,
	TYPE_JAX_STEP,
	TYPE_GC,
	TYPE_GIL_WAIT,
	/* Ranges that only an imported file has */
	TYPE_OPERATOR,
	TYPE_PYTHON_CALL,
	TYPE_GPU_KERNEL,
	TYPE_GPU_COLLECTIVE, /* a kernel of NCCL's */
	TYPE_GPU_COPY,
	TYPE_GPU_MEMSET,
	TYPE_GPU_GRAPH, /* one that was timed as a whole, without its kernels */
	/* The scheduler and the kernel's counts */
	TYPE_RUNNING,
	TYPE_RUNNABLE,
	TYPE_BLOCKED,
	TYPE_MAJOR_FAULT,
	TYPE_CPU_THROTTLED,
	TYPE_AFFINITY,
	TYPE_SHORT_SYSCALLS,
	TYPE_THREAD_TIME, /* in a light trace, the time of a thread that no event covers */
	TYPE_THREAD_USAGE,
	TYPE_PROCESS_USAGE,
	TYPE_FOOTPRINT,
	TYPE_RESOURCE_ERROR, /* a file system, or a limit on descriptors, failed a process */
	/* Stacks */
	TYPE_STACK_DUMP, /* "snapshot" in a trace; in the code that word is the command's */
	TYPE_CPU_SAMPLE,
	TYPE_WALL_SAMPLE,
	/* Hardware */
	TYPE_RDMA_PORT,
	TYPE_ETHERNET,
	TYPE_GPU,
	TYPE_XID,
	TYPE_SXID, /* an error of an NVSwitch */
	/* What was and was not seen */
	TYPE_COVERAGE,
	TYPE_UNPROBED,
	TYPE_LOST,
	TYPE_LOST_ON_DISK,
	TYPE_FILTERED,
	TYPE_BUDGET,
	TYPE_OVERHEAD,
	TYPE_IDS,
};

/* What an event means. A type has any number of these, which schema.c gives it. */
#define CLASS(bit) (UINT64_C(1) << (bit))
#define CLASS_CUDA CLASS(0) /* a call of the runtime or the driver */
#define CLASS_DRIVER CLASS(1)
#define CLASS_NCCL CLASS(2)
#define CLASS_VERBS CLASS(3)
#define CLASS_NVTX CLASS(4)
#define CLASS_ENQUEUE CLASS(5) /* gives the GPU work other than a copy or a collective */
#define CLASS_KERNEL_LAUNCH CLASS(6)
#define CLASS_GRAPH_LAUNCH CLASS(7)
#define CLASS_MEMSET CLASS(8)
#define CLASS_COPY CLASS(9)
#define CLASS_SYNC CLASS(10)
#define CLASS_ALLOC CLASS(11)
#define CLASS_FREE CLASS(12)
#define CLASS_ASYNC CLASS(13) /* a CUDA call that is queued on a stream, and need not block */
#define CLASS_POLL CLASS(14)
#define CLASS_COLLECTIVE CLASS(15) /* NCCL's is its enqueue; gloo's lasts until it completes */
#define CLASS_SEND CLASS(16)
#define CLASS_RECEIVE CLASS(17)
#define CLASS_NCCL_GROUP CLASS(18)
#define CLASS_COMM CLASS(19) /* makes or ends a communicator */
#define CLASS_COMM_END CLASS(20)
#define CLASS_COMM_ABORT CLASS(21)
#define CLASS_VERBS_STATUS CLASS(22) /* a completion or an asynchronous event */
#define CLASS_STEP CLASS(23)
#define CLASS_MARK CLASS(24)
#define CLASS_DATALOADER CLASS(25)
#define CLASS_FORWARD CLASS(26)
#define CLASS_BACKWARD CLASS(27)
#define CLASS_OPTIMIZER CLASS(28)
#define CLASS_GC CLASS(29)
#define CLASS_IO CLASS(30) /* a system call that moves bytes */
#define CLASS_READ CLASS(31)
#define CLASS_WRITE CLASS(32)
#define CLASS_FILE CLASS(33) /* any other system call on a path or a descriptor */
#define CLASS_SCHED CLASS(34)
#define CLASS_PORT CLASS(35)
#define CLASS_USAGE CLASS(36)
#define CLASS_LOST CLASS(37)
#define CLASS_WORK CLASS(38)
#define CLASS_GROUP_START CLASS(39)
#define CLASS_CAPTURE_BEGIN CLASS(40) /* of a CUDA graph */
#define CLASS_CAPTURE_END CLASS(41)
#define CLASS_INSTANTIATE CLASS(42) /* gives FIELD_GRAPH the contents of FIELD_TEMPLATE */
#define CLASS_EVENT_RECORD CLASS(43)
#define CLASS_EVENT_WAIT CLASS(44) /* of a stream */
#define CLASS_PEER_WAIT CLASS(45)  /* the thread waits for another rank, spinning or asleep */
#define CLASS_SLEEP CLASS(46)
#define CLASS_SELECT CLASS(47) /* a system call that waits for any of several descriptors */
#define CLASS_LIFE CLASS(48)   /* of a process */
#define CLASS_SET_DEVICE CLASS(49)
#define CLASS_OUT_OF_MEMORY CLASS(50) /* PyTorch's allocator gives up */
#define CLASS_LABEL CLASS(51)	      /* a range that the program names */
#define CLASS_CONNECT CLASS(52)
#define CLASS_LOCK CLASS(53) /* a system call that can lock a file */
/*
 * It ran on a GPU, and not on its thread, which is its process's main one. The call that launched
 * it began FIELD_SINCE_LAUNCH_NS before it did, and took FIELD_LAUNCH_NS.
 */
#define CLASS_ON_GPU CLASS(54)
#define CLASS_GPU_KERNEL CLASS(55)   /* NCCL's too */
#define CLASS_GPU_TRANSFER CLASS(56) /* a copy or a memset */
#define CLASS_OPERATOR CLASS(57)     /* of PyTorch, or a call of a Python function */

#define CLASS_LAUNCH (CLASS_KERNEL_LAUNCH | CLASS_GRAPH_LAUNCH)
#define CLASS_P2P (CLASS_SEND | CLASS_RECEIVE)

/* The categories of calls and system calls. */
#define CATEGORY_LAUNCH "launch"
#define CATEGORY_GRAPH "graph"
#define CATEGORY_COPY "copy"
#define CATEGORY_MEMSET "memset"
#define CATEGORY_ALLOC "alloc"
#define CATEGORY_FREE "free"
#define CATEGORY_MEMORY "memory"
#define CATEGORY_SYNC "sync"
#define CATEGORY_STREAM "stream"
#define CATEGORY_EVENT "event"
#define CATEGORY_CONTEXT "context"
#define CATEGORY_MODULE "module"
#define CATEGORY_INIT "init"
#define CATEGORY_PROFILER "profiler"
#define CATEGORY_POLL "poll"
#define CATEGORY_GEMM "gemm"
#define CATEGORY_CONVOLUTION "convolution"
#define CATEGORY_EXECUTE "execute"
#define CATEGORY_COLLECTIVE "collective"
#define CATEGORY_P2P "p2p"
#define CATEGORY_GROUP "group"
#define CATEGORY_COMM "comm"
#define CATEGORY_DEVICE "device"
#define CATEGORY_MR "mr"
#define CATEGORY_QUEUE "queue"
#define CATEGORY_CONNECT "connect"
#define CATEGORY_ERROR "error"
#define CATEGORY_POST "post"
#define CATEGORY_COMPLETION "completion"
#define CATEGORY_KERNEL "kernel"
#define CATEGORY_IO "io"
#define CATEGORY_FILE "file"

/* The texts, in fields and attributes, that readers act on. */
#define STATE_LIVE "live" /* of TYPE_COVERAGE */
#define STATE_ENTRY_ONLY "entry_only"
#define STATE_PAUSED "paused"
#define STATE_LEFT_OUT "left_out" /* these two come of --light and --brief */
#define STATE_BRIEF "brief"
#define STATE_STRIPPED "stripped"
#define STATE_FAILED "failed"
#define STATE_ABSENT "absent"
#define STATE_SAMPLED "sampled"
#define STATE_CUT "cut"	   /* an imported file ends early */
#define REASON_FORK "fork" /* of TYPE_UNPROBED */
#define REASON_EXEC "exec"
#define REASON_MMAP "mmap"
#define REASON_REWRITTEN "rewritten"
#define REASON_STALLED "stalled"
#define REASON_UNREADABLE "unreadable"
#define REASON_UNEXAMINED "unexamined"
#define REASON_SKIPPED "skipped"    /* of TYPE_LOST */
#define SOURCE_OF_GPU_WORK "device" /* of TYPE_COVERAGE, at the end of an imported file */
#define GROUP_NAME_HOT "hot"	    /* of TYPE_COVERAGE and TYPE_BUDGET */
#define DECISION_RESUME "resume"    /* of TYPE_BUDGET */
#define SEQ_FROM_CREATE "create"    /* FIELD_SEQ_ORIGIN */
#define SEQ_FROM_ATTACH "attach"
#define DIRECTION_TO_HOST "DeviceToHost"
#define DEVICE_TYPE_CUDA "cuda"
#define NO_RECOVERY_ACTION "None"
#define OUT_OF_MEMORY_CALL "out_of_memory"
#define SYSCALL_FUTEX "futex"
#define SYSCALL_YIELD "sched_yield"
#define ERROR_OF_MAPPING "SIGBUS" /* of TYPE_RESOURCE_ERROR; the others are errno names */
#define STATUS_SUCCESS "SUCCESS"  /* of a completion */
#define STATUS_FLUSHED "WR_FLUSH_ERR"
#define ATTRIBUTE_ROLE "role"
#define ATTRIBUTE_RANK_FROM "rank_from"
#define ATTRIBUTE_CGROUP "cgroup"
#define ATTRIBUTE_RESTARTS "TORCHELASTIC_RESTART_COUNT"
#define ATTRIBUTE_VISIBLE_DEVICES "CUDA_VISIBLE_DEVICES"
#define ATTRIBUTE_STEPS "steps"	    /* of an imported process: "marked", if it has any */
#define ATTRIBUTE_SOURCES "sources" /* of a capture */
#define ATTRIBUTE_VERSION "version"
#define ATTRIBUTE_SCOPE "scope"
#define ATTRIBUTE_TARGET "target" /* of an imported one: its file */
#define ATTRIBUTE_FORMAT "format"
#define ATTRIBUTE_BUDGET "budget"
#define ATTRIBUTE_CALLS_UNTIL "calls_until_ns" /* of an imported one that has calls of CUDA */
#define NO_BUDGET "0"
#define ATTRIBUTE_DETAIL "detail" /* a trace without it is a full one */
#define DETAIL_NAME_FULL "full"
#define SCOPE_OF_MONITOR "jobs"
#define SCOPE_OF_IMPORT "import"
#define HOST_UNNAMED "unnamed" /* begins the name of a host that an imported file does not give */
#define RANK_FROM_DEVICE "device"
#define ROLE_RANK "rank"
#define ROLE_WORKER "worker"
#define ROLE_LAUNCHER "launcher"
#define RANK_FROM_GROUP "process_group" /* or else it is the name of a variable */
#define RANK_FROM_COMMUNICATOR "communicator"

/* The numbers of these enumerations are in trace files: append only. */
enum event_kind {
	KIND_CALL,
	KIND_SYSCALL,
	KIND_RANGE,
	KIND_SCHED,
	KIND_PROCESS,
	KIND_COUNTER,
	KIND_SAMPLE,
	KIND_GAP,
	KIND_COVERAGE,
	KIND_COUNT,
};

enum value_type {
	VALUE_INT,
	VALUE_UINT,
	VALUE_HEX, /* an address or a handle */
	VALUE_BOOL,
	VALUE_ENUM, /* an integer, some of whose values have names */
	VALUE_TEXT,
};

enum thread_activity { /* FIELD_STATE of TYPE_STACK_DUMP */
	THREAD_RUNNING,
	THREAD_BLOCKED,
	THREAD_STOPPED,
	THREAD_RUNNABLE, /* only a wall-clock sample tells this from running */
};

enum gil_state { /* FIELD_GIL */
	GIL_RELEASED,
	GIL_HELD,
	GIL_AWAITED,
};

enum exception_role { /* FIELD_ROLE. Those from EXCEPTION_CAUSE on belong to the one before them */
	EXCEPTION_UNCAUGHT,  /* it left the main thread's outermost code */
	EXCEPTION_IN_THREAD, /* the same in another thread */
	EXCEPTION_HANDLED,   /* the process asked to exit while it handled this */
	EXCEPTION_CAUGHT,    /* the user's code caught it, shortly before the process failed */
	EXCEPTION_TERMINATE, /* of C++ */
	EXCEPTION_CAUSE,
	EXCEPTION_CONTEXT,
	EXCEPTION_PASSED_ON, /* from another process, as text in a message */
};

enum link_state { /* FIELD_LINK */
	LINK_DOWN,
	LINK_UP,
	LINK_GONE,
};

struct enum_name {
	int64_t value;
	const char *name;
};

struct field {
	const char *name;
	enum value_type type;
	const struct enum_name *names; /* for VALUE_ENUM; ends with a NULL name */
};

extern const char field_names[FIELD_IDS][24];
extern const struct enum_name thread_activity_names[];

/* Initializes a struct field: FIELD(FIELD_BYTES, VALUE_UINT). */
/* clang-format off */
#define FIELD(id, ...) { field_names[id], __VA_ARGS__ }
/* clang-format on */

struct event_type {
	enum event_kind kind;
	const char *name;
	const char *source;   /* as given to -t */
	const char *category; /* may be "" */
	const struct field *fields;
	uint32_t field_count;
	uint32_t index; /* set by the reader: dense, and equal for equal types in all files */

	/* Set by event_type_bind(). */
	enum type_id id;
	uint64_t classes;
	uint32_t source_bit;
	uint8_t places[FIELD_IDS]; /* each field's position plus one, or 0 */
};

/* Completes an event_type initializer. */
#define EVENT_FIELDS(array) .fields = (array), .field_count = sizeof(array) / sizeof((array)[0])

const struct event_type *schema_type(enum type_id id);

/* Gives a call's type, or one that was read from a file, its meaning. Before any event has it. */
void event_type_bind(struct event_type *type);

/* The position of a field among an event's values, or -1. */
static inline int type_field(const struct event_type *type, enum field_id field)
{
	return type->places[field] - 1;
}

/* Whether it has any of these classes. */
static inline bool type_is(const struct event_type *type, uint64_t classes)
{
	return type->classes & classes;
}

/* Sets of sources, for what was not seen. A name that is no source stands for all of them. */
#define ALL_SOURCES UINT32_MAX
uint32_t sources_called(const char *name);
uint32_t sources_listed(const char *list); /* with commas; unknown names count for none */
uint32_t sources_showing(uint64_t classes);

/* CLASS_READ, CLASS_WRITE or none, for the FIELD_SYSCALL of a counter. */
uint64_t syscall_classes(const char *name);

enum result_class {
	RESULT_SUCCESS,
	RESULT_HARMLESS, /* working programs get it */
	RESULT_REFUSED,	 /* not permitted or not supported: libraries try, and fall back */
	RESULT_NO_GPU,	 /* or no driver */
	RESULT_NO_MEMORY,
	RESULT_REMOTE, /* another rank failed, or did not come */
	RESULT_FAILED,
	/* From here on, each is worse than all before it. */
	RESULT_FAULT,	 /* of the GPU or its context, whichever call reports it */
	RESULT_STICKY,	 /* a fault after which the context is unusable */
	RESULT_HARDWARE, /* the same, and no program can cause it */
};

/* What FIELD_RET means for a call of CUDA, NCCL or a library like them. */
enum result_class result_class_of(const struct event_type *type, int64_t result);

const char *event_kind_name(enum event_kind kind);
const char *enum_name_of(const struct enum_name *names, int64_t value); /* or NULL */

static inline const char *activity_name(enum thread_activity activity)
{
	return enum_name_of(thread_activity_names, activity);
}
