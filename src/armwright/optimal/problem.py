"""`OptimalControl`: the torques that make a sum of squares least, over a horizon and within bounds."""

from __future__ import annotations

import copy
import math
import reprlib
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.backends.batch import get_threads
from armwright.backends.llvm.jit import current_target
from armwright.collision.clearance import Clearance
from armwright.collision.cover import cover_findings, cover_of
from armwright.errors import InputError, unknown_name
from armwright.findings import warn_of
from armwright.mechanics.mass_solver import require_masses
from armwright.optimal.knots import Knots
from armwright.optimal.motion import Attempt, OptimalMotion, motion_of, start_from
from armwright.optimal.search import Search
from armwright.optimal.statement import LIMITS, Form, UserFunction, count_bounds, solve
from armwright.robot.robot import Robot, require_robot
from armwright.scene.scene import Scene
from armwright.trace import Argument
from armwright.values import Array, as_finite, as_positive, as_whole, batch_axes, common_batch

_MOST_JOINTS = 16  # the code grows with the cube of their number
_MOST_STEPS = 10_000
_RESERVED = ("q0", "qd0", "guess", "starts", "iterations", "tolerance", "step")


class OptimalControl:
    """Minimises Σ dt/2 |running(q, qd, tau)|² + ½ |terminal(q, qd)|² over the torques of `steps` steps.

    A step is qd += dt qdd, then q += dt qd. The functions are written in NumPy, and return an array or a list
    of arrays. They are compiled at the first solve, with the solver.

    limits       which of the robot's to keep to: "effort", "position", "velocity", several of these, or "all"
    constraints  a function like `running`, whose values must be 0 or more
    clearance    keeps the arm clear of itself, the floor and a scene
    parameters   goals and weights by name, which a function gets by naming them, and `solve` can change
    """

    def __init__(
        self,
        robot: Robot,
        steps: int,
        dt: float,
        running: Callable[..., Any] | None = None,
        terminal: Callable[..., Any] | None = None,
        *,
        limits: str | Iterable[str] | None = None,
        constraints: Callable[..., Any] | None = None,
        clearance: Clearance | None = None,
        parameters: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        require_robot("OptimalControl", robot)
        require_masses(robot.model)
        if not 0 < robot.dof <= _MOST_JOINTS:
            raise InputError(
                f"OptimalControl takes 1 to {_MOST_JOINTS} free joints, not {robot.dof}. See with_locked."
            )
        if running is None and terminal is None:
            raise InputError("There is no cost. Give running, terminal or both.")
        self.robot, self.dt = robot, as_positive("dt", dt)
        self.steps = as_whole("steps", steps, 1, _MOST_STEPS)
        self.parameters = _checked_parameters(parameters or {})
        known, state = [*self.parameters, "step"], ("q", "qd")
        self._form = Form(
            Knots(self.steps, current_target().vector_width),
            UserFunction.of("running", running, (*state, "tau"), known),
            UserFunction.of("terminal", terminal, state, known),
            UserFunction.of("constraints", constraints, (*state, "tau"), known),
            _checked_limits(limits),
            tuple(self.parameters),
        )
        named = {
            *self._form.running.keywords,
            *self._form.terminal.keywords,
            *self._form.constraints.keywords,
        }
        if unused := [name for name in self.parameters if name not in named]:
            raise InputError(
                f"No function has an argument named {unused[0]!r}, so that parameter does nothing."
            )
        own = [Argument(name, x.shape) for name, x in self.parameters.items()]
        self._shape = self.steps + 1, robot.dof + count_bounds(robot.model, self._form, own)  # of a start
        fixed = {"the start": (2 * robot.dof,), "the guess": self._shape, "the options": (5,)}
        self._arguments = [*map(Argument, fixed, fixed.values()), *own]
        self._keep_to(clearance)
        warn_of(() if clearance is None else cover_findings(clearance))

    def with_scene(self, scene: Scene | None) -> Self:
        """The same problem among other obstacles. It compiles nothing again."""
        if self.clearance is None:
            raise InputError(
                "This problem has no clearance. Make it with clearance=Clearance(robot, scene=scene)."
            )
        other = copy.copy(self)
        other._keep_to(self.clearance.with_scene(scene))  # noqa: SLF001
        return other

    def _keep_to(self, clearance: Clearance | None) -> None:
        context = self.robot.model, None if clearance is None else cover_of(self.robot, clearance)
        self.clearance = clearance
        self._kernel = Compiled(solve, context, self._arguments, explain=_explain, form=self._form)

    def solve(
        self,
        q0: ArrayLike,
        qd0: ArrayLike | None = None,
        *,
        guess: OptimalMotion | ArrayLike | None = None,
        starts: int | None = None,
        iterations: int = 1000,
        tolerance: float = 1e-9,
        **parameters: ArrayLike,
    ) -> OptimalMotion:
        """The best motion found from that state, by default at rest. The state and parameters may be batches.

        guess       an earlier result, or positions (steps + 1, dof); by default the arm stays, or stops
        starts      how many guesses to try. By default one; but with no `guess`, 16 or more if the first does
                    not converge or turns a joint by over 90°, as there may then be a better local minimum.
        iterations  the most, from each start
        tolerance   it has converged once a step promises less than this share of the cost
        """
        if unknown := parameters.keys() - self.parameters.keys():
            raise unknown_name("parameter", min(unknown), self.parameters)
        n, starts = self.robot.dof, None if starts is None else as_whole("starts", starts, 1, 10_000)
        options = as_whole("iterations", iterations, 1, 1_000_000), as_positive("tolerance", tolerance)
        arrays = {"q0": as_finite("q0", q0), "qd0": np.zeros(n) if qd0 is None else as_finite("qd0", qd0)}
        arrays |= self.parameters | {name: as_finite(name, x) for name, x in parameters.items()}
        shapes = {"q0": (n,), "qd0": (n,)} | {name: x.shape for name, x in self.parameters.items()}
        if isinstance(guess, OptimalMotion):
            arrays["guess"], shapes["guess"] = start_from(guess, self._shape), self._shape
        elif guess is not None:
            arrays["guess"], shapes["guess"] = as_finite("guess", guess), (self.steps + 1, n)
        batch = common_batch({name: batch_axes(name, x, shapes[name]) for name, x in arrays.items()})

        def one(given: dict[str, Array]) -> Attempt:
            if self.clearance is not None and (pair := self.clearance.obstruction(given["q0"])):
                raise InputError(f"q0 is not free: {pair}.")
            values = [given[name] for name in self.parameters]
            search = Search(
                self._kernel,
                self.robot.model,
                self._shape,
                self.dt,
                given["q0"],
                given["qd0"],
                values,
                self.clearance,
            )
            start = given.get("guess")
            if start is not None and not isinstance(guess, OptimalMotion):
                start = search.through(start)
            return search.best(start, starts, *options)

        if not batch:
            return motion_of(self.robot, self.dt, self._form.limits, one(arrays))
        if not math.prod(batch):
            raise InputError("The batch is empty.")
        whole = {name: np.broadcast_to(x, batch + shapes[name]) for name, x in arrays.items()}
        self._kernel.compile()
        with ThreadPoolExecutor(get_threads()) as pool:
            each = list(pool.map(one, ({name: x[i] for name, x in whole.items()} for i in np.ndindex(batch))))
        stacked = Attempt(*(np.reshape(x, batch + x[0].shape) for x in zip(*each, strict=True)))
        return motion_of(self.robot, self.dt, self._form.limits, stacked)

    def __repr__(self) -> str:
        return f"<OptimalControl of {self.robot.name!r}: {self.steps} steps of {self.dt:g} s>"


def _checked_limits(limits: Any) -> tuple[str, ...]:
    if limits is not None and not isinstance(limits, Iterable):
        raise InputError(f"limits must name some of {', '.join(LIMITS)}, not {reprlib.repr(limits)}.")
    names = (
        limits.replace(",", " ").split() if isinstance(limits, str) else [] if limits is None else [*limits]
    )
    for name in names:
        if not isinstance(name, str) or name not in (*LIMITS, "all"):
            raise unknown_name("limit", name, (*LIMITS, "all"))
    return tuple(name for name in LIMITS if name in names or "all" in names)


def _checked_parameters(parameters: Any) -> dict[str, Array]:
    if not isinstance(parameters, Mapping):
        raise InputError('parameters must map names to their values, as in {"goal": pose}.')
    for name in parameters:
        if not isinstance(name, str) or name in _RESERVED:
            raise InputError(f"A parameter cannot be named {name!r}.")
    return {name: as_finite(name, x) for name, x in parameters.items()}


def _explain(context: object, state: dict[str, Array], where: str) -> None:
    raise InputError(
        "A residual, a constraint or one of their derivatives is not finite along the guess. The usual "
        "cause is np.linalg.norm or np.sqrt of what is 0 there: return the vector itself, or give a guess."
    )
