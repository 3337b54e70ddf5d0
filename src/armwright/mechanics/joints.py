"""From the free joints' coordinates to each body's joint, and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from armwright.model.model import Body, Model
from armwright.spatial import Inertia, Transform, cross, rotation_z
from armwright.trace import Scalar, lane
from armwright.trace.trees import as_vector, from_vector
from armwright.values import Array

Z = np.array([0.0, 0.0, 1.0])  # every joint's axis, in its body's frame


@dataclass(frozen=True)
class Placement:
    """A body's pose in its parent. The rotation stays in two sparse factors, which is cheaper to apply."""

    fixed: Array
    turn: Array  # about z
    translation: Array

    def to_body(self, vector: Array) -> Array:
        return self.turn.T @ (self.fixed.T @ vector)

    def to_parent(self, vector: Array) -> Array:
        return self.fixed @ (self.turn @ vector)

    def twist_to_body(self, linear: Array, angular: Array) -> tuple[Array, Array]:
        return self.to_body(linear + cross(angular, self.translation)), self.to_body(angular)

    def wrench_to_parent(self, force: Array, torque: Array) -> tuple[Array, Array]:
        force = self.to_parent(force)
        return force, self.to_parent(torque) + cross(self.translation, force)

    def inertia_to_parent(self, inertia: Inertia) -> Inertia:
        return inertia.rotated(self.turn).rotated(self.fixed).shifted(self.translation)

    def after(self, T_world_parent: Transform) -> Transform:
        """T_world_body."""
        return Transform(
            T_world_parent.rotation @ self.fixed @ self.turn, T_world_parent.apply(self.translation)
        )


class TwinRoot(Body):
    """The first of a pair of limbs that share the lanes. See `mechanics.twins`."""


def load_on_parent(body: Body, load: Any) -> Any:
    """A wrench or inertia that a body passes inward; from a pair of limbs, the sum of both."""
    if not isinstance(body, TwinRoot):
        return load
    return from_vector(load, (lane(x, 0) + lane(x, 1) for x in as_vector(load)))


def placements(model: Model, q: Array) -> list[Placement]:
    result = []
    for body in model.bodies:
        position = body.multiplier * q[body.coordinate] + body.offset
        fixed, origin = body.placement.rotation, body.placement.translation
        if body.prismatic:
            result.append(Placement(fixed, np.eye(3), origin + fixed[:, 2] * position))
        else:
            result.append(Placement(fixed, rotation_z(position), origin))
    return result


def joint_rates(model: Model, rates: Array) -> list[Scalar]:
    """The velocity, or acceleration, of each body's joint."""
    return [body.multiplier * rates[body.coordinate] for body in model.bodies]


def to_coordinates(model: Model, efforts: list[Scalar]) -> Array:
    """Each body's joint effort, as it is felt by the free joints: the transpose of `joint_rates`."""
    total = [0.0] * model.dof
    for body, effort in zip(model.bodies, efforts, strict=True):
        total[body.coordinate] += body.multiplier * effort
    return np.array(total)
