/*
 * Which processes have stopped getting anywhere, so that the stacks of all their relatives are
 * worth a look: after 2 s, and from then on less and less often. For the event thread. All zeros is
 * ready, and the holder clears the map.
 */
#pragma once

#include "capture/module.h"

struct quiet_watch {
	struct map processes;	      /* by image */
	struct quiet_process *cached; /* the last that had an event */
};

void quiet_add(struct quiet_watch *watch, const struct traced_process *process, int64_t now);
void quiet_note_python(struct quiet_watch *watch, uint64_t image);
void quiet_forget(struct quiet_watch *watch, const struct traced_process *process);
void quiet_take(struct quiet_watch *watch, const struct traced_thread *thread,
		const struct event *event);

/* At each checkpoint; then quiet_is_due() tells whose turn it is. */
void quiet_review(struct quiet_watch *watch, struct capture *capture, int64_t now, bool last);
bool quiet_is_due(const struct quiet_watch *watch, const struct traced_process *process);
