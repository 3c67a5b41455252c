#include "sources/nccl/layout.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "target/code.h"

/* The channels come first in a communicator, so nothing else that a getter reads is this far in. */
#define LEAST_OFFSET 0x1000
#define GREATEST_OFFSET (1 << 28)

/* The oldest release that is known to keep the hash just ahead of the rank. */
#define FIRST_WITH_HASH 21800

enum {
	GET_RANK,
	GET_SIZE,
	GET_VERSION,
	GETTER_COUNT
};

static const char *const getter_names[GETTER_COUNT] = {
	"ncclCommUserRank",
	"ncclCommCount",
	"ncclGetVersion",
};

struct getter {
	uint64_t address, size;
	int64_t found; /* 0 for nothing yet, and -1 for several different values */
};

static void note_getter(void *context, const struct symbol *symbol)
{
	struct getter *getters = context;

	for (int i = 0; i < GETTER_COUNT; i++)
		if (symbol->defined && strcmp(symbol->name, getter_names[i]) == 0)
			getters[i] = (struct getter){ symbol->address, symbol->size };
}

static void note_value(struct getter *getter, int64_t value)
{
	getter->found = !getter->found || getter->found == value ? value : -1;
}

static bool find_member(void *context, const struct code_step *step)
{
	if (step->action == CODE_LOAD && step->base == BASE_POINTER && step->size == 4 &&
	    step->value >= LEAST_OFFSET && step->value < GREATEST_OFFSET)
		note_value(context, step->value);
	return false;
}

/* Versions are major * 10000 + minor * 100 + patch. */
static bool find_version(void *context, const struct code_step *step)
{
	if (step->action == CODE_CONSTANT && step->value >= 20000 && step->value < 100000)
		note_value(context, step->value);
	return false;
}

void nccl_inspect(struct binary *binary, struct api_library *library)
{
	struct getter getters[GETTER_COUNT] = { 0 };
	int64_t rank;
	int version;

	binary_each_symbol(binary, note_getter, getters);
	for (int i = 0; i < GETTER_COUNT; i++)
		code_walk(binary, getters[i].address, getters[i].size,
			  i == GET_VERSION ? find_version : find_member, &getters[i]);
	rank = getters[GET_RANK].found;
	version = (int)getters[GET_VERSION].found;
	if (version > 0)
		snprintf(library->version, sizeof(library->version), "%d.%d.%d", version / 10000,
			 version / 100 % 100, version % 100);

	library->anchors[0] = -1;
	if (rank > 0 && rank % 8 == 0 && getters[GET_SIZE].found == rank + 4 &&
	    (version <= 0 || version >= FIRST_WITH_HASH))
		library->anchors[0] = (int32_t)(rank - offsetof(struct nccl_identity, rank));
}
