"""Looks for cliffs: times each op and each kind of view over the types, with every check on.

    python benchmarks/sweep.py [--all] [KIND ...]

It prints the best and the worst nanoseconds for a byte in each kind, and fails if one case takes
over ten times the best of its kind. docs/inner-loops.md has the method.
"""

import argparse
import collections
import re
import sys
import time
import warnings
from typing import Any

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc
from sweep_cases import Case, all_cases

import pallas_sim
from pallas_sim import _engine
from pallas_sim._jax import kernel_call, walk

CLIFF = 10
SECONDS_EACH = 0.004
TRIES = 3
FIRST_ROUNDS = 8


def launcher(case: Case) -> Any:
    """Returns a function of the number of rounds and the case's arrays."""
    count = len(case.arrays)

    def kernel(rounds_hbm: Any, *refs: Any) -> None:
        in_hbm, (_, rounds, *in_vmem) = refs[:count], refs[count:]
        pltpu.sync_copy(rounds_hbm, rounds)
        for source, target in zip(in_hbm[case.in_hbm :], in_vmem, strict=True):
            pltpu.sync_copy(source, target)
        total = rounds[...][0] if case.on_sparse_core else rounds[0]
        pl.loop(0, total)(lambda _: case.step(*in_hbm[: case.in_hbm], *in_vmem))
        pltpu.sync_copy(rounds, refs[count])

    mesh: Any = pltpu.TensorCoreMesh(axis_name="core")
    if case.on_sparse_core:
        mesh = plsc.VectorSubcoreMesh(
            core_axis_name="core", subcore_axis_name="subcore", num_cores=1, num_subcores=1
        )
    rounds = (pltpu.VMEM if case.on_sparse_core else pltpu.SMEM)((8,), np.int32)
    scratch = [rounds, *(pltpu.VMEM(a.shape, a.dtype) for a in case.arrays[case.in_hbm :])]
    launch = pl.kernel(
        kernel, jax.ShapeDtypeStruct((8,), np.int32), mesh=mesh, scratch_types=scratch
    )

    def with_writable_hbm(rounds: Any, *arrays: Any) -> Any:
        return launch(rounds, *map(jax.new_ref, arrays[: case.in_hbm]), *arrays[case.in_hbm :])

    return jax.jit(with_writable_hbm)


def values_for(array: jax.ShapeDtypeStruct) -> jax.Array:
    """Small positive numbers. A list of indices has each of its own places once."""
    rng = np.random.default_rng(0)
    if array.ndim == 1:
        return jax.device_put(4 * rng.permutation(array.size).astype(array.dtype))
    return jax.device_put(rng.uniform(1, 6, array.shape).astype(array.dtype))


def ops_in(lowered: Any) -> set[str]:
    calls = filter(kernel_call.is_kernel, walk.all_ops(lowered.compiler_ir()))
    text = "".join(kernel_call.read_kernel(call, None).ir for call in calls)
    return set(re.findall(r'"(\w+\.\w+)"\(', text))


def nanoseconds_per_byte(case: Case, swept: set[str]) -> float:
    """The time of a launch with no round is taken off."""
    arrays = list(map(values_for, case.arrays))
    lowered = launcher(case).lower(np.zeros(8, np.int32), *arrays)
    run = lowered.compile()

    def seconds(rounds: int) -> float:
        start = time.perf_counter()
        run(np.full(8, rounds, np.int32), *arrays).block_until_ready()
        return time.perf_counter() - start

    empty = min(seconds(0) for _ in range(TRIES))
    rounds = FIRST_ROUNDS
    while min(seconds(rounds), seconds(rounds)) - empty < SECONDS_EACH:
        rounds *= 4
    swept |= ops_in(lowered)
    return (min(seconds(rounds) for _ in range(TRIES)) - empty) * 1e9 / (rounds * case.bytes)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kinds", nargs="*", metavar="KIND", help="such as load (default: all)")
    parser.add_argument("--all", action="store_true", help="print every case")
    flags = parser.parse_args()
    warnings.filterwarnings("ignore", "Destination semaphore is ignored")
    times: dict[str, dict[str, float]] = collections.defaultdict(dict)
    refused, swept = [], set[str]()
    with pallas_sim.simulate(threads=1, allow=[{"kind": "invalid-kernel"}]):
        cases = [case for case in all_cases() if case.kind in (flags.kinds or [case.kind])]
        if not cases:
            parser.error("there is no such kind")
        for case in cases:
            try:
                times[case.kind][case.name] = nanoseconds_per_byte(case, swept)
            except Exception as error:
                refused.append(f"{case.kind} ({case.name})")
                if flags.all:
                    print(f"{refused[-1]}: {str(error).strip().splitlines()[0]}", file=sys.stderr)

    print(
        "| Kind | Best, ns a byte | Worst | Worst / best | The worst case |\n|---|--:|--:|--:|---|"
    )
    spread = {kind: max(of.values()) / min(of.values()) for kind, of in times.items() if of}
    for kind in sorted(spread, key=lambda kind: -spread[kind]):
        ranked = sorted(times[kind].items(), key=lambda entry: -entry[1])
        best = ranked[-1][1]
        for name, worst in ranked if flags.all else ranked[:1]:
            print(f"| {kind} | {best:.3f} | {worst:.3f} | {worst / best:.1f} | {name} |")
    print(f"\n{len(cases) - len(refused)} cases ran. JAX or the simulator refuses {len(refused)}:")
    print(", ".join(refused))
    print("\nNo case has these ops:", *sorted(set(_engine.simulated_ops()) - swept))
    sys.exit(max(spread.values(), default=0) > CLIFF)


if __name__ == "__main__":
    main()
