"""The tracers that Sidelight is measured against.

Each is a context manager that watches one function of one private file in one process.
"""

import contextlib
import os
import re
import signal

from support import Job, build, provision, run, sandbox


def file_offset(path, symbol):
    symbols = run(["nm", "-D", "--defined-only", "--without-symbol-versions", path]).stdout
    address = int(re.search(rf"^(\w+) \w {symbol}$", symbols, re.MULTILINE)[1], 16)
    segments = re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", run(["readelf", "-lW", path]).stdout)
    for offset, start, size in ([int(field, 16) for field in segment] for segment in segments):
        if start <= address < start + size:
            return address - start + offset
    raise AssertionError(f"{symbol} is in no segment of {path}")


@contextlib.contextmanager
def empty_probe(pid, path, offset, ends="both"):
    """Does nothing at the function's entry, or at `both` its entry and its return."""
    with Job([build.program("empty_probe.c"), pid, path, offset, ends]) as probe:
        probe.expect("attached")
        yield
        probe.resume()
        probe.wait()


@contextlib.contextmanager
def bpftrace(pid, path, symbol, output):
    """Prints a line for each call, with its time, its duration, its result and two arguments."""
    provision.apt("bpftrace")
    program = f"""
        uprobe:{path}:{symbol} /pid == {pid}/ {{ @call[tid] = (nsecs, arg0, arg1); }}
        uretprobe:{path}:{symbol} /pid == {pid}/ {{
            $in = @call[tid];
            printf("%d %lu %lu %d %lx %d\\n", tid, $in.0, nsecs - $in.0, retval, $in.1, $in.2);
        }}
        interval:ms:20 /!@live/ {{ @live = 1; printf("attached\\n"); }}
    """
    command = ["bpftrace", "-p", pid, "-e", program]
    with Job(command, env={"BPFTRACE_PERF_RB_PAGES": 4096}) as tracer:
        tracer.expect("attached")
        yield
        tracer.signal(signal.SIGINT)
        tracer.wait()
        output.write_text(tracer.stdout)


@contextlib.contextmanager
def _uprobe_events(tracefs, definitions):
    """Defines trace events in a group of this process's own, and yields the group's name."""
    group = f"sidelight_bench_{os.getpid()}"
    # Opening this file without O_APPEND would delete everyone's events.
    events = os.open(tracefs / "uprobe_events", os.O_WRONLY | os.O_APPEND)
    with contextlib.ExitStack() as undo:
        undo.callback(os.close, events)
        for kind, definition in definitions.items():
            os.write(events, f"{kind}:{group}/{kind} {definition}\n".encode())
            undo.callback(os.write, events, f"-:{group}/{kind}\n".encode())
        yield group


@contextlib.contextmanager
def perf_record(pid, path, symbol, output):
    """Records each entry with two arguments, and each return with its result, compressed."""
    provision.apt("linux-perf")
    place = f"{path}:{file_offset(path, symbol):#x}"
    definitions = {"p": f"{place} %di %si", "r": f"{place} $retval"}
    with sandbox.Namespace() as namespace:
        namespace.mount("-t", "tmpfs", "tmpfs", "/sys/kernel/tracing")  # hides any other mount
        namespace.mount("-t", "tracefs", "tracefs", "/sys/kernel/tracing")
        with _uprobe_events(namespace.path("/sys/kernel/tracing"), definitions) as group:
            quiet = ["-q", "--no-buildid", "--no-buildid-cache", "--no-bpf-event"]
            options = ["-z", "-m", "16M", "-e", f"{group}:*", "-p", pid, "-o", output]
            waiter = ["sh", "-c", "echo attached; read _"]
            with Job([*namespace.enter, "perf", "record", *quiet, *options, "--", *waiter]) as perf:
                perf.expect("attached")
                yield
                perf.resume()
                perf.wait()
