"""Whether `report` finds the root of real hangs and deaths, and no hang in jobs that are quiet.

ONLY takes a regular expression for the names of the runs, and KEEP a directory for their traces.
The answers are model-labelled.
"""

import os
import re
import shutil
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from bench import Result, row
from support import Job, pytorch
from support.paths import WORKLOADS
from support.reported_jobs import MORE, REPORTED
from support.stopped_jobs import KINDS, StoppedJob, failures_in

from .sampling import paired, settled

STANDSTILL = 22  # seconds
AT_ONCE = 2

QUIET = {
    name: StoppedJob("quiet", name, ranks)
    for ranks, names in {
        0: "http_server async_server socket_server batching_server server_after_training "
        "evaluation compiling building download process_pool thread_pool one_long_call parsing "
        "interactive",
        2: "parallel_server evaluation_on_one scoring_on_one tokenizing checkpoint filling_buffer",
    }.items()
    for name in names.split()
}
QUIET["compiling"].layers = ("setuptools",)


def run_all(bench, jobs):
    """Yields (name, {how it was traced: its failures}). Most of them sleep, so two run at once."""

    def run_one(name):
        directory = bench.directory / name
        directory.mkdir()
        traces = jobs[name].record(directory, standstill=STANDSTILL)
        paths = {"launched": traces.launched, "attached": traces.attached}
        paths = {how: path for how, path in paths.items() if path}
        for how, path in paths.items() if "KEEP" in os.environ else ():
            shutil.copy(path, f"{os.environ['KEEP']}/{name}-{how}.sltrace")
        return name, {how: failures_in(path) for how, path in paths.items()}

    names = [name for name in jobs if re.search(os.environ.get("ONLY", ""), name)]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        yield from pool.map(run_one, names[: bench.size(None, 1)])


def complain(name, how, mistakes, findings):
    said = [f"{found['rule']}: {found['summary']}" for found in findings]
    print(f"{name}, {how}: {mistakes}", *said, sep="\n  ", file=sys.stderr)


def score(bench, cases, at_least):
    right = {"launched": [], "attached": [], "both": []}
    for name, found in run_all(bench, {name: job for name, (job, _) in cases.items()}):
        for how, findings in found.items():
            mistakes = cases[name][1].mistakes(findings, how)
            right[how].append(not mistakes)
            if mistakes:
                complain(name, how, mistakes, findings)
        right["both"].append(all(right[how][-1] for how in found))
    for how, what in [
        ("both", "jobs right in every way that they were traced"),
        ("launched", "launched"),
        ("attached", "hangs, attached late"),
    ]:
        if right[how]:
            share = 100 * sum(right[how]) / len(right[how])
            yield Result(
                f"{sum(right[how])} of {len(right[how])} {what}", share, "%", at_least=at_least
            )


@row
def stopped_kinds(bench):
    """One job of each kind of hang and death, and an orderly shutdown of Ray."""
    yield from score(bench, KINDS, 100)
    for name, found in run_all(
        bench, {"ray": StoppedJob("kinds", "ray_actors", 0, True, layers=("ray",))}
    ):
        yield Result(
            f"failures found in {name}'s shutdown", len(found["launched"]), "findings", at_most=0
        )


@row
def stopped_reported(bench):
    """Hangs and deaths from public bug reports."""
    yield from score(bench, dict(REPORTED.values()), 90)


@row
def stopped_reported_more(bench):
    """A second set, written after the rules had seen the first."""
    yield from score(
        bench,
        {
            name: (replace(job, script="reported_more"), answer)
            for name, (job, answer) in MORE.values()
        },
        90,
    )


@row
def stopped_quiet(bench):
    """Healthy jobs in a long quiet phase, launched and attached."""
    hung = runs = 0
    for name, found in run_all(bench, QUIET):
        found = {
            how: [f for f in each if f["cause"] != "terminated"] for how, each in found.items()
        }
        runs, hung = runs + 1, hung + any(found.values())
        for how in filter(found.get, found):
            complain(name, how, "not quiet", found[how])
    yield Result(f"called hung, of {runs} healthy runs", hung, "runs", at_most=0)


@row
def exception_cost(bench):
    """A job that raises and catches 1,000 exceptions a second, in alternating windows."""
    without, raising = "--trace=default,-exception", {}
    with Job([pytorch.debian_python(), WORKLOADS / "raising.py", "rounds"]) as job:

        def time_of_work(*options):
            count = job.stdout.count("took") + 2
            with settled(bench, job, *options) as capture:
                job.resume(2)
                _, seconds, work = job.expect("took", count=count).split()
            assert not capture.trace.events("counter", "budget"), "the probe was paused"
            raising.setdefault(options, []).append(float(seconds))
            return 1e9 / int(work)

        job.expect("ready")
        whole = paired(bench, 30, time_of_work, without)
    extra = statistics.median(raising[()]) - statistics.median(raising[without,])
    yield Result("time added inside the raises", 100 * extra, "%", at_most=1)
    yield Result("the whole job, for a million turns of its loop", *whole, at_most=1.01)
