"""Tells rounding from a bug, by running the function again with other rounding.

Narrow floats are rerun as f32. The engine has nothing wider than that, so f32's own share is found
from the other side: by how far the results move when it loses a few bits.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from pallas_sim import _terminal
from pallas_sim._compare import runs, words
from pallas_sim._compare.differences import (
    F32_NOISE,
    Array,
    Difference,
    as_doubles,
    errors_of,
    is_float,
)
from pallas_sim._jax.widening import DROPPED_BITS, Rounding

type _Results = Sequence[Array]

# A NaN counts as an error of this many typical elements.
_GREATEST_ERROR = 1e6
# Two errors are of one size if neither is this many times the other.
_MARGIN = 4
# More lines than this are first tried in halves.
_MOST_TRIED_ALONE = 6
# By the IR's names. The other narrow types have eight bits or fewer.
_EPSILONS = {"bf16": 2.0**-7, "f16": 2.0**-10}
_EPSILON_OF_A_BYTE = 2.0**-2


def verdict(outcome: runs.Outcome, differences: Sequence[Difference]) -> list[str]:
    if not any(is_float(one.dtype) and one.wrong.any() for one in differences):
        return []
    try:
        with runs.reruns_of(outcome) as reruns:
            return _Inquiry(outcome, differences, reruns).verdict()
    except Exception as error:  # The rest of the comparison must not be lost.
        reason = str(error).removeprefix("INTERNAL: ").partition("\n")[0]
        return [f"not known: the kernels do not run with other rounding ({reason})"]


@dataclasses.dataclass
class _Inquiry:
    outcome: runs.Outcome
    differences: Sequence[Difference]
    reruns: runs.Reruns

    def verdict(self) -> list[str]:
        survey = self.outcome.survey
        narrow = sorted(one for one in survey.roundings if one.type != "f32")
        f32 = sorted(survey.roundings - {*narrow})
        got, want = ([getattr(d, name) for d in self.differences] for name in ("got", "want"))
        wrong = [difference.wrong for difference in self.differences]
        types = " and ".join(sorted({one.type for one in narrow} | survey.result_types))
        wide = self._run([]) if narrow else got
        left, how = self._still_wrong(wide, want), f"with f32 in the place of {types}"
        has_wide_reference = False
        if _count(left) and (leaves := self.reruns.wide_reference()) is not None:
            wider = [as_doubles(leaf) for leaf in leaves]
            if self._distance(wide, wider, left) < self._distance(wide, want, left):
                has_wide_reference, want, left = True, wider, self._still_wrong(wide, wider)
                how = f"{how} in the kernels, and" if narrow else "with"
                how += " f32 arguments for the reference"
        if not _count(left):
            results = " and ".join(sorted(survey.result_types))
            agree = "the results agree" + f" up to the last place of {results}" * bool(results)
            if not has_wide_reference and self._distance(got, wide, wrong) == 0:
                return [f"of the results alone explains it: {agree}"]
            return [f"explains it: {how}, {agree}", *self._blame(narrow, wide, wrong)]

        error = self._distance(wide, want, left)
        is_f32s = bool(f32) and error <= _MARGIN * self._distance(self._run(f32), wide, left)
        helps = _MARGIN * self._distance(wide, want, wrong) < self._distance(got, want, wrong)
        if helps:
            rest = "all but f32's own error is gone" if is_f32s else self._rest(left)
            said = f"{'explains it' if is_f32s else 'explains most of it'}: {how}, {rest}"
            return [said, *self._blame(narrow, wide, wrong)]
        if is_f32s:
            said = (
                f"can explain it: the results move as far if f32 loses its last {DROPPED_BITS} bits"
            )
            return [said, *self._blame(f32, wide, left)]
        everywhere = [np.ones_like(marks) for marks in wrong]
        if error <= _MARGIN * self._distance(got, wide, everywhere):
            return [
                f"can explain it: {how}, the results move about as far as they are off",
                "they still differ, so the reference rounds too, or a small bug hides there",
                *self._blame(narrow, wide, wrong),
            ]
        tried = [f"{how}, {self._rest(left)}" if narrow else "none of them rounds to under 32 bits"]
        tried += [f"dropping {DROPPED_BITS} bits of f32 moves the results far less"] * bool(f32)
        return [
            "in the kernels is not the cause",
            *tried,
            *(
                f"arrays of {name} were not widened, since a kernel bitcasts them"
                for name in sorted(survey.fixed_types)
            ),
        ]

    def _run(self, kept: Sequence[Rounding]) -> _Results:
        return [as_doubles(leaf) for leaf in self.reruns.with_only(kept)]

    def _still_wrong(self, results: _Results, want: _Results) -> list[Array]:
        """A kernel's results still have their own type, so they are allowed its rounding."""
        types = self.outcome.survey.result_types
        precision = max((_EPSILONS.get(name, _EPSILON_OF_A_BYTE) for name in types), default=0)
        return [
            ~(
                d.tolerance
                | dataclasses.replace(
                    d.within(F32_NOISE * bool(precision)), rtol=precision * is_float(d.dtype)
                )
            ).holds(own, right)
            for d, own, right in zip(self.differences, results, want, strict=True)
        ]

    def _rest(self, left: Sequence[Array]) -> str:
        first, marks = next((d, m) for d, m in zip(self.differences, left, strict=True) if m.any())
        count = _terminal.counted(_count(left), "element")
        return f"{count} stay wrong, in {words.region(first.name, marks)}"

    def _distance(self, first: _Results, second: _Results, where: Sequence[Array]) -> float:
        """The root of the mean square, in typical elements."""
        errors = np.concatenate(
            [
                errors_of(a[marks], b[marks]) / difference.typical
                for difference, a, b, marks in zip(
                    self.differences, first, second, where, strict=True
                )
            ]
        )
        return math.sqrt(np.mean(np.minimum(errors, _GREATEST_ERROR) ** 2))

    def _blame(self, lines: list[Rounding], base: _Results, where: Sequence[Array]) -> list[str]:
        """Lets each line round alone, and sees how far that moves the results."""

        def effect(kept: Sequence[Rounding]) -> float:
            return self._distance(self._run(kept), base, where)

        while len(lines) > _MOST_TRIED_ALONE:
            lines = max(lines[: len(lines) // 2], lines[len(lines) // 2 :], key=effect)
        ranked = sorted(((effect([line]), line) for line in lines), key=lambda pair: -pair[0])
        if not ranked or ranked[0][0] == 0:
            return ["no single line of the kernels adds to the error"]
        (most, worst), *others = ranked
        said = [f"most error enters at {words.quoted(worst.file, worst.line)}"]
        said.append(f"  which rounds to {worst.type}")
        if others and others[0][0] > 0:
            less, line = others[0]
            said[-1] += f"; {words.place(line.file, line.line)} adds {less / most:.0%} as much"
        return said


def _count(marks: Sequence[Array]) -> int:
    return sum(int(np.count_nonzero(one)) for one in marks)
