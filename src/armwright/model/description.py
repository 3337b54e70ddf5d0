"""A robot as its file tells it: links and joints by name, with nothing merged or reordered."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from armwright.spatial import Inertia, Transform
from armwright.trace import Array

JointKind = Literal["revolute", "continuous", "prismatic", "fixed"]


@dataclass(frozen=True, eq=False)
class Link:
    """A rigid body and its frame. A link with no mass is just a frame."""

    name: str
    inertia: Inertia = field(default_factory=Inertia)  # in the link's frame, about its origin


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
class Drive:
    """What a joint's motor and gearbox add to the rigid body, seen from the joint side."""

    rotor_inertia: float = 0.0  # kg m^2 or kg, already times the gear ratio squared
    damping: float = 0.0  # N m s/rad or N s/m
    friction: float = 0.0  # Coulomb, N m or N


@dataclass(frozen=True)
class Mimic:
    """position = multiplier · the leader's position + offset."""

    leader: str
    multiplier: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True, eq=False)
class Joint:
    """At position 0 the child link's frame is `origin`; the joint turns it about, or slides it on, `axis`."""

    name: str
    kind: JointKind
    parent: str
    child: str
    origin: Transform = field(default_factory=Transform)  # T_parent_child
    axis: Array = field(default_factory=lambda: np.array([0.0, 0.0, 1.0]))  # in the child's frame
    limits: JointLimits = JointLimits()
    drive: Drive = Drive()
    mimic: Mimic | None = None


@dataclass(frozen=True, eq=False)
class Description:
    """A fixed-base tree of links, and the user's choices about it."""

    name: str
    links: tuple[Link, ...]
    joints: tuple[Joint, ...]
    tip: str | None = None  # the default frame; None lets the evident tool frame be it
    gravity: Array = field(default_factory=lambda: np.array([0.0, 0.0, -9.81]))  # m/s^2, world axes
    base: Transform = field(default_factory=Transform)  # T_world_root
    locked: Mapping[str, float] = field(default_factory=dict)  # joints held at a position
    order: tuple[str, ...] | None = None  # of the free joints; None is depth first
    payloads: Mapping[str, Inertia] = field(default_factory=dict)  # carried by a link, in its frame
    source: str | None = None  # the file that it came from
