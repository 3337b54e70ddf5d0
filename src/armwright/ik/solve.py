"""`solve_ik`: numerical inverse kinematics for one target or a batch."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cache, partial, wraps
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.backends.cuda.gpu import Gpu, as_gpu
from armwright.backends.llvm.jit import current_target
from armwright.errors import InputError, unknown_name
from armwright.foreign import is_foreign
from armwright.ik.chain import Chain
from armwright.ik.descent import METHODS
from armwright.ik.goal import SolverSettings
from armwright.ik.inputs import (
    TOLERANCE,
    PoseLike,
    arguments,
    as_target,
    as_tuple,
    chain_of,
    explain_target,
    settings,
)
from armwright.ik.lanes import Lanes
from armwright.ik.preferences import prefer
from armwright.ik.result import Cause, IKResult, name_joints, name_obstructions
from armwright.ik.search import search
from armwright.robot.robot import Robot, require_robot
from armwright.trace import Argument
from armwright.values import Array, as_finite, batch_axes

if TYPE_CHECKING:
    from armwright.collision.clearance import Clearance

RESTARTS = 199
_FLOAT32_TOLERANCE = 1e-5
_FLOAT32_SEQUENCES = 1024  # a restart with a much higher number would lose its digits
_AVOIDABLE = ("limits", "singularities")
_TUNING = frozenset({"frame", "method", "tolerance", "rotation_tolerance", "restarts", "iterations", "seed"})

Solve = TypeVar("Solve", bound=Callable[..., IKResult])


def _with_shortcut(solve: Solve) -> Solve:
    """For one pose and a start, as arrays. Filling in all the defaults takes as long as solving does."""
    array = np.ndarray

    def prepare(robot: Robot, /, **options: Any) -> tuple[Compiled, Array]:
        o = (solve.__kwdefaults__ or {}) | options
        numbers = o["tolerance"], o["iterations"], o["rotation_tolerance"], None, o["restarts"], o["seed"]
        return _prepare(robot, o["frame"], o["method"], (4, 4), False, None, False, *numbers)[::2]

    @wraps(solve)
    def shortcut(robot: Robot, target: Any, q0: Any = None, **options: Any) -> IKResult:
        plain = type(target) is type(q0) is array and target.size == 16
        if not plain or (options and not _TUNING.issuperset(options)):
            return solve(robot, target, q0, **options)
        try:
            solver, numbers = robot.cached(prepare, **options) if options else robot.cached(prepare)
        except (AttributeError, TypeError):
            return solve(robot, target, q0, **options)
        result: IKResult = solver.entry(target, q0, numbers)
        if result.success is not True:
            name_joints(result, robot.joint_names)
        return result

    return cast(Solve, shortcut)


@_with_shortcut
def solve_ik(
    robot: Robot,
    target: PoseLike,
    q0: ArrayLike | None = None,
    *,
    frame: str | None = None,
    axis: ArrayLike | None = None,
    tool_axis: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    posture: ArrayLike | None = None,
    avoid: str | Sequence[str] | None = None,
    method: Literal["dls", "newton", "pinv", "transpose"] = "dls",
    tolerance: float | None = None,
    rotation_tolerance: float | None = None,
    restarts: int = RESTARTS,
    iterations: int | None = None,
    seed: int = 0,
    device: Gpu | str | None = None,
    clearance: "Clearance | None" = None,
) -> IKResult:
    """Joint positions within limits that put a frame (by default the tip) on a target.

    `target`, `q0`, `axis` and `posture` may have batch axes, which broadcast.

    target      a 4 × 4 pose, SciPy's `RigidTransform`, or a position
    q0          the start; from a near one comes the near solution. Joints off the chain keep these values
    axis        with a position: the direction in the world for the frame's `tool_axis` (by default its z)
    weights     of the errors along and about the world's x, y and z; 0 leaves that coordinate free
    posture     a configuration that spare joints should stay near, and the default start
    avoid       what spare joints should keep away from: "limits", "singularities", or both in a list
    method      damped least squares, Newton-Raphson, the pseudo-inverse or the Jacobian transpose
    tolerance   in m, by default 1e-6, or 1e-5 in float32; also in rad, unless `rotation_tolerance` is given
    restarts    how many other starts, chosen by `seed`, are tried if `q0` fails; each gets `iterations` steps
    device      "cuda" or a `Gpu`, for NumPy targets. Tensors are solved where they are, and give tensors
    clearance   only a solution that is free by it counts; the restarts go on until one is
    """
    with_axis = axis is not None
    shape: tuple[int, ...] = (4, 4)
    in_float32 = False
    if (type(target) is not np.ndarray and is_foreign(target)) or (
        q0 is not None and type(q0) is not np.ndarray and is_foreign(q0)
    ):
        if not (device is None and posture is None and avoid is None and clearance is None):
            raise InputError(
                "device, posture, avoid and clearance go with NumPy arrays, and not with tensors."
            )
        target, shape, in_float32 = _among_tensors(target, q0, with_axis)
    elif with_axis or type(target) is not np.ndarray or target.size != 16:
        target, shape = as_target("target", target, with_axis)
    if weights is not None:
        weights = as_tuple("weights", weights)
    if tool_axis is not None:
        tool_axis = as_tuple("tool_axis", tool_axis)
    # Checking options costs more than solving, so each robot caches recent ones. They go by position:
    # keywords or a named tuple would add a sixth to the time of a solution.
    request = (
        _prepare, frame, method, shape, with_axis, device, in_float32,
        tolerance, iterations, rotation_tolerance, tool_axis, restarts, seed, weights,
    )  # fmt: skip
    start: ArrayLike
    try:
        solver, start, numbers, chain = robot.cached(*request)
    except (AttributeError, TypeError):  # a valid option need not hash: it may be an array without axes
        require_robot("solve_ik", robot)
        solver, start, numbers, chain = _prepare(robot, *request[1:])

    if q0 is not None:
        start = q0
    elif posture is not None:
        start = as_finite("posture", posture)
        batch_axes("posture", start, (robot.dof,))
    solve = solver.entry
    result: IKResult = solve(target, start, numbers, axis) if with_axis else solve(target, start, numbers)
    if device is not None:  # a limit that a GPU rounds to float32 may lie just outside the true one
        result.q[..., chain.joints] = np.clip(result.q[..., chain.joints], chain.lower, chain.upper)
    if clearance is not None:
        from armwright.ik.clear import Obstructions, cleared

        result = cleared(robot, clearance, result, (target, start, numbers, axis), chain.frame, method)
    if posture is not None or avoid is not None:
        improver = robot.cached(_improver, chain.frame, shape, with_axis).entry
        wishes = (result.q if posture is None else posture, _preference_weights(posture is not None, avoid))
        axes = [axis] if with_axis else []
        result = _if_solved(result, improver(target, result.q, numbers, *wishes, *axes), clearance)
    if result.success is not True:
        name_joints(result, robot.joint_names)
        if clearance is not None:
            name_obstructions(result, Obstructions(clearance, result.q, result.cause == Cause.COLLISION))
    return result


def _among_tensors(target: Any, q0: Any, with_axis: bool) -> tuple[Any, tuple[int, ...], bool]:
    """As `as_target`, but a tensor stays one; and whether the tensors are all narrower than float64."""
    narrow = all(x.dtype.itemsize < 8 for x in (target, q0) if is_foreign(x))
    if not is_foreign(target):
        return *as_target("target", target, with_axis), narrow
    return target, as_target("target", np.broadcast_to(0.0, target.shape), with_axis)[1], narrow


def _prepare(
    robot: Robot,
    frame: str | None,
    method: str,
    shape: tuple[int, ...],
    with_axis: bool,
    device: Gpu | str | None,
    in_float32: bool,
    tolerance: float | None,
    iterations: int | None,
    *options: Any,
) -> tuple[Compiled, Array, Array, Chain]:
    """The kernel, the default start, the packed settings, and the chain. `options` go to `settings`."""
    gpu = as_gpu(device)
    in_float32 = in_float32 or (gpu is not None and gpu.dtype == "float32")
    if not isinstance(method, str) or method not in METHODS:
        raise unknown_name("method", method, METHODS)
    chain = robot.cached(chain_of, robot.model.frame_name(frame))
    limited = robot.cached(_with_float32_limits, chain) if in_float32 else robot
    listed = arguments(robot, shape, with_axis)
    single = _in_lanes(current_target().vector_width)
    solver = limited.kernel(
        search, listed, single=single, explain=explain_target, device=gpu, frame=chain.frame, method=method
    )
    if tolerance is None:
        tolerance = _FLOAT32_TOLERANCE if in_float32 else TOLERANCE
    iterations = METHODS[method].iterations if iterations is None else iterations
    numbers = settings(with_axis, tolerance, iterations, *options)
    chosen = SolverSettings.unpacked(numbers)
    if shape == (3,) and not with_axis and not chosen.weights[:3].any():
        raise InputError("The target is a position and its three weights are 0: there is nothing to solve.")
    if in_float32:
        numbers = chosen._replace(first_restart=chosen.first_restart % _FLOAT32_SEQUENCES).packed()
    return solver, chain.default_start(), numbers, chain


@cache
def _in_lanes(vector_width: int) -> Callable[..., IKResult]:
    return partial(search, lanes=Lanes(max(vector_width, 4)))  # a step is a long chain: two vectors overlap


def _with_float32_limits(robot: Robot, chain: Chain) -> Robot:
    """The chain's limits rounded inwards, so that a solution on one is still within it as a float32."""
    bounds = np.array([-robot.limits.soft_lower, robot.limits.soft_upper])
    nearest = bounds.astype(np.float32)
    inner = np.where(nearest > bounds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    moved = np.isin(range(robot.dof), chain.joints) & (-inner[0] <= inner[1])
    lower, upper = np.where(moved, inner, bounds) * [[-1.0], [1.0]]
    return robot.with_limits(soft_lower=lower, soft_upper=upper)


def _improver(robot: Robot, frame: str, shape: tuple[int, ...], with_axis: bool) -> Compiled:
    wishes = Argument("posture", (robot.dof,)), Argument("preferences", (3,), shared=True)
    return robot.kernel(prefer, arguments(robot, shape, with_axis, *wishes), frame=frame)


def _if_solved(result: IKResult, improved: IKResult, clearance: "Clearance | None") -> IKResult:
    """`improved` where it succeeds. A miss keeps its closest configuration and its cause."""
    better = improved.success if clearance is None else improved.success & clearance.free(improved.q)
    if improved.q.ndim == 1:
        return improved if better else result
    missed = ~better
    for field in fields(improved):
        values = getattr(improved, field.name)
        values[missed] = np.broadcast_to(getattr(result, field.name), values.shape)[missed]
    return improved


def _preference_weights(has_posture: bool, avoid: str | Sequence[str] | None) -> Array:
    names = [] if avoid is None else list(avoid) if isinstance(avoid, list | tuple | set) else [avoid]
    for name in names:
        if not isinstance(name, str) or name not in _AVOIDABLE:
            raise unknown_name("thing to avoid", name, _AVOIDABLE)
    return np.array([has_posture, *(name in names for name in _AVOIDABLE)], dtype=float)
