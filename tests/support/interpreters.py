"""The builds of CPython that tests run on, as parameters of the fixture `python`."""

import shutil

import pytest

from . import pytorch
from .process import run

full = pytest.mark.full
DEBIAN = ("debian", "3.11")
STATIC = [pytest.param(("static", version), marks=full) for version in pytorch.VERSIONS]
SHARED = [pytest.param(("shared", version), marks=full) for version in pytorch.VERSIONS]
OUTLYING = [pytest.param(("static", version), marks=full) for version in pytorch.OUTLYING_VERSIONS]
STRIPPED = pytest.param(("stripped", "3.14"), marks=full)
NO_CALLBACK = pytest.param(("no-callback", "3.12"), marks=full)


def interpreters(*which):
    return pytest.mark.parametrize("python", which, ids="-".join, indirect=True)


def interpreter(kind, version, directory):
    """Its command and its environment."""
    if kind == "debian":
        return pytorch.debian_python(), {}
    if kind == "shared":
        return pytorch.shared_python(version), pytorch.home(version)
    if kind == "static":
        return pytorch.conda_python(version), {}
    copy = shutil.copy(pytorch.conda_python(version), directory / "interpreter")
    run(["strip", *([] if kind == "stripped" else ["-w", "-N", "invoke_gc_callback*"]), copy])
    return copy, pytorch.home(version)
