"""Says where a function's results differ from a reference's, in its kernels' own terms."""

import dataclasses
import html
from collections.abc import Callable, Sequence
from typing import Any

from pallas_sim import _options, _terminal
from pallas_sim._report import Record


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """What `compare` gives. It is true if the results agree, and its `str` is the explanation."""

    ok: bool
    # The two functions' results, with NumPy arrays as their leaves.
    actual: Any
    expected: Any
    # As in `Run`.
    findings: list[Record]
    # Each has its text, and may have a picture to show in its place.
    _parts: Sequence[tuple[str, str]]

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = "\n".join(text for text, _ in self._parts).split("\n")
        return "\n".join(map(_terminal.printable, lines))

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return "".join(
            picture or f'<pre style="margin:0">{html.escape(text)}</pre>'
            for text, picture in self._parts
        )


def compare(
    fn: Callable[..., Any],
    reference: Callable[..., Any],
    /,
    *args: Any,
    rtol: float | None = None,
    atol: float | None = None,
    rerun: bool = True,
    chip: _options.Path | None = None,
    **options: Any,
) -> Comparison:
    """Runs `fn(*args)` and `reference(*args)`, and traces their differences to kernels' lines.

    Args:
        fn: A function that launches kernels. It may be called several times.
        reference: A function with the right results: arrays, or trees of them.
        *args: Arrays, plain Python values and trees of them.
        rtol: An element is wrong if it is off by more than `atol + rtol * abs(expected)`.
        atol: If only one of the two is given, the other is 0. Without both, the results' types
            decide: integers must be equal, and floats get a tolerance that the text gives.
        rerun: Whether to run `fn` again with other rounding, if its floats are wrong.
        chip: As for `simulate`. The default is the slice of the enclosing run, or else a v6e.
        **options: As for `simulate`.

    Raises:
        UsageError: For a bad option, or results that differ in their structure or their shapes.
        jax.errors.JaxRuntimeError: For an error finding.
    """
    # These import JAX, which is left to the program.
    from pallas_sim._compare import explanation, runs
    from pallas_sim._compare.differences import Tolerance

    tolerance = Tolerance.given(rtol, atol)
    outcome = runs.run_both(fn, reference, args, runs.options_for(chip, options, args))
    ok, parts = explanation.explain(outcome, tolerance, rerun)
    return Comparison(ok, outcome.actual, outcome.expected, outcome.findings, parts)
