"""How soon `why` answers, and whether the answer is right."""

import json
import time

from bench import Result, row
from support import Job, injection, sidelight
from support.hosts import Cluster, Training

VICTIM = 1
# A hang that began before the attach does not show who has enqueued less.
FAULTS = ["slow", "rotating", "slow_file", "read_each_loss", "allocate_afresh", "alloc_retry"]
HANGS = ["dead_storage", "endless_kernel"]
HUNG, SLOW = 5, 10


def time_to_answer(bench, ask, expected):
    """The median seconds from start to exit. A wrong answer is no answer."""

    def once():
        start = time.perf_counter()
        done = ask("why", "--json", "-f", "-o", "why.sltrace")
        seconds = time.perf_counter() - start
        found = [injection.verdict([each]) for each in json.loads(done.stdout)["findings"]]
        return seconds if expected in found else float("inf")

    return bench.interleave({"why": once})["why"]


@row
def why_stand_ins(bench):
    """Three ranks on the CUDA and NCCL stand-ins, with one planted fault."""
    for fault in bench.size(FAULTS + HANGS, ["slow", "dead_storage"]):
        command = injection.stand_in_job(bench.directory, fault, VICTIM, strength=20)
        if fault not in HANGS:
            command[2] = 10**7
        with Job(command) as job:
            if fault in HANGS:
                job.expect("stuck", count=3)
            expected = injection.expected(injection.STAND_IN_FAULTS[fault], VICTIM)
            seconds = time_to_answer(
                bench,
                lambda *a, p=job.pid: sidelight(*a, "--pid", p, cwd=bench.directory),
                expected,
            )
        yield Result(fault, seconds, "s", at_most=HUNG if fault in HANGS else SLOW)


def torchrun_rows(bench, cluster, training, *target, user="root"):
    def ask(*arguments):
        return cluster.ask(*arguments, *target, user=user)

    last = Training.RANKS - 1
    with training.trouble("late"):
        seconds = time_to_answer(bench, ask, ("straggler", "sleep", last))
    yield Result("a straggler", seconds, "s", at_most=SLOW)
    with training.trouble("stuck"):
        seconds = time_to_answer(bench, ask, ("hang", "rank_stuck", last))
    yield Result("a hang", seconds, "s", at_most=HUNG)


@row
def why_over_ssh(bench):
    """torchrun on two hosts that share this machine's CPUs. The binary is sent each time."""
    with Cluster(("n1", "n2")) as cluster, Training(cluster) as training:
        training.start()
        yield from torchrun_rows(bench, cluster, training, "--hosts", "n1,n2")
        with cluster.unplugged("n2"):
            seconds = time_to_answer(
                bench,
                lambda *arguments: cluster.ask(*arguments, "--hosts", "n1,n2"),
                ("hang", "node_unreachable", None),
            )
        yield Result("a dead node", seconds, "s")


@row
def why_under_slurm(bench):
    """The same job under Slurm, asked by its owner."""
    with Cluster(("n1", "n2")) as cluster, Training(cluster) as training:
        cluster.start_slurm()
        job = training.submit("trainer")
        yield from torchrun_rows(bench, cluster, training, "--slurm", job, user="trainer")
