#include "job/waits.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

static bool is_waiting_function(const char *function)
{
	static const char *const prefixes[] = {
		"cudaStreamSynchronize",
		"cudaDeviceSynchronize",
		"cudaEventSynchronize",
		"cudaMemcpy",
		"cuStreamSynchronize",
		"cuCtxSynchronize",
		"cuEventSynchronize",
		"cuMemcpy",
		/* A thread that stays in one of these has found its stream full. */
		"cudaLaunch",
		"cudaGraphLaunch",
		"cudaMemset",
		"cudaEventRecord",
		"cudaStreamWaitEvent",
		"cuLaunch",
		"cuGraphLaunch",
		"cuMemset",
		"cuEventRecord",
		"cuStreamWaitEvent",
		"ncclCommInit",
		"ncclCommSplit",
		"ncclCommDestroy",
		"ncclGroupEnd",
		"c10d::Work::wait",
		"c10d::ProcessGroupNCCL::WorkNCCL::wait",
		"c10d::Reducer::finalize_backward",
	};

	/* NCCL's functions are aliases of their profiling names. */
	function += text_starts_with(function, "pnccl");
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (text_starts_with(function, prefixes[i]))
			return true;
	}
	return false;
}

const struct frame *waiting_frame(const struct stack *stack)
{
	const struct frame *outermost = NULL;

	for (uint32_t i = 0; stack && i < stack->frame_count; i++) {
		const struct frame *frame = &stack->frames[i];

		if (frame->python)
			return text_ends_with(frame->file, "/distributed_c10d.py") ? frame
										   : outermost;
		if (is_waiting_function(frame->function))
			outermost = frame;
	}
	return outermost;
}

bool is_transport_thread(const char *comm)
{
	return strcmp(comm, "gloo_tcp_loop") == 0;
}
