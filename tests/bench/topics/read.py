"""How fast traces are written and summarised, and in how much memory."""

import json
import resource
import time

from bench import Result, row
from support import SIDELIGHT, nsys, provision, record, run, sidelight, synthetic

RANKS, CALLS = 8, 1249
STEP_EVENTS = RANKS * (CALLS + 1)


def cpu_seconds(action):
    """Of the programs that `action` runs, the kernel's share included."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    action()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def cost(*arguments):
    """CPU seconds and peak MiB of one subcommand."""
    provision.apt("time")
    done = run(["/usr/bin/time", "-f", "%U %S %M", SIDELIGHT, *arguments], timeout=1800)
    user, system, kib = map(float, done.stderr.split()[-3:])
    return user + system, kib / 1024


def job(path, events, host=0):
    return synthetic.job(path, host=host, ranks=RANKS, steps=events // STEP_EVENTS, calls=CALLS)


@row
def trace_file(bench):
    """The writer, and the reader under `info`, on launches and copies with 6 to 11 arguments."""
    events, path = bench.size(10**7, 10**5), bench.directory / "job.sltrace"
    job(path, events)
    seconds = bench.interleave(
        {
            "write": lambda: cpu_seconds(lambda: job(path, events)),
            "read": lambda: cpu_seconds(lambda: sidelight("info", path)),
        }
    )
    for what in seconds:
        yield Result(what, events / seconds[what] / 1e6, "M events/s", at_least=10)
    yield Result("size, with 16 bits of noise", path.stat().st_size / events, "B/call", at_most=3)


@row
def stats_speed(bench):
    """The first `stats` after tracing the same reads and writes, by wall clock."""
    calls = bench.size(10**6, 10**4)
    workload = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", f"count={calls // 2}", "status=none"]
    ours = record(bench.directory / "dd.sltrace", workload, "--syscall-threshold", 0).path
    theirs = nsys.profile(bench.directory / "dd", workload, "-t", "osrt", "--osrt-threshold=0")

    def elapsed(tool, *arguments):
        start = time.perf_counter()
        tool("stats", *arguments)
        return time.perf_counter() - start

    for tool, path in ((sidelight, ours), (nsys.nsys, theirs)):
        rows = json.loads(tool("stats", "-q", "-r", "osrt_sum", "-f", "json", path).stdout)
        assert sum(row["Num Calls"] for row in rows) >= calls, f"{path} lacks calls"
    for what, reports in (("osrt_sum", ["-r", "osrt_sum"]), ("default reports", [])):
        contenders = {
            "ours": lambda r=reports: elapsed(sidelight, *r, ours),
            "nsys": lambda r=reports: elapsed(nsys.nsys, "--force-export=true", *r, theirs),
        }
        seconds = bench.interleave(contenders, repetitions=3)
        rates = [calls / seconds[name] / 1e6 for name in contenders]
        yield Result(what, rates[0], "M calls/s", "nsys stats", rates[1], at_least=30)


@row
def stats_scale(bench):
    """Time and memory at 100 M events: in one file beside a tenth of it, and on 128 hosts."""
    many = bench.size(10**8, 128 * STEP_EVENTS)
    few = many // 10 // STEP_EVENTS * STEP_EVENTS
    small, large = (job(bench.directory / f"{n}.sltrace", n) for n in (few, many))
    (before, _), (seconds, memory) = cost("stats", small), cost("stats", large)
    tenth = (f"{few:,} events", before / few * 1e9)
    yield Result(f"stats, {many:,} events", seconds / many * 1e9, "ns", *tenth, at_most=1.25)
    yield Result("stats, peak memory", memory, "MiB", at_most=256)
    yield Result("diff, peak memory", cost("diff", small, large)[1], "MiB", at_most=256)
    seek = cost("stats", "--filter-time", "100s/101s", large)[0]
    yield Result("stats of one second", seek, "s", "of all", seconds, at_most=0.1)

    hosts = bench.directory / "hosts"
    hosts.mkdir()
    for host in range(128):
        job(hosts / f"{host}.sltrace", many // 128, host)
    yield Result("stats of 128 hosts, peak memory", cost("stats", hosts)[1], "MiB", at_most=256)
    by_rank = cost("stats", "-r", "cuda_api_sum", "--by", "rank", hosts)[1]
    yield Result("the same, cuda_api_sum by rank", by_rank, "MiB", at_most=256)
