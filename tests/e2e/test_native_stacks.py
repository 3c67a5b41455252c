"""Native stacks: at events, at death, and of threads that do not move."""

import collections
import platform
import shutil
import signal

import pytest

from support import Capture, Job, attach, build, record, run, sidelight, sim, stacks, wait_until
from support.stacks import functions, holds_chain

CHAIN = ("inner", "middle", "outer", "main")
FLAGS = ["-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-fno-ipa-icf"]
FLAGS += ["-fno-reorder-blocks-and-partition"]


@pytest.fixture(scope="module")
def program():
    return sim.program("native_stacks.c", flags=FLAGS)


@pytest.fixture(scope="module")
def calls(program, tmp_path_factory):
    return record(tmp_path_factory.mktemp("calls") / "calls.sltrace", [program, "calls"])


def with_stacks(trace):
    return {call["name"] for call in trace.calls() if "stack" in call}


def test_each_allocation_has_the_stack_of_its_own_call_site(calls):
    seen = collections.Counter()
    for call in calls.calls("cudaMalloc"):
        site = call["stack"][1]["function"]
        assert holds_chain(call["stack"], "allocate", site, "make_calls", *CHAIN)
        assert not call["stack_truncated"]
        seen[site, call["args"]["bytes"]] += 1
    assert seen == {("allocate_here", 1): 100, ("allocate_there", 2): 25}
    rows = [row for row in calls.stats("callsite_sum") if row["Name"] == "cudaMalloc"]
    counts = {row["Function"]: row["Num Calls"] for row in rows}
    assert counts == {"allocate": 125}


def test_slow_synchronisations_and_failures_have_stacks_and_other_calls_do_not(calls):
    (failed,) = calls.calls("cudaMemcpyAsync")
    assert failed["ret"] and calls.calls("cudaLaunchKernel")
    for call in (failed, *calls.calls("cudaDeviceSynchronize")):
        assert holds_chain(call["stack"], "make_calls", *CHAIN)
    assert with_stacks(calls) == {"cudaMalloc", "cudaMemcpyAsync", "cudaDeviceSynchronize"}


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("none", set()),
        ("failed,sync:1h", {"cudaMemcpyAsync"}),
        ("alloc", {"cudaMalloc"}),
        ("sync:0", {"cudaMemcpyAsync", "cudaDeviceSynchronize"}),
    ],
)
def test_the_stacks_option_chooses(out, program, choice, expected):
    assert with_stacks(record(out, [program, "calls"], f"--stacks={choice}")) == expected


@pytest.mark.parametrize("option", ["--stacks=sometimes", "--sample=gpu", "--sample-frequency=0"])
def test_a_wrong_choice_is_wrong_usage(out, option):
    done = sidelight("record", "-o", out, option, "--", "true", status=2)
    assert option.split("=")[1] in done.stderr and not out.exists()


def test_a_stripped_program_unwinds_to_the_same_addresses(program, tmp_path):
    stripped = shutil.copy(program, tmp_path / program.name)
    run(["strip", stripped])
    frames = []
    for path in (program, stripped):
        with Job([path, "block"]) as job:
            job.expect("there")
            frames.append(stacks.main_thread(job.pid, state="blocked", syscall="read")["frames"])
    assert holds_chain(frames[0], *CHAIN) and "middle" not in functions(frames[1])
    assert [frame["offset"] for frame in frames[0]] == [frame["offset"] for frame in frames[1]]


def test_a_static_program_has_no_index_of_its_unwind_tables_and_unwinds_too():
    parts = [*sim.RUNTIME, *sim.DRIVER]
    program = build.program("native_stacks.c", *parts, name="alone", flags=[*FLAGS, "-static"])
    with Job([program, "block"]) as job:
        job.expect("there")
        assert holds_chain(stacks.main_thread(job.pid, syscall="read")["frames"], *CHAIN)


def test_a_spinning_thread_is_running_and_unwinds_from_wherever_it_is(program):
    with Job([program, "spin"]) as job:
        job.expect("there")

        def caught_in_the_vdso():
            thread = stacks.main_thread(job.pid, state="running", syscall=None)
            assert holds_chain(thread["frames"], "spin", *CHAIN) and not thread["truncated"]
            return thread["frames"][0]["file"] == "[vdso]"

        wait_until(caught_in_the_vdso, "a stack in the vDSO")
        job.signal(signal.SIGSTOP)
        assert holds_chain(stacks.main_thread(job.pid, state="stopped")["frames"], "spin", *CHAIN)


def test_a_stack_passes_through_a_signal_handler(program):
    with Job([program, "handler"]) as job:
        job.expect("there")
        frames = stacks.main_thread(job.pid, syscall="read")["frames"]
    assert "on_signal" in functions(frames) and holds_chain(frames, "raise", *CHAIN)


@pytest.mark.parametrize(("wait", "state"), [([], "running"), (["blocking"], "blocked")])
def test_stacks_stay_right_under_pending_return_probes(out, program, wait, state):
    """The runtime call and the driver call inside it each have their return address replaced."""
    chain = ("cudaDeviceSynchronize", *CHAIN)
    with Capture(out, "--sample=cpu", "--", program, "hang", *wait) as capture:
        (pid,) = capture.pids("there")
        call = stacks.wait_for_event(capture, lambda e: "stack" in e, "call", chain[0], open=True)
        stall = stacks.wait_for_event(capture, bool, "sample", "snapshot", tid=pid)
        outside = stacks.main_thread(pid, state=state)
        trace = capture.stop(signal.SIGTERM, status=128 + signal.SIGTERM)
    # The stand-in blocks in naps, between which one snapshot may rightly find it running.
    assert stall["args"]["reason"] == "stall" and stall["args"]["state"] in (state, "running")
    (death,) = trace.events("process", "exit")
    for frames in (call["stack"], stall["stack"], outside["frames"], death["stack"]):
        assert holds_chain(frames, "cuCtxSynchronize", *chain)
    samples = [s for s in trace.events("sample", "cpu", tid=pid) if s["ts"] > call["ts"] + 10**6]
    assert samples or state == "blocked"
    assert all(holds_chain(sample["stack"], *chain) for sample in samples)


@pytest.mark.core
@pytest.mark.smoke
def test_samples_make_a_flame_graph(out, program):
    with Job([program, "spin"]) as job:
        job.expect("there")
        with attach(out, job, "-t", "none", "--sample=cpu", "--sample-frequency=50") as capture:
            stacks.wait_for_event(capture, bool, "sample", "cpu")
            stacks.wait_for_event(capture, bool, "sample", "snapshot")
    assert {s["args"]["period_ns"] for s in capture.trace.events("sample", "cpu")} == {20_000_000}
    folded = sidelight("export", "-t", "folded", out).stdout.splitlines()
    chain = "main;outer;middle;inner;spin"
    assert {line.split(";")[0] for line in folded if chain in line} == {"cpu", "snapshot"}


def test_a_sample_that_interrupts_the_copying_of_a_stack_is_kept(out, program):
    runs = ["sh", "-c", 'for _ in $(seq 60); do "$0" calls; done', program]
    options = ["--sample=cpu", "--sample-frequency=2000", "--buffer-size=256M"]
    trace = record(out, runs, "-t", "cuda", *options)
    assert trace.events("sample", "cpu") and "cudaMalloc" in with_stacks(trace)
    assert trace.info["lost"] == 0


def test_attaching_takes_a_snapshot(out, program):
    with Job([program, "block"]) as job:
        job.expect("there")
        stacks.main_thread(job.pid, syscall="read")
        with attach(out, job, "-t", "syscall") as capture:
            pass
    (sample,) = capture.trace.events("sample", "snapshot", tid=job.pid)
    assert sample["args"].pop("path").startswith("pipe:[")
    assert sample["args"] == {"state": "blocked", "syscall": "read", "reason": "attach"}
    assert holds_chain(sample["stack"], *CHAIN)


@pytest.mark.parametrize(
    ("action", "number", "chain"),
    [("abort", signal.SIGABRT, ("abort", *CHAIN)), ("jump", signal.SIGSEGV, CHAIN)],
)
def test_a_process_that_dies_at_once_leaves_its_stack(out, program, action, number, chain):
    trace = record(out, [program, action], status=128 + number)
    for name in ("signal", "exit"):
        (event,) = trace.events("process", name)
        assert holds_chain(event["stack"], *chain)


def test_a_smashed_stack_is_short(program):
    with Job([program, "smash"]) as job:
        job.expect("there")
        thread = stacks.main_thread(job.pid, syscall="read")
    assert "smash" in functions(thread["frames"]) and "middle" not in functions(thread["frames"])
    assert thread["truncated"]


def test_threads_that_exit_while_they_are_read_do_no_harm(program):
    with Job([program, "churn"]) as job:
        job.expect("there")
        for _ in range(5):
            assert job.pid in [thread["tid"] for thread in stacks.threads(job.pid)]
        assert job.running


def test_ranks_in_one_place_are_grouped_and_the_odd_one_stands_out(program):
    ranks = [f"RANK={r} {program} {'block' if r == 5 else 'spin'} <&3 &" for r in range(8)]
    with Job(["sh", "-c", f"exec 3<&0; {' '.join(ranks)} wait"]) as job:
        job.expect("there", count=8)

        def settled():
            lines = sidelight("stacks", "--pid", job.pid).stdout.splitlines()[-2:]
            return lines[1].startswith("  ranks 0-4,6-7: running (spinning") and lines

        odd, rest = wait_until(settled, "seven ranks in one place")
        threads = stacks.threads(job.pid)
    assert odd.startswith("  rank 5: ") and "odd one out" in odd and "odd" not in rest
    assert [thread["rank"] for thread in threads if thread["odd"]] == [5]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the workload patches an x86 stub")
@pytest.mark.parametrize("tables", ["--ld-generated-unwind-info", "--no-ld-generated-unwind-info"])
def test_a_rank_caught_in_a_linkers_stub_is_with_the_others(tables):
    program = sim.program("native_stacks.c", flags=[*FLAGS, f"-Wl,-z,lazy,{tables}"])
    ranks = [f"RANK={r} {program} spin{'-in-stub' * (r == 1)} &" for r in range(3)]
    with Job(["sh", "-c", f"{' '.join(ranks)} wait"]) as job:
        job.expect("there", count=3)

        def all_spinning():
            threads = [thread for thread in stacks.threads(job.pid) if thread["rank"] is not None]
            tops = [functions(thread["frames"][:3]) for thread in threads]
            clocked = all("clock_gettime" in top[0] for top in tops[::2])
            return clocked and tops[1][0] == "[plt]" and threads

        threads = wait_until(all_spinning, "three ranks in their loops")
    assert holds_chain(threads[1]["frames"], "[plt]", "spin", *CHAIN)
    assert len({thread["group"] for thread in threads}) == 1
    assert not any(thread["odd"] for thread in threads)


def test_stacks_needs_a_process():
    assert "--pid" in sidelight("stacks", status=2).stderr
    assert "no process" in sidelight("stacks", "--pid", 2**22 + 1, status=1).stderr
