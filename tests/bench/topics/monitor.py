"""What the always-on monitor costs, and that it stays so. The jobs run on the stand-ins."""

import re
import statistics
import time
from pathlib import Path

from bench import Result, row
from bench.topics.record import peak_memory
from support import Job, sandbox, scripted, sim, wait_until
from support.monitor import Node


@row
def monitor_overhead(bench):
    """10,000 launches in each 150 ms step, untraced and under a monitor with its defaults."""
    steps, times = bench.size(180, 5), {False: [], True: []}
    for _ in range(bench.size(min(bench.repetitions, 3), 1)):
        for monitored, found in times.items():
            with Node(bench.directory) as node:
                monitor = node.monitor() if monitored else None
                job = node.start([sim.program("timed_steps.c"), steps])
                job.expect("ready")
                if monitor:
                    monitor.wait_for(lambda m: m("probed_functions", state="live"), "probes")
                job.resume()
                time.sleep(steps * 0.15)  # polling would disturb the job
                job.expect("done")
                found += [int(ns) / 1e6 for ns in re.findall(r"step (\d+)", job.stdout)]
                if monitor:
                    monitor.wait_for(lambda m: m("budget_decisions_total"), "a decision")
                    memory = peak_memory(monitor.host_pid)
    for what, percentile, limit in (("the median step", 50, 1.01), ("the p99 step", 99, 1.02)):
        untraced, traced = (
            statistics.quantiles(found, n=100, method="inclusive")[percentile - 1]
            for found in times.values()
        )
        yield Result(what, traced, "ms", "untraced", untraced, at_most=limit)
    yield Result("the slowest step", max(times[True]), "ms", "untraced", max(times[False]))
    yield Result("peak, rings counted once", memory, "MiB", at_most=128)


def cpu_seconds(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


@row
def monitor_idle(bench):
    """A node without jobs, scraped every 15 s."""
    with Node(bench.directory) as node:
        monitor = node.monitor()
        monitor.wait_for(lambda m: m("disk_written_bytes_total"), "the first flush")
        start, before = time.monotonic(), cpu_seconds(monitor.host_pid)
        for _ in range(bench.size(3, 1)):
            time.sleep(bench.size(15, 3))
            written = monitor.metrics()("disk_written_bytes_total")
        seconds = time.monotonic() - start
        share = (cpu_seconds(monitor.host_pid) - before) / seconds
        yield Result("of a core", 100 * share, "%", at_most=0.5)
        yield Result("peak, rings counted once", peak_memory(monitor.host_pid), "MiB", at_most=128)
        yield Result("written", written / seconds, "B/s")


@row
def monitor_hang(bench):
    """How long after --hang-after has passed a hang is in the metrics; the worst of five."""
    hang_after, delays = 3, []
    for turn in range(bench.size(5, 1)):
        directory = bench.directory / str(turn)  # the last monitor may still be leaving its own
        directory.mkdir()
        with Node(directory) as node:
            monitor = node.monitor("--hang-after", hang_after)
            [rank] = node.job(monitor)
            rank.do(f"steps {10 + 5 * turn}")
            start = time.monotonic()
            rank.send("hang\n")
            monitor.wait_for(lambda m: m("findings", rule="hang"), "the hang")
            delays.append(time.monotonic() - start - hang_after)
    yield Result("flagged after", max(delays), "s", at_least=0, at_most=5)


@row
def monitor_rank(bench):
    """Series and disk for one rank that takes 30 steps a second: the basis of docs/fleet.md."""
    with Node(bench.directory) as node:
        monitor = node.monitor("--step-range", "step")
        [rank] = node.job(monitor)
        start, before = time.monotonic(), monitor.metrics()("disk_written_bytes_total")
        rank.do(f"steps {bench.size(600, 60)}")
        metrics = monitor.metrics()
        written = metrics("disk_written_bytes_total") - before
    own = sum("job_id" in labels for _, labels, _ in metrics.samples)
    yield Result("of the rank", own, "series")
    yield Result("of the node", len(metrics.samples) - own, "series")
    yield Result("written", written / (time.monotonic() - start), "B/s")


def vital_signs(monitor):
    metrics = monitor.metrics()
    return {
        "anonymous memory": int(sandbox.status_of(monitor.host_pid, "RssAnon")[0]) / 1024,
        "descriptors": len(monitor.descriptors()),
        "BPF links": monitor.links("."),
        "series": len(metrics.samples),
    }


@row
def monitor_soak(bench):
    """10,000 short-lived GPU processes in 20 minutes, in jobs of ten. It asserts no timing.

    Every job's probes must be released before the next starts.
    The first third fills what the monitor keeps for five minutes; the last is compared with the
    second.
    """
    jobs, seconds = bench.size((1000, 1200), (12, 15))
    command = scripted.command("pause=ready", "children=9", "copies=20", "prime=child")
    signs = []
    with Node(bench.directory) as node:
        monitor = node.monitor("--max-disk", "20M")
        monitor.wait_for(lambda m: m("disk_written_bytes_total"), "the first flush")
        start = time.monotonic()
        for number in range(jobs):
            variables = {"SLURM_JOB_ID": number, "RANK": number % 8}
            with Job([*node.namespace.enter, *command], env=variables) as job:
                job.expect("ready")
                wait_until(monitor.links, "probes")
                job.resume()
                job.expect("child", count=9)
                time.sleep(0.3)
                job.process.stdin.close()
                job.wait()
            wait_until(lambda: not monitor.links(), "the probes' release")
            time.sleep(max(0, start + (number + 1) * seconds / jobs - time.monotonic()))
            signs.append(vital_signs(monitor))
        metrics, memory = monitor.metrics(), peak_memory(monitor.host_pid)
        monitor.stop()
    for name, unit, limit in (
        ("anonymous memory", "MiB", 1.05),
        ("descriptors", "", 1),
        ("BPF links", "", 1),
        ("series", "", 1.05),
    ):
        middle, last = (
            statistics.median_low(
                sign[name] for sign in signs[jobs * part // 3 : jobs * (part + 1) // 3]
            )
            for part in (1, 2)
        )
        yield Result(f"{name}, last third", last, unit, "second third", middle, at_most=limit)
    yield Result("peak, rings counted once", memory, "MiB", at_most=128)
    yield Result("traced", metrics("events_total"), "events", at_least=20 * jobs)
    yield Result("lost", metrics("lost_events_total"), "events", at_most=0)
    yield Result("took", time.monotonic() - start, "s")
