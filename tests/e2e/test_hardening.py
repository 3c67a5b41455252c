"""Sidelight runs as root among files that other users control."""

import contextlib
import os
import shutil
import signal
import struct
from pathlib import Path

import pytest

from support import Capture, Job, attach, build, fuzzing, record, sandbox, sidelight, wait_until
from support.fuzzing import GOLDEN
from support.scripted import command, copies, sizes

TERABYTE = 1 << 40
# Every way to name an output. The planted file is called out.sltrace, or else out.
WRITERS = {
    "record": "record -f -o out.sltrace true",
    "record --no-bpf": "record --no-bpf -f -o out.sltrace true",
    "profile": "profile -f true -o out -t none true",
    "snapshot": "snapshot --dir . -f -o out.sltrace",
    "stats": f"stats -o out {GOLDEN}",
    "report": f"report --html out {GOLDEN}",
    **{
        f"export {kind}": f"export -f -t {kind} -o out {GOLDEN}"
        for kind in ("jsonl", "csv", "perfetto", "sqlite", "folded")
    },
}


@contextlib.contextmanager
def unopened_fifo(path, waiting_to="write"):
    """Another user's FIFO. Any opening of its other end, however brief, fails the test."""
    os.mkfifo(path, 0o666)
    os.chown(path, sandbox.NOBODY, sandbox.NOBODY)
    script = f'exec 3{">" if waiting_to == "write" else "<"} "$0"'
    with Job(["sh", "-c", script, path]) as other_end:
        call = Path(f"/proc/{other_end.pid}/wchan")

        def is_waiting():
            return call.read_text() in ("wait_for_partner", "fifo_open")

        wait_until(is_waiting, "the FIFO's other end")
        yield
        assert other_end.running and is_waiting(), f"{path} was opened"


def planted(directory, writer):
    return directory / ("out" if str(GOLDEN) in WRITERS[writer] else "out.sltrace")


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("target", ["victim", "missing", "/dev/null"])
def test_no_output_follows_a_planted_symbolic_link(tmp_path, writer, target):
    (tmp_path / "victim").write_text("precious")
    link = planted(tmp_path, writer)
    link.symlink_to(target)
    os.lchown(link, sandbox.NOBODY, sandbox.NOBODY)
    assert "symbolic link" in sidelight(*WRITERS[writer].split(), cwd=tmp_path, status=1).stderr
    assert (tmp_path / "victim").read_text() == "precious"
    assert {*tmp_path.iterdir()} == {link, tmp_path / "victim"}


@pytest.mark.parametrize("writer", ["record --no-bpf", "export sqlite", "report"])
def test_no_output_writes_through_a_planted_hard_link(tmp_path, writer):
    (tmp_path / "victim").write_text("precious")
    os.link(tmp_path / "victim", planted(tmp_path, writer))
    sidelight(*WRITERS[writer].split(), cwd=tmp_path)
    assert (tmp_path / "victim").read_text() == "precious"
    assert planted(tmp_path, writer).stat().st_size > len("precious")


@pytest.mark.parametrize("writer", ["record", "export jsonl", "report"])
def test_no_output_goes_into_another_users_fifo(tmp_path, writer):
    with unopened_fifo(planted(tmp_path, writer), waiting_to="read"):
        assert "out" in sidelight(*WRITERS[writer].split(), cwd=tmp_path, status=1).stderr


def test_a_database_may_lie_in_a_linked_directory(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    sidelight("export", "-t", "sqlite", "-o", tmp_path / "link/out", GOLDEN)
    assert (tmp_path / "real/out").read_bytes().startswith(b"SQLite")


def test_a_fifo_where_a_library_is_looked_for_is_not_opened(out, tmp_path):
    with unopened_fifo(tmp_path / "libnccl.so.2"):
        trace = record(out, command("copies=10"), env={"LD_LIBRARY_PATH": tmp_path})
    assert sizes(trace) == copies(10)


def test_a_fifo_in_the_place_of_a_file_that_was_mapped_is_not_opened(out, tmp_path):
    """The tracer comes too late for /proc, so it falls back on the file's name."""
    library = Path(shutil.copy(fuzzing.small_library(), tmp_path / "libcuda.so.1"))
    script = 'read _; "$@" < /dev/null; echo gone; read _'
    mapper = [build.program("map_files.c"), library]
    with Capture(out, "--", "sh", "-c", script, "sh", *mapper) as capture:
        capture.signal(signal.SIGSTOP)
        sandbox.wait_for_state(capture.pid, "T")
        capture.resume()
        capture.expect("gone")
        library.unlink()
        with unopened_fifo(library):
            capture.signal(signal.SIGCONT)
            capture.resume()
            assert capture.finish().info["complete"]


def section_at(image, kind):
    (table,) = struct.unpack_from("<Q", image, 0x28)
    places = range(table, len(image), 64)
    return next(at for at in places if struct.unpack_from("<I", image, at + 4)[0] == kind)


@pytest.fixture
def oversized_libraries(tmp_path):
    """Sparse files of a terabyte, each with one count or size that claims much of it."""
    image = fuzzing.small_library().read_bytes()
    claims = {
        "sections": [("<H", 0x3C, 0), ("<Q", section_at(image, 0) + 32, 1 << 30)],
        "segments": [("<H", 0x38, 0xFFFF), ("<I", section_at(image, 0) + 44, 1 << 30)],
    }
    for name, kind in {"symbols": 11, "names": 3, "dynamic": 6, "notes": 7, "links": 4}.items():
        claims[name] = [("<Q", section_at(image, kind) + 32, TERABYTE // 2)]
    for name, changes in claims.items():
        changed = bytearray(image)
        for layout, at, value in changes:
            struct.pack_into(layout, changed, at, value)
        path = tmp_path / f"libpython-{name}.so"
        path.write_bytes(changed)
        os.truncate(path, TERABYTE)
    paths = list(tmp_path.glob("libpython-*.so"))
    yield paths
    # pytest keeps its directories, and a backup or a search would read these to their ends.
    for path in paths:
        path.unlink()


def test_mapped_devices_and_oversized_files_cost_little(out, tmp_path, oversized_libraries):
    device = tmp_path / "libcuda.so.1"
    device.symlink_to("/dev/zero")
    with Job([build.program("map_files.c"), device, *oversized_libraries]) as job:
        job.expect("mapped")
        limited = ["prlimit", "--cpu=30", f"--data={2 << 30}"]
        with attach(out, job, wrapper=limited) as capture:
            peak_kib = int(sandbox.status_of(capture.pid, "VmHWM")[0])
        assert "main" in sidelight("stacks", "--pid", job.pid).stdout
    assert capture.trace.info["complete"] and peak_kib < 1 << 20
