"""Finds what the author's running functions call an object."""

import dataclasses
import dis
import functools
import itertools
import sys
import types
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from jax._src import source_info_util

# A frame may hold large containers, so the search in each one is bounded.
_MOST_OBJECTS = 1000
_DEEPEST = 4


def names_of(is_wanted: Callable[[Any], bool], *, closed_over: bool = False) -> list[str]:
    """Returns variables and paths such as `buffers[1]`, with the most telling first.

    A variable comes before a path, and an outer function before the helpers that it calls. A loop's
    variable holds many objects in turn, so it does not count. A kernel knows an object that it has
    `closed_over` by the name in the innermost function, or by a global one.
    """
    plain: list[str] = []
    paths: list[str] = []
    frames = _authors_frames(only_traced=not closed_over)
    for frame in frames if closed_over else reversed(frames):
        if frame.f_locals is frame.f_globals and not closed_over:
            continue
        for variable, path in _search(dict(frame.f_locals), is_wanted):
            if variable.strip("_") and variable not in _loop_variables(frame.f_code):
                (paths if path else plain).append(variable + path)
    return plain + paths


def _authors_frames(*, only_traced: bool) -> list[types.FrameType]:
    """Those that run outside all of JAX's tracing cannot hold what it has made."""
    frames, traced = [], 0
    frame: types.FrameType | None = sys._getframe()
    while frame is not None:
        if source_info_util.is_user_filename(frame.f_code.co_filename):
            frames.append(frame)
        elif frame.f_code.co_name.startswith("trace_to_jaxpr"):
            traced = len(frames)
        frame = frame.f_back
    return frames[:traced] if only_traced and traced else frames


def _search(
    variables: dict[str, Any], is_wanted: Callable[[Any], bool]
) -> Iterator[tuple[str, str]]:
    """Yields each variable that leads to the object, with the path from there, shortest first."""
    queue: deque[tuple[str, str, Any, int]] = deque()
    for name, value in variables.items():
        if not name.isidentifier():
            continue
        if _opener(type(value)) is not None:
            queue.append((name, "", value, 1))
        elif is_wanted(value):
            yield name, ""
    budget = _MOST_OBJECTS
    while queue and budget > 0:
        variable, path, container, depth = queue.popleft()
        step, parts = _opener(type(container))(container)
        for key, part in itertools.islice(parts, budget):
            budget -= 1
            if _opener(type(part)) is None:
                if is_wanted(part):
                    yield variable, path + step.format(key)
            elif depth < _DEEPEST:
                queue.append((variable, path + step.format(key), part, depth + 1))


def parts_of(value: Any, most: int) -> list[tuple[Any, Any]] | None:
    """The keys and the parts of a plain container, unless it is none or has too many."""
    opener = _opener(type(value))
    parts = None if opener is None else list(itertools.islice(opener(value)[1], most + 1))
    return parts if parts is None or len(parts) <= most else None


def _find_opener(kind: type) -> Any:
    """Returns a function that gives the form of a step into such a container, and its parts.

    It is None for all but plain containers, so that no code of the author's runs.
    """
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return lambda value: (".{}", zip(value._fields, value, strict=False))
    if kind in (tuple, list):
        return lambda value: ("[{}]", enumerate(value))
    if kind is dict:
        return lambda value: ("[{!r}]", (i for i in value.items() if type(i[0]) in (str, int)))
    if kind is types.SimpleNamespace or (dataclasses.is_dataclass(kind) and not _is_jaxs(kind)):
        return lambda value: (".{}", getattr(value, "__dict__", {}).items())
    return None


_opener: Callable[[type], Any] = functools.lru_cache(maxsize=1024)(_find_opener)


def _is_jaxs(kind: type) -> bool:
    """A slice of a ref is such a dataclass, and the slice's name is not the ref's."""
    return kind.__module__.startswith("jax._src.")


@functools.lru_cache(maxsize=256)
def _loop_variables(code: types.CodeType) -> frozenset[str]:
    names: set[str] = set()
    unstored = 0
    for instruction in dis.get_instructions(code):
        if instruction.opname == "FOR_ITER":
            unstored = 1
        elif unstored and instruction.opname == "UNPACK_SEQUENCE":
            unstored += instruction.argval - 1
        elif unstored and instruction.opname.startswith("STORE_"):
            # From Python 3.13 on, one instruction may store two variables, or store and load.
            stored = (
                instruction.argval if type(instruction.argval) is tuple else [instruction.argval]
            )
            stored = stored[: min(unstored, instruction.opname.count("STORE_"))]
            names.update(stored)
            unstored -= len(stored)
    return frozenset(names)
