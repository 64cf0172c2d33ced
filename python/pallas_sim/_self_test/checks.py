"""What the self-test expects of its kernels, by the feature of seam.py that each check is for.

A feature without a check is still probed for its names, and must not break the required checks.
"""

import contextlib
import dataclasses
import functools
import linecache
import tempfile
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from pallas_sim._errors import kinds_of
from pallas_sim._jax import seam
from pallas_sim._options import Options
from pallas_sim._report import Record
from pallas_sim._run import Run, Simulation
from pallas_sim._self_test import kernels
from pallas_sim._self_test.kernels import X

type _Body = Callable[[Run], None]


@dataclasses.dataclass(frozen=True)
class Check:
    serves: str
    name: str
    body: _Body
    options: dict[str, Any]

    def run(self) -> None:
        """Unlike `simulate`, it prints nothing and reads no project's allow rules."""
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            simulation = Simulation(Options(**self.options), project=None)
            try:
                self.body(Run(simulation))
            finally:
                simulation.close()
                simulation.deliver()


CHECKS: list[Check] = []


def _check(serves: str, name: str, **options: Any) -> Callable[[_Body], None]:
    return lambda body: CHECKS.append(Check(serves, name, body, options))


def _expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def _expect_right(run: Run, got: Any, wanted: Any) -> None:
    _expect(np.array_equal(got, wanted), "the values are wrong")
    _expect(run.kernels, "the kernel did not reach the simulator")
    for finding in run.findings:
        raise AssertionError(f"a correct kernel has a finding: {finding.message}")


def _finding(run: Run, kind: str, function: Callable[..., Any], *args: Any) -> Record:
    """The call must give that kind and no other, and raise it if it is an error."""
    raised: frozenset[str] = frozenset()
    try:
        np.asarray(function(*args))
    except jax.errors.JaxRuntimeError as error:
        if not (raised := kinds_of(error)):
            raise
    found = "; ".join(f"{finding.kind}: {finding.message}" for finding in run.findings)
    _expect({f.kind for f in run.findings} == {kind}, f"expected {kind}, but got {found or 'none'}")
    _expect(raised or run.findings[0].severity == "warning", "the error was not raised")
    return run.findings[0]


@_check(seam.REQUIRED, "the chip", chip="v5p", devices=2)
def _(run: Run) -> None:
    seen = jax.default_backend(), jax.device_count(), pltpu.get_tpu_info().generation
    _expect(seen == ("tpu", 2, 5), f"the program sees {seen}")


@_check(seam.REQUIRED, "a matmul over a grid")
def _(run: Run) -> None:
    b = np.tile(X, (8, 1))
    program = jax.jit(lambda x: kernels.add_products(np.array([1, 0], np.int32), x, b, x + 1))
    _expect_right(run, program(X), X + 1 + np.roll(X, 8, axis=0) @ b.T)


@_check(seam.REQUIRED, "a race")
def _(run: Run) -> None:
    _expect_right(run, kernels.fetch(X, 1, 0), X)
    _finding(run, "race", kernels.fetch, X, 0, 1)


@_check(seam.REQUIRED, "a deadlock")
def _(run: Run) -> None:
    _finding(run, "deadlock", kernels.fetch, X, 2, 0)


@_check(seam.REQUIRED, "a limit on VMEM")
def _(run: Run) -> None:
    params = pltpu.CompilerParams(vmem_limit_bytes=X.nbytes)
    _finding(run, "memory-exceeded", lambda: kernels.double(X, compiler_params=params))


@_check(seam.REQUIRED, "emit_pipeline")
def _(run: Run) -> None:
    _expect_right(run, kernels.copy_in_a_pipeline(X, 2), X)


@_check(seam.REQUIRED, "a copy between devices", devices=2)
def _(run: Run) -> None:
    swap = jax.jit(kernels.swap_halves, static_argnums=1)
    _expect_right(run, swap(X, True), np.roll(X, 8, axis=0))
    _finding(run, "missing-barrier", swap, X, False)


@_check(seam.REQUIRED, "a gather on a SparseCore")
def _(run: Run) -> None:
    ids = np.arange(15, 0, -2, dtype=np.int32)
    try:
        _expect_right(run, kernels.gather_on_a_sparse_core(X, ids), X[ids])
    except jax.errors.JaxRuntimeError as error:
        # A new op of SparseCores is refused by name, and need not stop those who use none.
        if kinds_of(error) != {"not-simulated"}:
            raise


@_check(seam.LINES, "the lines of a race")
def _(run: Run) -> None:
    sites = _finding(run, "race", kernels.fetch, X, 0, 1).sites
    read, copy = (linecache.getline(site.file, site.line) for site in sites[:2])
    _expect("= stage[...]" in read and "async_copy" in copy, "it names other lines")


@_check(seam.NAMES, "the name of a scoped ref")
def _(run: Run) -> None:
    message = _finding(run, "race", kernels.fetch, X, 0, 1).message
    _expect("`stage`" in message, f"the finding is: {message}")


@_check(seam.PIPELINES, "a block that emit_pipeline revisits")
def _(run: Run) -> None:
    _finding(run, "output-revisited", kernels.copy_in_a_pipeline, X, 3)


@_check(seam.UNDEFINED, "undefined data from an earlier program")
def _(run: Run) -> None:
    _finding(run, "uninitialized-read", lambda: kernels.double(jax.lax.empty(X.shape, X.dtype)))


@_check(seam.UNSIGNED, "an unsigned sum", numerics=True)
def _(run: Run) -> None:
    x = np.full(X.shape, 2**30, np.uint32)
    _expect_right(run, kernels.double(x), 2 * x)


@_check(seam.EXPORTS, "an exported program")
def _(run: Run) -> None:
    exported = jax.export.export(jax.jit(kernels.double), platforms=["tpu"])(X)
    _expect_right(run, exported.call(X), 2 * X)


@_check(seam.COSTS, "a kernel's cost_estimate")
def _(run: Run) -> None:
    cost = pl.CostEstimate(flops=1234, transcendentals=0, bytes_accessed=0)
    compiled = jax.jit(functools.partial(kernels.double, cost_estimate=cost)).lower(X).compile()
    _expect(compiled.cost_analysis()["flops"] == cost.flops, "its flops are not counted")


@_check(seam.SPEED, "a ragged dot")
def _(run: Run) -> None:
    weights = np.stack([X.T, X.T + 1])
    got = jax.jit(jax.lax.ragged_dot)(X, weights, np.array([5, 11], np.int32))
    wanted = np.concatenate([X[:5] @ weights[0], X[5:] @ weights[1]])
    _expect(np.array_equal(got, wanted), "the values are wrong")


@_check(seam.VARIABLES, "a kernel with the debugger's notes", capture="run.capture")
def _(run: Run) -> None:
    _expect_right(run, kernels.fetch(X, 1, 0), X)
