"""A robot as its file tells it: links and joints by name, with nothing merged or reordered.

Each type checks what it is given and keeps read-only copies, whether a reader or a user builds it.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from types import MappingProxyType
from typing import Any, Literal, get_args
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import DescriptionError, unknown_name
from armwright.model.drive import IDEAL_DRIVE
from armwright.model.drive import Drive as Drive
from armwright.model.values import (
    as_array,
    as_body,
    as_bound,
    as_direction,
    as_inertia,
    as_number,
    as_transform,
)
from armwright.spatial import Inertia, Transform, rotation_z, rotation_z_to
from armwright.values import Array

JointKind = Literal["revolute", "continuous", "prismatic", "fixed"]
_JOINT_KINDS = get_args(JointKind)
ShapeKind = Literal["box", "cylinder", "capsule", "sphere", "mesh"]
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")  # in XML or on a terminal
STANDARD_GRAVITY = (0.0, 0.0, -9.81)
MISSING_MESH = "missing-mesh"  # the code of a note that a fixed link's inertia is unknown
BUILT_IN = "built-in"  # the place of a description that comes with the package


class _Checked:
    """A frozen dataclass whose constructor checks and converts its fields."""

    def _set(self, **values: Any) -> None:
        self.__dict__.update(values)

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

    def __post_init__(self) -> None:
        size = as_array(self.size, (3,), "A shape's size")
        self._set(size=size, origin=as_transform(self.origin, "A shape's origin"))


@dataclass(frozen=True, eq=False)
class Link(_Named):
    """A rigid body and its frame. A link with no mass is just a frame."""

    inertia: Inertia = field(default_factory=Inertia)  # in the link's frame, about its origin
    shapes: tuple[Shape, ...] = field(default=(), repr=False)
    folder: str = field(default="", repr=False)  # where its meshes' relative paths start

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(inertia=as_inertia(self.inertia, f"{self.label}: the inertia"), shapes=tuple(self.shapes))

    @property
    def massless(self) -> bool:
        """Whether its mass, first moment and tensor are all zero."""
        return not (self.inertia.mass or self.inertia.tensor.any() or self.inertia.moment.any())

    @staticmethod
    def with_mass(
        name: str, mass: float, com: ArrayLike = (0, 0, 0), inertia: ArrayLike | None = None
    ) -> Link:
        """`inertia` is about the centre of mass, in link axes: 3 × 3, its diagonal, or None for a point."""
        return Link(name, as_body(mass, com, inertia, f"Link {name!r}"))


@dataclass(frozen=True)
class JointLimits:
    """In rad or m, and N m or N. An unknown limit is infinite."""

    lower: float = -math.inf
    upper: float = math.inf
    velocity: float = math.inf
    acceleration: float = math.inf
    jerk: float = math.inf
    effort: float = math.inf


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
    limits: JointLimits = JointLimits()
    drive: Drive = IDEAL_DRIVE
    mimic: Mimic | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kind not in _JOINT_KINDS:
            raise DescriptionError(f"{self.label}: {unknown_name('type', self.kind, _JOINT_KINDS)}")
        mimic = [(self.mimic, Mimic)] if self.mimic else []
        for part, kind in (self.limits, JointLimits), (self.drive, Drive), *mimic:
            if not isinstance(part, kind):
                raise self.error(f"needs a {kind.__name__} in place of {part!r}.")
        label = self.label
        self._set(origin=as_transform(self.origin, f"{label}: the origin"))
        if self.moves:
            self._set(
                axis=as_direction(self.axis, f"{label}: the axis"),
                limits=self._checked_limits(label),
                drive=self.drive.checked(label),
                mimic=self._checked_mimic(),
            )
        else:
            axis = as_array(self.axis, (3,), f"{label}: the axis")
            self._set(axis=axis, limits=JointLimits(), drive=IDEAL_DRIVE, mimic=None)

    @property
    def moves(self) -> bool:
        """Whether it is not fixed."""
        return self.kind != "fixed"

    def with_drive(self, drive: Drive) -> Joint:
        """Only the drive is checked anew."""
        if drive is self.drive or not self.moves:
            return self
        joint = object.__new__(Joint)
        joint._set(**{**vars(self), "drive": drive.checked(self.label)})
        return joint

    def with_limits(self, **limits: float) -> Joint:
        """With these of its limits replaced. A continuous joint that gets a range is revolute."""
        bounded = any(abs(limits.get(end, math.inf)) < math.inf for end in ("lower", "upper"))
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
        given = {key: as_bound(v, f"{label}: the limit {key!r}") for key, v in vars(self.limits).items()}
        lower, upper = given.pop("lower"), given.pop("upper")
        if self.kind == "continuous":
            lower, upper = -math.inf, math.inf
        if lower > upper or lower == math.inf or upper == -math.inf:
            raise self.error(f"has no position between its lower limit {lower:g} and upper limit {upper:g}.")
        return JointLimits(lower, upper, **{key: v if v > 0 else math.inf for key, v in given.items()})

    def _checked_mimic(self) -> Mimic | None:
        if self.mimic is None:
            return None
        multiplier = as_number(self.mimic.multiplier, f"{self.label}: the mimic multiplier")
        return Mimic(
            self.mimic.leader, multiplier, as_number(self.mimic.offset, f"{self.label}: the mimic offset")
        )


@dataclass(frozen=True)
class Note:
    """Something in a file that was ignored or had to be interpreted. `check` lists every note."""

    subject: str  # a link's or joint's name, or the robot's
    message: str
    warn: bool = True  # whether it can change a result, so that loading warns of it too
    code: str = "ignored"  # the kind of finding that `check` files it under


@dataclass(frozen=True, eq=False)
class Description(_Named):
    """A fixed-base tree of links, and the user's choices about it."""

    links: tuple[Link, ...]
    joints: tuple[Joint, ...]
    tip: str | None = None  # the default frame; None lets the evident tool frame be it
    gravity: Array = field(default_factory=lambda: np.array(STANDARD_GRAVITY))  # m/s^2, world axes
    base: Transform = field(default_factory=Transform)  # T_world_root
    locked: Mapping[str, float] = field(default_factory=dict)  # joints held at a position
    order: tuple[str, ...] | None = None  # of the free joints; None is depth first
    payloads: Mapping[str, Inertia] = field(default_factory=dict)  # carried by a link, in its frame
    source: str | None = None  # the file that it came from
    other_sources: tuple[str, ...] = ()  # included and attached files
    notes: tuple[Note, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        links, joints = tuple(self.links), tuple(self.joints)
        if not (all(isinstance(x, Link) for x in links) and all(isinstance(x, Joint) for x in joints)):
            raise self.error("needs a list of Links and then a list of Joints.")
        if not isinstance(self.locked, Mapping):
            raise DescriptionError(f"Joints to lock must map names to positions, not be {self.locked!r}.")
        locked = {name: as_number(q, f"The position to lock {name!r} at") for name, q in self.locked.items()}
        payloads = {
            name: as_inertia(load, f"The payload on {name!r}") for name, load in self.payloads.items()
        }
        self._set(
            links=links,
            joints=joints,
            gravity=as_array(self.gravity, (3,), "Gravity"),
            base=as_transform(self.base, "The base pose"),
            locked=MappingProxyType(locked),
            order=None if self.order is None else tuple(self.order),
            payloads=MappingProxyType(payloads),
        )

    def with_drives(self, drives: Mapping[str, Drive]) -> Description:
        """With other drives on the joints that are named."""
        joints = (joint.with_drive(drives.get(joint.name, joint.drive)) for joint in self.joints)
        return replace(self, joints=tuple(joints))

    @property
    def sources(self) -> tuple[str, ...]:
        """Every file that it was read from, none of which an output may overwrite."""
        return (self.source, *self.other_sources) if self.source else self.other_sources
