"""A run's page and record."""

from collections.abc import Iterator, Mapping

import numpy as np

from armwright.errors import InputError
from armwright.report import page
from armwright.report.charts import Line, Panel, chart_grid
from armwright.report.drawing import Arm
from armwright.report.page import Html
from armwright.report.playback import Clip, Playback, Track, require_playable
from armwright.report.protocol import Column, Record, Report
from armwright.simulation.run import Run
from armwright.values import Array

_SUMMARIES = ("rms_error", "peak_error", "rms_torque", "peak_torque", "saturation", "at_stop", "diverged")


class RunReport(Report[Run]):
    def __init__(self, run: Run) -> None:
        super().__init__(run, f"Run of {run.plant.name}")
        self.robot, self.ok, self.batch_shape = run.plant, not np.any(run.diverged), run.rms_error.shape[:-1]

    def verdict(self) -> str:
        self._refuse_batch("A verdict")
        if not self.ok:
            return "The run diverged."
        model, peaks = self.result.plant.model, self.result.peak_error
        joints, kinds = page.shown_joints(model), (~model.prismatic, model.prismatic)
        worst = [np.flatnonzero(kind)[peaks[kind].argmax()] for kind in kinds if kind.any()]
        errors = (f"{peaks[j]:.3g} {joints[j].length}, in {joints[j].name}" for j in worst)
        return f"The largest error is {', and '.join(errors)}."

    def parts(self) -> list[Html]:
        run, rows = self.result, []
        for j, (joint, length, effort, _) in enumerate(page.shown_joints(run.plant.model)):
            errors = (page.amount(x[j], length) for x in (run.rms_error, run.peak_error))
            torques = (page.amount(x[j], effort) for x in (run.rms_torque, run.peak_torque))
            rows.append([joint, *errors, *torques, f"{run.saturation[j]:.1%}"])
        headers = ["joint", "RMS error", "peak error", "RMS torque", "peak torque", "saturated"]
        parts = [page.table(headers, rows)]
        if len(run.t):
            clip = clip_of({"": run})
            parts.append(Playback(run.plant).player(clip, _charts(run, len(clip.tracks[""].t))))
        return parts

    def record(self) -> Record:
        run = self.result
        signals = {name: getattr(run, name) for name in ("q", "qd", "tau", "q_ref")}
        if run.q_motor is not run.q:
            signals["q_motor"] = run.q_motor
        shown = {f"signals/{name}": values for name, values in run.signals.items()}
        shown |= {"contact": run.contact} if run.contact.size else {}
        return Record(run.joint_names, run.t, signals, self.data() | shown)

    def _columns(self) -> Iterator[Column]:
        yield from super()._columns()
        for i, force in enumerate(self.result.contact.swapaxes(0, 1), start=1):
            yield from zip((f"contact{i}_{axis}" for axis in "xyz"), force.T, strict=True)

    def data(self) -> dict[str, Array]:
        return {name: getattr(self.result, name) for name in _SUMMARIES}

    def clips(self, robot: Arm) -> dict[str, Clip]:
        run = self.result
        require_playable(run.q, robot.model.dof)
        if run.joint_names != robot.model.joint_names:
            raise InputError(f"The run's joints are {', '.join(run.joint_names)}, which are not the robot's.")
        return {"motion": clip_of({"": run})}


def clip_of(runs: Mapping[str, Run]) -> Clip:
    """The runs share a reference, of which one that diverged holds only the start."""
    references = [Track(run.t, run.q_ref) for run in runs.values()]
    tracks = {name: Track(run.t, run.q) for name, run in runs.items()}
    return Clip(tracks, max(references, key=lambda track: len(track.t)))


def _charts(run: Run, steps: int) -> Html:
    t, limits, rows = run.t[:steps], run.plant.limits, []
    for j, (joint, length, effort, word) in enumerate(page.shown_joints(run.plant.model)):
        q, q_ref, tau = (np.nan_to_num(x[:steps, j]) for x in (run.q, run.q_ref, run.tau))
        positions = [Line("run", t, q), Line("reference", t, q_ref, guide=True)]
        limit = limits.effort[j]
        position = Panel(f"{joint}: position", length, positions, (limits.lower[j], limits.upper[j]))
        error = Panel(f"{joint}: error", length, [Line("run", t, q_ref - q)])
        torque = Panel(f"{joint}: {word}", effort, [Line("run", t, tau)], (-limit, limit))
        rows.append([position, error, torque])
    for i, force in enumerate(np.nan_to_num(run.contact[:steps]).swapaxes(0, 1), start=1):
        along = zip("xyz", force.T, strict=True)
        rows.append([Panel(f"plane {i}: force along {x}", "N", [Line("run", t, f)]) for x, f in along])
    return chart_grid(rows)
