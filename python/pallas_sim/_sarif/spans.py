"""A finding's site, as a code-scanning service counts and recognises it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from pallas_sim._sarif.repository import File


@dataclasses.dataclass(frozen=True)
class Span:
    file: File
    # As in the report, where columns count bytes of UTF-8, from 0.
    site: Mapping[str, Any]

    def region(self) -> dict[str, int]:
        start = self.site["line"], self.site["column"]
        end = self.site["end_line"], self.site["end_column"]
        if min(start[1], end[1]) < 0 or end <= start or end[0] > len(self.file.lines):
            return {"startLine": start[0]}
        return {
            "startLine": start[0],
            "startColumn": self._column(*start),
            "endLine": end[0],
            "endColumn": self._column(*end),
        }

    def identity(self) -> tuple[str, str, int]:
        """The file, the line's text, and how many such lines come before it.

        That stays the same when the line moves or is indented, and wherever the checkout lies.
        """
        lines = [line.strip() for line in self.file.lines[: self.site["line"]]] or [""]
        name = self.file.uri if self.file.is_in_repository else self.file.name
        return name, lines[-1], lines[:-1].count(lines[-1])

    def _column(self, line: int, offset: int) -> int:
        before = self.file.lines[line - 1].encode()[:offset].decode(errors="ignore")
        return len(before.encode("utf-16-le")) // 2 + 1
