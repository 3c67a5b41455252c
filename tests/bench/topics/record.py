"""What recording costs the job, the disk and the machine. The drivers are NVIDIA's own."""

import contextlib
import functools
import re
import signal
import time
from pathlib import Path
from statistics import mean

from bench import Result, peers, row
from support import Job, Trace, attach, build, nvidia, record, sandbox, scripted, sim

FUNCTION = "cuLaunchKernel"


def launch_loop(driver, *arguments):
    return [build.program("launch_loop.c", libraries=[driver]), *arguments]


def timed(command, tracer):
    """Runs a workload's timed part inside `tracer(pid)`. Returns its calls and microseconds."""
    with Job(command) as job:
        job.expect("ready")
        with tracer(job.pid):
            job.resume()
            _, calls, _, nanoseconds = job.expect("made").split()
    return int(calls), int(nanoseconds) / 1000


class Tracers:
    """Every way to watch FUNCTION in one driver, and what each left on disk."""

    def __init__(self, bench, driver):
        self.driver = driver.resolve()
        self.calls = bench.size(300_000, 2000)
        self.command = launch_loop(driver, "calls", self.calls)
        self.output = bench.directory / "output"
        self.offset = peers.file_offset(driver, FUNCTION)

    def opening(self):
        with open(self.driver, "rb") as file:
            file.seek(self.offset)
            return file.read(16)

    def untraced(self, pid):
        return contextlib.nullcontext()

    def empty(self, pid):
        return peers.empty_probe(pid, self.driver, self.offset)

    def bpftrace(self, pid):
        return peers.bpftrace(pid, self.driver, FUNCTION, self.output)

    def perf(self, pid):
        return peers.perf_record(pid, self.driver, FUNCTION, self.output)

    @contextlib.contextmanager
    def default(self, pid, *options):
        with attach(self.output, pid, *options) as capture:
            yield
        info = capture.trace.info
        assert info["events"] >= self.calls and not info["lost"], "calls went unrecorded"

    def cuda(self, pid):
        return self.default(pid, "-t", "cuda")

    def per_call(self, name):
        self.output.unlink(missing_ok=True)
        calls, microseconds = timed(self.command, getattr(self, name))
        return microseconds / calls

    def costs(self, bench, *names):
        """The microseconds that each tracer adds to a call."""
        turns = {name: functools.partial(self.per_call, name) for name in ("untraced", *names)}
        times = bench.interleave(turns)
        return {name: times[name] - times["untraced"] for name in names}

    def bytes_per_call(self, name):
        self.per_call(name)
        return self.output.stat().st_size / self.calls


@row
def call_cost(bench):
    """A call whose first instruction is a push, in driver 575."""
    tracers = Tracers(bench, nvidia.driver(575))
    assert re.match(rb"\x41?[\x50-\x57]", tracers.opening()), "it does not open with a push"
    cost = tracers.costs(bench, "empty", "cuda", "default", "bpftrace", "perf")
    yield Result("-t cuda", cost["cuda"], "µs", "empty probes", cost["empty"], at_most=1.15)
    yield Result("all sources", cost["default"], "µs", "empty probes", cost["empty"], at_most=1.25)
    yield Result("-t cuda", cost["cuda"], "µs", "bpftrace", cost["bpftrace"])
    yield Result("-t cuda", cost["cuda"], "µs", "perf record -z", cost["perf"])


@row
def costly_prologue(bench):
    """A call whose first instruction the kernel cannot emulate."""
    flags = [*sim.FLAGS, "-fcf-protection=branch"]
    with_endbr = build.library("libcuda.so.1", *sim.DRIVER, flags=flags)
    for what, driver, opening in (
        ("cmp; je (driver 595)", nvidia.driver(595), b"\x81\x3d"),
        ("endbr64 (stand-in)", with_endbr, b"\xf3\x0f\x1e\xfa"),
    ):
        tracers = Tracers(bench, driver)
        assert tracers.opening().startswith(opening), f"it does not open with {what}"
        cost = tracers.costs(bench, "cuda", "bpftrace")
        yield Result(what, cost["cuda"], "µs", "bpftrace", cost["bpftrace"], at_most=0.45)


@row
def file_size(bench):
    """Bytes on disk for each call."""
    tracers = Tracers(bench, nvidia.driver(575))
    size = {name: tracers.bytes_per_call(name) for name in ("default", "perf", "bpftrace")}
    yield Result("a call", size["default"], "B", at_most=4)
    yield Result("a call", size["default"], "B", "perf record -z", size["perf"])
    yield Result("a call", size["default"], "B", "bpftrace's text", size["bpftrace"])


@row
def flood(bench):
    """Two threads calling flat out for 10 s."""
    path, seconds = bench.directory / "flood.sltrace", bench.size(10, 0.05)
    command = launch_loop(nvidia.driver(575), "flood", seconds)
    calls, _ = timed(command, lambda pid: attach(path, pid))
    info = Trace(path).info
    assert info["events"] + info["lost"] >= calls, "calls went missing uncounted"
    yield Result("lost", info["lost"], "events", at_most=0)
    yield Result("recorded", info["events"] / seconds, "events/s")


def peak_memory(pid):
    """Peak resident MiB. A ring is mapped twice in a row, so half of what it shows is real."""
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    rings = re.findall(r"anon_inode:bpf-map\n(?:.*\n)*?Rss: +(\d+)", smaps)
    return (int(sandbox.status_of(pid, "VmHWM")[0]) - sum(map(int, rings)) / 2) / 1024


@row
def memory(bench):
    """The tracer's memory under 40 s of that flood."""
    seconds = bench.size(40, 0.2)
    with Job(launch_loop(nvidia.driver(575), "flood", seconds)) as job:
        job.expect("ready")
        with attach(bench.directory / "memory.sltrace", job) as capture:
            job.resume()
            time.sleep(seconds / 4)
            early = peak_memory(capture.pid)
            job.expect("made")
            late = peak_memory(capture.pid)
    yield Result("peak, rings counted once", late, "MiB", at_most=128)
    yield Result("peak at the end", late, "MiB", "after a quarter", early, at_most=1.1)


def seconds_taken(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


@row
def start_and_stop(bench):
    """`record -- true`, and stopping with every CUDA probe attached."""
    path = bench.directory / "brief.sltrace"
    command = launch_loop(nvidia.driver(595), "calls", 1)

    def stop():
        with Job(command, env={"LD_PRELOAD": nvidia.cudart(13)}) as job:
            job.expect("ready")
            with attach(path, job, "-f", "-t", "cuda,cuda-poll,syscall,sched") as capture:
                capture.signal(signal.SIGINT)
                seconds = seconds_taken(capture.process.wait)
                live = capture.finish().info["coverage"]
        assert sum(coverage["functions"] or 0 for coverage in live) >= 120
        return seconds

    def whole():
        return seconds_taken(lambda: record(path, ["true"], "-f", timeout=None))

    seconds = bench.interleave({"whole": whole, "stop": stop})
    yield Result("record -- true", seconds["whole"], "s", at_most=0.4)
    yield Result("stop with every probe attached", seconds["stop"], "s", at_most=0.5)


@row
def host_bound(bench):
    """A job of 10,000 launches in each 150 ms step, on the stand-in libraries."""
    steps = bench.size(10, 1)
    command = [sim.program("host_bound.c"), steps]
    warned = {"default": [], "-t cuda-driver": [], "--brief-nested": []}

    @contextlib.contextmanager
    def recording(pid, *options):
        with attach(bench.directory / "job.sltrace", pid, "-f", *options) as capture:
            yield
        warned[" ".join(options) or "default"].append("cost" in capture.trace.stderr)

    def step_ms(tracer):
        return lambda: timed(command, tracer)[1] / steps / 1000

    step = bench.interleave(
        {
            "untraced": step_ms(lambda _: contextlib.nullcontext()),
            "default": step_ms(recording),
            "-t cuda-driver": step_ms(lambda pid: recording(pid, "-t", "cuda-driver")),
            "--brief-nested": step_ms(lambda pid: recording(pid, "--brief-nested")),
        }
    )
    for name, warnings in warned.items():
        yield Result(f"a step, {name}", step[name], "ms", "untraced", step["untraced"])
        yield Result(f"runs that warned of their cost, {name}", 100 * mean(warnings), "%")


@row
def unflushed(bench):
    """How much a SIGKILL of the tracer takes from the end of the trace."""
    path = bench.directory / "killed.sltrace"
    losses = []
    for turn in range(bench.size(10, 1)):
        with Job(scripted.command("pause=ready", "copies=1", "prime=ticking")) as job:
            job.expect("ready")
            with attach(path, job, "-f") as capture:
                first_call = time.perf_counter()
                job.resume()
                time.sleep(1.5 + turn * 0.11)
                lived = time.perf_counter() - first_call
                calls = capture.stop(signal.SIGKILL, status=-signal.SIGKILL).calls()
        losses.append(lived - (calls[-1]["ts"] - calls[0]["ts"]) / 1e9)
    yield Result("the worst of ten kills", max(losses), "s", at_most=1)
