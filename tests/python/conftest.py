"""Fixtures for running real kernels, in this process or under the command."""

import contextlib
import dataclasses
import json
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import twins.kit  # noqa: F401 (it gives the oldest JAX a name that the tests use)

import pallas_sim

# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def run(request):
    """A fresh run around the test. `@pytest.mark.simulate(chip="v5p", devices=4)` sets it up.

    An error finding raises JaxRuntimeError; `pallas_sim.expect_finding(kind)` catches it.
    """
    marker = request.node.get_closest_marker("simulate")
    args, options = (marker.args, marker.kwargs) if marker else ((), {})
    with pallas_sim.simulate(*args, **options) as started:
        yield started


@pytest.fixture
def start_run():
    """`start_run(chip=..., devices=...)` starts a run that lasts until the test ends."""
    with contextlib.ExitStack() as runs:
        yield lambda *args, **options: runs.enter_context(pallas_sim.simulate(*args, **options))


@pytest.fixture
def dask_client(tmp_path):
    """Of a cluster with one worker process, on the loopback address."""
    distributed = pytest.importorskip("distributed")
    import dask

    # The scheduler serves HTTP even without a dashboard, so that too is given a loopback address.
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            scheduler_kwargs={"dashboard": False},
            worker_dashboard_address=None,
            local_directory=tmp_path,
            **loopback,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@dataclasses.dataclass
class Finished:
    status: int
    stdout: str
    stderr: str
    report: dict | None

    @property
    def kinds(self):
        return [finding["kind"] for finding in self.report["findings"]]


@pytest.fixture
def command(tmp_path):
    """`command(script, *flags, args=())` is `pallas-sim run` in a process, in `tmp_path`.

    `script` is a Path, or the source of script.py.
    """

    def run_script(script, *flags, args=(), env=None):
        if not isinstance(script, Path):
            (tmp_path / "script.py").write_text(textwrap.dedent(script))
            script = "script.py"
        report = tmp_path / "report.json"
        report.unlink(missing_ok=True)
        words = ["-m", "pallas_sim", "run", "--report", report, *flags, script, *args]
        process = subprocess.run(
            [sys.executable, *map(str, words)],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        parsed = json.loads(report.read_text()) if report.exists() else None
        return Finished(process.returncode, process.stdout, process.stderr, parsed)

    return run_script
