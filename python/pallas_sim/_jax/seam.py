"""The table of all changes that a run makes to JAX.

Each row is probed before anything changes. If JAX lacks a name that a required row needs, the run
is refused. An optional row is left out, and one warning says what is lost.
"""

import dataclasses
import functools
import inspect
import pkgutil
from collections.abc import Callable, Collection, Mapping
from typing import Any

from pallas_sim._jax import (
    actions,
    compile_time,
    compiler,
    contents,
    cost_analysis,
    debug_nans,
    devices,
    distributed,
    execution,
    frames,
    lines,
    lowering,
    marks,
    names,
    pipeline_steps,
    pipelines,
    profiles,
    ragged_dots,
    real_tpu,
    signedness,
    versions,
)
from pallas_sim._jax.actions import after, around, before, on_name, on_value
from pallas_sim._jax.patches import Patches
from pallas_sim._jax.target import targets
from pallas_sim._jax.undefined import empties, hooks


@dataclasses.dataclass(frozen=True, eq=False)
class Row:
    # What the user loses without this row, or REQUIRED.
    serves: str
    # "module:attribute". A module that starts with a dot is in `jax._src`.
    name: str
    action: actions.Action
    # The other private names that the row's code relies on.
    uses: tuple[str, ...] = ()
    # The function's parameters that the row's code knows by name.
    parameters: tuple[str, ...] = ()
    # Whether this release of JAX needs the row.
    applies: Callable[[], bool] = lambda: True


REQUIRED = ""
NAMES = "some names of refs in findings"
LINES = "some source lines in findings"
PIPELINES = "the check of emit_pipeline's output blocks"
PIPELINE_STEPS = "the steps of emit_pipeline in a comparison"
DESCRIPTIONS = "a TPU's text for each device"
COSTS = "cost_analysis() and memory_stats()"
EXPORTS = "programs that were exported for a TPU"
SPEED = "the speed of random numbers and ragged dots outside kernels"
CACHE = "small programs in the persistent cache"
UNSIGNED = "the ranges of unsigned integers under --numerics"
DEBUG_NANS = "an end to the search of jax_debug_nans in kernels"
UNDEFINED = "undefined data outside kernels"
VARIABLES = "the values of variables in the debugger"
PROFILES = "the devices in a profile"
LATE_START = "jax.distributed.initialize() after the host has computed something"
GPUS = "GPUs that JAX had not started before the run"
NEWEST_IR = "lowering for the newest libtpu, on a host with a TPU and an older one"

_CLIENT, _DEVICE = ".lib:xla_client.Client", ".lib:xla_client.Device"
_EXECUTABLE = ".interpreters.pxla:ExecuteReplicated"
_TPU_INFO = f"{devices.tpu_info.__name__}:"
_MOSAIC = ".pallas.mosaic.lowering:"
_BUFFERED_REF = ".pallas.mosaic.pipeline:BufferedRef"
_IS_AUTHOR = ".source_info_util:is_user_filename"
_CPU_RULES = (
    ".interpreters.mlir:_lowerings",
    ".interpreters.mlir:_platform_specific_lowerings",
    ".interpreters.mlir:LoweringRuleEntry",
)
_UNCACHED = (_MOSAIC + "_uncacheable_primitives",)
_KERNEL_RULES = (*_UNCACHED, _MOSAIC + "lowering_rules")


def _cpu_rule(serves: str, primitive: str, rule: Any, *uses: str, **more: Any) -> Row:
    return Row(serves, primitive, on_value(lowering.replace_rule, rule), _CPU_RULES + uses, **more)


def _semaphores(field: str, attribute: str) -> Row:
    note = functools.partial(pipelines.note_semaphores, attribute)
    return Row(PIPELINES, _BUFFERED_REF, actions.watch_field(field, note))


def _for_debugger(name: str, action: actions.Action, *uses: str) -> Row:
    return Row(
        VARIABLES, name, action, uses, applies=lambda: any(t.notes_variables for t in targets)
    )


# fmt: off
ROWS = (
    # The devices.
    Row(REQUIRED, ".xla_bridge:_get_backend_uncached", around(devices.backend),
        uses=(".xla_bridge:make_cpu_client", ".lib:xla_client.make_cpu_client")),
    Row(REQUIRED, f"{_CLIENT}.platform", on_name(devices.override, devices.client_platform)),
    *(Row(REQUIRED, _DEVICE, on_value(devices.override, name, answer))
      for name, answer in devices.DEVICE_ANSWERS.items()),
    Row(DESCRIPTIONS, f"{_DEVICE}.__repr__", around(devices.describe)),
    Row(DESCRIPTIONS, f"{_DEVICE}.__str__", around(devices.describe)),
    Row(REQUIRED, _TPU_INFO + "chip_version_from_device_kind", around(devices.chip_version)),
    Row(REQUIRED, _TPU_INFO + "_get_tpu_info_impl", around(devices.chip_info),
        uses=(_TPU_INFO + "SparseCoreInfo",)),
    Row(REQUIRED, "jax.lax:platform_dependent", around(devices.platform_dependent)),

    # No real TPU.
    Row(REQUIRED, ".xla_bridge:backends", on_name(devices.replace_backends),
        uses=(".xla_bridge:_backends",)),
    Row(REQUIRED, ".lib:xla_client.load_pjrt_plugin_dynamically",
        around(real_tpu.load_other_plugin)),
    Row(NEWEST_IR, ".cloud_tpu_init:running_in_cloud_tpu_vm", actions.replace(False)),
    Row(GPUS, ".xla_bridge:_get_backend_uncached", around(devices.start_if_asked_for),
        uses=(".xla_bridge:_discover_and_register_pjrt_plugins", ".xla_bridge:_backend_factories",
              ".xla_bridge:expand_platform_alias", ".xla_bridge:_init_backend")),

    # One process. Without the first row, JAX would contact the network.
    Row(REQUIRED, ".distributed:State.initialize", around(distributed.initialize),
        parameters=("num_processes", "process_id", "cluster_detection_method")),
    Row(REQUIRED, ".distributed:State.shutdown", around(distributed.shutdown)),
    Row(REQUIRED, ".distributed:is_initialized", on_value(distributed.replace_is_initialized)),
    Row(LATE_START, ".distributed:xla_bridge", actions.replace(distributed.UNUSED_BACKENDS)),

    # Lowering as for a TPU.
    _cpu_rule(REQUIRED, ".pallas.pallas_call:pallas_call_p", lowering.lower_pallas_call,
              ".pallas.pallas_call:_pallas_call_lowering"),
    _cpu_rule(REQUIRED, ".pallas.mpmd:mpmd_map_p", lowering.lower_mpmd_map,
              ".pallas.mpmd:_mpmd_map_tpu_lowering"),
    Row(REQUIRED, ".tpu_custom_call:tpu_custom_call_p", on_value(lowering.use_tpu_rule),
        uses=_CPU_RULES),
    _cpu_rule(EXPORTS, ".export._export:call_exported_p", lowering.call_exported),
    _cpu_rule(SPEED, ".lax.lax:ragged_dot_general_p", ragged_dots.lower),
    Row(SPEED, ".random.threefry2x32:threefry2x32_p", on_value(lowering.unroll_large_threefry),
        uses=_CPU_RULES),
    _cpu_rule(SPEED, ".random.prng:random_bits_p", lowering.unfused_bits,
              applies=versions.is_slow_to_fuse_random_bits),

    # Compiling and running.
    Row(REQUIRED, ".compiler:compile_or_get_cached", around(compiler.compile_program),
        uses=(".cache_key:get", ".interpreters.mlir:make_ir_context",
              ".interpreters.mlir:_dtype_to_ir_type", ".source_info_util:user_frames"),
        parameters=compiler.COMPILED_FROM),
    Row(REQUIRED, "jax.stages:Lowered.compile", around(compiler.compile_ahead_of_time),
        uses=(".pallas.mosaic.error_handling:MosaicError",)),
    Row(COSTS, "jax.stages:Compiled.cost_analysis", around(cost_analysis.of_compiled)),
    Row(COSTS, "jax.stages:Lowered.cost_analysis", around(cost_analysis.of_lowered)),
    Row(COSTS, f"{_DEVICE}.memory_stats", around(cost_analysis.memory_stats)),
    Row(REQUIRED, f"{_EXECUTABLE}.__init__", around(execution.prepare)),
    Row(REQUIRED, f"{_EXECUTABLE}.__call__", around(execution.execute),
        uses=(".dispatch:runtime_tokens",)),
    # A suite's time goes to many small programs, and JAX would keep only those that took a second.
    Row(CACHE, ".config:persistent_cache_min_compile_time_secs", actions.change_default(1.0, 0.0)),

    # Undefined data outside kernels.
    _cpu_rule(UNDEFINED, ".lax.lax:empty_p", empties.lower),
    Row(UNDEFINED, ".interpreters.pxla:MeshComputation.compile", after(hooks.note_compiled)),
    Row(UNDEFINED, f"{_EXECUTABLE}.__call__", around(hooks.execute)),
    Row(UNDEFINED, ".pjit:_get_fastpath_data", around(hooks.fast_path)),
    Row(UNDEFINED, "jax.stages:Compiled.__call__", around(hooks.call_compiled)),
    Row(UNDEFINED, ".dispatch:_batched_device_put_impl", around(hooks.device_put)),
    Row(UNDEFINED, ".array:ArrayImpl._value", on_name(hooks.watch_reads),
        uses=(".array:ArrayImpl.__buffer__",)),

    # Profiles.
    Row(PROFILES, ".profiler:_profiler.ProfilerSession", on_name(profiles.replace_session)),
    Row(PROFILES, f"{_EXECUTABLE}.__call__", around(profiles.execute)),
    Row(PROFILES, "jax.stages:Lowered.compile", after(profiles.note_recipe)),
    Row(PROFILES, "jax.stages:Compiled.__call__", around(profiles.call_compiled)),

    # The author's lines.
    Row(LINES, ".config:include_full_tracebacks_in_locations", actions.configure(True)),
    # The names of refs travel in the IR's locations too.
    *(Row(serves, ".config:jax_mosaic_unzip_debug_locations", actions.configure(False),
          applies=versions.can_unzip_locations)
      for serves in (LINES, NAMES)),
    Row(LINES, _IS_AUTHOR, on_name(lines.replace_test_for_authors_files)),
    Row(LINES, _MOSAIC + "lower_jaxpr_to_transform_func", after(lines.place_index_map),
        uses=(_IS_AUTHOR,)),
    Row(LINES, _MOSAIC + "_emit_pallas_lowering_rule_as_fun", around(lines.lower_at_no_line)),
    Row(LINES, ".interpreters.mlir:source_info_to_location", around(lines.inherit_callers_line),
        uses=(".source_info_util:user_frame",),
        parameters=("ctx", "primitive", "name_stack", "traceback")),
    # The whole body of a loop that is inlined would have the loop's line.
    Row(LINES, ".pallas.mosaic.sc_primitives:parallel_loop_p", actions.lower_each_use,
        uses=_UNCACHED),

    # The author's names.
    Row(NAMES, ".interpreters.partial_eval:DynamicJaxprTrace.process_primitive",
        before(names.name_used_refs), uses=(_IS_AUTHOR,)),
    Row(NAMES, ".core:eval_jaxpr", before(names.pass_names_on)),
    Row(NAMES, ".pallas.mpmd:_dedup_consts_and_unify_jaxpr_signatures",
        before(names.name_closed_over_refs), uses=(_IS_AUTHOR,)),
    Row(NAMES, _MOSAIC + "_lower_jaxpr_to_func_common", after(names.name_arguments)),
    Row(NAMES, ".pallas.primitives:run_scoped_p",
        actions.before_kernel_rule(names.note_scoped_refs), uses=_KERNEL_RULES),
    Row(NAMES, _MOSAIC + "jaxpr_subcomp", before(names.name_scoped_refs)),
    Row(NAMES, ".core:empty_ref_p", actions.after_kernel_rule(names.name_empty_ref),
        uses=(*_KERNEL_RULES, ".source_info_util:user_frame")),

    # The author's variables.
    _for_debugger(".interpreters.partial_eval:JaxprStackFrame.add_eqn",
                  before(frames.note_equation), _IS_AUTHOR),
    _for_debugger(".core:eval_jaxpr", around(frames.evaluate)),
    _for_debugger(_MOSAIC + "jaxpr_subcomp", around(marks.lower_jaxpr), _MOSAIC + "ir_constant"),
    _for_debugger(".interpreters.mlir:source_info_to_location", before(marks.mark_equation)),
    _for_debugger(".pallas.mosaic.pipeline:Scheduler._named_scope",
                  before(contents.note_pipeline_step)),

    # The semaphores of `emit_pipeline`.
    _semaphores("sem_sends", pipelines.SENDS),
    _semaphores("sem_recvs", pipelines.RECEIVES),
    Row(PIPELINES, ".core:eval_jaxpr", before(pipelines.pass_attributes_on)),
    Row(PIPELINES, _MOSAIC + "jaxpr_subcomp", before(pipelines.mark_allocations)),
    Row(PIPELINES, _MOSAIC + "_lower_jaxpr_to_func_common", after(pipelines.mark_arguments)),
    Row(PIPELINE_STEPS, ".pallas.mosaic.pipeline:Scheduler._named_scope",
        before(pipeline_steps.mark_step)),

    # Numerics.
    *(Row(UNSIGNED, f"jax.lax:{primitive}", actions.after_cached_rule(signedness.mark_unsigned),
          uses=(_MOSAIC + "lowering_rules",))
      for primitive in signedness.PRIMITIVES),
    *(Row(DEBUG_NANS, primitive, on_value(debug_nans.stop_at_kernel),
          uses=(".dispatch:needs_check_special", ".dispatch:check_special",
                ".api_util:InternalFloatingPointError"))
      for primitive in (".pallas.pallas_call:pallas_call_p", ".pallas.mpmd:mpmd_map_p")),
)
# fmt: on


# The optional features that the run lacks, each with what has changed in JAX.
losses: dict[str, str] = {}


def optional_features() -> list[str]:
    return list(dict.fromkeys(row.serves for row in ROWS if row.serves != REQUIRED))


def probe() -> dict[str, str]:
    """Returns the losses that JAX's names alone show, or refuses this JAX."""
    return _by_feature(_missing([row for row in ROWS if row.applies()]))


def install(patches: Patches, left_out: Collection[str], known: Mapping[str, str]) -> None:
    """`left_out` are features to make no patches for, and `known` losses that need no warning."""
    rows = [row for row in ROWS if row.serves not in left_out and row.applies()]
    missing = _missing(rows)
    distributed.check_for_one_process()
    compiler.register_handlers()
    compile_time.collect_garbage_less_often(patches)
    for forget in (distributed.forget, frames.forget, marks.forget, names.forget, pipelines.forget):
        patches.on_undo(forget)
    unwatched: set[str] = set()
    for row in [row for row in rows if row not in missing]:
        watch = functools.partial(_watch, row, unwatched)
        try:
            row.action(actions.Site(patches, *find(row.name), watch))
        except (ImportError, AttributeError, KeyError, TypeError) as error:
            missing[row] = f"{_in_full(row.name)}: {error}"
            if row.serves == REQUIRED:
                raise versions.moved_name(missing[row]) from error
    losses.clear()
    losses.update(known)
    _lose(missing)


def find(name: str) -> tuple[Any, str]:
    """Returns the module or the class that should have the name, and the attribute."""
    module, _, path = _in_full(name).partition(":")
    outer, _, attribute = path.rpartition(".")
    return pkgutil.resolve_name(f"{module}:{outer}"), attribute


def _in_full(name: str) -> str:
    return f"jax._src{name}" if name.startswith(".") else name


def _probe(row: Row) -> str | None:
    """Returns the first thing that the row needs and JAX lacks."""
    for name in (row.name, *row.uses):
        try:
            owner, attribute = find(name)
        except (ImportError, AttributeError):
            return _in_full(name)
        # Every class inherits such names as `__init__`, so only its own count.
        if attribute not in vars(owner):
            return _in_full(name)
    for parameter in row.parameters:
        if parameter not in inspect.signature(getattr(*find(row.name))).parameters:
            return f"{_in_full(row.name)}({parameter})"
    return None


def _missing(rows: list[Row]) -> dict[Row, str]:
    missing = {row: lacks for row in rows if (lacks := _probe(row))}
    if needed := _by_feature(missing).get(REQUIRED):
        raise versions.moved_name(needed)
    return missing


def _by_feature(missing: dict[Row, str]) -> dict[str, str]:
    causes: dict[str, dict[str, None]] = {}
    for row, lacks in missing.items():
        causes.setdefault(row.serves, {})[lacks] = None
    return {feature: ", ".join(lacking) for feature, lacking in causes.items()}


def _watch(
    row: Row, unwatched: set[str], watcher: Callable[..., None], /, *args: Any, **kwargs: Any
) -> None:
    """A probe cannot see that a function's arguments have changed. Its watcher then fails."""
    if row.serves not in unwatched:
        try:
            watcher(*args, **kwargs)
        except Exception as error:
            unwatched.add(row.serves)
            _lose({row: f"{_in_full(row.name)}: {error!r}"})


def _lose(missing: dict[Row, str]) -> None:
    if new := _by_feature({row: missing[row] for row in missing if row.serves not in losses}):
        losses.update(new)
        versions.warn_of_losses(new)
