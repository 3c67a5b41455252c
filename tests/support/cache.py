"""Directories that are filled once and then shared by every run, including parallel ones."""

import fcntl
import hashlib
import shutil

from .paths import CACHE


def cached(name, recipe, fill):
    """Returns the directory for `recipe`, calling `fill(directory)` if it is not there yet.

    A finished directory is found without writing anything, so a read-only cache works.
    """
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
    directory = CACHE / f"{name}-{digest}"
    finished = directory / ".finished"
    if finished.exists():
        return directory
    directory.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{directory}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            fill(directory)
            finished.touch()
    return directory
