"""The limits that a trajectory is made for: the robot's, the caller's own, and a margin."""

import functools
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError, unknown_name
from armwright.findings import Finding
from armwright.model.model import Limits
from armwright.paths.ends import MEASURED
from armwright.robot.robot import Robot, require_robot
from armwright.trajectory.trajectory import LARGEST_GAP
from armwright.values import Array, as_number, as_positive, per_joint

RATES = ("velocity", "acceleration", "jerk", "effort")  # the limits on a magnitude
WITHOUT_JERK = ("velocity", "acceleration", "effort")  # for shapes whose acceleration steps
_SAFE_ACCELERATION = 4.0, 1.0  # rad/s² and m/s²
_UNITS = {"position": "{}", "velocity": "{}/s", "acceleration": "{}/s²", "jerk": "{}/s³"}


class LimitOptions(TypedDict, total=False):
    """Each limit is one number or one a joint, and replaces the robot's. `margin` is the share kept back.

    `max_tool_speed` caps the speed of the tip, in m/s. The margin does not apply to it.
    """

    max_velocity: ArrayLike | None
    max_acceleration: ArrayLike | None
    max_jerk: ArrayLike | None
    max_effort: ArrayLike | None
    max_tool_speed: float | None
    margin: float


class InfeasibleError(InputError):
    """No motion of the kind asked for keeps within the limits.

    `joint` names the joint at fault, if one is. `place` is the share of the path, from 0 to 1, at which it
    fails, and `q` the position there.
    """

    def __init__(
        self, message: str, joint: str | None = None, place: float | None = None, q: Array | None = None
    ) -> None:
        super().__init__(message)
        self.joint, self.place, self.q = joint, place, q


@dataclass(frozen=True, eq=False)
class MotionLimits(Limits):
    """What a trajectory may use. Torque counts only if there is a robot."""

    robot: Robot | None
    tool_speed: float = np.inf  # m/s

    @staticmethod
    def of(robot: Robot | None, dof: int, options: LimitOptions) -> "MotionLimits":
        if unknown := options.keys() - LimitOptions.__annotations__:
            raise unknown_name("option", min(unknown), LimitOptions.__annotations__)
        if robot is not None:
            require_robot("A move's robot argument", robot)
        if robot and robot.dof != dof:
            raise InputError(f"The positions have {dof} values each, but the robot has {robot.dof} joints.")
        if robot is None and options.get("max_effort") is not None:
            raise InputError("max_effort needs a robot, whose dynamics give the torques.")
        margin = as_number("margin", options["margin"]) if "margin" in options else 0.0
        if not 0.0 <= margin < 1.0:
            raise InputError(f"margin is the share of each limit to keep back, such as 0.1, not {margin}.")
        own = robot.limits if robot else _unlimited(dof)
        values: dict[str, Any] = vars(own) | {"lower": own.soft_lower, "upper": own.soft_upper}
        for name in RATES:
            if (given := options.get(f"max_{name}")) is not None:
                values[name] = _limit(name, given, dof)
            if margin:
                values[name] = (1.0 - margin) * values[name]
        if robot and not values["effort"].all():
            joint = robot.joint_names[np.argmin(values["effort"])]
            raise InputError(f"{joint!r} is passive, so it can be neither led along a move nor held.")
        if (cap := options.get("max_tool_speed")) is not None and not np.array_equal(cap, np.inf):
            if robot is None:
                raise InputError("max_tool_speed needs a robot, whose tip it holds back.")
            robot.model.frame_name()  # refuses a robot with no evident tip
            values["tool_speed"] = as_positive("max_tool_speed", cap)
        return MotionLimits(**values, robot=robot)

    def admitting(self, start: Array) -> "MotionLimits":
        """Widened to a start that is a hair past a position limit, as a measured one may be."""
        if not np.count_nonzero((start < self.lower) | (start > self.upper)):
            return self
        near = np.abs(start - start.clip(self.lower, self.upper)) <= MEASURED
        lower, upper = np.where(near, start, self.lower), np.where(near, start, self.upper)
        return replace(self, lower=np.minimum(self.lower, lower), upper=np.maximum(self.upper, upper))

    def tool_shares(self, q: Array, qd: Array) -> Array:
        """The tip's speed over its cap."""
        if self.robot is None or self.tool_speed == np.inf:
            return np.zeros(q.shape[:-1])
        return np.asarray(np.linalg.norm(self.robot.velocity(q, qd)[..., :3], axis=-1) / self.tool_speed)

    def along_line(self, a: Array, b: Array) -> "MotionLimits":
        """With velocity limits that keep the tool within its cap, on the straight way from `a` to `b`."""
        if self.tool_speed == np.inf:
            return self
        least = 1.001 * self.tool_shares(np.linspace(a, b, 200), b - a).max()  # s
        speeds = np.divide(np.abs(b - a), least, out=np.full(len(a), np.inf), where=(a != b) & (least > 0))
        return replace(self, velocity=np.minimum(self.velocity, speeds))

    def knows(self, *names: str) -> bool:
        """Whether any joint has one of these limits."""
        return not self._known.isdisjoint(names)

    @functools.cached_property
    def _known(self) -> set[str]:
        known = {name for name in RATES if min(getattr(self, name).tolist(), default=np.inf) < np.inf}
        return known | {"velocity", "tool_speed"} if self.tool_speed < np.inf else known

    @property
    def has_mass(self) -> bool:
        return self.robot is not None and self.robot.cached(_has_mass)

    @property
    def has_dry_friction(self) -> bool:
        return self.robot is not None and self.robot.cached(_has_dry_friction)

    def torques(self, q: Array, qd: Array, qdd: Array) -> Array:
        """What the effort limits are compared with: nothing, where there are no masses."""
        return (
            self.robot.inverse_dynamics(q, qd, qdd) if self.robot and self.has_mass else np.zeros(np.shape(q))
        )

    @property
    def bounds_acceleration(self) -> bool:
        """Whether any limit keeps the arm from reaching full speed at once."""
        return self.knows("acceleration") or (self.knows("effort") and self.has_mass)

    def name(self, joint: int) -> str:
        return self.robot.joint_names[joint] if self.robot else f"q[{joint}]"

    def unit(self, quantity: str, joint: int) -> str:
        slides = self.robot is not None and self.robot.model.prismatic[joint]
        if quantity == "effort":
            return "N" if slides else "N m"
        return _UNITS[quantity].format("m" if slides else "rad")

    def overshoot(self, q: Array) -> Array:
        """How far each position is past its limits, beyond rounding; negative within them."""
        return np.maximum(q - self.upper, self.lower - q) - LARGEST_GAP

    def past_limit(self, q: Array) -> tuple[str, str]:
        """The joint that is furthest past a limit at `q`, and the words that say so."""
        j = int(self.overshoot(q).argmax())
        side, limit = ("upper", self.upper[j]) if q[j] > self.upper[j] else ("lower", self.lower[j])
        if self.robot and limit != getattr(self.robot.limits, side)[j]:
            side = f"soft {side}"
        words = f"joint {self.name(j)!r} at {q[j]:.6g} {self.unit('position', j)}"
        return self.name(
            j
        ), f"{words}, past its {side} limit of {limit:.6g}{self.origin('position', j, limit)}"

    def origin(self, quantity: str, joint: int, limit: float) -> str:
        """Words that name the mimic joint from which a limit comes. Empty if it is the joint's own."""
        if self.robot is None or quantity == "effort":
            return ""
        limits, sources = {own.name: own.limits for own in self.robot.description.joints}, []
        for body in self.robot.model.bodies:
            if body.coordinate == joint and body.multiplier:
                own = limits[body.joint]
                if quantity == "position":
                    felt = (np.array([own.lower, own.upper, *own.soft_range]) - body.offset) / body.multiplier
                else:
                    felt = np.array(getattr(own, quantity) / abs(body.multiplier))
                sources += [body.joint] * bool(np.isclose(felt, limit, 1e-9, 1e-12).any())
        return (
            f", which its mimic joint {sources[0]!r} sets"
            if sources and self.name(joint) not in sources
            else ""
        )

    def require_position(self, name: str, q: Array) -> None:
        """Refuse a position that is past a limit, or rows of them, which are counted from 1."""
        rows = q.reshape(-1, q.shape[-1])
        if (past := (self.overshoot(rows) > 0).any(axis=1)).any():
            i = past.argmax()
            joint, words = self.past_limit(rows[i])
            label = f"{name} {i + 1} of {len(rows)}" if q.ndim > 1 else name
            raise InfeasibleError(f"{label} has {words}.", joint, q=rows[i])

    def missing(self, what: str, names: tuple[str, ...], joints: Array) -> InputError:
        """The error for work that cannot do without one of the limits `names` on the joints in a mask."""
        named = ", ".join(repr(self.name(j)) for j in np.flatnonzero(joints).tolist())
        keywords = " or ".join(f"max_{name}" for name in names)
        return InputError(
            f"{what} needs a limit on the {' or '.join(names)} of {named}. Give {keywords}, or read a "
            "joint_limits.yaml by with_moveit_limits."
        )


def with_safe_defaults(robot: Robot, options: LimitOptions) -> tuple[LimitOptions, tuple[Finding, ...]]:
    """With a mild acceleration for each joint that has neither such a limit nor a rotor, and a note of that.

    Its links alone are so light that its torque limit allows far more than the real joint can do.
    """
    if options.get("max_acceleration") is not None:
        return options, ()
    own = MotionLimits.of(robot, robot.dof, options)
    unknown = np.isinf(own.acceleration) & (robot.model.drives.rotor_inertia == 0)
    if not unknown.any() or not own.bounds_acceleration:  # with nothing to go by, the planner asks
        return options, ()
    chosen = np.where(unknown, robot.model.by_kind(*_SAFE_ACCELERATION), robot.limits.acceleration)
    amounts = dict.fromkeys(f"{chosen[j]:g} {own.unit('acceleration', j)}" for j in unknown.nonzero()[0])
    message = (
        f"Where the description has no acceleration limit and no rotor inertia, the plan keeps to "
        f"{' or '.join(amounts)}. Give max_acceleration to go faster."
    )
    return options | {"max_acceleration": chosen}, (
        Finding("note", "safe-acceleration", robot.name, message),
    )


def _has_mass(robot: Robot) -> bool:
    return not robot.model.massless


def _has_dry_friction(robot: Robot) -> bool:
    return robot.model.drives.has("friction", "stiction", "load_friction")


@functools.lru_cache
def _unlimited(dof: int) -> Limits:
    """Shared between calls, so its arrays are read-only."""
    lower, upper = np.broadcast_to(-np.inf, dof), np.broadcast_to(np.inf, dof)
    return Limits(lower, upper, **dict.fromkeys(RATES, upper), soft_lower=lower, soft_upper=upper)


def _limit(name: str, value: object, dof: int) -> Array:
    if isinstance(value, float) and value > 0:
        return np.array([value] * dof)
    limit = per_joint(f"max_{name}", value, dof, finite=False)
    if min(limit.tolist()) <= 0:
        raise InputError(f"max_{name} must be positive, not {limit.min():g}.")
    return limit


def shown(q: Array) -> str:
    """A position, for a message."""
    return f"[{', '.join(f'{x:.4g}' for x in np.round(q, 6) + 0.0)}]"
