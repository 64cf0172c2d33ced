"""Searches JAX's and tokamax's kernels, on one core, and prints all that it finds.

    python benchmarks/search/run.py [--seconds 600] [--fill-nan] [case ...]

benchmarks/suites/README.md says how to install tokamax. docs/search.md has the results.
"""

import argparse
import time
from typing import Any

from cases import CASES, Case

import pallas_sim


def search(name: str, case: Case, seconds: float, fill_nan: bool) -> None:
    """After a failure it allows that finding, or stops checking results, and goes on."""

    def launch_and_check(*args: Any) -> None:
        case.check(case.launch(*args), *args)

    allowed: list[dict[str, Any]] = []
    checks = True
    began, processor, tried, failures = time.monotonic(), time.process_time(), 0, 0
    while (left := began + seconds - time.monotonic()) > 0:
        result = pallas_sim.search(
            launch_and_check if checks else case.launch,
            case.strategy,
            seconds=left,
            random_seed=failures,
            chip=case.chip,
            threads=1,
            fill_nan=fill_nan,
            allow=allowed,
            progress=False,
        )
        print(result, flush=True)
        tried += result.tried
        failures += result.args is not None
        errors = [finding for finding in result.findings if finding.severity == "error"]
        if result.interrupted or result.args is None or not (errors or checks):
            break
        checks = checks and bool(errors)
        allowed += [{"kind": e.kind, "line": e.sites[0].line} for e in errors]
    print(
        f"{name}: {tried:,} inputs and {failures} failures in {time.monotonic() - began:.0f} s, "
        f"with {time.process_time() - processor:.0f} s of processor time\n",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: {', '.join(CASES)}")
    parser.add_argument("--seconds", type=float, default=600, help="for each case")
    parser.add_argument("--fill-nan", action="store_true", help="undefined data then fails a check")
    flags = parser.parse_args()
    for name in flags.cases or CASES:
        search(name, CASES[name](), flags.seconds, flags.fill_nan)


if __name__ == "__main__":
    main()
