"""`ik_path`: from a sequence of targets to a continuous joint path."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.ik import path_error
from armwright.ik.branches import ik_branches
from armwright.ik.chain import TURN
from armwright.ik.follower import Follower, PathAttempt
from armwright.ik.inputs import TOLERANCE, PoseLike, as_target, chain_of, require_direction, settings
from armwright.ik.methods import DAMPED
from armwright.ik.result import IKResult
from armwright.ik.solve import solve_ik
from armwright.ik.steering import steered
from armwright.robot.robot import Robot, require_robot
from armwright.spatial.poses import require_rigid
from armwright.values import Array, as_array, as_finite, as_positive

MAX_STEP = 0.25  # rad or m
_OTHER_STARTS = 16  # where weights leave no branches to list
_MOST_STEERED = 4  # starts


def ik_path(
    robot: Robot,
    poses: PoseLike,
    q0: ArrayLike | None = None,
    *,
    frame: str | None = None,
    max_step: float = MAX_STEP,
    max_first_step: float | None = None,
    axis: ArrayLike | None = None,
    tool_axis: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    tolerance: float = TOLERANCE,
    rotation_tolerance: float | None = None,
) -> Array:
    """The (n, dof) joint path, within limits, through n poses or positions; or a `PathError`.

    No joint moves by more than `max_step` (rad or m) between two rows, nor from `q0` to the first row
    unless `max_first_step` allows it. Without `q0`, the first pose's branches and turns are tried in turn.
    Spare joints take the smallest steps, and are steered round a limit or singularity that those would meet.
    `axis` is one direction, or one for each position. The other options are those of `solve_ik`.
    """
    targets, shape = as_target("poses", poses, axis is not None)
    if targets.ndim != len(shape) + 1 or not len(targets):
        raise InputError(f"poses must have the shape (n, 4, 4) or (n, 3), with n > 0, not {targets.shape}.")
    targets = as_finite("poses", targets)
    if shape == (4, 4):
        require_rigid("poses", targets)
    axes = None if axis is None else _axes(axis, len(targets))
    table = targets if axes is None else np.stack([targets, axes], axis=1)
    require_robot("ik_path", robot)
    chain = robot.cached(chain_of, robot.model.frame_name(frame))
    here = None if q0 is None else as_array("q0", q0, (robot.dof,))
    bound = as_positive("max_step", max_step)
    first_bound = bound if max_first_step is None else _first_bound(max_first_step, here)
    numbers = settings(
        tolerance, rotation_tolerance, 0, DAMPED.iterations, 0, weights, tool_axis, axes is not None
    )
    follower = Follower(robot, chain, table, numbers, bound)
    options: dict[str, Any] = {
        "frame": frame,
        "tool_axis": tool_axis,
        "tolerance": tolerance,
        "rotation_tolerance": rotation_tolerance,
    }

    def solve(index: int, start: ArrayLike | None) -> IKResult:
        direction = None if axes is None else axes[index]
        return solve_ik(robot, targets[index], start, axis=direction, weights=weights, **options)

    def branches() -> Iterator[Array]:
        if weights is None:
            found = ik_branches(robot, targets[0], here, axis=None if axes is None else axes[0], **options)
            yield from found.q[found.valid]
        else:
            spread = solve(0, [chain.merged(chain.restart(i + 1.0), first.q) for i in range(_OTHER_STARTS)])
            yield from spread.q[spread.success]

    first = solve(0, here)
    if not first.success:
        raise path_error.no_start(chain, first)
    if here is None:
        tried = _until_finished(follower, _runs_on_any_turn(follower, first.q, branches()))
    else:
        tried = [follower.run(_start_near(here, follower, first.q, branches(), first_bound))]
    furthest = sorted(tried, key=lambda run: -run.followed)[:_MOST_STEERED]
    retried = (steered(follower, run, lambda index: bool(solve(index, first.q))) for run in furthest)
    best = max(_until_finished(follower, retried), key=lambda run: run.followed)
    if not follower.finishes(best):
        anywhere = solve(best.followed, best.q[max(best.followed - 1, 0)])
        raise path_error.stopped(chain, best.q, best.met, bound, anywhere)
    return best.q


def _axes(axis: ArrayLike, count: int) -> Array:
    axes = as_finite("axis", axis)
    if axes.shape not in ((3,), (count, 3)):
        raise InputError(f"axis must have the shape (3,) or ({count}, 3), not {axes.shape}.")
    require_direction(axes)
    return np.broadcast_to(axes / np.linalg.norm(axes, axis=-1, keepdims=True), (count, 3))


def _first_bound(value: float, q0: Array | None) -> float:
    if q0 is None:
        raise InputError("max_first_step bounds the move from q0, so it needs q0.")
    return value if isinstance(value, float) and value == math.inf else as_positive("max_first_step", value)


def _start_near(q0: Array, follower: Follower, own: Array, others: Iterable[Array], bound: float) -> Array:
    """`own` is the solution found from q0. If that is a jump away, another branch may be nearer."""

    def distance(q: Array) -> float:
        return float(np.abs(q - q0).max())

    nearest = own if distance(own) <= min(follower.max_step, bound) else min([own, *others], key=distance)
    if distance(nearest) > bound:
        raise path_error.far_start(follower.chain, nearest - q0, bound)
    return nearest


def _runs_on_any_turn(follower: Follower, first: Array, others: Iterable[Array]) -> Iterator[PathAttempt]:
    """From each start; and again with a joint that stops at its limit a turn back, if it can start there."""
    chain = follower.chain
    for starts in ([first], others):
        for start in starts:
            for _ in range(len(chain) + 1):
                yield (run := follower.run(start))
                x, last = start[chain.joints], run.q[-1, chain.joints]
                back = x + TURN * chain.periodic * (1.0 * (last <= chain.lower) - (chain.upper <= last))
                back = np.where((chain.lower <= back) & (back <= chain.upper), back, x)
                if (back == x).all():
                    break
                start = chain.merged(back, start)


def _until_finished(follower: Follower, runs: Iterable[PathAttempt]) -> list[PathAttempt]:
    tried = []
    for run in runs:
        tried.append(run)
        if follower.finishes(run):
            break
    return tried
