/* work_layout FILE: prints the offsets that Sidelight derives from a libtorch_cuda.so. */
#include <fcntl.h>

#include "sources/torch/work_sites.h"
#include "workload.h"

static void take_symbol(void *search, const struct symbol *symbol)
{
	work_search_symbol(search, symbol);
}

static void print_member(const char *backend, const char *name, const struct range_operand *operand)
{
	if (operand->used && operand->hops)
		printf("%s.%s %d\n", backend, name, operand->offsets[operand->hops - 1]);
}

int main(int argc, char **argv)
{
	struct work_search search = { 0 };
	work_probes probes = { 0 };
	struct binary *binary;
	const char *unknown;

	REQUIRE(argc == 2);
	binary = binary_open(open(argv[1], O_RDONLY), argv[1]);
	REQUIRE(binary);
	binary_each_symbol(binary, take_symbol, &search);
	unknown = work_search_finish(&search, binary, &probes);
	if (unknown)
		printf("unknown %s\n", unknown);
	vec_for_each(probe, &probes) {
		const struct range_operand *operands = probe->spec.operands;
		const char *backend = operands[WORK_STATUS].used ? "nccl2" : "classic";

		if (probe->spec.role != WORK_ENQUEUED)
			continue;
		print_member(backend, "key", &operands[WORK_KEY]);
		print_member(backend, "seq", &operands[WORK_SEQ]);
		print_member(backend, "status", &operands[WORK_STATUS]);
		print_member(backend, "timeout", &operands[WORK_TIMEOUT_MS]);
		print_member(backend, "op", &operands[WORK_OP_TYPE]);
		print_member(backend, "timing", &operands[WORK_TELLS_START]);
	}
	vec_free(&probes);
	binary_put(binary);
	return 0;
}
