/* What the owner of a capture may ask of its stacks. */
#pragma once

struct capture;

/* From any thread: every thread gets a snapshot at the next checkpoint, with reason "request". */
void capture_ask_for_stacks(struct capture *capture);
