"""Keeps JAX away from `libtpu` and from a real chip. It does not import JAX.

A chip serves one process at a time, and `libtpu` may ask the cloud about it as it loads.
"""

import sys
from collections.abc import Callable
from typing import Any

from pallas_sim._jax.patches import Patches


def hide_libtpu(patches: Patches) -> None:
    """JAX imports the package as it starts, and does without it if that fails."""
    if "libtpu" not in sys.modules:
        patches.set_item(sys.modules, "libtpu", None)


def load_other_plugin(
    original: Callable[..., Any], plugin_name: str, *args: Any, **kwargs: Any
) -> Any:
    if plugin_name == "tpu":
        raise RuntimeError(
            "libtpu is not loaded inside a pallas-sim run: use the simulated jax.devices(), and "
            "choose the slice with --chip and --devices"
        )
    return original(plugin_name, *args, **kwargs)
