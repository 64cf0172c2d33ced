"""`pallas-sim doctor`: runs the self-test, and prints what a bug report needs."""

import contextlib
import importlib.metadata
import os
import platform
import sys
import traceback

from pallas_sim import _engine, _options, _self_test, _terminal
from pallas_sim._errors import UnusableJaxError
from pallas_sim._jax import real_tpu, versions
from pallas_sim._jax.patches import Patches

_PACKAGES = ("numpy", "ml_dtypes", "pytest", "pytest-xdist", "libtpu", "libtpu-nightly")
# Only these are shown, since others of JAX's may hold addresses and paths.
_VARIABLES = (
    "JAX_PLATFORMS",
    "JAX_ENABLE_X64",
    "JAX_DISABLE_JIT",
    "XLA_FLAGS",
    "LIBTPU_INIT_ARGS",
)


def examine() -> bool:
    """Returns whether runs can start."""
    _show("pallas-sim", f"{_engine.version}, in {os.path.dirname(__file__)}")
    _show("Python", f"{platform.python_version()}, {sys.executable}")
    _show("system", platform.platform())
    _show("processor", f"{_options.fair_share_of_cores()} cores, {_engine.vector_target()} vectors")
    for name in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            _show(name, importlib.metadata.version(name))
    for name in filter(os.environ.__contains__, _VARIABLES):
        _show("environment", f"{name}={os.environ[name]}")
    try:
        _import_jax()
        known = "one" if versions.is_tested() else "none"
        _show(
            "JAX", f"{versions.installed()}: {known} of the tested releases, {versions.SUPPORTED}"
        )
        versions.refuse_if_too_old()
        verdict = _self_test.run()
    except UnusableJaxError as error:
        _show("self-test", f"not run: {error}")
        return False
    _show("self-test", f"failed: {verdict.failure}" if verdict.failure else "passed")
    for feature, cause in verdict.losses.items():
        _show("without", f"{feature} ({cause})")
    return not verdict.failure


def _import_jax() -> None:
    patches = Patches()
    real_tpu.hide_libtpu(patches)
    try:
        import jax  # noqa: F401
    except Exception as error:
        words = traceback.format_exception_only(error)[-1].strip()
        raise UnusableJaxError(f"JAX cannot be imported: {words}") from error
    finally:
        patches.undo()


def _show(topic: str, text: str) -> None:
    _terminal.say(f"{topic:<13}{_terminal.printable(text)}", sys.stdout)
