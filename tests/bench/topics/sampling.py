"""What sampling by wall clock costs, and whether it agrees with py-spy."""

import collections
import contextlib
import os
import re
import statistics
import sys
import time
from functools import partial
from pathlib import Path

from bench import Result, row
from support import Job, attach, provision, pytorch, record, stacks
from support.injection import report
from support.paths import WORKLOADS
from support.slow_jobs import lone

from .stacks import RANKS, steps_in

WITHOUT = "--sample=none"


def sampled(*arguments):
    return [pytorch.debian_python(), WORKLOADS / "sampled.py", *arguments]


@contextlib.contextmanager
def settled(bench, job, *options):
    with attach(bench.directory / "job.sltrace", job, "-f", *options) as capture:
        stacks.wait_for_event(capture, bool, "sample", "snapshot")
        yield capture


def paired(bench, rounds, measure, without=WITHOUT):
    """The median ratio of neighbouring measurements, as a value and its peer's."""
    pairs = []
    for turn in range(bench.size(rounds, 1)):
        order = [(), (without,)][:: 1 if turn % 2 else -1]
        times = {options: measure(*options) for options in order}
        pairs.append((times[()], times[without,]))
    plain = statistics.median(b for _, b in pairs)
    return plain * statistics.median(a / b for a, b in pairs), "ms", without, plain


@row
def sampling_job_cost(bench):
    """Default sources with and without sampling, in alternating windows of one job."""
    with Job(sampled("compute")) as job:

        def compute(*options):
            count = job.stdout.count("took") + 3
            with settled(bench, job, *options):
                job.resume(3)
                job.expect("took", count=count)
            return 1e3 * min(map(float, re.findall(r"took (\S+)", job.stdout)[-3:]))

        job.expect("ready")
        yield Result("Python, 40 frames deep", *paired(bench, 20, compute), at_most=1.01)
    wide = ["--steps=20", "--width=1024", "--batch=64"]
    with pytorch.running("train.py", *wide, *["pause", "time"] * 41) as job:

        def train(*options):
            count = job.stdout.count("paused") + RANKS
            with settled(bench, job, *options):
                job.resume(RANKS)
                job.expect("paused", count=count)
            return steps_in(job.stdout)[-1]

        job.expect("paused", count=RANKS)
        yield Result("a step of two gloo ranks", *paired(bench, 20, train), at_most=1.01)


def cpu_seconds(pid):
    """Of all its threads, ended ones too."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@row
def sampling_tracer_cost(bench):
    """8 ranks with 8 workers each, in 100 stacks of 40 frames."""
    seconds = bench.size(10, 1)
    with Job(sampled("crowd", 8, 8)) as job:
        job.expect("ready", count=72)
        for what, options, most in [("-t wall", ["-t", "wall"], 5), ("default sources", [], None)]:
            with settled(bench, job, *options) as capture:
                time.sleep(seconds / 3)
                before = cpu_seconds(capture.pid)
                time.sleep(seconds)
                share = 100 * (cpu_seconds(capture.pid) - before) / seconds
            yield Result(f"the tracer, {what}", share, "% of a core", at_most=most)
    samples = capture.trace.events("sample", "wall")
    rate = len(samples) / (samples[-1]["ts"] - samples[0]["ts"]) * 1e9
    yield Result("samples", rate, "a second", at_least=0.9 * 99 * (8 + 64 / 4))


def reading_ms(path):
    start = time.perf_counter()
    report(path)
    return 1e3 * (time.perf_counter() - start)


@row
def sampling_size(bench):
    """Size and reading time, by the number of samples and of distinct stacks."""
    first = None
    for count, seconds in bench.size([(10, 10), (10, 40), (4096, 10), (4096, 40)], [(10, 1)]):
        path = bench.directory / f"{count}-{seconds}.sltrace"
        samples = record(path, sampled("wander", count, seconds), "-t", "wall").events("sample")
        distinct = len({str(sample.get("stack")) for sample in samples})
        what = f"{len(samples):,} samples in {distinct:,} stacks"
        first = first or path
        kib = [each.stat().st_size / 1024 for each in (path, first)]
        yield Result(what, kib[0], "KiB", "the first", kib[1])
        took = bench.interleave({each: partial(reading_ms, each) for each in (path, first)}, 21)
        yield Result("their report", took[path], "ms", "the first", took[first])


def lines_of_py_spy(folded):
    """Samples by the innermost line outside libraries. Imports inside the loop are start-up."""
    lines = collections.Counter()
    for stack, count in re.findall(r"^(.*) (\d+)$", folded, re.MULTILINE):
        own = [frame for frame in stack.split(";") if str(WORKLOADS) in frame]
        if (
            any(frame.startswith(("loop ", "handle ")) for frame in own)
            and "importlib" not in stack
        ):
            lines[own[-1]] += int(count)
    return lines


@row
def sampling_py_spy(bench):
    """The report's top line against that of `py-spy record`, in the same run."""
    spy = provision.pypi("py-spy", "py-spy==0.4.4") / "bin/py-spy"
    troubles = ["augment", "tokenize", "summarize", "wait_for_flag", "post_metrics", "sync_log"]
    jobs = [lone("torch", f"--trouble={trouble} --amount=40") for trouble in troubles]
    jobs += [lone("torch", f"--model={model} --steps=300") for model in ("conv", "attention")]
    jobs += [lone("torch", "--trouble=compress --at=item"), lone("serve", "--trouble=percentiles")]
    agree = []
    for index, job in enumerate(jobs[: bench.size(None, 1)]):
        folded, out = bench.directory / f"{index}.folded", bench.directory / f"{index}.sltrace"
        options = ["--idle", "--nonblocking", "--full-filenames", "-f", "raw", "-o", folded]
        # py-spy's status is not always its command's.
        job.record(out, around=["sh", "-c", '"$@"; true', "sh", spy, "record", *options, "--"])
        ours, theirs = report(out)["jobs"][0]["lines"], lines_of_py_spy(folded.read_text())
        agree.append(ours[0]["where"].split()[-1] == theirs.most_common(1)[0][0].split()[-1])
        if not agree[-1]:
            print(f"{job}: {ours[:2]}, but {theirs.most_common(2)}", file=sys.stderr)
    yield Result(f"the same line, of {len(agree)} jobs", sum(agree), "jobs", at_least=len(agree))
