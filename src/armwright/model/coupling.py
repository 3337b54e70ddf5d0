"""Which joints are free, which follow a free joint, and which are held still."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from armwright.errors import DescriptionError, InputError, listed, unknown_name
from armwright.model.description import Description, Joint, Mimic
from armwright.model.tree import Tree
from armwright.values import LARGEST


@dataclass(frozen=True)
class Coupling:
    free: tuple[Joint, ...]  # in the order of q
    moving: Mapping[str, Mimic]  # each joint that moves, as a function of a free joint
    held: Mapping[str, float]  # locked joints and their followers, with their positions

    @staticmethod
    def of(description: Description, tree: Tree) -> Coupling:
        joints = {joint.name: joint for joint in tree.joints if joint.moves}
        for name in description.locked:
            if name not in joints:
                raise unknown_name("moving joint", name, joints)
        leaders = {name: joint for name, joint in joints.items() if joint.mimic is None}
        locked = {name: j.limits.lower for name, j in leaders.items() if j.limits.lower == j.limits.upper}
        locked.update(description.locked)

        moving, held = {}, {}
        for name, rule in _resolve_mimics(joints).items():
            if rule.leader in locked:
                held[name] = rule.multiplier * locked[rule.leader] + rule.offset
            else:
                moving[name] = rule
            if name in locked and not math.isclose(locked[name], held.get(name, math.nan), abs_tol=1e-9):
                raise InputError(
                    f"Joint {name!r} mimics {rule.leader!r}, so it cannot be locked apart from it. "
                    f"Lock {rule.leader!r}, which holds its followers too."
                )
        free = {name: joint for name, joint in leaders.items() if name not in locked}
        return Coupling(tuple(free[name] for name in _order(description, free)), moving, held)


def _resolve_mimics(joints: Mapping[str, Joint]) -> dict[str, Mimic]:
    """Each joint as a function of the joint at the head of its chain of leaders."""
    resolved = {name: Mimic(name) for name, joint in joints.items() if joint.mimic is None}
    for name in joints:
        chain: dict[str, Mimic] = {}
        while name not in resolved:
            joint, mimic = joints[name], joints[name].mimic or Mimic(name)
            if name in chain:
                raise joint.error(f"is on a cycle of joints that mimic each other: {listed(list(chain))}.")
            if mimic.leader not in joints:
                cause = unknown_name("moving joint", mimic.leader, joints)
                raise DescriptionError(f"{joint.label} mimics a joint that is missing or fixed. {cause}")
            chain[name], name = mimic, mimic.leader
        for follower, mimic in reversed(chain.items()):
            head, factor = resolved[mimic.leader], mimic.multiplier
            rule = Mimic(head.leader, factor * head.multiplier, factor * head.offset + mimic.offset)
            if max(abs(rule.multiplier), abs(rule.offset)) > LARGEST:
                raise joints[follower].error(f"follows {head.leader!r} with a factor over {LARGEST:g}.")
            resolved[follower] = rule
    return resolved


def _order(description: Description, free: Mapping[str, Joint]) -> Sequence[str]:
    if description.order is None:
        return tuple(free)
    for name in description.order:
        if name not in free:
            raise unknown_name("free joint", name, free)
    if len(description.order) != len(free) or set(description.order) != set(free):
        raise InputError(f"A joint order must name each free joint once: {listed(list(free), 40)}.")
    return description.order
