"""An imported file beside a recording of the same run."""

import json

import pytest

from support import lab, pytorch, record, sidelight
from support.injection import report
from support.paths import WORKLOADS
from support.profiles import Profile, imported
from support.synthetic import MS, US, S, Script


def events_of(*traces):
    lines = sidelight("export", "-t", "jsonl", *traces).stdout.splitlines()
    return [json.loads(line) for line in lines]


def recording(path, pid=100):
    """Ten steps of 100 ms. In each the rank waits for a CPU, launches, and waits for its GPU."""
    script = Script(sources="cuda-runtime,torch,sched").process(pid, rank=0, world_size=1)
    for start in range(0, S, 100 * MS):
        behind = {"preempted_by_comm": "backup", "preempted_by_pid": 9}
        script.event("sched", "sched", "", "runnable", start + MS, 59 * MS, **behind)
        script.call("cudaLaunchKernel", start + 60 * MS - 2 * US, 9 * US, "launch")
        script.call("cudaDeviceSynchronize", start + 61 * MS, 39 * MS, "sync")
        script.step(start // (100 * MS), start, 100 * MS)
    return script.write(path).path


def profile_of_four_steps(offset=0, **who):
    profile = Profile(**{"rank": 0, "world_size": 1, **who})
    for start in range(offset + 400 * MS, offset + 800 * MS, 100 * MS):
        profile.step(start // MS, start, 100 * MS).kernel(start + 60 * MS, start + 61 * MS, 39 * MS)
        profile.call("cudaDeviceSynchronize", start + 61 * MS + US, 39 * MS - 2 * US)
    return profile


@pytest.mark.parametrize(
    "who", [{}, {"host_name": "N1.example.org"}, {"pid": 7}], ids=["pid", "host", "container"]
)
def test_they_are_one_process_with_no_call_twice_and_a_gap_has_its_cause(out, tmp_path, who):
    both = (
        recording(tmp_path / "recorded.sltrace"),
        imported(out, profile_of_four_steps(**who)).path,
    )
    events = events_of(*both)
    names = [event["name"] for event in events]
    assert [
        names.count(name) for name in ("cudaLaunchKernel", "cudaDeviceSynchronize", "step")
    ] == [10] * 3
    assert {(event["host"], event["pid"], event["tid"]) for event in events} == {("n1", 100, 100)}
    result = report(*both)
    [job] = result["jobs"]
    assert (result["hosts"], result["ranks"], job["gpus"][0]["kernels"]) == (1, 1, 4)
    idle = job["gpu_idle"][0]
    assert (idle["part"], idle["resource"]) == ("cpu_contention", "backup (pid 9)")
    assert idle["idle_ns"] == 3 * 59 * MS


@pytest.mark.parametrize(
    "who",
    [{"host_name": "n2"}, {"offset": 60 * S}, {"rank": 1}, {"pid": 7, "rank": None}],
    ids=["host", "time", "rank", "pid"],
)
def test_the_file_of_another_process_stays_apart_and_that_is_said(out, tmp_path, who):
    both = (
        recording(tmp_path / "recorded.sltrace"),
        imported(out, profile_of_four_steps(**who)).path,
    )
    assert [event["name"] for event in events_of(*both)].count("cudaLaunchKernel") == 14
    assert "joined no recording" in sidelight("stats", *both).stderr


def add_kernels(path):
    """The lab has no CUPTI. So each range `train` gets a kernel, on the profiler's own clock."""
    profile = json.loads(path.read_text())
    ranges = [event for event in profile["traceEvents"] if event.get("name") == "train"]
    added = Profile(ranges[0]["pid"])
    for each in ranges:
        added.kernel(each["ts"] * US, (each["ts"] + 10) * US, (each["dur"] - 10) * US)
    profile["traceEvents"] += [e for e in added.activities if e["cat"] == "kernel"]
    profile["traceEvents"] += [
        e | {"name": "cudaGraphLaunch"} for e in added.activities if e["cat"] != "kernel"
    ]
    path.write_text(json.dumps(profile))


@pytest.mark.full
def test_a_real_profilers_file_joins_the_recording_of_its_job(out, tmp_path):
    path, recorded = tmp_path / "profile.json", tmp_path / "recorded.sltrace"
    job = [*lab.preload("2.16"), pytorch.python(), WORKLOADS / "self_profiled.py", path]
    alone = record(recorded, job, env=lab.environment())
    assert "has no GPU events" in imported(out, path).stderr
    events = events_of(recorded, out)
    for kind, name in ("call", "cudaLaunchKernel"), ("range", "train"), ("range", "step"):
        joined = [event for event in events if (event["kind"], event["name"]) == (kind, name)]
        assert len(joined) == len(alone.events(kind, name)) >= 18
    trains = [event for event in events if event["name"] == "train"]
    products = [event for event in events if event["name"] == "aten::addmm"]
    assert {event["pid"] for event in products} == {trains[0]["pid"]}
    inside = [
        i
        for each in products
        for i, train in enumerate(trains)
        if abs(each["ts"] - train["ts"]) < 25 * MS
    ]
    assert inside == list(range(6, 12))

    add_kernels(path)
    [job] = report(recorded, imported(out, path).path)["jobs"]
    idle = job["gpu_idle"][0]
    assert idle["part"] == "sleep" and idle["where"].startswith("poll_the_tracker")
    assert idle["idle_ns"] >= 5 * 45 * MS
