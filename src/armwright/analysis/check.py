"""Finding what is wrong with a description."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import get_args

import numpy as np

from armwright.analysis.check_links import link_findings, reach_of
from armwright.errors import listed
from armwright.findings import Finding, Severity
from armwright.formats.reading import Source, read_description
from armwright.model.description import Joint
from armwright.model.findings import lock_findings
from armwright.model.sampling import sampled_poses
from armwright.model.tree import Tree
from armwright.robot.robot import Robot

_LONGEST = 30.0  # m; the longest arms built, in orbit and on concrete pumps, have shorter links
_HEAVIEST = 2000.0  # kg per m^2 of reach; an arm that lifts cars has about a tenth of this
_DEGREE_LIMITS = (13.0, 720.0)  # over two turns if radians; beyond it, a stand-in for "no limit"
_DEGREE_SPEEDS = (45.0, 900.0)
_POSES = 512


@dataclass(frozen=True)
class CheckResult:
    """What `check` found. Printed, it says each finding and counts them."""

    findings: tuple[Finding, ...]  # the gravest first

    @staticmethod
    def of(findings: Iterable[Finding]) -> CheckResult:
        """The findings, sorted with the gravest first."""
        return CheckResult(
            tuple(sorted(findings, key=lambda found: get_args(Severity).index(found.severity)))
        )

    @property
    def ok(self) -> bool:
        """Whether there is no error."""
        return not self.count("error")

    def count(self, severity: Severity) -> int:
        """The number of findings that are an "error", a "warning" or a "note"."""
        return sum(finding.severity == severity for finding in self.findings)

    def __str__(self) -> str:
        counts = {severity: self.count(severity) for severity in get_args(Severity)}
        summary = ", ".join(
            f"{n} {severity}" if n == 1 else f"{n} {severity}s" for severity, n in counts.items()
        )
        alike: dict[tuple[str, str], list[Finding]] = {}
        for finding in self.findings:  # the same words about other links or joints are said once
            words = finding.message.split(repr(finding.subject), 1)[-1]
            alike.setdefault((finding.severity, words), []).append(finding)
        lines = [
            f"{first} Likewise {listed([finding.subject for finding in rest])}." if rest else str(first)
            for first, *rest in alike.values()
        ]
        return "\n".join([*lines, f"{summary}."])


def check(robot: Robot | Source) -> CheckResult:
    """Look for impossible or unlikely masses, wrong units, weak joints, and what loading had to ignore.

    `robot` is a robot, or what `load` takes.
    """
    robot = as_robot(robot)
    description = robot.description
    tree = Tree.of(description)
    findings = [
        *link_findings(robot, tree),
        *_scale_findings(robot, tree),
        *(finding for joint in tree.joints for finding in _unit_findings(joint)),
        *_weak_joints(robot, tree),
        *description.notes,
        *lock_findings(description),
    ]
    return CheckResult.of(findings)


def as_robot(robot: Robot | Source) -> Robot:
    """Without the warnings of `load`."""
    return robot if isinstance(robot, Robot) else Robot(read_description(robot))


def _scale_findings(robot: Robot, tree: Tree) -> Iterator[Finding]:
    mass, reach = sum(body.inertia.mass for body in robot.model.bodies), reach_of(tree)
    if mass > _HEAVIEST * max(reach, 0.3) ** 2:
        message = f"moves {mass:.4g} kg with a reach of {reach:.3g} m. The masses look like grams."
        yield Finding.on(robot.description, "error", "grams", message)


def _unit_findings(joint: Joint) -> Iterator[Finding]:
    limits, offset = joint.limits, float(np.linalg.norm(joint.origin.translation))
    widest = max((abs(x) for x in (limits.lower, limits.upper) if np.isfinite(x)), default=0.0)
    span = f"has limits [{limits.lower:g}, {limits.upper:g}]"
    if offset > _LONGEST:
        yield Finding.on(
            joint, "error", "millimetres", f"is {offset:.4g} m from its parent. Is that in millimetres?"
        )
    if joint.kind == "prismatic":
        if _LONGEST < widest < 1e4:
            yield Finding.on(joint, "warning", "millimetres", f"{span} m, which look like millimetres.")
    elif _DEGREE_LIMITS[0] < widest <= _DEGREE_LIMITS[1]:
        yield Finding.on(joint, "error", "degrees", f"{span} rad, which look like degrees.")
    elif _DEGREE_SPEEDS[0] <= limits.velocity <= _DEGREE_SPEEDS[1] and limits.velocity % 100:
        message = f"has a speed limit of {limits.velocity:g} rad/s, which looks like degrees a second."
        yield Finding.on(joint, "warning", "degrees", message)
    elif 0 < widest <= np.radians(2 * np.pi) and not joint.mimic:
        message = (
            f"turns only {np.degrees(widest):.3g}°. Were radians read as degrees, as MJCF does by default?"
        )
        yield Finding.on(joint, "warning", "degrees", message)


def _weak_joints(robot: Robot, tree: Tree) -> Iterator[Finding]:
    """Torque limits against gravity, over poses spread through the joints' ranges."""
    if not np.isfinite(robot.limits.effort).any():
        return
    needed = np.abs(robot.gravity_torque(sampled_poses(robot.model, _POSES, homing=False)))
    joints = {joint.name: joint for joint in tree.joints}
    for name, torques, limit in zip(robot.joint_names, needed.T, robot.limits.effort, strict=True):
        if share := float(np.mean(torques > limit)):
            unit = "N" if joints[name].kind == "prismatic" else "N m"
            message = (
                f"cannot hold the arm up in {max(share, 0.01):.0%} of its poses: gravity takes up to "
                f"{torques.max():.4g} {unit}, and its limit is {limit:g} {unit}."
            )
            yield Finding.on(joints[name], "error" if share > 0.5 else "warning", "effort", message)
