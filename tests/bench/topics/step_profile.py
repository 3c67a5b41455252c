"""Where tracing's share of a real torchrun job's CPU time goes, which timing alone cannot tell."""

import collections
import re
from pathlib import Path

from bench import Result, row
from support import Job, attach, provision, pytorch, run, stacks

RANKS = 2
# A sample belongs to the first of these that its call chain matches.
PARTS = {
    "copying stacks": r"bpf_prog_\w+_stack_send",
    "programs of ranges": r"bpf_prog_\w+_edge_",
    "traps of ranges": r"uprobe|int3|exc_debug",
    "system call tracepoints": r"trace_syscall_e|bpf_trace_sys_e",
}
TRACER = "the tracer's process"


def family(pid):
    yield pid
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            yield from family(int(child))


def part_of(sample, tracer):
    if int(sample.split()[0]) == tracer:
        return TRACER
    chain = sample.replace("\n", " ")
    return next((part for part, names in PARTS.items() if re.search(names, chain)), None)


def shares(bench, steps, *options):
    provision.apt("linux-perf")
    data = bench.directory / "perf.data"
    script = [f"--steps={bench.size(steps, 20)}", "train", "pause", "time", "pause"]
    with pytorch.running("train.py", *options, *script) as job:
        job.expect("paused", count=RANKS)
        with attach(bench.directory / "job.sltrace", job, "-f") as capture:
            stacks.wait_for_event(capture, bool, "sample", "snapshot")
            pids = ",".join(map(str, [*family(job.pid), capture.pid]))
            record = ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", 2000, "-g", "-o", data]
            with Job([*record, "-p", pids, "--", "sh", "-c", "echo attached; read _"]) as perf:
                perf.expect("attached")
                job.resume(RANKS)
                job.expect("paused", count=2 * RANKS)
                perf.resume()
                perf.wait()
            printed = run(["perf", "script", "-i", data, "-F", "pid,ip,sym"], timeout=300).stdout
    samples = printed.strip().split("\n\n")
    counts = collections.Counter(part_of(sample, capture.pid) for sample in samples)
    for part in [*PARTS, TRACER]:
        yield Result(part, 100 * counts[part] / len(samples), "% of samples")


@row
def torch_step_profile(bench):
    """The job of torch-step. The scheduler's programs run with interrupts off, and are not seen."""
    yield from shares(bench, 800)


@row
def torch_step_wide_profile(bench):
    """The job of torch-step-wide."""
    yield from shares(bench, 150, "--width=1024", "--batch=64")
