"""What tracing a verbs post costs, and how long a stop takes on the perf-event fallback."""

import json
import sys

from bench import Result, peers, row
from support import ROOT, SIDELIGHT, Job, attach, build, network, run, sim
from support.paths import WORKLOADS


@row
def post_cost(bench):
    """An ibv_post_send of one request, to a stand-in provider that does nothing."""
    count = bench.size(300_000, 2000)
    command = [build.program("posts.c", libraries=[network.provider()]), count]
    output = bench.directory / "posts.sltrace"

    def microseconds(job):
        job.resume()
        return float(job.expect("ns_each").split()[1]) / 1000

    def empty():
        with Job(command) as job:
            offset = job.expect("offset").split()[1]
            with peers.empty_probe(job.pid, network.provider(), offset, "entry"):
                return microseconds(job)

    def traced():
        with Job(command) as job:
            job.expect("ready")
            with attach(output, job, "-f", "-t", "verbs") as capture:
                cost = microseconds(job)
        assert capture.trace.stats("verbs_sum")[0]["Count"] == count, "posts went unrecorded"
        return cost

    cost = bench.interleave({"empty": empty, "traced": traced})
    yield Result("a post", cost["traced"], "µs", "empty entry probe", cost["empty"], at_most=1.25)


@row
def fallback_stop(bench):
    """From Ctrl-C, on Linux 6.1 under emulation, with the stand-in CUDA libraries probed."""
    job = [sim.program("scripted.c", few=bench.quick), "pause=ready"]
    timer = [sys.executable, WORKLOADS / "time_stop.py", SIDELIGHT, *job]
    seen = json.loads(run([ROOT / "scripts/vm", "6.1", "--", *timer], timeout=600).stdout)
    yield Result("until the trace is complete", seen["complete"], "s", at_most=1)
    yield Result(f"until {seen['functions']} functions are detached", seen["detached"], "s")
