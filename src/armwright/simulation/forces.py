"""What the motors, the springs, the bristles and the surroundings exert."""

from collections.abc import Mapping

import numpy as np

from armwright.mechanics.dynamics import gravity_torque
from armwright.mechanics.kinematics import frame_pose, velocity
from armwright.simulation.plant import Plant, PlantState
from armwright.spatial import cross
from armwright.trace import Scalar, clip, less, maximum, minimum, sqrt, where
from armwright.values import Array

_LEAST_REACH = 1e-300
_LEAST_FORCE = 1e-12  # N; keeps a divisor above 0


def demanded_torque(plant: Plant, command: Array, state: PlantState) -> Array:
    """Before the limits. `command` has rows of torque and, for a servo, of position and velocity."""
    tau, *targets = command
    if plant.holding is not None:
        tau = tau + gravity_torque(plant.holding, plant.at_motors(state.position))
    if plant.servo is not None:
        goal, goal_qd = targets
        q, qd = plant.at_motors(state.position), plant.at_motors(state.velocity)
        tau = plant.servo.torque(tau, plant.servo.aim(state.ramp, goal), goal_qd, q, qd, state.heat)
    return tau


def limited(plant: Plant, tau: Array) -> Array:
    return clip(tau, -plant.model.limits.effort, plant.model.limits.effort)


def spring_torque(plant: Plant, position: Array, speed: Array) -> Array:
    """What each drive's rotor passes to its link; 0 for a rigid drive."""
    dof, drives, (stiffness, damping) = plant.model.dof, plant.drives, plant.spring
    twist, rate = (plant.at_drives(x) - drives.coupling @ x[:dof] for x in (position, speed))
    compression = twist - clip(twist, -drives.backlash / 2, drives.backlash / 2)
    teeth = stiffness * compression + damping * rate  # which can push but not pull
    teeth = where(
        less(0.0, compression), maximum(teeth, 0.0), where(less(compression, 0.0), minimum(teeth, 0.0), 0.0)
    )
    return where(drives.backlash > 0, teeth, stiffness * twist + damping * rate)


def bristle_friction(plant: Plant, known: Array, v: Array, level: Array, h: Scalar) -> tuple[Array, Array]:
    """The friction, and z' = v - |v| z / reach at z = known + h z'. That is stiff while sliding fast.

    LuGre's bristles have a fixed stiffness, and Dahl's a fixed reach. Either way the steady force is `level`.
    """
    drives, lugre = plant.drives, plant.drives.bristle_stiffness > 0
    presliding = np.where(drives.presliding > 0, drives.presliding, 1.0)
    stiffness = where(lugre, drives.bristle_stiffness, level / presliding)
    reach = where(
        lugre, maximum(level, _LEAST_REACH) / np.where(lugre, drives.bristle_stiffness, 1.0), presliding
    )
    rate = where(plant.bristled, (v * reach - abs(v) * known) / (reach + h * abs(v)), 0.0)
    return where(plant.bristled, stiffness * (known + h * rate) + drives.bristle_damping * rate, 0.0), rate


def plane_contacts(plant: Plant, q: Array, qd: Array, anchors: Array) -> tuple[Array, Array]:
    """Each plane's force on its frame, and its anchor once that has slid as far as friction lets it."""
    forces, slid = [], []
    for plane, point, anchor in zip(plant.planes, plant.touching(q), anchors, strict=True):
        normal, v = np.asarray(plane.normal), velocity(plant.model, q, qd, plane.frame)[:3]
        depth = normal @ (plane.point - point)
        push = where(
            less(0.0, depth), maximum(plane.stiffness * depth - plane.damping * (normal @ v), 0.0), 0.0
        )
        spring, damper = (
            x - normal * (normal @ x) for x in (plane.stiffness * (anchor - point), plane.damping * v)
        )
        forces.append(normal * push + _at_most(spring - damper, plane.friction * push))
        slid.append(point + _at_most(spring, plane.friction * push) / plane.stiffness)
    return np.array(forces).reshape(-1, 3), np.array(slid).reshape(-1, 3)


def _at_most(force: Array, size: Scalar) -> Array:
    return force * (size / maximum(size, sqrt(force @ force + _LEAST_FORCE**2)))


def outside_wrenches(
    plant: Plant, applied: Mapping[str, Array], q: Array, qd: Array, anchors: Array
) -> dict[str, Array]:
    """By frame: the applied wrenches, and the planes' push."""
    wrenches = dict(applied)
    for plane, force in zip(plant.planes, plane_contacts(plant, q, qd, anchors)[0], strict=True):
        frame = plant.model.frame_name(plane.frame)
        wrenches[frame] = wrenches.get(frame, 0.0) + np.concatenate([force, np.zeros(3)])
    return wrenches


def sensed_wrench(plant: Plant, wrenches: Mapping[str, Array], q: Array, frame: str) -> Array:
    """The sum of the wrenches on a frame's body and beyond: at its origin, in world axes."""
    model, total = plant.model, np.zeros(6)
    for name, wrench in wrenches.items():
        if model.frame(frame).body in model.chain(model.frame(name).body):
            lever = frame_pose(model, q, name).translation - frame_pose(model, q, frame).translation
            total = total + np.concatenate([wrench[:3], wrench[3:] + cross(lever, wrench[:3])])
    return total
