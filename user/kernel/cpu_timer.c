#include "kernel/cpu_timer.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int cpu_timer_open(pid_t tid, int cpu, int64_t period, int program)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = period,
		.disabled = 1,
		.exclude_idle = 1,
	};
	int fd = (int)syscall(SYS_perf_event_open, &attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	int result;

	if (fd < 0)
		return -errno;
	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) == 0)
		return fd;
	result = -errno;
	close(fd);
	return result;
}

int cpu_timers_open(struct cpu_timers *timers, int64_t period, int program, struct error *err)
{
	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		int timer = cpu_timer_open(-1, cpu, period, program);

		if (timer == -ENODEV) /* offline */
			continue;
		if (timer < 0)
			return error_set_errno(err, -timer, "cannot start a timer on CPU %d", cpu);
		*vec_add(&timers->fds) = timer;
	}
	return 0;
}

void cpu_timers_run(const struct cpu_timers *timers, bool run)
{
	vec_for_each(fd, &timers->fds)
		ioctl(*fd, run ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void cpu_timers_close(struct cpu_timers *timers)
{
	vec_for_each(fd, &timers->fds)
		close(*fd);
	vec_free(&timers->fds);
}
