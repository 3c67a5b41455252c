/*
 * Finds one process's training steps among its ranges. A step ends with the first optimizer step
 * that follows a backward pass, so several optimizers make one step, and so does gradient
 * accumulation. All zeros is a process that has not begun.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "trace/schema.h"

enum step_part {
	PART_OTHER,
	PART_DATALOADER,
	PART_FORWARD,
	PART_BACKWARD,
	PART_OPTIMIZER_STEP,
	PART_ZERO_GRAD,
};

struct steps {
	int64_t number, start;
	bool begun;
	bool computing; /* this step has reached a forward or backward pass */
	bool has_backward, ever_backward;
	unsigned backwards, optimizers; /* open now: both kinds nest */
	bool forward_unlabelled;	/* nothing has been labelled forward since... */
	int64_t forward_start;		/* ...this */
};

/*
 * Returns true if this is a backward pass whose forward pass had no label. That then ran from
 * `forward_start` until now.
 */
bool steps_begin(struct steps *steps, enum step_part part, int64_t time);

/* Returns true if this ends the current step. The caller then calls steps_advance(). */
bool steps_end(struct steps *steps, enum step_part part, int64_t time);
void steps_advance(struct steps *steps, int64_t time);

/* A part whose end was not seen. */
void steps_abandon(struct steps *steps, enum step_part part);

enum step_part step_part_of_label(const char *label);
/* The type of a label that is this part. */
extern const enum type_id label_types[PART_ZERO_GRAD + 1];
