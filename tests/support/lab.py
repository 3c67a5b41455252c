"""The lab: PyPI's unmodified CUDA wheels of PyTorch, on the stand-ins of tests/sim.

The calls and the threads are PyTorch's own. The GPU's timing is a model (see tests/sim/sim.h).
`python3 -m support.lab OPTIONS...` prints a shell command that runs the job.
"""

import contextlib
import functools
import os
import re
import shlex
import shutil
import signal
import sys
from pathlib import Path

from . import build, provision, pytorch, sim
from .cache import cached
from .launchers import ISOLATED
from .paths import WORKLOADS
from .process import Job, run

RELEASES = ["2.16", "2.11"]
SCRIPT = WORKLOADS / "gpu_train.py"
NCCL_VERSIONS = {"2.16": 23203, "2.11": 22809}

# Each library's sources, the functions that are its own, and its code for "not supported".
LIBRARIES = {
    "libcuda.so.1": (sim.DRIVER, r"cu(?!File)[A-Z]", 801),
    "libcudart.so.13": (sim.RUNTIME, r"_*cuda[A-Z]", 801),
    "libcublasLt.so.13": (["blas/cublas_lt.c"], r"cublasLt", 15),
    "libcublas.so.13": (["blas/cublas.c"], r"cublas(?!Lt)", 15),
    "libnccl.so.2": (sim.NCCL, r"nccl[A-Z]", 5),
}
# Python binds every import of the wheel at once. What a stand-in lacks says so when it is called.
MISSING = """__attribute__((weak)) int {name}(void)
{{ fputs("the stand-in has no {name}\\n", stderr); return {error}; }}
"""


def _site_packages():
    return next(pytorch.python().parents[1].glob("lib/*/site-packages"))


def packages(release):
    """The directory that holds that release's `torch`. An older one is only the wheel itself."""
    if release == RELEASES[0]:
        return _site_packages()
    return provision.pypi("torch", f"torch=={release}.0")


def _imports(release):
    files = sorted((packages(release) / "torch/lib").glob("lib*.so"))
    listing = run(["nm", "--dynamic", "--undefined-only", *files]).stdout
    return sorted(set(re.findall(r" U (\w+)", listing)))


def _build(soname, imports, flags, libraries):
    sources, own, error = LIBRARIES[soname]
    missing = [MISSING.format(name=name, error=error) for name in imports if re.match(own, name)]
    text = "".join(["#include <stdio.h>\n", *missing])
    directory = cached("built/missing", text, lambda out: (out / "missing.c").write_text(text))
    # The wheel asks for each symbol under a version that is named after its library.
    flags = [*sim.FLAGS, "-Wl,--default-symver", *flags]
    sources = [*sources, directory / "missing.c"]
    return build.library(soname, *sources, flags=flags, libraries=libraries)


@functools.cache
def libraries(release="2.16"):
    """The stand-ins' directory, placed where torch looks first: nvidia/cu13/lib in sys.path."""
    imports = _imports(release)
    driver = _build("libcuda.so.1", imports, [], [])
    built = [driver]
    for soname in list(LIBRARIES)[1:]:
        flags = [f"-DNCCL_VERSION={NCCL_VERSIONS[release]}"] if "nccl" in soname else []
        built.append(_build(soname, imports, flags, [driver]))

    def fill(directory):
        (directory / "nvidia/cu13/lib").mkdir(parents=True)
        for library in built:
            shutil.copy(library, directory / "nvidia/cu13/lib")

    return cached("built/lab", built, fill) / "nvidia/cu13/lib"


def environment(release="2.16"):
    """What a command() needs. It does no harm to a tracer that starts the command."""
    path = [libraries(release).parents[2]]
    path += [] if release == RELEASES[0] else [packages(release)]
    return {**pytorch.ENVIRONMENT, "PYTHONPATH": os.pathsep.join(map(str, path))}


def preload(release="2.16"):
    """A prefix that puts a command on the stand-ins. The wheel's DT_RPATH beats all but this."""
    stand_ins = libraries(release)
    search = [stand_ins, *sorted(_site_packages().glob("nvidia/*/lib"))]
    return [
        "env",
        f"LD_PRELOAD={' '.join(str(stand_ins / soname) for soname in LIBRARIES)}",
        f"LD_LIBRARY_PATH={os.pathsep.join(map(str, search))}",
        "SIM_KERNEL_US=5",
    ]


def command(*options, ranks=3, release="2.16"):
    """tests/workloads/gpu_train.py under torchrun, in a network namespace with only loopback."""
    no_core_files = ["prlimit", "--core=0"]
    torchrun = pytorch.torchrun(SCRIPT, *options, ranks=ranks)
    return [*ISOLATED, *no_core_files, *preload(release), *torchrun]


def _children(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, listing.read_text().split())
    return found


@contextlib.contextmanager
def running(*options, ranks=3, release="2.16", env=None):
    """A Job of command(). Each rank leads a process group, which is killed at the end."""
    env = {**environment(release), **(env or {})}
    with Job(command(*options, ranks=ranks, release=release), env=env) as job:
        try:
            yield job
        finally:
            if job.running:
                job.signal(signal.SIGSTOP)  # so that it starts no more of them
                for rank in _children(job.pid):
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(rank, signal.SIGKILL)


def prefetch():
    for release in RELEASES:
        libraries(release)


def main():
    changes = environment().items()
    words = [f"--unset={name}" for name, value in changes if value is None]
    words += [f"{name}={value}" for name, value in changes if value is not None]
    print("exec env", shlex.join(map(str, [*words, *command(*sys.argv[1:])])))


if __name__ == "__main__":
    main()
