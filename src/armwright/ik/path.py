"""`ik_path`: from a sequence of targets to a continuous joint path, or to where that fails and why."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import ArmwrightError, InputError
from armwright.ik.branches import ik_branches
from armwright.ik.chain import TURN, Chain
from armwright.ik.descent import DAMPED
from armwright.ik.follower import Follower, PathAttempt, steered
from armwright.ik.inputs import TOLERANCE, PoseLike, as_target, chain_of, require_direction, settings
from armwright.ik.result import Cause, IKResult
from armwright.ik.solve import solve_ik
from armwright.robot.robot import Robot, require_robot
from armwright.spatial.poses import require_rigid
from armwright.values import Array, as_array, as_finite, as_positive

MAX_STEP = 0.25  # rad or m
_OTHER_STARTS = 16  # where weights leave no branches to list
_MOST_STEERED = 4  # starts


class PathError(ArmwrightError):
    """A path cannot be followed as far as the pose `index`. `q` holds the joint path before that pose.

    `cause` is "jump", "joint_limit", "singularity" or "unreachable", and `joint` names the joint at fault,
    if one is.
    """

    def __init__(self, index: int, cause: str, reason: str, joint: str | None, q: Array) -> None:
        super().__init__(index, cause, reason, joint, q)
        self.index, self.cause, self.reason, self.joint, self.q = index, cause, reason, joint, q

    def __str__(self) -> str:
        return f"The path fails at pose {self.index}. {self.reason}"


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
    with_axis = axis is not None
    targets, shape = as_target("poses", poses, with_axis)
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
        with_axis, tolerance, DAMPED.iterations, rotation_tolerance, tool_axis, weights=weights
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
        joint = robot.joint_names[int(first.joint)] if first.joint >= 0 else None
        cause = "joint_limit" if joint else "unreachable"
        raise PathError(0, cause, first.reason, joint, np.empty((0, robot.dof)))
    if here is None:
        tried = _until_finished(follower, _runs_on_any_turn(follower, first.q, branches()))
    else:
        tried = [follower.run(_start_near(here, follower, first.q, branches(), first_bound))]
    furthest = sorted(tried, key=lambda run: -run.followed)[:_MOST_STEERED]
    retried = (steered(follower, run, lambda index: bool(solve(index, first.q))) for run in furthest)
    best = max(_until_finished(follower, retried), key=lambda run: run.followed)
    if not follower.finishes(best):
        anywhere = solve(best.followed, best.q[max(best.followed - 1, 0)])
        raise _stopped(chain, best.q, best.met, bound, anywhere)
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
        joint, move = _largest_move(follower.chain, nearest - q0)
        reason = (
            f"{move} from q0 to the first pose, and {bound:g} is allowed. "
            "Move the arm there first, or raise max_first_step."
        )
        raise PathError(0, "jump", reason, joint, np.empty((0, len(q0))))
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


def _largest_move(chain: Chain, step: Array) -> tuple[str, str]:
    """The joint's name, and a clause about it."""
    index = int(np.abs(step).argmax())
    name, unit = chain.model.joint_names[index], "m" if chain.model.prismatic[index] else "rad"
    return name, f"Joint {name!r} would move by {abs(step[index]):.3g} {unit}"


def _stopped(chain: Chain, path: Array, met: bool, max_step: float, anywhere: IKResult) -> PathError:
    """`path` ends with the attempt at the failing pose; `anywhere` is that pose's result with restarts."""
    names, index = chain.model.joint_names, len(path) - 1
    at_limit = int(chain.joint_at_limit(path[-1][chain.joints]))
    joint: str | None = None
    if met:
        cause = "jump"
        joint, move = _largest_move(chain, path[-1] - path[max(index - 1, 0)])
        reason = (
            f"{move} in one step, and max_step is {max_step:g}. "
            "The poses are too far apart, or pass close to a singularity."
        )
    elif at_limit >= 0 and (anywhere.success or anywhere.cause in (Cause.JOINT_LIMIT, Cause.NOT_FOUND)):
        cause, joint = "joint_limit", names[at_limit]
        reason = f"Joint {joint!r} reaches its limit of {path[-1, at_limit]:.4g}."
        if anywhere.success:
            reason += " Another start may avoid that."
    elif anywhere.success:
        cause = "singularity"
        reason = "The arm meets a singularity, and can reach this pose only by a jump to another branch."
    else:
        cause, reason = "unreachable", anywhere.reason
    return PathError(index, cause, reason, joint, path[:-1])
