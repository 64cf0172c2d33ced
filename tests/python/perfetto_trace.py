"""Reads a trace with Perfetto's own protos, and asserts the rules of its trace processor.

The rules are those of track_event_tokenizer.cc, track_event_event_importer.h and flow_tracker.cc
in Perfetto's src/trace_processor. Where it would count an error or drop an event, this fails.
"""

import collections
import dataclasses

from google.protobuf.unknown_fields import UnknownFieldSet
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TracePacket, TrackEvent

SPANS = {"kernel", "step", "scope"}


@dataclasses.dataclass
class Slice:
    """An instant is a slice of no length. Times are in nanoseconds."""

    device: int
    track: str
    category: str
    name: str
    file: str
    line: int
    args: dict
    begin: int
    end: int | None
    parents: tuple[str, ...] = ()


class Timeline:
    def __init__(self, path):
        self.slices = []
        # Each arrow is a pair of slices.
        self.flows = []
        # This maps a device and a track to its samples, each a (time, value).
        self.counters = collections.defaultdict(list)
        self.processes = {}
        self._tracks = {}
        self._interned = {}
        self._open = collections.defaultdict(list)
        self._flow_starts = {}

        packets = Trace.FromString(path.read_bytes()).packet
        events = [event for packet in packets if (event := self._tokenize(packet))]
        # Events of one time stay in the order of the file.
        for event in sorted(events, key=lambda event: event[0]):
            self._parse(*event)
        assert not any(self._open.values()), "a slice never ends"
        assert not self._flow_starts, "a flow never ends"

    def find(self, **fields):
        return [s for s in self.slices if all(getattr(s, k) == v for k, v in fields.items())]

    def _tokenize(self, packet):
        _assert_known_fields(packet)
        sequence = packet.trusted_packet_sequence_id
        assert sequence > 1
        if packet.sequence_flags & TracePacket.SEQ_INCREMENTAL_STATE_CLEARED:
            self._interned[sequence] = collections.defaultdict(dict)
        tables = self._interned[sequence]
        for field, entries in packet.interned_data.ListFields():
            for entry in entries:
                assert entry.iid != 0 and entry.iid not in tables[field.name]
                tables[field.name][entry.iid] = entry
        if packet.HasField("track_descriptor"):
            self._declare(packet.track_descriptor)
        if not packet.HasField("track_event"):
            return None
        assert packet.HasField("timestamp")
        event = packet.track_event
        track = self._tracks[event.track_uuid]
        assert track.HasField("counter") == (event.type == TrackEvent.TYPE_COUNTER)
        begins = event.type in (TrackEvent.TYPE_SLICE_BEGIN, TrackEvent.TYPE_INSTANT)
        return packet.timestamp, event, self._slice(packet, tables) if begins else None

    def _declare(self, track):
        assert track.uuid != 0 and track.uuid not in self._tracks
        self._tracks[track.uuid] = track
        if track.HasField("process"):
            assert track.process.pid > 0
            self.processes[track.process.pid - 1] = track.process.process_name
        else:
            assert self._tracks[track.parent_uuid].HasField("process")

    def _place(self, event):
        track = self._tracks[event.track_uuid]
        return self._tracks[track.parent_uuid].process.pid - 1, track.name

    def _slice(self, packet, tables):
        assert packet.sequence_flags & TracePacket.SEQ_NEEDS_INCREMENTAL_STATE
        event = packet.track_event
        [category] = [tables["event_categories"][iid].name for iid in event.category_iids]
        name = event.name or tables["event_names"][event.name_iid].name
        file, line = "", 0
        if event.source_location_iid:
            location = tables["source_locations"][event.source_location_iid]
            file, line = location.file_name, location.line_number
        args = {}
        for arg in event.debug_annotations:
            value = arg.int_value
            if arg.HasField("string_value"):
                value = arg.string_value
            elif arg.HasField("string_value_iid"):
                value = tables["debug_annotation_string_values"][arg.string_value_iid].str.decode()
            args[tables["debug_annotation_names"][arg.name_iid].name] = value
        return Slice(*self._place(event), category, name, file, line, args, packet.timestamp, None)

    def _parse(self, time, event, new):
        stack = self._open[event.track_uuid]
        if event.type == TrackEvent.TYPE_COUNTER:
            value = getattr(event, event.WhichOneof("counter_value_field"))
            self.counters[self._place(event)].append((time, value))
            return
        if event.type == TrackEvent.TYPE_SLICE_END:
            stack.pop().end = time
            return
        assert all(outer.category in SPANS for outer in stack), f"{new} overlaps {stack[-1]}"
        new.parents = tuple(outer.name for outer in stack)
        self.slices.append(new)
        if event.type == TrackEvent.TYPE_INSTANT:
            new.end = time
        else:
            stack.append(new)
        for flow in event.flow_ids:
            assert self._flow_starts.setdefault(flow, new) is new
        self.flows += [(self._flow_starts.pop(flow), new) for flow in event.terminating_flow_ids]


def _assert_known_fields(message):
    assert not len(UnknownFieldSet(message)), message
    for field, value in message.ListFields():
        if field.message_type:
            for part in value if field.is_repeated else [value]:
                _assert_known_fields(part)
