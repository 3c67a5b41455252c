"""Reading stacks, from `sidelight stacks` and from events."""

import json

from .process import wait_until
from .tracer import Trace, sidelight


def threads(pid):
    return json.loads(sidelight("stacks", "--json", "--pid", pid).stdout)["threads"]


def main_thread(pid, **wanted):
    """The main thread of one process, as soon as it has the `wanted` state or syscall."""
    last = {}

    def look():
        last.update(next(thread for thread in threads(pid) if thread["tid"] == pid))
        return wanted.items() <= last.items()

    wait_until(look, lambda: f"{wanted} in {last}")
    return last


def functions(frames):
    return [frame["function"] for frame in frames]


def python_frames(frames):
    """As `traceback` has them: function, file and line."""
    return [[f["function"], f["file"], f["line"]] for f in frames if f["python"]]


def holds_chain(frames, *names):
    """Whether the functions follow each other directly, from callee to caller."""
    return f" {' '.join(names)} " in f" {' '.join(functions(frames))} "


def wait_for_event(capture, condition, *which, **fields):
    """The first such event in a growing trace for which `condition` is true."""

    def find():
        return next(filter(condition, Trace(capture.path).events(*which, **fields)), None)

    return wait_until(find, f"an event {which} {fields}")
