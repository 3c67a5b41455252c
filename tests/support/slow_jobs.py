"""Real jobs of tests/workloads/slow, each with what a report must say of it."""

import contextlib
import os
import shlex
from dataclasses import dataclass
from typing import Optional

from . import pytorch, sandbox
from .injection import cpu_cgroup
from .launchers import ISOLATED, layer, mpich, mpirun
from .paths import SIDELIGHT, WORKLOADS
from .process import Job, run
from .tracer import RECORD

SCRIPTS = WORKLOADS / "slow"
LAYERS = {
    "mpi": ["mpi4py"],
    "mpich": ["mpi4py"],
    "accelerate": ["accelerate"],
    "lightning": ["lightning"],
    "trainer": ["accelerate", "transformers"],
    "jax": ["jax"],
}
UNDER_TORCHRUN = ["ddp", "fsdp2", "accelerate", "trainer", "pipeline"]


@dataclass
class SlowJob:
    kind: str  # a framework of train.py, or jax, serve or prepare
    options: str = ""
    ranks: int = 2
    quota: Optional[float] = None  # in CPUs
    neighbours: int = 0  # busy processes outside the job

    def option(self, name):
        values = dict(word[2:].split("=") for word in shlex.split(self.options))
        return values.get(name)

    @property
    def command(self):
        python, options = pytorch.python(), shlex.split(self.options)
        if self.kind in ("jax", "serve", "prepare"):
            name = "train_jax" if self.kind == "jax" else self.kind
            return [python, SCRIPTS / f"{name}.py", *options]
        script = [
            SCRIPTS / "train.py",
            f"--framework={self.kind}",
            f"--ranks={self.ranks}",
            *options,
        ]
        if self.kind in UNDER_TORCHRUN and self.ranks > 1:
            return pytorch.torchrun(*script, ranks=self.ranks)
        if self.kind == "mpich":
            return mpich(python, *script, "--framework=mpi", ranks=self.ranks)
        if self.kind == "mpi":
            return mpirun(python, *script, ranks=self.ranks)
        return [python, *script]

    @property
    def environment(self):
        layers = os.pathsep.join(str(layer(name)) for name in LAYERS.get(self.kind, ()))
        return {**pytorch.ENVIRONMENT, "PYTHONPATH": layers, "HF_HUB_OFFLINE": 1}

    def record(self, out, *options, around=()):
        """Runs it in the directory of `out`, which must be on a disk."""
        with contextlib.ExitStack() as stack:
            prefix = list(around)
            if self.quota:
                group = stack.enter_context(cpu_cgroup(int(self.quota * 100_000), 100_000))
                prefix += sandbox.in_cgroup(group)
            for _ in range(self.neighbours):
                stack.enter_context(Job(["sh", "-c", "while :; do :; done"]))
            tracer = [SIDELIGHT, *RECORD, "-o", out, *options, "--"]
            run(
                [*ISOLATED, *tracer, *prefix, *self.command],
                env=self.environment,
                cwd=out.parent,
                timeout=600,
            )
        return out


@dataclass
class Answer:
    rule: str
    cause: str
    rank: Optional[int] = None
    function: Optional[str] = None  # if not the job's trouble; "" for none

    def mistakes(self, job, report):
        """How a report differs from this as its only warning."""
        warnings = [found for found in report["findings"] if found["severity"] != "info"]
        if len(warnings) != 1:
            return [f"{len(warnings)} warnings"]
        [found] = warnings
        function = job.option("trouble") if self.function is None else self.function
        checks = {
            "rule": found["rule"] == self.rule,
            "cause": found["cause"] == self.cause,
            "rank": found["rank"] == self.rank or (report["ranks"] <= 1 and self.rank is None),
            "where": not function or (found["where"] or "").startswith(f"{function} ("),
            "summary": not function or function in found["summary"],
            "action": found["action"] != "unknown",
        }
        return [what for what, is_right in checks.items() if not is_right]


def lone(kind, options="", **more):
    return SlowJob(kind, options, ranks=1, **more)


# One job of each kind of slowness. The rules were developed on these.
KINDS = {
    "python": (SlowJob("ddp", "--trouble=augment --rank=1"), Answer("straggler", "python", 1)),
    "socket": (
        SlowJob("ddp", "--trouble=post_metrics --rank=0 --amount=40"),
        Answer("straggler", "socket", 0),
    ),
    "spawn": (SlowJob("spawn", "--trouble=augment --rank=1"), Answer("straggler", "python", 1)),
    "mpi": (SlowJob("mpi", "--trouble=augment --rank=1"), Answer("straggler", "python", 1)),
    "mpich": (SlowJob("mpich", "--trouble=augment --rank=1"), Answer("straggler", "python", 1)),
    "loader": (
        SlowJob("ddp", "--trouble=augment --at=item --amount=70"),
        Answer("bottleneck", "dataloader"),
    ),
    "workers": (
        SlowJob("ddp", "--trouble=wait_for_flag --at=item --workers=2 --amount=250 --steps=30"),
        Answer("bottleneck", "dataloader"),
    ),
    "mapped": (
        SlowJob("ddp", "--trouble=look_up_rows --at=item --amount=80"),
        Answer("bottleneck", "page_faults"),
    ),
    "threads": (SlowJob("ddp", "--threads=16 --cpus=2"), Answer("bottleneck", "oversubscribed")),
    "quota": (
        lone("serve", "--threads=8 --steps=150", quota=0.3),
        Answer("bottleneck", "cpu_throttled"),
    ),
    "midway": (
        SlowJob("ddp", "--trouble=summarize --since=40 --steps=80 --amount=60"),
        Answer("slowdown", "python"),
    ),
    "jax": (lone("jax", "--trouble=score_batch --since=30"), Answer("slowdown", "compile")),
    "evaluation": (
        SlowJob("ddp", "--trouble=evaluate --rank=0 --every=15 --steps=80 --amount=600"),
        Answer("stalls", "python", 0),
    ),
    "recompile": (SlowJob("ddp", "--trouble=rescale --steps=25"), Answer("bottleneck", "compile")),
    "startup": (
        SlowJob("ddp", "--trouble=summarize --at=start --amount=6000 --steps=30"),
        Answer("startup", "python"),
    ),
    "leak": (
        SlowJob("ddp", "--trouble=remember --rank=1 --amount=3 --steps=250"),
        Answer("memory_growth", "host_memory", 1, ""),
    ),
    "pipeline": (
        SlowJob("pipeline", "--rank=1 --amount=16 --steps=40"),
        Answer("straggler", "stage", 1),
    ),
    "server": (
        lone("serve", "--style=threads --trouble=augment --every=10 --steps=200 --amount=150"),
        Answer("stalls", "python"),
    ),
}
