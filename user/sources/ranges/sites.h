/* Turns the symbols of a file into the probes of its ranges. For the prober's thread. */
#pragma once

#include "capture/module.h"
#include "sources/ranges/family.h"

struct watched_family {
	const struct range_family *family;
	bool is_held, is_dormant; /* in the file in hand */
};

struct range_match {
	const struct watched_family *watched;
	const struct range_row *row;
	uint64_t address, size;
	bool cold;		       /* a piece that the compiler split off the row's function */
	struct range_operand argument; /* of a USDT point */
	uint64_t semaphore;
};

/* The caller fills in the first three members and zeroes the rest. */
struct range_sites {
	int specs_fd;
	struct bpf_program *multi, *single;

	VEC(struct watched_family) families; /* BPF knows each by its position */
	struct map specs;		     /* the index of each */
	/* Of the file in hand. */
	VEC(struct range_match) matches;
	struct map nvtx_stubs; /* struct code_span, by name */
};

/* Before the prober starts, for each source that is on. */
void range_sites_want(struct range_sites *sites, const struct range_table *table);
void range_sites_free(struct range_sites *sites);

/* Give it each symbol of a file, and then the file. */
void range_sites_symbol(struct range_sites *sites, const struct symbol *symbol);
void range_sites_add(struct range_sites *sites, struct binary *binary, struct site_list *list);
