"""`stats` and `info`, on traces whose every event is known."""

import csv
import io
import json
import re
import statistics

import pytest

from support import sidelight
from support.synthetic import MS, NESTED, OPEN, Enum, S, Script

HOSTILE = b'=cmd|"a",\n\x1b[31m\xff'


def by(rows, key="Name"):
    return {row[key]: row for row in rows}


def column(rows, title, key="Name"):
    return {row[key]: row[title] for row in rows}


def test_cuda_api_sum_has_nsys_columns_with_exact_values(out):
    script, durations = Script().process(1), [100, 900, 250, 300]
    for i, duration in enumerate(durations):
        script.call("cudaMalloc", i * 1000, duration)
    rows = script.call("cudaFree", 9000, 450).write(out).stats("cuda_api_sum")
    assert list(rows[0].items()) == [
        ("Time (%)", 77.5),
        ("Total Time (ns)", 1550),
        ("Num Calls", 4),
        ("Avg (ns)", 387.5),
        ("Med (ns)", 275),
        ("Min (ns)", 100),
        ("Max (ns)", 900),
        ("StdDev (ns)", round(statistics.stdev(durations), 1)),
        ("Name", "cudaMalloc"),
    ]
    assert [row["Name"] for row in rows] == ["cudaMalloc", "cudaFree"]


def test_a_driver_call_counts_unless_it_is_inside_another_cuda_call(out):
    script = Script().process(1)

    def driver_launch(ts, kernel, **more):
        script.call("cuLaunchKernel", ts, 10, "launch", "cuda-driver", kernel=kernel, **more)

    script.call("cudaLaunchKernel", 0, 50, "launch", kernel="own")
    driver_launch(10, "own", flags=NESTED)
    driver_launch(15, "other thread", tid=2)
    script.call("ncclAllReduce", 100, 200, "collective", "nccl")
    driver_launch(110, "ncclKernel", flags=NESTED)
    script.call("cudaLaunchKernel", 150, 50, "launch", kernel="ncclKernel", flags=NESTED)
    driver_launch(160, "ncclKernel", flags=NESTED)
    script.call("cudaDeviceSynchronize", 400, 100, "sync", flags=OPEN)
    script.call("cuCtxSynchronize", 410, 90, "sync", "cuda-driver", flags=OPEN | NESTED)
    trace = script.write(out)

    counts = {"cudaLaunchKernel": 2, "cuLaunchKernel": 2, "cudaDeviceSynchronize": 1}
    assert column(trace.stats("cuda_api_sum"), "Num Calls") == counts
    launches = {"own": 1, "other thread": 1, "ncclKernel": 2}
    assert column(trace.stats("cuda_launch_sum"), "Num Calls") == launches
    listed = trace.stats("cuda_api_trace")
    assert [row["Start (ns)"] for row in listed] == [0, 15, 110, 150, 400]
    assert "still open" in sidelight("stats", out).stdout


def test_cuda_mem_sum_follows_allocations_in_each_process(out):
    script = Script().process(1).process(2)

    def allocate(ts, pid, ptr, size, **more):
        script.call(
            "cudaMalloc", ts, 1, "alloc", pid=pid, ptr=ptr, bytes=size, memory="device", **more
        )

    allocate(0, 1, 0x10, 100)
    allocate(10, 2, 0x10, 200)
    allocate(20, 1, 0x20, 400)
    script.call("cudaFree", 30, 1, "free", pid=1, ptr=0x10)
    allocate(40, 1, 0x30, 50)
    allocate(45, 1, None, 10**12, ret=2)
    script.happened("exit", 50, pid=2, exit_code=0)
    for ts, size in ((60, 4096), (70, 1024)):
        script.call(
            "cudaMemcpy", ts, 5, "copy", pid=1, bytes=size, direction=Enum(1, "HostToDevice")
        )
    rows = by(script.write(out).stats("cuda_mem_sum"), "Operation")

    wanted = ["Num Calls", "Total Bytes", "Peak Bytes", "Live Bytes", "Never Freed Bytes"]
    assert {name: [row[title] for title in wanted] for name, row in rows.items()} == {
        "alloc device": [4, 750, 700, 450, 650],
        "copy HostToDevice": [2, 5120, None, None, None],
    }


def test_system_calls_by_name_and_by_file(out):
    script = Script().process(1)
    script.syscall("read", 0, 20_000, ret=4096, path="/data/a", bytes=4096)
    script.syscall("pwrite64", MS, 30_000, ret=10, path="/data/a", bytes=10)
    script.syscall("read", 2 * MS, 15_000, ret=-5, path="/data/b")
    script.syscall("futex", 3 * MS, 90_000, "", ret=0)
    for ts in (0, S):
        counts = {"calls": 1000, "errors": 3, "total_ns": 500_000, "bytes": 64}
        script.event("counter", "syscall", "", "short_syscalls", ts, S, syscall="read", **counts)
    trace = script.write(out)

    read = by(trace.stats("syscall_sum"))["read"]
    wanted = ["Num Calls", "Short Calls", "Total Time (ns)", "Errors", "Bytes", "Med (ns)"]
    assert [read[title] for title in wanted] == [2002, 2000, 1_035_000, 7, 4224, None]
    assert column(trace.stats("osrt_sum"), "Num Calls") == {"read": 2, "pwrite64": 1, "futex": 1}
    wanted = ["Num Calls", "Bytes Read", "Bytes Written", "Errors"]
    assert {row["File"]: [row[title] for title in wanted] for row in trace.stats("io_sum")} == {
        "/data/a": [2, 4096, 10, 0],
        "/data/b": [1, 0, 0, 1],
        "(short calls, any file)": [2000, 128, 0, 6],
    }


def test_sched_sum_keeps_a_thread_together_across_exec(out):
    script = Script().process(1, comm="sh")
    script.event("sched", "sched", "", "running", 0, 100, cpu=0)
    script.process(1, comm="python", exec_count=1, ts=101)
    script.event("sched", "sched", "", "runnable", 100, 30, preempted_by_comm="hog")
    script.event("sched", "sched", "", "running", 130, 70, cpu=0)
    script.event("sched", "sched", "", "blocked", 200, 500, iowait=True)
    script.event("sched", "sched", "", "blocked", 0, 900, tid=2, iowait=False)
    rows = script.write(out).stats("sched_sum")
    wanted = [
        "Tid",
        "Running (ns)",
        "Runnable (ns)",
        "Blocked (ns)",
        "I/O Wait (ns)",
        "Preemptions",
    ]
    assert [[row[title] for title in wanted] for row in rows] == [
        [1, 170, 30, 500, 500, 1],
        [2, 0, 0, 900, 0, 0],
    ]
    assert rows[0]["Thread Name"] == "python"


def test_by_rank_gives_each_rank_its_rows_in_order(out):
    script = Script()
    for pid, rank, calls in ((5, 10, 1), (6, -1, 2), (7, 2, 3), (8, 2, 4)):
        script.process(pid, rank).call("cudaFree", 0, 1, repeat=(calls, 10))
    trace = script.write(out)
    rows = trace.stats("cuda_api_sum", "--by", "rank")
    assert [(row["Rank"], row["Num Calls"]) for row in rows] == [(2, 7), (10, 1), (None, 2)]
    listed = trace.stats("cuda_api_trace", "--by", "rank")
    assert {(row["Pid"], row["Rank"]) for row in listed} == {(5, 10), (6, None), (7, 2), (8, 2)}


def test_formats_agree_and_keep_text_as_text(out):
    script = Script(host=HOSTILE).process(1, comm=HOSTILE)
    script.call("cudaLaunchKernel", 0, 1234, "launch", kernel=HOSTILE)
    script.syscall("read", 0, 5, path=HOSTILE).range(HOSTILE, 0, 9, flags=OPEN)
    script.event(
        "coverage", "", "", "coverage", 0, 9, source=HOSTILE, state="failed", detail=HOSTILE
    )
    (row,) = script.write(out).stats("cuda_launch_sum")
    assert row["Name"] == HOSTILE.decode(errors="backslashreplace")

    text = sidelight("stats", "-r", "cuda_launch_sum", "-f", "csv", out).stdout
    (as_csv,) = csv.DictReader(io.StringIO(text))
    assert list(as_csv) == list(row) and as_csv["Total Time (ns)"] == "1234"
    assert as_csv["Name"].startswith("'=cmd")
    for command in (["stats"], ["info"], ["diff", "--all", out]):
        done = sidelight(*command, out, text=False)
        shown = (done.stdout + done.stderr).decode()
        assert r"\x1b[31m\xff" in shown and not re.search(r"[\x00-\x09\x0b-\x1f]", shown)


def test_several_reports_stay_machine_readable(out, tmp_path):
    Script().process(1).call("cudaFree", 0, 1).write(out)
    sidelight(
        "stats",
        "-r",
        "cuda_api_trace,osrt_sum",
        "-r",
        "cuda_api_sum",
        "-f",
        "json",
        "-o",
        tmp_path / "o",
        out,
    )
    tables = json.loads((tmp_path / "o").read_text())
    assert [(name, len(rows)) for name, rows in tables.items()] == [
        ("cuda_api_trace", 1),
        ("osrt_sum", 0),
        ("cuda_api_sum", 1),
    ]
    assert "the trace has no system calls" in sidelight("stats", "-r", "osrt_sum", out).stderr
    assert re.findall(r"\((\w+)\):", sidelight("stats", out).stdout) == ["cuda_api_sum"]


def test_the_help_lists_every_report(out):
    Script().write(out)
    reports = json.loads(sidelight("stats", "-f", "json", out).stdout)
    listed = re.findall(r"^ {8}(\w+)", sidelight("stats", "--help").stdout, re.MULTILINE)
    assert {*reports, "cuda_api_trace", "cuda_gpu_trace", "cuda_kern_exec_sum"} == set(listed)


def test_endless_names_are_gathered_and_still_counted(out):
    script = Script().process(1)
    for i in range(20_500):
        script.syscall("read", i, 1, path=f"/data/{i}", bytes=2)
    rows = by(script.write(out).stats("io_sum"), "File")
    assert len(rows) == 20_001 and rows["(others)"]["Bytes Read"] == 1000


@pytest.mark.parametrize(
    "arguments, said",
    [
        (["-r", "cuda_gpu_sum"], "nearest report is cuda_gpu_kern_sum.*sidelight import"),
        (["-r", "um_sum"], "nearest report is cuda_gpu_mem_time_sum"),
        (["-r", "cuda_api_summ"], "Did you mean cuda_api_sum"),
        (["-f", "xml"], "column, csv or json"),
        (["--by", "host"], "takes 'rank'"),
        (["--rank", "3-1"], "0,4-7"),
        (["--filter-time", "2s/1s"], "in that order"),
        (["--filter-time", "1x/"], "START/END"),
    ],
)
def test_wrong_usage_is_explained(out, arguments, said):
    assert re.search(said, sidelight("stats", *arguments, out, status=2).stderr, re.DOTALL)


def test_info_has_one_entry_for_each_life_with_its_last_program(out):
    script = Script().process(1, comm="sh").happened("fork", 0)
    script.process(1, 0, "python", exec_count=1, ts=5).happened("exit", 9, signal=11)
    script.process(2, comm="true").happened("exit", 3, exit_code=0)
    script.process(3, 1).call("cudaStreamSynchronize", 4, 5, flags=OPEN)
    info = script.write(out).info
    wanted = ["pid", "comm", "rank", "exit_code", "signal"]
    assert [[process[key] for key in wanted] for process in info["processes"]] == [
        [1, "python", 0, None, 11],
        [3, "python", 1, None, None],
        [2, "true", None, 0, None],
    ]
    assert [(call["pid"], call["name"]) for call in info["open"]] == [(3, "cudaStreamSynchronize")]


def test_info_adds_up_the_groups_of_probes_that_a_budget_keeps_apart(out):
    script = Script()
    about = {"source": "cuda-driver", "state": "live", "path": "/a"}
    for pid in (1, 2):
        script.process(pid)
        for group, functions in (("hot", 18), ("wait", 7), ("rare", 17), ("hot", 18)):
            script.event(
                "coverage", "", "", "coverage", 0, 9, group=group, functions=functions, **about
            )
    assert [c["functions"] for c in script.write(out).info["coverage"]] == [42]


def test_every_reader_shows_what_was_not_recorded_however_many_processes(out):
    script = Script()
    for pid in range(1, 301):
        script.process(pid)
        for source, state in (("cuda-driver", "live"), ("cuda-runtime", "stripped")):
            script.event(
                "coverage", "", "", "coverage", pid, 9, source=source, state=state, path="/a"
            )
        script.event("gap", "", "", "unprobed", 0, pid, source="cuda-driver", reason="fork")
    script.happened("exit", 500, signal=9)
    for source, count in (("sched", 5), ("cuda-driver", 1000), ("sched", 2)):
        script.event("gap", "", "", "lost", 0, 9, pid=0, source=source, count=count)
    info = script.write(out).info

    assert (info["lost"], info["lost_by_source"]) == (1007, {"sched": 7, "cuda-driver": 1000})
    assert [(c["state"], len(c["pids"])) for c in info["coverage"]] == [
        ("live", 300),
        ("stripped", 300),
    ]
    assert [(gap["intervals"], gap["longest"]) for gap in info["gaps"]] == [(300, 300)]
    text = sidelight("info", out).stdout
    assert text.count("\n") < 50 and "300 processes" in text and "signal 9" in text
    assert sidelight("info", "--all", out).stdout.count("\n") > 300
    for reader in (["stats"], ["export", "-t", "csv"], ["diff", out]):
        said = sidelight(*reader, out).stderr
        assert all(part in said for part in ("1,007 events were lost", "300 unprobed", "symbols"))


def test_events_outside_a_capture_range_are_a_remark_and_no_gap(out):
    script = Script().process(1).call("cudaFree", 9, 1)
    info = script.event("gap", "", "", "filtered", 0, 9, pid=0, count=1234).write(out).info
    assert (info["filtered"], info["lost"], info["gaps"]) == (1234, 0, [])
    said = sidelight("stats", out).stderr
    assert "1,234 events outside the capture range" in said and "warning" not in said


def test_an_empty_trace_is_explained(out):
    Script().write(out)
    assert "No process was in its scope" in sidelight("info", out).stderr
    assert "nothing to summarise" in sidelight("stats", out).stderr
    Script().process(1).happened("attach", 0).write(out)
    assert "No process loaded a traced library" in sidelight("info", out).stderr
