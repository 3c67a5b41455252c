"""Whether `report` names the line in real slow jobs on CPUs, and stays silent in healthy ones.

ONLY takes a regular expression for the names of the runs, and KEEP a directory for their traces.
"""

import os
import re
import shutil
import sys

from bench import Result, row
from support.injection import report
from support.slow_jobs import KINDS, Answer, SlowJob, lone

OTHERS = [
    (
        SlowJob("ddp", "--model=conv --trouble=tokenize --rank=0 --amount=12"),
        Answer("straggler", "python", 0),
    ),
    (
        SlowJob("ddp", "--model=gru --trouble=wait_for_flag --rank=2 --amount=50", 3),
        Answer("straggler", "sleep", 2),
    ),
    (
        SlowJob("fsdp2", "--trouble=clone_config --rank=1 --amount=45"),
        Answer("straggler", "python", 1),
    ),
    (
        SlowJob("lightning", "--trouble=fetch_features --rank=1 --amount=35"),
        Answer("straggler", "socket", 1),
    ),
    (
        SlowJob("trainer", "--trouble=compress --rank=0 --amount=50"),
        Answer("straggler", "python", 0),
    ),
    (
        SlowJob("accelerate", "--model=attention --trouble=query_devices --rank=0 --amount=40"),
        Answer("straggler", "blocked", 0),
    ),
    (
        SlowJob("mpi", "--model=conv --trouble=sync_log --rank=0 --amount=40"),
        Answer("straggler", "io", 0),
    ),
    (
        SlowJob("spawn", "--model=attention --trouble=percentiles --rank=0 --amount=25"),
        Answer("straggler", "python", 0),
    ),
    (
        SlowJob("ddp", "--trouble=augment --at=thread --rank=1 --amount=50 --steps=40"),
        Answer("straggler", "gil", 1),
    ),
    (
        SlowJob("ddp", "--model=conv --trouble=rescale --rank=1 --steps=25"),
        Answer("straggler", "compile", 1),
    ),
    (
        SlowJob("ddp", "--trouble=wait_for_flag --at=item --rank=1 --workers=1 --amount=120"),
        Answer("straggler", "dataloader", 1),
    ),
    (
        SlowJob("ddp", "--model=attention --trouble=spectral_norms --rank=1 --amount=30"),
        Answer("straggler", "python", 1),
    ),
    (SlowJob("pipeline", "--rank=0 --amount=14 --steps=30", 3), Answer("straggler", "stage", 0)),
    (
        lone("torch", "--model=conv --trouble=tokenize --at=collate --amount=25"),
        Answer("bottleneck", "dataloader"),
    ),
    (
        lone("torch", "--trouble=percentiles --at=item --workers=1 --amount=70"),
        Answer("bottleneck", "dataloader"),
    ),
    (
        lone("torch", "--trouble=compress --at=item --workers=4 --cpus=1 --amount=80"),
        Answer("bottleneck", "dataloader"),
    ),
    (
        SlowJob("ddp", "--model=gru --trouble=fetch_features --at=item --workers=2 --amount=200"),
        Answer("bottleneck", "dataloader"),
    ),
    (
        lone("trainer", "--trouble=read_shard --at=item --workers=1 --amount=90"),
        Answer("bottleneck", "dataloader"),
    ),
    (lone("lightning", "--trouble=summarize --amount=20"), Answer("bottleneck", "python")),
    (SlowJob("fsdp2", "--trouble=post_metrics --amount=90"), Answer("bottleneck", "socket")),
    (
        SlowJob("ddp", "--model=attention --trouble=wait_for_flag --amount=30"),
        Answer("bottleneck", "sleep"),
    ),
    (lone("torch", "--trouble=sync_log --amount=40"), Answer("bottleneck", "io")),
    (lone("accelerate", "--trouble=free_memory --amount=1 --steps=30"), Answer("bottleneck", "gc")),
    (
        lone("torch", "--model=gru --trouble=render_plot --amount=40"),
        Answer("bottleneck", "blocked", None, "augment"),
    ),
    (
        lone("torch", "--model=conv --trouble=tokenize --at=thread --amount=40 --steps=30"),
        Answer("bottleneck", "gil"),
    ),
    (lone("torch", "--trouble=save_state --amount=40"), Answer("bottleneck", "checkpoint")),
    (lone("jax", "--trouble=clone_config --amount=35"), Answer("bottleneck", "python")),
    (lone("torch", "--model=conv --threads=12 --cpus=1"), Answer("bottleneck", "oversubscribed")),
    (SlowJob("ddp", "--model=conv --steps=40", quota=0.6), Answer("bottleneck", "cpu_throttled")),
    (
        lone("serve", "--style=coroutines --name=predict --trouble=fetch_features --amount=30"),
        Answer("bottleneck", "socket"),
    ),
    (lone("prepare", "--trouble=tokenize --amount=100"), Answer("bottleneck", "python")),
    (
        lone(
            "torch", "--model=attention --trouble=post_metrics --since=70 --steps=120 --amount=15"
        ),
        Answer("slowdown", "socket"),
    ),
    (
        SlowJob("fsdp2", "--trouble=spectral_norms --since=20 --amount=70"),
        Answer("slowdown", "python"),
    ),
    (
        lone("trainer", "--trouble=read_shard --since=25 --steps=70 --amount=50"),
        Answer("slowdown", "io"),
    ),
    (
        lone("torch", "--model=gru --trouble=augment --amount=0 --growth=0.5 --steps=100"),
        Answer("slowdown", "python"),
    ),
    (
        SlowJob(
            "ddp",
            "--model=conv --trouble=wait_for_flag --at=item --workers=1 "
            "--since=40 --steps=90 --amount=130",
        ),
        Answer("slowdown", "dataloader"),
    ),
    (
        SlowJob("mpi", "--trouble=tokenize --since=30 --until=60 --steps=100 --amount=45"),
        Answer("slowdown", "python"),
    ),
    (
        SlowJob("ddp", "--trouble=save_state --rank=0 --every=10 --amount=500"),
        Answer("stalls", "checkpoint", 0),
    ),
    (
        SlowJob("lightning", "--trouble=query_devices --every=8 --amount=300"),
        Answer("stalls", "blocked"),
    ),
    (
        lone("torch", "--model=conv --trouble=post_metrics --every=25 --steps=160 --amount=200"),
        Answer("stalls", "socket"),
    ),
    (
        SlowJob("accelerate", "--trouble=summarize --rank=1 --every=12 --steps=80 --amount=250"),
        Answer("stalls", "python", 1),
    ),
    (
        lone("serve", "--name=generate --trouble=read_shard --every=7 --steps=140 --amount=80"),
        Answer("stalls", "io"),
    ),
    (
        lone("torch", "--trouble=fetch_features --at=start --amount=8000"),
        Answer("startup", "socket"),
    ),
    (
        SlowJob("spawn", "--trouble=tokenize --at=start --rank=0 --amount=7000 --steps=30"),
        Answer("startup", "python", 0),
    ),
    (
        lone("lightning", "--trouble=remember --amount=1.5 --steps=400"),
        Answer("memory_growth", "host_memory", None, ""),
    ),
    (
        SlowJob("ddp", "--model=conv --trouble=open_shards --rank=0 --amount=2 --steps=250"),
        Answer("memory_growth", "descriptors", 0, ""),
    ),
]

HEALTHY = [
    *(
        SlowJob("ddp", f"--model={model} --steps=100")
        for model in ("dense", "conv", "attention", "gru")
    ),
    *(
        lone("torch", f"--model={model} --steps=200")
        for model in ("dense", "conv", "attention", "gru")
    ),
    lone("torch", "--workers=2 --threads=2 --steps=300"),
    SlowJob("ddp", "--workers=2 --steps=100"),
    SlowJob("ddp", "--model=conv", 4),
    SlowJob("ddp", "--trouble=summarize --every=10 --rank=0 --amount=5 --steps=100"),
    lone("trainer", "--steps=130"),
    lone("trainer", "--model=attention --workers=1 --steps=130"),
    SlowJob("trainer", "--model=conv --steps=130"),
    lone("lightning", "--steps=200"),
    SlowJob("lightning", "--model=attention --steps=100"),
    SlowJob("fsdp2", "--steps=100"),
    SlowJob("fsdp2", "--model=attention --steps=100"),
    SlowJob("accelerate", "--model=gru --steps=100"),
    SlowJob("spawn", "--model=conv --steps=100"),
    SlowJob("mpi", "--steps=100"),
    SlowJob("pipeline", "--steps=60"),
    lone("jax", "--steps=200"),
    lone("serve", "--style=threads --steps=200"),
    lone("serve", "--style=coroutines --model=dense --steps=300"),
    SlowJob("ddp", "--steps=100", neighbours=2),
    SlowJob("fsdp2", "--model=conv", neighbours=4),
    lone("trainer", "--steps=130", neighbours=3),
    lone("serve", "--steps=200", neighbours=3),
]


def chosen(bench, runs):
    names = [name for name in runs if re.search(os.environ.get("ONLY", ""), name)]
    return [(name, runs[name]) for name in names[: bench.size(None, 1)]]


def report_on(bench, name, job):
    directory = bench.directory / name
    directory.mkdir()
    out = job.record(directory / f"{name}.sltrace")
    if "KEEP" in os.environ:
        shutil.copy(out, os.environ["KEEP"])
    found = report(out)
    shutil.rmtree(directory)
    return found


def warnings_of(found):
    return [
        f"{each['rule']}: {each['summary']}"
        for each in found["findings"]
        if each["severity"] != "info"
    ]


def score(bench, cases, at_least):
    right = []
    for name, (job, answer) in chosen(bench, cases):
        found = report_on(bench, name, job)
        mistakes = answer.mistakes(job, found)
        right.append(not mistakes)
        if mistakes:
            print(f"{name}, {job}: {mistakes}", *warnings_of(found), sep="\n  ", file=sys.stderr)
    what = f"one warning, with the right rule, cause, rank and function, of {len(right)} runs"
    return Result(what, 100 * sum(right) / max(len(right), 1), "%", at_least=at_least)


@row
def slow_kinds(bench):
    """One job of each kind of slowness."""
    yield score(bench, KINDS, 100)


@row
def slow_others(bench):
    """Other frameworks, models, troubles and strengths."""
    yield score(bench, {f"other-{i}": case for i, case in enumerate(OTHERS)}, 90)


@row
def slow_healthy(bench):
    """Healthy jobs, with evaluation and checkpoints, and on a busy machine."""
    runs = chosen(bench, {f"healthy-{i}": job for i, job in enumerate(HEALTHY)})
    count = 0
    for name, job in runs:
        warnings = warnings_of(report_on(bench, name, job))
        count += bool(warnings)
        if warnings:
            print(f"{name}, {job}:", *warnings, sep="\n  ", file=sys.stderr)
    yield Result(f"with a warning, of {len(runs)} healthy runs", count, "runs", at_most=0)
