"""Compares our verdicts and counts of register ops with the open-source Mosaic passes'.

docs/compiler.md has the method and the results.
"""

import argparse
import collections
import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pallas_sim
from benchmarks.compiler import random_kernels
from benchmarks.compiler.oracle import Oracle
from pallas_sim import _engine

UNITS = ("load", "store", "vector", "transcendental", "cross_lane", "matrix")
TOLERANCE = 0.1
_ROOT = Path(__file__).parents[2]
SLICE = Path(__file__).with_name("answers.json")
_SLICE_SEEDS = 150

# Its keys are `name`, `chip` and `ir`, and then the oracle's `answer`.
type Kernel = dict[str, Any]


def lowered(seeds: Iterable[int]) -> Iterator[Kernel]:
    seeds = list(seeds)
    for chip in random_kernels.CHIPS:
        with pallas_sim.simulate(chip):
            for seed in seeds:
                if random_kernels.chip_of(seed) == chip and (ir := random_kernels.mosaic_of(seed)):
                    yield {"name": str(seed), "chip": chip, "ir": ir}


def difference(kernel: Kernel) -> tuple[str, str] | None:
    """Whether the verdicts or the counts differ, and how."""
    answer = kernel["answer"]
    counts, refusals = _engine.lower_as_open_source(kernel["ir"], kernel["chip"])
    if "refusal" in answer:
        return None if refusals else ("verdict", f"only it refuses: {_kind(answer['refusal'])}")
    if refusals:
        return "verdict", f"only we refuse: {refusals[0]}"
    ours = collections.Counter(counts)
    theirs = collections.Counter(answer["counts"])
    off = [unit for unit in UNITS if abs(ours[unit] - theirs[unit]) > TOLERANCE * theirs[unit]]
    return ("counts", ", ".join(off)) if off else None


def _kind(message: str) -> str:
    return re.sub(r"\d+", "N", message)[:90]


def _answered(folder: Path, oracle: Oracle) -> Iterator[Kernel]:
    for path in sorted(folder.glob("*.json")):
        kernel = json.loads(path.read_text())
        if "answer" not in kernel:
            kernel["answer"] = oracle.ask(kernel["ir"], kernel["chip"])
            path.write_text(json.dumps(kernel))
        yield kernel


def _report(title: str, kernels: list[Kernel]) -> None:
    read = [kernel for kernel in kernels if "unreadable" not in kernel["answer"]]
    if not read:
        return
    kinds = collections.defaultdict(list)
    compiled = 0
    for kernel in read:
        found = difference(kernel)
        compiled += "counts" in kernel["answer"] and (not found or found[0] == "counts")
        if found:
            kinds[found].append(kernel["name"])
    wrong = collections.Counter(what for (what, _), names in kinds.items() for _ in names)
    refused = sum("refusal" in kernel["answer"] for kernel in read)
    print(f"{title}: the oracle reads {len(read)} of {len(kernels)}, and refuses {refused}")
    print(f"  the same verdict: {1 - wrong['verdict'] / len(read):.1%}")
    print(f"  every unit within 10%: {1 - wrong['counts'] / compiled:.1%} of {compiled}")
    for (what, how), names in sorted(kinds.items(), key=lambda entry: -len(entry[1])):
        print(f"  {len(names):4} {what}: {how} (such as {names[0]})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--oracle", type=Path, required=True, help="a folder with jaxlib 0.8.1")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=2200)
    parser.add_argument("--suites", type=Path, help="the kernels that collect.py has kept")
    parser.add_argument("--state", type=Path, default=_ROOT / "build/compiler")
    parser.add_argument("--write-slice", action="store_true", help="renews the tests' answers")
    args = parser.parse_args()

    folder = args.state / f"random-{args.first}-{args.seeds}"
    if not folder.exists():
        kernels = list(lowered(range(args.first, args.first + args.seeds)))
        folder.mkdir(parents=True)
        for kernel in kernels:
            (folder / f"{kernel['name']}.json").write_text(json.dumps(kernel))
    with contextlib.closing(Oracle(args.oracle)) as oracle:
        randoms = list(_answered(folder, oracle))
        suites = list(_answered(args.suites, oracle)) if args.suites else []
    _report("Random kernels", randoms)
    _report("Suites", suites)
    if args.write_slice:
        answers = {k["name"]: k["answer"] for k in randoms if int(k["name"]) < _SLICE_SEEDS}
        lines = ",\n".join(f'"{seed}": {json.dumps(answer)}' for seed, answer in answers.items())
        SLICE.write_text(f'{{"version": 1, "answers": {{\n{lines}\n}}}}\n')


if __name__ == "__main__":
    main()
