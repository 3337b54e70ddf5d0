"""`ik_path`: from a sequence of targets to a continuous joint path."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.backends.arguments import as_finite, as_positive
from armwright.errors import ArmwrightError, InputError
from armwright.ik.branches import ik_branches
from armwright.ik.chain import Chain
from armwright.ik.descent import descend
from armwright.ik.goal import SETTINGS, Goal
from armwright.ik.inputs import TOLERANCE, as_target, kept, settings
from armwright.ik.methods import DAMPED
from armwright.ik.result import Cause, IKResult
from armwright.ik.solve import solve_ik
from armwright.model.model import Model
from armwright.robot.robot import Robot
from armwright.spatial.poses import require_rigid
from armwright.trace import (
    Argument,
    Array,
    Scalar,
    all_of,
    less,
    less_equal,
    logical_and,
    logical_not,
    scan,
    where,
)

MAX_STEP = 0.25  # rad or m
_REFINE = 1e-4  # of the tolerance, so that differences of the path are smooth
_ROUNDING = 1e-9  # m or rad
_PATIENT = replace(DAMPED, patience=10, progress=0.9)  # there are no restarts to fall back on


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
    poses: Any,
    q0: ArrayLike | None = None,
    *,
    frame: str | None = None,
    max_step: float = MAX_STEP,
    axis: ArrayLike | None = None,
    tool_axis: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    tolerance: float = TOLERANCE,
    rotation_tolerance: float | None = None,
) -> Array:
    """The (n, dof) joint path, within limits, through n poses or positions; or a `PathError`.

    No joint moves by more than `max_step` (rad or m) between two rows. The first row is what `solve_ik`
    finds from `q0`, however far that is. Without `q0`, the first pose's branches are tried in turn.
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
    follower, chain = kept(robot, _follower, frame, table.shape[1:])
    if q0 is not None and as_finite("q0", q0).shape != (robot.dof,):
        raise InputError(f"q0 must have {robot.dof} values, but its shape is {np.shape(q0)}.")
    bound = as_positive("max_step", max_step)
    numbers = settings(
        tolerance, rotation_tolerance, 0, DAMPED.iterations, 0, weights, tool_axis, axes is not None
    )

    options: dict[str, Any] = {
        "frame": frame,
        "tool_axis": tool_axis,
        "tolerance": tolerance,
        "rotation_tolerance": rotation_tolerance,
    }

    def solve(index: int, start: ArrayLike | None) -> IKResult:
        direction = None if axes is None else axes[index]
        return solve_ik(robot, targets[index], start, axis=direction, weights=weights, **options)

    first = solve(0, q0)
    if not first.success:
        joint = robot.joint_names[int(first.joint)] if first.joint >= 0 else None
        cause = "joint_limit" if joint else "unreachable"
        raise PathError(0, cause, first.reason, joint, np.empty((0, robot.dof)))
    count, met, path = follower(table, first.q, numbers, bound)
    if count < len(targets) and q0 is None and weights is None:
        others = ik_branches(robot, targets[0], axis=None if axes is None else axes[0], **options)
        for start in others.q[others.valid]:
            if count < len(targets) and (tried := follower(table, start, numbers, bound))[0] > count:
                count, met, path = tried
    if (index := int(count)) < len(targets):
        raise _failure(chain, path[: index + 1], met, bound, solve(index, path[max(index - 1, 0)]))
    return path


def _axes(axis: ArrayLike, count: int) -> Array:
    axes = as_finite("axis", axis)
    if axes.shape not in ((3,), (count, 3)):
        raise InputError(f"axis must have the shape (3,) or ({count}, 3), not {axes.shape}.")
    lengths = np.linalg.norm(axes, axis=-1)
    if lengths.min() <= 1e-12:
        raise InputError(
            f"axis{f'[{lengths.argmin()}]' if lengths.ndim else ''} is zero, so it has no direction."
        )
    return np.broadcast_to(axes, (count, 3))


def _follower(robot: Robot, frame: str | None, row_shape: tuple[int, ...]) -> tuple[Compiled, Chain]:
    chain = Chain(robot.model, frame)
    arguments = [
        Argument("poses", row_shape, table=True),
        Argument("q0", (robot.dof,)),
        SETTINGS,
        Argument("max_step", ()),
    ]
    return Compiled(_follow, robot.model, arguments, frame=chain.frame), chain


class _Progress(NamedTuple):
    x: Array
    step: Array
    rows: Scalar  # followed so far
    met: Scalar  # by the last row that was tried


def _follow(
    model: Model, table: Any, q0: Array, numbers: Array, max_step: Scalar, *, frame: str
) -> tuple[Scalar, Scalar, Array]:
    """How many rows were followed, whether the last one tried was met, and the path up to that one."""
    chain = Chain(model, frame)

    def advance(state: _Progress, row: Array) -> tuple[_Progress, Array, Scalar]:
        goal = Goal.of(chain, numbers, *(row if row.shape == (2, 3) else [row]))
        found = descend(goal, _guess(goal, state), goal.settings.iterations, method=_PATIENT, refine=_REFINE)
        step = found.x - state.x
        followed = logical_and(found.solved, all_of(less_equal(abs(step), max_step)))
        state = _Progress(found.x, step, state.rows + where(followed, 1.0, 0.0), found.solved)
        return state, chain.merged(found.x, q0), logical_not(followed)

    last, path = scan(advance, _Progress(q0[chain.joints], np.zeros(len(chain)), 0.0, False), table)
    return last.rows, last.met, path


def _guess(goal: Goal, state: _Progress) -> Array:
    """The last step once more, if that is clearly closer, so that a path crosses a singularity smoothly.

    Spare joints would drift on like this for ever, so an arm that has some starts from where it is.
    """
    here, ahead = (goal.balanced * goal.error(x) for x in (state.x, state.x + state.step))
    closer = less(ahead @ ahead + _ROUNDING**2, 0.25 * (here @ here))
    conditions = sum(goal.counted if goal.axis is None else goal.counted[:5])
    return where(logical_and(closer, less_equal(len(state.x), conditions)), state.x + state.step, state.x)


def _failure(chain: Chain, path: Array, met: float, max_step: float, anywhere: IKResult) -> PathError:
    """`path` ends with the attempt at the failing pose; `anywhere` is that pose's result with restarts."""
    names, index = chain.model.joint_names, len(path) - 1
    steps = np.abs(path[-1] - path[max(index - 1, 0)])
    at_limit = int(chain.joint_at_limit(path[-1][chain.joints]))
    joint: str | None = None
    if met:
        cause, joint = "jump", names[steps.argmax()]
        unit = "m" if chain.model.prismatic[steps.argmax()] else "rad"
        reason = (
            f"Joint {joint!r} would move by {steps.max():.3g} {unit} in one step, and max_step is "
            f"{max_step:g}. The poses are too far apart, or pass close to a singularity."
        )
    elif at_limit >= 0 and (anywhere.success or anywhere.cause in (Cause.JOINT_LIMIT, Cause.NOT_FOUND)):
        cause, joint = "joint_limit", names[at_limit]
        reason = f"Joint {joint!r} reaches its limit of {path[-1, at_limit]:.4g}."
        reason += " Another start may avoid that." * anywhere.success
    elif anywhere.success:
        cause = "singularity"
        reason = "The arm meets a singularity, and can reach this pose only by a jump to another branch."
    else:
        cause, reason = "unreachable", anywhere.reason
    return PathError(index, cause, reason, joint, path[:-1])
