"""Linux 7 skips a tracepoint's program on a CPU while a preempted run of it waits there."""

import os
import shutil
from collections import Counter

import pytest

from support import contention, scripted, sim
from support.monitor import Node

pytestmark = [pytest.mark.full, pytest.mark.preemptible]

JOBS_CPU, OTHER_CPU = 1, 0
COUNT_ONLY = ["-t", "syscall", "--syscall-threshold", "1000000"]
NO_SPARES = {"SIDELIGHT_DISABLE": "spare-programs"}
BUSY_NEIGHBOUR = ["nice", "-n", "19", "dd", "if=/dev/zero", "of=/dev/null", "bs=1"]


@pytest.fixture(autouse=True)
def leave_the_job_its_cpu():
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {OTHER_CPU})
    yield
    os.sched_setaffinity(0, before)


def record(out, threads, rounds, *works, **options):
    program = contention.on_stand_ins()
    return contention.record(out, program, threads, rounds, *works, cpus={JOBS_CPU}, **options)


def test_two_threads_on_one_cpu_lose_no_system_call(out):
    trace = record(out, 2, 20_000, "syscalls", options=COUNT_ONLY)
    assert contention.count_syscalls(trace, "getppid") == 40_000
    assert not trace.info["lost"]


@pytest.mark.parametrize(("threads", "env"), [(2, NO_SPARES), (12, {})], ids=["alone", "spares"])
def test_system_calls_that_the_kernel_skipped_are_counted_as_lost(out, threads, env):
    trace = record(out, threads, 64_000 // threads, "syscalls", options=COUNT_ONLY, env=env)
    recorded = [contention.count_syscalls(trace, name) for name in ("getppid", "readv")]
    lost = trace.info["lost_by_source"].get("syscall", 0)
    assert max(recorded) <= 64_000
    assert sum(recorded) + lost >= 128_000
    assert {gap["args"]["reason"] for gap in trace.events("gap", "lost")} == {"skipped"}
    assert "the kernel skipped the tracer" in trace.stderr and "--buffer-size" not in trace.stderr


def test_an_entry_is_never_paired_with_the_exit_of_another_call(out):
    options = ["-t", "syscall", "--syscall-threshold", "0"]
    trace = record(out, 8, 2000, "syscalls", options=options, env=NO_SPARES)
    assert trace.info["lost_by_source"].get("syscall"), "no run was skipped, or none was counted"
    assert {call.get("ret") for call in trace.events("syscall", "getppid")} == {os.getpid()}
    assert {call.get("ret") for call in trace.events("syscall", "readv")} == {3}


@pytest.mark.parametrize("sources", ["default", "cuda"], ids=["with-syscalls", "discovery-alone"])
def test_a_library_is_found_although_its_mmap_was_skipped(out, sources):
    libraries = {str(out.parent / f"{number}.so") for number in range(16)}
    for library in libraries:
        shutil.copy(sim.driver(few=True), library)

    def has_all(trace):
        return {event["args"]["path"] for event in trace.events("process", "library")} >= libraries

    job = [contention.on_stand_ins(), len(libraries), 10_000, "syscalls", "load"]
    setting = {"cpus": {JOBS_CPU}, "options": ["-t", sources], "env": NO_SPARES}
    with contention.finished_rounds(out, *job, **setting) as capture:
        capture.wait_for(has_all, "every library")


@pytest.mark.long
def test_the_monitor_finds_jobs_whose_mmaps_were_skipped(tmp_path):
    on_the_cpu = ["taskset", "-c", JOBS_CPU]
    with Node(tmp_path) as node:
        monitor = node.monitor("-t", "cuda,syscall", env=NO_SPARES)
        for _ in range(20):
            node.start([*on_the_cpu, *BUSY_NEIGHBOUR])
        for _ in range(4):
            node.start([*on_the_cpu, *scripted.command("park=ready")]).expect("ready")
        monitor.wait_for(lambda metrics: metrics("processes") == 4, "every job")


def test_spare_programs_repeat_no_event(out):
    trace = record(out, 1, 500, "signal", "fork", options=COUNT_ONLY)
    lives = Counter(event["name"] for event in trace.events("process"))
    assert [lives[name] for name in ("fork", "exec", "exit")] == [10, 10, 10]
    assert contention.count_syscalls(trace, "rt_sigreturn") == 500
    assert contention.count_syscalls(trace, "execve") == 10
