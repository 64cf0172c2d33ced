"""Which releases of JAX are supported, and how they differ. It does not import JAX."""

import re
import sys
import warnings
from collections.abc import Mapping

from pallas_sim import _terminal
from pallas_sim._errors import UnusableJaxError

# tests/python/jax_releases/ has stored IR from each.
TESTED = ("0.10.2", "0.11.0", "0.11.1", "0.11.2", "0.12.0", "0.12.0.1", "0.12.1", "0.12.2")
SUPPORTED = f"{TESTED[0]} to {TESTED[-1]}"


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version)[:3])


def _version(package: str = "jax") -> str:
    return str(sys.modules[package].__version__)


def _release(package: str) -> tuple[int, ...]:
    return _numbers(_version(package))


def installed() -> str:
    return f"jax {_version()}, jaxlib {_version('jaxlib.version')}"


def is_tested() -> bool:
    return _version() in TESTED


def refuse_if_too_old() -> None:
    if _release("jax") < _numbers(TESTED[0]):
        raise UnusableJaxError(f"JAX {_version()} is not supported: install JAX {SUPPORTED}")


def moved_name(what: object) -> UnusableJaxError:
    return _refusal(f"lacks a private name that pallas-sim uses ({what})")


def failed_self_test(what: str) -> UnusableJaxError:
    return _refusal(f"fails pallas-sim's self-test ({_terminal.printable(what)})")


def _refusal(why: str) -> UnusableJaxError:
    return UnusableJaxError(
        f"JAX {_version()} {why}: install a released JAX {SUPPORTED}, or a newer pallas-sim"
    )


def warn_of_untested(losses: Mapping[str, str]) -> None:
    text = f"passes pallas-sim's self-test, but is none of its tested releases, {SUPPORTED}"
    _warn(f"{text}. It {_changes(losses)}" if losses else text)


def warn_of_losses(losses: Mapping[str, str]) -> None:
    """`losses` has each feature that is lost, and what has changed in JAX."""
    _warn(_changes(losses))


def _changes(losses: Mapping[str, str]) -> str:
    causes, features = ", ".join(dict.fromkeys(losses.values())), "; ".join(losses)
    return f"has changed what pallas-sim uses ({causes}). The run goes on without: {features}"


def _warn(text: str) -> None:
    try:
        warnings.warn_explicit(f"JAX {_version()} {text}", RuntimeWarning, "pallas-sim", 0)
    except RuntimeWarning as warning:
        # Many test suites make every warning an error, which would make this one a refusal.
        _terminal.say(f"pallas-sim: warning: {warning}")


def has_jaxlib(release: tuple[int, ...]) -> bool:
    """Whether the installed jaxlib is that release or a later one."""
    return _release("jaxlib.version") >= release


def folds_transposes_into_matmuls_it_cannot_run() -> bool:
    """XLA does that to a matmul from bf16 to f32."""
    return _release("jax") < (0, 12)


def is_slow_to_fuse_random_bits() -> bool:
    """XLA takes many minutes to vectorise threefry's unrolled rounds with f8 arithmetic."""
    return _release("jax") < (0, 12)


def can_unzip_locations() -> bool:
    """JAX may then send a kernel's source lines beside its IR, and not in it."""
    return _release("jax") >= (0, 12)
