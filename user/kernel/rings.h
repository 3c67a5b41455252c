/*
 * The ring buffers and the thread that does nothing but empty them, into batches for the event
 * thread. When that thread falls too far behind, draining pauses and BPF counts what is lost.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

#define RING_SIZE_MIN (UINT64_C(64) << 10)
#define RING_SIZE_MAX (UINT64_C(1) << 30)

struct bpf_map;
struct rings;

/* Records in no particular order, each after a uint64_t size and padded to 8 bytes. */
struct batch {
	struct buffer records;
	int64_t drained_at; /* monotonic; what ended before this is here or in an earlier batch */
	bool last;
};

/* Before the object loads. `size` is for each CPU, and 0 chooses one. */
int rings_create(struct rings **created, uint64_t size, struct bpf_map *per_cpu,
		 struct bpf_map *life);
/* After it has loaded. */
int rings_connect(struct rings *rings, struct bpf_map *per_cpu, struct bpf_map *life);
void rings_free(struct rings *rings);

uint64_t rings_size(const struct rings *rings);

/* Before they start: a further origin of records, and a descriptor that says when it has some. */
void rings_feed(struct rings *rings, void (*drain)(void *context, struct buffer *records),
		void *context);
int rings_watch(struct rings *rings, int fd);

int rings_start(struct rings *rings);
/* Asks for a batch now, rather than at the next interval. */
void rings_poke(struct rings *rings);
/* Drains once more, into a batch marked as the last. */
void rings_stop(struct rings *rings);

/* Waits for the next batch, which is valid until the next call. One comes at least every 50 ms. */
struct batch *rings_take(struct rings *rings);

void batch_add(struct buffer *records, const void *record, size_t size);
