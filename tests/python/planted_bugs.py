"""Value bugs of ten kinds, each one edit of an example or a workload.

Each has the script of a user who knows only that its test fails, and the commands that lead from
there to the bug's line.
"""

import dataclasses
import shutil
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]

ON_A_RING = """
mesh, spec = jax.make_mesh((4,), (m.ring.AXIS,)), jax.P(m.ring.AXIS)
fn, reference = (
    jax.shard_map(f, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False) for f in pair
)
args = jax.device_put(args, jax.NamedSharding(mesh, spec))
"""
DECODE = "fn, reference, args = m.decode, m.reference, m.inputs()"
WORKLOAD = "fn, args, reference = m.make({})"


@dataclasses.dataclass
class Bug:
    file: str
    old: str
    new: str
    # It defines `fn`, `reference` and `args`, from the module `m`.
    setup: str
    devices: int = 1

    def plant(self, folder):
        """Writes the kernel's file, and beside it case.py, which fails, and explain.py."""
        source = ROOT / self.file
        assert source.read_text().count(self.old) == 1
        (folder / source.name).write_text(source.read_text().replace(self.old, self.new))
        shutil.copy(ROOT / "examples/collectives/ring.py", folder)
        start = f"import jax, numpy as np, pallas_sim, {source.stem} as m\n"
        start += "normal = lambda *shape: np.random.default_rng(0).standard_normal(shape, 'f')\n"
        start += textwrap.dedent(self.setup)
        test = "np.testing.assert_allclose(*(np.float32(f(*args)) for f in (fn, reference)), atol=1e-4)"
        (folder / "case.py").write_text(f"{start}\n{test}\n")
        (folder / "explain.py").write_text(
            f"{start}\nprint(pallas_sim.compare(fn, reference, *args))\n"
        )


BUGS = {
    "a NaN": Bug("examples/flash_decode.py", "scores, MASKED)", "scores, -jnp.inf)", DECODE),
}
