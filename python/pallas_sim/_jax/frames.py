"""Notes the author's running functions and their variables, at each op that a kernel traces.

An equation keeps its traceback however often JAX traces it again, so that is the key to its lines.
marks.py puts the notes into the IR. The jaxprs stay as they would be without the debugger.
"""

import dataclasses
import enum
import functools
import os
import sys
import threading
import types
from collections.abc import Callable
from typing import Any

import jax
from jax._src import core, source_info_util

from pallas_sim._jax import contents

_PALLAS_FOLDER = os.path.join(os.path.dirname(jax.__file__), "_src", "pallas") + os.sep


@dataclasses.dataclass(eq=False)
class Call:
    """One call of a function of the author's."""

    # The line and the variables with which it has returned.
    end: "Line | None" = None


@dataclasses.dataclass(eq=False)
class Line:
    """One pass through a line."""

    call: Call
    # As the debugger's `Note` reads it, but with a `contents.Traced` for each traced value.
    note: dict[str, Any]


@dataclasses.dataclass
class _Running:
    frame: types.FrameType
    line: Line
    instruction: int


class _Stack(threading.local):
    def __init__(self) -> None:
        self.running: list[_Running] = []


_stack = _Stack()
# By the `id` of a traceback: that traceback, and its lines with the outermost first.
_lines: dict[int, tuple[Any, tuple[Line, ...]]] = {}


def forget() -> None:
    _lines.clear()
    _stack.running.clear()
    contents.forget()


def lines_of(traceback: Any) -> tuple[Line, ...]:
    return _lines.get(id(traceback), (None, ()))[1]


def note_equation(_: Any, equation: Any) -> None:
    traceback = equation.source_info.traceback
    frames, traced_from = _kernels_frames()
    kept = _leave(frames)
    if traced_from == len(frames) or traceback is None or id(traceback) in _lines:
        return
    running = _stack.running
    for depth, frame in enumerate(frames[max(kept - 1, 0) :], max(kept - 1, 0)):
        if depth == len(running):
            running.append(_Running(frame, Line(Call(), _note(frame)), frame.f_lasti))
        else:
            _advance(running[depth])
    # JAX keeps the jaxpr of a body, and may use it again under other callers.
    _lines[id(traceback)] = traceback, tuple(one.line for one in running[traced_from:])
    if jax.config.jax_check_tracer_leaks:
        running.clear()


def _advance(running: _Running) -> None:
    frame, line = running.frame, running.line
    may_have_gone_round = frame.f_lasti <= running.instruction
    running.instruction = frame.f_lasti
    has_moved = frame.f_lineno != line.note["line"]
    if (has_moved or may_have_gone_round) and (note := _note(frame)) != line.note:
        running.line = Line(line.call, note)


def _leave(frames: list[types.FrameType]) -> int:
    """Ends the calls that are not among `frames`, and returns how many are left."""
    running = _stack.running
    while running and not (
        len(running) <= len(frames) and running[-1].frame is frames[len(running) - 1]
    ):
        # A frame that is held keeps its variables after its function has returned.
        ended = running.pop()
        ended.line.call.end = Line(ended.line.call, _note(ended.frame))
    return len(running)


def _note(frame: types.FrameType) -> dict[str, Any]:
    code, module = frame.f_code, frame.f_globals
    constants = {name: module[name] for name in code.co_names if name in module}
    return {
        "file": code.co_filename,
        "line": frame.f_lineno,
        "function": code.co_name,
        "defined_at": code.co_firstlineno,
        "locals": contents.of_variables(frame.f_locals),
        "globals": {name: value for name, value in constants.items() if contents.is_plain(value)},
    }


class _Kind(enum.Enum):
    AUTHORS = enum.auto()
    PALLAS = enum.auto()
    BEGINS_TRACE = enum.auto()
    OTHER = enum.auto()


@functools.cache
def _kind_of(file: str, function: str) -> _Kind:
    if source_info_util.is_user_filename(file):
        return _Kind.AUTHORS
    if function.startswith("trace_to_jaxpr"):
        return _Kind.BEGINS_TRACE
    return _Kind.PALLAS if file.startswith(_PALLAS_FOLDER) else _Kind.OTHER


def _kernels_frames() -> tuple[list[types.FrameType], int]:
    """The author's frames under Pallas, outermost first, and where the present trace begins."""
    frames: list[types.FrameType] = []
    in_kernel, in_trace = 0, None
    frame: types.FrameType | None = sys._getframe()
    while frame is not None:
        kind = _kind_of(frame.f_code.co_filename, frame.f_code.co_name)
        if kind is _Kind.AUTHORS:
            frames.append(frame)
        elif kind is _Kind.PALLAS:
            in_kernel = len(frames)
        elif kind is _Kind.BEGINS_TRACE and in_trace is None:
            in_trace = len(frames)
        frame = frame.f_back
    return frames[:in_kernel][::-1], max(in_kernel - (in_trace or 0), 0)


def is_in_kernel() -> bool:
    return bool(_kernels_frames()[0])


def with_noted_results(jaxpr: Any) -> tuple[Any, list[Any]]:
    """Returns a jaxpr that also gives the variables which some note has, and those variables."""
    made = (variable for equation in jaxpr.eqns for variable in equation.outvars)
    noted = [v for v in (*jaxpr.constvars, *jaxpr.invars, *made) if contents.labels_of(v)]
    if not noted:
        return jaxpr, noted
    about = jaxpr.debug_info._replace(result_paths=None)
    return jaxpr.replace(outvars=[*jaxpr.outvars, *noted], debug_info=about), noted


def evaluate(original: Callable[..., Any], jaxpr: Any, *args: Any, **kwargs: Any) -> Any:
    """JAX traces some kernels a second time, with new variables."""
    if type(jaxpr) is not core.Jaxpr:
        return original(jaxpr, *args, **kwargs)
    longer, noted = with_noted_results(jaxpr)
    results = list(original(longer, *args, **kwargs))
    count = len(jaxpr.outvars)
    for variable, result in zip(noted, results[count:], strict=True):
        contents.pass_labels_on(variable, result)
    return results[:count]
