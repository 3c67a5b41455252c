/* Probes on one file that come and go together, and the notices that tell of them. */
#pragma once

#include "capture/probes.h"

#define EVERY (-1)

enum share {
	SHARE_FILE,    /* probed once for every user of the file */
	SHARE_PROCESS, /* probed for each process */
	SHARE_GPU_JOB, /* the same, once the process is known to be part of a GPU job */
};

struct probe_set {
	enum share share;
	int source, group; /* or EVERY */

	struct links links;
	bool tried, paused, entry_only;
	int error;
	int64_t since; /* when it last came or went */
};

/* A file, as one process reaches it. */
struct probe_place {
	const struct site_list *list;
	struct binary *binary;
	uint64_t file; /* equal for all paths to one inode */
};

enum share share_of(const struct probes *probes, const struct site *site);
enum probe_group group_of(const struct site *site);

/* `request` is NULL for a whole file. */
void probe_set_attach(struct probes *probes, struct probe_set *set, const struct probe_place *place,
		      const struct probe_request *request);
void probe_set_detach(struct probes *probes, struct probe_set *set);

/* `first` is for the first word on this file to this process. */
void probe_set_report(struct probes *probes, const struct probe_set *set,
		      const struct probe_place *place, const struct probe_request *request,
		      bool first);
void probe_notes_report(struct probes *probes, const struct probe_place *place,
			const struct probe_request *request);
