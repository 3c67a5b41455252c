"""tests/workloads/scripted.c, and what a trace of it must hold."""

from . import sim


def command(*steps):
    return [sim.program("scripted.c", few=True), *steps]


def sizes(trace, **fields):
    """The bytes of each copy in order, without the empty ones of a `prime` step."""
    copies = trace.calls("cudaMemcpyAsync", **fields)
    return [call["args"]["bytes"] for call in copies if call["args"]["bytes"]]


def copies(count):
    """What `sizes` gives for a step `copies=COUNT`."""
    return list(range(1, count + 1))


def wait_for_probes(capture, pids):
    """Waits until the `prime` steps of these processes are being recorded."""

    def all_seen(trace):
        return {call["pid"] for call in trace.calls("cudaMemcpyAsync")} >= set(pids)

    capture.wait_for(all_seen, f"calls of {pids}")


def wait_for_copies(capture, count):
    capture.wait_for(lambda trace: len(sizes(trace)) >= count, f"{count} copies")


def prefetch():
    command()
