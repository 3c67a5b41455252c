"""A second reader, of whole traces only, which follows docs/format.md and nothing else."""

import collections
import io
import struct
import zlib

from .process import run

HEADER = struct.Struct("<II4sHHQqqqIIIIII")
Header = collections.namedtuple(
    "Header",
    "magic rest signature version flags capture chunk_time earliest time "
    "chunk_id chunk_number number packed_size size previous_blocks",
)
KINDS = ["call", "syscall", "range", "sched", "process", "counter", "sample", "gap", "coverage"]
FLAGS = ["open", "end_unknown", "nested", "start_unknown"]
SIGNED, UNSIGNED, HANDLE, BOOLEAN, ENUM, TEXT = range(6)


def unzigzag(value):
    return (value >> 1) ^ -(value & 1)


class Bytes(io.BytesIO):
    def more(self):
        return self.tell() < len(self.getbuffer())

    def uint(self):
        (byte,) = self.read(1)
        return byte if byte < 0x80 else (byte & 0x7F) | self.uint() << 7

    def sint(self):
        return unzigzag(self.uint())

    def bytes(self):
        return Bytes(self.read(self.uint()))

    def string(self):
        return self.bytes().read().decode(errors="backslashreplace")

    def attributes(self):
        return {self.string(): self.string() for _ in range(self.uint())}


class Column:
    def __init__(self, directory, data):
        self.head, self.tail = (Bytes(data.read(directory.uint())) for _ in range(2))

    def take(self):
        (byte,) = self.head.read(1)
        return byte if byte < 0x80 else (byte & 0x7F) | self.tail.uint() << 7


def blocks(data):
    """Yields each Header with its decompressed content."""
    while data:
        header = Header(*HEADER.unpack_from(data))
        size = header.rest + 8
        assert (header.magic, header.signature, header.version) == (0x184D2A53, b"SLTR", 1)
        assert data[size - 4 : size] == struct.pack("<I", zlib.crc32(data[: size - 4]))
        frame, data = data[size : size + header.packed_size], data[size + header.packed_size :]
        yield header, run(["zstd", "-d"], input=frame, text=False).stdout


def sections(content):
    """Yields each tag with its Bytes."""
    content = Bytes(content)
    while content.more():
        yield content.uint(), content.bytes()


class Capture:
    """The `events` of a file that holds one capture, shaped as `export -t jsonl` shapes them."""

    def __init__(self, path):
        self._identities, self._finished, self._open = {}, [], []
        for header, content in blocks(path.read_bytes()):
            if header.number == 0:
                self._tables = [{0: None} for _ in range(8)]
            for tag, section in sections(content):
                if tag == 1:
                    self.host, self.boot_id = section.string(), section.string()
                    self.wall_start, self.clock_uncertainty = section.uint(), section.sint()
                    self.attributes = section.attributes()
                elif tag == 2:
                    self._define(section)
                elif tag == 3:
                    self._finished += self._events(section)
                elif tag == 4:
                    self._open = list(self._checkpoint(section, header.time))
        self.events = [self._shaped(*event) for event in self._finished + self._open]

    def _define(self, section):
        table, number = section.uint(), section.uint()
        while section.more():
            self._tables[table][number] = self._record(table, section.bytes())
            number += 1

    def _revised(self, key, revision, **members):
        known = self._identities.setdefault(key, {"revision": -1, "key": key})
        if revision > known["revision"]:
            known.update(members, revision=revision)
        return known

    def _record(self, table, r):
        texts, enums, _, processes, _, frames, _, _ = self._tables
        if table == 0:
            return r.read().decode(errors="backslashreplace")
        if table == 1:
            return {r.sint(): r.string() for _ in range(r.uint())}
        if table == 2:
            about = {"kind": KINDS[r.uint()], "name": r.string()}
            about |= {"source": r.string(), "category": r.string()}
            return about, [(r.string(), r.uint(), enums[r.uint()]) for _ in range(r.uint())]
        if table == 3:
            index, revision, pid = r.uint(), r.uint(), r.sint()
            _parent, _started, _execs, rank = r.sint(), r.uint(), r.uint(), r.sint()
            return self._revised(index, revision, pid=pid, rank=None if rank < 0 else rank)
        if table == 4:
            process, index, revision = processes[r.uint()], r.uint(), r.uint()
            key = (process["key"], index)
            return self._revised(key, revision, process=process, tid=r.sint(), comm=r.string())
        if table == 5:
            python, function, file = bool(r.uint() & 1), texts[r.uint()], texts[r.uint()]
            _offset, line = r.uint(), r.uint()
            return {"function": function, "file": file, "line": line or None, "python": python}
        if table == 6:
            _truncated = r.uint()
            return [frames[r.uint()] for _ in range(r.uint())]
        return r.read()

    def _events(self, section):
        texts, _, types, _, threads, _, stacks, _ = self._tables
        directory = section.bytes()
        order = Column(directory, section)
        groups = [
            (types[directory.uint()], [Column(directory, section) for _ in range(directory.uint())])
            for _ in range(directory.uint())
        ]
        lanes = [[directory.uint() for _ in range(6)] for _ in range(directory.uint())]
        tracks = collections.defaultdict(lambda: (0, 0))
        previous = collections.Counter()
        while order.head.more():
            lane, encloses = divmod(order.take(), 2)
            group, thread, track, flags, absent, has_stack = lanes[lane]
            described, (leads, spans, stack, *columns) = groups[group]
            start, end = tracks[track]
            start = start - leads.take() if encloses else end + unzigzag(leads.take())
            end = (end if encloses else start) + spans.take()
            tracks[track] = start, end
            values = {}
            for i, (_, field_type, _) in enumerate(described[1]):
                if absent >> i & 1:
                    continue
                if field_type == TEXT:
                    values[i] = texts[columns[i].take()]
                else:
                    values[i] = previous[lane, i] = previous[lane, i] + unzigzag(columns[i].take())
            frames = stacks[stack.take()] if has_stack else None
            yield described, threads[thread], flags, frames, start, end, values

    def _checkpoint(self, section, end):
        texts, _, types, _, threads, _, stacks, opens = self._tables
        _omitted, number = section.uint(), 0
        for _ in range(section.uint()):
            number += section.sint()
            end += section.sint()
            r = Bytes(opens[number])
            described, thread, flags, absent = (
                types[r.uint()],
                threads[r.uint()],
                r.uint(),
                r.uint(),
            )
            frames, start = stacks[r.uint()], r.sint()
            values = {
                i: texts[r.uint()] if field_type == TEXT else r.sint()
                for i, (_, field_type, _) in enumerate(described[1])
                if not absent >> i & 1
            }
            yield described, thread, flags, frames, start, end, values

    def _shaped(self, described, thread, flags, frames, start, end, values):
        about, fields = described
        event = {**about, "ts": start, "dur": end - start, "host": self.host, "args": {}}
        event |= {flag: True for bit, flag in enumerate(FLAGS) if flags >> bit & 1}
        if thread:
            process = thread["process"]
            event |= {"pid": process["pid"], "rank": process["rank"], "tid": thread["tid"]}
            event["thread"] = thread["comm"]
        if frames is not None:
            event["stack"] = frames
        for i, value in values.items():
            name, field_type, names = fields[i]
            if name in ("ret", "name"):
                event[name] = value if field_type == TEXT else _shown(value, SIGNED, None)
            else:
                event["args"][name] = _shown(value, field_type, names)
        return event


def _shown(value, field_type, names):
    if field_type == TEXT:
        return value
    unsigned = value % 2**64
    signed = unsigned - (unsigned >> 63 << 64)
    shown = {UNSIGNED: unsigned, HANDLE: hex(unsigned), BOOLEAN: bool(unsigned)}
    return shown.get(field_type, (names or {}).get(signed, signed))
