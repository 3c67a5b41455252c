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
		"c10d::ProcessGroupGloo::RecvWork::wait",
		"c10d::ProcessGroupGloo::SendWork::wait",
		"c10d::TCPStore::doWait",
		"MPI_",
		"PMPI_",
	};

	/* NCCL's functions are aliases of their profiling names. */
	function += text_starts_with(function, "pnccl");
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (text_starts_with(function, prefixes[i]))
			return true;
	}
	return false;
}

static bool is_in_distributed(const struct frame *frame)
{
	return frame->python && strstr(frame->file, "/torch/distributed/");
}

const struct frame *rendezvous_frame(const struct stack *stack)
{
	const struct frame *found = NULL;

	for (uint32_t i = 0; stack && i < stack->frame_count; i++) {
		const struct frame *frame = &stack->frames[i];

		if (frame->python && strstr(frame->file, "importlib._bootstrap") && !found)
			return NULL;
		if (is_in_distributed(frame) &&
		    (strcmp(frame->function, "init_process_group") == 0 ||
		     strcmp(frame->function, "next_rendezvous") == 0))
			found = frame;
	}
	return found;
}

const char *operation_of_stack(const struct stack *stack)
{
	/* DistributedDataParallel issues these itself. */
	static const struct {
		const char *function, *operation;
	} inner[] = { { "c10d::Reducer::finalize_backward", "all_reduce" },
		      { "c10d::Reducer::sync_bucket_indices", "broadcast" },
		      { "c10d::broadcast_coalesced", "broadcast" },
		      { "c10d::verify_params_across_processes", "all_gather" } };
	const char *found = NULL;

	for (uint32_t i = 0; stack && i < stack->frame_count; i++) {
		const struct frame *frame = &stack->frames[i];

		for (size_t k = 0; !frame->python && k < ARRAY_SIZE(inner); k++)
			found = text_starts_with(frame->function, inner[k].function)
					? inner[k].operation
					: found;
		if (frame->python && !found &&
		    text_ends_with(frame->file, "/distributed_c10d.py") && *frame->function != '_')
			found = frame->function;
	}
	return found;
}

const struct frame *waiting_frame(const struct stack *stack)
{
	const struct frame *outermost = rendezvous_frame(stack);

	if (outermost)
		return outermost;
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

bool is_exchange(const char *operation)
{
	return strstr(operation, "send") || strstr(operation, "recv");
}

bool stack_waits_for_gpu(const struct stack *stack)
{
	for (uint32_t i = 0; stack && i < stack->frame_count; i++) {
		const char *file = path_basename(stack->frames[i].file);

		if (text_starts_with(file, "libcuda") || text_starts_with(file, "libnccl") ||
		    text_starts_with(stack->frames[i].function, "cuda"))
			return true;
	}
	return false;
}

bool stack_is_in_openmp(const struct stack *stack)
{
	for (uint32_t i = 0; stack && i < stack->frame_count && !stack->frames[i].python; i++) {
		const char *file = path_basename(stack->frames[i].file);

		if (text_starts_with(file, "libgomp") || text_starts_with(file, "libomp") ||
		    text_starts_with(file, "libiomp"))
			return true;
	}
	return false;
}

bool stack_calls_collective(const struct stack *stack)
{
	const struct frame *frame = waiting_frame(stack);

	return frame && frame->python;
}

bool stack_synchronises(const struct stack *stack)
{
	const struct frame *frame = waiting_frame(stack);

	return frame && !frame->python && text_ends_with(frame->function, "Synchronize");
}
