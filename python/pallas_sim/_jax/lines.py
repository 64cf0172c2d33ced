"""Keeps the author's lines in a kernel's IR, where JAX would lose them."""

import functools
import os
import re
import site
from collections.abc import Callable
from typing import Any

import jax
from jax._src import source_info_util
from jax._src.lib.mlir import ir

from pallas_sim._jax.patches import Patches

_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_SELF_TEST = os.path.join(_OUR_FOLDER, "_self_test", "kernels.py")
_JAX_FOLDER = os.path.dirname(jax.__file__) + os.sep
_JAX_KERNELS = os.path.join(_JAX_FOLDER, "experimental", "pallas", "ops") + os.sep
_LAUNCHERS = re.compile(
    r"-packages/(_?pytest|pluggy|xdist|execnet|absl|hypothesis)/|/(pytest|pallas-sim)$|^<frozen "
)


def replace_test_for_authors_files(patches: Patches, owner: Any, name: str) -> None:
    is_author = functools.partial(_is_author, getattr(owner, name))
    patches.set(owner, name, functools.cache(is_author))


def _is_author(original: Callable[[str], bool], file: str) -> bool:
    """Whether a finding may point into `file`.

    JAX leaves out the kernels that it ships, and all packages where they are installed under the
    standard library's folder, as with conda.
    """
    if file.startswith(_OUR_FOLDER) or _LAUNCHERS.search(file):
        return file == _SELF_TEST
    if file.startswith(_JAX_FOLDER):
        return file.startswith(_JAX_KERNELS) or original(file)
    return file.startswith(tuple(site.getsitepackages())) or original(file)


def place_index_map(function: Any, jaxpr: Any, *_: Any, **__: Any) -> None:
    """An index map that only returns its arguments has no other op to take its line from."""
    file, line = jaxpr.debug_info.func_filename, jaxpr.debug_info.func_lineno
    if not jaxpr.eqns and file and line and source_info_util.is_user_filename(file):
        list(function.entry_block.operations)[-1].location = ir.Location.file(file, line, 0)


def lower_at_no_line(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """JAX lowers a primitive once, and some releases give each later use the first one's line."""
    with ir.Location.unknown():
        return original(*args, **kwargs)


def inherit_callers_line(
    original: Callable[..., Any], ctx: Any, primitive: Any, name_stack: Any, traceback: Any
) -> Any:
    """The ops in one of JAX's jitted functions, such as `jnp.where`, have no line of the author's.

    JAX adds the call's line only where it caches the function. Elsewhere the call is still being
    lowered, so its location is the current one.
    """
    is_in_kernel = hasattr(ctx, "kernel_type")
    if is_in_kernel and primitive is not None and source_info_util.user_frame(traceback) is None:
        name = "/".join(filter(None, [str(name_stack), primitive.name]))
        return ir.Location.name(f"{primitive.name}:", ir.Location.name(name, ir.Location.current))
    return original(ctx, primitive, name_stack, traceback)
