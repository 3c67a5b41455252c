"""The job is never harmed, the trace survives, and nothing is missing silently."""

import os
import random
import signal
import subprocess

import pytest

from support import SIDELIGHT, Capture, Job, Trace, attach, record, run, sandbox, sidelight
from support.scripted import command, copies, sizes, wait_for_copies

MILLION = 1_000_000


def open_calls(trace):
    return sorted(call["name"] for call in trace.calls(open=True))


def wait_for_open_calls(capture):
    capture.wait_for(lambda trace: len(open_calls(trace)) == 2, "the open calls")


def test_a_call_that_never_returns_appears_once_as_open(out):
    with Job(command("pause=ready", "copies=3", "hang")) as job:
        job.expect("ready")
        with attach(out, job) as capture:
            job.resume()
            wait_for_open_calls(capture)
            first = Trace(out).calls(open=True)[0]["dur"]
            capture.wait_for(lambda t: t.calls(open=True)[0]["dur"] > first, "a later checkpoint")
    (call,) = capture.trace.calls("cudaDeviceSynchronize")
    assert call["open"] and "ret" not in call
    assert open_calls(capture.trace) == ["cuCtxSynchronize", "cudaDeviceSynchronize"]


def test_a_system_call_is_open_only_until_it_returns(out):
    def reads(trace):
        return [e for e in trace.events("syscall", "read") if e["args"].get("fd") == 0]

    with Capture(out, "--", *command("pause=ready")) as capture:
        capture.wait_for(lambda trace: any(e.get("open") for e in reads(trace)), "an open read")
        capture.resume()
        (read,) = reads(capture.finish())
    assert read["ret"] == 1 and not read.get("open")


@pytest.mark.parametrize("ending", ["exit=0", "exec"])
def test_a_call_cut_short_by_its_process_is_not_open(out, ending):
    with Capture(out, "--", *command("stuck", "pause=ready", ending)) as capture:
        wait_for_open_calls(capture)
        capture.resume()
        (call,) = capture.finish().calls("cudaDeviceSynchronize")
    assert call["end_unknown"] and not call.get("open")


@pytest.mark.core
def test_killing_the_tracer_spares_the_job_and_the_trace(out):
    steps = command("copies=200", "stuck", "pause=ready", "copies=200", "say=survived")
    with Capture(out, "--", *steps) as capture:
        wait_for_copies(capture, 200)
        wait_for_open_calls(capture)
        capture.stop(signal.SIGKILL, status=-signal.SIGKILL)
        capture.resume()
        capture.expect("survived")
    trace = Trace(out)
    assert sizes(trace) == copies(200)
    assert open_calls(trace) == ["cuCtxSynchronize", "cudaDeviceSynchronize"]
    assert not trace.info["complete"]
    assert "warning" in sidelight("stats", out).stderr


def test_killing_the_tracer_amid_calls_spares_the_job(out):
    """Return probes are pending in four threads when their tracer disappears."""
    with Job(command("pause=ready", "threads=4", f"copies={20 * MILLION}", "exit=5")) as job:
        job.expect("ready")
        with attach(out, job) as capture:
            size = out.stat().st_size
            job.resume()
            capture.wait_for(lambda _: out.stat().st_size > size + 20_000, "many calls")
            capture.stop(signal.SIGKILL, status=-signal.SIGKILL)
        job.wait(status=5)
    assert Trace(out).info["events"] > 0


def test_the_trace_survives_a_kill_of_the_whole_process_group(out):
    with Capture(out, "--", *command("copies=200", "hang")) as capture:
        wait_for_copies(capture, 200)
        wait_for_open_calls(capture)
        os.killpg(capture.pid, signal.SIGKILL)
        trace = capture.finish(status=-signal.SIGKILL)
    assert sizes(trace) == copies(200)
    assert "cudaDeviceSynchronize" in open_calls(trace)


def test_a_full_disk_spares_the_job_and_the_trace(tmp_path):
    steps = command("copies=200", "pause=ready", "copies=100000", "say=survived", "exit=5")
    with sandbox.Namespace() as namespace:
        namespace.mount("-t", "tmpfs", "-o", "size=1m", "tmpfs", tmp_path)
        disk = namespace.path(tmp_path)
        with Capture(disk / "full.sltrace", "--", *steps) as capture:
            wait_for_copies(capture, 200)
            with pytest.raises(OSError, match="No space"):
                (disk / "filler").write_bytes(bytes(2 << 20))
            capture.resume()
            trace = capture.finish(status=5)
        assert "survived" in trace.stdout
        assert "space" in trace.stderr
        assert sizes(trace)[:200] == copies(200)
        assert not trace.info["complete"]


def count_in_export(path, name):
    """Counts events without holding them all."""
    export = subprocess.Popen([SIDELIGHT, "export", "-t", "jsonl", path], stdout=subprocess.PIPE)
    with export:
        count = run(["grep", "-c", f'"{name}"'], stdin=export.stdout).stdout
    assert export.returncode == 0
    return int(count)


def test_recorded_plus_lost_is_exact_when_the_tracer_is_paused(out):
    with Job(command("pause=ready", "threads=2", f"copies={MILLION // 2}", "pause=done")) as job:
        job.expect("ready")
        with attach(out, job, "-t", "cuda-runtime", "--buffer-size", "1M") as capture:
            capture.signal(signal.SIGSTOP)
            sandbox.wait_for_state(capture.pid, "T")
            job.resume()
            job.expect("done")
            capture.signal(signal.SIGCONT)
    trace = capture.trace
    lost = trace.info["lost_by_source"]["cuda-runtime"]
    assert 0 < lost == trace.info["lost"] < MILLION
    assert count_in_export(out, "cudaMemcpyAsync") + lost == MILLION
    assert sum(gap["args"]["count"] for gap in trace.events("gap", "lost")) == lost
    for message in (trace.stderr, sidelight("info", out).stdout, sidelight("stats", out).stderr):
        assert str(lost) in message.replace(",", "")


@pytest.fixture(scope="module")
def two_flushes(tmp_path_factory):
    """A trace's bytes, and how many of them were on disk once it held the first 100 copies."""
    path = tmp_path_factory.mktemp("whole") / "whole.sltrace"
    with Capture(path, "--", *command("copies=100", "pause=ready", "copies=2000")) as capture:
        wait_for_copies(capture, 100)
        flushed = path.stat().st_size
        capture.resume()
        capture.finish()
    run(["zstd", "-t", path])
    return path.read_bytes(), flushed


def read_damaged(path, contents):
    path.write_bytes(contents)
    assert "warning" in sidelight("export", "-t", "jsonl", path).stderr
    assert not Trace(path).info["complete"]
    found = sizes(Trace(path))
    assert found == (copies(100) + copies(2000))[: len(found)]
    return len(found)


def test_a_cut_file_gives_what_is_whole_and_a_warning(out, two_flushes):
    whole, flushed = two_flushes
    cuts = {1, 5, flushed, len(whole) - 1, *random.Random(1).sample(range(1, len(whole)), 20)}
    counts = {cut: read_damaged(out, whole[:cut]) for cut in sorted(cuts)}
    assert list(counts.values()) == sorted(counts.values())
    assert counts[flushed] == 100


def test_a_damaged_block_costs_nothing_before_it(out, two_flushes):
    whole, flushed = two_flushes
    damaged = bytearray(whole)
    damaged[(flushed + len(whole)) // 2] ^= 0x10
    assert 100 <= read_damaged(out, damaged) < 2100


@pytest.mark.parametrize(
    ("options", "status", "named"),
    [
        (["--pid", "4194304"], 1, "4194304"),
        (["--pid", "12x"], 2, "12x"),
        (["--pid", "0"], 2, "0"),
        (["--cgroup", "/no/such/cgroup"], 1, "/no/such/cgroup"),
        (["--cgroup", "/usr"], 1, "/usr"),
        (["-t", "cuda,cudda", "--", "touch", "ran"], 2, "cudda"),
        (["-d", "soon", "--", "touch", "ran"], 2, "soon"),
        (["--syscall-threshold", "-1", "--", "touch", "ran"], 2, "-1"),
        (["--buffer-size", "big", "--", "touch", "ran"], 2, "big"),
        (["--run-as", "no-such-user", "--", "touch", "ran"], 1, "no-such-user"),
        (["--pid", "4194304", "--", "touch", "ran"], 2, "--pid"),
        ([], 2, "--pid"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_runs_or_is_overwritten(
    out, options, status, named
):
    out.write_text("precious")
    refusal = sidelight("record", "-f", "-o", out, *options, status=status, cwd=out.parent)
    assert named in refusal.stderr and "recording" not in refusal.stderr
    assert out.read_text() == "precious"
    assert list(out.parent.iterdir()) == [out]


def test_an_existing_output_needs_force(out, tmp_path):
    out.write_text("precious")
    refusal = record(out, ["touch", tmp_path / "ran"], status=1)
    assert str(out) in refusal.stderr and "-f" in refusal.stderr
    assert out.read_text() == "precious" and not (tmp_path / "ran").exists()
    assert record(out, ["true"], "-f").info["complete"]
    assert out.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("path", ["missing/t.sltrace", "read-only/t.sltrace", "read-only"])
def test_an_unwritable_output_is_refused_before_the_command_runs(tmp_path, path):
    (tmp_path / "read-only").mkdir()
    with sandbox.Namespace() as namespace:
        namespace.mount("-t", "tmpfs", "-o", "ro", "tmpfs", tmp_path / "read-only")
        line = [SIDELIGHT, "record", "-f", "-o", tmp_path / path, "--", "touch", tmp_path / "ran"]
        assert str(tmp_path / path) in run([*namespace.enter, *line], status=1).stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("reader", [["info"], ["stats"], ["export", "-t", "jsonl"]], ids=" ".join)
def test_a_file_that_is_no_trace_is_refused(tmp_path, reader):
    (tmp_path / "text").write_text("just some text\n" * 100)
    run(["zstd", "-q", tmp_path / "text"])
    for name in ("text", "text.zst", "missing", "."):
        refusal = sidelight(*reader, tmp_path / name, status=1)
        assert str(tmp_path / name) in refusal.stderr and refusal.stdout == ""
