"""Finds the results of kernels that decide addresses or control flow later in an estimate."""

import collections
import math
from collections.abc import Callable, Sequence
from typing import Any

from jax._src.lib.mlir import ir

from pallas_sim._jax import kernel_call, liveness, walk

# An estimate computes no larger result, nor so what that is computed from.
MOST_ELEMENTS = 1 << 22

# Takes a kernel and the results that it is to compute. Says which operands it then needs.
type NeededOperands = Callable[[Any, Sequence[int]], Sequence[bool]]


def mark(module: Any, needed_operands: NeededOperands) -> None:
    """Tells each kernel which of its results to compute."""
    search = _Search(module, needed_operands)
    search.run()
    for kernel, results in search.steering.items():
        kernel_call.set_mark(kernel, kernel_call.STEERING_RESULTS, sorted(results))


class _Search(liveness.Search):
    """Only what decides a launch's time is live."""

    def __init__(self, module: Any, needed_operands: NeededOperands) -> None:
        super().__init__(module)
        self._needed_operands = needed_operands
        self.steering: dict[Any, set[int]] = collections.defaultdict(set)
        self._kernels = set(filter(kernel_call.is_kernel, walk.all_ops(module)))

    def is_root(self, op: Any) -> bool:
        return op in self._kernels

    def operands_of(self, op: Any) -> list[Any]:
        if op not in self._kernels:
            return list(op.operands)
        needed = self._needed_operands(op, sorted(self.steering.get(op, ())))
        return [value for value, is_needed in zip(op.operands, needed, strict=False) if is_needed]

    def sources_of(self, value: Any) -> list[Any]:
        sources = super().sources_of(value)
        op = value.owner.operation if isinstance(value, ir.OpResult) else None
        if op not in self._kernels or math.prod(value.type.shape) > MOST_ELEMENTS:
            return sources
        self.steering[op].add(value.result_number)
        return self.operands_of(op)
