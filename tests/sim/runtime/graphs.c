/* The runtime's stream capture and graphs. */
#include "state.h"

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int mode)
{
	return runtime_note(cuStreamBeginCapture(stream, mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, CUgraph *graph)
{
	return runtime_note(cuStreamEndCapture(stream, graph));
}

cudaError_t cudaStreamGetCaptureInfo(CU_CAPTURE_INFO_PARAMETERS)
{
	return runtime_note(cuStreamGetCaptureInfo(stream, status, id, graph, nodes, edges, count));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, int *status)
{
	return runtime_note(cuStreamGetCaptureInfo(stream, status, NULL, NULL, NULL, NULL, NULL));
}

cudaError_t cudaThreadExchangeStreamCaptureMode(int *mode)
{
	static _Thread_local int current;
	int previous = current;

	current = *mode;
	*mode = previous;
	return cudaSuccess;
}

cudaError_t cudaGraphGetNodes(CUgraph graph, void **nodes, size_t *count)
{
	return runtime_note(cuGraphGetNodes(graph, nodes, count));
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, CUgraph graph,
				 unsigned long long flags)
{
	return runtime_note(cuGraphInstantiateWithFlags(executable, graph, flags));
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, CUgraph graph,
					  unsigned long long flags)
{
	return runtime_note(cuGraphInstantiateWithFlags(executable, graph, flags));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream)
{
	return runtime_note(cuGraphLaunch(graph, stream));
}

/* Graphs live as long as the process, and so does whatever they are given to own. */
cudaError_t cudaGraphDestroy(CUgraph graph)
{
	return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable)
{
	return cudaSuccess;
}

cudaError_t cudaUserObjectCreate(void **object, void *data, CUhostFn destroy, unsigned references,
				 unsigned flags)
{
	*object = data;
	return cudaSuccess;
}

cudaError_t cudaGraphRetainUserObject(CUgraph graph, void *object, unsigned references,
				      unsigned flags)
{
	return cudaSuccess;
}
