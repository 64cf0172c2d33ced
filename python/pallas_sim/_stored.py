"""Reads the JSON files that runs have written earlier, and compares the times in them."""

import argparse
import json
import math
import os
from pathlib import Path
from typing import Any

from pallas_sim._errors import UsageError

VERSION = 1


def read(path: str | os.PathLike[str], what: str, key: str) -> dict[str, Any]:
    """`what` names the format in errors, and `key` is one that every file of it has."""
    try:
        stored = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not {what}: {error}") from None
    if not isinstance(stored, dict) or not {"version", key} <= stored.keys():
        raise UsageError(f'{path} is not {what}: it needs "version" and "{key}"')
    if stored["version"] != VERSION:
        raise UsageError(f"{path} has version {stored['version']!r}, and only {VERSION} is known")
    return stored


def amount(value: Any) -> float:
    """Raises ValueError for what cannot be a time or a count."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 2**63:
        raise ValueError(f"{value!r} is not a number from 0 up")
    return value


def percentage(text: str) -> float:
    """For argparse. Returns a fraction."""
    try:
        return amount(float(text.removesuffix("%"))) / 100
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage such as 2.5") from None


def is_slower(before: float, after: float, tolerance: float) -> bool:
    limit = before * (1 + tolerance)
    return after > limit and not math.isclose(after, limit, rel_tol=1e-12)


def change(before: float, after: float) -> str:
    if math.isclose(before, after, rel_tol=1e-12):
        return "same"
    if not before or not after:
        return "gone" if before else "new"
    return f"{after / before - 1:+.1%}"
