"""The fault-injection suite: jobs with a known truth, really run and traced."""

import contextlib
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from . import network, pytorch, sandbox, sim, synthetic
from .paths import SIDELIGHT
from .process import Job, run
from .tracer import RECORD, Capture, attach, sidelight

HANG_AFTER = 0.7
STEPS = 24


class Truth(NamedTuple):
    """What the first finding must be. Its rank is the victim's, unless no rank can be blamed."""

    rule: str
    cause: str
    blames: bool = True
    hangs: bool = False


STAND_IN_FAULTS = {
    "slow": Truth("straggler", "sleep"),
    "rotating": Truth("straggler", "sleep", blames=False),
    "contention": Truth("straggler", "cpu_contention"),
    "throttled": Truth("straggler", "cpu_throttled"),
    "slow_file": Truth("straggler", "io"),
    "page_faults": Truth("straggler", "page_faults"),
    "read_each_loss": Truth("sync_heavy", "synchronisation"),
    "allocate_afresh": Truth("alloc_churn", "churn"),
    "alloc_retry": Truth("alloc_churn", "retries"),
    "bad_pointer": Truth("crash", "fault"),
    "failed_check": Truth("crash", "fault"),
    "exception": Truth("crash", "exit"),
    "illegal_address": Truth("cuda_error", "failed_call"),
    "out_of_memory": Truth("oom", "host_memory"),
    "dead_storage": Truth("hang", "rank_stuck", hangs=True),
    "stuck_in_sync": Truth("hang", "rank_stuck", hangs=True),
    "endless_kernel": Truth("hang", "not_visible", blames=False, hangs=True),
    "wrong_size": Truth("collective_mismatch", "size", hangs=True),
    "wrong_operation": Truth("collective_mismatch", "operation", hangs=True),
    "skipped": Truth("collective_mismatch", "count", hangs=True),
}
STAND_IN_HEALTH = ["nothing", "checkpoint", "compile", "pipeline"]

TORCH_FAULTS = {
    "gc": Truth("straggler", "gc"),
    "dataloader": Truth("straggler", "dataloader"),
    "segfault": Truth("crash", "fault"),
    "exception": Truth("crash", "exit"),
    "hang": Truth("hang", "rank_stuck", hangs=True),
}


def report(*arguments):
    return json.loads(sidelight("report", "--json", *arguments).stdout)


def problems(*arguments):
    return [found for found in report(*arguments)["findings"] if found["severity"] != "info"]


def verdict(findings):
    return findings and (findings[0]["rule"], findings[0]["cause"], findings[0]["rank"])


def expected(truth, victim):
    return truth.rule, truth.cause, victim if truth.blames else None


@contextlib.contextmanager
def cpu_cgroup(quota_us, period_us):
    """A cgroup that comes before other work, and has at most that much CPU time; -1 is no limit."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    old = [m[1] for m in mounts if m[2] == "cgroup" and "cpu" in m[3].split(",")]
    if old:
        lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
        [own] = [path for _, controllers, path in lines if "cpu" in controllers.split(",")]
        parent = Path(old[0] + own)
        settings = {
            "cpu.cfs_period_us": period_us,
            "cpu.cfs_quota_us": quota_us,
            "cpu.shares": 90_000,
        }
    else:
        parent = Path(next(m[1] for m in mounts if m[2] == "cgroup2"))
        settings = {
            "cpu.max": f"{quota_us if quota_us > 0 else 'max'} {period_us}",
            "cpu.weight": 10_000,
        }
    with sandbox.cgroup(1 if old else 2, parent) as directory:
        for name, value in settings.items():
            (directory / name).write_text(str(value))
        yield directory


@contextlib.contextmanager
def _priority(shielded):
    """A prefix for the tracer and its job. A loaded machine is a second, real fault."""
    if not shielded:
        yield []
        return
    with cpu_cgroup(-1, 100_000) as directory:
        yield sandbox.in_cgroup(directory)


def _surroundings(fault, strength):
    if fault == "throttled":
        return cpu_cgroup(2800 - 90 * strength, 20_000)
    if fault == "out_of_memory":
        return sandbox.memory_cgroup((16 + strength) << 20)
    return contextlib.nullcontext()


def stand_in_job(directory, fault, victim, strength=10, ranks=3):
    program = sim.program("faulty_job.c", libraries=[network.nccl()])
    return [program, ranks, STEPS, fault, victim, strength, directory]


def await_hang(capture, seconds):
    """Waits until the file holds that much more time; a hang is made of nothing else."""

    def length(trace):
        return report(trace.path)["end_ns"] / 1e9

    start = capture.wait_for(length, "any time")
    capture.wait_for(lambda trace: length(trace) > start + seconds, "the hang")


def _record(out, command, prefix, env):
    run([*prefix, SIDELIGHT, *RECORD, "-o", out, "--", *command], env=env, status=None)


def _record_hang(out, command, prefix, stuck, seconds, env=None):
    with Capture(out, "--", *command, wrapper=prefix, env=env) as capture:
        capture.expect("stuck", count=stuck)
        await_hang(capture, seconds)
        # As a scheduler ends a job that has run out of time.
        os.killpg(capture.pid, signal.SIGTERM)
        return capture.finish(None)


def run_stand_in(out, fault, victim, strength=10, ranks=3, shielded=True):
    """Records one run, with its scratch files beside `out`, and returns its problems."""
    command = stand_in_job(out.parent, fault, victim, strength, ranks)
    with _priority(shielded) as prefix, _surroundings(fault, strength) as cgroup:
        if fault in STAND_IN_FAULTS and STAND_IN_FAULTS[fault].hangs:
            _record_hang(out, command, prefix, ranks, HANG_AFTER + 0.4)
            return problems("--hang-after", HANG_AFTER, out)
        _record(out, command, prefix, {"VICTIM_CGROUP": cgroup})
    return problems(out)


def attach_to_hung_stand_in(out, fault, victim, ranks=3):
    with Job(stand_in_job(out.parent, fault, victim, ranks=ranks)) as job:
        job.expect("stuck", count=ranks)
        with attach(out, job) as capture:
            await_hang(capture, HANG_AFTER + 0.4)
    return problems("--hang-after", HANG_AFTER, out)


def run_torch(out, fault, victim, strength=20, shielded=True):
    """The same for two ranks of real PyTorch on gloo."""
    command = pytorch.torchrun("faulty_train.py", fault, victim, strength, out.parent)
    with _priority(shielded) as prefix:
        if fault in TORCH_FAULTS and TORCH_FAULTS[fault].hangs:
            _record_hang(out, command, prefix, 1, 2.5, pytorch.ENVIRONMENT)
            return problems("--hang-after", 2, out)
        _record(out, command, prefix, pytorch.ENVIRONMENT)
    return problems(out)


def _write_hosts(directory, source, hosts, *arguments):
    """Runs a generator once for each host. Returns how many events the traces hold."""
    program = synthetic.tool(source)

    def write(host):
        command = [str(word) for word in (program, host, *arguments)]
        with open(directory / f"node{host:03}.sltrace", "wb") as file:
            done = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, check=True)
        return int(done.stderr)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return sum(pool.map(write, hosts))


def write_cluster(directory, hosts, steps, launches, straggler, leave_out=()):
    """The traces of synthetic_cluster.c, one for each host. Returns how many events they hold."""
    present = set(range(hosts)) - set(leave_out)
    return _write_hosts(
        directory, "synthetic_cluster.c", present, hosts, steps, launches, straggler
    )


def write_light_cluster(directory, hosts, seconds, fault, rank):
    """The same for synthetic_light.c."""
    return _write_hosts(directory, "synthetic_light.c", range(hosts), hosts, seconds, fault, rank)


def prefetch():
    """Builds on the host what the guests run."""
    stand_in_job("", "nothing", 0)
