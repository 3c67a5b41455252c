"""Writes a trace with exactly the events that a test states, through the product's own writer."""

import functools
import os
from typing import NamedTuple

from . import build
from .paths import ROOT
from .process import run

KINDS = ["call", "syscall", "range", "sched", "process", "counter", "sample", "gap", "coverage"]
FLAGS = {"open": 1, "end_unknown": 2, "nested": 4, "start_unknown": 8}
WALL_START = 1_700_000_000 * 10**9


class Hex(int):
    """An address or a handle."""


class Enum(NamedTuple):
    value: int
    name: str


@functools.cache
def _program():
    sources = sorted([*ROOT.glob("user/base/*.c"), *ROOT.glob("user/trace/*.c")])
    flags = ["-O0", "-Wno-missing-field-initializers", f"-I{ROOT}/user"]
    return build.program("dictate.c", *sources, flags=flags, libraries=["zstd", "m"])


def _field(name, value):
    if isinstance(value, Enum):
        return (name, 4, *value)
    return (name, {Hex: 2, bool: 3, str: 5, bytes: 5}.get(type(value), 0))


class Dictation:
    """One host's capture. Give events in order of their end, and those that are open last."""

    def __init__(self, host="n1", wall_start=WALL_START):
        self._words = [host, wall_start]
        self._known = {"type": {}, "process": {}, "thread": {}}

    def _define(self, verb, *words):
        known = self._known[verb]
        if words not in known:
            known[words] = len(known)
            self._words += [verb, *words]
        return known[words]

    def thread(self, pid, tid=None, *, rank=-1, comm="python", role="rank", execs=0):
        process = self._define("process", pid, rank, execs, comm, role)
        return self._define("thread", process, tid or pid, comm)

    def event(self, kind, name, thread, ts, dur=0, /, about="", args=(), **options):
        """`about` is "source/category". An argument that is None is absent.

        Options: `flags` by name; `stack` as (function, file, line), with line 0 for native code;
        `repeat` as (count, stride).
        """
        args = dict(args)
        source, _, category = about.partition("/")
        fields = [word for field in args.items() for word in _field(*field)]
        index = self._define("type", KINDS.index(kind), name, source, category, len(args), *fields)
        absent = sum(1 << i for i, value in enumerate(args.values()) if value is None)
        flags = sum(FLAGS[flag] for flag in options.get("flags", ()))
        values = [v.value if isinstance(v, Enum) else 0 if v is None else v for v in args.values()]
        stack = options.get("stack", ())
        self._words += ["event", index, -1 if thread is None else thread]
        self._words += [*options.get("repeat", (1, 0)), ts, dur, flags, absent, *values, len(stack)]
        self._words += [word for frame in stack for word in frame]

    def write(self, path, complete=True):
        words = [*self._words, "finish" if complete else "flush"]
        text = b"".join(
            os.fsencode(str(int(w)) if isinstance(w, int) else w) + b"\0" for w in words
        )
        path.write_bytes(run([_program()], input=text, text=False).stdout)
        return path
