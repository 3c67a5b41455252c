"""A probe never outlives the bytes that it was placed on."""

import os
import shlex
import shutil
import signal

import pytest

from support import Capture, Job, attach, build, run, sim, wait_until
from support.sandbox import NOBODY
from support.scripted import command, copies, sizes, wait_for_probes
from support.tracer import probe_links

KINDS_OF_LINK = pytest.mark.parametrize("disabled", ["", "multi-uprobe"])
WRITERS = {
    "cp": "cp {new} {old}",
    "keeping its times": "cp -p {new} {old}",
    "without truncating": "dd if={new} of={old} conv=notrunc status=none",
}


class Installed:
    """A private copy of the stand-in driver, and something else to write over it."""

    def __init__(self, directory):
        self.path = directory / "libcuda.so.1"
        shutil.copy(sim.driver(few=True), self.path)
        self.sums = build.library("libsums.so", "sums.c")
        self.check = [build.program("checksum.c"), self.path]
        self.env = {"LD_LIBRARY_PATH": directory}

    def overwrite_and_check(self, writer="cp"):
        write = WRITERS[writer].format(new=self.sums, old=self.path)
        return f"{write} && {shell(self.check)}"


def shell(words):
    return shlex.join(map(str, words))


@pytest.fixture
def library(tmp_path):
    return Installed(tmp_path)


def paths_probed(trace):
    return {e.get("path") for e in trace.info["coverage"] if e["state"] == "live"}


@pytest.mark.parametrize(
    ("writer", "disabled"),
    [
        pytest.param("cp", "", marks=pytest.mark.core),
        ("cp", "multi-uprobe"),
        ("keeping its times", ""),
        ("without truncating", ""),
    ],
)
def test_a_job_that_overwrites_its_library_runs_the_new_code(out, library, writer, disabled):
    script = f"echo ready; read _; {library.overwrite_and_check(writer)}"
    env = {**library.env, "SIDELIGHT_DISABLE": disabled}
    with Capture(out, "--", "sh", "-c", script, env=env) as capture:
        capture.expect("ready")
        assert probe_links(capture.pid)
        capture.resume()
        assert "correct" in capture.finish().stdout


@KINDS_OF_LINK
def test_a_neighbour_that_overwrites_a_probed_library_runs_the_new_code(out, library, disabled):
    env = {**library.env, "SIDELIGHT_DISABLE": disabled}
    with Capture(out, "--", "cat", env=env) as capture:
        assert probe_links(capture.pid)
        assert "correct" in run(["sh", "-c", library.overwrite_and_check()]).stdout


@pytest.mark.core
@pytest.mark.smoke
def test_the_trace_says_when_the_probes_of_a_library_in_use_were_taken_off(out, library):
    with Capture(out, "--", *command("copies=3", "park=parked"), env=library.env) as capture:
        capture.wait_for(lambda trace: str(library.path) in paths_probed(trace), "probes")
        assert "correct" in run(["sh", "-c", library.overwrite_and_check()]).stdout
        capture.wait_for(
            lambda trace: any("written" in (e["detail"] or "") for e in trace.info["coverage"]),
            "word that the probes were taken off",
        )


def test_probes_that_an_attached_crowd_shares_leave_before_a_write(out, library):
    with Job(command("workers=8", "prime=ready"), env=library.env) as job:
        job.expect("ready")
        with attach(out, job) as capture:
            wait_for_probes(capture, [job.pid])
            job.signal(signal.SIGSTOP)
            assert "correct" in run(["sh", "-c", library.overwrite_and_check()]).stdout
    assert str(library.path) in paths_probed(capture.trace)


def test_a_library_that_is_open_for_writing_is_not_probed_for_others(out, library):
    with (
        open(library.path, "r+b", buffering=0) as writer,
        Capture(out, "--", "cat", env=library.env) as capture,
    ):
        assert not probe_links(capture.pid)
        writer.write(library.sums.read_bytes())
        assert "correct" in run(library.check).stdout


@KINDS_OF_LINK
def test_a_file_that_may_not_be_leased_is_probed_until_it_is_written(out, library, disabled):
    os.chown(library.path, NOBODY, NOBODY)
    script = f"echo unused; read _; exec {shell(command('park=used'))}"
    env = {**library.env, "SIDELIGHT_DISABLE": disabled}
    options = {"env": env, "wrapper": ["setpriv", "--bounding-set=-lease"]}
    with Capture(out, "--", "sh", "-c", script, **options) as capture:
        capture.expect("unused")
        assert not (disabled and probe_links(capture.pid)), "perf events would leave too slowly"
        capture.resume()
        capture.wait_for(lambda trace: str(library.path) in paths_probed(trace), "probes")
        in_use = probe_links(capture.pid)
        shutil.copyfile(library.sums, library.path)
        wait_until(lambda: probe_links(capture.pid) <= in_use / 2, "the driver's probes to leave")
        assert "correct" in run(library.check).stdout


def test_a_new_build_of_a_library_is_probed_at_its_own_offsets(out, library):
    rebuilt = build.library("libcuda.so.1", "sums.c", *sim.DRIVER, flags=[*sim.FLAGS, "-O1"])
    again = command("prime=ready", "copies=50")
    script = f"cp {rebuilt} {library.path} && {shell(again)}"
    with Capture(out, "--", "sh", "-c", script, env=library.env) as capture:
        [pid] = capture.pids("ready")
        capture.wait_for(lambda trace: trace.calls(source="cuda-driver", pid=pid), "driver calls")
        capture.resume()
        trace = capture.finish()
    inner = [call["args"].get("bytes") for call in trace.calls(source="cuda-driver", pid=pid)]
    assert [size for size in inner if size] == sizes(trace, pid=pid) == copies(50)


def test_probes_come_back_after_a_library_is_opened_for_writing_and_left_alone(out, library):
    steps = command("pause=before", "prime=after", "copies=50")
    with Capture(out, "--", *steps, env=library.env) as capture:
        capture.expect("before")
        os.close(os.open(library.path, os.O_WRONLY))
        capture.resume()
        capture.wait_for(
            lambda trace: "rewritten" in [gap["args"]["reason"] for gap in trace.events("gap")],
            "the gap",
        )
        capture.resume()
        trace = capture.finish()
    inner = [call["args"].get("bytes") for call in trace.calls(source="cuda-driver")]
    assert [size for size in inner if size] == copies(50)
