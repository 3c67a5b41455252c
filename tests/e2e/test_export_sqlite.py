"""SQLite exports, on their own and beside one from the real nsys."""

import json
import re
import sqlite3

import pytest

from support import ROOT, build, nsys, record, run, sandbox
from support.exports import database, nvtx_headers
from support.synthetic import NESTED, OPEN, WALL_START, Enum, Hex, Script

GLOBAL_TID = 1 << 48 | 41 << 24 | 43


@pytest.fixture
def script():
    return Script().process(41, rank=2)


def rows(connection, query):
    return connection.execute(query).fetchall()


def test_cuda_calls_count_once(out, script):
    launch = {"ret": Enum(0, "cudaSuccess"), "kernel": "gemm", "grid_x": 8}
    stack = [("", "/lib/libtorch.so", 0), ("step", "/a/train.py", 88)]
    inner = {"source": "cuda-driver", "flags": NESTED, "tid": 43, **launch}
    script.call("cuLaunchKernel", 11, 2, **inner)
    script.call("cudaLaunchKernel", 10, 5, tid=43, stack=stack, **launch)
    script.call("cuLaunchKernelEx", 21, 2, **inner)
    script.call("ncclAllReduce", 20, 5, "collective", "nccl", tid=43)
    script.call("cudaDeviceSynchronize", 30, 70, tid=43, flags=OPEN, ret=None)
    db = database(script.write(out).path)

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


def test_ranges_are_nvtx_events(out, script):
    script.event("range", "nvtx", "mark", "mark", 5, 0, name="here")
    script.event("range", "nvtx", "user", "range", 0, 10, name="pushed")
    script.event("range", "nvtx", "user", "range", 1, 10, **{"name": "started", "async": True})
    script.event("range", "torch", "step", "step", 2, 10, step=7)
    query = "SELECT text, start, end, eventType, domainId, int64Value FROM NVTX_EVENTS"
    assert rows(database(script.write(out).path), query) == [
        ("here", 5, None, 34, 0, None),
        ("pushed", 0, 10, 59, 0, None),
        ("started", 1, 11, 60, 0, None),
        ("torch", 2, None, 75, 1, None),
        ("step", 2, 12, 60, 1, 7),
    ]


def test_scheduling_is_arrivals_and_departures(out, script):
    script.event("sched", "sched", "", "running", 0, 10, cpu=1)
    script.event("sched", "sched", "", "blocked", 10, 10, uninterruptible=True)
    script.event("sched", "sched", "", "running", 20, 10, cpu=0)
    script.event("sched", "sched", "", "runnable", 30, 10, cpu=0)
    script.event("sched", "sched", "", "running", 40, 10, cpu=0)
    query = """SELECT start, cpu, isSchedIn, label FROM SCHED_EVENTS
        JOIN ENUM_SAMPLING_THREAD_STATE ON id = threadState ORDER BY start"""
    assert rows(database(script.write(out).path), query) == [
        (0, 1, 1, "Running"),
        (10, 1, 0, "Uninterruptible"),
        (20, 0, 1, "Running"),
        (30, 0, 0, "Running"),
        (40, 0, 1, "Running"),
        (50, 0, 0, "Unknown"),
    ]


def test_plain_tables(out, script):
    collective = {
        "comm": Hex(2**63),
        "seq": 1,
        "bytes": 64,
        "dtype": Enum(7, "float32"),
        "count": 16,
    }
    script.event("call", "nccl", "collective", "ncclAllReduce", 0, 5, **collective)
    script.event("call", "verbs", "post", "ibv_post_send", 6, 0, qpn=17, bytes=4096)
    port = {"device": "eth0", "tx_bytes": 9, "drops": None, "link": "up"}
    script.event("counter", "nic", "", "ethernet", 0, 10, pid=0, **port)
    script.event("gap", "", "", "lost", 0, 11, pid=0, source="sched", count=7)
    script.event("process", "", "", "exit", 12, exit_code=3)
    db = database(script.write(out).path)

    (found,) = rows(db, "SELECT rank, name, comm, seq, bytes, dtype, peer, args FROM NCCL_EVENTS")
    assert found[:-1] == (2, "ncclAllReduce", hex(2**63), 1, 64, "float32", None)
    assert json.loads(found[-1])["count"] == 16
    assert rows(db, "SELECT host, qpn, bytes FROM VERBS_EVENTS") == [("n1", 17, 4096)]
    counters = rows(db, "SELECT subject, metric, value FROM COUNTERS")
    assert counters == [("eth0", "tx_bytes", 9), ("eth0", "link", "up")]
    assert rows(db, "SELECT name, source, count FROM GAPS") == [("lost", "sched", 7)]
    assert rows(db, "SELECT name, args FROM OTHER_EVENTS") == [("exit", '{"exit_code": 3}')]
    start = rows(db, "SELECT utcEpochNs, utcTime FROM TARGET_INFO_SESSION_START_TIME")
    assert start == [(WALL_START, "2025-06-15T15:06:40")]


def test_an_id_has_one_name_across_execs_and_differs_between_hosts(tmp_path):
    for host in "ab":
        script = Script(host)
        script.process(41, comm="sh").syscall("read", 0, 1)
        script.process(41, comm=f"job-{host}", exec_count=1, ts=2)
        script.syscall("read", 2, 1)
        script.write(tmp_path / f"{host}.sltrace")
    query = """SELECT p.name, value, count(*) FROM OSRT_API o
        JOIN PROCESSES p ON globalPid = o.globalTid / 0x1000000 * 0x1000000
        JOIN ThreadNames t USING (globalTid) JOIN StringIds ON id = t.nameId GROUP BY 1"""
    db = database(tmp_path / "a.sltrace", tmp_path / "b.sltrace")
    assert rows(db, query) == [("job-a", "job-a", 2), ("job-b", "job-b", 2)]


SHARED_TABLES = """StringIds CUPTI_ACTIVITY_KIND_RUNTIME CUDA_CALLCHAINS OSRT_API OSRT_CALLCHAINS
    NVTX_EVENTS SCHED_EVENTS ThreadNames PROCESSES TARGET_INFO_SESSION_START_TIME
    CUPTI_ACTIVITY_KIND_KERNEL CUPTI_ACTIVITY_KIND_MEMCPY CUPTI_ACTIVITY_KIND_MEMSET"""
SHARED_ENUMS = "ENUM_NSYS_EVENT_CLASS ENUM_NSYS_EVENT_TYPE ENUM_SAMPLING_THREAD_STATE"
QUERIES = {
    """SELECT n.value, t.value != '', eventClass, returnValue, count(*),
        min(end - start) >= 2000000, o.globalTid % 0x1000000 = pid, o.globalTid >> 48
    FROM OSRT_API o JOIN StringIds n ON n.id = o.nameId
    JOIN ThreadNames USING (globalTid) JOIN StringIds t ON t.id = ThreadNames.nameId
    JOIN PROCESSES ON globalPid = o.globalTid / 0x1000000 * 0x1000000
    WHERE n.value = 'poll'""": [("poll", 1, 27, 0, 3, 1, 1, 1)],
    """SELECT text, name, domainId, (SELECT count(*) FROM OSRT_API o JOIN StringIds ON id = nameId
        WHERE value = 'poll' AND o.globalTid = r.globalTid AND o.start BETWEEN r.start AND r.end)
    FROM NVTX_EVENTS r JOIN ENUM_NSYS_EVENT_TYPE t ON t.id = eventType ORDER BY start""": [
        ("outer", "NvtxPushPopRange", 0, 3),
        ("mark", "NvtxMark", 0, 0),
    ],
}


@pytest.mark.full
def test_the_same_queries_give_the_same_answers_as_with_real_nsys(out):
    # Without optimisation, NVTX's inline functions stay functions.
    flags = ["-O0", "-isystem", nvtx_headers(), "-include", "nvtx3/nvToolsExt.h"]
    program = build.program("polls.c", flags=flags)
    report, exported = out.with_name("nsys.nsys-rep"), out.with_name("nsys.sqlite")
    # In a namespace of its own, nsys lists no other processes and leaves none behind.
    with sandbox.Namespace(pids=True) as namespace:
        options = ["-t", "osrt,nvtx", "--sample=none", "-o", report]
        run([*namespace.enter, nsys.binary(), "profile", *options, program])
    nsys.nsys("export", "-t", "sqlite", "--lazy=false", "-o", exported, report)
    theirs, ours = sqlite3.connect(exported), database(record(out, [program]).path)

    for table in f"{SHARED_TABLES} {SHARED_ENUMS}".split():
        columns = f"SELECT name, type, pk FROM pragma_table_info('{table}')"
        assert rows(ours, columns) == rows(theirs, columns) != []
    for table in SHARED_ENUMS.split():
        assert {*rows(ours, f"SELECT * FROM {table}")} < {*rows(theirs, f"SELECT * FROM {table}")}
    for query, answer in QUERIES.items():
        assert rows(theirs, query) == answer
        assert rows(ours, query) == answer
