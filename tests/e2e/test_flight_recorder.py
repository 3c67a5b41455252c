"""The monitor's directory: the cap, incidents, snapshots, restarts and a full disk."""

import os
import signal
from pathlib import Path

import pytest

from support import SIDELIGHT, Trace, run, sandbox, scripted, sidelight, wait_until
from support.monitor import WITH_SMI, Node, all_do

MIB = 1 << 20


@pytest.fixture
def node(tmp_path):
    with Node(tmp_path) as node:
        yield node


def functions(event):
    return [frame["function"] for frame in event["stack"]]


def test_a_crash_is_kept_with_its_stack_and_a_report(node):
    monitor = node.monitor()
    healthy, doomed = node.job(monitor), node.job(monitor, 2)
    healthy[0].finish()
    doomed[1].do("copies 40")
    doomed[1].send("crash\n")

    [(trace, findings, text)] = monitor.incidents()
    assert trace.path.name.endswith("-crash.sltrace") and trace.info["complete"]
    assert scripted.sizes(trace, rank=1) == scripted.copies(40)
    [death] = trace.events("process", "exit", pid=doomed[1].node_pid)
    assert death["args"]["signal"] == signal.SIGSEGV and "planted_crash" in functions(death)
    looks = trace.events("sample", "snapshot", pid=doomed[0].node_pid)
    assert "request" in [look["args"]["reason"] for look in looks if look["ts"] > death["ts"]]
    assert [(finding["rule"], finding["rank"]) for finding in findings] == [("crash", 1)]
    assert "SIGSEGV" in text
    assert monitor.metrics()("findings", rule="crash", job_id=doomed[1].job, rank=1) == 1
    assert trace.path.stat().st_mode & 0o777 == 0o600
    assert monitor.directory.stat().st_mode & 0o777 == 0o700


def test_an_oom_kill_is_kept(tmp_path):
    with sandbox.memory_cgroup(64 * MIB) as cgroup, Node(tmp_path) as node:
        monitor = node.monitor()
        [rank] = node.job(monitor, wrapper=sandbox.in_cgroup(cgroup))
        rank.send("swell\n")
        [(trace, findings, _)] = monitor.incidents()
    assert findings[0]["rule"] == "oom" and trace.events("process", "oom_kill")


def test_a_hang_is_kept_once_with_every_rank_s_stack(node):
    monitor = node.monitor(
        "--hang-after", "2s", "--incident-interval", "1s", "--step-range", "step"
    )
    ranks = node.job(monitor, 2)
    all_do(ranks, "steps 10")
    ranks[0].send("steps 1\n")

    [(trace, findings, _)] = monitor.incidents()
    assert (findings[0]["rule"], findings[0]["rank"]) == ("hang", 1)
    assert trace.calls("cudaDeviceSynchronize", rank=0, open=True)
    for rank in ranks:
        assert "main" in functions(trace.events("sample", "snapshot", tid=rank.node_pid)[-1])
    metrics = monitor.wait_for(lambda m: m("longest_open_call_seconds") > 6, "the hang to go on")
    assert metrics("incidents_total") == metrics("findings", rule="hang") == 1
    ranks[1].do("steps 1")
    monitor.wait_for(lambda m: not m("findings", rule="hang"), "the finding to end")


def test_a_hang_that_begins_while_its_probes_are_paused_is_found(node):
    monitor = node.monitor("--hang-after", "2s")
    [rank] = node.job(monitor)
    rank.do("copies 1")
    rank.do("syncs 100000")
    monitor.wait_for(lambda m: m("probed_functions", state="paused"), "a pause")
    rank.send("hang\n")

    [(trace, findings, text)] = monitor.incidents()
    assert findings[0]["rule"] == "hang" and "in cudaDeviceSynchronize" in text
    assert not trace.calls("cudaDeviceSynchronize", open=True)
    assert "resume" in {event["args"]["reason"] for event in trace.events("sample", "snapshot")}


@pytest.mark.vm
def test_an_xid_is_kept_though_no_job_runs(node):
    monitor = node.monitor("-t", "gpu", env=WITH_SMI)
    Path("/dev/kmsg").write_text("NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus\n")
    [(trace, findings, _)] = monitor.incidents()
    assert findings[0]["rule"] == "gpu_fault" and trace.events("counter", "xid")
    assert monitor.metrics()("gpu_xid_errors_total") == 1


@pytest.mark.vm
def test_a_job_s_own_xid_is_kept_and_is_no_gpu_fault(node):
    monitor = node.monitor(env=WITH_SMI)
    [rank] = node.job(monitor)
    line = f"NVRM: Xid (PCI:0000:3b:00): 31, pid={rank.node_pid}, name=python, MMU Fault\n"
    Path("/dev/kmsg").write_text(line)
    [(trace, findings, _)] = monitor.incidents()
    assert (findings[0]["rule"], findings[0]["cause"]) == ("cuda_error", "application_xid")
    assert trace.path.name.endswith("-cuda_error.sltrace")
    metrics = monitor.metrics()
    assert metrics("findings", cause="application_xid", job_id=rank.job) == 1
    assert not metrics.find("findings", rule="gpu_fault", severity="error")


def test_incidents_are_rate_limited_and_none_is_forgotten(node):
    monitor = node.monitor("--incident-interval", "1h")
    first, *later = [node.job(monitor)[0] for _ in range(4)]
    first.send("crash\n")
    monitor.incidents()
    for rank in later:
        rank.send("crash\n")
    metrics = monitor.wait_for(lambda m: m("incident_triggers_total") == 4, "four crashes")
    assert metrics("incidents_total") == 1

    monitor.stop()
    kept = sorted(monitor.directory.glob("incidents/*.sltrace"))
    assert len(kept) == 2
    deaths = {event["pid"] for event in Trace(kept[1]).events("process", "exit")}
    assert deaths >= {rank.node_pid for rank in later}


def test_the_cap_is_hard_and_incidents_count_towards_it(node):
    """The file system is exactly as large as the cap, so a byte too many would be refused."""
    disk = node.directory / "disk"
    disk.mkdir()
    node.namespace.mount("-t", "tmpfs", "-o", "size=1M", "tmpfs", disk)
    options = [
        "--max-disk",
        "1M",
        "--incident-interval",
        "1s",
        "--budget",
        "0",
        "-t",
        "cuda,nccl,nvtx",
    ]
    monitor = node.monitor(*options, directory=disk)
    monitor.directory = node.namespace.path(disk)
    [busy] = node.job(monitor)

    def write(more):
        goal = monitor.metrics()("disk_written_bytes_total") + more
        while (written := monitor.metrics()("disk_written_bytes_total")) < goal:
            busy.do("copies 20000")
            monitor.wait_for(lambda m, was=written: m("disk_written_bytes_total") > was, "a flush")

    for count in (1, 2, 3, 4):
        write(MIB * 3 // 8)
        node.job(monitor)[0].send("crash\n")
        kept = monitor.incidents(count)
        assert all(trace.info["complete"] for trace, _, _ in kept)
    files = list(monitor.directory.glob("incidents/*"))
    assert len(files) == 3 * len(kept) and sum(path.stat().st_size for path in files) <= MIB / 2
    assert len(kept) < 4
    metrics = monitor.metrics()
    assert MIB / 2 < metrics("disk_used_bytes") <= MIB < metrics("disk_written_bytes_total")
    assert metrics("unrecorded_events_total") == 0 and "warning" not in monitor.stderr

    monitor.stop()
    segments = sorted(monitor.directory.glob("segment-*.sltrace"))
    assert len(segments) > 2 and not segments[0].name.startswith("segment-0000000000")
    for segment in segments:
        assert busy.node_pid in {process["pid"] for process in Trace(segment).info["processes"]}


def test_a_snapshot_is_an_ordinary_trace_of_the_last_moments(node, out):
    monitor = node.monitor()
    [rank] = node.job(monitor)
    rank.do("copies 30")
    trace = monitor.snapshot(out)
    assert trace.info["complete"] and scripted.sizes(trace) == scripted.copies(30)
    assert sidelight("stats", out).stdout
    asked = trace.events("sample", "snapshot", tid=rank.node_pid)[-1]
    assert asked["args"]["reason"] == "request" and "main" in functions(asked)
    assert out.with_suffix(".txt").read_text() == sidelight("report", out).stdout
    refused = sidelight("snapshot", "--dir", monitor.directory, "-o", out, status=1)
    assert "already exists" in refused.stderr

    def without_the_copies():
        recent = monitor.snapshot(out, "-f", "--last", "1s")
        return None if recent.calls("cudaMemcpyAsync") else recent

    recent = wait_until(without_the_copies, "the copies to be older than --last")
    assert recent.info["complete"] and recent.process(rank.node_pid)["rank"] == 0
    assert scripted.sizes(monitor.snapshot(out, "-f")) == scripted.copies(30)


def test_snapshot_explains_what_is_wrong(tmp_path, out):
    assert "no recording" in sidelight("snapshot", "--dir", tmp_path, "-o", out, status=1).stderr
    assert "cannot open" in sidelight("snapshot", "--dir", out, "-o", out, status=1).stderr
    assert "-o" in sidelight("snapshot", "--dir", tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_after_sigkill_it_restarts_and_carries_on(node, out):
    killed = node.monitor()
    [rank] = node.job(killed)
    rank.do("copies 10")
    wait_until(lambda: len(scripted.sizes(Trace(killed.directory))) == 10, "the copies on disk")
    killed.signal(signal.SIGKILL)
    killed.wait(None)
    rank.do("copies 1")
    left = killed.snapshot(out)
    assert "no monitor is running" in left.stderr and scripted.sizes(left) == scripted.copies(10)

    (killed.directory / "notes.txt").write_text("mine")
    monitor = node.monitor("--listen", f"127.0.0.1:{killed.port}")
    monitor.wait_for_probes(rank.job)
    rank.do("copies 5")
    assert scripted.sizes(monitor.snapshot(out, "-f")) == scripted.copies(10) + scripted.copies(5)
    assert (monitor.directory / "notes.txt").read_text() == "mine"
    rank.finish()


def test_a_full_disk_stops_the_recording_and_not_the_metrics(node, out):
    disk = node.directory / "disk"
    disk.mkdir()
    node.namespace.mount("-t", "tmpfs", "-o", "size=4M", "tmpfs", disk)
    monitor = node.monitor(directory=disk)
    monitor.directory = node.namespace.path(disk)
    [rank] = node.job(monitor)
    rank.do("copies 10")
    wait_until(lambda: len(scripted.sizes(Trace(monitor.directory))) == 10, "the copies on disk")
    with pytest.raises(OSError, match="No space"):
        (monitor.directory / "filler").write_bytes(bytes(4 * MIB))
    rank.send("tick\n")
    monitor.wait_for(lambda m: not m("recording"), "the recording to stop")
    rank.do("errors 300")
    monitor.wait_for(
        lambda m: m("call_errors_total", source="cuda-runtime") == 300
        and m("unrecorded_events_total") >= 300,
        "the errors",
    )
    assert monitor.get("/healthz")[0] == 200
    assert monitor.stderr.count("No space left") == 1

    (monitor.directory / "filler").unlink()
    monitor.wait_for(lambda m: m("recording"), "the recording to resume")
    rank.do("copies 5")
    wait_until(lambda: len(scripted.sizes(Trace(monitor.directory))) == 15, "the copies on disk")
    trace = monitor.snapshot(out)
    assert scripted.sizes(trace) == scripted.copies(10) + scripted.copies(5)
    assert trace.info["lost"] == monitor.metrics()("unrecorded_events_total")


def test_another_user_s_link_is_not_followed(node):
    target, link = node.directory / "target", node.directory / "link"
    target.mkdir()
    link.symlink_to(target)
    os.lchown(link, sandbox.NOBODY, sandbox.NOBODY)
    for name in (link, f"{link}/"):
        command = [SIDELIGHT, "monitor", "--listen", "127.0.0.1:0", "--dir", name]
        assert "another user's" in run([*node.namespace.enter, *command], status=1).stderr
    assert not list(target.iterdir())
    os.lchown(link, 0, 0)
    node.monitor(directory=link).stop()
    assert list(target.glob("segment-*"))
