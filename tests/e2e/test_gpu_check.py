"""`scripts/test gpu`, rehearsed on the lab, so that time on a real GPU is not spent on its bugs."""

import os
import re

import pytest

from support import ROOT, SIDELIGHT, Trace, run
from support.process import TIMEOUT

ON_THE_LAB = ["late_attach", "nccl", "long_kernel", "full_queue", "graph", "nvidia_smi", "slowdown"]


def rehearse(directory):
    command = [ROOT / "scripts/test", "gpu", "--lab", "--keep", directory]
    env = {"SIDELIGHT": SIDELIGHT, "PATH": f"/usr/bin:{os.environ['PATH']}"}
    return run(command, env=env, status=None, timeout=3 * TIMEOUT)


@pytest.mark.full
def test_every_check_passes_on_the_lab_and_keeps_its_trace(tmp_path):
    done = rehearse(tmp_path)
    assert re.findall(r"^ok: (\w+)", done.stdout, re.M) == ON_THE_LAB, done.stdout + done.stderr
    assert done.returncode == 0
    assert done.stdout.startswith((tmp_path / "results.txt").read_text())
    assert all(Trace(tmp_path / f"{name}.sltrace").info["complete"] for name in ON_THE_LAB)
