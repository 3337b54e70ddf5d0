"""What a joint's motor and gearbox add to the rigid bodies: the one drive model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any

import numpy as np

from armwright.errors import DescriptionError
from armwright.values import as_number


@dataclass(frozen=True)
class Drive:
    """All is seen from the joint side, in rad and N m, or m and N. A term that is 0 is absent.

    At a steady velocity v, while it carries the torque `load`, the drive loses

        damping·v + root_friction·sign(v)·√|v| + offset + sign(v)·level,
        level = friction + stiction·exp(-(v / stribeck_velocity)²) + load_friction·|load|.

    The terms from `parallel_stiffness` to `cylinder_angle` are springs from the joint's parent to its child.
    They are a potential, like gravity, and pass through no gearbox or coupling.
    The terms from `presliding` to `backlash` have hidden state, and act in simulation alone.
    The servo's terms are the arm's own position loop, which `Servo.of` gives to a simulation.
    """

    rotor_inertia: float = 0.0  # already times the gear ratio squared
    damping: float = 0.0
    friction: float = 0.0  # Coulomb
    _: KW_ONLY
    stiction: float = 0.0  # what breaking away takes beyond `friction`
    stribeck_velocity: float = 0.01
    root_friction: float = 0.0
    load_friction: float = 0.0  # a share of the load, below 1
    offset: float = 0.0  # of either sign: friction that differs with direction
    sensor_offset: float = 0.0  # what the logged torque reads too high by; it is no torque
    parallel_stiffness: float = 0.0  # a spring that pulls the joint towards `rest_position`
    rest_position: float = 0.0
    cylinder_force: float = 0.0  # N: a balancing cylinder's pull at its shortest; negative if it pushes
    cylinder_stiffness: float = 0.0  # N/m of its stroke
    cylinder_crank: float = 0.0  # m, from the joint's axis to its pin on the child
    cylinder_base: float = 0.0  # m, to its pin on the parent
    cylinder_angle: float = 0.0  # the joint's position at which it is shortest
    presliding: float = 0.0  # Dahl: the distance over which dry friction builds up
    bristle_stiffness: float = 0.0  # LuGre's σ0
    bristle_damping: float = 0.0  # LuGre's σ1
    stiffness: float = 0.0  # between the rotor and the link; 0 is rigid
    spring_damping: float = 0.0
    backlash: float = 0.0  # the whole gap
    gear_ratio: float = 1.0  # motor turns for one of the joint
    passive: float = 0.0  # 1, or True, for a joint with no motor: its effort limit is then 0
    servo_kp: float = 0.0  # the servo gives servo_kp·(goal - q) - servo_kd·qd, at its own joint
    servo_kd: float = 0.0
    servo_stall_torque: float = 0.0  # the most that the supply's voltage lets it give, at rest
    servo_back_emf: float = 0.0  # the torque that it then loses for each unit of speed
    servo_heating: float = 0.0  # the relative rise of its winding's resistance, over the torque squared
    servo_thermal_time: float = 0.0  # s, the time constant of that rise
    servo_max_velocity: float = 0.0  # of the ramp on which its firmware approaches a goal
    servo_max_acceleration: float = 0.0
    servo_dead_band: float = 0.0  # the error, to either side, that it ignores
    servo_delay: float = 0.0  # s, from a goal to its effect
    # The drive moves by its own joint plus these shares of others, as in a coupled wrist.
    coupling: Mapping[str, float] | tuple[tuple[str, float], ...] = ()

    @property
    def shares(self) -> dict[str, float]:
        """`coupling`, by joint."""
        return dict(self.coupling)

    @property
    def acting(self) -> list[str]:
        """The terms that are present and give a torque. The others shape those, or are the servo's."""
        return [name for name in TERMS if getattr(self, name) and name not in _SHAPING + SERVO_TERMS]

    def checked(self, label: str) -> Drive:
        """With plain floats, and the coupling sorted by joint. `label` names the joint in errors."""
        if self is IDEAL_DRIVE:
            return self
        terms: dict[str, Any] = {}
        for name in TERMS:
            if (value := getattr(self, name)) is not getattr(Drive, name):  # most are the defaults
                terms[name] = value = as_number(f"{label}: {name}", flag_as_number(name, value))
                if value < 0 and name not in SIGNED_TERMS:
                    raise DescriptionError(
                        f"{label} has a negative {name}, {value:g}, which would create energy."
                    )
        drive = Drive(**terms, coupling=_checked_coupling(self.coupling, label))
        if fault := _fault(drive):
            raise DescriptionError(f"{label} {fault}.")
        return drive

    def regeared(self, gear_ratio: float) -> Drive:
        """The same motor behind another gearbox, with all inertia and friction taken to be the motor's."""
        k = abs(gear_ratio / self.gear_ratio)
        scaled: dict[str, Any] = {name: getattr(self, name) * k**power for name, power in GEARING.items()}
        return replace(self, **scaled, gear_ratio=gear_ratio)


IDEAL_DRIVE = Drive()  # adds nothing to the rigid bodies
TERMS = tuple(field.name for field in fields(Drive) if field.name != "coupling")
HIDDEN_TERMS = TERMS[TERMS.index("presliding") : TERMS.index("backlash") + 1]
SERVO_TERMS = tuple(term for term in TERMS if term.startswith("servo_"))
SPRING_TERMS = TERMS[TERMS.index("parallel_stiffness") : TERMS.index("cylinder_angle") + 1]
SPRING_FORCES = ("parallel_stiffness", "cylinder_force", "cylinder_stiffness")  # the others are geometry
SIGNED_TERMS = ("offset", "sensor_offset", "rest_position", "cylinder_force", "cylinder_angle", "gear_ratio")
_SHAPING = (
    "passive",
    "gear_ratio",
    "stribeck_velocity",
    "sensor_offset",
    *sorted({*SPRING_TERMS} - {*SPRING_FORCES}),
)

# The power of k by which each term grows when the motor turns k times as fast for the same motion.
GEARING = {
    "rotor_inertia": 2,
    "damping": 2,
    "friction": 1,
    "stiction": 1,
    "stribeck_velocity": -1,
    "root_friction": 1.5,
    "offset": 1,
    "presliding": -1,
    "bristle_stiffness": 2,
    "bristle_damping": 2,
}


def flag_as_number(term: str, value: Any) -> Any:
    """`passive` alone may be given as True or False."""
    return np.multiply(value, 1.0) if term == "passive" and np.asarray(value).dtype == bool else value


def _fault(drive: Drive) -> str | None:
    rules = {
        "needs passive to be 0 or 1": drive.passive not in (0, 1),
        "is passive, so it can have no servo": drive.passive and drive.servo_kp,
        "needs a gear_ratio other than 0": drive.gear_ratio == 0,
        "needs a stribeck_velocity above 0": drive.stribeck_velocity == 0,
        "needs a load_friction below 1, or its gears lock": drive.load_friction >= 1,
        "has both Dahl's presliding and LuGre's bristle_stiffness; give one": drive.presliding
        and drive.bristle_stiffness,
        "has LuGre's bristle_stiffness, which needs friction": drive.bristle_stiffness and not drive.friction,
        "has bristle_damping, which needs bristle_stiffness or presliding": drive.bristle_damping
        and not (drive.bristle_stiffness or drive.presliding),
        "has stiffness or backlash, which need a rotor_inertia": (drive.stiffness or drive.backlash)
        and not drive.rotor_inertia,
        "has a cylinder, which needs a cylinder_crank and a cylinder_base of different lengths": (
            drive.cylinder_force or drive.cylinder_stiffness
        )
        and not 0 != drive.cylinder_crank != drive.cylinder_base != 0,
        "has spring_damping, which needs stiffness": drive.spring_damping and not drive.stiffness,
    } | {f"has {x}, which needs servo_kp": getattr(drive, x) and not drive.servo_kp for x in SERVO_TERMS}
    return next((fault for fault, broken in rules.items() if broken), None)


def _checked_coupling(given: Any, label: str) -> tuple[tuple[str, float], ...]:
    try:
        shares = dict(given)
        valid = len(shares) == len(given) and all(isinstance(joint, str) for joint in shares)
    except (TypeError, ValueError):
        valid = False
    if not valid:
        raise DescriptionError(
            f"{label}: the coupling must give each other joint's name a share, once, not be {given!r}."
        )
    numbers = {joint: as_number(f"{label}: the coupling to {joint!r}", x) for joint, x in shares.items()}
    return tuple((joint, share) for joint, share in sorted(numbers.items()) if share)
