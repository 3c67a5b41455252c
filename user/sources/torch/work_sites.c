#include "sources/torch/work_sites.h"

#include <string.h>

#include "base/text.h"
#include "sources/ranges/family.h"
#include "target/code.h"
#include "target/exits.h"

#define C10D "_ZN4c10d"
#define C10D_CONST "_ZNK4c10d"
#define NCCL2 "5nccl28WorkNCCL"
#define CLASSIC "16ProcessGroupNCCL8WorkNCCL"
#define LARGEST_WORK 4096
#define WORD 8

#if defined(__x86_64__)
#define RESULT_PLACE (8 * 10)
#else
#define RESULT_PLACE PLACE(0)
#endif

enum function {
	NCCL2_RECORD_START,
	NCCL2_ENQUEUE,
	NCCL2_CHECK,
	NCCL2_SET_STATUS,
	NCCL2_GET_SEQ,
	NCCL2_GET_STATUS,
	NCCL2_GET_TIMEOUT,
	CLASSIC_ENQUEUE,
	CLASSIC_STARTED,
	CLASSIC_FINISHED,
	CLASSIC_TIMEOUT,
	CLASSIC_FAILURE,
	CLASSIC_GET_SEQ,
	CLASSIC_GET_TIMEOUT,
	CLASSIC_PRINT,
	CLASSIC_OF_DEVICES,
	FUNCTION_COUNT
};

_Static_assert(FUNCTION_COUNT <= WORK_FUNCTIONS, "the search has room for each");

/* The start of each one's symbol. */
static const char *const symbols[FUNCTION_COUNT] = {
	[NCCL2_RECORD_START] = C10D NCCL2 "11recordStartESt17basic_string_view",
	[NCCL2_ENQUEUE] = C10D "5nccl213WorkNCCLQueue11enqueueWorkERKN3c1013intrusive_ptr",
	[NCCL2_CHECK] = C10D NCCL2 "5State11checkStatusE",
	[NCCL2_SET_STATUS] = C10D NCCL2 "5State17setTerminalStatusE",
	[NCCL2_GET_SEQ] = C10D_CONST NCCL2 "17getSequencenumberEv",
	[NCCL2_GET_STATUS] = C10D_CONST NCCL2 "5State6statusEv",
	[NCCL2_GET_TIMEOUT] = C10D_CONST NCCL2 "10getTimeoutEv",
	[CLASSIC_ENQUEUE] = C10D "16ProcessGroupNCCL11workEnqueueE",
	[CLASSIC_STARTED] = C10D_CONST CLASSIC "27startedGPUExecutionInternalEv",
	[CLASSIC_FINISHED] = C10D_CONST CLASSIC "28finishedGPUExecutionInternalEv",
	[CLASSIC_TIMEOUT] = C10D CLASSIC "12checkTimeoutE",
	[CLASSIC_FAILURE] = C10D CLASSIC "15handleExceptionE",
	[CLASSIC_GET_SEQ] = C10D_CONST CLASSIC "17getSequencenumberEv",
	[CLASSIC_GET_TIMEOUT] = C10D_CONST CLASSIC "10getTimeoutEv",
	[CLASSIC_PRINT] = C10D "lsERSoRKNS_" CLASSIC "E",
	[CLASSIC_OF_DEVICES] = C10D CLASSIC "C1ERKSt6vectorIN3c106Device",
};

void work_search_symbol(struct work_search *search, const struct symbol *symbol)
{
	const char *name = symbol->name, *suffix;

	if (!symbol->function || !symbol->defined ||
	    (!text_starts_with(name, C10D) && !text_starts_with(name, C10D_CONST)))
		return;
	search->has_nccl2 |= text_starts_with(name, C10D "5nccl216ProcessGroupNCCL");
	search->has_classic |= text_starts_with(name, C10D CLASSIC);
	suffix = name + strcspn(name, ".");
	for (size_t i = 0; i < FUNCTION_COUNT; i++) {
		struct work_function *function = &search->functions[i];

		if (!text_starts_with(name, symbols[i]))
			continue;
		if (!*suffix)
			function->whole = (struct code_span){ symbol->address, symbol->size };
		else if (text_starts_with(suffix, ".cold"))
			function->cold = (struct code_span){ symbol->address, symbol->size };
	}
}

struct planning {
	const struct work_search *search;
	const struct binary *binary;
	work_probes *probes;
	bool understood;
};

struct load_search {
	uint32_t size;
	int skip;
	int16_t offset;
};

static bool note_load(void *context, const struct code_step *step)
{
	struct load_search *search = context;

	if (step->action == CODE_LOAD && step->base == BASE_POINTER && step->size == search->size &&
	    step->value > 0 && step->value < LARGEST_WORK && search->skip-- == 0)
		search->offset = (int16_t)step->value;
	return false;
}

/* The offset of the first load of this size in a function, after `skip` others; or -1. */
static int16_t optional_member(const struct planning *plan, enum function function, uint32_t size,
			       int skip)
{
	struct code_span code = plan->search->functions[function].whole;
	struct load_search search = { size, skip, -1 };

	code_walk(plan->binary, code.address, code.size, note_load, &search);
	return search.offset;
}

static int16_t member(struct planning *plan, enum function function, uint32_t size, int skip)
{
	int16_t offset = optional_member(plan, function, size, skip);

	plan->understood &= offset >= 0;
	return offset;
}

/* What lies at an offset from a pointer; nothing if the offset is unknown. */
static struct range_operand load(struct range_operand pointer, int16_t offset)
{
	if (offset < 0)
		return (struct range_operand){ 0 };
	pointer.offsets[pointer.hops] = (int16_t)(pointer.offsets[pointer.hops] + offset);
	pointer.hops++;
	return pointer;
}

static struct range_operand argument(int number)
{
	return (struct range_operand)ARG(number);
}

static void probe_entry(struct planning *plan, enum function function, struct work_spec spec,
			enum work_role role)
{
	uint64_t address = plan->search->functions[function].whole.address;

	spec.role = role;
	plan->understood &= address != 0;
	*vec_add(plan->probes) = (struct work_probe){ address, false, spec };
}

static void count_return(void *context, const struct instruction *instruction)
{
	*(size_t *)context += instruction->flow == FLOW_RETURN;
}

/* A function that ends by jumping to another has no result yet at that exit. */
static void probe_question(struct planning *plan, enum function function, struct work_spec asked,
			   enum work_role answer)
{
	const struct work_function *code = &plan->search->functions[function];
	const struct code_span parts[] = { code->whole, code->cold };
	struct work_spec spec = { answer, { [WORK_RESULT] = { 1, 0, RESULT_PLACE } } };
	size_t count = code->cold.size ? 2 : 1, returns = 0;
	struct exits exits = { 0 };

	for (size_t i = 0; i < count; i++)
		decode_each(plan->binary, parts[i], count_return, &returns);
	plan->understood &=
		exits_find(plan->binary, parts, count, &exits) && exits.addresses.count == returns;
	vec_for_each(address, &exits.addresses)
		*vec_add(plan->probes) = (struct work_probe){ *address, true, spec };
	vec_free(&exits.addresses);
	probe_entry(plan, function, asked, WORK_ASKED);
}

/* A State begins with its backend. What that points to is checked before it is believed. */
static struct work_spec nccl2_spec(struct planning *plan, struct range_operand state)
{
	return (struct work_spec){
		.operands = {
			[WORK_KEY] = state,
			[WORK_BACKEND] = load(state, 0),
			[WORK_SEQ] = load(state, member(plan, NCCL2_GET_SEQ, WORD, 1)),
			[WORK_STATUS] = load(state, member(plan, NCCL2_GET_STATUS, 4, 0)),
			[WORK_TIMEOUT_MS] = load(state, optional_member(plan, NCCL2_GET_TIMEOUT, WORD, 1)),
		},
	};
}

/* Its State keeps what the last poll found, so every probe is on an entry, where it is cheap. */
static void plan_nccl2(struct planning *plan)
{
	struct work_spec polled = nccl2_spec(plan, argument(0)), ended;
	struct work_spec named = {
		.operands = { [WORK_NAME_LENGTH] = argument(1), [WORK_NAME] = argument(2) }
	};
	int16_t state = member(plan, NCCL2_GET_SEQ, WORD, 0);

	/* These two are the most frequent, so they read no more than they must. */
	polled.operands[WORK_TIMEOUT_MS] = (struct range_operand){ 0 };
	ended = (struct work_spec){ .operands = { [WORK_KEY] = polled.operands[WORK_KEY],
						  [WORK_SEQ] = polled.operands[WORK_SEQ],
						  [WORK_RESULT] = argument(1) } };
	probe_entry(plan, NCCL2_SET_STATUS, ended, WORK_ENDED);
	probe_entry(plan, NCCL2_CHECK, polled, WORK_POLLED);
	probe_entry(plan, NCCL2_RECORD_START, named, WORK_NAMED);
	probe_entry(plan, NCCL2_ENQUEUE, nccl2_spec(plan, load(load(argument(1), 0), state)),
		    WORK_ENQUEUED);
}

/* The watchdog polls a copy of the work, which shares its end event. */
static struct work_spec classic_spec(struct planning *plan, struct range_operand work)
{
	return (struct work_spec){
		.operands = {
			[WORK_KEY] = load(work, member(plan, CLASSIC_FINISHED, WORD, 0)),
			[WORK_OBJECT] = work,
			[WORK_SEQ] = load(work, member(plan, CLASSIC_GET_SEQ, WORD, 0)),
			[WORK_TELLS_START] = load(work, member(plan, CLASSIC_STARTED, 1, 0)),
			[WORK_OP_TYPE] = load(work, optional_member(plan, CLASSIC_PRINT, 1, 0)),
			[WORK_TIMEOUT_MS] = load(work, optional_member(plan, CLASSIC_GET_TIMEOUT, WORD, 0)),
		},
	};
}

static void plan_classic(struct planning *plan)
{
	struct work_spec polled = classic_spec(plan, argument(0));
	/* Passed by value or by reference, the pointer is behind another. */
	struct work_spec enqueued = classic_spec(plan, load(argument(1), 0));

	/* Up to PyTorch 2.2 a work has a list of devices, which that function reads first. */
	plan->understood &= !plan->search->functions[CLASSIC_OF_DEVICES].whole.address;
	enqueued.operands[WORK_BACKEND] = argument(0);
	probe_question(plan, CLASSIC_STARTED, polled, WORK_HAS_STARTED);
	probe_question(plan, CLASSIC_FINISHED, polled, WORK_HAS_COMPLETED);
	probe_question(plan, CLASSIC_TIMEOUT, polled, WORK_HAS_TIMED_OUT);
	probe_entry(plan, CLASSIC_FAILURE, polled, WORK_FAILED);
	probe_entry(plan, CLASSIC_ENQUEUE, enqueued, WORK_ENQUEUED);
}

static bool add_backend(const struct work_search *search, const struct binary *binary,
			work_probes *probes, void (*plan_backend)(struct planning *plan))
{
	struct planning plan = { search, binary, probes, true };
	size_t before = probes->count;

	plan_backend(&plan);
	if (!plan.understood)
		probes->count = before;
	return plan.understood;
}

const char *work_search_finish(const struct work_search *search, const struct binary *binary,
			       work_probes *probes)
{
	const char *unknown = NULL;

	if (search->has_nccl2 && !add_backend(search, binary, probes, plan_nccl2))
		unknown = "c10d::nccl2";
	if (search->has_classic && !add_backend(search, binary, probes, plan_classic))
		unknown = "ProcessGroupNCCL";
	return unknown;
}
