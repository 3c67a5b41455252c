"""NCCL calls: success on the stand-in, and arguments and errors on NVIDIA's own libraries."""

import signal
import sys
from collections import defaultdict

import pytest

from support import Job, Trace, attach, build, network, record, sandbox, sim, wait_until
from support.paths import WORKLOADS


def shared():
    return sim.program("collectives.c", libraries=[network.nccl()])


def static():
    sources = ["collectives.c", *sim.NCCL]
    return build.program(*sources, name="static-nccl", flags=sim.FLAGS, libraries=[sim.driver()])


def on_variant(flag):
    flags = [*sim.FLAGS, flag]
    library = build.library("libnccl.so.2", *sim.NCCL, flags=flags, libraries=[sim.driver()])
    return sim.program("collectives.c", libraries=[library])


def without_getters():
    return on_variant("-DncclCommUserRank=someOtherName")


def with_repeating_hashes():
    return on_variant("-DNCCL_VERSION=22304")


def by_rank(trace, output, **fields):
    """For each rank in order, its calls as their arguments plus a name."""
    lines = [line.split() for line in output.splitlines() if line.startswith("rank")]
    calls = [trace.calls(source="nccl", pid=int(pid), **fields) for _, pid in sorted(lines)]
    return [[{"name": call["name"], **call["args"]} for call in rank] for rank in calls]


def pick(calls, *keys):
    return [tuple(call.get(key) for key in keys) for call in calls]


@pytest.mark.parametrize("program", [shared, static])
def test_every_operation_has_its_arguments_and_number(out, program):
    trace = record(out, [program(), 3, "operations"], "-t", "nccl")
    for rank, calls in enumerate(by_rank(trace, trace.stdout)):
        after, before = (rank + 1) % 3, (rank - 1) % 3
        shown = [call for call in calls if "seq" in call]
        assert pick(shown, "name", "seq", "bytes", "dtype", "op", "root", "peer") == [
            ("ncclAllReduce", 1, 4000, "float32", "avg", None, None),
            ("ncclReduce", 2, 1600, "float64", "max", 1, None),
            ("ncclBroadcast", 3, 300, "uint8", None, 2, None),
            ("ncclBroadcast", 4, 400, "int8", None, 1, None),
            ("ncclSend", 1, 400, "int64", None, None, after),
            ("ncclRecv", 1, 400, "int64", None, None, before),
            ("ncclAllGather", 5, 2**33, "bfloat16", None, None, None),
            ("ncclReduceScatter", 6, 1200, "float16", "sum", None, None),
            ("ncclAlltoAll", 7, 2800, "int32", None, None, None),
            ("ncclGather", 8, 3200, "uint32", None, 0, None),
            ("ncclScatter", 9, 7200, "uint64", None, 2, None),
            ("ncclSend", 2, 400, "int64", None, None, after),
            ("ncclRecv", 2, 400, "int64", None, None, before),
        ]
        assert set(pick(shown, "comm_rank", "comm_size", "seq_origin")) == {(rank, 3, "create")}
        [(stream,)] = set(pick(shown, "stream"))
        assert int(stream, 16)
    assert len(trace.calls(category="group")) == 3 * 4
    [comm] = {call["args"]["comm"] for call in trace.calls() if call["category"] != "group"}
    [row] = [row for row in trace.stats("nccl_sum") if row["Name"] == "ncclBroadcast"]
    assert pick([row], "Num Calls", "Bytes", "Communicator", "Ranks") == [(6, 2100, comm, 3)]


def test_each_communicator_has_an_identity_and_numbers_of_its_own(out):
    trace = record(out, [shared(), 4, "life"], "-t", "nccl")
    members = defaultdict(set)
    for rank, calls in enumerate(by_rank(trace, trace.stdout)):
        life = [call for call in calls if call["name"].startswith("ncclComm")]
        assert pick(life, "name", "comm_rank", "comm_size") == [
            ("ncclCommInitRank", rank, 4),
            ("ncclCommDestroy", rank, 4),
            ("ncclCommInitRankConfig", rank, 4),
            ("ncclCommAbort", rank, 4),
            ("ncclCommInitRankScalable", rank, 4),
            ("ncclCommSplit", 1 - rank // 2, 2),
            ("ncclCommInitAll", 0, 2),
        ]
        assert life[0]["comm_handle"] == life[2]["comm_handle"], "the address was not reused"
        assert life[5]["parent_handle"] == life[4]["comm_handle"]
        assert pick(life[5:6], "color", "key") == [(rank % 2, -rank)]
        reductions = [call for call in calls if call["name"] == "ncclAllReduce"]
        assert [call["seq"] for call in reductions] == [1, 2, 3, 1, 2, 1, 1, 1]
        assert [call["seq"] for call in calls if call["name"] == "ncclSend"] == [1, 1]
        assert {call["seq_origin"] for call in reductions} == {"create"}
        for call in reductions:
            members[call["comm"]].add(rank)
    expected = [[0], [0, 1, 2, 3], [0, 1, 2, 3], [0, 2], [1], [1, 3], [2], [3]]
    assert sorted(map(sorted, members.values())) == expected


def attach_late(out, program, scenario="late", ranks=3):
    with Job([program, ranks, scenario]) as job:
        job.expect("ready", count=ranks)
        with attach(out, job, "-t", "nccl") as capture:
            job.resume(2 * ranks)
            job.wait()
            capture.finish()
        return by_rank(capture.trace, job.stdout)


def places(trace, output):
    """For each of the workload's processes in order, what was made of it."""
    pids = [int(line.split()[1]) for line in sorted(output.splitlines()) if line[:4] == "rank"]
    return pick(map(trace.process, pids), "rank", "world_size", "role", "job")


def members_by_count(ranks):
    """Who called ncclAllReduce together on each communicator, after the count of that call."""
    members = defaultdict(list)
    for rank, calls in enumerate(ranks):
        for call in calls:
            if call["name"] == "ncclAllReduce":
                members[call.get("comm")].append((call["count"], rank))
    return members


def test_identity_is_recovered_after_a_late_attach(out):
    ranks = attach_late(out, shared())
    comm = ranks[0][0]["comm"]
    for rank, calls in enumerate(ranks):
        keys = ("seq", "seq_origin", "comm", "comm_rank", "comm_size")
        assert pick(calls, *keys) == [(seq, "attach", comm, rank, 3) for seq in range(1, 6)]
    found = pick(Trace(out).info["processes"], "role", "rank", "job")
    job = f"nccl-{int(comm, 16):016x}"
    assert found == [*(("rank", rank, job) for rank in range(3)), ("launcher", None, None)]


def test_an_identity_that_cannot_be_recovered_is_unknown(out):
    for calls in attach_late(out, without_getters()):
        assert pick(calls, "bytes", "comm", "comm_rank", "comm_size") == [(8, None, None, None)] * 5
    assert {process["rank"] for process in Trace(out).info["processes"]} == {None}


def test_without_the_hash_the_unique_id_joins_the_ranks(out):
    trace = record(out, [without_getters(), 4, "life"], "-t", "nccl")
    ranks = by_rank(trace, trace.stdout)
    for rank, calls in enumerate(ranks):
        assert pick(calls[:4], "comm_rank", "comm_size") == [(rank, 4)] * 4
    members = [sorted({rank for _, rank in calls}) for calls in members_by_count(ranks).values()]
    assert sorted(members) == [[0], [0, 1, 2, 3], [0, 1, 2, 3], [0, 2], [1], [1, 3], [2], [3]]


@pytest.mark.parametrize("program", [shared, without_getters, with_repeating_hashes])
def test_two_splits_of_one_colour_stay_apart_and_none_is_taken_for_the_job(out, program):
    slurm = {"SLURM_JOB_ID": 7, "SLURM_PROCID": 0, "SLURM_NTASKS": 1}
    trace = record(out, [program(), 4, "splits"], "-t", "nccl", env=slurm)
    members = members_by_count(by_rank(trace, trace.stdout))
    groups = {1: ["02", "13"], 2: ["01", "23"], 3: ["02", "13"], 4: ["01", "23"], 5: ["0123"]}
    expected = [[(n, int(rank)) for rank in ranks] for n in groups for ranks in groups[n]]
    assert sorted(members.values()) == expected and None not in members
    assert places(trace, trace.stdout) == [(rank, 4, "rank", "7") for rank in range(4)]


def test_after_a_late_attach_the_widest_communicator_gives_the_rank(out):
    members = members_by_count(attach_late(out, shared(), "splits", 4))
    assert len(members) == 9
    ranks = [process for process in Trace(out).info["processes"] if process["role"] == "rank"]
    assert pick(ranks, "rank", "world_size") == [(rank, 4) for rank in range(4)]
    assert len({process["job"] for process in ranks}) == 1


def test_a_hash_that_is_seen_to_repeat_after_a_late_attach_is_unknown(out):
    first, *_ = attach_late(out, with_repeating_hashes(), "splits", 4)
    assert ["comm" in call for call in first] == [True, False, True, False, True]


def assert_jobs_of_their_own(trace):
    processes = [trace.process(pid) for pid in {call["pid"] for call in trace.calls()}]
    assert len({process["job"] for process in processes} - {None}) == 2
    for process in processes:
        assert process["role"] != "worker" and "rank_from" not in process["attributes"]


@pytest.mark.parametrize("program", [shared, without_getters])
def test_a_process_that_drives_several_gpus_is_each_member_of_its_own_job(out, program):
    trace = record(out, [program(), 2, "all-devices"], "-t", "nccl")
    ranks = by_rank(trace, trace.stdout, name="ncclAllReduce")
    for calls in ranks:
        assert pick(calls, "comm_rank", "comm_size") == [(2, 3), (1, 3), (0, 3)]
    assert [len(calls) for calls in members_by_count(ranks).values()] == [3, 3]
    assert_jobs_of_their_own(trace)


def test_several_gpus_of_one_process_are_its_own_job_after_a_late_attach_either(out):
    attach_late(out, shared(), "all-devices", 2)
    assert_jobs_of_their_own(Trace(out))


def test_lost_events_do_not_shift_the_numbers(out):
    with Job([shared(), 1, "flood"]) as job:
        job.expect("ready")
        with attach(out, job, "-t", "nccl", "--buffer-size", "64K") as capture:
            capture.signal(signal.SIGSTOP)
            sandbox.wait_for_state(capture.pid, "T")
            job.resume()
            job.expect("flooded")
            capture.signal(signal.SIGCONT)
            wait_until(lambda: Trace(out).calls(), "the rings to be drained")
            job.resume()
            job.wait()
            trace = capture.finish()
    assert trace.info["lost"] > 0
    assert pick([trace.calls()[-1]["args"]], "count", "seq") == [(2, 20_001)]


def has_resumed(trace):
    decisions = {event["args"]["decision"] for event in trace.events("counter", "budget")}
    states = {event["args"]["state"] for event in trace.events("coverage", open=True)}
    return "resume" in decisions and "paused" not in states


def test_numbers_are_not_said_to_count_from_creation_once_a_pause_has_hidden_some(out):
    with Job([shared(), 1, "flood-later"]) as job:
        job.expect("started")
        with attach(out, job, "-t", "nccl", "--budget", "0.1%") as capture:
            job.resume(2)
            job.expect("flooded")
            wait_until(lambda: has_resumed(Trace(out)), "the probes to resume")
            job.resume()
            job.wait()
    first, *_, last = [call["args"] for call in capture.trace.calls("ncclAllReduce")]
    assert (first["seq_origin"], last["seq_origin"], last["count"]) == ("create", "attach", 2)


def call_real(out, source, *libraries, calls=None):
    command = [sys.executable, WORKLOADS / "call_library.py", calls or source, *libraries]
    with Job(command) as job:
        job.expect("ready")
        with attach(out, job, "-t", source) as capture:
            job.resume()
            results = [int(word) for word in job.expect("results").split()[1:]]
    calls = [call for call in capture.trace.calls() if not call.get("nested")]
    assert [call["ret"] for call in calls] == results
    return [{"name": call["name"], "result": call["result"], **call["args"]} for call in calls]


@pytest.mark.full
@pytest.mark.parametrize("library", [network.old_nccl, network.new_nccl])
def test_real_nccl_shows_its_arguments_and_errors(out, library):
    init, start, end, reduce, send = call_real(out, "nccl", library())
    assert pick([init], "name", "comm_size", "comm_rank") == [("ncclCommInitRank", 8, 5)]
    assert pick([start, end], "result") == [("ncclSuccess",)] * 2
    assert pick([reduce, send], "result", "bytes", "op", "root", "peer", "stream", "comm") == [
        ("ncclInvalidArgument", 2000, "max", 3, None, "0x77", None),
        ("ncclInvalidArgument", 4000, None, None, 6, "0x77", None),
    ]


@pytest.mark.full
def test_collectives_with_a_config_are_named_and_numbered_as_the_plain_ones(out):
    *collectives, grow = call_real(out, "nccl", network.new_nccl(), calls="newest_nccl")
    assert pick(collectives, "name", "seq", "op", "root") == [
        ("ncclAllReduce", 1, "max", None),
        ("ncclAllReduce", 2, "max", None),
        ("ncclReduce", 3, "max", 3),
        ("ncclReduceScatter", 4, "max", None),
        ("ncclBroadcast", 5, None, 3),
        ("ncclGather", 6, None, 3),
        ("ncclScatter", 7, None, 3),
        ("ncclAllGather", 8, None, None),
        ("ncclAlltoAll", 9, None, None),
    ]
    assert set(pick(collectives, "bytes", "stream")) == {(2000, "0x77")}
    assert pick([grow], "name", "comm_size") == [("ncclCommGrow", 8)]


@pytest.mark.full
def test_real_cublas_shows_shapes_and_types(out):
    calls = call_real(
        out, "cublas", *map(network.torch_library, ["libcublasLt.so.13", "libcublas.so.13"])
    )
    assert pick(calls, "name", "transb", "m", "n", "k", "a_type", "c_type", "batch") == [
        ("cublasSgemm", "T", 10, 20, 30, None, None, None),
        ("cublasDgemmBatched", "T", 10, 20, 30, None, None, 7),
        ("cublasHgemmStridedBatched", "T", 10, 20, 30, None, None, 7),
        ("cublasGemmEx", "T", 10, 20, 30, "bfloat16", "float32", None),
        ("cublasGemmStridedBatchedEx", "T", 10, 20, 30, "bfloat16", "float32", 7),
    ]
    assert calls[0]["result"] == "CUBLAS_STATUS_NOT_INITIALIZED"


@pytest.mark.full
def test_real_cudnn_shows_convolutions_and_plans(out):
    libraries = [f"libcudnn{part}.so.9" for part in ("_graph", "_ops", "_cnn", "")]
    convolution, execute = call_real(out, "cudnn", *map(network.torch_library, libraries))
    expected = [("cudnnConvolutionForward", 6, 4096)]
    assert pick([convolution], "name", "algo", "workspace_bytes") == expected
    assert pick([execute], "name", "plan") == [("cudnnBackendExecute", "0x0")]
    assert execute["result"].startswith("CUDNN_STATUS_BAD_PARAM")
