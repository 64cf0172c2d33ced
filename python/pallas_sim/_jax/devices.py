"""Makes the devices of a CPU client pass for the simulated slice.

The client is our own, so JAX's back ends stay as they are, whether or not they have been used, and
`jax.devices("cpu")` is still the host.
"""

import dataclasses
import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import jax
from jax._src import xla_bridge
from jax._src.lib import xla_client
from jax.experimental.pallas import tpu as pltpu

from pallas_sim import _engine
from pallas_sim._errors import UsageError
from pallas_sim._jax.patches import Patches
from pallas_sim._jax.target import current

# JAX has moved this module, so it is found through a public name.
tpu_info = sys.modules[pltpu.TpuInfo.__module__]

# Devices are simulated one after another, so in a collective the first waits long for the last.
# XLA would warn after 20 s, and abort the process after 40 s.
_PATIENT_COLLECTIVES = (
    "--xla_cpu_collective_call_warn_stuck_timeout_seconds=86400 "
    "--xla_cpu_collective_call_terminate_timeout_seconds=86400"
)

# The clients, by their number of devices. Runs share them, so that an array or a mesh of one run is
# good in the next.
_clients: dict[int, Any] = {}
# Those of other platforms, such as "cuda", that a program has asked for inside a run.
_other_clients: dict[str, Any] = {}


def backend(original: Callable[..., Any], platform: Any = None) -> Any:
    if platform in (None, "", "tpu"):
        return _slice_client()
    return original(platform)


def replace_backends(patches: Patches, module: Any, name: str) -> None:
    """JAX's `backends` would start every installed back end, even a real TPU's.

    It gets another body, since modules and programs have imported it by name.
    """
    function = getattr(module, name)
    patches.set(module, _backends_in_a_run.__name__, _backends_in_a_run)
    patches.on_undo(setattr, function, "__code__", function.__code__)
    function.__code__ = (lambda: _backends_in_a_run()).__code__


def _backends_in_a_run() -> dict[str, Any]:
    started: dict[str, Any] = _other_clients | xla_bridge._backends
    return started | {"cpu": started.get("cpu") or _host_client(), "tpu": _slice_client()}


def start_if_asked_for(original: Callable[..., Any], platform: Any = None) -> Any:
    """Starts the one back end that the program names, such as a GPU's, and no other."""
    if isinstance(platform, str) and platform not in ("", "cpu", "tpu"):
        xla_bridge._discover_and_register_pjrt_plugins()
        installed = xla_bridge._backend_factories.keys() & xla_bridge.expand_platform_alias(
            platform
        )
        for name in installed - _backends_in_a_run().keys():
            _other_clients[name] = xla_bridge._init_backend(name)
    return original(platform)


def _slice_client() -> Any:
    devices = len(current().places)
    if devices not in _clients:
        flags = os.environ.get("XLA_FLAGS")
        os.environ["XLA_FLAGS"] = f"{_PATIENT_COLLECTIVES} {flags or ''}"
        try:
            _clients.setdefault(devices, xla_client.make_cpu_client(num_devices=devices))
            xla_client.CompileOptions()  # XLA reads its flags once, here at the latest.
        finally:
            if flags is None:
                del os.environ["XLA_FLAGS"]
            else:
                os.environ["XLA_FLAGS"] = flags
    return _clients[devices]


@functools.cache
def _host_client() -> Any:
    return xla_bridge.make_cpu_client()


def is_simulated(owner: Any) -> bool:
    """Whether a device or a client is the current target's."""
    client = owner.client if isinstance(owner, xla_client.Device) else owner
    return client is _clients.get(len(current().places))


def override(patches: Patches, owner: type, name: str, answer: Callable[[Any], Any]) -> None:
    """Gives the property `name` another value on the simulated client and its devices."""
    original = vars(owner).get(name)

    def get(self: Any) -> Any:
        if is_simulated(self):
            return answer(self)
        if original is None:
            raise AttributeError(name)
        return original.__get__(self)

    patches.set(owner, name, property(get))


def client_platform(_: Any) -> str:
    """JAX must go on lowering for the CPU, so only the program and its tests hear "tpu"."""
    caller = sys._getframe(2)
    module = caller.f_globals.get("__name__", "")
    internal = module.startswith(("jax._src.", "jaxlib.")) and module != "jax._src.test_util"
    return "cpu" if internal and caller.f_code.co_name != "default_backend" else "tpu"


DEVICE_ANSWERS: dict[str, Callable[[Any], Any]] = {
    "platform": lambda _: "tpu",
    "device_kind": lambda _: current().chip.device_kind,
    "num_cores": lambda _: current().chip.tensor_cores_per_device,
    "coords": lambda device: list(current().places[device.id][0]),
    "core_on_chip": lambda device: current().places[device.id][1],
}


def describe(original: Callable[[Any], str], device: Any) -> str:
    if not is_simulated(device):
        return original(device)
    coords = ",".join(map(str, device.coords))
    return (
        f"TpuDevice(id={device.id}, process_index=0, coords=({coords}), "
        f"core_on_chip={device.core_on_chip})"
    )


def chip_version(original: Callable[[str], Any], device_kind: str) -> Any:
    """A chip that JAX does not know is lowered for as the last built-in one of its generation."""
    chip = current().chip
    if (version := original(device_kind)) or device_kind != chip.device_kind:
        return version
    for known in map(_engine.load_chip, reversed(_engine.chip_names())):
        if known.generation == chip.generation and (version := original(known.device_kind)):
            return version
    raise UsageError(f"JAX {jax.__version__} knows no TPU of generation {chip.generation}")


def chip_info(original: Callable[..., Any], version: Any, num_cores: int) -> Any:
    """The figures of the user's chip file replace those that JAX knows."""
    info = original(version, num_cores)
    chip = current().chip
    ours = tpu_info.chip_version_from_device_kind(chip.device_kind)
    if not current().custom_chip or version != ours:
        return info
    core, sparse = chip.tensor_core, chip.sparse_core
    sparse_info = tpu_info.SparseCoreInfo(
        num_cores=sparse.per_device,
        num_subcores=sparse.subcores,
        num_lanes=sparse.lanes,
        vmem_capacity_bytes=sparse.vmem_bytes,
        dma_granule_size_bytes=getattr(info.sparse_core, "dma_granule_size_bytes", 32),
    )
    return dataclasses.replace(
        info,
        num_lanes=core.lanes,
        num_sublanes=core.sublanes,
        num_mxus=core.mxus,
        mxu_column_size=core.mxu_side,
        vmem_capacity_bytes=core.vmem_bytes,
        smem_capacity_bytes=core.smem_bytes,
        cmem_capacity_bytes=chip.cmem_bytes // core.per_chip,
        hbm_capacity_bytes=chip.hbm_bytes // core.per_chip,
        mem_bw_bytes_per_second=int(chip.hbm_bytes_per_second / core.per_chip),
        sparse_core=sparse_info if sparse.per_device else None,
    )


def platform_dependent(original: Callable[..., Any], *args: Any, **branches: Any) -> Any:
    """The program takes its TPU branch. JAX's own library does not come through here."""
    if "tpu" in branches:
        branches["cpu"] = branches["tpu"]
    elif branches.get("default") is not None:
        branches.pop("cpu", None)
    return original(*args, **branches)
