"""Keeps the author's variable names in a kernel's IR."""

from pallas_sim._jax.patches import Patches


def install(patches: Patches) -> None:
    pass
