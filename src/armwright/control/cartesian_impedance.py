"""Impedance control of a frame, with a posture in the null space."""

import functools
from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from armwright.control.cancelling import Cancelling, settling_rate
from armwright.control.controller import Gains, Memory, State, gain
from armwright.control.default_gains import sampled_masses
from armwright.errors import InputError
from armwright.mechanics import kinematics
from armwright.mechanics.dexterity import moving_coordinates, task_rows
from armwright.mechanics.dynamics import frictionless_torque
from armwright.mechanics.mass_solver import factorise_mass
from armwright.model.sampling import sampled_poses
from armwright.numerics.ldl import factorise
from armwright.robot.robot import Robot
from armwright.robot.terms import Axes
from armwright.spatial.poses import rotation_log
from armwright.trace import Scalar, maximum, minimum, sqrt
from armwright.trajectory import Reference
from armwright.values import Array

_SINGULAR = 0.025  # a direction with well under this share of the usual mobility is left to the posture
_REFINEMENTS = 5
_ROUNDING = 1e-6  # keeps the pivots positive, in single precision too
_DAMPER_PERIODS = 3.0  # a damper takes at most 2/3 of a direction's speed in one period
_HELD = np.repeat([1.0, 4.0], 3)  # a frame is this much heavier to turn while its position is held
_STIFFEST = 0.05  # (rad a period)², of the default spring on the lightest direction


@dataclass(frozen=True, eq=False)
class CartesianImpedance(Cancelling):
    """A spring and a damper from a frame to its reference: Λ e'' + damping e' + stiffness e = -wrench.

    Λ is the arm's own inertia at the frame, unless `inertia` is given, which takes a measured wrench. These
    gains have six values, for x, y, z, rx, ry and rz in `axes`. Whatever the `task` leaves free, and what
    a singularity takes from it, follows the joints' reference as under computed torque.
    """

    frame: str | None = None  # the tip, if None
    _: KW_ONLY
    stiffness: Gains = gain(6)  # N/m, N m/rad
    damping: Gains = gain(6)  # N s/m, N m s/rad
    inertia: Gains = gain(6, optional=True)  # kg, kg m^2
    posture_kp: Gains = gain()  # 1/s^2
    posture_kd: Gains = gain()  # 1/s
    task: str = "pose"
    axes: Axes = "world"  # "local": the frame's, at its reference
    usual_inertia: Array = field(init=False, repr=False)  # the arm's own at the frame, over its workspace

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_positive("inertia")
        kinematics.check_axes(self.axes)
        task_rows(self.task)
        if "usual_inertia" not in vars(self):
            self._measure_frame()

    @property
    def sensed_frame(self) -> str | None:
        return self.frame if "inertia" in self.gains else None

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        model, rows, (q, qd) = self.robot.model, task_rows(self.task), (state.q, state.qd)
        actual, wanted = (kinematics.frame_pose(model, x, self.frame) for x in (q, ref.q))
        R_axes_world = kinematics.to_axes(wanted, self.axes)

        def in_task(pair: Array) -> Array:
            return kinematics.rotate_pair(R_axes_world, pair)[rows]

        J = in_task(kinematics.jacobian(model, q, self.frame))
        mass = factorise_mass(model, q)
        mobility = np.array([mass.solve(row) for row in J])  # J M⁻¹
        upper = np.triu(mobility @ J.T)
        inverse_inertia = upper + np.triu(upper, 1).T

        turn = rotation_log(wanted.rotation @ actual.rotation.T)
        spring = self.stiffness[rows] * in_task(
            np.concatenate([wanted.translation - actual.translation, turn])
        )
        rate = in_task(kinematics.velocity(model, ref.q, ref.qd, self.frame)) - J @ qd

        qdd = ref.qdd + self.posture_kd * (ref.qd - qd) + self.posture_kp * (ref.q - q)
        lacking = in_task(
            kinematics.acceleration(model, ref.q, ref.qd, ref.qdd, self.frame)
            - kinematics.acceleration(model, q, qd, qdd, self.frame)
        )
        usual, external = self.usual_inertia[rows], np.zeros(model.dof)
        sensing = self.sensed_frame is not None
        wrench = in_task(state.wrench) if sensing and state.wrench is not None else np.zeros(len(rows))
        if not sensing:
            force = spring + _sampled_damper(self.damping[rows], inverse_inertia, rate, dt)
            force = force + _force_for(lacking, inverse_inertia, _SINGULAR / usual)
        else:
            inertia = self.inertia[rows]
            damper = _sampled_damper(self.damping[rows], np.diag(1.0 / inertia), rate, dt)
            lacking = lacking + (spring + damper + wrench) / inertia
            # In proportion to 1 / inertia, so that an arm with few joints acts as that body on a guide.
            share = functools.reduce(minimum, inertia / usual)
            force = _force_for(lacking, inverse_inertia, _SINGULAR * share / inertia)
            external = wrench @ J

        def in_joints(motion: Array) -> Array:
            return _force_for(motion, inverse_inertia, _SINGULAR / usual) @ mobility

        # The gap that friction compensation helps to close must vanish where the frame should rest, or it
        # would add to the stiffness. Only a sensor tells where that is: without one, damping is left.
        slope = settling_rate(self.posture_kp, self.posture_kd)
        posture = ref.q - q - in_joints(J @ (ref.q - q))
        drag = maximum(
            self.damping[rows], (self.stiffness[rows] + usual * self.bandwidth**2) / (2 * self.bandwidth)
        )
        gap = posture + in_joints((spring + wrench) / (drag * self.bandwidth))
        if sensing:
            decay = functools.reduce(minimum, self.damping[rows] / self.inertia[rows], self.posture_kd)
            friction = self._friction_law(state, ref, dt, gap, slope, decay)
        else:
            friction = self._friction_law(state, ref, dt, gap, slope, viscous_gap=posture)

        load = frictionless_torque(model, q, qd, qdd + force @ mobility) - external
        tau, _ = self._within_effort(model, q, load, friction)
        return self._sent(tau, q), memory

    def _measure_frame(self) -> Array:
        """Settles the frame and its usual inertia, and gives its least inertia."""
        frame = self.robot.model.frame_name(self.frame)
        if not moving_coordinates(self.robot.model, frame):
            raise InputError(f"No joint moves the frame {frame!r}, so it cannot be controlled.")
        usual, least = _frame_inertias(self.robot, frame)
        vars(self).update(frame=frame, usual_inertia=usual)
        return least

    def _complete_gains(self, **given: Array) -> dict[str, Gains]:
        least, frequency = self._measure_frame(), self._frequency()
        inertia = given.get("inertia", self.usual_inertia * _HELD)
        wanted, stiffest = inertia * frequency**2, given.get("inertia", least) * _STIFFEST / self.period**2
        stiffness = given.get("stiffness", np.minimum(wanted, stiffest))
        if "stiffness" not in given and (stiffness < wanted).any() and not self.lowered:
            self._note_lowered(
                np.isin(range(self.robot.dof), moving_coordinates(self.robot.model, self.frame))
            )
        kp = given.get("posture_kp", (given["posture_kd"] / 2 if "posture_kd" in given else frequency) ** 2)
        damping = 2 * np.sqrt(stiffness * inertia)
        return {"stiffness": stiffness, "damping": damping, "posture_kp": kp, "posture_kd": 2 * kp**0.5}


def _force_for(acceleration: Array, inverse_inertia: Array, floor: Array) -> Array:
    """Λ acceleration, fading to 0 in directions whose mobility is below `floor`.

    Damped least squares, refined: each round leaves floor / (mobility + floor) of the damping's error.
    """
    floor = floor + _ROUNDING * inverse_inertia.diagonal()
    factors = factorise(inverse_inertia + np.diag(floor), np.zeros(len(floor)))
    force = factors.solve(acceleration)
    for _ in range(_REFINEMENTS):
        force = factors.solve(acceleration + floor * force)
    return force


def _sampled_damper(damping: Array, inverse_inertia: Array, rate: Array, dt: Scalar) -> Array:
    """damping · rate, but less in directions so light that a force held for `dt` would overshoot.

    With X = 3 dt √D Λ⁻¹ √D, it is √D (1 - X² (1 + X)⁻²) √D rate: exact to second order in X.
    """
    root = sqrt(damping)
    X = np.outer(root, root) * inverse_inertia * (_DAMPER_PERIODS * dt)
    factors = factorise(np.eye(len(root)) + X, np.zeros(len(root)))
    once = factors.solve(root * rate)
    return root * (2.0 * once - factors.solve(once))


def _frame_inertias(robot: Robot, frame: str) -> tuple[Array, Array]:
    """The usual and the least inertia that the frame shows to a force, and to a torque, as six values."""
    poses, masses = sampled_poses(robot.model), sampled_masses(robot)
    J = robot.jacobian(poses, frame).reshape(len(poses), 2, 3, robot.dof)
    mobilities = np.linalg.eigvalsh(J @ np.linalg.inv(masses)[:, None] @ J.swapaxes(-1, -2))
    # Directions in which the frame cannot move do not count. A frame with none gets a unit inertia.
    floor = 1e-6 / np.linalg.eigvalsh(masses)[:, -1, None, None]
    inertias = 1 / np.ma.masked_where(mobilities < floor, mobilities)
    usual, least = np.ma.median(inertias.mean(axis=2), axis=0), inertias.min(axis=(0, 2))
    return np.repeat(usual.filled(1.0), 3), np.repeat(least.filled(1.0), 3)
