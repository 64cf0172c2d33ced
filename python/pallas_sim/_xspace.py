"""Simulated programs as the device planes of an XSpace, the format of XProf's profiles.

The names of lines and stats are those that XProf's converters look for. The planes are written in
protobuf's text format, which jaxlib encodes.
"""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

type _Stats = Mapping[str, int | float | str]

_WARNING = (
    "The device times are simulated by pallas-sim, and those of XLA's ops are a rougher estimate "
    "than those of kernels. Programs follow each other without gaps, whatever the host's times say."
)
_STEPS, _MODULES, _OPS, _ASYNC_OPS = "Steps", "XLA Modules", "XLA Ops", "Async XLA Ops"
_LINE_IDS = {_STEPS: 1, _MODULES: 2, _OPS: 3, _ASYNC_OPS: 4}


@dataclasses.dataclass(frozen=True)
class Instruction:
    """A kernel or one of XLA's ops, as a TPU's profile describes it."""

    # It is unique in its program, as in "fusion.3".
    name: str
    opcode: str
    category: str
    # JAX's stack of names, as in "jit(step)/attention/pallas_call".
    scope: str
    source: str
    flops: int = 0
    hbm_bytes: int = 0


@dataclasses.dataclass(frozen=True)
class Event:
    instruction: Instruction
    device: int
    begin: int
    cycles: int
    # It leaves the TensorCore free.
    is_async: bool


@dataclasses.dataclass(frozen=True)
class ProgramRun:
    name: str
    program_id: int
    events: Sequence[Event]


def text_of(runs: Sequence[ProgramRun], devices: int, clock_hz: float, stats: _Stats) -> str:
    """`stats` describe each device."""
    planes = [_Plane(device, clock_hz) for device in range(devices)]
    origin = min((event.begin for run in runs for event in run.events), default=0)
    for number, run in enumerate(runs):
        by_device: dict[int, list[Event]] = {}
        for event in run.events:
            by_device.setdefault(event.device, []).append(event)
        for device, events in by_device.items():
            planes[device].add_run(number, run, events, origin)
    return "".join([*(plane.text(stats) for plane in planes), f"warnings: {_quoted(_WARNING)}"])


class _Plane:
    def __init__(self, device: int, clock_hz: float) -> None:
        self._device = device
        self._picoseconds_per_cycle = 1e12 / clock_hz
        self._lines: dict[str, list[str]] = {name: [] for name in _LINE_IDS}
        self._stat_ids: dict[str, int] = {}
        # By whatever tells the kind of event from others: its id, and the rest of its metadata.
        self._kinds: dict[object, tuple[int, str]] = {}

    def add_run(self, number: int, run: ProgramRun, events: Sequence[Event], origin: int) -> None:
        begin = min(event.begin for event in events) - origin
        end = max(event.begin + event.cycles for event in events) - origin
        group = {"group_id": number}
        self._add(_STEPS, self._kind(number, str(number)), begin, end, group)
        module = f"{run.name}({run.program_id})"
        self._add(_MODULES, self._kind(module, module), begin, end, {"run_id": number, **group})
        for event in sorted(events, key=lambda event: event.begin):
            line, start = _ASYNC_OPS if event.is_async else _OPS, event.begin - origin
            kind = self._kind_of_instruction(run.program_id, event.instruction)
            self._add(line, kind, start, start + event.cycles, group)

    def _kind_of_instruction(self, program_id: int, instruction: Instruction) -> int:
        key = program_id, instruction
        if key in self._kinds:
            return self._kinds[key][0]
        text = f"%{instruction.name} = {instruction.opcode}()"
        if instruction.opcode == "custom-call":
            text += ', custom_call_target="tpu_custom_call"'
        stats: _Stats = {
            "program_id": program_id,
            "symbol_id": len(self._kinds) + 1,
            "hlo_category": instruction.category,
            "tf_op": f"{instruction.scope}:",
            "source": instruction.source,
            "flops": instruction.flops,
            "model_flops": instruction.flops,
            "bytes_accessed": instruction.hbm_bytes,
        }
        more = f"display_name: {_quoted(instruction.name)} {self._stats(stats)}"
        return self._kind(key, text, more)

    def _kind(self, key: object, name: str, more: str = "") -> int:
        return self._kinds.setdefault(key, (len(self._kinds) + 1, f"name: {_quoted(name)} {more}"))[
            0
        ]

    def _add(self, line: str, kind: int, begin: int, end: int, stats: _Stats) -> None:
        # Both ends are rounded, so that events which touch do not come to overlap.
        offset, stop = (round(cycle * self._picoseconds_per_cycle) for cycle in (begin, end))
        own = self._stats(
            {"device_offset_ps": offset, "device_duration_ps": stop - offset, **stats}
        )
        times = f"offset_ps: {offset} duration_ps: {stop - offset}"
        self._lines[line].append(f"events {{ metadata_id: {kind} {times} {own}}}")

    def _stats(self, stats: _Stats) -> str:
        return "".join(self._stat(name, value) for name, value in stats.items())

    def _stat(self, name: str, value: float | str) -> str:
        number = self._stat_ids.setdefault(name, len(self._stat_ids) + 1)
        if isinstance(value, str):
            field = f"str_value: {_quoted(value)}"
        else:
            field = f"{'int64' if isinstance(value, int) else 'double'}_value: {value}"
        return f"stats {{ metadata_id: {number} {field} }} "

    def text(self, stats: _Stats) -> str:
        parts = [f'id: {self._device} name: "/device:TPU:{self._device}"', self._stats(stats)]
        for name, events in self._lines.items():
            if events:
                parts += [f'lines {{ id: {_LINE_IDS[name]} name: "{name}"', *events, "}"]
        parts += _map("event_metadata", self._kinds.values())
        parts += _map(
            "stat_metadata", ((n, f'name: "{name}"') for name, n in self._stat_ids.items())
        )
        return "planes {\n" + "\n".join(parts) + "\n}\n"


def _map(field: str, entries: Iterable[tuple[int, str]]) -> Iterator[str]:
    return (f"{field} {{ key: {key} value {{ id: {key} {rest} }} }}" for key, rest in entries)


def _quoted(text: str) -> str:
    escaped = re.sub(
        rb"[^\w ./:()%=,-]", lambda m: b"\\%03o" % m[0][0], text.encode(errors="replace")
    )
    return f'"{escaped.decode()}"'
