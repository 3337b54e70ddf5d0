"""The design of an experiment: a Fourier motion whose base regressor is well conditioned."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from armwright.analysis.base_parameters import BaseParameters, base_parameters
from armwright.collision.checks import require_clearance
from armwright.collision.clearance import Clearance
from armwright.errors import InputError
from armwright.identification.threads import serial_blas
from armwright.results import Judged, Recorded
from armwright.robot.robot import Robot
from armwright.trajectory import Trajectory
from armwright.trajectory.checking import TrajectoryCheck, check_trajectory
from armwright.trajectory.limits import InfeasibleError, LimitOptions, MotionLimits
from armwright.trajectory.trajectory import fourier
from armwright.values import Array, Progress, as_array, as_positive, as_whole

if TYPE_CHECKING:
    from armwright.identification.report import ExcitationReport

MOST_JOINTS, MOST_HARMONICS = 16, 20
_RANDOM_MOTIONS = 25
_PENALTIES = (30.0, 1000.0)  # one for each round of the search
_STARTS = 3  # of the search: the best of the random motions
_STEPS = 150  # in a round
_DIFFERENCE = 1e-6  # of a state, for finite differences
_POWER = 4  # of the norms that stand in for the largest and least eigenvalue
_REWARD = 0.3  # for the size of the least singular value: of two motions as well conditioned, the larger
_SAMPLES_PER_WAVE = 24
_AIM = 0.95  # of each limit, which leaves room for the peaks between samples
_GAP = 0.03  # m of clearance that the search aims for, where the start has twice that
_POSES = 4000  # tried for a start
_MEASURED = 1000  # of those, the best by all but their gaps
_NUDGE = 1e-4  # rad or m, for the slope of a gap
_SHRINK = 0.97


@dataclass(frozen=True, eq=False)
class Excitation(Judged, Recorded):
    """What `excite` designed: the motion, its check, and how well it conditions the fit."""

    robot: Robot
    move: Trajectory  # at rest, with no acceleration, at both ends of every period
    period: float  # s
    share: float  # of the limits
    mean: Array  # with `sines` and `cosines`, as `fourier` takes them
    sines: Array
    cosines: Array
    condition_number: float  # of the base regressor, with rotors and friction, in SI units
    random_condition_number: float  # the median of random motions that fill the same limits
    check: TrajectoryCheck  # against the whole limits
    clearance: Clearance | None = field(default=None, repr=False)  # by which it is proved free

    def report(self) -> ExcitationReport:
        from armwright.identification.report import ExcitationReport

        return ExcitationReport(self)


@serial_blas()
def excite(
    robot: Robot,
    *,
    period: float = 10.0,
    harmonics: int = 5,
    cycles: int = 1,
    share: float = 0.5,
    start: ArrayLike | None = None,
    clearance: Clearance | None = None,
    max_velocity: ArrayLike | None = None,
    max_acceleration: ArrayLike | None = None,
    max_effort: ArrayLike | None = None,
    max_tool_speed: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Excitation:
    """Design a motion to log for `identify`, within `share` of each joint's range and of its other limits.

    It begins and ends at rest at `start`, which by default it chooses. The default `clearance` is
    `Clearance(robot)`: the links and the mounting plane. The motion is proved free by it. The `max_` limits
    replace the robot's own. `max_tool_speed` (m/s) caps the tip's speed, whatever the share.
    """
    if not isinstance(robot, Robot) or not 1 <= robot.dof <= MOST_JOINTS:
        raise InputError(f"excite takes a Robot with 1 to {MOST_JOINTS} free joints, not {robot!r}.")
    harmonics = as_whole("harmonics", harmonics, 2, MOST_HARMONICS)
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number that is not negative, not {seed!r}.")
    if as_positive("share", share) > 1:
        raise InputError(f"share is the part of each limit to use, such as 0.5, not {share}.")
    limits = LimitOptions(max_velocity=max_velocity, max_acceleration=max_acceleration, max_effort=max_effort)
    limits["max_tool_speed"] = max_tool_speed
    motion_limits = MotionLimits.of(robot, robot.dof, limits | {"margin": 1 - share})
    if (unknown := np.isinf(motion_limits.velocity)).any():
        raise motion_limits.missing("An excitation", ("velocity",), unknown)
    if start is not None:
        start = as_array("start", start, (robot.dof,))
        motion_limits = motion_limits.admitting(start)
        motion_limits.require_position("start", start)

    rng, clearance = np.random.default_rng(seed), Clearance(robot) if clearance is None else clearance
    require_clearance(clearance, robot)
    space = _Space(
        robot, motion_limits, clearance, as_positive("period", period), harmonics, share, start, rng
    )
    space.move(space.still, cycles)  # refuses bad cycles before the search
    base = base_parameters(robot.rigid().with_transmission(robot.transmission), drives=True)

    def condition(x: Array) -> float:
        state = space.move(x)(np.linspace(0.0, space.period, 200 * harmonics, endpoint=False))
        return float(np.linalg.cond(base.regressor(state.q, state.qd, state.qdd).reshape(-1, len(base))))

    randoms = [space.random(rng) for _ in range(_RANDOM_MOTIONS)]
    conditions = list(map(condition, randoms))
    found = [randoms[i] for i in np.argsort(conditions)[:_STARTS]]
    for number in range(_STARTS):
        found.append(_search(space, base, found[number]))
        if progress:
            progress((number + 1) / _STARTS)
    best = min((space.shrunk(x, lambda x: space.passes(x, limits)) for x in found), key=condition)
    if not best[1:].any():
        raise InfeasibleError(
            "No motion keeps within the limits and clear. Try another start or a larger share."
        )
    move = space.move(best, cycles)
    check = check_trajectory(robot, move, clearance=clearance, **limits)
    figures = condition(best), float(np.median(conditions))
    return Excitation(robot, move, space.period, share, *space.series(best), *figures, check, clearance)


class _Space:
    """The Fourier motions that start and end at rest, and how far one is past the limits.

    A motion is a matrix x with a column for each joint: its first row is the start, and the others weigh a
    basis of waves. All are in units of the joint's reach.
    """

    def __init__(
        self,
        robot: Robot,
        motion_limits: MotionLimits,
        clearance: Clearance,
        period: float,
        harmonics: int,
        share: float,
        start: Array | None,
        rng: np.random.Generator,
    ) -> None:
        """A joint's range counts as at most two turns. Its share lies about its middle, or the start."""
        self.robot, self.motion_limits, self.clearance = robot, motion_limits, clearance
        self.period, self.harmonics, self.share = period, harmonics, share
        lower, upper = motion_limits.lower, motion_limits.upper
        if (endless := np.isinf(upper - lower) & robot.model.prismatic).any():
            raise InfeasibleError(
                f"Joint {motion_limits.name(int(endless.argmax()))!r} slides, and needs position limits."
            )
        span = np.where(robot.model.prismatic, upper - lower, np.minimum(upper - lower, 4 * np.pi))
        reach = share * span / 2
        middle = np.clip(0.0, lower + span / 2, np.maximum(upper - span / 2, lower + span / 2))
        centre = middle if start is None else np.clip(start, lower + reach, upper - reach)
        if start is None:
            poses = centre + 0.8 * reach * rng.uniform(-1, 1, (_POSES, robot.dof))
        else:
            poses = start[None]
        weights = motion_limits.torques(poses, 0.0 * poses, 0.0 * poses)
        free, loads = clearance.free(poses), np.abs(weights) / motion_limits.effort
        good = free & (loads.max(axis=1) < _AIM)
        if not good.any():
            where = "No position in the range" if start is None else "The start is not a position that"
            if not free.any():
                best = poses[clearance.smallest(poses[:_MEASURED]).argmax()]
                raise InfeasibleError(f"{where} is clear: {clearance.obstruction(best)}.")
            load = loads[free][loads[free].max(axis=1).argmin()]
            joint = motion_limits.name(int(load.argmax()))
            raise InfeasibleError(
                f"{where} can be held with {share:.0%} of the torque limits: {joint!r} needs "
                f"{share * load.max():.0%}. Give a larger share."
            )
        offsets = np.linalg.norm((poses - centre) / reach, axis=1) / np.sqrt(robot.dof)
        merit = np.where(good, -offsets - np.maximum(loads.max(axis=1), 0.6), -np.inf)
        chosen = np.argsort(-merit)[: min(_MEASURED, good.sum())]
        gaps = clearance.narrowest(poses[chosen], clearance.margin + 3 * _GAP)
        room = np.min([x / max(x.max(), 1e-9) for x in gaps], axis=0)  # some pairs are never further apart
        self.home = poses[chosen[(merit[chosen] + room).argmax()]]  # a start that is within all limits
        self.lower, self.upper, self.fixed_start = centre - reach, centre + reach, start is not None
        self.still = np.zeros((2 * harmonics - 1, robot.dof))
        self._reach = (self.upper - self.lower) / 2
        least = np.array([clearance.margin, 0.0])  # near neighbours keep no margin
        spare = clearance.narrowest(self.home, clearance.margin + 2 * _GAP) - least
        self._aims = least + np.clip(spare / 2, 1e-6, _GAP)  # m, for those two sets of pairs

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
        allowed, tau = self.motion_limits, self.motion_limits.torques(q, qd, qdd)
        offset = q - (self.lower + self.upper) / 2
        shares = offset / self._reach, qd / allowed.velocity, qdd / allowed.acceleration, tau / allowed.effort
        tool = allowed.tool_shares(q, qd)[..., None]
        return np.asarray(sum((np.maximum(np.abs(x) - _AIM, 0.0) ** 2).sum(axis=-1) for x in (*shares, tool)))

    def crowding(self, q: Array) -> tuple[Array, Array]:
        """For each sample, the sum of the squares by which its gaps are too narrow, and the gradient in q."""

        def total(q: Array) -> Array:
            gaps = np.stack(self.clearance.narrowest(q, self._aims.max() + _NUDGE), axis=-1)
            return (np.maximum((self._aims - gaps) / (5 * _GAP), 0.0) ** 2).sum(axis=-1)

        values, slopes = total(q), np.zeros_like(q)
        if (near := values > 0).any():
            slopes[near] = (total(q[near, None] + _NUDGE * np.eye(q.shape[1])) - values[near, None]) / _NUDGE
        return values, slopes

    def random(self, rng: np.random.Generator) -> Array:
        """Each joint fills its range, speed or acceleration; then all shrink until the rest is met."""
        x = np.vstack([self.still[:1], rng.normal(size=self.still[1:].shape)])
        q, qd, qdd = self.states(x)
        room = np.where(q > self.home, self.upper - self.home, self.home - self.lower) + 1e-9
        shares = np.array(
            [(q - self.home) / room, qd / self.motion_limits.velocity, qdd / self.motion_limits.acceleration]
        )

        def allowed(x: Array) -> bool:
            q, qd, qdd = self.states(x)
            within = np.abs(self.motion_limits.torques(q, qd, qdd)) <= self.motion_limits.effort
            return bool(within.all() and self.clearance.free(q).all())

        x = x / np.abs(shares).max(axis=(0, 1))
        while (tool := self.motion_limits.tool_shares(*self.states(x)[:2]).max()) > 1.0:
            x = x * (_AIM / tool)
        return self.shrunk(x, allowed)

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


def _search(space: _Space, base: BaseParameters, x: Array) -> Array:
    """L-BFGS on the log of a smooth condition number, plus a penalty for each sample past a limit."""
    dof = space.robot.dof
    offsets = _DIFFERENCE * np.eye(3 * dof).reshape(-1, 3, 1, dof)
    signs = [i for i, name in enumerate(base.names) if name.endswith(".friction")]

    def cost(flat: Array, penalty: float) -> tuple[float, Array]:
        state = space.states(flat.reshape(x.shape))
        perturbed = state + offsets
        Y = base.regressor(*state)
        rows = Y.reshape(-1, len(base))
        sizes, axes = np.linalg.eigh(rows.T @ rows)
        sizes = np.maximum(sizes, 1e-14 * sizes[-1])
        high, low = (sizes / sizes[-1]) ** _POWER, (sizes[0] / sizes) ** _POWER
        top = np.log(sizes[-1]) + np.log(high.sum()) / _POWER
        bottom = np.log(sizes[0]) - np.log(low.sum()) / _POWER
        by_size = (high / high.sum() - (1 + _REWARD) * low / low.sum()) / sizes
        by_column = np.zeros((len(base), base.matrix.shape[1]))
        by_column[:, base.indices] = (axes * by_size) @ axes.T
        by_column[:, base.indices[signs]] = 0.0  # the sign of a velocity has no slope
        weights = (rows @ by_column).reshape(len(Y), -1)  # of each entry of the whole regressor
        effects = [
            np.vecdot(base.robot.regressor(*y).reshape(weights.shape), weights) for y in (state, *perturbed)
        ]
        slopes, excess = np.array(effects[1:]) - effects[0], space.excess(*state)
        if (past := excess > 0).any():  # elsewhere the penalty has no slope
            nudged = space.excess(*np.swapaxes(perturbed[:, :, past], 0, 1))
            slopes[:, past] += penalty * (nudged - excess[past]) / len(excess)
        by_state = np.swapaxes(slopes.reshape(3, dof, -1), 1, 2) / _DIFFERENCE
        crowding, by_position = space.crowding(state[0])
        by_state[0] += penalty * by_position / len(crowding)
        beyond = penalty * (excess + crowding).mean()
        return (top - (1 + _REWARD) * bottom) / 2 + beyond, space.gradient(by_state).ravel()

    for penalty in _PENALTIES:
        options = {"maxfun": _STEPS, "maxiter": _STEPS, "maxcor": 30}
        x = minimize(cost, x.ravel(), (penalty,), "L-BFGS-B", jac=True, options=options).x.reshape(x.shape)
    return x
