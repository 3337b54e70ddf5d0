"""A comparison as plain data, for JSON."""

from dataclasses import fields
from typing import Any

from armwright.report import findings
from armwright.studies import Comparison, Summary, Trials, Tuning


def comparison_data(comparison: Comparison) -> dict[str, Any]:
    laws = comparison.controllers
    return {
        "robot": comparison.plant.name,
        "joints": comparison.plant.joint_names,
        "units": ["m" if sliding else "rad" for sliding in comparison.plant.model.prismatic],
        "moving": comparison.moving,
        "dt": comparison.dt,
        "verdict": findings.verdict(comparison),
        "ranking": comparison.ranking,
        "conditions": findings.conditions(comparison),
        "cautions": findings.cautions(comparison),
        "gains": {name: law.gains for name, law in laws.items()},
        "tuning": {name: _tuning(tuning) for name, tuning in comparison.tunings.items()},
        "moves": {
            name: {
                "duration": move.duration,
                "start": move.start,
                "goal": move.end,
                "controllers": {law: _figures(comparison, name, law) for law in laws},
            }
            for name, move in comparison.moves.items()
        },
        "degradation": {name: comparison.degradation(name) for name in laws},
    }


def _figures(comparison: Comparison, move: str, controller: str) -> dict[str, Any]:
    run = comparison.runs[move][controller]
    return {field.name: getattr(run, field.name) for field in fields(Summary)} | {
        "lead": comparison.lead(move, controller),
        "trials": _trials(comparison.trials[move][controller]) if comparison.trials else None,
    }


def _trials(trials: Trials) -> dict[str, Any]:
    percentiles = (5, 50, 95, 100)
    return {
        "count": len(trials.failed),
        "failed_share": trials.failed_share,
        "diverged_share": trials.diverged.mean(),
        "tolerance": trials.tolerance,
        "percentiles": percentiles,
        **{name: trials.spread(percentiles, name) for name in ("rms_error", "peak_error", "peak_torque")},
    }


def _tuning(tuning: Tuning) -> dict[str, Any]:
    return {name: x for name, x in vars(tuning).items() if name != "law"} | {
        "within_budget": tuning.within_budget
    }
