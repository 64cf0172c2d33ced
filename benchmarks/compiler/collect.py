"""A pytest plugin that keeps the TensorCore kernels of a suite, and runs none of them.

Each case ends at its first kernel. `--collect-kernels FOLDER` says where they go.
"""

import hashlib
import json
import random
import re
import sys
from pathlib import Path
from typing import Any

import pytest
from absl import flags

from pallas_sim._jax import kernel_call, target


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--collect-kernels", type=Path, required=True)
    parser.addoption("--cases-of-each-test", type=int, default=4)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Keeps a seeded sample of the cases of each parameterised test."""
    flags.FLAGS(sys.argv[:1])  # As absltest.main does.
    tests: dict[str, list[pytest.Item]] = {}
    for item in items:
        owner = getattr(item, "cls", None)
        if not getattr(owner, "INTERPRET", False) and "interpret" not in item.nodeid.lower():
            tests.setdefault(re.sub(r"[\d\[].*", "", item.name) + str(owner), []).append(item)
    most = config.getoption("--cases-of-each-test")
    sample = random.Random(0).sample
    items[:] = [item for cases in tests.values() for item in sample(cases, min(most, len(cases)))]


@pytest.fixture(autouse=True)
def _keep_first_kernel(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    folder: Path = request.config.getoption("--collect-kernels")
    read_kernel = kernel_call.read_kernel

    def keep(*args: Any) -> None:
        text = read_kernel(*args).ir
        if "core_type<sc_" not in text:
            chip = target.current().session.chip().name
            without_lines = re.sub(r"(?m)^#loc.*| loc\(.*?\)", "", text)
            name = hashlib.sha256((chip + without_lines).encode()).hexdigest()[:16]
            kernel = {"name": request.node.nodeid, "chip": chip, "ir": text}
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{name}.json").write_text(json.dumps(kernel))
        pytest.skip("its kernel has been kept")

    monkeypatch.setattr(kernel_call, "read_kernel", keep)
