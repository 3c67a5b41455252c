/* The SQLite export of Nsight Systems. */
#include <errno.h>

#include "base/text.h"
#include "import/foreign_database.h"
#include "import/formats.h"
#include "trace/transfers.h"

#define CUPTI "CUPTI_ACTIVITY_KIND_"
#define ID_BITS 24 /* of a pid, and of a tid, in a global id */

enum nvtx_type {
	NVTX_MARK = 34,
	NVTX_PUSH_POP = 59,
	NVTX_START_END = 60,
};

/* clang-format off */
static const char *const rank_variables[][2] = {
	{ "RANK", "WORLD_SIZE" }, { "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE" },
	{ "PMI_RANK", "PMI_SIZE" }, { "SLURM_PROCID", "SLURM_NTASKS" },
};

/* Every table of events begins with the first three, and those of the GPU with all. */
enum { START, END, GLOBAL_ID, CORRELATION, DEVICE, CONTEXT, STREAM, OWN };
#define ON_GPU "start", "end", "globalPid", "correlationId", "deviceId", "contextId", "streamId"
/* clang-format on */

struct nsys {
	struct timeline *timeline;
	int32_t host;	    /* as the global ids have it, or -1 */
	struct map strings; /* by id -> a text */
};

static int32_t small_cell(sqlite3_stmt *row, int column)
{
	int64_t number = cell_number(row, column);

	return number >= 0 && number <= INT32_MAX ? (int32_t)number : -1;
}

static int32_t id_in(int64_t global_id, int place)
{
	return (int32_t)((uint64_t)global_id >> place * ID_BITS & ((1U << ID_BITS) - 1));
}

static uint32_t string_at(const struct nsys *nsys, sqlite3_stmt *row, int column)
{
	const uint32_t *text = map_find_id(&nsys->strings, (uint64_t)cell_number(row, column));

	return text ? *text : 0;
}

static uint32_t memory_at(struct nsys *nsys, sqlite3_stmt *row, int column)
{
	uint64_t kind = (uint64_t)cell_number(row, column);

	return kind < MEMORY_KINDS ? timeline_intern_text(nsys->timeline, memory_kinds[kind].label)
				   : 0;
}

static bool take_string(void *context, sqlite3_stmt *row)
{
	struct nsys *nsys = context;
	uint32_t text = timeline_intern_text(nsys->timeline, cell_text(row, 1));

	*(uint32_t *)map_obtain_id(&nsys->strings, (uint64_t)cell_number(row, 0), sizeof(text),
				   NULL) = text;
	nsys->timeline->text_bytes += MAP_ENTRY_BYTES;
	if (nsys->timeline->text_bytes > MOST_TEXT_BYTES)
		nsys->timeline->too_big = "256 MiB of different names";
	return !nsys->timeline->too_big;
}

static struct timeline_span span_of(struct nsys *nsys, sqlite3_stmt *row, enum span_kind kind)
{
	int64_t id = cell_number(row, GLOBAL_ID);
	int32_t pid = id_in(id, 1), tid = kind >= SPAN_KERNEL ? pid : id_in(id, 0);

	if (id >= 0 && nsys->host >= 0 && id_in(id, 2) != nsys->host)
		nsys->timeline->too_big = "one host";
	nsys->host = id < 0 ? nsys->host : id_in(id, 2);
	return (struct timeline_span){ cell_number(row, START), cell_number(row, END), .kind = kind,
				       .correlation =
					       (uint32_t)MAX(cell_number(row, CORRELATION), 0),
				       .thread = timeline_thread(nsys->timeline, pid, tid)->index };
}

static bool add(struct nsys *nsys, struct timeline_span span, const struct gpu_work *work)
{
	timeline_add(nsys->timeline, span, work);
	return !nsys->timeline->too_big;
}

static struct gpu_work work_of(sqlite3_stmt *row)
{
	return (struct gpu_work){ small_cell(row, DEVICE), small_cell(row, CONTEXT),
				  small_cell(row, STREAM) };
}

static bool take_kernel(void *context, sqlite3_stmt *row)
{
	enum {
		NAME = OWN,
		SHORT_NAME,
		GRID,
		BLOCK = GRID + 3,
		SHARED = BLOCK + 3,
		STATIC,
		REGISTERS
	};
	struct timeline_span span = span_of(context, row, SPAN_KERNEL);
	struct gpu_work work = work_of(row);

	span.name = string_at(context, row, NAME);
	span.name = span.name ? span.name : string_at(context, row, SHORT_NAME);
	for (int i = 0; i < 3; i++) {
		work.grid[i] = small_cell(row, GRID + i);
		work.block[i] = small_cell(row, BLOCK + i);
	}
	work.shared_bytes = small_cell(row, SHARED);
	work.static_shared_bytes = small_cell(row, STATIC);
	work.registers = small_cell(row, REGISTERS);
	return add(context, span, &work);
}

static bool take_transfer(struct nsys *nsys, sqlite3_stmt *row, enum span_kind kind)
{
	enum {
		BYTES = OWN,
		TO,
		FROM,
		DIRECTION
	};
	struct gpu_work work = work_of(row);

	work.bytes = cell_number(row, BYTES);
	work.to = memory_at(nsys, row, TO);
	if (kind == SPAN_COPY) {
		uint64_t way = (uint64_t)cell_number(row, DIRECTION);

		work.from = memory_at(nsys, row, FROM);
		work.direction = way < COPY_KINDS ? timeline_intern_text(nsys->timeline,
									 copy_kinds[way].direction)
						  : 0;
	}
	return add(nsys, span_of(nsys, row, kind), &work);
}

static bool take_copy(void *context, sqlite3_stmt *row)
{
	return take_transfer(context, row, SPAN_COPY);
}

static bool take_memset(void *context, sqlite3_stmt *row)
{
	return take_transfer(context, row, SPAN_MEMSET);
}

static bool take_graph(void *context, sqlite3_stmt *row)
{
	struct gpu_work work = work_of(row);

	return add(context, span_of(context, row, SPAN_GRAPH), &work);
}

static bool take_call(void *context, sqlite3_stmt *row)
{
	enum {
		NAME = CORRELATION + 1,
		RESULT
	};
	struct timeline_span span = span_of(context, row, SPAN_CALL);

	span.name = string_at(context, row, NAME);
	span.detail = (uint32_t)small_cell(row, RESULT) + 1;
	return add(context, span, NULL);
}

/* PyTorch's emit_nvtx() writes "aten::mm, seq = 4, op_id = 17", for its labels too. */
static bool take_range(void *context, sqlite3_stmt *row)
{
	enum {
		TYPE = CORRELATION + 1,
		TEXT,
		TEXT_ID
	};
	struct nsys *nsys = context;
	int64_t type = cell_number(row, TYPE);
	const char *text = cell_text(row, TEXT), *counter, *seq;
	struct timeline_span span;

	if (type != NVTX_MARK && type != NVTX_PUSH_POP && type != NVTX_START_END)
		return true;
	span = span_of(nsys, row,
		       type == NVTX_MARK       ? SPAN_MARK
		       : type == NVTX_PUSH_POP ? SPAN_NVTX
					       : SPAN_NVTX_ASYNC);
	text = *text ? text : timeline_text(nsys->timeline, string_at(nsys, row, TEXT_ID));
	seq = strstr(text, ", seq = ");
	counter = seq ? seq : strstr(text, ", op_id = ");
	span.name = timeline_intern(nsys->timeline, text,
				    counter ? (size_t)(counter - text) : strlen(text));
	if (span.kind == SPAN_NVTX && counter &&
	    (text_starts_with(text, "aten::") || text_starts_with(text, "autograd::")))
		span.kind = SPAN_OPERATOR;
	if (span.end < 0)
		span.end = span.start;
	return add(nsys, span, NULL);
}

static bool take_process_name(void *context, sqlite3_stmt *row)
{
	struct timeline *timeline = ((struct nsys *)context)->timeline;
	int32_t pid = id_in(cell_number(row, 0), 1);
	const struct timeline_thread *main = timeline_find_thread(timeline, pid, pid);

	if (main)
		timeline->processes.items[main->process]->name =
			timeline_intern_text(timeline, cell_text(row, 1));
	return true;
}

static bool take_thread_name(void *context, sqlite3_stmt *row)
{
	struct nsys *nsys = context;
	int64_t id = cell_number(row, 0);
	struct timeline_thread *thread =
		timeline_find_thread(nsys->timeline, id_in(id, 1), id_in(id, 0));

	if (thread)
		thread->name = string_at(nsys, row, 1);
	return true;
}

static bool take_start(void *context, sqlite3_stmt *row)
{
	((struct nsys *)context)->timeline->base = MAX(cell_number(row, 0), 0);
	return false;
}

/* In "A=1;B=2". */
static int32_t variable(const char *environment, const char *name)
{
	size_t length = strlen(name);

	for (const char *at = environment; at; at = strchr(at, ';'), at = at ? at + 1 : NULL) {
		if (strncmp(at, name, length) == 0 && at[length] == '=')
			return (int32_t)MIN(MAX(strtol(at + length + 1, NULL, 10), -1), INT32_MAX);
	}
	return -1;
}

static bool take_setting(void *context, sqlite3_stmt *row)
{
	struct timeline *timeline = ((struct nsys *)context)->timeline;
	const char *name = cell_text(row, 0), *value = cell_text(row, 1);

	if (strcmp(name, "Hostname") == 0)
		timeline->host = timeline_intern_text(timeline, value);
	for (size_t i = 0; i < ARRAY_SIZE(rank_variables) && timeline->rank < 0 &&
			   strcmp(name, "DeviceEnvironment") == 0;
	     i++) {
		timeline->rank = variable(value, rank_variables[i][0]);
		timeline->world_size = variable(value, rank_variables[i][1]);
		timeline->rank_from = rank_variables[i][0];
	}
	return true;
}

static bool take_gpu(void *context, sqlite3_stmt *row)
{
	struct timeline *timeline = ((struct nsys *)context)->timeline;

	*(uint32_t *)map_obtain_id(&timeline->gpu_names, (uint64_t)cell_number(row, 0),
				   sizeof(uint32_t), NULL) =
		timeline_intern_text(timeline, cell_text(row, 1));
	return map_count(&timeline->gpu_names) < MOST_THREADS;
}

/* clang-format off */
static const struct table {
	const char *name;
	bool (*take)(void *context, sqlite3_stmt *row);
	const char *columns[MOST_COLUMNS];
} tables[] = {
	{ "StringIds", take_string, { "id", "value" } },
	{ CUPTI "KERNEL", take_kernel,
	  { ON_GPU, "demangledName", "shortName", "gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ",
	    "dynamicSharedMemory", "staticSharedMemory", "registersPerThread" } },
	{ CUPTI "MEMCPY", take_copy, { ON_GPU, "bytes", "dstKind", "srcKind", "copyKind" } },
	{ CUPTI "MEMSET", take_memset, { ON_GPU, "bytes", "memKind" } },
	{ CUPTI "GRAPH_TRACE", take_graph, { ON_GPU } },
	{ CUPTI "RUNTIME", take_call, { "start", "end", "globalTid", "correlationId", "nameId", "returnValue" } },
	{ "NVTX_EVENTS", take_range, { "start", "end", "globalTid", "correlationId", "eventType", "text", "textId" } },
	{ "PROCESSES", take_process_name, { "globalPid", "name" } },
	{ "ThreadNames", take_thread_name, { "globalTid", "nameId" } },
	{ "TARGET_INFO_SESSION_START_TIME", take_start, { "utcEpochNs" } },
	{ "TARGET_INFO_SYSTEM_ENV", take_setting, { "name", "value" } },
	{ "TARGET_INFO_GPU", take_gpu, { "cuDevice", "name" } },
};
/* clang-format on */

static bool is_from_nsys(sqlite3 *database)
{
	return database_has_table(database, "StringIds") ||
	       database_has_table(database, CUPTI "KERNEL");
}

int nsys_read(struct timeline *timeline, const char *database_path, const char *path,
	      struct error *err)
{
	struct nsys nsys = { timeline, -1 };
	struct error why;
	sqlite3 *database = foreign_database_open(database_path, &why);
	int rc = 0;

	if (!database)
		return error_set(err, EINVAL, "cannot read the database %s: %s.", path, why.text);
	timeline->format = "nsys";
	if (!is_from_nsys(database))
		rc = error_set(
			err, EINVAL,
			"%s is an SQLite database, but no export of nsys, or too little of one: it has no table StringIds.\n"
			"Make one with 'nsys export --type sqlite REPORT.nsys-rep'.",
			path);
	for (size_t i = 0; i < ARRAY_SIZE(tables) && rc == 0 && !timeline->too_big; i++) {
		if (!database_each_row(database, tables[i].name, tables[i].columns, tables[i].take,
				       &nsys))
			timeline_note_damage(timeline, "its table %s is cut off or damaged",
					     tables[i].name);
	}
	sqlite3_close(database);
	map_clear(&nsys.strings);
	return rc;
}
