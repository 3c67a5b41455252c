/*
 * The collectives of a foreign file. One may show as PyTorch's record of its parameters, as a label
 * inside that, and as NCCL's own ranges inside that. The outermost stands for it.
 */
#include <ctype.h>

#include "base/text.h"
#include "import/structure.h"
#include "trace/event.h"

/* clang-format off */
/* The first whose word begins the name, once that is in small letters and has no underscores. */
static const struct {
	const char *word, *function;
} operations[] = {
	{ "allreduce", "ncclAllReduce" }, { "barrier", "ncclAllReduce" }, { "allgather", "ncclAllGather" },
	{ "reducescatter", "ncclReduceScatter" }, { "alltoall", "ncclAlltoAll" },
	{ "broadcast", "ncclBroadcast" }, { "reduce", "ncclReduce" }, { "gather", "ncclGather" },
	{ "scatter", "ncclScatter" }, { "send", "ncclSend" }, { "recv", "ncclRecv" },
	{ "coalesced", "ncclGroupEnd" }, { "groupend", "ncclGroupEnd" },
};

/* A type has one name among a collective's parameters, and another among an operator's. */
static const struct {
	const char *name, *spellings[2];
	int64_t bytes;
} dtypes[] = {
	{ "float32", { "Float", "float" }, 4 },            { "float64", { "Double", "double" }, 8 },
	{ "float16", { "Half", "c10::Half" }, 2 },         { "bfloat16", { "BFloat16", "c10::BFloat16" }, 2 },
	{ "int64", { "Long", "long int" }, 8 },            { "int32", { "Int", "int" }, 4 },
	{ "int8", { "Char", "signed char" }, 1 },          { "uint8", { "Byte", "unsigned char" }, 1 },
	{ "uint8", { "Bool", "bool" }, 1 },
	{ "float8e4m3", { "Float8_e4m3fn", "c10::Float8_e4m3fn" }, 1 },
	{ "float8e5m2", { "Float8_e5m2", "c10::Float8_e5m2" }, 1 },
};
/* clang-format on */

const char *dtype_of(const char *text, int64_t *bytes)
{
	*bytes = 0;
	for (size_t i = 0; i < ARRAY_SIZE(dtypes); i++) {
		if (strcmp(text, dtypes[i].spellings[0]) == 0 ||
		    strcmp(text, dtypes[i].spellings[1]) == 0) {
			*bytes = dtypes[i].bytes;
			return dtypes[i].name;
		}
	}
	return text;
}

bool is_nccl_kernel(const char *name)
{
	name += text_starts_with(name, "void ") ? strlen("void ") : 0;
	return text_starts_with(name, "nccl") && strstr(name, "Kernel");
}

static uint32_t function_called(struct timeline *timeline, const char *name)
{
	char word[32];
	size_t length = 0;

	for (; *name && length < sizeof(word) - 1; name++) {
		if (isalpha((unsigned char)*name))
			word[length++] = (char)tolower((unsigned char)*name);
	}
	word[length] = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		if (text_starts_with(word, operations[i].word))
			return timeline_intern_text(timeline, operations[i].function);
	}
	return 0;
}

static struct collective_detail *detail_of(const struct timeline *timeline,
					   const struct timeline_span *span)
{
	return span->detail ? &timeline->collectives.items[span->detail - 1] : NULL;
}

/* 0 if the range is no collective. */
static uint32_t function_of(struct timeline *timeline, const struct timeline_span *span)
{
	const struct collective_detail *detail = detail_of(timeline, span);
	const char *name = timeline_text(timeline, span->name);

	if (detail && detail->operation)
		return function_called(timeline, timeline_text(timeline, detail->operation));
	return *name == 'n' && text_starts_with(name, "nccl")
		       ? function_called(timeline, name + strlen("nccl"))
		       : 0;
}

/* A label may name the peer: "nccl:send 0->1", "nccl:recv 1<-0". */
static uint32_t own_detail(struct timeline *timeline, const struct timeline_span *span)
{
	const struct collective_detail *given = detail_of(timeline, span);
	struct collective_detail detail =
		given ? *given : (struct collective_detail){ -1, -1, -1, -1, -1, -1 };
	const char *name = timeline_text(timeline, span->name), *arrow = strpbrk(name, "<>");
	int64_t peer;

	if (arrow &&
	    parse_integer(arrow + (*arrow == '<' && arrow[1] ? 2 : 1), 0, INT32_MAX, &peer))
		detail.peer = (int32_t)peer;
	*vec_add(&timeline->collectives) = detail;
	return (uint32_t)timeline->collectives.count;
}

static void number_collectives(struct timeline *timeline)
{
	struct map counts = { 0 };

	vec_for_each(span, &timeline->spans) {
		struct collective_detail *detail =
			span->kind == SPAN_COLLECTIVE ? detail_of(timeline, span) : NULL;
		int64_t *count;

		if (!detail)
			continue;
		count = map_obtain_id(&counts,
				      (uint64_t)span_process(timeline, span)->index << 32 |
					      detail->group,
				      sizeof(*count), NULL);
		++*count;
		detail->seq = detail->seq < 0 ? *count : detail->seq;
		detail->operation = span->name;
	}
	map_clear(&counts);
}

/* From the last span back, what encloses another comes first. */
void find_collectives(struct timeline *timeline)
{
	int64_t *inside_from = xcalloc(timeline->threads.count, sizeof(*inside_from));
	size_t count = timeline->spans.count;

	for (size_t i = 0; i < timeline->threads.count; i++)
		inside_from[i] = INT64_MAX;
	for (size_t i = count; i-- > 0;) {
		struct timeline_span span = timeline->spans.items[i];
		bool is_range = span.kind == SPAN_LABEL || span.kind == SPAN_OPERATOR ||
				span.kind == SPAN_NVTX;
		uint32_t function;

		if (span.start >= inside_from[span.thread]) {
			timeline->spans.items[i].flags |= span.kind == SPAN_CALL ? EVENT_NESTED : 0;
		} else if (is_range && (function = function_of(timeline, &span))) {
			inside_from[span.thread] = span.start;
			timeline_add(timeline,
				     (struct timeline_span){ span.start, span.end, function,
							     own_detail(timeline, &span),
							     .thread = span.thread,
							     .kind = SPAN_COLLECTIVE },
				     NULL);
		}
	}
	free(inside_from);
	timeline_merge(timeline, count);
	number_collectives(timeline);
}

void join_collectives(struct timeline *timeline)
{
	uint32_t *open = xcalloc(timeline->threads.count, sizeof(*open));
	struct map by_call = { 0 };

	for (size_t i = timeline->spans.count; i-- > 0;) {
		const struct timeline_span *span = &timeline->spans.items[i];

		if (span->kind == SPAN_COLLECTIVE)
			open[span->thread] = span->detail;
		else if (span->kind == SPAN_CALL && (span->flags & EVENT_NESTED))
			*(uint32_t *)map_obtain_id(&by_call, i + 1, sizeof(*open), NULL) =
				open[span->thread];
	}
	vec_for_each(work, &timeline->works) {
		const uint32_t *collective = map_find_id(&by_call, work->launch);

		work->collective = collective && *collective ? *collective : work->collective;
	}
	map_clear(&by_call);
	free(open);
}
