"""Robot methods on JAX arrays."""

import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from gpu_support import counter, gpu, needs_emulation  # noqa: F401
from support import assert_close

import armwright as aw

jax = pytest.importorskip("jax")
import jax.numpy as jnp  # noqa: E402
from jax.test_util import check_grads  # noqa: E402

from armwright.interop import jax_arrays  # noqa: E402


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64():
        yield


@pytest.fixture
def arm():
    arm = aw.two_link().with_payload(0.5, [0.1, 0, 0])
    return arm.with_parameters({f"{arm.joint_names[0]}.friction": 0.3})


def arrays(*shapes):
    rng = np.random.default_rng(0)
    return [jnp.asarray(rng.normal(size=shape)) for shape in shapes]


def on_jax(function):
    """`check_grads` takes its differences on NumPy arrays."""
    return lambda *values: function(*map(jnp.asarray, values))


def test_check_grads_on_the_panda():
    robot = aw.load("panda")
    check_grads(on_jax(robot.pose), arrays((3, 7)), order=2)
    check_grads(jax.jit(robot.forward_dynamics), arrays((3, 7), (7,), (3, 7)), order=1)


def test_check_grads_by_parameters_and_of_the_step(arm):
    step, given = aw.stepper(arm, 0.01), [*arrays((3, 2), (2,), (3, 2)), jnp.asarray(arm.parameters)]
    check_grads(jax.jit(lambda q, qd, tau, p: step(q, qd, tau, parameters=p)), given, order=1, eps=1e-6)
    check_grads(on_jax(lambda q, qd, qdd, p: arm.inverse_dynamics(q, qd, qdd, parameters=p)), given, order=1)


def test_jit_vmap_and_jacobians_match_the_analytic_derivatives(arm):
    q, qd, tau = arrays((5, 2), (2,), (2, 5))
    expected = arm.forward_dynamics_derivatives(*map(np.asarray, (q, qd, tau.T)))
    for jacobian in jax.jacrev, jax.jacfwd:
        assert_close(jax.jit(jax.vmap(jacobian(arm.forward_dynamics), (0, None, 1)))(q, qd, tau), expected.dq)
    assert_close(jax.jit(arm.forward_dynamics_derivatives)(q, qd, tau.T).dtau, expected.dtau)


def test_a_rollout_under_scan_and_grad(arm):
    step = aw.stepper(arm, 0.01)

    def height(tau):
        (q, _), _ = jax.lax.scan(lambda s, _: (step(*s, tau), None), (jnp.zeros(2), jnp.ones(2)), length=20)
        return arm.potential_energy(q)

    check_grads(jax.jit(height), arrays((2,)), order=1, modes=["rev"])


def test_dtype_is_kept_and_nan_stays_in_its_row(arm):
    q = jnp.array([[0, 1], [np.nan, 0], [1, 2]], jnp.float32)
    for method in arm.gravity_torque, jax.jit(arm.gravity_torque):
        tau = method(q)
        assert isinstance(tau, jax.Array) and tau.dtype == jnp.float32
        assert np.isnan(tau).any(axis=1).tolist() == [False, True, False]
        assert_close(tau[2], arm.gravity_torque([1, 2]), 1e-6)
    assert jax.jit(arm.pose)(q[:0]).shape == (0, 4, 4)


def test_a_singular_row_is_nan():
    arm, q = aw.two_link(), jnp.array([[0.3, 1.0], [0.3, 0.0], [0.1, 2.0]])
    rates = jax.jit(lambda q: arm.resolved_rate(q, [1.0, 0.0], task="x y", damping=0.0))(q)
    assert np.isnan(rates).any(axis=1).tolist() == [False, True, False]


def test_inverse_kinematics_under_jit(arm):
    result = jax.jit(lambda target: aw.solve_ik(arm, target))(jnp.array([1.0, 0.5, 0.0]))
    assert result
    assert_close(arm.pose(result.q)[:3, 3], [1.0, 0.5, 0.0], 1e-6)


def test_it_lowers_for_cuda(arm):
    traced = jax.jit(jax.grad(arm.potential_energy)).trace(jnp.zeros(2, jnp.bfloat16))
    assert "xla_buffer_python_gpu_callback" in traced.lower(lowering_platforms=("cuda",)).as_text()


@needs_emulation
@pytest.mark.usefixtures("gpu")
def test_the_device_path_on_the_emulation(arm, monkeypatch):
    """XLA's CPU buffers stand in for device ones, on a made-up stream."""

    def on_device(buffer):
        interface = {"__cuda_array_interface__": {"data": (np.asarray(buffer).ctypes.data, False)}}
        same = {name: getattr(buffer, name) for name in ("shape", "dtype", "__dlpack_device__")}
        return SimpleNamespace(**interface, **same)

    def fill(operation, _, results, *given):
        buffers = list(map(on_device, results)), *map(on_device, given)
        jax_arrays.fill_on_gpu(operation, SimpleNamespace(stream=77), *buffers)

    monkeypatch.setattr(jax_arrays, "fill_on_cpu", fill)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    (q,) = arrays((3, 50, 2))
    gradient = jax.grad(lambda q: arm.potential_energy(q).sum())(q)
    assert_close(gradient, arm.gravity_torque(np.asarray(q)), 1e-10)
    assert counter("last_stream") == 77


def test_bad_arrays_are_named():
    arm = aw.two_link()
    with pytest.raises(aw.InputError, match="2 values"):
        jax.jit(arm.pose)(jnp.zeros(3))
    with pytest.raises(aw.InputError, match="lose its gradient"):
        jax.grad(lambda q: arm.potential_energy([q, q]))(1.0)
    with pytest.raises(aw.InputError, match="mix arrays"):
        arm.velocity(jnp.zeros(2), pytest.importorskip("torch").zeros(2))


def test_derivatives_across_devices():
    """The number of devices is fixed when JAX starts."""
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("sharded_cases.py")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.fixture
def ctrl_c(monkeypatch):
    """The next callback is interrupted before it has written anything."""
    fill, pending = jax_arrays.fill_on_cpu, [signal.SIGINT]

    def interrupted(*arguments):
        if pending:
            signal.raise_signal(pending.pop())
        fill(*arguments)

    monkeypatch.setattr(jax_arrays, "fill_on_cpu", interrupted)


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_in_a_callback_stays_a_keyboard_interrupt(arm):
    handler, torque = signal.getsignal(signal.SIGINT), jax.jit(lambda q: arm.gravity_torque(q))
    with pytest.raises(KeyboardInterrupt):
        torque(jnp.ones(2)).block_until_ready()
    assert_close(torque(jnp.ones(2)), arm.gravity_torque(np.ones(2)), 1e-12)
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_stops_a_jitted_loop_and_is_named(arm):
    rollout = jax.jit(lambda q: jax.lax.scan(lambda q, _: (arm.gravity_torque(q), None), q, length=5)[0])
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="KeyboardInterrupt"):
        rollout(jnp.ones(2)).block_until_ready()
    assert jnp.isfinite(rollout(jnp.ones(2))).all()
