/* The driver's kernels and graphs, and their launches. */
#include "device.h"
#include "faults.h"
#include "memory.h"
#include "model.h"

static _Thread_local struct sim_task attached;

void sim_attach(const struct sim_task *task)
{
	attached = *task;
}

static CUresult launch(CUfunction function, uint64_t blocks, CUstream stream, void **parameters)
{
	struct work work;

	if (attached.end) {
		work = (struct work){ .type = WORK_TASK, .task.how = attached };
		attached.end = NULL;
	} else if (sim_is_modelled()) {
		work = model_kernel(function, blocks, parameters);
	} else if (parameters && *(uint64_t *)parameters[0]) {
		work = (struct work){ .type = WORK_KERNEL,
				      .duration_ns = *(uint64_t *)parameters[0] };
	} else {
		return CUDA_SUCCESS;
	}
	model_pay_for_launch();
	return device_submit(stream, &work);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
	ENTER();
	*module = (CUmodule)memory_reserve(1);
	return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
	ENTER();
	*function = model_new_kernel(name);
	return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name)
{
	ENTER();
	*kernel = (CUkernel)model_new_kernel(name);
	return CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel)
{
	ENTER();
	*function = model_copy_kernel((CUfunction)kernel);
	return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CU_LAUNCH_PARAMETERS, void **extra)
{
	ENTER();
	return launch(function, grid_x, stream, parameters);
}

CUresult cuLaunchKernel_ptsz(CU_LAUNCH_PARAMETERS, void **extra)
{
	ENTER();
	return launch(function, grid_x, stream, parameters);
}

CUresult cuLaunchCooperativeKernel(CU_LAUNCH_PARAMETERS)
{
	ENTER();
	return launch(function, grid_x, stream, parameters);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
			  void **extra)
{
	CUresult planted = faults_result(__func__);

	if (!planted)
		return launch(function, config->gridDimX, config->hStream, parameters);
	attached.end = NULL;
	return planted;
}

/* Nodes have no handles, so only their number can be asked for. */
CUresult cuGraphGetNodes(CUgraph graph, void **nodes, size_t *count)
{
	ENTER();
	*count = graph_size(graph);
	return nodes ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
				     unsigned long long flags)
{
	ENTER();
	*executable = (CUgraphExec)graph;
	return CUDA_SUCCESS;
}

/* A handle that the workload made up is an empty graph. */
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream)
{
	struct work work = graph_replay((CUgraph)graph);

	ENTER();
	if (!graph_exists((CUgraph)graph))
		return CUDA_SUCCESS;
	model_pay_for_launch();
	return device_submit(stream, &work);
}
