#include "sources/stacks/sampling.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "kernel/cpu_timer.h"
#include "sample.skel.h"
#include "sources/stacks/options.h"

struct sampling {
	struct sample_bpf *bpf;
	VEC(int) timers;
};

static int validate(const struct capture_options *options, struct error *err)
{
	int64_t period;

	return sample_period_parse(&period, options, err);
}

static int start_timers(struct sampling *sampling, int64_t period, struct error *err)
{
	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		int timer = cpu_timer_open(-1, cpu, period,
					   bpf_program__fd(sampling->bpf->progs.sample));

		if (timer == -ENODEV) /* offline */
			continue;
		if (timer < 0)
			return error_set_errno(err, -timer, "cannot start a timer on CPU %d", cpu);
		*vec_add(&sampling->timers) = timer;
		ioctl(timer, PERF_EVENT_IOC_ENABLE, 0);
	}
	return 0;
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
	return result < 0 ? result : start_timers(sampling, period, err);
}

static void free_sampling(void *state)
{
	struct sampling *sampling = state;

	vec_for_each(timer, &sampling->timers)
		close(*timer);
	vec_free(&sampling->timers);
	sample_bpf__destroy(sampling->bpf);
}

const struct module sample_module = {
	.name = "sampling",
	.state_size = sizeof(struct sampling),
	.validate = validate,
	.start = start,
	.free = free_sampling,
};
