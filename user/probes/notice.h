/*
 * A message to the event thread on what is being watched, mostly from the prober. Whoever takes it
 * from the mailbox frees it.
 */
#pragma once

#include "probes/api.h"
#include "probes/costs.h"

/* One group of a process's probes has come or gone, or its calls have a new price. */
struct probe_change {
	enum source_id source;
	enum probe_group group;
	bool live;
	int64_t since;
	uint32_t links; /* on each address, for all processes together */
	bool stepped, entry_only;
	struct probe_costs costs;
};

enum notice_kind {
	NOTICE_COVERAGE,
	NOTICE_PROBES,
	NOTICE_RELEASED,
};

struct notice {
	enum notice_kind kind;
	uint64_t image; /* 0 for the whole capture */
	uint64_t file;	/* tells two files with one path apart */
	enum source_id source;
	const char *state;	/* a literal; NULL if the probes never came */
	const char *gap_reason; /* a literal; NULL if the time before `since` is no gap */
	int64_t mapped, since;
	uint32_t functions;
	int group; /* -1 for all of the source's */
	bool is_new_library;
	struct probe_change change; /* of a NOTICE_PROBES */
	char version[48], build_id[48];
	char detail[256];
	char path[];
};

struct notice *notice_new(enum notice_kind kind, const char *path);

const char *probe_group_name(enum probe_group group);
