"""SQLite exports, on their own and beside one from the real nsys."""

import json
import re

import pytest

from support import ROOT
from support.dictation import WALL_START, Dictation, Enum, Hex
from support.exports import database

GLOBAL_TID = 1 << 48 | 41 << 24 | 43


@pytest.fixture
def story():
    return Dictation()


@pytest.fixture
def main(story):
    return story.thread(41, 43, rank=2)


def rows(connection, query):
    return connection.execute(query).fetchall()


def test_cuda_calls_count_once(out, story, main):
    launch = {"ret": Enum(0, "cudaSuccess"), "kernel": "gemm", "grid_x": 8}
    stack = [("", "/lib/libtorch.so", 0), ("step", "/a/train.py", 88)]
    story.event("call", "cuLaunchKernel", main, 11, 2, "cuda-driver", launch, flags=["nested"])
    story.event("call", "cudaLaunchKernel", main, 10, 5, "cuda-runtime", launch, stack=stack)
    story.event("call", "cuLaunchKernelEx", main, 21, 2, "cuda-driver", launch, flags=["nested"])
    story.event("call", "ncclAllReduce", main, 20, 5, "nccl/collective")
    story.event("call", "cudaDeviceSynchronize", main, 30, 70, "cuda-runtime", flags=["open"])
    db = database(story.write(out))

    calls = """SELECT value, start, end, label, globalTid, returnValue
        FROM CUPTI_ACTIVITY_KIND_RUNTIME
        JOIN StringIds s ON s.id = nameId JOIN ENUM_NSYS_EVENT_CLASS c ON c.id = eventClass"""
    assert rows(db, calls + " ORDER BY start") == [
        ("cudaLaunchKernel", 10, 15, "CUDA runtime", GLOBAL_TID, 0),
        ("cuLaunchKernelEx", 21, 23, "CUDA driver", GLOBAL_TID, 0),
        ("cudaDeviceSynchronize", 30, 100, "CUDA runtime", GLOBAL_TID, None),
    ]
    frames = """SELECT value, unresolved FROM CUPTI_ACTIVITY_KIND_RUNTIME
        JOIN CUDA_CALLCHAINS c ON c.id = callchainId JOIN StringIds s ON s.id = symbol"""
    found = rows(db, frames + " ORDER BY stackDepth")
    assert found == [("libtorch.so+0x1f00", 1), ("step (train.py:88)", 0)]
    assert rows(db, "SELECT name, isOpen FROM UNFINISHED") == [("cudaDeviceSynchronize", 1)]
    documented = re.search(r"```sql\n(--.*?)```", (ROOT / "docs/export.md").read_text(), re.S)[1]
    assert rows(db, documented) == [(2, "gemm", 2, 7)]


def test_ranges_are_nvtx_events(out, story, main):
    story.event("range", "mark", main, 5, 0, "nvtx/mark", {"name": "here"})
    story.event("range", "range", main, 0, 10, "nvtx/user", {"name": "pushed"})
    story.event("range", "range", main, 1, 10, "nvtx/user", {"name": "started", "async": True})
    story.event("range", "step", main, 2, 10, "torch/step", {"step": 7})
    query = "SELECT text, start, end, eventType, domainId, int64Value FROM NVTX_EVENTS"
    assert rows(database(story.write(out)), query) == [
        ("here", 5, None, 34, 0, None),
        ("pushed", 0, 10, 59, 0, None),
        ("started", 1, 11, 60, 0, None),
        ("torch", 2, None, 75, 1, None),
        ("step", 2, 12, 60, 1, 7),
    ]


def test_scheduling_is_arrivals_and_departures(out, story, main):
    story.event("sched", "running", main, 0, 10, "sched", {"cpu": 1})
    story.event("sched", "blocked", main, 10, 10, "sched", {"uninterruptible": True})
    story.event("sched", "running", main, 20, 10, "sched", {"cpu": 0})
    story.event("sched", "runnable", main, 30, 10, "sched", {"cpu": 0})
    story.event("sched", "running", main, 40, 10, "sched", {"cpu": 0})
    query = """SELECT start, cpu, isSchedIn, label FROM SCHED_EVENTS
        JOIN ENUM_SAMPLING_THREAD_STATE ON id = threadState ORDER BY start"""
    assert rows(database(story.write(out)), query) == [
        (0, 1, 1, "Running"),
        (10, 1, 0, "Uninterruptible"),
        (20, 0, 1, "Running"),
        (30, 0, 0, "Running"),
        (40, 0, 1, "Running"),
        (50, 0, 0, "Unknown"),
    ]


def test_plain_tables(out, story, main):
    collective = {
        "comm": Hex(2**63),
        "seq": 1,
        "bytes": 64,
        "dtype": Enum(7, "float32"),
        "count": 16,
    }
    story.event("call", "ncclAllReduce", main, 0, 5, "nccl/collective", collective)
    story.event("call", "ibv_post_send", main, 6, 0, "verbs/post", {"qpn": 17, "bytes": 4096})
    port = {"device": "eth0", "tx_bytes": 9, "drops": None, "link": "up"}
    story.event("counter", "ethernet", None, 0, 10, "nic", port)
    story.event("gap", "lost", None, 0, 11, args={"source": "sched", "count": 7})
    story.event("process", "exit", main, 12, args={"exit_code": 3})
    db = database(story.write(out))

    (found,) = rows(db, "SELECT rank, name, comm, seq, bytes, dtype, peer, args FROM NCCL_EVENTS")
    assert found[:-1] == (2, "ncclAllReduce", hex(2**63), 1, 64, "float32", None)
    assert json.loads(found[-1])["count"] == 16
    assert rows(db, "SELECT host, qpn, bytes FROM VERBS_EVENTS") == [("n1", 17, 4096)]
    counters = rows(db, "SELECT subject, metric, value FROM COUNTERS")
    assert counters == [("eth0", "tx_bytes", 9), ("eth0", "link", "up")]
    assert rows(db, "SELECT name, source, count FROM GAPS") == [("lost", "sched", 7)]
    assert rows(db, "SELECT name, args FROM OTHER_EVENTS") == [("exit", '{"exit_code": 3}')]
    start = rows(db, "SELECT utcEpochNs, utcTime FROM TARGET_INFO_SESSION_START_TIME")
    assert start == [(WALL_START, "2023-11-14T22:13:20")]


def test_an_id_has_one_name_across_execs_and_differs_between_hosts(tmp_path):
    for host in "ab":
        story = Dictation(host)
        story.event("syscall", "read", story.thread(41, comm="sh"), 0, 1)
        story.event("syscall", "read", story.thread(41, comm=f"job-{host}", execs=1), 2, 1)
        story.write(tmp_path / f"{host}.sltrace")
    query = """SELECT p.name, value, count(*) FROM OSRT_API o
        JOIN PROCESSES p ON globalPid = o.globalTid / 0x1000000 * 0x1000000
        JOIN ThreadNames t USING (globalTid) JOIN StringIds ON id = t.nameId GROUP BY 1"""
    db = database(tmp_path / "a.sltrace", tmp_path / "b.sltrace")
    assert rows(db, query) == [("job-a", "job-a", 2), ("job-b", "job-b", 2)]
