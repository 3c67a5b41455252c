/* The CUDA module: kernels' names, the profiler's range, and runtimes that cannot be probed. */
#include "capture/module.h"
#include "base/text.h"
#include "sources/cuda/brief.h"
#include "sources/cuda/cuda.h"
#include "sources/registry.h"

#define CONSTANTS_LIMIT ((size_t)16 << 20)

struct cuda_process {
	struct kernels kernels;
	struct brief_process brief;
};

struct cuda {
	struct capture *capture;
	struct map processes; /* by image */
	struct brief brief;

	/* On the prober's thread, of the file that it is examining. */
	bool shows_runtime, calls_dlopen;
};

static bool is_cuda(const struct call *call)
{
	return call->table == &cuda_runtime_table || call->table == &cuda_driver_table;
}

static struct cuda_process *process_of(struct cuda *cuda, const struct traced_process *process)
{
	return map_obtain_id(&cuda->processes, process->image, sizeof(struct cuda_process), NULL);
}

/* In a light capture this is all that shows of a launch that has failed. */
static bool take_explained_error(const struct cuda *cuda, struct call *call)
{
	uint64_t error = 0;

	call_get(call, CUDA_ERROR, &error);
	call_set(call, FIELD_RET, (union value){ .u = error });
	return capture_is_light(cuda->capture) && !(call->event.flags & EVENT_OPEN) &&
	       result_class_of(call->event.type, (int64_t)error) >= RESULT_STICKY;
}

static bool on_call(void *state, struct call *call)
{
	struct cuda *cuda = state;
	int tag = call->function->tag;
	bool is_brief = capture_options(cuda->capture)->detail == DETAIL_BRIEF &&
			call->function->group == GROUP_HOT;
	struct cuda_process *process;

	if (!(tag || is_brief) || !is_cuda(call))
		return true;
	if (tag == CUDA_EXPLAINS)
		return take_explained_error(cuda, call);
	if ((tag == CUDA_PROFILER_START || tag == CUDA_PROFILER_STOP) &&
	    !(call->event.flags & EVENT_OPEN))
		capture_range_edge(cuda->capture, call->thread->process, call->table->source,
				   tag == CUDA_PROFILER_START, event_end(&call->event));
	if (call->thread->process->ended)
		return true;
	process = process_of(cuda, call->thread->process);
	if (is_brief && !brief_take_call(&cuda->brief, &process->brief, &process->kernels, call))
		return false;
	kernels_take_call(&process->kernels, call);
	return true;
}

static void on_probes_changed(void *state, struct traced_process *process,
			      const struct probe_change *change)
{
	if (change->source == SOURCE_CUDA_RUNTIME && change->group == GROUP_HOT && !process->ended)
		brief_take_change(&process_of(state, process)->brief, change);
}

static void on_checkpoint(void *state, int64_t now, bool last)
{
	struct cuda *cuda = state;

	if (!last)
		brief_steer(&cuda->brief, cuda->capture, now);
}

static void on_symbol(void *state, struct binary *binary, const struct symbol *symbol)
{
	struct cuda *cuda = state;

	if (symbol->name[0] == 'd' && !symbol->defined)
		cuda->calls_dlopen |= strcmp(symbol->name, "dlopen") == 0;
	else if (symbol->name[0] == 'c' || symbol->name[0] == '_')
		cuda->shows_runtime |= text_starts_with(symbol->name, "cudaLaunchKernel") ||
				       text_starts_with(symbol->name, "__cudaRegisterFatBinary") ||
				       strcmp(symbol->name, "cuInit") == 0;
}

/* A static runtime loads the driver with dlopen(), and carries the names of its own errors. */
static bool holds_runtime(const struct binary *binary)
{
	static const char mark[] = "cudaErrorMissingConfiguration";
	uint64_t address, size;
	char *constants;
	bool found;

	if (binary_section(binary, ".nvFatBinSegment", NULL, NULL))
		return true;
	if (!binary_section(binary, ".rodata", &address, &size) || size > CONSTANTS_LIMIT ||
	    binary_section(binary, ".symtab", NULL, NULL))
		return false;
	constants = xrealloc(NULL, size, 1);
	found = memmem(constants, binary_read(binary, address, constants, size), mark,
		       sizeof(mark));
	free(constants);
	return found;
}

static void find_sites(void *state, struct binary *binary, struct site_list *sites)
{
	struct cuda *cuda = state;

	if (capture_wants(cuda->capture, SOURCE_CUDA_RUNTIME) && cuda->calls_dlopen &&
	    !cuda->shows_runtime && holds_runtime(binary))
		site_add_note(
			sites, SOURCE_CUDA_RUNTIME, STATE_STRIPPED,
			"its static CUDA runtime has no symbols, so its calls are traced at the driver");
	cuda->shows_runtime = cuda->calls_dlopen = false;
}

static void forget(struct cuda *cuda, struct cuda_process *process)
{
	kernels_clear(&process->kernels);
	brief_process_clear(&process->brief);
	map_remove(&cuda->processes, process);
}

static void on_process_ended(void *state, struct traced_process *process, int64_t time)
{
	forget(state, process_of(state, process));
}

static int start(void *state, struct capture *capture, struct error *err)
{
	((struct cuda *)state)->capture = capture;
	return 0;
}

static void free_state(void *state)
{
	struct cuda *cuda = state;
	struct cuda_process *process;

	map_for_each(process, &cuda->processes)
		forget(cuda, process);
	map_clear(&cuda->processes);
}

static const struct module cuda_module = {
	.name = "cuda",
	.state_size = sizeof(struct cuda),
	.start = start,
	.free = free_state,
	.symbol = on_symbol,
	.find_sites = find_sites,
	.call = on_call,
	.probes_changed = on_probes_changed,
	.checkpoint = on_checkpoint,
	.process_ended = on_process_ended,
};

const struct source cuda_runtime_source = {
	.name = "cuda-runtime",
	.alias = "cuda",
	.by_default = true,
	.tables = { &cuda_runtime_table },
	.modules = { &cuda_module },
	.job_libraries = (const char *const[]){ "libcudart*.so*", NULL },
	.on_gpu = true,
	.capture_range = "cudaProfilerApi",
	.hot_is_detail = true,
	.brief_classes = CLASS_LAUNCH | CLASS_COPY,
};

const struct source cuda_driver_source = {
	.name = "cuda-driver",
	.alias = "cuda",
	.by_default = true,
	.tables = { &cuda_driver_table },
	.modules = { &cuda_module },
	.job_libraries = (const char *const[]){ "libcuda.so*", NULL },
	.on_gpu = true,
	.capture_range = "cudaProfilerApi",
	.hot_is_detail = true,
	.brief_classes = CLASS_LAUNCH | CLASS_COPY,
};

const struct source cuda_poll_source = {
	.name = "cuda-poll",
	.tables = { &cuda_runtime_poll_table, &cuda_driver_poll_table },
};
