"""Which of a job's failed calls is reported, and what the GPUs' own health adds."""

import sys

import pytest

from support import Job, attach, pytorch
from support.injection import problems, report, verdict
from support.paths import WORKLOADS
from support.synthetic import MS, NESTED, US, Enum, S
from support.training import STEP, host_counter, job, job_on_gpus, reduce, train

GIB = 1 << 30
HEALTHY = {
    "ecc_uncorrected": 0,
    "remap_pending": False,
    "remap_failed": False,
    "recovery_action": "None",
}


def findings(script, out, rule="cuda_error"):
    return [found for found in report(script.write(out).path)["findings"] if found["rule"] == rule]


def trained():
    return train(job(2), 2, lambda rank, step: 20 * MS)


def create(script, ts, result):
    return script.call("cuMemCreate", ts, US, "alloc", "cuda-driver", pid=101, ret=result)


def synchronize(script, ts, result, **more):
    return script.call("cudaDeviceSynchronize", ts, 9 * US, "sync", pid=101, ret=result, **more)


@pytest.mark.parametrize("refusal", [800, 801])
def test_a_refusal_that_the_process_survives_is_no_finding_and_hides_none(out, refusal):
    script = create(trained(), MS, refusal)
    assert findings(script, out) == []
    [found] = findings(synchronize(script, 3 * S, 700), out)
    assert (found["severity"], found["rank"], found["evidence"]["code"]) == ("error", 1, 700)


def test_a_refusal_is_an_error_only_if_no_other_way_is_found_before_the_end(out):
    script = create(job(2), S, 800).happened("exit", 2 * S, pid=101, exit_code=1)
    [found] = findings(script, out)
    assert (found["severity"], found["evidence"]["code"]) == ("error", 800)
    assert findings(create(script, S + MS, 0), out) == []


def test_a_worse_failure_replaces_a_milder_one_and_its_repeats_do_not(out):
    script = job(2).call("cudaMemcpy", MS, US, "copy", pid=101, ret=1)
    for ts, result in [(2 * MS, 700), (3 * MS, 719), (4 * MS, 1)]:
        synchronize(script, ts, result)
    [found] = findings(script, out)
    assert (found["since_ns"], found["evidence"]["code"]) == (2 * MS, 700)
    assert found["evidence"]["later_failures"] == 2


def test_a_failure_that_the_job_trained_through_does_not_hide_the_one_that_ended_it(out):
    script = trained().call("cudaMemcpy", MS, US, "copy", pid=101, ret=1)
    script.call("cudaLaunchKernel", 20 * STEP + MS, US, "launch", pid=101, ret=9)
    [found] = findings(script.happened("exit", 3 * S, pid=101, exit_code=1), out)
    assert (found["severity"], found["evidence"]["code"]) == ("error", 9)


@pytest.mark.parametrize(
    ("name", "category", "source", "flags"),
    [
        ("cudaSetDevice", "context", "cuda-runtime", 0),
        ("cudaMalloc", "alloc", "cuda-runtime", 0),
        ("cudaEventQuery", "poll", "cuda-poll", 0),
        ("cuLaunchKernel", "launch", "cuda-driver", NESTED),
    ],
)
def test_an_ecc_error_blames_the_hardware_whichever_call_reports_it(
    out, name, category, source, flags
):
    script = job_on_gpus(2).call(name, 2 * S, US, category, source, pid=101, ret=214, flags=flags)
    [found] = findings(script, out)
    assert (found["severity"], found["rank"], found["evidence"]["call"]) == ("error", 1, name)
    assert "hardware" in found["advice"] and "kernel" not in found["advice"]
    assert found["evidence"]["gpu"] == "1"


def test_a_fault_is_reported_at_the_call_that_the_program_made(out):
    script = synchronize(job(2), S, 700)
    inner = {"pid": 101, "ret": 700, "flags": NESTED}
    script.call("cuCtxSynchronize", S + US, US, "sync", "cuda-driver", **inner)
    [found] = findings(script, out)
    assert found["evidence"]["call"] == "cudaDeviceSynchronize"
    assert "later_failures" not in found["evidence"]


def test_a_broken_gpu_is_shown_with_its_readings_beside_the_others(out):
    script = job(0).process(101, 0, local_rank=1, CUDA_VISIBLE_DEVICES="0,2")
    synchronize(script, 2 * S, 214)
    for device, clock in enumerate([1900, 1980, 1200, 1950]):
        reading = {"sm_mhz": clock, "utilization": 99, "power_mw": 400_000, "temperature": 91}
        reading |= {"pci": f"0000:1{device}:00", "throttle": "sw_thermal_slowdown" * (device == 2)}
        host_counter(script, "gpu", "gpu", S, device=str(device), **reading)
    [found] = findings(script, out)
    expected = {
        "gpu": "2",
        "pci": "0000:12:00",
        "clock_mhz": 1200,
        "utilization_percent": 99,
        "power_watts": 400,
        "temperature": 91,
        "slowed_down": ["by heat in 1 of 1 readings"],
        "other_busy_gpus_mhz": 1950,
    }
    assert {key: found["evidence"].get(key) for key in expected} == expected


@pytest.mark.parametrize("result", [35, 100])
def test_finding_no_gpu_is_no_finding_unless_the_process_gives_up(out, result):
    script = job(2).call("cudaGetDeviceCount", S, US, "init", pid=101, ret=result)
    assert findings(script.happened("exit", 30 * S, pid=101, exit_code=1), out) == []
    script.call("cudaGetDeviceCount", 29 * S, US, "init", pid=101, ret=result)
    assert [(found["severity"], found["rank"]) for found in findings(script, out)] == [("error", 1)]


@pytest.mark.parametrize("result", [6, 8], ids=["remote", "timeout"])
def test_an_error_that_a_peer_causes_blames_no_rank_and_comes_last(out, result):
    script = trained()
    reduce(script, 0, 21, 3 * S, ret=result)
    script.happened("exit", 3 * S + MS, pid=100, exit_code=1)
    script.happened("exit", 3 * S + 2 * MS, pid=101, exit_code=1)
    found = [verdict([each]) for each in problems(script.write(out).path)]
    assert found == [("crash", "exit", 1), ("cuda_error", "consequence", None)]


@pytest.mark.parametrize("abort_lasts", [US, S], ids=["after", "during"])
def test_an_error_that_follows_an_abort_blames_no_rank(out, abort_lasts):
    script = trained().call("ncclCommAbort", 3 * S, abort_lasts, "comm", "nccl", pid=101, tid=7)
    reduce(script, 1, 21, 3 * S + MS, ret=5)
    assert [verdict([each]) for each in findings(script, out)] == [
        ("cuda_error", "consequence", None)
    ]
    script.call("ncclCommInitRank", 5 * S, US, "comm", "nccl", pid=101)
    reduce(script, 1, 1, 6 * S, comm=2, ret=4)
    [found] = findings(script, out)
    assert (found["cause"], found["evidence"]["code"]) == ("failed_call", 4)


def give_up(script, ts, reserved, device=None):
    sizes = {"bytes": 2 * GIB, "allocated_bytes": 60 * GIB, "reserved_bytes": reserved * GIB}
    fields = {"pid": 101, "device_type": device or Enum(1, "cuda"), **sizes}
    return script.event("call", "torch", "memory", "out_of_memory", ts, **fields)


@pytest.mark.parametrize(("failed_calls", "reserved"), [(2, 61), (0, 75)])
def test_running_out_of_memory_shows_the_allocators_numbers(out, failed_calls, reserved):
    script = give_up(trained(), 3 * S, reserved).happened("exit", 4 * S, pid=101, exit_code=1)
    for i in range(failed_calls):
        script.call("cudaMalloc", 3 * S - (i + 1) * MS, US, "alloc", pid=101, ret=2, bytes=2 * GIB)
    found = problems(script.write(out).path)[0]
    assert verdict([found]) == ("cuda_error", "out_of_memory", 1)
    sizes = [found["evidence"][f"{key}_bytes"] for key in ("requested", "allocated", "reserved")]
    assert sizes == [2 * GIB, 60 * GIB, reserved * GIB]
    assert found["evidence"].get("call") == ("cudaMalloc" if failed_calls else None)
    assert ("expandable_segments" in found["advice"]) == (reserved == 75)


def test_running_out_of_memory_once_does_not_hide_the_time_that_was_fatal(out):
    script = give_up(give_up(trained(), MS, 61), 3 * S, 62)
    [found] = findings(script.happened("exit", 4 * S, pid=101, exit_code=1), out)
    assert (found["severity"], found["evidence"]["reserved_bytes"]) == ("error", 62 * GIB)


def test_a_small_allocation_on_the_way_out_does_not_hide_running_out_of_memory(out):
    script = give_up(trained(), 3 * S, 61).call("cudaHostAlloc", 4 * S, US, "alloc", pid=101)
    assert findings(script, out) == []
    [found] = findings(script.happened("exit", 8 * S, pid=101, exit_code=1), out)
    assert (found["cause"], found["severity"]) == ("out_of_memory", "error")


def test_the_host_running_out_of_memory_is_no_cuda_error(out):
    assert findings(give_up(trained(), 3 * S, 61, Enum(0, "cpu")), out) == []


@pytest.mark.full
def test_the_allocators_numbers_are_read_from_the_real_libc10(out):
    library = next(pytorch.python().parents[1].glob("lib/*/site-packages/torch/lib/libc10.so"))
    with Job([sys.executable, WORKLOADS / "call_library.py", "c10", library]) as process:
        process.expect("ready")
        with attach(out, process, "-t", "torch") as capture:
            process.resume()
            process.expect("results")
    [call] = capture.trace.calls("out_of_memory")
    sizes = {"bytes": 2 * GIB, "allocated_bytes": 60 * GIB, "reserved_bytes": 75 * GIB}
    assert call["args"] == {**sizes, "device_type": "cuda"}
    assert verdict(problems(out))[:2] == ("cuda_error", "out_of_memory")


@pytest.mark.parametrize(
    ("defect", "cause", "if_new", "if_old"),
    [
        ({"ecc_uncorrected": 2}, "ecc", "error", "info"),
        ({"remap_pending": True}, "remap_pending", "warning", "warning"),
        ({"remap_failed": True}, "remap_failed", "error", "warning"),
        ({"recovery_action": "Reboot"}, "recovery_action", "error", "warning"),
    ],
)
def test_a_defect_is_worse_if_it_appears_during_the_trace(out, defect, cause, if_new, if_old):
    script = job_on_gpus(3)
    for second in range(2, 6):
        for device, broken in enumerate([False, second >= 4, True]):
            health = HEALTHY | defect if broken else HEALTHY
            host_counter(script, "gpu", "gpu", second * S, device=str(device), **health)
    found = sorted(findings(script, out, "gpu_fault"), key=lambda each: each["rank"])
    assert [(f["cause"], f["rank"], f["severity"], f["since_ns"]) for f in found] == [
        (cause, 1, if_new, 4 * S),
        (cause, 2, if_old, 2 * S),
    ]


def test_a_switchs_error_names_no_rank_and_counts_once(out):
    script = job_on_gpus(2)
    for ts, number, fatal in [(2, 12028, False), (3, 20034, True), (4, 20034, True)]:
        host_counter(script, "gpu", "sxid", ts * S, device="nvswitch3", sxid=number, fatal=fatal)
    found = findings(script, out, "gpu_fault")
    assert [(f["cause"], f["rank"], f["severity"], f["evidence"]["sxid"]) for f in found] == [
        ("sxid", None, "error", 20034),
        ("sxid", None, "info", 12028),
    ]
