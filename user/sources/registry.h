/* The sources that bpf/sources.h lists, and the names that -t takes for them. All is constant. */
#pragma once

#include "base/error.h"
#include "capture/source.h"

#define SOURCE_DECLARATION(id, definition) extern const struct source definition;
SOURCES(SOURCE_DECLARATION)
#undef SOURCE_DECLARATION

extern const struct source *const source_registry[SOURCE_COUNT];

uint32_t sources_default(void);

/* Whether a file of this name is a job library of any source. */
bool sources_mark_job(const char *library);

/* NULL for an unknown number. Says which argument is a descriptor, counting from 1, or 0. */
const char *sources_name_syscall(int number, int *fd_argument);

/* A list of names in any case, `default` and `none`; a leading minus takes one away. */
int sources_parse(const char *list, uint32_t *sources, struct error *err);
/* Those that such a list asks for by their own name, and does not take away again. */
uint32_t sources_named(const char *list);
