"""Impedance control of a frame, with a posture in the null space."""

import functools
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from armwright.control.controller import Gains, Memory, Resolved, State, gain
from armwright.control.default_gains import PERIOD, Tuned, critically_damped, sampled_masses, stable_frequency
from armwright.control.friction import drive_inertias, friction_compensator, settling_rate
from armwright.control.gains import diagonal, inverse, part_of, square_root, times
from armwright.control.saturation import limit_effort
from armwright.control.steps import Steps
from armwright.errors import InputError
from armwright.mechanics import kinematics
from armwright.mechanics.dexterity import moving_coordinates, task_rows
from armwright.mechanics.dynamics import frictionless_torque
from armwright.mechanics.mass_solver import factorise_mass
from armwright.model.model import sampled_poses
from armwright.numerics.least_squares import factorise_damped
from armwright.robot.robot import Robot
from armwright.robot.terms import Axes
from armwright.spatial.poses import pose_offset
from armwright.trace import Scalar, less, maximum, minimum, where
from armwright.trajectory import Reference
from armwright.values import Array

_SINGULAR = 0.025  # a direction with well under this share of the usual mobility is left to the posture
_REFINEMENTS = 5
_ROUNDING = 1e-6  # keeps the pivots positive, in single precision too
_DAMPER_PERIODS = 3.0  # a damper takes at most 2/3 of a direction's speed in one period
_HELD = np.repeat([1.0, 4.0], 3)  # a frame is this much heavier to turn while its position is held
_MAX_OMEGA_DT_SQUARED = 0.05  # of the default spring on the lightest direction


class Task(NamedTuple):
    """The frame in one step, in the directions that are controlled."""

    rows: list[int]
    in_task: Callable[[Array], Array]  # from a twist or a wrench in world axes
    jacobian: Array
    mobility: Array  # J M⁻¹
    inverse_inertia: Array  # J M⁻¹ Jᵀ
    offset: Array  # to its reference
    rate: Array  # of that
    wrench: Array  # on it, or 0 if that is not measured


@dataclass(frozen=True, eq=False)
class CartesianImpedance(Tuned):
    """A spring and a damper from a frame to its reference: Λ e'' + damping e' + stiffness e = -wrench.

    Λ is the arm's own inertia at the frame, unless `inertia` is given, which takes a measured wrench. These
    gains have six values, or are 6 × 6, for x, y, z, rx, ry and rz in `axes`. Whatever the `task` leaves
    free, and what a singularity takes from it, follows the joints' reference as under computed torque.
    """

    frame: str | None = None  # the tip, if None
    _: KW_ONLY
    stiffness: Gains = gain(6, matrix=True)  # N/m, N m/rad
    damping: Gains = gain(6, matrix=True)  # N s/m, N m s/rad
    inertia: Gains = gain(6, optional=True, positive=True, matrix=True)  # kg, kg m^2
    posture_kp: Gains = gain()  # 1/s^2
    posture_kd: Gains = gain()  # 1/s
    task: str = "pose"
    axes: Axes = "world"  # "local": the frame's, at its reference

    @property
    def usual_inertia(self) -> Array:
        """The arm's own at the frame, over its workspace."""
        return self.resolved.constants["usual_inertia"]

    @property
    def compliant(self) -> bool:
        return True

    @property
    def sensed_frame(self) -> str | None:
        return self.value_of("frame") if "inertia" in self.gains else None

    def initial_memory(self, state: State) -> Memory:
        return Steps.at(state.q)

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        if isinstance(memory, Steps):  # a subclass may keep a memory of its own
            ref, memory = memory.eased(self.robot.model, self.value_of("frame"), ref, self.bandwidth, dt)
        task = self._task(state, ref)
        spring = times(part_of(self.gains["stiffness"], task.rows), task.offset)
        return self._torque(task, state, ref, dt, spring, 0.0), memory

    def _task(self, state: State, ref: Reference) -> Task:
        model, rows, frame = self.robot.model, task_rows(self.task), self.value_of("frame")
        actual, wanted = (kinematics.frame_pose(model, x, frame) for x in (state.q, ref.q))
        R_axes_world = kinematics.to_axes(wanted, self.axes)

        def in_task(pair: Array) -> Array:
            return kinematics.rotate_pair(R_axes_world, pair)[rows]

        J = in_task(kinematics.jacobian(model, state.q, frame))
        mass = factorise_mass(model, state.q)
        mobility = np.array([mass.solve(row) for row in J])
        upper = np.triu(mobility @ J.T)
        rate = in_task(kinematics.velocity(model, ref.q, ref.qd, frame)) - J @ state.qd
        wrench = in_task(np.zeros(6) if self.sensed_frame is None or state.wrench is None else state.wrench)
        offset = in_task(pose_offset(actual, wanted))
        return Task(rows, in_task, J, mobility, upper + np.triu(upper, 1).T, offset, rate, wrench)

    def _held_inertia(self, task: Task) -> Array:
        """Λᵢᵢ: what the frame shows in each direction while the others are held."""
        usual = self.usual_inertia[task.rows]
        units, floor = np.eye(len(usual)), _SINGULAR / usual
        return np.array([_force_for(unit, task.inverse_inertia, floor) @ unit for unit in units])

    def _torque(
        self, task: Task, state: State, ref: Reference, dt: Scalar, spring: Array, braking: Array | Scalar
    ) -> Array:
        """With the force `spring` on the frame, beside its damper's. `braking` adds to its acceleration."""
        model, frame, gains, (q, qd) = (
            self.robot.model,
            self.value_of("frame"),
            self.gains,
            (state.q, state.qd),
        )
        rows, in_task, J, mobility, inverse_inertia, _, rate, wrench = task
        stiffness, damping = part_of(gains["stiffness"], rows), part_of(gains["damping"], rows)
        posture_kp, posture_kd = gains["posture_kp"], gains["posture_kd"]
        qdd = ref.qdd + posture_kd * (ref.qd - qd) + posture_kp * (ref.q - q)
        shortfall = braking + in_task(  # of the frame's acceleration, under the posture's qdd alone
            kinematics.acceleration(model, ref.q, ref.qd, ref.qdd, frame)
            - kinematics.acceleration(model, q, qd, qdd, frame)
        )
        usual, external = self.usual_inertia[rows], np.zeros(model.dof)
        sensing = "inertia" in gains
        lag = maximum(dt, where(less(PERIOD, self.period), self.period, 0.0))  # a longer one covers a delay
        if not sensing:
            force = spring + _sampled_damper(damping, inverse_inertia, rate, lag)
            force = force + _force_for(shortfall, inverse_inertia, _SINGULAR / usual)
        else:
            lightness, inertia = inverse(part_of(gains["inertia"], rows)), diagonal(gains["inertia"])[rows]
            damper = _sampled_damper(damping, lightness, rate, lag)
            shortfall = shortfall + lightness @ (spring + damper + wrench)
            # In proportion to 1 / inertia, so that an arm with few joints acts as that body on a guide.
            share = functools.reduce(minimum, inertia / usual)
            force = _force_for(shortfall, inverse_inertia, _SINGULAR * share / inertia)
            external = wrench @ J

        def in_joints(motion: Array) -> Array:
            return _force_for(motion, inverse_inertia, _SINGULAR / usual) @ mobility

        # The error that friction compensation helps to close must vanish where the frame should rest, or it
        # would add to the stiffness. Only a sensor tells where that is: without one, damping is left. The
        # net force is turned into a distance by ω max(damping, (stiffness + Λ ω²) / 2 ω), with ω = bandwidth.
        slope = settling_rate(posture_kp, posture_kd)
        posture = ref.q - q - in_joints(J @ (ref.q - q))
        drag = maximum(
            diagonal(damping), (diagonal(stiffness) + usual * self.bandwidth**2) / (2 * self.bandwidth)
        )
        error = posture + in_joints((spring + wrench) / (drag * self.bandwidth))
        tracking = model, self.resolved.constants["drive_inertia"], state, ref, dt, error, slope
        if sensing:
            decay = functools.reduce(minimum, diagonal(damping) / inertia, posture_kd)
            decay = 0.0 * decay if self.resolved.matrices else decay  # some direction may have less
            friction = friction_compensator(*tracking, damping_rate=decay)
        else:
            friction = friction_compensator(*tracking, viscous_error=posture)

        load = frictionless_torque(model, q, qd, qdd + force @ mobility) - external
        tau, _ = limit_effort(model, q, load, friction)
        return self._to_send(tau, q)

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        kinematics.check_axes(self.axes)
        task_rows(self.task)
        frame = controlled_frame(self.robot, self.frame)
        moving = moving_coordinates(self.robot.model, frame)
        usual, least = _frame_inertias(self.robot, frame)
        frequency, too_fast = stable_frequency(self.bandwidth, self.period)

        # Critically damped at that frequency: stiffness = inertia ω², and damping = 2 √(stiffness inertia).
        inertia = given.get("inertia", usual * _HELD)
        wanted = inertia * frequency**2
        stiffest = given.get("inertia", least) * _MAX_OMEGA_DT_SQUARED / self.period**2
        stiffness = given.get("stiffness", np.minimum(wanted, stiffest))
        too_stiff = "stiffness" not in given and (stiffness < wanted).any()
        posture = given.get("posture_kp"), given.get("posture_kd")
        kp, kd, _ = critically_damped(self.bandwidth, self.period, *posture)

        gains = {"stiffness": stiffness, "damping": 2 * np.sqrt(stiffness * inertia)}
        drives = drive_inertias(self.robot) if self.friction else None
        return Resolved(
            {"frame": frame, **gains, "posture_kp": kp, "posture_kd": kd},
            {"usual_inertia": usual, "drive_inertia": drives},
            too_fast | (too_stiff & np.isin(range(self.robot.dof), moving)),
        )


def controlled_frame(robot: Robot, frame: str | None) -> str:
    if not moving_coordinates(robot.model, name := robot.model.frame_name(frame)):
        raise InputError(f"No joint moves the frame {name!r}, so it cannot be controlled.")
    return name


def _force_for(acceleration: Array, inverse_inertia: Array, floor: Array) -> Array:
    """Λ acceleration, fading to 0 in directions whose mobility is below `floor`.

    Damped least squares, refined: each round leaves floor / (mobility + floor) of the damping's error.
    """
    floor = floor + _ROUNDING * inverse_inertia.diagonal()
    factors = factorise_damped(inverse_inertia, floor)
    force = factors.solve(acceleration)
    for _ in range(_REFINEMENTS):
        force = factors.solve(acceleration + floor * force)
    return force


def _sampled_damper(damping: Array, inverse_inertia: Array, rate: Array, dt: Scalar) -> Array:
    """damping · rate, but less in directions so light that a force held for `dt` would overshoot.

    With D = L Lᵀ and X = 3 dt Lᵀ Λ⁻¹ L, it is L (1 - X² (1 + X)⁻²) Lᵀ rate: exact to second order in X.
    """
    root = square_root(damping)
    X = root.T @ inverse_inertia @ root * (_DAMPER_PERIODS * dt)
    factors = factorise_damped(X, 1.0)
    once = factors.solve(root.T @ rate)
    return root @ (2.0 * once - factors.solve(once))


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
