"""Time and memory of a ring all-gather of 4 KiB shards, with all checks, as the slice grows.

    python benchmarks/scale.py [CHIP:DEVICES ...]

Each row has a process to itself. Times are processor time, summed over its threads.
docs/devices.md has the table.
"""

import argparse
import json
import subprocess
import sys
import time

import jax
import numpy as np
from measure import MEGABYTE, resident_bytes
from speed import print_table
from workloads.all_gather import AXIS, all_gather

import pallas_sim

SLICES = [f"v6e:{devices}" for devices in (4, 16, 64, 128, 256)]
SHARD = (8, 128)


def gather_on(chip: str, devices: int) -> dict[str, float]:
    with pallas_sim.simulate(chip, devices=devices) as run:
        mesh, spec = jax.sharding.Mesh(jax.devices(), (AXIS,)), jax.P(AXIS)
        shards = np.arange(devices * np.prod(SHARD), dtype=np.float32).reshape(devices, *SHARD)
        x = jax.device_put(shards.reshape(-1, SHARD[1]), jax.NamedSharding(mesh, spec))
        ring = jax.shard_map(all_gather, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
        compiled = jax.jit(ring).lower(x).compile()
        start = time.process_time()
        result = jax.block_until_ready(compiled(x))
        launch = time.process_time() - start
        for shard in result.addressable_shards:
            np.testing.assert_array_equal(shard.data, shards)
    if run.findings:
        sys.exit(f"expected no finding, but got:\n{run}")
    memory = {"peak": resident_bytes("VmHWM"), "results": result.nbytes}
    return {"process": time.process_time(), "launch": launch, **memory}


def row_for(name: str) -> dict[str, str]:
    chip, devices = name.split(":")
    figures = json.loads(subprocess.check_output([sys.executable, __file__, "--here", name]))
    transfers = int(devices) * (int(devices) - 1)
    return {
        "Slice": f"{int(devices):,} x {chip}",
        "Transfers": f"{transfers:,}",
        "Process": f"{figures['process']:.1f} s",
        "Launch": f"{figures['launch']:.3g} s",
        "Per transfer": f"{figures['launch'] / transfers * 1e6:.0f} us",
        "Peak memory": f"{figures['peak'] / MEGABYTE:,.0f} MB",
        "Of which results": f"{figures['results'] / MEGABYTE:,.0f} MB",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slices", nargs="*", default=SLICES, help=f"default: {' '.join(SLICES)}")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.here:
        chip, devices = flags.slices[0].split(":")
        print(json.dumps(gather_on(chip, int(devices))))
    else:
        print_table(map(row_for, flags.slices))


if __name__ == "__main__":
    main()
