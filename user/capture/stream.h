/* The event thread: records in order of time, to modules, to the sink; and the checkpoints. */
#pragma once

#include "capture/module.h"

void *stream_run(void *capture);
void stream_dispatch(struct capture *capture, const struct record *record, size_t size);
/*
 * Emits what is open at `now` and flushes the sink. `open` is the checkpoint iterator's, or NULL.
 */
void stream_flush(struct capture *capture, struct buffer *open, int64_t now, bool last);
/* Adopts the tasks that belong in the scope. `everyone` also reports the known ones again. */
int stream_search(struct capture *capture, bool everyone);
