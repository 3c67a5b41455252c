"""`sidelight import`: what it makes of good files, and what it says of bad ones."""

import gzip
import json
import os
import sqlite3

import pytest

from support import sidelight
from support.injection import report
from support.profiles import (
    ALL_REDUCE,
    BASE,
    GEMM,
    LAUNCH,
    LOADER,
    Profile,
    data_parallel,
    imported,
    nsys_export,
)
from support.synthetic import MS, US


def one_step():
    profile = Profile(rank=1, world_size=2, device=3, host_name="n4")
    profile.step(12, 0, 10 * MS).range(LOADER, 10 * US, MS).range("aten::mm", 2 * MS, MS, "cpu_op")
    profile.call("cudaMemcpyAsync", 1500 * US, LAUNCH)
    profile.ran("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", 1600 * US, 50 * US, bytes=4096)
    profile.call("cudaMemsetAsync", 1700 * US, LAUNCH)
    profile.ran("gpu_memset", "Memset (Device)", 1800 * US, 2 * US, bytes=512)
    profile.kernel(2100 * US, 3 * MS, 2 * MS, tid=101)
    return profile.collective(4 * MS, 5 * MS, 3 * MS)


def on_gpu(trace, category):
    return trace.events("range", source="device", category=category)


def refused(out, *paths):
    message = sidelight("import", "-o", out, *paths, status=1).stderr
    assert not out.exists() and not list(out.parent.glob(f".{out.name}*"))
    return message


@pytest.mark.smoke
@pytest.mark.parametrize(("name", "of_2021"), [("a.json", False), ("a.json.gz", True)])
def test_each_kernel_copy_and_memset_is_joined_to_its_launch(out, name, of_2021):
    trace = imported(out, one_step().write(out.with_name(name), of_2021=of_2021))
    [kernel], [copy], [memset] = (on_gpu(trace, kind) for kind in ("kernel", "copy", "memset"))
    assert (kernel["name"], kernel["ts"], kernel["dur"]) == (GEMM, 3 * MS, 2 * MS)
    assert (kernel["host"], kernel["rank"], kernel["pid"]) == ("n4", 1, 100)
    launch = {"launch": "cudaLaunchKernel", "launch_tid": 101, "since_launch_ns": 900 * US}
    shape = {"grid_x": 8, "block_y": 2, "shared_bytes": 64, "registers": 40}
    assert kernel["args"].items() >= {"device": 3, "stream": 7, **launch, **shape}.items()
    moved = {"bytes": 4096, "direction": "HostToDevice", "src_memory": "Pinned"}
    assert copy["args"].items() >= {**moved, "launch": "cudaMemcpyAsync"}.items()
    assert (memset["args"]["bytes"], memset["args"]["dst_memory"]) == (512, "Device")
    [call] = trace.calls("cudaLaunchKernel", tid=101)
    assert (call["args"]["kernel"], call["source"]) == (GEMM, "cuda-runtime")
    assert call["args"]["correlation"] == kernel["args"]["correlation"]
    assert [step["args"]["step"] for step in trace.events("range", "step")] == [12]
    assert trace.events("range", LOADER, category="dataloader")
    assert trace.events("range", "aten::mm", source="operator")
    assert trace.info["captures"][0]["wall_start"] == BASE


def test_a_collective_counts_once_and_gives_its_kernel_its_parameters(out):
    trace = imported(out, one_step())
    [call], [kernel] = trace.calls(source="nccl"), on_gpu(trace, "communication")
    about = {"bytes": 4000, "pg_name": "0", "comm_size": 2}
    assert (call["name"], kernel["name"]) == ("ncclAllReduce", ALL_REDUCE)
    assert call["args"].items() >= {**about, "count": 1000, "dtype": "float32"}.items()
    assert kernel["args"].items() >= {**about, "collective": "ncclAllReduce"}.items()
    assert [each.get("nested", False) for each in trace.calls("cudaLaunchKernel")] == [False, True]


def test_an_old_collective_has_the_size_of_its_recorded_shape(out):
    shapes = {"Input Dims": [[30, 4]], "Input type": ["c10::Half"]}
    trace = imported(out, Profile().range("nccl:_all_gather_base", 0, MS, **shapes))
    assert [(c["name"], c["args"]["bytes"]) for c in trace.calls()] == [("ncclAllGather", 240)]


def test_nanoseconds_survive_in_a_time_since_1970(out, tmp_path):
    event = '{"ph":"X","cat":"kernel","name":"k","pid":0,"tid":7,"ts":%s,"dur":%s}'
    events = [event % times for times in [("1750000000000000.001", "1e0"), (BASE // US + 2, 0.5)]]
    (tmp_path / "a.json").write_text(f'{{"traceEvents":[{",".join(events)}]}}')
    kernels = on_gpu(imported(out, tmp_path / "a.json"), "kernel")
    assert [(kernel["ts"], kernel["dur"]) for kernel in kernels] == [(0, 1000), (1999, 500)]


def test_without_the_profilers_steps_a_step_ends_with_its_optimizer(out):
    profile = Profile()
    for start in range(0, 30 * MS, 10 * MS):
        profile.range(LOADER, start, MS)
        for place in 4, 6:
            name = "autograd::engine::evaluate_function: MmBackward0"
            profile.range(name, start + place * MS, MS, "cpu_op", tid=101)
        profile.range("Optimizer.step#SGD.step", start + 8 * MS, MS)
    trace = imported(out, profile)
    spans = {
        name: [(each["ts"] // MS, each["dur"] // MS) for each in trace.events("range", name)]
        for name in ("step", "forward", "backward")
    }
    assert spans["step"] == [(0, 9), (9, 10), (19, 10)]
    assert (spans["forward"][1], spans["backward"][1]) == ((11, 3), (14, 3))


@pytest.mark.parametrize("packed", [False, True])
def test_an_nsys_export_has_its_processes_as_ranks(out, tmp_path, packed):
    path = nsys_export(tmp_path / "what? 100%#.sqlite")
    if packed:
        path.write_bytes(gzip.compress(path.read_bytes()))
    trace = imported(out, path)
    assert [(p["rank"], p["pid"], p["host"]) for p in trace.info["processes"]] == [
        (0, 41, "n7"),
        (1, 40, "n7"),
    ]
    assert "in the order of their GPUs" in trace.stderr
    kernel, copy = on_gpu(trace, "kernel")[0], on_gpu(trace, "copy")[0]
    assert (kernel["name"], kernel["dur"], kernel["args"]["grid_y"]) == (GEMM, 500 * US, 2)
    assert (kernel["args"]["launch"], kernel["args"]["since_launch_ns"]) == (
        "cudaLaunchKernel",
        20 * US,
    )
    assert (copy["args"]["direction"], copy["args"]["src_memory"]) == ("HostToDevice", "Pinned")
    assert len(trace.events("range", "aten::mm", source="operator")) == 6
    assert len(trace.calls("ncclAllReduce")) == len(trace.events("range", "step")) == 6
    assert len(on_gpu(trace, "communication")) == len(on_gpu(trace, "memset")) == 6


def test_an_nsys_export_of_one_rank_has_it_from_the_environment(out, tmp_path):
    path = nsys_export(tmp_path / "a.sqlite", [9], environment="LOCAL_RANK=1;RANK=5;WORLD_SIZE=8")
    assert [process["rank"] for process in imported(out, path).info["processes"]] == [5]


def test_a_directory_gives_its_files_once_and_passes_over_what_is_no_profile(out, tmp_path):
    logs = tmp_path / "logs"
    (logs / "run").mkdir(parents=True)
    profiles = data_parallel(lambda rank, step: 10 * MS, ranks=2)
    profiles[0].write(logs / "run/n1_100.1750000000.pt.trace.json")
    profiles[1].write(logs / "n2_101.1750000000.pt.trace.json.gz")
    (logs / "config.json").write_text('{"lr": 0.1}')
    (logs / "killed.json").touch()
    (logs / "._n1.json").write_bytes(b"\0\5\26\7")
    trace = imported(out, logs, logs / "run")
    assert [(p["rank"], p["host"]) for p in trace.info["processes"]] == [(0, "n1"), (1, "n2")]
    assert len(on_gpu(trace, "kernel")) == 16
    for said in "config.json is JSON, but not", "killed.json is empty", "copy of an earlier file":
        assert said in trace.stderr


def test_ranks_in_containers_that_have_the_same_pid_stay_apart(out):
    profiles = [Profile(7, rank, 2).kernel(0, MS, MS) for rank in range(2)]
    assert [gpu["rank"] for gpu in report(imported(out, *profiles).path)["jobs"][0]["gpus"]] == [
        0,
        1,
    ]


def test_the_files_of_several_rounds_of_profiling_are_one_process(out):
    rounds = [Profile(7, 0, 1).step(n, n * 10**9, 10 * MS) for n in (1, 5)]
    for n, profile in zip((1, 5), rounds):
        profile.kernel(n * 10**9, n * 10**9 + MS, 9 * MS)
    [job] = report(imported(out, *rounds).path)["jobs"]
    assert [(rank["pid"], rank["steps"]) for rank in job["ranks"]] == [(7, 2)]
    assert [(gpu["computing_ns"], gpu["idle_ns"]) for gpu in job["gpus"]] == [(18 * MS, 0)]


@pytest.mark.parametrize("damage", ["cut", "cut in gzip", "garbled"])
def test_a_damaged_file_gives_what_is_whole_and_a_warning(out, tmp_path, damage):
    profile = Profile()
    for i in range(2000):
        profile.kernel(i * MS, i * MS + 100 * US, 100 * US + i)
    text = profile.text().encode()
    start = text[: len(text) // 2]
    packed = gzip.compress(text)
    contents = {
        "cut": start,
        "cut in gzip": packed[: len(packed) // 2],
        "garbled": start + b'"\n"\n?',
    }
    (tmp_path / "a").write_bytes(contents[damage])
    trace = imported(out, tmp_path / "a")
    lengths = [kernel["dur"] - 100 * US for kernel in on_gpu(trace, "kernel")]
    assert len(lengths) > 800 and lengths == list(range(len(lengths)))
    assert "a is not whole" in trace.stderr
    assert "ends early" in sidelight("stats", out).stderr


@pytest.mark.parametrize("of_2021", [False, True])
def test_events_that_kineto_wrote_as_invalid_json_do_not_cost_the_others(out, tmp_path, of_2021):
    profile = Profile().range("say QUOTE", 0, MS).step(1, 0, 3000 * MS)
    for i in range(3000):
        profile.call("cudaLaunchKernel", i * MS, US)
        profile.ran("kernel", "k", i * MS + 9 * US, (i + 1) * US)
        profile.activities[-1]["args"]["blocks per SM"] = "INFINITE"
    profile.call("cudaDeviceSynchronize", 3000 * MS, US)
    text = profile.text(of_2021).replace('"INFINITE"', "inf").replace("QUOTE", '"hello"')
    (tmp_path / "a.json").write_text(text)
    trace = imported(out, tmp_path / "a.json")
    kernels = [(k["dur"], k["args"]["since_launch_ns"]) for k in on_gpu(trace, "kernel")]
    assert kernels == [((i + 1) * US, 9 * US) for i in range(3000)]
    assert "left out: 1. Imported without their last arguments: 3,000." in trace.stderr
    assert "not whole" not in trace.stderr


def test_a_cut_database_gives_its_whole_rows(out, tmp_path):
    path = nsys_export(tmp_path / "a.sqlite", steps=2000)
    os.truncate(path, path.stat().st_size // 2)
    trace = imported(out, path)
    assert "is cut off or damaged" in trace.stderr
    assert len(on_gpu(trace, "kernel")) == 4000 and len(trace.calls("cudaLaunchKernel")) < 8000


def test_a_file_without_gpu_events_says_so(out):
    trace = imported(out, Profile().step(1, 0, MS))
    assert "has no GPU events" in trace.stderr and trace.events("range", "step")


def test_an_event_that_cupti_could_not_time_is_left_out(out, tmp_path):
    profile = one_step().kernel(0, -BASE, MS)
    trace = imported(out, profile.write(tmp_path / "a.json", of_2021=True))
    assert len(on_gpu(trace, "kernel")) == 1 and "1 event with an impossible time" in trace.stderr


@pytest.mark.parametrize(
    ("name", "contents", "said"),
    [
        ("a.json", b"", "is empty"),
        ("a.json", b"loss: 0.3\n", "no file that 'sidelight import' knows"),
        ("a.json", b'{"lr": 0.1}', "not torch.profiler's"),
        (
            "a.json",
            b'{"traceEvents": [{"ph": "B", "name": "x"}]}',
            "has no GPU events, and no call",
        ),
        ("a.json", b'{"traceEvents": [{"ph": "X", "cat": "ker', "no whole event: it is cut off"),
        ("a.json", b'{"traceEvents": ' + b"[" * 100_000, "limit of 64 levels of nesting"),
        ("a.json", gzip.compress(b'{"a": "' + b"x" * (64 << 20)), "4.0 MiB for one value"),
        ("a.json.zst", b"\x28\xb5\x2f\xfd....", "zstd -d"),
        ("a.nsys-rep", b"NVIDIA Tegra Profiler Report", "nsys export --type sqlite"),
        ("a.sqlite", b"SQLite format 3\0" + bytes(4096), "database"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_profile_is_refused_with_the_reason(out, tmp_path, name, contents, said):
    (tmp_path / name).write_bytes(contents)
    assert said in refused(out, tmp_path / name)


def test_a_file_over_the_limit_of_size_is_refused_unread(out, tmp_path):
    path = one_step().write(tmp_path / "a.json")
    os.truncate(path, 33 << 30)
    assert "limit of 32 GiB" in refused(out, path)


def test_a_database_of_two_hosts_is_refused(out, tmp_path):
    path = nsys_export(tmp_path / "a.sqlite")
    database = sqlite3.connect(path)
    database.execute(f"UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET globalPid = globalPid + {1 << 48}")
    database.commit()
    database.close()
    assert "limit of one host" in refused(out, path)


def test_of_many_files_each_is_read_and_the_first_bad_one_is_named(out, tmp_path):
    profiles = data_parallel(lambda rank, step: 10 * MS, ranks=20)
    paths = [each.write(tmp_path / f"{i}.json.gz") for i, each in enumerate(profiles)]
    trace = imported(tmp_path / "all.sltrace", *paths)
    assert sorted(process["rank"] for process in trace.info["processes"]) == list(range(20))
    assert len(on_gpu(trace, "kernel")) == 160
    for path in paths[3:5]:
        path.write_text("loss: 0.3")
    assert "/3.json.gz is no file" in refused(out, *paths)


def test_a_databases_own_code_never_runs_and_no_file_changes(out, tmp_path):
    (tmp_path / "in").mkdir()
    path = nsys_export(tmp_path / "in/a.sqlite")
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"
    database = sqlite3.connect(path)
    database.executescript(
        f"""
        DROP TABLE NVTX_EVENTS;
        CREATE VIEW NVTX_EVENTS AS {endless} SELECT i AS start FROM n WHERE i < 0;
        ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL ADD COLUMN registersPerThread AS (6 * 7);
        PRAGMA journal_mode = WAL;
        """
    )
    database.close()
    before = path.read_bytes()
    kernels = on_gpu(imported(out, path), "kernel")
    assert len(kernels) == 6 and "registers" not in kernels[0]["args"]
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == before


def test_an_existing_file_is_replaced_only_by_force_and_an_input_never(out, tmp_path):
    path = one_step().write(tmp_path / "a.json")
    out.write_text("mine")
    assert "Replace it with -f" in sidelight("import", "-o", out, path, status=1).stderr
    sidelight("import", "-f", "-o", out, tmp_path / "missing", status=1)
    sidelight("import", "-f", "-o", path, path, status=1)
    assert out.read_text() == "mine" and json.loads(path.read_text())
    assert "-o job.sltrace" in sidelight("import", path, status=2).stderr


@pytest.mark.parametrize("name", ["a.json", "a.pt.trace.json.gz", "a.sqlite", ""])
def test_a_reader_that_is_given_a_profile_names_the_command(tmp_path, name):
    one_step().write(tmp_path / "a.json")
    one_step().write(tmp_path / "a.pt.trace.json.gz")
    nsys_export(tmp_path / "a.sqlite")
    assert "sidelight import" in sidelight("report", tmp_path / name, status=1).stderr
