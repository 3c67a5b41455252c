/* The driver's copies and fills. Only on a modelled GPU do they take time or move data. */
#include <string.h>

#include "common.h"
#include "device.h"
#include "faults.h"
#include "memory.h"
#include "model.h"

/* Longer copies move nothing, so that device memory stays untouched. */
#define MAX_MOVED_BYTES 65536

static struct work write_to(CUdeviceptr dst, size_t bytes)
{
	return (struct work){
		.type = WORK_COPY,
		.duration_ns = model_copy_ns(bytes),
		.copy = { .to = bytes <= MAX_MOVED_BYTES ? (void *)dst : NULL, .bytes = bytes },
	};
}

/* As in CUDA, a pageable source is staged at once, and a pageable destination is waited for. */
static CUresult copy(CUdeviceptr dst, CUdeviceptr src, size_t bytes, CUstream stream)
{
	struct work work;
	CUresult result;

	if (!sim_is_modelled() || !bytes)
		return CUDA_SUCCESS;
	work = write_to(dst, bytes);
	work.copy.from = (void *)src;
	if (work.copy.to && !memory_type(src)) {
		work.copy.staged = memcpy(sim_allocate(bytes), work.copy.from, bytes);
		work.copy.from = work.copy.staged;
	}
	model_pay_for_launch();
	result = device_submit(stream, &work);
	return result || memory_type(dst) ? result : device_wait_for_stream(stream);
}

static CUresult copy_and_wait(CUdeviceptr dst, CUdeviceptr src, size_t bytes)
{
	CUresult result = copy(dst, src, bytes, NULL);

	return result ? result : device_wait_for_stream(NULL);
}

CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t bytes)
{
	ENTER();
	return copy_and_wait(dst, src, bytes);
}

CUresult cuMemcpyHtoD(CUdeviceptr dst, const void *src, size_t bytes)
{
	ENTER();
	return copy_and_wait(dst, (CUdeviceptr)src, bytes);
}

CUresult cuMemcpyHtoD_v2_ptds(CUdeviceptr dst, const void *src, size_t bytes)
{
	ENTER();
	return copy_and_wait(dst, (CUdeviceptr)src, bytes);
}

CUresult cuMemcpyDtoH(void *dst, CUdeviceptr src, size_t bytes)
{
	ENTER();
	return copy_and_wait((CUdeviceptr)dst, src, bytes);
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t bytes, CUstream stream)
{
	ENTER();
	return copy(dst, src, bytes, stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dst, const void *src, size_t bytes, CUstream stream)
{
	ENTER();
	return copy(dst, (CUdeviceptr)src, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void *dst, CUdeviceptr src, size_t bytes, CUstream stream)
{
	ENTER();
	return copy((CUdeviceptr)dst, src, bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dst, CUdeviceptr src, size_t bytes, CUstream stream)
{
	ENTER();
	return copy(dst, src, bytes, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr pointer, unsigned char value, size_t count, CUstream stream)
{
	struct work work = write_to(pointer, count);

	ENTER();
	if (!sim_is_modelled())
		return CUDA_SUCCESS;
	work.copy.value = value;
	model_pay_for_launch();
	return device_submit(stream, &work);
}
