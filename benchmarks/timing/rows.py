"""The published run times, their families, and the problems that no fit sees."""

import collections
import csv
import dataclasses
import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

DATA = sorted(Path(__file__).with_name("data").glob("*.csv"))

# The body of tokamax's ragged dot is the same in all rows, but earlier commits need an earlier JAX.
_RAGGED_DOT_COMMIT = "d52c07973f"
# From then on, its `tile_k` and `tile_n` change places when the right operand is transposed.
_TILES_SWAPPED_SINCE = "2026-07-14"
# Kernels that differ too little for one to be fitted and the other to count as unseen.
_FAMILIES = {
    "docs_matmul": "matmul",
    "gmm": "ragged dot",
    "vllm_gmm": "ragged dot",
    "tgmm": "ragged dot",
    "flash": "attention",
    "vllm_flash": "attention",
    "splash": "attention",
    "tokamax_splash": "attention",
    "docs_matmul_relu": "matmul",
    "docs_matmul_transpose_rhs": "matmul",
    "two_core_matmul": "matmul",
    "docs_block_sparse_dsd": "sparse matmul",
    "docs_sparse_mask_matmul": "sparse matmul",
    "ragged_dot": "ragged dot",
    "v2_ragged_dot": "ragged dot v2",
    "gmm_v2": "ragged dot v2",
    "flash_attention": "attention",
    "tokamax_splash_fwd": "attention",
    "small_dense_attention": "attention",
    "flash_attention_vjp": "attention backward",
    "linear_softmax_cross_entropy_loss": "cross entropy",
    "linear_softmax_cross_entropy_loss_vjp": "cross entropy backward",
    "manual_pipeline_2x_plus_1": "local DMA",
    "dma_overlap": "local DMA",
    "kv_cache_update_sglang": "local DMA",
    "four_chip_barrier": "collectives",
    "all_reduce": "collectives",
    "one_shot_exchange": "collectives",
    "ici_flow_order": "collectives",
}
# The keys of a row that say what is computed, and not how.
_PROBLEM_KEYS = (
    *("q", "k", "v", "mask", "lhs", "rhs", "x", "w", "m", "s", "table", "shape", "tokens"),
    *("out_rows", "kib", "tile_kib", "pattern", "offsets", "flows", "algorithm"),
)
# The keys of a row that choose among kernels which compute the same.
_CHOICES = re.compile(
    r"block.*|b[mnk]|tiling|tile_rows|.*_per_(compute_)?block|._block_sizes|chunk|panels|staged"
    r"|split_last|style|algorithm|bundles_issued"
)
MICROBENCHMARKS = "micro"


@dataclasses.dataclass(frozen=True)
class Row:
    id: str
    chip: str
    kernel: str
    # tokamax's rows have `args` and `config` in it.
    config: dict[str, Any]
    seconds: float
    how_measured: str
    # Of the repository that the row was published in, and of the kernel that we run for it.
    source_commit: str
    commit: str
    # The family that the row's file gives it, and another model's prediction, if the file has them.
    given_family: str = ""
    peer_seconds: float | None = None
    # Whether the row had `tile_k` and `tile_n` the other way round.
    tiles_swapped: bool = False
    held_out: bool = False

    @property
    def family(self) -> str:
        if "sc_" in self.kernel:
            return "SparseCore"
        return _FAMILIES.get(self.kernel, self.given_family or self.kernel)

    @property
    def is_autotuned(self) -> bool:
        """Whether it is a winner of tokamax's autotuner."""
        return "args" in self.config

    @property
    def is_wall_time(self) -> bool:
        return self.how_measured.startswith("wall time")

    @property
    def is_whole_program(self) -> bool:
        """Whether XLA's ops around the kernels were timed too."""
        return self.is_autotuned or self.is_wall_time or "whole jitted" in self.how_measured

    @property
    def sweep(self) -> str:
        """The same for all rows that are different ways to do one job."""
        job = {key: value for key, value in self.config.items() if not _CHOICES.fullmatch(key)}
        return json.dumps([self.chip, self.kernel, job], sort_keys=True)

    @property
    def problem(self) -> str:
        """Coarser than tokamax's, which tells apart calls that launch the very same kernel."""
        args = self.config.get("args", self.config)
        return json.dumps([self.chip, self.family, [args.get(key) for key in _PROBLEM_KEYS]])


def read(paths: Iterable[Path] = DATA) -> list[Row]:
    rows = []
    for path in paths:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows += [_parse(line) for line in csv.DictReader(file)]
    # The rows that come with a family are tested by leaving that family out instead.
    held_out = _every_other_problem([row for row in rows if not row.given_family])
    return [
        dataclasses.replace(row, held_out=not row.given_family and row.problem in held_out)
        for row in rows
    ]


def contracted_dimension(args: dict[str, Any]) -> int:
    """Of a ragged dot's right operand: 0 for the weights' gradient, 2 if they are transposed."""
    numbers = args.get("ragged_dot_dimension_numbers")
    return int(numbers["dot_dimension_numbers"][0][1][0]) if numbers else 1


def _parse(line: dict[str, str]) -> Row:
    config = json.loads(line["config"])
    commit = source_commit = line["source_url"].partition("/blob/")[2].partition("/")[0]
    swapped = False
    if line["kernel"] == "ragged_dot":
        commit = _RAGGED_DOT_COMMIT
        args, tiles = config["args"], config["config"]
        swapped = contracted_dimension(args) == 2 and line["date"] >= _TILES_SWAPPED_SINCE
        if swapped:
            tiles["tile_k"], tiles["tile_n"] = tiles["tile_n"], tiles["tile_k"]
        # These never reach the kernel. Without them, rows with the same kernel read alike.
        for key in ("preferred_element_type", "combine_scopes"):
            args.pop(key, None)
            tiles.pop(key, None)
    seconds = float(line["seconds"])
    return Row(
        line["id"],
        line["chip"],
        line["kernel"],
        config,
        seconds,
        line["how_measured"],
        source_commit,
        commit,
        line.get("family", ""),
        float(line["peer_seconds"]) if line.get("peer_seconds") else None,
        swapped,
    )


def _every_other_problem(rows: list[Row]) -> set[str]:
    """Within each chip and family, in the order of the problems' hashes."""
    groups = collections.defaultdict(set)
    for row in rows:
        groups[row.chip, row.family].add(row.problem)
    return {
        problem
        for problems in groups.values()
        for problem in sorted(problems, key=lambda p: hashlib.sha256(p.encode()).digest())[1::2]
    }
