"""The shape of a description: one root, one parent a link, and no loops."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from armwright.errors import DescriptionError, listed, unknown_name
from armwright.model.description import Description, Joint, Link

MOST_LINKS = 10_000
MOST_MOVING_JOINTS = 5_000
OPEN_THE_LOOP = "Remove one joint of the loop, and make its other passive joints mimic the driven one."

LinkOrJoint = TypeVar("LinkOrJoint", Link, Joint)


@dataclass(frozen=True)
class Tree:
    root: str
    links: Mapping[str, Link]
    joints: Sequence[Joint]  # depth first, siblings as in the file
    joint_to: Mapping[str, Joint]  # by child link
    joints_from: Mapping[str, Sequence[Joint]]  # by parent link

    @staticmethod
    def of(description: Description) -> Tree:
        """The tree, or the error that says why the description is none."""
        check_size(description.place, len(description.links), sum(j.moves for j in description.joints))
        links = by_name(description.links)
        if not links:
            raise description.error("has no links.")
        joint_to = _parent_joints(by_name(description.joints).values(), links)
        joints_from: dict[str, list[Joint]] = {name: [] for name in links}
        for joint in description.joints:
            joints_from[joint.parent].append(joint)

        roots = [name for name in links if name not in joint_to]
        if len(roots) > 1:
            raise links[roots[1]].error(
                f"is not joined to {roots[0]!r}. A robot has one root link, and this one has {len(roots)}: "
                f"{listed(roots)}. Add a fixed joint, or remove the stray link."
            )
        joints = [joint for root in roots for joint in _depth_first(root, joints_from)]
        if len(joints) < len(joint_to):
            reached = {joint.child for joint in joints}
            raise _cycle_error(next(name for name in joint_to if name not in reached), joint_to)
        return Tree(roots[0], links, joints, joint_to, joints_from)

    def welded_to_root(self) -> set[str]:
        """The links that no joint moves."""
        still = {self.root}
        for joint in self.joints:
            if joint.parent in still and not joint.moves:
                still.add(joint.child)
        return still

    def above(self, link: str) -> list[Joint]:
        """The joints from the root out to a link."""
        path = []
        while link in self.joint_to:
            path.append(self.joint_to[link])
            link = path[-1].parent
        return path[::-1]

    def below(self, link: str) -> list[Joint]:
        """The joints beyond a link, depth first."""
        return _depth_first(link, self.joints_from)


def check_size(place: str, links: int, moving_joints: int = 0) -> None:
    for count, most, kind in (
        (links, MOST_LINKS, "links"),
        (moving_joints, MOST_MOVING_JOINTS, "moving joints"),
    ):
        if count > most:
            raise DescriptionError(f"{place or 'The robot'} has {count:,} {kind}; the limit is {most:,}.")


def fresh_name(wanted: str, taken: set[str]) -> str:
    """`wanted`, numbered if it is in `taken`, to which the result is added."""
    name = wanted if wanted not in taken else f"{wanted}_{len(taken)}"
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def by_name(parts: Iterable[LinkOrJoint]) -> dict[str, LinkOrJoint]:
    named: dict[str, LinkOrJoint] = {}
    for part in parts:
        if part.name in named:
            first = named[part.name].place
            raise part.error(f"is a duplicate: the name is already used{f' at {first}' if first else ''}.")
        named[part.name] = part
    return named


def _parent_joints(joints: Iterable[Joint], links: Mapping[str, Link]) -> dict[str, Joint]:
    joint_to: dict[str, Joint] = {}
    for joint in joints:
        for role, name in ("parent link", joint.parent), ("child link", joint.child):
            if name not in links:
                raise DescriptionError(f"{joint.label}: {unknown_name(role, name, links)}")
        if joint.child in joint_to:
            raise joint.error(
                f"closes a loop, which cannot be modelled: link {joint.child!r} is already the child of "
                f"joint {joint_to[joint.child].name!r}. {OPEN_THE_LOOP}"
            )
        joint_to[joint.child] = joint
    return joint_to


def _depth_first(link: str, joints_from: Mapping[str, Sequence[Joint]]) -> list[Joint]:
    ordered, waiting = [], list(reversed(joints_from[link]))
    while waiting:
        ordered.append(waiting.pop())
        waiting.extend(reversed(joints_from[ordered[-1].child]))
    return ordered


def _cycle_error(link: str, joint_to: Mapping[str, Joint]) -> DescriptionError:
    """Going up from a link that no root reaches ends in a cycle."""
    seen: dict[str, int] = {}
    while link not in seen:
        seen[link] = len(seen)
        link = joint_to[link].parent
    cycle = list(seen)[seen[link] :]
    return joint_to[link].error(f"is on a cycle, a closed loop through {listed(cycle)}. {OPEN_THE_LOOP}")
