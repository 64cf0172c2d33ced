"""What the examples in this folder share: all devices as one ring, and a check against XLA."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

AXIS = "ring"
# A kernel that uses the barrier semaphore needs a `collective_id`.
PARAMS = pltpu.CompilerParams(collective_id=0)


def position(offset: int = 0) -> jax.Array:
    """The place on the ring that is `offset` steps to the right of this device."""
    size = jax.lax.axis_size(AXIS)
    return (jax.lax.axis_index(AXIS) + offset) % size


def wait_for_right_neighbour() -> None:
    """Its scratch memory and semaphores exist only once it has entered the kernel."""
    barrier = pltpu.get_barrier_semaphore()
    pl.semaphore_signal(barrier, device_id={AXIS: position(-1)})
    pl.semaphore_wait(barrier)


def copy_to_right(source: jax.Ref, target: jax.Ref, sent: jax.Ref, arrived: jax.Ref) -> Any:
    """Waiting for it also waits for the same copy from the left neighbour."""
    return pltpu.make_async_remote_copy(source, target, sent, arrived, {AXIS: position(1)})


def check(
    function: Callable[..., Any], reference: Callable[..., Any], *shard_shapes: tuple[int, ...]
) -> None:
    """Runs both on every device, each with its own random shards."""
    size = jax.device_count()
    mesh = jax.make_mesh((size,), (AXIS,))
    spec = jax.P(AXIS)
    rng = np.random.default_rng(0)
    # Small integers add up exactly, in any order.
    arrays = [rng.integers(-4, 5, (size * rows, *rest)) for rows, *rest in shard_shapes]
    arrays = [jax.device_put(x.astype(np.float32), jax.NamedSharding(mesh, spec)) for x in arrays]
    got, expected = (
        jax.jit(jax.shard_map(f, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False))(
            *arrays
        )
        for f in (function, reference)
    )
    np.testing.assert_array_equal(got, expected)
    print(f"{function.__name__}: right on {size} devices")
