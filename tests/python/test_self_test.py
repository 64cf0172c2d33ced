"""A JAX that we have not tested gets a self-test, and then one warning or one message.

With PALLAS_SIM_EVERY_NAME=1, the whole self-test runs without each optional name in turn.
"""

import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest
import sample_kernels as kernels
from test_seam import last_word

import pallas_sim
from pallas_sim import _cli, _self_test
from pallas_sim._jax import actions, kernel_call, seam, versions
from pallas_sim._self_test import trial
from pallas_sim._self_test.verdict import VARIABLE, Verdict

NEWER = "99.0.0"


def names_of(row):
    return (row.name, *row.uses)


def names_for(feature):
    """The debugger's rows apply only in some runs."""
    rows = (row for row in seam.ROWS if row.applies() or row.serves == seam.VARIABLES)
    return {name for row in rows if row.serves == feature for name in names_of(row)}


NEEDED = names_for(seam.REQUIRED)
OPTIONAL = set().union(*map(names_for, seam.optional_features())) - NEEDED


@pytest.fixture
def remove(monkeypatch):
    """The names are gone whenever the table is probed. JAX itself needs them in between."""

    def remove_names(*names):
        missing = seam._missing

        def missing_without(rows):
            with pytest.MonkeyPatch.context() as patch:
                for name in names:
                    patch.delattr(*seam.find(name))
                return missing(rows)

        monkeypatch.setattr(seam, "_missing", missing_without)

    return remove_names


@pytest.mark.parametrize("name", sorted(NEEDED))
def test_without_a_required_name_there_is_one_message(remove, name):
    remove(name)
    message = trial.judge().failure
    assert re.fullmatch(rf"JAX \S+ lacks a private name .*{last_word(name)}.*: install .*", message)


@pytest.mark.parametrize(
    "names",
    [[name] for name in sorted(OPTIONAL)] if os.getenv("PALLAS_SIM_EVERY_NAME") else [OPTIONAL],
    ids=lambda names: "all" if len(names) > 1 else names[0],
)
def test_without_an_optional_name_only_its_features_are_lost(remove, names):
    remove(*names)
    verdict = trial.judge()
    assert not verdict.failure
    served = {f for f in seam.optional_features() if not names_for(f).isdisjoint(names)}
    assert verdict.losses.keys() == served
    assert all(any(last_word(name) in why for name in names) for why in verdict.losses.values())


def test_an_optional_patch_that_breaks_every_kernel_is_found_and_left_out(monkeypatch):
    def stale(original, an_argument_that_is_gone):
        return original(an_argument_that_is_gone)

    row = seam.Row("a feature", ".compiler:compile_or_get_cached", actions.around(stale))
    required = [row for row in seam.ROWS if row.serves == seam.REQUIRED]
    monkeypatch.setattr(seam, "ROWS", (*required, row))
    verdict = trial.judge()
    assert (verdict.failure, verdict.left_out) == ("", ["a feature"])
    assert "TypeError" in verdict.losses["a feature"]
    monkeypatch.setenv(VARIABLE, verdict.to_json())
    with pallas_sim.simulate():
        np.testing.assert_array_equal(kernels.clean(kernels.TILE), kernels.TILE)


def test_an_op_that_changes_its_meaning_fails_the_self_test(monkeypatch):
    text_of = kernel_call._generic_form
    monkeypatch.setattr(
        kernel_call, "_generic_form", lambda *args: text_of(*args).replace("addf", "subf")
    )
    assert "(a matmul over a grid: the values are wrong)" in trial.judge().failure


def test_a_setting_that_is_no_longer_read_fails_the_self_test(monkeypatch):
    def read_without_limit(op, default):
        spec = read(op, default)
        spec.vmem_limit_bytes = None
        return spec

    read = kernel_call.read_kernel
    monkeypatch.setattr(kernel_call, "read_kernel", read_without_limit)
    assert "expected memory-exceeded, but got none" in trial.judge().failure


@pytest.fixture
def newer_jax(monkeypatch, tmp_path):
    """`newer_jax(verdict)` stands in for the self-test's process, and gives a list of its runs."""
    monkeypatch.setattr(jax, "__version__", NEWER)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv(VARIABLE, "")

    def answer_with(verdict):
        runs = []
        monkeypatch.setattr(_self_test, "_run_in_own_process", lambda: runs.append(1) or verdict)
        return runs

    return answer_with


def warnings_of_a_new_process(runs=1):
    os.environ[VARIABLE] = ""
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(runs):
            with pallas_sim.simulate():
                pass
    return [str(warning.message) for warning in caught]


def test_a_pass_is_remembered_for_its_version_and_warned_of_once(newer_jax, monkeypatch, remove):
    remove(".random.threefry2x32:threefry2x32_p")
    runs = newer_jax(Verdict(versions.installed(), losses=seam.probe()))
    for _ in range(2):
        [warning] = warnings_of_a_new_process(runs=2)
        assert re.search(rf"{NEWER} passes .* self-test.*threefry.*without: the speed", warning)
    assert len(runs) == 1
    monkeypatch.setattr(jax, "__version__", "99.0.1")
    warnings_of_a_new_process()
    assert len(runs) == 2


@pytest.mark.parametrize("damage", [b"", b"\xff", b"[]", b'{"version": 2}', None])
def test_a_memory_that_is_damaged_or_cannot_be_written_costs_a_test(newer_jax, tmp_path, damage):
    runs = newer_jax(Verdict(versions.installed()))
    if damage is None:
        (tmp_path / "cache").touch()
    warnings_of_a_new_process()
    for file in tmp_path.glob("cache/pallas-sim/*"):
        file.write_bytes(damage)
    assert len(warnings_of_a_new_process()) == 1
    assert len(runs) == 2


def test_the_warning_is_no_refusal_where_warnings_are_errors(newer_jax, capsys):
    newer_jax(Verdict(versions.installed()))
    with warnings.catch_warnings(action="error"), pallas_sim.simulate():
        assert f"warning: JAX {NEWER}" in capsys.readouterr().err


def test_a_failure_refuses_the_run_and_is_not_remembered(newer_jax, capsys):
    runs = newer_jax(Verdict.of_failure("a race: expected race, but got none"))
    with pytest.raises(pallas_sim.UsageError, match=rf"^JAX {NEWER} fails .*a race"):
        warnings_of_a_new_process()
    assert jax.default_backend() == "cpu"
    assert _cli.main(["doctor"]) == 2
    assert re.search(r"self-test +failed: .*a race", capsys.readouterr().out)
    assert len(runs) == 2


def test_doctor_passes_this_jax_with_every_feature(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    # The user's settings are shown, and are no part of the self-test.
    monkeypatch.setenv("JAX_ENABLE_X64", "1")
    assert _cli.main(["doctor"]) == 0
    text = capsys.readouterr().out
    assert text.endswith("self-test    passed\n")
    assert all(fact in text for fact in (jax.__version__, sys.executable, "JAX_ENABLE_X64=1"))


@pytest.fixture
def changed_jax(tmp_path):
    """`changed_jax(line)` is an environment whose JAX is newer, and runs that line as it starts."""

    def environment(line):
        package = tmp_path / "site/jax"
        package.mkdir(parents=True)
        for path in Path(jax.__file__).parent.iterdir():
            if path.name not in ("__init__.py", "__pycache__"):
                (package / path.name).symlink_to(path)
        start = Path(jax.__file__).read_text()
        (package / "__init__.py").write_text(f"{start}\n__version__ = {NEWER!r}\n{line}\n")
        folders = os.pathsep.join([str(package.parent), os.environ.get("PYTHONPATH", "")])
        kept = {name: text for name, text in os.environ.items() if "PYTEST" not in name}
        return kept | {"PYTHONPATH": folders, "XDG_CACHE_HOME": str(tmp_path / "cache")}

    return environment


def test_a_newer_jax_finds_a_race_after_one_warning(changed_jax, command):
    done = command(Path(kernels.__file__), args=["race"], env=changed_jax(""))
    assert (done.status, done.kinds, len(done.report["kernels"])) == (3, ["race"], 1)
    assert done.stderr.count(NEWER) == 1
    assert "not_checked" not in done.report


def test_a_jaxlib_that_crashes_is_one_message_of_pytest(changed_jax, tmp_path):
    for name in "ab":
        (tmp_path / f"test_{name}.py").write_text("import jax")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--pallas-sim=v6e"],
        cwd=tmp_path,
        env=changed_jax("import os; default_backend = lambda: os.kill(os.getpid(), 9)"),
        capture_output=True,
        text=True,
    )
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    [message] = [line for line in (done.stdout + done.stderr).splitlines() if NEWER in line]
    assert "(the chip: its process ended with status -9)" in message
