"""How fast traces become other formats, and in how much memory."""

import os
import subprocess

from bench import Result, row
from support import SIDELIGHT, synthetic

RANKS, CALLS = 8, 1249


def job(bench, events):
    """A trace of that many events, and how many it really has."""
    steps = events // (RANKS * (CALLS + 1))
    path = bench.directory / f"{events}.sltrace"
    return synthetic.job(path, ranks=RANKS, steps=steps, calls=CALLS), steps * RANKS * (CALLS + 1)


def measure(kind, trace, output):
    """CPU seconds, the kernel's included, and peak MiB."""
    command = [SIDELIGHT, "export", "-t", kind, "-o", output, trace]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0, f"{command} failed"
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


@row
def export_speed(bench):
    """Each format, from launches and copies with 6 to 11 arguments, written to a file."""
    trace, events = job(bench, bench.size(2_000_000, 20_000))
    for kind in ("perfetto", "jsonl", "csv", "sqlite"):
        runs = {kind: lambda kind=kind: measure(kind, trace, bench.directory / "output")[0]}
        rate = events / bench.interleave(runs, repetitions=3)[kind] / 1e6
        yield Result(kind, rate, "M events/s", at_least=3 if kind == "perfetto" else None)


@row
def export_scale(bench):
    """Time and memory at 100 M events, beside a tenth of that. Streams go to /dev/null."""
    (small, few), (large, many) = (job(bench, bench.size(10**7, 10**4) * n) for n in (1, 10))
    for kind in ("perfetto", "jsonl"):
        before, _ = measure(kind, small, os.devnull)
        seconds, memory = measure(kind, large, os.devnull)
        tenth = (f"{few:,} events", before / few * 1e9)
        yield Result(f"{kind}, {many:,} events", seconds / many * 1e9, "ns", *tenth, at_most=1.25)
        yield Result(f"{kind}, peak memory", memory, "MiB", at_most=256)
    for kind, output in (("csv", os.devnull), ("sqlite", bench.directory / "output")):
        memory = measure(kind, small, output)[1]
        yield Result(f"{kind}, peak memory at {few:,} events", memory, "MiB", at_most=256)
