"""What the reading commands make of a GPU's work, which only imported files have."""

import collections
import csv
import json
import random
import re

import pytest

from support import ROOT, nsys
from support.exports import database, export, timeline
from support.profiles import ALL_REDUCE, Profile, imported
from support.synthetic import MS, US, S, Script
from support.tracer import Trace, sidelight

GEMM = "void blas::(anonymous namespace)::gemm<float, ns::Tile<8> >(float*, int)"
TO_DEVICE = "Memcpy HtoD (Pageable -> Device)"
SUMMARIES = ["cuda_gpu_kern_sum", "cuda_gpu_mem_time_sum", "cuda_gpu_mem_size_sum"]
REPORTS = [*SUMMARIES, "cuda_kern_exec_sum", "cuda_gpu_trace"]
GPU_TABLES = [f"CUPTI_ACTIVITY_KIND_{kind}" for kind in ("KERNEL", "MEMCPY", "MEMSET")]


def profile_of(rank=0, model="H100"):
    """Its first event is at 0, so that the trace has the times that a test gives."""
    gpus = [{"id": rank, "name": model}]
    profile = Profile(100 + rank, rank, 2, rank, host_name="n1", deviceProperties=gpus)
    return profile.range("aten::empty", 0, US, "cpu_op")


def mixed(rank=0):
    profile = profile_of(rank).range("layer", 10 * US, 90 * US)
    profile.range("aten::mm", 10 * US, 40 * US, "cpu_op")
    profile.kernel(10 * US, 100 * US, 300 * US, GEMM).kernel(20 * US, 400 * US, 100 * US, GEMM)
    profile.kernel(30 * US, 32 * US, 600 * US, ALL_REDUCE, stream=20, tid=900 + rank)
    for call, launched, category, name, ts, dur, size in (
        ("cudaMemcpyAsync", 60, "gpu_memcpy", TO_DEVICE, 500, 100, 2_500_000),
        ("cudaMemcpyAsync", 70, "gpu_memcpy", TO_DEVICE, 600, 50, 500_000),
        ("cudaMemsetAsync", 80, "gpu_memset", "Memset (Device)", 650, 50, 4000),
    ):
        profile.call(call, launched * US, 5 * US).ran(category, name, ts * US, dur * US, bytes=size)
    return profile.call("cudaMalloc", 90 * US, 5 * US)


def cells(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


def kernels(trace, *options):
    return dict(cells(trace.stats("cuda_gpu_kern_sum", *options), "Name", "Instances"))


@pytest.fixture
def trace(out):
    return imported(out, mixed())


@pytest.fixture
def two_ranks(out):
    return imported(out, mixed(0), mixed(1))


def test_kernels_and_transfers_are_summed_by_time_and_size(trace):
    timing = ["Time (%)", "Total Time (ns)", "Min (ns)", "Max (ns)"]
    assert cells(trace.stats("cuda_gpu_kern_sum"), "Name", "Instances", *timing) == [
        (ALL_REDUCE, 1, 60, 600 * US, 600 * US, 600 * US),
        (GEMM, 2, 40, 400 * US, 100 * US, 300 * US),
    ]
    assert cells(trace.stats("cuda_gpu_mem_time_sum"), "Operation", "Count", *timing) == [
        ("[CUDA memcpy Host-to-Device]", 2, 75, 150 * US, 50 * US, 100 * US),
        ("[CUDA memset]", 1, 25, 50 * US, 50 * US, 50 * US),
    ]
    sizes = sidelight("stats", "-r", "cuda_gpu_mem_size_sum", "-f", "csv", trace.path).stdout
    assert sizes.splitlines() == [
        "Total (MB),Count,Avg (MB),Med (MB),Min (MB),Max (MB),StdDev (MB),Operation",
        "3.000,2,1.500,1.500,0.500,2.500,1.414,[CUDA memcpy Host-to-Device]",
        "0.004,1,0.004,0.004,0.004,0.004,0.000,[CUDA memset]",
    ]
    assert " 0.004 " in sidelight("stats", "-r", "cuda_gpu_mem_size_sum", trace.path).stdout


def test_a_kernel_is_queued_only_if_it_starts_after_its_call_returns(trace):
    columns = ["TID", "Count", "QCount", "TAvg (ns)", "AAvg (ns)", "QAvg (ns)", "KAvg (ns)"]
    assert cells(trace.stats("cuda_kern_exec_sum"), "Kernel Name", "API Name", *columns) == [
        (ALL_REDUCE, "cudaLaunchKernel", 900, 1, 0, 602 * US, 5 * US, None, 600 * US),
        (GEMM, "cudaLaunchKernel", 100, 2, 2, 435 * US, 5 * US, 230 * US, 200 * US),
    ]


def test_the_gpu_trace_is_in_order_of_start_and_names_each_call(trace):
    listed = trace.stats("cuda_gpu_trace")
    assert [row["Start (ns)"] // US for row in listed] == [32, 100, 400, 500, 600, 650]
    columns = ["GrdX", "BlkX", "Reg/Trd", "DymSMem (MB)", "Bytes (MB)", "Throughput (MB/s)"]
    assert cells(listed[2:4], *columns, "SrcMemKd", "DstMemKd", "Device", "Strm") == [
        (8, 128, 40, 0, None, None, None, None, "H100 (0)", 7),
        (None, None, None, None, 2.5, 25000, "Pageable", "Device", "H100 (0)", 7),
    ]
    calls = dict(cells(trace.stats("cuda_api_trace"), "CorrID", "Start (ns)"))
    assert [calls[row["CorrId"]] // US for row in listed] == [30, 10, 20, 60, 70, 80]


def test_a_long_gpu_trace_keeps_its_order_and_its_names(out):
    script = Script().process(1)
    for i, name in enumerate(("a", "b")):
        script.event("range", "device", "kernel", "kernel", i * S, 5, name=name, repeat=(70000, 10))
    listed = sidelight("stats", "-r", "cuda_gpu_trace", "-f", "csv", script.write(out).path).stdout
    found = [(int(row[0]), row[-1]) for row in csv.reader(listed.splitlines()[1:])]
    assert found == [(i * S + n * 10, name) for i, name in enumerate("ab") for n in range(70000)]


@pytest.mark.parametrize("report", REPORTS)
def test_each_rank_gets_its_own_rows(two_ranks, report):
    rows = two_ranks.stats(report, "--by", "rank")
    for rank in (0, 1):
        alone = two_ranks.stats(report, "--rank", rank)
        assert [row for row in rows if row["Rank"] == rank] == [{"Rank": rank, **r} for r in alone]
        assert alone


def test_the_default_reports_have_the_gpus_summaries_as_in_nsys(trace):
    shown = re.findall(r"\((\w+)\):", sidelight("stats", trace.path).stdout)
    assert [name for name in shown if name in REPORTS] == SUMMARIES


@pytest.mark.parametrize("report", REPORTS)
def test_a_recording_is_told_where_gpu_times_come_from(out, report):
    Script().process(1).call("cudaLaunchKernel", 0, 5, "launch").write(out)
    done = sidelight("stats", "-r", report, out)
    assert not done.stdout and "'sidelight import'" in done.stderr


def test_the_hosts_reports_count_no_gpu_work_and_invent_nothing(trace):
    assert cells(trace.stats("nvtx_sum"), "Range") == [("layer",)]
    assert cells(trace.stats("cuda_launch_sum"), "Name", "Failed") == [
        (GEMM, None),
        (ALL_REDUCE, None),
    ]
    assert sorted(cells(trace.stats("cuda_mem_sum"), "Operation", "Total Bytes", "Peak Bytes")) == [
        ("alloc", None, None),
        ("copy HostToDevice", 3_000_000, None),
        ("memset", 4000, None),
    ]


def lagging(kernel_time=200 * US, model="H100"):
    """The GPU runs each step's kernels more than a whole step late."""
    profile = profile_of(model=model)
    for step in range(1, 7):
        start = step * MS
        profile.step(step, start, MS).range("layer", start + 10 * US, 50 * US)
        profile.range("aten::mm", start + 15 * US, kernel_time // 10, "cpu_op")
        profile.kernel(start + 20 * US, start + 1900 * US, kernel_time, "gemm")
        profile.kernel(start + 100 * US, start + 2500 * US, 50 * US, "relu")
    return profile


def test_steps_and_ranges_keep_the_work_that_they_launched(out):
    trace = imported(out, lagging())
    listed = trace.stats("cuda_gpu_trace", "--steps", "3")
    assert cells(listed, "Name", "Start (ns)") == [("gemm", 4900 * US), ("relu", 5500 * US)]
    assert kernels(trace, "--filter-nvtx", "layer/all") == {"gemm": 6}
    assert kernels(trace, "--filter-nvtx", "aten::mm") == {"gemm": 1}
    assert kernels(trace, "--filter-time", "3400us/3600us") == {"relu": 1}
    assert kernels(trace, "--steps", "3", "--filter-time", "5400us/") == {"relu": 1}
    assert "no range named" in sidelight("stats", "--filter-nvtx", "gemm", out, status=1).stderr


def test_work_is_found_long_after_the_step_that_launched_it(out):
    script = Script().process(1)
    for step in range(12):
        late = {"name": f"of step {step}", "since_launch_ns": 4 * S}
        script.step(step, step * S, S)
        script.event("range", "device", "kernel", "kernel", (step + 4) * S + MS, MS, **late)
    assert kernels(script.write(out), "--steps", "2") == {"of step 2": 1}


def changes(before, after, *options):
    found = json.loads(sidelight("diff", "--json", *options, before.path, after.path).stdout)
    return found, {(change["kind"], change["name"]): change for change in found["changes"]}


def test_diff_finds_the_kernel_that_became_slower(tmp_path):
    before = imported(tmp_path / "a.sltrace", lagging())
    after = imported(tmp_path / "b.sltrace", lagging(400 * US, "A100"))
    found, changed = changes(before, after)
    assert set(changed) == {("kernel", "gemm"), ("gpu", "all compute kernels")}
    gemm = changed["kernel", "gemm"]
    assert (gemm["change"], gemm["time"]["a"], gemm["time"]["b"]) == ("slower", 200 * US, 400 * US)
    assert (gemm["count"]["a"], gemm["count"]["b"]) == (1, 1)
    assert found["versions"] == [{"name": "gpu", "a": "H100", "b": "A100"}]
    text = sidelight("diff", before.path, after.path).stdout
    assert re.search(r"slower +200.0 us +400.0 us .* kernel +gemm\n", text)


def test_diff_lists_each_kernel_once_and_takes_none_for_a_range(trace):
    found, _ = changes(trace, trace, "--all")
    names = collections.defaultdict(list)
    for change in found["changes"]:
        names[change["kind"]].append(change["name"])
    assert names["range"] == ["layer"] and sorted(names["kernel"]) == [ALL_REDUCE, GEMM]
    assert sorted(names["gpu"]) == [
        "[CUDA memcpy Host-to-Device]",
        "[CUDA memset]",
        "all NCCL kernels",
        "all compute kernels",
    ]


def test_diff_with_a_recording_compares_only_launches(trace, tmp_path):
    script = Script().process(1).call("cudaLaunchKernel", 0, 5, "launch", kernel=GEMM)
    recording = script.write(tmp_path / "recording.sltrace")
    found, changed = changes(trace, recording)
    assert not found["gpu_compared"] and changed["kernel", GEMM]["time"] is None
    assert not any(kind == "gpu" for kind, _ in changed)
    assert "Only A has times from the GPU" in sidelight("diff", trace.path, recording.path).stdout


def test_sqlite_joins_work_to_the_call_of_its_own_process(two_ranks):
    db = database(two_ranks.path)
    query = """SELECT rank, s.value, r.start / 1000, w.start / 1000 FROM {} w
        JOIN CUPTI_ACTIVITY_KIND_RUNTIME r USING (correlationId)
        JOIN CUDA_ARGUMENTS USING (correlationId) JOIN StringIds s ON s.id = nameId
        JOIN RANKS USING (globalPid) WHERE globalPid = globalTid >> 24 << 24 ORDER BY 1, 3"""
    truth = {
        "cudaLaunchKernel": [(10, 100), (20, 400), (30, 32)],
        "cudaMemcpyAsync": [(60, 500), (70, 600)],
        "cudaMemsetAsync": [(80, 650)],
    }
    for table, (call, times) in zip(GPU_TABLES, truth.items()):
        wanted = [(rank, call, *pair) for rank in (0, 1) for pair in times]
        assert db.execute(query.format(table)).fetchall() == wanted
    query = "SELECT count(*), count(DISTINCT correlationId) FROM CUPTI_ACTIVITY_KIND_RUNTIME"
    assert db.execute(query).fetchall() == [(14, 14)]
    query = "SELECT value FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds ON id = shortName"
    assert {name for (name,) in db.execute(query)} == {"gemm", ALL_REDUCE.split("(")[0]}
    ranges = {text for (text,) in db.execute("SELECT text FROM NVTX_EVENTS WHERE eventType = 59")}
    assert ranges == {"layer", "aten::empty", "aten::mm"}


def test_the_documented_query_gives_the_time_from_launch_to_start(trace):
    query = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL)[1]
    found = dict(database(trace.path).execute(query))
    assert found == {"gemm": 235 * US, ALL_REDUCE.split("(")[0]: 2 * US}


def test_two_calls_with_one_number_get_two_ids(out):
    profile = mixed().range("cudaEventRecord", 95 * US, US, "cuda_runtime", correlation=1)
    query = """SELECT count(DISTINCT correlationId)
        FROM CUPTI_ACTIVITY_KIND_RUNTIME JOIN CUDA_ARGUMENTS USING (correlationId)"""
    assert database(imported(out, profile).path).execute(query).fetchall() == [(8,)]


def test_an_sqlite_export_is_imported_as_the_same_work(out, tmp_path):
    two_ranks = imported(out, mixed(0), mixed(1).range("aten::ones", -5 * US, US, "cpu_op"))
    exported, again = tmp_path / "job.sqlite", Trace(tmp_path / "again.sltrace")
    export("sqlite", exported, two_ranks.path)
    sidelight("import", "-o", again.path, exported)
    for report in REPORTS:
        ours, theirs = (each.stats(report, "--by", "rank") for each in (two_ranks, again))
        assert sorted(map(str, ours)) == sorted(map(str, theirs))


def comparable(text):
    rows = list(csv.DictReader(text.splitlines()))
    for row in rows:
        # nsys shows the database's id, whose low half is the profiler's.
        row["CorrId"] = int(row.get("CorrId", 0)) % 2**32
        # It gives no values a deviation of 0.
        row["QStdDev (ns)"] = row.get("QStdDev (ns)") or "0.0"
    return rows


@pytest.mark.full
def test_real_nsys_makes_the_same_reports_of_the_export(trace, tmp_path):
    exported = tmp_path / "job.sqlite"
    export("sqlite", exported, trace.path)
    nsys.nsys("stats", "-f", "csv", "-o", tmp_path / "nsys", "-r", ",".join(REPORTS), exported)
    for report in REPORTS:
        ours = sidelight("stats", "-f", "csv", "-r", report, trace.path).stdout
        theirs = (tmp_path / f"nsys_{report}.csv").read_text()
        assert ours.splitlines()[0] == theirs.splitlines()[0]
        assert comparable(ours) == comparable(theirs) != []


def test_a_recordings_export_has_the_gpus_tables_empty(out):
    Script().process(1).call("cudaLaunchKernel", 0, 5, "launch").write(out)
    db = database(out)
    assert not any(db.execute(f"SELECT * FROM {table}").fetchall() for table in GPU_TABLES)


def arrows(shown):
    ends = collections.defaultdict(list)
    for each in sorted(shown.slices, key=lambda each: each.ts):
        for flow in each.flows:
            ends[flow].append((*shown.path(each.track)[:1], each.name, each.ts // US))
    return sorted(ends.values())


def test_each_stream_has_a_track_with_arrows_from_the_launches(two_ranks):
    shown = timeline(two_ranks.path)
    tracks = collections.Counter(shown.path(each.track)[-1] for each in shown.slices)
    streams = {name: count for name, count in tracks.items() if name.startswith("GPU")}
    assert streams == {f"GPU {n} stream {s}": c for n in (0, 1) for s, c in ((7, 5), (20, 1))}
    assert len(arrows(shown)) == 12
    assert all(call[0] == work[0] for call, work in arrows(shown))
    assert {(*call[1:], *work[1:]) for call, work in arrows(shown)} == {
        ("cudaLaunchKernel", 10, GEMM, 100),
        ("cudaLaunchKernel", 20, GEMM, 400),
        ("cudaLaunchKernel", 30, ALL_REDUCE, 32),
        ("cudaMemcpyAsync", 60, "[CUDA memcpy Host-to-Device]", 500),
        ("cudaMemcpyAsync", 70, "[CUDA memcpy Host-to-Device]", 600),
        ("cudaMemsetAsync", 80, "[CUDA memset]", 650),
    }


def test_a_graphs_arrow_passes_through_its_kernels(out):
    profile = profile_of().call("cudaGraphLaunch", 10, 5)
    profile.ran("kernel", "first", 20, 10).ran("kernel", "second", 30, 10)
    (arrow,) = arrows(timeline(imported(out, profile).path))
    assert [name for _, name, _ in arrow] == ["cudaGraphLaunch", "first", "second"]


def test_operators_that_begin_together_nest_on_their_thread(out):
    profile = Profile().range("train.py(3): step", 10, 40, "python_function")
    profile.range("aten::linear", 10, 30, "cpu_op").range("aten::t", 10, 5, "cpu_op")
    profile.range("aten::addmm", 15, 25, "cpu_op").call("cudaLaunchKernel", 15, 5)
    shown = timeline(imported(out, profile).path)
    depths = {"train.py(3): step": 0, "aten::linear": 1, "aten::t": 2, "aten::addmm": 2}
    for name, depth in {**depths, "cudaLaunchKernel": 3}.items():
        (found,) = shown.named(name)
        assert (found.depth, shown.tracks[found.track].thread.tid) == (depth, 100)


def test_tied_and_crossing_operators_keep_their_times_in_a_long_trace(out):
    generator, profile = random.Random(5), profile_of()
    spans = [(generator.randrange(40_000), generator.randrange(4) ** 2) for _ in range(40_000)]
    spans += [(ts, 40_100 - ts) for ts, _ in spans[:10]]
    for i, (ts, dur) in enumerate(spans):
        profile.range(f"op{i}", ts * US, dur * US, "cpu_op")
    shown = timeline(imported(out, profile).path)
    found = {each.name: (each.ts // US, each.dur // US) for each in shown.slices}
    assert [found[f"op{i}"] for i in range(len(spans))] == spans


def test_info_says_what_was_imported_and_describes_no_tracer(trace):
    text = sidelight("info", trace.path).stdout
    assert re.search(r"Imported captures\n.*\n.*\n n1 .* torch.profiler +test-0.json ", text)
    assert not re.search(r"^(Captures|Lost|Scope|Sources)", text, re.MULTILINE)
    (capture,) = trace.info["captures"]
    assert capture["imported"] == {
        "file": "test-0.json",
        "format": "torch.profiler",
        "joined": False,
    }


def test_info_keeps_a_recording_apart_from_an_import(trace, tmp_path):
    recording = Script(scope="pid").process(1).call("cuInit", 0, 5).write(tmp_path / "r.sltrace")
    text = sidelight("info", trace.path, recording.path).stdout
    assert re.search(r"\nCaptures\n.*\n.*\n.*r\.sltrace\n\nImported captures\n", text)
    assert "\nScope      pid\n" in text and "imported" not in recording.info["captures"][0]


def test_a_recording_of_the_same_run_leaves_each_launch_with_its_work(trace, tmp_path):
    script = Script(start=-MS, sources="cuda-runtime").process(100, rank=0)
    script.call("cudaLaunchKernel", MS + 10 * US, 5 * US, "launch")
    script.call("cudaStreamSynchronize", MS + 200 * US, 500 * US, "sync")
    both = trace.path, script.write(tmp_path / "r.sltrace").path
    assert re.search(r" yes +torch.profiler ", sidelight("info", *both).stdout)
    calls = json.loads(sidelight("stats", "-r", "cuda_api_trace", "-f", "json", *both).stdout)
    assert [row["CorrID"] for row in calls] == [1, 2, 3, 4, 5, 6, None]
    assert [len(arrow) for arrow in arrows(timeline(*both))] == [2] * 6
    query = f"""SELECT count(*) FROM {GPU_TABLES[0]}
        JOIN CUPTI_ACTIVITY_KIND_RUNTIME USING (correlationId)"""
    assert database(*both).execute(query).fetchall() == [(3,)]


def test_text_exports_tell_gpu_work_by_its_source(trace):
    listed = csv.DictReader(sidelight("export", "-t", "csv", trace.path).stdout.splitlines())
    found = collections.Counter(row["category"] for row in listed if row["source"] == "device")
    assert found == {"kernel": 2, "communication": 1, "copy": 2, "memset": 1}
    assert trace.events(name=ALL_REDUCE)[0]["args"]["launch_tid"] == 900
    assert "An imported file has none" in sidelight("export", "-t", "folded", trace.path).stderr


@pytest.mark.parametrize("number", [None, 0, -(2**63), 2**63 - 1])
def test_missing_and_absurd_fields_harm_no_reader(out, number):
    script = Script().process(1).step(1, 0, 100)
    place = ["device", "context", "stream", "correlation", "since_launch_ns", "launch_ns"]
    fields = {} if number is None else dict.fromkeys(place, number)
    for pid in (1, 0):
        script.event("range", "device", "kernel", "kernel", 10, 0, pid=pid, **fields)
        script.event("range", "device", "copy", "memcpy", 20, 5, pid=pid, bytes=number, **fields)
    script.write(out)
    sidelight("stats", "-r", ",".join(REPORTS), out)
    sidelight("stats", "--steps", 1, "--by", "rank", out)
    sidelight("diff", out, out)
    assert timeline(out).named("[CUDA memcpy Unknown]")
    assert database(out).execute(f"SELECT count(*) FROM {GPU_TABLES[0]}").fetchall() == [(2,)]
