"""`scripts/test gpu` on the lab, so that time on a real GPU is not spent on the checks' bugs."""

import re
import sys

from bench import Result, row
from gpu import checks
from support import ROOT, SIDELIGHT, Trace, run


@row
def gpu_rehearsal(bench):
    """The checks that pass and leave a whole trace. Their figures are the model's."""
    names = [check.__name__ for check in checks.ALL if check not in checks.ONLY_ON_A_GPU]
    names = bench.size(names, ["nvidia_smi"])
    command = [ROOT / "scripts/test", "gpu", "--lab", "--keep", bench.directory, *names]
    done = run(command, env={"SIDELIGHT": SIDELIGHT}, status=None, timeout=900)
    if done.returncode:
        print(done.stdout, done.stderr, file=sys.stderr)
    passed = re.findall(r"^ok: (\w+)", done.stdout, re.MULTILINE)
    whole = sum(Trace(bench.directory / f"{name}.sltrace").info["complete"] for name in passed)
    yield Result("passed", whole, "checks", at_least=len(names))
