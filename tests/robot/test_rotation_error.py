import jax
import numpy as np
import pytest
import torch
from c_support import STRICT, needs, run
from scipy.spatial.transform import Rotation
from support import assert_close

import armwright as aw


@pytest.mark.parametrize("angle", [0.0, 1e-9, 1.0, np.pi - 1e-9])
def test_it_is_the_turn_in_world_axes_from_one_to_the_other(angle):
    rng = np.random.default_rng(0)
    current, axes = Rotation.random(50, rng=rng), Rotation.random(50, rng=rng).apply([1.0, 0.0, 0.0])
    target = Rotation.from_rotvec(angle * axes) * current
    found = aw.rotation_error(current.as_matrix(), target.as_matrix())
    np.testing.assert_allclose(found, angle * axes, atol=1e-14)


def test_it_takes_poses_and_rounded_rotations():
    turned = [[0.71, -0.71, 0], [0.71, 0.71, 0], [0, 0, 1]]
    assert_close(aw.rotation_error(np.eye(4), turned), [0, 0, np.pi / 4], 0.01)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (np.diag([1, 1, -1]), "target is not a rotation"),
        ([np.eye(3), np.zeros((3, 3))], r"target \(row 1 of the batch\) is not a rotation"),
        (aw.Transform(translation=np.ones(3)).matrix().T, "target is not a rotation or a pose"),
        ([0, 0, 0, 1], "3 × 3 rotations or 4 × 4 poses"),
    ],
)
def test_what_is_no_rotation_is_refused(target, cause):
    with pytest.raises(aw.InputError, match=cause):
        aw.rotation_error(np.eye(3), target)


@pytest.mark.parametrize("angle", [0.0, 0.3])
def test_first_and_second_derivatives_hold_at_zero_error_too(angle):
    arm, q = aw.two_link(), np.array([angle, 0.0])

    def error(q):  # -(q1 + q2) about z
        return aw.rotation_error(arm.pose(q), np.eye(3))

    def cost(q):
        return (error(q) ** 2).sum()

    slope, curvature = [[0, 0], [0, 0], [-1, -1]], np.full((2, 2), 2.0)
    assert_close(torch.autograd.functional.jacobian(error, torch.tensor(q)).numpy(), slope)
    assert_close(torch.autograd.functional.hessian(cost, torch.tensor(q)).numpy(), curvature)
    assert_close(np.asarray(jax.jacfwd(error)(q)), slope, 1e-5)
    assert_close(np.asarray(jax.hessian(cost)(q)), curvature, 1e-5)


@needs("gcc")
@pytest.mark.parametrize("precision", ["double", "float"])
def test_an_exported_law_may_use_it(precision, tmp_path):
    class Upright(aw.Controller):
        def step(self, memory, state, ref, dt):
            error = aw.rotation_error(self.robot.pose(state.q), self.robot.pose(ref.q))
            return 5 * error @ self.robot.jacobian(state.q)[3:] - state.qd, memory

    arm = aw.two_link().with_limits(lower=-2, upper=2, velocity=3, effort=40)
    aw.export_c(Upright(arm), tmp_path, "arm", precision=precision, check=False)
    run("gcc", *STRICT, "arm.c", "arm_test.c", "-lm", "-o", "test", cwd=tmp_path)
    assert "0 of" in run(tmp_path / "test")
