"""Small changes to a StableHLO module, for the rewrites to build on."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import hlo, sdy

_SHARDINGS = ("in_shardings", "out_shardings", "sdy.sharding")


def blocks(op: Any) -> Iterator[Any]:
    for region in op.regions:
        yield from region.blocks


def ops(block: Any) -> list[Any]:
    return [view.operation for view in block.operations]


def clone(module: Any) -> Any:
    with module.context:
        copy = ir.Module.create(module.operation.location)
    for name in module.operation.attributes:
        copy.operation.attributes[name] = module.operation.attributes[name]
    for op in module.body.operations:
        op.operation.clone(ip=ir.InsertionPoint(copy.body))
    return copy


def scalar(value: int) -> Any:
    return hlo.constant(ir.DenseElementsAttr.get(np.array(value, np.int32)))


def is_zero(value: Any) -> Any:
    return hlo.compare(value, scalar(0), hlo.ComparisonDirectionAttr.get("EQ"))


def zeros(type_: Any) -> Any:
    if not isinstance(type_, ir.RankedTensorType):
        return hlo.create_token()
    zero = hlo.convert(ir.RankedTensorType.get([], type_.element_type), scalar(0))
    return hlo.broadcast_in_dim(type_, zero, [])


def integer(value: int, bits: int = 64) -> Any:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(bits), value)


def append(op: Any, name: str, item: Any) -> None:
    """Adds to a list among the op's attributes, if it has that list."""
    if name in op.attributes:
        op.attributes[name] = ir.ArrayAttr.get([*op.attributes[name], item])


def extend(op: Any, operands: Sequence[Any], result_types: Sequence[Any], mesh: Any = None) -> Any:
    """Replaces `op` with one that has more operands and results, all of them replicated scalars.

    `mesh` serves where the op has no sharding to take one from.
    """
    new = ir.Operation.create(
        op.name,
        results=[*op.results.types, *result_types],
        operands=[*op.operands, *operands],
        attributes={name: op.attributes[name] for name in op.attributes},
        regions=len(op.regions),
        loc=op.location,
        ip=ir.InsertionPoint(op),
    ).operation
    for old_region, region in zip(op.regions, new.regions, strict=True):
        for block in list(old_region.blocks):
            block.append_to(region)
    for old_result, result in zip(op.results, new.results, strict=False):
        old_result.replace_all_uses_with(result)
    op.erase()
    if (mesh := mesh_reference(new) or mesh) is not None:
        for name, shardings in _shardings(new).items():
            added = [replicated(mesh)] * len(operands if name == "in_shardings" else result_types)
            new.attributes[name] = sdy.TensorShardingPerValueAttr.get([*shardings, *added])
    return new


def replicated(mesh: Any) -> Any:
    """The sharding of a scalar."""
    return sdy.TensorShardingAttr.get(mesh, [])


def mesh_reference(op: Any) -> Any:
    """The mesh that the op's shardings name, or None if it has none."""
    some = next((one for shardings in _shardings(op).values() for one in shardings), None)
    return None if some is None else sdy.TensorShardingAttr(some).mesh_or_ref


def _shardings(op: Any) -> dict[str, list[Any]]:
    return {
        name: list(sdy.TensorShardingPerValueAttr(op.attributes[name]).shardings)
        for name in _SHARDINGS
        if name in op.attributes
    }
