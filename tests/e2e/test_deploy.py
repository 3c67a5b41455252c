"""deploy/ and docs/fleet.md, checked with the tools that will read them."""

import contextlib
import json
import os
import re
import shutil
import sys

import pytest

from support import (
    ROOT,
    SIDELIGHT,
    Job,
    Trace,
    fleet,
    provision,
    run,
    sandbox,
    scripted,
    sim,
    wait_until,
)
from support.exports import duckdb
from support.fleet import DEPLOY
from support.monitor import WITH_SMI, Node, all_do
from support.synthetic import MS, Script

# It is for the kernel's log, in which only a virtual machine may be given an Xid to find.
NEEDED = [name for name in fleet.capabilities() if name != "SYSLOG"]


def promtool(*arguments, **options):
    return run([fleet.prometheus_tool("promtool"), *arguments], cwd=DEPLOY, **options)


@pytest.mark.full
def test_every_alert_has_a_promtool_test_that_passes():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "alerts_test.yml")
    alerts = set(re.findall(r"alert: (\w+)", (DEPLOY / "alerts.yml").read_text()))
    assert alerts == set(re.findall(r"alertname: (\w+)", (DEPLOY / "alerts_test.yml").read_text()))


def test_the_docs_list_every_metric_and_deploy_uses_no_other():
    served = set(re.findall(r'= \{ "(\w+)", PROM_', (ROOT / "user/monitor/catalog.c").read_text()))
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/monitor.md").read_text()))
    text = (DEPLOY / "alerts.yml").read_text() + (DEPLOY / "dashboard.json").read_text()
    used = {
        re.sub("_(bucket|sum|count)$", "", name) for name in re.findall(r"sidelight_(\w+)", text)
    }
    assert used and used <= served <= documented


@pytest.mark.full
def test_prometheus_scrapes_until_a_hang_fires_an_alert_and_fills_the_dashboard(tmp_path):
    dashboard = json.loads((DEPLOY / "dashboard.json").read_text())
    with Node(tmp_path) as node:
        monitor = node.monitor("--light", "--hang-after=3s", "--step-range=step", env=WITH_SMI)
        ask = node.enter_context(fleet.prometheus(tmp_path, monitor.port))
        ranks, [failing] = node.job(monitor, 2), node.job(monitor)
        node.rank('"\\\n\udcff')
        failing.do("errors 1")
        wait_until(lambda: ask("query", query="sidelight_call_errors_total")["result"], "a scrape")
        all_do(ranks, "steps 10")
        assert not [alert for alert in ask("alerts")["alerts"] if alert["state"] == "firing"]

        ranks[0].send("steps 1\n")
        [alert] = wait_until(
            lambda: [alert for alert in ask("alerts")["alerts"] if alert["state"] == "firing"],
            "an alert",
        )
        wanted = {"alertname": "SidelightJobHung", "job_id": ranks[0].job, "rank": "1"}
        assert wanted.items() <= alert["labels"].items()
        promtool("check", "metrics", input=monitor.metrics().text)

        for target in (target for panel in dashboard["panels"] for target in panel["targets"]):
            query = re.sub(r"\$(instance|job_id)", ".*", target["expr"])
            result = ask("query", query=query.replace("$__rate_interval", "1m"))["result"]
            assert result or "retransmits" in query, query  # only an RDMA port counts those
        for variable in dashboard["templating"]["list"][1:]:
            name, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
            assert ask(f"label/{label}/values", **{"match[]": name})


@pytest.mark.full
@pytest.mark.parametrize("name", ["daemonset.yaml", "sidecar.yaml"])
def test_manifests_match_the_schemas_of_kubernetes(tmp_path, name):
    validate = [fleet.kubernetes_validate(), "--strict", "--kubernetes-version", "1.30"]
    text = (DEPLOY / name).read_text()
    assert "passed" in run([*validate, DEPLOY / name]).stdout
    (tmp_path / name).write_text(text.replace("runAsUser", "runAsUzer"))
    run([*validate, tmp_path / name], status=1)
    assert set(re.search(r"add: \[(.*)\]", text)[1].split(", ")) - {"SYSLOG", "SYS_ADMIN"} == set(
        NEEDED
    )


@pytest.mark.parametrize("name", ["daemonset.yaml", "sidecar.yaml"])
def test_manifests_ask_nvidia_s_runtime_for_the_gpus_without_reserving_one(name):
    text = (DEPLOY / name).read_text()
    monitor = re.search(r"^( +)- name: sidelight\n(\1 .*\n)+", text, re.M)[0]
    assert re.search(r"^ +runtimeClassName: nvidia$", text, re.M)
    assert "{name: NVIDIA_VISIBLE_DEVICES, value: all}" in monitor
    assert "{name: NVIDIA_DRIVER_CAPABILITIES, value: utility}" in monitor
    assert "nvidia.com/gpu" not in monitor


@pytest.mark.full
def test_systemd_accepts_the_unit(tmp_path):
    provision.apt("systemd")
    unit = tmp_path / "sidelight.service"
    unit.write_text(
        (DEPLOY / unit.name).read_text().replace("ExecStart=sidelight", f"ExecStart={SIDELIGHT}")
    )
    done = run(["systemd-analyze", "verify", "--man=no", unit])
    assert "sidelight" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    "name", ["sidelight.service", "daemonset.yaml", "sidecar.yaml", "Dockerfile"]
)
def test_the_shipped_command_lines_start_a_monitor(tmp_path, name):
    line = re.search(
        r'^(?:ExecStart=sidelight | *args: \[|CMD \[)"?monitor(.*)',
        (DEPLOY / name).read_text(),
        re.M,
    )
    words = re.findall(r'[^\s,"\]]+', line[1].replace("$SIDELIGHT_OPTIONS", ""))
    with Node(tmp_path) as node:
        own = ["--dir", tmp_path / "recorder", "--listen", "127.0.0.1:0"]
        monitor = node.monitor(*words, *own, wrapper=fleet.with_only(fleet.capabilities()))
        assert monitor.get("/healthz")[0] == 200


@contextlib.contextmanager
def another_user_s_job(directory):
    """It runs in a container, on deleted libraries that only its user could read."""
    private = directory / "private"
    private.mkdir()
    for library in (sim.driver(few=True), sim.runtime(few=True)):
        shutil.copy(library, private)
    for path in (private, *private.iterdir()):
        os.chown(path, sandbox.NOBODY, sandbox.NOBODY)
        path.chmod(0o700)
    container = ["unshare", "--pid", "--fork", "--mount-proc", *sandbox.as_user()]
    with Node(directory) as node:
        command = [*container, *scripted.command("prime=ready")]
        node.start(command, env={"LD_LIBRARY_PATH": private}).expect("ready")
        shutil.rmtree(private)
        yield node


def test_the_smallest_set_of_capabilities_is_enough(public_dir, out):
    with another_user_s_job(public_dir) as node:
        monitor = node.monitor(wrapper=fleet.with_only(NEEDED))
        monitor.wait_for(lambda m: m("calls_total", function="cudaMemcpyAsync"), "calls")
        [held] = sandbox.status_of(monitor.host_pid, "CapEff")
        assert bin(int(held, 16)).count("1") == len(NEEDED)
        stack = monitor.snapshot(out).events("sample", "snapshot")[-1]["stack"]
        assert "main" in [frame["function"] for frame in stack]
        assert "warning" not in monitor.stderr


def test_the_shipped_capabilities_can_lease_another_user_s_library(tmp_path):
    library = shutil.copy(sim.driver(few=True), tmp_path)
    os.chown(library, sandbox.NOBODY, sandbox.NOBODY)
    code = "from fcntl import *; import sys; fcntl(open(sys.argv[1]), F_SETLEASE, F_RDLCK)"
    lease = [sys.executable, "-c", code, library]
    run([*fleet.with_only(NEEDED), *lease])
    refused = run([*fleet.with_only(set(NEEDED) - {"LEASE"}), *lease], status=1)
    assert "PermissionError" in refused.stderr


# LEASE guards the job against a library's being overwritten, and is not needed to see its calls.
@pytest.mark.parametrize("missing", [name for name in NEEDED if name != "LEASE"])
def test_no_capability_of_the_set_can_go(public_dir, out, missing):
    fewer = fleet.with_only(set(NEEDED) - {missing})
    with another_user_s_job(public_dir) as node:
        if missing in ("BPF", "PERFMON"):
            command = [SIDELIGHT, "monitor", "--dir", public_dir / "d", "--listen", "127.0.0.1:0"]
            said = run([*node.namespace.enter, *fewer, *command], status=1).stderr
        else:
            monitor = node.monitor(wrapper=fewer)
            assert not monitor.snapshot(out).calls()
            said = monitor.stderr
    assert f"CAP_{missing}" in said


def test_the_slurm_recipe_captures_every_node_into_one_directory(tmp_path):
    nodes, traces = tmp_path / "nodes", tmp_path / "traces"
    nodes.mkdir()
    for name in ("squeue", "srun", "scontrol"):
        (tmp_path / name).symlink_to(ROOT / "tests/sim/bin/slurm")
    cluster = {
        "PATH": f"{tmp_path}:{WITH_SMI['PATH']}",
        "SLURM_NODES": nodes,
        "SLURM_STEP_GRES": "none",
        "SIDELIGHT": SIDELIGHT,
    }
    with contextlib.ExitStack() as jobs:
        for rank in range(4):
            job = jobs.enter_context(
                Job(scripted.command("prime=ready"), env={"SLURM_PROCID": rank})
            )
            with open(nodes / f"n{rank // 2}", "a") as tasks:
                print(*job.pids("ready"), file=tasks)
        run([DEPLOY / "slurm-capture", 42, traces, 2, "-t", "cuda,gpu"], env=cluster)
    seen = {(process["host"], process["rank"]) for process in Trace(traces).info["processes"]}
    assert seen == {("n0", 0), ("n0", 1), ("n1", 2), ("n1", 3)}
    assert Trace(traces).calls("cudaMemcpyAsync")
    assert {event["host"] for event in Trace(traces).events("counter", "gpu")} == {"n0", "n1"}
    assert (
        "not running" in run([DEPLOY / "slurm-capture", 43, traces], env=cluster, status=1).stderr
    )


def write_job(directory, job, hosts, usual_work, slowdowns):
    """Steps take as long as the slowest rank needs, and the others wait for it."""
    work = {host: int(usual_work * slowdowns.get(host, 1)) for host in hosts}
    step = max(work.values()) + 5 * MS
    for place, host in enumerate(hosts):
        script = Script(host)
        for local in range(2):
            script.process(100 + local, rank=2 * place + local, job=job)
            for number in range(6):
                start = number * step
                script.step(number, start, step)
                script.call("cudaStreamSynchronize", start + work[host], step - work[host], "sync")
        script.write(directory / f"{job}-{host}.sltrace")


@pytest.mark.full
def test_the_query_in_the_docs_finds_the_node_that_is_slow_across_jobs(tmp_path, monkeypatch):
    """n5 is slow in each of its jobs. n2 is far slower, but in one job of four."""
    traces = tmp_path / "traces"
    traces.mkdir()
    for number in range(8):
        hosts = [f"n{(number + offset) % 8}" for offset in (0, 1, 3, 4)]
        write_job(
            traces,
            f"job{number}",
            hosts,
            (number + 1) * 40 * MS,
            {"n5": 1.3, "n2": 3 if number == 7 else 1},
        )
    page = (ROOT / "docs/fleet.md").read_text()
    [export] = [text for text in re.findall(r"```sh\n(.*?)```", page, re.S) if "exports" in text]
    to_parquet, ranking = re.findall(r"```sql\n(.*?)```", page, re.S)
    monkeypatch.chdir(tmp_path)
    run(["bash", "-ec", export], env={"PATH": f"{SIDELIGHT.parent}:{os.environ['PATH']}"})

    duckdb(to_parquet + "SELECT 1")
    assert duckdb("SELECT count(*), count(DISTINCT job) FROM 'events/*/*.parquet'") == [
        (8 * 4 * 2 * 12, 8)
    ]
    assert duckdb(
        "SELECT DISTINCT args->>'step' FROM 'events/host=n0/*.parquet' WHERE args LIKE '%5%'"
    ) == [("5",)]
    first, *others = duckdb(ranking)
    assert first == ("n5", 4, 1.3)
    assert len(others) == 7 and all(slowdown <= 1 for _, _, slowdown in others)
