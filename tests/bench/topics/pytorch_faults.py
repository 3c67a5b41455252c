"""Whether `report` is right about PyTorch on CUDA and NCCL, in the lab.

The GPU's timing is a model. SEED chooses other runs, and KEEP a directory for every trace.
"""

import itertools
import os
import random
import shutil
import sys

from bench import Result, row
from support.injection import expected, verdict
from support.lab_faults import FAULTS, Case, diagnose

# The mean kernel, in us, with which the GPU limits the step although all ranks share two CPUs.
SHAPES = {"ddp": 250, "fsdp": 500, "pipeline": 600, "graph": 250}


def draw(chance, fault):
    """One way to run a fault, or None if the fault has no single right answer that way."""
    shape, sync = chance.choice([*SHAPES, "ddp", "fsdp"]), chance.choice([0, 1])
    spin = chance.random() < 0.3
    release = chance.choice(["2.16", "2.16", "2.11"])
    # Waits that spin need a CPU each. A stage is compared only with its replica.
    ranks = 2 if spin else 4 if shape == "pipeline" else chance.choice([2, 3, 3])
    steps, delay = 40, chance.choice([30, 50, 80])
    options = [f"--parallel={shape}"] if shape != "graph" else ["--graph"]
    if fault in ("slow-gpu", "late-host", "gc", "none") and shape == "pipeline" and spin:
        return None
    if fault == "skip" and (ranks < 3 or shape in ("pipeline", "graph")):
        return None  # no majority, or nothing but identical operations
    if fault in ("slow-gpu", "stuck-kernel", "stuck-collective") and shape == "graph":
        return None  # PyTorch does not poll the collectives of a graph
    if fault in ("late-host", "gc") and not sync:
        if shape == "graph":
            return None  # the queue holds more replays than the run has steps
        delay += 250  # a shorter delay hides behind the GPU's backlog, and harms nothing
    if fault == "slow-gpu":
        steps = 150 if sync else 40  # with a sync, only the watchdog's polls see the GPU
    options += [f"--sync-every={sync}", f"--steps={steps}", f"--delay-ms={delay}"]
    options += [f"--seed={chance.randrange(1000)}", *["--spin"] * spin]
    host_bound = fault == "none" and chance.random() < 0.3
    options += [f"--kernel-us={3 if host_bound else SHAPES[shape]}"]
    seen = ["start", "middle", "late", "late", "timeout"]
    if fault == "skip":
        seen = ["start", "middle", "timeout"]  # a late attach sees no operation
    if shape == "graph":
        seen = ["start", "middle", "late"]  # nor does the watchdog time one out
    return Case(fault, chance.randrange(ranks), tuple(options), ranks, release, chance.choice(seen))


def cases(faults, count):
    chance = random.Random(f"{os.environ.get('SEED', 1)} {faults}")
    for fault in itertools.islice(itertools.cycle(faults), count):
        yield next(filter(None, (draw(chance, fault) for _ in itertools.count())))


def is_right(bench, case, name):
    out = bench.directory / f"{name}.sltrace"
    findings = [found for found in diagnose(out, case)["findings"] if found["severity"] != "info"]
    truth = FAULTS.get(case.fault)
    if case.fault == "skip" and "--parallel=fsdp" in case.options:
        truth = truth._replace(cause="operation")  # its next collective is an all-gather
    right = verdict(findings) == (expected(truth, case.victim) if truth else [])
    if not right:
        print(f"{name}, {case}: {verdict(findings)}", file=sys.stderr)
    if "KEEP" in os.environ:
        shutil.copy(out, os.environ["KEEP"])
    out.unlink()
    return right


@row
def pytorch_faulty(bench):
    """Eleven faults under DDP, FSDP2, a pipeline and a graph, on PyTorch 2.16 and 2.11."""
    drawn = cases([*FAULTS, "slow-gpu"], bench.size(60, 1))
    right = [is_right(bench, case, f"{i}-{case.fault}") for i, case in enumerate(drawn)]
    what = f"right rank and cause first, of {len(right)} faulty runs"
    yield Result(what, 100 * sum(right) / len(right), "%", at_least=95)


@row
def pytorch_healthy(bench):
    """The same jobs with no fault, bound by the GPU or by the host."""
    drawn = cases(["none"], bench.size(20, 1))
    right = [is_right(bench, case, f"{i}-healthy") for i, case in enumerate(drawn)]
    yield Result(f"warned, of {len(right)} healthy runs", right.count(False), "runs", at_most=0)
