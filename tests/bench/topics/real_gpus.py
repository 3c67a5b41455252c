"""Imports of public files from real GPUs, against those files, HTA and their published answers."""

import gzip
import json
import shutil
import sqlite3
import sys
import time
from collections import Counter, defaultdict

from bench import Result, row
from support import gpu_truth, provision, run, sidelight
from support.injection import report, verdict
from support.paths import SIDELIGHT, WORKLOADS
from support.profiles import GEMM, Profile, imported
from support.synthetic import MS, US, S

PANDAS = "pandas==2.2.3", "numpy==2.2.6", "plotly==5.24.1", "networkx", "pydot", "psutil", "pyyaml"
ANSWERS = {"AR": "slow_gpu", "SE": "uneven_work", "ST": "stage"}


def jobs_in(bench, *patterns):
    """Yields (name, files). The files of a folder are one job if they are named by their ranks."""
    jobs = defaultdict(list)
    for pattern in patterns if bench.data else []:
        for path in sorted(bench.data.glob(f"**/{pattern}")):
            is_rank = path.name.startswith("worker")
            jobs[path.parent.name if is_rank else path.name[:24]].append(path)
    if not jobs:
        print(f"this row needs --data with {patterns[0]} files, and did not run", file=sys.stderr)
    return list(jobs.items())[: bench.size(None, 1)]


def every_job(bench):
    return jobs_in(bench, "*.json.gz", "*.sqlite.gz")


def unpacked(bench, path):
    copy = bench.directory / path.stem
    copy.write_bytes(gzip.decompress(path.read_bytes()))
    return copy


@row
def import_kernels(bench):
    """The count and the time of each kernel, against each file's own; needs --data."""
    for name, files in every_job(bench):
        ranks = [rank for path in files for rank in gpu_truth.read(unpacked(bench, path))]
        counts, times = Counter(), Counter()
        for work in (work for rank in ranks for work in rank.works if work.is_kernel):
            counts[work.name] += 1
            times[work.name] += work.end - work.start
        rows = imported(bench.directory / "out.sltrace", *files).stats("cuda_gpu_kern_sum")
        found = {each["Name"]: (each["Instances"], each["Total Time (ns)"]) for each in rows}
        wrong = sum(found.get(key) != (counts[key], times[key]) for key in {*found, *counts})
        what = f"{name}: names that differ, of {len(counts)} in {counts.total():,} kernels"
        yield Result(what, wrong, "", at_most=0)


def with_hta(bench, files):
    """Returns its seconds to load and break down, and each rank's breakdown."""
    python = provision.venv("hta", *PANDAS) / "bin/python"
    package = provision.pypi("hta", "HolisticTraceAnalysis==0.5.0")
    directory = bench.directory / "hta"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    for path in files:
        shutil.copy(path, directory)
    command = [python, WORKLOADS / "hta_breakdown.py", directory]
    done = run(command, env={"PYTHONPATH": str(package)}, timeout=900, status=None)
    return json.loads(done.stdout.splitlines()[-1]) if done.returncode == 0 else None


def with_sidelight(bench, files):
    start = time.perf_counter()
    result = report(imported(bench.directory / "out.sltrace", *files).path)
    return time.perf_counter() - start, result["jobs"][0]["gpus"]


@row
def import_against_hta(bench):
    """Shares of the GPU's time, and speed, beside Holistic Trace Analysis; needs --data."""
    for name, files in jobs_in(bench, "*.json.gz"):
        if not (peer := with_hta(bench, files)):
            print(f"{name}: HTA cannot read it", file=sys.stderr)
            continue
        gpus = with_sidelight(bench, files)[1]
        for share, parts in ("idle", ["idle"]), ("not computing", ["communication", "copying"]):
            ours = [100 * sum(gpu[f"{part}_ns"] for part in parts) / gpu["span_ns"] for gpu in gpus]
            apart = max(abs(a - b) for a, b in zip(ours, peer[share], strict=True))
            what = f"{name}: {share} {ours[0]:.1f}%, most apart from HTA's"
            yield Result(what, apart, "points", at_most=1)
        took = bench.interleave(
            {
                "HTA": lambda files=files: with_hta(bench, files)["seconds"],
                "ours": lambda files=files: with_sidelight(bench, files)[0],
            },
            bench.repetitions,
        )
        yield Result(f"{name}: import and report", took["ours"], "s", "HTA", took["HTA"], 0.1)


def write_large(path, size):
    """As dense in events as the public files: an operator, a launch and a kernel in turn."""
    profile = Profile(rank=0, world_size=1)
    for i in range(1000):
        profile.range(f"aten::op{i % 50}", i * 90 * US, 30 * US, "cpu_op", **{"External id": i})
        profile.kernel(i * 90 * US + US, i * 90 * US + 40 * US, 60 * US, f"{GEMM}{i % 200}")
    profile.step(0, 0, 100 * MS)
    lines = []
    for event in profile.ranges + profile.activities:
        holes = {"correlation": "%(base)d" + f"{event['args'].get('correlation', 0):04}"}
        event["args"] |= holes if "correlation" in event["args"] else {}
        event["ts"] = "%(base)d" + f"{event['ts']:09.3f}"
        event["name"] = event["name"].replace("#0", "#%(base)d")
        lines.append(json.dumps(event))
    step = ",\n".join(lines)
    with path.open("w") as file:
        file.write('{"traceEvents": [')
        for number in range(1, size // len(step) + 1):
            file.write(step % {"base": number} + ",\n")
        file.write("{}]}")
    return number * 1000


def measured(*arguments):
    done = run(["/usr/bin/time", "-f", "%e %M", SIDELIGHT, *arguments], timeout=900)
    seconds, kilobytes = map(float, done.stderr.split()[-2:])
    return seconds, kilobytes / 1024, done.stdout


@row
def import_scale(bench):
    """A generated file of 1 GB, against one of a quarter of that."""
    provision.apt("time")
    out, memory = bench.directory / "out.sltrace", Counter()

    def contender(size):
        path = bench.directory / f"{size}.json"
        kernels = write_large(path, size)

        def seconds_a_gigabyte():
            importing = measured("import", "-f", "-o", out, path)
            reporting = measured("report", "--json", out)
            assert json.loads(reporting[2])["jobs"][0]["gpus"][0]["kernels"] == kernels
            memory["import"] = max(memory["import"], importing[1])
            memory["report"] = max(memory["report"], reporting[1])
            return max(importing[0] + reporting[0], 0.01) / path.stat().st_size * 10**9

        return seconds_a_gigabyte

    quarter, whole = map(contender, bench.size((250 * 10**6, 10**9), (10**6, 4 * 10**6)))
    took = bench.interleave({"quarter": quarter, "whole": whole})
    for command, most in memory.items():
        yield Result(f"memory of {command}", most, "MiB", at_most=512)
    yield Result("import and report", took["whole"], "s a GB", "a quarter", took["quarter"], 1.25)


def without_gpu(path):
    if path.suffix == ".sqlite":
        database = sqlite3.connect(path)
        for table in "KERNEL", "MEMCPY", "MEMSET":
            database.execute(f"DROP TABLE CUPTI_ACTIVITY_KIND_{table}")
        database.close()
    else:
        profile = json.loads(path.read_text())
        events = profile["traceEvents"]
        profile["traceEvents"] = [e for e in events if e.get("cat") not in gpu_truth.ON_GPU]
        path.write_text(json.dumps(profile))
    return path


@row
def import_host_only(bench):
    """The rules for a host's calls, on files whose GPU events are hidden; needs --data."""
    right = judged = 0
    for name, files in every_job(bench):
        copies = [unpacked(bench, path) for path in files]
        ranks = [rank for path in copies for rank in gpu_truth.read(path)]
        result = report(imported(bench.directory / "out.sltrace", *map(without_gpu, copies)).path)
        job = result["jobs"][0] if result["jobs"] else {"bound": "unknown", "ranks": []}
        truth = gpu_truth.bound(ranks)
        print(f"{name}: bound by {truth}; the host says {job['bound']}", file=sys.stderr)
        judged += job["bound"] != "unknown"
        right += job["bound"] == truth
        by_pid = {rank.pid: rank for rank in ranks}
        errors = [
            abs(100 * (each["wait_ns"] or 0) / each["step_ns"] - by_pid[each["pid"]].waiting())
            for each in job["ranks"]
        ]
        if errors:
            yield Result(f"{name}: the waits are off by", max(errors), "points", at_most=5)
        late = [f["rank"] for f in result["findings"] if f["rule"] == "straggler"]
        if len(ranks) > 1:
            wanted = gpu_truth.late_ranks(ranks)
            yield Result(f"{name}: late ranks {late} are {wanted}", late == wanted, "", at_least=1)
        if truth == "input":
            found = verdict(result["findings"])[:2] == ("bottleneck", "dataloader")
            yield Result(f"{name}: the finding is its loader", found, "", at_least=1)
    if judged:
        yield Result(f"bound is right, of {judged} jobs with steps", right, "", at_least=judged)


def write_operations(bench, path):
    """One profile for each worker. Its host launches a step at once, and then waits for its GPU."""
    python = provision.venv("pyarrow", "pyarrow") / "bin/python"
    read = (
        "import json, sys, pyarrow.parquet as p\n"
        "print(json.dumps(p.read_table(sys.argv[1]).to_pylist()))"
    )
    steps = defaultdict(lambda: defaultdict(list))
    for each in json.loads(run([python, "-c", read, path]).stdout):
        steps[each["step"]][each["stage"], each["dp_rank"]].append(each)
    workers = sorted(next(iter(steps.values())))
    profiles = {key: Profile(100 + i, i, len(workers)) for i, key in enumerate(workers)}
    now = MS
    for number, (_, by_worker) in enumerate(sorted(steps.items())):
        length = round(
            S * max(o["start_ts"] + o["duration"] for w in by_worker.values() for o in w)
        )
        for key, operations in by_worker.items():
            launched, profile = now, profiles[key].step(number, now, length + 20 * MS)
            for each in sorted(operations, key=lambda operation: operation["start_ts"]):
                launched += 20 * US
                times = (
                    launched,
                    now + 10 * MS + round(each["start_ts"] * S),
                    round(each["duration"] * S),
                )
                kind = each["optype"]
                if kind.endswith("compute") or kind == "optimizer":
                    profile.kernel(*times, kind)
                elif kind != "gc":
                    # Clipping reduces a norm over all stages.
                    name = kind.split("-", 1)[1] if kind.endswith(("send", "recv")) else "allreduce"
                    profile.collective(*times, name)
            profile.call("cudaDeviceSynchronize", now + 10 * MS, length + 5 * MS)
        now += length + 20 * MS
    return profiles


@row
def import_stragglers(bench):
    """ByteDance's three jobs, as written profiles, against their published causes; needs --data."""
    for name, [path] in jobs_in(bench, "trace-*.parquet"):
        profiles = write_operations(bench, path)
        trace = imported(bench.directory / "out.sltrace", *profiles.values())
        print(sidelight("report", trace.path).stdout.split("\nWhere")[0], file=sys.stderr)
        first = report(trace.path)["findings"][:1]
        wanted = ANSWERS[path.stem.removeprefix("trace-")]
        is_right = [found["cause"] for found in first] == [wanted]
        yield Result(f"{name}: the first finding is {wanted}", is_right, "", at_least=1)
