"""What a process holds, and whom its sockets lead to."""

import os

import pytest

from support import Job, attach, pytorch, sandbox, stacks
from support.launchers import ISOLATED
from support.paths import WORKLOADS


def holder(address):
    return Job([*ISOLATED, pytorch.debian_python(), WORKLOADS / "holdings.py", address])


@pytest.mark.parametrize(
    "address, shown",
    [pytest.param("127.0.0.1", "127.0.0.1", marks=pytest.mark.core), ("::1", "[::1]")],
)
def test_a_wait_for_a_socket_has_its_peer_with_a_time_out_and_without(out, address, shown):
    with holder(address) as job:
        port = job.expect("port").split()[1]
        with attach(out, job) as capture:
            job.resume()
            job.expect("answered")
    calls = capture.trace.events("syscall", tid=job.pid)
    waits = {call["name"] for call in calls if call["args"].get("peer") == f"{shown}:{port}"}
    assert "recvfrom" in waits and waits & {"poll", "ppoll"}


def test_memory_threads_and_descriptors_are_those_of_proc(out):
    with holder("127.0.0.1") as job:
        job.expect("port")
        with attach(out, job) as capture:
            held = stacks.wait_for_event(capture, bool, "counter", "footprint")["args"]
        assert held["descriptors"] == len(os.listdir(f"/proc/{job.pid}/fd"))
        resident = int(sandbox.status_of(job.pid, "VmRSS")[0]) << 10
    assert (held["threads"], held["descriptor_limit"]) == (2, 777)
    assert held["resident_bytes"] == pytest.approx(resident, rel=0.05)
    assert 64 << 20 < held["anonymous_bytes"] < held["resident_bytes"]
    assert 0 < held["available_bytes"] < held["limit_bytes"]
