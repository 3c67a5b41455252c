#include "sources/ranges/family.h"

#include "base/clock.h"

/* clang-format off */
const struct range_family range_families[FAMILY_COUNT] = {
	[FAMILY_PUSH_POP] = { SOURCE_NVTX, GROUP_HOT, .stacked = true, .sentinel = "nvtxGlobals_v3",
		.missing = "its NVTX calls are inlined, which leaves nothing to probe" },
	[FAMILY_START_END] = { SOURCE_NVTX, GROUP_HOT, .stacked = true, .process_wide = true },
	[FAMILY_MARK] = { SOURCE_NVTX, GROUP_HOT },
	[FAMILY_RECORD_FUNCTION] = { SOURCE_TORCH, GROUP_WAIT, .process_wide = true,
		.sentinel = PROFILER "25record_function_enter_newE*",
		.missing = "record_function has no symbols, so there are no labels, DataLoader waits or steps" },
	[FAMILY_BACKWARD] = { SOURCE_TORCH, GROUP_WAIT, .sentinel = "THPVariableClass",
		.missing = "the backward pass has no symbol, or its end cannot be found" },
	[FAMILY_GLOO] = { SOURCE_TORCH, GROUP_WAIT, .process_wide = true,
		.stack_wishes = STACK_IF_COLLECTIVE, .sentinel = GLOO "7enqueueE*",
		.missing = "this release's gloo collectives are not known" },
	[FAMILY_GC] = { SOURCE_PYTHON, GROUP_RARE, .sentinel = "PyGC_Collect",
		.missing = "this Python has neither symbols nor USDT probes for its garbage collector" },
	[FAMILY_GIL] = { SOURCE_PYTHON_GIL, GROUP_HOT, .shortest = 100 * NS_PER_US,
		.sentinel = "PyGC_Collect", .missing = "this Python has no symbol for take_gil" },
};
/* clang-format on */
