"""The NCCL stand-in."""

import functools

from . import build, sim


@functools.cache
def nccl():
    return build.library("libnccl.so.2", "nccl.c", flags=sim.FLAGS, libraries=[sim.driver()])
