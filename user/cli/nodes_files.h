/*
 * Where the nodes' traces go. The blocks of a chunk must lie together, so each node gets a file in
 * a private directory, and these are joined at the end. One node alone writes to the output itself.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

/* All zeros is one that has not been opened. */
struct node_files {
	char *path;	 /* of the output; NULL if the traces are not kept */
	char *directory; /* of the parts, while there are any */
	int output, folder;
	bool is_file;	/* the output is no pipe or device */
	VEC(int) parts; /* by node; -1 until it has sent something */
	uint64_t bytes;
	struct error failure; /* of the first write that failed */
};

/* Creates `path`, or if that is NULL the first free sidelightN.sltrace. */
int node_files_create(struct node_files *files, const char *path, bool force, struct error *err);
int node_files_prepare(struct node_files *files, size_t nodes, struct error *err);

void node_files_add(struct node_files *files, size_t node, const void *data, size_t size);

/* The file or directory to read for all that has come. */
char *node_files_source(const struct node_files *files);

/* Which node's trace is in a file of that source. */
size_t node_files_node_of(const struct node_files *files, const char *path);

/* Puts the parts into the output. If that fails they are kept, and the error says where. */
int node_files_join(struct node_files *files, struct error *err);

/* Removes the parts, and unless `keep` is set, the output. */
void node_files_close(struct node_files *files, bool keep);
