/*
 * Where a file is to be probed: the tables' functions that it holds, and what modules add. Used by
 * the prober's thread only.
 */
#pragma once

#include "probes/plan.h"
#include "probes/setup.h"

struct site {
	uint64_t offset, semaphore; /* in the file */
	uint32_t cookie;
	enum source_id source;
	enum probe_group group;
	unsigned flags; /* of its table */
	bool is_row;	/* probed by the generic programs; if not, by `program` */
	bool on_return; /* a row is then probed on entry as well */
	bool stepped;	/* the kernel cannot emulate the instruction that the probe displaces */
	bool stands_alone;
	struct uprobe_program program;
};

struct site_note {
	enum source_id source;
	const char *state;
	char *detail;
};

struct site_list {
	VEC(struct site) sites;
	VEC(struct site_note) notes;
	VEC(struct table_library {
		const struct api_table *table;
		struct api_library library;
	})
	libraries;
	bool marks_gpu_job;

	/* While the file is being examined. */
	struct planner *planner;
	struct binary *binary;
	struct map addresses;
};

/* The rows of the sources in use, by symbol, and the plans that have been made for them. */
struct planner {
	const struct prober_setup *setup;
	struct map rows;
	uint8_t first_bytes[256 * 256 / 8]; /* the first two bytes of some row's symbol */
	struct map plans;
	struct call_plan *by_spec[CALL_SPECS];
};

void planner_init(struct planner *planner, const struct prober_setup *setup);
void planner_free(struct planner *planner);

void sites_find(struct planner *planner, struct binary *binary, struct site_list *list);
void sites_free(struct site_list *list);

/* The version that the table of a source found in the file, or "". */
const char *sites_version(const struct site_list *list, enum source_id source);

/* For a `find_sites` hook. Addresses are as linked. A row is probed as if its symbol were there. */
void site_add_row(struct site_list *list, const struct api_table *table,
		  const struct api_function *function, uint64_t address);

/* The same for a program of the module's own, whose cookie keeps its upper half for
 * probed_thread(). */
struct custom_site {
	enum source_id source;
	enum probe_group group;
	uint64_t address;
	uint64_t semaphore; /* of a USDT probe, or 0 */
	uint32_t cookie;
	bool exact;		/* it must not move past a costly instruction */
	uint8_t read_arguments; /* one bit each, or 0 if it may read any register */
	bool on_return;
	bool stands_alone; /* it is of use while the module's other probes are paused */
	struct bpf_program *multi, *single;
};

void site_add_custom(struct site_list *list, const struct custom_site *custom);

/* Notes in the coverage of each process that maps the file: STATE_STRIPPED or STATE_FAILED, and
 * why. */
void site_add_note(struct site_list *list, enum source_id source, const char *state,
		   const char *detail);
