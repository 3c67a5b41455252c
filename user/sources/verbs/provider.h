/*
 * Finds the data path of a libibverbs provider in its file. Programs post and poll through
 * function pointers that lead straight into the provider, whose symbols are stripped.
 */
#pragma once

#include "base/map.h"
#include "target/binary.h"

enum provider_role {
	ROLE_POST_SEND = 1 << 0,
	ROLE_POST_RECV = 1 << 1,
	ROLE_POST_SRQ_RECV = 1 << 2,
	ROLE_POLL_CQ = 1 << 3,
	/* These may go into an ibv_qp_ex or an ibv_cq_ex. Which slot, if any, shows at run time. */
	ROLE_QP_EX = 1 << 4,
	ROLE_CQ_EX = 1 << 5,
};

struct provider_function {
	uint64_t address;
	unsigned roles;
};

bool is_verbs_provider(const struct binary *binary);

/* False for a well-known provider whose kernel driver is not loaded, so that it cannot be used. */
bool verbs_provider_has_driver(const char *path);

/* Fills `functions` with struct provider_function, by address. */
void verbs_provider_scan(const struct binary *binary, struct map *functions);
