"""Differential inverse kinematics: one small quadratic program a step."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.backends.methods import Call, native
from armwright.collision.barriers import Stopping, nearest_safe
from armwright.collision.clearance import Clearance
from armwright.collision.cover import cover_findings, cover_of
from armwright.collision.gaps import Cover, buffer_used
from armwright.errors import InputError
from armwright.findings import Finding, warn_of
from armwright.ik.chain import Chain
from armwright.ik.inputs import PoseLike, as_target
from armwright.ik.tasks import FrameTask
from armwright.mechanics.braking import allowed_speeds, narrowed_range
from armwright.model.model import Model
from armwright.numerics.least_squares import factorise_damped
from armwright.numerics.qp import SOLVED, Bounds, solve_qp
from armwright.robot.robot import Robot, require_robot
from armwright.spatial.poses import is_rigid, require_rigid
from armwright.trace import (
    Argument,
    Scalar,
    all_of,
    clip,
    equal,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    maximum,
    minimum,
    scan,
    sign,
    sqrt,
    where,
)
from armwright.values import Array, as_number, as_positive, batch_axes, per_joint

_LONGEST_STEP = 0.5  # rad or m; the Jacobian says little about a longer one
_LEAST_DAMPING = 1e-6  # of the squared weights; single precision resolves it
_CLOSING = 0.5  # of a gap, that one step may take
_USABLE_BUFFER = 0.5
_HALVINGS = 4  # of a step that ends too near


class _Setup(NamedTuple):
    """The numbers are inputs of the compiled code."""

    model: Model
    tasks: tuple[FrameTask, ...]
    lengths: Array  # m, of the chains that the tasks move
    posture: Array
    posture_weight: Array
    gain: Scalar
    velocity: Array
    acceleration: Array
    cover: Cover | None


class VelocityIK:
    """Joint velocities that take frames towards their targets, within the arm's limits and clear of a scene.

    `tasks` are `FrameTask`s or frames' names; by default there is one, for the tip. Each step minimises

        Σ |weights · (gain · error - J dq)|² + |posture_weight · (gain · (posture - q) - dq)|² + λ |dq|²,

    where dq = qd · dt. The damping λ vanishes with the errors. `velocity` and `acceleration` replace the
    robot's limits.
    """

    def __init__(
        self,
        robot: Robot,
        tasks: FrameTask | str | Sequence[FrameTask | str] | None = None,
        *,
        posture: ArrayLike | None = None,
        posture_weight: ArrayLike = 0.01,
        gain: float = 1.0,
        velocity: ArrayLike | None = None,
        acceleration: ArrayLike | None = None,
        clearance: Clearance | None = None,
    ) -> None:
        require_robot("VelocityIK", robot)
        self.robot, self._several = robot, isinstance(tasks, Sequence) and not isinstance(tasks, str)
        self.tasks = _as_tasks(list(tasks) if isinstance(tasks, Sequence) and self._several else [tasks])
        self._needs_qd, limits, dof = acceleration is not None, robot.limits, robot.dof
        if as_positive("gain", gain) > 1:
            raise InputError(f"gain is the share of the error that a step takes away, at most 1, not {gain}.")
        self._setup = _Setup(
            robot.model,
            self.tasks,
            np.array([_length(robot.model, task) for task in self.tasks]),
            per_joint("posture", 0.0 if posture is None else posture, dof),
            per_joint("posture_weight", posture_weight, dof) * (posture is not None),
            as_number("gain", gain),
            _limit("velocity", velocity, limits.velocity),
            _limit("acceleration", acceleration, limits.acceleration),
            None,
        )
        self._take(clearance)
        warn_of(self.findings)

    def with_clearance(self, clearance: Clearance | None) -> VelocityIK:
        """The same among other obstacles. For `clearance.with_scene(scene)`, nothing is compiled again."""
        other = copy.copy(self)
        VelocityIK._take(other, clearance)
        return other

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What the clearance could not see, and how much wider than the arm its spheres are."""
        return () if self.clearance is None else cover_findings(self.clearance)

    @native
    def step(self, q: ArrayLike, target: PoseLike, dt: ArrayLike, qd: ArrayLike | None = None) -> Array:
        """The velocities to hold for the next `dt` seconds. All arguments may have batch axes.

        `target` is a pose or a position; for a list of tasks, one for each. With `qd`, the present
        velocities, it also keeps to the acceleration limits, and brakes in time for stops and obstacles.
        """
        if self._needs_qd and qd is None:
            raise InputError("An acceleration limit needs the present velocities: step(q, target, dt, qd).")
        target, shape = as_target("target", target, with_axis=False)
        shape = (len(self.tasks),) * self._several + shape
        batch_axes("target", target, shape)
        values = (q, target, dt) if qd is None else (q, target, dt, qd)
        return Call(self.kernel(shape, with_qd=qd is not None), values)  # type: ignore[return-value]

    def kernel(self, shape: tuple[int, ...] | None = None, *, with_qd: bool = False) -> Compiled:
        """`step` for targets of one shape, which is by default that of poses."""
        shape = shape or (len(self.tasks),) * self._several + (4, 4)
        if (key := (shape, with_qd)) not in self._kernels:
            joints = (self.robot.dof,)
            arguments = [Argument("q", joints), Argument("target", shape), Argument("dt", ())]
            arguments += [Argument("qd", joints)] * with_qd
            seconds = 1e-6 if self.clearance is None else 2e-5
            self._kernels[key] = Compiled(_step, self._setup, arguments, explain=_explain, seconds=seconds)
        return self._kernels[key]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "step"} | {"_kernels": {}}

    def _take(self, clearance: Clearance | None) -> None:
        cover = None if clearance is None else cover_of(self.robot, clearance)
        self.clearance, self._setup = clearance, self._setup._replace(cover=cover)
        self._kernels: dict[tuple[tuple[int, ...], bool], Compiled] = {}


def _step(setup: _Setup, q: Array, target: Array, dt: Scalar, qd: Array | None = None) -> Array:
    dof = len(q)
    targets = target.reshape(len(setup.tasks), *((3,) if target.shape[-1] == 3 else (4, 4)))
    inverse, wanted = _objective(setup, q, targets)
    lower, upper = _speed_range(setup, q, dt, qd)
    wanted = wanted * (1.0 / dt)
    if setup.cover is None:
        middle, half = 0.5 * (lower + upper), 0.5 * (upper - lower)
        sides = where(less(half, abs(wanted - middle)), sign(wanted - middle), 0.0)
        velocity = middle + solve_qp(inverse, wanted - middle, Bounds(half), 100 + 20 * dof, sides).x
    else:
        velocity = _clear_velocity(setup, setup.cover, q, qd, dt, inverse, wanted, np.array([lower, upper]))
    is_sound = all_of([less(0.0, dt), *(is_rigid(x) for x in targets if x.ndim == 2)])
    return clip(velocity, lower, upper) * where(is_sound, 1.0, math.nan)


def _objective(setup: _Setup, q: Array, targets: Array) -> tuple[Array, Array]:
    """H⁻¹, and the step that would be best with no limits.

    Gauss-Newton leaves out the error's own curvature, which is up to |e| times the chain's length. Half of
    that as damping keeps the arm still where a target is out of reach.
    """
    squares = setup.posture_weight**2
    hessian, gradient, damping = np.diag(squares), squares * (setup.posture - q), 0.0
    for task, length, target in zip(setup.tasks, setup.lengths, targets, strict=True):
        error, rates, weights = task.linearised(setup.model, q, target)
        pull = weights**2 * error
        hessian, gradient = hessian + (rates.T * weights**2) @ rates, gradient + pull @ rates
        damping += 0.5 * length * sqrt(pull[:3] @ pull[:3]) + 0.25 * sqrt(sum(pull[3:] ** 2, 0.0))
        damping += _LEAST_DAMPING * (weights @ weights)
    factors = factorise_damped(hessian, damping)
    inverse = factors.solve(np.eye(len(q)))
    return np.triu(inverse) + np.triu(inverse, 1).T, factors.solve(setup.gain * gradient)


def _speed_range(setup: _Setup, q: Array, dt: Scalar, qd: Array | None) -> tuple[Array, Array]:
    """An arm that is too fast, or past a limit, comes back as quickly as its acceleration allows."""
    limits, rest = setup.model.limits, np.zeros(len(q))
    ends, bounded = narrowed_range(limits.soft_lower, limits.soft_upper, rest)
    braking = rest + math.inf if qd is None else setup.acceleration
    speeds = allowed_speeds(ends, bounded, minimum(setup.velocity, _LONGEST_STEP / dt), q, braking, 1.0 / dt)
    if qd is None:
        return speeds
    lower, upper = clip(np.array(speeds), qd - braking * dt, qd + braking * dt)
    return lower, upper


def _clear_velocity(
    setup: _Setup,
    cover: Cover,
    q: Array,
    qd: Array | None,
    dt: Scalar,
    inverse: Array,
    wanted: Array,
    speeds: Array,
) -> Array:
    """The QP sees gaps to first order, so a step is halved while its end is deep in the buffer."""
    rest, top = np.zeros(len(q)), minimum(setup.velocity, _LONGEST_STEP / dt)
    # Half of the acceleration is left for the curves of the spheres' paths.
    now, braking = (rest, rest + math.inf) if qd is None else (qd, 0.5 * setup.acceleration)
    stopping = Stopping(braking, dt, _CLOSING / dt, top, dt)
    own_rows = np.column_stack([np.eye(len(q)), *((speeds - now) * (1.0 / dt))])
    found, _ = nearest_safe(
        setup.model, cover, q, now, stopping, inverse, (wanted - now) * (1.0 / dt), own_rows
    )
    slowest = now * (1.0 - dt / stopping.lookahead(now))  # straight braking, at the whole acceleration
    velocity = where(equal(found.status, SOLVED), now + found.x * dt, slowest)

    def trial(last: tuple[Array, Scalar], i: Scalar) -> tuple[tuple[Array, Scalar], None, Scalar]:
        """If the whole step fails, the next round measures the start: it may be that deep already."""
        velocity, allowed = last
        is_start = equal(i, 1.0)
        used = buffer_used(setup.model, cover, q + where(is_start, 0.0, velocity * dt))
        allowed = where(is_start, maximum(used, allowed), allowed)
        passes = logical_and(logical_not(is_start), less_equal(used, allowed))
        halved = slowest + (velocity - slowest) * where(less(i, _HALVINGS + 2), 0.5, 0.0)
        return (where(logical_or(passes, less(i, 2.0)), velocity, halved), allowed), None, passes

    return scan(trial, (velocity, _USABLE_BUFFER), _HALVINGS + 3)[0][0]


def _explain(_: object, state: dict[str, Array], place: str) -> None:
    if not state["dt"] > 0:
        raise InputError(f"dt{place} must be above 0, not {state['dt']:g}.")
    if state["target"].shape[-1] == 4:
        require_rigid("target", state["target"], place)


def _as_tasks(given: list[Any]) -> tuple[FrameTask, ...]:
    if not given or not all(isinstance(x, FrameTask | str | None) for x in given):
        raise InputError("tasks must be an armwright.FrameTask or a frame's name, or a list of them.")
    return tuple(x if isinstance(x, FrameTask) else FrameTask(x) for x in given)


def _length(model: Model, task: FrameTask) -> float:
    frames = [task.frame] if task.relative_to is None else [task.frame, task.relative_to]
    bodies = {model.frame(frame).body: frame for frame in frames}
    if len(bodies) < len(frames):
        raise InputError(f"No joint moves {model.frame_name(task.frame)!r} against {task.relative_to!r}.")
    moved = [frame for body, frame in bodies.items() if model.chain(body)]
    return sum(Chain(model, frame).size for frame in moved or frames)


def _limit(name: str, given: ArrayLike | None, own: Array) -> Array:
    """Finite, as every input of compiled code must be."""
    limit = own if given is None else per_joint(name, given, len(own), finite=False)
    if not (limit > 0).all():
        raise InputError(f"{name} must be above 0 in every joint, not {limit.tolist()}.")
    return np.minimum(limit, 1e9)
