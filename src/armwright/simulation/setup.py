"""All about a simulated arm that is not in its description: timing, sensors, servo and surroundings."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError, unknown_name
from armwright.settings import Hardware
from armwright.simulation.faults import Fault
from armwright.simulation.noise import as_seeds
from armwright.simulation.servo import Servo
from armwright.values import Array, as_finite, as_flag, as_positive, check_fields, set_fields

Wrench = ArrayLike | Callable[[Array], ArrayLike]  # 6 values, or a function from times to rows of 6

_ENCODERS = ("motor", "link")


@dataclass(frozen=True, eq=False)
class Plane:
    """A compliant surface that pushes a frame's origin, by default the tip, along `normal`.

    With `friction` the origin sticks, as stiffly, until the force along the surface makes it slide.
    """

    point: Sequence[float] | Array  # on the surface, in the world
    normal: Sequence[float] | Array = (0.0, 0.0, 1.0)  # out of the material
    stiffness: float = 1e4  # N/m
    damping: float = 50.0  # N s/m
    frame: str | None = None
    _: KW_ONLY
    friction: float = 0.0  # Coulomb's coefficient

    def __post_init__(self) -> None:
        point, normal = as_finite("A plane's point", self.point), as_finite("A plane's normal", self.normal)
        if point.shape != (3,) or normal.shape != (3,) or not normal.any():
            raise InputError("A plane needs a point of 3 values, and a normal of 3 that are not all 0.")
        set_fields(self, {"point": point, "normal": normal / np.linalg.norm(normal)})
        check_fields(self, stiffness=as_positive, damping=_amount, friction=_amount)


@dataclass(frozen=True, eq=False, kw_only=True)
class Setup(Hardware):
    """The default is an ideal arm with joint stops. Sensors take one value, or one a joint, in SI units."""

    seed: int | Sequence[int] | Array = 0  # of the noise; an array gives each run of a batch its own
    servo: Servo | None = None
    stops: bool = True  # joints cannot pass their position limits
    # By frame name (None is the tip), at its origin and in world axes.
    wrenches: Mapping[Any, Wrench] = field(default_factory=dict)
    planes: Sequence[Plane] = ()
    faults: Sequence[Fault] = ()

    def __post_init__(self) -> None:
        if self.encoder not in _ENCODERS:
            raise unknown_name("encoder", self.encoder, _ENCODERS)
        check_fields(self, stops=as_flag, holds_gravity=as_flag, delay=_amount, seed=as_seeds)
        check_fields(self, encoder_step=_amounts, position_noise=_amounts, velocity_noise=_amounts)
        check_fields(self, wrench_noise=_wrench_amounts)
        if not (self.servo is None or isinstance(self.servo, Servo)):
            raise InputError(f"servo must be an armwright.Servo, not {self.servo!r}.")
        if not isinstance(self.wrenches, Mapping):
            raise InputError("wrenches must map frame names to wrenches, as in {robot.tip: wrench}.")
        if not (isinstance(self.planes, Sequence) and all(isinstance(x, Plane) for x in self.planes)):
            raise InputError("planes must be a list of armwright.Plane.")
        if not (isinstance(self.faults, Sequence) and all(isinstance(x, Fault) for x in self.faults)):
            raise InputError("faults must be a list of armwright.Fault.")
        if self.control_period is not None:
            check_fields(self, control_period=as_positive)
        set_fields(self, {"planes": tuple(self.planes), "wrenches": dict(self.wrenches)})
        set_fields(self, {"faults": tuple(self.faults)})

    def wrenches_at(self, t: Array) -> Array:
        """With the axes (time, frame, 6)."""
        wrenches = np.empty((len(t), len(self.wrenches), 6))
        for i, (frame, wrench) in enumerate(self.wrenches.items()):
            values = as_finite(f"The wrench on {frame!r}", wrench(t) if callable(wrench) else wrench)
            if values.shape != (6,) and not (callable(wrench) and values.shape == (len(t), 6)):
                raise InputError(
                    f"The wrench on {frame!r} must be 6 values, or a function that gives 6 for each of "
                    f"an array of times, but its shape is {values.shape}."
                )
            wrenches[:, i] = values
        return wrenches

    @property
    def noisy(self) -> bool:
        """Whether any reading has noise."""
        return bool(np.count_nonzero(self.position_noise) or np.count_nonzero(self.velocity_noise))

    @property
    def quantised(self) -> bool:
        """Whether any joint has an encoder step."""
        return bool(np.count_nonzero(self.encoder_step))


@dataclass(frozen=True, eq=False, kw_only=True)
class SharedSetup(Setup):
    """One whose compiled loop also serves for any delay in a range, and if asked for any noise."""

    delays: tuple[float, float]  # s: the least and the most
    any_noise: bool = False

    @property
    def noisy(self) -> bool:
        return self.any_noise or super().noisy


def require_setup(setup: object) -> None:
    if not isinstance(setup, Setup):
        raise InputError(f"setup must be an armwright.Setup, not {type(setup).__name__}.")


def _amounts(name: str, value: ArrayLike) -> Array:
    array = as_finite(name, value)
    if array.ndim > 1 or (array < 0).any():
        raise InputError(f"{name} must be one value or one a joint, and not negative, but is {value!r}.")
    return array


def _wrench_amounts(name: str, value: ArrayLike) -> Array:
    array = as_finite(name, value)
    if array.shape not in ((), (1,), (2,), (6,)) or (array < 0).any():
        raise InputError(
            f"{name} must be one value, two for force and torque, or six, and not negative, but is {value!r}."
        )
    return array


def _amount(name: str, value: float) -> float:
    return 0.0 if np.ndim(value) == 0 and value == 0 else as_positive(name, value)


IDEAL = Setup()
