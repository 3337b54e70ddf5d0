"""`ik_branches`: every solution for a target, from a closed form or from many starts."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.ik.chain import Chain
from armwright.ik.closed_form import ClosedForm, recognise
from armwright.ik.descent import DAMPED, Descent, descend
from armwright.ik.goal import Goal
from armwright.ik.inputs import TOLERANCE, PoseLike, arguments, as_target, as_tuple, explain_target, settings
from armwright.ik.lanes import EIGHT, ONE, Lanes
from armwright.ik.result import Branches, name_obstructions
from armwright.ik.search import attempt
from armwright.ik.solve import solve_ik
from armwright.model.model import Model
from armwright.numerics.least_squares import factorise_damped
from armwright.robot.robot import Robot, require_robot
from armwright.trace import (
    Scalar,
    any_of,
    less,
    local_table,
    logical_and,
    logical_not,
    logical_or,
    rint,
    row,
    scan,
    set_row,
    where,
)
from armwright.values import Array

if TYPE_CHECKING:
    from armwright.collision.clearance import Clearance

RESTARTS = 255
MOST_FOUND = 16  # the most solutions that six turning joints can have
_SAME_BY_FORMULA, _SAME_BY_ITERATION = 1e-6, 1e-3  # rad; branches that are closer than this are one
_REFINE = 1e-6  # of the tolerance
_POLISHING_STEPS = 40
_NEAR_MISS = 1000.0  # times the tolerance
_ALONE, _CLEAR_MISS = 2.0, 20.0  # times the mismatch of an arm that is only near a closed form's
_FAR = 0.3  # rad; a branch that is polished so far may have become another
_LIMIT_SLACK = 1e-6  # rad; rounding may put a solution so far past the limit that it lies on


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
    clearance: "Clearance | None" = None,
) -> Branches:
    """Each solution once, on the turn within limits that is nearest `q0`; they are `result.q[result.valid]`.

    Planar arms, SCARAs, spherical wrists and arms with three parallel axes are solved in closed form, and
    a joint that a singular pose leaves free stays at `q0` if it can. Any other arm gets up to 16 distinct
    solutions from `restarts` starts, which may not be all. So does a calibrated arm of those kinds, for a
    target near a singularity. The arguments are those of `solve_ik`. With a `clearance` only free ones are
    valid, and `collisions` says what is in the way of each of the others.
    """
    with_axis = axis is not None
    shape: tuple[int, ...] = (4, 4)
    if with_axis or type(target) is not np.ndarray or target.size != 16:
        target, shape = as_target("target", target, with_axis)
    if tool_axis is not None:
        tool_axis = as_tuple("tool_axis", tool_axis)
    request = _prepare, frame, shape, with_axis, tolerance, rotation_tolerance, tool_axis, restarts, seed
    start: ArrayLike
    try:
        solver, start, numbers = robot.cached(*request)
    except (AttributeError, TypeError):  # as in `solve_ik`
        require_robot("ik_branches", robot)
        solver, start, numbers = _prepare(robot, *request[1:])
    if q0 is not None:
        start = q0
    solve = solver.entry
    result: Branches = solve(target, start, numbers, axis) if with_axis else solve(target, start, numbers)

    # Rounding, or the value given to a free joint, may have put a joint past a limit that it need not pass.
    # And where every row collides, a free joint or a spare one may still give a way round.
    stuck: Any = result.searched
    if clearance is not None:
        stuck = np.logical_or(stuck, _all_blocked(result, clearance, robot))
    if stuck is not False and (stuck := np.array(stuck)).any():
        options: dict[str, Any] = {"tolerance": tolerance, "rotation_tolerance": rotation_tolerance}
        if axis is not None:
            options |= {"axis": np.broadcast_to(axis, (*stuck.shape, 3))[stuck], "tool_axis": tool_axis}
        targets = np.broadcast_to(target, stuck.shape + shape)[stuck]
        starts = np.broadcast_to(start, (*stuck.shape, robot.dof))[stuck]
        found = solve_ik(robot, targets, starts, frame=frame, seed=seed, clearance=clearance, **options)
        stuck[stuck.copy()] = found.success
        result.q[..., 0, :][stuck], result.valid[..., 0][stuck] = found.q[found.success], True
    return result


def _all_blocked(result: Branches, clearance: "Clearance", robot: Robot) -> Any:
    """Makes the rows that are not free invalid, and tells which targets that leaves with none."""
    from armwright.collision.checks import require_clearance
    from armwright.ik.clear import Obstructions

    require_clearance(clearance, robot)
    blocked = result.valid.copy()
    blocked[result.valid] = ~clearance.free(result.q[result.valid])
    result.valid[blocked] = False
    name_obstructions(result, Obstructions(clearance, result.q, blocked))
    return blocked.any(axis=-1) & ~result.valid.any(axis=-1)


def _prepare(
    robot: Robot, frame: str | None, shape: tuple[int, ...], with_axis: bool, tolerance: float, *options: Any
) -> tuple[Compiled, Array, Array]:
    """The kernel, the default start, and the packed `SolverSettings`. `options` go to `settings`."""
    numbers = settings(with_axis, tolerance, DAMPED.iterations, *options)
    chain, listed = Chain(robot.model, frame), arguments(robot, shape, with_axis)
    solver = robot.kernel(_branches, listed, single=_IN_LANES, explain=explain_target, frame=chain.frame)
    return solver, chain.default_start(), numbers


def _branches(
    model: Model, target: Array, q0: Array, numbers: Array, *axis: Array, frame: str, lanes: Lanes = ONE
) -> Branches:
    chain = Chain(model, frame)
    goal, start = Goal.of(chain, numbers, target, *axis), q0[chain.joints]
    form = None if axis else recognise(chain, whole_pose=goal.rotation is not None)
    rows, valid = np.zeros((0, len(chain))), list[Scalar]()
    doubtful, complete = cast(Scalar, False), cast(Scalar, False)
    if form:
        rows, valid, doubtful, complete = _by_formula(goal, start, form, lanes)
    if not form or form.rough:
        more, found = _by_iteration(goal, start, lanes, rows, valid, logical_not(complete))
        rows, valid = np.vstack([rows, more]), valid + found
    valid = [logical_and(met, less(chain.stray_joint(q0), 0.0)) for met in valid]
    q = np.array([chain.merged(x, q0) for x in rows])
    q[0, chain.joints[0]] = goal.checked(q[0, chain.joints[0]])
    return Branches(q, np.array(valid), complete, logical_and(doubtful, logical_not(any_of(valid))))


_IN_LANES = partial(_branches, lanes=EIGHT)


def _by_formula(
    goal: Goal, start: Array, form: ClosedForm, lanes: Lanes
) -> tuple[Any, list[Scalar], Scalar, Scalar]:
    """The rows, which of them are valid, whether a search might do better, and whether they are all."""
    chain = goal.chain

    def branch(number: Scalar) -> Array:
        """The joint positions, then whether they meet the goal, are doubtful, and may hide a solution."""
        x, singular = form.branch(goal, chain.admitted(start), _signs(number, form.family.choices))
        unsure: Scalar = False
        if not form.exact:
            polished = descend(goal, x, _POLISHING_STEPS, limited=False, refine=_REFINE)
            unsure = form.rough and logical_or(singular, _may_hide(goal, x, polished, form.mismatch))
            x = polished.x
        x = chain.nearest_turn(x, start, _LIMIT_SLACK)
        error = goal.error(x)
        doubtful = singular | goal.is_met(error, _NEAR_MISS)
        return np.array([*x, *(where(flag, 1.0, 0.0) for flag in (goal.is_met(error), doubtful, unsure))])

    if lanes.count >= form.branches:
        together = branch(lanes.index)
        rows = np.array([lanes.vector(together, float(i)) for i in range(form.branches)])
    elif form.exact:  # written out, so that branches share what they have in common
        rows = np.array([branch(float(i)) for i in range(form.branches)])
    else:
        table = local_table(form.branches, len(chain) + 3)

        def store(_: None, number: Scalar) -> tuple[None, None, bool]:
            set_row(table, number, branch(number))
            return None, None, False

        scan(store, None, form.branches)
        rows = np.array(table)

    valid: list[Scalar] = []
    for *x, met, _, _ in rows:
        same = _SAME_BY_FORMULA if form.exact else _SAME_BY_ITERATION
        valid.append(logical_and(less(0.0, met), _is_new(chain, np.array(x), rows[:, :-3], valid, same)))
    return (
        rows[:, :-3],
        valid,
        less(0.0, sum(rows[:, -2])),
        less(sum(rows[:, -1]), 0.5) if form.rough else True,
    )


def _may_hide(goal: Goal, seed: Array, polished: Descent, mismatch: float) -> Scalar:
    """Whether an arm that is `mismatch` from the formula's may have a solution that polishing did not find.

    A root is alone if the mismatch is well below the square of the Jacobian's least singular value
    (Kantorovich). There is no root if the nearest miss is far greater than the mismatch.
    """
    J = goal.balanced[:, None] * goal.linearised(polished.x)[1]
    factors = factorise_damped(J.T @ J if len(J) >= len(seed) else J @ J.T, 1e-12)
    inverse_squares = sum(factors.solve(unit) @ unit for unit in np.eye(min(J.shape)))  # Σ 1/σ²
    moved = polished.x - seed
    near_singular = less(1.0, _ALONE * mismatch * inverse_squares) | less(_FAR**2, moved @ moved)
    return where(polished.solved, near_singular, less(polished.cost, (_CLEAR_MISS * mismatch) ** 2))


def _signs(number: Scalar, count: int) -> list[Scalar]:
    """1 or -1 for each binary digit of a whole number, the highest first."""
    shifted = [rint(number / 2**place - 0.49) for place in range(count, -1, -1)]
    return [1.0 - 2.0 * (low - 2.0 * high) for high, low in itertools.pairwise(shifted)]


def _is_new(chain: Chain, x: Array, rows: Array, valid: Sequence[Scalar] | Array, same: float) -> Scalar:
    """Whether `x` differs, by more than whole turns, from all the rows that are valid."""
    gaps = (x - other - chain.whole_turns(x - other) for other in rows)
    near = (less(gap @ gap, same**2) for gap in gaps)
    return logical_not(any_of([logical_and(*pair) for pair in zip(valid, near, strict=False)]))


def _by_iteration(
    goal: Goal, start: Array, lanes: Lanes, known: Array, valid: list[Scalar], wanted: Scalar
) -> tuple[Array, list[Scalar]]:
    """If `wanted`, solutions besides the `valid` rows of `known`. The first is the start's own, if new."""
    chain, most = goal.chain, MOST_FOUND - len(known)
    own, places, rows = chain.admitted(start), np.arange(float(most)), local_table(most, len(chain))

    def one_round(count: Scalar, number: Scalar) -> tuple[Scalar, None, Scalar]:
        tried = attempt(goal, own, number * lanes.count + lanes.index, DAMPED, refine=_REFINE)
        nearest = chain.nearest_turn(tried.x, start, _LIMIT_SLACK)
        met = where(logical_and(tried.solved, goal.is_met(goal.error(nearest))), 1.0, 0.0)

        def add(count: Scalar, lane: Scalar) -> tuple[Scalar, None, bool]:
            x = lanes.vector(nearest, lane)
            others = np.vstack([known, np.array(rows)])
            is_new = _is_new(chain, x, others, [*valid, *less(places, count)], _SAME_BY_ITERATION)
            new = logical_and(lanes.scalar(met, lane), is_new) & less(count, most)
            set_row(rows, count, where(new, x, row(rows, count)))
            return count + where(new, 1.0, 0.0), None, False

        count = scan(add, count, lanes.count)[0]
        return count, None, less(most - 0.5, count)

    count = scan(one_round, 0.0, where(wanted, (goal.settings.restarts + 1.0) / lanes.count, 0.0))[0]
    return np.array(rows), list(less(places, count))
