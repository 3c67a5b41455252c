"""Five ways in which users of Nsight Systems have lost a run or its profile."""

import contextlib
import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from support import (
    SIDELIGHT,
    Capture,
    Job,
    Trace,
    nvidia,
    pytorch,
    record,
    run,
    sandbox,
    sidelight,
    sim,
    wait_until,
)
from support.paths import SIM
from support.scripted import command, copies, sizes

EVERY_SOURCE = "default,cuda-poll,verbs-poll,cublas,cudnn,python-gil"
# What torchrun makes up anew for each run.
PER_RUN = ("MASTER_PORT=", "TORCHELASTIC_RUN_ID=", "TORCHELASTIC_ERROR_FILE=")
STEPS = 200


def seen_from_inside(pid):
    """The files that a process maps, and its environment."""
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    files = {line[line.index("/") :] for line in maps if "/" in line and "/dev/shm" not in line}
    variables = Path(f"/proc/{pid}/environ").read_text().split("\0")
    return files, [variable for variable in variables if not variable.startswith(PER_RUN)]


def outcome(job):
    """Lets two ranks of train.py finish. Returns all that must not depend on being traced."""
    ranks = sorted(map(seen_from_inside, job.pids("paused", 2)), key=lambda rank: rank[1])
    job.resume(2)
    job.wait()
    losses = sorted(line for line in job.stdout.splitlines() if line.startswith("losses"))
    assert [len(line.split()) for line in losses] == [2 + STEPS] * 2
    return ranks, losses


@pytest.mark.full
def test_torchrun_with_every_source_on_ends_as_it_does_untraced(out):
    line = pytorch.torchrun("train.py", f"--steps={STEPS}", "--workers=0", "train", "pause")
    environment = {**pytorch.ENVIRONMENT, "PATH": f"{SIM / 'bin'}:{os.environ['PATH']}"}
    with Job(line, env=environment) as job:
        untraced = outcome(job)
    options = ["-t", EVERY_SOURCE, "--nic-metrics", "--sample", "cpu", "--stacks", "all"]
    with Capture(out, *options, "--", *line, env=environment) as capture:
        assert outcome(capture) == untraced
    trace = Trace(out)
    assert trace.info["complete"]
    for rank in (0, 1):
        assert len(trace.events("range", "my label", rank=rank)) == STEPS
    assert {"gpu", "nic"} <= {row["source"] for row in trace.info["coverage"]}
    assert trace.events("counter", source="gpu") and trace.events("sample")


def test_eight_ranks_ended_by_sigterm_leave_eight_whole_files(tmp_path):
    """As a launcher does, this signals each rank's process group and gives it time to end."""
    line = [SIDELIGHT, "profile", "-t", "cuda", "--capture-range=cudaProfilerApi"]
    line += ["-o", tmp_path / "rank%q{RANK}", sim.program("profiled_rank.c")]
    with contextlib.ExitStack() as stack:
        ranks = [stack.enter_context(Job(line, env={"RANK": rank})) for rank in range(8)]
        pids = [rank.pids("waiting")[0] for rank in ranks]
        for rank in ranks:
            os.killpg(rank.pid, signal.SIGTERM)
        for rank in ranks:
            rank.wait(status=128 + signal.SIGTERM)
    for rank, pid in enumerate(pids):
        trace = Trace(tmp_path / f"rank{rank}.sltrace")
        run(["zstd", "-t", trace.path])
        assert trace.info["complete"] and trace.info["lost"] == 0
        allocations = [(c["pid"], c["rank"], c["args"]["bytes"]) for c in trace.calls("cudaMalloc")]
        assert allocations == [(pid, rank, size) for size in range(2, 102)]


@pytest.fixture
def paranoid():
    setting = Path("/proc/sys/kernel/perf_event_paranoid")
    before = setting.read_text()
    setting.write_text("3")
    yield
    setting.write_text(before)


@pytest.mark.vm
def test_perf_event_paranoid_at_3_does_not_stop_root(out, paranoid):
    sidelight("check")
    trace = record(out, command("copies=10"), "--sample", "cpu")
    assert sizes(trace) == copies(10)
    sidelight("export", "-t", "sqlite", out)


@pytest.mark.parametrize("where", ["here", pytest.param("paranoid", marks=pytest.mark.vm)])
def test_a_rented_container_is_told_what_is_missing_and_can_still_sample(
    request, public_dir, where
):
    if where == "paranoid":
        request.getfixturevalue("paranoid")
    path = public_dir / "t.sltrace"
    with sandbox.Namespace(pids=True) as container:
        binary = [*container.enter, *sandbox.as_user(), shutil.copy(SIDELIGHT, public_dir)]
        job = ["--", "sh", "-c", "echo ready; read _; exit 7"]
        refusal = run([*binary, "record", "-o", path, *job], status=1)
        assert "CAP_BPF" in refusal.stderr and "--no-bpf" in refusal.stderr
        assert refusal.stdout == "" and not path.exists()
        with Job([*binary, "record", "--no-bpf", "-o", path, *job]) as sampled:
            sampled.expect("ready")
            wait_until(lambda: Trace(path).events("counter", "thread_usage"), "a sample")
            sampled.resume()
            sampled.wait(status=7)
        run([*binary, "export", "-t", "sqlite", path])
        assert "--no-bpf" in run([*binary, "report", path]).stdout
    assert [process["exit_code"] for process in Trace(path).info["processes"]] == [7]


@pytest.mark.full
def test_a_program_with_nvidias_static_runtime_runs(out):
    program = [nvidia.nvcc_program("nvcc_app.cu")]
    environment = {"LD_LIBRARY_PATH": nvidia.driver(595).parent, "CUDA_VISIBLE_DEVICES": ""}
    untraced = run(program, env=environment, status=None)
    trace = record(out, program, env=environment, status=untraced.returncode)
    outermost = [call["name"] for call in trace.calls(source="cuda-runtime") if "ret" in call]
    assert "cudaMalloc" in outermost and outermost[-1] == "cudaDeviceSynchronize"


def test_the_report_names_the_first_call_when_a_static_runtime_hangs_in_it(out):
    def findings():
        report = sidelight("report", "--json", "--hang-after", "1s", out).stdout
        return [found for found in json.loads(report)["findings"] if found["severity"] == "error"]

    with Capture(out, "--", sim.static_program("hangs_at_once.c")) as capture:
        (pid,) = capture.pids("calling")
        (hang,) = capture.wait_for(lambda _: findings(), "a hang")
    assert hang["pid"] == pid and re.search(r"\bcudaMalloc\b", hang["summary"])


@pytest.mark.static
def test_it_runs_in_an_empty_chroot(tmp_path):
    """There is nothing in it but the binary, and the kernel's own /proc and /sys."""
    shutil.copy(SIDELIGHT, tmp_path / "sidelight")
    with sandbox.Namespace() as namespace, Job(command("pause=ready", "copies=10")) as job:
        for name in ("proc", "sys"):
            (tmp_path / name).mkdir()
            namespace.mount("--rbind", f"/{name}", tmp_path / name)
        inside = [*namespace.enter, "env", "-i", shutil.which("chroot"), tmp_path, "/sidelight"]
        job.expect("ready")
        with Job([*inside, "record", "-o", "/t.sltrace", "--pid", job.pid]) as tracer:
            tracer.expect("recording", stream="stderr")
            job.resume()
            tracer.wait()
    assert sizes(Trace(tmp_path / "t.sltrace")) == copies(10)
    bare = ["chroot", tmp_path, "/sidelight"]
    assert "cudaMemcpyAsync" in run([*bare, "stats", "/t.sltrace"]).stdout
    assert "findings" in json.loads(run([*bare, "report", "--json", "/t.sltrace"]).stdout)


@pytest.mark.static
def test_a_hostile_library_path_reaches_the_job_and_not_the_tracer(out, tmp_path):
    """Libraries that a dynamic build would load are broken there."""
    for name in ["bpf.so.1", "elf.so.1", "dw.so.1", "zstd.so.1", "z.so.1", "sqlite3.so.0"]:
        (tmp_path / f"lib{name}").write_text("not a library")
    environment = {"LD_LIBRARY_PATH": tmp_path}
    assert "libz.so.1" in run(["zstd", "--version"], env=environment, status=127).stderr

    with Capture(out, "--", *command("copies=10", "pause=done"), env=environment) as capture:
        (pid,) = capture.pids("done")
        assert f"LD_LIBRARY_PATH={tmp_path}" in seen_from_inside(pid)[1]
        assert seen_from_inside(capture.pid)[0] - {"/dev/zero (deleted)"} == {str(SIDELIGHT)}
        capture.resume()
        assert sizes(capture.finish()) == copies(10)
