"""Closed loops, for every format: each becomes locks or mimic joints of the tree, or is refused."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armwright.errors import DescriptionError, listed
from armwright.findings import Finding, Severity
from armwright.model.coupling import Coupling
from armwright.model.description import Description, Drive, Joint, JointKind, JointLimits, Link, Loop, Mimic
from armwright.model.limits import RATES
from armwright.model.tips import is_finger, is_gripper, tool_rank
from armwright.model.tree import OPEN_THE_LOOP, Tree, by_name, fresh_name
from armwright.spatial import Inertia, Transform
from armwright.values import Array

WELD = np.array([[0.0, 0.0, 0.0], [0.1, 0.0, 0.0], [0.0, 0.1, 0.0]])  # points that tie two frames wholly
_MOST_JOINTS = 32  # in a loop that is not locked
_LARGEST_GRIPPER = 0.25  # m, between two pivots of a finger's linkage
_LARGEST_FINGER = 0.12  # m; the arms of desktop palletisers, which may carry fingers too, are longer
_LEAST_GAP, _GAP_PER_SPAN = 2e-5, 1e-4  # m, and a share: what a file's rounded numbers leave open
_SINGULAR = 1e-3  # of the largest singular value
_STRIDE = 0.2  # rad; a longer step could jump to another assembly of the linkage


@dataclass(frozen=True)
class _Rule:
    """position = Σ share · a free joint's position + offset."""

    shares: Mapping[str, float]
    offset: float = 0.0

    def substituted(self, rules: Mapping[str, _Rule]) -> _Rule:
        shares, offset = defaultdict[str, float](float), self.offset
        for name, k in self.shares.items():
            rule = rules.get(name, _Rule({name: 1.0}))
            offset += k * rule.offset
            for leader, share in rule.shares.items():
                shares[leader] += k * share
        return _Rule({name: k for name, k in shares.items() if k}, offset)


def open_loops(description: Description) -> Description:
    """The description as a tree with no `loops`, and with notes that say what became of each."""
    description = _with_one_parent_each(description)
    if not description.loops:
        return description
    tree = Tree.of(description)
    coupling = Coupling.of(replace(description, order=None), tree)
    given = {name: _Rule({x.leader: x.multiplier}, x.offset) for name, x in coupling.moving.items()}
    given |= {name: _Rule({}, position) for name, position in coupling.held.items()}
    rules, notes, gripped = given, [], list[str]()
    for loop in description.loops:
        linkage = _Linkage(loop, tree, rules)
        found, note = linkage.opened(description.name, gripped)
        rules = {name: rule.substituted(found) for name, rule in rules.items()}
        if note is None:
            gripped += found
        else:
            notes.append(note)
    if gripped:
        moved = any(name in description.locked for name in _around(gripped, description.loops, tree))
        message = (
            f"has a linkage in its gripper, whose motion cannot be modelled. It is held "
            f"{'where the locked joints put it' if moved else 'in the pose that the file gives it'}, with "
            f"its mass: {listed(gripped)} are locked."
        )
        notes.append(Finding.on(description, "warning", "loop", message))
    changed = {name: rule for name, rule in rules.items() if rule != given[name]}
    rest = {name: q for loop in description.loops for name, q in loop.rest.items()}
    linked = _around([name for name, rule in rules.items() if not rule.shares], description.loops, tree)
    notes = [*description.notes, *notes]
    description = replace(description, loops=(), linked=frozenset(linked), notes=tuple(notes))
    return _with_rules(_with_sums_in_range(description, changed, rest), changed)


class _Linkage:
    """One loop. Its joints are at G x + c, where x are the free joints that move them."""

    def __init__(self, loop: Loop, tree: Tree, rules: Mapping[str, _Rule]) -> None:
        self.loop, self.tree, self.sides = loop, tree, _sides(loop, tree)
        on_loop = {*self.sides[0], *self.sides[1]}
        self.joints = [joint for joint in tree.joints if joint.moves and joint in on_loop]
        own = [rules[joint.name] for joint in self.joints]
        self.free = list(dict.fromkeys(name for rule in own for name in rule.shares))
        self.locked = [joint.name for joint, rule in zip(self.joints, own, strict=True) if not rule.shares]
        self.leaders = {leader for name, rule in rules.items() for leader in rule.shares if leader != name}
        self.G = np.array([[rule.shares.get(name, 0.0) for name in self.free] for rule in own])
        self.G = self.G.reshape(len(own), len(self.free))
        self.c = np.array([rule.offset for rule in own])
        self.rest = np.array([loop.rest.get(joint.name, 0.0) for joint in self.joints])
        self.x_rest = np.array([loop.rest.get(name, 0.0) for name in self.free])

        first, second = (self._poses(side, self.rest) for side in self.sides)
        ends = _applied(first[-1], loop.points)
        self.targets = _applied(second[-1].inverse(), ends) if loop.targets is None else loop.targets
        moving = [
            pose.translation
            for side, poses in zip(self.sides, (first, second), strict=True)
            for joint, pose in zip(side, poses[1:], strict=True)
            if joint.moves
        ]
        pivots = np.reshape([*moving, *ends[:1]], (-1, 3))
        self.span = float(np.linalg.norm(np.ptp(pivots, axis=0))) if len(pivots) else 0.0
        self.tolerance = max(_LEAST_GAP, _GAP_PER_SPAN * self.span)

    def opened(self, robot: str, gripped: Sequence[str]) -> tuple[dict[str, _Rule], Finding | None]:
        """New rules for some free joints, and what to tell the user, which is None for a gripper's."""
        if not self.free:
            if (gap := self._width(self.c)) > self.tolerance:
                return {}, self._note("warning", f"is locked, but where it is open by {1000 * gap:.3g} mm.")
            return {}, self._note("note", "is locked, so it is no loop.")
        if len(self.joints) > _MOST_JOINTS:
            raise self._refusal()
        x = self._closed()
        if x is not None and self._stays_closed(x, np.eye(len(x))):
            return {}, self._note("note", "stays closed as its joints move.")
        motions = None if x is None else self._motions(x)
        rigid = bool(self.locked) and motions is not None and not motions.shape[1]
        if not rigid and len(self.free) == 1 and len(self.joints) - len(self.locked) > 1:
            return {}, self._note("warning", "is ignored, so its mimic joints must stand for it.")
        held = {
            name: _Rule({}, float(position))
            for name, position in zip(self.free, self.x_rest if x is None else x, strict=True)
        }
        if self._has_fingers() or set(gripped).intersection(self.locked):
            return held, None
        if rigid:
            return held, self._note(
                "note", f"is rigid with {listed(self.locked)} locked, so it is held still."
            )
        if x is not None and motions is not None and (rules := self._parallelogram(x, motions)):
            leaders = [name for name in self.free if name not in rules]
            message = f"is a parallelogram, in which {listed(list(rules))} now mimic {listed(leaders)}."
            return rules, self._note("warning", message)
        if self._is_gripper(robot):
            return held, None
        raise self._refusal()

    def _note(self, severity: Severity, predicate: str) -> Finding:
        return Finding(
            severity, "loop", self.loop.links[0], f"{self.loop.label} closes a loop that {predicate}"
        )

    def _refusal(self) -> DescriptionError:
        return DescriptionError(
            f"{self.loop.label} closes a loop, which cannot be modelled, through the joints "
            f"{listed([joint.name for joint in self.joints])}. {OPEN_THE_LOOP} Or lock them."
        )

    # Geometry

    def _poses(self, side: Sequence[Joint], q: Array) -> list[Transform]:
        """Of the link where the two sides part, and of each link along one side."""
        positions = dict(zip((joint.name for joint in self.joints), q.tolist(), strict=True))
        poses = [Transform()]
        for joint in side:
            poses.append(poses[-1] @ joint.transform(positions.get(joint.name, 0.0)))
        return poses

    def _gap(self, q: Array) -> Array:
        first, second = (self._poses(side, q)[-1] for side in self.sides)
        return (_applied(first, self.loop.points) - _applied(second, self.targets)).ravel()

    def _width(self, q: Array) -> float:
        return float(np.abs(self._gap(q)).max(initial=0.0))

    def _jacobian(self, q: Array, h: float = 1e-6) -> Array:
        """d gap / dx."""
        return np.array([self._gap(q + h * way) - self._gap(q - h * way) for way in self.G.T]).T / (2 * h)

    def _closed(self) -> Array | None:
        """The x that closes it, by Newton's method, as locked joints go from the file's pose to theirs."""
        if not len(self.loop.points):
            return None
        x, start = self.x_rest, self.rest - self.G @ self.x_rest
        stages = min(math.ceil(np.abs(self.c - start).max() / _STRIDE), 64)
        for c in np.linspace(start, self.c, stages + 1):
            for _ in range(20):
                if self._width(q := self.G @ x + c) < 1e-12:
                    break
                step = np.linalg.lstsq(self._jacobian(q), -self._gap(q), rcond=_SINGULAR)[0]
                x = x + step / max(1.0, np.abs(step).max() / _STRIDE)
                if np.abs(step).max() < 1e-12:
                    break
        return x if self._width(self.G @ x + self.c) <= self.tolerance else None

    def _motions(self, x: Array) -> Array:
        """Columns that span the velocities with which the loop stays closed."""
        _, values, rows = np.linalg.svd(self._jacobian(self.G @ x + self.c))
        return rows[np.count_nonzero(values > _SINGULAR * values[0]) :].T

    def _stays_closed(self, x: Array, ways: Array) -> bool:
        """Along straight lines in joint space, for up to a radian."""
        steps = np.random.default_rng(0).uniform(-1.0, 1.0, (6, ways.shape[1]))
        return all(self._width(self.G @ (x + ways @ step) + self.c) <= self.tolerance for step in steps)

    def _parallelogram(self, x: Array, motions: Array) -> dict[str, _Rule]:
        """The passive joints as linear functions of the driven ones, if they are so exactly."""
        chosen: list[int] = []
        for i in sorted(range(len(x)), key=lambda i: self._passivity(self.free[i])):
            if np.linalg.matrix_rank(motions[[*chosen, i]], _SINGULAR) > len(chosen):
                chosen.append(i)
        if not chosen or len(chosen) != motions.shape[1]:
            return {}
        K = motions @ np.linalg.inv(motions[chosen])
        K = np.where(np.abs(K - K.round()) < 0.02, K.round(), K)
        if not self._stays_closed(x, K):
            return {}
        offsets = (x - K @ x[chosen]).round(12) + 0.0
        return {
            name: _Rule(
                {self.free[j]: float(k) for j, k in zip(chosen, K[i], strict=True) if k}, float(offsets[i])
            )
            for i, name in enumerate(self.free)
            if i not in chosen
        }

    def _passivity(self, name: str) -> tuple[bool, bool, bool, int]:
        """Least for the joint that most likely has the motor."""
        joint = next(joint for joint in self.tree.joints if joint.name == name)
        depth = sum(x.moves for x in self.tree.above(joint.child))
        return name not in self.loop.driven, math.isinf(joint.limits.effort), name not in self.leaders, depth

    # Whether it is in a gripper

    def _carried(self) -> list[Joint]:
        """The loop's moving joints, and all joints beyond them."""
        starts = (next((joint for joint in side if joint.moves), None) for side in self.sides)
        return [x for joint in starts if joint for x in (joint, *self.tree.below(joint.child))]

    def _has_fingers(self) -> bool:
        names = [name for joint in self.joints for name in (joint.name, joint.child)]
        # A palletiser's last link may be named after the gripper that it carries.
        named = any(map(is_finger, names)) or all(is_gripper(joint.child) for joint in self.joints)
        padded = self._is_outermost() and any(is_finger(joint.child) for joint in self._carried())
        return (named and self.span <= _LARGEST_GRIPPER) or (padded and self.span <= _LARGEST_FINGER)

    def _is_outermost(self) -> bool:
        """It carries no tool's frame, and no further joint of the arm."""
        return not any(
            (joint.moves and not joint.mimic and joint not in self.joints) or tool_rank(joint.child) in (0, 1)
            for joint in self._carried()
        )

    def _is_gripper(self, robot: str) -> bool:
        """It is small and outermost, and sits on a hand or at the end of an arm."""
        if self.span > _LARGEST_GRIPPER or not self._is_outermost():
            return False
        palm = next(joint for side in self.sides for joint in side).parent
        arm = self.tree.above(palm)
        names = [robot, palm, *(x.child for x in (*self._carried(), *self.tree.joints_from[palm]))]
        if any(is_finger(x) or is_gripper(x) or tool_rank(x) == 0 for x in names):
            return True
        reach = sum(math.hypot(*x.origin.translation) for x in (*arm, self.joints[0]))
        return any(joint.moves for joint in arm) and reach > 3 * self.span


def _applied(pose: Transform, points: Array) -> Array:
    return points @ pose.rotation.T + pose.translation


def _sides(loop: Loop, tree: Tree) -> list[list[Joint]]:
    """The joints out to each of its two links, from the link where their paths part."""
    paths = [tree.above(link) for link in loop.links]
    shared = sum(a is b for a, b in zip(*paths, strict=False))
    return [path[shared:] for path in paths]


def _around(names: Sequence[str], loops: Sequence[Loop], tree: Tree) -> Iterator[str]:
    """The joints of the loops that these joints are in."""
    for loop in loops:
        joints = [joint.name for side in _sides(loop, tree) for joint in side]
        yield from joints if set(joints).intersection(names) else ()


def _with_one_parent_each(description: Description) -> Description:
    """A link that is the child of a second joint is split in two, and the halves are welded by a loop."""
    children = [joint.child for joint in description.joints]
    if len(set(children)) == len(children):
        return description
    links = by_name(description.links)
    joints_from = defaultdict(list)
    for joint in description.joints:
        joints_from[joint.parent].append(joint)
    reached, taken = links.keys() - children, {*links, *(joint.name for joint in description.joints)}
    waiting = [joint for joint in description.joints if joint.parent in reached]
    halves: dict[Joint, Joint] = {}
    loops = list(description.loops)
    for joint in waiting:  # breadth first, so the joint that is farther from the root closes the loop
        if joint.child not in reached:
            reached.add(joint.child)
            waiting += joints_from[joint.child]
        elif joint.child in links:
            name, whole = fresh_name(f"{joint.name}_closure", taken), links[joint.child]
            half = Inertia.from_parameters(whole.inertia.parameters / 2)
            links[whole.name], links[name] = replace(whole, inertia=half), Link(name, half, place=joint.place)
            halves[joint] = replace(joint, child=name)
            loops.append(Loop(joint.label, (name, whole.name), WELD, WELD))
    joints = [halves.get(joint, joint) for joint in description.joints]
    return replace(description, links=list(links.values()), joints=joints, loops=tuple(loops))


def _with_sums_in_range(
    description: Description, rules: Mapping[str, _Rule], rest: Mapping[str, float]
) -> Description:
    """The range of a joint that follows several is no box in q. Their soft limits become a box inside it.

    About the file's pose, the leaders share the follower's room on each side in proportion to their travels.
    """
    joints, notes = by_name(description.joints), list(description.notes)
    for follower, rule in ((joints[name], rule) for name, rule in rules.items() if len(rule.shares) > 1):
        if follower.limits.lower == follower.limits.upper:  # a placeholder, as on any mimic joint
            continue
        names, k = list(rule.shares), np.array(list(rule.shares.values()))
        box = np.array([joints[name].limits.soft_range for name in names])
        centre = np.clip([rest.get(name, 0.0) for name in names], *box.T)
        bounds = np.subtract(follower.limits.soft_range, rule.offset)  # of k · x
        inner = bounds + np.array([1, -1]) * min(np.ptp(bounds) / 4, _STRIDE)
        for i in range(len(k)):  # a file's pose may be at a stop, or past it
            centre[i] = np.clip(centre[i] + (np.clip(k @ centre, *inner) - k @ centre) / k[i], *box[i])
        lower, upper = bounds - k @ centre
        if not lower < 0 < upper:
            raise follower.error(f"follows {listed(names)}, whose ranges never bring it within its own.")
        narrowed = box.copy()
        for way, room in (-1, -lower), (1, upper):
            ends = np.arange(len(k)), (way * k > 0).astype(int)  # those that move the follower that way
            travels = np.abs(k * (box[ends] - centre))
            if travels.sum() > room + 1e-9:
                travels = np.minimum(travels, room)
                narrowed[ends] = centre + way * travels / k * room / travels.sum()
        if (narrowed != box).any():
            for name, (low, high) in zip(names, narrowed.tolist(), strict=True):
                joints[name] = joints[name].with_limits(soft_lower=low, soft_upper=high)
            ranges = " and ".join(f"[{low:.4g}, {high:.4g}]" for low, high in narrowed)
            message = (
                f"follows {listed(names)} at once. So that plans keep it in range, their soft limits are "
                f"narrowed to {ranges}. If you widen those, nothing checks this joint."
            )
            notes.append(Finding.on(follower, "warning", "narrowed", message))
    return replace(description, joints=list(joints.values()), notes=tuple(notes))


def _with_rules(description: Description, rules: Mapping[str, _Rule]) -> Description:
    links, joints, notes = list(description.links), list[Joint](), list(description.notes)
    locked, taken = dict(description.locked), {x.name for x in (*links, *description.joints)}
    for joint in description.joints:
        if (rule := rules.get(joint.name)) is None or not rule.shares:
            if rule and not joint.mimic:
                locked[joint.name] = rule.offset
            joints.append(joint)
            continue
        *others, (leader, k) = rule.shares.items()
        if others:  # a mimic joint has one leader, so a sum takes a joint for each term, all on one axis
            rates = [key for key in RATES if getattr(joint.limits, key) < math.inf]
            if lost := [*(f"{key} limit" for key in rates), *joint.drive.acting]:
                message = f"follows {listed(list(rule.shares))} at once, and loses its {', '.join(lost)}."
                notes.append(Finding.on(joint, "warning", "loop", message))
            kind: JointKind = "prismatic" if joint.kind == "prismatic" else "continuous"
            joint = replace(joint, kind=kind, limits=JointLimits(), drive=Drive())
        for other, share in others:
            name = fresh_name(f"{joint.name}_by_{other}", taken)
            links.append(Link(name, place=joint.place))
            joints.append(replace(joint, name=name, child=name, mimic=Mimic(other, share), urdf=None))
            joint = replace(joint, parent=name, origin=Transform())
        joints.append(replace(joint, mimic=Mimic(leader, k, rule.offset)))
    order = description.order and [name for name in description.order if name not in rules]
    return replace(description, links=links, joints=joints, locked=locked, order=order, notes=tuple(notes))
