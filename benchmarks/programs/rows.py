"""The published times, their split into halves, and the program that each row ran."""

import csv
import dataclasses
import functools
import hashlib
import json
import operator
import subprocess
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np

DATA = Path(__file__).with_name("data") / "xla_ops.csv"

_SINGLE_OPS: dict[str, Callable[..., Any]] = {
    "jnp.matmul": jnp.matmul,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
}


@dataclasses.dataclass(frozen=True)
class Row:
    id: str
    chip: str
    kernel: str
    source: str
    config: dict[str, Any]
    seconds: float
    is_eager: bool
    held_out: bool = False

    @property
    def family(self) -> str:
        if self.kernel not in _SINGLE_OPS:
            return "whole programs"
        return "matmuls" if "m" in self.config else "elementwise ops"

    @property
    def problem(self) -> str:
        """Rows of one shape stay together, as do a program and its twin with a kernel."""
        return (
            json.dumps(self.config, sort_keys=True) if self.kernel in _SINGLE_OPS else self.kernel
        )


def read(path: Path = DATA) -> list[Row]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = [
            Row(
                line["id"],
                line["chip"],
                line["kernel"],
                line["kernel_source"],
                json.loads(line["config"]),
                float(line["seconds"]),
                "eagerly" in line["how_measured"],
            )
            for line in csv.DictReader(file)
        ]
    held_out: set[str] = set()
    for family in {row.family for row in rows}:
        problems = {row.problem for row in rows if row.family == family}
        held_out.update(sorted(problems, key=lambda p: hashlib.sha256(p.encode()).digest())[1::2])
    return [dataclasses.replace(row, held_out=row.problem in held_out) for row in rows]


def program_of(row: Row, jaxbench: Path) -> tuple[Callable[..., Any], Sequence[Any]]:
    """A function and its arguments, as `estimate` takes them."""
    if row.kernel in _SINGLE_OPS:
        c = row.config
        shapes = [(c["m"], c["k"]), (c["k"], c["n"])] if "m" in c else [c["shape"]] * 2
        return _SINGLE_OPS[row.kernel], [jax.ShapeDtypeStruct(s, jnp.float16) for s in shapes]
    module = _module(row.source, jaxbench)
    module.create_inputs = functools.partial(module.create_inputs, dtype=jnp.bfloat16)
    args = jax.eval_shape(module.create_inputs)
    if not row.is_eager:
        return module.workload, args
    return _one_op_at_a_time(module, args)


def _module(source: str, jaxbench: Path) -> Any:
    commit, _, path = source.partition("/blob/")[2].partition("/")
    text = subprocess.check_output(["git", "-C", jaxbench, "show", f"{commit}:{path}"], text=True)
    module: Any = types.ModuleType("jaxbench_program")
    sys.modules[module.__name__] = module
    exec(compile(text, path, "exec"), vars(module))
    if hasattr(module, "pltpu"):
        # The two kernels were written for a JAX that had `repeat`.
        module.pltpu = types.SimpleNamespace(**vars(module.pltpu), repeat=_repeat)
    return module


def _repeat(x: jax.Array, repeats: int, axis: int) -> jax.Array:
    return jnp.tile(x, [repeats if d == axis else 1 for d in range(x.ndim)])


def _one_op_at_a_time(module: Any, shapes: Sequence[Any]) -> tuple[Callable[..., Any], list[Any]]:
    """Such a program reads its integer arguments in Python, and XLA fuses none of its ops."""

    def are_values(x: Any) -> bool:
        return bool(jnp.issubdtype(x.dtype, jnp.integer))

    values = jax.jit(lambda: [x if are_values(x) else None for x in module.create_inputs()])()

    def with_values(*arrays: Any) -> Any:
        rest: Iterator[Any] = iter(arrays)
        return module.workload(*(next(rest) if x is None else np.asarray(x) for x in values))

    args = [x for x in shapes if not are_values(x)]
    return functools.partial(_with_barriers, jax.make_jaxpr(with_values)(*args)), args


def _with_barriers(closed: Any, *args: Any) -> list[Any]:
    jaxpr = closed.jaxpr
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *args], strict=True))
    for equation in jaxpr.eqns:
        operands = [
            x.val if isinstance(x, jax.extend.core.Literal) else known[x] for x in equation.invars
        ]
        primitive = equation.primitive
        results = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
        results = jax.lax.optimization_barrier(results if primitive.multiple_results else [results])
        known.update(zip(equation.outvars, results, strict=True))
    return [known[x] for x in jaxpr.outvars]
