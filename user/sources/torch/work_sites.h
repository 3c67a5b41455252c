/*
 * Where PyTorch's NCCL backends are probed, and where their work objects keep what. The offsets
 * come from the code of small functions that read them. It needs no BPF. For one thread; all zeros
 * is a search that has seen nothing.
 */
#pragma once

#include "base/memory.h"
#include "target/decode.h"
#include "torch/work_records.h"

#define WORK_FUNCTIONS 24

struct work_search {
	struct work_function {
		struct code_span whole, cold;
	} functions[WORK_FUNCTIONS];
	bool has_nccl2, has_classic; /* c10d::nccl2, and c10d::ProcessGroupNCCL */
};

struct work_probe {
	uint64_t address; /* as linked */
	bool at_exit;
	struct work_spec spec;
};

typedef VEC(struct work_probe) work_probes;

/* Give it each symbol of a file. */
void work_search_symbol(struct work_search *search, const struct symbol *symbol);

/*
 * Then adds the probes of each backend that it understands, the one for enqueuing last. Returns the
 * name of one that the file holds and that it does not understand, or NULL.
 */
const char *work_search_finish(const struct work_search *search, const struct binary *binary,
			       work_probes *probes);
