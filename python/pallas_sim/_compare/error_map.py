"""Draws where a view's wrong elements are, in text and as a picture."""

import dataclasses
import html
import math

import numpy as np

from pallas_sim._compare import words
from pallas_sim._compare.differences import Array, errors_of
from pallas_sim._compare.views import View

# Rows and columns of cells.
_TEXT_CELLS = (16, 32)
_PICTURE_CELLS = (48, 64)
_PIXELS = 10
_MARKS = {"N": "NaN or infinite", "#": "mostly wrong", "+": "partly wrong", ".": "right"}


@dataclasses.dataclass
class _Cells:
    """The view as a matrix, whose rows are those of all its launches, cut into cells."""

    view: View
    # Where each cell begins.
    rows: Array
    columns: Array

    @staticmethod
    def of(view: View, most: tuple[int, int]) -> "_Cells":
        *leading, width = view.places.shape
        height = math.prod(leading)
        *_, block_height, block_width = (leading[-1], *(view.block or view.shape))
        return _Cells(
            view,
            np.arange(0, height, _side(height, most[0], block_height)),
            np.arange(0, width, _side(width, most[1], block_width)),
        )

    def reduce(self, how: np.ufunc, array: Array) -> Array:
        matrix = array.reshape(-1, array.shape[-1])
        by_column = how.reduceat(matrix, self.columns, 1, dtype=np.float64)
        return np.asarray(how.reduceat(by_column, self.rows, 0))

    def row_name(self, row: int) -> str:
        launch, *index = np.unravel_index(self.rows[row], self.view.places.shape[:-1])
        place = f"[{', '.join([*map(str, index), ':'])}]"
        return f"{self.view.launch_name(int(launch))} {place}".strip()

    @property
    def caption(self) -> str:
        height = self.rows[1] if len(self.rows) > 1 else math.prod(self.view.places.shape[:-1])
        width = self.columns[1] if len(self.columns) > 1 else self.view.shape[-1]
        return f"`{self.view.name}`, in cells of {height:,} x {width:,}"


def _side(size: int, most: int, block: int) -> int:
    """The least side that needs no more than `most` cells, and that keeps to the blocks' edges."""
    least = -(-size // most)
    if least > block:
        return -(-least // block) * block
    return next(side for side in range(least, block + 1) if block % side == 0)


def as_text(view: View) -> list[str]:
    cells = _Cells.of(view, _TEXT_CELLS)
    seen, wrong, special = (
        cells.reduce(np.add, marks)
        for marks in (view.seen, view.wrong, view.wrong & ~np.isfinite(view.got))
    )
    marks = np.select([special > 0, 2 * wrong > seen, wrong > 0, seen > 0], list(_MARKS), " ")
    names = [cells.row_name(row) for row in range(len(marks))]
    width = max(map(len, names))
    lines = [f"{name:<{width}}  {''.join(row)}" for name, row in zip(names, marks, strict=True)]
    # A row that is like the one above it says nothing new.
    lines = [line for i, line in enumerate(lines) if not i or (marks[i] != marks[i - 1]).any()]
    legend = ", ".join(f"{mark} {meaning}" for mark, meaning in _MARKS.items() if mark in marks)
    repeats = "; each line goes on to the next" * (len(lines) < len(marks))
    return [f"{cells.caption}{repeats}", *lines, legend]


def as_picture(view: View) -> str:
    cells = _Cells.of(view, _PICTURE_CELLS)
    seen, wrong = (cells.reduce(np.add, marks) for marks in (view.seen, view.wrong))
    errors = cells.reduce(np.maximum, errors_of(view.got, view.want))
    largest = errors[np.isfinite(errors) & (wrong > 0)].max(initial=0) or 1
    shapes = []
    for row, column in np.argwhere(seen).tolist():
        error, count = errors[row, column], int(wrong[row, column])
        # Three decades go from pale to dark.
        depth = np.clip(1 + math.log10(max(error / largest, 1e-9)) / 3, 0, 1) if count else 0
        colour = f"hsl(10,85%,{80 - 42 * depth:.0f}%)" if np.isfinite(error) else "#7b2fbe"
        title = f"{cells.row_name(row)}, column {cells.columns[column]}: {count:,} wrong"
        tip = f"<title>{html.escape(title)}, by up to {words.number(error)}</title>" * (count > 0)
        shapes.append(
            f'<rect x="{column}" y="{row}" width=".92" height=".92" '
            f'fill="{colour if count else "#8884"}">{tip}</rect>'
        )
    height, width = seen.shape
    caption = (
        f"{cells.caption}. Grey is right, and purple is NaN or infinite. Red is wrong, and darkest "
        f"for an error of {largest:.3g}."
    )
    return (
        f'<figure style="margin:.5em 1em"><svg role="img" aria-label="A map of the errors" '
        f'width="{width * _PIXELS}" height="{height * _PIXELS}" viewBox="0 0 {width} {height}">'
        f"{''.join(shapes)}</svg><figcaption>{html.escape(caption)}</figcaption></figure>"
    )
