"""What `report` makes of the GPU's progress, in traces whose every event is dictated."""

import itertools

import pytest

from support import sidelight
from support.injection import problems, report, verdict
from support.synthetic import MS, OPEN, US, Hex, S
from support.training import STEP, hang, job, reduce, train, wait

TIMES = ("not_started_ns", "started_ns", "incomplete_ns", "completed_ns")
LINE = [("train", "/srv/train.py", 41)]


def work(script, rank, seq, ts, dur, size=3, group="0", **fields):
    """The times among `fields` count from the trace's start, not from `ts` as they do in it."""
    fields = {key: at - ts if key in TIMES else at for key, at in fields.items()}
    about = {"name": "all_reduce", "pg_name": group, "pg_desc": "default_pg", "comm_size": size}
    about |= {"pid": 100 + rank, "seq": seq, "comm_rank": rank, **fields}
    script.event("range", "torch-nccl", "work", "work", ts, dur, **about)


def pending(script, rank, started, seq=7, until=61 * S, **fields):
    seen = {"started_ns": S + MS} if started else {"not_started_ns": until - S}
    fields = {"flags": OPEN, "incomplete_ns": until - S, **seen, **fields}
    work(script, rank, seq, S, until - S, **fields)


def hung(*started, **fields):
    script = job(len(started))
    for rank, has_started in enumerate(started):
        reduce(script, rank, 7, S - MS)
        pending(script, rank, has_started, size=len(started), **fields)
    return hang(script, *range(len(started)))


def launch(script, rank, ts, dur=6 * US, stream=0, **more):
    script.call("cudaLaunchKernel", ts, dur, "launch", pid=100 + rank, stream=Hex(stream), **more)


def test_a_gpu_that_never_starts_a_collective_is_stuck(out):
    [found] = problems(hung(True, False, True, stack=LINE).write(out).path)
    assert verdict([found]) == ("hang", "gpu_stuck", 1)
    assert "never started all_reduce #7 of group 0 (default_pg)" in found["summary"]
    assert found["evidence"]["enqueued_at"] == "train (/srv/train.py:41)"


def test_a_collective_that_all_have_started_points_to_the_network(out):
    script = hung(True, True, True)
    script.event("counter", "nic", "", "rdma_port", 50 * S, S, pid=0, device="mlx5_0/1", link=0)
    [found] = [each for each in problems(script.write(out).path) if each["rule"] == "hang"]
    assert verdict([found]) == ("hang", "all_stuck", None)
    assert found["evidence"]["hosts"] == ["n1: ranks 0-2"]
    assert found["evidence"]["ports"][0].startswith("mlx5_0/1 of n1: link down, idle")


def test_a_rank_whose_full_queue_keeps_it_from_sending_is_not_to_blame(out):
    script = job(2)
    for rank, name in enumerate(["ncclSend", "ncclRecv"]):
        reduce(script, rank, 9 - rank, S - MS, name, peer=1 - rank)
        pending(script, rank, True, size=2, p2p=True)
        launch(script, rank, S, 60 * S, flags=OPEN)
    assert verdict(problems(script.write(out).path)) == ("hang", "all_stuck", None)


def test_a_gpu_that_waits_in_another_group_is_not_stuck(out):
    script = hung(True, False, True)
    pending(script, 1, True, seq=3, size=2, group="5")
    assert verdict(problems(script.write(out).path)) == ("hang", "not_visible", None)


def test_where_no_gpu_has_started_anything_none_is_blamed(out):
    assert verdict(problems(hung(False, False, False).write(out).path))[1:] == ("not_visible", None)


def test_lost_polls_blame_no_gpu(out):
    script = hung(True, False, True)
    script.event("gap", "", "", "lost", 30 * S, S, pid=0, source="torch-nccl", count=9)
    assert verdict(problems(script.write(out).path))[1:] == ("not_visible", None)


def test_without_starts_the_advice_says_how_to_get_them(out):
    script = job(2)
    for rank in (0, 1):
        reduce(script, rank, 7, S - MS)
        work(script, rank, 7, S, 60 * S, flags=OPEN, incomplete_ns=61 * S)
    [found] = problems(hang(script, 0, 1).write(out).path)
    assert found["cause"] == "not_visible" and "TORCH_NCCL_ENABLE_TIMING=1" in found["advice"]


def test_a_time_out_is_the_consequence_of_a_hang_shorter_than_hang_after(out):
    script = job(3)
    for rank in range(3):
        reduce(script, rank, 7, S - MS)
        pending(script, rank, rank != 2, until=11 * S + rank * MS, flags=0, timed_out=True)
        wait(script, rank, S, 10 * S + 50 * MS)
        launch(script, rank, 12 * S)  # the abort lets it go on for a moment
        script.happened("exit", 26 * S + rank * MS, pid=100 + rank, signal=6)
    findings = report(script.write(out).path)["findings"]
    assert [(f["severity"], f["rule"], f["cause"], f["rank"]) for f in findings] == [
        ("error", "hang", "gpu_stuck", 2),
        ("info", "crash", "timeout", None),
    ]


def test_pytorch_s_numbers_find_a_skipped_collective_after_an_attach(out):
    script = job(3)
    for rank in range(3):
        script.happened("attach", 0, pid=100 + rank)
        reduce(script, rank, 1, S - MS, origin="attach")
        pending(script, rank, True, seq=900, comm=Hex(1), count=4096 if rank == 2 else 1)
    [found] = problems(hang(script, 0, 1, 2).write(out).path)
    assert verdict([found]) == ("collective_mismatch", "size", 2)
    assert (found["evidence"]["seq"], found["evidence"]["hung_for_ns"]) == (900, 60 * S)


def polled(starts, host=lambda rank: 0, steps=40, every=2, at_end=False):
    """Each GPU reaches the step's collective after starts[rank]. A poll catches one in `every`."""
    script = job(len(starts))
    for step in range(steps):
        for rank, start in enumerate(starts):
            begin = step * STEP
            enqueue, poll = begin + host(rank) + 10 * MS, begin + (20 + step * 13 % 75) * MS
            launch(script, rank, begin + host(rank))
            reduce(script, rank, step + 1, enqueue)
            wait(script, rank, enqueue + US, begin + STEP - enqueue - US)
            script.step(step, begin, STEP, pid=100 + rank)
            seen = "started_ns" if poll >= begin + start else "not_started_ns"
            end = begin + STEP + MS
            polls = {"not_started_ns": enqueue + 2 * MS, "started_ns": end} if at_end else {}
            if poll > enqueue and step % every == every - 1:
                polls |= {seen: poll, "incomplete_ns": poll}
            work(script, rank, step + 1, enqueue, end - enqueue, completed_ns=end, **polls)
    return script


def test_a_gpu_that_starts_each_collective_late_is_slow(out):
    script = polled([60 * MS, 98 * MS, 60 * MS])
    for rank in range(3):
        script.process(100 + rank, rank, local_rank=rank)
        about = {"device": str(rank), "pci": f"0000:{rank}7:00.0", "utilization": 99}
        script.event(
            "counter", "gpu", "", "gpu", S, pid=0, sm_mhz=1980 - 700 * (rank == 1), **about
        )
    [found] = problems(script.write(out).path)
    assert verdict([found]) == ("straggler", "slow_gpu", 1)
    evidence = found["evidence"]
    assert (evidence["gpu"], evidence["pci"], evidence["clock_mhz"]) == ("1", "0000:17:00.0", 1280)


def test_a_slow_gpu_is_found_although_long_collectives_show_it_running_too(out):
    script = polled([35 * MS, 60 * MS, 35 * MS], steps=400, every=1)
    assert verdict(problems(script.write(out).path)) == ("straggler", "slow_gpu", 1)


def test_a_slow_gpu_is_found_although_most_polls_come_after_the_end(out):
    script = polled([60 * MS, 98 * MS, 60 * MS], steps=400, every=10, at_end=True)
    assert verdict(problems(script.write(out).path)) == ("straggler", "slow_gpu", 1)


def test_in_a_job_that_never_waits_the_gpu_that_is_never_seen_waiting_is_slow(out):
    script = job(2)
    for step, rank in itertools.product(range(200), range(2)):
        begin = step * STEP
        poll = {"not_started_ns": begin + 20 * MS, "incomplete_ns": begin + 20 * MS}
        if rank == 0 and step % 5 == 0:
            poll = {"started_ns": begin + 20 * MS, "incomplete_ns": begin + 20 * MS}
        reduce(script, rank, step + 1, begin)
        work(script, rank, step + 1, begin, STEP, size=2, completed_ns=begin + STEP, **poll)
        script.step(step, begin, STEP, pid=100 + rank)
    assert verdict(problems(script.write(out).path)) == ("straggler", "slow_gpu", 1)


def test_a_light_trace_does_not_blame_a_rank_that_may_stall_in_unprobed_launches(out):
    script = job(2)
    for rank in range(2):
        left_out = {"source": "cuda-runtime", "state": "left_out", "group": "hot"}
        script.event("coverage", "", "", "coverage", 0, 40 * STEP, pid=100 + rank, **left_out)
    for step, rank in itertools.product(range(40), range(2)):
        blocked = US if rank else 80 * MS
        script.call("ncclAllReduce", step * STEP, blocked, "collective", "nccl", pid=100 + rank)
        script.step(step, step * STEP, STEP, pid=100 + rank)
    assert not problems(script.write(out).path)


def test_a_gpu_whose_host_is_late_is_not_slow(out):
    script = polled([60 * MS, 98 * MS, 60 * MS], host=lambda rank: 38 * MS * (rank == 1))
    assert [(f["cause"], f["rank"]) for f in problems(script.write(out).path)] == [("unknown", 1)]


@pytest.mark.parametrize("start, bound", [(97 * MS, "gpu"), (15 * MS, "communication")])
def test_gpus_that_are_alike_are_healthy_and_the_bound_is_named(out, start, bound):
    result = report(polled([start] * 3, steps=60).write(out).path)
    assert (result["verdict"], result["jobs"][0]["bound"]) == ("healthy", bound)


def test_a_job_that_hardly_waits_is_bound_by_its_host_or_its_input(out):
    script = train(job(2), 2, lambda rank, step: 97 * MS)
    assert report(script.write(out).path)["jobs"][0]["bound"] == "host"
    for step in range(20):
        for pid in (100, 101):
            script.event(
                "range", "torch", "dataloader", "record_function", step * STEP, 60 * MS, pid=pid
            )
    assert report(script.write(out).path)["jobs"][0]["bound"] == "input"
    assert "The input limits the step" in sidelight("report", out).stdout


def queued(kernel, sleep=lambda rank: 0, drained=False, launches=100):
    """Launches that each take as long as a kernel, with one long one for the collective."""
    script = job(3)
    for step in range(12):
        for rank in range(3):
            now, end = step * STEP, (step + 1) * STEP
            if drained:
                wait(script, rank, now, US)
            now += sleep(rank) + 2 * US
            length = min(kernel(rank), (end - now) // (launches + 1))
            launch(script, rank, now, length - 20 * US, repeat=(launches - 1, length))
            now += (launches - 1) * length
            launch(script, rank, now, end - now - 20 * US)
            reduce(script, rank, step + 1, end - 10 * US)
            script.step(step, step * STEP, STEP, pid=100 + rank)
    return script


def test_launches_that_stall_on_a_full_queue_are_waits_and_show_a_slow_gpu(out):
    result = report(queued(lambda rank: 910 * US if rank == 2 else 700 * US).write(out).path)
    assert verdict(result["findings"]) == ("straggler", "slow_gpu", 2)
    assert result["findings"][0]["evidence"]["kernels_slower_percent"] == 30
    assert result["jobs"][0]["bound"] == "gpu"
    assert min(rank["wait_ns"] for rank in result["jobs"][0]["ranks"]) > 95 * MS


def test_a_slow_launch_on_a_stream_that_was_just_emptied_is_no_wait(out):
    [table] = report(queued(lambda rank: 700 * US, drained=True).write(out).path)["jobs"]
    assert max(rank["wait_ns"] for rank in table["ranks"]) < MS


def test_a_pause_that_the_gpu_s_backlog_covers_is_no_problem(out):
    script = queued(lambda rank: 500 * US, sleep=lambda rank: 40 * MS * (rank == 1))
    assert report(script.write(out).path)["verdict"] == "healthy"


@pytest.mark.parametrize("seen", ["with a step", "without a step", "not at all"])
def test_a_replayed_graph_carries_its_collectives(out, seen):
    script = job(3)
    for rank in range(3):
        script.process(100 + rank, rank, world_size=3)
        if seen == "with a step":
            script.step(0, 0, MS)
        if seen != "not at all":
            script.call("cudaStreamBeginCapture", 2 * MS, US, "graph", stream=Hex(5))
            reduce(script, rank, 1, 3 * MS)
            if seen == "with a step":
                script.step(1, MS, 3 * MS)
            script.call("cudaStreamEndCapture", 5 * MS, US, "graph", stream=Hex(5), template=Hex(8))
            script.call("cudaGraphInstantiate", 6 * MS, US, "graph", graph=Hex(9), template=Hex(8))
        for step in range(1, 21):
            ready = step * STEP + (45 if rank == 2 else 5) * MS
            script.call("cudaGraphLaunch", ready, 20 * US, "graph", graph=Hex(9), stream=Hex(0))
            wait(script, rank, ready + 30 * US, (step + 1) * STEP - ready - 30 * US)
    assert verdict(problems(script.write(out).path)) == ("straggler", "unknown", 2)


def test_a_thread_without_python_is_shown_with_the_main_thread_s_line(out):
    script = job(2)
    for rank, native in enumerate(["cuLaunchKernel", "clock_nanosleep"]):
        pid = 100 + rank
        script.happened("attach", 0, pid=pid)
        script.event("coverage", "", "", "coverage", 0, 5 * S, pid=pid, source="nccl", state="live")
        main = [("pthread_cond_wait", "/libc.so.6", 0), *LINE]
        script.event("sample", "stack", "", "snapshot", MS, pid=pid, stack=main)
        other = [(native, "/libcuda.so.1", 0)]
        script.event("sample", "stack", "", "snapshot", MS, pid=pid, tid=pid + 50, stack=other)
    [found] = problems(script.write(out).path)
    assert verdict([found]) == ("hang", "rank_stuck", 1)
    assert found["evidence"]["others"] == [
        "rank 0: waiting in cuLaunchKernel at train (/srv/train.py:41)"
    ]


def test_every_gpu_that_is_behind_what_its_group_has_completed_is_named(out):
    script = job(4)
    for rank in range(4):
        reduce(script, rank, 9, S - MS)
        if rank in (0, 2):
            work(script, rank, 8, S - MS, MS, size=4, completed_ns=S)
        seq = 9 if rank in (0, 2) else 6
        work(script, rank, seq, S, 60 * S, size=4, flags=OPEN, incomplete_ns=60 * S)
    [found] = problems(hang(script, *range(4)).write(out).path)
    assert verdict([found]) == ("hang", "gpu_stuck", 1) and found["evidence"]["ranks"] == "1,3"


def test_ranks_that_are_behind_in_different_groups_are_all_named(out):
    script = job(4)
    for rank in range(4):
        reduce(script, rank, 7, S - 2 * MS, comm=1 + rank // 2)
    for rank in (0, 3):
        reduce(script, rank, 8, S - MS, comm=1 + rank // 2)
    [found] = problems(hang(script, 0, 3).write(out).path)
    assert (found["evidence"]["ranks"], found["evidence"]["waiting_ranks"]) == ("1-2", "0,3")


@pytest.mark.parametrize(("seconds", "severity"), [(5, None), (20, "warning"), (40, "error")])
def test_a_standstill_is_judged_by_the_rhythm_of_the_job(out, seconds, severity):
    script = train(job(2), 2, lambda *_: STEP // 2)
    reduce(script, 0, 21, 20 * STEP + MS)
    wait(script, 0, 20 * STEP + 2 * MS, seconds * S, flags=OPEN)
    found = [
        (each["rule"], each["rank"], each["severity"]) for each in problems(script.write(out).path)
    ]
    assert found == ([("hang", 1, severity)] if severity else [])
