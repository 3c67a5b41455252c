/*
 * Where time can go: a line of the job's code, and with it a site, which adds a part of the step
 * and a file or a peer. All ranks share them, so equal ones have equal addresses. The model owns
 * them, and all zeros is an empty set.
 */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "base/memory.h"
#include "job/time_parts.h"
#include "trace/event.h"

/* What a line has called, as far as the frames inside it show. */
enum work_kind {
	WORK_OWN,	/* the user's code, or a library that is no framework */
	WORK_FRAMEWORK, /* the model's computing, and the loop around it */
	WORK_COMPILE,
	WORK_CHECKPOINT,
	WORK_IMPORT,
};

struct code_line {
	const char *where;    /* "decode (data.py:41)"; "" if no stack was taken */
	const char *function; /* "decode (data.py)" */
	const char *callee;   /* the library function that it called, or "" */
	enum work_kind kind;
	bool is_users;
	bool is_innermost; /* it called no Python function */
	bool is_used;	   /* for code_lines_sweep() */
	uint32_t resources;
};

struct site {
	struct code_line *line;
	const char *resource; /* or "" */
	enum time_part part;
	bool holds_gil;
	bool is_used;
};

struct share {
	struct site *site;
	int64_t time;
};

/* A frame, with all that called it. */
struct stack_node {
	const struct stack_node *caller; /* NULL for the outermost */
	const char *function, *file;
	uint32_t line; /* 0 for native code */
	bool is_users;
};

struct known_stack {
	uint64_t key;
	struct code_line *line;
	const struct stack_node *node; /* NULL unless stacks are kept */
};

struct code_lines {
	bool keeps_stacks; /* may be set at first. Those are never swept */
	struct map lines, sites, nodes, texts;
	struct map loop;	   /* the functions of the user that have led into a framework */
	struct code_lines *shared; /* its keeper, or NULL */
	/* A keeper's sites. Side by side, their addresses differ by little, and so pack well. */
	struct site *array;
	size_t array_count;
	struct known_stack *cache;
	size_t cache_slots;
	struct site **site_cache;
	struct described_stack *described;
	struct buffer scratch;
};

/* From now on `lines` has only caches, and keeps all else in a set that other threads share. */
void code_lines_share(struct code_lines *lines, struct code_lines *keeper);

/* `stack` may be NULL. */
struct known_stack code_lines_meet(struct code_lines *lines, const struct stack *stack);

/* What describe_site() gives. Valid until the next call. */
const char *code_lines_describe(struct code_lines *lines, const struct stack *stack);

/* Whether its function also runs the model, as the training loop does. */
bool code_line_is_in_loop(const struct code_lines *lines, const struct code_line *line);

/* Takes all but `is_used` from `wanted`. A line that has had many files gets their directories. */
struct site *code_lines_site(struct code_lines *lines, struct site wanted);

/* Frees each site that was not marked as used since the last call, and each line that has none. */
void code_lines_sweep(struct code_lines *lines);
void code_lines_free(struct code_lines *lines);
