/*
 * discover FILE: prints what Sidelight's own analysis finds in a build of NCCL or a verbs
 * provider, for comparison with debugging information and symbols.
 */
#include <fcntl.h>
#include <inttypes.h>

#include "sources/nccl/layout.h"
#include "sources/verbs/provider.h"
#include "workload.h"

static void print_provider(const struct binary *binary)
{
	static const char *const roles[] = { "post_send", "post_recv", "post_srq_recv",
					     "poll_cq",	  "qp_ex",     "cq_ex" };
	const struct provider_function *function;
	struct map functions = { 0 };

	verbs_provider_scan(binary, &functions);
	map_for_each(function, &functions) {
		for (int bit = 0; bit < 6; bit++)
			if (function->roles >> bit & 1)
				printf("%s %" PRIu64 "\n", roles[bit], function->address);
	}
	map_clear(&functions);
}

int main(int argc, char **argv)
{
	struct api_library library = { 0 };
	struct binary *binary;

	REQUIRE(argc == 2);
	binary = binary_open(open(argv[1], O_RDONLY), argv[1]);
	REQUIRE(binary);
	if (is_verbs_provider(binary)) {
		print_provider(binary);
	} else {
		nccl_inspect(binary, &library);
		printf("version %s\nidentity %d\n", library.version, library.anchors[0]);
	}
	binary_put(binary);
	return 0;
}
