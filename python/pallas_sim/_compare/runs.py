"""Runs the two functions in a run of their own, and again in one that no other hears of."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pallas_sim import _engine, _options, _run, _simulate
from pallas_sim._compare.differences import Array, is_narrow_float
from pallas_sim._errors import UsageError
from pallas_sim._jax import origins, target
from pallas_sim._jax.widening import Rounding, Survey
from pallas_sim._report import Record

# It gives the tags of each leaf of the results, or None if the program cannot be followed.
type _FindTags = Callable[[origins.Origins], Sequence[Array | None] | None]

# A comparison takes these from the enclosing run, beside its slice.
_INHERITED = (
    *("seed", "numerics", "label_prints", "fill_nan", "precision", "xla_parity"),
    *("spin_budget", "threads", "watchdog", "allow"),
)
_FLOATS = {"f32": jnp.float32, "bf16": jnp.bfloat16, "f16": jnp.float16}


@dataclasses.dataclass(frozen=True)
class Call:
    """A function with its arguments. Only the arrays among those are traced."""

    function: Callable[..., Any]
    tree: Any
    leaves: list[Any]

    @staticmethod
    def of(function: Callable[..., Any], args: Sequence[Any]) -> "Call":
        leaves, tree = jax.tree.flatten(tuple(args))
        return Call(function, tree, leaves)

    @property
    def arrays(self) -> list[Any]:
        return list(filter(_is_array, self.leaves))

    def on(self, arrays: Sequence[Any]) -> Any:
        given = iter(arrays)
        leaves = [next(given) if _is_array(leaf) else leaf for leaf in self.leaves]
        return self.function(*self.tree.unflatten(leaves))

    def eagerly(self, change: Callable[[Any], Any] = lambda array: array) -> Any:
        # The function may donate or overwrite what it gets.
        return _on_host(self.on([change(array).copy() for array in self.arrays]))

    def traced(self) -> Any:
        """None if the function needs its arrays' values, or fails, as it will again eagerly."""
        with contextlib.suppress(Exception):
            return jax.jit(lambda arrays: self.on(arrays), keep_unused=True).trace(self.arrays)
        return None


@dataclasses.dataclass
class Outcome:
    fn: Call
    reference: Call
    options: _options.Options
    actual: Any
    expected: Any
    findings: list[Record]
    lineage: _engine.Lineage
    # How many of the lineage's launches are those of `fn`.
    launches: int
    survey: Survey
    was_traced: bool
    find_tags: _FindTags


def options_for(
    chip: _options.Path | None, given: dict[str, Any], args: Sequence[Any]
) -> _options.Options:
    leaves = jax.tree.leaves(args)
    if any(isinstance(leaf, jax.Ref | jax.core.Tracer | jax.ShapeDtypeStruct) for leaf in leaves):
        raise UsageError(
            "compare needs arrays with values: call it outside jax.jit, and let `fn` make its refs"
        )
    if given.get("timing_only"):
        raise UsageError("compare needs values, so it cannot be timing only")
    chosen: dict[str, Any] = {"chip": chip or "v6e"}
    if _run.active:
        outer = _run.active[-1].options
        chosen |= {name: getattr(outer, name) for name in _INHERITED}
        chosen["chip"] = chip or outer.chip
        slice_ = {"devices": outer.devices, "topology": "" if chip else outer.topology}
    else:
        devices = (d for leaf in leaves if isinstance(leaf, jax.Array) for d in leaf.devices())
        slice_ = {"devices": 1 + max((device.id for device in devices), default=0)}
    if not given.keys() & {"devices", "topology"}:
        chosen |= slice_
    return _options.Options(**chosen | given)


def run_both(
    fn: Callable[..., Any],
    reference: Callable[..., Any],
    args: Sequence[Any],
    options: _options.Options,
) -> Outcome:
    for name, function in (("fn", fn), ("reference", reference)):
        if not callable(function):
            raise UsageError(f"{name} must be a function, not {type(function).__name__}")
    call, reference_call = Call.of(fn, args), Call.of(reference, args)
    lineage, survey = _engine.Lineage(), Survey(matmuls_round=options.precision != "host")
    with _start(dataclasses.replace(options, _lineage=lineage), _run.Role.NESTED) as run:
        target.current().marks_pipeline_steps = True
        target.current().edit_kernel = survey.look_at
        if traced := call.traced():
            compiled = (lowered := traced.lower()).compile()
            actual = _on_host(compiled(call.arrays))
        else:
            actual = call.eagerly()
        target.current().edit_kernel = None
        launches, findings = lineage.launch_count, run.findings
        expected = reference_call.eagerly()
    numbers = range(launches)
    find: _FindTags
    if traced:
        devices = [device.id for device in compiled.runtime_executable().local_devices()]
        values = [functools.partial(_value_of, array) for array in call.arrays]
        find = functools.partial(origins.follow, lowered, devices, values, lineage, numbers)
    else:
        find = functools.partial(_tags_by_value, jax.tree.leaves(actual), lineage, numbers)
    return Outcome(
        call, reference_call, options, actual, expected, findings, lineage, launches, survey,
        traced is not None, find,
    )  # fmt: skip


class Reruns:
    """Runs the functions again with other rounding. Each gives its result's leaves."""

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self._traced = outcome.fn.traced() if outcome.was_traced else None

    def with_only(self, kept: Collection[Rounding]) -> list[Array]:
        call, chip = self._outcome.fn, target.current().chip
        widen = functools.partial(self._outcome.survey.widen, kept, chip.tensor_core.vmem_bytes)
        target.current().edit_kernel = widen
        jax.clear_caches()
        try:
            if self._traced is None:
                return list(jax.tree.leaves(call.eagerly()))
            return list(jax.tree.leaves(_on_host(self._traced.lower().compile()(call.arrays))))
        finally:
            target.current().edit_kernel = None

    def wide_reference(self) -> list[Array] | None:
        """The reference with f32 in the place of narrower arguments, if it has and takes those."""
        reference = self._outcome.reference
        if any(is_narrow_float(array.dtype) for array in reference.arrays):
            with contextlib.suppress(Exception):
                return list(jax.tree.leaves(reference.eagerly(_widened)))
        return None


@contextlib.contextmanager
def reruns_of(outcome: Outcome) -> Iterator[Reruns]:
    files: dict[str, Any] = dict.fromkeys(_options.OUTPUTS)
    # Memory that is never written must hold what it did the first time, so that is still followed.
    quiet = dataclasses.replace(outcome.options, numerics=False, strict=False, **files)
    with _start(quiet, _run.Role.PRIVATE):
        yield Reruns(outcome)


def _start(
    options: _options.Options, role: _run.Role
) -> contextlib.AbstractContextManager[_run.Run]:
    return _simulate.start(options, role, names_rules=False, is_quiet=True)


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray)


def _widened(array: Any) -> Any:
    return array.astype(np.float32) if is_narrow_float(array.dtype) else array


def _value_of(array: Any) -> Array | None:
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        return None
    return np.asarray(array, jax.dtypes.canonicalize_dtype(array.dtype))


def _on_host(results: Any) -> Any:
    return jax.tree.map(np.asarray, results)


def _tags_by_value(
    leaves: Sequence[Array], lineage: _engine.Lineage, numbers: range, found: origins.Origins
) -> list[Array | None]:
    """Knows a result by its values: all of one output, or of those of several devices in a row."""
    outputs: dict[tuple[int, int], dict[int, int]] = {}
    for number in numbers:
        launch = lineage.launch(number)
        for index in range(len(launch.results)):
            outputs.setdefault((launch.call, index), {})[launch.rank] = number

    def holds(part: Array, number: int, index: int) -> bool:
        result = lineage.launch(number).results[index]
        array = lineage.array(result.array)
        stored = part.astype(_FLOATS.get(array.type, part.dtype))
        is_same = stored.tobytes() == result.values and part.size == np.prod(array.shape)
        return bool(is_same and np.array_equal(stored.astype(part.dtype), part, equal_nan=True))

    def tags_of(leaf: Array) -> Array | None:
        for (_, index), by_rank in reversed(outputs.items()):
            in_order = [number for _, number in sorted(by_rank.items())]
            for launches in (in_order, in_order[:1]):
                parts = list(
                    zip(np.array_split(leaf.ravel(), len(launches)), launches, strict=True)
                )
                if all(holds(part, number, index) for part, number in parts):
                    tags = [found.add_output(number, index, part.size) for part, number in parts]
                    return np.concatenate(tags).reshape(leaf.shape)
        return None

    return list(map(tags_of, leaves))
