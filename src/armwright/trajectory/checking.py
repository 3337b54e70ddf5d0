"""A check of any trajectory against a robot."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from armwright.collision.clearance import Clearance
from armwright.errors import InputError
from armwright.findings import Finding, messages
from armwright.robot.robot import Robot, require_robot
from armwright.trajectory.limits import RATES, WITHOUT_JERK, LimitOptions, MotionLimits
from armwright.trajectory.samples import Samples
from armwright.trajectory.trajectory import Trajectory, describe_jump, require_single
from armwright.values import Array

TOLERANCE = 1e-4  # of a limit; a peak that exceeds it by less is at it
_NEAR_SINGULAR = 0.01  # the Jacobian's least singular value; about a tenth of an arm's usual


@dataclass(frozen=True, eq=False)
class JointPeaks:
    """One value a joint."""

    value: Array  # the largest magnitude; for position, the one nearest to a limit
    time: Array  # s
    limit: Array  # infinite where unknown
    share: Array  # of the limit, or 0 where that is unknown; for position, of the way from mid-range to it


@dataclass(frozen=True)
class Minimum:
    """The least value of something along the trajectory."""

    value: float
    time: float  # s
    between: tuple[str, ...] = ()  # for a gap, the link and what it comes near


@dataclass(frozen=True, eq=False)
class TrajectoryCheck:
    """How near a motion comes to each limit, to a singularity and to a collision."""

    joint_names: tuple[str, ...]
    duration: float
    position: JointPeaks
    velocity: JointPeaks
    acceleration: JointPeaks
    jerk: JointPeaks
    effort: JointPeaks
    rms_effort: Array
    singularity: Minimum | None  # the least singular value of the tip's Jacobian; None without a tip
    clearance: dict[str, Minimum]  # m, by kind of gap
    geometry: str  # what the clearance is for, in words
    findings: tuple[Finding, ...]

    @property
    def problems(self) -> tuple[str, ...]:
        """The errors' messages: limits that are exceeded, and overlaps."""
        return messages(self.findings, "error")

    @property
    def notes(self) -> tuple[str, ...]:
        """The other findings' messages: what could not be checked, and what deserves a look."""
        return messages(self.findings, "warning", "note")

    @property
    def ok(self) -> bool:
        """Whether there are no `problems`."""
        return not self.problems

    def __str__(self) -> str:
        verdict = "is within the known limits" if self.ok else "fails its check"
        return "\n".join([f"The trajectory {verdict}.", *self.problems, *self.notes, self.geometry])


def check_trajectory(
    robot: Robot, move: Trajectory, *, clearance: Clearance | None = None, **limits: Unpack[LimitOptions]
) -> TrajectoryCheck:
    """Peaks as shares of the limits, RMS torque, closeness to singularity, and clearance.

    It looks between a trajectory's breaks too. The default `clearance` is `Clearance(robot)`.
    """
    require_robot("check_trajectory", robot)
    if not isinstance(clearance, Clearance | None):
        raise InputError(f"clearance must be an armwright.Clearance(robot, ...), not {clearance!r}.")
    require_single("move", move, robot.dof)
    samples = Samples.of(move, MotionLimits.of(robot, robot.dof, limits))
    t, clearance = samples.t, clearance or Clearance(robot)
    peaks = {"position": _position_peaks(samples)}
    for name in RATES:
        peaks[name] = JointPeaks(*samples.peak(name), getattr(samples.limits, name), samples.share(name))

    gaps = {}
    for kind, gap in clearance(samples.q).items():
        i = gap.distance.argmin()
        gaps[kind] = Minimum(float(gap.distance[i]), float(t[i]), gap.pairs[gap.pair[i]])
    singularity = None
    if robot.tip and robot.model.frame().body >= 0:
        least = robot.singularity_distance(samples.q)
        singularity = Minimum(float(least.min()), float(t[least.argmin()]))
    squares = samples.effort**2
    return TrajectoryCheck(
        robot.joint_names,
        move.duration,
        **peaks,
        rms_effort=np.sqrt(np.trapezoid(squares, t, axis=0) / t[-1] if t[-1] else squares[0]),
        singularity=singularity,
        clearance=gaps,
        geometry=clearance.geometry,
        findings=(*_errors(robot, samples, peaks, gaps), *_warnings(robot, samples, singularity)),
    )


def _position_peaks(samples: Samples) -> JointPeaks:
    lower, upper, q = samples.limits.lower, samples.limits.upper, samples.q
    bounded = np.isfinite(upper - lower)
    free = np.isinf(lower) & np.isinf(upper)
    rows = np.where(free, np.abs(q), samples.limits.overshoot(q)).argmax(axis=0)
    value = q[rows, np.arange(len(rows))]
    limit = np.where(upper - value <= value - lower, upper, lower)
    room = np.minimum(upper - value, value - lower)
    spare = np.divide(room, 0.5 * (upper - lower), out=np.ones_like(value), where=bounded)
    return JointPeaks(value, samples.t[rows], limit, 1.0 - spare)


def _errors(
    robot: Robot, samples: Samples, peaks: dict[str, JointPeaks], gaps: dict[str, Minimum]
) -> Iterator[Finding]:
    limits = samples.limits
    for quantity, peak in peaks.items():
        broken = limits.overshoot(peak.value) > 0 if quantity == "position" else peak.share > 1 + TOLERANCE
        for j in np.flatnonzero(broken).tolist():
            amount = f"reaches {peak.value[j]:.5g} {limits.unit(quantity, j)}"
            message = (
                f"The {quantity} of joint {limits.name(j)!r} "
                f"{amount if np.isfinite(peak.value[j]) else 'is infinite, for a step in its motion,'} "
                f"at {peak.time[j]:.3f} s; its limit is {peak.limit[j]:.5g}."
            )
            yield Finding("error", f"{quantity}-limit", limits.name(j), message)
    if jump := describe_jump(samples.move):
        yield Finding("error", "jump", robot.name, f"The trajectory {jump}.")
    for gap in gaps.values():
        if gap.value < 0:
            link, other = gap.between
            message = f"Link {link!r} overlaps {other} by {-1000 * gap.value:.3g} mm at {gap.time:.3f} s."
            yield Finding("error", "collision", link, message)


def _warnings(robot: Robot, samples: Samples, singularity: Minimum | None) -> Iterator[Finding]:
    def warning(code: str, message: str) -> Finding:
        return Finding("warning", code, robot.name, message)

    for quantity in WITHOUT_JERK:
        unknown = np.isinf(getattr(samples.limits, quantity))
        if unknown.any():
            joints = "" if unknown.all() else f" for {', '.join(np.array(robot.joint_names)[unknown])}"
            yield warning("unknown-limit", f"No {quantity} limit is known{joints}, so none was checked.")
    if not samples.limits.has_mass:
        yield warning("no-mass", "The description has no masses, so the torques mean nothing.")
    for end, speeds in ("starts", samples.velocity[0]), ("ends", samples.velocity[-1]):
        if speeds.any():
            yield warning("moving-end", f"The trajectory {end} in motion. The step from rest is not counted.")
    if singularity and singularity.value < _NEAR_SINGULAR:
        yield warning("singularity", f"The arm is at or near a singularity at {singularity.time:.3f} s.")
