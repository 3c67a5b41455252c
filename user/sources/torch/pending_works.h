/*
 * The works of one process that PyTorch has not yet seen end. Each becomes one event, from its
 * enqueue to its end. For the event thread; set `capture` and `process`, and zero the rest.
 */
#pragma once

#include "capture/module.h"
#include "torch/work_records.h"

struct pending_works {
	struct capture *capture;
	struct traced_process *process;
	struct map works;   /* by key, oldest first */
	struct map threads; /* by tid */
	struct map groups;  /* by the backend's address -> struct process_group */
	struct map names;   /* by the address of their text */
};

void pending_works_take(struct pending_works *pending, struct traced_thread *thread,
			const struct work_spec *spec, const struct work_record *record);

/* A work's size, communicator and stack are those of the calls of NCCL that made it. */
void pending_works_note_nccl(struct pending_works *pending, const struct traced_thread *thread,
			     const struct event *call);

void pending_works_list(struct pending_works *pending, int64_t now);
void pending_works_end_thread(struct pending_works *pending, const struct traced_thread *thread);
/* Emits each as one whose end is unknown. */
void pending_works_cut(struct pending_works *pending, int64_t time);
void pending_works_free(struct pending_works *pending);
