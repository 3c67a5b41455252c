"""Who is traced: a launched command, --pid, --cgroup and --all. Counts must be exact."""

import contextlib
import signal

import pytest

from support import Capture, Job, Trace, attach, record, sandbox, scripted, sidelight
from support.paths import SIDELIGHT
from support.scripted import command, copies, sizes

# nsenter does not pass signals on, so a shell inside stops the tracer when it is resumed.
STOP_ON_RESUME = ["sh", "-c", '"$@" & read _; kill $!; wait $!', "sh"]


@pytest.fixture
def waiting_job():
    with Job(command("copies=7", "pause=ready", "copies=300", "pause=done")) as job:
        job.expect("ready")
        yield job


def run_to_done(*jobs):
    for job in jobs:
        job.resume()
    for job in jobs:
        job.expect("done")


@pytest.mark.core
@pytest.mark.smoke
def test_launched_command_is_traced_from_its_first_call_with_its_descendants(out):
    trace = record(
        out, command("copies=100", "children=2", "copies=50", "exec", "say=child", "copies=3")
    )
    children = [int(line.split()[1]) for line in trace.stdout.splitlines()]
    (parent,) = {call["pid"] for call in trace.calls()} - set(children)
    assert sizes(trace, pid=parent) == copies(100)
    assert [sizes(trace, pid=child) for child in children] == [copies(50) + copies(3)] * 2
    assert (trace.info["complete"], trace.info["lost"]) == (True, 0)


def test_other_users_of_the_same_library_are_not_recorded(out, waiting_job):
    with Capture(out, "--", *command("pause=ready", "copies=5")) as capture:
        run_to_done(waiting_job)
        capture.resume()
        trace = capture.finish()
    assert sizes(trace) == copies(5)
    assert not trace.events(pid=waiting_job.pid) and not trace.events(pid=capture.pid)


@pytest.mark.core
def test_attach_follows_threads_started_later(out):
    with Job(command("pause=ready", "threads=4", "copies=100", "pause=done")) as job:
        job.expect("ready")
        with attach(out, job) as capture:
            run_to_done(job)
    threads = {call["tid"] for call in capture.trace.calls()}
    assert len(threads) == 4 and job.pid not in threads
    assert [sizes(capture.trace, pid=job.pid, tid=tid) for tid in threads] == [copies(100)] * 4


def test_attach_to_a_launcher_takes_its_ranks_and_their_workers(out):
    steps = ["children=2", "children=2", "pause=ready", "copies=40", "park=done"]
    with Job(command(*steps)) as launcher:
        workers = launcher.pids("ready", 4)
        with attach(out, launcher) as capture:
            launcher.resume(4)
            launcher.expect("done", count=4)
    assert [sizes(capture.trace, pid=pid) for pid in workers] == [copies(40)] * 4
    assert len(capture.trace.events("process", "attach")) == 7


def test_attach_takes_a_list_of_pids_and_no_others(out, waiting_job):
    steps = command("pause=ready", "copies=20", "pause=done")
    with Job(steps) as first, Job(steps) as second:
        first.expect("ready"), second.expect("ready")
        with attach(out, f"{first.pid},{second.pid},{first.pid}") as capture:
            run_to_done(first, second, waiting_job)
    assert sizes(capture.trace, pid=first.pid) == sizes(capture.trace, pid=second.pid) == copies(20)
    assert {p["pid"] for p in capture.trace.info["processes"]} == {first.pid, second.pid}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda n: n.name)
def test_a_signal_ends_an_attached_capture_and_leaves_the_job_running(out, waiting_job, number):
    with attach(out, waiting_job) as capture:
        run_to_done(waiting_job)
        trace = capture.stop(number)
    assert trace.info["complete"] and sizes(trace) == copies(300)
    waiting_job.resume()
    waiting_job.wait()


def test_a_duration_ends_an_attached_capture_and_leaves_the_job_running(out, waiting_job):
    sidelight("record", "-o", out, "-d", "0.2", "--pid", waiting_job.pid)
    assert Trace(out).info["complete"]
    assert Trace(out).process(waiting_job.pid)["exit_code"] is None
    run_to_done(waiting_job)


def test_an_attached_capture_ends_with_its_last_process(out, waiting_job):
    with attach(out, waiting_job) as capture:
        waiting_job.resume(2)
        trace = capture.finish()
    assert sizes(trace) == copies(300)
    assert trace.process(waiting_job.pid)["exit_code"] == 0


@pytest.mark.core
@pytest.mark.smoke
def test_children_forked_after_attach_are_traced_and_the_gap_is_recorded(out):
    with Job(command("pause=ready", "children=2", "prime=forked", "copies=60", "park=done")) as job:
        job.expect("ready")
        with attach(out, job, "-t", "cuda-runtime") as capture:
            job.resume()
            children = job.pids("forked", 2)
            scripted.wait_for_probes(capture, children)
            job.resume(2)
            job.expect("done", count=2)
    for child in children:
        assert sizes(capture.trace, pid=child) == copies(60)
        (gap,) = capture.trace.events("gap", "unprobed", pid=child)
        assert (gap["args"]["reason"], gap["args"]["source"]) == ("fork", "cuda-runtime")
        assert gap["ts"] <= capture.trace.calls(pid=child)[0]["ts"]


def test_a_child_too_brief_to_probe_is_not_missed_silently(out):
    with Job(command("pause=ready", "children=8", "copies=5", "say=child")) as job:
        job.expect("ready")
        with attach(out, job) as capture:
            job.resume()
            capture.finish()
        for child in job.pids("child", 8):
            complete = sizes(capture.trace, pid=child) == copies(5)
            assert complete or capture.trace.events("gap", "unprobed", pid=child)


def test_attach_follows_an_exec(out):
    with Job(command("pause=ready", "copies=9", "exec", "prime=again", "copies=30")) as job:
        job.expect("ready")
        with attach(out, job, "-t", "cuda-runtime") as capture:
            job.resume()
            capture.wait_for(lambda trace: len(trace.calls()) > 9, "calls of the new program")
            job.resume()
            assert sizes(capture.finish()) == copies(9) + copies(30)


def test_eight_tracers_at_once_each_count_exactly(tmp_path, waiting_job):
    with contextlib.ExitStack() as stack:
        paths = [tmp_path / f"{number}.sltrace" for number in range(8)]
        captures = [stack.enter_context(attach(path, waiting_job)) for path in paths]
        run_to_done(waiting_job)
    assert [sizes(capture.trace) for capture in captures] == [copies(300)] * 8


@pytest.mark.core
@pytest.mark.parametrize("version", sandbox.cgroup_versions(), ids="v{}".format)
def test_cgroup_takes_its_members_present_and_future(out, waiting_job, version):
    steps = command("prime=ready", "copies=25", "pause=done")
    with (
        sandbox.cgroup(version) as group,
        sandbox.cgroup(version, group) as below,
        Job([*sandbox.in_cgroup(below), *steps]) as early,
    ):
        early.expect("ready")
        with (
            Capture(out, "-t", "cuda-runtime", "--cgroup", group) as capture,
            Job([*sandbox.in_cgroup(group), *steps]) as late,
        ):
            scripted.wait_for_probes(capture, [early.pid, late.pid])
            run_to_done(early, late, waiting_job)
            trace = capture.stop()
    assert sizes(trace, pid=early.pid) == sizes(trace, pid=late.pid) == copies(25)
    assert not trace.events(pid=waiting_job.pid)


def test_a_job_in_another_pid_namespace_goes_by_the_tracers_pids(out):
    steps = command("children=2", "pause=ready", "copies=30", "park=done")
    with Job(["unshare", "--pid", "--fork", "--mount-proc", *steps]) as container:
        assert sorted(container.pids("ready", 2)) == [2, 3]
        with attach(out, container) as capture:
            container.resume(2)
            container.expect("done", count=2)
        pids = {call["pid"] for call in capture.trace.calls()}
        assert sorted(sandbox.status_of(pid, "NSpid")[-1] for pid in pids) == ["2", "3"]
    assert [sizes(capture.trace, pid=pid, tid=pid) for pid in pids] == [copies(30)] * 2


def test_a_tracer_in_a_pid_namespace_uses_that_namespaces_pids(out):
    with sandbox.Namespace(pids=True) as namespace:
        steps = command("say=ready", "copies=30")
        with Capture(out, "--", *steps, wrapper=namespace.enter) as capture:
            (pid,) = capture.pids("ready")
            assert sizes(capture.finish(), pid=pid, tid=pid) == copies(30)


@pytest.mark.core
def test_all_takes_every_visible_process_but_the_tracer(out, waiting_job):
    steps = command("prime=ready", "copies=25", "pause=done")
    with sandbox.Namespace(pids=True) as namespace, Job([*namespace.enter, *steps]) as early:
        early.expect("ready")
        with (
            Capture(out, "--all", wrapper=[*namespace.enter, *STOP_ON_RESUME]) as capture,
            Job([*namespace.enter, *steps]) as late,
        ):
            pids = early.pids("ready") + late.pids("ready")
            scripted.wait_for_probes(capture, pids)
            run_to_done(early, late, waiting_job)
            capture.resume()
            trace = capture.finish()
    assert [sizes(trace, pid=pid) for pid in pids] == [copies(25)] * 2
    assert len(sizes(trace)) == 50
    assert trace.process(1)["comm"] == "sh"
    assert "sidelight" not in {process["comm"] for process in trace.info["processes"]}


def test_the_perf_event_fallback_counts_exactly(out, waiting_job):
    with attach(out, waiting_job, env={"SIDELIGHT_DISABLE": "multi-uprobe"}) as capture:
        run_to_done(waiting_job)
    assert sizes(capture.trace) == copies(300)
    assert capture.trace.info["captures"][0]["attributes"]["probes"] == "perf-event"


def test_a_target_that_has_become_the_tracer_s_own_child_is_traced(out):
    script = 'sleep 999 >/dev/null 2>&1 & echo job $! && exec "$@" $!'
    with Job(
        ["sh", "-c", script, "sh", SIDELIGHT, "record", "-o", out, "-d", "0.2", "--pid"]
    ) as job:
        [pid] = job.pids("job")
        job.wait()
    assert Trace(out).events("process", "attach", pid=pid)
