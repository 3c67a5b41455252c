/* The driver's streams, their capture, and events. */
#include "device.h"
#include "faults.h"

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
	ENTER();
	*stream = device_new_stream();
	return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream)
{
	return faults_result(__func__);
}

CUresult cuStreamQuery(CUstream stream)
{
	ENTER();
	return device_query_stream(stream);
}

CUresult cuStreamSynchronize(CUstream stream)
{
	ENTER();
	return device_wait_for_stream(stream);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
	ENTER();
	return device_await_event(stream, event, flags & CU_EVENT_EXTERNAL);
}

CUresult cuStreamBeginCapture(CUstream stream, int mode)
{
	ENTER();
	return device_begin_capture(stream);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
	ENTER();
	return device_end_capture(stream, graph);
}

CUresult cuStreamGetCaptureInfo(CU_CAPTURE_INFO_PARAMETERS)
{
	CUgraph capture = device_capture(stream);

	*status = capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
	if (id)
		*id = capture ? graph_id(capture) : 0;
	if (graph)
		*graph = capture;
	/* Nodes have no handles, so none is listed as a dependency. */
	if (nodes)
		*nodes = NULL;
	if (edges)
		*edges = NULL;
	if (count)
		*count = 0;
	return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
	ENTER();
	*event = device_new_event();
	return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
	ENTER();
	device_free_event(event);
	return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
	ENTER();
	return device_record_event(stream, event, false);
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags)
{
	ENTER();
	return device_record_event(stream, event, flags & CU_EVENT_EXTERNAL);
}

CUresult cuEventQuery(CUevent event)
{
	uint64_t time;

	ENTER();
	return device_event_time(event, &time);
}

CUresult cuEventSynchronize(CUevent event)
{
	ENTER();
	return device_wait_for_event(event);
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
	uint64_t from, to;
	CUresult result;

	ENTER();
	result = device_event_time(start, &from);
	if (!result)
		result = device_event_time(end, &to);
	if (!result)
		*milliseconds = (int64_t)(to - from) / 1e6;
	return result;
}
