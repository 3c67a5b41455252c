"""Reads exports with the tools that they are meant for."""

import collections
import functools
import sqlite3
import sys
from dataclasses import dataclass, field

from . import provision
from .tracer import sidelight


def _readers():
    return provision.pypi("export-readers", "perfetto==0.59.1", "protobuf==7.37.1", "duckdb==2.0.1")


def nvtx_headers():
    return provision.pypi("nvtx-headers", "nvidia-nvtx-cu12==12.9.79") / "nvidia/nvtx/include"


def prefetch():
    nvtx_headers()
    _readers()


@functools.cache
def _use_readers():
    sys.path.insert(0, str(_readers()))


def duckdb(query):
    _use_readers()
    import duckdb

    return duckdb.connect().sql(query).fetchall()


def export(kind, output, *arguments, **options):
    return sidelight("export", "-t", kind, "-o", output, *arguments, **options)


def database(*arguments):
    """Exports to SQLite, beside the last argument, and connects."""
    output = arguments[-1].with_suffix(".sqlite")
    export("sqlite", output, *arguments)
    return sqlite3.connect(output)


@dataclass
class Slice:
    track: int
    name: str
    ts: int
    args: dict
    stack: list  # outermost first
    flows: list
    dur: int = 0
    depth: int = 0


@dataclass
class Timeline:
    """A Perfetto trace, parsed by its published definitions and assembled as its viewer does."""

    tracks: dict = field(default_factory=dict)
    slices: list = field(default_factory=list)
    counters: dict = field(default_factory=lambda: collections.defaultdict(list))
    resets: int = 0

    def path(self, uuid):
        """The names of a track's ancestors, and its own."""
        track = self.tracks[uuid]
        name = track.name or track.thread.thread_name or track.process.process_name
        return (*(self.path(track.parent_uuid) if track.parent_uuid else ()), name)

    def named(self, name):
        return [each for each in self.slices if each.name == name]

    @property
    def processes(self):
        return [track for track in self.tracks.values() if track.HasField("process")]


def _begin(event, ts, interned):
    def value(annotation):
        which = annotation.WhichOneof("value")
        if which == "string_value_iid":
            return interned[
                "debug_annotation_string_values", annotation.string_value_iid
            ].str.decode()
        return (
            hex(annotation.pointer_value)
            if which == "pointer_value"
            else getattr(annotation, which)
        )

    def function(frame_id):
        frame = interned["frames", frame_id]
        assert interned["mapping_paths", interned["mappings", frame.mapping_id].path_string_ids[0]]
        return interned["function_names", frame.function_name_id].str.decode()

    assert all(interned["event_categories", iid].name for iid in event.category_iids)
    names = (interned["debug_annotation_names", a.name_iid].name for a in event.debug_annotations)
    args = dict(zip(names, map(value, event.debug_annotations)))
    frames = interned["callstacks", event.callstack_iid].frame_ids if event.callstack_iid else []
    name = interned["event_names", event.name_iid].name
    return Slice(event.track_uuid, name, ts, args, [*map(function, frames)], [*event.flow_ids])


def _pair(marks):
    """Sorts by time, keeping the file's order among equals; an end closes the innermost slice."""
    stacks = collections.defaultdict(list)
    for ts, track, begun in sorted(marks, key=lambda mark: mark[0]):
        if begun:
            begun.depth = len(stacks[track])
            stacks[track].append(begun)
        else:
            ended = stacks[track].pop()
            ended.dur = ts - ended.ts
    assert not any(stacks.values()), "slices that never end"


def read_timeline(path):
    _use_readers()
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

    trace = Trace.FromString(path.read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size, "fields that Perfetto does not define"
    result, interned, marks = Timeline(), None, []
    for packet in trace.packet:
        assert packet.trusted_packet_sequence_id == 1
        if packet.sequence_flags & packet.SEQ_INCREMENTAL_STATE_CLEARED:
            interned = {}
            result.resets += 1
        for table, entries in packet.interned_data.ListFields():
            interned.update({(table.name, entry.iid): entry for entry in entries})
        if packet.HasField("track_descriptor"):
            track = packet.track_descriptor
            assert track.uuid not in result.tracks
            assert not track.parent_uuid or track.parent_uuid in result.tracks
            result.tracks[track.uuid] = track
        if not packet.HasField("track_event"):
            continue
        event, ts = packet.track_event, packet.timestamp
        is_counter = event.type == event.TYPE_COUNTER
        assert result.tracks[event.track_uuid].HasField("counter") == is_counter
        if is_counter:
            value = getattr(event, event.WhichOneof("counter_value_field"))
            result.counters[result.path(event.track_uuid)].append((ts, value))
        elif event.type == event.TYPE_SLICE_END:
            marks.append((ts, event.track_uuid, None))
        else:
            result.slices.append(_begin(event, ts, interned))
            if event.type == event.TYPE_SLICE_BEGIN:
                marks.append((ts, event.track_uuid, result.slices[-1]))
    _pair(marks)
    return result


def timeline(*arguments):
    """Exports to Perfetto, beside the last argument, and reads the result."""
    output = arguments[-1].with_suffix(".pftrace")
    export("perfetto", output, *arguments)
    return read_timeline(output)
