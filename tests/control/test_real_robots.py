"""Default gains on real descriptions. Set ARMWRIGHT_ALL_ROBOTS=1 for every controller on every one."""

import os

import numpy as np
import pytest
from control_support import KINDS, simulate
from support import ROBOTS, URDF_PATHS, WITHOUT_INERTIAS, load_quietly, needs_shared

import armwright as aw
from armwright.studies.moves import default_moves

FILES = {name: path for name, path in URDF_PATHS.items() if name not in WITHOUT_INERTIAS} | {
    path.partition("/")[0]: ROBOTS / path
    for path in (
        "franka_description/robots/fr3/fr3.urdf.xacro",
        "ur_description/urdf/ur.urdf.xacro",
        "xarm_description/urdf/xarm_device.urdf.xacro",
        "mjcf_aloha/aloha.xml",
        "mjcf_fr3/fr3.xml",
        "mjcf_panda/panda.xml",
        "mjcf_ur5e/ur5e.xml",
        "sdf_iiwa14/iiwa14_no_collision.sdf",
        "sdf_panda/model.sdf",
        "sdf_wsg50/schunk_wsg_50.sdf",
    )
}
# Light and undamped; with dry friction on a light wrist; with stiff damping and sliding joints.
CHOSEN = FILES if os.environ.get("ARMWRIGHT_ALL_ROBOTS") else ["so101", "franka_description", "sdf_wsg50"]


@needs_shared
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", CHOSEN)
def test_default_gains_bring_the_arm_to_rest_on_its_reference(name, kind):
    arguments = {"name": "ur", "ur_type": "ur5e"} if name == "ur_description" else None
    robot = load_quietly(FILES[name], xacro_args=arguments)
    law = kind(robot, robot.model.tips[-1]) if kind is aw.CartesianImpedance else kind(robot)
    move, unit = default_moves(robot)["slow"], np.where(robot.model.prismatic, 0.1, 1.0)
    offset = 0.05 * unit * (-1) ** np.arange(robot.dof)
    start = np.clip(move(0.0).q + offset, robot.limits.lower, robot.limits.upper)
    run = simulate(robot, law, move, move.duration + 10, q0=start)
    # Dry friction can hold a joint short of its goal, where no more than a soft spring pulls on it.
    assert (np.abs(run.error[-1000:]) < np.where(robot.model.drives.friction > 0, 0.01, 0.005)).all()
    assert (np.abs(run.qd[-1000:]) < 0.02 * unit).all()
    assert np.abs(np.diff(run.tau[-1000:], axis=0)).max() < 0.05  # no chatter


@needs_shared
@pytest.mark.parametrize("kind", [aw.PID, aw.CartesianImpedance, aw.Adaptive, aw.SlidingMode])
def test_an_arm_without_inertias_is_refused(kind):
    with pytest.raises(aw.SingularError, match="no mass"):
        kind(load_quietly(URDF_PATHS["kuka_kr6_r900"]))
