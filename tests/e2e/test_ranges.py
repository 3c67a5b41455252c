"""NVTX ranges through NVIDIA's libnvToolsExt, steps named by a range, and capture ranges."""

import signal

import pytest

from support import Capture, Job, attach, build, pytorch, record, sandbox, sidelight, sim, stacks

EPOCHS = [[100, 101], [200, 201, 202], [300, 301, 302, 303]]


@pytest.fixture(scope="module")
def program():
    return sim.program("nvtx_ranges.c", libraries=[pytorch.nvtx_library()])


def end(event):
    return event["ts"] + event["dur"]


def sizes(trace):
    return [call["args"]["bytes"] for call in trace.calls("cudaMemcpyAsync")]


def test_every_kind_of_range_has_its_name(out, program):
    trace = record(out, [program, "kinds"])
    found = [(e["name"], e["args"].get("style"), e["category"]) for e in trace.events("range")]
    assert found == [
        *[(name, "PushPop", "user") for name in ("outer", "wide 世", "ex", "exß")],
        *[(name, "StartEnd", "user") for name in ("alone", "one of two", "two of two")],
        *[(name, None, "mark") for name in ('a "mark"\n\x1b', "x" * 255, "cold", "nvtx_mark")],
    ]
    outer, wide, narrow, inner, alone, *_ = trace.events("range")
    assert end(wide) < narrow["ts"] < end(inner) < end(narrow) < alone["ts"] < end(outer)
    assert end(outer) < end(alone)
    guessed = [e["name"] for e in trace.events("range") if e["args"].get("end_guessed")]
    assert guessed == ["one of two", "two of two"]


def test_a_named_range_makes_the_steps(out, program):
    trace = record(out, [program, "epochs"], "--step-range", "iteration")
    steps, ranges = trace.events("range", "step"), trace.events("range", "iteration")
    assert [step["args"]["step"] for step in steps] == list(range(9))
    assert [(e["ts"], e["dur"]) for e in steps] == [(e["ts"], e["dur"]) for e in ranges]
    (row,) = trace.stats("step_sum")
    assert (row["Steps"], row["Max (ns)"]) == (9, max(step["dur"] for step in steps))
    rows = {row["Range"]: row for row in trace.stats("nvtx_sum")}
    assert {name: row["Instances"] for name, row in rows.items()} == {"epoch": 3, "iteration": 9}
    assert rows["iteration"]["Total Time (ns)"] == sum(event["dur"] for event in ranges)


@pytest.mark.parametrize(
    "trigger",
    [["--capture-range=cudaProfilerApi"], ["--capture-range=nvtx", "--nvtx-capture=epoch@*"]],
    ids=["profiler", "nvtx"],
)
@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("stop-shutdown", EPOCHS[0]),
        ("repeat:2", EPOCHS[0] + EPOCHS[1]),
        ("repeat", EPOCHS[0] + EPOCHS[1] + EPOCHS[2]),
        ("none", [*EPOCHS[0], 2, *EPOCHS[1], 3, *EPOCHS[2], 4]),
    ],
)
def test_a_capture_range_keeps_exactly_its_calls(out, program, trigger, ending, expected):
    trace = record(out, [program, "epochs"], *trigger, f"--capture-range-end={ending}")
    assert sizes(trace) == expected
    assert trace.events("process", "exit")[0]["args"]["exit_code"] == 0


def test_recorded_plus_filtered_is_what_happened_in_each_process(out, tmp_path, program):
    command = ["sh", "-c", '"$0" epochs; "$0" kinds; "$0" epochs', program]
    sources = ["-t", "cuda-runtime,nvtx"]
    whole = record(tmp_path / "whole.sltrace", command, *sources)
    part = record(out, command, *sources, "--capture-range=cudaProfilerApi")
    assert sizes(part) == EPOCHS[0] * 2 and not part.events("range", "outer")
    filtered = sum(gap["args"]["count"] for gap in part.events("gap", "filtered"))
    recorded, happened = (len(t.calls()) + len(t.events("range")) for t in (part, whole))
    assert recorded + filtered == happened


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--capture-range=nvtx", "--nvtx-capture=epo"], "no process entered the capture range"),
        (["--delay=1h"], "before its --delay"),
    ],
)
def test_a_window_that_never_opens_is_explained(out, program, options, cause):
    trace = record(out, [program, "epochs"], *options)
    assert not trace.calls() and cause in trace.stderr


def test_a_delay_keeps_only_what_ends_after_it(out):
    with Capture(out, "--delay=500ms", "--", sim.program("scripted.c"), "prime=ready") as capture:
        stacks.wait_for_event(capture, bool, "gap", "filtered")
        stacks.wait_for_event(capture, bool, "call")
        capture.resume()
        trace = capture.finish()
    assert min(map(end, trace.calls())) >= 500_000_000


@pytest.mark.parametrize(
    "options",
    [
        ["--capture-range=sometimes"],
        ["--capture-range=nvtx"],
        ["--nvtx-capture=epoch"],
        ["--capture-range=cudaProfilerApi", "-t", "nvtx"],
        ["--capture-range-end=repeat:0"],
        ["--step-range=step", "-t", "cuda"],
    ],
    ids=" ".join,
)
def test_options_that_cannot_work_are_wrong_usage(out, options):
    done = sidelight("record", "-o", out, *options, "--", "true", status=2)
    assert options[0].split("=")[0] in done.stderr and not out.exists()


def test_a_range_is_open_until_its_process_ends(out, program):
    with Capture(out, "--", program, "leave") as capture:
        stacks.wait_for_event(capture, bool, "range", "unfinished", open=True)
        capture.resume()
        (event,) = capture.finish().events("range")
    assert event.get("end_unknown") and not event.get("open")


def test_recorded_plus_lost_is_exact_and_no_edge_is_mispaired(out, program):
    with Job([program, "flood", 20_000]) as job:
        job.expect("ready")
        with attach(out, job, "-t", "nvtx", "--buffer-size", "256K") as capture:
            capture.signal(signal.SIGSTOP)
            sandbox.wait_for_state(capture.pid, "T")
            job.resume()
            job.expect("done")
            capture.signal(signal.SIGCONT)
            stacks.wait_for_event(capture, bool, "gap", "lost")
            job.resume()
            job.wait()
            trace = capture.finish()
    ranges = trace.events("range")
    assert 0 < trace.info["lost"] == 40_001 - len(ranges)
    assert ranges[-1]["name"] == "after" and end(ranges[-2]) < ranges[-1]["ts"]
    assert not any(event.get("open") or event.get("end_unknown") for event in ranges)


@pytest.mark.parametrize("offset", [16, 24])
def test_a_label_closes_wherever_the_release_keeps_its_record_function(out, offset):
    with Job([build.program("record_function.c", flags=[f"-DHEADER={offset}"])]) as job:
        job.expect("ready")
        with attach(out, job, "-t", "torch") as capture:
            job.resume()
            job.wait()
            trace = capture.finish()
    [label] = trace.events("range", "label")
    assert not label.get("open") and not label.get("end_unknown")
