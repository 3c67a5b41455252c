/*
 * Which file each process has its code from. Files are opened without waiting for a stuck mount:
 * one that does not answer is a gap in the trace until it does. For the event thread.
 */
#pragma once

#include "capture/module.h"
#include "target/maps.h"

struct mappings *mappings_new(void);
/* After the processes and the prober are gone. */
void mappings_free(struct capture *capture);

/* The capture's one binary for that file, which it keeps while anything else holds it. */
struct binary *binary_share(struct capture *capture, struct binary *binary);

/* `reason` is as in a struct probe_request. A mapping with `is_program` starts at the program's
 * code. */
void process_map(struct capture *capture, struct traced_process *process,
		 const struct mapping *mapping, bool is_program, int64_t time, const char *reason);
/* process_map() for each file that it maps now, or with a `prefix`, each whose name starts so. */
void process_scan(struct capture *capture, struct traced_process *process, int64_t time,
		  const char *reason, const char *prefix);
void process_inherit_mappings(struct capture *capture, struct traced_process *child,
			      const struct traced_process *parent);
void mappings_end_process(struct capture *capture, const struct traced_process *process);

/* Emits a gap for each file that has yet to answer, and returns whether there is none. */
bool mappings_checkpoint(struct capture *capture, int64_t now, bool last);
/* After a checkpoint: tries those files again, and closes the ones that nobody uses. */
void mappings_retry(struct capture *capture);
void mappings_reap(struct capture *capture);
