"""Do two descriptions give the same poses and torques, and which links and joints make them differ?

To find those, the robots are compared link by link from the base outward, with every joint at 0. Where a
link is misplaced, the second robot is realigned from there on, so that the fault is named once.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armwright.analysis.check import as_robot
from armwright.errors import InputError, listed, unknown_name
from armwright.findings import Finding
from armwright.formats.reading import Source
from armwright.mechanics.dynamics import inverse_dynamics
from armwright.mechanics.kinematics import body_poses
from armwright.model.drive import HIDDEN_TERMS, SERVO_TERMS, TERMS
from armwright.model.model import WORLD, Body, Model, sampled_poses
from armwright.model.tree import Tree
from armwright.robot.robot import Robot
from armwright.spatial import Inertia, Transform, cross
from armwright.values import Array, as_positive

_STATES = 16  # few enough that running the mechanics on floats beats compiling them
_SMALLEST_SCALE = 1e-6  # of the largest torque of all, below which a joint's torque is only rounding
# Random states do not show these: they act near rest, through hidden state, towards a goal, or not as torque.
_UNSEEN_TERMS = ("stiction", "stribeck_velocity", *HIDDEN_TERMS, *SERVO_TERMS, "passive", "sensor_offset")
Kind = Literal["structure", "geometry", "inertia", "drive", "gearing", "gravity", "limits"]


@dataclass(frozen=True)
class DiffResult:
    """The errors are the largest over random states."""

    same: bool  # the same free joints, and poses, torques and drives within the tolerance
    position_error: float  # m
    rotation_error: float  # rad
    torque_error: float  # as a share of the joint's largest torque
    rigid_torque_error: float  # the same without the drives
    joints: dict[str, str]  # the first robot's joints, and what they were matched with
    frames: dict[str, str]  # the frames that were compared, likewise
    differences: tuple[Finding, ...]  # errors for what is to blame; notes for limits or gearing that differ

    @property
    def findings(self) -> tuple[Finding, ...]:
        """`differences`, by the name that every result has."""
        return self.differences

    def __str__(self) -> str:
        by_order = "" if all(a == b for a, b in self.joints.items()) else " (matched in order)"
        poses = f"{self.position_error:.3g} m and {self.rotation_error:.3g} rad"
        torques = (
            f"{100 * self.torque_error:.3g}%, or {100 * self.rigid_torque_error:.3g}% without the drives"
        )
        return "\n".join(
            [
                f"The robots {'give the same poses and torques' if self.same else 'differ'}.",
                f"Compared {len(self.joints)} joints{by_order} and {len(self.frames)} frames.",
                f"Poses and joint axes are at most {poses} apart.",
                f"Torques differ by at most {torques}.",
                *(f"  {found.code}: {found.message}" for found in self.differences),
            ]
        )


def diff(a: Robot | Source, b: Robot | Source, tolerance: float = 1e-6) -> DiffResult:
    """Compare two robots, or what `load` takes, and name the links and joints behind any difference.

    Joints and frames are matched by name. If too few joints share one, they are matched in order.
    `tolerance` is in m and rad for poses, and relative for torques.
    """
    tolerance = as_positive("The tolerance", tolerance)
    a, b = as_robot(a), as_robot(b)
    joints = _match_joints(a, b)
    pair = _RobotPair(a, b, joints, _match_frames(a.model, b.model), tolerance)
    in_a, in_b = _selection(a, list(joints)), _selection(b, list(joints.values()))
    q = sampled_poses(a.model, _STATES, homing=False) @ in_a.T
    qd, qdd = np.random.default_rng(1).uniform(-1.0, 1.0, (2, *q.shape))

    def torque_error(a: Robot, b: Robot) -> float:
        tau_a, tau_b = _torques(a.model, in_a, (q, qd, qdd)), _torques(b.model, in_b, (q, qd, qdd))
        scale = np.maximum(np.abs(tau_a), np.abs(tau_b)).max(axis=0)
        return float(np.max(np.abs(tau_a - tau_b) / np.maximum(scale, _SMALLEST_SCALE * scale.max() or 1.0)))

    gaps = [gap for state in q for gap in _pose_gaps(pair, state @ in_a, state @ in_b)]
    position, rotation = np.max(gaps or [(0.0, 0.0)], axis=0).tolist()
    torque, rigid = (torque_error(a, b), torque_error(a.rigid(), b.rigid())) if joints else (0.0, 0.0)
    same = len(joints) == a.dof == b.dof and max(position, rotation, torque) <= tolerance
    same = same and not any(_drive_differences(pair, _UNSEEN_TERMS))
    differences = tuple(found for found in _blame(pair) if not same or found.severity == "note")
    return DiffResult(same, position, rotation, torque, rigid, joints, pair.frames, differences)


def diff_data(result: DiffResult) -> dict[str, object]:
    """For JSON, in which a difference's code is its `kind`, and its message leaves out its subject."""
    differences = [
        {"kind": x.code, "subject": x.subject, "message": x.message.removeprefix(f"{x.subject}: ")}
        for x in result.differences
    ]
    return vars(result) | {"differences": differences}


def edited_alike(robots: Sequence[Robot], lock: Mapping[str, float], tip: str | None) -> Iterator[Robot]:
    """Each robot with the locks and the tip that it has names for. A name that none has is an error."""
    joints = dict.fromkeys(name for robot in robots for name in robot.joint_names)
    frames = dict.fromkeys(name for robot in robots for name in robot.frame_names)
    if unknown := [name for name in lock if name not in joints]:
        raise unknown_name("free joint", unknown[0], joints)
    if tip is not None and tip not in frames:
        raise unknown_name("frame", tip, frames)
    for robot in robots:
        locked = robot.with_locked({name: q for name, q in lock.items() if name in robot.joint_names})
        yield locked.with_tip(tip) if tip is not None and tip in robot.frame_names else locked


def _match_joints(a: Robot, b: Robot) -> dict[str, str]:
    in_b = set(b.joint_names)
    shared = {name: name for name in a.joint_names if name in in_b}
    in_order = dict(zip(a.joint_names, b.joint_names, strict=False))
    if a.dof == b.dof and shared.items() <= in_order.items():
        return in_order
    if not shared:
        raise InputError(
            f"The joints cannot be matched, by name or in order: one robot has {a.dof} "
            f"({listed(a.joint_names)}) and the other {b.dof} ({listed(b.joint_names)}). Lock the extra ones."
        )
    return shared


def _match_frames(a: Model, b: Model) -> dict[str, str]:
    """By name. Where no moving frame shares one, the tips stand for the rest."""
    frames = {name: name for name in a.frames if name in b.frames and name != "world"}
    if all(a.frames[name].body == WORLD for name in frames) and len(a.tips) == len(b.tips) == 1:
        frames[a.tips[0]] = b.tips[0]
    return frames


def _selection(robot: Robot, names: list[str]) -> Array:
    """Takes the values of the named joints to the robot's q, in which any other joint is 0."""
    return np.eye(robot.dof)[[robot.joint_names.index(name) for name in names]]


def _torques(model: Model, selection: Array, states: tuple[Array, Array, Array]) -> Array:
    rows = zip(*(values @ selection for values in states), strict=True)
    return np.array([inverse_dynamics(model, *state) for state in rows]) @ selection.T


def _pose_gaps(pair: _RobotPair, q_a: Array, q_b: Array) -> Iterator[tuple[float, float]]:
    a, b = pair.a.model, pair.b.model
    poses_a, poses_b = body_poses(a, q_a), body_poses(b, q_b)
    for i, k in pair.bodies.items():
        yield _axis_gap(poses_a[i], poses_b[k], a.bodies[i].prismatic)
    for name, other in pair.frames.items():
        in_a, in_b = a.frames[name], b.frames[other]
        yield _pose_gap(poses_a[in_a.body] @ in_a.placement, poses_b[in_b.body] @ in_b.placement)


def _difference(kind: Kind, subject: str, what: str) -> Finding:
    """`subject` is a link or joint, by its name in the first robot if it is there. Its value comes first."""
    return Finding("note" if kind in ("gearing", "limits") else "error", kind, subject, f"{subject}: {what}")


@dataclass(frozen=True)
class _RobotPair:
    a: Robot
    b: Robot
    joints: dict[str, str]
    frames: dict[str, str]
    tolerance: float

    @functools.cached_property
    def bodies(self) -> dict[int, int]:
        """Those of matched joints, and of mimic joints that share a name."""
        in_b = {body.joint: i for i, body in enumerate(self.b.model.bodies)}
        free = {*self.a.joint_names, *self.b.joint_names}
        joints = {**{name: name for name in in_b if name not in free}, **self.joints}
        return {i: in_b[joints[x.joint]] for i, x in enumerate(self.a.model.bodies) if x.joint in joints}


def _pose_gap(a: Transform, b: Transform) -> tuple[float, float]:
    """The distance and the angle between two poses."""
    chord = float(np.linalg.norm(a.rotation - b.rotation)) / math.sqrt(8)  # sin(angle / 2)
    return math.dist(a.translation, b.translation), 2 * math.asin(min(chord, 1.0))


def _axis_gap(a: Transform, b: Transform, prismatic: bool) -> tuple[float, float]:
    """The same between two joints' z axes. Only the direction of a slide matters."""
    z_a, z_b = a.rotation[:, 2], b.rotation[:, 2]
    distance = 0.0 if prismatic else math.hypot(*cross(z_a, b.translation - a.translation))
    return distance, math.atan2(math.hypot(*cross(z_a, z_b)), z_a @ z_b)


def _blame(pair: _RobotPair) -> Iterator[Finding]:
    a, b = pair.a, pair.b
    for robot, matched, which in (a, set(pair.joints), "first"), (b, set(pair.joints.values()), "second"):
        for name in robot.joint_names:
            if name not in matched:
                yield _difference(
                    "structure", name, f"a free joint only in the {which} robot, held at 0 here"
                )
    if not np.allclose(a.gravity, b.gravity, rtol=pair.tolerance, atol=pair.tolerance):
        yield _difference("gravity", "world", f"{a.gravity.tolist()} against {b.gravity.tolist()} m/s²")
    yield from _LinkComparison(pair).differences()
    yield from _drive_differences(pair, [term for term in TERMS if term != "gear_ratio"])
    yield from _joint_values(pair, "gearing", *_gearing(pair))
    yield from _joint_values(pair, "limits", vars(a.limits), vars(b.limits))


def _drive_differences(pair: _RobotPair, terms: Sequence[str]) -> Iterator[Finding]:
    sides = []
    for drives in pair.a.model.drives, pair.b.model.drives:
        # A Stribeck velocity means nothing without stiction.
        values = {**vars(drives), "stribeck_velocity": drives.stribeck_velocity * (drives.stiction > 0)}
        sides.append({term: values[term] for term in terms})
    return _joint_values(pair, "drive", *sides)


def _gearing(pair: _RobotPair) -> list[dict[str, Array]]:
    """Of both robots."""
    coupled = pair.a.model.drives.coupled or pair.b.model.drives.coupled
    sides = []
    for robot, names in (pair.a, pair.joints.keys()), (pair.b, pair.joints.values()):
        drives = robot.model.drives
        columns = dict(zip(robot.joint_names, drives.coupling.T, strict=True))
        shares = {f"coupling to {x}": columns[name] for x, name in zip(pair.joints, names, strict=True)}
        sides.append({"gear_ratio": drives.gear_ratio, **(shares if coupled else {})})
    return sides


def _joint_values(
    pair: _RobotPair, kind: Kind, a: dict[str, Array], b: dict[str, Array]
) -> Iterator[Finding]:
    in_a, in_b = ({name: i for i, name in enumerate(robot.joint_names)} for robot in (pair.a, pair.b))
    for name, other in pair.joints.items():
        values = {key: (a[key][in_a[name]], b[key][in_b[other]]) for key in a}
        unequal = [
            f"{key} {x:.7g} against {y:.7g}"
            for key, (x, y) in values.items()
            if not math.isclose(x, y, rel_tol=pair.tolerance)
        ]
        if unequal:
            yield _difference(kind, name, ", ".join(unequal))


class _RobotAtZero:
    """One robot with every joint at 0, in world coordinates."""

    def __init__(self, robot: Robot, matched: set[int]) -> None:
        self.model: Model = robot.model
        self.poses = body_poses(self.model, np.zeros(robot.dof))
        # A body whose joint has no match is held, so it counts as part of the one that carries it.
        self.host = {WORLD: WORLD}
        for i, body in enumerate(self.model.bodies):
            self.host[i] = i if i in matched else self.host[body.parent]
        self.links: dict[int, dict[str, Inertia]] = {host: {} for host in self.host.values()}
        loads = robot.description.payloads
        inertias = {link.name: link.inertia for link in robot.description.links}
        for name in self.model.frames:
            self.links[self.host_of(name)][name] = inertias[name] + loads.get(name, Inertia())

    def host_of(self, frame: str) -> int:
        return self.host[self.model.frames[frame].body]

    def pose(self, frame: str) -> Transform:
        return self.poses[self.model.frames[frame].body] @ self.model.frames[frame].placement

    def inertia(self, body: int) -> Inertia:
        return sum((part.transformed(self.pose(name)) for name, part in self.links[body].items()), Inertia())

    def heaviest(self, body: int) -> str:
        return max(self.links[body], key=lambda name: self.links[body][name].mass)


class _LinkComparison:
    def __init__(self, pair: _RobotPair) -> None:
        self.pair, self.tolerance = pair, pair.tolerance
        self.a = _RobotAtZero(pair.a, set(pair.bodies))
        self.b = _RobotAtZero(pair.b, set(pair.bodies.values()))
        self.partner = {WORLD: WORLD, **pair.bodies}
        self.tree = Tree.of(pair.a.description)
        self.body_of = {self.a.model.bodies[i].link: i for i in pair.bodies}
        self.aligned: dict[str, Transform] = {}  # by link of a: takes b's world coordinates to a's there
        self.reshaped: set[int] = set()  # the bodies in which a welded link is misplaced

    def differences(self) -> Iterator[Finding]:
        yield from self._geometry(self.tree.root, Transform())
        for joint in self.tree.joints:
            yield from self._geometry(joint.child, self.aligned[joint.parent])
        for link, i in self.body_of.items():
            yield from self._structure(self.a.model.bodies[i], self.b.model.bodies[self.partner[i]])
            yield from self._inertia(i, (self.aligned[link], self.aligned[self.tree.joint_to[link].parent]))

    def _structure(self, a: Body, b: Body) -> Iterator[Finding]:
        leader_a, leader_b = self.a.model.joint_names[a.coordinate], self.b.model.joint_names[b.coordinate]
        if self.partner[self.a.host[a.parent]] != self.b.host[b.parent]:
            yield _difference("structure", a.link, f"joint {a.joint} hangs from another link")
        if a.prismatic != b.prismatic:
            yield _difference("structure", a.link, f"joint {a.joint} slides in only one robot")
        rule_gap = max(abs(a.multiplier - b.multiplier), abs(a.offset - b.offset))
        if self.pair.joints.get(leader_a, leader_a) != leader_b or rule_gap > self.tolerance:
            rules = (
                f"{x.multiplier:g} × {name} + {x.offset:g}" for x, name in ((a, leader_a), (b, leader_b))
            )
            yield _difference("structure", a.link, f"joint {a.joint} follows {' against '.join(rules)}")

    def _geometry(self, link: str, alignment: Transform) -> Iterator[Finding]:
        if other := self.pair.frames.get(link):
            distance, angle = self._frame_gap(link, alignment)
            if self.partner[self.a.host_of(link)] != self.b.host_of(other):
                yield _difference("structure", link, "it moves with another joint")
            if max(distance, angle) > self.tolerance:
                apart = "apart" if other == link else f"from {other}"
                yield _difference("geometry", link, f"placed {distance:.3g} m and {angle:.3g} rad {apart}")
                # The link has moved, with all beyond it, or else only its frame is drawn elsewhere.
                shift = self.a.pose(link) @ self.b.pose(other).inverse()
                alignment = min(alignment, shift, key=lambda T: self._mismatches(link, T))
                self.reshaped.update([] if link in self.body_of else [self.a.host_of(link)])
        self.aligned[link] = alignment
        if link in self.body_of:
            distance, angle = self._axis_gap(self.body_of[link], alignment)
            if max(distance, angle) > self.tolerance:
                axes = f"the axes of joint {self.tree.joint_to[link].name}"
                yield _difference("geometry", link, f"{axes} are {distance:.3g} m and {angle:.3g} rad apart")

    def _mismatches(self, link: str, alignment: Transform) -> int:
        """How many axes and frames of a link and its children an alignment leaves apart."""
        near = [link, *(joint.child for joint in self.tree.joints_from[link])]
        gaps = [self._axis_gap(self.body_of[name], alignment) for name in near if name in self.body_of]
        gaps += [self._frame_gap(name, alignment) for name in near if name in self.pair.frames]
        return sum(max(gap) > self.tolerance for gap in gaps)

    def _axis_gap(self, i: int, alignment: Transform) -> tuple[float, float]:
        T_b = alignment @ self.b.poses[self.partner[i]]
        return _axis_gap(self.a.poses[i], T_b, self.a.model.bodies[i].prismatic)

    def _frame_gap(self, name: str, alignment: Transform) -> tuple[float, float]:
        return _pose_gap(self.a.pose(name), alignment @ self.b.pose(self.pair.frames[name]))

    def _inertia(self, i: int, alignments: tuple[Transform, ...]) -> Iterator[Finding]:
        """Only the sum over a body matters; then the links in it tell which one is to blame."""
        T_body_world = self.a.poses[i].inverse()
        in_a, in_b = self.a.inertia(i).transformed(T_body_world), self.b.inertia(self.partner[i])
        gaps = [self._inertia_gap(in_a, in_b.transformed(T_body_world @ T)) for T in alignments]
        if not all(gaps):
            return
        links_a, links_b = self.a.links[i], self.b.links[self.partner[i]]
        named = {name: self._inertia_gap(links_a[name], links_b[name]) for name in links_a if name in links_b}
        if any(links_a[name].mass for name in named):  # or else the files name their links differently
            for links, others, which in (links_a, links_b, "first"), (links_b, links_a, "second"):
                extra = {name: part.mass for name, part in links.items() if name not in others and part.mass}
                named.update(
                    {name: f"{mass:.7g} kg only in the {which} robot" for name, mass in extra.items()}
                )
        if not any(named.values()) and i not in self.reshaped:
            named = {self.a.heaviest(i): gaps[0]}
        yield from (_difference("inertia", name, gap) for name, gap in named.items() if gap)

    def _inertia_gap(self, a: Inertia, b: Inertia) -> str:
        tensor_gap = np.abs(a.central_tensor - b.central_tensor).max()
        gaps = []
        if not math.isclose(a.mass, b.mass, rel_tol=self.tolerance):
            gaps.append(f"mass {a.mass:.7g} against {b.mass:.7g} kg")
        if math.dist(a.com, b.com) > self.tolerance:
            gaps.append(f"centres of mass {math.dist(a.com, b.com):.3g} m apart")
        if tensor_gap > self.tolerance * max(np.abs(a.central_tensor).max(), 1e-6 * np.abs(a.tensor).max()):
            gaps.append(f"tensors up to {tensor_gap:.3g} kg m² apart")
        return ", ".join(gaps)
