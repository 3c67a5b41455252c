"""Where calls cannot be seen, `record` gives the true reason; where they can, it sees them."""

import json
import os
import signal

import pytest

from support import SIDELIGHT, Job, Trace, attach, run, sandbox
from support.monitor import Node
from support.scripted import command, copies, sizes

WRONG = ("user namespace", "needs Linux", "no traced process made", "Absent")


def with_descriptors(limit):
    return ["setpriv", "--bounding-set=-sys_resource", "prlimit", f"--nofile={limit}"]


def fewest_descriptors():
    done = run([*with_descriptors(16), SIDELIGHT, "check", "--json"], status=None)
    [check] = [c for c in json.loads(done.stdout)["checks"] if c["name"] == "descriptors"]
    return int(check["detail"].split()[-1])


@pytest.mark.parametrize("limit", [16, 64, 90])
def test_too_few_descriptors_are_named_before_anything_starts(out, limit):
    tracer = [SIDELIGHT, "record", "-o", out, "--", *command("say=ran")]
    done = run([*with_descriptors(limit), *tracer], status=1)
    assert f"the limit of {limit} open files" in done.stderr and "ulimit -n" in done.stderr
    assert not done.stdout and not [text for text in WRONG if text in done.stderr]


@pytest.mark.parametrize("disabled", ["", "multi-uprobe"])
def test_with_barely_enough_descriptors_calls_are_seen_or_the_limit_is_named(tmp_path, disabled):
    outcomes = set()
    for spare in (5, 10, 15, 20, 30, 200):
        out = tmp_path / f"{spare}.sltrace"
        tracer = [SIDELIGHT, "record", "-o", out, "--", *command("copies=20")]
        limit = with_descriptors(fewest_descriptors() + spare)
        done = run([*limit, *tracer], status=None, env={"SIDELIGHT_DISABLE": disabled})
        whole = done.returncode == 0 and len(Trace(out).calls()) == 40
        assert whole or "open files" in done.stderr, done.stderr
        assert whole or not [text for text in WRONG[:3] if text in done.stderr], done.stderr
        outcomes.add(whole)
    assert True in outcomes


def test_running_out_of_descriptors_later_is_in_the_trace(out):
    with Job(command("pause=ready", "exec", "copies=5", "park=done")) as job:
        job.expect("ready")
        with attach(out, job) as capture:
            run(["prlimit", "--nofile=3:", "--pid", capture.pid])
            job.resume()
            job.expect("done")
    details = [e["detail"] for e in capture.trace.info["coverage"] if e["state"] == "failed"]
    assert details and all("too many open files" in detail for detail in details)
    assert "too many open files" in capture.stderr
    assert "no traced process made" not in capture.stderr


def test_so_is_running_out_of_them_for_a_process_that_has_ended_by_then(out):
    with Job(command("pause=ready", "exec", "copies=5")) as job:
        job.expect("ready")
        with attach(out, job) as capture:
            run(["prlimit", "--nofile=3:", "--pid", capture.pid])
            os.kill(capture.pid, signal.SIGSTOP)
            sandbox.wait_for_state(capture.pid, "T")
            job.resume()
            sandbox.wait_for_state(job.pid, "Z")
            os.kill(capture.pid, signal.SIGCONT)
    failed = [e for e in capture.trace.info["coverage"] if e["state"] == "failed"]
    assert [e for e in failed if job.pid in e["pids"] and "open files" in e["detail"]]


@pytest.mark.parametrize("disabled", [pytest.param("", marks=pytest.mark.core), "multi-uprobe"])
def test_a_process_whose_main_thread_has_exited_is_traced(out, disabled):
    with Job(command("leave", "pause=ready", "copies=50"), env={"RANK": 3}) as job:
        job.expect("ready")
        sandbox.wait_for_state(job.pid, "Z")
        with attach(out, job, env={"SIDELIGHT_DISABLE": disabled}) as capture:
            job.resume()
            trace = capture.finish()
    assert sizes(trace) == copies(50)
    assert trace.process(job.pid)["rank"] == 3 and "leave" in trace.process(job.pid)["command"]


def test_calls_are_seen_after_the_main_thread_exits_under_the_tracer(out):
    with Job(command("pause=ready", "leave", "copies=50", "pause=left", "copies=50")) as job:
        job.expect("ready")
        with attach(out, job) as capture:
            job.resume()
            job.expect("left")
            capture.wait_for(lambda trace: len(sizes(trace)) == 50, "the first calls")
            job.resume()
            trace = capture.finish()
    assert sizes(trace) == copies(50) * 2


def test_a_monitor_finds_a_job_whose_main_thread_has_exited(tmp_path):
    with Node(tmp_path) as node:
        job = node.start(command("leave", "park=ready"))
        sandbox.wait_for_state(job.host_pid, "Z")
        monitor = node.monitor()
        monitor.wait_for(lambda m: m("probed_functions", state="live"), "probes")
