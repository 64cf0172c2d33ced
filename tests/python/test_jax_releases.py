"""The IR of every tested release of JAX still runs right, whichever release is installed.

jax_releases/ has an archive for each release, with captures of the twins as that release lowers
them. Run as a script, this file checks the twins with the installed JAX, and writes its archive.
"""

import contextlib
import io
import json
import runpy
import tarfile
import tempfile
import tomllib
from pathlib import Path

import jax
import numpy as np
import pytest
from test_twins import PAIRS
from twins.kit import skipped_if_jax_is_too_old

from pallas_sim import _engine, _options, _report, _run, _simulate
from pallas_sim._jax import versions

HERE = Path(__file__).parent
ARCHIVES = HERE / "jax_releases"
EXPECTED = "expected.json"


def replayed(data):
    """The findings, and a hash of each launch's results."""
    capture = _engine.Capture.parse(data)
    session = capture.open(0, 0, 0, 1, 1)
    capture.replay(session)
    session.finish()
    findings = _report.records(session.findings(None).findings)
    return findings, [entry[-1] for entry in session.result_hashes()]


@pytest.mark.parametrize("release", versions.TESTED)
def test_each_twin_of_a_release_has_its_results_or_its_fault(release):
    with tarfile.open(ARCHIVES / f"{release}.tar.xz") as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive}
    expected = json.loads(files.pop(EXPECTED))
    assert expected["version"] == 1
    assert len(files) > 250
    wrong = {}
    for name, data in files.items():
        findings, hashes = replayed(data)
        if fault := expected["faults"].get(name):
            is_right = any(shows(finding, **fault) for finding in findings)
        else:
            is_right = not findings and hashes == expected["results"][name]
        if not is_right:
            wrong[name] = [finding.text for finding in findings] or "other results, or no finding"
    assert not wrong, wrong


def shows(finding, kind, severity, lines):
    is_kind = (finding.kind, finding.severity) == (kind, severity)
    return is_kind and set(lines) <= {site.line for site in finding.sites}


def test_the_package_asks_for_the_tested_releases():
    project = tomllib.loads((HERE.parents[1] / "pyproject.toml").read_text())
    assert f"jax>={versions.TESTED[0]}" in project["project"]["dependencies"]
    [for_tests] = [name for name in project["dependency-groups"]["build"] if name.startswith("jax")]
    assert for_tests.endswith(f"<={versions.TESTED[-1]}")


def capture_of(pair, bug):
    with tempfile.TemporaryDirectory() as folder:
        options = _options.Options(capture=Path(folder, "capture"), **pair.options)
        # A private run leaves the debugger's notes out, so the IR is that of a plain run.
        with _simulate.start(options, _run.Role.PRIVATE, names_rules=False):
            with contextlib.suppress(*[jax.errors.JaxRuntimeError] * bug):
                got, wanted = pair.function(bug=bug)
                if not bug:
                    np.testing.assert_array_equal(got, wanted)
        return without_this_machines_folders(Path(options.capture))


def without_this_machines_folders(path):
    capture = runpy.run_path(str(HERE.parents[1] / "benchmarks/mutation/captures.py"))["Capture"]
    return capture(path).edited(lambda payload: payload.replace(f"{HERE}/".encode(), b""))


def record():
    files, results, faults = {}, {}, {}
    for name, pair in PAIRS.items():
        with contextlib.suppress(pytest.skip.Exception), skipped_if_jax_is_too_old(pair.source):
            right, broken = capture_of(pair, bug=False), capture_of(pair, bug=True)
            files |= {name: right, f"{name}.broken": broken}
            results[name] = replayed(right)[1]
            fault = {"kind": pair.kind, "severity": pair.severity, "lines": [*pair.marked_lines]}
            faults[f"{name}.broken"] = fault
    files[EXPECTED] = json.dumps({"version": 1, "results": results, "faults": faults}).encode()
    with tarfile.open(ARCHIVES / f"{jax.__version__}.tar.xz", "w:xz", preset=9) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    test_each_twin_of_a_release_has_its_results_or_its_fault(jax.__version__)


if __name__ == "__main__":
    record()
