/* What the model knows of the names of events and functions. */
#include "base/text.h"
#include "job/model.h"

/* The first row that fits. A source is a prefix, and NULL fits anything. */
static const struct {
	enum event_kind kind;
	const char *source, *category, *name;
	enum role role;
} roles[] = {
	{ KIND_CALL, "cuda", "launch", NULL, ROLE_LAUNCH },
	{ KIND_CALL, "cuda", NULL, "cudaGraphLaunch", ROLE_LAUNCH },
	{ KIND_CALL, "cuda", NULL, "cuGraphLaunch", ROLE_LAUNCH },
	{ KIND_CALL, "cuda", "memset", NULL, ROLE_LAUNCH },
	{ KIND_CALL, "cuda", "copy", NULL, ROLE_COPY },
	{ KIND_CALL, "cuda", "sync", NULL, ROLE_SYNC },
	{ KIND_CALL, "cuda", "alloc", NULL, ROLE_ALLOC },
	{ KIND_CALL, "cuda", "free", NULL, ROLE_FREE },
	{ KIND_CALL, "cuda", "poll", NULL, ROLE_NONE },
	{ KIND_CALL, "cublas", NULL, NULL, ROLE_LAUNCH },
	{ KIND_CALL, "cudnn", NULL, NULL, ROLE_LAUNCH },
	{ KIND_CALL, "nccl", "collective", NULL, ROLE_COLLECTIVE },
	{ KIND_CALL, "nccl", "p2p", NULL, ROLE_P2P },
	{ KIND_CALL, "nccl", "group", NULL, ROLE_NCCL_GROUP },
	{ KIND_CALL, "nccl", "comm", NULL, ROLE_COMM },
	{ KIND_CALL, "verbs", "error", NULL, ROLE_VERBS_ERROR },
	{ KIND_CALL, "verbs", "completion", NULL, ROLE_VERBS_ERROR },
	{ KIND_CALL, "verbs", NULL, NULL, ROLE_NONE },
	{ KIND_CALL, NULL, NULL, NULL, ROLE_CALL },
	{ KIND_RANGE, NULL, "step", NULL, ROLE_STEP },
	{ KIND_RANGE, NULL, "collective", NULL, ROLE_GLOO },
	{ KIND_RANGE, NULL, "dataloader", NULL, ROLE_DATALOADER },
	{ KIND_RANGE, NULL, "gc", NULL, ROLE_GC },
	{ KIND_RANGE, NULL, "gil", NULL, ROLE_NONE },
	{ KIND_RANGE, NULL, NULL, NULL, ROLE_RANGE },
	{ KIND_SYSCALL, NULL, "io", NULL, ROLE_FILE_IO },
	{ KIND_SYSCALL, NULL, "file", NULL, ROLE_FILE_IO },
	{ KIND_SYSCALL, NULL, NULL, NULL, ROLE_SYSCALL },
	{ KIND_SCHED, NULL, NULL, "running", ROLE_RUNNING },
	{ KIND_SCHED, NULL, NULL, "runnable", ROLE_RUNNABLE },
	{ KIND_SCHED, NULL, NULL, "blocked", ROLE_BLOCKED },
	{ KIND_COUNTER, NULL, NULL, "major_fault", ROLE_MAJOR_FAULT },
	{ KIND_COUNTER, NULL, NULL, "cpu_throttled", ROLE_THROTTLED },
	{ KIND_COUNTER, NULL, NULL, "affinity", ROLE_AFFINITY },
	{ KIND_COUNTER, "nic", NULL, NULL, ROLE_PORT },
	{ KIND_COUNTER, "gpu", NULL, "xid", ROLE_XID },
	{ KIND_COUNTER, "gpu", NULL, "gpu", ROLE_GPU },
	{ KIND_SAMPLE, NULL, NULL, "snapshot", ROLE_SNAPSHOT },
	{ KIND_PROCESS, NULL, NULL, NULL, ROLE_LIFE },
	{ KIND_GAP, NULL, NULL, NULL, ROLE_GAP },
	{ KIND_COVERAGE, NULL, NULL, NULL, ROLE_COVERAGE },
};

static enum role role_of(const struct event_type *type)
{
	for (size_t i = 0; i < ARRAY_SIZE(roles); i++) {
		if (roles[i].kind == type->kind &&
		    (!roles[i].source || text_starts_with(type->source, roles[i].source)) &&
		    (!roles[i].category || strcmp(type->category, roles[i].category) == 0) &&
		    (!roles[i].name || strcmp(type->name, roles[i].name) == 0))
			return roles[i].role;
	}
	return ROLE_NONE;
}

const struct meaning *meaning_of(struct diagnosis *diagnosis, const struct event_type *type)
{
	uint64_t address = (uintptr_t)type;
	const struct meaning **cached =
		&diagnosis->meaning_cache[(address * UINT64_C(0x9e3779b97f4a7c15) >> 32) %
					  MEANING_CACHE];
	struct meaning *meaning;
	bool added;

	if (*cached && (*cached)->type == type)
		return *cached;
	meaning = map_obtain_id(&diagnosis->meanings, address, sizeof(*meaning), &added);
	if (added) {
		meaning->type = type;
		meaning->role = role_of(type);
		meaning->ret = type_field(type, FIELD_RET);
		meaning->is_gpu_call = type->kind == KIND_CALL && meaning->role != ROLE_VERBS_ERROR;
	}
	return *cached = meaning;
}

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
