"""`record --no-bpf`, as a user with no privileges."""

import shutil

import pytest

from support import SIDELIGHT, Job, Trace, run, sandbox, sidelight, wait_until

WRITE_MIB = "dd if=/dev/zero of=/dev/null bs=1M count={} status=none"


@pytest.fixture
def unprivileged(public_dir):
    """The start of a command line that records to t.sltrace, and that trace's path."""
    path = public_dir / "t.sltrace"
    with sandbox.Namespace(pids=True) as container:
        binary = shutil.copy(SIDELIGHT, public_dir)
        yield [*container.enter, *sandbox.as_user(), binary, "record", "-o", path], path


def total(trace, name, field, **fields):
    return sum(event["args"].get(field, 0) for event in trace.events("counter", name, **fields))


def test_a_refusal_offers_it(unprivileged):
    record, _ = unprivileged
    message = run([*record, "--", "true"], status=1).stderr
    assert "CAP_BPF" in message and "--no-bpf" in message


def test_ranks_states_io_and_the_exit_status_are_sampled(unprivileged):
    record, path = unprivileged
    script = f"RANK=3 sh -c '{WRITE_MIB.format(64)}; echo ready; read _'; exit 7"
    with Job([*record, "--no-bpf", "--", "sh", "-c", script]) as job:
        job.expect("ready")

        def rank_sleeps():
            samples = Trace(path).events("counter", "thread_usage", rank=3, thread="sh")
            reading = [s for s in samples if "pipe" in s["args"].get("waiting_in", "")]
            return reading and reading[-1]["args"]["state"] == "sleeping" and reading[-1]["pid"]

        rank = wait_until(rank_sleeps, "a sample of the waiting rank")
        job.resume()
        job.wait(status=7)
    trace = Trace(path)
    assert trace.info["complete"]
    assert [p["exit_code"] for p in trace.info["processes"] if p["rank"] is None] == [7]
    assert total(trace, "thread_usage", "running_ns", pid=rank) > 0
    written = {row["Pid"]: row["Written (B)"] for row in trace.stats("usage_sum")}
    assert written[rank] == (64 << 20) + len("ready\n")


def test_every_reader_says_that_it_is_only_samples(unprivileged):
    record, path = unprivileged
    done = run([*record, "--no-bpf", "--", "sh", "-c", "kill -SEGV $$"], status=128 + 11)
    assert "Without BPF" in done.stderr
    assert Trace(path).info["processes"][0]["signal"] == 11
    assert "--no-bpf" in sidelight("info", path).stdout
    assert "--no-bpf" in sidelight("stats", path).stderr


def test_options_that_need_bpf_are_refused(unprivileged):
    record, path = unprivileged
    assert "--pid" in run([*record, "--no-bpf", "--all"], status=2).stderr
    assert "stacks" in run([*record, "--no-bpf", "--sample", "cpu", "true"], status=2).stderr
    assert not path.exists()
