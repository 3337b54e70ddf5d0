import ctypes

import numpy as np
import pytest
from c_support import SANITIZERS, STRICT, needs, pointer, run
from export_support import Exported, odd_arm
from support import Reference, load_quietly, random_urdf

import armwright as aw
from armwright.export.c import export_c
from armwright.export.functions import MODEL_FUNCTIONS

pytestmark = needs("gcc")

ARM = odd_arm()
MOVE = aw.spline([[0.3, 0.1, -0.5], [0.6, 0.2, 0.0], [0.2, 0.15, 0.3]], [0.0, 1.0, 2.5])


@pytest.mark.parametrize("precision", ["double", "float"])
def test_every_function_passes_its_self_test(tmp_path, precision):
    export_c(
        ARM, tmp_path, "arm", precision=precision, functions=MODEL_FUNCTIONS.keys(), moves={"pick": MOVE}
    )
    run("gcc", *STRICT, *SANITIZERS, "arm.c", "arm_test.c", "-lm", "-o", "test", cwd=tmp_path)
    assert "0 of 76" in run(tmp_path / "test")


def test_a_tree_with_mimic_joints_matches_pinocchio(tmp_path):
    urdf = random_urdf(3, joints=7, mimic=True)
    robot = load_quietly(urdf, tip="tip")
    export_c(robot, tmp_path)
    c, pinocchio, n = Exported(tmp_path, robot.dof), Reference(urdf, robot.joint_names), robot.dof
    q, qd, qdd = np.random.default_rng(0).uniform(-1, 1, (3, n))
    tau, mass, pose = np.zeros(n), np.zeros((n, n)), np.zeros((4, 4))
    assert c.call("inverse_dynamics", q, qd, qdd, tau) == c.call("mass_matrix", q, mass) == 0
    assert c.call("pose", q, pose) == 0
    np.testing.assert_allclose(tau, pinocchio.inverse_dynamics(q, qd, qdd), atol=1e-10)
    np.testing.assert_allclose(mass, pinocchio.mass_matrix(q), atol=1e-10)
    np.testing.assert_allclose(pose, pinocchio.pose(q, "tip"), atol=1e-12)

    assert c.call("inverse_dynamics", q, qd, qdd, qdd) == 0  # in place
    np.testing.assert_array_equal(qdd, tau)
    for bad, status in [(q * np.nan, 2), (None, 1), (qd * 1e200, 3)]:
        tau[:] = 1.0
        assert c.call("inverse_dynamics", q, bad, qdd, tau) == status
        assert not tau.any()


def test_own_functions_and_moves(tmp_path):
    def elbow(q, v1):
        return {"point": ARM.pose(q, "l2")[:3, 3], "int": np.linalg.norm(v1)}

    export_c(ARM, tmp_path, functions={"elbow": elbow}, moves={"pick": MOVE})
    c, q, point, size = Exported(tmp_path, 3), MOVE.start, np.zeros(3), np.zeros(1)
    assert c.call("elbow", q, np.array([0.0, 3.0, 4.0]), point, size) == 0
    np.testing.assert_allclose([*point, *size], [*ARM.pose(q, "l2")[:3, 3], 5.0])
    out = np.zeros((3, 3))
    for t in (-1.0, 0.0, 0.4, 1.0, 2.2, 2.5, 1e300):
        assert c.c.ctl_pick(ctypes.c_double(t), *map(pointer, out)) == 0
        np.testing.assert_allclose(out, list(vars(MOVE(min(t, 9.0))).values()), atol=1e-12)
    assert c.c.ctl_pick(ctypes.c_double(np.nan), *map(pointer, out)) != 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"functions": ["massmatrix"]}, "Did you mean 'mass_matrix'"),
        ({"functions": []}, "nothing to export"),
        ({"functions": {"step": lambda q: q}}, "taken"),
        ({"functions": {"f": lambda q: None}}, "must return numbers"),
        ({"functions": ["pose"], "moves": {"Pose": MOVE}}, "taken"),
        ({"moves": {"far": aw.hold([3.0, 0.1, 0.0])}}, "past its upper limit"),
        ({"moves": {"short": aw.hold([0.0])}}, "has 1 joints"),
        ({"moves": MOVE}, "must map names"),
    ],
)
def test_refusals(tmp_path, options, words):
    with pytest.raises(aw.InputError, match=words):
        export_c(ARM, tmp_path, **options)
