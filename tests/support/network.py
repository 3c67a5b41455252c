"""NCCL and libibverbs, real and stand-in, and the workloads on them."""

import functools
import shutil

from . import build, provision, pytorch, sim
from .cache import cached
from .paths import ROOT, SYSTEM_LIBRARIES


@functools.cache
def nccl():
    return build.library("libnccl.so.2", *sim.NCCL, flags=sim.FLAGS, libraries=[sim.driver()])


def torch_library(name):
    """One of the NVIDIA libraries that come with PyTorch."""
    return next(pytorch.python().parents[1].glob(f"lib/*/site-packages/nvidia/*/lib/{name}"))


def old_nccl():
    return provision.pypi("nccl", "nvidia-nccl-cu12==2.18.1") / "nvidia/nccl/lib/libnccl.so.2"


def new_nccl():
    return torch_library("libnccl.so.2")


def need_rdma_packages():
    provision.apt(
        "libibverbs-dev", "ibverbs-providers", "ibverbs-utils", "rdmacm-utils", "perftest"
    )


@functools.cache
def provider():
    """The stand-in provider, on a private copy of the real libibverbs."""
    need_rdma_packages()
    real = SYSTEM_LIBRARIES / "libibverbs.so.1"
    copy = cached("ibverbs", (ROOT, real.resolve()), lambda out: shutil.copy(real, out)) / real.name
    flags = [*sim.FLAGS, "-s"]
    return build.library("libsim-rdmav34.so", "provider.c", flags=flags, libraries=[copy])


@functools.cache
def rdma_program(late_load=False):
    """For a guest only: it uses the system's libibverbs."""
    if late_load:
        return build.program("rdma.c", name="rdma-late", flags=["-DLATE_LOAD"])
    return build.program("rdma.c", libraries=["ibverbs"])


def prefetch():
    need_rdma_packages()
    provision.apt("gdb")
    rdma_program()
    rdma_program(late_load=True)
    sim.program("scripted.c")
    old_nccl()
