#include "export/sqlite/tables.h"

#define INT "INTEGER"
#define REQUIRED "INTEGER NOT NULL"
#define KEY "INTEGER NOT NULL PRIMARY KEY"
#define TEXT "TEXT"

/* clang-format off */
#define SPAN { "start", REQUIRED, CELL_START }, { "end", REQUIRED, CELL_END }
#define GLOBAL_TID { "globalTid", INT, CELL_GLOBAL_TID }
#define NAME_ID { "nameId", REQUIRED, CELL_NAME_ID }
/* Unlike nsys's, this may be NULL: a call that never returned has no result. */
#define RETURN_VALUE { "returnValue", INT, CELL_RETURN_VALUE }
#define RESULT { "result", TEXT, CELL_FIELD, FIELD_RET }
#define OF(field, type) { field_names[field], type, CELL_FIELD, field }
#define UNUSED(name, type) { name, type, CELL_NULL }
#define OWNER { "host", TEXT, CELL_HOST }, { "rank", INT, CELL_RANK }, GLOBAL_TID
#define PLAIN SPAN, OWNER, { "name", TEXT, CELL_NAME }, { "category", TEXT, CELL_CATEGORY }
#define DETAILS { "isOpen", REQUIRED, CELL_IS_OPEN }, { "args", TEXT, CELL_ARGS }, \
	{ "stack", TEXT, CELL_STACK }
#define CHAIN_FRAME { "id", REQUIRED }, { "symbol", REQUIRED }, { "module", REQUIRED }
/* What a profiler's file does not give is NULL, also where nsys would not allow that. */
#define NUMBER(name, field) { name, INT, CELL_FIELD, field }
#define ON_GPU SPAN, NUMBER("deviceId", FIELD_DEVICE), NUMBER("contextId", FIELD_CONTEXT), \
	UNUSED("greenContextId", INT), NUMBER("streamId", FIELD_STREAM), { "correlationId", INT }, \
	{ "globalPid", INT, CELL_GLOBAL_PID }
#define ENUM_COLUMNS { "id", KEY }, { "name", TEXT }, { "label", TEXT }

const struct table tables[TABLE_COUNT] = {
	[TABLE_STRINGS] = { "StringIds", { { "id", KEY }, { "value", "TEXT NOT NULL" } } },
	[TABLE_RUNTIME] = { "CUPTI_ACTIVITY_KIND_RUNTIME", {
		SPAN, { "eventClass", REQUIRED }, GLOBAL_TID, { "correlationId", INT }, NAME_ID,
		RETURN_VALUE, { "callchainId", INT },
	} },
	[TABLE_KERNEL] = { "CUPTI_ACTIVITY_KIND_KERNEL", {
		ON_GPU, { "demangledName", REQUIRED, CELL_NAME_ID }, { "shortName", REQUIRED },
		UNUSED("mangledName", INT), UNUSED("launchType", INT), UNUSED("cacheConfig", INT),
		NUMBER("registersPerThread", FIELD_REGISTERS), NUMBER("gridX", FIELD_GRID_X),
		NUMBER("gridY", FIELD_GRID_Y), NUMBER("gridZ", FIELD_GRID_Z),
		NUMBER("blockX", FIELD_BLOCK_X), NUMBER("blockY", FIELD_BLOCK_Y),
		NUMBER("blockZ", FIELD_BLOCK_Z), NUMBER("staticSharedMemory", FIELD_STATIC_SHARED_BYTES),
		NUMBER("dynamicSharedMemory", FIELD_SHARED_BYTES), UNUSED("localMemoryPerThread", INT),
		UNUSED("localMemoryTotal", INT), UNUSED("gridId", INT),
		UNUSED("sharedMemoryExecuted", INT), UNUSED("graphNodeId", INT),
		UNUSED("sharedMemoryLimitConfig", INT), UNUSED("qmdBulkReleaseDone", INT),
		UNUSED("qmdPreexitDone", INT), UNUSED("qmdLastCtaDone", INT), UNUSED("graphId", INT),
		UNUSED("clusterX", INT), UNUSED("clusterY", INT), UNUSED("clusterZ", INT),
		UNUSED("clusterSchedulingPolicy", INT), UNUSED("maxPotentialClusterSize", INT),
		UNUSED("maxActiveClusters", INT), UNUSED("sharedMemoryRequestedPercentage", INT),
	} },
	[TABLE_MEMCPY] = { "CUPTI_ACTIVITY_KIND_MEMCPY", {
		ON_GPU, OF(FIELD_BYTES, INT), { "copyKind", REQUIRED }, UNUSED("deprecatedSrcId", INT),
		{ "srcKind", INT }, { "dstKind", INT }, UNUSED("srcDeviceId", INT),
		UNUSED("srcContextId", INT), UNUSED("dstDeviceId", INT), UNUSED("dstContextId", INT),
		UNUSED("migrationCause", INT), UNUSED("graphNodeId", INT), UNUSED("virtualAddress", INT),
		UNUSED("copyCount", INT),
	} },
	[TABLE_MEMSET] = { "CUPTI_ACTIVITY_KIND_MEMSET", {
		ON_GPU, UNUSED("value", INT), OF(FIELD_BYTES, INT), UNUSED("graphNodeId", INT),
		{ "memKind", INT },
	} },
	[TABLE_GRAPH] = { "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", {
		ON_GPU, UNUSED("graphId", INT), UNUSED("graphExecId", INT),
	} },
	[TABLE_CUDA_CALLCHAINS] = { "CUDA_CALLCHAINS", {
		CHAIN_FRAME, { "unresolved", INT }, { "originalIP", INT }, { "stackDepth", REQUIRED },
	}, "PRIMARY KEY (id, stackDepth)" },
	[TABLE_OSRT] = { "OSRT_API", {
		SPAN, { "eventClass", REQUIRED }, GLOBAL_TID, NAME_ID, RETURN_VALUE,
		{ "nestingLevel", INT, CELL_ZERO }, { "callchainId", REQUIRED },
		{ "argumentsId", REQUIRED },
	} },
	[TABLE_OSRT_CALLCHAINS] = { "OSRT_CALLCHAINS", {
		CHAIN_FRAME, { "kernelMode", INT, CELL_ZERO }, { "thumbCode", INT, CELL_ZERO },
		{ "unresolved", INT }, UNUSED("specialEntry", INT), { "originalIP", INT },
		UNUSED("unwindMethod", INT), { "stackDepth", REQUIRED },
	}, "PRIMARY KEY (id, stackDepth)" },
	[TABLE_NVTX] = { "NVTX_EVENTS", {
		{ "start", REQUIRED }, { "end", INT }, { "eventType", REQUIRED }, { "rangeId", INT },
		UNUSED("category", INT), UNUSED("color", INT), { "text", TEXT }, GLOBAL_TID,
		UNUSED("endGlobalTid", INT), UNUSED("textId", INT), { "domainId", INT },
		UNUSED("uint64Value", INT), { "int64Value", INT, CELL_FIELD, FIELD_STEP },
		UNUSED("doubleValue", "REAL"), UNUSED("uint32Value", INT), UNUSED("int32Value", INT),
		UNUSED("floatValue", "REAL"), UNUSED("jsonTextId", INT), { "jsonText", TEXT },
		UNUSED("binaryData", TEXT),
	} },
	[TABLE_SCHED] = { "SCHED_EVENTS", {
		{ "start", REQUIRED }, { "cpu", REQUIRED }, { "isSchedIn", REQUIRED },
		{ "globalTid", INT }, { "threadState", INT }, UNUSED("threadBlock", INT),
	} },
	[TABLE_THREAD_NAMES] = { "ThreadNames", {
		{ "nameId", REQUIRED }, UNUSED("priority", INT), { "globalTid", INT },
	} },
	[TABLE_PROCESSES] = { "PROCESSES", { { "globalPid", INT }, { "pid", INT }, { "name", TEXT } } },
	[TABLE_SESSION_START] = { "TARGET_INFO_SESSION_START_TIME", {
		{ "utcEpochNs", INT }, { "utcTime", TEXT }, UNUSED("localTime", TEXT),
		UNUSED("systemClockNs", INT),
	} },
	[TABLE_GPUS] = { "TARGET_INFO_GPU", { { "id", REQUIRED }, { "name", TEXT }, { "cuDevice", INT } } },
	[TABLE_COPY_KINDS] = { "ENUM_CUDA_MEMCPY_OPER", { ENUM_COLUMNS } },
	[TABLE_MEMORY_KINDS] = { "ENUM_CUDA_MEM_KIND", { ENUM_COLUMNS } },

	[TABLE_CUDA_ARGUMENTS] = { "CUDA_ARGUMENTS", {
		{ "correlationId", KEY }, RESULT, { "kernelId", INT, CELL_FIELD_ID, FIELD_KERNEL },
		OF(FIELD_BYTES, INT), OF(FIELD_DIRECTION, TEXT), OF(FIELD_STREAM, TEXT),
		OF(FIELD_PTR, TEXT), OF(FIELD_GRID_X, INT), OF(FIELD_GRID_Y, INT),
		OF(FIELD_GRID_Z, INT), OF(FIELD_BLOCK_X, INT), OF(FIELD_BLOCK_Y, INT),
		OF(FIELD_BLOCK_Z, INT), OF(FIELD_SHARED_BYTES, INT),
	}, .skips_repeats = true },
	[TABLE_SYSCALL_ARGUMENTS] = { "SYSCALL_ARGUMENTS", {
		{ "argumentsId", KEY }, OF(FIELD_FD, INT),
		{ "pathId", INT, CELL_FIELD_ID, FIELD_PATH }, OF(FIELD_BYTES, INT),
	} },
	[TABLE_RANKS] = { "RANKS", {
		{ "globalPid", INT }, { "host", TEXT }, { "pid", INT }, { "rank", INT },
		{ "role", TEXT }, { "job", TEXT }, { "command", TEXT },
	} },
	[TABLE_NCCL] = { "NCCL_EVENTS", {
		PLAIN, RESULT, OF(FIELD_COMM, TEXT), OF(FIELD_COMM_RANK, INT),
		OF(FIELD_COMM_SIZE, INT), OF(FIELD_SEQ, INT), OF(FIELD_SEQ_ORIGIN, TEXT),
		OF(FIELD_BYTES, INT), OF(FIELD_DTYPE, TEXT), OF(FIELD_OP, TEXT),
		OF(FIELD_ROOT, INT), OF(FIELD_PEER, INT), OF(FIELD_STREAM, TEXT), DETAILS,
	} },
	[TABLE_VERBS] = { "VERBS_EVENTS", {
		PLAIN, RETURN_VALUE, OF(FIELD_QPN, INT), OF(FIELD_OPCODE, TEXT),
		OF(FIELD_BYTES, INT), OF(FIELD_STATUS, TEXT), OF(FIELD_REMOTE_QPN, INT), DETAILS,
	} },
	[TABLE_COUNTERS] = { "COUNTERS", {
		SPAN, OWNER, { "name", TEXT, CELL_NAME }, { "subject", TEXT }, { "metric", TEXT },
		{ "value", "" },
	} },
	[TABLE_UNFINISHED] = { "UNFINISHED", {
		SPAN, OWNER, { "kind", TEXT, CELL_KIND }, { "name", TEXT, CELL_NAME }, DETAILS,
	} },
	[TABLE_GAPS] = { "GAPS", {
		SPAN, OWNER, { "name", TEXT, CELL_NAME }, OF(FIELD_SOURCE, TEXT),
		OF(FIELD_COUNT, INT), OF(FIELD_STATE, TEXT), OF(FIELD_REASON, TEXT),
		OF(FIELD_PATH, TEXT),
	} },
	[TABLE_OTHER] = { "OTHER_EVENTS", { PLAIN, { "kind", TEXT, CELL_KIND }, RETURN_VALUE, DETAILS } },
};

#define ENUM_TABLE(name, rows) \
	"CREATE TABLE " name " (id " KEY ", name TEXT, label TEXT);" \
	"INSERT INTO " name " VALUES " rows ";"

const char enum_tables_sql[] =
	ENUM_TABLE("ENUM_NSYS_EVENT_CLASS",
		"(0, 'TRACE_PROCESS_EVENT_CUDA_RUNTIME', 'CUDA runtime'),"
		"(1, 'TRACE_PROCESS_EVENT_CUDA_DRIVER', 'CUDA driver'),"
		"(27, 'TRACE_PROCESS_EVENT_OS_RUNTIME', 'OSRT runtime')")
	ENUM_TABLE("ENUM_NSYS_EVENT_TYPE",
		"(34, 'NvtxMark', 'NvtxMark'),"
		"(59, 'NvtxPushPopRange', 'NvtxPushPopRange'),"
		"(60, 'NvtxStartEndRange', 'NvtxStartEndRange'),"
		"(75, 'NvtxDomainCreate', 'NvtxDomainCreate')")
	ENUM_TABLE("ENUM_SAMPLING_THREAD_STATE",
		"(0, 'Unknown', 'Unknown'), (1, 'Running', 'Running'),"
		"(2, 'Interruptible', 'Interruptible'), (3, 'Uninterruptible', 'Uninterruptible')");
/* clang-format on */
