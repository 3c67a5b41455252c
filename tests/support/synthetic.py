"""Traces with exactly known contents, made by the real writer without tracing anything."""

import functools
import hashlib
import subprocess
from typing import NamedTuple
from urllib.parse import quote

from . import build
from .paths import ROOT
from .process import run
from .tracer import Trace

KINDS = ["call", "syscall", "range", "sched", "process", "counter", "sample", "gap", "coverage"]
OPEN, END_UNKNOWN, NESTED, START_UNKNOWN = 1, 2, 4, 8
US, MS, S = 10**3, 10**6, 10**9
WALL_START = 1_750_000_000 * S

USER = ROOT / "user"
WRITER = ["trace/block.c", "trace/event.c", "trace/schema.c", "trace/write*.c", "base/*.c"]


@functools.cache
def tool(source):
    """A program from tests/workloads, linked with this checkout's writer."""
    headers = sorted([*USER.glob("base/*.h"), *USER.glob("trace/*.h")])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in headers)).hexdigest()
    flags = [f"-I{USER}", f"-DHEADERS={digest}", "-Wno-missing-field-initializers", "-g0"]
    sources = sorted(path for pattern in WRITER for path in USER.glob(pattern))
    writer = build.library(
        "libtracewriter.so",
        *sources,
        flags=[*flags, "-Wl,-Bsymbolic", "-fno-semantic-interposition"],
        libraries=["zstd", "m"],
    )
    return build.program(source, flags=flags, libraries=[writer])


def job(path, *, host=0, ranks=1, steps=1, calls=1000, skew=0):
    """One host of the job in synthetic_job.c: ranks x steps x (calls + 1) events."""
    command = [tool("synthetic_job.c"), host, ranks, steps, calls, skew]
    with open(path, "wb") as file:
        subprocess.run([str(word) for word in command], stdout=file, check=True)
    return path


class Hex(int):
    """An address or a handle."""


class Enum(NamedTuple):
    value: int
    name: str


def _field(value):
    if isinstance(value, Enum):
        return ["e", *value]
    if isinstance(value, int):
        return [{Hex: "h", bool: "b"}.get(type(value), "i"), int(value)]
    return ["n", 0] if value is None else ["t", value]


class Script:
    """Describes one capture event by event. They are written in order of their ends."""

    def __init__(self, host="n1", start=0, uncertainty=-1, boot_id=None, **attributes):
        boot_id = host if boot_id is None else boot_id
        self._head = [["capture", host, boot_id, WALL_START + start, uncertainty]]
        self._head[0] += _pairs(attributes)
        self._timed = []
        self._end = 0
        self.pid = 0

    def process(
        self,
        pid,
        rank=-1,
        comm="python",
        role=None,
        exec_count=0,
        ts=-1,
        job="",
        local_rank=-1,
        world_size=-1,
        ppid=0,
        start_time=0,
        **attributes,
    ):
        """Later events belong to this process, unless they name a `pid`."""
        role = ("rank" if rank >= 0 else "") if role is None else role
        words = ["process", pid, rank, exec_count, comm, job, local_rank, world_size, ppid]
        self._timed.append((ts, [[*words, start_time, *_pairs({"role": role, **attributes})]]))
        self.pid = pid
        return self

    def event(
        self, kind, source, category, name, ts, dur=0, /, *, pid=None, tid=None, flags=0, **fields
    ):
        """A `pid` of 0 is the whole host, and a field that is None is absent.

        Fields are the schema's, and so are the types of all but calls and system calls: an empty
        source or category is filled in, and a range's name goes into its `name` field.

        Three are no fields. `foreign=True` writes the event as given, whatever the schema says.
        `stack` lists (function, file, line), with line 0 for native code.
        `repeat` is (count, stride); the repeats are written together, where the last one ends.
        """
        pid = self.pid if pid is None else pid
        count, stride = fields.pop("repeat", (1, 0))
        lines = [["frame", *frame] for frame in fields.pop("stack", ())]
        verb = "foreign" if fields.pop("foreign", False) else "event"
        words = [verb, KINDS.index(kind), source, category, name, pid, tid or pid, ts, dur]
        words += [flags, *(word for key in fields for word in (key, *_field(fields[key])))]
        end = ts + (count - 1) * stride + dur
        self._end = max(self._end, end)
        lines += [["repeat", count, stride], words]
        self._timed.append((float("inf") if flags & OPEN else end, lines))
        return self

    def call(self, name, ts, dur, category="", source="cuda-runtime", **more):
        return self.event("call", source, category, name, ts, dur, **{"ret": 0, **more})

    def syscall(self, name, ts, dur, category="io", **more):
        return self.event("syscall", "syscall", category, name, ts, dur, **more)

    def range(self, name, ts, dur, **more):
        return self.event("range", "nvtx", "user", "nvtx_range", ts, dur, name=name, **more)

    def step(self, number, ts, dur, **more):
        return self.event("range", "torch", "step", "step", ts, dur, step=number, **more)

    def happened(self, name, ts, **more):
        return self.event("process", "process", "", name, ts, **more)

    def write(self, path, finish=True, as_given=False):
        """Flushes every half second of the trace's time, as the tracer does."""
        lines, flushed = list(self._head), 0
        for end, more in self._timed if as_given else sorted(self._timed, key=lambda t: t[0]):
            if flushed + S // 2 < end < float("inf"):
                flushed = end
                lines.append(["flush", end])
            lines += more
        lines.append(["finish" if finish else "flush", self._end])
        text = "".join(" ".join(map(_encoded, words)) + "\n" for words in lines)
        path.write_bytes(run([tool("write_trace.c")], input=text.encode(), text=False).stdout)
        return Trace(path)


def _pairs(attributes):
    return [word for pair in attributes.items() for word in pair]


def _encoded(word):
    return quote(word if isinstance(word, bytes) else str(word))
