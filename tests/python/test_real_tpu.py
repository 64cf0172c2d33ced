"""A run loads no `libtpu` and starts no TPU, whatever the environment and the program ask for."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import jax
import pytest
from jax._src import xla_bridge

from pallas_sim._jax import devices

# JAX swallows exceptions around this import, so the stand-in ends the process.
FAILS_ON_IMPORT = "import os; os.write(2, b'libtpu was imported'); os._exit(77)"
# Its library is no library, and its version is too old for any kernel.
FAILS_ON_START = """
__version__ = "0.0.1"
def get_library_path():
    return __file__
"""
# Each of these makes JAX start all the back ends that it has.
ASKS_FOR_BACK_ENDS = """
assert (jax.default_backend(), jax.devices()[0].device_kind) == ("tpu", "TPU v6 lite")
assert jax.devices("cpu")[0].platform == "cpu"
assert backends()["tpu"].devices() == jax.devices()
with contextlib.suppress(RuntimeError):
    jax.devices("gpu")
with jax.profiler.trace("profile"):
    assert (kernels.clean(kernels.TILE) == kernels.TILE).all()
try:
    topologies.get_topology_desc("v6e:2x2", "tpu")
except RuntimeError as error:
    assert "libtpu is not loaded inside a pallas-sim run" in str(error), error
else:
    raise AssertionError("there is a topology")
"""
IMPORTS = """
import contextlib, jax, pallas_sim, sample_kernels as kernels
from jax.experimental import topologies
from jax.extend.backend import backends
"""


@pytest.fixture
def python(tmp_path):
    """`python(stand_in, script, *words)` runs Python on what JAX takes for a host with a TPU."""

    def run(stand_in, script, *words):
        (tmp_path / "site").mkdir(exist_ok=True)
        (tmp_path / "site/libtpu.py").write_text(stand_in)
        (tmp_path / "script.py").write_text(script)
        folders = [tmp_path / "site", Path(__file__).parent, os.environ.get("PYTHONPATH", "")]
        environment = {name: text for name, text in os.environ.items() if "PYTEST" not in name} | {
            "PYTHONPATH": os.pathsep.join(map(str, folders)),
            "JAX_PLATFORMS": "tpu",
            "JAX_FORCE_TPU_INIT": "1",
            "TPU_LIBRARY_PATH": str(tmp_path / "site/libtpu.py"),
            "TPU_SKIP_MDS_QUERY": "1",
        }
        return subprocess.run(
            [sys.executable, *words], cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


def test_the_stand_in_does_fail_in_plain_jax(python):
    script = "import os; del os.environ['TPU_LIBRARY_PATH']; import jax"
    assert python(FAILS_ON_IMPORT, script, "script.py").returncode == 77


def test_neither_a_script_nor_its_child_imports_libtpu(python):
    child = "import os; del os.environ['TPU_LIBRARY_PATH']; import jax; jax.devices()"
    script = (
        "import os, subprocess, sys\n"
        f"subprocess.run([sys.executable, '-c', {child!r}], check=True)\n"
        "os.environ['JAX_PLATFORMS'] = 'tpu,cpu'\n"
        f"{IMPORTS}{ASKS_FOR_BACK_ENDS}"
    )
    done = python(FAILS_ON_IMPORT, script, "-m", "pallas_sim", "run", "script.py")
    assert done.returncode == 0, done.stderr
    assert "1 launch, no findings" in done.stderr


def test_pytest_does_not_import_libtpu(python):
    script = "import os; del os.environ['TPU_LIBRARY_PATH']\n" + IMPORTS
    script += "def test(): kernels.clean(kernels.TILE)"
    done = python(FAILS_ON_IMPORT, script, "-m", "pytest", "--pallas-sim=v6e", "script.py")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_run_starts_no_tpu_of_a_jax_that_knows_of_one_and_leaves_it_to_the_program(python):
    script = f"{IMPORTS}with pallas_sim.simulate():{textwrap.indent(ASKS_FOR_BACK_ENDS, '  ')}"
    script += "pallas_sim.estimate(kernels.clean, kernels.TILE)\n"
    script += "assert pallas_sim.compare(kernels.add_one, lambda x: x + 1, kernels.TILE)\n"
    script += "assert not pallas_sim.compare(kernels.add_one, lambda x: x, kernels.TILE)\n"
    done = python(FAILS_ON_START, script + "print('ended'); jax.devices()", "script.py")
    assert done.stdout == "ended\n", done.stderr
    assert "Unable to initialize backend 'tpu'" in done.stderr


def test_another_back_end_starts_alone_when_it_is_asked_for(run, monkeypatch):
    client = xla_bridge.make_cpu_client()
    monkeypatch.setattr(devices, "_other_clients", {})
    for name, start in (("cuda", lambda: client), ("tpu", pytest.fail)):
        registration = xla_bridge.BackendRegistration(start, priority=0)
        monkeypatch.setitem(xla_bridge._backend_factories, name, registration)
    assert jax.devices("gpu") == client.devices()
