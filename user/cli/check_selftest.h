/* A whole capture of a child that calls a function of the tracer's own a known number of times. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct selftest {
	uint32_t made, seen;
	int64_t call_cost;
	bool multi_uprobe, session_uprobe, returns_under_seccomp;
};

/* Fails unless every call came back, with its argument. */
int selftest_run(struct selftest *test, struct error *err);
