/* The names of a job's nodes, from a list as Slurm writes it or from an MPI hostfile. */
#pragma once

#include "base/map.h"

#define HOSTS_LIMIT 65536

/* All zeros is an empty one. The names are the map's keys, each once and in the order given. */
struct host_list {
	struct map names;
};

/* As in "a,b", "a:8 b:8" or "n[01-16,20]". A name that could pass for an option is refused. */
int host_list_add(struct host_list *list, const char *text, struct error *err);

/* One host or list on each line. Comments, and settings such as slots=8, are ignored. */
int host_list_read(struct host_list *list, const char *path, struct error *err);

void host_list_free(struct host_list *list);
