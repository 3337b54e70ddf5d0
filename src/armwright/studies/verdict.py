"""What a comparison found, and under which conditions, in sentences."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from armwright.findings import Finding
from armwright.simulation.run import Run
from armwright.studies.doubts import Doubt, lacks_rotors, strays
from armwright.studies.soundness import ASSUMED_NOISE, HEADROOM
from armwright.studies.sweeps import error_tolerance
from armwright.values import Array

if TYPE_CHECKING:
    from armwright.studies.comparison import Comparison

_ALIKE = 1.25  # errors within this factor do not decide between two controllers
_ALIKE_WHEN_TUNED = 1.5  # a search stops about this far short of the best gains
_UNMEASURABLE = 1e-6  # rad or m; below an encoder's step, a ratio of errors decides nothing
_SPEED_SLACK = 1.005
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
    if all(is_lost(comparison, name) for name in comparison.ranking):
        return f"{opening}, {'every controller' if others else best} diverged."
    if comparison.flaw(best):
        return f"{opening}, no controller is sound, so none is recommended."
    if not others:
        return f"{opening}, {best} alone was run, so nothing is ranked{_reservations(comparison, best)}."
    return f"{opening}, {_against(comparison, best, others[0])}{_reservations(comparison, best)}."


def _against(comparison: Comparison, best: str, second: str) -> str:
    if all(is_lost(comparison, name) for name in comparison.ranking[1:]):
        return f"only {best} did not diverge"
    if comparison.flaw(second) or is_lost(comparison, second):
        return f"only {best} is sound"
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
    if baseline in (best, second) or comparison.flaw(baseline) or is_lost(comparison, baseline):
        return f"{text}{second} has {figure}, by joint and move"
    behind = span(comparison.error_ratios(baseline, best))
    return f"{text}{second} has {figure}, and {baseline} {behind} times"


def _reservations(comparison: Comparison, name: str) -> str:
    runs, share = [runs[name] for runs in comparison.runs.values()], comparison.failed_share(name)
    peaks = np.max([run.peak_error for run in runs], axis=0)
    bound, margins = error_tolerance(comparison.plant, None), comparison.margins(name)
    faults = {
        "has no stability margin": margins is not None and not margins.stable,
        strays(comparison.plant, peaks, bound): bool((peaks > bound).any()) and not comparison.trials,
        f"fails in {percent(share)} of the trials": bool(comparison.trials and share),
        "is over the tuning budget": comparison.over_budget(name),
        "hits a torque limit": any(run.saturation.any() for run in runs),
        "passes a speed limit": any(_too_fast(comparison, run).any() for run in runs),
        "hits a joint stop": any(_at_stop(comparison, run).any() for run in runs),
    }
    said = [fault for fault, found in faults.items() if found]
    clauses = [f"{name} {' and '.join(said)}"] if said else []
    clauses += _reversal(comparison, name)
    for other in comparison.ranking[2:]:  # which the ranking put back for its failures or its spending
        if not comparison.flaw(other) and comparison.typical_ratio(name, other) > _ALIKE:
            why = "over the budget" if comparison.over_budget(other) else "with more failures"
            clauses.append(f"{other} has smaller errors, {why}")
            break
    return f"; but {', and '.join(clauses)}" if clauses else ""


def _reversal(comparison: Comparison, best: str) -> list[str]:
    """The move on which a rival that is behind on the whole is clearly ahead."""
    for other in _rivals(comparison, best):
        leads = [_lead(*pair) for pair in zip(comparison.errors(other), comparison.errors(best), strict=True)]
        if max(leads) > _ALIKE and comparison.typical_ratio(best, other) <= _ALIKE:
            move = list(comparison.moves)[int(np.argmax(leads))]
            return [f"on the {move} move {other} is better, by {factor(max(leads))} times"]
    return []


def _rivals(comparison: Comparison, best: str) -> list[str]:
    """Those that stand behind it only by their errors."""

    def record(name: str) -> tuple[str, bool, float]:
        return comparison.flaw(name), comparison.over_budget(name), comparison.failed_share(name)

    return [name for name in comparison.ranking if name != best and record(name) == record(best)]


def _lead(errors: Array, others: Array) -> float:
    """How many times smaller `errors` typically are. What cannot be measured counts as alike."""
    own, theirs = (np.log(np.clip(x, _UNMEASURABLE, 1e9)).mean() for x in (errors, others))
    return float(np.exp(theirs - own))


def upset(comparison: Comparison, doubt: Doubt) -> str:
    """What that doubt does to the winner, or nothing if it stays the winner."""
    best, condition = comparison.ranking[0], doubt.condition
    failures = {name: x.outcomes[condition].failure for name, x in comparison.scrutiny.items() if x.outcomes}
    if failures[best]:
        spared = [name for name in comparison.ranking if failures.get(name) == ""]
        rest = f", and {spared[0]} holds" if spared else ", and no other holds" if len(failures) > 1 else ""
        return f"it {failures[best]}{rest}"
    errors = comparison.doubted_errors(best, condition)
    rivals = (name for name in _rivals(comparison, best) if not failures[name])
    lead, name = max(
        ((_lead(comparison.doubted_errors(x, condition), errors), x) for x in rivals), default=(0.0, "")
    )
    if lead > _ALIKE:
        return f"{name} is better, by {factor(lead)} times"
    was_ahead = name and _lead(comparison.errors(best), comparison.errors(name)) > _ALIKE
    return f"{name} does about as well" if was_ahead and lead > 1 / _ALIKE else ""


def standing(comparison: Comparison) -> list[str]:
    """Who cannot win, whether the winner stays the winner, and what would change that."""
    flaws = {name: comparison.flaw(name) for name in comparison.ranking}
    said = [f"Ruled out: {name} {flaw}." for name, flaw in flaws.items() if flaw]
    if comparison.winner is None:
        return said + _remedies(comparison)
    if not comparison.scrutiny:
        return [*said, "Stability, drift and what the study does not know were not checked."]
    upsets = [(doubt, upset(comparison, doubt)) for doubt in comparison.doubts]
    if borne := [doubt.condition for doubt, text in upsets if not text]:
        opening = f"The winner stays {comparison.winner}" if len(flaws) > 1 else "It holds"
        said.append(f"{opening} {'; '.join(borne)}.")
    return said + [f"But {x.condition}, {text}: {x.remedy}." for x, text in upsets if text]


def _remedies(comparison: Comparison) -> list[str]:
    """For a study in which no controller is sound."""
    steps = [] if comparison.tunings else ["tuning", "a lower bandwidth"]
    if lacks_rotors(comparison.plant):
        steps.append("the drives' rotor inertia, which the model lacks")
    if comparison.plant.model.drives.has("stiffness") and comparison.setup.encoder == "link":
        steps.append("feedback from the motors' side of the elastic drives")
    return [f"What may help: {'; '.join(steps)}."] if steps else []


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
    if lacks_rotors(comparison.plant) and not comparison.doubts:
        said.append("The arm has no rotor inertia, which on a geared arm can change the winner.")
    said += _budget(comparison)
    if comparison.scrutiny and not (comparison.setup.noisy or comparison.setup.quantised):
        position, velocity = ASSUMED_NOISE
        said.append(f"Torque noise is for assumed sensors: {position:g} rad or m, and {velocity:g} a second.")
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
            f"{100 * tuning.budget.noise:g}% of it, and stability with twice the loop's lag "
            "or 1.5 times its gain."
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
    drives = comparison.plant.model.drives
    if comparison.scrutiny and drives.has("stiffness") and not drives.has("spring_damping"):
        message = "The elastic drives have no spring_damping, so they ring, and may leave no margin."
        yield Finding("warning", "undamped", comparison.plant.name, message)
    for move, runs in comparison.runs.items():
        for name, run in runs.items():
            if (margins := comparison.margins(name)) and margins.loop.unstable:
                continue  # it hits every limit, and the verdict says why
            for code, what, shares in (
                ("torque-limit", "the torque limit", run.saturation),
                ("joint-stop", "a stop", _at_stop(comparison, run)),
            ):
                pairs = zip(run.joint_names, shares, strict=True)
                if hit := [f"{joint} ({percent(share)} of the time)" for joint, share in pairs if share]:
                    message = f"{name} hit {what} on the {move} move: {_some(hit)}."
                    yield Finding("warning", code, name, message)
            speeds = zip(run.joint_names, _too_fast(comparison, run), strict=True)
            if fast := [f"{joint} ({share:.0%} of it)" for joint, share in speeds if share]:
                message = f"{name} passed the speed limit on the {move} move: {_some(fast)}."
                yield Finding("warning", "speed-limit", name, message)
    for name, law in comparison.controllers.items():
        if comparison.over_budget(name):
            message = f"No gains were found that keep {name} within the budget. It ran with the nearest."
            yield Finding("warning", "over-budget", name, message)
        if law.lowered and not comparison.tunings:
            joints = "every joint" if len(law.lowered) == law.robot.dof else _some(list(law.lowered))
            message = f"The default gains of {name} had to be lowered in {joints}, "
            message += "to be stable at this period and delay."
            yield Finding("warning", "gains-lowered", name, message)


def _too_fast(comparison: Comparison, run: Run) -> Array:
    """Each joint's peak speed as a share of its limit, or 0 if it is within that. A plan may touch it."""
    peak, limit = np.abs(run.qd).max(axis=0, initial=0.0), comparison.plant.limits.velocity
    passed = (peak > _SPEED_SLACK * limit) & (limit > 0)
    return np.divide(peak, limit, out=np.zeros(len(peak)), where=passed)


def _at_stop(comparison: Comparison, run: Run) -> Array:
    """MuJoCo's stops are soft, so a joint that presses on one is past it."""
    if not (comparison.mujoco and len(run.t)):
        return run.at_stop
    limits = comparison.plant.limits
    return ((run.q < limits.lower) | (run.q > limits.upper)).mean(axis=0)


def _some(items: list[str]) -> str:
    more = len(items) - _MOST_JOINTS_NAMED
    return ", ".join(items[:_MOST_JOINTS_NAMED]) + (f" and {more} more" if more > 0 else "")
