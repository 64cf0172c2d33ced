"""What `debug_print` and a failed `debug_check` say."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compared_kernels import blocked, line_of, on_devices
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import pallas_sim

X = np.arange(8 * 128, dtype=np.float32).reshape(8, 128)


def printing_kernel(x_ref, o_ref):
    pl.debug_print("step {}", pl.program_id(1))
    o_ref[...] = x_ref[...]


def test_a_print_has_no_label_unless_one_is_asked_for(start_run, capfd):
    start_run()
    blocked(printing_kernel, np.tile(X, 2))
    assert capfd.readouterr().err == "step 0\nstep 1\n"
    start_run(devices=4, label_prints=True)
    jax.jit(lambda x: on_devices(lambda x: blocked(printing_kernel, x), x))(np.tile(X, (4, 2)))
    label = (
        f"{line_of(printing_kernel, 'print(')}, device 3 (ring=2), tensor core 0, grid step (0, 1)"
    )
    assert f"[{label}] step 1" in capfd.readouterr().err.splitlines()


@pytest.mark.parametrize(
    ("condition", "said", "unsaid"),
    [
        (lambda n, x: n < 4, "5 < 4 is false", "true"),
        (lambda n, x: (n >= 0) & (n * 2 <= 8), "10 <= 8 is false", "5 >= 0"),
        (lambda n, x: ~(n == 5), "5 == 5 is true", "5 == 5 is false"),
        (lambda n, x: (-n).astype(jnp.uint32) < 9, "4294967291 < 9 is false", "-5"),
        (lambda n, x: (x * 2 < 259).all(), "[1, 2], 260 < 259 is false (894 of 1024", "> 0"),
        (lambda n, x: ~(x == 7.0).any(), "at element [0, 7], 7 == 7 is true (1 of 1024", "> 0"),
        (lambda n, x: jnp.isfinite(1 / x).all(), "at element [0, 0], inf is not finite", "> 0"),
    ],
)  # fmt: skip
def test_a_failed_check_shows_the_values_that_it_compared(run, condition, said, unsaid):
    def kernel(n_ref, x_ref, o_ref):
        pl.debug_check(condition(n_ref[0], x_ref[...]), "it holds")
        o_ref[...] = x_ref[...]

    specs = [pl.BlockSpec(memory_space=pltpu.SMEM), pl.BlockSpec()]
    with pl.enable_debug_checks(), pallas_sim.expect_finding("check-failed") as found:
        pl.pallas_call(kernel, X, in_specs=specs)(np.array([5], np.int32), X)
    labels = [line for line in found[0].text.splitlines() if "lambda" not in line]
    assert said in "\n".join(labels)
    assert unsaid not in "\n".join(labels)
