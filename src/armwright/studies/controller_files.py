"""The controller that a name stands for: a built-in one, or one from a user's Python file."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import gc
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from armwright.control.controller import Controller, gain_specs
from armwright.control.registry import CONTACT_CONTROLLERS, CONTROLLERS, controller_key, named_controller
from armwright.errors import InputError, unknown_name
from armwright.robot.robot import Robot
from armwright.simulation.plain_loop import PlainLaw

_FILE = re.compile(r"(.+\.py)(?::(.*))?", re.IGNORECASE)


def controller_file(choice: str) -> Path | None:
    """The file of FILE.py or FILE.py:NAME, and None for a built-in's name."""
    own = _FILE.fullmatch(choice.strip())
    return own and Path(own[1]).expanduser()


def chosen_controller(
    robot: Robot,
    choice: str,
    gains: Mapping[str, ArrayLike],
    options: Mapping[str, Any],
    *,
    strict: bool = True,
) -> Controller:
    """`choice` is a built-in's name, FILE.py, or FILE.py:NAME for a class or a function of the robot.

    NAME may also be a plain law: a function of (t, state, ref). Of the `options`, those that it does not take
    are dropped; but if `strict`, a `bandwidth` is refused.
    """
    if (path := controller_file(choice)) is None:
        if controller_key(choice) not in (names := [*CONTROLLERS, *CONTACT_CONTROLLERS]):
            raise unknown_name("controller", choice, [*names, "FILE.py"])
        return named_controller(robot, choice, gains, **options)

    make = _from_file(path, _FILE.sub(r"\2", choice.strip()))
    if _is_plain(make):
        if gains:
            raise InputError(f"{make.__name__} is a plain function, and has no gains to set.")
        return PlainLaw(robot, policy=_errors_located(path)(make))
    taken = list(inspect.signature(make).parameters)[1:]
    declares_gains = dataclasses.is_dataclass(make)
    known = list(gain_specs(make)) if declares_gains else taken
    if unknown := gains.keys() - set(known):
        raise unknown_name("gain", min(unknown), known)
    if strict and "bandwidth" in options and "bandwidth" not in taken:
        raise InputError(f"{make.__name__} has no bandwidth. Give its gains instead.")
    keywords = {key: value for key, value in options.items() if key in taken} | dict(gains)
    try:
        inspect.signature(make).bind(robot, **keywords)
    except TypeError as error:
        raise InputError(f"{make.__name__} cannot be made from the robot and these gains: {error}.") from None
    with _errors_located(path):
        law = make(robot, **keywords)
    if not isinstance(law, Controller):
        raise InputError(f"{make.__name__}(robot) must return a controller, not {type(law).__name__}.")
    return law


def _is_plain(function: Any) -> bool:
    return list(inspect.signature(function).parameters)[:3] == ["t", "state", "ref"]


@contextlib.contextmanager
def _errors_located(path: Path) -> Iterator[None]:
    """Turns whatever the user's code raises into one message, with its line."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if Path(frame.filename).resolve() == path.resolve()]
        where = f", line {lines[-1]}" if lines else ""
        raise InputError(f"{path}{where}: {type(error).__name__}: {error}") from error


def _from_file(path: Path, name: str | None) -> Any:
    """Runs the file as Python imports it: it can import the files beside it."""
    known_as = f"_own_controller_{path.stem}"
    spec = importlib.util.spec_from_file_location(known_as, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"Cannot read {path}: there is no such Python file.")
    atexit.unregister(gc.freeze)  # the shortcut of `main` would not flush a file that this code leaves open
    module = sys.modules[known_as] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, folder := str(path.resolve().parent))
    try:
        with _errors_located(path):
            spec.loader.exec_module(module)
    finally:
        sys.path.remove(folder)

    own = {
        key: x for key, x in vars(module).items() if callable(x) and getattr(x, "__module__", "") == known_as
    }
    if name:
        if not callable(getattr(module, name, None)):
            raise unknown_name(f"class or function in {path}:", name, own)
        return getattr(module, name)
    classes = [key for key, x in own.items() if inspect.isclass(x) and issubclass(x, Controller)]
    classes = classes or [key for key, x in own.items() if inspect.isfunction(x) and _is_plain(x)]
    if len(classes) != 1:
        raise InputError(
            f"{path} defines {len(classes)} controller classes. Name a class, or a function of the robot "
            f"that returns a controller, as in {path}:{(classes or list(own) or ['NAME'])[0]}."
        )
    return own[classes[0]]
