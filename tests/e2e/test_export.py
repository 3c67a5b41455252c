"""The text formats, hostile names in every format, and the output file's safety."""

import contextlib
import csv
import io
import json
import os
import pty
import re
import resource
import signal
import subprocess

import pytest

from support import SIDELIGHT, Job, Trace, provision, run, sidelight, wait_until
from support.exports import database, duckdb, export, timeline
from support.synthetic import OPEN, Enum, Hex, Script

STACK = [("cudaMalloc", "/lib/libcudart.so", 0), ("", "/lib/libc10.so", 0), ("step", "/a/t.py", 88)]
FORMATS = ["jsonl", "csv", "perfetto", "sqlite", "folded"]


@pytest.fixture
def small(out):
    script = Script().process(41, rank=0)
    copy = {"ret": Enum(0, "cudaSuccess"), "dst": Hex(2**64 - 1), "bytes": 4096, "stream": None}
    script.event("call", "cuda-runtime", "copy", "cudaMemcpyAsync", 1200, 3100, **copy)
    script.event("call", "cuda-runtime", "alloc", "cudaMalloc", 5000, 2_000_000, stack=STACK)
    script.event("coverage", "", "", "coverage", 0, 3_000_000, pid=0, state="live")
    script.event("gap", "", "", "lost", 0, 3_000_000, pid=0, source="sched", count=7)
    script.process(42).event("range", "", "", "range", 9, 4_000_000, flags=OPEN, name="x")
    return script.write(out).path


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """More events than a browser holds, and seconds of work to export."""
    script = Script()
    script.process(1).event("call", "cuda-driver", "", "cuInit", 0, 5, repeat=(5_000_001, 10))
    return script.write(tmp_path_factory.mktemp("long") / "long.sltrace").path


def test_jsonl_has_the_documented_shape(small):
    done = sidelight("export", "-t", "jsonl", small)
    assert done.stdout.startswith('{"kind": "call", "ts": 1200, "dur": 3100, "host": "n1", ')
    copy, malloc, lost, hung = map(json.loads, done.stdout.splitlines())
    assert copy == {
        "kind": "call",
        "ts": 1200,
        "dur": 3100,
        "host": "n1",
        "rank": 0,
        "pid": 41,
        "tid": 41,
        "thread": "python",
        "name": "cudaMemcpyAsync",
        "source": "cuda-runtime",
        "category": "copy",
        "ret": 0,
        "result": "cudaSuccess",
        "args": {"dst": "0xffffffffffffffff", "bytes": 4096},
    }
    assert malloc["stack"][1:] == [
        {
            "function": "",
            "file": "/lib/libc10.so",
            "line": None,
            "offset": "0x1f00",
            "python": False,
        },
        {"function": "step", "file": "/a/t.py", "line": 88, "offset": None, "python": True},
    ]
    assert (lost["kind"], lost["pid"], lost["args"]["count"]) == ("gap", None, 7)
    assert (hung["name"], hung["rank"], hung["open"], hung["args"]) == ("x", None, True, {})
    assert "lost" in done.stderr


def test_csv_has_the_same_events(small):
    rows = [*csv.DictReader(io.StringIO(sidelight("export", "-t", "csv", small).stdout))]
    events = map(json.loads, sidelight("export", "-t", "jsonl", small).stdout.splitlines())
    for row, event in zip(rows, events, strict=True):
        for key in ("kind", "ts", "dur", "host", "rank", "pid", "tid", "name", "ret", "result"):
            assert row[key] == ("" if event.get(key) is None else str(event[key]))
        assert json.loads(row["open"]) == event.get("open", False)
        assert json.loads(row["args"]) == event["args"]
        assert json.loads(row["stack"] or "null") == event.get("stack")


@pytest.mark.parametrize("name", ["e.jsonl", "e.jsonl.zst", "e.csv", "e.csv.zst"])
def test_duckdb_sees_what_first_appears_late(out, name):
    script = Script().process(41)
    script.event("call", "", "", "cuMemcpy", 0, 5, repeat=(30_000, 10), bytes=3, op=7)
    late = {"bytes": 1, "op": "sum", "kernel": 'k<"a", b>'}
    script.process(42, rank=1)
    script.event("call", "", "", "hung", 0, 10**6, stack=STACK, flags=OPEN, **late)
    output = out.with_name(name)
    export(name.split(".")[1], output, script.write(out).path)

    assert (output.read_bytes()[:4] == b"\x28\xb5\x2f\xfd") == name.endswith(".zst")
    size, kernel = ("bytes", "args->>'kernel'") if "csv" in name else ("args.bytes", "args.kernel")
    assert len(duckdb(f"FROM '{output}'")) == 30_001
    assert duckdb(f"SELECT sum({size}) FROM '{output}'") == [(90_001,)]
    query = f"SELECT name, rank::INT, {kernel}, stack IS NULL FROM '{output}' WHERE open"
    assert duckdb(query) == [("hung", 1, late["kernel"], False)]


def test_zstd_goes_to_a_pipe_too(small):
    provision.apt("zstd")
    packed = sidelight("export", "-t", "jsonl", "-z", small, text=False).stdout
    plain = sidelight("export", "-t", "jsonl", small, text=False).stdout
    assert run(["zstd", "-d"], input=packed, text=False).stdout == plain


def test_folded_keeps_samples_apart_from_calls(out):
    script = Script().process(41)
    period = {"period_ns": 10**6}
    script.event("sample", "", "", "cpu", 0, repeat=(3, 1), stack=STACK[1:], **period)
    script.event("call", "", "", "cuFree", 10, 4000, repeat=(2, 5000), stack=STACK[2:])
    script.event("call", "", "", "cuInit", 20_000, 4000)
    assert sidelight("export", "-t", "folded", script.write(out).path).stdout.splitlines() == [
        "cpu;python;step (t.py:88);libc10.so+0x1f00 3000",
        "call;python;step (t.py:88);cuFree 8",
    ]
    empty = sidelight("export", "-t", "folded", "--filter-time", "20000/", out)
    assert not empty.stdout
    assert "--sample=cpu" in empty.stderr


def test_filters_and_hosts_apply_to_every_format(tmp_path):
    directory = tmp_path / "job"
    directory.mkdir()
    for rank in range(2):
        script = Script(f"n{rank}", start=1000 * rank).process(41, rank=rank)
        script.event("call", "cuda-driver", "", f"cuCall{rank}", 0, 5, repeat=(4, 100))
        script.write(directory / f"{rank}.sltrace")
    chosen = ["--rank", "1", "--filter-time", "1050/1250", directory]
    lines = sidelight("export", "-t", "jsonl", *chosen).stdout.splitlines()
    assert [(e["host"], e["ts"]) for e in map(json.loads, lines)] == [("n1", 1100), ("n1", 1200)]
    assert len(sidelight("export", "-t", "csv", *chosen).stdout.splitlines()) == 3
    starts = database(*chosen).execute("SELECT start FROM CUPTI_ACTIVITY_KIND_RUNTIME")
    assert starts.fetchall() == [(1100,), (1200,)]
    shown = timeline(*chosen)
    assert [each.ts for each in shown.slices] == [1100, 1200]
    assert [track.process.process_name for track in shown.processes] == ["rank 1: python"]


# As the job spelled it; then with invalid bytes named; then with controls named too.
HOSTILE = [
    (b"a\"b'c,d;e\\", "a\"b'c,d;e\\", "a\"b'c,d;e\\"),
    (b"=cmd|' /C x'!A0", "=cmd|' /C x'!A0", "=cmd|' /C x'!A0"),
    (b" @SUM(1)", " @SUM(1)", " @SUM(1)"),
    (b"x\n\r\x1b[2J\x7f", "x\n\r\x1b[2J\x7f", r"x\x0a\x0d\x1b[2J\x7f"),
    (b"\xff\xed\xa0\x80\xe2\x82", r"\xff\xed\xa0\x80\xe2\x82", r"\xff\xed\xa0\x80\xe2\x82"),
    ("é\u009b🙂".encode(), "é\u009b🙂", r"é\xc2\x9b🙂"),
    (b"'); DROP TABLE StringIds;--", *["'); DROP TABLE StringIds;--"] * 2),
]


@pytest.mark.parametrize(("raw", "valid", "printable"), HOSTILE, ids=range(len(HOSTILE)))
def test_text_stays_text(out, raw, valid, printable):
    script = Script(host=raw).process(41, comm=raw)
    stack = [("f", raw, 1), (raw, raw, 1)]
    script.event("range", "nvtx", "user", "range", 1, 1, stack=stack, name=raw)
    script.event("call", "cuda-driver", "launch", "cuLaunchKernel", 3, 1, kernel=raw)
    script.event("syscall", "syscall", "io", "read", 5, 1, path=raw)
    script.write(out)
    printed = {
        kind: sidelight("export", "-t", kind, out, text=False).stdout.decode()
        for kind in ("jsonl", "csv", "folded")
    }
    assert not re.search("[\0-\t\v-\x1f\x7f-\x9f]", "".join(printed.values()))

    named, launch, read = Trace(out).events()
    found = [named["name"], named["host"], named["thread"], named["stack"][1]["function"]]
    assert {*found, launch["args"]["kernel"], read["args"]["path"]} == {valid}

    rows = [*csv.DictReader(io.StringIO(printed["csv"]))]
    assert rows[0]["name"] == ("'" if printable.lstrip()[0] in "=@" else "") + printable
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for r in rows for cell in r.values())
    assert json.loads(rows[1]["args"]) == {"kernel": valid}

    assert printed["folded"].split(";")[1] == printable.replace(";", ":")
    assert (printed["folded"].count(";"), printed["folded"].count("\n")) == (4, 1)

    names = database(out).execute(
        """SELECT text FROM NVTX_EVENTS UNION ALL SELECT name FROM PROCESSES
        UNION ALL SELECT value FROM ThreadNames JOIN StringIds ON id = nameId
        UNION ALL SELECT value FROM CUDA_ARGUMENTS JOIN StringIds ON id = kernelId
        UNION ALL SELECT value FROM SYSCALL_ARGUMENTS JOIN StringIds ON id = pathId"""
    )
    assert names.fetchall() == [(valid,)] * 5

    shown = timeline(out)
    named, launch, read = shown.slices
    assert {named.name, *shown.path(named.track), launch.args["kernel"], read.args["path"]} == {
        valid
    }


def test_nothing_is_lost_when_names_outgrow_their_memory(out):
    script = Script().process(41)
    names = [f"{i:04000}" for i in range(3300)]
    for i, name in enumerate([*names, names[0]]):
        args = {"kernel": name * 4, "ret": Enum(0, "ok"), "stack": [(name, "", 0)] * 4}
        script.call("cudaLaunchKernel", 2000 * i, 1000, **args)
    script.write(out)

    shown = timeline(out)
    assert shown.resets > 1
    found = [(each.args["kernel"], each.args["ret"], *each.stack) for each in shown.slices]
    assert found == [(name * 4, "ok", *[name] * 4) for name in [*names, names[0]]]

    db = database(out)
    kernels = db.execute("SELECT value FROM CUDA_ARGUMENTS JOIN StringIds ON id = kernelId")
    assert [name for (name,) in kernels] == [name * 4 for name in [*names, names[0]]]
    distinct = """SELECT count(DISTINCT nameId), count(DISTINCT kernelId)
        FROM CUPTI_ACTIVITY_KIND_RUNTIME JOIN CUDA_ARGUMENTS USING (correlationId)"""
    assert db.execute(distinct).fetchone() == (1, len(names) + 1)

    lines = sidelight("export", "-t", "folded", out).stdout.splitlines()
    stacks = [";".join([name] * 4) for name in [*names, names[0]]]
    assert lines == [f"call;python;{stack};cudaLaunchKernel 1" for stack in stacks]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_cut_trace_is_exported_with_a_warning(out, kind):
    script = Script()
    script.process(1).event("call", "cuda-driver", "", "cuInit", 0, 5, stack=STACK)
    done = export(kind, out.with_name("output"), script.write(out, finish=False).path)
    assert "warning" in done.stderr
    assert b"cuInit" in out.with_name("output").read_bytes()


@pytest.mark.parametrize("kind", FORMATS)
def test_a_failed_write_keeps_the_old_output(small, kind):
    output = small.with_name("output")
    output.write_text("old")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))

    done = export(kind, output, small, status=1, preexec_fn=limit_file_size)
    assert f"cannot write to {output}" in done.stderr
    assert output.read_text() == "old"
    assert {*small.parent.iterdir()} == {small, output}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("kind", ["csv", "sqlite"])
def test_an_interrupted_export_leaves_nothing_under_its_name(long, tmp_path, kind, number):
    def heed_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [SIDELIGHT, "export", "-t", kind, "-o", tmp_path / "output", long]
    with Job(command, preexec_fn=heed_interrupts) as job:
        wait_until(lambda: any(p.stat().st_size for p in tmp_path.iterdir()), "the first write")
        job.signal(number)
        job.wait(-number)
    left = [path.name[:8] for path in tmp_path.iterdir()]
    assert left == ([".output."] if number == signal.SIGKILL else [])


def test_a_long_export_shows_progress(long):
    terminal, other_end = pty.openpty()
    command = [SIDELIGHT, "export", "-t", "csv", long]
    # Nobody reads the pipe until the delay before the first progress line has passed.
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=other_end) as process:
        os.set_blocking(terminal, False)
        shown = bytearray()

        def has_progress():
            process.stdout.read(1 << 20)
            with contextlib.suppress(BlockingIOError):
                shown.extend(os.read(terminal, 4096))
            return re.search(rb"exporting: \d+%", shown)

        try:
            wait_until(has_progress, lambda: f"progress in {shown}")
        finally:
            process.kill()
            os.close(terminal)
            os.close(other_end)


def test_too_much_for_a_browser_names_a_filter_that_fits(long):
    warning = export("perfetto", "/dev/null", long).stderr
    assert "browser" in warning
    window = re.search(r"--filter-time (\S+),", warning)[1]
    assert not export("perfetto", "/dev/null", "--filter-time", window, long).stderr


def test_outputs_that_would_destroy_something_are_refused(small):
    before = small.read_bytes()
    renamed, other, link = (small.with_name(name) for name in ("renamed", "other", "link"))
    os.link(small, renamed)
    other.write_text("other")
    link.symlink_to(other)
    reasons = {
        small: "name of a trace",
        renamed: "being read",
        link: "link",
        small.parent: "directory",
    }
    for output, reason in reasons.items():
        assert reason in export("csv", output, small, status=1).stderr
    assert "No such file" in export("csv", small.parent / "no/where", small, status=1).stderr
    assert (small.read_bytes(), other.read_text()) == (before, "other")


def test_a_default_name_is_replaced_only_by_force(small):
    output = small.with_suffix(".sqlite")
    assert str(output) in sidelight("export", "-t", "sqlite", small).stderr
    assert output.stat().st_mode & 0o777 == 0o600
    output.write_text("old")
    assert "exists" in sidelight("export", "-t", "sqlite", small, status=1).stderr
    assert output.read_text() == "old"
    sidelight("export", "--type", "sqlite", "--force-overwrite", "true", small)
    assert output.read_bytes().startswith(b"SQLite")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "choose a format"),
        (["-t", "json"], "Did you mean jsonl?"),
        (["-t", "sqlite", "-o", "-"], "cannot be written to a stream"),
        (["-t", "perfetto", "-z"], "compressed"),
        (["-t", "csv", "--force-overwrite=maybe"], "true or false"),
    ],
)
def test_wrong_usage_is_explained(small, arguments, message):
    assert message in sidelight("export", *arguments, small, status=2).stderr
    assert [*small.parent.iterdir()] == [small]
