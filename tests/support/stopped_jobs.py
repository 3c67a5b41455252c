"""Real jobs of tests/workloads/stopped that hang, die or fall quiet, and what a report must say."""

import contextlib
import os
import re
import signal
import time
from dataclasses import dataclass
from typing import Optional

from . import provision, pytorch, sandbox
from .injection import report
from .launchers import ISOLATED, layer
from .monitor import Node
from .paths import SIDELIGHT, WORKLOADS
from .process import run
from .tracer import RECORD

SCRIPTS = WORKLOADS / "stopped"
FAILURES = ("hang", "crash", "oom", "collective_mismatch")
SMALL_DISK = "mkdir small && mount -t tmpfs -o size=20m disk small"
ANY_RANK = -1  # where all fail alike
BEFORE_ATTACH = 2  # seconds, in which the other ranks come to their waits


@dataclass
class Traces:
    launched: object
    attached: object = None
    stacks: str = ""


@dataclass
class StoppedJob:
    script: str
    name: str
    ranks: int = 0  # under torchrun, unless 0
    ends: bool = False  # by itself
    setup: str = ":"  # shell, in a mount namespace of its own
    memory: Optional[int] = None
    layers: tuple = ()
    troubled: int = 1  # how many processes announce their trouble

    def command(self, stack):
        words = [SCRIPTS / f"{self.script}.py", self.name]
        prefix = ["sh", "-c", f'{self.setup} && echo root $$ && exec "$@"', "sh"]
        if self.memory:
            prefix += sandbox.in_cgroup(stack.enter_context(sandbox.memory_cgroup(self.memory)))
        if self.ranks:
            return [*prefix, *pytorch.torchrun(*words, ranks=self.ranks)]
        return [*prefix, pytorch.python(), *words]

    def start(self, stack, node, *tracer):
        provision.apt("bindfs")
        layers = os.pathsep.join(str(layer(name)) for name in self.layers)
        inside = ["unshare", "--mount", *ISOLATED, "env", "-C", node.directory]
        inside += [pytorch.python(), SCRIPTS / "job.py"]
        environment = {**pytorch.ENVIRONMENT, "PYTHONPATH": layers}
        return node.start([*inside, *tracer, *self.command(stack)], env=environment)

    def record(self, directory, *options, standstill=0):
        """Launches it. If it does not end, also attaches to it, and then ends it as Slurm would."""
        traces = Traces(directory / "launched.sltrace")
        with contextlib.ExitStack() as stack:
            node = stack.enter_context(Node(directory))
            tracer = [SIDELIGHT, *RECORD, "-o", traces.launched, *options, "--"]
            recorder = self.start(stack, node, *tracer)
            if self.ends:
                recorder.wait(None)
                return traces
            [root] = recorder.pids("root")
            recorder.expect("trouble begins", count=self.troubled)
            end = time.monotonic() + standstill
            time.sleep(max(standstill / 2, BEFORE_ATTACH))
            inside = [*node.namespace.enter, SIDELIGHT]
            traces.attached = directory / "attached.sltrace"
            run([*inside, *RECORD, "-o", traces.attached, "-d", 4, *options, "--pid", root])
            traces.stacks = run([*inside, "stacks", "--pid", root]).stdout
            time.sleep(max(end - time.monotonic(), 0))
            recorder.signal(signal.SIGTERM)
            recorder.wait(None)
        return traces


def failures_in(*arguments):
    return [
        found
        for found in report(*arguments)["findings"]
        if found["rule"] in FAILURES and found["severity"] != "info"
    ]


@dataclass
class Answer:
    rule: str
    rank: Optional[int]
    function: str = ""  # of the line that is named
    says: str = ""  # a pattern for the summary
    cause: str = ".+"
    late: Optional["Answer"] = (
        None  # for an attach, if the root is something that it came too late for
    )

    def mistakes(self, findings, how="launched"):
        """How these failures differ from this as the only one."""
        if how == "attached" and self.late:
            return self.late.mistakes(findings)
        if len(findings) != 1:
            return [f"{len(findings)} findings"]
        [found] = findings
        checks = {
            "rule": re.fullmatch(self.rule, found["rule"]),
            "cause": re.fullmatch(self.cause, found["cause"]),
            "rank": self.rank in (found["rank"], ANY_RANK),
            "where": re.match(rf"({self.function}) \(", found["where"] or "") or not self.function,
            "summary": re.search(self.says, found["summary"]),
        }
        return [what for what, is_right in checks.items() if not is_right]


def _hangs(name, ranks, *answer, rule="hang", late=None, **more):
    return name, (StoppedJob("kinds", name, ranks, **more), Answer(rule, *answer, late=late))


def _dies(name, ranks, *answer, rule="crash", **more):
    return name, (StoppedJob("kinds", name, ranks, True, **more), Answer(rule, *answer))


KEY_ERROR = "look_up", "KeyError: 'label_7'", "exception"

# The rules were developed on these.
KINDS = dict(
    [
        _dies("exception", 2, 1, *KEY_ERROR),
        _dies("recorded", 2, 1, *KEY_ERROR),
        _dies("spawned", 0, 1, *KEY_ERROR),
        _dies("in_worker", 2, 1, *KEY_ERROR),
        _dies("hooked", 2, 1, *KEY_ERROR),
        _dies("terminate", 2, 1, "throw", "std::out_of_range: shard 9 of 8", "exception"),
        _dies(
            "disk_full",
            2,
            0,
            "save_checkpoints",
            r"ENOSPC.*small/step-4\.pt.*tmpfs",
            "disk_full",
            setup=SMALL_DISK,
        ),
        _dies("descriptors", 0, None, "open_shards", "limit of 200.*shards", "descriptors"),
        _dies("mapped_file", 0, None, "read_tokens", r"tokens\.bin", "fault"),
        _dies("dead_mount", 0, None, "read_labels", r"labels\.txt.*fuse", "mount"),
        _dies(
            "copy_on_write",
            0,
            None,
            "",
            "limit of 1.5 GiB.*6 DataLoader workers.*private copies",
            rule="oom",
            memory=1536 << 20,
        ),
        _dies("closed_terminal", 0, None, "", "terminal was closed.*bash", "terminated"),
        _dies(
            "slow_preparation",
            2,
            0,
            "tokenize",
            "still busy.*rank 1 timed out",
            "rank_busy",
            rule="hang",
        ),
        _hangs("fork_held_lock", 2, 1, "decode", "worker.*lock.*forked", "worker_stuck"),
        _hangs("all_on_socket", 2, None, "upload", r"ranks 0-1.*127\.0\.0\.1:\d+", "all_stuck"),
        _hangs("before_rendezvous", 2, 1, "wait_for_dataset", r"dataset\.done", "rendezvous"),
        _hangs(
            "port_per_rank",
            0,
            None,
            "join",
            "trying to connect to.*listens on",
            "rendezvous",
            troubled=2,
        ),
        _hangs(
            "barrier_on_one",
            2,
            0,
            "save_checkpoint",
            "barrier.*all_reduce",
            rule="collective_mismatch",
        ),
        _hangs("spinning", 2, 1, "spin", "spins", "rank_stuck"),
        _hangs("yielding", 0, None, "poll", "sched_yield"),
        _hangs("gil", 0, None, "hold_gil", "waits for the GIL"),
        _hangs("lock_file", 0, None, "lock_cache", r"cache\.lock.*held by python.* \(pid"),
        _hangs("lock_in_training", 0, None, "lock_cache", r"cache\.lock.*held by python"),
        _hangs("pipe", 0, None, "read_frames", r"pipe.*sleep \(pid"),
        _hangs(
            "dead_thread",
            0,
            None,
            "look_up",
            "empty queue.*KeyError: 'label_7'",
            late=Answer("hang", None, "dead_thread", "empty queue.*No other Python thread"),
        ),
        _hangs("hung_mount", 0, None, "read_labels", r"labels\.txt.*fuse"),
    ]
)
