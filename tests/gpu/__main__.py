"""Checks on one real GPU what Sidelight records, and what its tests' model of a GPU assumes."""

import argparse
import os
import sys
from pathlib import Path

from support import ROOT, SIDELIGHT, lab, pytorch, sidelight
from support.paths import SIM
from support.process import forget_sudo

from . import checks

CHECKS = {check.__name__: check for check in checks.ALL}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="scripts/test gpu", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="CHECK", help=f"by default all: {', '.join(CHECKS)}")
    add("--app", type=Path, help="a prebuilt tests/workloads/nvcc_app.cu")
    add("--keep", type=Path, metavar="DIR", help="for the traces; default: build/gpu-check")
    add("--lab", action="store_true", help="rehearse on the stand-ins, which installs PyTorch")
    parser.set_defaults(keep=ROOT / "build/gpu-check")
    arguments = parser.parse_args()
    for name in set(arguments.names) - CHECKS.keys():
        parser.error(f"there is no check named {name}")
    return arguments


def on_the_lab():
    path = f"{SIM / 'bin'}{os.pathsep}{os.environ['PATH']}"
    return {
        "python": [*lab.preload(), pytorch.python()],
        "env": {**lab.environment(), "PATH": path},
    }


def outcome(check, arguments):
    """A verdict and its explanation. Whatever goes wrong in one check, the others still run."""
    if arguments.lab and check in checks.ONLY_ON_A_GPU:
        return "skipped", "it needs a real GPU"
    trace = arguments.keep.resolve() / f"{check.__name__}.sltrace"
    trace.unlink(missing_ok=True)
    place = on_the_lab() if arguments.lab else {}
    try:
        return "ok", check(checks.Setting(trace, app=arguments.app, **place))
    except AssertionError as error:
        return "FAILED", str(error)
    except Exception as error:
        return "FAILED", f"{type(error).__name__}: {error}"


def main():
    arguments = parse_arguments()
    if not os.access(SIDELIGHT, os.X_OK):
        return f"{SIDELIGHT} is missing. Build it with -DSIDELIGHT_STATIC=ON, or set $SIDELIGHT."
    if not arguments.lab and not Path("/proc/driver/nvidia").exists():
        return "This machine has no NVIDIA GPU: /proc/driver/nvidia is missing."
    machine = sidelight("check", status=None)
    if machine.returncode:
        return machine.stdout + machine.stderr

    forget_sudo()
    arguments.keep.mkdir(parents=True, exist_ok=True)
    verdicts = []
    with open(arguments.keep / "results.txt", "w") as results:
        for name in arguments.names or CHECKS:
            verdict, text = outcome(CHECKS[name], arguments)
            verdicts.append(verdict)
            for file in sys.stdout, results:
                print(f"{verdict}: {name}: {text}".replace("\n", "\n  "), file=file, flush=True)
    counts = f"{verdicts.count('ok')} passed, {verdicts.count('FAILED')} failed"
    print(f"{counts}. The traces are in {arguments.keep}.")
    return int("FAILED" in verdicts)


if __name__ == "__main__":
    sys.exit(main())
