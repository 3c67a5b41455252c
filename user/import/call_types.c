#include "import/call_types.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/memory.h"
#include "base/text.h"

#define MOST_TYPES 4096
#define LONGEST_NAME 128

/* clang-format off */
static const struct enum_name runtime_results[] = { { 0, "cudaSuccess" }, { 600, "cudaErrorNotReady" }, { 0 } };

#define UINT(id) FIELD(id, VALUE_UINT)
#define CALL FIELD(FIELD_RET, VALUE_ENUM, runtime_results), UINT(FIELD_CORRELATION)
#define STREAM FIELD(FIELD_STREAM, VALUE_HEX)
#define WITH(...) EVENT_FIELDS(((const struct field[]){ __VA_ARGS__ }))
#define COPY UINT(FIELD_BYTES), FIELD(FIELD_DIRECTION, VALUE_TEXT)
#define LAUNCH FIELD(FIELD_KERNEL, VALUE_TEXT), UINT(FIELD_GRID_X), UINT(FIELD_GRID_Y), UINT(FIELD_GRID_Z), \
	UINT(FIELD_BLOCK_X), UINT(FIELD_BLOCK_Y), UINT(FIELD_BLOCK_Z), UINT(FIELD_SHARED_BYTES), STREAM
#define COLLECTIVE UINT(FIELD_COUNT), FIELD(FIELD_DTYPE, VALUE_TEXT), UINT(FIELD_BYTES), \
	FIELD(FIELD_COMM, VALUE_HEX), FIELD(FIELD_COMM_RANK, VALUE_INT), FIELD(FIELD_COMM_SIZE, VALUE_INT), \
	UINT(FIELD_SEQ), FIELD(FIELD_SEQ_ORIGIN, VALUE_TEXT), FIELD(FIELD_PG_NAME, VALUE_TEXT), \
	FIELD(FIELD_PG_DESC, VALUE_TEXT)

/* The first whose pattern fits. What `record` has no probe for counts among the polls. */
static const struct family {
	const char *pattern, *category;
	const struct field *fields;
	uint32_t field_count;
} families[] = {
	{ "ncclGroup*",           CATEGORY_GROUP },
	{ "ncclSend",             CATEGORY_P2P,        WITH(COLLECTIVE, FIELD(FIELD_PEER, VALUE_INT)) },
	{ "ncclRecv",             CATEGORY_P2P,        WITH(COLLECTIVE, FIELD(FIELD_PEER, VALUE_INT)) },
	{ "nccl*",                CATEGORY_COLLECTIVE, WITH(COLLECTIVE) },
	{ "cu*GraphLaunch",       CATEGORY_GRAPH,      WITH(CALL, STREAM) },
	{ "cu*Graph*",            CATEGORY_GRAPH,      WITH(CALL) },
	{ "cu*Stream[BE]*Capture", CATEGORY_GRAPH,     WITH(CALL) },
	{ "cu*Launch*Kernel*",    CATEGORY_LAUNCH,     WITH(CALL, LAUNCH) },
	{ "cu*Memcpy*Async",      CATEGORY_COPY,       WITH(CALL, COPY, STREAM) },
	{ "cu*Memcpy*",           CATEGORY_COPY,       WITH(CALL, COPY) },
	{ "cu*Memset*Async",      CATEGORY_MEMSET,     WITH(CALL, UINT(FIELD_BYTES), STREAM) },
	{ "cu*Memset*",           CATEGORY_MEMSET,     WITH(CALL, UINT(FIELD_BYTES)) },
	{ "cu*StreamSynchronize", CATEGORY_SYNC,       WITH(CALL, STREAM) },
	{ "cu*Synchronize",       CATEGORY_SYNC,       WITH(CALL) },
	{ "cu*[aA]lloc*Async",    CATEGORY_ALLOC,      WITH(CALL, STREAM) },
	{ "cu*[aA]lloc",          CATEGORY_ALLOC,      WITH(CALL) },
	{ "cudaMalloc*",          CATEGORY_ALLOC,      WITH(CALL) },
	{ "cuMemAlloc*",          CATEGORY_ALLOC,      WITH(CALL) },
	{ "cuMemCreate",          CATEGORY_ALLOC,      WITH(CALL) },
	{ "cu*FreeAsync",         CATEGORY_FREE,       WITH(CALL, STREAM) },
	{ "cu*Free*",             CATEGORY_FREE,       WITH(CALL) },
	{ "cuMemRelease",         CATEGORY_FREE,       WITH(CALL) },
	{ "cu*Event[CRD]*",       CATEGORY_EVENT,      WITH(CALL) },
	{ "cu*Stream[CDW]*",      CATEGORY_STREAM,     WITH(CALL) },
	{ "*",                    CATEGORY_POLL,       WITH(CALL) },
};
/* clang-format on */

/* CUPTI adds the release that last changed a function, as in cudaLaunchKernel_ptsz_v7000. */
static void strip_suffixes(char *name)
{
	for (char *last; (last = strrchr(name, '_'));) {
		if (!(last[1] == 'v' && isdigit((unsigned char)last[2])) &&
		    strcmp(last, "_ptsz") != 0 && strcmp(last, "_ptds") != 0)
			return;
		*last = '\0';
	}
}

static const char *source_of(const char *name, const struct family *family)
{
	if (text_starts_with(name, "nccl"))
		return "nccl";
	if (strcmp(family->category, CATEGORY_POLL) == 0)
		return "cuda-poll";
	return text_starts_with(name, "cuda") ? "cuda-runtime" : "cuda-driver";
}

const struct event_type *call_type(struct map *types, const char *name)
{
	const struct family *family = families;
	char plain[LONGEST_NAME];
	struct event_type *type;
	bool added;

	text_copy(plain, sizeof(plain), name);
	strip_suffixes(plain);
	if (!*plain || (map_count(types) >= MOST_TYPES && !map_find_text(types, plain)))
		text_copy(plain, sizeof(plain), "another call");
	type = map_obtain_text(types, plain, sizeof(*type), &added);
	if (!added)
		return type;
	while (family < families + ARRAY_SIZE(families) - 1 &&
	       fnmatch(family->pattern, plain, 0) != 0)
		family++;
	*type = (struct event_type){ KIND_CALL,	       map_key(type),  source_of(plain, family),
				     family->category, family->fields, family->field_count };
	event_type_bind(type);
	return type;
}
