"""Robots from files, and files from robots."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.files import PathLike, check_output, write_bytes, write_text
from armwright.findings import warn_of
from armwright.formats.mjcf.writer import write_mjcf
from armwright.formats.reading import Source, describe_two_link, load_findings, read_description
from armwright.formats.urdf.writer import write_urdf
from armwright.model.description import MISSING_MESH
from armwright.robot.robot import Robot
from armwright.values import as_array

_FORMATS = {".urdf": "urdf", ".xml": "mjcf", ".mjcf": "mjcf"}


def load(
    source: Source,
    *,
    tip: str | None = None,
    lock: Mapping[str, float] | None = None,
    gravity: ArrayLike | None = None,
    xacro_args: Mapping[str, object] | None = None,
    packages: Mapping[str, PathLike] | None = None,
    srdf: PathLike | None = None,
) -> Robot:
    """Read a robot from URDF, xacro, MJCF, SDF or a Denavit-Hartenberg table.

    `source` is a path, a file's text, or a built-in arm: two_link, ur5e, panda, puma560 or scara.
    `tip` names the default frame, `lock` holds joints at positions, and `gravity` is in world axes.
    A xacro file is code, and runs: `xacro_args` are its arguments, and `packages` gives the folders of
    packages that are not beside it. `srdf` is MoveIt's file of the pairs of links that are never compared.
    Whatever is ignored that could change a result raises a warning.
    """
    description = read_description(source, xacro_args, packages, lock)
    if srdf is not None:
        from armwright.formats.srdf import with_srdf

        description = with_srdf(description, srdf, packages or {})
    if tip is not None:
        description = replace(description, tip=tip)
    if gravity is not None:
        description = replace(description, gravity=as_array("Gravity", gravity, (3,)))
    robot = Robot(description)
    warn_of(load_findings(description))
    return robot


def save(
    robot: Robot,
    path: PathLike,
    format: Literal["urdf", "mjcf"] | None = None,
    *,
    stand_in: Robot | None = None,
) -> None:
    """Write a robot, with its edits, as URDF (*.urdf) or MJCF (*.xml, *.mjcf).

    It never overwrites a file that the robot was read from. Meshes that MuJoCo cannot read are converted,
    into the folder NAME_meshes beside NAME.xml. For drives that MuJoCo cannot model, `stand_in` is the same
    robot with simpler ones: MuJoCo then gets those, while Armwright still reads the true ones.
    """
    if not isinstance(robot, Robot) or not isinstance(path, str | os.PathLike):
        raise InputError(f"save takes a Robot and then a path, not {robot!r} and {path!r}.")
    description, target = robot.description, Path(path).expanduser()
    folder = str(check_output(target, description.sources).absolute().parent)
    match format or _FORMATS.get(target.suffix.lower()):
        case "urdf":
            write_text(target, write_urdf(description, folder))
        case "mjcf":
            if stand_in is not None and getattr(stand_in, "joint_names", None) != robot.joint_names:
                raise InputError(f"stand_in must be a Robot with the same joints, not {stand_in!r}.")
            joints = stand_in.description.joints if stand_in else ()
            drives = {x.name: x.drive for x in joints if x.name in robot.joint_names}
            saved = write_mjcf(description, target.absolute(), drives)
            for file, data in saved.meshes.items():
                with contextlib.suppress(OSError):  # writing then names the cause
                    file.parent.mkdir(exist_ok=True)
                write_bytes(file, data)
            write_text(target, saved.text)
            warn_of(saved.notes)
        case _:
            raise InputError(f"Cannot write {path}: the formats are urdf (*.urdf) and mjcf (*.xml, *.mjcf).")
    warn_of(replace(note, severity="warning") for note in description.notes if note.code == MISSING_MESH)


def two_link(m1: float = 1.0, m2: float = 1.0, l1: float = 1.0, l2: float = 1.0) -> Robot:
    """The planar two-link arm, with point masses (kg) at the ends of its links (m).

    It moves in the x-y plane with gravity along -y, its first angle counts from the horizontal, and it
    has no limits.
    """
    return Robot(describe_two_link(m1, m2, l1, l2))
