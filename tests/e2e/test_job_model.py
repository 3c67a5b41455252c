"""Hosts, processes, jobs, ranks and steps are the same for every command, over any captures."""

import json

import pytest

from support import sidelight
from support.injection import problems, report, verdict
from support.synthetic import MS, OPEN, US, Hex, S, Script
from support.training import STEP, host_counter, job, reduce, train, wait

HOUR = 3600 * S


def attached(ranks, start=0, **more):
    script = Script(start=start, **more)
    for rank in range(ranks):
        script.process(100 + rank, rank).happened("attach", 0)
    return script


def stuck_in_read(script, since, length):
    """Rank 2 is, and the others wait for it."""
    for rank in (0, 1, 3):
        wait(script, rank, since, length, flags=OPEN)
    read = {"path": "/data/x", "stack": [("load", "train.py", 7)], "flags": OPEN}
    return script.syscall("read", since, length, pid=102, **read)


def even(rank, step):
    return 20 * MS


def stats(name, *arguments):
    return json.loads(sidelight("stats", "-r", name, "-f", "json", *arguments).stdout)


@pytest.mark.parametrize("later", [3 * S, HOUR])
@pytest.mark.parametrize("seen_to_begin", [False, True])
def test_an_earlier_healthy_capture_does_not_hide_a_hang(tmp_path, later, seen_to_begin):
    healthy = train(job(4), 4, even)
    wait(healthy, 2, 2 * S, MS, flags=OPEN)
    hung = attached(4, later)
    if seen_to_begin:
        stuck_in_read(train(hung, 4, even, 5), S, 40 * S)
    else:
        stuck_in_read(hung, 0, 5 * S)
    alone = report(hung.write(tmp_path / "b.sltrace").path)
    healthy.write(tmp_path / "a.sltrace")
    both = report(tmp_path)
    assert verdict(alone["findings"]) == verdict(both["findings"]) == ("hang", "rank_stuck", 2)
    assert (both["ranks"], both["hosts"], len(both["findings"])) == (4, 1, 1)
    assert len(json.loads(sidelight("info", "--json", tmp_path).stdout)["processes"]) == 4


@pytest.mark.parametrize("recovered", [False, True])
def test_a_hang_stands_through_a_later_capture_until_the_job_moves(tmp_path, recovered):
    stuck_in_read(train(job(4), 4, even), 2 * S, 40 * S).write(tmp_path / "a.sltrace")
    later = attached(4, HOUR)
    (train(later, 4, even) if recovered else later).write(tmp_path / "b.sltrace")
    assert [found["rank"] for found in problems(tmp_path)] == ([] if recovered else [2])


def test_an_earlier_healthy_capture_does_not_hide_a_straggler(tmp_path):
    train(job(3), 3, even, 100).write(tmp_path / "a.sltrace")
    slow = train(attached(3, HOUR), 3, lambda rank, step: (60 if rank == 1 else 20) * MS, 10)
    slow.write(tmp_path / "b.sltrace")
    assert verdict(problems(tmp_path)) == ("straggler", "unknown", 1)


def test_files_of_single_ranks_give_their_host_s_warning_and_counts_once(tmp_path):
    for rank in range(4):
        script = Script(start=rank * MS).process(100 + rank, rank).happened("attach", 0)
        for second in range(3):
            reading = {"device": "mlx5_0/1", "tx_packets": 10**6, "errors": 40 * (second == 1)}
            host_counter(script, "nic", "rdma_port", second * S, **reading)
        script.write(tmp_path / f"rank{rank}.sltrace")
    [finding] = problems(tmp_path)
    assert (finding["rule"], finding["evidence"]["errors"]) == ("network", 40)
    assert [row["Errors"] for row in stats("nic_sum", tmp_path)] == [40]


def test_two_captures_at_once_count_each_step_once_and_export_both(tmp_path):
    first = job(2).happened("fork", 0, pid=100).happened("fork", 0, pid=101)
    train(first, 2, even).write(tmp_path / "a.sltrace")
    train(attached(2, US), 2, even, 19).write(tmp_path / "b.sltrace")
    assert [row["Steps"] for row in stats("step_sum", tmp_path)] == [20, 20]
    assert [row["steps"] for row in report(tmp_path)["jobs"][0]["ranks"]] == [17, 17]
    exported = sidelight("export", "-t", "jsonl", tmp_path).stdout
    assert sum(json.loads(line)["name"] == "step" for line in exported.splitlines()) == 2 * (
        20 + 19
    )


def test_one_process_over_two_captures_is_one_row_of_steps(tmp_path):
    train(job(1), 1, even).write(tmp_path / "a.sltrace")
    train(attached(1, HOUR), 1, even).write(tmp_path / "b.sltrace")
    assert [row["Steps"] for row in stats("step_sum", tmp_path)] == [40]


@pytest.mark.parametrize("lost_between", [0, 300 * MS])
def test_a_step_is_its_range_and_time_between_steps_is_shown_beside_it(out, lost_between):
    script = job(2)
    for step in range(20):
        for rank in range(2):
            start = step * S + lost_between * rank
            end = step * S + lost_between + 10 * MS
            reduce(script, rank, step + 1, start + MS)
            wait(script, rank, start + 2 * MS, end - start - 2 * MS)
            script.step(step, start, end - start, pid=100 + rank)
    result = report(script.write(out).path)
    row = result["jobs"][0]["ranks"][1]
    assert row["step_ns"] == stats("step_sum", out)[1]["Avg (ns)"] == 10 * MS
    assert (row["wait_ns"], row["other_ns"], row["between_steps_ns"]) == (8 * MS, 2 * MS, 990 * MS)
    assert [found["rank"] for found in result["findings"]] == [1] * bool(lost_between)


def slow_one(rank, step):
    return (60 if rank == 1 else 20) * MS


def test_children_that_inherited_one_rank_in_an_old_trace_are_ranks_of_their_own(out):
    slurm = {"job": "77", "world_size": 1}
    script = Script(version="0.1.0").process(99, 0, **slurm).happened("attach", 0)
    for rank in range(3):
        script.process(100 + rank, 0, role="worker", ppid=99, **slurm)
    script.process(201, 0, role="worker", ppid=101, **slurm).syscall("read", S, MS, path="/x")
    result = report(train(script, 3, slow_one).write(out).path)
    assert (verdict(result["findings"]), result["ranks"]) == (("straggler", "unknown", 1), 3)
    processes = json.loads(sidelight("info", "--json", out).stdout)["processes"]
    assert {each["pid"]: (each["rank"], each["role"]) for each in processes} == {
        99: (None, None),
        100: (0, "rank"),
        101: (1, "rank"),
        102: (2, "rank"),
        201: (1, "worker"),
    }
    assert [row["Process"] for row in stats("step_sum", out)] == ["rank 0", "rank 1", "rank 2"]
    assert [row["Rank"] for row in stats("nccl_sum", "--by", "rank", out)] == [0, 1, 2]
    chosen = sidelight("export", "-t", "jsonl", "--rank", "1", out).stdout.splitlines()
    assert {json.loads(line)["pid"] for line in chosen} == {101, 201}


def test_processes_that_share_a_communicator_are_one_job_whatever_their_variables_say(out):
    script = Script().process(100, 0, job="localhost:1").process(101, 1, job="10.0.0.1:1")
    result = report(train(script, 2, slow_one).write(out).path)
    assert (len(result["jobs"]), verdict(result["findings"])) == (1, ("straggler", "unknown", 1))


def test_two_jobs_with_a_communicator_between_them_stay_two(out):
    script = Script().process(100, 0, job="trainer").process(101, 0, job="server")
    assert [each["job"] for each in report(train(script, 2, even).write(out).path)["jobs"]] == [
        "trainer",
        "server",
    ]


@pytest.mark.parametrize("odd", [None, 3])
def test_a_process_that_drives_several_gpus_is_a_rank_on_each(out, odd):
    script = Script().process(100).process(101)
    for step in range(20):
        for rank in range(4):
            fields = {"comm": Hex(1), "comm_rank": rank, "comm_size": 4, "seq": step + 1}
            fields |= {"count": 9 if (rank, step) == (odd, 19) else 8, "seq_origin": "create"}
            ts, pid = step * STEP + rank * MS, 100 + rank // 2
            script.call("ncclAllReduce", ts, US, "collective", "nccl", pid=pid, **fields)
        for process in range(2):
            wait(script, process, step * STEP + 5 * MS, 90 * MS)
    result = report(script.write(out).path)
    assert (result["ranks"], result["verdict"]) == (4, "problem" if odd else "healthy")
    assert [found["rank"] for found in result["findings"]] == [odd] * bool(odd)


def test_an_xid_goes_to_the_process_that_gave_that_gpu_work(out):
    script = job(2)
    for pid, device in [(100, 0), (100, 3), (101, 1)]:
        script.call("cudaSetDevice", S + device * MS, US, "context", pid=pid, device=device)
        script.call("cudaLaunchKernel", S + device * MS + 2 * US, US, "launch", pid=pid)
    host_counter(script, "gpu", "xid", 2 * S, device="3", xid=79)
    assert verdict(problems(script.write(out).path)) == ("gpu_fault", "xid", 0)
