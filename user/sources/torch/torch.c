/* PyTorch: record_function, the backward pass, gloo's collectives and running out of memory. */
#include "sources/ranges/family.h"
#include "sources/ranges/ranges.h"
#include "sources/registry.h"
#include "sources/torch/c10d.h"
#include "sources/torch/gloo_groups.h"
#include "target/code.h"
#include "target/decode.h"

#define LARGEST_HOLDER_OFFSET 256

static bool note_first_call(void *context, const struct code_step *step)
{
	int64_t *offset = context;

	if (step->action == CODE_CALL && *offset < 0)
		*offset = step->first_offset;
	return false;
}

struct straight_line {
	size_t turns; /* instructions that do not simply go on */
	uint64_t last_jump;
};

static void note_turn(void *context, const struct instruction *instruction)
{
	struct straight_line *line = context;

	line->turns += instruction->flow != FLOW_ON;
	line->last_jump = instruction->flow == FLOW_JUMP ? instruction->address : line->last_jump;
}

/*
 * The exit function gets the holder of a RecordFunction, and only calls end() on what it holds.
 * That lies at offset 24 up to PyTorch 2.2, and at 16 in later releases. Where that call is
 * a jump, the probe goes there: the kernel emulates a jump, but would single-step the load before.
 */
static bool find_record_function(const struct binary *binary, struct code_span function,
				 struct range_operand *operands, uint64_t *place)
{
	struct straight_line line = { 0 };
	int64_t offset = -1;

	code_walk(binary, function.address, function.size, note_first_call, &offset);
	operands[RANGE_KEY].offsets[1] = (int16_t)offset;
	if (decode_each(binary, function, note_turn, &line) && line.turns == 1 && line.last_jump) {
		operands[RANGE_KEY] = (struct range_operand)ARG(0);
		*place = line.last_jump;
	}
	return offset > 0 && offset <= LARGEST_HOLDER_OFFSET;
}

/* clang-format off */
#define PROFILER "_ZN5torch8autograd8profiler"
#define GLOO "_ZN4c10d16ProcessGroupGloo"

static const struct range_row record_function_rows[] = {
	/* Keyed by the at::RecordFunction, so that coroutines may interleave. Either std::string
	 * begins with its pointer. */
	{ PROFILER "L21record_function_enterE*", RANGE_BEGIN,
	  { [RANGE_KEY] = ARG(2), [RANGE_TEXT] = ARG_AT(0, 0, 0) }, RANGE_TEXT_BYTES },
	{ PROFILER "L24record_function_exit_newE*", RANGE_END,
	  { [RANGE_KEY] = ARG_AT(0, 0, 0) }, .fit = find_record_function },
};

static const struct range_row backward_rows[] = {
	/* Unlike Engine::execute, this turns every exception into a return. */
	{ "_Z*THPEngine_run_backwardP*", RANGE_BEGIN, { [RANGE_KEY] = FRAME } },
	{ "_Z*THPEngine_run_backwardP*", RANGE_END, { [RANGE_KEY] = FRAME }, .at_exits = true },
};

static const struct range_row gloo_rows[] = {
	/* The work's operation and number; newer releases pass a context first. */
	{ GLOO "9AsyncWorkC2ESt10shared_ptr*", RANGE_BEGIN,
	  { [RANGE_KEY] = ARG(0), [RANGE_FIRST] = ARG(3), [RANGE_SECOND] = ARG(4) } },
	{ GLOO "9AsyncWorkC2ESt6vector*6OpTypeEm*", RANGE_BEGIN,
	  { [RANGE_KEY] = ARG(0), [RANGE_FIRST] = ARG(2), [RANGE_SECOND] = ARG(3) } },
	/* Its group, and Backend::rank_ with size_. */
	{ GLOO "7enqueueE*", RANGE_DETAIL,
	  { [RANGE_KEY] = ARG_AT(1, 0, 0), [RANGE_FIRST] = ARG(0), [RANGE_SECOND] = ARG_AT(0, 16, 0) } },
	{ GLOO "9AsyncWork14finishWorkGlooEv", RANGE_END, { [RANGE_KEY] = ARG(0) } },
	{ GLOO "9AsyncWork19finishWorkGlooErrorE*", RANGE_END, { [RANGE_KEY] = ARG(0) }, .failed = true },
};

#define GLOO_WAIT(work, op) \
	{ GLOO work "4waitE*", RANGE_BEGIN, { [RANGE_KEY] = FRAME, [RANGE_FIRST] = FIXED(op) } }, \
	{ GLOO work "4waitE*", RANGE_END, { [RANGE_KEY] = FRAME }, .at_exits = true }

static const struct range_row gloo_wait_rows[] = {
	GLOO_WAIT("8SendWork", OP_TYPE_SEND), GLOO_WAIT("8RecvWork", OP_TYPE_RECV),
};
/* clang-format on */

static void describe_wait(struct event *event, const struct range *range)
{
	event_set_text(event, FIELD_NAME, op_type_name((uint8_t)range->values[0]));
	event_set_number(event, FIELD_P2P, true);
}

static void describe_collective(struct event *event, const struct range *range)
{
	event_set_text(event, FIELD_NAME, op_type_name((uint8_t)range->values[0]));
	event_set_text(event, FIELD_BACKEND, "gloo");
	if (range->group.size) {
		event_set_number(event, FIELD_GROUP, range->group.number);
		event_set_number(event, FIELD_NRANKS, range->group.size);
		event_set_number(event, FIELD_COMM_RANK, range->group.rank);
		event_set_number(event, FIELD_COMM_SIZE, range->group.size);
	}
	if (range->group.id)
		event_set_number(event, FIELD_COMM, (int64_t)range->group.id);
	set_group_names(event, &range->group.names);
	event_set_number(event, FIELD_SEQ, (int64_t)range->values[1]);
	event_set_text(event, FIELD_SEQ_ORIGIN, SEQ_FROM_CREATE);
	event_flag_if(event, FIELD_ASYNC, true);
	event_flag_if(event, FIELD_FAILED, range->failed);
}

static void join_group(struct capture *capture, struct map *groups, struct range *range,
		       const struct range_record *detail)
{
	const struct gloo_enqueue enqueue = { detail->values[0], detail->values[1],
					      range->values[1],
					      capture_time(capture, detail->head.time) };

	range->group = gloo_group_of(groups, capture, range->thread->process, &enqueue);
}

/* clang-format off */
static const struct range_family families[] = {
	{ SOURCE_TORCH, TYPE_LABEL, GROUP_WAIT, RANGE_ROWS(record_function_rows), .process_wide = true,
	  .types_by_part = label_types, .step_type = TYPE_TORCH_STEP,
	  .sentinel = PROFILER "25record_function_enter_newE*",
	  .missing = "record_function has no symbols, so there are no labels, DataLoader waits or steps" },
	{ SOURCE_TORCH, TYPE_BACKWARD, GROUP_WAIT, RANGE_ROWS(backward_rows), .part = PART_BACKWARD,
	  .stack_wishes = STACK_IF_BACKWARD,
	  .sentinel = "THPVariableClass",
	  .missing = "the backward pass has no symbol, or its end cannot be found" },
	{ SOURCE_TORCH, TYPE_GLOO_COLLECTIVE, GROUP_WAIT, RANGE_ROWS(gloo_rows), .process_wide = true,
	  .stack_wishes = STACK_IF_COLLECTIVE, .describe = describe_collective, .join = join_group,
	  .sentinel = GLOO "7enqueueE*", .missing = "this release's gloo collectives are not known" },
	{ SOURCE_TORCH, TYPE_GLOO_WAIT, GROUP_WAIT, RANGE_ROWS(gloo_wait_rows), .describe = describe_wait,
	  .sentinel = GLOO "7enqueueE*", .missing = "this release's waits for gloo's sends and receives are not known" },
};

static const struct enum_name device_types[] = { { 0, "cpu" }, { 1, DEVICE_TYPE_CUDA }, { 12, "xpu" }, { 0 } };

static const struct api_function functions[] = {
	/* An allocator calls this just before it throws. A c10::Device begins with its type. */
	{ "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE", CATEGORY_MEMORY, GROUP_RARE, END_NONE,
	  { SIZE(FIELD_BYTES), SIZE(FIELD_ALLOCATED_BYTES), SIZE(FIELD_RESERVED_BYTES),
	    { PARAM_INTEGER, FIELD_DEVICE_TYPE, VALUE_ENUM, 1, 0, 0, device_types } }, OUT_OF_MEMORY_CALL },
};
/* clang-format on */

static const struct range_table torch_ranges = { families, ARRAY_SIZE(families) };

static const struct api_table torch_table = {
	.source = SOURCE_TORCH,
	.flags = API_GPU_JOBS_ONLY,
	API_FUNCTIONS(functions),
};

const struct source torch_source = {
	.name = "torch",
	.by_default = true,
	.tables = { &torch_table },
	.ranges = &torch_ranges,
	.modules = { &range_module },
	.capture_range = "nvtx",
};
