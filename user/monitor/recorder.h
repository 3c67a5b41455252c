/*
 * The flight recorder: the event stream as segments in a store. Events are packed in memory on the
 * caller's thread and stored by a thread of the recorder's own, so a disk that is full or stuck
 * stops the recording and nothing else. What is dropped is counted in the next segment.
 */
#pragma once

#include <stdatomic.h>

#include "monitor/store.h"
#include "trace/event.h"

struct recorder;

/* Any thread may read these. */
struct recorder_status {
	atomic_bool failing;
	_Atomic uint64_t disk_bytes, written_bytes, dropped_events, incidents;
	_Atomic uint64_t mark; /* the last one whose events are stored, or given up */
};

/* The store belongs to the recorder's thread until recorder_free(). */
int recorder_start(struct recorder **started, struct store *store, const struct capture_info *info,
		   struct error *err);
/* Stores what is queued first. */
void recorder_free(struct recorder *recorder);

const struct recorder_status *recorder_status(const struct recorder *recorder);

void recorder_add(struct recorder *recorder, const struct event *event);
/* `mark` is any number of the caller's, which the status gives back. */
void recorder_flush(struct recorder *recorder, int64_t now, bool last, uint64_t mark);

/* Keeps what has been flushed so far. It takes over the incident's buffers. */
void recorder_keep(struct recorder *recorder, struct incident *incident);
