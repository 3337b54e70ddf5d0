"""The linear arm and the linear law, joined through a hold and a delay."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from armwright.control.controller import Controller
from armwright.control.default_gains import PERIOD
from armwright.errors import InputError
from armwright.linear.law import NotLinearError, linear_law, with_differenced_velocity, without_idle_states
from armwright.linear.plant import linear_plant
from armwright.linear.system import StateSpace, held
from armwright.robot.robot import Robot, require_robot
from armwright.simulation.closed_loop import ClosedLoop
from armwright.simulation.setup import IDEAL, Setup, require_setup
from armwright.values import Array, as_finite, as_positive

MOST_STATES = 1000
NEUTRAL = 1e-4  # 1/s: a mode that takes hours to grow or to fade does neither
GROWING = 1e-2  # 1/s: rounding splits a free joint's two poles at 0 by less
_UNSEEN = 1e-3  # of a mode's size: if the arm moves less, the mode is in the law's memory alone


@dataclass(frozen=True, eq=False, repr=False)
class LinearLoop:
    """All signals are small changes from rest at `pose`."""

    robot: Robot
    pose: Array
    plant: StateSpace  # continuous, from the torques that arrive to the joints' positions
    sensors: Array  # from the plant's states to the measured q and qd, and any wrench
    law: StateSpace  # sampled, from those and then the reference's q, qd and qdd to the torques that are sent
    delay: Array  # s, of each joint's torque

    @property
    def open_loop(self) -> StateSpace:
        """L, cut where the torques are sent, for negative feedback: the loop closes as (1 + L)⁻¹."""
        (Ap, Bp), (Ac, Bc, Cc, Dc) = self._sampled(), self.law
        Cp, sensed = np.pad(self.sensors, ((0, 0), (0, len(Ap) - len(self.plant.A)))), len(self.sensors)
        A = np.block([[Ap, np.zeros((len(Ap), len(Ac)))], [Bc[:, :sensed] @ Cp, Ac]])
        B = np.pad(Bp, ((0, len(Ac)), (0, 0)))
        return StateSpace(A, B, -np.hstack([Dc[:, :sensed] @ Cp, Cc]), self.plant.D, self.law.dt)

    @property
    def closed_loop(self) -> StateSpace:
        """From the reference's q, qd and qdd, then a torque added to those sent, to the joints' q."""
        (A, B, C, _), (_, Bc, _, Dc), dof = self.open_loop, self.law, len(self.pose)
        reference = B @ Dc[:, -3 * dof :] + np.pad(Bc[:, -3 * dof :], ((len(A) - len(Bc), 0), (0, 0)))
        inputs = np.hstack([reference, B])
        return StateSpace(A - B @ C, inputs, np.eye(dof, len(A)), np.zeros((dof, 4 * dof)), self.law.dt)

    @cached_property
    def stable(self) -> bool:
        """Whether the arm comes back from any small push."""
        rates, swings = self.closed_modes()
        lasting = (rates.real > -NEUTRAL) & (np.abs(swings).max(axis=0) > _UNSEEN)
        return not (lasting | (rates.real > NEUTRAL)).any()

    @property
    def unstable(self) -> bool:
        """Whether some push grows. A joint that is left free makes a loop neither this nor `stable`."""
        return self.growth() > GROWING

    def closed_modes(self) -> tuple[Array, Array]:
        """The closed loop's poles in 1/s, and in columns the arm's part of each unit eigenvector."""
        closed = self.closed_loop
        values, vectors = np.linalg.eig(closed.A)
        return closed.rates_of(values), vectors[: len(self.plant.A)]

    def growth(self, gain: float = 1.0) -> float:
        """The largest real part of a closed-loop pole, in 1/s, with all feedback multiplied by `gain`."""
        A, B, C, _ = self.open_loop
        return float(np.log(np.abs(np.linalg.eigvals(A - gain * B @ C)).max()) / self.law.dt)

    def delayed(self, seconds: float) -> LinearLoop:
        """With that much more delay in every joint, which need not be whole periods."""
        return replace(self, delay=self.delay + seconds)

    def gains_at(self, frequency: Array) -> tuple[Array, Array, Array]:
        """`open_loop.response`, but as quick for any delay. Then the same from the torques that are sent to
        the joints' q, and from the reference to those torques."""
        (periods, Phi, early, late), dof, sensed = self._hold, len(self.pose), len(self.sensors)
        z = np.exp(1j * frequency * self.law.dt)[:, None, None]
        states = np.linalg.solve(z * np.eye(len(Phi)) - Phi, (late + early / z) * z**-periods)
        law = self.law.response(frequency)
        return -law[..., :sensed] @ (self.sensors @ states), states[:, :dof], law[..., sensed:]

    @cached_property
    def _hold(self) -> tuple[Array, Array, Array, Array]:
        """n, Φ, Γ₁ and Γ₀ of x[k+1] = Φ x[k] + Γ₁ u[k-n-1] + Γ₀ u[k-n], n periods and a part late."""
        period = self.law.dt
        periods = np.floor(self.delay / period + 1e-9)
        parts = np.maximum(self.delay - periods * period, 0.0).round(15)
        Phi, whole = held(self.plant, period)
        late = whole.copy()
        for part in set(parts[parts > 1e-9 * period]):
            late[:, parts == part] = held(self.plant, period - part)[1][:, parts == part]
        return periods.astype(int), Phi, whole - late, late

    def _sampled(self) -> tuple[Array, Array]:
        """A and B of the sampled plant, whose last states are the torques on their way, newest first."""
        (periods, Phi, early, late), dof = self._hold, len(self.pose)
        queued, size, joints = dof * (periods + early.any(axis=0)).max(), len(Phi), np.arange(dof)
        by_age = np.zeros((size, queued + 2 * dof))  # of u[k], u[k-1] and so on
        by_age[:, periods * dof + joints], by_age[:, (periods + 1) * dof + joints] = late, early
        A = np.block([[Phi, by_age[:, dof:-dof]], [np.zeros((queued, size)), np.eye(queued, k=-dof)]])
        return A, np.vstack([by_age[:, :dof], np.eye(queued, dof)])

    def __repr__(self) -> str:
        return f"<LinearLoop of {self.robot.name!r}, every {self.law.dt:g} s>"


def linearise(
    plant: Robot, law: Controller | None, q: ArrayLike, dt: float = PERIOD, *, setup: Setup = IDEAL
) -> LinearLoop:
    """What `simulate` runs, about rest at `q`: with the drives, sensors, period, delay, servo and contacts.

    Friction is taken as it is while the joints slide, so dry friction adds nothing. Gaps are closed, and no
    limit or stop acts. With None as the law, the arm is on its own.
    """
    require_robot("linearise", plant)
    require_setup(setup)
    if not isinstance(law, Controller | None):
        raise NotLinearError(f"Only a controller such as armwright.PID(robot) is linearised, not {law!r}.")
    if (pose := as_finite("q", q)).shape != (dof := plant.dof,):
        raise InputError(f"q must be one pose of {dof} joints, but its shape is {pose.shape}.")
    period = setup.control_period or as_positive("dt", dt)
    # Unlike a simulation, this takes any delay. Faults are left out, as they are no part of the steady loop.
    timeless = replace(setup, control_period=None, delay=0.0, faults=())
    sampled = ClosedLoop.of(plant, law, timeless, period, record=False, external=True).sampled
    if (law and any(law.gain_batches.values())) or (setup.servo and setup.servo.batch_shape):
        raise InputError("One loop is linearised at a time, so gains and the servo must not be a batch.")
    applied = sampled.applied(setup.wrenches_at(np.zeros(1))[0])
    arm = linear_plant(plant, sampled, law.robot if law else plant, pose, applied)

    if law is None:
        none = np.zeros((dof, 5 * dof))
        A, B, C, D = np.zeros((0, 0)), none[:0], none[:, :0], none
    else:
        A, B, C, D = linear_law(law, pose, arm.wrench, period)
    delay = np.full(dof, setup.delay)
    if (servo := sampled.plant.servo) is not None:  # its goal acts as a torque, and as late
        if law and law.sends_goals:
            C, D = servo.kp[:, None] * C, servo.kp[:, None] * D
        else:
            goals = np.hstack([np.diag(servo.kp), np.diag(servo.kd * servo.tracks_velocity)])
            D = D + np.pad(goals, ((0, 0), (len(arm.sensors), dof)))
        delay = delay if servo.delay is None else delay + servo.delay
    system = StateSpace(A, B, C, D, period)
    if sampled.encoder_step is not None:
        system = with_differenced_velocity(system, sampled.encoder_step > 0)
    system = without_idle_states(system)
    if (states := len(arm.system.A) + len(system.A) + dof * np.ceil(delay.max() / period)) > MOST_STATES:
        raise NotLinearError(
            f"With its delay the loop has {states:.0f} states, and at most {MOST_STATES} are analysed. "
            "Give a longer control_period."
        )
    return LinearLoop(plant, pose, arm.system, arm.sensors, system, delay)
