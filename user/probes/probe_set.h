/*
 * The probes of one file: the links that serve its users, and the notices that tell of them. For
 * the prober's thread only.
 *
 * A set of probes is attached either once for the file, or once for each process. The file's link
 * covers a new process at once, but every user of the file on the machine takes its traps. A
 * process's own link spares the others, but each trap walks all the links on its address. So a
 * capture that is limited to some processes starts with their own links, and changes to the
 * file's when they become a crowd.
 */
#pragma once

#include "probes/state.h"

/* Divides the file's sites into sets. */
void probe_sets_choose(const struct probes *probes, struct probed_file *file);

/* Attaches and detaches until the links are as the users wish, and tells each user what changed. */
void probe_sets_update(struct probes *probes, struct probed_file *file);

/* Every call of the process that began before `oldest_call` has ended. */
void probe_sets_review(struct file_use *use, int64_t oldest_call);

/* Closes the links of a process that has ended. */
void probe_sets_leave(struct probes *probes, struct file_use *use);
