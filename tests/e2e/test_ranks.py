"""Ranks that no variable names. `scripts/bench launchers` runs every launcher in the same ways."""

import json

import pytest

from support import Job, attach, pytorch, sidelight, stacks
from support.launchers import SLURM, Launch, Launched, layer, script
from support.monitor import Node

pytestmark = pytest.mark.full


@pytest.fixture
def node(tmp_path):
    with Node(tmp_path) as node:
        yield node


def test_a_straggler_is_named_among_spawned_ranks_that_all_inherit_slurm_s_rank_0(node):
    job = Launched(node, Launch(script("spawn"), env=SLURM, job="4242", main_is_launcher=True))
    trace = job.record("--steps=30", "--delay=700000")
    job.check_trace(trace)
    findings = json.loads(sidelight("report", "--json", trace.path, status=None).stdout)["findings"]
    assert [f["rank"] for f in findings if f["rule"] == "straggler"] == [1]

    # Each rank's barrier is in a group of its own, which has the same number as the other's.
    members = {}
    for event in trace.events("range", category="collective"):
        place = (event["rank"], event["args"]["comm_rank"], event["args"]["comm_size"])
        members.setdefault(event["args"]["comm"], set()).add(place)
    assert sorted(map(sorted, members.values())) == [
        [(0, 0, 1)],
        [(0, 0, 2), (1, 1, 2)],
        [(1, 0, 1)],
    ]


def test_every_command_finds_the_ranks_of_a_hung_job_that_has_set_its_title(node):
    variables = {**SLURM, "POD_NAME": "trainer-0"}
    launch = Launch(script("spawn", "--title", "--start=fork"), ["setproctitle"], variables, "4242")
    job = Launched(node, launch)
    pid = job.hang()
    [rank] = job.pids("rank1")
    assert b"SLURM" not in node.namespace.path(f"/proc/{rank}/environ").read_bytes()

    trace = job.attach(pid)
    job.check_trace(trace)
    assert not trace.events("range", category="collective")
    assert trace.process(rank)["attributes"]["POD_NAME"] == "trainer-0"
    job.check_stacks(pid)
    monitor = node.monitor()
    assert job.check_monitor(monitor) == "4242"
    assert monitor.metrics().find("probed_functions", rank=1, pod="trainer-0")


SETS_VARIABLES = """
import os, setproctitle
print("ready", os.getpid(), flush=True)
input()
setproctitle.setproctitle("renamed")
os.environ.update(RANK="3", WORLD_SIZE="8", SLURM_JOB_ID="77", HF_TOKEN="not to be kept")
input()
"""


def test_variables_that_are_set_while_a_process_runs_are_seen(out):
    env = {"PYTHONPATH": layer("setproctitle")}
    with Job([pytorch.debian_python(), "-c", SETS_VARIABLES], env=env) as job:
        job.expect("ready")
        with attach(out, job) as capture:
            job.resume()
            capture.wait_for(lambda trace: trace.events("process", "identity", rank=3), "the rank")
        assert stacks.main_thread(job.pid)["rank"] == 3
    process = capture.trace.process(job.pid)
    assert [process[key] for key in ("role", "world_size", "job")] == ["rank", 8, "77"]
    assert process["attributes"]["rank_from"] == "RANK"
    assert "HF_TOKEN" not in process["attributes"]
