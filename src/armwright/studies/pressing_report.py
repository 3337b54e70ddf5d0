"""A contact comparison's verdict, table and page."""

from typing import Any

import numpy as np

from armwright.report import page
from armwright.report.charts import Line, Panel, chart_grid
from armwright.report.drawing import Arm
from armwright.report.page import Html, TextTable
from armwright.report.playback import Clip, Playback
from armwright.report.protocol import Report
from armwright.scene.obstacles import Box
from armwright.simulation.report import clip_of
from armwright.spatial.poses import poses_from
from armwright.studies.doubts import lacks_rotors
from armwright.studies.pressing import SETTLING, TOLERANCE, ContactComparison, path_errors, takes_wrench

_SLAB, _MARGIN = 0.02, 0.15  # m: the thickness of the surface as drawn, and its width beyond the stroke


class ContactReport(Report[ContactComparison]):
    def __init__(self, result: ContactComparison) -> None:
        super().__init__(result, f"Pressing and wiping with {result.press.robot.name}")
        self.robot, self.ok = result.press.robot, result.holds(result.ranking[0])

    def verdict(self) -> str:
        press, best = self.result.press, self.result.ranking[0]
        error, force = self.result.scores[best].force_error, f"{press.force:g} N"
        task = f"from {SETTLING:g} s on, with the surface {1e3 * press.offset:g} mm off"
        if self.ok:
            return f"Best: {best}. It holds {force} within {error:.2f} N {task}."
        nearest = f"The nearest is {best}, within {error:.3g} N." if np.isfinite(error) else "All diverged."
        return f"No controller holds {force} within {TOLERANCE:.0%} {task}. {nearest}"

    def tables(self) -> list[TextTable]:
        def cells(label: str) -> list[str]:
            error, peak, settling, path = self.result.scores[label]
            if not np.isfinite(error):
                return ["diverged", "", "", ""]
            settled = f"{settling:.2f} s" if np.isfinite(settling) else "never"
            return [f"{error:.2f} N", f"{peak:.1f} N", settled, f"{1e3 * path:.1f} mm"]

        headers = ["controller", "force error", "peak force", f"within {TOLERANCE:.0%} after", "path error"]
        rows = [[label, *cells(label)] for label in self.result.ranking]
        return [TextTable("The worse of a surface that is too far and one that is too near", headers, rows)]

    def lines(self) -> list[str]:
        press, laws = self.result.press, self.result.controllers
        lines = [
            f"The tool presses along -{press.direction} and wipes {1e3 * press.stroke:.0f} mm, on "
            f"{press.surface.stiffness / 1e3:g} kN/m with a friction of {press.surface.friction:g}. "
            "The near surface starts out pressed."
        ]
        if blind := [label for label, law in laws.items() if not takes_wrench(law)]:
            lines.append(f"Taught a depth that gives the force on the right surface: {', '.join(blind)}.")
        if not np.any(self.result.setup.wrench_noise):
            lines.append("The force sensor has no noise.")
        if lacks_rotors(press.robot):
            lines.append("The model has no rotor inertia, so its tool yields far more than a geared arm's.")
        return [*lines, *self.result.conditions]

    def parts(self) -> list[Html]:
        press, runs = self.result.press, self.result.runs
        normal, forces, paths = np.asarray(press.surface.normal), [], []
        for k, side in enumerate(("too far", "too near")):
            own = {label: pair[k] for label, pair in runs.items()}
            lines = [Line(x, run.t, np.nan_to_num(run.contact[:, 0] @ normal)) for x, run in own.items()]
            wanted = Line("wanted", lines[0].t[[0, -1]], np.full(2, press.force), guide=True)
            forces.append(Panel(f"force, surface {side}", "N", [*lines, wanted]))
            errors = [Line(x, run.t, 1e3 * path_errors(press, run)) for x, run in own.items()]
            paths.append(Panel(f"path error, surface {side}", "mm", errors))
        centre = press.surface.point + press.stroke / 2 * press.along - (press.offset + _SLAB / 2) * normal
        slab = Box(
            np.where(normal, _SLAB, press.stroke + _MARGIN), poses_from(centre, np.zeros(3)), name="surface"
        )
        player = Playback(press.robot).player(
            self.clips(press.robot)["far"], chart_grid([forces, paths], height=220), obstacles=[slab]
        )
        return [self.tables()[0].section(), *map(page.paragraph, self.lines()), player]

    def clips(self, robot: Arm) -> dict[str, Clip]:
        """Of the best controller."""
        best = self.result.ranking[0]
        return {
            name: clip_of({best: run})
            for name, run in zip(("far", "near"), self.result.runs[best], strict=True)
        }

    def data(self) -> dict[str, Any]:
        result, press = self.result, self.result.press
        task = {"force": press.force, "offset": press.offset, "start": press.start, "stroke": press.stroke}
        return {
            "verdict": self.verdict(),
            "ranking": result.ranking,
            "task": task | {"surface": press.surface, "along": press.along},
            "scores": {label: score._asdict() for label, score in result.scores.items()},
            "gains": {label: law.gains for label, law in result.controllers.items()},
        }
