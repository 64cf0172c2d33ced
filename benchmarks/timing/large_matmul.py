"""The time and the memory that the estimate of an 8192-cubed matmul takes.

python -m benchmarks.timing.large_matmul
"""

import resource
import time

import jax

import pallas_sim
from benchmarks.timing.kernels.jax_docs import blocked_matmul


def main() -> None:
    program = blocked_matmul({**dict.fromkeys("mkn", 8192), "bm": 512, "bk": 512, "bn": 512})
    lowered_at = []

    def note(event: str, *_: object, **__: object) -> None:
        if event.endswith("jaxpr_to_mlir_module_duration"):
            lowered_at.append(time.perf_counter())

    jax.monitoring.register_event_duration_secs_listener(note)
    start = time.perf_counter()
    estimate = pallas_sim.estimate(program.function, *program.args)
    end = time.perf_counter()
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"predicted {estimate.seconds * 1e3:.2f} ms on v6e")
    print(f"took {end - start:.2f} s, of which {end - lowered_at[-1]:.2f} s after lowering")
    print(f"the whole process needed {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
