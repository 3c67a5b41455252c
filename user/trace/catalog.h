/*
 * What a reader keeps until it is closed: the captures, types, processes and threads of all its
 * files, each once however many chunks define it. Threads hold `lock` while they add to it.
 */
#pragma once

#include <pthread.h>

#include "base/map.h"
#include "base/memory.h"
#include "trace/format.h"

/* Compression lets a small file describe any amount, so a reader stops believing at this much. */
#define LIMIT_READER_MEMORY (UINT64_C(2) << 30)

struct catalog {
	struct map blobs; /* strings and arrays, by content */
	struct map types, process_keys, thread_keys;
	VEC(const struct process *) processes;
	VEC(const struct thread *) threads;
	struct joins *joins; /* NULL unless imports and recordings are read together */
	pthread_mutex_t lock;
	_Atomic uint64_t memory; /* its own and that of the reader's cursors */
};

void catalog_init(struct catalog *catalog);
void catalog_free(struct catalog *catalog);

static inline bool catalog_is_full(const struct catalog *catalog)
{
	return catalog->memory > LIMIT_READER_MEMORY;
}

/* Each parses one record, and sets in->bad if that is malformed. */
void catalog_capture(struct catalog *catalog, struct slice *in, struct capture_info *info);
const struct enum_name *catalog_enum(struct catalog *catalog, struct slice *in);
const struct process *catalog_process(struct catalog *catalog, struct slice *in,
				      const struct capture_info *capture);
const struct thread *catalog_thread(struct catalog *catalog, struct slice *in,
				    const struct process *process,
				    const struct capture_info *capture);

const char *catalog_string(struct catalog *catalog, struct slice *in);

/* `type` and its fields have zeroed padding, and their strings and names come from the catalog. */
const struct event_type *catalog_type(struct catalog *catalog, struct event_type *type);
