/* What can be watched: the names that -t takes, and every table of functions. */
#pragma once

#include "base/error.h"
#include "probes/api.h"

const char *source_name(enum source_id source);
const char *probe_group_name(enum probe_group group);
uint32_t sources_default(void);

/* A list of names in any case, `default` and `none`; a leading minus takes one away. */
int sources_parse(const char *list, uint32_t *sources, struct error *err);
/* Whether such a list asks for the source by its own name, and does not take it away again. */
bool sources_list_names(const char *list, enum source_id source);

/* The names joined by commas, for free(). */
char *sources_format(uint32_t sources);

/* NULL past the last. */
const struct api_table *api_table_at(size_t index);

extern const struct api_table cuda_runtime_table, cuda_driver_table, cuda_runtime_poll_table,
	cuda_driver_poll_table, nccl_table, verbs_table, cublas_table, cudnn_table, nvtx_table,
	torch_table, python_table, python_gil_table;
