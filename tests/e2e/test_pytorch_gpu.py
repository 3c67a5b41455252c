"""Real PyTorch on CUDA and NCCL, in the lab. `scripts/bench pytorch-faulty` runs every fault."""

import pytest

from support import SIDELIGHT, Trace, lab, record
from support.injection import problems, verdict
from support.lab_faults import Case, diagnose
from support.monitor import Node

pytestmark = pytest.mark.full


def line_of(text):
    return 1 + next(i for i, line in enumerate(lab.SCRIPT.read_text().split("\n")) if text in line)


def check_works(trace, rank):
    """Each completed work is one call of NCCL, in order, with the line that led to it."""
    works = trace.events("range", "all_reduce", category="work", rank=rank)
    works = [work for work in works if "completed_ns" in work["args"]][-8:]
    calls = trace.calls("ncclAllReduce", rank=rank)
    numbers = [work["args"]["seq"] for work in works]
    assert numbers == list(range(numbers[0], numbers[0] + 8))
    lines = set()
    for work in works:
        call = [call for call in calls if call["ts"] < work["ts"]][-1]
        args = work["args"]
        assert (args["pg_name"], args["pg_desc"], args["comm_rank"]) == ("0", "default_pg", rank)
        assert (args["bytes"], args["comm"]) == (call["args"]["bytes"], call["args"]["comm"])
        own = [frame for frame in work["stack"] if frame["file"] == str(lab.SCRIPT)]
        lines.add((work["thread"].startswith("pt_autograd"), own[0]["line"]))
    assert lines == {(True, line_of("loss.backward()")), (False, line_of("dist.all_reduce(loss)"))}


def test_a_kernel_that_never_ends_is_found_by_the_monitor_and_by_a_late_attach(tmp_path):
    with Node(tmp_path) as node:
        monitor = node.monitor("--hang-after", "3s")
        command = lab.command("--fault=stuck-kernel", "--victim=1", "--at=20", ranks=2)
        root = ["sh", "-c", 'echo root $$ && exec "$@"', "sh"]
        job = node.start([*root, *command], env=lab.environment())
        [(trace, findings, _)] = monitor.incidents()
        assert verdict(findings) == ("hang", "gpu_stuck", 1)
        assert findings[0]["evidence"]["collective"].startswith("all_reduce #")
        check_works(trace, 0)
        monitor.stop()

        late = tmp_path / "late.sltrace"
        attach = ["record", "-o", late, "-d", "2.5", "--pid", job.pids("root")[0]]
        node.start([SIDELIGHT, *attach]).wait()
    [found] = problems(late)
    assert verdict([found]) == ("hang", "gpu_stuck", 1)
    assert found["evidence"]["seq"] == findings[0]["evidence"]["seq"]


def test_a_slow_gpu_is_named_under_process_group_nccl(out):
    options = ("--sync-every=0", "--steps=25", "--kernel-us=600")
    result = diagnose(out, Case("slow-gpu", 0, options, ranks=2, release="2.11"))
    assert [(f["cause"], f["rank"]) for f in result["findings"]][:1] == [("slow_gpu", 0)]
    assert result["jobs"][0]["bound"] == "gpu"
    trace = Trace(out)
    check_works(trace, 1)
    assert any("started_ns" in work["args"] for work in trace.events(category="work", rank=1))


def test_the_watchdog_s_abort_comes_after_the_hang_that_it_ends(out):
    findings = diagnose(out, Case("stuck-collective", ranks=2, seen="timeout"))["findings"]
    of_a_busy_machine = ("straggler", "slowdown")
    assert [
        (f["severity"], f["cause"], f["rank"])
        for f in findings
        if f["rule"] not in of_a_busy_machine
    ] == [
        ("error", "all_stuck", None),
        ("info", "timeout", None),
    ]


def test_a_light_trace_names_a_late_rank_although_the_others_stall_in_launches(out):
    options = ["--sync-every=0", "--steps=25", "--fault=late-host", "--delay-ms=330"]
    record(out, lab.command(*options, ranks=2), "--light", env=lab.environment())
    assert verdict(problems(out)) == ("straggler", "sleep", 1)
