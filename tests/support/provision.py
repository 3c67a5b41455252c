"""Installs what a test needs, once. PyPI and conda packages become private copies in the cache."""

import functools
import shutil
import sys

from .cache import cached
from .paths import CACHE, ROOT
from .process import run

DOWNLOAD_TIMEOUT = 1800


@functools.cache
def apt(*packages):
    """Installs Debian packages."""
    script = 'source "$0" && need_packages "$@"'
    run(["bash", "-c", script, ROOT / "scripts/lib/common.sh", *packages], timeout=DOWNLOAD_TIMEOUT)


def unpacked(name, *packages):
    """Unpacks Debian packages without installing them, so that none starts a service."""

    def fill(directory):
        download = 'apt-get -qq download "$@"'
        script = f"{download} || {{ apt-get -qq update && {download}; }}"
        run(["sh", "-c", script, "sh", *packages], cwd=directory, timeout=DOWNLOAD_TIMEOUT)
        for package in list(directory.glob("*.deb")):
            run(["dpkg-deb", "-x", package, directory])
            package.unlink()

    return cached(f"debian/{name}", packages, fill)


def _pip(*arguments, python=sys.executable):
    apt("python3-pip")
    command = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-cache-dir"]
    run([*command, *arguments], timeout=DOWNLOAD_TIMEOUT)


def pypi(name, *requirements):
    """Unpacks exactly these PyPI packages, without their dependencies. Returns the directory."""

    def fill(directory):
        _pip("--no-deps", "--no-compile", "--target", directory, *requirements)

    return cached(f"pypi/{name}", requirements, fill)


def venv(name, *requirements):
    """A virtual environment with a private copy of the interpreter. Returns its directory.

    `requirements` are pip's arguments, so they may include options such as --no-deps.
    """

    def fill(directory):
        run([sys.executable, "-m", "venv", "--copies", "--without-pip", directory])
        if requirements:
            _pip(*requirements, python=directory / "bin/python")

    return cached(f"venv/{name}", requirements, fill)


def conda(name, *specifications):
    """A conda-forge environment. Returns its directory. Options such as --no-deps are passed on."""

    def fill(directory):
        micromamba = shutil.which("micromamba")
        assert micromamba, "this test needs micromamba on PATH, to install from conda-forge"
        create = [micromamba, "create", "-q", "-y", "--always-copy", "-r", CACHE / "conda/root"]
        channel = ["--override-channels", "-c", "conda-forge"]
        run([*create, *channel, "-p", directory / "env", *specifications], timeout=DOWNLOAD_TIMEOUT)

    return cached(f"conda/{name}", specifications, fill) / "env"


def ruff():
    return pypi("ruff", "ruff==0.14.0") / "bin/ruff"
