"""The settings of a simulation and of a study, each with its kind, unit and help.

`Setup`, `Servo` and `Scenario` take their fields from here, and so do scenario files, the options of
`armwright compare`, and the robot options of every command. So that help comes at once, nothing heavy is
imported, and the classes leave it to their subclasses to generate methods.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from armwright.errors import InputError
from armwright.units import JOINT_UNITS, quantity

if TYPE_CHECKING:
    from armwright.values import Array

Values: TypeAlias = "float | Sequence[float] | Array"  # one for all joints, or one for each


@dataclass(frozen=True)
class Kind:
    """What a setting takes. "numbers" is one or a list, and a "robot" is a path or a built-in arm's name."""

    type: Literal["flag", "whole", "number", "numbers", "text", "scalar", "names", "path", "robot"]
    metavar: str = ""
    # As `units.quantity` takes it: one for all, by place in a list (the last repeats), or by key.
    unit: str | tuple[str, ...] | Mapping[str, str] = ""
    tables: int = 0  # how many keys lead to a value: two in gains["pid"]["kp"]


def described(kind: Kind, help: str) -> dict[str, Any]:
    """The metadata of a setting's field."""
    return {"kind": kind, "help": help}


def setting(default: Any, kind: Kind, help: str) -> Any:
    """A field with that metadata. A table's default is copied for each object."""
    if kind.tables:
        return field(default_factory=default.copy, metadata=described(kind, help))
    return field(default=default, metadata=described(kind, help))


# Gains that are not listed here take bare numbers.
_GAIN_UNITS = {"boundary": "rad/s or m/s", "switching": "rad/s2 or m/s2", "derivative_filter": "rad/s"}

_FLAG = Kind("flag")
_TIME = Kind("number", "S", "s")
_POSITIONS = Kind("numbers", "Q", "rad or m")
_ROBOT = Kind("robot", "FILE")
_FILE = Kind("path", "FILE")
_WHOLE = Kind("whole", "N")
_SHARE = Kind("number", "SHARE", "%")
_PAYLOAD = Kind("numbers", "KG[,X,Y,Z]", ("kg", "m"))
_TERMS = Kind("numbers", "TERM=X", JOINT_UNITS, tables=1)
# A motor turns, even at a prismatic joint.
_MOTOR = Kind("numbers", "TERM=X", JOINT_UNITS | {"friction": "N m", "stiction": "N m"}, tables=1)
_GAINS = Kind("numbers", "NAME.GAIN=X", _GAIN_UNITS, tables=2)
_LOCKS = Kind("number", "JOINT=Q", "rad or m", tables=1)
_PACKAGES = Kind("path", "NAME=FOLDER", tables=1)

ROBOT_HELP = "a URDF, xacro, MJCF, SDF or DH file, or one of two_link, ur5e, panda, puma560 and scara"
SERVO_KP = described(Kind("numbers", "KP"), "the stiffness of the arm's own servo, in N m/rad or N/m")
SERVO_KD = described(Kind("numbers", "KD"), "its damping, in N m s/rad or N s/m")
SERVO_TRACKS_VELOCITY = described(_FLAG, "kd acts on the velocity error, as in industrial drives")


@dataclass(frozen=True, init=False, repr=False, eq=False, kw_only=True)
class Hardware:
    """The timing and sensors of the control loop, which a `Setup` and a `Scenario` both have."""

    control_period: float | None = setting(None, _TIME, "a whole number of steps; by default one")
    delay: float = setting(0.0, _TIME, "from a measurement until its command acts; a whole number of steps")
    encoder: Literal["motor", "link"] = setting(
        "motor", Kind("text", "motor|link"), "on which side of an elastic drive it measures"
    )
    encoder_step: Values = setting(0.0, _POSITIONS, "unless it is 0, velocity is a difference of readings")
    position_noise: Values = setting(0.0, _POSITIONS, "the standard deviation of each reading")
    velocity_noise: Values = setting(0.0, Kind("numbers", "QD", "rad/s or m/s"), "the same for velocity")
    wrench_noise: Values = setting(
        0.0, Kind("numbers", "N[,NM]"), "the same for a sensor of force and torque"
    )
    holds_gravity: bool = setting(False, _FLAG, "the arm adds g(q) by itself, from the controller's model")


@dataclass(frozen=True, init=False, repr=False, eq=False, kw_only=True)
class StudySettings(Hardware):
    """The fields of a `Scenario`."""

    dt: float = setting(1e-3, _TIME, "the time step")
    servo_kp: Values | None = field(default=None, metadata=SERVO_KP)
    servo_kd: Values | None = field(default=None, metadata=SERVO_KD)
    servo_tracks_velocity: bool = field(default=False, metadata=SERVO_TRACKS_VELOCITY)

    # The arm, as both the controllers and the plant have it.
    robot: Path | str = field(metadata=described(_ROBOT, ROBOT_HELP))
    tip: str | None = setting(None, Kind("text", "FRAME"), "the default frame (the evident tool frame)")
    lock: Mapping[str, float] = setting({}, _LOCKS, "hold a joint still")
    gravity: Values | None = setting(None, Kind("numbers", "X,Y,Z", "m/s2"), "in m/s² and world axes")
    payload: Values | None = setting(None, _PAYLOAD, "a point mass at, or offset from, the tip")
    arg: Mapping[str, str] = setting({}, Kind("scalar", "NAME=VALUE", tables=1), "a xacro argument")
    package: Mapping[str, Path | str] = setting({}, _PACKAGES, "a xacro package")
    gear_ratio: Values | None = setting(None, Kind("numbers", "N"), "motor turns for one turn of the joint")
    rotor_inertia: Values | None = setting(None, Kind("numbers", "J", "kg m²"), "the motor's own, in kg m²")
    motor: Mapping[str, Values] = setting({}, _MOTOR, "damping, friction or stiction at the motor's shaft")
    drive: Mapping[str, Values] = setting({}, _TERMS, "any drive term at the joint, as in friction=2")

    # What the controllers do not know.
    plant: Path | str | None = setting(None, _ROBOT, "another description; joints match by name")
    mujoco: bool = setting(False, _FLAG, "let MuJoCo move the plant")
    plant_payload: Values | None = setting(None, _PAYLOAD, "a further mass at, or offset from, the tip")
    plant_drive: Mapping[str, Values] = setting({}, _TERMS, "any drive term, as in backlash=0.1deg")
    mass_error: float = setting(0.0, _SHARE, "all links are this much heavier, as in 20%")
    friction_error: float = setting(0.0, _SHARE, "all friction is this much greater")
    model_error: float = setting(0.0, _SHARE, "links and drives are off at random, by up to this")

    start: Values | None = setting(None, _POSITIONS, "where the move starts")
    goal: Values | None = setting(None, _POSITIONS, "where the move ends")
    duration: float | None = setting(None, _TIME, "run one move, which takes this long")
    follow: Path | str | None = setting(None, _FILE, "a trajectory, such as `armwright plan` writes")

    press: float | None = setting(None, Kind("number", "N", "N"), "press with this force and wipe, in N")
    surface_offset: float = setting(0.003, Kind("number", "M", "m"), "how far it is from where it should be")
    surface_stiffness: float = setting(1e4, Kind("number", "K"), "in N/m")
    surface_friction: float = setting(0.3, Kind("number", "MU"), "Coulomb's coefficient")

    controllers: Sequence[str] | None = setting(
        None, Kind("names", "A,B"), "or FILE.py; the first is the baseline"
    )
    bandwidth: float = setting(15.0, Kind("number", "W", "rad/s"), "of the default gains, in rad/s")
    gains: Mapping[str, Mapping[str, Values]] = setting({}, _GAINS, "set a gain, as in pid.kp=400")
    doubts: bool = setting(
        True, _FLAG, "also check stability, and try what is unknown; on unless --no-doubts"
    )
    tune: bool = setting(False, _FLAG, "tune each controller under the same budget")
    torque_budget: float = setting(0.9, _SHARE, "peak torque, as a share of each limit")
    noise_budget: float = setting(0.01, _SHARE, "RMS torque noise, as a share of each limit")

    trials: int | None = setting(None, _WHOLE, "how many plants to draw, by model error or uncertainty")
    samples: Path | str | None = setting(None, _FILE, "the plants, as a table headed by parameter names")
    uncertainty: Path | str | None = setting(None, _FILE, "draw the plants (100) from an identified model")
    tolerance: Values | None = setting(None, _POSITIONS, "a trial fails past this error (0.1 rad, 0.03 m)")
    seed: int = setting(0, _WHOLE, "of noise, model errors and tuning")


KINDS: dict[str, Kind] = {each.name: each.metadata["kind"] for each in fields(StudySettings)}


def read_setting(kind: Kind, name: str, value: Any, folder: str = "") -> Any:
    """What `Scenario` takes, from what a file or the command line gives."""

    def require(holds: bool, wanted: str) -> None:
        if not holds:
            raise InputError(f"{name} must be {wanted}, not {value!r}.")

    if kind.tables:
        require(isinstance(value, Mapping), f"a table, under the heading [{name}]")
        # A heading takes all later keys. Two drive terms share a setting's name, as any xacro argument may.
        if kind.type != "scalar" and (
            strays := value.keys() & KINDS.keys() - {"rotor_inertia", "gear_ratio"}
        ):
            raise InputError(f"{min(strays)} stands under the heading [{name}]. Move it above the first one.")
        inner = replace(kind, tables=kind.tables - 1)
        return {key: read_setting(inner, f"{name}.{key}", item, folder) for key, item in value.items()}
    match kind.type:
        case "flag":
            require(isinstance(value, bool), "true or false")
        case "whole":
            require(type(value) is int, "a whole number")
        case "number" | "numbers":
            unit = kind.unit.get(name.rpartition(".")[2], "") if isinstance(kind.unit, Mapping) else kind.unit
            units = repeat(unit) if isinstance(unit, str) else chain(unit, repeat(unit[-1]))
            if kind.type == "numbers" and isinstance(value, list):
                return [quantity(name, item, si) for item, si in zip(value, units, strict=False)]
            return quantity(name, value, next(units))
        case "names":
            value = [item for item in value.split(",") if item.strip()] if isinstance(value, str) else value
            require(isinstance(value, list) and all(isinstance(x, str) for x in value), "a list of names")
            files = (re.search(r"\.py(:|$)", name.strip(), re.IGNORECASE) for name in value)
            return [
                os.path.join(folder, os.path.expanduser(x.strip())) if own else x
                for x, own in zip(value, files, strict=True)
            ]
        case "scalar":
            return str(value).lower() if isinstance(value, bool) else str(value)
        case "text":
            require(isinstance(value, str), "text in quotes")
        case "path" | "robot":
            require(isinstance(value, str), "text in quotes")
            path = os.path.join(folder, os.path.expanduser(value))
            built_in = kind.type == "robot" and re.fullmatch(r"[\w -]*", value) and not os.path.isfile(path)
            return value if built_in else path
    return value
