"""Many files as one job, and the filters that every reader shares."""

import json

import pytest

from support import Trace, run, sidelight, synthetic
from support.paths import SIDELIGHT
from support.synthetic import MS, S, Script


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Two hosts with a rank and a worker each; the second host started, and steps, 300 ms later.

    Step N of a rank lasts from second N to N + 1, and holds one call of N bytes at its start, in a
    range named forward, and one of the worker's at its end.
    """
    directory = tmp_path_factory.mktemp("job")
    for rank in (0, 1):
        script = Script(f"n{rank}", start=rank * 300 * MS, uncertainty=(rank + 1) * MS)
        script.process(20 + rank, rank, role="worker").process(10, rank)
        for step in range(20):
            script.step(step, step * S, S).range("forward", step * S, 10 * MS)
            script.call("main", step * S, MS, bytes=step)
            script.call("worker", (step + 1) * S - MS, MS, bytes=step, pid=20 + rank)
        script.event("counter", "nic", "", "ethernet", 5 * S, MS, pid=0, tx_bytes=1)
        script.write(directory / f"{1 - rank}.sltrace")
    return directory


def events(job, *options):
    text = sidelight("export", "-t", "jsonl", *options, job).stdout
    return [json.loads(line) for line in text.splitlines()]


def calls(job, *options):
    found = [event for event in events(job, *options) if event["kind"] == "call"]
    return sorted((event["rank"], event["name"], event["args"]["bytes"]) for event in found)


def every(ranks, names, steps):
    return sorted((rank, name, step) for rank in ranks for name in names for step in steps)


def test_hosts_are_merged_on_wall_clock_time_with_their_uncertainty(job):
    merged = events(job)
    ends = [event["ts"] + event["dur"] for event in merged]
    assert ends == sorted(ends)
    assert [(e["host"], e["ts"]) for e in merged[:4:2]] == [("n0", 0), ("n1", 300 * MS)]
    info = Trace(job).info
    assert (info["hosts"], info["clock_uncertainty"], len(info["processes"])) == (2, 3 * MS, 4)
    assert "clock uncertainty of 3.0 ms" in sidelight("stats", *job.iterdir()).stderr


def test_an_unsynchronised_clock_makes_the_uncertainty_unknown(job, out):
    Script("n9").process(1).call("main", 0, 1).write(out)
    assert "unknown clock uncertainty" in sidelight("stats", job, out).stderr


def test_a_file_given_twice_counts_once(job):
    assert calls(job, job / "0.sltrace") == calls(job)


BOTH = ["main", "worker"]


@pytest.mark.parametrize(
    "options, expected",
    [
        ("--rank 1", every([1], BOTH, range(20))),
        ("--pid 20,21 --rank 0-", every([0, 1], ["worker"], range(20))),
        ("--steps 3-4,18-", every([0, 1], BOTH, [3, 4, 18, 19])),
        ("--steps 7 --pid 21", [(1, "worker", 7)]),
        ("--filter-time 10s100ms/10.5s", [(1, "main", 10), (1, "worker", 9)]),
        ("--filter-time /500us", [(0, "main", 0)]),
        ("--filter-time 2.02e10/", [(1, "worker", 19)]),
        ("--filter-nvtx forward", every([0, 1], ["main"], [0])),
        ("--filter-nvtx forward/12", every([0, 1], ["main"], [12])),
        ("--filter-nvtx forward/all --steps 5-6 --rank 0", every([0], ["main"], [5, 6])),
    ],
)
def test_filters_choose_exactly(job, options, expected):
    assert calls(job, *options.split()) == expected
    rows = Trace(job).stats("cuda_api_sum", *options.split())
    assert sum(row["Num Calls"] for row in rows) == len(expected)


def test_a_rank_brings_the_counters_of_its_own_host(job):
    assert [e["host"] for e in events(job, "--rank", 1) if e["kind"] == "counter"] == ["n1"]


def test_range_instances_are_numbered_by_start_even_when_nested(out):
    script = Script().process(1, 0).range("f", 0, 100).range("f", 40, 20)
    script.call("main", 10, 1, bytes=0).call("main", 50, 1, bytes=1).write(out)
    assert calls(out, "--filter-nvtx", "f") == every([0], ["main"], [0, 1])
    assert calls(out, "--filter-nvtx", "f/1") == [(0, "main", 1)]
    assert "'f/all'" in sidelight("stats", "--filter-nvtx", "f", out).stderr


@pytest.mark.parametrize(
    "options, status, said",
    [
        ("--rank 5", 1, "Its ranks are 0-1"),
        ("--pid 5", 1, "Its pids are 10,20-21"),
        ("--steps 30-40", 1, "Its steps are 0-19"),
        ("--filter-nvtx backward", 1, "no range named 'backward'"),
        ("--filter-nvtx forward/20", 1, "from 0 to 19"),
        ("--filter-time 1m/ --rank 0", 0, "The trace ends at 20.3 s"),
    ],
)
def test_a_filter_that_finds_nothing_says_what_there_is(job, options, status, said):
    assert said in sidelight("stats", *options.split(), job, status=status).stderr


def test_seeking_by_time_does_not_open_other_chunks(out):
    script = Script().process(1, 0)
    for second in range(100):
        script.call("main", second * S, MS, bytes=second)
    data = bytearray(script.write(out).path.read_bytes())
    # The last byte of a frame, a quarter of the way in: only decompressing it can notice.
    data[data.index(b"SLTR", len(data) // 4) - 9] ^= 1
    out.write_bytes(data)
    assert "damaged" in sidelight("stats", out).stderr
    assert sidelight("stats", "--filter-time", "60s/61s", out).stderr == ""
    assert calls(out, "--filter-time", "60s/61s") == every([0], ["main"], [60, 61])


def test_a_thousand_ranks_on_128_hosts_with_few_descriptors(tmp_path):
    for host in range(128):
        path = tmp_path / f"{host}.sltrace"
        synthetic.job(path, host=host, ranks=8, steps=2, calls=20, skew=(host % 7 - 3) * MS)
    stats = [SIDELIGHT, "stats", "-r", "cuda_api_sum", "-f", "json", "--by", "rank", tmp_path]
    rows = json.loads(run(["prlimit", "--nofile=256", *stats]).stdout)
    assert [(row["Rank"], row["Num Calls"]) for row in rows] == [
        (rank, 20) for rank in range(1024) for _ in range(2)
    ]
