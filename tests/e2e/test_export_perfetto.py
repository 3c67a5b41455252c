"""Perfetto exports, read by Perfetto's published definitions."""

import collections
import random

from support import network, record, scripted, sim
from support.exports import export, read_timeline, timeline
from support.synthetic import OPEN, Enum, Hex, Script


def test_slices_nest_and_carry_arguments_and_stacks(out):
    script = Script().process(41, rank=0)
    stack = [("cudaMalloc", "/lib/libcudart.so", 0), ("step", "/a/train.py", 88)]
    args = {
        "ret": Enum(2, "cudaErrorMemoryAllocation"),
        "ptr": Hex(2**63),
        "bytes": 9,
        "stream": None,
    }
    script.event("syscall", "syscall", "", "ioctl", 30, 10, ret=-22)
    script.event("call", "cuda-runtime", "alloc", "cudaMalloc", 20, 30, stack=stack, **args)
    script.event("range", "torch", "forward", "range", 10, 50, name="forward")
    script.event("range", "torch", "step", "step", 15, 55, step=3)
    shown = timeline(script.write(out).path)

    ioctl, malloc, forward, step = shown.slices
    found = [(each.name, each.ts, each.dur, each.depth) for each in (forward, malloc, ioctl)]
    assert found == [("forward", 10, 50, 0), ("cudaMalloc", 20, 30, 1), ("ioctl", 30, 10, 2)]
    assert shown.tracks[forward.track].thread.tid == 41
    assert ioctl.args == {"ret": -22}
    assert malloc.args == {"ret": "cudaErrorMemoryAllocation", "ptr": hex(2**63), "bytes": 9}
    assert malloc.stack == ["step (train.py:88)", "cudaMalloc"]
    assert (shown.path(step.track), step.args) == (("rank 0: python", "steps"), {"step": 3})


def test_a_hung_call_nests_in_the_ranges_around_it(out):
    script = Script().process(41)
    for name, ts in (("epoch", 10), ("cuCtxSynchronize", 30), ("backward", 20)):
        script.event("call", "", "", name, ts, 900 - ts, flags=OPEN)
    shown = timeline(script.write(out).path)
    depths = {each.name: each.depth for each in shown.slices}
    assert depths == {"epoch": 0, "backward": 1, "cuCtxSynchronize": 2}
    assert all(each.args == {"open": True} for each in shown.slices)


def test_crossing_and_tied_slices_keep_their_own_times(out):
    generator = random.Random(5)
    spans = [(generator.randrange(3000), generator.randrange(12) ** 2) for _ in range(3000)]
    script = Script().process(41)
    # Only nearly in order of their ends, as a capture gives them.
    for ts, dur in sorted(spans, key=lambda span: sum(span) + generator.randrange(20)):
        script.event("range", "nvtx", "user", "range", ts, dur, name=f"{ts}+{dur}")
    shown = timeline(script.write(out, as_given=True).path)
    assert sorted(each.name for each in shown.slices) == sorted(f"{ts}+{dur}" for ts, dur in spans)
    assert all(each.name == f"{each.ts}+{each.dur}" for each in shown.slices)
    assert max(each.depth for each in shown.slices) >= 2


def test_a_range_around_many_calls_stays_on_its_thread(out):
    script = Script().process(41)
    script.event("call", "", "", "cuInit", 0, 5, repeat=(20_000, 10))
    script.event("range", "", "", "epoch", 107, 10**6)
    shown = timeline(script.write(out).path)
    assert len({each.track for each in shown.slices}) == 1
    assert collections.Counter(each.depth for each in shown.slices) == {0: 12, 1: 19_989}


def test_processes_come_in_rank_order_and_hosts_stay_apart(tmp_path):
    for host, ranks in (("a", [10, 1]), ("b", [2, 0])):
        script = Script(host)
        script.process(40, comm="torchrun").event("process", "", "", "attach", 0)
        script.process(41, comm="torchrun").event("process", "", "", "fork", 1)
        script.process(39, rank=ranks[0], role="worker").event("process", "", "", "fork", 2)
        for pid, rank in enumerate(ranks, 41):
            script.process(pid, rank=rank, exec_count=1, ts=3).event("call", "", "", "cuInit", 5, 5)
        script.write(tmp_path / f"{host}.sltrace")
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
    script = Script().process(41, rank=3)
    script.event("sched", "sched", "", "running", 0, 10, cpu=1)
    script.event("sched", "sched", "", "blocked", 10, 20, woken_by_comm="peer")
    script.event("sched", "sched", "", "running", 30, 5, cpu=0)
    shown = timeline(script.write(out).path)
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
    script = Script()
    tenth = 10**8
    for i, (sent, link) in enumerate([(500, "up"), (700, "up"), (0, "down")]):
        port = {"device": "mlx5_0/1", "tx_bytes": sent, "errors": i, "drops": None, "link": link}
        script.event("counter", "nic", "", "rdma_port", i * tenth, tenth, pid=0, **port)
    script.event("counter", "gpu", "", "gpu", 4 * tenth, 0, pid=0, device="0", utilization=97)
    xid = {"device": "0", "xid": 79, "message": "fell off the bus"}
    script.event("counter", "gpu", "", "xid", 5 * tenth, 0, pid=0, **xid)
    shown = timeline(script.write(out).path)
    assert shown.counters == {
        ("n1", "nic mlx5_0/1", "tx_bytes/s"): [(0, 5000), (tenth, 7000), (2 * tenth, 0)],
        ("n1", "nic mlx5_0/1", "errors"): [(0, 0), (tenth, 1), (2 * tenth, 2)],
        ("n1", "gpu 0", "utilization"): [(4 * tenth, 97)],
    }
    assert [(s.name, s.args) for s in shown.slices] == [("up", {}), ("down", {}), ("xid", xid)]


def test_flows_link_one_operation_across_ranks(out):
    script = Script()
    for rank in range(3):
        script.process(41 + rank, rank, job="job")
    now = iter(range(10, 1000, 10))

    def call(name, rank, comm, seq, origin="create", **more):
        args = {"comm": Hex(comm), "comm_rank": rank, "seq": seq, "seq_origin": origin, **more}
        category = "p2p" if more else "collective"
        script.event("call", "nccl", category, name, next(now), 5, pid=41 + rank, **args)

    for rank in range(3):
        call("first", rank, 0xAA, 1)
        call("second", rank, 0xAA, 2)
        call("other", rank, 0xBB, 1)
        call("late", rank, 0xCC, 1, "attach")
        gloo = {"group": 0, "seq": 1, "async": True}
        script.event(
            "range", "torch", "collective", "all_reduce", next(now), 5, pid=41 + rank, **gloo
        )
    for sender, receiver in ((0, 1), (1, 0)):
        call("ncclSend", sender, 0xAA, 1, peer=receiver)
        call("ncclRecv", receiver, 0xAA, 1, peer=sender)
    output = out.with_name("flows")
    assert (
        "3 collectives have no arrows" in export("perfetto", output, script.write(out).path).stderr
    )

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
    script = Script().process(41)
    script.event("gap", "", "", "unprobed", 0, 20, source="cuda-driver", reason="exec")
    script.event("gap", "", "", "lost", 30, 10, pid=0, source="sched", count=7)
    for state in ("live", "absent", "stripped"):
        script.event("coverage", "", "", "coverage", 25, 25, source="nccl", state=state)
    shown = timeline(script.write(out, finish=False).path)
    assert [(shown.path(s.track), s.name, s.ts, s.dur) for s in shown.slices] == [
        (("python", "not recorded"), "unprobed", 0, 20),
        (("n1", "not recorded"), "lost", 30, 10),
        (("python", "not recorded"), "uncovered: nccl (stripped)", 25, 25),
        (("n1", "not recorded"), "trace cut off", 50, 0),
    ]


def test_a_real_capture_keeps_every_time_and_needs_no_extra_tracks(out):
    job = scripted.command("threads=2", "copies=200", "children=2", "exec", "launches=20")
    trace = record(out, job, "--syscall-threshold", "0")
    shown = timeline(out)
    for kind in ("call", "syscall", "sched"):
        events = collections.Counter((e["name"], e["ts"], e["dur"]) for e in trace.events(kind))
        assert events
        assert events <= collections.Counter((s.name, s.ts, s.dur) for s in shown.slices)
    assert {each.depth for each in shown.named("cuLaunchKernel")} == {1}
    assert len(shown.processes) == 3
    assert "overlapping" not in {track.name for track in shown.tracks.values()}


def test_recorded_nccl_calls_are_linked(out):
    program = sim.program("collectives.c", libraries=[network.nccl()])
    record(out, [program, 3, "operations"], "-t", "nccl")
    flows = collections.defaultdict(list)
    for each in timeline(out).slices:
        if "seq" in each.args:
            flows[each.flows[0]].append((each.name, each.args["comm_rank"]))
    linked = [sorted(members) for members in flows.values()]
    assert [("ncclAllReduce", rank) for rank in range(3)] in linked
    assert [("ncclRecv", 0), ("ncclSend", 2)] in linked
    assert all(len(members) == 3 - (members[0][0] == "ncclRecv") for members in linked)
