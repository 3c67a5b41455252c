"""Whether `report` is right, and whether it copes with a large job."""

import itertools
import random
import shutil
import sys
import time
from types import SimpleNamespace

from bench import Result, row
from support import SIDELIGHT, injection, provision, run, synthetic
from support.injection import STAND_IN_FAULTS, STAND_IN_HEALTH, TORCH_FAULTS, expected, verdict

SEED = 20240607
STRENGTHS = [6, 8, 11, 15, 20]  # about ms of delay, in a step of 17 ms


def is_right(bench, runner, fault, truth, victim, **options):
    """One run at ordinary priority, so with whatever noise the machine has."""
    out = bench.directory / "run.sltrace"
    for leftover in bench.directory.iterdir():
        leftover.unlink()
    found = runner(out, fault, victim, shielded=False, **options)
    right = verdict(found) == (expected(truth, victim) if truth else [])
    if not right:
        print(f"{fault} on rank {victim}, {options}: {verdict(found)}", file=sys.stderr)
    return right


def stand_in_runs(bench, cases, truths):
    chance = random.Random(SEED)
    for fault, strength in cases:
        ranks = chance.randint(3, 4)
        victim, truth = chance.randrange(ranks), truths.get(fault)
        yield is_right(
            bench, injection.run_stand_in, fault, truth, victim, strength=strength, ranks=ranks
        )


@row
def diagnosis_faulty(bench):
    """Each fault at five strengths on a seeded random rank, on the CUDA and NCCL stand-ins."""
    cases = itertools.product(STAND_IN_FAULTS, STRENGTHS[: bench.size(5, 1)])
    right = list(stand_in_runs(bench, cases, STAND_IN_FAULTS))
    what = f"right rank and cause first, of {len(right)} faulty runs"
    yield Result(what, 100 * sum(right) / len(right), "%", at_least=95)


@row
def diagnosis_healthy(bench):
    """Warm-up in every run; with a checkpoint on rank 0, a compile pause or pipeline stages."""
    cases = itertools.product(STAND_IN_HEALTH, [*STRENGTHS, 25, 30, 40][: bench.size(8, 1)])
    right = list(stand_in_runs(bench, cases, {}))
    yield Result(f"warned, of {len(right)} healthy runs", right.count(False), "runs", at_most=0)


@row
def diagnosis_torchrun(bench):
    """The faults that gloo can show, and healthy runs, on two ranks of real PyTorch."""
    chance = random.Random(SEED)
    cases = [(fault, 30) for fault in TORCH_FAULTS] + [("gc", 10), ("dataloader", 10)]
    faulty = [
        is_right(
            bench, injection.run_torch, fault, TORCH_FAULTS[fault], chance.randrange(2), strength=ms
        )
        for fault, ms in cases[: bench.size(len(cases), 1)]
    ]
    runs = range(bench.size(3, 1))
    healthy = [is_right(bench, injection.run_torch, "nothing", None, 0) for _ in runs]
    what = f"right rank and cause first, of {len(faulty)} faulty runs"
    yield Result(what, 100 * sum(faulty) / len(faulty), "%", at_least=95)
    yield Result(f"warned, of {len(healthy)} healthy runs", healthy.count(False), "runs", at_most=0)


@row
def report_scale(bench):
    """Generated traces of 128 hosts with 8 ranks each and skewed clocks, by wall clock."""
    straggler = random.Random(SEED).randrange(1024)
    steps, launches = bench.size((200, 486), (40, 10))
    events = injection.write_cluster(bench.directory, 128, steps, launches, straggler)
    provision.apt("time")
    start = time.perf_counter()
    done = run(["/usr/bin/time", "-f", "%M", SIDELIGHT, "report", bench.directory], timeout=1800)
    seconds = time.perf_counter() - start
    found = done.stdout.startswith(f"warning: straggler: rank {straggler} arrives")
    yield Result("the planted straggler comes first", found, "", at_least=1)
    yield Result(f"time for {events / 1e6:.0f} M events", seconds, "s", at_most=15)
    yield Result("memory", int(done.stderr.split()[-1]) / 1024, "MiB", at_most=256)
    yield Result("memory of stats --by rank", stats_memory(bench), "MiB", at_most=256)


def answer_for_cluster(directory, hosts, seconds, fault):
    """Of one run: whether the planted rank comes first, and what the answer took."""
    culprit = random.Random(SEED).randrange(hosts * 8)
    directory.mkdir()
    events = injection.write_light_cluster(directory, hosts, seconds, fault, culprit)
    files = list(directory.iterdir())
    report = ["prlimit", "--nofile=256", SIDELIGHT, "report", "--hang-after=2s", directory]
    done = run(["/usr/bin/time", "-f", "%e %U %S %M", *report], timeout=1800)
    wall, user, system, kilobytes = map(float, done.stderr.split()[-4:])
    unpacked = run(["/usr/bin/time", "-f", "%U %S", "zstd", "-tq", *files], timeout=1800)
    rate = sum(path.stat().st_size for path in files) / (hosts * 8 * seconds)
    shutil.rmtree(directory)
    first = "error: hang" if fault == "hang" else "warning: straggler"
    return SimpleNamespace(
        found=done.stdout.startswith(f"{first}: rank {culprit} "),
        size=f"{hosts:,} hosts, {events / 1e6:.0f} M events, {rate / 1000:.1f} KB/s a rank",
        wall=wall,
        cpu=user + system,
        cpu_of_zstd=sum(map(float, unpacked.stderr.split()[-2:])),
        cpu_per_event=(user + system) / events * 1e9,
        memory=kilobytes / 1024,
    )


@row
def why_scale(bench):
    """Generated light traces of 30 s, one file for each host, and fewer descriptors than files.

    The straggler is late only from 7.5 s to 12 s, so it is missed if early steps are dropped.
    """
    provision.apt("time", "zstd")
    hosts = bench.size(2048, 160)
    few = answer_for_cluster(bench.directory / "few", hosts // 4, 30, "passing")
    slow = answer_for_cluster(bench.directory / "slow", hosts, 30, "passing")
    hung = answer_for_cluster(bench.directory / "hung", hosts, 30, "hang")
    for what, answer in {"a straggler": slow, "a hang": hung}.items():
        yield Result(f"{what} comes first, of {answer.size}", answer.found, "", at_least=1)
        yield Result(f"{what}: time", answer.wall, "s", at_most=20)
        yield Result(f"{what}: memory", answer.memory, "MiB", at_most=1024)
    yield Result("CPU time", slow.cpu, "s", "zstd -t", slow.cpu_of_zstd)
    peer = f"{hosts // 4} hosts", few.cpu_per_event
    yield Result("CPU time of an event", slow.cpu_per_event, "ns", *peer, at_most=1.25)


@row
def stats_by_rank(bench):
    """Generated traces of 128 hosts with 8 ranks each, of which each launches 200 kernels."""
    steps = bench.size(98, 2)
    for host in range(128):
        synthetic.job(bench.directory / f"{host}.sltrace", host=host, ranks=8, steps=steps)
    what = f"memory for {1024 * steps * 1001 / 1e6:.0f} M events"
    yield Result(what, stats_memory(bench), "MiB", at_most=256)


def stats_memory(bench):
    provision.apt("time")
    stats = [SIDELIGHT, "stats", "--by", "rank", "-o", "/dev/null", bench.directory]
    return int(run(["/usr/bin/time", "-f", "%M", *stats], timeout=1800).stderr.split()[-1]) / 1024
