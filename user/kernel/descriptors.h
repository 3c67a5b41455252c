/* The tracer's limit on open files. Each library in use takes one, and so does each perf event. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Raises the limit as far as is allowed, and returns it. */
uint64_t descriptors_raise_limit(void);

/* How many it takes to load the programs and trace a small process. */
uint64_t descriptors_needed(void);

/* How many more can be opened, counting no further than `enough`. */
uint64_t descriptors_free(uint64_t enough);

/* `error` is an errno of either sign. */
bool is_out_of_descriptors(int error);

/* One line that names the limit, and how to raise it. */
struct descriptor_shortage {
	char text[192];
};

struct descriptor_shortage descriptor_shortage(void);
