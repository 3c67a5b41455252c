"""Whether the offsets that Sidelight derives from PyTorch's code are those of its own headers."""

import re
import sys

from bench import Result, row
from support import lab, provision, run
from support.analyses import tool

RELEASES = ["2.2.2", "2.5.1", "2.8.0", "2.11.0", "2.14.0"]
CLASSIC, NCCL2 = "c10d::ProcessGroupNCCL::WorkNCCL", "c10d::nccl2::WorkNCCL"
MEMBERS = {
    "classic.key": (CLASSIC, "ncclEndEvents?_"),
    "classic.seq": (CLASSIC, "seq_"),
    "classic.timeout": (CLASSIC, "opTimeout_"),
    "classic.op": (CLASSIC, "opType_"),
    "classic.timing": (CLASSIC, "timingEnabled_"),
    "nccl2.key": (NCCL2, "state_"),
    "nccl2.seq": (f"{NCCL2}::State", "seq"),
    "nccl2.status": (f"{NCCL2}::State", "workStatus"),
    "nccl2.timeout": (f"{NCCL2}::State", "timeout"),
}


def offsets_in_headers(directory, packages, names):
    """The compiler puts each into its assembly, so nothing has to be linked."""
    include = packages / "torch/include"
    c10d = include / "torch/csrc/distributed/c10d"
    headers = [*c10d.glob("**/ProcessGroupNCCL.hpp"), *c10d.glob("nccl2/WorkNCCL.hpp")]
    headers = [h for h in headers if "nccl2" not in str(h) or any("nccl2" in n for n in names)]
    text = "".join(path.read_text() for path in [*headers, c10d / "Work.hpp"])
    lines = [f'#include "{header}"' for header in headers]
    for number, name in enumerate(names):
        owner, member = MEMBERS[name]
        member = re.search(rf"\b{member}\b", text)[0]
        lines.append(f"long member{number} = __builtin_offsetof({owner}, {member});")
    (directory / "offsets.cc").write_text("\n".join(lines))
    crt = provision.pypi("cuda-crt", "nvidia-cuda-crt==13.2.86", "nvidia-cuda-cccl==13.2.86")
    nvidia = [*lab.packages("2.16").glob("nvidia/*/include"), *crt.glob("nvidia/*/include")]
    symbols = run(["nm", "-D", packages / "torch/lib/libc10.so"]).stdout
    old_abi = "_ZN3c105ErrorC1ENS_14SourceLocationESs" in symbols
    flags = ["-std=c++20", "-w", "-fno-access-control", "-DUSE_C10D_NCCL", "-DUSE_DISTRIBUTED"]
    flags += [f"-D_GLIBCXX_USE_CXX11_ABI={int(not old_abi)}"]
    flags += [f"-I{path}" for path in [include, include / "torch/csrc/api/include", *nvidia]]
    code = run(["g++", *flags, "-S", "-o", "-", directory / "offsets.cc"], timeout=900).stdout
    values = re.findall(r"^member(\d+):\s+\.quad\s+(\d+)", code, re.M)
    return {names[int(number)]: offset for number, offset in values}


@row
def pytorch_releases(bench):
    """The work objects of six releases from PyPI, against their own headers, compiled."""
    program = tool("work_layout.c", "sources/torch/work_sites.c")
    releases = {"2.16.0": lab.packages("2.16")}
    for release in RELEASES[: bench.size(None, 0)]:
        releases[release] = provision.pypi("torch", f"torch=={release}")
    wrong = checked = 0
    for release, packages in releases.items():
        lines = run([program, packages / "torch/lib/libtorch_cuda.so"]).stdout.splitlines()
        found = dict(line.split() for line in lines)
        if unknown := found.pop("unknown", None):
            print(f"{release}: {unknown} is not understood", file=sys.stderr)
        truth = offsets_in_headers(bench.directory, packages, list(found)) if found else {}
        for name in found:
            if found[name] != truth[name]:
                print(f"{release}: {name} is {truth[name]}, not {found[name]}", file=sys.stderr)
                wrong += 1
        checked += len(found)
    yield Result(f"wrong, of {checked} offsets in {len(releases)} releases", wrong, "", at_most=0)
