"""What a search gives."""

import dataclasses
import re
import textwrap
from collections.abc import Callable
from typing import Any

from pallas_sim import _terminal
from pallas_sim._report import Record
from pallas_sim._search.bench import Args

_IMPORTS = {"jax": "import jax", "jnp": "import jax.numpy as jnp", "np": "import numpy as np"}


@dataclasses.dataclass(frozen=True, eq=False)
class SearchResult:
    """What `search` gives. Its `str` is a report for people."""

    # The smallest failing input, for `fn(*args)`, or None if no input failed.
    args: Args | None
    # That input's findings, as in `Run`.
    findings: list[Record] = dataclasses.field(repr=False)
    # If it failed with the function's own exception, the traceback.
    error: str = dataclasses.field(repr=False)
    # A test that runs that input.
    code: str = dataclasses.field(repr=False)
    # Each warning that any input showed, with the first such input.
    warnings: list[tuple[Record, Args]] = dataclasses.field(repr=False)
    # How many inputs were tried, those of the shrinking too.
    tried: int
    interrupted: bool
    _notes: list[str] = dataclasses.field(repr=False)

    def __str__(self) -> str:
        from pallas_sim._search.literals import literal

        shown = {finding.text for finding in self.findings}
        paragraphs = [
            f"{warning}\nThe first input with this warning: "
            + textwrap.shorten(literal(args), 600, placeholder=" ...")
            for warning, args in self.warnings
            if warning.text not in shown
        ]
        paragraphs += [*map(str, self.findings), self.error, self.code, "\n".join(self._notes)]
        text = "\n\n".join(paragraph.rstrip() for paragraph in paragraphs if paragraph)
        return "\n".join(map(_terminal.printable, text.split("\n")))


def code_of_test(fn: Callable[..., Any], args: Args, options: dict[str, Any]) -> str:
    """`options` are those of `simulate`."""
    from pallas_sim._search.literals import call, literal

    name = getattr(fn, "__name__", "")
    name = name if name.isidentifier() else "fn"
    arguments = "".join(f"            {literal(arg)},\n" for arg in args)
    test = (
        f"def test_{name.lstrip('_')}():\n"
        f"    with {call('pallas_sim.simulate', options)}:\n"
        f"        {name}(\n{arguments}        )\n"
    )
    imports = [line for module, line in _IMPORTS.items() if re.search(rf"\b{module}\.", test)]
    return "\n".join([*imports, "import pallas_sim", "", "", test])
