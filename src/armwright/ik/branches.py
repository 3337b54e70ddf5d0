"""`ik_branches`: every solution for a target.

A quick kernel uses a closed form, or else elimination. A target that it leaves in doubt goes to a thorough
one, which compiles when first needed. That mends a closed form's branches; or it follows homotopy paths, and
tries many starts if even those leave doubt.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.errors import InputError
from armwright.ik.candidate import Candidate
from armwright.ik.chain import Chain
from armwright.ik.closed_form import (
    FOR_POSE,
    FOR_POSITION,
    ClosedForm,
    joint_axes,
    recognise,
)
from armwright.ik.closed_form.pairs import ROUNDING
from armwright.ik.collection import Collection
from armwright.ik.descent import DAMPED
from armwright.ik.elbow import ElbowGoal
from armwright.ik.elimination import eliminate
from armwright.ik.formula_seeds import formula_seeds
from armwright.ik.goal import Goal
from armwright.ik.homotopy import follow_paths
from armwright.ik.inputs import TOLERANCE, PoseLike, arguments, as_target, as_tuple, explain_target, settings
from armwright.ik.lanes import EIGHT, ONE, Lanes
from armwright.ik.loop import close_loop
from armwright.ik.result import Branches, name_obstructions
from armwright.ik.solve import solve_ik
from armwright.model.model import Model
from armwright.robot.robot import Robot, require_robot
from armwright.spatial import Transform
from armwright.trace import (
    Argument,
    Scalar,
    any_of,
    equal,
    less,
    local_table,
    logical_and,
    logical_not,
    maximum,
    scan,
    set_row,
    where,
)
from armwright.values import Array, as_numbers

if TYPE_CHECKING:
    from armwright.collision.clearance import Clearance

RESTARTS = 255
_FREE_SHIFTS = np.array(sorted(np.linspace(-np.pi, np.pi, 33), key=abs))  # of a free joint, from its start


def ik_branches(
    robot: Robot,
    target: PoseLike,
    q0: ArrayLike | None = None,
    *,
    frame: str | None = None,
    axis: ArrayLike | None = None,
    tool_axis: ArrayLike | None = None,
    hold: str | Sequence[str] = (),
    elbow: ArrayLike | None = None,
    tolerance: float = TOLERANCE,
    rotation_tolerance: float | None = None,
    restarts: int = RESTARTS,
    seed: int = 0,
    clearance: "Clearance | None" = None,
) -> Branches:
    """Each solution once, on the turn within limits that is nearest `q0`; they are `result.q[result.valid]`.

    The list is `complete` for any arm with no joint to spare and none coupled, except at some singular
    poses. A redundant arm has none to spare once the joints named in `hold` keep their values in `q0`, or at
    a given `elbow` angle (see `elbow_angle`). Otherwise up to 16 distinct solutions come from
    `restarts` starts. The other arguments are those of `solve_ik`. With a `clearance` only free ones are
    valid, and `collisions` says what is in the way of each of the others.
    """
    with_axis = axis is not None
    shape: tuple[int, ...] = (4, 4)
    if with_axis or type(target) is not np.ndarray or target.size != 16:
        target, shape = as_target("target", target, with_axis)
    if tool_axis is not None:
        tool_axis = as_tuple("tool_axis", tool_axis)
    if type(hold) is not tuple:
        hold = tuple(hold) if isinstance(hold, Iterable) and not isinstance(hold, str) else (hold,)
    with_elbow = elbow is not None
    request = (_prepare, frame, shape, with_axis, hold, with_elbow,
               tolerance, rotation_tolerance, tool_axis, restarts, seed)  # fmt: skip
    start: ArrayLike
    try:
        quick, thorough, start, numbers = robot.cached(*request)
    except (AttributeError, TypeError):  # as in `solve_ik`
        require_robot("ik_branches", robot)
        quick, thorough, start, numbers = _prepare(robot, *request[1:])
    if q0 is not None:
        start = q0 if type(q0) is np.ndarray else as_numbers("q0", q0)  # a tensor would give tensors
    solve, extra = quick.entry, axis if with_axis else elbow
    if extra is not None and type(extra) is not np.ndarray:
        extra = as_numbers("axis" if with_axis else "elbow", extra)
    result: Branches = (
        solve(target, start, numbers) if extra is None else solve(target, start, numbers, extra)
    )
    if result.complete is False:
        result = thorough(target, start, numbers, *[extra] * (extra is not None))
    elif result.complete is not True and (doubted := ~result.complete).any():
        more = [] if extra is None else [_picked(extra, doubted, (3,) * with_axis)]
        again = thorough(
            _picked(target, doubted, shape), _picked(start, doubted, (robot.dof,)), numbers, *more
        )
        result.q[doubted], result.valid[doubted] = again.q, again.valid
        result.complete[doubted] = again.complete

    if clearance is None:
        return result

    # Where every row collides, a free joint or a spare one may still give a way round.
    if (stuck := np.array(_all_blocked(result, clearance, robot))).any() and not (hold or with_elbow):
        options: dict[str, Any] = {"tolerance": tolerance, "rotation_tolerance": rotation_tolerance}
        if axis is not None:
            options |= {"axis": _picked(extra, stuck, (3,)), "tool_axis": tool_axis}
        targets, starts = _picked(target, stuck, shape), _picked(start, stuck, (robot.dof,))
        found = solve_ik(robot, targets, starts, frame=frame, seed=seed, clearance=clearance, **options)
        stuck[stuck.copy()] = found.success
        result.q[..., 0, :][stuck], result.valid[..., 0][stuck] = found.q[found.success], True
    return result


def _picked(values: Any, mask: Any, shape: tuple[int, ...]) -> Array:
    """The values of that shape for the targets in a mask."""
    picked: Array = np.broadcast_to(values, mask.shape + shape)[mask]
    return picked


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
    robot: Robot,
    frame: str | None,
    shape: tuple[int, ...],
    with_axis: bool,
    hold: tuple[str, ...],
    with_elbow: bool,
    tolerance: float,
    *options: Any,
) -> tuple[Compiled, Compiled, Array, Array]:
    """The two kernels, the default start, and the packed `SolverSettings`. `options` go to `settings`."""
    numbers, chain = settings(with_axis, tolerance, DAMPED.iterations, *options), Chain(robot.model, frame)
    if with_elbow and (hold or shape != (4, 4)):
        raise InputError("elbow goes with a whole pose as the target, and with no joint in hold.")
    listed = arguments(robot, shape, with_axis, *[Argument("elbow", ())] * with_elbow)
    fixed = {"frame": chain.frame, "held": _held(robot, chain, hold)}
    quick, thorough = (
        robot.kernel(_branches, listed, single=_IN_LANES, explain=explain_target, thorough=second, **fixed)
        for second in (False, True)
    )
    return quick, thorough, chain.default_start(), numbers


def _held(robot: Robot, chain: Chain, names: tuple[str, ...]) -> tuple[int, ...]:
    moving = {robot.joint_names[i]: i for i in chain.joints}
    for name in names:
        if not isinstance(name, str) or name not in moving:
            raise InputError(
                f"hold must name joints that move {chain.frame!r}, "
                f"and {name!r} is none of {', '.join(moving)}."
            )
    if set(names) == set(moving):
        raise InputError(
            f"hold names every joint that moves {chain.frame!r}, so there is nothing to solve for."
        )
    return tuple(sorted({moving[name] for name in names}))


def _branches(
    model: Model,
    target: Array,
    q0: Array,
    numbers: Array,
    *extra: Any,
    frame: str,
    held: tuple[int, ...],
    thorough: bool,
    lanes: Lanes = ONE,
) -> Branches:
    """`extra` is the axis that goes with a position, or the elbow angle that goes with a pose."""
    chain, whole_pose = Chain(model, frame, {i: q0[i] for i in held}), target.shape == (4, 4)
    form = None
    if not (extra or held):
        form = recognise(
            joint_axes(chain),
            chain.pose(np.zeros(len(chain))),
            chain.size,
            FOR_POSE if whole_pose else FOR_POSITION,
        )
    if form and not form.exact and not whole_pose:  # as in the closed form, a joint that moves nothing stays
        q0 = chain.merged(chain.admitted(q0[chain.joints]), q0)
        idle = np.linalg.norm(chain.jacobian(chain.restart(1.0))[:3], axis=0) < ROUNDING * chain.size
        chain = Chain(model, frame, {i: q0[i] for i in np.compress(idle, chain.joints)})
    if extra and whole_pose:
        goal: Goal = replace(ElbowGoal.of(chain, numbers, target), angle=extra[0])
    else:
        goal = Goal.of(chain, numbers, target, *extra)

    if form and form.exact:
        rows, valid, complete = _by_formula(goal, q0[chain.joints], form, thorough, lanes)
    else:
        rows, valid, complete = _by_seeds(goal, q0[chain.joints], thorough, lanes)
    valid = [logical_and(met, less(chain.stray_joint(q0), 0.0)) for met in valid]
    q = np.array([chain.merged(x, q0) for x in rows])
    q[0, chain.joints[0]] = goal.checked(q[0, chain.joints[0]])
    return Branches(q, less(0.0, np.array(valid)), less(0.0, complete))


_IN_LANES = partial(_branches, lanes=EIGHT)


def _by_formula(
    goal: Goal, start: Array, form: ClosedForm, thorough: bool, lanes: Lanes
) -> tuple[Any, list[Scalar], Scalar]:
    """As `_by_seeds`. Rounding or a free joint may put a branch past a limit that it need not pass."""
    chain = goal.chain
    wanted = goal.position if goal.rotation is None else Transform(goal.rotation, goal.position)

    def branch(number: Scalar, free: Array) -> tuple[Candidate, Scalar]:
        x, singular = form.branch(wanted, free, number)
        return Candidate.placed(goal, x, start, hopeful=singular), singular

    def mended(number: Scalar) -> Array:
        def attempt(best: Array, shift: Scalar) -> tuple[Array, None, Scalar]:
            own, singular = branch(number, chain.admitted(start + shift))
            kept = where(less(0.0, own.met) | equal(shift, 0.0), own.packed(), best)
            return kept, None, less(0.0, own.met) | logical_not(singular)

        best = scan(attempt, np.zeros(len(chain) + 3), _FREE_SHIFTS)[0]
        return Candidate.unpacked(best).fitted(goal, start).packed()

    if thorough:
        table = local_table(form.branches, len(chain) + 3)
        lanes.fold(form.branches, mended, lambda _, i, own: set_row(table, i, own), None)
        found = [Candidate.unpacked(own) for own in np.array(table)]
    elif lanes.count >= form.branches:
        together = branch(lanes.index, chain.admitted(start))[0].packed()
        found = [Candidate.unpacked(lanes.vector(together, float(i))) for i in range(form.branches)]
    else:  # written out, so that branches share what they have in common
        found = [branch(float(i), chain.admitted(start))[0] for i in range(form.branches)]

    valid: list[Scalar] = []
    for own in found:
        repeats = (
            logical_and(was, chain.is_within(own.x - other.x, maximum(own.radius, other.radius)))
            for was, other in zip(valid, found, strict=False)
        )
        valid.append(logical_and(less(0.0, own.met), logical_not(any_of(repeats))))
    return [own.x for own in found], valid, thorough or less(sum(own.doubtful for own in found), 0.5)


def _by_seeds(goal: Goal, start: Array, thorough: bool, lanes: Lanes) -> tuple[Array, list[Scalar], Scalar]:
    """The rows, which of them are valid, and whether they are all."""
    found = Collection(goal, start, lanes)
    if loop := close_loop(goal, start):
        seeds = follow_paths(loop, lanes) if thorough else eliminate(loop, formula_seeds(loop, lanes), lanes)
        if seeds.complete is not False:
            found.polish(seeds)
    if thorough:
        found.search()
    return *found.rows(), found.complete
