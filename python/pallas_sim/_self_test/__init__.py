"""Decides whether a JAX that we have not tested can be trusted. Importing this does not import JAX.

The self-test has a process of its own. A new jaxlib may crash it, and the program's JAX must stay
as it is, since XLA reads its flags only once.
"""

import contextlib
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import platformdirs

from pallas_sim import _engine
from pallas_sim._errors import UnusableJaxError
from pallas_sim._jax import versions
from pallas_sim._self_test.verdict import Verdict

_TIMEOUT_SECONDS = 600
# The program's settings of JAX and XLA are no part of what is tested.
_SETTINGS = ("JAX_", "XLA_", "LIBTPU_", "PYTHONWARNINGS", "PYTHONOPTIMIZE")


def require_pass() -> Verdict:
    """Tests the imported JAX if need be, and warns once in a process and its children."""
    versions.refuse_if_too_old()
    if verdict := Verdict.in_force():
        return verdict
    if versions.is_tested():
        return Verdict(versions.installed())
    verdict = _remembered() or run()
    if verdict.failure:
        raise UnusableJaxError(verdict.failure)
    verdict.put_in_force()
    versions.warn_of_untested(verdict.losses)
    return verdict


def run() -> Verdict:
    """Only a pass is remembered, since a failure may be the machine's."""
    verdict = _run_in_own_process()
    # Without a folder to write to, each run tests again.
    with contextlib.suppress(OSError, ValueError):
        if verdict.failure:
            _memory().unlink()
        else:
            _memory().parent.mkdir(parents=True, exist_ok=True)
            _engine.write_file(os.fspath(_memory()), [verdict.to_json().encode()])
    return verdict


def _remembered() -> Verdict | None:
    try:
        return Verdict.from_json(_memory().read_bytes())
    except OSError:
        return None


def _memory() -> Path:
    """A verdict holds for one JAX and one build of pallas-sim, which its version does not tell."""
    digest = hashlib.sha256(repr((versions.installed(), sys.version_info[:2])).encode())
    for file in [*sorted(Path(__file__).parents[1].rglob("*.py")), Path(_engine.__file__)]:
        digest.update(repr((file.stat().st_size, file.stat().st_mtime_ns)).encode())
    name = f"self-test-{digest.hexdigest()[:16]}.json"
    return platformdirs.user_cache_path("pallas-sim") / name


def _run_in_own_process() -> Verdict:
    environment = {
        name: text for name, text in os.environ.items() if not name.startswith(_SETTINGS)
    }
    # It must find the same JAX, wherever the program has found it.
    folders = [*map(os.path.abspath, sys.path), environment.get("PYTHONPATH")]
    environment |= {"PYTHONPATH": os.pathsep.join(filter(None, folders)), "JAX_PLATFORMS": "cpu"}
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return Verdict.of_failure(str(error))
    last_line, last_error = (
        text.strip().rpartition("\n")[2] for text in (done.stdout, done.stderr)
    )
    if verdict := Verdict.from_json(last_line):
        return verdict.for_installed_jax()
    ending = f"its process ended with status {done.returncode}"
    return Verdict.of_failure(": ".join(filter(None, [last_line, ending, last_error])))
