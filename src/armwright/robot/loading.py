"""Robots from files, and files from robots."""

import warnings
from collections.abc import Mapping
from dataclasses import replace

from numpy.typing import ArrayLike

from armwright.errors import ArmwrightWarning
from armwright.formats.reading import Source, read_description
from armwright.model.cautions import impossible_inertias, lock_notes
from armwright.model.two_link import describe_two_link
from armwright.robot.robot import Robot


def load(
    source: Source,
    *,
    tip: str | None = None,
    lock: Mapping[str, float] | None = None,
    gravity: ArrayLike | None = None,
) -> Robot:
    """Read a robot from a path, or from the text of a description."""
    description = read_description(source)
    choices = {"tip": tip, "locked": lock, "gravity": gravity}
    description = replace(description, **{key: value for key, value in choices.items() if value is not None})
    robot = Robot(description)
    for note in (*description.notes, *lock_notes(description), *impossible_inertias(description)):
        if note.warn:
            warnings.warn(note.message, ArmwrightWarning, stacklevel=2)
    return robot


def two_link(m1: float = 1.0, m2: float = 1.0, l1: float = 1.0, l2: float = 1.0) -> Robot:
    """The planar two-link arm, with point masses (kg) at the ends of its links (m).

    It moves in the x-y plane with gravity along -y, its first angle counts from the horizontal, and it
    has no limits.
    """
    return Robot(describe_two_link(m1, m2, l1, l2))
