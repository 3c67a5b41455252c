/*
 * Lets a slice nest in a parent that begins at the same moment, which is common in a file that
 * counts microseconds. Perfetto needs the parent's begin mark first, but the parent comes later.
 * So end marks are written at once, and begin marks wait to be written in reverse.
 *
 * It owns copies of the events. All zeros is empty.
 */
#pragma once

#include "export/perfetto/packets.h"

struct late_begins {
	VEC(struct slice) slices;
	int64_t unwritten_from; /* no mark that was written begins at this time or later */
};

/* In place of packets_add_slice(), for a slice that has an event and no name of its own. */
void late_begins_add(struct late_begins *late, struct packets *packets, const struct slice *slice);
void late_begins_flush(struct late_begins *late, struct packets *packets);
void late_begins_free(struct late_begins *late);
