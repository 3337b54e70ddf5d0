"""A joint's <limit> and <safety_controller>."""

import math
from collections.abc import Callable

from armwright.findings import Severity
from armwright.formats.xml import Node
from armwright.model.description import JointLimits

ACCELERATIONS = ("acceleration", "deceleration", "drake:acceleration")  # the lowest holds both ways
Tell = Callable[[Severity, str], None]  # takes a remark whose subject is the joint


def read_limits(joint: Node, bounded: bool, tell: Tell) -> JointLimits:
    limit, values = joint.optional("limit"), {}
    if limit is not None:
        values = {key: limit.number(key, math.inf) for key in ("velocity", "jerk", "effort")}
        if given := {abs(limit.number(key)) or math.inf for key in ACCELERATIONS if key in limit.attrib}:
            values["acceleration"] = min(given)
            if len(given) > 1:
                tell("note", f"keeps to the lowest of its limits on acceleration, {min(given):g}, both ways.")
    if bounded:
        lower, upper = values["lower"], values["upper"] = _range(joint, limit, tell)
        if (safety := joint.optional("safety_controller")) is not None:
            soft = safety.number("soft_lower_limit", -math.inf), safety.number("soft_upper_limit", math.inf)
            if max(lower, soft[0]) < min(upper, soft[1]):
                values["soft_lower"], values["soft_upper"] = soft
            elif lower < upper:
                tell("warning", "has soft limits that leave no range. They are ignored.")
    return JointLimits(**values)


def _range(joint: Node, limit: Node | None, tell: Tell) -> tuple[float, float]:
    """Ends that are crossed are left to be refused, unless it is plain what they mean."""
    if limit is None or not ("lower" in limit.attrib or "upper" in limit.attrib):
        if not joint.all("mimic"):
            tell("warning", "has no lower and upper limit, so it is unbounded.")
        return -math.inf, math.inf
    lower, upper = limit.number("lower", 0.0), limit.number("upper", 0.0)
    if lower > upper and lower == -upper:
        tell("warning", "has a lower limit above its upper. They are swapped.")
        return upper, lower
    if lower > upper and joint.all("mimic"):  # its leader's range still holds
        tell("warning", "has a lower limit above its upper. Both are ignored.")
        return -math.inf, math.inf
    return lower, upper
