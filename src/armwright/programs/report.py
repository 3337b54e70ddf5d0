"""The report of a cycle: where its time goes, what limits each step, and what it asks of the drives."""

from __future__ import annotations

import functools
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from armwright.collision.shown import kind_to_mark
from armwright.model.model import WORLD
from armwright.programs.stages import part_solids
from armwright.report import page
from armwright.report.charts import Axis, Line, Panel, chart_grid
from armwright.report.page import Html, TextTable, shown_joints
from armwright.report.playback import Passing
from armwright.report.protocol import Record
from armwright.trajectory.payloads import payload_columns
from armwright.trajectory.polynomials import in_blocks
from armwright.trajectory.proof import Minimum
from armwright.trajectory.report import CheckedMotionReport, drawn_times, motion_record
from armwright.values import Array

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from armwright.collision.clearance import Clearance
    from armwright.programs.cycle import Cycle
    from armwright.report.protocol import Column
    from armwright.scene.obstacles import Obstacle

_AT_LIMIT = 0.95  # a share of a limit, from which it counts as what holds the arm back
_MENTIONED = 0.2  # of a step's time, for which a second limit must do so
_CHARTS_IN_A_ROW = 3


@dataclass(frozen=True)
class StepSummary:
    limited_by: dict[str, float]  # each limit, with the share of the step's time for which it is reached
    tool_speed: float  # m/s, the greatest
    least_gap: Minimum | None  # to an obstacle, if there is any


class CycleReport(CheckedMotionReport["Cycle"]):
    def __init__(self, cycle: Cycle) -> None:
        super().__init__(cycle, "Cycle for", cycle.robot, cycle.move, cycle.check, cycle.clearance)
        self._t = np.unique(cycle.move.breaks)

    def verdict(self) -> str:
        joint = "and " * (not self.ok)
        return f"The cycle takes {self.check.duration:.3f} s, {joint}{self.check.verdict}"

    def torques(self, t: Array) -> Array:
        return self.result.torques(t)

    def clearances_at(self, t: float) -> Sequence[Clearance]:
        return self.result.stages[int(self.result.step_at(t)) - 1].clearances

    def clearance_of(self, kind: str) -> Clearance | None:
        least = self.check.clearance[kind]
        stage = next(
            x for x, gaps in zip(self.result.stages, self.result.gaps, strict=True) if gaps.get(kind) == least
        )
        q = self.move(least.time).q
        return min(stage.clearances, key=lambda own: x.distance if (x := own.closest(q, kind)) else np.inf)

    def surroundings(self) -> tuple[Sequence[Obstacle], Sequence[Passing]]:
        cycle, tip = self.result, self.robot.model.frame()
        there = {x.name: x for x in super().surroundings()[0] if x.name}
        passing, grasped = list[Passing](), 0.0
        for stage, event, last in zip(
            cycle.stages, cycle.events, range(len(cycle.events))[::-1], strict=True
        ):
            if stage.step.kind == "grasp":
                grasped = event.start
                if (name := stage.step.obstacle or "") in there:
                    passing.append(Passing([there.pop(name)], WORLD, 0.0, event.start))
            if stage.robot is not self.robot and (stage.step.kind == "release" or not last):
                solids = part_solids(stage.robot)
                passing.append(
                    Passing([x.moved(tip.placement) for x in solids], tip.body, grasped, event.end)
                )
                if stage.step.stays:
                    pose = self.robot.pose(self.move(event.end).q)
                    passing.append(
                        Passing([x.moved(pose) for x in solids], WORLD, event.end, self.check.duration)
                    )
        return [x for x in super().surroundings()[0] if not x.name or x.name in there], passing

    def tables(self) -> list[TextTable]:
        return [self._steps(), self._drives(), *super().tables()]

    def figures(self) -> list[Html]:
        panels, check, t = [], self.check, drawn_times(self.move)
        speeds, torques = self.move(t).qd, self.torques(t)
        for j, joint in enumerate(shown_joints(self.robot.model)):
            lines = [Line("cycle", speeds[:, j], torques[:, j])]
            top, most, rated = (
                check.velocity.limit[j],
                check.effort.limit[j],
                self.result.duty.rated_torque[j],
            )
            across, up = top * np.array([-1.0, 1, 1, -1, -1]), np.array([-1.0, -1, 1, 1, -1])
            lines += [
                Line(x, across, y * up, guide=True)
                for x, y in (("limit", most), ("rated", rated))
                if y < np.inf
            ]
            panels.append(Panel(f"{joint.name}: {joint.effort_name}", joint.effort, lines))
        rows = [panels[i : i + _CHARTS_IN_A_ROW] for i in range(0, len(panels), _CHARTS_IN_A_ROW)]
        unit = "rad/s or m/s" if any(self.robot.model.prismatic) else "rad/s"
        return [page.heading("Speed and torque"), chart_grid(rows, Axis(f"speed ({unit})"), height=190)]

    def record(self) -> Record:
        events = self.result.events
        record = motion_record(self.move, self._t, ok=self.ok)
        torques = {} if self.robot.model.massless else {"tau": self.torques(self._t)}
        summaries = {
            f"step_{key}": np.array([getattr(x, key) for x in events])
            for key in ("kind", "name", "start", "end")
        }
        return Record(
            self.robot.joint_names, self._t, {**record.signals, **torques}, {**record.summaries, **summaries}
        )

    def _columns(self) -> Iterator[Column]:
        yield from super()._columns()
        yield "step", self.result.step_at(self._t)
        yield from payload_columns(self.move, self._t).items()

    def data(self) -> dict[str, Any]:
        cycle = self.result
        steps = [asdict(event) | asdict(own) for event, own in zip(cycle.events, self.summaries, strict=True)]
        own = {"robot": self.robot.name, "ok": self.ok, "steps": steps, "duty": cycle.duty}
        return own | self.check_data() | {"findings": cycle.findings}

    @functools.cached_property
    def summaries(self) -> list[StepSummary]:
        cycle, found = self.result, []
        names = [
            f"{x} of {joint}" for x in ("speed", "acceleration", "torque") for joint in self.robot.joint_names
        ]
        names += ["speed of the tool", "angular speed of the tool"]
        for stage, event, gaps in zip(cycle.stages, cycle.events, cycle.gaps, strict=True):
            times, own = self._t[slice(*self._t.searchsorted([event.start, event.end]))], stage.gentle
            caps = min(stage.step.speed, own.tool_speed), stage.step.angular_speed
            bounds = np.concatenate([own.velocity, own.acceleration, own.effort, caps])
            counts, fastest = np.zeros(len(bounds)), 0.0
            for rows in in_blocks(len(times)):
                state = self.move(t := times[rows])
                twists = np.linalg.norm(self.robot.velocity(state.q, state.qd).reshape(-1, 2, 3), axis=2)
                shares = np.abs(np.hstack([state.qd, state.qdd, self.torques(t), twists])) / bounds
                np.add.at(counts, shares.argmax(axis=1)[shares.max(axis=1) > _AT_LIMIT], 1)
                fastest = max(fastest, float(twists[:, 0].max()))
            limits = {names[i]: float(counts[i] / len(times)) for i in np.argsort(-counts) if counts[i]}
            kind = kind_to_mark({kind: gap.value for kind, gap in gaps.items()})
            found.append(StepSummary(limits, fastest, gaps[kind] if kind else None))
        return found

    def _steps(self) -> TextTable:
        rows = []
        for event, own in zip(self.result.events, self.summaries, strict=True):
            seconds, gap = event.end - event.start, own.least_gap
            limits = [x for i, x in enumerate(own.limited_by.items()) if not i or x[1] >= _MENTIONED][:2]
            rows.append(
                [
                    f"{event.step} {event.kind}{f': {event.name}' * bool(event.name)}",
                    f"{event.start:.3f} s",
                    f"{seconds:.3f} s",
                    ", ".join(
                        f"{name.replace('acceleration', 'accel.')} ({share:.0%})" for name, share in limits
                    ),
                    f"{own.tool_speed:.3f} m/s",
                    f"{1000 * gap.value:.1f} mm" if gap else "",
                    gap.between[-1] if gap else "",
                ]
            )
        headers = ["step", "start", "time", "limited by (of its time)", "tool speed", "least gap", "to"]
        return TextTable("Cycle time by step", headers, rows)

    def _drives(self) -> TextTable:
        check, duty, rows = self.check, self.result.duty, []
        ratios = np.abs(self.robot.model.drives.gear_ratio)
        speeds = self.move(drawn_times(self.move)).qd
        turns = np.abs(speeds @ self.robot.model.drives.coupling.T).max(axis=0) * ratios * 30 / np.pi

        def cell(value: float, rating: float, unit: str) -> str:
            share = f"({value / rating:.0%})" if np.isfinite(rating) else "(-)"
            return f"{round(value, 6):.4g} {unit} {share:>6}"

        for j, joint in enumerate(shown_joints(self.robot.model)):
            rows.append(
                [
                    joint.name,
                    cell(check.effort.value[j], check.effort.limit[j], joint.effort),
                    cell(duty.rms_torque[j], duty.rated_torque[j], joint.effort),
                    cell(check.velocity.value[j], check.velocity.limit[j], f"{joint.length}/s"),
                    cell(duty.peak_power[j], duty.rated_power[j], "W"),
                    *([f"{turns[j]:.0f} rpm"] if (ratios != 1).any() else []),
                ]
            )
        headers = ["joint", "peak torque", "RMS torque", "peak speed", "peak power", "motor speed"]
        return TextTable("Drives, at the joint and as shares of their ratings", headers[: len(rows[0])], rows)
