"""How long a function takes, without computing its results."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from pallas_sim import _display, _options, _run, _simulate, _terminal
from pallas_sim._report import Record


@dataclasses.dataclass(frozen=True)
class Estimate:
    """The predicted time of a function."""

    # The sum over its launches, without XLA's own ops between them.
    seconds: float
    cycles: int
    # As in `Run`.
    kernels: list[Record] = dataclasses.field(repr=False)
    findings: list[Record] = dataclasses.field(repr=False)
    # From its start to its end, with XLA's ops and with what overlaps. Those make it rougher.
    program_seconds: float = 0.0
    program: Record = dataclasses.field(default_factory=Record, repr=False)

    def _repr_html_(self) -> str:
        return _display.estimate_html(self)


def estimate(
    fn: Callable[..., Any], /, *args: Any, chip: _options.Path | None = None, **options: Any
) -> Estimate:
    """Predicts how long `fn(*args)` takes on a TPU, and how long its kernels do, if it has any.

    Args:
        fn: A function that `jax.jit` can trace.
        *args: Arrays, `jax.ShapeDtypeStruct`s, plain Python values and trees of them. Only what
            decides addresses or control flow needs values, and nothing else takes host memory.
        chip: As for `simulate`. The default is the slice of the enclosing run, or else one v6e.
        **options: As for `simulate`.

    Raises:
        UsageError: For a bad option, or if the time depends on values that are missing.
        jax.errors.JaxRuntimeError: For an error finding.
    """
    result = measure(fn, args, {}, with_slice(chip, options), [], _run.Role.NESTED)
    for note in result.program.notes:
        _terminal.say(f"pallas-sim: in program_seconds, {_terminal.printable(note)}")
    return result


def with_slice(chip: _options.Path | None, options: dict[str, Any]) -> dict[str, Any]:
    """All the arguments for `simulate`."""
    inherited: dict[str, Any] = {"chip": chip or "v6e"}
    if chip is None and _run.active:
        outer = _run.active[-1].options
        inherited["chip"] = outer.chip
        if not options.keys() & {"devices", "topology"}:
            inherited.update(devices=outer.devices, topology=outer.topology)
    return {**inherited, **options, "timing_only": True}


def measure(
    fn: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    options: dict[str, Any],
    findings: list[Record],
    role: _run.Role,
) -> Estimate:
    """Adds to `findings` even when it raises."""
    with _simulate.start(_options.Options(**options), role, names_rules=False) as run:
        from pallas_sim._jax import shape_only

        try:
            shape_only.run(fn, args, kwargs)
        finally:
            findings += run.findings
    seconds = sum((launch.seconds for launch in run.kernels), 0.0)
    program = run.program
    return Estimate(
        seconds,
        sum(launch.cycles for launch in run.kernels),
        run.kernels,
        run.findings,
        program.seconds,
        program,
    )
