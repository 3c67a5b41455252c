/*
 * The classic calls are in the tables that a provider hands to verbs_set_ops(). Their layout
 * changes between releases but is always in alphabetical order, so the posts lie just before
 * query_device, which is known by the function of libibverbs that it calls.
 *
 * The ibv_wr_* and extended polling functions are in no table: code stores them in each new queue.
 * Such code is known by where in a structure it stores the addresses of functions.
 */
#include "sources/verbs/provider.h"

#include <elf.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "target/code.h"
#include "target/linkage.h"
#include "verbs/abi.h"

#define POINTER 8
#define MAX_TABLE_SLOTS 128
/* A provider may put a few words of its own ahead of the public part of a queue. */
#define MAX_HEADER_BYTES 64

static const struct {
	int before_query_device;
	enum provider_role role;
} classic_slots[] = {
	{ 5, ROLE_POLL_CQ },
	{ 4, ROLE_POST_RECV },
	{ 3, ROLE_POST_SEND },
	{ 1, ROLE_POST_SRQ_RECV },
};

static const struct {
	const char *library, *module;
} drivers[] = {
	{ "libbnxt_re-", "bnxt_re" },
	{ "libcxgb4-", "iw_cxgb4" },
	{ "libefa", "efa" },
	{ "liberdma-", "erdma" },
	{ "libhfi1verbs-", "hfi1" },
	{ "libhns", "hns_roce_hw_v2" },
	{ "libipathverbs-", "ib_qib" },
	{ "libirdma-", "irdma" },
	{ "libmana", "mana_ib" },
	{ "libmlx4", "mlx4_ib" },
	{ "libmlx5", "mlx5_ib" },
	{ "libmthca-", "ib_mthca" },
	{ "libocrdma-", "ocrdma" },
	{ "libqedr-", "qedr" },
	{ "librxe-", "rdma_rxe" },
	{ "libsiw-", "siw" },
	{ "libvmw_pvrdma-", "vmw_pvrdma" },
};

struct scan {
	struct linkage linkage;
	struct map *found;
	VEC(uint64_t) tables;
	struct map stubs;	   /* the import behind each address that is called */
	struct map device_queries; /* functions that call ibv_cmd_query_device*() */

	/* Of the function being walked. */
	uint64_t function;
	VEC(uint64_t) taken;  /* functions whose address it takes */
	int64_t lowest_store; /* the least offset at which it stores one of those */
};

static void note_needed(void *context, const char *library)
{
	*(bool *)context |= text_starts_with(library, "libibverbs.so");
}

static void note_import(void *context, const struct symbol *symbol)
{
	*(bool *)context |= !symbol->defined && strcmp(symbol->name, "verbs_set_ops") == 0;
}

bool is_verbs_provider(const struct binary *binary)
{
	bool needs_verbs = false, sets_ops = false;

	binary_each_dynamic(binary, DT_NEEDED, note_needed, &needs_verbs);
	if (needs_verbs)
		binary_each_symbol(binary, note_import, &sets_ops);
	return sets_ops;
}

bool verbs_provider_has_driver(const char *path)
{
	char module[64];

	/* Where verbs are built into the kernel, so may drivers be, and those leave no trace. */
	if (access("/sys/class/infiniband_verbs", F_OK) == 0 &&
	    access("/sys/module/ib_uverbs/initstate", F_OK) != 0)
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(drivers); i++) {
		if (!text_starts_with(path_basename(path), drivers[i].library))
			continue;
		snprintf(module, sizeof(module), "/sys/module/%s", drivers[i].module);
		return access(module, F_OK) == 0;
	}
	return true;
}

static void add_function(struct scan *scan, uint64_t address, enum provider_role role)
{
	struct provider_function *function;

	if (!address)
		return;
	function = map_obtain_id(scan->found, address, sizeof(*function), NULL);
	function->address = address;
	/* A table says what a function is, where the code that takes its address only hints. */
	if (role < ROLE_QP_EX)
		function->roles &= ROLE_QP_EX - 1;
	function->roles |= role;
}

/* Takes the functions that up to `count` pointers in a row point to. */
static bool take_from_data(struct scan *scan, uint64_t address, size_t count)
{
	size_t before = scan->taken.count;
	uint64_t function;

	for (; count-- && (function = linkage_function_in(&scan->linkage, address));
	     address += POINTER)
		*vec_add(&scan->taken) = function;
	return scan->taken.count > before;
}

static void note_call(struct scan *scan, const struct code_step *step)
{
	bool added;
	const char **import = map_obtain_id(&scan->stubs, step->value, sizeof(*import), &added);

	if (added)
		*import = linkage_import_called(&scan->linkage, step->value);
	if (step->second_argument && strcmp(*import, "verbs_set_ops") == 0)
		*vec_add(&scan->tables) = step->second_argument;
	if (text_starts_with(*import, "ibv_cmd_query_device"))
		map_obtain_id(&scan->device_queries, scan->function, 0, NULL);
}

static bool visit_step(void *context, const struct code_step *step)
{
	struct scan *scan = context;

	switch (step->action) {
	case CODE_CONSTANT:
		if (!linkage_function_size(&scan->linkage, step->value))
			return take_from_data(scan, step->value, MAX_TABLE_SLOTS);
		*vec_add(&scan->taken) = step->value;
		return true;
	case CODE_LOAD:
		return step->base == BASE_ABSOLUTE &&
		       take_from_data(scan, step->value, step->size / POINTER);
	case CODE_STORE:
		if (step->marked && step->base == BASE_POINTER && step->value >= 0)
			scan->lowest_store = MIN(scan->lowest_store, step->value);
		return false;
	default:
		note_call(scan, step);
		return false;
	}
}

static void scan_function(struct scan *scan, uint64_t address, uint64_t size)
{
	enum provider_role role;

	scan->function = address;
	scan->taken.count = 0;
	scan->lowest_store = INT64_MAX;
	code_walk(scan->linkage.binary, address, size, visit_step, scan);

	if (scan->lowest_store == offsetof(struct abi_cq_ex, start_poll))
		role = ROLE_CQ_EX;
	else if (scan->lowest_store >= (int64_t)offsetof(struct abi_qp_ex, functions) &&
		 scan->lowest_store < (int64_t)sizeof(struct abi_qp_ex) + MAX_HEADER_BYTES)
		role = ROLE_QP_EX;
	else
		return;
	vec_for_each(function, &scan->taken)
		add_function(scan, *function, role);
}

/* Later tables only replace a few entries of the first, and may lack query_device. */
static int find_query_device_slot(const struct scan *scan)
{
	vec_for_each(table, &scan->tables) {
		for (int slot = 0; slot < MAX_TABLE_SLOTS; slot++) {
			uint64_t at = *table + (uint64_t)slot * POINTER;

			if (map_find_id(&scan->device_queries,
					linkage_function_in(&scan->linkage, at)))
				return slot;
		}
	}
	return -1;
}

static void scan_tables(struct scan *scan)
{
	int query_device = find_query_device_slot(scan);

	vec_for_each(table, &scan->tables) {
		for (size_t i = 0; i < ARRAY_SIZE(classic_slots); i++) {
			int slot = query_device - classic_slots[i].before_query_device;

			if (slot >= 0)
				add_function(scan,
					     linkage_function_in(&scan->linkage,
								 *table + (uint64_t)slot * POINTER),
					     classic_slots[i].role);
		}
	}
}

void verbs_provider_scan(const struct binary *binary, struct map *functions)
{
	struct scan scan = { .found = functions };

	if (linkage_read(&scan.linkage, binary)) {
		const uint64_t *starts = scan.linkage.functions.items;

		for (size_t i = 0; i + 1 < scan.linkage.functions.count; i++)
			scan_function(&scan, starts[i], starts[i + 1] - starts[i]);
		scan_tables(&scan);
	}
	linkage_free(&scan.linkage);
	map_clear(&scan.stubs);
	map_clear(&scan.device_queries);
	vec_free(&scan.tables);
	vec_free(&scan.taken);
}
