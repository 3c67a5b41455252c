"""What the end-to-end tests and the benchmarks share. It needs only the standard library."""

from . import build, nvidia, provision, sim
from .paths import CACHE, ROOT, SIDELIGHT
from .process import Job, run, wait_until
from .tracer import Capture, Trace, attach, record, sidelight

__all__ = [
    "CACHE",
    "ROOT",
    "SIDELIGHT",
    "Capture",
    "Job",
    "Trace",
    "attach",
    "build",
    "nvidia",
    "provision",
    "record",
    "run",
    "sidelight",
    "sim",
    "wait_until",
]
