"""A robot as the algorithms see it: moving bodies only, each turning about or sliding on its own z."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace

import numpy as np

from armwright.errors import InputError, unknown_name
from armwright.model.drive import SPRING_FORCES
from armwright.spatial import Inertia, Transform, snap
from armwright.trace import Scalar, is_present
from armwright.values import Array

WORLD = -1  # the index of the fixed base among bodies


@dataclass(frozen=True, eq=False)
class Body:
    """One moving joint and all that is welded to its child link."""

    link: str
    joint: str
    parent: int
    prismatic: bool
    placement: Transform  # T_parent_body at position 0
    inertia: Inertia  # in the body's frame, payload included
    # The joint's position is multiplier · q[coordinate] + offset, which only a mimic joint makes use of.
    coordinate: int
    multiplier: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True, eq=False)
class Frame:
    """A link's frame, as the file defines it."""

    body: int
    placement: Transform  # T_body_frame


@dataclass(frozen=True, eq=False)
class Limits:
    """One value a joint, in rad or m and N m or N. An unknown limit is infinite."""

    lower: Array
    upper: Array
    velocity: Array
    acceleration: Array
    jerk: Array
    effort: Array
    # The range that plans keep to: within `lower` and `upper`, and equal to them where nothing narrows it.
    soft_lower: Array
    soft_upper: Array


@dataclass(frozen=True, eq=False)
class Drives:
    """`Drive`'s terms, one value a free joint, with its mimic joints' share included."""

    rotor_inertia: Array
    damping: Array
    friction: Array
    stiction: Array
    stribeck_velocity: Array
    root_friction: Array
    load_friction: Array
    offset: Array
    sensor_offset: Array
    parallel_stiffness: Array
    rest_position: Array
    cylinder_force: Array
    cylinder_stiffness: Array
    cylinder_crank: Array
    cylinder_base: Array
    cylinder_angle: Array
    presliding: Array
    bristle_stiffness: Array
    bristle_damping: Array
    stiffness: Array
    spring_damping: Array
    backlash: Array
    gear_ratio: Array
    passive: Array
    servo_kp: Array
    servo_kd: Array
    servo_stall_torque: Array
    servo_back_emf: Array
    servo_heating: Array
    servo_thermal_time: Array
    servo_max_velocity: Array
    servo_max_acceleration: Array
    servo_dead_band: Array
    servo_delay: Array
    coupling: Array  # the drives' coordinates are coupling @ q; its diagonal is 1

    @property
    def coupled(self) -> bool:
        return bool(np.count_nonzero(self.coupling) > len(self.coupling))

    @functools.cached_property
    def uncoupling(self) -> Array:
        """The inverse of `coupling`."""
        return snap(np.linalg.inv(self.coupling)) if self.coupled else self.coupling

    @property
    def take_goals_only(self) -> bool:
        """Whether the servos are known down to their motors, as those are that give no access to torque."""
        return bool(np.all(self.servo_kp > 0)) and self.has("servo_back_emf", "servo_stall_torque")

    def has(self, *terms: str) -> bool:
        """Whether any drive has any of these terms."""
        return any(is_present(getattr(self, term)).any() for term in terms)


@dataclass(frozen=True, eq=False)
class Model:
    """Equal models compile to the same code: they differ at most in the inertia of `loaded` bodies."""

    bodies: tuple[Body, ...]  # parents come before their children
    frames: Mapping[str, Frame]
    joint_names: tuple[str, ...]  # the free joints, in the order of q
    limits: Limits
    drives: Drives
    gravity: Array  # m/s^2, world axes
    base_inertia: Inertia  # of all that is welded to the world
    tips: tuple[str, ...]  # the default frame, or the candidates for it
    loaded: tuple[int, ...] = ()  # the bodies that carry a payload

    @property
    def dof(self) -> int:
        return len(self.joint_names)

    @property
    def independent(self) -> bool:
        """Whether each joint has a coordinate and a drive to itself."""
        return len(self.bodies) == self.dof and not self.drives.coupled

    @property
    def massless(self) -> bool:
        """Whether nothing that moves has inertia. A lone joint's rotor counts: that is a motor on a bench."""
        bench = len(self.bodies) == 1 and self.drives.has("rotor_inertia")
        return not bench and not any(is_present(body.inertia.parameters).any() for body in self.bodies)

    @property
    def prismatic(self) -> Array:
        """For each free joint, whether it slides."""
        sliding = {body.joint for body in self.bodies if body.prismatic}
        return np.array([name in sliding for name in self.joint_names], dtype=bool)

    @functools.cached_property
    def continuous(self) -> Array:
        """For each free joint, whether it turns without limit, so that its sensor may wrap round."""
        return ~self.prismatic & np.isinf(self.limits.lower) & np.isinf(self.limits.upper)

    def by_kind(self, revolute: float, prismatic: float) -> Array:
        """For each free joint, the value for its kind."""
        return np.where(self.prismatic, prismatic, revolute)

    def frame(self, name: str | None = None) -> Frame:
        """The frame of that name, or the tip."""
        return self.frames[self.frame_name(name)]

    def frame_name(self, name: str | None = None) -> str:
        """`name` once it is known to be a frame, or the tip's name."""
        if name is None:
            if len(self.tips) != 1:
                raise InputError(
                    "This robot has no evident tip. Name a frame, or load it with tip=. "
                    f"The candidates are: {', '.join(self.tips)}."
                )
            return self.tips[0]
        if not isinstance(name, str) or name not in self.frames:
            raise unknown_name("frame", name, self.frames)
        return name

    def chain(self, body: int) -> list[int]:
        """The bodies from the base out to `body`, inclusive."""
        chain = []
        while body != WORLD:
            chain.append(body)
            body = self.bodies[body].parent
        return chain[::-1]

    def with_inertias(self, inertias: Mapping[int, Inertia]) -> Model:
        bodies = (replace(b, inertia=inertias[i]) if i in inertias else b for i, b in enumerate(self.bodies))
        return replace(self, bodies=tuple(bodies))

    def with_potential(self, share: Scalar) -> Model:
        """With that share of g(q): of gravity and of the springs. An arm that holds itself up has none."""
        springs = {name: share * getattr(self.drives, name) for name in SPRING_FORCES}
        return replace(self, gravity=share * self.gravity, drives=replace(self.drives, **springs))

    def tree_flatten(self) -> tuple[tuple[Array, ...], Model]:
        """Payloads are inputs of the compiled code; all else is constant in it."""
        return tuple(self.bodies[i].inertia.parameters for i in self.loaded), self

    @staticmethod
    def tree_unflatten(model: Model, loads: tuple[Array, ...]) -> Model:
        return model.with_inertias(dict(zip(model.loaded, map(Inertia.from_parameters, loads), strict=True)))

    @functools.cached_property
    def _digest(self) -> bytes:
        placed: list[Body | Frame] = [*self.bodies, *self.frames.values()]
        numbers = [
            self.gravity,
            self.base_inertia.parameters,
            *astuple(self.limits),
            *astuple(self.drives),
            *(item.placement.rotation for item in placed),
            *(item.placement.translation for item in placed),
            *(body.inertia.parameters for i, body in enumerate(self.bodies) if i not in self.loaded),
        ]
        structure = (
            [
                (b.link, b.joint, b.parent, b.prismatic, b.coordinate, b.multiplier, b.offset)
                for b in self.bodies
            ],
            [(name, frame.body) for name, frame in self.frames.items()],
            (self.joint_names, self.tips, self.loaded),
        )
        return hashlib.sha256(
            repr(structure).encode() + np.concatenate(numbers, axis=None).tobytes()
        ).digest()

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._digest == other._digest


def sampled_poses(model: Model, count: int = 256, *, homing: bool = True) -> Array:
    """Poses that stand for the robot's whole range of motion.

    They are seeded, and uniform within the limits and within a turn, or a metre, of each other.
    With `homing`, many have some joints at zero, where axes line up and inertias are least.
    """
    lower, upper = model.limits.lower, model.limits.upper
    width = np.minimum(upper - lower, model.by_kind(2 * np.pi, 1.0))
    rng = np.random.default_rng(0)
    poses = np.clip(-width / 2, lower, upper - width) + width * rng.random((count, model.dof))
    at_home = homing & (rng.random(poses.shape) < np.linspace(-1.0, 1.0, count)[:, None])
    return np.where(at_home, np.clip(0.0, lower, upper), poses)
