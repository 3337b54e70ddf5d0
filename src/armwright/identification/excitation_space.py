"""The Fourier motions that start and end at rest, and how far one is past the limits.

A motion is a matrix x with a column for each joint: its first row is the start, and the others weigh a basis
of waves. All are in units of the joint's reach.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from armwright.collision.clearance import Clearance
from armwright.robot.robot import Robot
from armwright.trajectory import Trajectory, check_trajectory, fourier
from armwright.trajectory.limits import InfeasibleError, LimitOptions, MotionLimits
from armwright.values import Array

_SAMPLES_PER_WAVE = 24
_AIM = 0.95  # of each limit, which leaves room for the peaks between samples
_GAP = 0.03  # m of clearance that the search aims for, where the start has twice that
_POSES = 4000  # tried for a start
_SHRINK = 0.97


@dataclass(frozen=True, eq=False)
class Space:
    robot: Robot
    allowance: MotionLimits
    clearance: Clearance
    period: float
    harmonics: int
    share: float
    lower: Array
    upper: Array
    home: Array  # a start that is within all limits
    fixed_start: bool

    @staticmethod
    def of(
        allowance: MotionLimits,
        clearance: Clearance,
        period: float,
        harmonics: int,
        share: float,
        start: Array | None,
        rng: np.random.Generator,
    ) -> Space:
        """A joint's range counts as at most two turns. Its share lies about its middle, or the start."""
        robot, lower, upper = allowance.robot, allowance.lower, allowance.upper
        assert robot is not None
        if (endless := np.isinf(upper - lower) & robot.model.prismatic).any():
            raise InfeasibleError(
                f"Joint {allowance.name(int(endless.argmax()))!r} slides, and needs position limits."
            )
        span = np.where(robot.model.prismatic, upper - lower, np.minimum(upper - lower, 4 * np.pi))
        reach = share * span / 2
        middle = np.clip(0.0, lower + span / 2, np.maximum(upper - span / 2, lower + span / 2))
        centre = middle if start is None else np.clip(start, lower + reach, upper - reach)
        poses = (
            start[None]
            if start is not None
            else centre + 0.8 * reach * rng.uniform(-1, 1, (_POSES, robot.dof))
        )
        gaps, loads = clearance.smallest(poses), np.abs(robot.gravity_torque(poses)) / allowance.effort
        good = (gaps > 0) & (loads.max(axis=1) < _AIM)
        if not good.any():
            where = "No position in the range" if start is None else "The start is not a position that"
            if not (gaps > 0).any():
                pair = min(clearance(poses[gaps.argmax()]).values(), key=lambda gap: gap.distance)
                raise InfeasibleError(f"{where} is clear: {' meets '.join(pair.pairs[pair.pair])}.")
            load = loads[gaps > 0][loads[gaps > 0].max(axis=1).argmin()]
            joint = allowance.name(int(load.argmax()))
            raise InfeasibleError(
                f"{where} can be held with {share:.0%} of the torque limits: {joint!r} needs "
                f"{share * load.max():.0%}. Give a larger share."
            )
        offsets = np.linalg.norm((poses - centre) / reach, axis=1) / np.sqrt(robot.dof)
        merit = np.minimum(gaps / (3 * _GAP), 1.0) - offsets - np.maximum(loads.max(axis=1), 0.6)
        home = poses[np.where(good, merit, -np.inf).argmax()]
        bounds = centre - reach, centre + reach
        return Space(robot, allowance, clearance, period, harmonics, share, *bounds, home, start is not None)

    @property
    def still(self) -> Array:
        return np.zeros((2 * self.harmonics - 1, self.robot.dof))

    def series(self, x: Array) -> tuple[Array, Array, Array]:
        """The mean, sines and cosines."""
        sines, cosines = np.split(self._waves @ x[1:] * self._reach, 2)
        return self.home + (not self.fixed_start) * x[0] * self._reach - cosines.sum(axis=0), sines, cosines

    def move(self, x: Array, cycles: int = 1) -> Trajectory:
        return fourier(*self.series(x), self.period, cycles)

    def states(self, x: Array) -> Array:
        """(q, qd, qdd) × samples × joints."""
        states = self._basis @ x * self._reach
        states[0] += self.home
        return states

    def gradient(self, by_state: Array) -> Array:
        """The gradient with respect to x, from that with respect to the states."""
        return np.einsum("ksw,ksj->wj", self._basis, by_state) * self._reach

    def excess(self, q: Array, qd: Array, qdd: Array) -> Array:
        """For each sample, the sum of the squares by which it is past the limits, each as a share."""
        allowed, tau = self.allowance, self.robot.inverse_dynamics(q, qd, qdd)
        offset = q - (self.lower + self.upper) / 2
        shares = offset / self._reach, qd / allowed.velocity, qdd / allowed.acceleration, tau / allowed.effort
        total = sum((np.maximum(np.abs(x) - _AIM, 0.0) ** 2).sum(axis=-1) for x in shares)
        for kind, gap in self.clearance(q).items():
            total = total + np.maximum((self._gaps[kind] - gap.distance) / (5 * _GAP), 0.0) ** 2
        return np.asarray(total)

    def random(self, rng: np.random.Generator) -> Array:
        """Each joint fills its range, speed or acceleration; then all shrink until the rest is met."""
        x = np.vstack([self.still[:1], rng.normal(size=self.still[1:].shape)])
        q, qd, qdd = self.states(x)
        room = np.where(q > self.home, self.upper - self.home, self.home - self.lower) + 1e-9
        shares = np.array(
            [(q - self.home) / room, qd / self.allowance.velocity, qdd / self.allowance.acceleration]
        )

        def allowed(x: Array) -> bool:
            q, qd, qdd = self.states(x)
            within = np.abs(self.robot.inverse_dynamics(q, qd, qdd)) <= self.allowance.effort
            return bool(within.all() and self.clearance.smallest(q).min() > 0)

        return self.shrunk(x / np.abs(shares).max(axis=(0, 1)), allowed)

    def passes(self, x: Array, limits: LimitOptions) -> bool:
        """Whether the motion passes the trajectory check, at the share of the limits."""
        move = self.move(x)
        q = move(np.linspace(0.0, self.period, 1000 * self.harmonics)).q
        if (q < self.lower).any() or (q > self.upper).any():
            return False
        shared = limits | {"margin": 1 - self.share}
        return check_trajectory(self.robot, move, clearance=self.clearance, **shared).ok

    def shrunk(self, x: Array, allowed: Callable[[Array], bool]) -> Array:
        """Towards standing still at `home`, until it is allowed."""
        scales = _SHRINK ** (np.arange(30) ** 1.5)
        return next((scale * x for scale in scales if allowed(scale * x)), self.still)

    @functools.cached_property
    def _reach(self) -> Array:
        return (self.upper - self.lower) / 2

    @functools.cached_property
    def _gaps(self) -> dict[str, float]:
        return {kind: min(_GAP, float(gap.distance) / 2) for kind, gap in self.clearance(self.home).items()}

    @functools.cached_property
    def _waves(self) -> Array:
        """Sines and cosines with no velocity or acceleration at time 0, each about as fast as the others."""
        k = np.arange(1.0, self.harmonics + 1)
        at_rest = np.array([[*np.ones_like(k), *0 * k], [*0 * k, *k]])  # in the amplitudes of the velocity
        return np.linalg.svd(at_rest)[2][2:].T / np.tile(k, 2)[:, None]

    @functools.cached_property
    def _basis(self) -> Array:
        count = _SAMPLES_PER_WAVE * self.harmonics
        t = (np.arange(count) + 0.5) * self.period / count
        sines, cosines = np.split(self._waves, 2)
        waves = fourier(-cosines.sum(axis=0), sines, cosines, self.period)(t)
        start = np.zeros((3, count, 1))
        start[0] = not self.fixed_start
        return np.concatenate([start, np.array([waves.q, waves.qd, waves.qdd])], axis=-1)
