"""Whether every command has the right ranks, roles and jobs under each real launcher."""

import sys
import traceback

from bench import Result, row
from support import pytorch
from support.launchers import SCRIPT, SLURM, Launch, Launched, mpirun, script
from support.monitor import Node

ADDRESS = r"127\.0\.0\.1:\d+"
WRAPPER = ["bash", "-c", '"$@"; exit $?', "bash"]


def torchrun(*words):
    return [*pytorch.torchrun(SCRIPT)[:-1], *words]


def launches(directory):
    python = pytorch.python()
    accelerate = [python, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]
    mpi = {"layers": ["mpi4py"], "rank_from": "OMPI_COMM_WORLD_RANK", "job": r"\d+"}
    spawn = {"main_is_launcher": True}
    return {
        "torchrun": Launch(torchrun(SCRIPT, "variables")),
        "torchrun, Slurm": Launch(torchrun(SCRIPT, "variables"), env=SLURM, job="4242"),
        "torchrun, bash": Launch(torchrun("--no-python", *WRAPPER, *script("variables"))),
        "accelerate": Launch([*accelerate, SCRIPT, "accelerate"], ["accelerate"]),
        "Lightning": Launch(script("lightning"), ["lightning"], job=ADDRESS),
        "spawn": Launch(script("spawn", "--workers=spawn"), job=ADDRESS, **spawn),
        "spawn, Slurm": Launch(script("spawn"), env=SLURM, job="4242", **spawn),
        "fork, Slurm": Launch(script("spawn", "--start=fork"), env=SLURM, job="4242", **spawn),
        "spawn, file": Launch(
            script("spawn", f"--init=file://{directory}/store"), job="file://.*/store", **spawn
        ),
        "setproctitle": Launch(
            script("spawn", "--title"), ["setproctitle"], SLURM, job="4242", **spawn
        ),
        "Ray": Launch(script("ray"), ["ray"], job=ADDRESS),
        "Ray, Slurm": Launch(script("ray"), ["ray"], SLURM, job="4242"),
        "mpirun": Launch(mpirun(*script("mpi")), **mpi),
        "mpirun, bash": Launch(mpirun(*WRAPPER, *script("mpi")), **mpi),
    }


def when_launched(node, launch):
    job = Launched(node, launch)
    job.check_trace(job.record())


def when_hung(node, launch):
    """A monitor that saw it start; then a late attach and `stacks`, which see no call."""
    monitor = node.monitor()
    job = Launched(node, launch)
    pid = job.hang()
    name = job.check_monitor(monitor)
    monitor.stop()
    assert job.check_trace(job.attach(pid)) == name
    job.check_stacks(pid)


def is_right(directory, name, check):
    directory.mkdir()
    try:
        with Node(directory) as node:
            check(node, launches(directory)[name])
    except AssertionError:
        print(f"{name}, {check.__name__}:\n{traceback.format_exc()}", file=sys.stderr)
        return False
    return True


def count_wrong(bench, check):
    names = list(launches(bench.directory))[: bench.size(None, 1)]
    right = [is_right(bench.directory / str(i), name, check) for i, name in enumerate(names)]
    return Result(f"wrong, of {len(right)} launchers", right.count(False), "runs", at_most=0)


@row
def launchers_recorded(bench):
    """Each launcher under `record`."""
    yield count_wrong(bench, when_launched)


@row
def launchers_hung(bench):
    """Each launcher's job under `monitor` and `top`, and once it hangs, `--pid` and `stacks`."""
    yield count_wrong(bench, when_hung)
