"""The patterns of a comparison, on arrays of 3 x 4 blocks that are spoiled by hand."""

import numpy as np
import pytest

from pallas_sim._compare import place_patterns, value_patterns
from pallas_sim._compare.differences import differences_of
from pallas_sim._compare.views import View

RIGHT = np.random.default_rng(0).normal(size=(24, 30)).astype(np.float32)
NOISE = np.random.default_rng(1).normal(size=RIGHT.shape).astype(np.float32)
ROWS, COLUMNS = np.indices(RIGHT.shape)


def patterns(got):
    view = View.of_result(*differences_of(got, RIGHT, None))
    view.block = (8, 8)
    return list(place_patterns.patterns(view)), list(value_patterns.patterns(view))


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        (COLUMNS >= 24, ["only the last block of each row, which is partial: blocks (0, 3), "]),
        (ROWS < 8, ["only the first block of each column"]),
        (COLUMNS >= 8, ["only the blocks after the first of each row: blocks (0:3, 1:4)"]),
        (COLUMNS // 8 % 2 == 1, ["only the odd blocks of each row"]),
        (ROWS // 8 != COLUMNS // 8, ["every block that is not on the diagonal"]),
        (ROWS % 8 >= 4, ["every block", "only rows 4 to 7 of each block"]),
        (COLUMNS % 2 == 1, ["every block", "only columns 1:8:2 of each block"]),
        (
            (ROWS == 9) & (COLUMNS == 2),
            ["only block (1, 0), of 12", "only row 1, column 2 of that"],
        ),
    ],
)
def test_places(wrong, said):
    of_places, of_values = patterns(np.where(wrong, NOISE, RIGHT))
    assert [text[: len(start)] for text, start in zip(of_places, said, strict=True)] == said
    assert of_values == []


def in_first_block(block):
    got = RIGHT.copy()
    got[:8, :8] = block
    return got


FIRST = RIGHT[:8, :8]


@pytest.mark.parametrize(
    ("got", "said"),
    [
        (in_first_block(np.nan), "all of them are NaN"),
        (in_first_block(0), "all of them are 0"),
        (-RIGHT, "-1 times the reference's values"),
        (RIGHT - 0.25, "the reference's values minus 0.25"),
        (
            in_first_block(RIGHT[8:16, 16:24]),
            "block (0, 0) is equal to the reference's block (1, 2)",
        ),
        (in_first_block(FIRST + RIGHT[:8, 8:16]), "plus what the kernel gave for block (0, 1)"),
        (np.roll(RIGHT, 1, 0), "row 1 is equal to the reference's row 0"),
        (in_first_block(FIRST.T), "transposed"),
        (in_first_block(np.roll(FIRST, -2, 1)), "rolled by -2"),
        (RIGHT * (2 + ROWS), "times a factor of its own, from 2 to 25"),
        (in_first_block(np.sort(FIRST)), "in another order"),
        (RIGHT * (1 + 2**-9 * NOISE), "within bf16's rounding"),
    ],
)
def test_values(got, said):
    [found] = patterns(got.astype(np.float32))[1]
    assert said in found
