"""What ranges and stacks cost a real torchrun job, and how fast `stacks` answers."""

import contextlib
import statistics
import time

from bench import Result, row
from support import attach, nsys, pytorch, run, sandbox, stacks

RANKS = 2


def steps_in(printed):
    """Milliseconds, for each timing and rank."""
    return [1e3 * float(line.split()[-1]) for line in printed.splitlines() if "step takes" in line]


def take_turns(bench, options):
    """Times one job untraced, traced and under torch.profiler, in turn. Also the tracer's MiB."""
    rounds = bench.size(bench.repetitions, 1)
    script = ["pause", "time", "pause", "time", "pause", "profile"] * rounds
    memory = []

    @contextlib.contextmanager
    def traced(job):
        with attach(bench.directory / "job.sltrace", job, "-f") as capture:
            stacks.wait_for_event(capture, bool, "sample", "snapshot")
            yield
            memory.append(int(sandbox.status_of(capture.pid, "VmHWM")[0]) / 1024)
        assert capture.trace.info["lost"] == 0

    with pytorch.running("train.py", *options, *script, "pause") as job:
        for turn in range(3 * rounds):
            job.expect("paused", count=RANKS * (turn + 1))
            with traced(job) if turn % 3 == 1 else contextlib.nullcontext():
                job.resume(RANKS)
                job.expect("paused", count=RANKS * (turn + 2))
        times = steps_in(job.stdout)[::RANKS]
    return [statistics.median(times[turn::3]) for turn in range(3)], max(memory)


def launched(bench, options, under_nsys):
    """nsys cannot attach, so it is compared with a launch of its own."""
    command = pytorch.torchrun("train.py", *options, *["time"] * bench.size(3, 1))
    if under_nsys:
        report = bench.directory / "nsys"
        profile = ["profile", "-t", "cuda,nvtx,osrt", "--sample=none", "-f", "true", "-o", report]
        command = [nsys.binary(), *profile, *command]
    # In a namespace of its own, nsys leaves no process behind.
    with sandbox.Namespace(pids=True) as namespace:
        printed = run([*namespace.enter, *command], env=pytorch.ENVIRONMENT, timeout=600).stdout
    return statistics.median(steps_in(printed))


def step_rows(bench, steps, *options):
    options = [*options, f"--steps={bench.size(steps, 5)}"]
    (plain, traced, profiled), memory = take_turns(bench, options)
    yield Result("default sources", traced, "ms", "untraced", plain, at_most=1.03)
    yield Result("torch.profiler", profiled, "ms", "untraced", plain)
    plain, profiled = (launched(bench, options, under_nsys) for under_nsys in (False, True))
    yield Result("nsys", profiled, "ms", "untraced", plain)
    yield Result("tracer memory, rings counted twice", memory, "MiB")


@row
def torch_step(bench):
    """The tests' job: two gloo ranks with DataLoader workers, on CPUs that the tracer shares."""
    yield from step_rows(bench, 300)


@row
def torch_step_wide(bench):
    """The same job with 3 M parameters, so that arithmetic and not Python fills its step."""
    yield from step_rows(bench, 30, "--width=1024", "--batch=64")


@row
def stacks_of_eight_ranks(bench):
    """`sidelight stacks` on a hung torchrun job, from start to exit."""
    ranks = bench.size(8, 2)
    with pytorch.running("train.py", "--steps=2", "train", "hang", ranks=ranks) as job:
        job.expect("at line", count=ranks)
        count = len(stacks.threads(job.pid))

        def once():
            start = time.perf_counter()
            stacks.threads(job.pid)
            return time.perf_counter() - start

        seconds = bench.interleave({"stacks": once})["stacks"]
    yield Result(f"{ranks} ranks, {count} threads", seconds, "s", at_most=2)
