"""`diff`, on made-up runs whose differences and noise are known."""

import json
import random

import pytest

from support import sidelight
from support.synthetic import MS, NESTED, US, Script


def training_run(
    path, seed, *, steps=30, loader=10 * MS, copies=50, jitter=0.1, nccl="2.28.9", marked=True
):
    """Two ranks whose every duration varies by `jitter`, after a slow first step."""
    noise = random.Random(seed)
    script = Script(kernel="6.12")

    def about(duration):
        return int(duration * noise.uniform(1 - jitter, 1 + jitter))

    for rank in (0, 1):
        script.process(10 + rank, rank)
        library = {"source": "nccl", "path": f"/env{seed}/libnccl.so.{nccl}", "version": nccl}
        script.happened("library", 0, **library, build_id=nccl.replace(".", ""))
        bundled = {"source": "cuda-runtime", "version": None, "build_id": nccl.replace(".", "")}
        script.happened("library", 0, **{**library, **bundled})
        now = 0
        for step in range(steps):
            start = now
            load, wait = about(loader), about(40 * MS if step else (1 + seed) * 900 * MS)
            script.range("load", now, load)
            now += load
            script.call("cudaMemcpyAsync", now, about(5 * US), "copy", repeat=(copies, 20 * US))
            now += 5 * MS
            script.call(
                "cuStreamSynchronize", now + 1, wait - 2, "sync", "cuda-driver", flags=NESTED
            )
            script.call("cudaStreamSynchronize", now, wait, "sync")
            now += wait
            if marked:
                script.step(step, start, now - start)
    return script.write(path).path


def diff(a, b, *options):
    return json.loads(sidelight("diff", "--json", *options, a, b).stdout)


def verdicts(result):
    return {change["name"]: change["change"] for change in result["changes"]}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return training_run(tmp_path_factory.mktemp("base") / "a.sltrace", 0)


@pytest.mark.parametrize("seed, steps, jitter", [(1, 30, 0.1), (2, 200, 0.1), (3, 8, 0.6)])
def test_noise_warm_up_and_length_are_no_change(base, out, seed, steps, jitter):
    result = diff(base, training_run(out, seed, steps=steps, jitter=jitter))
    assert (result["step"]["change"], result["changes"], result["versions"]) == ("same", [], [])
    assert "within the noise" in sidelight("diff", base, out).stdout


def test_a_slower_range_one_more_call_and_a_new_library_are_found(base, out):
    training_run(out, 1, loader=30 * MS, copies=51, nccl="2.32.3")
    result = diff(base, out)
    assert list(verdicts(result).items()) == [("load", "slower"), ("cudaMemcpyAsync", "more")]
    load, copies = result["changes"]
    assert (load["time"]["a"], load["time"]["b"]) == pytest.approx((10 * MS, 30 * MS), rel=0.03)
    assert (copies["count"]["a"], copies["count"]["b"]) == (50, 51)
    assert result["step"]["change"] == "slower" and result["b"]["steps"] == 29
    assert result["versions"] == [
        {"name": "libnccl", "a": "2.28.9 (build 2289)", "b": "2.32.3 (build 2323)"}
    ]
    assert verdicts(diff(out, base)) == {"load": "faster", "cudaMemcpyAsync": "fewer"}
    text = sidelight("diff", base, out).stdout
    assert all(word in text for word in ("slower, by", "load", "2.32.3"))


def test_the_same_shift_is_a_change_only_in_a_steady_run(base, out):
    steady = training_run(out, 1, steps=6, loader=13 * MS, jitter=0.02)
    assert verdicts(diff(base, steady)) == {"load": "slower"}
    assert verdicts(diff(base, steady, "--threshold", "50")) == {}
    assert verdicts(diff(base, training_run(out, 1, steps=6, loader=13 * MS, jitter=0.9))) == {}


def test_filters_apply_to_both_runs_and_keep_their_libraries(base, out):
    training_run(out, 1, nccl="2.32.3")
    result = diff(base, out, "--all", "--steps", "10-19", "--rank", "1")
    assert [(result[run]["steps"], result[run]["ranks"]) for run in "ab"] == [(10, 1)] * 2
    assert verdicts(result) == dict.fromkeys(
        ["load", "cudaMemcpyAsync", "cudaStreamSynchronize"], "same"
    )
    assert len(result["versions"]) == 1


def test_runs_without_steps_are_compared_whole(base, out):
    result = diff(base, training_run(out, 0, copies=100, marked=False))
    assert (result["per"], result["noise_measured"]) == ("run", False)
    assert [(c["name"], c["count"]["b"]) for c in result["changes"]] == [("cudaMemcpyAsync", 6000)]
    assert "--step-range" in sidelight("diff", base, out).stdout


def test_diff_wants_two_runs(base):
    assert "two runs" in sidelight("diff", base, status=2).stderr


@pytest.fixture(scope="module")
def slowing(tmp_path_factory):
    """A step each 100 ms, whose loading takes 10 ms, but 30 ms on rank 1 from step 60 on."""
    script = Script()
    for rank in (0, 1):
        script.process(10 + rank, rank)
        script.range("early", 0, 6000 * MS).range("late", 6000 * MS, 4000 * MS)
        for step in range(100):
            load = 30 * MS if rank == 1 and step >= 60 else 10 * MS
            script.range("load", step * 100 * MS, load).step(step, step * 100 * MS, load + 40 * MS)
    return script.write(tmp_path_factory.mktemp("slowing") / "a.sltrace").path


def diff_of(trace, words, *options, **more):
    words = [trace if word == "A" else word for word in words.split()]
    return sidelight("diff", *options, *words, **more)


@pytest.mark.parametrize(
    "words, filters, steps",
    [
        ("--steps 3-50 A --steps 65- A", ["--steps 3-50", "--steps 65-"], [48, 35]),
        (
            "--steps 3 4 5 A --steps 70 --steps 80 A",
            ["--steps 3-5", "--steps 70 --steps 80"],
            [3, 2],
        ),
        (
            "--filter-time 1s/5s A --filter-time 7s/ A",
            ["--filter-time 1s/5s", "--filter-time 7s/"],
            [40, 30],
        ),
        (
            "--filter-nvtx early A --filter-nvtx late A",
            ["--filter-nvtx early", "--filter-nvtx late"],
            [59, 40],
        ),
    ],
)
def test_two_windows_of_one_trace_show_that_it_slowed_down(slowing, words, filters, steps):
    done = diff_of(slowing, f"{words} --rank 1", "--json")
    result = json.loads(done.stdout)
    assert [result[side]["filters"] for side in "ab"] == [f"--rank 1 {each}" for each in filters]
    assert [result[side]["steps"] for side in "ab"] == steps
    assert (result["step"]["time"]["a"], result["step"]["time"]["b"]) == (50 * MS, 70 * MS)
    assert (verdicts(result)["load"], done.stderr) == ("slower", "")


@pytest.mark.parametrize("a, b", [("--rank 0", "--rank 1"), ("--pid 10", "--pid 11")])
def test_two_ranks_of_one_trace_are_compared(slowing, a, b):
    assert diff_of(slowing, f"--steps 65- {a} A {b} A").stdout.splitlines()[:4] == [
        f"A: {slowing} with {a} --steps 65-, 35 steps on 1 rank",
        f"B: {slowing} with {b} --steps 65-, 35 steps on 1 rank",
        "",
        "A step takes 50.0 ms in A and 70.0 ms in B: slower, by 40.0%.",
    ]


@pytest.mark.parametrize(
    "words, warns",
    [
        ("--steps 3-50 --steps 65- A A", False),
        ("--steps 3-50,65- -- A A", False),
        ("A --steps 3-50,65- A", False),
        ("A A --steps 3-50,65-", False),
        ("A --steps 3-50 A --steps 65-", True),
        ("--steps 3-50 A A --steps 65-", True),
    ],
)
def test_a_filter_that_is_not_before_each_run_applies_to_both(slowing, words, warns):
    done = diff_of(slowing, words, "--json")
    result = json.loads(done.stdout)
    assert [result[side]["steps"] for side in "ab"] == [48 + 35] * 2
    assert result["changes"] == []
    assert ("--steps is given in two places" in done.stderr) == warns


def test_a_filter_before_each_run_and_after_both_is_refused(slowing):
    done = diff_of(slowing, "--steps 1 A --steps 2 A --steps 3", status=2)
    assert "--steps stands before each run and also after both" in done.stderr
