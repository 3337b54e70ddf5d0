"""A `Simulator` on PyTorch's and JAX's arrays, and on a GPU's."""

import numpy as np
import pytest
from gpu_support import counter, gpu, needs_emulation  # noqa: F401
from support import assert_close

import armwright as aw

ARM = aw.two_link().with_drives(friction=0.5, damping=0.2).with_limits(lower=-1.0, upper=0.52)
SETUP = aw.Setup(
    control_period=5e-3, delay=2e-3, position_noise=1e-2, servo=aw.Servo(400, 20), seed=[1, 2, 3]
)
SIMULATOR = aw.Simulator(ARM, setup=SETUP)
Q0, GOAL, MASK = np.full((3, 2), 0.5), np.array([0.7, 0.2]), np.array([True, False, False])


def episode(q0, goal, mask):
    state = SIMULATOR.reset(q0)
    for k in range(12):
        state = SIMULATOR.step(SIMULATOR.reset(q0, state=state, where=mask) if k == 8 else state, goal)
    return state


def assert_as_in_numpy(state, tolerance):
    expected = episode(Q0, GOAL, MASK)
    for ours, theirs in (
        (state.q, expected.q),
        (state.measured.q, expected.measured.q),
        (state.t, expected.t),
    ):
        assert_close(np.array(ours.tolist()), theirs, tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-5)])
def test_pytorch(dtype, tolerance, tmp_path):
    torch = pytest.importorskip("torch")
    dtype = getattr(torch, dtype)
    state = episode(torch.tensor(Q0, dtype=dtype), torch.tensor(GOAL, dtype=dtype), torch.tensor(MASK))
    assert state.q.dtype == state.take([0, 0]).hidden.dtype == dtype
    SIMULATOR.save(state, tmp_path / "state.npz")
    assert_as_in_numpy(SIMULATOR.load(tmp_path / "state.npz"), tolerance)


def test_asking_for_a_gradient_points_to_the_stepper():
    goal = pytest.importorskip("torch").tensor(GOAL, requires_grad=True)
    with pytest.raises(aw.InputError, match="stepper in place of a Simulator"):
        SIMULATOR.step(SIMULATOR.reset(Q0), goal).q.sum().backward()


@needs_emulation
@pytest.mark.usefixtures("gpu")
def test_the_device_path_on_the_emulation(monkeypatch):
    """CPU tensors stand in for device ones, in float32."""
    torch = pytest.importorskip("torch")
    from armwright.interop import pytorch
    from armwright.interop.device import run_on_device

    library = pytorch.LIBRARY._replace(place=lambda _: (0, 4321))
    monkeypatch.setattr(pytorch, "_run", lambda operation, _, x: run_on_device(operation, library, x))
    assert_as_in_numpy(
        episode(torch.tensor(Q0).float(), torch.tensor(GOAL).float(), torch.tensor(MASK)), 1e-5
    )
    assert counter("last_stream") == 4321


def test_jax_under_jit_vmap_and_scan():
    jax = pytest.importorskip("jax")
    assert_as_in_numpy(jax.jit(episode)(Q0, GOAL, MASK), 1e-5)
    start, goals = SIMULATOR.reset(Q0), np.tile(GOAL, (12, 3, 1))
    last, _ = jax.lax.scan(lambda state, goal: (jax.vmap(SIMULATOR.step)(state, goal), None), start, goals)
    assert_close(np.array(last.q[1]), episode(Q0, GOAL, MASK).q[1], 1e-5)
