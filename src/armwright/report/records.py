"""Each result's numbers by name, for CSV and .npz files."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from armwright.errors import InputError
from armwright.identification import Excitation, Fit
from armwright.robot.robot import Robot
from armwright.simulation import Run
from armwright.studies import Comparison, Summary
from armwright.trajectory import Plan, Trajectory
from armwright.trajectory.resampling import RATE
from armwright.values import Array

_MOST_ROWS = 10_000_000  # sampled from a trajectory


@dataclass(frozen=True, eq=False)
class Record:
    joint_names: tuple[str, ...]  # empty if the joints have only numbers
    t: Array
    signals: Mapping[str, Array]  # (batch..., time, joint); one may end before `t` does
    summaries: Mapping[str, Any] = field(default_factory=dict)


@functools.singledispatch
def record_of(result: object) -> Record:
    raise InputError(f"A {type(result).__name__} has no signals to save.")


@record_of.register
def _run(run: Run) -> Record:
    signals = {name: getattr(run, name) for name in ("q", "qd", "tau", "q_ref")}
    if run.q_motor is not run.q:
        signals["q_motor"] = run.q_motor
    summaries = {x.name: getattr(run, x.name) for x in fields(Summary)}
    shown = {f"signals/{name}": values for name, values in run.signals.items()}
    return Record(run.joint_names, run.t, signals, summaries | shown)


@record_of.register
def _comparison(comparison: Comparison) -> Record:
    """All runs have one time step, and so share the longest one's times."""
    signals: dict[str, Array] = {}
    summaries: dict[str, Any] = {"ranking": comparison.ranking}
    t = np.zeros(0)
    for move, runs in comparison.runs.items():
        for controller, run in runs.items():
            own, t = _run(run), max(t, run.t, key=len)
            signals |= {f"{move}/{controller}/{name}": x for name, x in own.signals.items()}
            summaries |= {f"{move}/{controller}/{name}": x for name, x in own.summaries.items()}
    for move, by_controller in comparison.trials.items():
        for controller, trials in by_controller.items():
            for name in ("failed", *(x.name for x in fields(Summary))):
                summaries[f"{move}/{controller}/trials/{name}"] = getattr(trials, name)
    return Record(comparison.plant.joint_names, t, signals, summaries)


@record_of.register
def _trajectory(move: Trajectory) -> Record:
    return _motion(move, _even_times(move))


@record_of.register
def _plan(plan: Plan) -> Record:
    return _motion(plan.move, np.unique(plan.move.breaks), plan.robot, ok=plan.check.ok)


@record_of.register
def _excitation(found: Excitation) -> Record:
    names = ("period", "mean", "sines", "cosines", "condition_number")
    return _motion(found.move, _even_times(found.move), found.robot, **{x: getattr(found, x) for x in names})


@record_of.register
def _fit(fit: Fit) -> Record:
    errors, signals = fit.errors, fit.errors.signals
    columns = {"q": signals.q, "tau": signals.measured, "tau_file": signals.before, "tau_fit": signals.after}
    summaries = {f"errors/{x.name}": getattr(errors, x.name) for x in fields(errors) if x.repr}
    for name in ("name", "unit", "before", "value", "deviation", "source"):
        summaries[f"base_parameters/{name}"] = [getattr(x, name) for x in fit.base_parameters]
    return Record(fit.nominal.joint_names, signals.t, columns, summaries)


def _even_times(move: Trajectory) -> Array:
    """From its start to its end, at `RATE` or just above."""
    duration = float(np.max(move.duration))
    if duration * RATE > _MOST_ROWS:
        raise InputError(f"At {RATE:g} Hz, {duration:g} s is over the limit of {_MOST_ROWS:,} rows.")
    return np.linspace(0.0, duration, int(np.ceil(round(duration * RATE, 6))) + 1)


def _motion(move: Trajectory, t: Array, robot: Robot | None = None, **summaries: Any) -> Record:
    state = move(t)
    signals = {"q": state.q, "qd": state.qd, "qdd": state.qdd}
    if robot:
        signals["tau"] = robot.inverse_dynamics(state.q, state.qd, state.qdd)
    return Record(robot.joint_names if robot else (), t, signals, summaries)
