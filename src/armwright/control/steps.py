"""Turns a step of a reference into a move, for a law whose spring would otherwise fling a light joint."""

import functools
from typing import NamedTuple

import numpy as np

from armwright.mechanics.kinematics import frame_pose
from armwright.model.model import Model
from armwright.spatial.poses import pose_offset
from armwright.trace import Scalar, any_of, less, maximum, minimum, when, where
from armwright.trajectory import Reference
from armwright.values import Array

# Pairs are in rad and in m.
_LEAST_STEP = 0.02, 0.005  # a smaller one passes as it is
_TOP_SPEED = 3.0, 1.0  # a second, where the arm's limit is no lower
_SPEED_SHARE = 0.5
_MAX_OMEGA_DT = 0.2
_GONE = 1e-12  # a lag ends here, and does not decay into slow, subnormal numbers


class Steps(NamedTuple):
    """By joint."""

    q: Array  # the last reference, as given
    qd: Array
    lag: Array  # what is left of the steps
    closing: Array  # the speed at which that shrinks

    @staticmethod
    def at(q: Array) -> "Steps":
        """A start away from the reference is a step too."""
        return Steps(q, *np.zeros((3, len(q))))

    def eased(
        self, model: Model, frame: str, ref: Reference, omega: Scalar, dt: Scalar
    ) -> tuple[Reference, "Steps"]:
        """The lag closes along a straight line, critically damped at `omega`, and below the speed limits."""
        jump = ref.q - self.q - 0.5 * dt * (self.qd + ref.qd)

        def with_jump(lag: Array) -> Array:
            """One that leaves the frame where it is does not stretch its spring."""
            gaps = np.split(pose_offset(*(frame_pose(model, q, frame) for q in (ref.q - jump, ref.q))), 2)[
                ::-1
            ]
            felt = any_of(less(least**2, x @ x) for least, x in zip(_LEAST_STEP, gaps, strict=True))
            return lag + where(felt, jump, 0.0)

        jumped = any_of(less(model.by_kind(*_LEAST_STEP), abs(jump)))
        lag = when(jumped, with_jump, self.lag, hoist=False)
        omega = minimum(omega, _MAX_OMEGA_DT / dt)
        top = _SPEED_SHARE * np.minimum(model.limits.velocity, model.by_kind(*_TOP_SPEED))
        wanted = 0.5 * omega * lag
        wanted = wanted / functools.reduce(maximum, abs(wanted) / top, 1.0)
        qdd = 2.0 * omega * (wanted - self.closing)
        closing, left = self.closing + dt * qdd, less(_GONE, abs(lag) + abs(self.closing))
        after = Steps(ref.q, ref.qd, where(left, lag - dt * closing, 0.0), where(left, closing, 0.0))
        return Reference(ref.q - lag, ref.qd + self.closing, ref.qdd + qdd), after
