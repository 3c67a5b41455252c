"""Which tests run where, and the fixtures that most of them use."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support.process import forget_sudo


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked full")


def pytest_configure():
    os.umask(0o022)
    forget_sudo()


def pytest_collection_modifyitems(config, items):
    wanted = {"full": config.getoption("--full"), "vm": "SIDELIGHT_VM" in os.environ}

    def runs_here(item):
        return all(on or not item.get_closest_marker(marker) for marker, on in wanted.items())

    config.hook.pytest_deselected(items=[item for item in items if not runs_here(item)])
    items[:] = filter(runs_here, items)


@pytest.fixture
def out(tmp_path):
    """Where a test's trace goes."""
    return tmp_path / "test.sltrace"


@pytest.fixture
def public_dir():
    """Like tmp_path, but open to other users."""
    directory = Path(tempfile.mkdtemp(prefix="sidelight-test-"))
    directory.chmod(0o1777)
    yield directory
    shutil.rmtree(directory)
