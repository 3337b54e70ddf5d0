"""What a comparison found, and under which conditions, in sentences."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from armwright.findings import Finding
from armwright.simulation.run import Run
from armwright.studies.tuning import ASSUMED_NOISE, HEADROOM
from armwright.values import Array

if TYPE_CHECKING:
    from armwright.studies.comparison import Comparison

_ALIKE = 1.25  # errors within this factor do not decide between two controllers
_ALIKE_WHEN_TUNED = 1.5  # a search stops about this far short of the best gains
_UNMEASURABLE = 1e-6  # rad or m; below an encoder's step, a ratio of errors decides nothing
_MOST_JOINTS_NAMED = 8


def factor(value: float) -> str:
    return "∞" if np.isinf(value) else f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def percent(share: float) -> str:
    """Never rounded to none or to all."""
    return f"{100 * share:.2g}%" if share < 0.1 else f"{min(100 * share, 99 + (share >= 1)):.0f}%"


def span(ratios: Array) -> str:
    low, high = factor(ratios.min()), factor(ratios.max())
    return low if low == high else f"{low} to {high}"


def ranked_by(comparison: Comparison) -> str:
    return "median RMS error" if comparison.trials else "RMS error"


def verdict(comparison: Comparison) -> str:
    """One sentence: which controller is best, by how much, and on what that rests."""
    best, *others = comparison.ranking
    opening = f"On {comparison.plant.name}, with {'tuned' if comparison.tunings else 'untuned'} gains"
    if comparison.trials:
        trials = next(iter(comparison.trials.values()))[best]
        opening += f" and over {len(trials.failed):,} trials"
    elif all(_is_ideal(comparison, name) for name in comparison.controllers):
        opening += ", an exact model and ideal sensors"
    if is_lost(comparison, best):
        return f"{opening}, {'every controller' if others else best} diverged."
    if not others:
        return f"{opening}, {best} alone was run, so nothing is ranked{_reservations(comparison, best)}."
    return f"{opening}, {_against(comparison, best, others[0])}{_reservations(comparison, best)}."


def _against(comparison: Comparison, best: str, second: str) -> str:
    if is_lost(comparison, second):
        return f"only {best} did not diverge"
    ratios, typical = comparison.error_ratios(second, best), comparison.typical_ratio(second, best)
    figure = f"{span(ratios)} times its {ranked_by(comparison)}"
    if comparison.over_budget(second) and not comparison.over_budget(best):
        return f"only {best} could be tuned within the budget, and {second} has {figure}"
    if (fails := comparison.failed_share(second)) > comparison.failed_share(best):
        return f"{best} fails least: the next, {second}, fails in {percent(fails)} of them and has {figure}"
    if max(comparison.errors(name).max() for name in (best, second)) < _UNMEASURABLE:
        return f"{best} and {second} both keep their RMS errors under {_UNMEASURABLE:g} rad or m"
    if typical < (_ALIKE_WHEN_TUNED if comparison.tunings else _ALIKE):
        return f"{best} and {second} track about equally well (the second has {span(ratios)} times the error)"
    text = f"{best} tracks best{' on the whole' if ratios.min() < 1 else ''}: "
    baseline = comparison.baseline
    if baseline in (best, second) or is_lost(comparison, baseline):
        return f"{text}{second} has {figure}, by joint and move"
    behind = span(comparison.error_ratios(baseline, best))
    return f"{text}{second} has {figure}, and {baseline} {behind} times"


def _reservations(comparison: Comparison, name: str) -> str:
    runs, share = [runs[name] for runs in comparison.runs.values()], comparison.failed_share(name)
    faults = {
        f"fails in {percent(share)} of the trials": bool(comparison.trials and share),
        "is over the tuning budget": comparison.over_budget(name),
        "hits a torque limit": any(run.saturation.any() for run in runs),
        "hits a joint stop": any(_at_stop(comparison, run).any() for run in runs),
    }
    said = [fault for fault, found in faults.items() if found]
    clauses = [f"{name} {' and '.join(said)}"] if said else []
    for other in comparison.ranking[2:]:  # which the ranking put back for its failures or its spending
        if comparison.typical_ratio(name, other) > _ALIKE:
            why = "over the budget" if comparison.over_budget(other) else "with more failures"
            clauses.append(f"{other} has smaller errors, {why}")
            break
    return f"; but {', and '.join(clauses)}" if clauses else ""


def is_lost(comparison: Comparison, name: str) -> bool:
    return bool(np.isinf(comparison.errors(name)).any())


def _is_ideal(comparison: Comparison, name: str) -> bool:
    believed, plant = comparison.controllers[name].robot, comparison.plant
    exact = believed.model == plant.model and np.array_equal(believed.parameters, plant.parameters)
    hidden = plant.model.drives.has("stiffness", "backlash", "presliding", "bristle_stiffness")
    return exact and not (hidden or comparison.mujoco or _imperfections(comparison))


def _imperfections(comparison: Comparison) -> list[str]:
    setup, added = comparison.setup, not any(law.sends_goals for law in comparison.controllers.values())
    found = {
        f"a delay of {1000 * setup.delay:g} ms": setup.delay,
        "encoder steps": setup.quantised,
        "sensor noise": setup.noisy,
        "a position servo of its own" + ", to which each controller's torque is added" * added: setup.servo,
        "outside forces": setup.wrenches or setup.planes,
        "a part that no controller knows of": any(x.payloads is not None for x in comparison.moves.values()),
    }
    return [text for text, present in found.items() if present]


def notes(comparison: Comparison) -> list[Finding]:
    """What was simulated, and what did not go wrong."""
    period = 1000 * (comparison.setup.control_period or comparison.dt)
    has = " and ".join(_imperfections(comparison)) or "no delay or sensor noise"
    said = [f"The arm is controlled every {period:g} ms and has {has}."]
    if comparison.setup.holds_gravity:
        said.append("The arm compensates gravity itself, from the controllers' model.")
    said += _budget(comparison)
    if len(comparison.controllers) > 1 and not comparison.tunings:
        said.append("Untuned gains need not spend equal torque or noise. Tuning sets one budget.")
    if not np.isfinite(comparison.plant.limits.effort).any():
        said.append("The description gives no torque limits, so none were applied.")
    elif not any(run.saturation.any() for runs in comparison.runs.values() for run in runs.values()):
        said.append(f"No torque limit was hit{' outside the trials' if comparison.trials else ''}.")
    return [Finding("note", "conditions", comparison.plant.name, x) for x in (*comparison.conditions, *said)]


def _budget(comparison: Comparison) -> Iterator[str]:
    if tuning := next(iter(comparison.tunings.values()), None):
        yield (
            "Gains were tuned on another move, under one budget: in each joint, a peak torque of "
            f"{100 * tuning.budget.torque:g}% of the limit, torque noise of "
            f"{100 * tuning.budget.noise:g}% of it, and settling with twice the loop's lag."
        )
        if fixed := [name for name in comparison.controllers if name not in comparison.tunings]:
            yield f"There were no gains to tune in: {', '.join(fixed)}."
        if not np.isfinite(comparison.plant.limits.effort).all():
            yield f"Where a joint has no torque limit, {HEADROOM:g} times what that move needs stood in."
        if tuning.assumed_noise:
            position, velocity = ASSUMED_NOISE
            yield (
                f"As no sensor noise was given, tuning assumed {position:g} rad or m in position and "
                f"{velocity:g} a second in velocity."
            )


def cautions(comparison: Comparison) -> Iterator[Finding]:
    """Divergences, limits that were hit, and gains that are not what was asked for; by controller."""
    for (move, name), why in comparison.divergences.items():
        yield Finding("warning", "diverged", name, f"{name}, on the {move} move: {why}")
    for move, runs in comparison.runs.items():
        for name, run in runs.items():
            for code, what, shares in (
                ("torque-limit", "the torque limit", run.saturation),
                ("joint-stop", "a stop", _at_stop(comparison, run)),
            ):
                pairs = zip(run.joint_names, shares, strict=True)
                if hit := [f"{joint} ({percent(share)} of the time)" for joint, share in pairs if share]:
                    message = f"{name} hit {what} on the {move} move: {_some(hit)}."
                    yield Finding("warning", code, name, message)
    for name, law in comparison.controllers.items():
        if comparison.over_budget(name):
            message = f"No gains were found that keep {name} within the budget. It ran with the nearest."
            yield Finding("warning", "over-budget", name, message)
        if law.lowered and not comparison.tunings:
            joints = "every joint" if len(law.lowered) == law.robot.dof else _some(list(law.lowered))
            message = f"The default gains of {name} had to be lowered in {joints}, "
            message += "to be stable at this period and delay."
            yield Finding("warning", "gains-lowered", name, message)


def _at_stop(comparison: Comparison, run: Run) -> Array:
    """MuJoCo's stops are soft, so a joint that presses on one is past it."""
    if not (comparison.mujoco and len(run.t)):
        return run.at_stop
    limits = comparison.plant.limits
    return ((run.q < limits.lower) | (run.q > limits.upper)).mean(axis=0)


def _some(items: list[str]) -> str:
    more = len(items) - _MOST_JOINTS_NAMED
    return ", ".join(items[:_MOST_JOINTS_NAMED]) + (f" and {more} more" if more > 0 else "")
