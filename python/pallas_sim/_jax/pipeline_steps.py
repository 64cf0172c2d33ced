"""Has each `emit_pipeline` tell the engine its step. In the IR it is only a loop."""

from typing import Any

import jax.numpy as jnp
from jax.experimental.pallas import tpu as pltpu

from pallas_sim import _engine
from pallas_sim._jax.target import current


def mark_step(scheduler: Any, scope: str) -> None:
    """sim/flow.h says what the values mean."""
    if current().marks_pipeline_steps and scope == "ep_run_kernel":
        for value in (len(scheduler.indices), *scheduler.indices):
            pltpu.trace_value(_engine.Lineage.PIPELINE_STEP, jnp.asarray(value, jnp.int32))
