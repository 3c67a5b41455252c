/* What the prober is given at its start, and the terms in which it is asked for things. */
#pragma once

#include "base/map.h"
#include "kernel/kernel.h"
#include "kernel/mailbox.h"
#include "probes/api.h"
#include "target/binary.h"

struct site_list;

#define SOURCE_TABLES 2

/* What becomes of a source's hot probes. The last two come and go for all processes at once. */
enum hot_probes {
	HOT_PROBED,
	HOT_LEFT_OUT, /* at first */
	HOT_BRIEF,    /* only the rows with `brief_classes`, and only their entries */
};

struct probed_source {
	const char *name;
	const struct api_table *tables[SOURCE_TABLES]; /* none if the source is off */
	const char *pause_reason; /* a literal; NULL if its probes are never paused */
	enum hot_probes hot;
	uint64_t brief_classes;
};

/* The prober keeps a copy. What it points to must outlive the prober. */
struct prober_setup {
	struct kernel *kernel;
	struct mailbox *notices; /* takes struct notice */
	int64_t epoch;		 /* time 0, by clock_now() */
	struct probed_source sources[SOURCE_COUNT];
	bool per_file;	    /* probe each file for all its users, however few they are */
	bool gpu_jobs_only; /* heed API_GPU_JOBS_ONLY */
	bool brief_nested;  /* heed API_BRIEF_WHEN_NESTED */

	/* On the prober's thread: each symbol of a file, and then the file, to add sites to. */
	void *context;
	void (*symbol)(void *context, struct binary *binary, const struct symbol *symbol);
	void (*find_sites)(void *context, struct binary *binary, struct site_list *sites);
};

/* A process that has begun to use a file. */
struct probe_request {
	uint64_t image;
	int64_t time;
	const char *reason; /* how its code came to run unprobed from `time` on; NULL if it always
			       had */
	bool seccomp;
	bool ended; /* the prober's own: its release is already in the queue */
};

/* What the budget wants of one group of a process's probes. */
enum probe_wish {
	WISH_LIVE,
	WISH_PAUSED,
	WISH_SAMPLE, /* live for a moment, and then paused */
};

/* What is known of a process beyond its files. */
enum process_trait {
	TRAIT_GPU_JOB = 1 << 0,
	TRAIT_CALLER = 1 << 1,	   /* it has made a traced call, unlike an idle worker */
	TRAIT_LEADERLESS = 1 << 2, /* its main thread has exited, and no pid filter matches it */
};
