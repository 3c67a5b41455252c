"""--light and --brief: what they keep, and what they leave out."""

import json
import re

import pytest

from support import Capture, Job, attach, record, run, scripted, sidelight, sim
from support.monitor import Node
from support.paths import WORKLOADS
from support.pytorch import debian_python
from support.scripted import command
from support.tracer import descriptors


def waits(scene, directory):
    return [debian_python(), WORKLOADS / "waits.py", scene, directory]


def states(trace, source):
    return {entry["state"] for entry in trace.info["coverage"] if entry["source"] == source}


def attached_programs(pid):
    links = [text for text in descriptors(pid) if "link_type:" in text]
    numbers = re.findall(r"prog_id:\s+(\d+)", "".join(links))
    shown = [run(["bpftool", "--json", "prog", "show", "id", number]).stdout for number in numbers]
    return {json.loads(text)["name"] for text in shown}


@pytest.mark.core
@pytest.mark.smoke
def test_a_light_trace_has_the_wait_that_never_ends_and_no_launch(out):
    job = command("launches=50", "copies=50", "say=stuck", "hang")
    with Capture(out, "--light", "--", *job) as capture:
        capture.wait_for(lambda trace: trace.calls("cudaDeviceSynchronize"), "the wait")
        trace = capture.stop(status=None)
    assert not trace.calls("cudaLaunchKernel") + trace.calls("cudaMemcpyAsync")
    assert states(trace, "cuda-runtime") == {"live", "left_out"}
    assert "a light trace has no launches" in sidelight("stats", out).stderr


@pytest.mark.parametrize("level", [[], ["--light"], ["--brief"], ["--light", "-t", "cuda"]])
def test_only_a_full_capture_is_in_the_way_of_every_system_call(out, level):
    with Job(command("pause=ready")) as job, attach(out, job, *level) as capture:
        on_every_call = attached_programs(capture.pid) & {"on_sys_exit", "on_mmap_exit"}
    assert bool(on_every_call) == (not level)


@pytest.mark.core
@pytest.mark.smoke
def test_a_system_call_is_read_when_its_thread_sleeps_in_it(out, tmp_path):
    trace = record(out, waits("sleeps", tmp_path), "--light")
    pid = trace.events("process", "exec")[0]["pid"]
    long = [call for call in trace.events("syscall", tid=pid) if call["dur"] > 100_000_000]
    told = [(call["name"], call["args"].get("peer", call["args"].get("path"))) for call in long]
    peer = f"127.0.0.1:{trace.stdout.split()[-1]}"
    assert told[-3:] == [("openat", "fifo"), ("read", f"{tmp_path}/fifo"), ("recvfrom", peer)]
    assert not any("ret" in call for call in long)
    assert not trace.events("syscall", "getppid") + trace.events("counter", "short_syscalls")


@pytest.mark.core
def test_a_threads_time_and_bytes_are_summed_and_a_long_write_is_glimpsed(out, tmp_path):
    def has_glimpse(trace):
        writes = trace.events("syscall", "write", end_unknown=True)
        return f"{tmp_path}/data" in {call["args"].get("path") for call in writes}

    with Capture(out, "--light", "--", *waits("works", tmp_path)) as capture:
        capture.wait_for(has_glimpse, "a write that the timer interrupted")
        capture.resume()
        trace = capture.finish()
    pid = trace.events("process", "exec")[0]["pid"]
    totals = [event["args"] for event in trace.events("counter", "thread_time", tid=pid)]
    written, said = sum(args["written_bytes"] for args in totals), int(trace.stdout.split()[-1])
    assert said <= written <= said + len(trace.stdout)
    running = sum(args["running_ns"] for args in totals)
    assert running >= 450_000_000 and not trace.events("sched", "running")
    assert [row["Running (ns)"] for row in trace.stats("sched_sum")] == [running]


@pytest.mark.core
def test_what_a_loop_tries_in_vain_is_seen_without_a_sleep_in_it(out, tmp_path):
    def attempts(trace):
        calls = trace.events("syscall")
        return {
            (c["name"], c.get("result"), c["args"].get("peer", c["args"].get("path")))
            for c in calls
        }

    with Job(waits("retries", tmp_path)) as job:
        wanted = {
            ("os_error", "ENOENT", "flag"),
            ("flock", "EAGAIN", f"{tmp_path}/lock"),
            ("connect", None, f"127.0.0.1:{job.expect('port').split()[1]}"),
        }
        with attach(out, job, "--light") as capture:
            capture.wait_for(lambda trace: wanted <= attempts(trace), "all three attempts")


@pytest.mark.core
def test_a_light_capture_probes_what_a_running_job_executes_later(out):
    script = 'echo ready; read _; exec "$@"'
    with Job(["sh", "-c", script, "sh", *command("pause=mapped", "hang")]) as job:
        job.expect("ready")
        with attach(out, job, "--light") as capture:
            job.resume()
            capture.wait_for(lambda trace: "live" in states(trace, "cuda-runtime"), "probes")
            job.resume()
            capture.wait_for(lambda trace: trace.calls("cudaDeviceSynchronize"), "the wait")
    libraries = capture.trace.events("process", "library")
    assert {event["args"]["source"] for event in libraries} >= {"cuda-runtime"}


@pytest.mark.parametrize("level", [["--light"], []])
def test_a_fault_in_an_unprobed_call_shows_when_the_program_asks_what_it_means(out, level):
    script = f"""import ctypes
runtime = ctypes.CDLL("{sim.runtime()}")
print("ready", flush=True), input()
runtime.cudaGetErrorString(600), runtime.cudaGetErrorString(700)"""
    with Job([debian_python(), "-c", script]) as job:
        job.expect("ready")
        with attach(out, job, *level) as capture:
            job.resume()
            calls = capture.finish().calls("an unprobed CUDA call")
    assert [call["result"] for call in calls] == ["cudaErrorIllegalAddress"] * len(level)


def test_a_light_monitor_finds_a_job_that_starts_later(tmp_path):
    with Node(tmp_path) as node:
        monitor = node.monitor("--light")
        [rank] = node.job(monitor)
        rank.do("steps 5")
        metrics = monitor.wait_for(
            lambda m: m("calls_total", function="ncclAllReduce") == 5 and m("cpu_seconds_total"),
            "its collectives and its CPU time",
        )
    assert not metrics("calls_total", function="cudaLaunchKernel")


@pytest.mark.core
def test_a_brief_trace_has_each_launch_and_copy_once_with_its_kernel(out):
    with Job([sim.program("host_bound.c"), 1000]) as job:
        job.expect("ready")
        with attach(out, job, "--brief") as capture:
            job.resume()
            capture.wait_for(lambda trace: "left_out" in states(trace, "cuda-runtime"), "one trap")
    launches = [call for call in capture.trace.calls(category="launch") if not call.get("nested")]
    assert {call["args"]["kernel"] for call in launches} == {"add(float*, float*)"}
    assert [call["args"]["grid_x"] for call in launches] == [
        1 + i % 64 for i in range(len(launches))
    ]
    assert all(call["end_unknown"] for call in launches)
    [row] = capture.trace.stats("cuda_launch_sum")
    assert row["Num Calls"] == len(launches)


def test_a_brief_trace_has_copies_with_their_bytes(out):
    trace = record(out, command("copies=40"), "--brief")
    copies = [call for call in trace.calls(category="copy") if not call.get("nested")]
    assert [call["args"]["bytes"] for call in copies] == scripted.copies(40)


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--light", "--brief"], "only one of"), (["--light", "--no-bpf"], "--no-bpf sees no")],
)
def test_levels_that_contradict_each_other_are_refused(out, options, message):
    assert message in sidelight("record", "-o", out, *options, "--", "true", status=2).stderr
