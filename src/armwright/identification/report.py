"""The reports of a fit and of an excitation."""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from armwright.findings import messages
from armwright.report import page
from armwright.report.charts import Line, Panel, chart_grid
from armwright.report.page import Html, TextTable
from armwright.report.playback import Clip, Playback, Track
from armwright.report.protocol import Record, Report
from armwright.trajectory.report import CheckedMotionReport, even_times, motion_record

if TYPE_CHECKING:
    from armwright.identification.excitation import Excitation
    from armwright.identification.fit import Fit
    from armwright.identification.uncertainty import Estimate

_CHARTED = 60.0  # s
_NAMED = {  # in the verdict
    "poor-joint": " Fitted badly: {}.",
    "dead-current": " The torque mostly reads 0: {}.",
    "computed": " The torques look computed, not measured.",
}
_SOURCES = (
    "Standard deviations come from a jackknife over 16 parts of the joint space, which allows for correlated "
    "residuals. 'data' means that the log leaves under 30% of the prior's deviation, and 'prior' over 80%."
)


class ExcitationReport(CheckedMotionReport["Excitation"]):
    def __init__(self, found: Excitation) -> None:
        super().__init__(found, "Excitation of", found.robot, found.move, found.check, found.clearance)

    def verdict(self) -> str:
        found = self.result
        return (
            f"The motion takes {found.move.duration:g} s, within {found.share:.0%} of the limits. Its base "
            f"regressor's condition number is {found.condition_number:.4g}, against "
            f"{found.random_condition_number:.4g} for the median random motion. It {found.check.verdict}"
        )

    def lines(self) -> list[str]:
        return [*super().lines(), self._start()]

    def parts(self) -> list[Html]:
        return [page.paragraph(self._start()), *super().parts()]

    def record(self) -> Record:
        found, names = self.result, ("period", "mean", "sines", "cosines", "condition_number")
        series = {name: getattr(found, name) for name in names}
        return motion_record(found.move, even_times(found.move), found.robot, **series)

    def data(self) -> dict[str, Any]:
        own = {name: x for name, x in vars(self.result).items() if name not in ("robot", "move", "clearance")}
        return {"robot": self.robot.name, "start": self.move.start, **own, "check": self.check_data()}

    def _start(self) -> str:
        return f"It starts and ends at rest at q = {','.join(f'{x:.4f}' for x in self.move.start)}."


class FitReport(Report["Fit"]):
    def __init__(self, fit: Fit) -> None:
        super().__init__(fit, f"Identification of {fit.nominal.name}")
        self.sources, self.ok = fit.sources, not fit.problems

    def verdict(self) -> str:
        errors, doubt = self.result.errors, "" if self.ok else "The log looks wrong. "
        if {x.code for x in self.result.findings if x.severity == "error"} == {"worse"}:
            doubt = "The fit is of no use. "
        named = (_NAMED[x.code].format(x.subject) for x in self.result.findings if x.code in _NAMED)
        data = "the validation log" if self.result.validated else "left-out parts of the training log"
        return (
            f"{doubt}The torque error on {data} is {errors.percent:.1f}%, against "
            f"{errors.percent_before:.1f}% with the file's values.{''.join(named)}"
        )

    def tables(self) -> list[TextTable]:
        fit, errors, drives = self.result, self.result.errors, self._fitted()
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
        found = [TextTable("RMS torque and error, in N m or N", ["joint", *columns, "at rest"], rows)]
        if terms := [term for term in fit.settings["drive_terms"] if term != "rotor_inertia"]:
            rows = [
                [name, *(with_deviation(drives.get(f"{name}.{term}")) for term in terms)]
                for _, name in joints
            ]
            found.append(TextTable("Friction, in SI units ± one standard deviation", ["joint", *terms], rows))
        if fit.springs:
            found.append(estimates_table("Joint springs", fit.springs))
        if fit.drift:
            found.append(estimates_table("Drift of friction", fit.drift))
        if "links" in fit.fitted and fit.method == "consistent":
            found.append(estimates_table("Link masses", fit.masses))
        return found

    def base_parameter_tables(self) -> list[TextTable]:
        """The long table, if any base parameter was fitted."""
        fitted = self._fitted()
        return [estimates_table("Base parameters", fitted.values(), formulas=True)] if fitted else []

    def headline(self) -> list[str]:
        return [self.verdict(), *doubt_lines(self.result)]

    def lines(self) -> list[str]:
        return list(_summary(self.result))

    def parts(self) -> list[Html]:
        fit, (errors, *others) = self.result, [*self.tables(), *self.base_parameter_tables()]
        parts = [*map(page.warning, (*fit.problems, *fit.notes)), *map(page.paragraph, _summary(fit))]
        return [*parts, errors.section(), *_charts(fit), *(x.section() for x in others), page.note(_SOURCES)]

    def record(self) -> Record:
        fit, signals = self.result, self.result.errors.signals
        torques = {"tau": signals.measured, "tau_file": signals.before, "tau_fit": signals.after}
        summaries = {f"errors/{name}": x for name, x in self._errors().items()}
        for name in ("name", "unit", "before", "value", "deviation", "source"):
            summaries[f"base_parameters/{name}"] = [getattr(x, name) for x in fit.base_parameters]
        return Record(fit.nominal.joint_names, signals.t, {"q": signals.q, **torques}, summaries)

    def data(self) -> dict[str, Any]:
        fit, load = self.result, self.result.payload
        return {
            "version": 1,
            "robot": fit.nominal.name,
            "joint_names": fit.nominal.joint_names,
            "method": fit.method,
            "fitted": fit.fitted,
            "settings": fit.settings,
            "errors": {"on": "validation" if fit.validated else "held-out", **self._errors()},
            "base_parameters": fit.base_parameters,
            "masses": fit.masses,
            "springs": fit.springs,
            "drift": fit.drift,
            "payload": load and {"mass": fit.payload_mass, "com": load.com, "inertia": load.central_tensor},
            "left_out": fit.left_out,
            "problems": fit.problems,
            "notes": fit.notes,
            "findings": fit.findings,
        }

    def _errors(self) -> dict[str, Any]:
        errors = self.result.errors
        return {x.name: getattr(errors, x.name) for x in dataclasses.fields(errors) if x.repr}

    def _fitted(self) -> dict[str, Estimate]:
        return {x.name: x for x in self.result.base_parameters if x.source != "fixed"}


def doubt_lines(fit: Fit) -> list[str]:
    return [*(f"error: {x}" for x in fit.problems), *(f"warning: {x}" for x in fit.notes)]


def _summary(fit: Fit) -> list[str]:
    errors, settings = fit.errors, fit.settings
    counts = collections.Counter(estimate.source for estimate in fit.base_parameters)
    friction = "Dahl friction" if settings["presliding"].any() else "friction by the sign of the velocity"
    velocities = ", measured velocities" if settings["measured_velocity"] else ""
    lines = [
        f"Errors are below 10 Hz. In motion alone: {errors.percent_moving:.1f}%. With no filter: "
        f"{errors.percent_raw:.1f}%.",
        f"Chosen from the log: a {fit.cutoff:.3g} Hz position filter, {friction}, a torque delay of "
        f"{1000 * fit.delay:.1f} ms{velocities}.",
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
    return [*lines, *messages(fit.findings, "note")]


def _charts(fit: Fit) -> list[Html]:
    signals, rows = fit.errors.signals, []
    shown = signals.t <= _CHARTED
    t = signals.t[shown]
    for j, (joint, _, unit, _) in enumerate(page.shown_joints(fit.nominal.model)):
        measured, before, after = (x[shown, j] for x in (signals.measured, signals.before, signals.after))
        torques = [Line("file", t, before), Line("identified", t, after)]
        torques.append(Line("measured", t, measured, guide=True))
        errors = [Line("file", t, measured - before), Line("identified", t, measured - after)]
        rows.append([Panel(f"{joint}: torque", unit, torques), Panel(f"{joint}: error", unit, errors)])
    title = "Torques below 10 Hz" + ("" if shown.all() else f", in the first {_CHARTED:g} s")
    clip = Clip({"": Track(t, signals.q[shown])})
    return [page.heading(title), Playback(fit.nominal).player(clip, chart_grid(rows))]


def estimates_table(title: str, estimates: Iterable[Estimate], *, formulas: bool = False) -> TextTable:
    rows: list[list[Any]] = []
    for x in estimates:
        rows.append([x.name, x.unit, _shown(x.before), _shown(x.value), _shown(x.deviation, 2), x.source])
        if formulas:
            others = x.formula.removeprefix(x.name).strip()
            rows[-1].append(others if len(others) < 44 else others[:44].rpartition(" ")[0] + " …")
    headers = ["name", "unit", "file", "fitted", "deviation", "from"]
    return TextTable(title, [*headers, "takes in"] if formulas else headers, rows)


def _shown(value: float, digits: int = 4) -> str:
    return "-" if math.isnan(value) else f"{float(f'{round(value, 9) + 0.0:.{digits}g}'):g}"


def with_deviation(estimate: Estimate | None) -> str:
    """Both to the second digit of the deviation."""
    if estimate is None or not 0 < estimate.deviation < math.inf:
        return _shown(estimate.value) if estimate else "-"
    places = 1 - math.floor(math.log10(max(estimate.deviation, 1e-4 * abs(estimate.value), 1e-8)))
    return " ± ".join(
        f"{round(x, places) + 0.0:.{max(places, 0)}f}" for x in (estimate.value, estimate.deviation)
    )
