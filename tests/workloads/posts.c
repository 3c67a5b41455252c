/* posts COUNT: posts that many sends to the stand-in provider, and prints the time of each. */
#include <dlfcn.h>
#include <infiniband/verbs.h>

#include "workload.h"

void sim_open(struct ibv_context *context);

int main(int argc, char **argv)
{
	static struct ibv_context context;
	struct ibv_qp qp = { .context = &context, .qp_num = 77 };
	struct ibv_sge piece = { .length = 4096 };
	struct ibv_send_wr request = { .sg_list = &piece, .num_sge = 1, .opcode = IBV_WR_SEND },
			   *bad;
	long long count, start;
	Dl_info provider;

	REQUIRE(argc == 2);
	count = strtoll(argv[1], NULL, 10);
	sim_open(&context);
	REQUIRE(dladdr(context.ops.post_send, &provider));
	printf("offset %td\n", (char *)context.ops.post_send - (char *)provider.dli_fbase);
	pause_at("ready");
	start = now_ns();
	for (; (long long)request.wr_id < count; request.wr_id++)
		REQUIRE(ibv_post_send(&qp, &request, &bad) == 0);
	printf("ns_each %f\n", (double)(now_ns() - start) / (double)count);
	pause_at("done");
	return 0;
}
