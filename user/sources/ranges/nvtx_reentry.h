/*
 * Each NVTX function calls through a pointer, which at first leads to a stub that initialises NVTX
 * and calls the function again. Unless the compiler inlined that second call, a probe would see the
 * first range of a process begin twice.
 */
#pragma once

#include "ranges/range_records.h"
#include "target/decode.h"

/*
 * How BPF tells the call of `function` that is going to come again, or all zeros if none is. The
 * stub is the symbol NAME_impl_init_v3. It is all zeros in NVIDIA's stripped libraries.
 */
struct range_reentry nvtx_reentry_of(const struct binary *binary, uint64_t function,
				     struct code_span stub);
