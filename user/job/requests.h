/*
 * The named ranges of a process that does not train, such as a server's requests. Each is accounted
 * for like a step, but only from its start to its end: between two, the process may just be idle.
 */
#pragma once

#include "job/steps.h"

struct intake;

/* All those of one name. A process has a map of them, by that name. */
struct requests {
	step_list list;
	uint64_t count; /* ever */
	int64_t time;
};

void requests_take(const struct intake *in);

/* Also marks the sites that are still in use. With INT64_MAX it leaves an empty map. */
void requests_forget(struct model *model, struct map *by_name, int64_t before);
