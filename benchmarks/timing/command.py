"""The flags that the benchmark's commands share."""

import argparse
from pathlib import Path

from benchmarks.timing import rows


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    result.add_argument("chips", nargs="*", metavar="CHIP", help="default: all that have rows")
    result.add_argument(
        "--tokamax", type=Path, metavar="CLONE", help="a git clone of tokamax, for the first run"
    )
    result.add_argument(
        "--rows", type=Path, nargs="+", default=rows.DATA, metavar="F.csv", help="default: data/"
    )
    return result


def chosen_rows(flags: argparse.Namespace) -> list[rows.Row]:
    every = rows.read(flags.rows)
    if unknown := set(flags.chips) - {row.chip for row in every}:
        raise SystemExit(f"no row is for {', '.join(sorted(unknown))}")
    return [row for row in every if not flags.chips or row.chip in flags.chips]
