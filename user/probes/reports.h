/* The prober's word to the event thread on what its probes cover. */
#pragma once

#include "probes/state.h"

/* Tells a process the state of one of a file's sets, if that has changed. */
void probe_set_report(struct probes *probes, struct file_use *use, size_t index);

/* Tells a process what could not be probed in a file. */
void probe_notes_report(struct probes *probes, const struct file_use *use);
