"""What the GPU events of a torch.profiler or nsys file say, worked out without Sidelight."""

import bisect
import decimal
import json
import sqlite3
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

KERNELS = {"kernel", "Kernel"}
ON_GPU = KERNELS | {"gpu_memcpy", "gpu_memset", "Memcpy", "Memset", "gpu_user_annotation"}
LIMITING = 0.2
FULL_QUEUE = 1000


class Span(NamedTuple):
    start: int
    end: int
    name: str
    correlation: int = 0
    is_kernel: bool = False


def merged(spans):
    result = []
    for start, end, *_ in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1][1] = max(result[-1][1], end)
        else:
            result.append([start, end])
    return result


def length(spans):
    return sum(end - start for start, end in merged(spans))


def is_nccl(work):
    return work.name.startswith("nccl")


@dataclass
class Rank:
    pid: int = 0
    number: int = 0
    works: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    labels: list = field(default_factory=list)

    def shares(self):
        """Idle, exposed communication, and idle inside a DataLoader."""
        span = max(work.end for work in self.works) - min(work.start for work in self.works)
        kernels = [work for work in self.works if work.is_kernel]
        exposed = length(kernels) - length(work for work in kernels if not is_nccl(work))
        loading = [label for label in self.labels if label.name.startswith("enumerate(DataLoader")]
        starved = length(self.works + loading) - length(self.works)
        return 1 - length(self.works) / span, exposed / span, starved / span

    def waiting(self):
        """The percentage of its steps in calls that waited for a busy GPU, or for room on it."""
        steps = [label for label in self.labels if label.name.startswith("ProfilerStep#")]
        first, last = (
            min(s.start for s in steps or self.calls),
            max(s.end for s in steps or self.calls),
        )
        launched = {call.correlation: call.start for call in self.calls}
        starts = sorted(launched.get(work.correlation, 0) for work in self.works)
        ends = sorted(work.end for work in self.works)
        waits = []
        for call in self.calls:
            pending = bisect.bisect(starts, call.start) - bisect.bisect(ends, call.start)
            blocks = "Synchronize" in call.name or "Memcpy" in call.name
            may_wait = pending >= (1 if blocks else FULL_QUEUE)
            if may_wait and first <= call.start < last and call.end - call.start > 30_000:
                waits.append(call)
        return 100 * length(waits) / (last - first)


def bound(ranks):
    """A host cannot tell which kernels it waits for, so communication counts as the GPU."""
    idle, exposed, starved = min((rank.shares() for rank in ranks), key=lambda shares: shares[1])
    if idle < max(LIMITING, exposed):
        return "gpu"
    return "input" if starved >= idle / 2 else "host"


def late_ranks(ranks):
    """The rank, if there is one, for which the others' GPUs wait for a fifth of their time."""
    waited = {rank.number: length(filter(is_nccl, rank.works)) for rank in ranks}
    span = max(work.end for work in ranks[0].works) - min(work.start for work in ranks[0].works)
    is_late = max(waited.values()) - min(waited.values()) >= LIMITING * span
    return [min(waited, key=waited.get)] if is_late else []


def _read_json(path):
    profile = json.loads(path.read_text(), parse_float=decimal.Decimal)
    rank = Rank(number=profile.get("distributedInfo", {}).get("rank", 0))
    for event in (each for each in profile["traceEvents"] if each["ph"] == "X"):
        category, start = event["cat"], int(event["ts"] * 1000)
        about = event["name"], event["args"].get("correlation", 0), category in KERNELS
        span = Span(start, start + int(event["dur"] * 1000), *about)
        if category in ON_GPU - {"gpu_user_annotation"}:
            rank.works.append(span)
        elif category in ("cuda_runtime", "cuda_driver", "Runtime"):
            rank.calls.append(span)
            rank.pid = event["pid"]
        elif category in ("user_annotation", "Operator"):
            rank.labels.append(span)
    return [rank]


def _read_sqlite(path):
    database, ranks = sqlite3.connect(path), defaultdict(Rank)
    text = "(SELECT value FROM StringIds WHERE id = {})".format
    tables = {
        "KERNEL": text("demangledName"),
        "MEMCPY": "''",
        "MEMSET": "''",
        "RUNTIME": text("nameId"),
    }
    for table, name in tables.items():
        process = "globalTid" if table == "RUNTIME" else "globalPid"
        columns = f"{process} >> 24 & 0xffffff, start, end, {name}, correlationId"
        for pid, *span in database.execute(f"SELECT {columns} FROM CUPTI_ACTIVITY_KIND_{table}"):
            ranks[pid].pid = pid
            spans = ranks[pid].calls if table == "RUNTIME" else ranks[pid].works
            spans.append(Span(*span, table == "KERNEL"))
    database.close()
    for number, pid in enumerate(sorted(ranks)):
        ranks[pid].number = number
    return list(ranks.values())


def read(path):
    """Returns the file's ranks."""
    return _read_sqlite(path) if path.suffix == ".sqlite" else _read_json(path)
