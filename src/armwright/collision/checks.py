"""That a user's clearance is one, and is for the robot that it is used with."""

import reprlib

import numpy as np

from armwright.collision.clearance import Clearance
from armwright.errors import InputError
from armwright.robot.robot import Robot
from armwright.values import Array


def require_clearance(clearance: object, robot: Robot) -> None:
    """Limits, masses and drives may differ, but not the joints, the base or the shapes."""
    if not isinstance(clearance, Clearance):
        raise InputError(
            f"clearance must be an armwright.Clearance(robot, ...), not {reprlib.repr(clearance)}."
        )
    if clearance.robot is not robot and clearance.robot.cached(_build) != robot.cached(_build):
        raise InputError(
            "The clearance is for another robot, or for this one before it got its tool, payload or base "
            "pose. Make it from the robot as it is now."
        )


def _build(robot: Robot) -> tuple[object, ...]:
    def numbers(*arrays: Array) -> bytes:
        return (np.round(np.concatenate(arrays, axis=None), 9) + 0.0).tobytes()

    model = robot.model
    joints = [
        (x.parent, x.coordinate, x.prismatic, x.multiplier, x.offset, numbers(x.placement.matrix()))
        for x in model.bodies
    ]
    shapes = [
        (frame.body, x.kind, x.mesh, numbers(x.size, (frame.placement @ x.origin).matrix()))
        for link in robot.description.links
        for frame in [model.frames[link.name]]
        for x in link.shapes
        if x.collision
    ]
    return *joints, frozenset(shapes)
