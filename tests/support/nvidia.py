"""Private copies of NVIDIA's real libraries and compiler. Tests that use them are marked full.

Without a GPU their calls fail at once, with their arguments in plain sight.
"""

import functools

from . import provision
from .cache import cached
from .paths import ROOT, WORKLOADS
from .process import run

RUNTIMES = {
    11: "nvidia-cuda-runtime-cu11==11.8.89",
    12: "nvidia-cuda-runtime-cu12==12.9.79",
    13: "nvidia-cuda-runtime==13.0.96",
}
DRIVERS = {575: "cuda-compat=12.9.1", 595: "cuda-compat=13.2.0"}
TOOLKIT = (
    RUNTIMES[13],
    "nvidia-cuda-nvcc==13.0.88",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-nvvm==13.0.88",
    "nvidia-cuda-cccl==13.0.85",
)


@functools.cache
def cudart(version):
    directory = provision.pypi(f"cudart{version}", RUNTIMES[version])
    return next(directory.rglob("libcudart.so.*"))


@functools.cache
def driver(version):
    directory = provision.conda(f"driver{version}", DRIVERS[version])
    return next(directory.rglob("libcuda.so.1"))


@functools.cache
def toolkit():
    """A directory with bin/nvcc, include/ and lib/."""
    return provision.pypi("toolkit", *TOOLKIT) / "nvidia/cu13"


def nvcc_program(source):
    """Builds a file of tests/workloads as nvcc does by default: with cudart linked statically."""
    source = WORKLOADS / source
    command = [toolkit() / "bin/nvcc", "-O2", f"-L{toolkit()}/lib", source]

    def fill(directory):
        run([*command, "-o", directory / source.stem])

    return cached(f"built/{source.stem}", (ROOT, command, source.read_bytes()), fill) / source.stem


def prefetch():
    for version in RUNTIMES:
        cudart(version)
    for version in DRIVERS:
        driver(version)
    toolkit()
