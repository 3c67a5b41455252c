"""Tracers come and go, most of them killed, under a job that checks its own results."""

import collections
import os
import random
import signal
import time

from support import Capture, Job, Trace, bpf_objects, sim, wait_until

CYCLES = int(os.environ.get("SIDELIGHT_CYCLES", 8))
ENDINGS = ["killed starting", "killed recording", "killed stopping", "stopped"]


def first_cycle(out, job):
    """Shows that the job is really probed. Returns how long starting and stopping take here."""
    began = time.monotonic()
    with Capture(out, "--pid", job.pid) as capture:
        starting = time.monotonic() - began
        held = bpf_objects.held_by(capture.pid)
        assert {kind for kind, _ in bpf_objects.remaining(held)} == {"prog", "map", "link"}
        capture.wait_for(lambda trace: trace.calls("cudaStreamSynchronize"), "the job's calls")
        began = time.monotonic()
        capture.stop()
    return starting, time.monotonic() - began


def cycle(out, job, ending, delay):
    """Returns the BPF objects that the tracer had."""
    capture = Capture(out, "-f", "--pid", job.pid)
    try:
        held = set()
        if ending != "killed starting":
            capture.expect("recording", stream="stderr")
            held = bpf_objects.held_by(capture.pid)
        if ending == "killed stopping":
            capture.signal(signal.SIGINT)
        time.sleep(delay)
        held |= bpf_objects.held_by(capture.pid)
        if ending == "stopped":
            assert capture.stop().info["complete"]
        else:
            capture.signal(signal.SIGKILL)
            assert capture.wait(status=None) in (0, -signal.SIGKILL), capture
        if ending != "killed starting":
            assert Trace(out).info["hosts"]
    finally:
        capture.__exit__()
    return held


def test_attaching_and_killing_harms_no_job_and_leaves_nothing_behind(out):
    objects, ends = set(), collections.Counter()
    with Job([sim.program("self_check.c")]) as job:
        job.expect("ready")
        starting, stopping = first_cycle(out, job)
        longest = dict(zip(ENDINGS, [starting, 0.2, stopping, 0.05]))
        for number in range(CYCLES):
            ending = ENDINGS[number % len(ENDINGS)]
            objects |= cycle(out, job, ending, random.uniform(0, longest[ending]))
            ends[ending] += 1
            assert job.running, f"after a tracer was {ending}: {job}"
        wait_until(lambda: not bpf_objects.remaining(objects), "the tracers' objects to go")
        job.resume()
        job.wait()
    assert int(job.stdout.split()[-2]) > CYCLES
    print(f"{dict(ends)}; {len(objects)} BPF objects, none left; {job.stdout.splitlines()[-1]}")
