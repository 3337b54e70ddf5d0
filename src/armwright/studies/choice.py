"""A controller with the setup that it was judged under, and the file that takes both to an export."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from armwright.control.admittance import Admittance
from armwright.control.controller import Controller, gain_specs
from armwright.control.guard.envelope import require_no_servo
from armwright.control.hybrid import HybridForce
from armwright.control.limiter import Limiter
from armwright.control.momentum_observer import MomentumObserver
from armwright.control.registry import CONTROLLERS
from armwright.control.shaped_goals import PlainGoals, ShapedGoals
from armwright.control.wrapper import Wrapper
from armwright.errors import ArmwrightError, InputError, unknown_name
from armwright.files import PathLike, decode, write_text
from armwright.formats.assets import read_bytes
from armwright.formats.reading import read_description
from armwright.formats.urdf.writer import write_urdf
from armwright.robot.robot import Robot
from armwright.settings import Hardware
from armwright.simulation.servo import Servo
from armwright.simulation.setup import Setup
from armwright.spatial import Inertia
from armwright.values import as_array

FORMAT, VERSION = "armwright-choice", 1
_BUILT_IN: list[type[Controller]] = [
    *(entry.kind for entry in CONTROLLERS.values()),
    Limiter,
    MomentumObserver,
    ShapedGoals,
    PlainGoals,
    HybridForce,
    Admittance,
]
_KINDS = {kind.__name__: kind for kind in _BUILT_IN}


@dataclass(frozen=True, eq=False)
class Choice:
    """What `compare` judged: a controller, with its model and gains, and the setup. The exports take it."""

    controller: Controller
    setup: Setup  # with its control period

    def __post_init__(self) -> None:
        if not (isinstance(self.controller, Controller) and isinstance(self.setup, Setup)):
            raise InputError("A Choice takes a controller, and then an armwright.Setup.")

    def save(self, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
        """Write one JSON file that needs no other: the model, the gains, and the timing and sensors."""
        if not self.controller.sends_goals:
            require_no_servo(self.setup)
        robots: list[Robot] = []
        content = {
            "format": FORMAT,
            "version": VERSION,
            "setup": {each.name: getattr(self.setup, each.name) for each in fields(Hardware)},
            "controller": _law_entry(self.controller, robots),
            "robots": list(map(_robot_entry, robots)),
        }
        text = json.dumps(content, indent=1, ensure_ascii=False, default=lambda x: x.tolist())
        write_text(path, text + "\n", [*inputs, *(x for robot in robots for x in robot.description.sources)])


def read_choice(path: PathLike) -> Choice:
    """What `Choice.save`, or the compare command, wrote. It runs no code."""
    source = os.path.expanduser(path)
    try:
        content = json.loads(decode(read_bytes(source), source))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{source} is not valid JSON: {error}.") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{source} is not a choice of controller that a comparison saved.")
    if (version := content.get("version")) != VERSION:
        raise InputError(f"{source} has version {version!r}, and only {VERSION} is known. Upgrade Armwright.")
    try:
        _require_keys("key", content, ("format", "version", "setup", "controller", "robots"))
        _require_keys("setting", content["setup"], [each.name for each in fields(Hardware)])
        robots = dict(enumerate(map(_robot, content["robots"])))
        law = _law(content["controller"], robots)
        return Choice(law, Setup(**content["setup"], servo=Servo.of(law.robot) if law.sends_goals else None))
    except ArmwrightError as error:
        raise InputError(f"{source}: {error}") from None
    except KeyError as error:
        raise InputError(f"{source} lacks the entry {error}.") from None
    except (TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{source} has an entry of the wrong form: {error}.") from None


def _require_keys(kind: str, entry: dict[str, Any], known: Iterable[str]) -> None:
    if unknown := entry.keys() - set(known):
        raise unknown_name(kind, min(unknown), known)


def _options(kind: type[Controller]) -> list[str]:
    others = {"robot", "law", *gain_specs(kind)}
    return [x.name for x in fields(kind) if x.init and x.name not in others and not x.name.startswith("_")]


def _law_entry(law: Controller, robots: list[Robot]) -> dict[str, Any]:
    """With every gain in effect, so that it never depends on a later version's defaults."""
    kind = type(law)
    if kind not in _KINDS.values():
        raise InputError(f"{kind.__name__} is code, which a file cannot hold. Export the Choice from Python.")
    if not any(law.robot is robot for robot in robots):
        robots.append(law.robot)
    entry = {
        "class": kind.__name__,
        "robot": [law.robot is robot for robot in robots].index(True),
        "options": {name: getattr(law, name) for name in _options(kind)},
        "gains": {name: np.asarray(x) for name, x in law.gains.items() if "." not in name},
    }
    return entry | {"law": _law_entry(law.inner, robots)} if isinstance(law, Wrapper) else entry


def _law(entry: dict[str, Any], robots: dict[int, Robot]) -> Controller:
    if entry["class"] not in _KINDS:
        raise unknown_name("controller", entry["class"], _KINDS)
    kind = _KINDS[entry["class"]]
    inner = {"law": _law(entry["law"], robots)} if issubclass(kind, Wrapper) else {}
    _require_keys("key", entry, ("class", "robot", "options", "gains", *inner))
    _require_keys("option", entry["options"], _options(kind))
    _require_keys("gain", entry["gains"], gain_specs(kind))
    return kind(robots[entry["robot"]], **inner, **entry["options"], **entry["gains"])


def _robot_entry(robot: Robot) -> dict[str, Any]:
    """Payloads stay apart from their links, so that one which is set at run time can replace them."""
    whole = robot.description
    links = [replace(link, shapes=(), urdf=None) for link in whole.links]
    bare = replace(whole, links=links, payloads={}, urdf=None)
    payloads = {link: load.parameters for link, load in whole.payloads.items()}
    return {"payloads": payloads, "urdf": write_urdf(bare, "").split("\n")}


def _robot(entry: dict[str, Any]) -> Robot:
    _require_keys("key", entry, ("payloads", "urdf"))
    description = read_description("\n".join(entry["urdf"]).encode())
    loads = {
        link: Inertia.from_parameters(as_array("A payload", x, (10,)))
        for link, x in entry["payloads"].items()
    }
    return Robot(replace(description, payloads=loads))
