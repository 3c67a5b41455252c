"""The CUDA stand-ins of tests/sim, and workloads built on them.

With `few=True` they export only the functions in tests/sim/few.map.
"""

import functools

from . import build
from .paths import SIM

DRIVER = sorted(SIM.glob("driver/*.c"))
RUNTIME = sorted(SIM.glob("runtime/*.c"))
NCCL = sorted(SIM.glob("nccl/*.c"))

# Every function keeps an address of its own, really returns, and opens with a push.
FLAGS = [
    "-fno-ipa-icf",
    "-fno-optimize-sibling-calls",
    "-fno-omit-frame-pointer",
    "-fno-shrink-wrap",
    "-fno-schedule-insns2",
]
FEW = ["-ffunction-sections", "-Wl,--gc-sections", f"-Wl,--version-script={SIM}/few.map", "-s"]


@functools.cache
def driver(few=False):
    flags = FLAGS + FEW if few else FLAGS
    return build.library("libcuda.so.1", *DRIVER, flags=flags)


@functools.cache
def runtime(few=False):
    flags = FLAGS + FEW if few else FLAGS
    return build.library("libcudart.so.13", *RUNTIME, flags=flags, libraries=[driver(few)])


def program(*sources, few=False, libraries=(), **options):
    """A workload linked with the shared runtime and driver."""
    return build.program(*sources, libraries=[*libraries, runtime(few), driver(few)], **options)


def static_program(*sources, name=None):
    """A workload with the runtime inside it, as nvcc links by default."""
    return build.program(*sources, *RUNTIME, name=name, flags=FLAGS, libraries=[driver()])
