"""`ik_branches`: all the ways in which an arm can reach a target."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.ik import enumeration
from armwright.ik.chain import Chain
from armwright.ik.inputs import TOLERANCE, PoseLike, arguments, as_target, as_tuple, explain_target, settings
from armwright.ik.lanes import EIGHT
from armwright.ik.methods import DAMPED
from armwright.ik.result import Branches
from armwright.ik.solve import solve_ik
from armwright.robot.robot import Robot, require_robot
from armwright.values import Array

RESTARTS = 255
_IN_LANES = partial(enumeration.branches, lanes=EIGHT)


def ik_branches(
    robot: Robot,
    target: PoseLike,
    q0: ArrayLike | None = None,
    *,
    frame: str | None = None,
    axis: ArrayLike | None = None,
    tool_axis: ArrayLike | None = None,
    tolerance: float = TOLERANCE,
    rotation_tolerance: float | None = None,
    restarts: int = RESTARTS,
    seed: int = 0,
) -> Branches:
    """Each solution once, on the turn within limits that is nearest `q0`; they are `result.q[result.valid]`.

    Planar arms, SCARAs, spherical wrists and arms with three parallel axes are solved in closed form, and
    a joint that a singular pose leaves free stays at `q0` if it can. Any other arm gets up to 16 distinct
    solutions from `restarts` starts, which may not be all. The arguments are those of `solve_ik`.
    """
    with_axis = axis is not None
    shape: tuple[int, ...] = (4, 4)
    if with_axis or type(target) is not np.ndarray or target.size != 16:
        target, shape = as_target("target", target, with_axis)
    if tool_axis is not None:
        tool_axis = as_tuple("tool_axis", tool_axis)
    start: ArrayLike
    try:
        solver, start, numbers = robot.cached(
            _prepare, frame, shape, with_axis, tolerance, rotation_tolerance, restarts, seed, tool_axis
        )
    except (AttributeError, TypeError):  # as in `solve_ik`
        require_robot("ik_branches", robot)
        solver, start, numbers = _prepare(
            robot, frame, shape, with_axis, tolerance, rotation_tolerance, restarts, seed, tool_axis
        )
    if q0 is not None:
        start = q0
    solve = solver.entry
    result: Branches = solve(target, start, numbers, axis) if with_axis else solve(target, start, numbers)

    searched: object = result.searched
    # Rounding, or the value given to a free joint, may have put a joint past a limit that it need not pass.
    if searched is not False and (stuck := np.asarray(searched)).any():
        targets = np.broadcast_to(target, stuck.shape + shape)[stuck]
        starts = np.broadcast_to(start, (*stuck.shape, robot.dof))[stuck]
        found = solve_ik(
            robot,
            targets,
            starts,
            frame=frame,
            tolerance=tolerance,
            rotation_tolerance=rotation_tolerance,
            seed=seed,
        )
        result.q[..., 0, :][stuck], result.valid[..., 0][stuck] = found.q, found.success
    return result


def _prepare(
    robot: Robot,
    frame: str | None,
    shape: tuple[int, ...],
    with_axis: bool,
    tolerance: float,
    rotation_tolerance: float | None,
    restarts: int,
    seed: int,
    tool_axis: ArrayLike | None,
) -> tuple[Compiled, Array, Array]:
    numbers = settings(
        tolerance, rotation_tolerance, restarts, DAMPED.iterations, seed, None, tool_axis, with_axis
    )
    chain, listed = Chain(robot.model, frame), arguments(robot, shape, with_axis)
    solver = robot.kernel(
        enumeration.branches, listed, single=_IN_LANES, explain=explain_target, frame=chain.frame
    )
    return solver, chain.default_start(), numbers
