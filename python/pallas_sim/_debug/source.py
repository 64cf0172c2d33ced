"""The author's source files, and the functions in them."""

import ast
import dataclasses
import functools
import linecache
import os
import sys
from collections.abc import Callable, Iterator

type _Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclasses.dataclass(frozen=True)
class Function:
    name: str
    # The first is that of its decorators, if it has any.
    first_line: int
    last_line: int
    parameters: tuple[str, ...]
    # The lines at which it assigns each of its variables.
    assignments: dict[str, list[int]]

    def has(self, line: int) -> bool:
        return self.first_line <= line <= self.last_line


class File:
    def __init__(self, lines: list[str]) -> None:
        self.lines = [line.rstrip("\r\n") for line in lines]
        self.functions_at = functools.cache(self._functions_at)

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 0 < number <= len(self.lines) else ""

    @functools.cached_property
    def functions(self) -> list[Function]:
        """Each comes before those inside it."""
        try:
            tree = ast.parse("\n".join(self.lines))
        except (SyntaxError, ValueError, RecursionError):
            return []
        kinds = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
        return [_function_of(node) for node in ast.walk(tree) if isinstance(node, kinds)]

    def _functions_at(self, line: int) -> list[Function]:
        """The innermost comes first."""
        return [function for function in reversed(self.functions) if function.has(line)]


def _function_of(node: _Definition) -> Function:
    assignments: dict[str, list[int]] = {}
    for part in _own_nodes(node):
        if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
            assignments.setdefault(part.id, []).append(part.lineno)
    decorators = getattr(node, "decorator_list", [])
    return Function(
        getattr(node, "name", "<lambda>"),
        min(one.lineno for one in (node, *decorators)),
        node.end_lineno or node.lineno,
        tuple(part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)),
        assignments,
    )


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            yield child
            yield from _own_nodes(child)


class Sources:
    def __init__(self) -> None:
        # A capture has sources of its own.
        self.read: Callable[[str], list[str]] = linecache.getlines
        self._files: dict[str, File] = {}

    def __getitem__(self, path: str) -> File:
        if path not in self._files:
            self._files[path] = File(self.read(path))
        return self._files[path]


def find_file(name: str) -> str | None:
    """Looks for it as pdb does: in the working directory, and then where modules are."""
    paths = (os.path.join(folder, name) for folder in ("", *sys.path))
    return next((os.path.abspath(path) for path in paths if os.path.isfile(path)), None)


@functools.lru_cache(maxsize=1024)
def is_same_file(path: str, wanted: str) -> bool:
    """Whether a kernel's file is the one that a user means, who may give only a path's end."""
    if not wanted or path == wanted or path.endswith(os.sep + os.path.normpath(wanted)):
        return True
    return os.path.realpath(path) == os.path.realpath(wanted)
