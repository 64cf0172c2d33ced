"""Checks that the configuration which won tokamax's autotuning on a TPU is near our best.

python -m benchmarks.timing.ranking --tokamax CLONE [--sample 40] [--seed 0] [CHIP ...]

For each problem it tries all block sizes of tokamax's search space with the winner's layouts and
buffer count, and then all layouts and buffer counts with the best block sizes and the winner's.
"""

import dataclasses
import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import command, predict, record, recording
from benchmarks.timing.chips import ChipFile
from benchmarks.timing.kernels import tokamax
from benchmarks.timing.program import parse_array, size_of
from benchmarks.timing.rows import Row, contracted_dimension

_NEAR = 1.05
# For v5p, whose default is not public: none of its winners needs more.
_VMEM_LIMIT = 16 << 20


@dataclasses.dataclass(frozen=True)
class _Floor:
    """The least that a blocked matmul needs, to spare lowering one that cannot win."""

    vmem_bytes: float = 0
    hbm_bytes: float = 0
    flops: float = 0


def _ragged_dot_floor(args: dict[str, Any], tiles: dict[str, int]) -> _Floor:
    if not isinstance(args["lhs"], str):
        return _Floor()
    sizes, contracted = tokamax.group_sizes(args["group_sizes"]), contracted_dimension(args)
    k, n = parse_array(args["lhs"]).shape[1], parse_array(args["rhs"]).shape[1 + contracted % 2]
    tm, tk, tn = tiles["tile_m"], tiles["tile_k"], tiles["tile_n"]
    ends, m = np.cumsum(sizes), int(sizes.sum())
    visits = int((-(-ends // tm) - (ends - sizes) // tm)[sizes > 0].sum())
    across_k, across_n = math.ceil(k / tk), math.ceil(n / tn)
    if contracted == 0:
        vmem, moved = 4 * tm * (tk + tn) + 8 * tk * tn, m * n * across_k + len(sizes) * k * n
    else:
        weights = visits if across_k > 1 else np.count_nonzero(sizes)
        vmem, moved = 4 * tk * (tm + tn) + 8 * tm * tn, m * n + weights * k * n
    return _Floor(vmem, 2 * (moved + m * k * across_n), 2 * visits * tm * k * n)


def _cross_entropy_floor(args: dict[str, Any], blocks: dict[str, int]) -> _Floor:
    x, w = parse_array(args["x"]), parse_array(args["w"])
    b, h, v = (blocks[f"{name}_block_size"] for name in "bhv")
    reads_of_x = math.ceil(w.shape[1] / v) if h < x.shape[1] else 1
    moved = size_of(x) * reads_of_x + size_of(w) * (x.shape[0] // b)
    # The backward kernel reads both twice, and reads and writes their gradients.
    return _Floor(4 * (b * h + h * v + b * v), moved * (3 if "dout" in args else 1))


def _promising(
    rows: list[Row], chip: ChipFile, vmem_limit: int, seconds: float, most: int | None
) -> list[Row]:
    """Those that may fit and take less than `seconds`; at most the `most` that need least."""
    bandwidth = chip.per_device("hbm_bytes_per_second") * chip["dma.hbm_efficiency"]
    # These kernels run on one core.
    peak = chip["matrix.bf16_ops_per_second"] / chip["tensor_core.per_chip"]
    kept = []
    for row in rows:
        args, config = row.config["args"], row.config["config"]
        if "q" in args:
            return rows
        floor = (_ragged_dot_floor if "lhs" in args else _cross_entropy_floor)(args, config)
        times = floor.hbm_bytes / bandwidth, floor.flops / peak / chip["matrix.efficiency"]
        if floor.vmem_bytes <= vmem_limit and max(times) < seconds:
            kept.append((sum(times), row))
    return [row for _, row in sorted(kept, key=lambda entry: entry[0])[:most]]


def _blocks(config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if "block" in key or "tile" in key}


def _best(
    winner: Row, clone: Path | None, most: int | None
) -> tuple[float, dict[str, Any], int] | str:
    """The winner's time over the best, the best configuration and the number that were timed."""
    chip, chosen = ChipFile(winner.chip), winner.config["config"]
    record.record([winner], clone)
    prediction = predict.predicted(winner, chip)
    if isinstance(prediction, str):
        return prediction
    seconds = prediction.seconds
    recorded = recording.load(recording.path_of(winner))
    assert not isinstance(recorded, str)
    limit = max(
        chip["tensor_core.default_vmem_limit_bytes"] or _VMEM_LIMIT,
        *(launch["peak_vmem_bytes"] for launch in recording.replay(recorded, winner.chip).launches),
    )
    to_beat = seconds / _NEAR - prediction.around
    timed = [(seconds, chosen)]

    def try_out(configs: Sequence[dict[str, Any]]) -> None:
        fresh = [config for config in configs if all(config != tried for _, tried in timed)]
        rows = [dataclasses.replace(winner, config={**winner.config, "config": c}) for c in fresh]
        rows = _promising(rows, chip, limit, to_beat, most)
        record.record(rows, clone)
        for row, time in zip(rows, predict.simulated(rows, chip, limit), strict=True):
            if not isinstance(time, str):
                timed.append((time, row.config["config"]))
        timed.sort(key=lambda entry: entry[0])

    space = tokamax.search_space(winner)
    try_out([config for config in space if {**config, **_blocks(chosen)} == chosen])
    try_out([c for c in space if _blocks(c) in (_blocks(chosen), _blocks(timed[0][1]))])
    return seconds / timed[0][0], timed[0][1], len(timed)


def main() -> None:
    parser = command.parser(__doc__)
    parser.add_argument("--sample", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fitted", action="store_true", help="sample the fitted half")
    parser.add_argument(
        "--most", type=int, metavar="N", help="of a matmul's blocks, try the N that need least work"
    )
    flags = parser.parse_args()
    # The kernel of v2 chooses its own blocks. Of a problem's rows, the last counts.
    problems = {
        row.problem: row
        for row in command.chosen_rows(flags)
        if "args" in row.config and row.kernel != "v2_ragged_dot" and row.held_out != flags.fitted
    }
    sample = random.Random(flags.seed).sample(
        list(problems.values()), min(flags.sample, len(problems))
    )
    near = 0
    for row in sorted(sample, key=lambda row: row.id):
        outcome = _best(row, flags.tokamax, flags.most)
        if not isinstance(outcome, str):
            ratio, best, count = outcome
            near += ratio <= _NEAR
            winner = row.config["config"]
            outcome = f"{ratio:.3f} of the best of {count}"
            if ratio > _NEAR:
                outcome += f": {list(winner.values())} lost to {[best[key] for key in winner]}"
        print(f"{row.id} {row.chip:3} {row.family:22} {outcome}", flush=True)
    print(f"The winner is within {_NEAR - 1:.0%} of our best in {near} of {len(sample)} problems.")


if __name__ == "__main__":
    main()
