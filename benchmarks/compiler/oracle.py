"""Asks the Mosaic passes of November 2025 what they make of today's kernels."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from jax._src.interpreters import mlir
from jax._src.lib import tpu
from jax._src.lib.mlir import ir, passmanager

from pallas_sim import _engine

# The newest form of the IR that jaxlib 0.8.1 reads.
_VERSION = 8


def _drop_copies(op: Any) -> Any:
    """Their form has changed since, and they leave no op on registers."""
    if op.name in ("tpu.wait_dma", "tpu.wait_dma2", "tpu.enqueue_dma"):
        op.erase()
    return ir.WalkResult.ADVANCE


def in_older_form(text: str) -> str:
    context = mlir.make_ir_context()
    tpu.register_dialect(context)
    context.allow_unregistered_dialects = True
    with context:
        module = ir.Module.parse(text)
        module.operation.walk(_drop_copies)
        stage = f"builtin.module(mosaic-serde{{serialize=true target-version={_VERSION}}})"
        passmanager.PassManager.parse(stage).run(module.operation)
        return str(module.operation.get_asm(print_generic_op_form=True))


class Oracle:
    """`packages` is a folder with jax and jaxlib 0.8.1, which run in a process of their own."""

    def __init__(self, packages: Path) -> None:
        if not (packages / "jaxlib-0.8.1.dist-info").is_dir():
            raise SystemExit(f"{packages} has no jaxlib 0.8.1; see docs/compiler.md")
        self._packages = packages
        self._process: subprocess.Popen[str] | None = None

    def ask(self, text: str, chip_name: str) -> dict[str, Any]:
        """The answer has one key: `counts`, `refusal` or `unreadable`."""
        chip = _engine.load_chip(chip_name)
        try:
            question = {"text": in_older_form(text), "generation": chip.generation}
        except ir.MLIRError as error:
            return {"unreadable": str(error).splitlines()[1][:200]}
        process = self._process = self._process or self._start()
        assert process.stdin is not None and process.stdout is not None
        question["mxu_side"] = chip.tensor_core.mxu_side
        print(json.dumps(question), file=process.stdin, flush=True)
        if line := process.stdout.readline():
            return dict(json.loads(line))
        self.close()
        return {"unreadable": "the passes crashed"}

    def close(self) -> None:
        if self._process is not None:
            self._process.communicate()
        self._process = None

    def _start(self) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("old_mosaic.py")],
            env={**os.environ, "PYTHONPATH": str(self._packages)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
