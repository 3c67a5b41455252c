"""Loads the CUDA runtime named by $CUDART, waits for a line, then allocates 1, 2 and 3 bytes.

Only the second allocation is between cudaProfilerStart and cudaProfilerStop.
"""

import ctypes
import os
import time

cuda = ctypes.CDLL(os.environ["CUDART"])
print("loaded", os.getpid(), flush=True)
input()


def allocate(size):
    assert cuda.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(size)) == 0


def spin():
    while time.process_time() < 0.3:
        pass


allocate(1)
cuda.cudaProfilerStart()
allocate(2)
cuda.cudaProfilerStop()
allocate(3)
spin()
