/*
 * The core BPF object: loading it, its maps and iterators, the objects that share its maps, and the
 * links that the capture holds. Loading and attaching are safe on any thread.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/buffer.h"
#include "base/error.h"
#include "kernel/closer.h"
#include "kernel/features.h"
#include "kernel/skipped_runs.h"

struct bpf_object;
struct bpf_program;
struct rings;

/* Whom to trace. It is read only during kernel_open(). */
struct kernel_options {
	enum scope_kind scope;
	const pid_t *pids;
	size_t pid_count;
	const char *cgroup;
	pid_t command_pid;
	uint32_t sources;
	uint64_t ring_size;
	bool light;
};

/* A probe may need either kind of link, so a program comes twice; see bpf/uprobe_program.h. */
struct uprobe_program {
	struct bpf_program *multi, *single;
};

struct kernel {
	struct core_bpf *skeleton;
	struct bpf_object *object;
	struct features features;
	struct control *control; /* shared with the programs */
	struct call_spec *specs;
	struct uprobe_program enter, leave, session;
	struct rings *rings;
	struct closer *closer;
	struct skipped_runs skipped_runs;
	atomic_uint lost_mappings; /* of kernel/code_feed.h */
	int cgroup_fd;

	pthread_mutex_t lock; /* for `links` */
	struct links links;
	int search_link, checkpoint_link, inode_link;
};

/* Loads the programs but attaches none. kernel_close() undoes this, also after a failure. */
int kernel_open(struct kernel *kernel, const struct kernel_options *options, struct error *err);
void kernel_close(struct kernel *kernel);

int kernel_attach_core(struct kernel *kernel, struct error *err);

/* Before loading, for each uprobe program: keeps the kinds that this kernel can use. */
void kernel_prepare_uprobes(const struct kernel *kernel, struct uprobe_program program);
/* Loads an opened object that includes core.h, sharing the core's maps. */
int kernel_load(struct kernel *kernel, struct bpf_object *object, struct error *err);
/*
 * Attaches a program and its spares by their section. Runs that the kernel skips count as lost
 * events of `source`.
 */
int kernel_attach(struct kernel *kernel, struct bpf_object *object, const char *program,
		  enum source_id source, enum tracepoint_role role, struct error *err);
/* Hands every link of kernel_attach() to the closer. */
void kernel_detach(struct kernel *kernel);

int kernel_map_fd(const struct kernel *kernel, const char *name);

/* Runs an iterator and appends its output. */
int kernel_iterate(int link, struct buffer *out);

/* Identifies the inode that uprobes on this file go to. From one thread only; 0 on failure. */
uint64_t kernel_real_inode(struct kernel *kernel, int fd);

uint64_t kernel_lost(const struct kernel *kernel, enum source_id source);
