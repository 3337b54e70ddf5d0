"""`solve_ik`: numerical inverse kinematics for one target or a batch."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.errors import unknown_name
from armwright.ik import search
from armwright.ik.chain import Chain
from armwright.ik.goal import SETTINGS
from armwright.ik.inputs import TOLERANCE, as_target, as_tuple, explain_target, kept, remember, settings
from armwright.ik.methods import METHODS
from armwright.ik.result import IKResult
from armwright.robot.robot import Robot
from armwright.trace import Argument, Array

RESTARTS = 500
_AVOIDABLE = ("limits", "singularities")


def solve_ik(
    robot: Robot,
    target: Any,
    q0: ArrayLike | None = None,
    *,
    frame: str | None = None,
    axis: ArrayLike | None = None,
    tool_axis: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    posture: ArrayLike | None = None,
    avoid: str | Sequence[str] | None = None,
    method: Literal["dls", "newton", "pinv", "transpose"] = "dls",
    tolerance: float = TOLERANCE,
    rotation_tolerance: float | None = None,
    restarts: int = RESTARTS,
    iterations: int | None = None,
    seed: int = 0,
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
    tolerance   in m; also in rad, unless `rotation_tolerance` is given
    restarts    how many other starts, chosen by `seed`, are tried if `q0` fails; each gets `iterations` steps
    """
    with_axis, with_preferences = axis is not None, posture is not None or avoid is not None
    shape: tuple[int, ...] = (4, 4)
    if with_axis or type(target) is not np.ndarray or target.shape != shape:
        target, shape = as_target("target", target, with_axis)
    if weights is not None:
        weights = as_tuple("weights", weights)
    if tool_axis is not None:
        tool_axis = as_tuple("tool_axis", tool_axis)
    options = (
        frame,
        method,
        shape,
        with_axis,
        with_preferences,
        tolerance,
        rotation_tolerance,
        restarts,
        iterations,
        seed,
        weights,
        tool_axis,
    )
    try:  # checking options costs more than solving, so each robot remembers recent ones
        solver, start, numbers = robot._compiled[_prepare][options]  # type: ignore[index]
    except (KeyError, AttributeError, TypeError):
        solver, start, numbers = remember(robot, _prepare, options)

    extras: tuple[Any, ...] = (axis,) if with_axis else ()
    if with_preferences:
        start = start if posture is None else posture
        extras += (start, _preference_weights(posture is not None, avoid))
    result: IKResult = solver(target, start if q0 is None else q0, numbers, *extras)
    if result.success is not True:
        vars(result)["_joint_names"] = robot.joint_names
    return result


def _prepare(robot: Robot, *options: Any) -> tuple[Callable[..., IKResult], Array, Array]:
    frame, method, shape, with_axis, with_preferences, *tuning = options
    solver, start = kept(robot, _solver, frame, method, shape, with_axis, with_preferences)
    tolerance, rotation_tolerance, restarts, iterations, *rest = tuning
    iterations = METHODS[method].iterations if iterations is None else iterations
    return (
        solver,
        start,
        settings(tolerance, rotation_tolerance, restarts, iterations, *rest, with_axis=with_axis),
    )


def _solver(
    robot: Robot,
    frame: str | None,
    method: str,
    shape: tuple[int, ...],
    with_axis: bool,
    with_preferences: bool,
) -> tuple[Callable[..., IKResult], Array]:
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    chain = Chain(robot.model, frame)
    arguments = [Argument("target", shape), Argument("q0", (robot.dof,)), SETTINGS]
    if with_axis:
        arguments.append(Argument("axis", (3,)))
    if with_preferences:
        arguments += [Argument("posture", (robot.dof,)), Argument("preferences", (3,), shared=True)]
    compiled = Compiled(
        search.solve_batch,
        robot.model,
        arguments,
        single=search.solve_single,
        explain=explain_target,
        frame=chain.frame,
        method=method,
        with_axis=with_axis,
        with_preferences=with_preferences,
    )
    return compiled.fast, chain.default_start()


def _preference_weights(has_posture: bool, avoid: str | Sequence[str] | None) -> Array:
    names = [] if avoid is None else list(avoid) if isinstance(avoid, list | tuple | set) else [avoid]
    for name in names:
        if not isinstance(name, str) or name not in _AVOIDABLE:
            raise unknown_name("thing to avoid", name, _AVOIDABLE)
    return np.array([has_posture, *(name in names for name in _AVOIDABLE)], dtype=float)
