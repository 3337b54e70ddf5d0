"""Learned inverse kinematics. Both functions check their arguments before they import the `learn` extra."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from armwright.errors import InputError, import_extra
from armwright.files import PathLike
from armwright.progress import progress_bar
from armwright.robot.robot import Robot, require_robot
from armwright.values import Progress, as_positive, as_whole

if TYPE_CHECKING:
    from armwright.learning.solver import LearnedIK

MINUTES = 5.0


def train_ik(
    robot: Robot,
    frame: str | None = None,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> LearnedIK:
    """A learned solver for poses of a frame, by default the tip.

    It trains for `minutes` by the clock, 5 by default, or for a number of `steps`, which is repeatable.
    `progress` is told the share done; by default a bar is drawn on a terminal or in a notebook.
    """
    if minutes is not None and steps is not None:
        raise InputError("Give minutes or steps, not both.")
    seconds = 60.0 * as_positive("minutes", MINUTES if minutes is None else minutes)
    steps = None if steps is None else as_whole("steps", steps, 1, 10**9)
    seed = as_whole("seed", seed, 0, 2**32 - 1)
    _require("train_ik", robot)
    from armwright.learning.network import new_network
    from armwright.learning.training import train

    network = new_network(robot, frame, seed)
    with contextlib.nullcontext(progress) if progress else progress_bar("Training") as tell:
        return train(network, seconds, steps, seed, tell)


def load_ik(path: PathLike, robot: Robot) -> LearnedIK:
    """The solver in a file, if `robot` has the geometry and the limits that it was trained for."""
    _require("load_ik", robot)
    from armwright.learning.solver import LearnedIK
    from armwright.learning.weights import read_weights

    return LearnedIK(*read_weights(path, robot))


def _require(what: str, robot: Robot) -> None:
    require_robot(what, robot)
    for module in ("torch", "safetensors"):
        import_extra(module, "learn", "Learned inverse kinematics")
