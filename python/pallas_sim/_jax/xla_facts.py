"""Reads from one StableHLO op what its cost depends on."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import hlo

from pallas_sim._jax import kernel_call, liveness, ragged_dots, shape_only
from pallas_sim._jax.undefined import graph as source
from pallas_sim._xla.graph import COLLECTIVES, Op, Place

type Facts = dict[str, Any]

_RENAMED = {
    "if": "case",
    "chlo.top_k": "top_k",
    "sdy.constant": "constant",
    "sdy.all_slice": "slice",
    **{f"sdy.{name}": name for name in COLLECTIVES},
    **{f"chlo.{name}": name for name in ("erf", "erfc", "erf_inv", "square")},
}
_WITHOUT_MODEL = ("cholesky", "triangular_solve", "infeed", "outfeed", "send", "recv", "map")
_TOKENS = ("after_all", "create_token")
_PASSES = {"HIGHEST": 6, "HIGH": 3}
# A constant with more elements is an array in memory.
_MOST_IN_CODE = 1024


def of(node: source.Node) -> tuple[str, Facts]:
    """Returns the op's name in the graph, and its facts."""
    name, attributes = _RENAMED.get(node.name, node.name), node.op.attributes
    if node.op.name == "stablehlo.optimization_barrier":
        if ragged_dots.MARK in attributes:
            return "ragged_dot", json.loads(attributes[ragged_dots.MARK].value)
        return "barrier", {"aliases": {n: n for n in range(len(node.results))}}
    if name == "custom_call":
        return _custom_call(node)
    if name in _WITHOUT_MODEL or name.startswith("mhlo."):
        return "unknown", {"name": name, "has_effect": liveness.has_effect(node.op)}
    if name in _TOKENS or (not node.results and not node.blocks and name.startswith("sdy.")):
        return "empty", {}
    if name.startswith("sdy.") or name in ("async_start", "async_done"):
        return "identity", {}
    if name.startswith("chlo."):
        return "special", {"name": name.removeprefix("chlo.")}
    if name == "constant":
        return _constant(node)
    return name, _facts(node, name)


def place_of(node: source.Node, of_call: Callable[[], Place]) -> Place:
    """An op in one of JAX's own functions has the line of the call."""
    sites = node.once("sites", lambda: kernel_call.call_stack(node.op.location)[:1])
    return (sites[0].file, sites[0].line) if sites else of_call()


def names_of(*nodes: source.Node) -> str:
    """The names in a function's ops go on from those of its call."""

    def own(node: source.Node) -> str:
        return str(node.once("names", lambda: getattr(node.op.location, "name_str", "")))

    return "/".join(filter(None, map(own, nodes)))


def _custom_call(node: source.Node) -> tuple[str, Facts]:
    target = node.op.attributes["call_target_name"].value
    if shape_only.is_argument(target):
        return "parameter", {"is_borrowed": not shape_only.is_donated(node.op)}
    if target in ("AllocateBuffer", "CreateBuffer"):
        return "empty", {}
    if target in ("mhlo.topk", "ApproxTopK"):
        return "top_k", {}
    return "unknown", {"name": target, "has_effect": liveness.has_effect(node.op)}


def _constant(node: source.Node) -> tuple[str, Facts]:
    value = node.op.attributes["value"]
    if isinstance(value, ir.DenseElementsAttr) and value.is_splat:
        one = value.get_splat_value().maybe_downcast()
        if isinstance(one, ir.BoolAttr | ir.IntegerAttr):
            return "constant", {"value": int(one.value)}
        return "constant", {"text": str(one)}
    if math.prod(node.shapes[0]) > _MOST_IN_CODE:
        return "parameter", {"is_borrowed": True}
    return "constant", {"text": str(value)}


def _facts(node: source.Node, name: str) -> Facts:
    attributes = node.op.attributes
    rank = len(node.shapes[0]) if node.shapes else 0

    def integers(attribute: str) -> tuple[int, ...]:
        return node.integers(attribute) if attribute in attributes else (1,) * rank

    match name:
        case "kernel":
            return {
                "place": source.place_of(node),
                "is_sparse": kernel_call.uses_sparse_cores(node.op),
                "aliases": {result: operand for operand, result in kernel_call.aliases(node.op)},
                "movable": kernel_call.movable_operands(node.op),
                "vmem_limit": kernel_call.vmem_limit(node.op),
                "has_effect": True,
            }
        case "transpose":
            return {"permutation": integers("permutation")}
        case "broadcast_in_dim":
            return {"dimensions": integers("broadcast_dimensions")}
        case "slice":
            return {"starts": integers("start_indices"), "strides": integers("strides")}
        case "compare":
            return {
                "direction": hlo.ComparisonDirectionAttr(attributes["comparison_direction"]).value
            }
        case "dot_general":
            numbers = hlo.DotDimensionNumbers(attributes["dot_dimension_numbers"])
            return {
                "batch": (numbers.lhs_batching_dimensions, numbers.rhs_batching_dimensions),
                "summed": (numbers.lhs_contracting_dimensions, numbers.rhs_contracting_dimensions),
                "f32_passes": _passes(attributes),
            }
        case "convolution":
            return _convolution(node)
        case "reduce":
            return {"dimensions": integers("dimensions"), **_combiner(node)}
        case "reduce_window" | "select_and_scatter":
            window = {
                "window": integers("window_dimensions"),
                "strides": integers("window_strides"),
            }
            return window | _combiner(node)
        case "gather":
            numbers = hlo.GatherDimensionNumbers(attributes["dimension_numbers"])
            return {
                "index_dimension": numbers.index_vector_dim,
                "text": str(attributes["slice_sizes"]),
            }
        case "scatter":
            numbers = hlo.ScatterDimensionNumbers(attributes["scatter_dimension_numbers"])
            flags = ("indices_are_sorted", "unique_indices")
            return {
                "index_dimension": numbers.index_vector_dim,
                "combines": bool(node.blocks[0].nodes),
                "is_ordered": any(attributes[flag].value for flag in flags if flag in attributes),
            }
        case "sort":
            return {"dimension": node.integer("dimension")}
        case "iota":
            return {"dimension": node.integer("iota_dimension")}
    return {}


def _combiner(node: source.Node) -> Facts:
    return {"ops": max(1, len(node.blocks[0].nodes)), "combiner": node.combiner}


def _passes(attributes: Any) -> int:
    """How often an MXU takes f32 operands."""
    if "algorithm" in attributes:
        count = re.search(r"num_primitive_operations = (\d+)", str(attributes["algorithm"]))
        is_f32 = "lhs_precision_type = f32" in str(attributes["algorithm"])
        return _PASSES["HIGHEST"] if is_f32 else int(count[1]) if count else 1
    precision = str(attributes["precision_config"]) if "precision_config" in attributes else ""
    return next((passes for name, passes in _PASSES.items() if name in precision), 1)


def _convolution(node: source.Node) -> Facts:
    attributes = node.op.attributes
    numbers = hlo.ConvDimensionNumbers(attributes["dimension_numbers"])

    def dimensions(side: str) -> tuple[int, int, int]:
        batch, feature = (getattr(numbers, f"{side}_{x}_dimension") for x in ("batch", "feature"))
        return batch, feature, [batch, *getattr(numbers, f"{side}_spatial_dimensions")][-1]

    return {
        "input": dimensions("input"),
        "output": dimensions("output"),
        "spatial": numbers.kernel_spatial_dimensions,
        "features": numbers.kernel_input_feature_dimension,
        "feature_groups": node.integer("feature_group_count") * node.integer("batch_group_count"),
        "holes": math.prod(node.integers("lhs_dilation")) if "lhs_dilation" in attributes else 1,
        "f32_passes": _passes(attributes),
    }


def sized(op: Op) -> Facts:
    """Adds the facts that follow from the shapes on one device.

    A product's `sizes` are its batch, rows, depth and columns.
    """
    facts = op.facts
    if op.name in ("gather", "scatter"):
        indices = op.operands[1 if op.name == "gather" else len(op.operands) // 2].shape
        vector = facts["index_dimension"]
        return facts | {"rows": math.prod(n for d, n in enumerate(indices) if d != vector)}
    if "f32_passes" not in facts:
        return facts
    left, right = op.operands[:2]
    is_wide = max(left.bits, right.bits) >= 32
    facts = facts | {"passes": facts["f32_passes"] if is_wide else 1}
    if op.name == "convolution":
        taps = math.prod(right.shape[d] for d in facts["spatial"])
        # The MXUs skip the taps that meet the holes of a dilated input.
        taps = math.ceil(taps / facts["holes"])
        groups, features = facts["feature_groups"], op.shape[facts["output"][1]]
        depth = taps * right.shape[facts["features"]]
        sizes = (groups, op.elements // max(1, features), depth, max(1, features // groups))
        return facts | {"sizes": sizes, "taps": taps}
    batch, depth = (math.prod(left.shape[d] for d in facts[key][0]) for key in ("batch", "summed"))
    rows, columns = (x.elements // max(1, batch * depth) for x in (left, right))
    if op.name == "ragged_dot":
        groups = max(1, op.operands[2].shape[-1])
        if facts["groups_weights"]:
            return (
                facts
                | {"sizes": (batch * groups, -(-rows // groups), depth, columns // groups)}
                | {"groups": 1}
            )
        return facts | {"sizes": (batch * groups, rows, -(-depth // groups), columns)}
    row_rank = len(left.shape) - len(facts["batch"][0]) - len(facts["summed"][0])
    return facts | {"sizes": (batch, rows, depth, columns), "row_rank": row_rank}
