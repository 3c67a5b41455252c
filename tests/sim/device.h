/* The simulated GPU behind the driver stand-in: ordered, asynchronous streams, and events. */
#ifndef SIM_DEVICE_H
#define SIM_DEVICE_H

#include <stdbool.h>

#include "cuda.h"

#pragma GCC visibility push(hidden)

/* Streams and events live as long as the process, so queued work never outlives them. */
CUstream device_new_stream(void);
CUevent device_new_event(void);

/* These return at once. The handles NULL, 1 and 2 all name the default stream. */
void device_run_kernel(CUstream stream, uint64_t duration_ns);
void device_run_function(CUstream stream, CUhostFn function, void *data);
void device_record_event(CUstream stream, CUevent event);
void device_await_event(CUstream stream, CUevent event);

bool device_stream_done(CUstream stream);
bool device_event_done(CUevent event);
bool device_done(void);

/* One turn of a waiting loop: it spins, as CUDA does by default, or sleeps. */
void device_relax(void);
void device_set_blocking(bool blocking);

#pragma GCC visibility pop
#endif
