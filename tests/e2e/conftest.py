"""Which tests run where, and the fixtures that most of them use."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from support.interpreters import DEBIAN, interpreter
from support.process import forbid_device_nodes, forget_sudo


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked full")
    parser.addoption("--static", action="store_true", help="$SIDELIGHT is the static build")


def pytest_configure():
    os.umask(0o022)
    forget_sudo()
    forbid_device_nodes()
    # A shell starts background jobs with these ignored, which every workload would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_collection_modifyitems(config, items):
    wanted = {marker: config.getoption(marker) for marker in ("full", "static")}
    wanted["vm"] = "SIDELIGHT_VM" in os.environ
    wanted["preemptible"] = os.environ.get("SIDELIGHT_VM") == "newest"

    def runs_here(item):
        return all(on or not item.get_closest_marker(marker) for marker, on in wanted.items())

    config.hook.pytest_deselected(items=[item for item in items if not runs_here(item)])
    items[:] = filter(runs_here, items)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") and "GPU" not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"in CI only a missing GPU may skip a test: {report.longrepr}"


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


@pytest.fixture
def python(request, tmp_path):
    """The command and environment of an interpreter: Debian's, unless the test asks for others."""
    return interpreter(*getattr(request, "param", DEBIAN), tmp_path)
