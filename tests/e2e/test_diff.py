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
