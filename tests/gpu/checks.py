"""The checks. Each returns a line of what it saw, or fails an assertion that says what is wrong."""

import contextlib
import json
import shutil
import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path

from support import Capture, Job, Trace, attach, record, run, wait_until
from support.paths import WORKLOADS

from . import NVCC_APP_KERNELS, differences, kernel_names, launches, profiled_launches

HERE = Path(__file__).parent
MODELLED_DEPTH = 1024


@dataclass
class Setting:
    """Where a check runs, and where it leaves its trace."""

    trace: Path
    python: list = field(default_factory=lambda: [sys.executable])
    env: dict = field(default_factory=dict)
    app: Path = None

    def command(self, job):
        return [*self.python, HERE / "jobs.py", job]

    def record(self, job):
        """The trace of a whole job of jobs.py, and what the job measured."""
        with Capture(self.trace, "--", *self.command(job), env=self.env) as capture:
            return whole(capture.finish()), measured(capture)


def measured(job):
    return json.loads(job.expect("measured ").split(" ", 1)[1])


def whole(trace):
    assert not trace.info["lost"], f"{trace.info['lost']} events were lost"
    return trace


def end_of(event):
    return event["ts"] + event["dur"]


def compare(expected, recorded):
    problems = differences(expected, kernel_names(recorded))
    assert not problems, "\n".join(problems)
    return f"{len(recorded)} launches of {len(set(expected))} kernels"


def nvcc_binary(setting):
    app = setting.app
    if not app:
        nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
        assert nvcc, "nvcc is not on PATH. Build tests/workloads/nvcc_app.cu and pass it as --app."
        app = setting.trace.with_name("nvcc_app")
        run([nvcc, "-arch=native", WORKLOADS / "nvcc_app.cu", "-o", app])
    return compare(NVCC_APP_KERNELS, launches(whole(record(setting.trace, [app.resolve()]))))


def pytorch_step(setting):
    profile = setting.trace.with_suffix(".json")
    trace = whole(record(setting.trace, [*setting.python, HERE / "torch_step.py", profile]))
    events = json.loads(profile.read_text())["traceEvents"]
    kernels = [event["name"] for event in events if event.get("cat", "").lower() == "kernel"]
    assert kernels, "torch.profiler saw no kernel, so there is nothing to compare with"
    return compare(kernels, profiled_launches(trace))


def late_attach(setting):
    with Job(setting.command("late_attach"), env=setting.env) as job:
        job.expect("ready")
        with attach(setting.trace, job, env=setting.env) as capture:
            job.resume()
            truth = measured(job)
            trace = whole(capture.finish())
    additions = profiled_launches(trace)
    assert len(additions) == truth["additions"], f"{len(additions)} launches for {truth}"
    names = set(kernel_names(additions))
    assert all("add" in name for name in names), f"the additions are named {names}"
    # cuBLAS has its own runtime, and calls the driver through pointers that it got after cuInit.
    products = [call for call in launches(trace) if call["ts"] > end_of(additions[-1])]
    assert len(products) >= truth["products"], f"{len(products)} launches of cuBLAS for {truth}"
    return f"{len(additions)} launches of PyTorch and {len(products)} of cuBLAS"


def nccl(setting):
    trace, truth = setting.record("nccl")
    calls = [call for call in trace.calls(source="nccl") if "AllReduce" in call["name"]]
    sizes = [(call["args"].get("bytes"), call["args"].get("comm_size")) for call in calls]
    assert sizes == [(4000, 1)] * 2, f"the bytes and ranks of NCCL's two all-reduces are {sizes}"
    works = trace.events("range", source="torch-nccl", category="work")
    expected = 2 + truth["gathers"]
    assert len(works) == expected, f"{len(works)} of PyTorch's {expected} collectives were recorded"
    _, held_back, *gathers = works = [{"name": work["name"], **work["args"]} for work in works]
    numbers = [work["seq"] - works[0]["seq"] for work in works]
    assert numbers == list(range(expected)), "the sequence numbers are not consecutive"
    shown = [held_back.get(key) for key in ("name", "count", "bytes")]
    assert shown == ["all_reduce", 1000, 4000], f"the all_reduce was recorded as {held_back}"
    assert "not_started_ns" in held_back, f"it was never seen behind the long kernel: {held_back}"
    unfinished = [work for work in works if "completed_ns" not in work or work.get("timed_out")]
    assert not unfinished, f"{len(unfinished)} were not seen to complete, such as {unfinished[0]}"
    assert held_back["completed_ns"] > 1e9, f"it completed before the long kernel: {held_back}"
    started = sum("started_ns" in work for work in gathers)
    assert started, f"none of {len(gathers)} all-gathers was seen running"
    return f"{expected} collectives completed, and {started} were seen running"


def long_kernel(setting):
    trace, truth = setting.record("long_kernel")
    assert truth["was_running"], "the launch waited for its kernel"
    [launch] = profiled_launches(trace)
    wait = max(trace.calls("cudaDeviceSynchronize"), key=lambda call: call["dur"])
    seconds = (end_of(wait) - launch["ts"]) / 1e9
    assert seconds > 0.98 * truth["seconds"], f"the wait ended after {seconds:.2f} s: {truth}"
    snapshots = trace.events("sample", "snapshot", tid=wait["tid"])
    states = {s["args"]["state"] for s in snapshots if wait["ts"] < s["ts"] < end_of(wait)}
    assert states == {"running"}, f"a wait should spin, but its snapshots say {states or 'nothing'}"
    return f"a kernel of {truth['seconds']:.2f} s; the wait spun until {seconds:.2f} s"


def full_queue(setting):
    trace, truth = setting.record("full_queue")
    durations = [call["dur"] for call in profiled_launches(trace)]
    assert len(durations) == truth["launches"], f"{len(durations)} launches for {truth}"
    depth = durations.index(max(durations))
    assert durations[depth] > 0.5e9, "no launch waited for the long kernel at the queue's head"
    free, full = (statistics.median(part) / 1e3 for part in (durations[:depth], durations[depth:]))
    seen = f"{depth} deep; a launch takes {free:.0f} us, and {full:.0f} us behind 200 us kernels"
    assert abs(depth - MODELLED_DEPTH) < 100, f"{seen}; the model has {MODELLED_DEPTH}"
    return seen


def graph(setting):
    trace, truth = setting.record("graph")
    replays = trace.calls("cudaGraphLaunch")
    assert len(replays) == truth["replays"], f"{len(replays)} replays for {truth}"
    kernels = [c for c in profiled_launches(trace) if "spin_kernel" in c["args"].get("kernel", "")]
    assert len(kernels) == 1, f"the captured kernel was launched {len(kernels)} times"
    assert kernels[0]["ts"] < replays[0]["ts"], "the captured kernel was launched by a replay"
    runs = truth["seconds"] / truth["kernel_seconds"]
    assert runs > 0.7 * len(replays), f"the replays did not each run the kernel: {truth}"
    return f"one captured launch, and {len(replays)} replays that took {truth['seconds']:.2f} s"


def nvidia_smi(setting):
    def readings():
        return Trace(setting.trace).events("counter", "gpu")

    with Capture(setting.trace, "-t", "gpu", "--", "cat", env=setting.env) as capture:
        with contextlib.suppress(AssertionError):  # the trace's coverage says why
            wait_until(readings, "a reading", timeout=20)
        coverage = capture.stop(status=None).info["coverage"]
    assert readings(), f"no reading: {[row for row in coverage if row['source'] == 'gpu']}"
    reading = readings()[0]["args"]
    wanted = {"device", "pci", "utilization", "memory_total", "sm_mhz", "power_mw", "temperature"}
    assert wanted <= reading.keys(), f"{sorted(wanted - reading.keys())} are missing: {reading}"
    return ", ".join(f"{key} {value}" for key, value in reading.items())


def slowdown(setting):
    """A measurement, which fails only if it cannot be made."""
    with Job(setting.command("slowdown"), env=setting.env) as job:
        job.expect("ready")
        with attach(setting.trace, job, env=setting.env) as capture:
            job.resume()
            job.expect("traced")
        job.resume()
        step = measured(job)
    assert launches(whole(capture.trace)), "no launch was recorded, so nothing was measured"
    traced, profiled = (step[how] / step["alone"] - 1 for how in ("traced", "profiled"))
    alone = f"a host-bound step of {step['alone'] * 1e3:.2f} ms"
    return f"{alone} takes {traced:+.0%} under Sidelight, and {profiled:+.0%} under torch.profiler"


# NVIDIA's own runtime and CUPTI do not run on a stand-in driver.
ONLY_ON_A_GPU = [nvcc_binary, pytorch_step]
ALL = [late_attach, nccl, long_kernel, full_queue, graph, nvidia_smi, slowdown, *ONLY_ON_A_GPU]
