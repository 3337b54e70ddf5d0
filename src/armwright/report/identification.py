"""A fit in words, tables and data, for the terminal and the page alike, and the page."""

import collections
import dataclasses
import math
from collections.abc import Iterable
from typing import Any

from armwright.identification import Estimate, Fit
from armwright.report import page
from armwright.report.charts import Line, Panel, chart_grid
from armwright.report.clips import Clip, Track
from armwright.report.plan import Table
from armwright.report.playback import Playback

_CHARTED = 60.0  # s
_SOURCES = (
    "Deviations are a jackknife's over 16 parts of the joint space, so they allow for correlated residuals. "
    "'data' means that the log leaves under 30% of the prior's doubt, and 'prior' over 80%."
)


def verdict(fit: Fit) -> str:
    errors = fit.errors
    data = "the validation log" if fit.validated else "left-out parts of the training log"
    doubt = "The log looks wrong. " if fit.problems else ""
    return (
        f"{doubt}The torque error on {data} is {errors.percent:.1f}%, against "
        f"{errors.percent_before:.1f}% with the file's values."
    )


def summary(fit: Fit) -> list[str]:
    errors, settings = fit.errors, fit.settings
    counts = collections.Counter(estimate.source for estimate in fit.base_parameters)
    friction = "Dahl friction" if settings["presliding"].any() else "friction by the sign of the velocity"
    lines = [
        f"Errors are below 10 Hz. In motion alone: {errors.percent_moving:.1f}%. With no filter: "
        f"{errors.percent_raw:.1f}%.",
        f"Chosen from the log: a {fit.cutoff:.3g} Hz position filter, {friction}, a torque delay of "
        f"{1000 * fit.delay:.1f} ms{', measured velocities' * settings['measured_velocity']}.",
    ]
    if "links" in fit.fitted:
        lines.append(
            f"Of {counts.total()} base parameters, the data determine {counts['data']} and partly "
            f"{counts['partly data']}; {counts['prior']} are the prior's."
        )
    if (load := fit.payload) and (mass := fit.payload_mass):
        centre = ", ".join(f"{round(x, 4) + 0.0:g}" for x in load.com)
        lines.append(
            f"The payload is {mass.value:.4g} ± {mass.interval[1] - mass.value:.2g} kg (95%), at "
            f"({centre}) m in {fit.nominal.tip}."
        )
    return lines


def tables(fit: Fit, base: bool = True) -> list[Table]:
    """`base` adds the long table of base parameters."""
    errors, drives = fit.errors, {x.name: x for x in fit.base_parameters if x.source != "fixed"}
    columns = {
        "torque": errors.torque,
        "before": errors.before,
        "after": errors.after,
        "moving": errors.moving,
        "resting": errors.resting,
        "noise floor": errors.noise_floor,
        "unfiltered": errors.raw,
    }
    joints = list(enumerate(fit.nominal.joint_names))
    rows = [
        [name, *(_shown(x[j]) for x in columns.values()), f"{errors.resting_share[j]:.0%}"]
        for j, name in joints
    ]
    found: list[Table] = [("RMS torque and error, in N m or N", ["joint", *columns, "at rest"], rows)]
    if terms := [term for term in fit.settings["drive_terms"] if term != "rotor_inertia"]:
        rows = [
            [name, *(_with_deviation(drives.get(f"{name}.{term}")) for term in terms)] for _, name in joints
        ]
        found.append(("Friction, ± one standard deviation", ["joint", *terms], rows))
    if fit.springs:
        found.append(_estimates("Joint springs", fit.springs))
    if "links" in fit.fitted and fit.method == "consistent":
        found.append(_estimates("Link masses", fit.masses))
    if base and drives:
        found.append(_estimates("Base parameters", drives.values(), formulas=True))
    return found


def as_data(fit: Fit) -> dict[str, Any]:
    errors = {x.name: getattr(fit.errors, x.name) for x in dataclasses.fields(fit.errors) if x.repr}
    load = fit.payload
    return {
        "version": 1,
        "robot": fit.nominal.name,
        "joint_names": fit.nominal.joint_names,
        "method": fit.method,
        "fitted": fit.fitted,
        "settings": fit.settings,
        "errors": {"on": "validation" if fit.validated else "held-out", **errors},
        "base_parameters": fit.base_parameters,
        "masses": fit.masses,
        "springs": fit.springs,
        "payload": load and {"mass": fit.payload_mass, "com": load.com, "inertia": load.central_tensor},
        "problems": fit.problems,
        "notes": fit.notes,
    }


def identification_page(fit: Fit, command: str | None = None) -> str:
    parts = [*map(page.warning, (*fit.problems, *fit.notes)), *map(page.paragraph, summary(fit))]
    for number, (title, headers, rows) in enumerate(tables(fit)):
        parts += [page.heading(title), page.table(headers, rows)]
        if number == 0:
            parts += _charts(fit)
    parts.append(page.note(_SOURCES))
    return page.page(f"Identification of {fit.nominal.name}", verdict(fit), parts, command, not fit.problems)


def _charts(fit: Fit) -> list[page.Html]:
    signals, rows = fit.errors.signals, []
    shown = signals.t <= _CHARTED
    t = signals.t[shown]
    for j, (joint, slides) in enumerate(
        zip(fit.nominal.joint_names, fit.nominal.model.prismatic, strict=True)
    ):
        measured, before, after = (x[shown, j] for x in (signals.measured, signals.before, signals.after))
        unit = "N" if slides else "N m"
        torques = [Line("file", t, before), Line("identified", t, after), Line("measured", t, measured, True)]
        errors = [Line("file", t, measured - before), Line("identified", t, measured - after)]
        rows.append([Panel(f"{joint}: torque", unit, torques), Panel(f"{joint}: error", unit, errors)])
    title = "Torques below 10 Hz" + ("" if shown.all() else f", in the first {_CHARTED:g} s")
    playback, clip = Playback(fit.nominal), Clip({"": Track(t, signals.q[shown])})
    return [page.heading(title), playback.assets, playback.player(clip, chart_grid(rows))]


def _estimates(title: str, estimates: Iterable[Estimate], formulas: bool = False) -> Table:
    rows: list[list[Any]] = []
    for x in estimates:
        others = x.formula.removeprefix(x.name).strip()
        rows.append([x.name, x.unit, _shown(x.before), _shown(x.value), f"{x.deviation:.2g}", x.source])
        rows[-1] += [others if len(others) < 44 else others[:44].rpartition(" ")[0] + " …"] * formulas
    return title, ["name", "unit", "file", "fitted", "deviation", "from", *["takes in"] * formulas], rows


def _shown(value: float) -> str:
    return "-" if math.isnan(value) else f"{round(value, 9) + 0.0:.4g}"


def _with_deviation(estimate: Estimate | None) -> str:
    return f"{round(estimate.value, 6) + 0.0:.3g} ± {estimate.deviation:.2g}" if estimate else "-"
