"""An arm with friction that needs no shared files, and Pinocchio as the judge of what moves ask of it."""

from dataclasses import replace

import numpy as np
import pytest
import support

import armwright as aw


class Arm:
    def __init__(self, urdf, effort, **options):
        description = support.load_quietly(urdf, **options).description
        if effort is not None:
            limits = aw.JointLimits(-2.5, 2.5, velocity=3.0, effort=effort)
            description = replace(description, joints=[replace(j, limits=limits) for j in description.joints])
        self.robot = aw.Robot(description)
        self.reference = support.Reference(urdf, self.robot.joint_names)

    def waypoints(self, rng, count):
        lower, upper = np.clip([self.robot.limits.lower, self.robot.limits.upper], -np.pi, np.pi)
        return rng.uniform(lower, upper, (count, self.robot.dof))

    def torque(self, state):
        rows = zip(state.q, state.qd, state.qdd, strict=True)
        rigid = [self.reference.inverse_dynamics(*row) + self.reference.friction(row[1]) for row in rows]
        return np.array(rigid) + self.robot.model.drives.rotor_inertia * state.qdd

    def shares(self, move, samples=3000, **limits):
        """Rows × kinds of limit: velocity, acceleration and torque. The positions must be within theirs."""
        state, own = move(np.linspace(0.0, move.duration, samples)), self.robot.limits
        assert (state.q >= own.lower - 1e-6).all() and (state.q <= own.upper + 1e-6).all()
        demands = {"velocity": state.qd, "acceleration": state.qdd, "effort": self.torque(state)}
        return np.column_stack(
            [
                (abs(x) / limits.get(f"max_{name}", getattr(own, name))).max(axis=1)
                for name, x in demands.items()
            ]
        )


@pytest.fixture(scope="session")
def arm():
    return Arm(support.random_urdf(3, joints=4, chain=True, drives=True, kinds=["revolute"]), effort=70.0)


@pytest.fixture(scope="session", params=["panda", "ur5e", "iiwa14", "xarm6"])
def real_arm(request):
    if request.param not in support.URDF_PATHS:
        pytest.skip("the folder ../shared is absent")
    return Arm(support.URDF_PATHS[request.param], effort=None)


@pytest.fixture(scope="session")
def ur5e():
    return aw.load("ur5e")


@pytest.fixture(scope="session")
def pendulum():
    """1 kg at 1 m. It hangs at q = 0, and needs 9.81 sin q to be held."""
    return aw.load(
        '<robot name="pendulum"><link name="base"/><link name="bob"><inertial><origin xyz="0 0 -1"/>'
        '<mass value="1"/><inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0"/></inertial></link>'
        '<joint name="pivot" type="continuous"><parent link="base"/><child link="bob"/><axis xyz="1 0 0"/>'
        "</joint></robot>"
    )
