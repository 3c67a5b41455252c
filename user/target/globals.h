/*
 * Where a running process keeps the global variables that say who it is. What a file holds is
 * remembered, for all threads. Files are opened in place, so call this as offload.h says.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define GLOBALS_PATH_SIZE 512

/* An address of 0 was not found. */
struct globals {
	uint64_t environment;		    /* the C library's `environ` */
	uint64_t group_registry;	    /* PyTorch's process groups */
	char torch_path[GLOBALS_PATH_SIZE]; /* "" unless it maps PyTorch with torch.distributed */
};

bool is_c_library(const char *name);
bool is_mpi_library(const char *name);
bool is_torch_library(const char *name);

/* Returns false if the process is gone, or may not be read. */
bool globals_find(pid_t pid, struct globals *globals);
