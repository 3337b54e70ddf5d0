"""The options that give a command its joint states: one that is typed, or a CSV of them."""

from __future__ import annotations

import argparse
import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from armwright.cli.values import accelerations, efforts, positions, velocities
from armwright.errors import ArmwrightWarning

if TYPE_CHECKING:
    from armwright.analysis.states import JointStates
    from armwright.robot.robot import Robot
    from armwright.tables.columns import Quantity

_OPTIONS: dict[Quantity, tuple[Callable[[str], list[float]], str]] = {
    "q": (positions, "positions, such as 0,90deg"),
    "qd": (velocities, "velocities"),
    "qdd": (accelerations, "accelerations"),
    "tau": (efforts, "torques"),
}


def add_state_arguments(parser: argparse.ArgumentParser, *quantities: Quantity) -> None:
    group = parser.add_argument_group("state")
    either = group.add_mutually_exclusive_group()
    either.add_argument(
        "--states", metavar="CSV", help="one state a row, in columns q1.., qd1.., or named after the joints"
    )
    for name in quantities:
        parse, meaning = _OPTIONS[name]
        add = (either if name == "q" else group).add_argument
        add(f"--{name}", metavar="X,...", type=parse, help=f"joint {meaning} (default: 0)")


def states_of(args: argparse.Namespace, robot: Robot) -> JointStates:
    from armwright.analysis.states import JointStates

    states = JointStates(robot, {name: getattr(args, name) for name in _OPTIONS if name in args}, args.states)
    _warn_of_degrees(robot, args.q or [])
    return states


def _warn_of_degrees(robot: Robot, typed: list[float]) -> None:
    """Any position can be computed, but one beyond both a whole turn and its limit was hardly meant."""
    for i, q in enumerate(typed):
        if abs(q) > math.tau and not robot.limits.lower[i] <= q <= robot.limits.upper[i]:
            hint = "It is in m." if robot.model.prismatic[i] else f"For degrees, write {q:g}deg."
            message = f"{q:g} is far past the limits of {robot.joint_names[i]}. {hint}"
            warnings.warn(message, ArmwrightWarning, stacklevel=2)
