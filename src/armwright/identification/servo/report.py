"""The report of a fit of servos."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from armwright.findings import messages
from armwright.identification.report import doubt_lines, estimates_table, with_deviation
from armwright.report import page
from armwright.report.charts import Line, Panel, chart_grid
from armwright.report.page import Html, TextTable
from armwright.report.playback import Clip, Playback, Track
from armwright.report.protocol import Record, Report

if TYPE_CHECKING:
    from armwright.identification.servo.fit import ServoFit

_CHARTED = 30.0  # s
_SOURCES = (
    "Standard deviations come from a jackknife over 16 stretches of the log, and from the prior, which takes "
    "an arm's servos to be alike. 'data' means that the log leaves under 30% of the prior's deviation, and "
    "'prior' over 80%. The links' masses are the file's: if they are 10% too low, so is every torque here."
)


class ServoFitReport(Report["ServoFit"]):
    def __init__(self, fit: ServoFit) -> None:
        super().__init__(fit, f"Servos of {fit.nominal.name}")
        self.sources, self.ok = fit.sources, not fit.problems
        self.unit = "mm" if fit.nominal.model.prismatic.all() else "mrad"

    def verdict(self) -> str:
        fit, errors = self.result, self.result.errors
        data = "the validation log" if fit.validated else "left-out parts of the training log"
        file = "with the file's servos" if fit.nominal.model.drives.has("servo_kp") else "for the goal itself"
        return (
            f"{'' if self.ok else 'The log looks wrong. '}The position error on {data} is "
            f"{1e3 * errors.rms:.1f} {self.unit} RMS, against {1e3 * errors.rms_delayed:.1f} for a pure "
            f"delay of {1e3 * errors.pure_delay:.0f} ms and {1e3 * errors.rms_before:.1f} {file}."
            + " The model is no better than the delay."
            * (errors.rms >= errors.rms_delayed)
        )

    def stand_in_line(self) -> str:
        fit = self.result
        lacking = [x for x in fit.terms if fit.robot.model.drives.has(x) > fit.stand_in.model.drives.has(x)]
        return (
            f"A saved MuJoCo file lacks {', '.join(lacking)}. Its other terms are fitted again to make up "
            f"for that, which leaves {fit.stand_in_ratio:.2f} times the error."
        )

    def tables(self) -> list[TextTable]:
        fit, errors, joints = self.result, self.result.errors, self.result.nominal.joint_names
        columns = {
            "file" if fit.nominal.model.drives.has("servo_kp") else "goal itself": errors.before,
            "pure delay": errors.delayed,
            "fitted": errors.after,
            "fitted, mean absolute": errors.mean_absolute,
        }
        rows = [[name, *(f"{1e3 * x[j]:.1f}" for x in columns.values())] for j, name in enumerate(joints)]
        found = [TextTable("RMS position error, in mrad or mm", ["joint", *columns], rows)]
        named = {x.name: x for x in fit.base_parameters}
        servo = [x for x in fit.terms if x.startswith("servo_") and x != "servo_delay"]
        for title, terms in (
            ("Servos", servo),
            ("Gears", [x for x in fit.terms if not x.startswith("servo_")]),
        ):
            rows = [[name, *(with_deviation(named[f"{name}.{term}"]) for term in terms)] for name in joints]
            headers = ["joint", *(x.removeprefix("servo_") for x in terms)]
            found.append(TextTable(f"{title}, in SI units ± one standard deviation", headers, rows))
        return found

    def base_parameter_tables(self) -> list[TextTable]:
        return [estimates_table("All terms", self.result.base_parameters)]

    def headline(self) -> list[str]:
        return [self.verdict(), *doubt_lines(self.result)]

    def lines(self) -> list[str]:
        return list(self._summary())

    def parts(self) -> list[Html]:
        fit, (errors, *others) = self.result, [*self.tables(), *self.base_parameter_tables()]
        parts = [*map(page.warning, (*fit.problems, *fit.notes)), *map(page.paragraph, self._summary())]
        return [
            *parts,
            errors.section(),
            *self._charts(),
            *(x.section() for x in others),
            page.note(_SOURCES),
        ]

    def record(self) -> Record:
        fit, x = self.result, self.result.errors.signals
        signals = {
            "q": x.measured,
            "goal": x.goal,
            "q_file": x.before,
            "q_delay": x.delayed,
            "q_fit": x.after,
        }
        summaries = {f"errors/{name}": value for name, value in self._errors().items()}
        for name in ("name", "unit", "before", "value", "deviation", "source"):
            summaries[f"base_parameters/{name}"] = [getattr(y, name) for y in fit.base_parameters]
        return Record(fit.nominal.joint_names, x.t, signals, summaries)

    def data(self) -> dict[str, Any]:
        fit = self.result
        own = (
            "fitted",
            "terms",
            "delay",
            "gain",
            "base_parameters",
            "left_out",
            "problems",
            "notes",
            "findings",
        )
        return {
            "version": 1,
            "robot": fit.nominal.name,
            "joint_names": fit.nominal.joint_names,
            "errors": {"on": "validation" if fit.validated else "held-out", **self._errors()},
            "stand_in_ratio": fit.stand_in_ratio,
            **{name: getattr(fit, name) for name in own},
        }

    def _errors(self) -> dict[str, Any]:
        errors = self.result.errors
        return {x.name: getattr(errors, x.name) for x in dataclasses.fields(errors) if x.repr}

    def _summary(self) -> list[str]:
        fit = self.result
        delay = next(x for x in fit.base_parameters if x.name.endswith(".servo_delay"))
        lines = [f"A goal takes effect after {1e3 * delay.value:.1f} ± {1e3 * delay.deviation:.2g} ms."]
        if fit.gain is not None:
            lines.append(f"kp holds for the firmware's gain {', '.join(f'{x:g}' for x in fit.gain)}.")
        if "servo_stall_torque" not in fit.terms:
            lines.append(
                "The log never reaches the voltage limit, so the model has none. Log faster moves to find it."
            )
        if fit.stand_in is not fit.robot:
            lines.append(self.stand_in_line())
        return [*lines, *messages(fit.findings, "note")]

    def _charts(self) -> list[Html]:
        fit, x, rows = self.result, self.result.errors.signals, []
        t = x.t[shown := x.t <= _CHARTED]
        for j, (joint, unit, _, _) in enumerate(page.shown_joints(fit.nominal.model)):
            goal, measured, late, after = (y[shown, j] for y in (x.goal, x.measured, x.delayed, x.after))
            positions = [
                Line("goal", t, goal),
                Line("identified", t, after),
                Line("measured", t, measured, guide=True),
            ]
            errors = [Line("pure delay", t, measured - late), Line("identified", t, measured - after)]
            rows.append(
                [Panel(f"{joint}: position", unit, positions), Panel(f"{joint}: error", unit, errors)]
            )
        title = "Replayed open loop" + ("" if shown.all() else f", in the first {_CHARTED:g} s")
        clip = Clip({"": Track(t, x.measured[shown])})
        return [page.heading(title), Playback(fit.nominal).player(clip, chart_grid(rows))]
