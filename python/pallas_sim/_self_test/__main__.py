"""The self-test's process. It prints the name of each check as it begins, and last its verdict."""

import functools
import os

from pallas_sim import _children
from pallas_sim._jax import real_tpu
from pallas_sim._jax.patches import Patches

if __name__ == "__main__":
    # Its findings are no part of the run that has started it.
    os.environ.pop(_children.VARIABLE, None)
    real_tpu.hide_libtpu(Patches())

    from pallas_sim._self_test import trial

    print(trial.judge(functools.partial(print, flush=True)).to_json())
