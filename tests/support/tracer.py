"""Driving `sidelight` and reading its traces, only through its command line."""

import contextlib
import functools
import json
import re
import signal
from pathlib import Path

from .paths import SIDELIGHT
from .process import Job, run, wait_until

# How every trace is made. The benchmarks may add a level of detail.
RECORD = ["record"]


def sidelight(*arguments, **options):
    """Runs any subcommand; the options are those of `run`."""
    return run([SIDELIGHT, *arguments], **options)


def descriptors(pid):
    """What the kernel says of each that a process holds."""
    texts = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            texts.append(path.read_text())
    return texts


def probe_links(pid, kinds=r"u(ret)?probe|perf"):
    """How many BPF links a tracer holds; by default, those of probes on files."""
    return sum(bool(re.search(rf"link_type:\s+({kinds})", text)) for text in descriptors(pid))


class Trace:
    """A trace file. It is read once, on first use; make another to see a growing file again."""

    def __init__(self, path, stdout="", stderr=""):
        self.path = Path(path)
        self.stdout = stdout  # what `record` and its command printed
        self.stderr = stderr

    @functools.cached_property
    def info(self):
        return json.loads(sidelight("info", "--json", self.path).stdout)

    @functools.cached_property
    def _events(self):
        lines = sidelight("export", "-t", "jsonl", self.path).stdout.split("\n")
        return [json.loads(line) for line in lines if line]

    def events(self, kind=None, name=None, **fields):
        """The events that match, in order of their start: `events("call", "cuInit", pid=7)`."""
        wanted = {"kind": kind, "name": name, **fields}.items()
        wanted = [(key, value) for key, value in wanted if value is not None]
        found = [e for e in self._events if all(e.get(key) == value for key, value in wanted)]
        return sorted(found, key=lambda event: event["ts"])

    def calls(self, name=None, **fields):
        return self.events("call", name, **fields)

    def process(self, pid):
        """What `info` says of the last program that `pid` ran."""
        return [process for process in self.info["processes"] if process["pid"] == pid][-1]

    def stats(self, report, *options):
        return json.loads(
            sidelight("stats", "-r", report, "-f", "json", *options, self.path).stdout
        )


def record(path, command, *options, **run_options):
    """Records `command` from start to end; `options` go to `sidelight record`."""
    done = sidelight(*RECORD, "-o", path, *options, "--", *command, **run_options)
    return Trace(path, done.stdout, done.stderr)


class Capture(Job):
    """A background `sidelight record -o PATH ARGUMENTS...`. Entering waits until it is live.

    `wrapper` is a command to run it under, such as `unshare`.
    """

    def __init__(self, path, *arguments, wrapper=(), **options):
        super().__init__([*wrapper, SIDELIGHT, *RECORD, "-o", path, *arguments], **options)
        self.path = path
        self.trace = None

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.expect("recording", stream="stderr")
            on_failure.pop_all()
        return self

    def wait_for(self, condition, what):
        """Waits until `condition(trace)` holds of the file as it is on disk."""

        def holds():
            assert self.running, f"the tracer ended before the trace held {what}: {self}"
            return condition(Trace(self.path))

        return wait_until(holds, f"{what} in {self.path}")

    def finish(self, status=0):
        """Waits for the capture to end by itself."""
        self.wait(status)
        self.trace = Trace(self.path, self.stdout, self.stderr)
        return self.trace

    def stop(self, number=signal.SIGINT, status=0):
        self.signal(number)
        return self.finish(status)


@contextlib.contextmanager
def attach(path, job, *options, **job_options):
    """Records a running Job or pid during the block. Afterwards the capture has a `trace`."""
    pid = getattr(job, "pid", job)
    with Capture(path, *options, "--pid", pid, **job_options) as capture:
        yield capture
        if capture.trace is None:
            capture.stop()
