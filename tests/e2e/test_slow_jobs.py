"""Real slow jobs on CPUs, one of each kind, from the capture to the line that is named."""

import dataclasses

import pytest

from support import browser, sidelight
from support.injection import report
from support.launchers import ISOLATED
from support.monitor import Node
from support.slow_jobs import KINDS, SlowJob, lone

pytestmark = pytest.mark.full


def finding_for(out, kind):
    job, answer = KINDS[kind]
    found = report(job.record(out))
    assert not answer.mistakes(job, found), sidelight("report", out).stdout
    return found["findings"][0]


def test_a_late_rank_under_mpi_is_named_with_its_line_and_stands_out_in_its_flame_graph(out):
    finding = finding_for(out, "mpich")
    assert finding["evidence"]["function_ns"] > finding["evidence"]["late_by_ns"] / 2
    page = out.with_name("report.html")
    sidelight("report", "--html", page, out)
    seen = browser.evaluate(
        page,
        """
        const job = report.jobs[0];
        const graphs = job.flames.map((flame) => totalsOf(job, flame));
        const shown = all("[data-section=flames] select")[0].selectedIndex;
        const boxes = layOut(treeOf(job, graphs[shown], graphs[1 - shown], true), 0, 1, 0, []);
        const own = boxes.map((box) => box.node).filter((node) => node.ns > 20 * node.peers);
        return {
            rank: job.flames[shown].rank, compared: all("[data-section=flames] input")[0].checked,
            own: own.map((node) => node.name), lines: texts("[data-section=lines] td"),
            canvases: all("[data-section=flames] canvas, [data-section=turns] canvas").length,
        };
        """,
    )
    assert (seen["rank"], seen["compared"], seen["canvases"]) == (1, True, 2)
    assert "augment" in seen["own"] and any("augment (" in cell for cell in seen["lines"])


def test_a_wait_for_a_socket_names_its_peer(out):
    assert finding_for(out, "socket")["evidence"]["peer"].startswith("127.0.0.1:")


def test_a_wait_for_data_is_followed_into_the_workers_and_blames_no_rank(out):
    evidence = finding_for(out, "workers")["evidence"]
    assert evidence["waits_at"].startswith("loop (") and evidence["workers"] == 2


def test_too_many_threads_are_counted(out):
    evidence = finding_for(out, "threads")["evidence"]
    assert (evidence["threads"], evidence["cpus"]) == (16, 2)


def test_recompiling_in_jax_is_a_slowdown_from_its_step_on(out):
    evidence = finding_for(out, "jax")["evidence"]
    assert evidence["from_step"] in range(27, 32) and evidence["compilations"] in range(15, 61)


def test_evaluations_on_one_rank_are_summed_with_their_period(out):
    evidence = finding_for(out, "evaluation")["evidence"]
    assert (evidence["pauses"], evidence["every_steps"]) == (5, 15)


def test_a_pipeline_on_gloo_waits_for_its_largest_stage(out):
    assert finding_for(out, "pipeline")["action"] == "fix_config"


def test_the_slow_requests_of_a_server_are_set_against_the_quick_ones(out):
    evidence = finding_for(out, "server")["evidence"]
    assert evidence["range"] == "request" and evidence["p99_ns"] > evidence["p50_ns"]


def test_a_healthy_job_shows_its_phases_and_lines(out):
    found = report(lone("torch", "--model=conv --steps=100").record(out))
    assert found["verdict"] == "healthy", sidelight("report", out).stdout
    [job] = found["jobs"]
    assert all(job["phases"].values()) and 0 < job["run"]["training_ns"] < job["run"]["total_ns"]
    assert {line["where"].split()[0] for line in job["lines"][:2]} == {"loop", "loss_of"}


def test_the_monitor_raises_a_slowdown_and_a_leak_and_keeps_an_incident(tmp_path):
    slowing = SlowJob("ddp", "--trouble=augment --since=150 --amount=100 --steps=100000")
    leaking = dataclasses.replace(slowing, options="--trouble=open_shards --amount=1 --steps=900")
    with Node(tmp_path) as node:
        monitor = node.monitor()
        job = node.start([*ISOLATED, *slowing.command], env=slowing.environment)
        metrics = monitor.wait_for(
            lambda m: m("findings", rule="slowdown", cause="python", severity="warning"), "it"
        )
        assert 0 < metrics("finding_gain_ratio", rule="slowdown") < 1
        trace, findings, _ = monitor.incidents()[0]
        job.signal(15)
        job.wait(None)
        node.start([*ISOLATED, *leaking.command], env=leaking.environment)
        monitor.wait_for(lambda m: m("finding_limit_in_seconds", cause="descriptors"), "the leak")
    for finding in findings[0], report(trace.path)["findings"][0]:
        assert finding["rule"] == "slowdown" and finding["where"].startswith("augment (")
