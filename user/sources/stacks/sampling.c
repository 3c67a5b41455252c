#include "sources/stacks/sampling.h"

#include <errno.h>

#include "kernel/cpu_timer.h"
#include "sample.skel.h"
#include "sources/stacks/options.h"

struct sampling {
	struct sample_bpf *bpf;
	struct cpu_timers timers;
};

static int validate(const struct capture_options *options, struct error *err)
{
	int64_t period;

	return sample_period_parse(&period, options, err);
}

static int start(void *state, struct capture *capture, struct error *err)
{
	struct sampling *sampling = state;
	int64_t period;
	int result = sample_period_parse(&period, capture_options(capture), err);

	if (result < 0 || !period)
		return result;
	sampling->bpf = sample_bpf__open();
	if (!sampling->bpf)
		return error_set_errno(err, errno, "cannot open the BPF program of sampling");
	result = kernel_load(capture_kernel(capture), sampling->bpf->obj, err);
	if (result == 0)
		result = cpu_timers_open(&sampling->timers, period,
					 bpf_program__fd(sampling->bpf->progs.sample), err);
	cpu_timers_run(&sampling->timers, true);
	return result;
}

static void free_sampling(void *state)
{
	struct sampling *sampling = state;

	cpu_timers_close(&sampling->timers);
	sample_bpf__destroy(sampling->bpf);
}

const struct module sample_module = {
	.name = "sampling",
	.state_size = sizeof(struct sampling),
	.validate = validate,
	.start = start,
	.free = free_sampling,
};
