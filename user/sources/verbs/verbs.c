/* The verbs module, which joins the control path, the data path and the kernel's tracepoints. */
#include "sources/registry.h"
#include "sources/verbs/control.h"
#include "sources/verbs/data.h"
#include "sources/verbs/kernel.h"

struct verbs_state {
	struct capture *capture;
	struct verbs_texts texts;
	struct verbs_data data;
	struct verbs_kernel kernel;
};

static void verbs_checkpoint(void *context, int64_t now, bool last)
{
	struct verbs_state *state = context;

	if (!last && capture_wants(state->capture, SOURCE_VERBS))
		verbs_kernel_attach(&state->kernel, state->capture);
}

static int verbs_start(void *context, struct capture *capture, struct error *err)
{
	struct verbs_state *state = context;

	state->capture = capture;
	if (capture_wants(capture, SOURCE_VERBS_POLL))
		log_warning("verbs-poll costs microseconds on every poll, even an empty one.\n"
			    "A program that polls in a loop, as NCCL does, will be much slower.");
	verbs_data_start();
	verbs_checkpoint(state, 0, false);
	return 0;
}

static void verbs_free(void *context)
{
	struct verbs_state *state = context;

	verbs_data_free(&state->data);
	verbs_kernel_free(&state->kernel);
}

static void verbs_find_sites(void *context, struct binary *binary, struct site_list *sites)
{
	struct verbs_state *state = context;

	verbs_data_find_sites(&state->data, state->capture, binary, sites);
}

static void verbs_record(void *context, struct traced_thread *thread, const struct record *record,
			 size_t size)
{
	struct verbs_state *state = context;

	if (record->type == RECORD_RDMA_KERNEL)
		verbs_kernel_record(state->capture, (const struct rdma_kernel_record *)record);
	else
		verbs_data_record(&state->data, state->capture, thread, record);
}

static bool verbs_call(void *context, struct call *call)
{
	struct verbs_state *state = context;

	if (call->table == &verbs_table)
		verbs_complete_call(call, &state->texts);
	return true;
}

static void verbs_process_ended(void *context, struct traced_process *process, int64_t time)
{
	struct verbs_state *state = context;

	verbs_data_forget(&state->data, process);
}

static void verbs_paused(void *context, struct traced_process *process, enum source_id source,
			 int64_t time)
{
	if (source == SOURCE_VERBS)
		verbs_process_ended(context, process, time);
}

static const struct module verbs_module = {
	.name = "verbs",
	.state_size = sizeof(struct verbs_state),
	.start = verbs_start,
	.free = verbs_free,
	.find_sites = verbs_find_sites,
	.first_record = RECORD_POST_SEND,
	.last_record = RECORD_RDMA_KERNEL,
	.record = verbs_record,
	.call = verbs_call,
	.paused = verbs_paused,
	.process_ended = verbs_process_ended,
	.checkpoint = verbs_checkpoint,
};

const struct source verbs_source = {
	.name = "verbs",
	.by_default = true,
	.tables = { &verbs_table },
	.modules = { &verbs_module },
	.job_libraries = (const char *const[]){ "lib*-rdmav*.so", "libmlx[45].so*", "libefa.so*",
						"libmana.so*", NULL },
	/* At full rate, tracing the posts of NCCL's proxy thread would take all of that thread. */
	.hot_is_detail = true,
	.hot_share = 0.02,
	.hot_reason =
		"posts were sampled, since tracing them took over 2% of a thread; -t default,verbs keeps them all",
};

const struct source verbs_poll_source = {
	.name = "verbs-poll",
	/* Completions mean little without the queues and posts that they belong to. */
	.implies = SOURCE_BIT(SOURCE_VERBS),
	.modules = { &verbs_module },
};
