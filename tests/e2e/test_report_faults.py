"""Each rule on a fault that is really planted, run and traced."""

import os
import re
import signal

import pytest

from support import Job, attach, injection, network, record, sidelight
from support.injection import STAND_IN_FAULTS, TORCH_FAULTS, expected, verdict
from support.paths import SIM, WORKLOADS

VICTIM = 1


def first_finding(out, fault, strength=20):
    findings = injection.run_stand_in(out, fault, VICTIM, strength)
    assert verdict(findings) == expected(STAND_IN_FAULTS[fault], VICTIM), findings
    return findings[0], findings[0]["evidence"]


def test_a_crash_names_the_first_to_die_and_not_those_that_the_launcher_ended(out):
    finding, evidence = first_finding(out, "bad_pointer", strength=3)
    assert (evidence["signal"], evidence["fault_address"]) == (signal.SIGSEGV, "0x1018")
    assert evidence["library"].endswith("/faulty_job")
    assert evidence["stack"][0]["function"] == "bad_pointer"
    assert evidence["last_calls"][-1].startswith("cudaStreamSynchronize")
    assert evidence["consequences"] == ["ranks 0,2 got SIGTERM from the launcher"]
    assert injection.problems(out) == [finding]


def test_an_oom_kill_of_a_worker_names_its_rank_and_its_cgroup(out):
    finding, evidence = first_finding(out, "out_of_memory")
    assert evidence["role"] == "worker"
    assert "/sidelight-test-" in evidence["cgroup"]
    assert injection.problems(out) == [finding]


def test_a_hang_blames_the_stuck_rank_and_not_those_that_wait(out):
    finding, evidence = first_finding(out, "dead_storage")
    assert evidence["stuck"] == f"in read of {out.parent}/shard"
    assert evidence["waiting_ranks"] == "0,2"
    assert re.match("ranks 0,2: waiting in cudaStreamSync.* for rank 1 in", evidence["others"][0])
    assert finding["severity"] == "error"
    assert "hang" not in [found["rule"] for found in injection.problems("--hang-after", "1h", out)]


def test_a_hang_is_found_by_a_capture_begun_after_it(out):
    [finding] = injection.attach_to_hung_stand_in(out, "dead_storage", VICTIM)
    assert verdict([finding]) == ("hang", "rank_stuck", VICTIM)
    assert finding["evidence"]["began_before_capture"]
    assert finding["where"].startswith("dead_storage")


def test_when_all_enqueued_alike_the_cause_is_not_visible_from_the_host(out):
    finding, _ = first_finding(out, "endless_kernel")
    assert "not visible from the host" in finding["summary"]


def test_a_collective_of_the_wrong_size_is_found_with_its_place(out):
    _, evidence = first_finding(out, "wrong_size", strength=7)
    assert evidence["seq"] == 9
    assert any(line.startswith("rank 1: ncclAllReduce(4,103 x") for line in evidence["issued"])


def test_a_skipped_collective_is_found_and_its_place_is_said_to_be_hidden(out):
    finding, evidence = first_finding(out, "skipped")
    assert evidence["position_hidden"]
    assert "anywhere from #1 to #24" in finding["summary"]


def test_a_straggler_behind_other_processes_names_them_and_its_affinity(out):
    _, evidence = first_finding(out, "contention")
    assert evidence["preempted_by"].startswith("hog (pid ")
    assert evidence["affinity"] == str(max(os.sched_getaffinity(0)))


def test_a_throttled_straggler_names_its_quota(out):
    _, evidence = first_finding(out, "throttled")
    assert (evidence["quota_ns"], evidence["period_ns"]) == (1_000_000, 20_000_000)
    assert "/sidelight-test-" in evidence["cgroup"]


@pytest.mark.parametrize(("fault", "name"), [("slow_file", "shard"), ("page_faults", "tokens")])
def test_a_straggler_that_waits_for_storage_names_the_file(out, fault, name):
    assert first_finding(out, fault)[1]["file"] == str(out.parent / name)


def test_ranks_that_are_late_in_turn_are_all_named(out):
    _, evidence = first_finding(out, "rotating")
    assert (evidence["pattern"], evidence["ranks"]) == ("rotating", "0-2")
    assert evidence["sleep_ns"] > evidence["late_by_ns"] / 2


def test_many_synchronisations_are_listed_by_call_site(out):
    _, evidence = first_finding(out, "read_each_loss")
    assert evidence["ranks"] == "1"
    assert any("read_each_loss" in (site["where"] or "") for site in evidence["call_sites"])


def test_allocations_in_every_step_are_found_and_those_of_warm_up_are_not(out):
    _, evidence = first_finding(out, "allocate_afresh")
    assert evidence["ranks"] == "1"
    assert {site["call"] for site in evidence["call_sites"]} == {"cudaMalloc", "cudaFree"}


def test_the_first_real_cuda_failure_comes_before_the_exit_that_it_caused(out):
    finding, evidence = first_finding(out, "illegal_address")
    assert (evidence["result"], evidence["later_failures"]) == ("cudaErrorIllegalAddress", 1)
    assert finding["where"].startswith("illegal_address")


def test_a_gpu_that_is_slowed_by_heat_is_found(out):
    path = f"{SIM}/bin:{os.environ['PATH']}"
    with Job(["cat"]) as job, attach(out, job, "-t", "gpu", env={"PATH": path}) as capture:
        capture.wait_for(lambda trace: len(trace.events("counter", "gpu")) >= 4, "readings")
    findings = injection.problems(out)
    assert [(found["cause"], found["evidence"]["gpu"]) for found in findings] == [
        ("thermal", "0"),
        ("thermal", "1"),
    ]


@pytest.mark.parametrize("habit", ["checkpoint", "compile", "pipeline"])
def test_a_healthy_job_gets_no_warning(out, habit):
    assert injection.run_stand_in(out, habit, VICTIM, strength=20) == []
    assert sidelight("report", out).stdout.startswith(
        "cannot judge: no other rank has steps of the same work as ranks 0-2"
        if habit == "pipeline"
        else "No problem was found in 3 ranks on 1 host."
    )


def test_a_change_of_affinity_is_recorded(out):
    cpu = min(os.sched_getaffinity(0))
    with Job(["cat"]) as job, attach(out, job) as capture:
        [before] = capture.wait_for(lambda trace: trace.events("counter", "affinity"), "a mask")
        os.sched_setaffinity(job.pid, {cpu})
    after = capture.trace.events("counter", "affinity")[-1]
    assert after["args"] == {"cpus": str(cpu), "previous": before["args"]["cpus"]}


@pytest.mark.vm
def test_throttling_is_recorded_under_cgroup_version_2(out):
    with (
        injection.cpu_cgroup(5000, 100_000) as cgroup,
        Job(["sh", "-c", "while :; do :; done"]) as job,
    ):
        (cgroup / "cgroup.procs").write_text(str(job.pid))
        with attach(out, job, "-t", "sched") as capture:
            events = capture.wait_for(lambda t: t.events("counter", "cpu_throttled"), "throttling")
        (cgroup.parent / "cgroup.procs").write_text(str(job.pid))
    args = events[0]["args"]
    assert (args["cgroup"], args["quota_ns"]) == (f"/{cgroup.name}", 5_000_000)
    assert args["throttled_ns"] > 0
    assert "page faults" not in capture.stderr


@pytest.mark.vm
def test_a_queue_pair_in_error_is_found(out):
    record(out, [network.rdma_program(late_load=True), "fail"], "-t", "verbs,verbs-poll")
    [finding] = [found for found in injection.problems(out) if found["cause"] == "qp_error"]
    assert finding["evidence"]["error"] == "REM_ACCESS_ERR"


def line_of(comment):
    lines = (WORKLOADS / "faulty_train.py").read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if comment in line]
    return f"faulty_train.py:{number})"


@pytest.mark.full
def test_torchrun_straggler_that_collects_garbage(out):
    findings = injection.run_torch(out, "gc", VICTIM, strength=40)
    assert verdict(findings) == expected(TORCH_FAULTS["gc"], VICTIM)


@pytest.mark.full
def test_torchrun_hang_has_the_line_of_python(out):
    findings = injection.run_torch(out, "hang", VICTIM)
    assert verdict(findings) == expected(TORCH_FAULTS["hang"], VICTIM)
    assert findings[0]["where"].endswith(line_of("the line of the hang"))


@pytest.mark.full
def test_torchrun_segfault_has_the_line_of_python(out):
    findings = injection.run_torch(out, "segfault", VICTIM)
    assert verdict(findings) == expected(TORCH_FAULTS["segfault"], VICTIM)
    assert findings[0]["where"].endswith(line_of("the line of the segfault"))
    assert findings[0]["evidence"]["fault_address"] == "0x8"
