"""What `why` tells an ordinary user, in a PID namespace that holds only the test's job."""

import contextlib
import json
import shutil
from pathlib import Path

import pytest

from support import SIDELIGHT, Job, build, pytorch, run, sandbox, wait_until
from support.interpreters import DEBIAN, OUTLYING, SHARED, STATIC, interpreters
from support.paths import WORKLOADS

PYTHON = "/usr/bin/python3"


class Machine:
    """Its launcher is the second of two, so that four ranks are numbered 4 to 7."""

    def __init__(self, stack, directory):
        self._stack = stack
        self._enter = stack.enter_context(sandbox.Namespace(pids=True)).enter
        self._binary = shutil.copy(SIDELIGHT, directory)
        self.script = Path(shutil.copy(WORKLOADS / "idle_ranks.py", directory))
        self._launcher = directory / "torchrun"
        self._launcher.symlink_to(self.script)
        self.job = None

    def start(self, command, uid=sandbox.NOBODY, env=None):
        line = [*self._enter, *sandbox.as_user(uid), *command]
        self.job = self._stack.enter_context(Job(line, env=env))

    def launch(self, *activities, python=PYTHON, **options):
        """Returns each rank's pid, once those that block have done so."""
        self.start([python, self._launcher, *activities], **options)
        ranks = dict(enumerate(activities, len(activities)))
        pids = {rank: self.job.pids(f"rank{rank}")[0] for rank in ranks}
        for rank, activity in ranks.items():
            self.wait_for_state(pids[rank], "R" if activity == "spin" else "S")
        return pids

    def wait_for_state(self, pid, state):
        line = [*self._enter, "cat", f"/proc/{pid}/status"]
        wait_until(lambda: f"State:\t{state}" in run(line).stdout, f"state {state} of {pid}")

    def kill(self, name, pid, state):
        run([*self._enter, "sh", "-c", f"kill -{name} {pid}"])
        self.wait_for_state(pid, state)

    def why(self, *options, prefix=()):
        return run(
            [*self._enter, *prefix, *sandbox.as_user(), self._binary, "why", *options]
        ).stdout

    def answer(self, **options):
        """The whole object, and the ranks of its one job by their numbers."""
        answer = json.loads(self.why("--json", **options))
        (job,) = answer["unprivileged"]["jobs"]
        return answer, {rank["rank"]: rank for rank in job["ranks"]}

    def line_of(self, function, code):
        lines = self.script.read_text().splitlines()
        start = lines.index(f"def {function}():")
        number = next(n for n, line in enumerate(lines[start:], start + 1) if code in line)
        return f"{function} ({self.script}:{number})"


@pytest.fixture
def machine(public_dir):
    with contextlib.ExitStack() as stack:
        yield Machine(stack, public_dir)


def blamed(answer):
    return [(found["severity"], found["cause"], found["rank"]) for found in answer["findings"]]


def test_each_rank_has_its_call_and_its_line_and_the_one_that_differs_is_named(machine):
    pids = machine.launch("read_pipe", "read_pipe", "spin", "read_pipe")
    answer, ranks = machine.answer()
    assert {number: rank["pid"] for number, rank in ranks.items()} == pids
    place = ranks[4]["places"][0]
    assert (place["state"], place["call"]) == ("blocked", "read")
    assert place["path"].startswith("pipe:[")
    assert place["where"] == machine.line_of("read_pipe", "os.read")
    assert ranks[6]["state"] == "running" and ranks[6]["places"][0]["where"].startswith("spin (")
    assert ranks[6]["cpu"] > ranks[4]["cpu"] == 0
    assert (answer["verdict"], blamed(answer)) == ("cannot_judge", [("info", "elsewhere", 6)])

    text = machine.why()
    assert text.startswith("info: differs: rank 6 is elsewhere than most ranks")
    assert f"] at {place['where']}\n" in text and "'sudo sidelight why' would add:\n" in text


def test_ranks_that_are_alike_are_not_called_healthy(machine):
    machine.launch("sleep", "sleep", "sleep")
    answer, _ = machine.answer()
    assert (answer["verdict"], blamed(answer)) == ("cannot_judge", [])
    assert "sudo" in answer["not_judged"][0]["advice"]
    assert machine.why().startswith("cannot judge: ")


def test_a_stopped_rank_is_a_problem_and_stays_stopped(machine):
    pid = machine.launch("sleep", "sleep", "sleep")[4]
    machine.kill("STOP", pid, "T")
    answer, ranks = machine.answer()
    assert (answer["verdict"], blamed(answer)) == ("problem", [("error", "rank_stuck", 4)])
    assert answer["findings"][0]["where"] == machine.line_of("sleep", "time.sleep")
    assert f"kill -CONT {pid}" in answer["findings"][0]["advice"]
    assert ranks[4]["state"] == machine.answer()[1][4]["state"] == "stopped"


def test_a_dead_rank_is_named_with_its_signal_and_once_collected_by_its_absence(machine):
    pid = machine.launch("sleep", "sleep", "sleep")[3]
    machine.kill("KILL", pid, "Z")
    wait_until(lambda: blamed(machine.answer()[0]) == [("error", "killed", 3)], machine.why)
    assert "rank 3 was killed by SIGKILL" in machine.why()
    machine.job.resume()
    machine.job.expect("collected")
    answer, ranks = machine.answer()
    assert (blamed(answer), list(ranks)) == ([("info", "rank_gone", 3)], [4, 5])


def test_where_memory_may_not_be_read_the_calls_still_tell_ranks_apart(machine):
    machine.launch("read_pipe", "sleep", "read_pipe")
    refusing = [build.program("system.c"), "without-memory-reads", "/usr/bin/env"]
    answer, ranks = machine.answer(prefix=refusing)
    assert blamed(answer) == [("info", "elsewhere", 4)]
    assert (ranks[3]["places"][0]["call"], ranks[3]["places"][0]["where"]) == ("read", None)
    assert ranks[3]["waiting"] is None
    assert any("Python lines" in line for line in answer["unprivileged"]["root_would_add"])


def test_the_job_of_another_user_is_left_to_root(machine):
    machine.launch("sleep", "sleep", uid=sandbox.NOBODY - 1)
    text = machine.why()
    assert text.startswith("No training or serving job of this user was found.")
    # The namespace's first process, the launcher and its two ranks.
    assert "any job among the 4 processes that this user may not look at" in text


def test_a_file_name_cannot_drive_the_terminal(machine):
    machine.script = machine.script.rename(machine.script.with_name("a\x1b[2Jb.py"))
    machine.start([PYTHON, machine.script, "--rank", "sleep"], env={"RANK": 0, "WORLD_SIZE": 2})
    machine.job.pids("rank0")
    text = machine.why()
    assert "\x1b" not in text and "a\\x1b[2Jb.py:" in text


@interpreters(DEBIAN, *STATIC, SHARED[-1], *OUTLYING)
def test_the_line_is_the_main_threads_in_each_python(machine, python):
    machine.launch("sleep", "spin", python=python[0], env=python[1])
    _, ranks = machine.answer()
    assert ranks[2]["places"][0]["where"] == machine.line_of("sleep", "time.sleep")
    assert ranks[3]["places"][0]["where"].startswith("spin (")


@pytest.mark.full
def test_the_rank_that_the_others_wait_for_is_named_under_torchrun(machine):
    command = [*pytorch.torchrun("idle_ranks.py", ranks=3)[:-1], machine.script, "--rank", "gloo"]
    machine.start(command, env=pytorch.ENVIRONMENT)
    for rank in range(3):
        machine.job.pids(f"rank{rank}")
    answer, ranks = machine.answer()
    assert blamed(answer) == [("info", "awaited", 1)]
    assert answer["findings"][0]["where"] == machine.line_of("sleep", "time.sleep")
    assert answer["findings"][0]["evidence"]["waiting"] == "ranks 0,2"
    assert ranks[0]["places"][0]["where"] == machine.line_of("gloo", "dist.barrier")
