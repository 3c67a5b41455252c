/*
 * The simulated GPU behind the driver stand-in: ordered, asynchronous streams, and events. A
 * process has one, whichever device it chooses. Any thread may call these.
 */
#ifndef SIM_DEVICE_H
#define SIM_DEVICE_H

#include "graph.h"
#include "work.h"

#pragma GCC visibility push(hidden)

/* Streams live as long as the process. The handles NULL, 1 and 2 all name the default one. */
CUstream device_new_stream(void);
CUevent device_new_event(void);
void device_free_event(CUevent event);

/* Queues or captures the work. It returns at once, unless the stream is full. */
CUresult device_submit(CUstream stream, const struct work *work);
/* In a capture these only order its work, unless they are `external`. */
CUresult device_record_event(CUstream stream, CUevent event, bool external);
CUresult device_await_event(CUstream stream, CUevent event, bool external);

CUresult device_begin_capture(CUstream stream);
CUresult device_end_capture(CUstream stream, CUgraph *graph);
/* The graph that the stream is being captured into, or NULL. */
CUgraph device_capture(CUstream stream);

CUresult device_query_stream(CUstream stream);
CUresult device_event_time(CUevent event, uint64_t *time);
CUresult device_wait_for_stream(CUstream stream);
CUresult device_wait_for_event(CUevent event);
CUresult device_wait_for_all(void);

/* One turn of a waiting loop: it spins, as CUDA does by default, or sleeps. */
void device_relax(void);
void device_set_blocking(bool blocking);

#pragma GCC visibility pop
#endif
