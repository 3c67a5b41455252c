"""With a part of a trace missing, the report may know less, but never accuses anyone new."""

import random

import pytest

from support import injection, scenarios, sidelight
from support.injection import problems, report
from support.synthetic import MS, OPEN, US, S, Script
from support.training import STEP, hang, job, reduce, train, wait


def unjudged(result):
    return {each["check"]: each["reason"] for each in result["not_judged"] if each["decisive"]}


@pytest.mark.parametrize("fault", scenarios.FAULTS)
def test_no_cut_damage_loss_or_pause_makes_an_innocent_rank_guilty(tmp_path, fault):
    wrong, named = scenarios.new_accusations(tmp_path, fault, seed=0, trials=12)
    assert wrong == []
    assert named > 0


@pytest.mark.parametrize(
    "fault, seed, trial",
    [
        pytest.param("stuck", 7000, 5, id="the cut takes an open collective"),
        pytest.param("lighter", 7004, 6, id="two holes take both ends of a pause"),
        pytest.param("stuck_in_sync", 7000, 9, id="the second of two losses takes a pause's end"),
        pytest.param("lighter", 9008, 25, id="a host loses all its events"),
        pytest.param("out_of_memory", 8007, 2, id="the cut comes before a rank gives up"),
        pytest.param("exception", 11002, 17, id="a hole takes all but a rank's exit"),
        pytest.param("out_of_memory", 13003, 25, id="damage takes the capture's start"),
        pytest.param("exception", 12000, 27, id="the cut takes the end of a dead rank's pause"),
        pytest.param("never_sends", 12001, 6, id="a loss takes all of a member's collectives"),
        pytest.param("exception", 7000, 0, id="the first failure is in a paused launch"),
    ],
)
def test_rare_losses_accuse_nobody_new(tmp_path, fault, seed, trial):
    made = scenarios.Job(fault, seed)
    paths, _ = scenarios.harm(made, tmp_path, f"{fault} {seed} {trial}")
    assert set(scenarios.accused(*paths)) <= made.culprits


def test_zeroes_anywhere_in_a_real_trace_accuse_nobody_new(out, tmp_path):
    injection.run_stand_in(out, "dead_storage", 1)
    whole, copy = out.read_bytes(), tmp_path / "damaged.sltrace"
    arguments = ["--hang-after", injection.HANG_AFTER, copy]
    copy.write_bytes(whole)
    before = set(scenarios.accused(*arguments))
    assert 1 in before
    for seed in range(40):
        copy.write_bytes(whole)
        scenarios.damage(random.Random(seed), copy, "zero" if seed % 4 else "cut")
        assert set(scenarios.accused(*arguments)) <= before, seed
        assert report(*arguments)["verdict"] != "healthy", seed


def paused(script, rank, start, length, group="wait"):
    fields = {"source": "cuda-runtime", "state": "paused", "group": group, "pid": 100 + rank}
    script.event("coverage", "", "", "coverage", start, length, **fields)


def test_a_rank_whose_waits_are_paused_is_not_late_and_its_time_is_unseen(out):
    script = job(3)
    for step in range(20):
        for rank in range(3):
            reduce(script, rank, step + 1, step * STEP + 20 * MS)
            if rank != 1:
                wait(script, rank, step * STEP + 20 * MS + US, 80 * MS - US)
            script.step(step, step * STEP, STEP, pid=100 + rank)
    paused(script, 1, 0, 2 * S)
    result = report(script.write(out).path)
    assert (result["verdict"], result["findings"]) == ("cannot_judge", [])
    assert "rank 1 went unseen" in unjudged(result)["straggler"]
    row = result["jobs"][0]["ranks"][1]
    assert (row["wait_ns"], row["late_ns"], row["unseen_ns"]) == (None, None, STEP)


def test_a_straggler_is_still_named_while_only_launches_are_paused(out):
    script = train(job(3), 3, lambda rank, step: (60 if rank == 2 else 20) * MS)
    for rank in (0, 2):
        paused(script, rank, 0, 2 * S, "hot")
    assert [found["rank"] for found in problems(script.write(out).path)] == [2]


def test_ranks_that_meet_in_an_untraced_way_have_unseen_time_and_no_wait(out):
    script = job(2)
    for step in range(20):
        for rank in range(2):
            script.step(step, step * STEP, STEP, pid=100 + rank)
    result = report(script.write(out).path)
    assert "not traced" in unjudged(result)["straggler"]
    rows = result["jobs"][0]["ranks"]
    assert [(row["wait_ns"], row["unseen_ns"], row["other_ns"]) for row in rows] == [
        (None, STEP, 0)
    ] * 2
    assert "No problem" not in sidelight("report", out).stdout


def test_a_wait_in_gloo_s_receive_is_not_a_rank_s_own_work(out):
    script = train(job(3), 3, lambda rank, step: (60 if rank == 2 else 20) * MS)
    for step in range(20):
        sleep = {"pid": 102, "woken_by_pid": 102, "woken_by_comm": "gloo_tcp_loop"}
        script.event("sched", "sched", "", "blocked", step * STEP + MS, 40 * MS, **sleep)
    result = report(script.write(out).path)
    assert result["findings"] == []
    assert result["jobs"][0]["ranks"][2]["unseen_ns"] == 40 * MS


def test_a_job_that_was_judged_is_healthy_and_the_other_checks_are_listed(out):
    result = report(train(job(2), 2, lambda rank, step: 20 * MS).write(out).path)
    assert result["verdict"] == "healthy"
    assert [(each["check"], each["decisive"]) for each in result["not_judged"]] == [
        ("gpu_fault", False),
        ("network", False),
    ]
    assert "gpu_fault was not checked: no GPU was read" in sidelight("report", out).stdout


def quiet_at_the_end(out):
    script = train(job(2), 2, lambda rank, step: 20 * MS)
    wait(script, 0, 2 * S, 9 * S, flags=OPEN)
    return script.write(out)


def with_a_rank_missing(out):
    script = Script().process(100, 0, world_size=3).process(101, 1, world_size=3)
    return train(script, 2, lambda rank, step: 20 * MS).write(out)


@pytest.mark.parametrize(
    ("write", "check", "reason", "advice"),
    [
        (
            lambda out: Script().process(7).happened("attach", 0).write(out),
            "all",
            "no process has a rank",
            "sidelight info",
        ),
        (
            lambda out: train(job(2), 2, lambda *_: MS, 6).write(out),
            "straggler",
            "too few steps",
            "for longer",
        ),
        (
            lambda out: train(job(2), 2, lambda *_: MS).write(out, finish=False),
            "crash",
            "cut off",
            "again",
        ),
        (quiet_at_the_end, "hang", "no progress in the last 9.0 s", "--hang-after"),
        (with_a_rank_missing, "all", "no trace holds rank 2", "every host"),
    ],
    ids=["no ranks", "few steps", "cut off", "quiet", "missing rank"],
)
def test_what_was_not_judged_is_not_called_healthy(out, write, check, reason, advice):
    result = report(write(out).path)
    assert result["verdict"] == "cannot_judge"
    assert reason in unjudged(result)[check]
    text = sidelight("report", out).stdout
    assert text.startswith("cannot judge: ") and advice in text and "No problem" not in text


def test_a_waiting_rank_is_not_blamed_while_another_is_uncounted(out):
    def script_with(loss):
        script = job(3)
        for rank, count in enumerate([3, 2, 1]):
            for seq in range(1, count + 1):
                reduce(script, rank, seq, seq * MS)
        if loss:
            script.event("gap", "", "", "unprobed", 9 * MS, MS, pid=102, source="nccl")
        return hang(script, 0, 1, 2).write(out).path

    assert [found["rank"] for found in problems(script_with(False))] == [2]
    assert [found["rank"] for found in problems(script_with(True))] == [None]
