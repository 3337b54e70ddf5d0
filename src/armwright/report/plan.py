"""A plan in words and tables, for the terminal and the page alike, and the page."""

from typing import Any

import numpy as np

from armwright.report import page
from armwright.report.charts import Line, Panel, chart_grid
from armwright.report.clips import Clip, Track, sample_times
from armwright.report.playback import Playback
from armwright.trajectory import Plan
from armwright.trajectory.checking import Peaks
from armwright.trajectory.limits import Allowance

Table = tuple[str, list[str], list[list[Any]]]  # a title, headers and rows

_LABELS = {"position": "position", "velocity": "velocity", "acceleration": "acceleration", "effort": "torque"}
_GAPS = {
    "links": "between links",
    "floor": "to the mounting plane",
    "box": "to the box",
    "cell": "to the cell",
}


def verdict(plan: Plan) -> str:
    check = plan.check
    opening = f"The motion takes {check.duration:.3f} s"
    if not check.ok:
        return f"{opening}, and fails its check."
    shares = {
        label: getattr(check, name).share for name, label in _quantities(plan).items() if name != "position"
    }
    label = max(shares, key=lambda name: shares[name].max())
    joint, share = check.joint_names[shares[label].argmax()], shares[label].max()
    nearest = f" The nearest is the {label} of {joint}, at {share:.1%}." if share else ""
    return f"{opening}, and is within the known limits.{nearest}"


def _quantities(plan: Plan) -> dict[str, str]:
    return _LABELS | ({"jerk": "jerk"} if np.isfinite(plan.check.jerk.limit).any() else {})


def tables(plan: Plan) -> list[Table]:
    check, quantities = plan.check, _quantities(plan)

    def cell(peaks: Peaks, j: int) -> str:
        share = f"({peaks.share[j]:.0%})" if np.isfinite(peaks.limit[j]) else "(-)"
        return f"{round(peaks.value[j], 6) + 0.0:.4g} {share:>6}"

    rows = [
        [joint, *(cell(getattr(check, name), j) for name in quantities), round(float(check.rms_effort[j]), 6)]
        for j, joint in enumerate(check.joint_names)
    ]
    closest: list[list[Any]] = [
        [
            f"gap {_GAPS[kind]}",
            f"{1000 * gap.value:.1f} mm",
            f"{gap.time:.3f} s",
            " and ".join(gap.between[: 1 + (kind == "links")]),
        ]
        for kind, gap in check.clearance.items()
    ]
    if least := check.singularity:
        closest.append(["singular value of the Jacobian", f"{least.value:.4f}", f"{least.time:.3f} s", ""])
    headers = ["joint", *quantities.values(), "RMS torque"]
    approaches = [("Closest approaches", ["smallest", "value", "time", "links"], closest)] if closest else []
    return [("Peaks, in SI units and as shares of the limits", headers, rows), *approaches]


def plan_page(plan: Plan, command: str | None = None) -> str:
    return page.page(f"Plan for {plan.robot.name}", verdict(plan), plan_parts(plan), command, plan.check.ok)


def plan_parts(plan: Plan) -> list[page.Html]:
    check = plan.check
    parts = [*map(page.warning, check.problems), *map(page.paragraph, check.notes)]
    for title, headers, rows in tables(plan):
        parts += [page.heading(title), page.table(headers, rows)]
    playback = Playback(plan.robot)
    player = playback.player(Clip({"": Track.of(plan.move)}), _charts(plan))
    return [*parts, page.note(check.geometry), page.heading("The motion"), playback.assets, player]


def _charts(plan: Plan) -> page.Html:
    robot, t = plan.robot, sample_times(plan.move)
    state, units = plan.move(t), Allowance.of(robot, robot.dof, {})
    series = [state.q, state.qd, state.qdd, robot.inverse_dynamics(state.q, state.qd, state.qdd)]
    rows: list[list[Panel]] = []
    for j, joint in enumerate(robot.joint_names):
        rows.append([])
        for (name, label), values in zip(_LABELS.items(), series, strict=True):
            limit = getattr(plan.check, name).limit[j]
            limits = (robot.limits.lower[j], robot.limits.upper[j]) if name == "position" else (-limit, limit)
            lines = [Line("plan", t, values[:, j].round(7))]
            rows[-1].append(Panel(f"{joint}: {label}", units.unit(name, j), lines, limits))
    if robot.tip:
        position, twist = robot.pose(state.q)[:, :3, 3], robot.velocity(state.q, state.qd)
        panels = [
            Panel(f"tool: {axis}", "m", [Line("plan", t, position[:, i].round(5))])
            for i, axis in enumerate("xyz")
        ]
        rows.append(
            [*panels, Panel("tool: speed", "m/s", [Line("plan", t, np.linalg.norm(twist[:, :3], axis=1))])]
        )
    return chart_grid(rows)
