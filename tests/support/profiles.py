"""Small files in the formats of torch.profiler and nsys, whose every event is dictated."""

import gzip
import json
import sqlite3

from .synthetic import MS, US
from .tracer import Trace, sidelight

BASE = 1_750_000_000 * 10**9
GEMM = "void gemm<float>(float const*, float*)"
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)"
LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
LAUNCH = 5 * US
CATEGORIES_OF_2021 = {
    "cpu_op": "Operator",
    "user_annotation": "Operator",
    "cuda_runtime": "Runtime",
    "kernel": "Kernel",
    "gpu_memcpy": "Memcpy",
    "gpu_memset": "Memset",
}


class Profile:
    """One process's file of torch.profiler. Times are in ns. The order of events is Kineto's."""

    def __init__(self, pid=100, rank=None, world_size=None, device=0, **header):
        self.pid, self.device, self.header = pid, device, header
        if rank is not None:
            self.header["distributedInfo"] = {"rank": rank, "world_size": world_size}
        self.ranges, self.activities = [], []
        self.correlation = 0

    def _event(self, category, name, ts, dur, pid, tid, args):
        place = {"pid": pid, "tid": tid, "ts": ts / US, "dur": dur / US}
        return {"ph": "X", "cat": category, "name": name, **place, "args": args}

    def range(self, name, ts, dur, category="user_annotation", tid=None, **args):
        self.ranges.append(self._event(category, name, ts, dur, self.pid, tid or self.pid, args))
        return self

    def step(self, number, ts, dur):
        return self.range(f"ProfilerStep#{number}", ts, dur)

    def call(self, name, ts, dur, tid=None):
        self.correlation += 1
        args = {"correlation": self.correlation}
        self.activities.append(
            self._event("cuda_runtime", name, ts, dur, self.pid, tid or self.pid, args)
        )
        return self

    def ran(self, category, name, ts, dur, stream=7, **args):
        """Work on the GPU, which the latest call launched."""
        args |= {"device": self.device, "context": 1, "stream": stream}
        args["correlation"] = self.correlation
        self.activities.append(self._event(category, name, ts, dur, self.device, stream, args))
        return self

    def kernel(self, launched, ts, dur, name=GEMM, stream=7, grid=(8, 1, 1), tid=None):
        self.call("cudaLaunchKernel", launched, LAUNCH, tid)
        shape = {"grid": list(grid), "block": [128, 2, 1], "shared memory": 64}
        return self.ran("kernel", name, ts, dur, stream, **shape, **{"registers per thread": 40})

    def collective(self, launched, ts, dur, operation="allreduce", kernel=ALL_REDUCE, **more):
        world_size = self.header["distributedInfo"]["world_size"]
        about = {"Collective name": operation, "In msg nelems": 1000, "dtype": "Float"}
        about |= {"Group size": world_size, "Process Group Name": "0", **more}
        self.range("record_param_comms", launched - 2 * US, LAUNCH + 4 * US, "cpu_op", **about)
        self.range(f"nccl:{operation}", launched - US, LAUNCH + 2 * US)
        return self.kernel(launched, ts, dur, kernel, stream=20)

    def text(self, of_2021=False):
        events = self.ranges + self.activities
        header = {"schemaVersion": 1, **self.header}
        if of_2021:
            events = [_as_in_2021(event) for event in events]
        else:
            header.setdefault("baseTimeNanoseconds", BASE)
        return json.dumps({**header, "traceEvents": events}, indent=1)

    def write(self, path, **options):
        text = self.text(**options).encode()
        path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
        return path


def _as_in_2021(event):
    tid = f"stream {event['tid']}" if "stream" in event["args"] else str(event["tid"])
    ts = BASE // US + round(event["ts"])
    return event | {"cat": CATEGORIES_OF_2021[event["cat"]], "tid": tid, "ts": ts}


def data_parallel(computing, steps=8, host=lambda rank, step: 0, ranks=4):
    """Profiles of ranks that each compute for computing(rank, step), and then reduce together."""
    profiles = [Profile(100 + rank, rank, ranks, device=rank) for rank in range(ranks)]
    now = MS
    for step in range(steps):
        launched = [now + host(rank, step) + 20 * US for rank in range(ranks)]
        ready = [launched[rank] + 20 * US + computing(rank, step) for rank in range(ranks)]
        end = max(ready) + MS
        for rank, profile in enumerate(profiles):
            profile.step(step, now, end + 20 * US - now)
            if host(rank, step):
                profile.range(LOADER, now, host(rank, step))
            profile.kernel(launched[rank], launched[rank] + 20 * US, computing(rank, step))
            profile.collective(launched[rank] + 20 * US, ready[rank], end - ready[rank])
            waits = launched[rank] + 40 * US
            profile.call("cudaStreamSynchronize", waits, end + 10 * US - waits)
        now = end + 20 * US
    return profiles


ON_GPU = "start, end, deviceId, contextId, streamId, correlationId, globalPid"
NSYS_TABLES = {
    "StringIds": "id INTEGER PRIMARY KEY, value",
    "CUPTI_ACTIVITY_KIND_KERNEL": f"{ON_GPU}, demangledName, gridX, gridY, gridZ",
    "CUPTI_ACTIVITY_KIND_MEMCPY": f"{ON_GPU}, bytes, copyKind, srcKind, dstKind",
    "CUPTI_ACTIVITY_KIND_MEMSET": f"{ON_GPU}, bytes, memKind",
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": ON_GPU,
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start, end, globalTid, correlationId, nameId, returnValue",
    "NVTX_EVENTS": "start, end, eventType, text, globalTid",
    "PROCESSES": "globalPid, pid, name",
    "TARGET_INFO_SESSION_START_TIME": "utcEpochNs",
    "TARGET_INFO_SYSTEM_ENV": "name, value",
}


def nsys_export(path, pids=(41, 40), steps=3, environment="HOME=/root"):
    """The process pids[i] is on GPU i. In each step it copies, sets, launches and reduces."""
    names = ["cudaMemcpyAsync_v3020", "cudaMemsetAsync_v3020", "cudaLaunchKernel_ptsz_v7000"]
    rows = {table: [] for table in NSYS_TABLES}
    rows["StringIds"] = list(enumerate([*names, GEMM, ALL_REDUCE]))
    rows["TARGET_INFO_SESSION_START_TIME"] = [(BASE,)]
    rows["TARGET_INFO_SYSTEM_ENV"] = [("Hostname", "n7"), ("DeviceEnvironment", environment)]
    works = [
        ("MEMCPY", 0, 4096, 1, 1, 2),
        ("MEMSET", 1, 512, 2),
        ("KERNEL", 2, 3, 4, 2, 1),
        ("KERNEL", 2, 4, 1, 1, 1),
    ]
    for device, pid in enumerate(pids):
        process = 1 << 48 | pid << 24
        rows["PROCESSES"].append((process, pid, "python3"))
        for step in range(steps):
            start = (step + 1) * 10 * MS
            for place, (table, call, *own) in enumerate(works):
                ts, correlation = start + place * MS, step * len(works) + place + 1
                on_host = ts, ts + LAUNCH, process | pid, correlation, call, 0
                on_gpu = ts + 20 * US, ts + 520 * US, device, 1, 7, correlation, process
                rows["CUPTI_ACTIVITY_KIND_RUNTIME"].append(on_host)
                rows[f"CUPTI_ACTIVITY_KIND_{table}"].append((*on_gpu, *own))
            labels = [f"aten::mm, seq = 3, op_id = {step}", "ncclAllReduce", "Optimizer.step#SGD"]
            for place, label in enumerate(labels, start=2):
                ts = start + place * MS
                rows["NVTX_EVENTS"].append((ts - US, ts + 10 * US, 59, label, process | pid))
    database = sqlite3.connect(path)
    for table, columns in NSYS_TABLES.items():
        database.execute(f"CREATE TABLE {table} ({columns})")
        places = ", ".join("?" * len(columns.split(",")))
        database.executemany(f"INSERT INTO {table} VALUES ({places})", rows[table])
    database.commit()
    database.close()
    return path


def imported(out, *files):
    """`files` are paths or Profiles."""
    paths = [
        file.write(out.with_name(f"{out.stem}-{i}.json")) if isinstance(file, Profile) else file
        for i, file in enumerate(files)
    ]
    return Trace(out, stderr=sidelight("import", "-f", "-o", out, *paths, timeout=600).stderr)
