"""PyTorch as users install it from PyPI, and the CPython builds whose frames Sidelight reads.

Every interpreter here is a private copy, so probing it touches no other program.
"""

import contextlib

from . import build, provision
from .paths import CACHE, WORKLOADS
from .process import Job

VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]
# These are tested less, as static builds only. A "t" marks a free-threaded one.
OUTLYING_VERSIONS = ["3.9", "3.15", "3.13t", "3.14t"]
UNKNOWN_VERSION = "3.8"

# The wheel and only what importing it needs: the compiler and the solvers are left out.
PACKAGES = [
    "torch==2.16.0",
    "filelock==4.7.0",
    "fsspec==2026.9.0",
    "jinja2==3.1.6",
    "markupsafe==3.0.4",
    "mpmath==1.4.1",
    "networkx==3.6.1",
    "numpy==2.4.6",
    "sympy==1.14.0",
    "typing_extensions==4.16.0",
    "nvidia-cublas==13.4.3.11",
    "nvidia-cuda-cupti==13.2.86",
    "nvidia-cuda-nvrtc==13.2.86",
    "nvidia-cuda-runtime==13.2.86",
    "nvidia-cudnn-cu13==9.28.1.4",
    "nvidia-cufft==12.2.0.57",
    "nvidia-cufile==1.17.1.22",
    "nvidia-cusparse==12.7.10.12",
    "nvidia-cusparselt-cu13==0.8.1.post1",
    "nvidia-nccl-cu13==2.32.3",
    "nvidia-nvjitlink==13.2.86",
    "nvidia-nvshmem-cu13==3.8.0",
    "greenlet==3.5.6",
]


def python():
    """An interpreter that can import torch."""
    return provision.venv("torch", "--no-deps", "--no-compile", *PACKAGES) / "bin/python"


def torchrun(script, *arguments, ranks=2):
    """The command that runs a script of tests/workloads as ranks on loopback. Use ENVIRONMENT."""
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    launcher = [python().with_name("torchrun"), *rendezvous, f"--nproc-per-node={ranks}"]
    return [*launcher, WORKLOADS / script, *arguments]


ENVIRONMENT = {
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
    # Compiling PyTorch anew in each process would take most of the time.
    "PYTHONDONTWRITEBYTECODE": None,
    "PYTHONPYCACHEPREFIX": CACHE / "bytecode",
}


@contextlib.contextmanager
def running(script, *arguments, ranks=2):
    """A Job under torchrun. Its ranks have sessions of their own, so torchrun must end them."""
    with Job(torchrun(script, *arguments, ranks=ranks), env=ENVIRONMENT) as job:
        try:
            yield job
        finally:
            job.process.terminate()
            job.wait(None)


def debian_python():
    """Debian's build: static, stripped, with USDT probes."""
    return provision.venv("python") / "bin/python"


def conda_python(version):
    """conda-forge's build: static, with symbols. Its prefix also holds a shared libpython."""
    wanted = f"{version[:-1]}.*=*_cp{version.replace('.', '')}" if "t" in version else version
    return provision.conda(f"python{version}", f"python={wanted}") / f"bin/python{version}"


def shared_python(version):
    """The same release as a shared library. It needs home(version) in its environment."""
    library = conda_python(version).parents[1] / f"lib/libpython{version}.so.1.0"
    return build.program("embedded_python.c", name="embedded", libraries=[library])


def home(version):
    """The environment in which a copy of that interpreter finds its standard library."""
    return {"PYTHONHOME": conda_python(version).parents[1]}


def nvtx_library():
    """NVIDIA's libnvToolsExt."""
    package = provision.pypi("nvtools", "nvidia-nvtx-cu12==12.1.105")
    return package / "nvidia/nvtx/lib/libnvToolsExt.so.1"


def nvtx_package(release, version):
    """The directory of a release of PyPI's `nvtx`, for a version of Python."""
    wheel = [f"--python-version={version}", "--only-binary=:all:", f"nvtx=={release}"]
    return provision.pypi("nvtx", *wheel)


def prefetch():
    python()
    nvtx_library()
    for version in [*VERSIONS, *OUTLYING_VERSIONS, UNKNOWN_VERSION]:
        conda_python(version)
