"""The design of an experiment: a Fourier motion whose base regressor is well conditioned."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from armwright.analysis.base_parameters import BaseParameters, base_parameters
from armwright.collision.clearance import Clearance
from armwright.errors import InputError
from armwright.identification.excitation_space import Space
from armwright.identification.threads import serial_blas
from armwright.results import Recorded, Shown
from armwright.robot.robot import Robot
from armwright.trajectory import Trajectory, TrajectoryCheck, check_trajectory
from armwright.trajectory.limits import InfeasibleError, LimitOptions, MotionLimits
from armwright.values import Array, Progress, as_finite, as_positive, as_whole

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


@dataclass(frozen=True, eq=False)
class Excitation(Shown, Recorded):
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

    def report(self) -> ExcitationReport:
        from armwright.identification.report import ExcitationReport

        return ExcitationReport(self)


@serial_blas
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
    seed: int = 0,
    progress: Progress | None = None,
) -> Excitation:
    """Design a motion to log for `identify`, within `share` of each joint's range and of its other limits.

    It begins and ends at rest at `start`, which by default it chooses. The default `clearance` is
    `Clearance(robot)`: the links and the mounting plane. The `max_` limits replace the robot's own.
    """
    if not isinstance(robot, Robot) or not 1 <= robot.dof <= MOST_JOINTS:
        raise InputError(f"excite takes a Robot with 1 to {MOST_JOINTS} free joints, not {robot!r}.")
    harmonics = as_whole("harmonics", harmonics, 2, MOST_HARMONICS)
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number that is not negative, not {seed!r}.")
    if as_positive("share", share) > 1:
        raise InputError(f"share is the part of each limit to use, such as 0.5, not {share}.")
    limits = LimitOptions(max_velocity=max_velocity, max_acceleration=max_acceleration, max_effort=max_effort)
    allowance = MotionLimits.of(robot, robot.dof, limits | {"margin": 1 - share})
    if (unknown := np.isinf(allowance.velocity)).any():
        raise allowance.missing("An excitation", ("velocity",), unknown)
    if start is not None:
        if (start := as_finite("start", start)).shape != (robot.dof,):
            raise InputError(f"start must be {robot.dof} positions, but its shape is {start.shape}.")
        allowance.require_position("start", start)

    rng, clearance = np.random.default_rng(seed), clearance or Clearance(robot)
    space = Space.of(allowance, clearance, as_positive("period", period), harmonics, share, start, rng)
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
    return Excitation(robot, move, space.period, share, *space.series(best), *figures, check)


def _search(space: Space, base: BaseParameters, x: Array) -> Array:
    """L-BFGS on the log of a smooth condition number, plus a penalty for each sample past a limit."""
    dof = space.robot.dof
    offsets = _DIFFERENCE * np.eye(3 * dof).reshape(-1, 3, 1, dof)
    signs = [i for i, name in enumerate(base.names) if name.endswith(".friction")]

    def cost(flat: Array, penalty: float) -> tuple[float, Array]:
        state = space.states(flat.reshape(x.shape))
        perturbed = np.swapaxes(state + offsets, 0, 1)
        Y = base.regressor(*state)
        rows = Y.reshape(-1, len(base))
        sizes, axes = np.linalg.eigh(rows.T @ rows)
        sizes = np.maximum(sizes, 1e-14 * sizes[-1])
        high, low = (sizes / sizes[-1]) ** _POWER, (sizes[0] / sizes) ** _POWER
        top, bottom = (
            np.log(sizes[-1]) + np.log(high.sum()) / _POWER,
            np.log(sizes[0]) - np.log(low.sum()) / _POWER,
        )
        by_size = (high / high.sum() - (1 + _REWARD) * low / low.sum()) / sizes
        by_entry = np.zeros((*Y.shape[:2], base.matrix.shape[1]))
        by_entry[..., base.indices] = Y @ ((axes * by_size) @ axes.T)
        by_entry[..., base.indices[signs]] = 0.0  # the sign of a velocity has no slope
        effects = [
            np.einsum("sjp,sjp->s", base.robot.regressor(*y), by_entry) for y in (state, *(state + offsets))
        ]
        excess = space.excess(*state)
        slopes = (
            np.array(effects[1:]) - effects[0] + penalty * (space.excess(*perturbed) - excess) / len(excess)
        )
        by_state = np.swapaxes(slopes.reshape(3, dof, -1), 1, 2) / _DIFFERENCE
        return (top - (1 + _REWARD) * bottom) / 2 + penalty * excess.mean(), space.gradient(by_state).ravel()

    for penalty in _PENALTIES:
        options = {"maxfun": _STEPS, "maxiter": _STEPS, "maxcor": 30}
        x = minimize(cost, x.ravel(), (penalty,), "L-BFGS-B", jac=True, options=options).x.reshape(x.shape)
    return x
