"""Programs that print what Sidelight's own analysis of a binary finds."""

import functools
import hashlib

from . import build
from .paths import ROOT

TARGET = ["binary*", "code", "decode", "demangle", "exits", "linkage", "offload", "unwind_table"]


@functools.cache
def tool(workload, *analyses):
    """A program from tests/workloads, linked with these files of user/."""
    patterns = ["base/*.c", *(f"target/{name}.c" for name in TARGET), *analyses]
    sources = sorted(path for pattern in patterns for path in (ROOT / "user").glob(pattern))
    headers = sorted([*ROOT.glob("user/**/*.h"), *ROOT.glob("bpf/**/*.h")])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in headers)).hexdigest()
    flags = [f"-I{ROOT}/user", f"-I{ROOT}/bpf", f"-DHEADERS={digest}", "-O0", "-w"]
    libraries = ["dw", "elf", "iberty", "capstone", "m"]
    return build.program(workload, *sources, flags=flags, libraries=libraries)
