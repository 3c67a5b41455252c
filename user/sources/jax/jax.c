/* JAX: the steps that a program marks with jax.profiler.StepTraceAnnotation. */
#include "python/python.h"
#include "sources/ranges/family.h"
#include "sources/ranges/ranges.h"
#include "sources/registry.h"

#define TYPE_NAME 24 /* in a type object */

/* clang-format off */
/*
 * Every annotation is a TraceMe, which is made and destroyed whether or not a profiler runs. Its
 * constructor is inlined into nanobind's call, where args[0] is the annotation, of a telling class.
 */
static const struct range_row rows[] = {
	{ "_ZZN8nanobind6detail11func_create*4init*14TraceMeWrapper*8__invokeE*", RANGE_BEGIN,
	  { [RANGE_TEXT] = ARG_AT(1, 0, PYTHON_OBJECT_TYPE, TYPE_NAME, 0) }, RANGE_TEXT_BYTES },
	{ "_ZN8nanobind6detail13wrap_destructI*14TraceMeWrapperE*", RANGE_END },
};

static const struct range_family annotations = {
	SOURCE_JAX, TYPE_JAX_STEP, GROUP_WAIT, RANGE_ROWS(rows), .stacked = true,
	.step_type = TYPE_JAX_STEP, .step_label = "StepTraceAnnotation",
};
/* clang-format on */

static const struct range_table jax_ranges = { &annotations, 1 };
static const struct api_table jax_table = { .source = SOURCE_JAX };

const struct source jax_source = {
	.name = "jax",
	.by_default = true,
	.tables = { &jax_table },
	.ranges = &jax_ranges,
	.modules = { &range_module },
};
