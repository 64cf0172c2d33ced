"""Reads and changes the figures of the built-in chips' files."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).parents[2] / "chips"


class ChipFile:
    """Keys are as in "dma.read_latency"."""

    def __init__(self, name: str, text: str = "") -> None:
        self.name = name
        self.text = text or (_FOLDER / f"{name}.toml").read_text()
        self._marked: dict[str, tuple[str, Any]] = {}
        self._read(tomllib.loads(self.text), "")

    def _read(self, table: dict[str, Any], prefix: str) -> None:
        for key, entry in table.items():
            if isinstance(entry, dict) and "source" in entry:
                self._marked[prefix + key] = next(iter(entry.items()))
            elif isinstance(entry, dict):
                self._read(entry, f"{key}.")

    def __getitem__(self, key: str) -> Any:
        return self._marked[key][1]

    def fitted(self) -> list[str]:
        return [key for key, (mark, _) in self._marked.items() if mark == "fitted"]

    def per_device(self, key: str) -> float:
        shares = 1 if self["tensor_core.megacore"] else self["tensor_core.per_chip"]
        return float(self[key] / shares)

    def with_values(self, values: Mapping[str, float]) -> "ChipFile":
        """A figure that is whole stays whole."""
        rounded = {
            key: round(value) if isinstance(self[key], int) else round(float(f"{value:.3g}"), 3)
            for key, value in values.items()
        }
        text = self.text
        for key, value in rounded.items():
            section, _, name = key.rpartition(".")
            start = text.index(f"[{section}]") if section else 0
            line = rf"(?m)^({name} = {{ \w+ = )[^,]+"
            text = text[:start] + re.sub(line, rf"\g<1>{value}", text[start:], count=1)
        return ChipFile(self.name, text)

    def write(self) -> None:
        (_FOLDER / f"{self.name}.toml").write_text(self.text)
