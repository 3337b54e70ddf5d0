"""The limits of the free joints: their own, narrowed by those of the joints that mimic them."""

import math
from collections.abc import Iterator
from dataclasses import replace

from armwright.findings import Finding
from armwright.model.coupling import Coupling
from armwright.model.description import Joint, JointLimits, Mimic
from armwright.model.tips import is_finger, is_gripper
from armwright.model.tree import Tree

RATES = ("velocity", "acceleration", "jerk")
_SLIVER = 0.05  # of a range: what a wrong sign and a little play leave of it


def bound_limits(tree: Tree, coupling: Coupling) -> tuple[dict[str, JointLimits], list[Finding]]:
    """By free joint, in the order of q; and a finding for each follower whose range matters or is wrong."""
    limits = {joint.name: _with_soft_range(joint.limits) for joint in coupling.free}
    limits |= {x.name: replace(limits[x.name], effort=0.0) for x in coupling.free if x.drive.passive}
    notes = []
    for joint, rule in _followers(tree, coupling):
        own, felt = limits[rule.leader], _seen_from_leader(joint.limits, rule)
        own = replace(own, **{key: min(getattr(own, key), getattr(felt, key)) for key in RATES})
        narrowed = replace(
            own,
            lower=max(own.lower, felt.lower),
            upper=min(own.upper, felt.upper),
            soft_lower=max(own.soft_lower, felt.soft_lower),
            soft_upper=min(own.soft_upper, felt.soft_upper),
        )
        if _width(narrowed) > 0 and _width(narrowed) >= _SLIVER * min(_width(own), _width(felt), 1.0):
            if _width(narrowed) < 0.99 * _width(own):
                message = (
                    f"has limits that narrow the range of its leader {rule.leader!r} from {_ends(own)} to "
                    f"{_ends(narrowed)}. If the arm goes farther, widen this joint's limits."
                )
                in_hand = any(is_finger(name) or is_gripper(name) for name in (joint.name, rule.leader))
                expected = in_hand or math.isinf(_width(own))
                notes.append(Finding.on(joint, "note" if expected else "warning", "narrowed", message))
            own = narrowed
        else:
            message = (
                f"has the range {_ends(joint.limits)}, which would leave its leader {rule.leader!r} no "
                "room to move. It is taken for a mistake, and ignored."
            )
            notes.append(Finding.on(joint, "warning", "limits", message))
        limits[rule.leader] = own
    return limits, notes


def _followers(tree: Tree, coupling: Coupling) -> Iterator[tuple[Joint, Mimic]]:
    for joint in tree.joints:
        if joint.mimic and (rule := coupling.moving.get(joint.name)) and rule.multiplier:
            yield joint, rule


def _with_soft_range(limits: JointLimits) -> JointLimits:
    lower, upper = limits.soft_range
    return JointLimits(**vars(limits) | {"soft_lower": lower, "soft_upper": upper})


def _seen_from_leader(limits: JointLimits, rule: Mimic) -> JointLimits:
    """leader = (follower - offset) / multiplier. Effort is the leader's to give, so it is not passed on."""
    (lower, upper), (soft_lower, soft_upper) = (
        sorted((end - rule.offset) / rule.multiplier for end in ends)
        for ends in ((limits.lower, limits.upper), limits.soft_range)
    )
    rates = {key: getattr(limits, key) / abs(rule.multiplier) for key in RATES}
    return JointLimits(lower, upper, **rates, soft_lower=soft_lower, soft_upper=soft_upper)


def _ends(limits: JointLimits) -> str:
    lower, upper = limits.soft_range
    return f"[{lower:g}, {upper:g}]"


def _width(limits: JointLimits) -> float:
    return limits.soft_upper - limits.soft_lower
