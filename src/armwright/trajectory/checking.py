"""A check of any trajectory against a robot."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from armwright.collision.checks import require_clearance
from armwright.collision.clearance import Clearance
from armwright.findings import Finding, messages
from armwright.robot.robot import Robot, require_robot
from armwright.trajectory.limits import RATES, WITHOUT_JERK, LimitOptions, MotionLimits
from armwright.trajectory.proof import Gaps, Minimum, doubtful_times
from armwright.trajectory.samples import Samples
from armwright.trajectory.trajectory import Trajectory, require_single
from armwright.values import Array

TOLERANCE = 1e-4  # of a limit; a peak that exceeds it by less is at it
_COARSE = 16  # samples a radian, among which the dips towards a singularity are sought
_NEAR_SINGULAR = 0.01  # the Jacobian's least singular value; about a tenth of an arm's usual


@dataclass(frozen=True, eq=False)
class JointPeaks:
    """One value a joint."""

    value: Array  # the largest magnitude; for position, the one nearest to a limit
    time: Array  # s
    limit: Array  # infinite where unknown
    share: Array  # of the limit, or 0 where that is unknown; for position, of the way from mid-range to it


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
    clearance: Mapping[str, Minimum]  # m, by kind of gap
    geometry: str  # what the clearance is for, in words
    findings: tuple[Finding, ...]
    unseen: tuple[Finding, ...] = ()  # those of them that say what the clearance had to assume or leave out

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

    @property
    def verdict(self) -> str:
        """What follows its subject, such as "The trajectory". It names what the clearance could not see."""
        if not self.ok:
            return "fails its check."
        opening = "is within the known limits, and is proved free of collision"
        if not self.unseen:
            return f"{opening}."
        caveats = " ".join(finding.message for finding in self.unseen)
        return f"{opening} only on what was checked. {caveats}"

    @property
    def remarks(self) -> tuple[str, ...]:
        """The `notes` that the verdict does not hold."""
        said = {finding.message for finding in self.unseen} if self.ok else set()
        return tuple(note for note in self.notes if note not in said)

    def __str__(self) -> str:
        return "\n".join([f"The trajectory {self.verdict}", *self.problems, *self.remarks, self.geometry])


def check_trajectory(
    robot: Robot, move: Trajectory, *, clearance: Clearance | None = None, **limits: Unpack[LimitOptions]
) -> TrajectoryCheck:
    """Peaks as shares of the limits, RMS torque, closeness to singularity, and clearance.

    That it is free is proved for all times, not sampled. The default `clearance` is `Clearance(robot)`.
    """
    require_robot("check_trajectory", robot)
    clearance = as_clearance(robot, clearance)
    require_single("move", move, robot.dof)
    samples = Samples.of(move, MotionLimits.of(robot, robot.dof, limits))
    check = checked(samples, clearance, doubtful_times(clearance, move))
    if move.payloads is None:
        return check
    part = Finding(
        "warning", "part-shape", robot.name, "The part that it carries has a mass here, but no shape."
    )
    return replace(check, findings=(*check.findings, part), unseen=(*check.unseen, part))


def as_clearance(robot: Robot, clearance: Clearance | None) -> Clearance:
    if clearance is None:
        return robot.cached(Clearance)
    require_clearance(clearance, robot)
    return clearance


def checked(samples: Samples, clearance: Clearance, doubtful: Array) -> TrajectoryCheck:
    """The check of a sampled motion that is proved free, but for the `doubtful` times."""
    robot, t = samples.limits.robot, samples.t
    assert robot
    peaks = {"position": _position_peaks(samples)}
    for name in RATES:
        peaks[name] = JointPeaks(*samples.peak(name), getattr(samples.limits, name), samples.share(name))
    gaps, singularity = Gaps(clearance, samples, doubtful), _nearest_singularity(robot, samples)
    errors = [*_errors(robot, samples, peaks), *(_collisions(clearance, samples.move, gaps, doubtful))]
    return TrajectoryCheck(
        robot.joint_names,
        samples.move.duration,
        **peaks,
        rms_effort=_root_mean_square(t, samples.effort),
        singularity=singularity,
        clearance=gaps,
        geometry=clearance.geometry,
        findings=(*errors, *_warnings(robot, samples, singularity), *clearance.findings),
        unseen=tuple(finding for finding in clearance.findings if finding.severity != "note"),
    )


def _root_mean_square(t: Array, values: Array) -> Array:
    """Of the straight lines between the samples."""
    before, after = values[:-1], values[1:]
    if not t[-1]:
        return np.abs(values[0])
    return np.sqrt((t[1:] - t[:-1]) @ ((before + after) * before + after * after) / (3.0 * t[-1]))


def _nearest_singularity(robot: Robot, samples: Samples) -> Minimum | None:
    """None without a tip that moves."""
    if not robot.tip or robot.model.frame().body < 0:
        return None
    rows = samples.spaced(_COARSE)
    fine = samples.near_dips(rows, robot.singularity_distance(samples.q[rows]))
    least = robot.singularity_distance(samples.q[fine])
    i = least.argmin()
    return Minimum(float(least[i]), float(samples.t[fine[i]]))


def _position_peaks(samples: Samples) -> JointPeaks:
    lower, upper, ((low, high), rows) = samples.limits.lower, samples.limits.upper, samples.extremes
    free = np.isinf(lower) & np.isinf(upper)
    upwards = np.where(free, high >= -low, upper - high <= low - lower)
    value, limit = np.where(upwards, high, low), np.where(upwards | free, upper, lower)
    room, half = np.minimum(upper - value, value - lower), 0.5 * (upper - lower)
    spare = np.divide(room, half, out=np.ones(len(value)), where=np.isfinite(half))
    return JointPeaks(value, samples.t[np.where(upwards, rows[1], rows[0])], limit, 1.0 - spare)


def _errors(robot: Robot, samples: Samples, peaks: dict[str, JointPeaks]) -> Iterator[Finding]:
    limits = samples.limits
    for quantity, peak in peaks.items():
        broken = limits.overshoot(peak.value) > 0 if quantity == "position" else peak.share > 1 + TOLERANCE
        for j in broken.nonzero()[0].tolist():
            soft = quantity == "position" and peak.limit[j] not in (
                robot.limits.lower[j],
                robot.limits.upper[j],
            )
            amount = f"reaches {peak.value[j]:.5g} {limits.unit(quantity, j)}"
            message = (
                f"The {quantity} of joint {limits.name(j)!r} "
                f"{amount if np.isfinite(peak.value[j]) else 'is infinite, for a step in its motion,'} "
                f"at {peak.time[j]:.3f} s; its {'soft ' * soft}limit is {peak.limit[j]:.5g}."
            )
            yield Finding("error", f"{quantity}-limit", limits.name(j), message)
    if (tool := samples.tool_peak())[0] > 1 + TOLERANCE:
        cap = limits.tool_speed
        message = f"The tool reaches {tool[0] * cap:.5g} m/s at {tool[1]:.3f} s; its cap is {cap:.5g}."
        yield Finding("error", "tool-speed-limit", robot.name, message)
    if jump := samples.jump:
        yield Finding("error", "jump", robot.name, f"The trajectory {jump}.")


def _collisions(clearance: Clearance, move: Trajectory, gaps: Gaps, doubtful: Array) -> Iterator[Finding]:
    if not len(doubtful):
        return
    # Links that lie near each other by design need not keep the margin.
    hits = [gap for kind, gap in gaps.items() if gap.value < clearance.margin * (kind != "links")]
    if not hits:
        q = move(doubtful[0]).q
        pair = clearance.obstruction(q) or clearance.closest(q)
        assert pair
        hits = [Minimum(pair.distance, float(doubtful[0]), pair.pair)]
    for gap in hits:
        (link, other), size, time = gap.between, f"{1000 * abs(gap.value):.3g} mm", f"at {gap.time:.3f} s"
        if gap.value < 0:
            message = f"Link {link!r} overlaps {other} by {size} {time}."
        elif gap.value < clearance.margin:
            margin = f"{1000 * clearance.margin:g} mm"
            message = f"Link {link!r} is {size} from {other} {time}, within the margin of {margin}."
        else:
            message = f"Link {link!r} is {size} from {other} {time}, which is too near to prove it free."
        yield Finding("error", "collision", link, message)


def _warnings(robot: Robot, samples: Samples, singularity: Minimum | None) -> Iterator[Finding]:
    def warning(code: str, message: str) -> Finding:
        return Finding("warning", code, robot.name, message)

    for quantity in WITHOUT_JERK:
        unknown = np.isinf(getattr(samples.limits, quantity))
        if np.count_nonzero(unknown):
            joints = "" if unknown.all() else f" for {', '.join(np.array(robot.joint_names)[unknown])}"
            yield warning("unknown-limit", f"No {quantity} limit is known{joints}, so none was checked.")
    if not samples.limits.has_mass:
        yield warning("no-mass", "The description has no masses, so the torques mean nothing.")
    for end, speeds in ("starts", samples.velocity[0]), ("ends", samples.velocity[-1]):
        if np.count_nonzero(speeds):
            yield warning("moving-end", f"The trajectory {end} in motion. The step from rest is not counted.")
    if singularity and singularity.value < _NEAR_SINGULAR:
        yield warning("singularity", f"The arm is at or near a singularity at {singularity.time:.3f} s.")
