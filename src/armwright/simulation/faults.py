"""Faults that a simulation injects: into the readings, the timing, the reference and the arm's way."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, NamedTuple, get_args

import numpy as np

from armwright.control.controller import State
from armwright.control.guard.memory import Status
from armwright.errors import InputError, unknown_name
from armwright.model.model import Model
from armwright.trace import Scalar, any_of, equal, less, less_equal, logical_and, logical_or, maximum, where
from armwright.values import Array, as_number, as_positive, as_whole, check_fields

FaultKind = Literal["stop", "cancel", "abort", "nan", "frozen", "stuck", "late", "jump", "blocked"]
Reading = Literal["position", "velocity", "both"]
REQUESTS = {"stop": Status.STOPPED, "cancel": Status.CANCELLED, "abort": Status.ABORTED}
NO_WALL = 1e30  # rad or m; finite, as a simulation's state must be
_LATE = 0.06  # s


@dataclass(frozen=True)
class Fault:
    """Something that goes wrong `at` a time in a simulation, in one joint or, by default, in all.

    "stop", "cancel" and "abort" are the caller's requests to a `Guard`. "nan" and "frozen" spoil a `reading`.
    "stuck" freezes the position, and the velocity reads 0, as one that is derived from it does.
    "late" holds the controller up, by default for 60 ms. "jump" adds `size` to the reference's position.
    "blocked" puts a hard stop in the joint's way. Each lasts for `duration`, or to the end.
    """

    kind: FaultKind
    at: float  # s
    _: KW_ONLY
    joint: str | int | None = None  # a name or an index
    duration: float | None = None  # s
    reading: Reading = "both"
    size: float = 0.5  # rad or m

    def __post_init__(self) -> None:
        for name, value, known in (("fault", self.kind, FaultKind), ("reading", self.reading, Reading)):
            if value not in get_args(known):
                raise unknown_name(name, value, get_args(known))
        check_fields(self, at=as_number, size=as_number)
        if self.at < 0:
            raise InputError(f"A fault's time must not be negative, but is {self.at:g} s.")
        if self.duration is not None:
            check_fields(self, duration=as_positive)

    def injection(self, model: Model, dt: float) -> Injection:
        """The same as numbers, for a loop with steps of `dt`."""
        joints, kind = np.ones(model.dof), self.kind
        if isinstance(self.joint, str):
            if self.joint not in model.joint_names:
                raise unknown_name("joint", self.joint, model.joint_names)
            joints = np.eye(model.dof)[model.joint_names.index(self.joint)]
        elif self.joint is not None:
            joints = np.eye(model.dof)[as_whole("A fault's joint", self.joint, 0, model.dof - 1)]
        readings = np.outer([self.reading != "velocity", self.reading != "position"], joints)
        start = max(np.ceil(self.at / dt - 1e-6), float(kind == "late"))  # the first step is never late
        duration = self.duration or (_LATE if kind == "late" else math.inf)
        return Injection(
            start,
            end=start + max(np.ceil(duration / dt - 1e-6), 1.0),
            request=float(REQUESTS.get(kind, 0)),
            late=float(kind == "late"),
            nan=readings * (kind == "nan"),
            frozen=readings * (kind == "frozen"),
            stuck=joints * (kind == "stuck"),
            jump=joints * self.size * (kind == "jump"),
            blocked=joints * (kind == "blocked"),
        )


class Injection(NamedTuple):
    """A fault as numbers, which are 0 for what it leaves alone. So one compiled loop serves every kind."""

    start: Scalar  # in steps
    end: Scalar
    request: Scalar
    late: Scalar
    nan: Array  # by reading and joint
    frozen: Array
    stuck: Array
    jump: Array
    blocked: Array

    @staticmethod
    def acting(faults: Sequence[Injection], step: Scalar) -> Injection:
        """All that acts in this step, as one."""
        on = [where(logical_and(less_equal(x.start, step), less(step, x.end)), 1.0, 0.0) for x in faults]
        scaled = [[share * part for part in fault[2:]] for share, fault in zip(on, faults, strict=True)]
        total = Injection._make([step, step + 1.0, *map(sum, zip(*scaled, strict=True))])
        requests = [share * fault.request for share, fault in zip(on, faults, strict=True)]
        stop = any_of(
            equal(request, float(Status.STOPPED)) for request in requests
        )  # which outranks the rest
        return total._replace(request=where(stop, float(Status.STOPPED), functools.reduce(maximum, requests)))


class FaultState(NamedTuple):
    readings: Array  # q and qd as last told, but for any NaN
    walls: Array  # below and above each joint
    waited: Scalar  # steps since the controller last ran

    @staticmethod
    def start(measured: State) -> FaultState:
        return FaultState(np.array([measured.q, measured.qd]), _no_walls(len(measured.q)), 0.0)

    def with_walls(self, now: Injection, q: Array, qd: Array) -> FaultState:
        """A wall appears where the joint is, on the side that it moves to; on both, if it stands."""
        placed = logical_or(less(-NO_WALL, self.walls[0]), less(self.walls[1], NO_WALL))
        sides = np.array([less_equal(qd, 0.0), less_equal(0.0, qd)])
        walls = where(placed, self.walls, where(sides, q, self.walls))
        return self._replace(walls=where(now.blocked, walls, _no_walls(len(q))))

    def told(self, now: Injection, measured: State) -> tuple[State, FaultState]:
        """What the controller gets of a measurement."""
        readings = where(now.frozen, self.readings, np.array([measured.q, measured.qd]))
        readings = where(now.stuck, np.array([self.readings[0], np.zeros(len(measured.q))]), readings)
        q, qd = where(now.nan, np.nan, readings)
        return replace(measured, q=q, qd=qd), self._replace(readings=readings, waited=0.0)


def _no_walls(dof: int) -> Array:
    return np.outer([-NO_WALL, NO_WALL], np.ones(dof))
