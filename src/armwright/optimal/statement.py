"""A user's optimal control problem in the solver's terms, and the traced function that solves it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from armwright.collision.gaps import Cover
from armwright.errors import InputError
from armwright.mechanics.mass_solver import factorise_mass
from armwright.model.model import Model
from armwright.optimal.arm import Bounds, smooth_torque
from armwright.optimal.knots import Knots
from armwright.optimal.obstacles import Intrusion, intrusion
from armwright.optimal.riccati import Step
from armwright.optimal.solver import Outcome, Settings, Solver, Terms
from armwright.trace import (
    Argument,
    Scalar,
    clip,
    equal,
    is_present,
    less,
    local_table,
    row,
    scan,
    set_row,
    trace,
    when,
    where,
)
from armwright.trace.arrays import call_with_numpy
from armwright.trace.derivatives import jvp
from armwright.trace.graph import CONDITIONS, Expr
from armwright.trace.purity import SideEffectError, call_watched
from armwright.values import Array

LIMITS = ("effort", "position", "velocity")
SLACK = 1e-6  # by which a bound may be missed. Bounds are narrowed by as much, so that none is passed.


@dataclass(frozen=True, eq=False)  # what it reads may change, so it equals no other
class UserFunction:
    """It gets the parameters that it names, and the knot's number if it names `step`."""

    role: str
    function: Callable[..., Any] | None
    keywords: tuple[str, ...] = ()

    @staticmethod
    def of(role: str, function: Any, arguments: tuple[str, ...], known: list[str]) -> UserFunction:
        if function is None:
            return UserFunction(role, None)
        form = f"{role} must be a function of ({', '.join(arguments)}), and of any of the parameters"
        try:
            signature = inspect.signature(function)
            own = list(signature.parameters.values())[len(arguments) :]
            takes_all = any(x.kind is x.VAR_KEYWORD for x in own)
            keywords = tuple(name for name in known if takes_all or name in [x.name for x in own])
            signature.bind(*arguments, **dict.fromkeys(keywords))
        except (TypeError, ValueError) as error:
            raise InputError(f"{form}: {error}.") from None
        return UserFunction(role, function, keywords)

    def __call__(self, *arrays: Array, **known: Any) -> Array:
        if (function := self.function) is None:
            return np.zeros(0)

        def call(arrays: tuple[Array, ...], keywords: dict[str, Any]) -> Any:
            return call_watched(functools.wraps(function)(functools.partial(function, **keywords)), *arrays)

        try:
            result = call_with_numpy(call, arrays, {name: known[name] for name in self.keywords})
        except SideEffectError as error:
            raise InputError(f"{self.role} {error}. Make what changes a parameter.") from None
        return np.array(list(self._numbers(result)), dtype=object)

    def _numbers(self, result: Any) -> Iterator[Scalar]:
        if isinstance(result, list | tuple | np.ndarray):
            for part in result.ravel().tolist() if isinstance(result, np.ndarray) else result:
                yield from self._numbers(part)
        elif isinstance(result, bool | np.bool_) or (isinstance(result, Expr) and result.op in CONDITIONS):
            raise InputError(
                f"{self.role} returns a comparison, which has no slope to follow. For a <= b, return b - a."
            )
        elif isinstance(result, Expr | Real):
            yield result if isinstance(result, Expr) else float(result)
        else:
            found = "nothing" if result is None else f"a {type(result).__name__}"
            raise InputError(f"{self.role} returns {found}. It must return an array, or a list of arrays.")


@dataclass(frozen=True)
class Form:
    """All that decides what code there is."""

    knots: Knots
    running: UserFunction
    terminal: UserFunction
    constraints: UserFunction
    limits: tuple[str, ...]
    names: tuple[str, ...]  # of the parameters


@dataclass(frozen=True, eq=False)
class Statement:
    """A `Problem`. A bound that involves no torque holds in every state but the first, which is given."""

    model: Model
    form: Form
    dt: Scalar
    parameters: Mapping[str, Any]
    on_torque: Array  # for each of the user's constraints
    cover: Cover | None = None

    @property
    def effort(self) -> Array:
        """The bound on each torque. A passive joint has no motor, whichever limits were asked for."""
        effort = self.model.limits.effort
        return effort if "effort" in self.form.limits else np.where(effort > 0, np.inf, 0.0)

    def step(self, knot: Scalar) -> Step:
        return Step(self.dt, 1.0)

    def torque(self, knot: Scalar, z: Array) -> Array:
        return smooth_torque(self.model, *z.reshape(3, -1))

    def running(self, knot: Scalar, z: Array, tau: Array) -> Terms:
        q, qd, _ = z.reshape(3, -1)
        own = self.own(knot, q, qd, tau)
        on_state, given = self._on_state(q, qd, own), less(knot, 1.0)
        on_state = Bounds(
            on_state.values, where(given, -np.inf, on_state.lower), where(given, np.inf, on_state.upper)
        )
        on_torque = Bounds.joined([Bounds.symmetric(tau, self.effort), _at_least_zero(own[self.on_torque])])
        residuals = self.form.running(q, qd, tau, step=knot, **self.parameters)
        return Terms(residuals, Bounds.joined([on_torque.narrowed(SLACK), on_state]))

    def terminal(self, x: Array) -> Terms:
        (q, qd), last = x.reshape(2, -1), self.form.knots.count
        bounds = self._on_state(q, qd, self.own(last, q, qd, np.zeros(len(q))))
        return Terms(self.form.terminal(q, qd, step=last, **self.parameters), bounds)

    def intrusion(self, q: Array, *, slopes: bool) -> Intrusion | None:
        return None if self.cover is None else intrusion(self.model, self.cover, q, slopes=slopes)

    def own(self, knot: Scalar, q: Array, qd: Array, tau: Array) -> Array:
        return self.form.constraints(q, qd, tau, step=knot, **self.parameters)

    def _on_state(self, q: Array, qd: Array, own: Array) -> Bounds:
        limits, parts = self.model.limits, [_at_least_zero(own[~self.on_torque])]
        if "position" in self.form.limits:
            parts.append(Bounds.of(q, limits.soft_lower, limits.soft_upper, self.model.by_kind(1.0, 0.2)))
        if "velocity" in self.form.limits:
            parts.append(Bounds.symmetric(qd, limits.velocity))
        return Bounds.joined(parts).narrowed(SLACK)

    @staticmethod
    def of(model: Model, form: Form, dt: Scalar, parameters: tuple[Any, ...], x: Array) -> Statement:
        """`x` is any traced state."""
        draft = Statement(model, form, dt, dict(zip(form.names, parameters, strict=True)), np.zeros(0, bool))
        q, qd = x.reshape(2, -1)
        tau, change = np.sin(q + dt), np.sin(qd + dt)  # unlike all else, so that nothing cancels by chance
        return replace(
            draft, on_torque=is_present(jvp(lambda tau: draft.own(dt, q, qd, tau), [tau], [change]))
        )


def _at_least_zero(values: Array) -> Bounds:
    return Bounds(values, np.zeros(len(values)), np.full(len(values), np.inf))


def count_bounds(model: Model, form: Form, parameters: list[Argument]) -> int:
    """At a knot. It traces each of the user's functions, so their faults show here."""

    def bounded(x: Array, dt: Scalar, *values: Any) -> Array:
        problem = Statement.of(model, form, dt, values, x)
        problem.terminal(x)
        return np.zeros(len(problem.running(dt, np.append(x, x[: model.dof]), x[: model.dof]).bounds.values))

    return (
        trace(bounded, [Argument("x", (2 * model.dof,)), Argument("dt", ()), *parameters]).results[0].shape[0]
    )


def solve(
    context: tuple[Model, Cover | None], x0: Array, start: Array, options: Array, *parameters: Any, form: Form
) -> tuple[Any, ...]:
    """Gives rows of z; of the torques, then the multipliers; the policies; and a summary.

    `start` has a row for each knot and one for the end: qdd, then the multipliers.
    """
    (model, cover), (dt, iterations, tolerance, slack, penalty) = context, options
    problem, n, knots = (
        replace(Statement.of(model, form, dt, parameters, x0), cover=cover),
        model.dof,
        form.knots,
    )
    solver = Solver(problem, knots, x0, lambda knot, _: row(start, knot)[:n])
    ends = len(problem.terminal(x0).bounds.values)
    settings = Settings(iterations, tolerance, slack, penalty)
    done = solver.solve(settings, lambda knot: row(start, knot)[n:], row(start, knots.count)[n : n + ends])
    found = local_table(knots.count + 1, n + solver.bounds, cleared=False)

    def copy(_: None, knot: Scalar) -> tuple[None, None, bool]:
        multipliers = knots.read(solver.multipliers, knot)[: solver.bounds]
        set_row(found, knot, np.append(knots.read(solver.torques, knot), multipliers))
        return None, None, False

    scan(copy, None, knots.count)
    set_row(
        found,
        knots.count,
        np.concatenate([np.zeros(n), done.end_multipliers, np.zeros(solver.bounds - ends)]),
    )
    if not model.limits.effort.all():
        when(
            equal(done.outcome, float(Outcome.CONVERGED)),
            lambda _: _free_passive_joints(problem, solver, found),
            None,
        )
    summary = np.array([done.trial.cost, done.iterations, done.outcome, done.penalty, done.trial.worst])
    return solver.plan, found, solver.policies, summary


def _free_passive_joints(problem: Statement, solver: Solver, found: Any) -> None:
    """Takes away the `SLACK` of torque that they still have. The policies keep the motion on course."""
    model, n, effort = problem.model, solver.dof, problem.effort

    def step(x: Array, knot: Scalar) -> tuple[Array, None, bool]:
        planned, gain = row(solver.plan, knot), np.asarray(row(solver.policies, knot))[:, :-1]
        qdd = planned[2 * n :] + gain @ (x - planned[: 2 * n])
        wanted = problem.torque(knot, np.append(x, qdd))
        tau = where(effort > 0, clip(wanted, -effort, effort), 0.0)
        set_row(solver.plan, knot, z := np.append(x, qdd + factorise_mass(model, x[:n]).solve(tau - wanted)))
        set_row(found, knot, np.append(tau, row(found, knot)[n:]))
        return problem.step(knot).after(z), None, False

    count = solver.knots.count
    set_row(solver.plan, count, np.append(scan(step, row(solver.plan, 0)[: 2 * n], count)[0], np.zeros(n)))
