"""From a program to one proved motion, with its events."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from armwright.collision.clearance import Clearance
from armwright.errors import InputError
from armwright.files import PathLike
from armwright.findings import Finding, warn_of
from armwright.programs.blending import runs
from armwright.programs.choice import best_choices
from armwright.programs.duty import Duty
from armwright.programs.legs import Leg, between, joined, state_at, timed
from armwright.programs.program import OF_JOINTS, OF_TOOL, Kind, Program
from armwright.programs.stages import PART, Stage, named, staged
from armwright.results import Judged, Recorded
from armwright.robot.robot import Robot, require_robot
from armwright.scene.scene import Scene
from armwright.spatial import Inertia
from armwright.trajectory.checking import TrajectoryCheck, as_clearance, checked
from armwright.trajectory.drafts import TOOL_ROUNDING
from armwright.trajectory.exchange import check_trajectory_output, write_rows
from armwright.trajectory.limits import LimitOptions, MotionLimits, with_safe_defaults
from armwright.trajectory.payloads import payload_rows, torques_along
from armwright.trajectory.planning import low_rate
from armwright.trajectory.proof import Gaps, LazyGaps, Minimum
from armwright.trajectory.resampling import MOST_ROWS, ROUNDING, even_rows
from armwright.trajectory.samples import Samples
from armwright.trajectory.trajectory import Trajectory, hold
from armwright.values import Array, as_finite, as_positive

if TYPE_CHECKING:
    from armwright.programs.report import CycleReport

_INTERVALS = 40  # for each leg


@dataclass(frozen=True)
class Event:
    """When a step runs. Two steps that are blended meet in the middle of their blend."""

    step: int  # from 1
    kind: Kind
    name: str
    start: float  # s
    end: float


@dataclass(frozen=True, eq=False)
class Cycle(Judged, Recorded):
    """What `Program.plan` made."""

    robot: Robot  # without a part
    move: Trajectory  # with a break at each row
    events: tuple[Event, ...]  # one for each step
    check: TrajectoryCheck  # with the part's mass and shape while it is held
    duty: Duty
    findings: tuple[Finding, ...]
    clearance: Clearance  # at the start
    scene: Scene | None  # at the end: less the parts that were taken, and with those that stay
    stages: Sequence[Stage] = field(repr=False)
    gaps: Sequence[Mapping[str, Minimum]] = field(repr=False)  # as `check.clearance`, for each step

    def robot_at(self, t: float) -> Robot:
        """With the part, from the start of a grasp to the end of its release."""
        return self.stages[int(self.step_at(t)) - 1].robot

    def step_at(self, t: ArrayLike) -> Array:
        """The number of the step that runs at each time."""
        ends = [event.end for event in self.events[:-1]]
        return np.asarray(1 + np.searchsorted(ends, as_finite("t", t) + 1e-10, "right"))

    def torques(self, t: ArrayLike) -> Array:
        """At any times, with what is then held."""
        state = self.move(times := as_finite("t", t))
        return torques_along(self.robot, self.move, times, state.q, state.qd, state.qdd)

    def write(self, path: PathLike, *, effort: bool = False, inputs: Iterable[PathLike] = ()) -> None:
        """Its rows, as in `write_trajectory`. It overwrites none of the `inputs`."""
        sources = [*inputs, *self.robot.description.sources, *(self.scene.sources if self.scene else ())]
        check_trajectory_output(path, sources)
        steps = {"step": self.step_at(np.unique(self.move.breaks))}
        write_rows(path, self.robot, self.move, effort=effort, inputs=sources, more=steps)

    def report(self) -> CycleReport:
        from armwright.programs.report import CycleReport

        return CycleReport(self)

    def __repr__(self) -> str:
        return f"<Cycle of {len(self.events)} steps: {self.move.duration:.6g} s>"


def plan_cycle(
    program: Program, robot: Robot, clearance: Clearance | None, rate: float, rated_torque: ArrayLike | None,
    rated_power: ArrayLike | None, seed: int, time_limit: float, limits: LimitOptions,
) -> Cycle:  # fmt: skip
    require_robot("Program.plan", robot)
    if not program.steps:
        raise InputError("The program has no steps.")
    whole = MotionLimits.of(robot, len(program.start), limits | {"margin": 0.0})
    whole.admitting(program.start).require_position("The start", program.start)
    if (unknown := np.isinf(whole.velocity)).any():
        raise whole.missing("A program", ("velocity",), unknown)
    if not whole.bounds_acceleration:
        raise whole.missing("A safe plan", ("acceleration",), np.ones(robot.dof, bool))
    limits, notes = with_safe_defaults(robot, limits)
    clearance, rate = as_clearance(robot, clearance), as_positive("rate", rate)
    time_limit = as_positive("time_limit", time_limit)
    has_lines = any(step.kind in OF_TOOL for step in program.steps)
    rounding = TOOL_ROUNDING if has_lines else ROUNDING
    staging = staged(program, robot, clearance, limits, rounding)
    stages = staging.stages

    drafts = (
        [(run, *timed(run, _INTERVALS * len(run))) for run in runs(legs)]
        for legs in best_choices(stages, robot, program.start, seed, time_limit)
    )
    draft = min(drafts, key=lambda own: sum(move.duration for _, move, _ in own))
    move, events, findings = _in_rows(stages, draft, program.start, rate, rounding)
    findings += low_rate(robot, move, rate) if has_lines else []
    warn_of(findings)

    samples = Samples.of(move, whole)
    gaps = [_LeastGaps(move, whole, [own]) for own in zip(stages, events, strict=True)]
    check = checked(samples, clearance, np.zeros(0))
    duty = Duty.of(samples, check, rated_torque, rated_power)
    others = {x: None for stage in stages for own in stage.clearances for x in own.findings}
    unseen = [*(x for x in others if x.severity != "note" and x not in check.unseen), *staging.contacts]
    check = replace(
        check,
        clearance=_LeastGaps(move, whole, gaps),
        findings=(*duty.findings(), *notes, *check.findings, *unseen),
        unseen=(*check.unseen, *unseen),
    )
    findings += check.findings
    return Cycle(robot, move, events, check, duty, tuple(findings), clearance, staging.scene, stages, gaps)


def _in_rows(
    stages: Sequence[Stage],
    draft: Sequence[tuple[list[Leg], Trajectory, Array]],
    q: Array,
    rate: float,
    rounding: float,
) -> tuple[Trajectory, tuple[Event, ...], list[Finding]]:
    """Each run is resampled and proved, and the pauses go between."""
    starting, ends = {own[0][0].stage.number: own for own in draft}, dict[int, float]()
    moves, events, findings, clock = list[Trajectory](), list[Event](), list[Finding](), 0.0
    period = max(round(1e9 / rate), 1) / 1e9
    for stage in stages:
        if stage.number in starting:
            run, move, times = starting[stage.number]
            sharpest = stage.gentle.acceleration.max()
            with named(stage.label):
                rows = even_rows(move, stage.allowed, rate, rounding, keep_time=False, sharpest=sharpest)
            moves.append(own := rows.samples.move)
            findings += rows.findings
            times = np.append(0.0, times * (own.duration / move.duration))
            for leg, begin, end in zip(run, times, times[1:], strict=False):
                if not (rows.deviation < np.inf and leg.is_proved(rows.deviation)):
                    replace(leg, path=between(own, begin, end)).proved()
                ends[leg.stage.number] = clock + float(end)
            clock, q = clock + own.duration, state_at(own, own.duration)[0]
        elif stage.step.kind not in OF_JOINTS + OF_TOOL:
            Leg(stage, hold(q)).proved()
            if (count := math.ceil(stage.step.duration / period - 1e-6)) + clock / period > MOST_ROWS:
                raise InputError(f"{stage.label}: The cycle has over {MOST_ROWS:,} rows. Lower the rate.")
            if count > 0:
                moves.append(Trajectory(period * np.arange(count + 1), np.tile(q, (count, 1, 1))))
            ends[stage.number] = clock = clock + count * period
        begin = events[-1].end if events else 0.0
        end = round(ends.get(stage.number, begin), 9)
        events.append(Event(stage.number, stage.step.kind, stage.step.name, begin, end))
    changes = [
        (event.start, stage.robot.description.payloads[PART]) if stage.step.part else (event.end, Inertia())
        for stage, event in zip(stages, events, strict=True)
        if event.kind in ("grasp", "release")
    ]
    return replace(joined(moves or [hold(q)]), payloads=payload_rows(changes)), tuple(events), findings


class _LeastGaps(LazyGaps):
    """The narrowest gap of each kind, in some steps."""

    def __init__(
        self, move: Trajectory, limits: MotionLimits, parts: Sequence[tuple[Stage, Event] | _LeastGaps]
    ) -> None:
        self._move, self._limits, self._parts = move, limits, parts

    def _each(self) -> Iterator[tuple[str, Minimum]]:
        for part in self._parts:
            if isinstance(part, _LeastGaps):
                yield from part.items()
                continue
            stage, event = part
            samples = Samples.of(between(self._move, event.start, event.end), self._limits)
            for clearance in stage.clearances:
                for kind, gap in Gaps(clearance, samples, np.zeros(0)).items():
                    yield kind, replace(gap, time=gap.time + event.start)

    def _measure(self) -> dict[str, Minimum]:
        return dict(sorted(self._each(), key=lambda own: -own[1].value))
