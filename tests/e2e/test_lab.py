"""The lab is what it says: the stand-ins' model of a GPU, and real PyTorch on it."""

import re
import sys
import textwrap

import pytest

from support import lab, network, record, run, sim

NOT_READY = 600
# Each check is a process of its own, because the device's state lasts as long as the process.
PRELUDE = """
import os, sys, threading, time
from ctypes import CDLL, byref, c_size_t, c_void_p, create_string_buffer
cuda, nccl = map(CDLL, sys.argv[1:])
FLOAT32, UINT8 = 7, 1

def new(create, *arguments):
    handle = c_void_p()
    assert create(byref(handle), *arguments) == 0
    return handle

def launch(stream):
    return cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, None, None)

def all_reduce(rank, stream):
    assert nccl.ncclAllReduce(None, None, c_size_t(1), FLOAT32, 0, comms[rank], stream) == 0

kernel, event = new(cuda.cuModuleGetFunction, None, b"k"), new(cuda.cuEventCreate, 0)
first, second, third = (new(cuda.cuStreamCreate, 0) for _ in range(3))
comms = (c_void_p * 2)()
assert nccl.ncclCommInitAll(comms, 2, None) == 0
comms = [c_void_p(comm) for comm in comms]
"""


def printed_by(code):
    script = PRELUDE + textwrap.dedent(code)
    command = [sys.executable, "-u", "-c", script, sim.driver(), network.nccl()]
    return [int(word) for word in run(command, env={"SIM_KERNEL_US": 5}).stdout.split()]


def test_a_launch_blocks_once_its_stream_holds_1024_operations():
    assert printed_by("""
        launched = []
        def flood():
            while launch(first) == 0:
                launched.append(1)
        cuda.cuDevicePrimaryCtxSetFlags_v2(0, 4)
        cuda.sim_hang_next_kernel()
        thread = threading.Thread(target=flood, daemon=True)
        thread.start()
        while len(launched) < 1024:
            time.sleep(0.01)
        thread.join(0.1)
        print(len(launched), launch(second), cuda.cuStreamSynchronize(second))
    """) == [1024, 0, 0]


def test_an_event_behind_a_collective_completes_only_once_the_peer_has_started_it():
    assert printed_by("""
        all_reduce(0, first)
        cuda.cuEventRecord(event, first)
        time.sleep(0.01)
        print(cuda.cuEventQuery(event))
        all_reduce(1, second)
        print(cuda.cuEventSynchronize(event), cuda.cuEventQuery(event))
    """) == [NOT_READY, 0, 0]


def test_a_captured_collective_runs_at_each_replay_and_not_at_capture():
    assert printed_by("""
        cuda.cuStreamBeginCapture_v2(first, 0)
        for source, follower in (first, third), (third, first):
            all_reduce(0, source) if source is third else launch(source)
            cuda.cuEventRecord(event, source)
            cuda.cuStreamWaitEvent(follower, event, 0)
        graph = new(lambda graph: cuda.cuStreamEndCapture(first, graph))
        graph = new(cuda.cuGraphInstantiateWithFlags, graph, c_size_t(0))
        print(cuda.cuCtxSynchronize())
        for _ in range(2):
            cuda.cuGraphLaunch(graph, first)
            time.sleep(0.01)
            print(cuda.cuStreamQuery(first))
            all_reduce(1, second)
            print(cuda.cuCtxSynchronize())
    """) == [0, NOT_READY, 0, NOT_READY, 0]


def test_a_group_of_sends_and_receives_carries_small_messages():
    assert printed_by("""
        sent = [create_string_buffer(bytes([value])) for value in (11, 22)]
        received = [create_string_buffer(1) for _ in sent]
        for rank, stream in enumerate([first, second]):
            nccl.ncclGroupStart()
            nccl.ncclSend(sent[rank], c_size_t(1), UINT8, 1 - rank, comms[rank], stream)
            nccl.ncclRecv(received[rank], c_size_t(1), UINT8, 1 - rank, comms[rank], stream)
            nccl.ncclGroupEnd()
        print(cuda.cuCtxSynchronize(), *(message.raw[0] for message in received))
    """) == [0, 22, 11]


@pytest.mark.parametrize("error", [700, 214])
def test_a_kernels_error_shows_after_its_launch_and_stays(error):
    assert printed_by(f"""
        cuda.sim_fail_next_kernel({error})
        print(launch(first), cuda.cuStreamSynchronize(first))
        print(launch(second), cuda.cuEventQuery(event), cuda.cuCtxSynchronize())
    """) == [0, *[error] * 4]


def train(out, release, *options):
    """For each of two ranks, the names of its calls."""
    command = lab.command("--steps=4", "--layers=2", *options, ranks=2, release=release)
    trace = record(out, command, "-t", "cuda-runtime,nccl", env=lab.environment(release))
    assert sorted(re.findall(r"rank (\d): median step", trace.stdout)) == ["0", "1"]
    pids = {p["rank"]: p["pid"] for p in trace.info["processes"] if p["role"] == "rank"}
    return [[call["name"] for call in trace.calls(pid=pids[rank])] for rank in (0, 1)]


@pytest.mark.full
def test_new_pytorch_replays_a_captured_step(out):
    for names in train(out, "2.16", "--graph"):
        replays = names[names.index("cudaGraphLaunch") :]
        assert replays.count("cudaGraphLaunch") == 4
        assert any(name.startswith("ncclAllReduce") for name in names)
        assert not any(name.startswith("ncclAllReduce") for name in replays)


@pytest.mark.full
def test_old_pytorch_runs_a_pipeline(out):
    first, last = train(out, "2.11", "--parallel=pipeline")
    microbatches = 4 * 4
    assert first.count("ncclSend") == last.count("ncclRecv") >= microbatches
    assert last.count("ncclSend") == first.count("ncclRecv") >= microbatches
