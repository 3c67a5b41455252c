/* Fills nsys's tables of what ran on the GPUs. All zeros is a writer that has written nothing. */
#pragma once

#include "export/sqlite/database.h"

struct gpu_writer {
	struct map listed; /* the devices that have their row */
	struct buffer name;
};

void gpu_writer_add(struct gpu_writer *writer, struct database *database, const struct event *work);
void gpu_writer_free(struct gpu_writer *writer);

/* Fills the tables that name the kinds of copies and of memory. */
void add_transfer_kinds(struct database *database);
