"""Captures a program's launches, and replays them with a kernel's IR exchanged."""

import json
import struct
import subprocess
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

_HEAD = struct.Struct("<cQ")
_CHECKSUM = struct.Struct("<I")


class Capture:
    """docs/reference.md has the format."""

    def __init__(self, path: Path) -> None:
        data = path.read_bytes()
        at = data.index(b"\n") + 1
        self._first_line = data[:at]
        self._records: list[tuple[bytes, bytes]] = []
        while at < len(data):
            kind, size = _HEAD.unpack_from(data, at)
            at += _HEAD.size
            self._records.append((kind, data[at : at + size]))
            at += size + _CHECKSUM.size

    def kernels(self) -> list[str]:
        blobs = (payload for kind, payload in self._records if kind == b"B")
        return [blob.decode() for blob in blobs if blob.startswith((b"#loc", b'"builtin.module"'))]

    def edited(self, edit: Callable[[bytes], bytes]) -> bytes:
        """The file, with each record's payload put through `edit`."""
        pieces, checksum = [self._first_line], zlib.crc32(self._first_line)
        for kind, payload in self._records:
            payload = edit(payload)
            record = _HEAD.pack(kind, len(payload)) + payload
            checksum = zlib.crc32(record, checksum)
            pieces += [record, _CHECKSUM.pack(checksum)]
        return b"".join(pieces)

    def replay(self, command: str, folder: Path, exchanges: dict[str, str]) -> list[Any]:
        """Returns the findings."""
        swaps = {old.encode(): new.encode() for old, new in exchanges.items()}
        path, report = folder / "mutant.capture", folder / "report.json"
        path.write_bytes(self.edited(lambda payload: swaps.get(payload, payload)))
        done = subprocess.run([command, "--report", report, path], capture_output=True, text=True)
        if done.returncode not in (0, 3):
            raise RuntimeError(f"the replay ended with status {done.returncode}:\n{done.stderr}")
        findings: list[Any] = json.loads(report.read_text())["findings"]
        return findings
