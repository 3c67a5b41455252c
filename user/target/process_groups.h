/*
 * Reads PyTorch's process groups from a process's memory, which needs no call and so works on a
 * job that hangs. Members are found by what they point to, as C++'s run-time type information
 * names it, rather than by a table of releases. Memory is read as target/memory.h says.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define RENDEZVOUS_SIZE 320
#define GROUP_TEXT_SIZE 64

/* As torch.distributed has them. The name is equal on all members; either may be "". */
struct group_names {
	char name[GROUP_TEXT_SIZE], description[GROUP_TEXT_SIZE];
};

struct process_group {
	uint64_t address;
	int32_t rank, size;
	char rendezvous[RENDEZVOUS_SIZE]; /* "HOST:PORT", "file://PATH", or "" for another store */
	uint64_t prefix_hash;	  /* of what sets its keys apart from others' in the store */
	struct group_names names; /* of a backend */
};

enum group_search {
	GROUP_FOUND,
	GROUP_NONE,
	GROUP_NOT_UNDERSTOOD, /* a group is registered, but is not laid out as expected */
};

/* The group of torch.distributed.init_process_group(). */
enum group_search default_group_read(pid_t pid, uint64_t registry, struct process_group *group);

/* The c10d::ProcessGroupGloo at group->address. Returns false if that is none, or is gone. */
bool gloo_group_read(pid_t pid, struct process_group *group);

/* The same for a backend of NCCL's. It gives only the rank, the size and the names. */
bool nccl_group_read(pid_t pid, struct process_group *group);

/* The names of the group of a c10d::ProcessGroupNCCL::WorkNCCL, which has them from PyTorch 2.5 on.
 */
bool work_group_read(pid_t pid, uint64_t work, struct group_names *names);
