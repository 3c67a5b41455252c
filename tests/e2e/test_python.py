"""Python frames against `traceback`, and the collector against `gc.callbacks`, in real CPython."""

import contextlib
import json
import signal

import pytest

from support import Capture, Job, Trace, attach, pytorch, sidelight, sim, stacks, wait_until
from support.interpreters import (
    DEBIAN,
    NO_CALLBACK,
    OUTLYING,
    SHARED,
    STATIC,
    STRIPPED,
    interpreters,
)
from support.paths import WORKLOADS
from support.stacks import functions, python_frames

full = pytest.mark.full


@contextlib.contextmanager
def paused(python, action, **env):
    path, home = python
    command = [path, WORKLOADS / "frames.py", action, sim.runtime()]
    with Job(command, env={**home, **env}) as job:
        job.expect("ready")
        yield job


def traced(out, python, action, *options, status=0, **env):
    """The trace of an action, and what the job printed."""
    with paused(python, action, **env) as job, attach(out, job, *options) as capture:
        job.resume()
        job.wait(status)
        capture.finish()
        return capture.trace, job.stdout


def tracebacks(printed):
    lines = [line for line in printed.splitlines() if line.startswith("frames ")]
    return [json.loads(line.removeprefix("frames ")) for line in lines]


def waiting_in(job, **wanted):
    """The main thread once it has acted, and the traceback that it printed."""
    job.resume()
    (expected,) = tracebacks(job.expect("frames"))
    return stacks.main_thread(job.pid, **wanted), expected


def coverage(trace, source):
    return [entry for entry in trace.info["coverage"] if entry["source"] == source]


@interpreters(DEBIAN, *STATIC, *SHARED, *OUTLYING, STRIPPED)
def test_a_blocked_thread_matches_traceback(python):
    with paused(python, "block") as job:
        thread, expected = waiting_in(job, state="blocked", syscall="read")
    assert python_frames(thread["frames"]) == expected
    assert not thread["truncated"] and "__libc_start_main" in functions(thread["frames"])


@interpreters(DEBIAN, *STATIC, *SHARED, *OUTLYING, STRIPPED)
def test_events_in_a_thread_match_traceback_though_their_code_is_gone(out, python):
    trace, printed = traced(out, python, "generated", IN_THREAD=1)
    calls = trace.calls("cudaMalloc")
    assert [python_frames(call["stack"]) for call in calls] == tracebacks(printed)
    assert len(calls) == 5


@interpreters(DEBIAN, *STATIC)
def test_python_frames_stand_where_they_ran_among_native_ones(out, python):
    """The task is stepped from C, in _asyncio, between two runs of Python frames."""
    trace, _ = traced(out, python, "allocate")
    (call,) = trace.calls("cudaMalloc")
    names = functions(call["stack"])
    assert names.index("ffi_call") < names.index("allocate") < names.index("__libc_start_main")
    between = call["stack"][names.index("coroutine") + 1 : names.index("_run")]
    assert all("_asyncio" in frame["file"] for frame in between)
    assert between or python[0] == pytorch.debian_python() or "3.14" in python[0].name


def test_a_spinning_thread_matches_traceback(python):
    with paused(python, "spin") as job:
        job.resume()
        (expected,) = tracebacks(job.expect("frames"))

        def spinning():
            frames = stacks.main_thread(job.pid, state="running")["frames"]
            return frames[0]["function"] == "pthread_spin_lock" and frames

        assert python_frames(wait_until(spinning, "the spin")) == expected


def is_sample_of(printed, state):
    expected = tracebacks(printed)[-1]
    return lambda sample: (
        sample["args"]["state"] == state and python_frames(sample.get("stack", [])) == expected
    )


@interpreters(
    pytest.param(DEBIAN, marks=[pytest.mark.core, pytest.mark.smoke]), *STATIC, *OUTLYING, STRIPPED
)
def test_samples_by_wall_clock_match_traceback_asleep_and_running(out, python):
    with paused(python, "doze_and_spin", IN_THREAD=1) as job, attach(out, job) as capture:
        job.resume()
        for count, state in enumerate(["blocked", "running"], 1):
            job.expect("frames", count=count)
            stacks.wait_for_event(capture, is_sample_of(job.stdout, state), "sample", "wall")
            job.resume()


def gil_at(sample):
    frames = python_frames(sample.get("stack", []))
    return frames and (sample["args"].get("gil"), frames[0][0])


@interpreters(DEBIAN, OUTLYING[0], STATIC[2], OUTLYING[1], STRIPPED)
def test_it_is_seen_who_holds_the_gil_and_who_waits_for_it(out, python):
    with paused(python, "hog_gil") as job, attach(out, job) as capture:
        job.resume()

        def both_shown():
            shown = {t["gil"]: python_frames(t["frames"])[0][0] for t in stacks.threads(job.pid)}
            return shown == {"held": "hog", "awaited": "hog_gil"}

        wait_until(both_shown, "the holder and the waiter")
        for wanted in [("held", "hog"), ("awaited", "hog_gil")]:
            stacks.wait_for_event(capture, lambda s, w=wanted: gil_at(s) == w, "sample", "wall")


def test_sampling_can_be_turned_off(out, python):
    trace, _ = traced(out, python, "contend", "--sample=none")
    assert trace.events("sched") and not trace.events("sample", "wall")


@pytest.mark.core
@pytest.mark.smoke
def test_a_crash_of_a_launched_script_names_its_line(out, python):
    command = [python[0], "-X", "faulthandler", WORKLOADS / "frames.py", "crash"]
    with Capture(out, "-t", "python", "--", *command) as capture:
        capture.expect("ready")
        wait_until(lambda: coverage(Trace(out), "python"), "the tracer to find the interpreter")
        capture.resume()
        trace = capture.finish(128 + signal.SIGSEGV)
    fault = trace.events("process", "signal")[0]
    assert [python_frames(fault["stack"])] == tracebacks(trace.stdout)
    assert fault["args"]["fault_address"] == "0x0"


def test_deep_recursion_keeps_the_innermost_frames(python):
    with paused(python, "deep") as job:
        thread, expected = waiting_in(job, syscall="read")
    assert python_frames(thread["frames"]) == expected[:128] and thread["truncated"]


def test_a_code_object_full_of_garbage_spoils_only_its_own_frame(python):
    with paused(python, "corrupt") as job:
        thread, _ = waiting_in(job, syscall="read")
    names = [name for name, _, _ in python_frames(thread["frames"])]
    assert names[0] == "corrupt" and "<lambda>" not in names and names[-1] == "<module>"


@full
def test_an_unknown_interpreter_gives_native_frames_and_a_note(out):
    python = pytorch.conda_python(pytorch.UNKNOWN_VERSION), {}
    with paused(python, "block") as job:
        thread, _ = waiting_in(job, syscall="read")
        done = sidelight("stacks", "--json", "--pid", job.pid)
        with attach(out, job) as capture:
            pass
    assert not python_frames(thread["frames"])
    assert "_PyEval_EvalFrameDefault" in functions(thread["frames"])
    for said in (done.stderr, *json.loads(done.stdout)["notes"], sidelight("info", out).stdout):
        assert "native frames only" in said
    assert capture.trace.events("sample", "snapshot")


@interpreters(pytest.param(DEBIAN, marks=pytest.mark.core), *STATIC, SHARED[2], NO_CALLBACK)
def test_collections_match_gc_callbacks(out, python):
    trace, printed = traced(out, python, "collect", "-t", "python")
    expected = json.loads(printed.split("generations ")[1].rsplit(" ", 1)[0])
    assert expected[:4] == [0, 1, 2, 1] and len(expected) > 4
    assert [gc["args"]["generation"] for gc in trace.events("range", "gc")] == expected


@interpreters(STRIPPED)
def test_coverage_says_when_the_collector_cannot_be_seen(out, python):
    trace, _ = traced(out, python, "collect")
    assert not trace.events("range", "gc")
    assert [entry["state"] for entry in coverage(trace, "python")] == ["stripped"]


@interpreters(STATIC[0], STATIC[-1])
@pytest.mark.parametrize("sources", ["default", "default,python-gil"])
def test_gil_waits_are_recorded_only_on_request(out, python, sources):
    """The job also ends with a daemon thread in take_gil(), which unwinds its way out."""
    trace, _ = traced(out, python, "contend", "-t", sources)
    waits = [wait for wait in trace.events("range", "gil_wait") if wait["tid"] == wait["pid"]]
    assert bool(waits) == ("gil" in sources)


NVTX_SCRIPT = """
import nvtx, sys
print("ready", flush=True)
sys.stdin.readline()
with nvtx.annotate("outer"):
    nvtx.push_range("größe")
    nvtx.mark("mark")
    nvtx.pop_range()
nvtx.end_range(nvtx.start_range("started"))
"""


def nvtx_package_trace(out, release, version):
    env = {"PYTHONPATH": pytorch.nvtx_package(release, version)}
    with Job([pytorch.conda_python(version), "-c", NVTX_SCRIPT], env=env) as job:
        job.expect("ready")
        with attach(out, job, "-t", "nvtx") as capture:
            job.resume()
            job.wait()
            return capture.finish()


@full
@pytest.mark.parametrize("version", pytorch.VERSIONS[:4])
def test_the_nvtx_package(out, version):
    names = [event["name"] for event in nvtx_package_trace(out, "0.2.11", version).events("range")]
    assert names == ["outer", "größe", "mark", "started"]


@full
def test_coverage_says_that_a_newer_nvtx_package_is_dormant(out):
    trace = nvtx_package_trace(out, "0.2.17", "3.12")
    assert not trace.events("range")
    assert any("0.2.12" in (entry["detail"] or "") for entry in coverage(trace, "nvtx"))
