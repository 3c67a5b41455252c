/* What on this machine stands in the way of tracing, each with its fix. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define OBSTACLE_CHECKS 11

struct obstacle {
	const char *name;
	bool present;
	bool fatal; /* if not, it is the likely cause only once something has failed */
	char detail[256];
	const char *fix;
};

/* Fills in every check, whether or not it found something. */
void obstacles_find(struct obstacle checks[OBSTACLE_CHECKS]);

/* Fails if tracing cannot work at all. */
int obstacles_refuse(struct error *err);

/* Adds the likely causes under a refusal by the kernel. */
void obstacles_advise(struct error *err);
