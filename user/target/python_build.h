/* Recognises CPython in a file, and knows where each version keeps what the frame walker reads. */
#pragma once

#include "python/python.h"
#include "target/binary.h"

struct python_build {
	char version[24]; /* "3.12", "3.13 free-threaded", "before 3.9" */
	bool supported;
	struct python_runtime runtime; /* with addresses as linked */
};

/* Returns false if the file is no interpreter; quickly for most. */
bool python_identify(const struct binary *binary, struct python_build *build);

/* The runtime of a supported build that is loaded with `bias`. */
struct python_runtime python_runtime_at(const struct python_build *build, uint64_t bias);

/* Of Python 3.`minor`, or NULL. */
const struct python_layout *python_layout_of(unsigned minor, bool free_threaded);
