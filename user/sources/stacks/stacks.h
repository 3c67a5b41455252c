/* What others may ask of a capture's stacks. */
#pragma once

struct capture;
struct traced_process;

/* From any thread: every thread gets a snapshot at the next checkpoint, with reason "request". */
void capture_ask_for_stacks(struct capture *capture);

/* On the event thread: the same for a process that may be in a call entered while unprobed. */
void capture_ask_what_was_missed(struct capture *capture, const struct traced_process *process);
