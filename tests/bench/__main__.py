"""Measures Sidelight beside its peers, and says which targets are met."""

import argparse
import importlib
import os
import platform
import sys
import tempfile
import traceback
from pathlib import Path

from support.process import forbid_device_nodes, forget_sudo
from support.tracer import RECORD

from . import Bench

HEADINGS = ("row", "what", "measured", "peer", "ratio", "target", "")


def discover():
    """Yields (topic, function) for every row."""
    for path in sorted(Path(__file__).with_name("topics").glob("[!_]*.py")):
        module = importlib.import_module(f"bench.topics.{path.stem}")
        yield from ((path.stem, f) for f in vars(module).values() if hasattr(f, "row_name"))


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def cells(name, result, quick):
    unit = result.unit if result.peer is None else "x"
    bounds = ((">=", result.at_least), ("<=", result.at_most))
    verdict = {None: "", True: "met", False: "MISSED"}[None if quick else result.met]
    return (
        name,
        result.what,
        f"{number(result.value)} {result.unit}",
        f"{result.peer}: {number(result.peer_value)} {result.unit}" if result.peer else "",
        f"{result.ratio:.3g} x" if result.peer else "",
        ", ".join(f"{sign} {bound:g} {unit}" for sign, bound in bounds if bound is not None),
        verdict,
    )


def print_table(lines):
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip())


def parse_arguments(rows):
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a topic or a row; default: all")
    parser.add_argument("--list", action="store_true", help="list the topics and their rows")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to show that rows run")
    parser.add_argument("--repetitions", type=int, default=7, help="of each measurement")
    parser.add_argument("--data", type=Path, metavar="DIR", help="recordings that some rows need")
    parser.add_argument("--detail", choices=["light", "brief"], help="of every trace")
    parser.add_argument("--released", type=Path, metavar="FILE", help="a build to compare with")
    arguments = parser.parse_args()
    known = {name for topic, function in rows for name in (topic, function.row_name)}
    if unknown := set(arguments.names) - known:
        parser.error(f"no topic or row is named {', '.join(sorted(unknown))}; --list shows them")
    return arguments


def main():
    rows = list(discover())
    arguments = parse_arguments(rows)
    rows = [(t, f) for t, f in rows if not arguments.names or {t, f.row_name} & {*arguments.names}]
    if arguments.list:
        print_table([(t, f.row_name, (f.__doc__ or "").split("\n")[0]) for t, f in rows])
        return 0

    RECORD.extend([f"--{arguments.detail}"] if arguments.detail else [])
    forget_sudo()
    forbid_device_nodes()
    lines = [HEADINGS]
    for _, function in rows:
        print(f"measuring {function.row_name}", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="sidelight-bench-") as directory:
            try:
                sizes = arguments.quick, arguments.repetitions
                bench = Bench(*sizes, Path(directory), arguments.data, arguments.released)
                for result in function(bench):
                    lines.append(cells(function.row_name, result, arguments.quick))
            except Exception:
                traceback.print_exc()
                lines.append((function.row_name, "", "", "", "", "", "FAILED"))
    print(f"Linux {platform.release()}, {platform.machine()}, {os.cpu_count()} CPUs")
    if arguments.quick:
        print("Quick run: these sizes are too small to judge a target by.")
    print_table(lines)
    return int(any(line[-1] in ("MISSED", "FAILED") for line in lines))


sys.exit(main())
