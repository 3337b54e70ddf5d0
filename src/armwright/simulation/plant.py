"""The simulated arm: what is fixed about it, and its state."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

import numpy as np

from armwright.mechanics.dynamics import gravity_torque
from armwright.mechanics.friction import drive_efforts
from armwright.mechanics.kinematics import frame_pose
from armwright.model.model import Drives, Model
from armwright.simulation.servo import ServoLaw
from armwright.simulation.setup import Plane
from armwright.trace import Scalar, is_present, maximum, minimum, sign, where
from armwright.values import Array

# A drive with backlash and no stated stiffness: its rotor rings on the teeth at this rate, lightly damped.
_TOOTH_FREQUENCY, _TOOTH_DAMPING_RATIO = 2000.0, 0.1  # rad/s, 1


@dataclass(frozen=True)
class PlantState:
    """What the plant has no use for is empty."""

    position: Array  # the joints', then the elastic drives' rotors'
    velocity: Array
    slip: Array  # each drive's dry friction: ±1 sliding, 0 stuck
    bristles: Array  # each drive's deflection, for Dahl and LuGre friction
    load: Array  # on each drive, for friction that grows with it
    stop: Array  # each joint: ±1 while it presses on its upper or lower stop
    heat: Array  # each servo's rise of resistance, relative to cold
    ramp: Array  # each servo's way to its goal: the last step's mean positions, the positions, the speeds
    anchors: Array  # for each plane, the point to which friction ties its frame


@dataclass(frozen=True, eq=False)
class Plant:
    model: Model
    servo: ServoLaw | None = None
    planes: tuple[Plane, ...] = ()
    holding: Model | None = None  # the model with which the arm holds itself up
    stops: tuple[Array, Array] | None = None  # lower and upper
    walled: bool = False  # whether a fault may put a stop where a joint has no limit
    creep: Scalar | None = None  # the speed below which dry friction fades out, and so never sticks

    @property
    def has_limits(self) -> bool:
        return bool(np.isfinite([self.model.limits.lower, self.model.limits.upper]).any())

    def with_stops(self, q0: Array) -> Plant:
        """At the position limits. A joint that starts past one finds the stop there."""
        return replace(
            self, stops=(minimum(q0, self.model.limits.lower), maximum(q0, self.model.limits.upper))
        )

    @property
    def stopped(self) -> Array:
        """Which joints can meet a lower stop, and which an upper."""
        return np.isfinite([self.model.limits.lower, self.model.limits.upper]) | self.walled

    @property
    def drives(self) -> Drives:
        return self.model.drives

    @functools.cached_property
    def elastic(self) -> Array:
        """Which drives have a rotor that moves apart from the link."""
        return is_present(self.drives.stiffness) | (self.drives.backlash > 0)

    @functools.cached_property
    def bristled(self) -> Array:
        """Which drives have Dahl or LuGre friction."""
        return (self.drives.presliding > 0) | (self.drives.bristle_stiffness > 0)

    @functools.cached_property
    def sticky(self) -> Array:
        """Which drives have dry friction that truly sticks."""
        dry = is_present([self.drives.friction, self.drives.stiction, self.drives.load_friction])
        return dry.any(axis=0) & ~self.bristled

    @functools.cached_property
    def stiff(self) -> bool:
        """Whether there is anything to treat implicitly."""
        return bool((self.sticky | self.bristled).any()) or self.drives.has("damping", "root_friction")

    @functools.cached_property
    def links(self) -> Model:
        """The model without the rotors that move on their own."""
        rotor_inertia = where(self.elastic, 0.0, self.drives.rotor_inertia)
        return replace(self.model, drives=replace(self.drives, rotor_inertia=rotor_inertia))

    @functools.cached_property
    def spring(self) -> tuple[Array, Array]:
        """Each drive's stiffness and damping between rotor and link."""
        drives, rotor = self.drives, self.drives.rotor_inertia
        teeth = (drives.backlash > 0) & ~is_present(drives.stiffness)
        return (
            where(teeth, rotor * _TOOTH_FREQUENCY**2, drives.stiffness),
            where(teeth, rotor * 2 * _TOOTH_DAMPING_RATIO * _TOOTH_FREQUENCY, drives.spring_damping),
        )

    def at_drives(self, values: Array) -> Array:
        """Each drive's position or velocity at its motor, from the state's."""
        dof = self.model.dof
        coupled = np.array(self.drives.coupling @ values[:dof], dtype=values.dtype)
        coupled[self.elastic] = values[dof:]
        return coupled

    def at_motors(self, values: Array) -> Array:
        """The joints' positions or velocities as the motors' encoders tell them."""
        if not self.elastic.any():
            return values
        return self.drives.uncoupling @ self.at_drives(values)

    def start(self, q: Array, qd: Array) -> PlantState:
        """Springs start wound up, and gaps closed, as far as holding the arm takes."""
        drives, elastic, none = self.drives, self.elastic, np.zeros(0)
        position, velocity, load = q, qd, np.zeros(len(q))
        if elastic.any() or drives.has("load_friction"):
            load = drive_efforts(drives, gravity_torque(self.model, q))
        if elastic.any():
            held = load[elastic]
            wind_up = held / self.spring[0][elastic] + sign(held) * drives.backlash[elastic] / 2
            position = np.concatenate([q, (drives.coupling @ q)[elastic] + wind_up])
            velocity = np.concatenate([qd, (drives.coupling @ qd)[elastic]])
        return PlantState(
            position,
            velocity,
            slip=sign(drives.coupling @ qd) if self.sticky.any() else none,
            bristles=np.zeros(len(q)) if self.bristled.any() else none,
            load=load if drives.has("load_friction") else none,
            stop=none if self.stops is None else np.zeros(len(q)),
            heat=np.zeros(len(q)) if self.servo and self.servo.heating is not None else none,
            ramp=np.concatenate([q, q, qd]) if self.servo and self.servo.has_ramp else none,
            anchors=self.touching(q),
        )

    def touching(self, q: Array) -> Array:
        """The origin of each plane's frame."""
        return np.array([frame_pose(self.model, q, x.frame).translation for x in self.planes]).reshape(-1, 3)
