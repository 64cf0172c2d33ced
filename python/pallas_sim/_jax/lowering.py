"""Lowers kernels on the CPU platform as on a TPU, to real `tpu_custom_call`s."""

import dataclasses
import functools
import os
import re
import site
from collections.abc import Callable
from typing import Any

import jax
from jax._src import source_info_util, tpu_custom_call
from jax._src.export import _export
from jax._src.interpreters import mlir
from jax._src.lax import lax
from jax._src.lib.mlir.dialects import hlo
from jax._src.pallas import mpmd, pallas_call
from jax._src.random.prng import random_bits_p
from jax._src.random.threefry2x32 import threefry2x32_p

from pallas_sim._jax import ragged_dots
from pallas_sim._jax.patches import Patches
from pallas_sim._jax.target import current

_Rule = Callable[..., Any]

_LEAST_UNROLLED_WORDS = 1024

_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_JAX_FOLDER = os.path.dirname(jax.__file__) + os.sep
_JAX_KERNELS = os.path.join(_JAX_FOLDER, "experimental", "pallas", "ops") + os.sep
_LAUNCHERS = re.compile(
    r"-packages/(_?pytest|pluggy|xdist|execnet|absl)/|/(pytest|pallas-sim)$|^<frozen "
)


def install(patches: Patches) -> None:
    rules = mlir._platform_specific_lowerings

    def on_cpu(primitive: Any, rule: _Rule) -> None:
        common = mlir._lowerings[primitive]
        entry = mlir.LoweringRuleEntry(functools.partial(rule, common.rule), common.inline)
        patches.set_item(rules["cpu"], primitive, entry)

    on_cpu(pallas_call.pallas_call_p, functools.partial(_kernel, _pallas_call_for_tpu))
    on_cpu(mpmd.mpmd_map_p, functools.partial(_kernel, mpmd._mpmd_map_tpu_lowering))
    on_cpu(_export.call_exported_p, _call_exported)
    on_cpu(lax.ragged_dot_general_p, ragged_dots.lower)
    on_cpu(threefry2x32_p, functools.partial(_threefry, rules["cpu"][threefry2x32_p].rule))
    if jax.__version_info__ < (0, 12):
        on_cpu(random_bits_p, _unfused_bits)
    custom_call = tpu_custom_call.tpu_custom_call_p
    patches.set_item(rules["cpu"], custom_call, rules["tpu"][custom_call])

    _configure(patches, "jax_mosaic_unzip_debug_locations", False)
    _configure(patches, "jax_include_full_tracebacks_in_locations", True)
    is_author = functools.partial(_is_author, source_info_util.is_user_filename)
    patches.set(source_info_util, "is_user_filename", functools.cache(is_author))


def _configure(patches: Patches, option: str, value: object) -> None:
    if option in jax.config.values:
        patches.on_undo(jax.config.update, option, jax.config.values[option])
        jax.config.update(option, value)


def _is_author(original: Callable[[str], bool], file: str) -> bool:
    """Whether a finding may point into `file`.

    JAX leaves out the kernels that it ships, and all packages where they are installed under the
    standard library's folder, as with conda.
    """
    if file.startswith(_OUR_FOLDER) or _LAUNCHERS.search(file):
        return False
    if file.startswith(_JAX_FOLDER):
        return file.startswith(_JAX_KERNELS) or original(file)
    return file.startswith(tuple(site.getsitepackages())) or original(file)


def _kernel(for_tpu: _Rule, common: _Rule, ctx: Any, *operands: Any, **params: Any) -> Any:
    if params["interpret"]:
        current().interpreted += 1
        return common(ctx, *operands, **params)
    return for_tpu(ctx, *operands, **params)


def _pallas_call_for_tpu(ctx: Any, *operands: Any, **params: Any) -> Any:
    return pallas_call._pallas_call_lowering(ctx.replace(platforms=("tpu",)), *operands, **params)


def _threefry(in_loop: _Rule, unrolled: _Rule, ctx: Any, *operands: Any) -> Any:
    """A CPU's loop over the rounds keeps 16 bytes for each random number, and a TPU keeps none.

    Keys stay with the loop, since XLA compiles a chain of unrolled splits very slowly.
    """
    words = ctx.avals_out[0].size
    is_large = isinstance(words, int) and words >= _LEAST_UNROLLED_WORDS
    return (unrolled if is_large else in_loop)(ctx, *operands)


def _unfused_bits(common: _Rule, ctx: Any, *operands: Any, **params: Any) -> Any:
    """This XLA takes many minutes to vectorise the unrolled rounds together with f8 arithmetic."""
    return hlo.OptimizationBarrierOp(list(common(ctx, *operands, **params))).results


def _call_exported(common: _Rule, ctx: Any, *operands: Any, exported: Any, **params: Any) -> Any:
    """What was exported for a TPU runs here, in preference to what was exported for a CPU."""
    if "tpu" in exported.platforms and tuple(ctx.module_context.platforms) == ("cpu",):
        swap = {"tpu": "cpu", "cpu": "tpu"}
        platforms = tuple(swap.get(platform, platform) for platform in exported.platforms)
        exported = dataclasses.replace(exported, platforms=platforms)
    return common(ctx, *operands, exported=exported, **params)
