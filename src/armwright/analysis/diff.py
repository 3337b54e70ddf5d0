"""Do two descriptions give the same poses and torques?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from armwright.analysis.check import as_robot
from armwright.analysis.diff_blame import RobotPair, axis_gap, blame, drive_differences, pose_gap
from armwright.errors import InputError, listed, unknown_name
from armwright.findings import Finding
from armwright.formats.reading import Source
from armwright.mechanics.dynamics import inverse_dynamics
from armwright.mechanics.kinematics import body_poses
from armwright.model.drive import HIDDEN_TERMS
from armwright.model.model import WORLD, Model
from armwright.model.sampling import sampled_poses
from armwright.robot.robot import Robot
from armwright.values import Array, as_positive

_STATES = 16  # few enough that running the mechanics on floats beats compiling them
_SMALLEST_SCALE = 1e-6  # of the largest torque of all, below which a joint's torque is only rounding
# These give torques only near rest, or through hidden state, so random states do not show them.
_UNSEEN_TERMS = ("stiction", "stribeck_velocity", *HIDDEN_TERMS)


@dataclass(frozen=True)
class DiffResult:
    """The errors are the largest over random states."""

    same: bool  # the same free joints, and poses, torques and drives within the tolerance
    position_error: float  # m
    rotation_error: float  # rad
    torque_error: float  # as a share of the joint's largest torque
    rigid_torque_error: float  # the same without the drives
    joints: dict[str, str]  # the first robot's joints, and what they were matched with
    frames: dict[str, str]  # the frames that were compared, likewise
    differences: tuple[Finding, ...]  # errors for what is to blame; notes for limits or gearing that differ

    @property
    def findings(self) -> tuple[Finding, ...]:
        """`differences`, by the name that every result has."""
        return self.differences

    def __str__(self) -> str:
        by_order = "" if all(a == b for a, b in self.joints.items()) else " (matched in order)"
        poses = f"{self.position_error:.3g} m and {self.rotation_error:.3g} rad"
        torques = (
            f"{100 * self.torque_error:.3g}%, or {100 * self.rigid_torque_error:.3g}% without the drives"
        )
        return "\n".join(
            [
                f"The robots {'give the same poses and torques' if self.same else 'differ'}.",
                f"Compared {len(self.joints)} joints{by_order} and {len(self.frames)} frames.",
                f"Poses and joint axes are at most {poses} apart.",
                f"Torques differ by at most {torques}.",
                *(f"  {found.code}: {found.message}" for found in self.differences),
            ]
        )


def diff(a: Robot | Source, b: Robot | Source, tolerance: float = 1e-6) -> DiffResult:
    """Compare two robots, or what `load` takes, and name the links and joints behind any difference.

    Joints and frames are matched by name. If too few joints share one, they are matched in order.
    `tolerance` is in m and rad for poses, and relative for torques.
    """
    tolerance = as_positive("The tolerance", tolerance)
    a, b = as_robot(a), as_robot(b)
    joints = _match_joints(a, b)
    pair = RobotPair(a, b, joints, _match_frames(a.model, b.model), tolerance)
    in_a, in_b = _selection(a, list(joints)), _selection(b, list(joints.values()))
    q = sampled_poses(a.model, _STATES, homing=False) @ in_a.T
    qd, qdd = np.random.default_rng(1).uniform(-1.0, 1.0, (2, *q.shape))

    def torque_error(a: Robot, b: Robot) -> float:
        tau_a, tau_b = _torques(a.model, in_a, (q, qd, qdd)), _torques(b.model, in_b, (q, qd, qdd))
        scale = np.maximum(np.abs(tau_a), np.abs(tau_b)).max(axis=0)
        return float(np.max(np.abs(tau_a - tau_b) / np.maximum(scale, _SMALLEST_SCALE * scale.max() or 1.0)))

    gaps = [gap for state in q for gap in _pose_gaps(pair, state @ in_a, state @ in_b)]
    position, rotation = np.max(gaps or [(0.0, 0.0)], axis=0).tolist()
    torque, rigid = (torque_error(a, b), torque_error(a.rigid(), b.rigid())) if joints else (0.0, 0.0)
    same = len(joints) == a.dof == b.dof and max(position, rotation, torque) <= tolerance
    same = same and not any(drive_differences(pair, _UNSEEN_TERMS))
    differences = tuple(found for found in blame(pair) if not same or found.severity == "note")
    return DiffResult(same, position, rotation, torque, rigid, joints, pair.frames, differences)


def edited_alike(robots: Sequence[Robot], lock: Mapping[str, float], tip: str | None) -> Iterator[Robot]:
    """Each robot with the locks and the tip that it has names for. A name that none has is an error."""
    joints = dict.fromkeys(name for robot in robots for name in robot.joint_names)
    frames = dict.fromkeys(name for robot in robots for name in robot.frame_names)
    if unknown := [name for name in lock if name not in joints]:
        raise unknown_name("free joint", unknown[0], joints)
    if tip is not None and tip not in frames:
        raise unknown_name("frame", tip, frames)
    for robot in robots:
        locked = robot.with_locked({name: q for name, q in lock.items() if name in robot.joint_names})
        yield locked.with_tip(tip) if tip is not None and tip in robot.frame_names else locked


def _match_joints(a: Robot, b: Robot) -> dict[str, str]:
    in_b = set(b.joint_names)
    shared = {name: name for name in a.joint_names if name in in_b}
    in_order = dict(zip(a.joint_names, b.joint_names, strict=False))
    if a.dof == b.dof and shared.items() <= in_order.items():
        return in_order
    if not shared:
        raise InputError(
            f"The joints cannot be matched, by name or in order: one robot has {a.dof} "
            f"({listed(a.joint_names)}) and the other {b.dof} ({listed(b.joint_names)}). Lock the extra ones."
        )
    return shared


def _match_frames(a: Model, b: Model) -> dict[str, str]:
    """By name. Where no moving frame shares one, the tips stand for the rest."""
    frames = {name: name for name in a.frames if name in b.frames and name != "world"}
    if all(a.frames[name].body == WORLD for name in frames) and len(a.tips) == len(b.tips) == 1:
        frames[a.tips[0]] = b.tips[0]
    return frames


def _selection(robot: Robot, names: list[str]) -> Array:
    """Takes the values of the named joints to the robot's q, in which any other joint is 0."""
    return np.eye(robot.dof)[[robot.joint_names.index(name) for name in names]]


def _torques(model: Model, selection: Array, states: tuple[Array, Array, Array]) -> Array:
    rows = zip(*(values @ selection for values in states), strict=True)
    return np.array([inverse_dynamics(model, *state) for state in rows]) @ selection.T


def _pose_gaps(pair: RobotPair, q_a: Array, q_b: Array) -> Iterator[tuple[float, float]]:
    a, b = pair.a.model, pair.b.model
    poses_a, poses_b = body_poses(a, q_a), body_poses(b, q_b)
    for i, k in pair.bodies.items():
        yield axis_gap(poses_a[i], poses_b[k], a.bodies[i].prismatic)
    for name, other in pair.frames.items():
        in_a, in_b = a.frames[name], b.frames[other]
        yield pose_gap(poses_a[in_a.body] @ in_a.placement, poses_b[in_b.body] @ in_b.placement)
