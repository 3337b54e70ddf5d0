"""The report of a calibration."""

from __future__ import annotations

import collections
from typing import TYPE_CHECKING, Any

import numpy as np

from armwright.calibration.terms import FURTHER
from armwright.report import page
from armwright.report.charts import Axis, Line, Panel, chart_grid
from armwright.report.page import Html, TextTable
from armwright.report.protocol import Report
from armwright.spatial.poses import rpy_angles_of

if TYPE_CHECKING:
    from armwright.calibration.fit import Calibration, PoseErrors

_ABOUT_CHANGES = (
    "Shifts (x, y, z) and tilts (rx, ry, rz) are in the axes of the joint's origin. Sag and bend are turns "
    "under the joint's largest load. Changes that no measurement could tell apart are summed in one row. "
    "'data' means that the poses leave under 30% of the prior's deviation, and 'prior' over 80%."
)


class CalibrationReport(Report["Calibration"]):
    def __init__(self, fit: Calibration) -> None:
        super().__init__(fit, f"Calibration of {fit.nominal.name}")
        self.sources, self.ok = fit.sources, not fit.problems

    def verdict(self) -> str:
        fit, doubt = self.result, "" if self.ok else "This fit should not be used. "
        poses = "left-out poses" if fit.validation is None else "the validation poses"
        error = f"{doubt}The RMS error on {poses} is {1e3 * fit.errors.rms:.3g} mm"
        if fit.terms:
            return (
                f"{error}, against {1e3 * fit.errors_before.rms:.3g} mm with the file's geometry. "
                f"Fitted: {', '.join(fit.terms)}."
            )
        why = ", since fitting it predicts left-out poses no better" if len(fit.trials) > 1 else ""
        return f"{error}. The file's geometry is kept{why}."

    def tables(self) -> list[TextTable]:
        return [self._trials(), self._frames()]

    def headline(self) -> list[str]:
        return [self.verdict(), *(f"{x.severity}: {x.message}" for x in self.result.findings)]

    def changes(self) -> TextTable:
        """The long table."""
        rows = [
            [
                x.name,
                f"{1e3 * x.value:+.3f} ± {1e3 * x.deviation:.3f}",
                f"m{x.unit}",
                x.source,
                ", ".join(name for name, k in x.parts.items() if name != x.name and abs(k) > 0.01),
            ]
            for x in self.result.estimates.values()
        ]
        return TextTable("Changes to the file, ± one deviation", ["", "change", "unit", "from", "with"], rows)

    def parts(self) -> list[Html]:
        fit = self.result
        parts = [(page.note if x.severity == "note" else page.warning)(x.message) for x in fit.findings]
        parts += [*map(page.paragraph, self.lines()), page.heading("Error at each pose")]
        panels = [_panel("Fitted poses, each left out", fit.trials[()], fit.trials[fit.terms])]
        if fit.validation is not None:
            panels.append(_panel("Validation poses", fit.errors_before, fit.errors))
        parts += [chart_grid([[panel]], Axis("pose"), height=180) for panel in panels]
        parts += [table.section() for table in self.tables()]
        return [*parts, self.changes().section(page.note(_ABOUT_CHANGES))] if fit.estimates else parts

    def data(self) -> dict[str, Any]:
        fit = self.result
        names = "frame terms errors errors_before errors_uncorrected noise range_deviation outliers findings "
        names += "marker_names markers marker_deviations instrument anchors"
        return {
            "robot": fit.nominal.name,
            "ok": self.ok,
            "validated": fit.validation is not None,
            **{name: getattr(fit, name) for name in names.split()},
            "trials": [{"terms": terms, "rms": errors.rms} for terms, errors in fit.trials.items()],
            "estimates": list(fit.estimates.values()),
        }

    def lines(self) -> list[str]:
        fit, lines = self.result, []
        if counts := collections.Counter(x.source for x in fit.estimates.values() if x.term not in FURTHER):
            lines.append(
                f"Of {counts.total()} independent changes to the geometry, the poses determine "
                f"{counts['data']} well, {counts['both']} in part and {counts['prior']} not at all. Over the "
                "joints' whole range, that leaves a prediction uncertain by "
                f"{1e3 * fit.range_deviation:.2g} mm."
            )
        if further := [x for x in fit.terms if x in FURTHER]:
            lines.append(
                f"A URDF cannot hold {' or '.join(further)}. Unless goals are corrected, its error is "
                f"{1e3 * fit.errors_uncorrected.rms:.3g} mm."
            )
        return lines

    def _trials(self) -> TextTable:
        fit = self.result
        turns = fit.measurements.rotations is not None
        rows = [
            [
                ", ".join(terms) or "the file's geometry",
                *(1e3 * x for x in (errors.rms, errors.worst, errors.rotation) if x is not None),
                "chosen" if terms == fit.terms and len(fit.trials) > 1 else "",
            ]
            for terms, errors in sorted(fit.trials.items(), key=lambda item: len(item[0]))
        ]
        headers = ["terms", "RMS (mm)", "worst (mm)", *(["rotation (mrad)"] if turns else []), ""]
        return TextTable("Error of each pose when it is left out", headers, rows)

    def _frames(self) -> TextTable:
        fit, data = self.result, self.result.measurements

        def row(name: str, frame: str, pose: Any, deviation: float | None, turned: bool) -> list[str]:
            angles = [f"{x:.3f}" for x in np.degrees(rpy_angles_of(pose))] if turned else ["", "", ""]
            spread = "" if deviation is None else f"{1e3 * deviation:.2g}"
            return [name, frame, *(f"{1e3 * x:.3f}" for x in pose[:3, 3]), spread, *angles]

        rows = [
            row(name, fit.frame, pose, deviation.max(), data.rotations is not None)
            for name, pose, deviation in zip(
                fit.marker_names, fit.markers, fit.marker_deviations, strict=True
            )
        ]
        for i, (*place, zero) in enumerate(1e3 * fit.anchors, start=1):
            rows.append([f"anchor{i} (zero {zero:.3f})", "world", *(f"{x:.3f}" for x in place), *[""] * 4])
        if data.distances is None:
            name = "spot" if data.touches else "target" if data.camera else "instrument"
            rows.append(row(name, "world", fit.instrument, None, not data.touches))
        shown = 6 if data.points is None else 9
        headers = ["", "in", "x", "y", "z", "±", "roll", "pitch", "yaw"]
        return TextTable("Frames, in mm and degrees", headers[:shown], [x[:shown] for x in rows])


def _panel(title: str, before: PoseErrors, after: PoseErrors) -> Panel:
    seen = np.flatnonzero(~np.isnan(after.by_pose))
    pairs = ("the file's geometry", before), ("calibrated", after)
    return Panel(title, "mm", [Line(name, seen + 1.0, 1e3 * x.by_pose[seen]) for name, x in pairs], log=True)
