"""Makes the fuzzers' seeds from real kernels: `make_seeds.py FOLDER [pytest's arguments]`.

It runs the tests with every run captured. The small captures seed one fuzzer, and the kernels of
all of them another.
"""

import hashlib
import itertools
import json
import re
import struct
import sys
import tempfile
from pathlib import Path

import pytest

from pallas_sim import _options

MOST_BYTES = 96 << 10
# The reader skips an op's operand types, so that changes to them would be wasted.
OPERAND_TYPES = re.compile(r" : \([^()\n]*\) -> ")
LOCATIONS = re.compile(r"^#loc.*\n| loc\(#loc\d*\)| loc\(unknown\)| loc\(\"[^\"]*\"\)|^ +", re.M)


def records(capture):
    at = capture.index(b"\n") + 1
    while at < len(capture):
        kind, size = struct.unpack_from("<cQ", capture, at)
        yield kind, capture[at + 9 : at + 9 + size]
        at += 9 + size + 4


def kernel_texts(capture):
    """In the form of tests/engine/runtime/kernel_text.h."""
    blobs = [payload for kind, payload in records(capture) if kind == b"B"]
    options, *events = (json.loads(payload) for kind, payload in records(capture) if kind == b"J")
    chip = re.search(r'^name = "(\w+)"', options["chip_text"], re.M)
    launches = {event["call"]: event for event in events if event["event"] == "launch"}
    kernels = [event for event in events if event["event"] == "kernel"]
    for call, launch in launches.items():
        kernel, spec = kernels[call], kernels[call]["spec"]
        head = {
            "chip": chip[1] if chip else "v6e",
            "devices": len(spec["devices"]),
            "results": spec["result_count"],
            "aliases": spec["aliases"],
            "communicates": spec["has_communication"],
            "tc_tiling": spec["tensor_core_tiling"],
            "shapes": [array["shape"] for array in launch["operands"] + launch["results"]],
            "seed": 0,
            "fill": 0,
            "timing_only": False,
        }
        if spec["collective_id"] is not None:
            head["collective_id"] = spec["collective_id"]
        ir = OPERAND_TYPES.sub(" : () -> ", blobs[kernel["ir"]].decode())
        # A few keep their locations, for the reader of those.
        yield f"// {json.dumps(head)}\n{ir if len(ir) % 8 == 0 else LOCATIONS.sub('', ir)}".encode()


def keep(folder, seed):
    if len(seed) <= MOST_BYTES:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def add_seeds(folder, capture):
    keep(folder / "capture", capture)
    for text in kernel_texts(capture):
        keep(folder / "ir", text)


def main(folder, *arguments):
    for_session, numbers = _options.Options.for_session, itertools.count()
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patches:

        def captured(options):
            session = for_session(options)
            session.capture_path = session.capture_path or f"{scratch}/{next(numbers)}.capture"
            return session

        patches.setattr(_options.Options, "for_session", captured)
        status = pytest.main(list(arguments))
        for file in Path(scratch).glob("*.capture"):
            add_seeds(Path(folder), file.read_bytes())
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
