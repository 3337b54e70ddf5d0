"""The terms with which a tape replays best: a broad search, and then Levenberg and Marquardt's method.

Each term is a ratio to servo_kp, or stands alone. The unknowns are the logarithms of those, so a term stays
positive. The prior ties each joint's unknowns to the others', as an arm's servos are alike: what the data do
not tell apart is thus shared. The links' masses are held, since motion tells only ratios of torques.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from armwright.identification.servo.replay import LONGEST_STEP, TERMS, Tape
from armwright.robot.robot import Robot
from armwright.values import Array

# The usual range of each unknown, which is the prior's two deviations to either side.
_RANGES = {
    "servo_kp": (0.03, 30.0),  # of a guess from gravity and inertia
    "servo_kd": (2e-3, 0.2),  # s
    "servo_stall_torque": (0.1, 2.0),  # rad: the error at which the voltage is at its limit
    "servo_back_emf": (5e-3, 0.3),  # s
    "servo_heating": (0.03, 10.0),  # 1/rad²
    "servo_thermal_time": (0.3, 30.0),  # s
    "servo_max_velocity": (2.0, 30.0),  # rad/s
    "servo_max_acceleration": (10.0, 300.0),  # rad/s²; LeRobot sets a Feetech servo's to 39
    "servo_dead_band": (3e-4, 0.01),  # rad
    "servo_delay": (0.004, 0.1),  # s
    "rotor_inertia": (2e-4, 0.01),  # s²
    "offset": (math.exp(-1), math.exp(1)),  # this has either sign: its unknown is the term, over _OFFSET
    "damping": (1e-3, 0.05),  # s
    "friction": (1e-3, 0.1),  # rad: the error at which the joint sticks
    "load_friction": (0.03, 0.6),
    "stiction": (1e-3, 0.05),  # rad
    "stribeck_velocity": (0.03, 1.0),  # rad/s
}
_OFFSET = 0.02  # rad
_ALONE = (
    "servo_kp",
    "servo_thermal_time",
    "servo_max_velocity",
    "servo_max_acceleration",
    "servo_dead_band",
    "servo_delay",
    "load_friction",
    "stribeck_velocity",
)
_CENTRES, _WIDTHS = (f(np.log([_RANGES[name] for name in TERMS]), axis=1) for f in (np.mean, np.ptp))
_POWERS = np.array([-2.0 if name == "servo_heating" else name not in _ALONE for name in TERMS])  # of servo_kp
KP, STALL, DELAY, LOAD, STRIBECK, OFFSET = map(
    TERMS.index,
    ("servo_kp", "servo_stall_torque", "servo_delay", "load_friction", "stribeck_velocity", "offset"),
)
_BETWEEN_JOINTS = 0.4  # the prior's deviation of a joint's unknown from the arm's
_INDEPENDENT = 0.5  # s of a residual that count as one measurement
_NUDGES = (0.03, -0.1)  # of an unknown, for slopes, in turn; friction's catching makes finer ones rough
_DAMPINGS = np.array([1e-5, 5e-4, 0.01, 0.3])  # tried side by side, relative to the mean curvature
_LONGEST_MOVE, _CONVERGED = 1.0, 2e-3
_MOST_SUBSTEPS = 16
_MOST_LOAD_FRICTION = 0.95


@dataclass(frozen=True, eq=False)
class Slopes:
    """The weighted residuals at some unknowns, and their slopes: rows × joints, and that × unknowns."""

    residuals: Array
    jacobian: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class Search:
    """Unknowns are a vector: a row of joints for each free term, but one delay for all."""

    robot: Robot
    tape: Tape
    free: tuple[str, ...]
    gain: float  # a guess of servo_kp
    lightest: Array  # each joint's least inertia of links, with the other joints free
    scales: Array  # each joint's usual residual, beyond which a residual counts only linearly
    counted: Array | float = 1.0  # a column with 0 for each row that is left out

    @cached_property
    def places(self) -> Array:
        """For each term and joint, its unknown, or -1."""
        places, count = np.full((len(TERMS), self.robot.dof), -1), 0
        for i in map(TERMS.index, self.free):
            places[i] = count + np.arange(self.robot.dof) * (i != DELAY)
            count = places.max() + 1
        return places

    @cached_property
    def kinds(self) -> Array:
        """Each unknown's row of `TERMS`."""
        kinds = np.zeros(self.places.max() + 1, int)
        kinds[self.places[self.places >= 0]] = np.nonzero(self.places >= 0)[0]
        return kinds

    @cached_property
    def covariance(self) -> Array:
        """The prior's."""
        shared = np.equal.outer(self.kinds, self.kinds) * (_WIDTHS[self.kinds] / 4) ** 2
        own = np.where(self.kinds == OFFSET, 1.0, _BETWEEN_JOINTS)
        return shared + np.diag(own**2)

    @cached_property
    def precision(self) -> Array:
        return np.linalg.inv(self.covariance)

    @cached_property
    def logarithms(self) -> Array:
        """Terms × joints × unknowns: the slopes of the terms' logarithms."""
        own = 1.0 * np.equal.outer(self.places, np.arange(len(self.kinds)))
        return own + (_POWERS[:, None] * (self.places >= 0))[..., None] * own[KP]

    def terms(self, x: Array) -> Array:
        """Of one vector of unknowns, or of rows of them."""
        terms = np.exp(np.einsum("tjk,...k->...tj", self.logarithms, x)) * (self.places >= 0)
        signed = x[..., self.places[OFFSET]]
        terms[..., OFFSET, :] *= _OFFSET * signed / np.exp(signed)  # not the logarithm, but the term
        terms *= self.gain ** (_POWERS + (np.arange(len(TERMS)) == KP))[:, None]
        terms[..., LOAD, :] = np.minimum(terms[..., LOAD, :], _MOST_LOAD_FRICTION)
        if "stribeck_velocity" not in self.free:
            terms[..., STRIBECK, :] = self.robot.model.drives.stribeck_velocity
        return terms

    def sensitivities(self, x: Array) -> Array:
        """`logarithms`, but with the slopes of the offsets themselves."""
        slopes, terms = self.logarithms.copy(), self.terms(x)
        own = np.equal.outer(self.places[OFFSET], np.arange(len(x)))
        slopes[OFFSET] = terms[OFFSET, :, None] * slopes[KP] + _OFFSET * terms[KP, :, None] * own
        return slopes

    def freeing(self, free: Collection[str], x: Array) -> tuple[Search, Array]:
        """With other terms free. A new one starts in the middle of its range."""
        other = replace(self, free=tuple(name for name in TERMS if name in free))
        moved, both = _CENTRES[other.kinds], (self.places >= 0) & (other.places >= 0)
        moved[other.places[both]] = x[self.places[both]]
        return other, moved

    def residuals(self, rows: Array) -> Array:
        """For each row of unknowns. All take the steps that the stiffest needs, so that they compare."""
        terms, step = self.terms(rows), self.tape.step
        needed = min(math.ceil(self._rates(terms).max() * step), _MOST_SUBSTEPS)
        substeps = max(needed, math.ceil(step / LONGEST_STEP))
        return self.tape.played(self.robot, terms, substeps) - self.tape.q

    def costs(self, rows: Array, residuals: Array) -> Array:
        """Less the logarithm of the posterior. A jaw on an object or a hand on the arm is an outlier."""
        data = (self.counted * self.tape.trusted * (np.sqrt(1.0 + (residuals / self.scales) ** 2) - 1.0)).sum(
            axis=(1, 2)
        )
        away = rows - _CENTRES[self.kinds]
        costs: Array = data * self.tape.step / _INDEPENDENT + 0.5 * np.sum(
            away @ self.precision * away, axis=1
        )
        return costs

    def at(self, x: Array) -> Found:
        residuals = self.residuals(x[None])
        return Found(self, x, float(self.costs(x[None], residuals)[0]), residuals[0])

    def rescaled(self, residuals: Array) -> Search:
        sizes = np.abs(residuals).mean(axis=0)
        return replace(self, scales=np.maximum(sizes, max(0.5 * np.median(sizes), 1e-6)))

    def starts(self, count: int, kept: int) -> Array:
        """The best of `count` draws in which all joints are alike."""
        draws = np.random.default_rng(0).uniform(-0.5, 0.5, (count, len(TERMS)))
        rows = (_CENTRES + _WIDTHS * draws)[:, self.kinds]
        order = np.argsort(self._rates(self.terms(rows)))  # those that need fine steps go together
        costs = np.concatenate([self.costs(rows[x], self.residuals(rows[x])) for x in np.split(order, 8)])
        return rows[order[np.argsort(costs)[:kept]]]

    def slopes(self, x: Array, *, exact: bool, nudge: float = _NUDGES[0]) -> Slopes:
        """Unless `exact`, a term is nudged in all joints at once, and each joint's response is its own."""
        groups = np.arange(len(x)) if exact else np.unique(self.kinds, return_inverse=True)[1]
        nudges = np.equal.outer(np.arange(-1, groups.max() + 1), groups) * nudge
        residuals = self.residuals(x + nudges)
        changes = np.clip((residuals[1:] - residuals[0]) / nudge, -100.0, 100.0)
        weights = (1.0 + (residuals[0] / self.scales) ** 2) ** -0.25 / self.scales
        weights *= self.counted * self.tape.trusted * math.sqrt(self.tape.step / _INDEPENDENT)
        jacobian = np.moveaxis((changes * weights)[groups], 0, -1)
        if not exact:
            jacobian = jacobian * np.equal.outer(self.places, np.arange(len(x))).any(axis=0)
        return Slopes(residuals[0], jacobian, weights)

    def normal_equations(
        self, x: Array, slopes: Slopes, rows: Array | slice = slice(None)
    ) -> tuple[Array, Array]:
        """The cost's curvature and gradient, from those rows of the tape."""
        J, r = slopes.jacobian[rows].reshape(-1, len(x)), (slopes.residuals * slopes.weights)[rows].ravel()
        return J.T @ J + self.precision, J.T @ r + self.precision @ (x - _CENTRES[self.kinds])

    def descend(self, x: Array, steps: int, *, exact: bool = False) -> Found:
        """It ends once neither nudge finds a way down."""
        stalled = 0
        for nudge in itertools.islice(itertools.cycle(_NUDGES), steps):
            slopes = self.slopes(x, exact=exact, nudge=nudge)
            residuals, (curvature, gradient) = slopes.residuals, self.normal_equations(x, slopes)
            cost, ridge = (
                self.costs(x[None], residuals[None])[0],
                np.trace(curvature) / len(x) * np.eye(len(x)),
            )
            trials = x + _bounded(
                np.array([np.linalg.solve(curvature + k * ridge, -gradient) for k in _DAMPINGS])
            )
            costs = self.costs(trials, found := self.residuals(trials))
            gain = cost - costs[best := costs.argmin()]
            if gain > 0:
                x, cost, residuals = trials[best], costs[best], found[best]
            if (stalled := (stalled + 1) * (gain < _CONVERGED * cost)) == len(_NUDGES):
                break
        return Found(self, x, float(cost), residuals)

    def without(self, x: Array, slopes: Slopes, rows: Array) -> Array:
        """The unknowns that fit all but those rows, to first order."""
        moved: Array = x - np.linalg.solve(*self.normal_equations(x, slopes, ~rows))
        return moved

    def _rates(self, terms: Array) -> Array:
        """For each set of terms, the steps a second that keep the integrator well within its stability."""
        named = dict(zip(TERMS, terms.swapaxes(0, 1), strict=True))
        inertia = named["rotor_inertia"] + self.lightest
        ringing = np.sqrt(named["servo_kp"] * self.tape.gain.max(axis=0) / inertia) / 0.6
        rates: Array = np.maximum(ringing, (named["servo_kd"] + named["servo_back_emf"]) / inertia / 1.5)
        return rates.max(axis=1)


@dataclass(frozen=True, eq=False)
class Found:
    search: Search
    x: Array
    cost: float
    residuals: Array

    @property
    def terms(self) -> Array:
        return self.search.terms(self.x)


def _bounded(moves: Array) -> Array:
    return moves / np.maximum(np.abs(moves).max(axis=-1, keepdims=True) / _LONGEST_MOVE, 1.0)
