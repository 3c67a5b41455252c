"""Over 32 hosts are read one after another, on several threads. The answer must be the same."""

import json

import pytest

from support import SIDELIGHT, injection, run, sidelight
from support.injection import problems, report, verdict
from support.synthetic import MS, OPEN, Hex, S, Script

HOSTS, CULPRIT = 34, 229
SOON = "--hang-after=1s"
# A filter makes the hosts be read together, in order of time. This one keeps every event.
BY_TIME = ["--pid", "1-"]
FAULTS = {
    "none": [],
    "straggler": ("straggler", "cpu_contention", CULPRIT),
    "hang": ("hang", "rank_stuck", CULPRIT),
    "mismatch": ("collective_mismatch", "size", CULPRIT),
    "kill": ("crash", "killed", CULPRIT),
}


def same_either_way(*arguments):
    """The report, once it has proved to be that of reading by time."""
    by_host, by_time = report(*arguments), report(*BY_TIME, *arguments)
    by_time["not_covered"].remove("whatever the filters left out")
    assert by_host == by_time
    return by_host


def one_rank_each(count=HOSTS, **options):
    return [
        Script(f"n{rank:02}", start=rank).process(100, rank, job="j", world_size=count, **options)
        for rank in range(count)
    ]


def write(directory, scripts, prefix=""):
    for number, script in enumerate(scripts):
        script.write(directory / f"{prefix}{number}.sltrace")


def reduce(script, rank, seq, count=8):
    fields = {"comm": Hex(1), "comm_rank": rank, "comm_size": HOSTS, "seq_origin": "create"}
    fields |= {"seq": seq, "count": count, "dtype": "int8"}
    script.call("ncclAllReduce", seq * MS, 1000, "collective", "nccl", **fields)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_gets_the_report_that_reading_by_time_gives(tmp_path, fault):
    injection.write_light_cluster(tmp_path, HOSTS, 12, fault, CULPRIT)
    result = same_either_way(SOON, tmp_path)
    assert verdict(result["findings"]) == FAULTS[fault]
    assert (result["hosts"], result["ranks"]) == (HOSTS, 8 * HOSTS)


@pytest.mark.parametrize("command", [["report", "--json"], ["stats", "--by", "rank"]])
def test_there_may_be_more_files_than_descriptors(tmp_path, command):
    injection.write_light_cluster(tmp_path, HOSTS, 1, "none", 0)
    limited = run(["prlimit", "--nofile=24", SIDELIGHT, *command, tmp_path])
    assert limited.stdout == sidelight(*command, tmp_path).stdout


@pytest.mark.parametrize("odd", [0, 5, HOSTS - 1])
def test_a_mismatch_is_found_long_before_the_end_of_the_host_that_was_read_first(tmp_path, odd):
    scripts = one_rank_each()
    for rank, script in enumerate(scripts):
        for seq in range(1, 700):
            reduce(script, rank, seq, count=9 if rank == odd and seq in (30, 650) else 8)
    write(tmp_path, scripts)
    [finding] = problems(tmp_path)
    assert verdict([finding]) == ("collective_mismatch", "size", odd)
    assert finding["evidence"]["seq"] == 30 and f"{HOSTS - 2} more" in finding["summary"]


def test_a_failure_on_one_host_ends_the_standstill_on_the_others(tmp_path):
    scripts = one_rank_each()
    for rank, script in enumerate(scripts):
        reduce(script, rank, 1)
        if rank == 7:
            script.syscall("read", S, 90 * S, path="/data/x", flags=OPEN)
            continue
        reduce(script, rank, 2)
        script.call("cudaStreamSynchronize", S, 90 * S, "sync", flags=OPEN)
    scripts[20].happened("signal", 50 * S, signal=15, sender_pid=1, sender_comm="slurmstepd")
    write(tmp_path, scripts)
    assert verdict(same_either_way(tmp_path)["findings"]) == ("hang", "rank_stuck", 7)


def test_a_restart_is_a_new_attempt_on_every_host(tmp_path):
    scripts = one_rank_each()
    for rank, script in enumerate(scripts):
        script.step(0, S, MS).happened("exit", 2 * S + abs(rank - 9) * MS, exit_code=1)
        script.process(200, rank, ts=3 * S, job="j", world_size=HOSTS, start_time=3 * S)
        for step in range(10):
            script.step(step, 4 * S + step * MS, MS)
    write(tmp_path, scripts)
    result = same_either_way(tmp_path)
    assert [(job["attempt"], len(job["ranks"])) for job in result["jobs"]] == [(1, HOSTS)]
    assert verdict(result["findings"]) == ("crash", "exit", 9)


def test_captures_that_overlap_count_once_and_what_all_hosts_lost_is_summed(tmp_path):
    for prefix, start in (("monitor", 0), ("why", S)):
        scripts = [Script(f"n{rank:02}", start=start + rank) for rank in range(HOSTS)]
        for rank, script in enumerate(scripts):
            script.process(100, rank, job="j", world_size=HOSTS)
            for step in range(20):
                script.step(step, step * 100 * MS, 100 * MS)
            script.event("gap", "process", "", "lost", 0, 1, pid=0, source="verbs", count=2)
        write(tmp_path, scripts, prefix)
    result = same_either_way(tmp_path)
    assert (result["hosts"], result["ranks"]) == (HOSTS, HOSTS)
    assert f"{4 * HOSTS} events were lost" in json.dumps(result["not_covered"])
