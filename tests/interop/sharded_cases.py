"""Derivatives across JAX devices. test_jax.py runs this file in a process that has four of them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import armwright as aw

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_enable_x64", True)

ARM = aw.two_link()
RANDOM = np.random.default_rng(0).normal(size=(5, 2))
SHARED, ROWS = RANDOM[0], RANDOM[1:]
WHOLE, SPLIT = PartitionSpec(), PartitionSpec("i")
MESH_KINDS = [AxisType.Auto, AxisType.Explicit]


def loss(shared, rows):
    return (ARM.inverse_dynamics(rows, shared, shared) ** 2).sum()


def mapped_loss(shared, rows):
    return jax.vmap(loss, (None, 0))(shared, rows).sum()


def derivatives(function):
    """The value, both modes, and second order in both: each by the shared and the split argument."""
    gradient = jax.grad(function, (0, 1))

    def slope(*x):
        return jax.jvp(function, x, x)[1]

    return lambda *x: (function(*x), gradient(*x), slope(*x), jax.jvp(gradient, x, x)[1], jax.grad(slope)(*x))


EXPECTED = jax.jit(derivatives(loss))(SHARED, ROWS)


def assert_same(actual, expected=EXPECTED):
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-10)


def mesh_of(kind):
    return jax.make_mesh((2, 2), ("i", "j"), axis_types=(kind, kind))


def placed(mesh, rows=SPLIT):
    return jax.device_put((SHARED, ROWS), (NamedSharding(mesh, WHOLE), NamedSharding(mesh, rows)))


def over_devices(function, mesh, check_vma=True):
    options = {"mesh": mesh, "in_specs": (WHOLE, SPLIT), "out_specs": WHOLE, "check_vma": check_vma}
    return jax.shard_map(lambda *x: jax.lax.psum(function(*x), "i"), **options)


@pytest.mark.parametrize(("function", "check_vma"), [(loss, True), (loss, False), (mapped_loss, True)])
@pytest.mark.parametrize("kind", MESH_KINDS)
def test_shard_map(kind, function, check_vma):
    with jax.set_mesh(mesh := mesh_of(kind)):
        assert_same(jax.jit(derivatives(over_devices(function, mesh, check_vma)))(*placed(mesh)))


def test_shard_map_without_jit():
    mesh = mesh_of(AxisType.Auto)
    assert_same(jax.grad(over_devices(loss, mesh), (0, 1))(*placed(mesh)), EXPECTED[1])


def test_a_gradient_inside_shard_map_is_summed_over_the_devices():
    mesh = mesh_of(AxisType.Auto)
    inside = jax.shard_map(
        jax.grad(loss, (0, 1)), mesh=mesh, in_specs=(WHOLE, SPLIT), out_specs=(WHOLE, SPLIT)
    )
    assert_same(jax.jit(inside)(*placed(mesh)), EXPECTED[1])


def test_vmap_round_shard_map_over_another_mesh_axis():
    mesh = mesh_of(AxisType.Auto)
    twice = jax.vmap(over_devices(loss, mesh), (None, 0), spmd_axis_name="j")
    actual = jax.jit(jax.grad(lambda shared, rows: twice(shared, jnp.stack([rows, rows])).mean(), (0, 1)))
    assert_same(actual(*placed(mesh)), EXPECTED[1])


@pytest.mark.parametrize(("function", "rows"), [(loss, PartitionSpec("i", "j")), (mapped_loss, SPLIT)])
@pytest.mark.parametrize("kind", MESH_KINDS)
def test_jit_on_sharded_arrays(kind, function, rows):
    with jax.set_mesh(mesh := mesh_of(kind)):
        assert_same(jax.jit(derivatives(function))(*placed(mesh, rows)))


@pytest.mark.parametrize("kind", MESH_KINDS)
def test_sharded_arrays_without_jit_or_a_current_mesh(kind):
    _, rows = placed(mesh := mesh_of(kind))
    assert_same(loss(SHARED, rows), EXPECTED[0])
    assert_same(jax.jit(loss)(SHARED, rows), EXPECTED[0])
    with jax.set_mesh(mesh):
        assert_same(jax.grad(loss, (0, 1))(*placed(mesh)), EXPECTED[1])


def test_results_keep_an_explicit_sharding():
    _, rows = placed(mesh_of(AxisType.Explicit))
    for pose in ARM.pose, jax.jit(ARM.pose):
        assert pose(rows).sharding.spec == PartitionSpec("i", None, None)
    assert aw.solve_ik(ARM, ARM.pose(rows))


def test_pmap():
    assert_same(derivatives(lambda *x: jax.pmap(loss, in_axes=(None, 0))(*x).sum())(SHARED, ROWS))
