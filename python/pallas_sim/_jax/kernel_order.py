"""Moves independent kernels between a SparseCore kernel and the first use of its results.

A TPU's XLA does so, and the TensorCore then works while the SparseCores do. Here a device launches
its kernels in the order of their ops, and _xla/plan.py can move only XLA's own ops.
"""

from typing import Any

from jax._src.lib.mlir import ir

from pallas_sim._jax import kernel_call, liveness, meshes, walk
from pallas_sim._jax.ir_edits import blocks, ops
from pallas_sim._xla import overlap


def hide_sparse_cores(module: Any) -> None:
    functions = {
        op.attributes["sym_name"].value: op for op in ops(module.body) if op.name == "func.func"
    }
    inside: dict[str, list[Any]] = {}

    def telling_ops(root: Any) -> list[Any]:
        """Its kernels, and what else must keep its order."""
        found = []
        for op in walk.all_ops(root):
            if op.name == "func.call":
                name = op.attributes["callee"].value
                if name not in inside:
                    inside[name] = telling_ops(functions[name])
                found += inside[name]
            elif op.name != "func.func" and _is_telling(op):
                found.append(op)
        return found

    for outer in walk.all_ops(module)[:-1]:
        for block in blocks(outer):
            *body, end = ops(block)
            _reorder({op: telling_ops(op) for op in body}, end)


def _is_telling(op: Any) -> bool:
    return kernel_call.is_kernel(op) or meshes.is_collective(op) or liveness.has_effect(op)


def _is_sparse(telling: list[Any]) -> bool:
    return bool(telling) and all(
        kernel_call.is_kernel(op) and kernel_call.uses_sparse_cores(op) for op in telling
    )


def _reorder(telling: dict[Any, list[Any]], end: Any) -> None:
    with_kernels = [found for found in telling.values() if found]
    sparse = sum(map(_is_sparse, with_kernels))
    if sparse == 0 or len(with_kernels) - sparse < 2:
        return
    if not all(_is_self_contained(op) for found in with_kernels for op in found):
        return
    needs = {op: [maker for maker in _makers(op) if maker in telling] for op in telling}
    for op in overlap.order(needs, {op for op, found in telling.items() if _is_sparse(found)}, {}):
        op.move_before(end)


def _is_self_contained(op: Any) -> bool:
    """Whether nothing but its operands and its results ties it to other ops."""
    if not kernel_call.is_kernel(op) or liveness.has_effect(op):
        return False
    return not kernel_call.reaches_beyond_launch(op)


def _makers(op: Any) -> list[Any]:
    used = (value for inner in walk.all_ops(op) for value in inner.operands)
    return [value.owner.operation for value in used if isinstance(value, ir.OpResult)]
