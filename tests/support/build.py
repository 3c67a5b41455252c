"""Compiles workloads and stand-ins on demand.

Each checkout gets files of its own, because a probe on a file costs everyone who runs that file.
"""

from pathlib import Path

from .cache import cached
from .paths import ROOT, SIM, WORKLOADS
from .process import run

FLAGS = ["-O2", "-g", "-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter", "-D_GNU_SOURCE"]


def _compile(name, sources, flags, libraries):
    headers = sorted([*SIM.rglob("*.h"), *SIM.rglob("*.map"), *WORKLOADS.rglob("*.h")])
    compiler = "g++" if any(source.suffix in (".cc", ".cpp") for source in sources) else "gcc"
    command = [compiler, *FLAGS, "-pthread", f"-I{SIM}", f"-I{WORKLOADS}"]
    for source in sources:
        command += ["-xc", source, "-xnone"] if source.suffix == ".c" else [source]
    for library in libraries:
        is_file = isinstance(library, Path)
        command += [library, f"-Wl,-rpath,{library.parent}"] if is_file else [f"-l{library}"]
    command += flags
    recipe = (ROOT, command, [path.read_bytes() for path in sources + headers])
    return cached(f"built/{name}", recipe, lambda out: run([*command, "-o", out / name])) / name


def program(*sources, name=None, flags=(), libraries=()):
    """Builds C or C++ files from tests/workloads into a program, named after the first.

    `libraries` holds Paths of shared objects, which the program will find again, and -l names.
    """
    sources = [WORKLOADS / source for source in sources]
    return _compile(name or sources[0].stem, sources, list(flags), libraries)


def library(soname, *sources, flags=(), libraries=()):
    """Builds files from tests/sim, or absolute Paths, into a shared object."""
    flags = ["-shared", "-fPIC", f"-Wl,-soname,{soname}", *flags]
    return _compile(soname, [SIM / source for source in sources], flags, libraries)
