"""Libraries are traced wherever they are."""

import json
import re
import shutil
from pathlib import Path

import pytest

from support import Capture, Job, attach, build, record, run, sandbox, scripted, sim
from support.scripted import command, copies, sizes


def copy_libraries(directory):
    directory.mkdir(parents=True)
    for library in (sim.runtime(few=True), sim.driver(few=True)):
        shutil.copy(library, directory)
    return directory


def mapped(trace, source):
    libraries = [event["args"] for event in trace.events("process", "library")]
    return [library["path"] for library in libraries if library["source"] == source]


def test_a_private_copy_is_traced_from_its_first_call(out, tmp_path):
    private = copy_libraries(tmp_path / "venv/lib/python3.11/site-packages/nvidia/cu13/lib")
    trace = record(out, command("copies=50"), env={"LD_LIBRARY_PATH": private})
    assert sizes(trace) == copies(50)
    assert mapped(trace, "cuda-runtime") == [f"{private}/libcudart.so.13"]
    assert mapped(trace, "cuda-driver") == [f"{private}/libcuda.so.1"]


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_a_library_that_is_gone_from_disk_is_traced(out, tmp_path, fate):
    private = copy_libraries(tmp_path / "lib")
    steps = command("pause=ready", "copies=50")
    with Job(steps, env={"LD_LIBRARY_PATH": private}) as job:
        job.expect("ready")
        (private / "libcudart.so.13").unlink()
        if fate == "replaced":
            shutil.copy(sim.runtime(), private)
        with attach(out, job) as capture:
            job.resume()
            assert sizes(capture.finish()) == copies(50)


def test_a_library_that_only_a_container_can_see_is_traced(out, tmp_path):
    with sandbox.Namespace(pids=True) as container:
        container.mount("-t", "tmpfs", "tmpfs", tmp_path)
        copy_libraries(container.path(tmp_path / "lib"))
        steps = ["env", f"LD_LIBRARY_PATH={tmp_path}/lib", *command("pause=ready", "copies=50")]
        with Job([*container.enter, *steps]) as job:
            job.expect("ready")
            with attach(out, job) as capture:
                job.resume()
                trace = capture.finish()
    assert sizes(trace) == copies(50)
    assert mapped(trace, "cuda-runtime") == [f"{tmp_path}/lib/libcudart.so.13"]


@pytest.mark.parametrize("scope", ["launched", "attached"])
def test_two_overlay_mounts_of_one_file_count_each_call_once(out, tmp_path, scope):
    lower = copy_libraries(tmp_path / "lower")
    both = 'exec 3<&0; for d in "$0"/[ab] "$0"/lower; do LD_LIBRARY_PATH=$d "$@" <&3 & done; wait'
    script = ["sh", "-c", both, tmp_path, *command("prime=ready", "copies=50")]
    with sandbox.Namespace() as namespace:
        for name in "ab":
            merged, upper, work = (tmp_path / f"{name}{part}" for part in ("", "-upper", "-work"))
            merged.mkdir(), upper.mkdir(), work.mkdir()
            layers = f"lowerdir={lower},upperdir={upper},workdir={work}"
            namespace.mount("-t", "overlay", "overlay", "-o", layers, merged)

        def drive(job, capture):
            pids = job.pids("ready", 3)
            scripted.wait_for_probes(capture, pids)
            job.resume(3)
            trace = capture.finish()
            assert [sizes(trace, pid=pid) for pid in pids] == [copies(50)] * 3

        if scope == "launched":
            with Capture(out, "--", *namespace.enter, *script) as capture:
                drive(capture, capture)
        else:
            with Job([*namespace.enter, *script]) as job:
                job.expect("ready", count=3)
                with attach(out, job) as capture:
                    drive(job, capture)


def test_a_library_loaded_late_is_traced_and_the_gap_is_recorded(out, tmp_path):
    library = copy_libraries(tmp_path / "lib") / "libcudart.so.13"
    with Job([build.program("late_load.c"), library]) as job:
        job.expect("ready")
        with attach(out, job, "-t", "cuda-runtime") as capture:
            job.resume()
            scripted.wait_for_probes(capture, [job.pid])
            job.resume()
            trace = capture.finish()
    assert sizes(trace) == copies(100)
    (gap,) = trace.events("gap", "unprobed")
    assert (gap["pid"], gap["args"]["reason"], gap["args"]["path"]) == (
        job.pid,
        "mmap",
        str(library),
    )
    assert gap["dur"] > 0 and gap["ts"] <= trace.calls()[0]["ts"]


def loaded_programs(pid):
    """The names of the BPF programs that a process holds."""
    # The tracer opens and closes other descriptors meanwhile, so some of these may be gone.
    descriptors = run(["cat", *Path(f"/proc/{pid}/fdinfo").iterdir()], status=None).stdout
    numbers = set(re.findall(r"prog_id:\s+(\d+)", descriptors))
    shown = (run(["/usr/sbin/bpftool", "-j", "prog", "show", "id", n]).stdout for n in numbers)
    return {json.loads(program).get("name") for program in shown}


@pytest.mark.parametrize(
    ("sources", "programs"),
    [("cuda", {"on_mmap_exit"}), ("cuda,syscall", {"on_sys_enter", "on_sys_exit"})],
)
def test_libraries_are_found_with_one_program_on_the_exit_of_system_calls(
    out, tmp_path, sources, programs
):
    library = copy_libraries(tmp_path / "lib") / "libcudart.so.13"
    with Job([build.program("late_load.c"), library]) as job:
        job.expect("ready")
        with attach(out, job, "-t", sources) as capture:
            job.resume()
            scripted.wait_for_probes(capture, [job.pid])
            loaded = loaded_programs(capture.pid)
    assert loaded & {"on_mmap_exit", "on_sys_enter", "on_sys_exit"} == programs
    assert mapped(capture.trace, "cuda-runtime") == [str(library)]


def test_a_launched_command_may_load_its_library_late(out, tmp_path):
    library = copy_libraries(tmp_path / "lib") / "libcudart.so.13"
    with Capture(out, "--", build.program("late_load.c"), library) as capture:
        capture.resume()
        scripted.wait_for_probes(capture, capture.pids("loaded"))
        capture.resume()
        assert sizes(capture.finish()) == copies(100)


def test_a_statically_linked_runtime_is_traced_from_its_first_call(out):
    trace = record(out, [sim.static_program("scripted.c"), "copies=50", "launches=2"])
    assert sizes(trace) == copies(50)
    kernels = [call["args"]["kernel"] for call in trace.calls("cudaLaunchKernel")]
    assert kernels == ["scale(float*, int)"] * 2


def test_probes_are_released_when_a_files_last_user_exits(out, tmp_path):
    """A live probe would keep the file system busy."""
    mount = tmp_path / "mount"
    mount.mkdir()
    script = (
        f'LD_LIBRARY_PATH={mount}/lib "$@"; echo ended; until umount {mount}; do sleep 0.1; done'
    )
    with sandbox.Namespace() as namespace:
        namespace.mount("-t", "tmpfs", "tmpfs", mount)
        copy_libraries(namespace.path(mount / "lib"))
        steps = [*namespace.enter, "sh", "-c", script, "sh", *command("prime=ready")]
        with Capture(out, "--", *steps) as capture:
            scripted.wait_for_probes(capture, capture.pids("ready"))
            capture.resume()
            capture.finish()
        assert not namespace.path(mount / "lib").exists()


def test_a_trace_without_cuda_says_why(out):
    trace = record(out, ["true"])
    coverage = trace.info["coverage"]
    cuda = {(c["source"], c["state"]) for c in coverage if c["source"].startswith("cuda")}
    assert {("cuda-runtime", "absent"), ("cuda-driver", "absent")} <= cuda
    assert "cuda" in trace.stderr.split("\n", 1)[1].lower()
