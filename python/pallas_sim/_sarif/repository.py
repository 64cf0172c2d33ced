"""Finds the file of the repository that a finding's file is, or was installed from."""

import collections
import dataclasses
import functools
import linecache
import os
import urllib.parse
from pathlib import Path

_SIGNS_OF_A_PROJECT = (".git", "pyproject.toml", "setup.py")
# pip installs into the first two, and setuptools leaves a copy of each file in the last.
_INSTALLED = {"site-packages", "dist-packages"}
_BUILT = "build"


@dataclasses.dataclass(frozen=True)
class File:
    name: str
    # From the repository's root, if the file is in it.
    uri: str
    is_in_repository: bool
    lines: list[str]


class Repository:
    def __init__(self, folder: Path) -> None:
        """Its root is that of the Git checkout around `folder`, or else `folder`."""
        self._folder = folder.resolve()
        around = (self._folder, *self._folder.parents)
        self._root = next((f for f in around if os.path.exists(f / ".git")), self._folder)

    def find(self, file: str) -> File:
        path = (self._folder / file).resolve()
        is_own = path.is_relative_to(self._root) and _INSTALLED.isdisjoint(
            path.relative_to(self._root).parts
        )
        own = path if is_own else self._original_of(path)
        if own is None:
            return File(path.name, path.as_uri(), False, _lines(path))
        uri = urllib.parse.quote(os.fsencode(own.relative_to(self._root)))
        return File(own.name, uri, True, _lines(own))

    def _original_of(self, copy: Path) -> Path | None:
        """It has the same name and text. Of several, the one whose folders agree the most."""

        def distance(path: Path) -> tuple[int, bool, int, Path]:
            shared = max(n for n in range(1, len(path.parts)) if path.parts[-n:] == copy.parts[-n:])
            return -shared, _BUILT in path.relative_to(self._root).parts, len(path.parts), path

        same = [path for path in self._sources[copy.name] if _lines(path) == _lines(copy)]
        return min(same, key=distance, default=None)

    @functools.cached_property
    def _sources(self) -> collections.defaultdict[str, list[Path]]:
        """The Python files, by name. A folder that is no project may be a whole disk."""
        sources = collections.defaultdict(list)
        if any(os.path.exists(self._root / sign) for sign in _SIGNS_OF_A_PROJECT):
            for folder, inner, files in self._root.walk():
                inner[:] = [name for name in inner if name[0] != "." and name not in _INSTALLED]
                for name in (name for name in files if name.endswith(".py")):
                    sources[name].append(folder / name)
        return sources


def _lines(path: Path) -> list[str]:
    linecache.checkcache(str(path))
    return linecache.getlines(str(path))
