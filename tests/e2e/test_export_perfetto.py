"""Perfetto exports, read by Perfetto's published definitions."""

import collections
import random

from support.dictation import Dictation, Enum, Hex
from support.exports import export, read_timeline, timeline


def test_slices_nest_and_carry_arguments_and_stacks(out):
    story = Dictation()
    main = story.thread(41, rank=0)
    stack = [("cudaMalloc", "/lib/libcudart.so", 0), ("step", "/a/train.py", 88)]
    args = {
        "ret": Enum(2, "cudaErrorMemoryAllocation"),
        "ptr": Hex(2**63),
        "bytes": 9,
        "stream": None,
    }
    story.event("syscall", "ioctl", main, 30, 10, "syscall", {"ret": -22})
    story.event("call", "cudaMalloc", main, 20, 30, "cuda-runtime/alloc", args, stack=stack)
    story.event("range", "range", main, 10, 50, "torch/forward", {"name": "forward"})
    story.event("range", "step", main, 15, 55, "torch/step", {"step": 3})
    shown = timeline(story.write(out))

    ioctl, malloc, forward, step = shown.slices
    found = [(each.name, each.ts, each.dur, each.depth) for each in (forward, malloc, ioctl)]
    assert found == [("forward", 10, 50, 0), ("cudaMalloc", 20, 30, 1), ("ioctl", 30, 10, 2)]
    assert shown.tracks[forward.track].thread.tid == 41
    assert ioctl.args == {"ret": -22}
    assert malloc.args == {"ret": "cudaErrorMemoryAllocation", "ptr": hex(2**63), "bytes": 9}
    assert malloc.stack == ["step (train.py:88)", "cudaMalloc"]
    assert (shown.path(step.track), step.args) == (("rank 0: python", "steps"), {"step": 3})


def test_a_hung_call_nests_in_the_ranges_around_it(out):
    story = Dictation()
    main = story.thread(41)
    for name, ts in (("epoch", 10), ("cuCtxSynchronize", 30), ("backward", 20)):
        story.event("call", name, main, ts, 900 - ts, flags=["open"])
    shown = timeline(story.write(out))
    depths = {each.name: each.depth for each in shown.slices}
    assert depths == {"epoch": 0, "backward": 1, "cuCtxSynchronize": 2}
    assert all(each.args == {"open": True} for each in shown.slices)


def test_crossing_and_tied_slices_keep_their_own_times(out):
    generator = random.Random(5)
    spans = [(generator.randrange(3000), generator.randrange(12) ** 2) for _ in range(3000)]
    story = Dictation()
    main = story.thread(41)
    # Only nearly in order of their ends, as a capture gives them.
    for ts, dur in sorted(spans, key=lambda span: sum(span) + generator.randrange(20)):
        story.event("range", "range", main, ts, dur, "nvtx/user", {"name": f"{ts}+{dur}"})
    shown = timeline(story.write(out))
    assert sorted(each.name for each in shown.slices) == sorted(f"{ts}+{dur}" for ts, dur in spans)
    assert all(each.name == f"{each.ts}+{each.dur}" for each in shown.slices)
    assert max(each.depth for each in shown.slices) >= 2


def test_a_range_around_many_calls_stays_on_its_thread(out):
    story = Dictation()
    main = story.thread(41)
    story.event("call", "cuInit", main, 0, 5, repeat=(20_000, 10))
    story.event("range", "epoch", main, 107, 10**6)
    shown = timeline(story.write(out))
    assert len({each.track for each in shown.slices}) == 1
    assert collections.Counter(each.depth for each in shown.slices) == {0: 12, 1: 19_989}


def test_processes_come_in_rank_order_and_hosts_stay_apart(tmp_path):
    for host, ranks in (("a", [10, 1]), ("b", [2, 0])):
        story = Dictation(host)
        story.event("process", "attach", story.thread(40, comm="torchrun"), 0)
        story.event("process", "fork", story.thread(41, comm="torchrun"), 1)
        story.event("process", "fork", story.thread(39, rank=ranks[0], role="worker"), 2)
        for pid, rank in enumerate(ranks, 41):
            story.event("call", "cuInit", story.thread(pid, rank=rank, execs=1), 5, 5)
        story.write(tmp_path / f"{host}.sltrace")
    shown = timeline(tmp_path / "a.sltrace", tmp_path / "b.sltrace")

    ranks = ["rank 0", "rank 1", "rank 2", "rank 2 worker", "rank 10", "rank 10 worker"]
    names = [f"{rank}: python" for rank in ranks] + ["torchrun"] * 2
    assert [track.process.process_name for track in shown.processes] == names
    assert [track.sibling_order_rank for track in shown.processes] == [*range(1, 9)]
    assert shown.tracks[0].process_ordering == shown.tracks[0].PROCESS_ORDERING_EXPLICIT
    pids = {track.process.pid for track in shown.processes}
    assert pids == {pid + shift for pid in range(39, 43) for shift in (0, 10**7)}
    assert len({each.track for each in shown.named("cuInit")}) == 4


def test_thread_states_and_cpus(out):
    story = Dictation()
    main = story.thread(41, rank=3)
    story.event("sched", "running", main, 0, 10, "sched", {"cpu": 1})
    story.event("sched", "blocked", main, 10, 20, "sched", {"woken_by_comm": "peer"})
    story.event("sched", "running", main, 30, 5, "sched", {"cpu": 0})
    shown = timeline(story.write(out))
    states = ("rank 3: python", "python", "thread state")
    assert sorted((shown.path(s.track), s.name, s.ts, s.dur) for s in shown.slices) == [
        (("n1", "CPUs", "CPU 0"), "rank 3: python 41", 30, 5),
        (("n1", "CPUs", "CPU 1"), "rank 3: python 41", 0, 10),
        (states, "blocked", 10, 20),
        (states, "running", 0, 10),
        (states, "running", 30, 5),
    ]
    assert len({each.track for each in shown.slices}) == 3


def test_counters_of_nics_and_gpus(out):
    story = Dictation()
    tenth = 10**8
    for i, (sent, link) in enumerate([(500, "up"), (700, "up"), (0, "down")]):
        port = {"device": "mlx5_0/1", "tx_bytes": sent, "errors": i, "drops": None, "link": link}
        story.event("counter", "rdma_port", None, i * tenth, tenth, "nic", port)
    story.event("counter", "gpu", None, 4 * tenth, 0, "gpu", {"device": "0", "utilization": 97})
    xid = {"device": "0", "xid": 79, "message": "fell off the bus"}
    story.event("counter", "xid", None, 5 * tenth, 0, "gpu", xid)
    shown = timeline(story.write(out))
    assert shown.counters == {
        ("n1", "nic mlx5_0/1", "tx_bytes/s"): [(0, 5000), (tenth, 7000), (2 * tenth, 0)],
        ("n1", "nic mlx5_0/1", "errors"): [(0, 0), (tenth, 1), (2 * tenth, 2)],
        ("n1", "gpu 0", "utilization"): [(4 * tenth, 97)],
    }
    assert [(s.name, s.args) for s in shown.slices] == [("up", {}), ("down", {}), ("xid", xid)]


def test_flows_link_one_operation_across_ranks(out):
    story = Dictation()
    ranks = [story.thread(41 + rank, rank=rank) for rank in range(3)]
    now = iter(range(10, 1000, 10))

    def call(name, rank, comm, seq, origin="create", **more):
        args = {"comm": Hex(comm), "comm_rank": rank, "seq": seq, "seq_origin": origin, **more}
        about = "nccl/p2p" if more else "nccl/collective"
        story.event("call", name, ranks[rank], next(now), 5, about, args)

    for rank in range(3):
        call("first", rank, 0xAA, 1)
        call("second", rank, 0xAA, 2)
        call("other", rank, 0xBB, 1)
        call("late", rank, 0xCC, 1, "attach")
        gloo = {"group": 0, "seq": 1, "async": True}
        story.event("range", "all_reduce", ranks[rank], next(now), 5, "torch/collective", gloo)
    for sender, receiver in ((0, 1), (1, 0)):
        call("ncclSend", sender, 0xAA, 1, peer=receiver)
        call("ncclRecv", receiver, 0xAA, 1, peer=sender)
    output = out.with_name("flows")
    assert "3 collectives have no arrows" in export("perfetto", output, story.write(out)).stderr

    shown, flows = read_timeline(output), collections.defaultdict(list)
    for each in shown.slices:
        for flow in each.flows:
            flows[flow].append((each.name, shown.path(each.track)[0][5]))
    assert [*flows.values()] == [
        *([(name, rank) for rank in "012"] for name in ("first", "second", "other", "all_reduce")),
        [("ncclSend", "0"), ("ncclRecv", "1")],
        [("ncclSend", "1"), ("ncclRecv", "0")],
    ]


def test_what_was_not_recorded_is_marked(out):
    story = Dictation()
    main = story.thread(41)
    story.event("gap", "unprobed", main, 0, 20, args={"source": "cuda-driver", "reason": "exec"})
    story.event("gap", "lost", None, 30, 10, args={"source": "sched", "count": 7})
    for state in ("live", "absent", "stripped"):
        story.event("coverage", "coverage", main, 25, 25, args={"source": "nccl", "state": state})
    shown = timeline(story.write(out, complete=False))
    assert [(shown.path(s.track), s.name, s.ts, s.dur) for s in shown.slices] == [
        (("python", "not recorded"), "unprobed", 0, 20),
        (("n1", "not recorded"), "lost", 30, 10),
        (("python", "not recorded"), "uncovered: nccl (stripped)", 25, 25),
        (("n1", "not recorded"), "trace cut off", 50, 0),
    ]


def test_names_survive_when_interning_starts_afresh(out):
    story = Dictation()
    main = story.thread(41)
    names = [f"{i:016000}" for i in range(2200)]
    for i, name in enumerate(names):
        args = {"kernel": name, "ret": Enum(0, "ok")}
        story.event("call", "launch", main, 10 * i, 5, args=args, stack=[("f", "a.py", 1)])
    shown = timeline(story.write(out))
    assert shown.resets == 2
    assert [each.args["kernel"] for each in shown.slices] == names
    assert {(s.name, s.args["ret"], *s.stack) for s in shown.slices} == {
        ("launch", "ok", "f (a.py:1)")
    }
