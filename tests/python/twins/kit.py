"""Registers the pairs, and has the helpers that their kernels share."""

import contextlib
import dataclasses
import inspect
import math
import re
from collections.abc import Callable, Sequence

import jax
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

ANY = pl.BlockSpec(memory_space=pl.ANY)
VMEM = pl.BlockSpec(memory_space=pltpu.VMEM)
SMEM = pl.BlockSpec(memory_space=pltpu.SMEM)
DMA = pltpu.SemaphoreType.DMA
REGULAR = pltpu.SemaphoreType.REGULAR
TILE = (8, 128)

if jax.__version_info__ < (0, 11):
    # JAX 0.10 has only this name for it.
    pltpu.TensorCoreMesh = pltpu.create_tensorcore_mesh


@dataclasses.dataclass
class Pair:
    function: Callable
    kind: str
    # The finding's headline must contain these words, such as the variable's name.
    words: str
    severity: str
    # These are the twin's other findings, as "severity[kind]". All truly follow from its fault.
    also: Sequence[str]
    # The twin adds these findings only in a schedule in which its race goes wrong.
    if_unlucky: Sequence[str]
    options: dict

    @property
    def source(self):
        return inspect.getsource(self.function)

    @property
    def marked_lines(self):
        lines, first = inspect.getsourcelines(self.function)
        return {n for n, line in enumerate(lines, first) if line.rstrip().endswith("# here")}


PAIRS: dict[str, Pair] = {}


def twin(kind, words, severity="error", also=(), if_unlucky=(), **options):
    """Registers a pair. `options` are those of `simulate()`."""

    def register(function):
        PAIRS[function.__name__] = Pair(function, kind, words, severity, also, if_unlucky, options)
        return function

    return register


@contextlib.contextmanager
def skipped_if_jax_is_too_old(source=""):
    """JAX 0.11 has no copy without a semaphore, no `src_sem` and no `output_wait_read_only`."""
    if jax.__version_info__ < (0, 11) and "jnp.empty" in source:
        pytest.skip("`jnp.empty` gives zeros before JAX 0.11")
    try:
        yield
    except TypeError as error:
        lacks = re.search("argument:? '(sem|src_sem|output_wait_read_only)'", str(error))
        if lacks and jax.__version_info__ < (0, 12):
            pytest.skip(f"new in JAX 0.12: {error}")
        raise


def numbers(*shape, dtype=np.float32):
    """Returns numbers that all differ, so that no two writes are harmless by chance."""
    return np.arange(1, math.prod(shape) + 1).reshape(shape).astype(dtype)


def array(*shape, dtype=np.float32):
    return jax.ShapeDtypeStruct(shape, dtype)


def vmem(*shape, dtype=np.float32):
    return pltpu.VMEM(shape, dtype)


def call(kernel, out, in_specs, scratch=(), out_specs=VMEM, grid=(), **params):
    """Returns a `pallas_call`, with `params` as its CompilerParams."""
    return pl.pallas_call(
        kernel,
        out_shape=array(*out.shape, dtype=out.dtype),
        grid=grid,
        in_specs=in_specs,
        out_specs=out_specs,
        scratch_shapes=scratch,
        compiler_params=pltpu.CompilerParams(**params),
    )


def rows(count=8):
    """Returns a BlockSpec that gives each grid step the next `count` rows."""
    return pl.BlockSpec((count, 128), lambda i: (i, 0))
