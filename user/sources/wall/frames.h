/*
 * Names the frames of wall-clock samples. There are thousands a second, in few places, so each
 * place is worked out once. All zeros is empty. For the event thread.
 */
#pragma once

#include "capture/processes.h"
#include "target/python_reader.h"
#include "wall/wall_records.h"

struct frame_names {
	struct map places; /* an image and a struct wall_frame -> struct frame */
	struct map texts;
	uint64_t generation; /* of both */
	struct frame frames[1 + PYTHON_DEPTH];
};

/* The stack lasts until the next call. */
struct stack frame_names_resolve(struct frame_names *names, struct python_reader *reader,
				 const struct traced_process *process,
				 const struct wall_record *record);

void frame_names_clear(struct frame_names *names);
