"""Real torchrun with two gloo ranks and DataLoader workers, on the wheel from PyPI."""

import collections
import types

import pytest

from support import Job, attach, pytorch, record, run, sidelight, stacks
from support.paths import WORKLOADS
from support.stacks import python_frames

pytestmark = pytest.mark.full

STEPS, RANKS = 12, (0, 1)
SCRIPT = str(WORKLOADS / "train.py")


def losses(printed):
    found = sorted(line for line in printed.splitlines() if line.startswith("losses"))
    assert [len(line.split()) for line in found] == [2 + STEPS] * len(RANKS)
    return found


def script_line(frames):
    return next(line for _, file, line in python_frames(frames) if file == SCRIPT)


@pytest.fixture(scope="module")
def untraced_losses():
    return losses(run(pytorch.torchrun("train.py", "train"), env=pytorch.ENVIRONMENT).stdout)


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    path = tmp_path_factory.mktemp("launched") / "launched.sltrace"
    return record(path, pytorch.torchrun("train.py", "train"), env=pytorch.ENVIRONMENT)


@pytest.fixture(scope="module")
def attached(tmp_path_factory):
    """A job that trains and then hangs under one capture, and is looked at again after that."""
    directory = tmp_path_factory.mktemp("attached")
    seen = types.SimpleNamespace()
    with pytorch.running("train.py", "pause", "train", "hang") as job:
        job.expect("paused", count=2)
        with attach(directory / "first.sltrace", job) as capture:
            job.resume(2)
            seen.lines = [int(job.expect(word).split()[-1]) for word in ("reducing", "sleeping")]
            stall = {"kind": "sample", "name": "snapshot", "rank": 1}
            stacks.wait_for_event(capture, lambda e: e["args"]["reason"] == "stall", **stall)
        seen.threads = stacks.threads(job.pid)
        seen.text = sidelight("stacks", "--pid", job.pid).stdout
        with attach(directory / "late.sltrace", job) as late:
            pass
        seen.trace, seen.late, seen.stdout = capture.trace, late.trace, job.stdout
    return seen


@pytest.fixture(params=["launched", "attached"])
def trained(request):
    """A trace of the training, and what the job printed."""
    value = request.getfixturevalue(request.param)
    return getattr(value, "trace", value), value.stdout


def test_the_losses_equal_an_untraced_runs(trained, untraced_losses):
    assert losses(trained[1]) == untraced_losses


@pytest.mark.parametrize("rank", RANKS)
def test_the_step_count_is_exact_and_each_step_has_its_parts(trained, rank):
    trace = trained[0]
    steps = trace.events("range", "step", rank=rank)
    assert [step["args"]["step"] for step in steps] == list(range(STEPS))
    for step, following in zip(steps, steps[1:]):
        assert step["ts"] + step["dur"] == following["ts"]
    for step in steps:
        names = collections.Counter(
            event["name"].split("#")[0]
            for event in trace.events("range", pid=step["pid"])
            if step["ts"] <= event["ts"] < step["ts"] + step["dur"]
            and event["name"] not in ("step", "gc", "broadcast", "update")
        )
        parts = ["enumerate(DataLoader)", "my label", "DistributedDataParallel.forward"]
        parts += ["Optimizer.zero_grad", "backward", "all_reduce", "Optimizer.step"]
        assert names == collections.Counter(parts)
    assert len(trace.events("range", "update", rank=rank, source="nvtx")) == STEPS
    assert trace.info["lost"] == 0


def test_collectives_agree_across_ranks_and_name_the_line_that_caused_them(launched):
    ranks = [launched.events("range", category="collective", rank=rank) for rank in RANKS]
    first, second = ([(event["name"], event["args"]) for event in events] for events in ranks)
    assert [(name, {**args, "comm_rank": 1}) for name, args in first] == second
    assert len({args["comm"] for _, args in first}) == 1
    assert {(args["comm_rank"], args["comm_size"]) for _, args in first} == {(0, 2)}
    assert [args["seq"] for _, args in first] == list(range(1, len(first) + 1))
    assert {(args["group"], args["nranks"]) for _, args in first} == {(0, 2)}
    source = (WORKLOADS / "train.py").read_text().splitlines()
    (row,) = [row for row in launched.stats("callsite_sum") if row["Name"] == "all_reduce"]
    line = 1 + source.index("    loss.backward()")
    assert (row["Call Site"], row["Num Calls"]) == (f"{SCRIPT}:{line}", 2 * STEPS)


def test_step_sum_adds_up(launched):
    for rank, row in zip(RANKS, launched.stats("step_sum"), strict=True):
        backward = sum(event["dur"] for event in launched.events("range", "backward", rank=rank))
        assert (row["Process"], row["Steps"]) == (f"rank {rank}", STEPS)
        assert row["Backward (ns)"] == backward // STEPS
        parts = [row[f"{part} (ns)"] for part in ("DataLoader", "Forward", "Backward", "Optimizer")]
        assert min(parts) > 0 and sum(parts) <= row["Avg (ns)"]


def test_stacks_shows_the_lines_of_a_stuck_rank_and_of_its_sleeping_peer(attached):
    main = [t for t in attached.threads if t["role"] == "rank" and t["pid"] == t["tid"]]
    assert [(t["rank"], t["syscall"]) for t in main] == [(0, "futex"), (1, "clock_nanosleep")]
    assert [script_line(thread["frames"]) for thread in main] == attached.lines
    assert python_frames(main[0]["frames"])[0][0] == "all_reduce"
    assert all(f"train.py:{line})" in attached.text for line in attached.lines)
    workers = [t for t in attached.threads if t["role"] == "worker" and t["pid"] == t["tid"]]
    assert len(workers) == 4
    assert all("_worker_loop" in stacks.functions(worker["frames"]) for worker in workers)


@pytest.mark.parametrize(("which", "reason"), [("trace", "stall"), ("late", "attach")])
def test_a_trace_shows_the_same_lines_whenever_it_began(attached, which, reason):
    trace = getattr(attached, which)
    pids = [t["pid"] for t in attached.threads if t["role"] == "rank" and t["pid"] == t["tid"]]
    for pid, line in zip(pids, attached.lines, strict=True):
        samples = trace.events("sample", "snapshot", tid=pid)
        last = [sample for sample in samples if sample["args"]["reason"] == reason][-1]
        assert script_line(last["stack"]) == line


def test_what_stays_open_has_its_line(attached):
    (reduction,) = attached.trace.events("range", "all_reduce", open=True)
    (sleep,) = attached.trace.events("syscall", "clock_nanosleep", rank=1, open=True)
    assert [script_line(event["stack"]) for event in (reduction, sleep)] == attached.lines


@pytest.fixture(scope="module")
def hazards(tmp_path_factory):
    """What the script prints untraced and traced, and the trace."""
    command = [pytorch.python(), WORKLOADS / "hazards.py"]
    untraced = run(command, env=pytorch.ENVIRONMENT).stdout
    with Job(command, env=pytorch.ENVIRONMENT) as job:
        job.expect("ready")
        with attach(tmp_path_factory.mktemp("hazards") / "hazards.sltrace", job) as capture:
            job.resume()
            job.wait()
            return untraced, job.stdout, capture.finish()


def test_exceptions_and_coroutines_leave_the_job_as_it_is_untraced(hazards):
    untraced, traced, _ = hazards
    assert traced == untraced
    assert (traced.count(" threw "), traced.count("unraisable")) == (6, 1)
    assert traced.count("finished True") == 6 and traced.endswith("done\n")


def test_ranges_end_where_exceptions_and_coroutines_end_them(hazards):
    trace = hazards[2]
    (training,) = trace.events("range", "training")
    before = [event for event in trace.events("range") if event["ts"] < training["ts"]]
    assert not any(event.get("open") or event.get("end_unknown") for event in before)
    names = collections.Counter(event["name"].split("#")[0] for event in before)
    for name in ("label", "nvtx", "backward", "Optimizer.step", "enumerate(DataLoader)"):
        assert names[name] == 2, name
    assert names["meanwhile"] == 6
    (reduction,) = trace.events("range", "all_reduce")
    assert reduction["args"]["failed"]
    (first,), (second,) = (trace.events("range", name) for name in ("first", "second"))
    assert first["ts"] < second["ts"] < first["ts"] + first["dur"] < second["ts"] + second["dur"]


def test_accumulation_and_two_optimizers_make_one_step_with_inferred_forward_passes(hazards):
    trace = hazards[2]
    (training,) = trace.events("range", "training")
    after = [
        event for event in trace.events("range") if event["ts"] + event["dur"] > training["ts"]
    ]
    names = collections.Counter(event["name"] for event in after)
    assert (names["step"], names["backward"], names["forward"]) == (2, 4, 4)
    assert all(event["args"]["inferred"] for event in after if event["name"] == "forward")
