/*
 * The registry of sources: each one's id, and the `struct source` that its folder under
 * user/sources/ defines. It is here because BPF programs use the ids too. Ids are in no file.
 * Sources are listed to users, and their modules run, in this order.
 */
#pragma once

/* clang-format off */
#define SOURCES(X) \
	X(SOURCE_PROCESS,      process_source) \
	X(SOURCE_CUDA_RUNTIME, cuda_runtime_source) \
	X(SOURCE_CUDA_DRIVER,  cuda_driver_source) \
	X(SOURCE_CUDA_POLL,    cuda_poll_source) \
	X(SOURCE_NCCL,         nccl_source) \
	X(SOURCE_MPI,          mpi_source) \
	X(SOURCE_VERBS,        verbs_source) \
	X(SOURCE_VERBS_POLL,   verbs_poll_source) \
	X(SOURCE_NIC,          nic_source) \
	X(SOURCE_GPU,          gpu_source) \
	X(SOURCE_CUBLAS,       cublas_source) \
	X(SOURCE_CUDNN,        cudnn_source) \
	X(SOURCE_NVTX,         nvtx_source) \
	X(SOURCE_TORCH,        torch_source) \
	X(SOURCE_TORCH_NCCL,   torch_nccl_source) \
	X(SOURCE_JAX,          jax_source) \
	X(SOURCE_PYTHON,       python_source) \
	X(SOURCE_PYTHON_GIL,   python_gil_source) \
	X(SOURCE_EXCEPTION,    exception_source) \
	X(SOURCE_SYSCALL,      syscall_source) \
	X(SOURCE_SCHED,        sched_source) \
	X(SOURCE_STACK,        stack_source) \
	X(SOURCE_WALL,         wall_source)

enum source_id {
#define SOURCE_ID(id, definition) id,
	SOURCES(SOURCE_ID) SOURCE_COUNT
#undef SOURCE_ID
};
/* clang-format on */

#define SOURCE_BIT(source) (1U << (source))

_Static_assert(SOURCE_COUNT < 32, "a set of sources is 32 bits, and a record's type is 8");
