"""Finds each device's share of the ops outside `shard_map`s, which XLA would partition.

Shardy's own passes do that on a copy of the module. They also add the collectives that it takes.
"""

import math
import re
from typing import Any

import numpy as np
from jax._src.lib.mlir import ir, passmanager

from pallas_sim._jax import ir_edits, kernel_call, meshes, shape_only, walk
from pallas_sim._jax.undefined import graph as source

_PASSES = (
    "builtin.module(sdy-propagation-pipeline,"
    "func.func(sdy-insert-explicit-reshards{enable-full-version=true},sdy-reshard-to-collectives))"
)
# An op on fewer elements takes hardly more than its fixed cost, shared out or not.
_LEAST_SHARED = 1 << 16
_NO_WORK = ("stablehlo.custom_call", "stablehlo.while", "stablehlo.case", "func.call")
_SHARDING = re.compile(r"\[(\{.*?\}(?:p\d+)?)\]")
_DIMENSION = re.compile(r"\{(.*?)\}")
_AXIS = re.compile(r'"((?:[^"\\]|\\.)*)"(?::\(\d+\)(\d+))?')


class Shards:
    def __init__(self, module: Any, device_count: int) -> None:
        self.module = module
        self._device_count = device_count
        self._axes: dict[str, int] = {}
        if device_count == 1 or not _has_work_to_share(module):
            return
        self.module = ir_edits.clone(module)
        calls = [op for op in walk.all_ops(self.module) if op.name == "stablehlo.custom_call"]
        source.number_kernels(list(filter(kernel_call.is_kernel, calls)))
        for call in calls:
            if call.attributes["call_target_name"].value == shape_only.RESULTS:
                # The passes would drop it, and all that it uses.
                call.attributes["has_side_effect"] = ir.BoolAttr.get(True)
        passmanager.PassManager.parse(_PASSES).run(self.module.operation)
        for mesh in (op for op in ir_edits.ops(self.module.body) if op.name == "sdy.mesh"):
            self._axes |= meshes.axes_of(mesh.attributes["mesh"])

    def of(self, shape: source.Shape, attributes: Any) -> source.Shape:
        """One device's part of an argument."""
        return self._parts([shape], attributes, "sdy.sharding")[0]

    def results_of(self, node: source.Node) -> list[source.Shape]:
        name = "out_sharding" if node.name.startswith("sdy.") else "sdy.sharding"
        return self._parts(node.shapes, node.op.attributes, name)

    def _parts(self, shapes: list[source.Shape], attributes: Any, name: str) -> list[source.Shape]:
        if not self._axes or name not in attributes:
            return shapes
        shardings = iter(_SHARDING.findall(str(attributes[name])))
        parts = []
        for shape in shapes:
            splits = map(self._ways, _DIMENSION.findall(next(shardings, "") if shape else ""))
            parts.append(tuple(-(-size // next(splits, 1)) for size in shape))
        return parts

    def _ways(self, axes: str) -> int:
        return math.prod(int(size or self._axes.get(name, 1)) for name, size in _AXIS.findall(axes))

    def devices_of(self, collective: Any, scope: meshes.Scope) -> dict[str, Any]:
        """Its pairs, or one of its groups, by their places in the mesh."""
        if pairs := meshes.pairs_of(collective):
            return {"pairs": pairs}
        if not collective.name.startswith("sdy."):
            groups = meshes.groups_of(collective, scope)
            return {"group": groups[0] if groups else list(range(self._device_count))}
        attributes = collective.attributes
        text = "".join(str(attributes[n]) for n in attributes if n.endswith(("axes", "params")))
        if not (names := {name for name, _ in _AXIS.findall(text)}):
            return {"pairs": [[0, 1]]}
        places = np.arange(math.prod(self._axes.values())).reshape(list(self._axes.values()))
        group = places[tuple(slice(None) if name in names else 0 for name in self._axes)]
        return {"group": (np.ravel(group) % self._device_count).tolist()}


def _has_work_to_share(module: Any) -> bool:
    functions = {
        op.attributes["sym_name"].value: op
        for op in ir_edits.ops(module.body)
        if op.name == "func.func"
    }
    waiting = [(functions.pop("main"), meshes.Scope())]
    while waiting:
        op, scope = waiting.pop()
        scope = scope.inside(op, module)
        if scope.is_per_device:
            continue
        if op.name == "func.call" and op.attributes["callee"].value in functions:
            waiting.append((functions.pop(op.attributes["callee"].value), scope))
        if op.name.startswith(("stablehlo.", "chlo.")) and op.name not in _NO_WORK and op.results:
            types = (value.type for value in (*op.operands, *op.results))
            if any(
                isinstance(t, ir.ShapedType) and math.prod(t.shape) >= _LEAST_SHARED for t in types
            ):
                return True
        waiting += [
            (inner, scope) for block in ir_edits.blocks(op) for inner in ir_edits.ops(block)
        ]
    return False
