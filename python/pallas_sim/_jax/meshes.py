"""Reads a module's meshes, and which devices each of its collectives joins."""

import dataclasses
import math
import re
from typing import Any

import numpy as np
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import hlo, sdy

from pallas_sim._jax import ir_edits

SHARD_MAP = "sdy.manual_computation"

_COLLECTIVES = (
    "all_gather",
    "all_reduce",
    "all_to_all",
    "collective_broadcast",
    "collective_permute",
    "reduce_scatter",
)
_COLLECTIVE_OPS = frozenset(f"stablehlo.{name}" for name in _COLLECTIVES)
_SEEN = "pallas_sim_seen"
_COLLECTIVE_IN_HLO = re.compile(
    rf" (?:{'|'.join(_COLLECTIVES).replace('_', '-')})(?:-start)?\((?!.*{_SEEN})"
)


@dataclasses.dataclass(frozen=True)
class Scope:
    """The `shard_map`s around a place in a program."""

    # `reference` is how shardings name the mesh, and `axes` has its axes with their sizes.
    reference: Any = None
    axes: tuple[tuple[str, int], ...] = ()
    manual: frozenset[str] = frozenset()

    @property
    def is_per_device(self) -> bool:
        """Whether each device runs this code by itself. XLA then adds no collective to it."""
        return bool(self.axes) and all(name in self.manual or size == 1 for name, size in self.axes)

    def inside(self, op: Any, module: Any) -> "Scope":
        """The scope of the op's regions."""
        if op.name != SHARD_MAP:
            return self
        names = sdy.ManualAxesAttr(op.attributes["manual_axes"])
        manual = self.manual | {names[i] for i in range(len(names))}
        reference = ir_edits.mesh_reference(op) or self.reference
        if reference is not None and not isinstance(reference, ir.FlatSymbolRefAttr):
            return Scope(reference, axes_of(reference), manual)
        meshes = {
            mesh.attributes["sym_name"].value: axes_of(mesh.attributes["mesh"])
            for mesh in ir_edits.ops(module.body)
            if mesh.name == "sdy.mesh"
        }
        if reference is None:
            # A `shard_map` with neither arguments nor results names no mesh.
            fitting = [name for name, axes in meshes.items() if manual <= dict(axes).keys()]
            if not fitting:
                return self
            reference = ir.FlatSymbolRefAttr.get(fitting[0])
        return Scope(reference, meshes[reference.value], manual)


def axes_of(mesh: Any) -> tuple[tuple[str, int], ...]:
    return tuple((axis.name, axis.size) for axis in map(sdy.MeshAxisAttr, sdy.MeshAttr(mesh).axes))


def is_collective(op: Any) -> bool:
    return op.name in _COLLECTIVE_OPS


def groups_of(op: Any, scope: Scope) -> list[list[int]]:
    """The devices that wait for each other, by their places in the mesh. No group means all."""
    if "replica_groups" not in op.attributes:
        return []
    groups = op.attributes["replica_groups"]
    if isinstance(groups, ir.DenseIntElementsAttr):
        return [[place for place in group if place >= 0] for group in _rows(groups)]
    names = [hlo.AxisRefAttr(axis).name for axis in hlo.ReplicaGroupMeshAxesAttr(groups).axes]
    sizes = dict(scope.axes)
    places = np.arange(math.prod(sizes.values())).reshape(list(sizes.values()))
    places = np.moveaxis(places, [list(sizes).index(n) for n in names], range(-len(names), 0))
    return list(places.reshape(-1, math.prod(sizes[name] for name in names)).tolist())


def pairs_of(op: Any) -> list[list[int]]:
    """Returns each source and target of a permutation, by their places in the mesh."""
    if "source_target_pairs" not in op.attributes:
        return []
    # A permutation with no pair orders nothing, as does a device that sends to itself.
    return _rows(op.attributes["source_target_pairs"]) or [[0, 0]]


def _rows(matrix: Any) -> list[list[int]]:
    return list(np.reshape(list(matrix), matrix.type.shape).tolist())


def mark_as_seen(collective: Any) -> None:
    name = "mhlo.frontend_attributes"
    old = collective.attributes[name] if name in collective.attributes else ()  # noqa: SIM401
    marks = {entry.name: entry.attr for entry in old}
    collective.attributes[name] = ir.DictAttr.get({**marks, _SEEN: ir.StringAttr.get("")})


def has_hidden_collectives(executable: Any) -> bool:
    """Whether XLA has added collectives of its own, to partition what is outside `shard_map`s."""
    return any(_COLLECTIVE_IN_HLO.search(module.to_string()) for module in executable.hlo_modules())
