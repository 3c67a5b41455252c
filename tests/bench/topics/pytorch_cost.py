"""What following PyTorch's collectives on the GPU costs a job in the lab."""

import itertools
import re

from bench import Result, row
from support import Job, attach, lab, pytorch, record, run
from support.launchers import ISOLATED
from support.paths import WORKLOADS


def collective_costs(bench):
    """Microseconds for one collective, without and with the probes."""
    command = [*ISOLATED, *lab.preload(), pytorch.python(), WORKLOADS / "timed_collectives.py"]
    turns = itertools.count(1)

    def untraced():
        job.resume()
        return float(job.expect("took", count=next(turns)).split()[-1])

    def traced():
        with attach(bench.directory / "one.sltrace", job, "-f", "-t", "torch-nccl") as capture:
            capture.wait_for(is_probed, "the probes")
            cost = untraced()
        assert len(capture.trace.events(category="work")) >= 5000
        return cost

    def is_probed(trace):
        coverage = trace.info["coverage"]
        return any((c["source"], c["state"]) == ("torch-nccl", "live") for c in coverage)

    with Job(command, env=lab.environment()) as job:
        job.expect("ready")
        return bench.interleave({"untraced": untraced, "traced": traced})


@row
def pytorch_work_cost(bench):
    """A step is too noisy to show 1%, so this is a collective's cost times those in a step."""
    costs = collective_costs(bench)
    yield Result("a collective", costs["traced"], "us", "untraced", costs["untraced"])
    steps = 30
    job = lab.command("--parallel=fsdp", "--kernel-us=3", f"--steps={steps}", ranks=2)
    printed = run(job, env=lab.environment()).stdout
    step_us = 1e3 * float(re.search(r"median step ([\d.]+)", printed)[1])
    trace = record(bench.directory / "job.sltrace", job, "-t", "torch-nccl", env=lab.environment())
    in_step = len(trace.events(category="work", rank=0)) / steps
    share = 100 * in_step * (costs["traced"] - costs["untraced"]) / step_us
    what = f"{in_step:.0f} of them in a host-bound FSDP2 step of {step_us / 1e3:.0f} ms"
    yield Result(what, share, "%", at_most=1)
