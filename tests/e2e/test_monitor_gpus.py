"""The monitor reads GPUs only while a job uses one, and serves no reading that is stale."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from support import network, pytorch, sim, wait_until
from support.monitor import WITH_SMI, Node

GAUGES = (
    "utilization_ratio",
    "memory_used_bytes",
    "power_watts",
    "temperature_celsius",
    "throttled",
)


@pytest.fixture
def node(tmp_path):
    with Node(tmp_path) as node:
        yield node


def children(monitor):
    tasks = Path(f"/proc/{monitor.host_pid}/task")
    return [int(pid) for path in tasks.glob("*/children") for pid in path.read_text().split()]


def has_readings(metrics):
    return any(metrics.find(f"gpu_{name}") for name in GAUGES)


def let_it_run(monitor, flushes=5):
    """Enough turns of the monitor for it to have acted on all that it has seen."""
    for _ in range(flushes):
        was = monitor.metrics()("disk_written_bytes_total")
        monitor.wait_for(lambda m, was=was: m("disk_written_bytes_total") > was, "a flush")


def test_a_gpu_s_memory_defects_have_gauges(node):
    monitor = node.monitor(env={**WITH_SMI, "SMI_DEFECTS": "1"})
    node.job(monitor)
    monitor.wait_for(lambda m: len(m.find("gpu_power_watts")) == 2, "readings")
    metrics = monitor.metrics()
    names = ["gpu_ecc_uncorrected_errors", "gpu_remap_pending", "gpu_remap_failed"]
    assert [metrics(name, device=0) for name in names] == [0, 0, 0]
    assert [metrics(name, device=1) for name in names] == [3, 1, 1]


def test_nvidia_smi_runs_from_the_first_job_s_start_to_the_last_one_s_end(node):
    runs = node.directory / "runs"
    monitor = node.monitor("--expire-after", "1s", env={**WITH_SMI, "SMI_PIDS": runs})
    let_it_run(monitor)
    assert not runs.exists() and not has_readings(monitor.metrics())

    for count in (1, 2):
        [first], [second] = node.job(monitor), node.job(monitor)
        monitor.wait_for(lambda m: len(m.find("gpu_power_watts")) == 2, "readings")
        first.finish()
        let_it_run(monitor)
        assert children(monitor) and has_readings(monitor.metrics())
        second.signal(signal.SIGKILL)
        wait_until(lambda: not children(monitor), "nvidia-smi to end")
        monitor.wait_for(lambda m: not has_readings(m), "the readings to go")
        let_it_run(monitor)
        assert len(runs.read_text().split()) == count
        assert len(monitor.metrics().find("gpu_xid_errors_total")) == 2
    assert "warning" not in monitor.stderr


@pytest.mark.parametrize("sources", [(), ("-t", "gpu")], ids=["default", "gpu alone"])
def test_a_job_that_was_there_first_gets_readings_until_it_ends(node, sources):
    rank = node.rank()
    monitor = node.monitor(*sources, env=WITH_SMI)
    monitor.wait_for(has_readings, "readings")
    rank.finish()
    wait_until(lambda: not children(monitor), "nvidia-smi to end")


def test_neither_a_reset_nor_an_rdma_daemon_is_a_gpu_job(node):
    runs = node.directory / "runs"
    monitor = node.monitor(env={**WITH_SMI, "SMI_PIDS": runs})
    for name, library in {"nvidia-smi": sim.driver(), "opensm": network.provider()}.items():
        program = shutil.copy(pytorch.debian_python(), node.directory / name)
        load = f"import ctypes; ctypes.CDLL({str(library)!r}); input()"
        node.start([program, "-c", load], env={"SLURM_JOB_ID": name})
        monitor.wait_for(lambda m, name=name: m("processes", job_id=name), name)
    let_it_run(monitor)
    assert not runs.exists()


def test_the_readings_of_a_silent_nvidia_smi_go_and_it_is_said(node):
    monitor = node.monitor(env=WITH_SMI)
    [rank] = node.job(monitor)
    monitor.wait_for(has_readings, "readings")
    [child] = children(monitor)
    os.kill(child, signal.SIGSTOP)
    monitor.wait_for(lambda m: not has_readings(m), "the readings to go")
    monitor.expect("nvidia-smi does not answer", stream="stderr")
    rank.finish()
    wait_until(lambda: not children(monitor), "nvidia-smi to end")
