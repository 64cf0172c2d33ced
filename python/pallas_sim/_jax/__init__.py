"""Everything that touches JAX's private names. Importing this package does not import JAX."""

import importlib.abc
import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable, Sequence
from types import ModuleType

from pallas_sim._jax import real_tpu, versions
from pallas_sim._jax.patches import Patches
from pallas_sim._jax.target import Target, targets

__all__ = ["Target", "attach", "detach", "has_started_xla", "load_seam"]

_patches = Patches()


def attach(target: Target) -> None:
    """Makes JAX run on `target`, until `detach`. Targets nest.

    If JAX is not imported yet, that is left to the program, which may first want to set the
    environment variables that JAX reads on import.
    """
    targets.append(target)
    try:
        if len(targets) > 1:
            _clear_caches()
            return
        real_tpu.hide_libtpu(_patches)
        if "jax" in sys.modules:
            _install()
        else:
            _patches.prepend(sys.meta_path, _AfterImport("jax", _install))
    except BaseException:
        detach(target)
        raise


def detach(target: Target) -> None:
    if len(targets) == 1:
        _patches.undo()
    targets.remove(target)
    _clear_caches()


def has_started_xla() -> bool:
    devices = sys.modules.get(f"{__name__}.devices")
    return bool(devices and devices._clients)


def _clear_caches() -> None:
    """JAX's traces, lowerings and executables all depend on the target."""
    if jax := sys.modules.get("jax"):
        jax.clear_caches()


def load_seam() -> ModuleType:
    """JAX must have been imported."""
    try:
        from pallas_sim._jax import seam
    except (ImportError, AttributeError) as error:
        raise versions.moved_name(error) from error
    return seam


def _install() -> None:
    # The self-test itself needs this package.
    from pallas_sim import _self_test

    verdict = _self_test.require_pass()
    load_seam().install(_patches, verdict.left_out, verdict.losses)
    _clear_caches()


class _AfterImport(importlib.abc.MetaPathFinder):
    """Calls `then` as the last step of importing the top-level module `name`."""

    def __init__(self, name: str, then: Callable[[], None]) -> None:
        self._name = name
        self._then = then
        self._searching = False

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(fullname)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_then(module: ModuleType) -> None:
                execute(module)
                self._then()

            spec.loader.exec_module = execute_then  # type: ignore[method-assign]
        return spec
