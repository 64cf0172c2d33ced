"""A program that looks for a TPU finds the simulated one."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sample_kernels as kernels
from jax._src import test_util as jtu
from jax.experimental import mesh_utils
from jax.experimental.pallas import tpu as pltpu
from sample_kernels import TILE

import pallas_sim

CHIPS = Path(__file__).parents[2] / "chips"


@pytest.mark.parametrize(
    ("chip", "generation", "variant", "cores"),
    [
        ("v4", 4, "", 2),
        ("v5e", 5, "e", 1),
        ("v5p", 5, "p", 2),
        ("v6e", 6, "e", 1),
        ("7x", 7, "x", 1),
    ],
)
def test_jax_and_its_tests_hear_the_chip(start_run, chip, generation, variant, cores):
    start_run(chip)
    [device] = jax.devices()
    assert jax.default_backend() == device.platform == device.client.platform == "tpu"
    assert jax.devices("tpu") == [device]
    info = pltpu.get_tpu_info()
    assert (str(info.chip_version), info.num_cores) == (chip, cores)
    assert jtu.test_device_matches(["tpu"])
    assert jtu.is_device_tpu(generation, variant)
    assert jtu.get_tpu_version() == generation
    assert not jtu.is_device_tpu_at_least(generation + 1)


def test_the_host_is_still_a_cpu(run):
    host = jax.devices("cpu")[0]
    assert (host.platform, host.device_kind) == ("cpu", "cpu")
    assert not hasattr(host, "coords")
    result = jax.pure_callback(np.negative, kernels.like(TILE), kernels.add_one(TILE))
    np.testing.assert_array_equal(jax.device_put(result, host), -TILE - 1)


def test_devices_have_places_and_meshes_follow_them(start_run):
    start_run("7x", topology="2x2x1")
    places = [(*device.coords, device.core_on_chip) for device in jax.devices()]
    assert places == [(x, y, 0, core) for y in (0, 1) for x in (0, 1) for core in (0, 1)]
    assert mesh_utils.create_device_mesh((4, 2)).shape == (4, 2)


def test_make_mesh_lays_a_ring_along_the_cables(start_run):
    start_run("v6e", devices=16)
    ring = np.array([device.coords for device in jax.make_mesh((16,), ("x",)).devices])
    assert np.abs(ring - np.roll(ring, 1, axis=0)).sum(axis=1).tolist() == [1] * 16


def test_a_count_that_the_chip_cannot_form_lists_ones_that_it_can():
    with pytest.raises(pallas_sim.UsageError, match=r"128.*256"):
        pallas_sim.simulate(devices=200).__enter__()


@pytest.mark.parametrize("kind", ["TPU v6 lite", "TPU of my own"])
def test_a_chip_file_reaches_tpu_info(start_run, tmp_path, kind):
    text = (CHIPS / "v6e.toml").read_text().replace("TPU v6 lite", kind)
    text = re.sub(r"(?m)^vmem_bytes = .*", "vmem_bytes = 50331648", text, count=1)
    (tmp_path / "small.toml").write_text(text)
    start_run(tmp_path / "small.toml")
    assert jax.devices()[0].device_kind == kind
    assert pltpu.get_tpu_info().vmem_capacity_bytes == 50331648
    np.testing.assert_array_equal(kernels.add_one(TILE), TILE + 1)


def test_a_program_takes_its_tpu_branch_and_jax_itself_still_works(run):
    def choose(x):
        return jax.lax.platform_dependent(x, cpu=jnp.negative, tpu=kernels.add_one)

    np.testing.assert_array_equal(jax.jit(choose)(TILE), TILE + 1)
    np.testing.assert_allclose(jnp.linalg.eigvalsh(jnp.diag(jnp.array([2.0, 1.0]))), [1, 2])


def test_host_memory_kinds_work(run):
    on_host = jax.NamedSharding(
        jax.sharding.Mesh(jax.devices(), ("x",)), jax.P(), memory_kind="pinned_host"
    )
    x = jax.device_put(TILE, on_host)
    assert x.sharding.memory_kind == "pinned_host"
    result = jax.jit(lambda x: kernels.add_one(jax.device_put(x, jax.memory.Space.Device)))(x)
    np.testing.assert_array_equal(result, TILE + 1)
