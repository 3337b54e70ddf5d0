"""A robot as its file tells it: links and joints by name, with nothing merged or reordered.

Each type checks what it is given and keeps read-only copies, whether a reader or a user builds it.
"""

from __future__ import annotations

import abc
import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeVar, get_args
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import DescriptionError, InputError, unknown_name
from armwright.findings import Finding
from armwright.model.drive import IDEAL_DRIVE
from armwright.model.drive import Drive as Drive
from armwright.spatial import Inertia, Transform, rotation_z, rotation_z_to
from armwright.spatial.inertia import as_body, as_inertia
from armwright.spatial.poses import as_transform
from armwright.spatial.rotations import as_direction
from armwright.values import LARGEST, Array, as_array, as_flag, as_number, as_positive, set_fields

JointKind = Literal["revolute", "continuous", "prismatic", "fixed"]
_JOINT_KINDS = get_args(JointKind)
ShapeKind = Literal["box", "cylinder", "capsule", "sphere", "mesh"]
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")  # in XML or on a terminal
POSITION_LIMITS = ("lower", "upper", "soft_lower", "soft_upper")
STANDARD_GRAVITY = (0.0, 0.0, -9.81)
MISSING_MESH = "missing-mesh"  # the code of a note that a fixed link's inertia is unknown
BUILT_IN = "built-in"  # the place of a description that comes with the package

Arguments = ParamSpec("Arguments")
Described = TypeVar("Described")


def describing(function: Callable[Arguments, Described]) -> Callable[Arguments, Described]:
    """Makes any bad value that a function meets a `DescriptionError`."""

    @functools.wraps(function)
    def described(*args: Arguments.args, **keywords: Arguments.kwargs) -> Described:
        try:
            return function(*args, **keywords)
        except InputError as error:
            raise DescriptionError(str(error)) from None

    return described


class _Checked(abc.ABC):
    """A frozen dataclass whose constructor checks and converts its fields."""

    @describing
    def __post_init__(self) -> None:
        set_fields(self, self._checked())

    @abc.abstractmethod
    def _checked(self) -> dict[str, object]:
        """The fields that are converted."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **state)  # unpickled arrays would be writable otherwise

    def __getstate__(self) -> dict[str, Any]:
        return {key: dict(v) if isinstance(v, MappingProxyType) else v for key, v in vars(self).items()}


@dataclass(frozen=True, eq=False)
class _Named(_Checked):
    name: str
    _: KW_ONLY
    place: str = field(default="", repr=False)  # the file and line, for messages
    urdf: Element | None = field(default=None, repr=False)  # what it was read from, for saving the rest

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip() or _UNWRITABLE.search(self.name):
            raise self.error("needs a name that is not blank and has no control characters.")
        super().__post_init__()

    @property
    def label(self) -> str:
        """How a message names it."""
        kind = type(self).__name__.replace("Description", "Robot")
        return f"{self.place}{': ' if self.place else ''}{kind} {self.name!r}"

    def error(self, predicate: str) -> DescriptionError:
        """An error whose sentence starts with this part's label."""
        return DescriptionError(f"{self.label} {predicate}")


@dataclass(frozen=True, eq=False)
class Shape(_Checked):
    """Geometry that a link is drawn with, or collides with. It never adds mass."""

    kind: ShapeKind
    size: Array  # m, the extent on x, y and z, where z is a cylinder's or capsule's axis; a mesh's scale
    origin: Transform = field(default_factory=Transform)  # T_link_shape
    collision: bool = False
    mesh: str = ""  # a path or URL, as the file writes it
    rgba: tuple[float, ...] | None = None
    _: KW_ONLY
    name: str = ""
    carried: Literal["", "tool", "payload"] = ""  # what it is the shape of, if not of the link itself
    assumed: bool = False  # it stands in for a tool's or payload's shape that was not given

    def _checked(self) -> dict[str, object]:
        size = as_array("A shape's size", self.size, (3,))
        return {"size": size, "origin": as_transform("A shape's origin", self.origin)}


@dataclass(frozen=True, eq=False)
class Link(_Named):
    """A rigid body and its frame. A link with no mass is just a frame."""

    inertia: Inertia = field(default_factory=Inertia)  # in the link's frame, about its origin
    shapes: Sequence[Shape] = field(default=(), repr=False)
    folder: str = field(default="", repr=False)  # where its meshes' relative paths start

    def _checked(self) -> dict[str, object]:
        return {
            "inertia": as_inertia(f"{self.label}: the inertia", self.inertia),
            "shapes": tuple(self.shapes),
        }

    @property
    def massless(self) -> bool:
        """Whether its mass, first moment and tensor are all zero."""
        return not (self.inertia.mass or self.inertia.tensor.any() or self.inertia.moment.any())

    @staticmethod
    @describing
    def with_mass(
        name: str, mass: float, com: ArrayLike = (0, 0, 0), inertia: ArrayLike | None = None
    ) -> Link:
        """`inertia` is about the centre of mass, in link axes: 3 × 3, its diagonal, or None for a point."""
        return Link(name, as_body(f"Link {name!r}", mass, com, inertia))


@dataclass(frozen=True)
class JointLimits:
    """In rad or m, and N m or N. An unknown limit is infinite."""

    lower: float = -math.inf
    upper: float = math.inf
    velocity: float = math.inf
    acceleration: float = math.inf
    jerk: float = math.inf
    effort: float = math.inf
    # A narrower range that plans keep to. `lower` and `upper` are the stops.
    soft_lower: float = -math.inf
    soft_upper: float = math.inf

    @property
    def soft_range(self) -> tuple[float, float]:
        """The positions that are within both the stops and the soft limits."""
        return max(self.lower, self.soft_lower), min(self.upper, self.soft_upper)


_NO_LIMITS = JointLimits()


@dataclass(frozen=True)
class Mimic:
    """position = multiplier · the leader's position + offset."""

    leader: str
    multiplier: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True, eq=False)
class Joint(_Named):
    """At position 0 the child link's frame is `origin`; the joint turns it about, or slides it on, `axis`."""

    kind: JointKind
    parent: str
    child: str
    origin: Transform = field(default_factory=Transform)  # T_parent_child
    axis: Array = field(default_factory=lambda: np.array([0.0, 0.0, 1.0]))  # in the child's frame
    limits: JointLimits = _NO_LIMITS
    drive: Drive = IDEAL_DRIVE
    mimic: Mimic | None = None

    if TYPE_CHECKING:  # it takes more than it keeps

        def __init__(
            self,
            name: str,
            kind: JointKind,
            parent: str,
            child: str,
            origin: Transform | ArrayLike = ...,
            axis: ArrayLike = ...,
            limits: JointLimits = ...,
            drive: Drive = ...,
            mimic: Mimic | None = None,
            *,
            place: str = "",
            urdf: Element | None = None,
        ) -> None: ...

    def _checked(self) -> dict[str, object]:
        if self.kind not in _JOINT_KINDS:
            raise DescriptionError(f"{self.label}: {unknown_name('type', self.kind, _JOINT_KINDS)}")
        mimic = [(self.mimic, Mimic)] if self.mimic else []
        for part, kind in (self.limits, JointLimits), (self.drive, Drive), *mimic:
            if not isinstance(part, kind):
                raise self.error(f"needs a {kind.__name__} in place of {part!r}.")
        label = self.label
        origin = as_transform(f"{label}: the origin", self.origin)
        if not self.moves:
            axis = as_array(f"{label}: the axis", self.axis, (3,))
            return {"origin": origin, "axis": axis, "limits": _NO_LIMITS, "drive": IDEAL_DRIVE, "mimic": None}
        return {
            "origin": origin,
            "axis": as_direction(f"{label}: the axis", self.axis),
            "limits": self._checked_limits(label),
            "drive": self._checked_drive(self.drive),
            "mimic": self._checked_mimic(),
        }

    @property
    def moves(self) -> bool:
        """Whether it is not fixed."""
        return self.kind != "fixed"

    @describing
    def with_drive(self, drive: Drive) -> Joint:
        """With another drive, unless it is fixed."""
        if drive is self.drive or not self.moves:
            return self
        joint = object.__new__(Joint)  # `replace` checks every field again, which slows loading by 4%
        vars(joint).update(vars(self), drive=self._checked_drive(drive))
        return joint

    def with_limits(self, **limits: float) -> Joint:
        """With these of its limits replaced. A continuous joint that gets a range is revolute."""
        bounded = any(abs(limits.get(end, math.inf)) < math.inf for end in POSITION_LIMITS)
        kind = "revolute" if self.kind == "continuous" and bounded else self.kind
        return replace(self, kind=kind, limits=replace(self.limits, **limits))

    def transform(self, position: float) -> Transform:
        """T_parent_child with the joint at `position`."""
        if position == 0.0:
            return self.origin
        if self.kind == "prismatic":
            return self.origin @ Transform(translation=position * self.axis)
        turn = rotation_z_to(self.axis)
        return self.origin @ Transform(turn @ rotation_z(position) @ turn.T)

    def _checked_limits(self, label: str) -> JointLimits:
        """Files write infinity as 1e16 or as the largest float."""
        lower, upper, *rates, soft_lower, soft_upper = (
            math.copysign(math.inf, value)
            if isinstance(value, float) and abs(value) >= LARGEST
            else value
            if type(value) is float and not math.isnan(value)
            else as_number(f"{label}: the limit {key!r}", value)
            for key, value in vars(self.limits).items()
        )
        if self.kind == "continuous":
            lower, upper = soft_lower, soft_upper = -math.inf, math.inf
        if lower > upper or lower == math.inf or upper == -math.inf:
            raise self.error(f"has no position between its lower limit {lower:g} and upper limit {upper:g}.")
        if max(lower, soft_lower) >= min(upper, soft_upper) and lower < upper:
            raise self.error(
                f"has no range within both its limits [{lower:g}, {upper:g}] and its soft limits "
                f"[{soft_lower:g}, {soft_upper:g}]."
            )
        velocity, acceleration, jerk, effort = (rate if rate > 0 else math.inf for rate in rates)
        return JointLimits(lower, upper, velocity, acceleration, jerk, effort, soft_lower, soft_upper)

    def _checked_drive(self, drive: Drive) -> Drive:
        drive = drive.checked(self.label)
        if self.kind == "prismatic" and (drive.cylinder_force or drive.cylinder_stiffness):
            raise self.error("slides, and a cylinder needs a joint that turns. Give it parallel_stiffness.")
        return drive

    def _checked_mimic(self) -> Mimic | None:
        if self.mimic is None:
            return None
        multiplier = as_number(f"{self.label}: the mimic multiplier", self.mimic.multiplier)
        offset = as_number(f"{self.label}: the mimic offset", self.mimic.offset)
        return Mimic(self.mimic.leader, multiplier, offset)


@dataclass(frozen=True)
class MjcfSource:
    """An MJCF file that a robot was read from. Saving as MJCF takes from it what only MuJoCo feels."""

    text: str  # with its includes
    place: str
    folder: str
    prefix: str = ""  # what its names have gained by being attached
    world: str = "world"  # the link that its world body has become


@dataclass(frozen=True)
class Driver(_Checked):
    """What the maker's torque interface expects of a controller. None is unknown."""

    period: float | None = None  # s
    holds_gravity: bool | None = None  # whether it adds g(q) to the torques that it is sent
    effort_rate: float | None = None  # N m/s or N/s: the fastest that any joint's command may change

    def _checked(self) -> dict[str, object]:
        checks = {"period": as_positive, "holds_gravity": as_flag, "effort_rate": as_positive}
        return {k: checks[k](f"The driver's {k}", x) for k, x in vars(self).items() if x is not None}


@dataclass(frozen=True, eq=False)
class Loop:
    """Points of two links that a file holds together, beyond the joints of its tree."""

    label: str  # how a message names what closes it
    links: tuple[str, str]
    points: Array  # (k, 3), in the first link: one for a ball, two for a hinge, three for a weld
    targets: Array | None = None  # in the second link; None is where they are in the file's pose
    rest: Mapping[str, float] = field(default_factory=dict)  # that pose, by joint, where it is not 0
    driven: frozenset[str] = frozenset()  # the joints that are known to have a motor


@dataclass(frozen=True, eq=False)
class Description(_Named):
    """A fixed-base tree of links, and the user's choices about it."""

    links: Sequence[Link]
    joints: Sequence[Joint]
    tip: str | None = None  # the default frame; None lets the evident tool frame be it
    gravity: Array = field(default_factory=lambda: np.array(STANDARD_GRAVITY))  # m/s^2, world axes
    base: Transform = field(default_factory=Transform)  # T_world_root
    locked: Mapping[str, float] = field(default_factory=dict)  # joints held at a position
    order: Sequence[str] | None = None  # of the free joints; None is depth first
    payloads: Mapping[str, Inertia] = field(default_factory=dict)  # carried by a link, in its frame
    source: str | None = None  # the file that it came from
    other_sources: tuple[str, ...] = ()  # included and attached files
    notes: tuple[Finding, ...] = ()  # what reading the file ignored or had to assume
    excluded_pairs: Sequence[tuple[str, str]] = ()  # of links that are never tested for contact
    driver: Driver = field(default_factory=Driver)
    loops: tuple[Loop, ...] = field(default=(), kw_only=True, repr=False)  # from a reader, for `open_loops`
    linked: frozenset[str] = field(default=frozenset(), kw_only=True, repr=False)  # joints of locked loops
    mjcf: tuple[MjcfSource, ...] = field(default=(), repr=False, kw_only=True)

    def _checked(self) -> dict[str, object]:
        links, joints = tuple(self.links), tuple(self.joints)
        if not (all(isinstance(x, Link) for x in links) and all(isinstance(x, Joint) for x in joints)):
            raise self.error("needs a list of Links and then a list of Joints.")
        if not isinstance(self.locked, Mapping):
            raise DescriptionError(f"Joints to lock must map names to positions, not be {self.locked!r}.")
        locked = {name: as_number(f"The position to lock {name!r} at", q) for name, q in self.locked.items()}
        payloads = {
            name: as_inertia(f"The payload on {name!r}", load) for name, load in self.payloads.items()
        }
        return {
            "links": links,
            "joints": joints,
            "gravity": as_array("Gravity", self.gravity, (3,)),
            "base": as_transform("The base pose", self.base),
            "locked": MappingProxyType(locked),
            "order": None if self.order is None else tuple(self.order),
            "payloads": MappingProxyType(payloads),
            "excluded_pairs": tuple((a, b) for a, b in self.excluded_pairs),
        }

    def with_drives(self, drives: Mapping[str, Drive]) -> Description:
        """With other drives on the joints that are named."""
        joints = (joint.with_drive(drives.get(joint.name, joint.drive)) for joint in self.joints)
        return replace(self, joints=tuple(joints))

    @property
    def sources(self) -> tuple[str, ...]:
        """Every file that it was read from, none of which an output may overwrite."""
        return (self.source, *self.other_sources) if self.source else self.other_sources
