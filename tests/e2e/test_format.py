"""The trace file as others meet it: the golden sample, the specification, and bad files."""

import gzip
import json
import os
import re
import struct
import zlib

import pytest

from support import Trace, provision, reference_reader, run, sidelight, synthetic
from support.fuzzing import GOLDEN
from support.reference_reader import HEADER
from support.synthetic import MS, S, Script

READERS = [["info"], ["stats"], ["export", "-t", "jsonl"]]


@pytest.fixture(autouse=True, scope="module")
def zstd_command():
    provision.apt("zstd")


def lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def exported(path):
    return lines(sidelight("export", "-t", "jsonl", path).stdout)


def narrowed(value, model):
    """`value` without the fields that `model` lacks, since output may gain fields."""
    if isinstance(model, dict):
        return {key: narrowed(value.get(key), model[key]) for key in model}
    if isinstance(model, list) and len(value) == len(model):
        return [narrowed(*pair) for pair in zip(value, model)]
    return value


def test_the_golden_trace_reads_as_it_always_has():
    expected = lines(GOLDEN.with_suffix(".jsonl").read_text())
    assert narrowed(exported(GOLDEN), expected) == expected
    info = Trace(GOLDEN).info
    assert (info["complete"], info["events"], info["lost"]) == (True, len(expected), 7)
    assert [(c["state"], c["dur"]) for c in info["coverage"]] == [("live", 10 * S)]


def test_the_specification_is_enough_to_read_old_and_new_traces(out):
    for path in (GOLDEN, synthetic.job(out, ranks=3, steps=2, calls=700)):
        events = reference_reader.Capture(path).events
        events = [event for event in events if event["kind"] != "coverage"]
        assert len(events) >= 30 and narrowed(exported(path), events) == events


def test_zstd_accepts_a_trace_of_under_three_bytes_a_call(out):
    synthetic.job(out, ranks=2, steps=10, calls=10_000)
    run(["zstd", "-t", out])
    assert out.stat().st_size < 3 * 200_000


def with_length(content):
    length, prefix = len(content), b""
    while length >= 0x80:
        prefix += bytes([length & 0x7F | 0x80])
        length >>= 7
    return prefix + bytes([length]) + content


def as_a_later_release_might_write(trace):
    """Adds to everything that may grow, and turns one kind and one field type into unknown ones."""
    result = b""
    for header, content in reference_reader.blocks(trace):
        grown = b"\x63" + with_length(b"a new section") + b"\x02" + with_length(b"\x40\x01\x01x")
        for tag, section in reference_reader.sections(content):
            body = section.getvalue()
            if tag == 2 and body[0] != 0:
                body = section.read(2)
                while section.more():
                    record = section.bytes().read().replace(b"\x03\x07blocked", b"\x30\x07blocked")
                    body += with_length(record.replace(b"grid_x\x01", b"grid_x\x30") + b"new")
            grown += bytes([tag]) + with_length(body if tag == 2 else body + b"new")
        frame = run(["zstd", "-c"], input=grown, text=False).stdout
        sizes = {"rest": header.rest + 16, "packed_size": len(frame), "size": len(grown)}
        head = HEADER.pack(*header._replace(flags=header.flags | 0x100, **sizes)) + b"\xee" * 20
        result += head + struct.pack("<I", zlib.crc32(head)) + frame
    return result


def test_a_reader_skips_what_later_releases_may_add(out):
    out.write_bytes(as_a_later_release_might_write(GOLDEN.read_bytes()))
    expected = [event for event in exported(GOLDEN) if event["kind"] != "sched"]
    assert sum(event["args"].pop("grid_x", 0) for event in expected) > 0
    assert exported(out) == expected
    assert Trace(out).info["complete"]


@pytest.fixture(scope="module")
def minute(tmp_path_factory):
    script = Script().process(7)
    for second in range(60):
        script.call("cudaMemset", second * S, MS, bytes=second)
    return script.write(tmp_path_factory.mktemp("minute") / "t.sltrace").path.read_bytes()


@pytest.mark.parametrize("reader", READERS)
def test_cut_and_damaged_files_give_a_warning_and_status_0(out, minute, reader):
    middle = len(minute) // 2
    faults = {
        "incomplete": [minute[:1], minute[:100], minute[:middle], minute[:-1], minute + b"junk"],
        "damaged": [minute[:middle] + bytes(50) + minute[middle + 50 :], bytes(20) + minute[20:]],
    }
    for word, files in faults.items():
        for content in files:
            out.write_bytes(content)
            assert re.search(f"warning: .*test.sltrace is {word}", sidelight(*reader, out).stderr)
            assert not Trace(out).info["complete"]
    out.write_bytes(minute)
    assert sidelight(*reader, out).stderr == ""


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("a.sltrace", b"", "it is empty"),
        ("a.sltrace", b"Some text\n" * 100, "is not a Sidelight trace"),
        ("report", b"NVIDIA Tegra Profiler Report 3716.\n", "Nsight Systems report"),
        ("a.nsys-rep", b"anything", "nsys stats"),
        ("a.qdstrm", b"\x00\x01", "unfinished Nsight Systems capture"),
        ("a.sqlite", b"SQLite format 3\x00", "SQLite database"),
        ("a.sltrace", gzip.compress(b"x"), "unpack it first"),
    ],
)
def test_what_is_no_trace_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    for reader in [*READERS, ["diff", GOLDEN]]:
        done = sidelight(*reader, tmp_path / name, status=1)
        assert done.stdout == "" and cause in done.stderr and name in done.stderr


def test_paths_that_cannot_be_read_are_explained(tmp_path):
    assert "holds no *.sltrace" in sidelight("info", tmp_path, status=1).stderr
    assert "No such file" in sidelight("info", tmp_path / "absent", status=1).stderr
    os.mkfifo(tmp_path / "pipe")
    assert "Save it to a file" in sidelight("info", tmp_path / "pipe", status=1).stderr


def test_one_empty_file_does_not_hide_a_jobs_other_hosts(tmp_path, minute):
    (tmp_path / "a.sltrace").write_bytes(minute)
    (tmp_path / "b.sltrace").touch()
    done = sidelight("info", "--json", tmp_path)
    assert json.loads(done.stdout)["events"] == 60 and "b.sltrace is empty" in done.stderr


@pytest.mark.parametrize(
    "event, fields, said",
    [
        (("call", "nccl", "", "ncclSend"), {"pear": 1}, "no field 'pear'"),
        (("gap", "", "", "lost"), {"bytes": 1}, "'lost' has no field 'bytes'"),
        (("gap", "", "", "lost"), {"count": "7"}, "'count' of 'lost' takes a number"),
        (("gap", "", "", "lots"), {}, "no gap 'lots'"),
    ],
    ids=["of a call", "of a type", "value", "type"],
)
def test_a_written_trace_keeps_to_the_schema_unless_it_is_foreign(out, event, fields, said):
    with pytest.raises(AssertionError, match=said):
        Script().process(1).event(*event, 0, **fields).write(out)
    [written] = Script().process(1).event(*event, 0, **fields, foreign=True).write(out).events()
    assert (written["name"], written["args"]) == (event[3], fields)
