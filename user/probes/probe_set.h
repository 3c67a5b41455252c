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

#include "probes/probes.h"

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

enum probe_group group_of(const struct site *site);
bool probe_set_holds(const struct probes *probes, const struct probe_set *set,
		     const struct site *site);

/* Divides the file's sites into sets. */
void probe_sets_choose(const struct probes *probes, struct probed_file *file);

/* Attaches and detaches until the links are as the users wish, and tells each user what changed. */
void probe_sets_update(struct probes *probes, struct probed_file *file);

/* Every call of the process that began before `oldest_call` has ended. */
void probe_sets_review(struct file_use *use, int64_t oldest_call);

/* Closes the links of a process that has ended. */
void probe_sets_leave(struct probes *probes, struct file_use *use);
