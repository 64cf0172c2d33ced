"""Reads a `tpu_custom_call`: all that the TPU's compiler would be told of a kernel."""

import base64
import functools
import itertools
import json
import linecache
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

from jax._src import source_info_util
from jax._src.interpreters import mlir
from jax._src.lib import tpu
from jax._src.lib.mlir import ir, passmanager
from jax._src.lib.mlir.dialects import hlo

from pallas_sim import _engine
from pallas_sim._jax import xla_parity

# Lists of numbers that we put on a call, and that reach the engine on the kernel's functions.
STEERING_RESULTS = "pallas_sim.steering_results"
OPERANDS_ON_CHIP = "pallas_sim.operands_on_chip"
_VMEM_COLOR = 1
_SMEM_COLOR = 4
_FILE_IN_IR = re.compile(r'loc\("((?:[^"\\]|\\.)*)":\d')
_SPAN = re.compile(r'"((?:[^"\\]|\\.)*)":(\d+):(\d+)(?: to (\d*):(\d+))?')


def is_kernel(op: Any) -> bool:
    return bool(
        op.name == "stablehlo.custom_call"
        and op.attributes["call_target_name"].value == "tpu_custom_call"
    )


def uses_sparse_cores(op: Any) -> bool:
    config = json.loads(op.attributes["backend_config"].value)
    return bool(
        "sparse_core_config" in config or config.get("device_type") == "DEVICE_TYPE_SPARSECORE"
    )


def reaches_beyond_launch(op: Any) -> bool:
    """Whether it talks to other devices, or has a barrier that other launches may have too."""
    call = json.loads(op.attributes["backend_config"].value)["custom_call_config"]
    return bool(call.get("has_communication") or "collective_id" in call)


def movable_operands(op: Any) -> list[int]:
    """Those for which XLA may choose VMEM."""
    call = json.loads(op.attributes["backend_config"].value)["custom_call_config"]
    if uses_sparse_cores(op) or call.get("has_communication"):
        return []
    pinned = {entry["operand_index"] for entry in call.get("input_memory_space_colors", ())}
    pinned.update(operand for operand, _ in aliases(op))
    return [number for number in range(len(op.operands)) if number not in pinned]


def vmem_limit(op: Any) -> int | None:
    scopes = json.loads(op.attributes["backend_config"].value).get("scoped_memory_configs", ())
    return next((int(scope["size"]) for scope in scopes), None)


def marks_of(op: Any) -> dict[str, tuple[int, ...]]:
    names = (STEERING_RESULTS, OPERANDS_ON_CHIP)
    return {name: tuple(op.attributes[name]) for name in names if name in op.attributes}


def set_mark(op: Any, name: str, numbers: Sequence[int]) -> None:
    if numbers:
        op.attributes[name] = ir.DenseI64ArrayAttr.get(numbers, context=op.context)


def read_kernel(
    op: Any, default_vmem_limit: int | None, steering: Sequence[int] = ()
) -> _engine.KernelSpec:
    config = json.loads(op.attributes["backend_config"].value)
    call = config["custom_call_config"]
    spec = _engine.KernelSpec()
    spec.name = op.attributes["kernel_name"].value if "kernel_name" in op.attributes else "kernel"
    marks = marks_of(op) | ({STEERING_RESULTS: tuple(steering)} if steering else {})
    spec.ir = _generic_form(call["body"], tuple(marks.items()))
    spec.call_stack = call_stack(op.location) or present_line()
    spec.result_count = len(op.results)
    spec.aliases = aliases(op)
    spec.resident_operands = [
        entry["operand_index"] for entry in _resident(call, "input_memory_space_colors")
    ]
    spec.resident_results = [
        entry.get("shape_index", [0])[0] for entry in _resident(call, "output_memory_space_colors")
    ]
    spec.has_communication = call.get("has_communication", False)
    spec.collective_id = call.get("collective_id")
    spec.skip_device_barrier = call.get("skip_device_barrier", False)
    spec.disable_semaphore_checks = call.get("disable_semaphore_checks", False)
    spec.disable_bounds_checks = call.get("disable_bounds_checks", False)
    own_limit = vmem_limit(op)
    spec.vmem_limit_bytes = default_vmem_limit if own_limit is None else own_limit
    tiling = config.get("sparse_core_config", {}).get("tiling")
    spec.tensor_core_tiling = tiling != "TILING_SPARSE_CORE"
    return spec


def content_of(op: Any) -> object:
    """All that `read_kernel` reads, in a form whose `repr` is the same in every process."""
    lines = [(site.file, site.line) for site in call_stack(op.location) or present_line()]
    name = op.attributes["kernel_name"].value if "kernel_name" in op.attributes else ""
    config = op.attributes["backend_config"].value
    return name, config, str(op.location), lines, len(op.results), aliases(op), marks_of(op)


def aliases(op: Any) -> list[tuple[int, int]]:
    """Returns each operand that shares its memory with a result, and that result, by number."""
    if "output_operand_aliases" not in op.attributes:
        return []
    pairs = map(hlo.OutputOperandAlias, op.attributes["output_operand_aliases"])
    return [(pair.operand_index, next(iter(pair.output_tuple_indices), 0)) for pair in pairs]


def _resident(call: dict[str, Any], key: str) -> list[dict[str, Any]]:
    return [entry for entry in call.get(key, ()) if entry["color"] in (_VMEM_COLOR, _SMEM_COLOR)]


def read_body(body: str) -> Any:
    """The Mosaic module, in a context of its own."""
    context = mlir.make_ir_context()
    tpu.register_dialect(context)
    context.allow_unregistered_dialects = True
    with context:
        module = ir.Module.parse(base64.b64decode(body))
        passes = passmanager.PassManager.parse("builtin.module(mosaic-serde{serialize=false})")
        passes.run(module.operation)
    return module


@functools.lru_cache(maxsize=8)  # A model calls one kernel in each of its layers.
def _generic_form(body: str, marks: tuple[tuple[str, tuple[int, ...]], ...]) -> str:
    module = read_body(body)
    with module.context:
        xla_parity.mark_revised_functions(module)
        for function, mark in itertools.product(module.body.operations, marks):
            set_mark(function, *mark)
        return str(module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True))


def call_stack(location: Any) -> list[_engine.Site]:
    """MLIR prints a call site as the callee, then the caller. Inlining repeats spans."""
    spans = itertools.groupby(_SPAN.findall(str(location)))
    return [
        _engine.Site(_unescape(file), int(line), int(column), int(end or line), int(last or column))
        for (file, line, column, end, last), _ in spans
    ]


def files_of(spec: _engine.KernelSpec) -> set[str]:
    in_ir = (_unescape(file) for file in set(_FILE_IN_IR.findall(spec.ir)))
    return {*in_ir, *(site.file for site in spec.call_stack)}


def share_sources(session: _engine.Session, files: Iterable[str]) -> None:
    """Gives the engine the source that only Python has, such as a notebook's cells."""
    for file in files:
        if not os.path.isfile(file) and (lines := linecache.getlines(file)):
            session.add_source(file, "".join(lines).encode(errors="replace").decode())


def present_line() -> list[_engine.Site]:
    """Returns the author's running line. A kernel that JAX has transformed may have no other."""
    frames = source_info_util.user_frames(source_info_util.current().traceback)
    frame = next((f for f in frames if not f.file_name.startswith(os.path.dirname(__file__))), None)
    return [_engine.Site(frame.file_name, *frame[2:])] if frame else []


def _unescape(text: str) -> str:
    def byte(match: re.Match[bytes]) -> bytes:
        return bytes.fromhex(match[1].decode()) if len(match[1]) == 2 else match[1]

    return re.sub(rb"\\([0-9A-F]{2}|.)", byte, text.encode()).decode(errors="replace")
