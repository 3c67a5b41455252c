"""A capture, read back: `info`, `export -t jsonl`, `stats`, and what `record` itself says."""

import os
import platform
import re
import shlex
import shutil
import time

import pytest

from support import SIDELIGHT, Job, Trace, attach, build, record, run, sandbox, sidelight, sim
from support.scripted import command


def by_name(rows):
    return {row["Name"]: row for row in rows}


def test_info_says_where_and_when_the_trace_was_made(out):
    before = time.time_ns()
    trace = record(out, command("say=pid", "copies=10"))
    after = time.time_ns()
    (capture,) = trace.info["captures"]
    assert (capture["host"], capture["attributes"]["kernel"]) == (
        platform.node(),
        platform.release(),
    )
    last = trace.calls()[-1]
    assert before < capture["wall_start"] + last["ts"] < after
    assert last["host"] == platform.node()

    library = sim.runtime(few=True)
    build_id = re.search(r"Build ID: (\w+)", run(["readelf", "-n", library]).stdout)[1]
    mapped = [e["args"] for e in trace.events("process", "library")]
    assert (str(library), "13", build_id) in [
        (a["path"], a.get("version"), a["build_id"]) for a in mapped
    ]
    for text in (platform.node(), platform.release(), str(library), "scripted"):
        assert text in sidelight("info", out).stdout


def test_cuda_api_sum_counts_a_nested_call_once(out):
    trace = record(out, command("copies=300", "launches=40"))
    rows = by_name(trace.stats("cuda_api_sum"))
    counts = {name: row["Num Calls"] for name, row in rows.items()}
    assert counts == {"cudaMemcpyAsync": 300, "cudaLaunchKernel": 40}
    for name, row in rows.items():
        durations = [call["dur"] for call in trace.calls(name)]
        assert (row["Total Time (ns)"], row["Max (ns)"]) == (sum(durations), max(durations))
    assert sum(row["Time (%)"] for row in rows.values()) == pytest.approx(100, abs=0.2)


def test_syscall_sum_includes_the_calls_that_were_only_counted(out):
    trace = record(out, [build.program("system.c"), "short-calls", 3000])
    rows = by_name(trace.stats("syscall_sum"))
    assert [rows[name]["Num Calls"] for name in ("getppid", "fchdir", "readv")] == [3000] * 3
    assert rows["clock_nanosleep"]["Total Time (ns)"] >= 20_000_000


def test_reading_needs_no_privileges(public_dir):
    trace = record(public_dir / "t.sltrace", command("copies=10"))
    os.chown(trace.path, sandbox.NOBODY, sandbox.NOBODY)
    binary = shutil.copy(SIDELIGHT, public_dir)
    for reader in (["info"], ["export", "-t", "jsonl"], ["stats", "-r", "cuda_api_sum"]):
        unprivileged = run([*sandbox.as_user(), binary, *reader, trace.path])
        assert unprivileged.stdout == sidelight(*reader, trace.path).stdout != ""


def test_record_ends_with_events_losses_and_a_command_that_works(tmp_path):
    trace = record(tmp_path / "my job.sltrace", command("copies=1000"))
    assert trace.stdout == "" and "\r" not in trace.stderr
    lines = trace.stderr.splitlines()
    assert [line for line in lines if "recording" in line] == lines[:1] and len(lines) <= 10
    summary = "\n".join(lines[1:])
    assert re.search(rf"\b{trace.info['events']} events", summary.replace(",", ""))
    assert "lost" in summary
    advice = re.findall(r"sidelight ((?:info|stats|report|export) .*)", summary)
    assert advice and all(sidelight(*shlex.split(line)).stdout for line in advice)


def test_record_shows_progress_on_a_terminal(out):
    with Job(command("prime=ready")) as job:
        job.expect("ready")
        with sandbox.Terminal([SIDELIGHT, "record", "-o", out, "--pid", job.pid]) as terminal:
            terminal.expect("events", count=3)
            assert re.search(r"\r(?!\n)", terminal.screen), "progress stays on one line"
            terminal.type("\x03")
            assert terminal.wait() == 0
        assert job.running and Trace(out).info["complete"]


def test_record_warns_when_its_own_cost_was_high(out, tmp_path):
    assert "cost" in record(out, command("copies=300000")).stderr.replace(str(tmp_path), "")
    with Job(command("pause=ready", "copies=10", "prime=idle")) as job:
        job.expect("ready")
        with attach(tmp_path / "calm.sltrace", job) as capture:
            job.resume()
            capture.wait_for(Trace.calls, "calls")
    assert "cost" not in capture.trace.stderr.replace(str(tmp_path), "")
