"""What the guard is given in each step, what it keeps between steps, and the statuses that it reports."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from armwright.control.controller import Memory
from armwright.trace import Scalar, any_of, equal, less, logical_and, logical_not, where
from armwright.values import Array


class Status(IntEnum):
    """What a guard reports. The numbers are those of exported C."""

    OK = 0
    NULL_POINTER = 1
    BAD_STATE = 2
    BAD_RESULT = 3
    BAD_REFERENCE = 4
    BAD_DT = 5
    BAD_GAINS = 6
    POSITION_LIMIT = 7
    VELOCITY_LIMIT = 8
    TRACKING_LIMIT = 9
    NOT_INITIALISED = 10
    STOPPED = 11
    RESIDUAL_LIMIT = 12
    SENSOR_MISMATCH = 13
    REFERENCE_JUMP = 14
    CANCELLED = 15
    ABORTED = 16
    BAD_PAYLOAD = 17
    EFFORT_RATE_LIMIT = 18

    @property
    def text(self) -> str:
        """In words."""
        return _TEXTS[self]


_TEXTS = {
    Status.OK: "ok",
    Status.NULL_POINTER: "a pointer is null",
    Status.BAD_STATE: "a measurement or argument is not finite, or a reading has jumped",
    Status.BAD_RESULT: "a result is not finite",
    Status.BAD_REFERENCE: "the reference is not finite",
    Status.BAD_DT: "the time step is not positive, or too long",
    Status.BAD_GAINS: "a gain is negative, not finite, or 0 where it must not be",
    Status.POSITION_LIMIT: "a joint is past its position limit",
    Status.VELOCITY_LIMIT: "a joint is past its velocity limit",
    Status.TRACKING_LIMIT: "a joint is too far from its reference",
    Status.NOT_INITIALISED: "the state was not initialised",
    Status.STOPPED: "stopped by the caller",
    Status.RESIDUAL_LIMIT: "the motion does not fit the torque: a collision, dead sensor or wrong weight",
    Status.SENSOR_MISMATCH: "a joint's position and velocity readings disagree",
    Status.REFERENCE_JUMP: "the reference jumped",
    Status.CANCELLED: "cancelled by the caller",
    Status.ABORTED: "aborted by the caller",
    Status.EFFORT_RATE_LIMIT: "the law asks for a step of torque far beyond the rate limit",
    Status.BAD_PAYLOAD: "no real body has this mass and inertia",
}
RESUME = -1  # the one request that is not a status
CANCELS = Status.CANCELLED, Status.BAD_DT  # the sensors and the law are sound
UNLATCHED = Status.OK, *CANCELS, Status.ABORTED


class Inputs(NamedTuple):
    """Any of these may be NaN."""

    q: Array
    qd: Array
    wrench: Array  # empty, unless the law needs it
    q_ref: Array
    qd_ref: Array
    qdd_ref: Array
    dt: Scalar
    request: Scalar  # a status that the caller raises, RESUME, or 0
    ahead: Array  # the preview, as (time, derivative, joint); empty unless the law needs it
    wrench_ref: Array  # that the law is to exert; likewise


@dataclass(frozen=True, kw_only=True)
class GuardMemory:
    """Always finite. Each field is a member of the C state. Arrays are by joint, and flags are 0 or 1."""

    q_ref: Array  # the reference in force: the caller's, or the one that brakes and holds
    qd_ref: Array
    qdd_ref: Array
    q: Array  # the readings in use, with estimates in place of bad ones
    qd: Array
    wrench: Array
    tau: Array  # as last sent
    residual: Array  # the estimate of the external torque, model error included
    residual_bound: Array  # at which that trips
    holds_gravity: Scalar  # 1 if the arm adds g(q) by itself
    load: Array  # the payload's parameters, less the exported payload's
    law: Memory  # the law's own memory

    mode: Scalar  # the status
    joint: Scalar  # that caused it, or -1
    started: Scalar  # whether a step has run since the last reset
    was_reset: Scalar  # whether the arm may start from past a limit
    law_started: Scalar  # whether the law's memory is valid
    time: Scalar  # s since the law's first step
    time_lost: Scalar  # to rounding, which the next sum makes up for
    sent: Scalar  # whether tau is in force, so that the rate limit starts from it
    alert: Scalar  # whether this step needs more than the law
    dt: Scalar  # of this step, or the period if that was bad
    demand: Array  # this step's torque before the limits
    lag: Scalar  # s, that the rate limit would need to reach it
    lower: Array  # the positions that are no fault
    upper: Array

    q_read: Array  # the last finite readings
    qd_read: Array
    q_change: Array  # of the readings in use, in this step
    qd_change: Array
    misses: Scalar  # steps in a row with a bad reading
    blind: Array  # whether neither reading has told in this step how the joint moves
    lost: Array  # whether neither has since they were spoilt, or a trip put them in doubt

    elapsed: Scalar  # since the window of the model check opened
    age: Scalar  # of all windows since the reset
    weighed: Scalar  # whether the residual has borne `holds_gravity` out
    q_start: Array  # as the window opened
    qd_start: Array
    impulse: Array  # the integral of tau over the window
    travel: Array  # and of qd
    usual_residual: Array  # the residual's slow mean, which a collision hardly changes
    mismatch: Array  # recent change of q, less the integral of qd
    recent_speed: Array  # the peak, fading
    qdd: Array  # as measured, through the residual's low-pass
    gear_allowance: Array  # on top of residual_bound, for rotors and friction that the model may lack
    seen_residual: Array  # the residual before the joint's readings stuck
    q_reckoned: Array  # as the window opened: the readings, or if they were stuck the model's estimate
    qd_reckoned: Array

    unsettled: Scalar  # whether the law has failed to bring the arm to rest after a cancel
    holding: Scalar  # whether the safe state is in charge
    held_for: Scalar  # s, since the reference came to rest
    yielding: Scalar  # whether the arm may have hit something
    passive: Scalar  # whether it has given up the mass matrix
    retreat: Array  # how far the reference has yet to back off
    bias: Array  # the external torque that the safe state expects

    @staticmethod
    def blank(dof: int, **given: Any) -> GuardMemory:
        """Zeros, but for what is given."""
        zeros: dict[str, Any] = {
            x.name: np.zeros(dof) if x.type == "Array" else 0.0 for x in fields(GuardMemory)
        }
        return GuardMemory(**{**zeros, "joint": -1.0, **given})

    def among(self, statuses: tuple[Status, ...]) -> Scalar:
        """Whether the status is one of these."""
        return any_of(equal(self.mode, float(status)) for status in statuses)

    @property
    def at_rest(self) -> Scalar:
        """Whether the reference stands still."""
        return equal(self.qd_ref @ self.qd_ref + self.qdd_ref @ self.qdd_ref, 0.0)

    @property
    def stuck(self) -> Array:
        """Whether a position repeats, with a velocity that repeats or is 0. A joint at rest may do so too."""
        return equal(abs(self.q_change) + abs(self.qd_change * self.qd), 0.0)

    @property
    def latched(self) -> Scalar:
        """Whether the status is a fault, which lasts until a reset."""
        return logical_not(self.among(UNLATCHED))

    @property
    def stopped(self) -> Scalar:
        """Whether the guard has braked the reference to rest."""
        return logical_and(less(0.0, self.mode), self.at_rest)

    def tripped(self, status: Status | Scalar, broken: Array | Scalar) -> GuardMemory:
        """With this status if a bound is `broken`, by joint or as a whole, unless a fault is latched."""
        joint = -1.0
        for i in reversed(range(np.size(broken) if np.ndim(broken) else 0)):
            joint = where(broken[i], float(i), joint)
        trips = logical_and(any_of(np.ravel(broken)), self.among(UNLATCHED))
        code = float(status) if isinstance(status, Status) else status
        return replace(self, mode=where(trips, code, self.mode), joint=where(trips, joint, self.joint))


def beyond(value: Array | Scalar, bound: Array | Scalar) -> Any:
    """|value| >= bound, or NaN. With an infinite bound: whether it is not finite."""
    return logical_not(less(abs(value), bound))
