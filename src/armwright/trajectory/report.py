"""The reports of a trajectory and of a plan."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from armwright.collision.clearance import Clearance
from armwright.collision.shown import kind_to_mark, obstacles_of
from armwright.errors import InputError
from armwright.report import page
from armwright.report.charts import Line, Panel, chart_grid
from armwright.report.drawing import Arm
from armwright.report.page import Html, TextTable
from armwright.report.playback import Clip, Passing, Playback, Track
from armwright.report.protocol import Column, Record, Report, ResultType
from armwright.report.scenery import Mark
from armwright.robot.robot import Robot
from armwright.scene.obstacles import Obstacle
from armwright.trajectory.checking import JointPeaks, TrajectoryCheck
from armwright.trajectory.limits import MotionLimits
from armwright.trajectory.payloads import payload_columns
from armwright.trajectory.resampling import RATE
from armwright.trajectory.trajectory import Trajectory, require_single
from armwright.values import Array

if TYPE_CHECKING:
    from armwright.trajectory.planning import Plan

_SAMPLES = 20_001  # that are drawn of a trajectory, besides its breaks
_MOST_DRAWN, _STRETCHES = 100_000, 2_500  # of its breaks
_MOST_ROWS = 10_000_000  # that are saved of it
_LABELS = {"position": "position", "velocity": "velocity", "acceleration": "acceleration", "effort": "torque"}
_GAPS = {
    "links": "between links",
    "floor": "to the mounting plane",
    "box": "to the nearest box",
    "cell": "to the cell",
    "scene": "to the scene",
}


class TrajectoryReport(Report[Trajectory]):
    def __init__(self, move: Trajectory) -> None:
        super().__init__(move)
        self.batch_shape = move.batch_shape

    def verdict(self) -> str:
        self._refuse_batch("A verdict")
        return f"It takes {self.result.duration:.4g} s."

    def parts(self) -> list[Html]:
        move, t = self.result, drawn_times(self.result)
        state = move(t)
        series = {"position": (state.q, ""), "velocity": (state.qd, "/s"), "acceleration": (state.qdd, "/s²")}
        panels = [
            [Panel(title, f"rad{per} or m{per}", [Line(f"q{j + 1}", t, x[:, j]) for j in range(move.dof)])]
            for title, (x, per) in series.items()
        ]
        return [chart_grid(panels, height=110)]

    def record(self) -> Record:
        return motion_record(self.result, even_times(self.result))

    def _columns(self) -> Iterator[Column]:
        yield from super()._columns()
        yield from payload_columns(self.result, even_times(self.result)).items()

    def clips(self, robot: Arm) -> dict[str, Clip]:
        require_single("The motion", self.result, robot.model.dof)
        t = drawn_times(self.result)
        return {"motion": Clip({"": Track(t, self.result(t).q)})}


class CheckedMotionReport(Report[ResultType]):
    """What a plan and an excitation share: the tables of their check, and their charts."""

    robot: Robot

    def __init__(
        self,
        result: ResultType,
        title: str,
        robot: Robot,
        move: Trajectory,
        check: TrajectoryCheck,
        clearance: Clearance | None,
    ) -> None:
        super().__init__(result, f"{title} {robot.name}")
        self.robot, self.move, self.check, self.ok = robot, move, check, check.ok
        self.clearance = clearance
        self.sources = clearance.scene.sources if clearance and clearance.scene else ()

    def tables(self) -> list[TextTable]:
        check, quantities = self.check, _quantities(self.check)

        def cell(peaks: JointPeaks, j: int) -> str:
            share = f"({peaks.share[j]:.0%})" if np.isfinite(peaks.limit[j]) else "(-)"
            return f"{round(peaks.value[j], 6) + 0.0:.4g} {share:>6}"

        rows = [
            [joint, *(cell(getattr(check, name), j) for name in quantities), round(float(rms), 6)]
            for j, (joint, rms) in enumerate(zip(check.joint_names, check.rms_effort, strict=True))
        ]
        headers = ["joint", *quantities.values(), "RMS torque"]
        peaks = TextTable("Peaks, in SI units and as shares of the limits", headers, rows)
        return [peaks, *_approach_tables(check)]

    def headline(self) -> list[str]:
        return [self.verdict(), *self.check.problems]

    def lines(self) -> list[str]:
        return [*self.check.remarks, self.check.geometry]

    def parts(self) -> list[Html]:
        check, clip = self.check, self.clips(self.robot)["motion"]
        parts = [*map(page.warning, check.problems), *map(page.paragraph, check.remarks)]
        parts += [table.section() for table in self.tables()]
        parts += self.figures()
        obstacles, passing = self.surroundings()
        mark, charts = self._closest_approach(), _charts(self.robot, self.move, check, self.torques)
        player = Playback(self.robot).player(clip, charts, obstacles=obstacles, passing=passing, mark=mark)
        return [*parts, page.note(check.geometry), page.heading("The motion"), player]

    def figures(self) -> list[Html]:
        """Those between the tables and the player."""
        return []

    def surroundings(self) -> tuple[Sequence[Obstacle], Sequence[Passing]]:
        """What the player draws throughout, and for a while."""
        return obstacles_of(self.clearance) if self.clearance else (), ()

    def torques(self, t: Array) -> Array:
        state = self.move(t)
        return MotionLimits.of(self.robot, self.robot.dof, {}).torques(state.q, state.qd, state.qdd)

    def clearances_at(self, t: float) -> Sequence[Clearance]:
        """All that the arm must keep at that time."""
        return [self.clearance] if self.clearance else []

    def clearance_of(self, kind: str) -> Clearance | None:
        """That in which the narrowest gap of this kind was measured."""
        return self.clearance

    def _closest_approach(self) -> Mark | None:
        kind = kind_to_mark({kind: gap.value for kind, gap in self.check.clearance.items()})
        if kind is None or not (clearance := self.clearance_of(kind)):
            return None
        time = self.check.clearance[kind].time
        closest = clearance.closest(self.move(time).q, kind)
        assert closest
        standing = kind not in ("links", "floor") or closest.distance <= 0
        return Mark(time, closest.points, str(closest), standing)

    def check_data(self) -> dict[str, Any]:
        return vars(self.check) | {
            "clearance": dict(self.check.clearance),
            "problems": self.check.problems,
            "notes": self.check.notes,
        }

    def clips(self, robot: Arm) -> dict[str, Clip]:
        return TrajectoryReport(self.move).clips(robot)


class PlanReport(CheckedMotionReport["Plan"]):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan, "Plan for", plan.robot, plan.move, plan.check, plan.clearance)

    def verdict(self) -> str:
        check = self.check
        opening = f"The motion takes {check.duration:.3f} s"
        if not check.ok:
            return f"{opening}, and {check.verdict}"
        shares = {label: getattr(check, name).share for name, label in _quantities(check).items()}
        del shares["position"]
        label = max(shares, key=lambda name: shares[name].max())
        joint, share = check.joint_names[shares[label].argmax()], shares[label].max()
        nearest = f" The nearest limit is the {label} of {joint}, at {share:.1%}." if share else ""
        return f"{opening}, {check.verdict}{nearest}"

    def record(self) -> Record:
        return motion_record(self.move, np.unique(self.move.breaks), self.robot, ok=self.ok)

    def data(self) -> dict[str, Any]:
        plan = self.result
        own = {"robot": self.robot.name, "method": plan.method, "ok": self.ok}
        return own | self.check_data() | {"findings": plan.findings}


def even_times(move: Trajectory) -> Array:
    """From its start to its end, at `RATE` or just above."""
    duration = float(np.max(move.duration))
    if duration * RATE > _MOST_ROWS:
        raise InputError(f"At {RATE:g} Hz, {duration:g} s is over the limit of {_MOST_ROWS:,} rows.")
    return np.linspace(0.0, duration, int(np.ceil(round(duration * RATE, 6))) + 1)


def motion_record(move: Trajectory, t: Array, robot: Robot | None = None, **summaries: Any) -> Record:
    state = move(t)
    signals = {"q": state.q, "qd": state.qd, "qdd": state.qdd}
    if robot and not robot.model.massless:
        signals["tau"] = robot.inverse_dynamics(state.q, state.qd, state.qdd)
    return Record(robot.joint_names if robot else (), t, signals, summaries)


def drawn_times(move: Trajectory) -> Array:
    """Its breaks, and enough times between them for straight lines to follow it.

    Of very many breaks, those are kept that hold the extremes of q, qd and qdd in each stretch.
    """
    if (count := len(move.coefficients)) > _MOST_DRAWN:
        size, rows = count // _STRETCHES, [np.array([0, count])]
        for first in range(0, count, size):
            values = move.coefficients[first : first + size, :3]
            rows += [first + values.argmin(axis=0).ravel(), first + values.argmax(axis=0).ravel()]
        return np.unique(move.breaks[np.concatenate(rows)])
    if len(move.breaks) > _SAMPLES:
        return np.unique(move.breaks)
    return np.union1d(move.breaks, np.linspace(0.0, move.duration, _SAMPLES))


def _quantities(check: TrajectoryCheck) -> dict[str, str]:
    return _LABELS | ({"jerk": "jerk"} if np.isfinite(check.jerk.limit).any() else {})


def _approach_tables(check: TrajectoryCheck) -> list[TextTable]:
    rows = []
    for kind, gap in check.clearance.items():
        links = " and ".join(gap.between if kind in ("links", "scene") else gap.between[:1])
        rows.append([f"gap {_GAPS[kind]}", f"{1000 * gap.value:.1f} mm", f"{gap.time:.3f} s", links])
    if least := check.singularity:
        rows.append(["singular value of the Jacobian", f"{least.value:.4f}", f"{least.time:.3f} s", ""])
    return [TextTable("Closest approaches", ["smallest", "value", "time", "links"], rows)] if rows else []


def _charts(
    robot: Robot, move: Trajectory, check: TrajectoryCheck, torques: Callable[[Array], Array]
) -> Html:
    t = drawn_times(move)
    state, units = move(t), MotionLimits.of(robot, robot.dof, {})
    series = [state.q, state.qd, state.qdd, torques(t)]
    rows: list[list[Panel]] = []
    for j, joint in enumerate(robot.joint_names):
        rows.append([])
        for (name, label), values in zip(_LABELS.items(), series, strict=True):
            limit = getattr(check, name).limit[j]
            limits = (units.lower[j], units.upper[j]) if name == "position" else (-limit, limit)
            lines = [Line("plan", t, values[:, j].round(7))]
            rows[-1].append(Panel(f"{joint}: {label}", units.unit(name, j), lines, limits))
    if robot.tip:
        position, velocity = robot.pose(state.q)[:, :3, 3].round(5), robot.velocity(state.q, state.qd)[:, :3]
        panels = [Panel(f"tool: {x}", "m", [Line("plan", t, position[:, i])]) for i, x in enumerate("xyz")]
        speed = Panel("tool: speed", "m/s", [Line("plan", t, np.linalg.norm(velocity, axis=1))])
        rows.append([*panels, speed])
    return chart_grid(rows)
