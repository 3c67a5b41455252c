/* Where a build of NCCL keeps a communicator's identity, read from the code of its own getters. */
#pragma once

#include "probes/api.h"

/* The offset of this in a communicator is anchor 0. */
struct nccl_identity {
	uint64_t hash;
	int32_t rank, size;
};

void nccl_inspect(struct binary *binary, struct api_library *library);
