"""All about a simulated arm that is not in its description: its electronics and its surroundings."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError, unknown_name
from armwright.values import as_finite, as_flag, as_numbers, as_positive, check_fields

_ENCODERS = ("motor", "link")


@dataclass(frozen=True, eq=False)
class Servo:
    """The arm's own position loop, which runs continuously: kp (target - position) - kd · velocity.

    Its target is the reference, as sampled and delayed. A controller's torque is added to its own.
    """

    kp: Any  # N m/rad or N/m; one value, or one a joint
    kd: Any
    tracks_velocity: bool = False  # kd acts on the velocity's error instead, as in industrial drives

    def __post_init__(self) -> None:
        check_fields(self, tracks_velocity=as_flag)
        vars(self).update(kp=_amounts("The servo's kp", self.kp), kd=_amounts("The servo's kd", self.kd))


@dataclass(frozen=True, eq=False)
class Plane:
    """A frictionless, compliant surface that pushes a frame's origin, by default the tip, along `normal`."""

    point: Any  # on the surface, in the world
    normal: Any = (0.0, 0.0, 1.0)  # out of the material
    stiffness: float = 1e4  # N/m
    damping: float = 50.0  # N s/m
    frame: str | None = None

    def __post_init__(self) -> None:
        point, normal = as_finite("A plane's point", self.point), as_finite("A plane's normal", self.normal)
        if point.shape != (3,) or normal.shape != (3,) or not normal.any():
            raise InputError("A plane needs a point of 3 values, and a normal of 3 that are not all 0.")
        stiffness = as_positive("A plane's stiffness", self.stiffness)
        vars(self).update(point=point, normal=normal / np.linalg.norm(normal), stiffness=stiffness)
        vars(self).update(damping=_amount("A plane's damping", self.damping))


@dataclass(frozen=True, eq=False, kw_only=True)
class Setup:
    """The default is an ideal arm with joint stops. Sensors take one value, or one a joint."""

    control_period: float | None = None  # s, a whole number of steps; by default one
    delay: float = 0.0  # s, from a measurement until its command acts; a whole number of steps
    encoder: Literal["motor", "link"] = "motor"  # on which side of an elastic drive it is
    encoder_step: Any = 0.0  # rad or m; where it is not 0, velocity is the difference of two readings
    position_noise: Any = 0.0  # the standard deviation of each reading
    velocity_noise: Any = 0.0
    seed: Any = 0  # of the noise; an array gives each run of a batch its own
    servo: Servo | None = None
    stops: bool = True  # joints cannot pass their position limits
    holds_gravity: bool = False  # the arm adds g(q) by itself, from the controller's model
    # By frame, at its origin and in world axes: 6 values, or a function from an array of times to rows of 6.
    wrenches: Mapping[str, ArrayLike | Callable[[Any], ArrayLike]] = field(default_factory=dict)
    planes: Sequence[Plane] = ()

    def __post_init__(self) -> None:
        if self.encoder not in _ENCODERS:
            raise unknown_name("encoder", self.encoder, _ENCODERS)
        check_fields(self, stops=as_flag, holds_gravity=as_flag)
        seed = as_numbers("seed", self.seed)
        if seed.dtype.kind == "f" or (seed < 0).any():
            raise InputError(f"seed must be a whole number that is not negative, not {self.seed!r}.")
        if not (self.servo is None or isinstance(self.servo, Servo)):
            raise InputError(f"servo must be an armwright.Servo, not {self.servo!r}.")
        if not isinstance(self.wrenches, Mapping):
            raise InputError("wrenches must map frame names to wrenches, as in {robot.tip: wrench}.")
        if not (isinstance(self.planes, Sequence) and all(isinstance(x, Plane) for x in self.planes)):
            raise InputError("planes must be a list of armwright.Plane.")
        if self.control_period is not None:
            vars(self).update(control_period=as_positive("control_period", self.control_period))
        sensors = ("encoder_step", "position_noise", "velocity_noise")
        vars(self).update({name: _amounts(name, getattr(self, name)) for name in sensors})
        vars(self).update(delay=_amount("delay", self.delay), seed=seed, planes=tuple(self.planes))
        vars(self).update(wrenches=dict(self.wrenches))


def _amounts(name: str, value: ArrayLike) -> Any:
    array = as_finite(name, value)
    if array.ndim > 1 or (array < 0).any():
        raise InputError(f"{name} must be one value or one a joint, and not negative, but is {value!r}.")
    return array


def _amount(name: str, value: float) -> float:
    return 0.0 if np.ndim(value) == 0 and value == 0 else as_positive(name, value)
