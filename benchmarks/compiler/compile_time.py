"""The CPU time that one build's engine takes to compile kernels, over another build's.

The kernels are a folder that collect.py or agreement.py has filled. Each engine runs in a process
of its own, without JAX, and they take turns kernel by kernel.
"""

import argparse
import concurrent.futures
import functools
import importlib.util
import json
import statistics
import time
from pathlib import Path
from typing import Any


@functools.cache
def _engine(package: Path) -> Any:
    [library] = package.glob("_engine.*so")
    found = importlib.util.spec_from_file_location("_engine", library)
    assert found is not None and found.loader is not None
    engine: Any = importlib.util.module_from_spec(found)
    found.loader.exec_module(engine)
    return engine


@functools.cache
def _session(package: Path, chip: str) -> tuple[Any, Any]:
    engine = _engine(package)
    options = engine.SessionOptions()
    options.chip = chip
    return engine, engine.open_session(options)


def _seconds(package: Path, path: Path) -> float | None:
    """None if the engine refuses the kernel."""
    kernel = json.loads(path.read_text())
    engine, session = _session(package, kernel["chip"])
    spec = engine.KernelSpec()
    # Which of the refs are results makes no difference to the time.
    spec.ir, spec.devices, spec.result_count = kernel["ir"], [0], 1
    begin = time.process_time()
    call = session.register(spec)
    seconds = time.process_time() - begin
    refusal, _ = session.report_refusal(call)
    session.unregister(call)
    return None if refusal else seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", type=Path)
    parser.add_argument("this", type=Path, help="a build's installed pallas_sim folder")
    parser.add_argument("other", type=Path, help="that of the build to compare it with")
    args = parser.parse_args()
    pairs, newly_refused = [], []
    pool = concurrent.futures.ProcessPoolExecutor
    with pool(1) as this, pool(1) as other:
        for path in sorted(args.kernels.glob("*.json")):
            ours = this.submit(_seconds, args.this, path).result()
            theirs = other.submit(_seconds, args.other, path).result()
            if theirs and ours:
                pairs.append((ours, theirs))
            elif theirs:
                newly_refused.append(path.name)
    ratios = [ours / theirs for ours, theirs in pairs]
    total = sum(ours for ours, _ in pairs) / sum(theirs for _, theirs in pairs)
    print(f"{len(pairs)} kernels: {total:.2f} times as long in all")
    print(f"  median {statistics.median(ratios):.2f}")
    print(f"  90th percentile {statistics.quantiles(ratios, n=10)[-1]:.2f}")
    print(f"  refused only by this build: {newly_refused or 'none'}")


if __name__ == "__main__":
    main()
