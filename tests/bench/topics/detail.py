"""What each level of detail costs a job and its neighbours, and what Sidelight says of that."""

import contextlib
import os
import re
import signal
import statistics
import time
from functools import partial
from pathlib import Path

from bench import Result, row
from support import Job, attach, build, lab, provision, sim

from .record import timed

LEVELS = {"--light": ["--light"], "--brief": ["--brief"], "default": []}
SETTLING = 2.5  # seconds, in which --brief learns the names of a running job's kernels


def take_turn(job, line=""):
    """Returns the mean step of the turn."""
    count = job.stdout.count("took") + 1
    job.send(f"{line}\n")
    return float(job.expect("took", count=count).split()[3])


class Twins:
    """Two equal jobs that take turns of a few steps. One is traced, in windows of many turns.

    A shared machine's speed changes by a third within seconds, and for each CPU apart. So both run
    on one CPU, and each turn is compared with the untraced twin's next.
    """

    def __init__(self, bench, job, twin, turns):
        self.bench, self.job, self.twin, self.turns = bench, job, twin, bench.size(turns, 2)
        self.path = bench.directory / "job.sltrace"
        self.pid, twins_pid = (int(each.expect("took").split()[1]) for each in (job, twin))
        for pid in self.pid, twins_pid:
            for thread in Path(f"/proc/{pid}/task").iterdir():
                os.sched_setaffinity(int(thread.name), {max(os.sched_getaffinity(0))})
        self.plain, self.said = [], {}

    def ratio(self):
        pairs = [(take_turn(self.job), take_turn(self.twin)) for _ in range(self.turns)]
        self.plain += [plain for _, plain in pairs]
        return statistics.median(traced / plain for traced, plain in pairs)

    def run_for(self, seconds):
        end = time.monotonic() + self.bench.size(seconds, 0.1)
        while time.monotonic() < end:
            take_turn(self.job)

    def recorded(self, level):
        with attach(self.path, self.pid, "-f", *LEVELS[level]) as capture:
            self.run_for(SETTLING)
            ratio = self.ratio()
        said = re.search(r"about ([\d.]+)% to", capture.trace.stderr)
        self.said.setdefault(level, []).append(float(said[1]) if said else 0)
        return ratio

    def under(self, command, is_live, stream):
        with Job([*command, "-o", self.path, "--pid", self.pid]) as tracer:
            tracer.expect(is_live, stream=stream)
            self.run_for(SETTLING / 2)
            ratio = self.ratio()
            tracer.signal(signal.SIGINT)
            tracer.wait(None)
        return ratio

    def released(self):
        return self.under([self.bench.released, "record", "-f"], "recording", "stderr")

    def py_spy(self):
        spy = provision.pypi("py-spy", "py-spy==0.4.4") / "bin/py-spy"
        return self.under([spy, "record", "-f", "raw"], "Sampling", "stdout")

    def profiled(self):
        take_turn(self.job, "profile")
        ratio = self.ratio()
        take_turn(self.job, "stop")
        return ratio

    def results(self, tracers, targets):
        """The twins differ a little by themselves, which windows without a tracer show."""
        ratios = self.bench.interleave({None: self.ratio, **tracers})
        plain = statistics.median(self.plain)
        for name in tracers:
            step = plain * ratios[name] / ratios[None]
            yield Result(name, step, "ms", "untraced", plain, at_most=targets.get(name))
        for level, said in self.said.items():
            measured = 100 * (ratios[level] / ratios[None] - 1)
            what = f"the cost that {level} reports"
            yield Result(what, statistics.median(said), "%", "measured", measured, 1.25, 0.75)

    def light_size(self):
        """While the job runs without a pause, once its first stacks have been stored."""
        with attach(self.path, self.pid, "-f", "--light"):
            self.job.send("\n" * 10_000)
            time.sleep(self.bench.size(5, 0.1))
            start, size = time.monotonic(), self.path.stat().st_size
            time.sleep(self.bench.size(10, 0.5))
            rate = (self.path.stat().st_size - size) / (time.monotonic() - start)
        return Result("the trace of --light", rate / 1000, "KB a second", at_most=10)


@contextlib.contextmanager
def twins(bench, *options, turns):
    options = ["--steps=100000000", "--spin", *options]
    with lab.running(*options, ranks=1) as job, lab.running(*options, ranks=1) as twin:
        yield Twins(bench, job, twin, turns)


@row
def detail_step(bench):
    """A host-bound PyTorch step in the lab, at each level of detail and under its peers."""
    with twins(bench, "--kernel-us=1", "--layers=8", "--turn=3", turns=30) as job:
        tracers = {level: partial(job.recorded, level) for level in LEVELS}
        tracers |= {"py-spy": job.py_spy, "torch.profiler": job.profiled}
        tracers |= {"the released build": job.released} if bench.released else {}
        yield from job.results(tracers, {"--light": 1.02, "--brief": 1.2})
        yield job.light_size()


@row
def detail_other_step(bench):
    """A host-bound FSDP2 step, which the estimate of the cost was not fitted to."""
    with twins(bench, "--kernel-us=1", "--parallel=fsdp", "--turn=3", turns=30) as job:
        yield from job.results({level: partial(job.recorded, level) for level in LEVELS}, {})


@row
def detail_long_step(bench):
    """The job of detail-step with kernels so long that a step takes about 150 ms."""
    with twins(bench, "--kernel-us=265", "--layers=8", "--turn=2", turns=8) as job:
        tracers = {"--light": partial(job.recorded, "--light"), "py-spy": job.py_spy}
        yield from job.results(tracers, {"--light": 1.003})
        yield job.light_size()


@row
def detail_launch(bench):
    """What tracing adds to a launch through the stand-in libraries, once it has settled."""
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
