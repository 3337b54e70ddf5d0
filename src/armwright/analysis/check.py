"""Finding what is wrong with a description."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import get_args

import numpy as np

from armwright.errors import listed
from armwright.findings import Finding, Severity
from armwright.formats.reading import Source, lock_findings, mimic_findings, read_description
from armwright.mechanics.mass_solver import inertia_scales, singular_joint
from armwright.model.description import Joint, Link
from armwright.model.model import WORLD, sampled_poses
from armwright.model.tree import Tree
from armwright.robot.robot import Robot
from armwright.spatial.inertia import inertia_fault

_LONGEST = 30.0  # m; the longest arms built, in orbit and on concrete pumps, have shorter links
_HEAVIEST = 2000.0  # kg per m^2 of reach; an arm that lifts cars has about a tenth of this
_DEGREE_LIMITS = (13.0, 720.0)  # over two turns if radians; beyond it, a stand-in for "no limit"
_DEGREE_SPEEDS = (45.0, 900.0)
_POSES = 512
_SINGULAR_POSES = 16
_SOLID = 1e-11  # of the largest inertia that a joint moves: well above what counts as singular
_DENSEST = 22_600.0  # kg/m^3, osmium
_PLACEHOLDER = 0.011  # kg; files give frames a token mass up to this
_OUTSIZED = 3.0  # times the next heaviest; a UR5e's upper arm, at 2.1, is about the most in real arms
_SHORTEST = 0.1  # of the reach: the size granted to a link whose joints coincide, as in a wrist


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
        *_link_findings(robot, tree),
        *_scale_findings(robot, tree),
        *(finding for joint in tree.joints for finding in _unit_findings(joint)),
        *_weak_joints(robot, tree),
        *_singular_joints(robot, tree),
        *_missing_rotors(robot),
        *description.notes,
        *lock_findings(description),
        *mimic_findings(description),
    ]
    return CheckResult.of(findings)


def as_robot(robot: Robot | Source) -> Robot:
    """Without the warnings of `load`."""
    return robot if isinstance(robot, Robot) else Robot(read_description(robot))


def _scale_findings(robot: Robot, tree: Tree) -> Iterator[Finding]:
    mass, reach = sum(body.inertia.mass for body in robot.model.bodies), _reach(tree)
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
    if not np.isfinite(robot.limits.effort).any() or robot.model.massless:
        return
    needed = np.abs(robot.gravity_torque(sampled_poses(robot.model, _POSES, homing=False)))
    joints = {joint.name: joint for joint in tree.joints}
    for name, torques, limit in zip(robot.joint_names, needed.T, robot.limits.effort, strict=True):
        if limit and (share := float(np.mean(torques > limit))):  # a passive joint is meant to swing
            unit = "N" if joints[name].kind == "prismatic" else "N m"
            message = (
                f"cannot hold the arm up in {max(share, 0.01):.0%} of its poses: gravity takes up to "
                f"{torques.max():.4g} {unit}, and its limit is {limit:g} {unit}."
            )
            yield Finding.on(joints[name], "error" if share > 0.5 else "warning", "effort", message)


def _singular_joints(robot: Robot, tree: Tree) -> Iterator[Finding]:
    """Where forward dynamics, and so every simulation, would fail. Bodies that are all solid never do."""
    model = robot.model
    least = _SOLID * inertia_scales(model).max(initial=0.0)
    inertias = [body.inertia for body in model.bodies]
    if model.massless or all(min(x.mass, *np.linalg.eigvalsh(x.central_tensor)) > least for x in inertias):
        return
    poses = sampled_poses(model, max(2, min(_SINGULAR_POSES, 200 // model.dof)), homing=False)
    square = np.where(model.prismatic, 0.0, np.round(poses / (np.pi / 2)) * (np.pi / 2))  # where axes line up
    square = np.unique(np.clip([0.0 * poses[0], *square], model.limits.lower, model.limits.upper), axis=0)
    anywhere = singular_joint(model, poses[0])
    for q in square if anywhere is None else poses[:1]:
        if (i := singular_joint(model, q)) is not None:
            joint = next(joint for joint in tree.joints if joint.name == model.joint_names[i])
            where = f" at q = [{', '.join(f'{x + 0.0:.4g}' for x in q)}]" if anywhere is None else ""
            message = (
                f"has no inertia of its own to accelerate{where}, so the mass matrix is singular. Give "
                f"{joint.child!r} moments of inertia, or the joint a rotor inertia."
            )
            yield Finding.on(joint, "warning" if anywhere is None else "error", "singular", message)
            return


def _missing_rotors(robot: Robot) -> Iterator[Finding]:
    bare = [
        name for name, x in zip(robot.joint_names, robot.model.drives.rotor_inertia, strict=True) if not x
    ]
    if bare and not robot.model.massless:
        which = "" if len(bare) == robot.dof else f" on {listed(bare)}"
        message = (
            f"has no rotor inertia{which}. Behind a gearbox a rotor often outweighs its link, so torques "
            "and gains from this model will be too low. Take it from the data sheets, or identify it."
        )
        yield Finding.on(robot.description, "note", "rotor", message)


def _reach(tree: Tree) -> float:
    """The longest path from a first moving joint outward, slides included."""
    still, reach = tree.welded_to_root(), dict.fromkeys(tree.links, 0.0)
    for joint in tree.joints:
        stroke = joint.limits.upper - joint.limits.lower if joint.kind == "prismatic" else 0.0
        step = 0.0 if joint.parent in still else math.hypot(*joint.origin.translation)
        reach[joint.child] = reach[joint.parent] + step + (stroke if math.isfinite(stroke) else 0.0)
    return max(reach.values())


def _link_findings(robot: Robot, tree: Tree) -> Iterator[Finding]:
    yield from _missing_masses(robot, tree)
    yield from _outsized_masses(robot, tree)
    sizes = _body_sizes(robot, tree)
    for link in tree.links.values():
        frame = robot.model.frames[link.name]
        moves = frame.body != WORLD
        severity: Severity = "error" if moves else "warning"
        if fault := inertia_fault(link.inertia):
            code = "mass" if link.inertia.mass < 0 else "inertia"
            yield Finding.on(link, severity, code, f"{fault}.")
        elif link.inertia.mass == 0 and not link.massless:
            yield Finding.on(link, severity, "mass", "has moments of inertia but no mass.")
        elif link.inertia.mass > _PLACEHOLDER and moves:
            distance = min(
                np.linalg.norm(point) for point in (link.inertia.com, frame.placement.apply(link.inertia.com))
            )
            yield from _proportions(link, float(distance), sizes[frame.body])


def _missing_masses(robot: Robot, tree: Tree) -> Iterator[Finding]:
    bodies = robot.model.bodies
    empty = [i for i, body in enumerate(bodies) if body.inertia.mass == 0 and not body.inertia.tensor.any()]
    if len(empty) == len(bodies) > 1:
        names = listed([body.link for body in bodies])
        yield Finding.on(robot.description, "error", "mass", f"has no mass on any moving link: {names}.")
        return
    carried = [body.inertia.mass for body in bodies]
    for i in reversed(range(len(bodies))):
        if bodies[i].parent != WORLD:
            carried[bodies[i].parent] += carried[i]
    for i in empty:
        link = tree.links[bodies[i].link]
        welded = tree.joints_from[link.name]
        if link.name.endswith("_axis") and len(welded) == 1 and not welded[0].moves:
            link = tree.links[welded[0].child]  # the file's own link, not the frame put on its joint's axis
        # A bare link whose joints meet is how files write a universal or ball joint.
        gimbal = not link.shapes and not any(joint.origin.translation.any() for joint in welded)
        severity: Severity = "note" if gimbal and carried[i] else "error"
        yield Finding.on(link, severity, "mass", "moves but has no mass.")


def _outsized_masses(robot: Robot, tree: Tree) -> Iterator[Finding]:
    """A link within a chain that far outweighs all before and beyond it. A base, torso or tool may do so."""
    bodies = robot.model.bodies
    masses, children = [body.inertia.mass for body in bodies], Counter(body.parent for body in bodies)
    before, beyond = (dict.fromkeys(range(WORLD, len(bodies)), 0.0) for _ in range(2))
    for i, body in enumerate(bodies):
        if body.parent != WORLD:
            before[i] = max(before[body.parent], masses[body.parent])
    for i, body in reversed(list(enumerate(bodies))):
        beyond[body.parent] = max(beyond[body.parent], beyond[i], masses[i])
    for link in tree.links.values():
        i = robot.model.frames[link.name].body
        inner = children[i] == 1 and min(before[i], beyond[i]) > _PLACEHOLDER
        if inner and link.inertia.mass > _OUTSIZED * (heaviest := max(before[i], beyond[i])):
            message = (
                f"has {link.inertia.mass:.4g} kg, {link.inertia.mass / heaviest:.2g} times as much as any "
                "moving link before or beyond it."
            )
            yield Finding.on(link, "warning", "mass", message)


def _body_sizes(robot: Robot, tree: Tree) -> list[float]:
    """How far each body is known to extend from its joint: to its frames, shapes and neighbouring joints."""
    model, least = robot.model, max(_SHORTEST * _reach(tree), 0.05)
    own, around = [0.0] * len(model.bodies), [least] * len(model.bodies)
    for name, frame in model.frames.items():
        if frame.body != WORLD:
            solids = [
                shape for shape in tree.links[name].shapes if shape.kind != "mesh" and not shape.assumed
            ]
            ends = [math.hypot(*s.origin.translation) + math.hypot(*s.size) / 2 for s in solids]
            own[frame.body] = max(
                own[frame.body], math.hypot(*frame.placement.translation) + max(ends, default=0.0)
            )
    for i, body in enumerate(model.bodies):
        length, limits = math.hypot(*body.placement.translation), tree.joint_to[body.link].limits
        stroke = limits.upper - limits.lower if body.prismatic else 0.0
        around[i] = max(around[i], length, stroke)
        if body.parent != WORLD:
            own[body.parent] = max(own[body.parent], length)
    return list(map(max, own, around))


def _proportions(link: Link, distance: float, size: float) -> Iterator[Finding]:
    mass, known = link.inertia.mass, f"but the link spans about {size:.3g} m"
    # The root mean square distance of the mass from its centre is sqrt(trace(I) / 2m).
    spread = math.sqrt(max(np.trace(link.inertia.central_tensor), 0.0) / (2 * mass))
    if distance > 2 * size:
        message = f"has its centre of mass {distance:.3g} m away, {known}."
        if distance > 30 * size:
            yield Finding.on(link, "error", "centre-of-mass", f"{message} Is that in millimetres?")
        else:
            yield Finding.on(link, "warning", "centre-of-mass", message)
    message = f"has a radius of gyration of {spread:.3g} m, {known}."
    if spread > 15 * size:
        yield Finding.on(link, "error", "gyration", f"{message} Is the tensor in other units?")
    elif spread > 1.1 * size:
        yield Finding.on(link, "warning", "gyration", message)
    elif spread <= 1e-6 * max(distance, size):
        yield Finding.on(link, "note", "gyration", "is a point mass.")
    elif (density := mass / (4 / 3 * math.pi * (5 / 3 * spread**2) ** 1.5)) > _DENSEST:
        # No body of that spread can be less dense than the uniform ball.
        message = (
            f"has a radius of gyration of {spread:.3g} m, so its {mass:.4g} kg would be {density:.3g} kg/m³, "
            "denser than any metal. The mass is too large (grams?), or the tensor too small."
        )
        yield Finding.on(link, "warning", "gyration", message)
