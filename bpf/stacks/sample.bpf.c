/* Timer sampling: the stack of whichever thread in scope a CPU's clock interrupts. */
#define STACKS_FROM_TIMER
#include "stacks/stack.h"

SEC("perf_event")
int sample(void *ctx)
{
	__u64 now;

	if (!running_control() || !current_thread())
		return 0;
	now = bpf_ktime_get_ns();
	if (!stack_send(RECORD_SAMPLE, 0, now, now))
		count_lost(SOURCE_STACK);
	return 0;
}
