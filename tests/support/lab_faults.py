"""Faults with a known answer in the lab's PyTorch job, really run and traced."""

from dataclasses import dataclass

from . import lab
from .injection import Truth, await_hang, report
from .paths import SIDELIGHT
from .process import run
from .tracer import RECORD, attach

HANG_AFTER = 2
TIMEOUT = 4
FAULTS = {
    "slow-gpu": Truth("straggler", "slow_gpu"),
    "late-host": Truth("straggler", "sleep"),
    "gc": Truth("straggler", "gc"),
    "oom-retry": Truth("alloc_churn", "retries"),
    "oom": Truth("cuda_error", "out_of_memory"),
    "illegal-address": Truth("cuda_error", "failed_call"),
    "ecc": Truth("cuda_error", "failed_call"),
    "stuck-kernel": Truth("hang", "gpu_stuck", hangs=True),
    "stuck-collective": Truth("hang", "all_stuck", blames=False, hangs=True),
    "stuck-host": Truth("hang", "rank_stuck", hangs=True),
    "skip": Truth("collective_mismatch", "size", hangs=True),
}


@dataclass(frozen=True)
class Case:
    fault: str = "none"
    victim: int = 1
    options: tuple = ()
    ranks: int = 3
    release: str = "2.16"
    # A hang is traced from the job's "start", from the "middle" of its training, only once it
    # has begun ("late"), or from the start until the watchdog has ended it ("timeout").
    seen: str = "start"

    @property
    def arguments(self):
        timeout = [f"--timeout={TIMEOUT}"] if self.seen == "timeout" else []
        fault = [
            f"--fault={self.fault}",
            f"--victim={self.victim}",
            f"--at={30 if self.seen == 'middle' else 8}",
        ]
        return [*fault, *timeout, *self.options]

    @property
    def variables(self):
        """ProcessGroupNCCL asks when a collective starts only if it is told to."""
        timing = {"TORCH_NCCL_ENABLE_TIMING": "1"} if self.release == "2.11" else {}
        return {**timing, "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "200"}


def _record_hang(out, case):
    where = {"ranks": case.ranks, "release": case.release, "env": case.variables}
    gate = out.with_suffix(".attached")  # or a slow attach would come after the fault
    held = [f"--gate={gate}"] if case.seen == "middle" else []
    with lab.running(*case.arguments, *held, **where) as job:
        if case.seen != "start":
            job.expect("planted" if case.seen == "late" else "training")
        with attach(out, job) as capture:
            gate.touch()
            job.expect("planted")
            await_hang(capture, HANG_AFTER + 1.5)
    return report("--hang-after", HANG_AFTER, out)


def diagnose(out, case):
    """Records one run, and returns the report."""
    if case.fault in FAULTS and FAULTS[case.fault].hangs and case.seen != "timeout":
        return _record_hang(out, case)
    command = lab.command(*case.arguments, ranks=case.ranks, release=case.release)
    env = {**lab.environment(case.release), **case.variables}
    run([SIDELIGHT, *RECORD, "-o", out, "--", *command], env=env, status=None)
    return report(out)
