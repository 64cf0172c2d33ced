"""Deletes or moves each wait, signal and barrier in turn, and counts the mutants that are reported.

    python benchmarks/mutation/run.py [--only SOURCE] [TEST_FILE ...]

It takes the examples, the workloads, the corpus, and the kernels of any pytest files that are
given, such as JAX's tests/pallas/tpu_pallas_mpmd_test.py. docs/checker-tests.md has the table.
"""

import argparse
import collections
import contextlib
import importlib
import re
import runpy
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import pytest
from captures import Capture
from mutants import Mutant, mutants_of

import pallas_sim

ROOT = Path(__file__).parents[2]
# Each script's devices and arguments.
EXAMPLES = {
    "block_scaled_matmul.py": (4, []),
    "double_buffering.py": (1, ["double"]),
    "mpmd_handover.py": (1, ["--fixed"]),
    "sparsecore_gather.py": (1, []),
    **{
        f"collectives/{name}.py": (4, [])
        for name in ("all_gather", "all_reduce", "collective_matmul", "permute", "reduce_scatter")
    },
}
# Each workload that has waits of its own, with its devices and scale.
WORKLOADS = {
    "all_gather": (4, 1),
    "collective_matmul": (4, 1),
    "gather": (1, 1 / 16),
    "handover": (1, 1 / 500),
    "manual_dma": (1, 1 / 64),
    "reduce_scatter": (4, 1),
}


def capture_script(folder: Path, script: Path, arguments: list[str], **options: Any) -> None:
    with (
        mock.patch.object(sys, "argv", [str(script), *arguments]),
        mock.patch.object(sys, "path", [str(script.parent), *sys.path]),
        pallas_sim.simulate(capture=folder / f"{script.stem}.capture", **options),
    ):
        runpy.run_path(str(script), run_name="__main__")


def capture_examples(folder: Path) -> None:
    for name, (devices, arguments) in EXAMPLES.items():
        capture_script(folder, ROOT / "examples" / name, arguments, devices=devices)


def capture_corpus(folder: Path) -> None:
    for script in sorted((ROOT / "tests" / "python" / "corpus").glob("*.py")):
        header = dict(re.findall(r"(?m)^# (\w+): (.+)$", script.read_text()))
        capture_script(folder, script, [], chip=header["chip"], devices=int(header["devices"]))


def capture_workloads(folder: Path) -> None:
    sys.path.append(str(ROOT / "benchmarks"))
    for name, (devices, scale) in WORKLOADS.items():
        with pallas_sim.simulate(devices=devices, capture=folder / f"{name}.capture"):
            kernel, arguments, _ = importlib.import_module(f"workloads.{name}").make(scale)
            jax.block_until_ready(kernel(*arguments))


def capture_tests(folder: Path, files: list[str]) -> None:
    class EachTestApart:
        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_call(self) -> Iterator[None]:
            path = folder / f"{len(list(folder.iterdir())):04}.capture"
            with pallas_sim.simulate(capture=path):
                yield

    # The outer run answers what the files ask about the chip while they are imported.
    with pallas_sim.simulate():
        flags = ["-q", "--tb=line", "-p", "no:cacheprovider", "-c", "/dev/null"]
        status = pytest.main([*flags, *files], plugins=[EachTestApart()])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        sys.exit(status)


def judge(capture: Capture, command: str, folder: Path) -> Iterator[tuple[Mutant, str, str]]:
    """Gives each mutant's verdict, and the lines of a silent one.

    The verdict is the kind of its first new finding, "never run" or "silent".
    """
    before = {finding["message"]: finding for finding in capture.replay(command, folder, {})}
    if any(finding["severity"] == "error" for finding in before.values()):
        return

    def news(ir: str, exchange: str) -> list[Any]:
        findings = capture.replay(command, folder, {ir: exchange})
        return [f for f in findings if f["message"] not in before or f["severity"] == "error"]

    for ir in capture.kernels():
        for mutant in mutants_of(ir):
            if findings := news(ir, mutant.ir):
                if findings[0]["kind"] == "invalid-kernel":
                    sys.exit(f"a mutant is malformed:\n{findings[0]['text']}")
                yield mutant, findings[0]["kind"], ""
            elif reached := news(ir, mutant.probe):
                lines = (f"{Path(s['file']).name}:{s['line']}" for s in reached[0]["sites"])
                yield mutant, "silent", " from ".join(lines)
            else:
                yield mutant, "never run", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", nargs="*", help="pytest files, which are run where they lie")
    parser.add_argument("--only", choices=["examples", "workloads", "corpus", "tests"])
    parser.add_argument("--replay", default="pallas-sim-replay", help="the native command")
    flags = parser.parse_args()
    if flags.only == "tests" and not flags.tests:
        parser.error("name the pytest files")
    sources = {
        "examples": capture_examples,
        "workloads": capture_workloads,
        "corpus": capture_corpus,
    }
    if flags.tests:
        sources["tests"] = lambda folder: capture_tests(folder, flags.tests)

    counts: dict[tuple[str, str], collections.Counter[str]] = {}
    silent: collections.Counter[str] = collections.Counter()
    for source in [flags.only] if flags.only else sources:
        with tempfile.TemporaryDirectory() as name:
            with contextlib.redirect_stdout(sys.stderr):
                sources[source](Path(name))
            for path in sorted(Path(name).glob("*.capture")):
                for mutant, verdict, lines in judge(Capture(path), flags.replay, Path(name)):
                    what = f"{mutant.role} {mutant.change}"
                    counts.setdefault((source, what), collections.Counter())[verdict] += 1
                    if verdict == "silent":
                        silent[f"{lines}: {what}"] += 1

    print(
        "| Kernels | Mutation | Mutants | Reported | Never run | Silent |\n|---|---"
        + "|--:" * 4
        + "|"
    )
    for (source, what), verdicts in sorted(counts.items()):
        rest = verdicts["never run"], verdicts["silent"]
        cells = [source, what, verdicts.total(), verdicts.total() - sum(rest), *rest]
        print("|", " | ".join(map(str, cells)), "|")
    print("\nVerdicts:", dict(sum(counts.values(), collections.Counter[str]()).most_common()))
    print("\nSilent mutants:")
    for place, count in silent.items():
        print(f"  {place}" + (f" ({count} times)" if count > 1 else ""))


if __name__ == "__main__":
    main()
