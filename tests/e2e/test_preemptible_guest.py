"""Busy threads on a kernel that preempts BPF programs. A mistake can crash it, so it is a guest's.

scripts/vm fails the run if that kernel's log holds an oops or a warning.
"""

import os
import random

import pytest

from support import contention, run, scripted

pytestmark = [pytest.mark.full, pytest.mark.preemptible]


def test_the_guest_is_new_and_preempts():
    assert int(os.uname().release.split(".")[0]) >= 7
    assert "Dynamic Preempt: full" in run(["dmesg"]).stdout


@pytest.mark.parametrize("disabled", ["", "session"], ids=["session", "two-links"])
def test_threads_on_nvidias_runtime_are_counted_exactly(out, disabled):
    program, env = contention.on_real_runtime(), {"SIDELIGHT_DISABLE": disabled}
    trace = contention.record(out, program, 8, 1000, "copy", env=env)
    assert contention.copies_by_thread(trace) == [scripted.copies(1000)] * 8
    assert {call.get("result") for call in trace.calls()} == {"cudaErrorInsufficientDriver"}
    assert "cuda-runtime" not in trace.info["lost_by_source"]


@pytest.mark.long
def test_a_job_survives_torture(tmp_path):
    contention.torture(tmp_path, rounds=1, seed=random.randrange(10**6))
