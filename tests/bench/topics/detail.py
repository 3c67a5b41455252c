"""What each level of detail costs a job and its neighbours, and what Sidelight says that it costs."""

import contextlib
import os
import re
import signal
import statistics
import time
from functools import partial

from bench import Result, row
from support import Job, attach, build, lab, provision, sim, stacks

from .record import timed

LEVELS = {"--light": ["--light"], "--brief": ["--brief"], "default": []}
SETTLING = {"--brief": 2.5}  # seconds in which it learns the names of a running job's kernels


class Windows:
    """One running job of the lab, whose mean step is taken under one tracer after another."""

    def __init__(self, bench, job, lines):
        self.bench, self.job, self.lines = bench, job, bench.size(lines, 1)
        self.path = bench.directory / "job.sltrace"
        self.pid = int(job.expect("took", count=2).split()[1])
        self.said, self.rates = {}, {}

    def step_ms(self):
        count = self.job.stdout.count("took") + 1 + self.lines
        self.job.expect("took", count=count)
        times = re.findall(r"took (\S+)", self.job.stdout)[count - self.lines : count]
        return statistics.mean(map(float, times))

    def recorded(self, level):
        with attach(self.path, self.pid, "-f", *LEVELS[level]) as capture:
            stacks.wait_for_event(capture, bool, "sample", "snapshot")
            time.sleep(SETTLING.get(level, 0.5))
            start, size = time.monotonic(), self.path.stat().st_size
            step = self.step_ms()
            rate = (self.path.stat().st_size - size) / (time.monotonic() - start)
        self.rates.setdefault(level, []).append(rate)
        said = re.search(r"about ([\d.]+)% longer", capture.trace.stderr)
        self.said.setdefault(level, []).append(float(said[1]) if said else 0)
        return step

    def released(self):
        command = [self.bench.released, "record", "-f", "-o", self.path, "--pid", self.pid]
        with Job(command) as tracer:
            tracer.expect("recording", stream="stderr")
            time.sleep(1.5)
            step = self.step_ms()
            tracer.signal(signal.SIGINT)
            tracer.wait()
        return step

    def py_spy(self):
        spy = provision.pypi("py-spy", "py-spy==0.4.4") / "bin/py-spy"
        with Job([spy, "record", "-f", "raw", "-o", self.path, "--pid", self.pid]) as tracer:
            tracer.expect("Sampling")
            step = self.step_ms()
            tracer.signal(signal.SIGINT)
            tracer.wait(None)
        return step

    def toggle_profiler(self):
        count = self.job.stdout.count("profiler changed") + 1
        os.kill(self.pid, signal.SIGUSR1)
        self.job.expect("profiler changed", count=count)

    def profiled(self):
        self.toggle_profiler()
        step = self.step_ms()
        self.toggle_profiler()
        return step

    def ratios(self, tracers, rounds):
        """Each window against the untraced ones on both sides of it. Returns medians."""
        ratios, plain = {name: [] for name in tracers}, [self.step_ms()]
        for _ in range(self.bench.size(rounds, 1)):
            for name, measure in tracers.items():
                step = measure()
                plain.append(self.step_ms())
                ratios[name].append(step / statistics.mean(plain[-2:]))
        return {name: statistics.median(r) for name, r in ratios.items()}, statistics.median(plain)


@contextlib.contextmanager
def windows(bench, *options, lines):
    with lab.running("--steps=100000000", "--spin", *options, ranks=1) as job:
        yield Windows(bench, job, lines)


@row
def detail_step(bench):
    """A host-bound PyTorch step in the lab, at each level of detail and under its peers."""
    with windows(bench, "--kernel-us=1", "--layers=8", "--tell-every=10", lines=5) as job:
        tracers = {level: partial(job.recorded, level) for level in LEVELS}
        tracers |= {"py-spy": job.py_spy, "torch.profiler": job.profiled}
        tracers |= {"the released build": job.released} if bench.released else {}
        ratios, plain = job.ratios(tracers, bench.repetitions)
    for name, ratio in ratios.items():
        most = {"--light": 1.02, "--brief": 1.2}.get(name)
        yield Result(name, plain * ratio, "ms", "untraced", plain, at_most=most)
    for level, said in job.said.items():
        measured, bounds = 100 * (ratios[level] - 1), [] if level == "--light" else [1.25, 0.75]
        what = f"the cost that {level} reports"
        yield Result(what, statistics.median(said), "%", "measured", measured, *bounds)
    rate = statistics.median(job.rates["--light"]) / 1000
    yield Result("the trace of --light", rate, "KB a second", at_most=10)


@row
def detail_long_step(bench):
    """A PyTorch step of 150 ms in the lab, of which the GPU's model takes nearly all."""
    with windows(bench, "--kernel-us=500", "--tell-every=2", lines=6) as job:
        tracers = {"--light": partial(job.recorded, "--light"), "py-spy": job.py_spy}
        ratios, plain = job.ratios(tracers, bench.repetitions)
    yield Result("--light", plain * ratios["--light"], "ms", "untraced", plain, at_most=1.003)
    yield Result("py-spy", plain * ratios["py-spy"], "ms", "untraced", plain)
    rate = statistics.median(job.rates["--light"]) / 1000
    yield Result("the trace of --light", rate, "KB a second", at_most=10)


@row
def detail_launch(bench):
    """What tracing adds to a launch through the stand-in runtime and driver, once it has settled."""
    command = [sim.program("host_bound.c"), bench.size(15, 1)]

    def per_launch(level):
        with Job([*command, "again"]) as job, contextlib.ExitStack() as stack:
            job.expect("ready")
            if level:
                stack.enter_context(attach(bench.directory / "out", job, "-f", *LEVELS[level]))
            job.resume()
            _, calls, _, nanoseconds = job.expect("made", count=2).split()
        return int(nanoseconds) / int(calls) / 1000

    took = bench.interleave({k: partial(per_launch, k) for k in (None, "--brief", "default")})
    brief, default = (took[level] - took[None] for level in ("--brief", "default"))
    yield Result("--brief", brief, "µs", "default", default, at_most=0.35)


@row
def detail_neighbour(bench):
    """An untraced process, while another one is traced."""
    neighbour = build.program("neighbour.c")

    def cost(work, level):
        with Job(["sleep", "1000"]) as traced, contextlib.ExitStack() as stack:
            if level:
                stack.enter_context(attach(bench.directory / "out", traced, "-f", *LEVELS[level]))
            command = [neighbour, work, bench.size(1, 0.01)]
            calls, microseconds = timed(command, lambda _: contextlib.nullcontext())
        return 1000 * microseconds / calls

    for work, most in [("syscall", 1.02), ("switch", None), ("exec", None)]:
        took = bench.interleave({k: partial(cost, work, k) for k in (None, "--light", "default")})
        yield Result(f"{work}, --light", took["--light"], "ns", "alone", took[None], at_most=most)
        yield Result(f"{work}, default", took["default"], "ns", "alone", took[None])
