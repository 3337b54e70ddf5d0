"""The pages of a robot, a trajectory and a single run."""

import numpy as np

from armwright.report import page
from armwright.report.charts import Line, Panel, chart_grid
from armwright.report.clips import Clip, Track, sample_times
from armwright.report.page import UNITS
from armwright.report.playback import Playback
from armwright.report.scene import home
from armwright.robot.robot import Robot
from armwright.simulation import Run
from armwright.trajectory import Trajectory


def robot_page(robot: Robot) -> str:
    limits, playback = robot.limits, Playback(robot)
    columns = {x: getattr(limits, x) for x in ("lower", "upper", "velocity", "effort")}
    rows = [
        [name, ", ".join(UNITS[slides]), *(x[j] if np.isfinite(x[j]) else "-" for x in columns.values())]
        for j, (name, slides) in enumerate(zip(robot.joint_names, robot.model.prismatic, strict=True))
    ]
    mass = sum(body.inertia.mass for body in robot.model.bodies)
    verdict = f"It has {robot.dof} joints, and {mass:.4g} kg that move."
    verdict += f" Its tip is {robot.tip}." * bool(robot.tip)
    still = Clip({"": Track(np.zeros(1), home(robot)[None])})
    table = page.table(["joint", "units", *columns], rows)
    return page.page(robot.name, verdict, [playback.assets, playback.player(still, table)])


def trajectory_page(move: Trajectory) -> str:
    t = sample_times(move)
    state = move(t)
    series = {"position": (state.q, ""), "velocity": (state.qd, "/s"), "acceleration": (state.qdd, "/s²")}
    panels = [
        [Panel(title, f"rad{per} or m{per}", [Line(f"q{j + 1}", t, x[:, j]) for j in range(move.dof)])]
        for title, (x, per) in series.items()
    ]
    return page.page("Trajectory", f"It takes {move.duration:.4g} s.", [chart_grid(panels, height=110)])


def run_page(run: Run) -> str:
    plant, rows = run.plant, []
    units = [UNITS[slides] for slides in plant.model.prismatic]
    for j, (length, effort) in enumerate(units):
        errors = (page.amount(x[j], length) for x in (run.rms_error, run.peak_error))
        torques = (page.amount(x[j], effort) for x in (run.rms_torque, run.peak_torque))
        rows.append([run.joint_names[j], *errors, *torques, f"{run.saturation[j]:.1%}"])
    headers = ["joint", "RMS error", "peak error", "RMS torque", "peak torque", "saturated"]
    parts = [page.table(headers, rows)]
    if len(run.t):
        playback, clip = Playback(plant), Clip.of_runs({"": run})
        parts += [playback.assets, playback.player(clip, _run_charts(run, len(clip.tracks[""].t)))]
    return page.page(f"Run of {plant.name}", _run_verdict(run), parts, ok=not run.diverged)


def _run_verdict(run: Run) -> str:
    if run.diverged:
        return "The run diverged."
    slides = run.plant.model.prismatic
    worst = [np.flatnonzero(kind)[run.peak_error[kind].argmax()] for kind in (~slides, slides) if kind.any()]
    errors = (f"{run.peak_error[j]:.3g} {UNITS[slides[j]][0]}, in {run.joint_names[j]}" for j in worst)
    return f"The largest error is {', and '.join(errors)}."


def _run_charts(run: Run, steps: int) -> page.Html:
    t, limits, rows = run.t[:steps], run.plant.limits, []
    for j, joint in enumerate(run.joint_names):
        length, effort = UNITS[run.plant.model.prismatic[j]]
        q, q_ref, tau = (np.nan_to_num(x[:steps, j]) for x in (run.q, run.q_ref, run.tau))
        positions = [Line("run", t, q), Line("reference", t, q_ref, guide=True)]
        word, limit = "force" if length == "m" else "torque", limits.effort[j]
        rows.append(
            [
                Panel(f"{joint}: position", length, positions, (limits.lower[j], limits.upper[j])),
                Panel(f"{joint}: error", length, [Line("run", t, q_ref - q)]),
                Panel(f"{joint}: {word}", effort, [Line("run", t, tau)], (-limit, limit)),
            ]
        )
    return chart_grid(rows)
