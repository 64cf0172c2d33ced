"""An executable that was serialised and loaded again has the kernels of its original."""

import dataclasses
import re
from typing import Any

from pallas_sim._jax import rewrite
from pallas_sim._jax.target import Target


def adopt_if_copy(target: Target, executable: Any) -> None:
    if id(executable) in target.programs or not target.programs:
        return
    if not (code := _code_with_kernels(executable)):
        return
    for original in list(target.programs.values()):
        if _code_with_kernels(original.executable) == code:
            target.registry.share_kernels(original.keys)
            target.programs[id(executable)] = dataclasses.replace(
                original, executable=executable, plan=target.session.add_plan(original.plan_json)
            )
            return


def _code_with_kernels(executable: Any) -> list[str]:
    """The executable's instructions, which name its kernels, or none if it has no kernel.

    XLA's fingerprint would not do. It leaves out which kernels the calls are of, and in some
    releases it covers the numbers of stack frames, which serialising changes.
    """
    text = executable.hlo_modules()[0].to_string()
    if rewrite.TARGET not in text:
        return []
    lines = re.sub(r"stack_frame_id=\d+", "", text).splitlines()
    return [line for line in lines if " = " in line]
