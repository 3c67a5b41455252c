"""call_library.py CALLS LIBRARY...: calls the last library in ways that need no GPU."""

import ctypes
import sys

NULL = None
BFLOAT16, FLOAT32 = 14, 0


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_char * 128),)


def nccl(library):
    comm, count, stream = ctypes.c_void_p(), ctypes.c_size_t(1000), ctypes.c_void_p(0x77)
    yield library.ncclCommInitRank(ctypes.byref(comm), 8, UniqueId(), 5)
    yield library.ncclGroupStart()
    yield library.ncclGroupEnd()
    yield library.ncclReduce(NULL, NULL, count, 6, 2, 3, NULL, stream)
    yield library.ncclSend(NULL, count, 7, 6, NULL, stream)


def newest_nccl(library):
    comm, count, stream = ctypes.c_void_p(), ctypes.c_size_t(1000), ctypes.c_void_p(0x77)
    tail = (NULL, stream, NULL)
    yield library.ncclAllReduce(NULL, NULL, count, 6, 2, NULL, stream)
    yield library.ncclAllReduceConfig(NULL, NULL, count, 6, 2, *tail)
    yield library.ncclReduceConfig(NULL, NULL, count, 6, 2, 3, *tail)
    yield library.ncclReduceScatterConfig(NULL, NULL, count, 6, 2, *tail)
    for name in ("Broadcast", "Gather", "Scatter"):
        yield getattr(library, f"nccl{name}Config")(NULL, NULL, count, 6, 3, *tail)
    for name in ("AllGather", "AlltoAll"):
        yield getattr(library, f"nccl{name}Config")(NULL, NULL, count, 6, *tail)
    yield library.ncclCommGrow(NULL, 8, NULL, 5, ctypes.byref(comm), NULL)


def mlx5(library):
    yield library.mlx5dv_reg_dmabuf_mr(NULL, 64, 4096, 0x7000, 9, 7, 1)


def c10(library):
    sizes = [ctypes.c_size_t(gib << 30) for gib in (2, 60, 75)]
    cuda_3 = 1 | 3 << 8
    yield library._ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE(*sizes, cuda_3)


def cublas(library):
    shape = (NULL, 0, 1, 10, 20, 30, NULL)
    stride = ctypes.c_longlong(1 << 40)

    def operands(*after_each):
        return (NULL, 40, *after_each) * 2 + (NULL, NULL, 40, *after_each)

    def typed(*after_each):
        return (NULL, BFLOAT16, 40, *after_each) * 2 + (NULL, NULL, FLOAT32, 40, *after_each)

    yield library.cublasSgemm_v2(*shape, *operands())
    yield library.cublasDgemmBatched(*shape, *operands(), 7)
    yield library.cublasHgemmStridedBatched(*shape, *operands(stride), 7)
    yield library.cublasGemmEx(*shape, *typed(), 68, -1)
    yield library.cublasGemmStridedBatchedEx(*shape, *typed(stride), 7, 68, -1)


def cudnn(library):
    yield library.cudnnConvolutionForward(*[NULL] * 7, 6, NULL, ctypes.c_size_t(4096), *[NULL] * 3)
    yield library.cudnnBackendExecute(NULL, NULL, NULL)


libraries = [ctypes.CDLL(path) for path in sys.argv[2:]]
print("ready", flush=True)
input()
print("results", *globals()[sys.argv[1]](libraries[-1]), flush=True)
input()
