"""System calls, scheduling, and the lives and deaths of processes."""

import os
import signal
from pathlib import Path

import pytest

from support import Capture, Job, attach, build, record, run, sandbox, scripted
from support.scripted import command


def scene(name, *arguments):
    return [build.program("system.c"), name, *arguments]


def totals(trace, name):
    """Calls, errors and bytes of one system call, whether stored or only counted."""
    stored = trace.events("syscall", name)
    counters = [event["args"] for event in trace.events("counter", "short_syscalls")]
    counted = [args for args in counters if args["syscall"] == name]
    return (
        len(stored) + sum(args["calls"] for args in counted),
        sum(event["ret"] < 0 for event in stored) + sum(args.get("errors", 0) for args in counted),
        sum(args.get("bytes", 0) for args in counted + [event["args"] for event in stored]),
    )


@pytest.mark.core
def test_io_has_its_bytes_its_path_and_its_result(out, tmp_path):
    data, missing = tmp_path / 'a "data" file', tmp_path / "missing"
    trace = record(out, scene("files", data, missing), "--syscall-threshold", "0")

    def on(path, name):
        return [e for e in trace.events("syscall", name) if e["args"].get("path") == str(path)]

    writes = [(e["args"]["bytes"], e["ret"], e["category"]) for e in on(data, "write")]
    assert writes == [(size, size, "io") for size in range(1, 51)]
    assert [e["args"]["bytes"] for e in on(data, "pread64")] == [777, 75]
    assert [e["args"]["bytes"] for e in on("/dev/zero", "read")] == [999]
    assert [(e["ret"], e["result"]) for e in on(missing, "openat")] == [(-2, "ENOENT")]
    assert not trace.events("counter", "short_syscalls")


def test_a_path_is_whole_across_mounts(out, tmp_path):
    with sandbox.Namespace() as namespace:
        (tmp_path / "mount").mkdir()
        namespace.mount("-t", "tmpfs", "tmpfs", tmp_path / "mount")
        data = tmp_path / "mount/data"
        steps = [*namespace.enter, *scene("files", data, tmp_path / "missing")]
        trace = record(out, steps, "--syscall-threshold", "0")
    assert [e["args"]["path"] for e in trace.events("syscall", "write")] == [str(data)] * 50


@pytest.mark.core
def test_short_calls_are_counted_exactly_but_not_stored(out):
    trace = record(out, scene("short-calls", 2000))
    assert totals(trace, "getppid") == (2000, 0, 0)
    assert totals(trace, "fchdir") == (2000, 2000, 0)
    assert totals(trace, "readv") == (2000, 0, 6000)
    (sleep,) = trace.events("syscall", "clock_nanosleep")
    assert sleep["dur"] >= 20_000_000 and sleep["ret"] == 0
    # After a sleep, the first call on a path and the first that fails may be what a loop polls.
    polled = [trace.events("syscall", name)[0] for name in ("chdir", "fsync")]
    short = [e for e in trace.events("syscall") if e["dur"] < 10_000 and not e.get("end_unknown")]
    assert [e for e in short if e not in polled] == []


def test_short_calls_of_a_process_that_lives_on_are_counted(out):
    with Job(
        ["sh", "-c", 'echo ready; read _; exec "$@"', "sh", *scene("short-calls", 500)]
    ) as job:
        job.expect("ready")
        with attach(out, job, "--syscall-threshold", "1000000") as capture:
            job.resume()
            job.expect("done")
    assert totals(capture.trace, "getppid") == (500, 0, 0)


def test_probes_add_no_system_calls_to_the_jobs_own(out, tmp_path):
    def names(path, count):
        trace = record(path, command(f"copies={count}"), "--syscall-threshold", "0")
        return [event["name"] for event in trace.events("syscall")]

    assert names(out, 500) == names(tmp_path / "idle.sltrace", 0) != []


@pytest.mark.core
@pytest.mark.smoke
def test_a_blocked_thread_knows_who_woke_it(out):
    with Capture(out, "--", *command("pause=ready", "pause=again")) as capture:
        (pid,) = capture.pids("ready")
        for _ in range(2):
            sandbox.wait_for_state(pid, "S")
            capture.resume()
            capture.expect("again")
        trace = capture.finish()
    blocked = [event["args"] for event in trace.events("sched", "blocked", tid=pid)]
    woken = [args for args in blocked if args.get("woken_by_pid") == os.getpid()]
    assert len(woken) == 2
    assert {args["woken_by_comm"] for args in woken} == {
        Path("/proc/self/comm").read_text().strip()
    }


def test_states_tile_a_threads_life_and_name_who_preempted_it(out):
    cpu = max(os.sched_getaffinity(0))
    with Job(scene("spin", "victim", cpu)) as victim, Job(scene("spin", "rival", cpu)) as rival:
        victim.expect("ready"), rival.expect("ready")
        with attach(out, victim, "-t", "sched") as capture:
            rival.resume(), victim.resume()
            victim.expect("preempted"), rival.expect("preempted")
            victim.resume()
            states = capture.finish().events("sched", tid=victim.pid)
    for before, after in zip(states, states[1:]):
        assert before["ts"] + before["dur"] == after["ts"], (before, after)
        assert before["name"] != after["name"], (before, after)
    assert {e["args"]["cpu"] for e in states if e["name"] == "running"} == {cpu}
    preemptions = [e["args"] for e in states if "preempted_by_comm" in e["args"]]
    assert len(preemptions) >= 20
    assert ("rival", rival.pid) in {
        (a["preempted_by_comm"], a.get("preempted_by_pid")) for a in preemptions
    }
    assert not capture.trace.events(pid=rival.pid)


def test_fork_exec_and_exit_are_recorded(out):
    program = command()[0]
    trace = record(
        out, ["sh", "-c", f"echo shell $$; {program} say=child exit=9; exit 4"], status=4
    )
    shell, child = (int(line.split()[1]) for line in trace.stdout.splitlines())
    life = [event for event in trace.events("process", pid=child) if event["name"] != "library"]
    assert [event["name"] for event in life] == ["fork", "exec", "exit"]
    assert life[0]["args"]["parent_pid"] == shell
    assert life[1]["args"]["path"] == str(program)
    assert life[2]["args"]["exit_code"] == 9
    assert (trace.process(child)["comm"], trace.process(child)["ppid"]) == ("scripted", shell)
    assert (trace.process(child)["exit_code"], trace.process(shell)["exit_code"]) == (9, 4)


@pytest.mark.core
def test_a_crash_has_its_fault_address(out):
    trace = record(out, scene("segfault", "0xbad0"), status=128 + signal.SIGSEGV)
    (sent,) = trace.events("process", "signal")
    (end,) = trace.events("process", "exit")
    for args in (sent["args"], end["args"]):
        assert (args["signal"], args["fault_address"]) == (signal.SIGSEGV, "0xbad0")
        assert "sender_pid" not in args
    assert (trace.process(end["pid"])["signal"], trace.process(end["pid"])["exit_code"]) == (
        11,
        None,
    )


@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
def test_a_fatal_signal_has_its_sender(out, name):
    with Job(command("stuck", "pause=ready")) as job:
        job.expect("ready")
        with attach(out, job) as capture:
            killer = run(["bash", "-c", f"echo $$; kill -{name} {job.pid}"])
            (end,) = capture.finish().events("process", "exit")
    sender = (end["args"]["signal"], end["args"]["sender_pid"], end["args"]["sender_comm"])
    assert sender == (signal.Signals[name], int(killer.stdout), "bash")
    assert not end["args"].get("oom_killed")


@pytest.mark.core
def test_an_oom_kill_names_its_victim_and_its_cgroup(out):
    with sandbox.memory_cgroup(32 << 20) as group:
        glutton = [*sandbox.in_cgroup(group), *scene("eat-memory", 256 << 20)]
        trace = record(out, glutton, status=128 + signal.SIGKILL)
    (kill,) = trace.events("process", "oom_kill")
    assert f"eating {kill['pid']}\n" == trace.stdout
    assert kill["args"]["cgroup"].endswith(group.name)
    (end,) = trace.events("process", "exit", pid=kill["pid"])
    assert end["args"]["oom_killed"] and end["args"]["signal"] == signal.SIGKILL


LAUNCHERS = {
    "torchrun": "RANK=5 LOCAL_RANK=1 WORLD_SIZE=8 TORCHELASTIC_RUN_ID=run7",
    "slurm": "SLURM_PROCID=5 SLURM_LOCALID=1 SLURM_NTASKS=8 SLURM_JOB_ID=run7",
    "open-mpi": "OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_SIZE=8",
    "mpich": "PMI_RANK=5 MPI_LOCALRANKID=1 PMI_SIZE=8",
    "torchrun-in-slurm": "SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=2 SLURM_JOB_ID=run7 "
    "RANK=5 LOCAL_RANK=1 WORLD_SIZE=8 TORCHELASTIC_RUN_ID=none",
}


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_rank_and_job_come_from_the_launchers_variables(out, launcher):
    variables = LAUNCHERS[launcher]
    trace = record(out, ["env", *variables.split(), *command("copies=2", "children=1", "copies=1")])
    rank, worker = (trace.process(call["pid"]) for call in trace.calls("cudaMemcpyAsync")[1:])
    assert (rank["rank"], rank["local_rank"], rank["world_size"], worker["rank"]) == (5, 1, 8, 5)
    assert {call["rank"] for call in trace.calls()} == {5}
    assert "run7" not in variables or "run7" in rank["job"]


def test_a_process_without_those_variables_has_no_rank(out):
    trace = record(out, command("copies=1"), env={"RANK": "many"})
    assert [call.get("rank") for call in trace.calls()] == [None, None]


def test_secrets_stay_out_of_the_trace(out):
    script = [
        "sh",
        "-c",
        '"$0" prime=ready',
        *command(),
        "--api-key=hunter2",
        "--token",
        "hunter3",
        "--lr=0.125",
    ]
    with Capture(out, "--", *script, env={"HF_TOKEN": "hunter4", "OTHER": "hunter5"}) as capture:
        scripted.wait_for_probes(capture, capture.pids("ready"))
        capture.resume()
        capture.finish()
    contents = run(["zstd", "-dc", out], text=False).stdout
    assert b"--lr=0.125" in contents and b"hunter" not in contents
