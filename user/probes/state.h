/* What the prober knows: files, their sets of probes, and their users. For its thread only. */
#pragma once

#include <stdatomic.h>

#include "probes/costs.h"
#include "probes/sites.h"
#include "probes/write_guard.h"

#define EVERY (-1)

/* The links of one set, for the file or for one process. The file's guard holds them. */
struct attachment {
	bool wanted, entry_only;
	int error;
	uint32_t serial;
	int64_t since; /* when it last came or went */
};

/* Sites that come and go together. */
struct probe_set {
	int source, group; /* or EVERY */
	unsigned flags;	   /* API_PER_PROCESS, and API_GPU_JOBS_ONLY where that matters */
	bool crowded;
	struct attachment shared;
	uint32_t own_count; /* of users with a link of their own */
};

/* One process's part in a set. */
struct set_use {
	struct attachment own;
	bool own_is_idle; /* no call that it saw begin is still open */
	const char *told; /* the state in the last notice; NULL before the first */
	uint32_t told_links;
};

struct probed_process {
	unsigned traits;
	uint8_t wishes[SOURCE_COUNT][GROUP_COUNT]; /* enum probe_wish */
	VEC(struct file_use *) uses;
};

struct file_use {
	struct probed_process *process;
	struct probed_file *file;
	struct binary *binary; /* the file, by the path that the process has it from */
	struct probe_request request;
	VEC(struct set_use) sets; /* in the order of the file's */
};

struct probed_file {
	struct examined *examined;
	const struct site_list *list;
	struct binary *binary;
	struct write_guard *guard; /* NULL if `error` is set */
	int error;
	struct file_key rewritten; /* as last seen, after the guard has tripped */
	uint32_t last_serial;
	bool predicted, needs_update;
	VEC(struct probe_set) sets;
	VEC(struct file_use *) uses;
};

struct probes {
	struct prober_setup setup;
	struct planner planner;
	struct write_guards *guards;
	uint32_t left_out;	  /* the sources whose hot probes are off for everyone */
	bool gap_is_open;	  /* some process runs unprobed until the next probes_apply() */
	struct map examined;	  /* by file_key */
	struct map files;	  /* by underlying inode */
	struct map processes;	  /* by image */
	struct probe_costs costs; /* measured when a budget first needs them */
	VEC(struct sample {
		uint64_t image;
		enum source_id source;
		enum probe_group group;
	})
	samples;
	atomic_bool given_up; /* attach nothing more */
	atomic_bool unheard;  /* the trace is finished, so examine nothing more */
};

/* The set that a site belongs in, with no links. */
struct probe_set probe_set_for(const struct probes *probes, const struct site *site);
bool probe_set_holds(const struct probes *probes, const struct probe_set *set,
		     const struct site *site);
bool probe_set_is_left_out(const struct probes *probes, const struct probe_set *set);
bool probe_set_is_brief(const struct probes *probes, const struct probe_set *set);
