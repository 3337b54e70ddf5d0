"""Plants whose motion has a closed form."""

from dataclasses import dataclass, replace

import numpy as np

import armwright as aw


@dataclass(frozen=True, eq=False)
class Constant(aw.Controller):
    tau: np.ndarray

    def step(self, memory, state, ref, dt):
        return self.tau, memory


def slider(mass=2.0, limits=None, **drive):
    """A cart on a level rail along x."""
    joint = aw.Joint(
        "x",
        "prismatic",
        "rail",
        "cart",
        axis=[1, 0, 0],
        drive=aw.Drive(**drive),
        limits=limits or aw.JointLimits(),
    )
    return aw.Robot(
        aw.Description(
            "slider", (aw.Link("rail"), aw.Link.with_mass("cart", mass, inertia=[1, 1, 1])), (joint,)
        )
    )


def push(robot, force, duration, dt=1e-3, **options):
    law = Constant(robot, np.atleast_1d(force).astype(float))
    return aw.simulate(robot, law, np.zeros(robot.dof), duration, dt, **options)


def with_drives(robot, *drives):
    by_name = dict(zip(robot.joint_names, drives, strict=True))
    joints = [replace(j, drive=by_name.get(j.name, j.drive)) for j in robot.description.joints]
    return aw.Robot(replace(robot.description, joints=joints))
