"""The joints that a log lacks. A fit holds them still, where that leaves the others' torques as they were."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from armwright.errors import ArmwrightWarning, InputError, listed
from armwright.findings import Finding
from armwright.identification.log import Log
from armwright.model.model import WORLD, Model
from armwright.robot.robot import Robot
from armwright.values import Array

_LIGHT = 0.1  # of the mass that the joints before it move
_MOST_LISTED = 10
_STILL = (2e-3, 5e-4)  # rad and m of travel


def arm_joints(robot: Robot) -> list[str]:
    """The free joints but for a gripper's: those that lead to no tip, and move little of an arm's mass."""
    model = robot.model
    chains = [_chain(model, i) for i in range(len(model.bodies))]
    to_tips = {i for tip in model.tips for i in _chain(model, model.frames[tip].body)}

    def mass(roots: Collection[int]) -> float:
        moved = (body for body, chain in zip(model.bodies, chains, strict=True) if set(chain) & set(roots))
        return sum(float(body.inertia.mass) for body in moved)

    def is_finger(joint: int) -> bool:
        own = [i for i, body in enumerate(model.bodies) if body.coordinate == joint]
        arm = {chains[i][-1] for i in own}
        return arm <= to_tips and not to_tips & set(own) and mass(own) <= _LIGHT * mass(arm)

    return [name for joint, name in enumerate(robot.joint_names) if not is_finger(joint)]


def held_positions(
    robot: Robot, logged: Collection[str], seen: Mapping[str, Array], source: str
) -> dict[str, float]:
    """Where to hold each joint that is not `logged`. `seen` has the positions of some, which lack torques.

    A joint may be held if it is on another branch, so that no logged torque depends on it; if it is a
    gripper's; or if it is seen to stand still.
    """
    if len(logged) == robot.dof:
        return {}
    felt, held, unknown, moving = _felt(robot, logged), {}, [], []
    for j, name in enumerate(robot.joint_names):
        if name in logged:
            continue
        position = np.median(seen[name]) if name in seen else 0.0
        if name not in felt:
            position = np.clip(position, robot.limits.lower[j], robot.limits.upper[j])
        elif name not in seen:
            unknown.append(name)
        elif np.ptp(seen[name]) > _STILL[int(robot.model.prismatic[j])]:
            moving.append(name)
        held[name] = float(position)
    if moving:
        raise InputError(
            f"{source} has positions but no torques of {listed(moving)}. A joint that moves and bears on the "
            "others needs both."
        )
    if unknown:
        raise InputError(
            f"{source} has no positions of {listed(unknown)}, on which the logged torques depend. If such a "
            "joint stood still, say where with lock=."
        )
    return held


def check_held_alike(robot: Robot, logs: Sequence[Log]) -> None:
    """One model cannot have a joint locked in two places."""
    if len(logs := [log for log in logs if log.held]) < 2:
        return
    felt = _felt(robot, logs[0].joint_names)
    for name, still in zip(robot.joint_names, robot.model.by_kind(*_STILL), strict=True):
        places = [log.held[name] for log in logs if name in log.held]
        if name in felt and places and np.ptp(places) > still:
            raise InputError(
                f"Joint {name!r} has no torques, and stands at {min(places):.4g} in one run and at "
                f"{max(places):.4g} in another. Fit the runs apart."
            )


def holding(robot: Robot, held: Mapping[str, float]) -> Robot:
    """The robot with those of the joints locked that it still has free."""
    if not (positions := {name: x for name, x in held.items() if name in robot.joint_names}):
        return robot
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ArmwrightWarning)  # a measured position may be just past a limit
        return robot.with_locked(positions)


def held_for(robot: Robot, log: Log) -> Mapping[str, float]:
    """As `read_log` found, or for a log of arrays as its `joint_names` or its width imply."""
    if log.held or log.q.shape[1] >= robot.dof:
        return {name: x for name, x in log.held.items() if name in robot.joint_names}
    names = log.joint_names or arm_joints(robot)
    if len(names) != log.q.shape[1] or not set(names) <= set(robot.joint_names):
        raise InputError(
            f"{log.source} has {log.q.shape[1]} joints, but the robot has {robot.dof}. Give the Log the "
            "robot's names for them, as its joint_names."
        )
    return held_positions(robot, names, {}, log.source)


def whole_positions(robot: Robot, log: Log) -> Array:
    """The log's positions, with a column for each of the robot's joints and in their order."""
    held = held_for(robot, log)
    names = log.joint_names or [name for name in robot.joint_names if name not in held]
    if not held and set(names) != set(robot.joint_names):  # of another file, so they go by their order
        return log.q
    if len(names) != log.q.shape[1] or {*names, *held} != set(robot.joint_names):
        raise InputError(f"{log.source} is not of the joints {listed(robot.joint_names)}.")
    columns = dict(zip(names, log.q.T, strict=True)) | {x: np.full(len(log.t), y) for x, y in held.items()}
    return np.column_stack([columns[name] for name in robot.joint_names])


def held_finding(robot: Robot, held: Mapping[str, float]) -> list[Finding]:
    where = ", ".join(f"{name} at {x:.4g}" for name, x in list(held.items())[:_MOST_LISTED])
    where += f" and {len(held) - _MOST_LISTED} more" * (len(held) > _MOST_LISTED)
    message = f"The log lacks these joints' motion or torques, so the fit and its model lock them: {where}."
    return [Finding("warning", "held", robot.name, message)] if held else []


def _felt(robot: Robot, logged: Collection[str]) -> set[str]:
    """The joints on whose positions the logged torques depend: all below those, and the arm's beyond."""
    model, arm, felt = robot.model, set(arm_joints(robot)), set[str]()
    for end in range(len(model.bodies)):
        chain = [robot.joint_names[model.bodies[i].coordinate] for i in _chain(model, end)]
        if chain[0] in logged:
            felt |= set(chain)
        elif chain[0] in arm and not set(chain).isdisjoint(logged):
            felt.add(chain[0])
    return felt


def _chain(model: Model, body: int) -> list[int]:
    """That body, and those below it down to the base."""
    chain = []
    while body != WORLD:
        chain.append(body)
        body = model.bodies[body].parent
    return chain
