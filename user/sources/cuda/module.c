/* The CUDA module: kernels' names, the profiler's range, and runtimes that cannot be probed. */
#include "capture/module.h"
#include "base/text.h"
#include "sources/cuda/cuda.h"
#include "sources/registry.h"

#define HANDLES_LIMIT (1 << 18)
#define ALIAS_DEPTH 4
#define CONSTANTS_LIMIT ((size_t)16 << 20)

/* A host stub, a handle of the driver's, or the address of a caller. */
struct handle {
	char *name; /* NULL if it has none, or is the same as another */
	uint64_t same;
	bool mangled;
};

struct kernels {
	struct map handles;
	struct map
		unnamed; /* by tid: the handle of a nested launch, which the outer one will name */
};

struct cuda {
	struct capture *capture;
	struct map processes; /* by image */

	/* On the prober's thread, of the file that it is examining. */
	bool shows_runtime, calls_dlopen;
};

static void forget_handles(struct kernels *kernels)
{
	struct handle *handle;

	map_for_each(handle, &kernels->handles)
		free(handle->name);
	map_clear(&kernels->handles);
	map_clear(&kernels->unnamed);
}

/* The driver reuses a handle once its module is unloaded, so this replaces what was known. */
static void define(struct kernels *kernels, uint64_t address, const char *mangled, uint64_t same)
{
	struct handle *handle = map_obtain_id(&kernels->handles, address, sizeof(*handle), NULL);

	free(handle->name);
	*handle = (struct handle){ mangled ? xstrdup(mangled) : NULL, same, mangled != NULL };
}

static const char *name_of(struct kernels *kernels, const struct traced_process *process,
			   uint64_t address)
{
	struct handle *handle = NULL;
	struct binary *binary;
	uint64_t linked;
	bool is_new;

	for (int i = 0; i < ALIAS_DEPTH && (!handle || handle->same); i++) {
		address = handle ? handle->same : address;
		handle = map_obtain_id(&kernels->handles, address, sizeof(*handle), &is_new);
		if (is_new && (binary = process_locate(process, address, &linked)))
			handle->name = binary_function_at(binary, linked);
	}
	if (handle->mangled) {
		char *plain = demangle(handle->name);

		free(handle->name);
		*handle = (struct handle){ plain };
	}
	return handle->name;
}

static void name_launch(struct kernels *kernels, struct call *call, uint64_t function)
{
	const struct traced_process *process = call->thread->process;
	const char *name = name_of(kernels, process, function);
	uint64_t tid = (uint64_t)call->thread->thread.tid, caller;
	uint64_t *unnamed = map_find_id(&kernels->unnamed, tid);

	if (unnamed && !(call->event.flags & EVENT_OPEN)) {
		if (name && call->table == &cuda_runtime_table && *unnamed != function)
			define(kernels, *unnamed, NULL, function);
		map_remove(&kernels->unnamed, unnamed);
	}
	if (!name && (call->event.flags & (EVENT_NESTED | EVENT_OPEN)) == EVENT_NESTED)
		*(uint64_t *)map_obtain_id(&kernels->unnamed, tid, sizeof(function), NULL) =
			function;
	/* The handle was made before the probes were live. */
	if (!name && call_get(call, CUDA_CALLER, &caller) &&
	    (name = name_of(kernels, process, caller - 1)))
		call_set(call, FIELD_KERNEL_FROM_CALLER, (union value){ .u = 1 });
	if (name)
		call_set(call, FIELD_KERNEL, (union value){ .text = name });
}

static bool is_cuda(const struct call *call)
{
	return call->table == &cuda_runtime_table || call->table == &cuda_driver_table;
}

static bool on_call(void *state, struct call *call)
{
	struct cuda *cuda = state;
	int tag = call->function->tag;
	struct kernels *kernels;
	uint64_t function, same;

	if (!tag || !is_cuda(call))
		return true;
	if ((tag == CUDA_PROFILER_START || tag == CUDA_PROFILER_STOP) &&
	    !(call->event.flags & EVENT_OPEN))
		capture_range_edge(cuda->capture, call->thread->process, call->table->source,
				   tag == CUDA_PROFILER_START, event_end(&call->event));
	if (!call_get(call, FIELD_FUNCTION, &function) || call->thread->process->ended)
		return true;
	kernels = map_obtain_id(&cuda->processes, call->thread->process->image, sizeof(*kernels),
				NULL);
	if (map_count(&kernels->handles) > HANDLES_LIMIT)
		forget_handles(kernels);
	if (tag == CUDA_LAUNCHES)
		name_launch(kernels, call, function);
	else if (tag == CUDA_NAMES)
		define(kernels, function, event_text(&call->event, FIELD_SYMBOL, NULL), 0);
	else if (call_get(call, CUDA_SAME, &same) && same != function &&
		 (!map_find_id(&kernels->handles, function) ||
		  name_of(kernels, call->thread->process, same)))
		define(kernels, function, NULL, same);
	return true;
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

static void on_process_ended(void *state, struct traced_process *process, int64_t time)
{
	struct cuda *cuda = state;
	struct kernels *kernels = map_find_id(&cuda->processes, process->image);

	if (kernels) {
		forget_handles(kernels);
		map_remove(&cuda->processes, kernels);
	}
}

static int start(void *state, struct capture *capture, struct error *err)
{
	((struct cuda *)state)->capture = capture;
	return 0;
}

static void free_state(void *state)
{
	struct cuda *cuda = state;
	struct kernels *kernels;

	map_for_each(kernels, &cuda->processes)
		forget_handles(kernels);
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
};

const struct source cuda_poll_source = {
	.name = "cuda-poll",
	.tables = { &cuda_runtime_poll_table, &cuda_driver_poll_table },
};
