"""Real jobs that hang or die, one of each kind, from the capture to the root that is named."""

import contextlib

import pytest

from support import sidelight
from support.monitor import Node
from support.stopped_jobs import KINDS, StoppedJob, failures_in

pytestmark = pytest.mark.full
SOON = "--hang-after=3s"


def judged(directory, kind):
    """Demands the right answer of the launch, and of a late attach if there was one."""
    job, answer = KINDS[kind]
    traces = job.record(directory)
    for how in ("attached", "launched"):
        if path := getattr(traces, how):
            found = failures_in(SOON, path)
            assert not answer.mistakes(found, how), sidelight("report", SOON, path).stdout
    return found[0], traces


def test_an_exception_in_a_worker_is_named_where_it_was_first_raised(tmp_path):
    finding, _ = judged(tmp_path, "in_worker")
    assert finding["evidence"]["raised_again_at"].startswith("train (")
    assert finding["evidence"]["consequences"][0].startswith("rank 0 ")


def test_a_full_disk_is_named_with_its_file_and_its_size(tmp_path):
    evidence = judged(tmp_path, "disk_full")[0]["evidence"]
    assert (evidence["mount"], evidence["limit_bytes"]) == (f"{tmp_path}/small", 20 << 20)


@pytest.mark.parametrize("kind", ["descriptors", "mapped_file", "dead_mount", "closed_terminal"])
def test_a_death_is_tied_to_its_resource_or_its_first_sender(tmp_path, kind):
    judged(tmp_path, kind)


def test_a_time_out_is_judged_by_the_state_in_which_progress_stopped(tmp_path):
    finding, _ = judged(tmp_path, "slow_preparation")
    assert finding["severity"] == "error" and finding["evidence"]["consequences"]


def test_a_chain_leads_from_a_rank_to_the_lock_in_its_worker_and_stacks_begins_with_it(tmp_path):
    finding, traces = judged(tmp_path, "fork_held_lock")
    assert [line.split()[:2] for line in finding["evidence"]["chain"]] == [
        ["rank", "0:"],
        ["rank", "1"],
        ["its", "worker"],
    ]
    lines = traces.stacks.splitlines()
    assert lines[1].startswith("  rank 1 at ") and lines[1].endswith("<-- the others wait")
    assert " at decode (kinds.py:" in lines[2] and lines[2].endswith("waits for a lock")
    assert '"pt_gloo_runloop"' not in traces.stacks and "pt_gloo_runloop" in traces.stacks


@pytest.mark.parametrize("kind", ["port_per_rank", "barrier_on_one", "spinning", "dead_thread"])
def test_a_late_attach_gives_the_answer_of_a_launch(tmp_path, kind):
    judged(tmp_path, kind)


@pytest.mark.parametrize("name", ["socket_server", "download"])
def test_a_job_that_waits_for_requests_or_works_is_not_hung(tmp_path, name):
    traces = StoppedJob("quiet", name).record(tmp_path)
    assert not failures_in(SOON, traces.attached)
    assert [found["cause"] for found in failures_in(SOON, traces.launched)] in ([], ["terminated"])
    assert "snapshot" in sidelight("export", "-t", "jsonl", traces.launched).stdout


def test_the_monitor_keeps_an_incident_for_a_lock_file_and_for_an_exception(tmp_path):
    with contextlib.ExitStack() as stack:
        node = stack.enter_context(Node(tmp_path))
        monitor = node.monitor(SOON, "--incident-interval=1s")
        for count, kind in enumerate(["lock_in_training", "exception"], 1):
            job, answer = KINDS[kind]
            job.start(stack, node)
            findings = monitor.incidents(count)[-1][1]
            own = [found for found in findings if found["rule"] == answer.rule]
            assert not answer.mistakes([found for found in own if found["severity"] == "error"])
            (tmp_path / "outside.sock").unlink()


@pytest.mark.parametrize("kind", ["terminate", "disk_full", "dead_mount"])
def test_a_light_trace_names_the_same_cause_of_death(tmp_path, kind):
    job, answer = KINDS[kind]
    launched = job.record(tmp_path, "--light").launched
    assert not answer.mistakes(failures_in(launched)), sidelight("report", launched).stdout
