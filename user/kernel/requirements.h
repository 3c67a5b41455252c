/* What tracing needs of this machine, each with the fix for when it is not met. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define REQUIREMENT_COUNT 11

struct requirement {
	const char *name;
	bool unmet;
	bool fatal; /* if not, it is the likely cause only once something has failed */
	char detail[256];
	const char *fix;
};

/* Fills in every check, whether or not it found something. */
void requirements_check(struct requirement checks[REQUIREMENT_COUNT]);

/* Fails if tracing cannot work at all. */
int requirements_enforce(struct error *err);

/* Adds the likely causes under a refusal by the kernel. */
void requirements_advise(struct error *err);
