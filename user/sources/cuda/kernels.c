#include "sources/cuda/kernels.h"

#include "base/text.h"
#include "sources/cuda/cuda.h"

#define HANDLES_LIMIT (1 << 18)
#define ALIAS_DEPTH 4

/* A host stub, a handle of the driver's, or the address of a caller. */
struct handle {
	char *name; /* NULL if it has none, or is the same as another */
	uint64_t same;
	bool mangled;
};

void kernels_clear(struct kernels *kernels)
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

void kernels_alias(struct kernels *kernels, uint64_t address, uint64_t same)
{
	define(kernels, address, NULL, same);
}

const char *kernel_name(struct kernels *kernels, const struct traced_process *process,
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
	const char *name = kernel_name(kernels, process, function);
	uint64_t tid = (uint64_t)call->thread->thread.tid, caller;
	uint64_t *unnamed = map_find_id(&kernels->unnamed, tid);

	if (unnamed && !(call->event.flags & EVENT_OPEN)) {
		if (name && call->table == &cuda_runtime_table && *unnamed != function)
			kernels_alias(kernels, *unnamed, function);
		map_remove(&kernels->unnamed, unnamed);
	}
	if (!name && (call->event.flags & (EVENT_NESTED | EVENT_OPEN)) == EVENT_NESTED)
		*(uint64_t *)map_obtain_id(&kernels->unnamed, tid, sizeof(function), NULL) =
			function;
	/* The handle was made before the probes were live. */
	if (!name && call_get(call, CUDA_CALLER, &caller) &&
	    (name = kernel_name(kernels, process, caller - 1)))
		call_set(call, FIELD_KERNEL_FROM_CALLER, (union value){ .u = 1 });
	if (name)
		call_set(call, FIELD_KERNEL, (union value){ .text = name });
}

void kernels_take_call(struct kernels *kernels, struct call *call)
{
	int tag = call->function->tag;
	uint64_t function, same;

	if (!tag || !call_get(call, FIELD_FUNCTION, &function))
		return;
	if (map_count(&kernels->handles) > HANDLES_LIMIT)
		kernels_clear(kernels);
	if (tag == CUDA_LAUNCHES)
		name_launch(kernels, call, function);
	else if (tag == CUDA_NAMES)
		define(kernels, function, event_text(&call->event, FIELD_SYMBOL, NULL), 0);
	else if (call_get(call, CUDA_SAME, &same) && same != function &&
		 (!map_find_id(&kernels->handles, function) ||
		  kernel_name(kernels, call->thread->process, same)))
		kernels_alias(kernels, function, same);
}
