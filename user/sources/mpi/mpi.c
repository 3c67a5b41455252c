/*
 * MPI: the calls in which a rank waits for others, mostly by spinning. They are ranges, with no
 * return probe, because they run the program's own reductions and error handlers.
 */
#include "sources/ranges/family.h"
#include "sources/ranges/ranges.h"
#include "sources/registry.h"

/* clang-format off */
/* Each function, and whether it is between two ranks. */
#define FUNCTIONS(X) \
	X(Allreduce, false) X(Reduce, false) X(Reduce_scatter, false) X(Reduce_scatter_block, false) \
	X(Allgather, false) X(Allgatherv, false) X(Gather, false) X(Gatherv, false) \
	X(Scatter, false) X(Scatterv, false) X(Alltoall, false) X(Alltoallv, false) \
	X(Bcast, false) X(Barrier, false) X(Wait, false) X(Waitall, false) X(Waitany, false) \
	X(Send, true) X(Ssend, true) X(Recv, true) X(Mrecv, true) X(Sendrecv, true) \
	X(Probe, true) X(Mprobe, true)

#define NUMBER(name, p2p) FUNCTION_##name,
enum { FUNCTIONS(NUMBER) FUNCTION_COUNT };

#define DESCRIPTION(name, p2p) { "MPI_" #name, p2p },
static const struct { const char *name; bool p2p; } functions[] = { FUNCTIONS(DESCRIPTION) };

#define EDGES(symbol, number) \
	{ symbol, RANGE_BEGIN, { [RANGE_KEY] = FRAME, [RANGE_FIRST] = FIXED(number) } }, \
	{ symbol, RANGE_END, { [RANGE_KEY] = FRAME }, .at_exits = true },
/*
 * A profiler's wrapper has the plain name, and Fortran's bindings go around that. MPI 4 adds a twin
 * for large counts, which mpi4py prefers.
 */
#define ROWS(name, p2p) EDGES("PMPI_" #name, FUNCTION_##name) EDGES("PMPI_" #name "_c", FUNCTION_##name)
static const struct range_row rows[] = { FUNCTIONS(ROWS) };

static void describe(struct event *event, const struct range *range)
{
	event_set_text(event, FIELD_NAME, functions[range->values[0] % FUNCTION_COUNT].name);
	event_flag_if(event, FIELD_P2P, functions[range->values[0] % FUNCTION_COUNT].p2p);
}

static const struct range_family waits = {
	SOURCE_MPI, TYPE_MPI_WAIT, GROUP_WAIT, RANGE_ROWS(rows), .describe = describe,
	.sentinel = "PMPI_Allreduce", .missing = "the ends of this MPI's functions cannot be found",
};
/* clang-format on */

static const struct range_table mpi_ranges = { &waits, 1 };
static const struct api_table mpi_table = { .source = SOURCE_MPI, .flags = API_GPU_JOBS_ONLY };

const struct source mpi_source = {
	.name = "mpi",
	.by_default = true,
	.tables = { &mpi_table },
	.ranges = &mpi_ranges,
	.modules = { &range_module },
};
