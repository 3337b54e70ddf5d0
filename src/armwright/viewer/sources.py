"""From a result or a file to the motions to play."""

import os
from pathlib import Path

import numpy as np

from armwright.errors import InputError
from armwright.files import PathLike
from armwright.identification.held import whole_positions
from armwright.identification.log import Log
from armwright.report.playback import Clip, Track, require_playable
from armwright.results import Reported
from armwright.robot.robot import Robot
from armwright.tables.columns import Columns, joint_headers
from armwright.tables.npz import read_npz
from armwright.tables.table import read_table
from armwright.trajectory.exchange import is_yaml, read_trajectory
from armwright.values import Array

Playable = Reported | Log | PathLike

_SPARSE = 0.05  # s between rows, beyond which a file holds waypoints rather than samples


def robot_and_motion(subject: Reported, motion: Playable | None) -> tuple[Robot, Playable | None]:
    if isinstance(subject, Robot):
        return subject, motion
    robot = subject.report().robot if isinstance(subject, Reported) else None
    if motion is None and isinstance(robot, Robot):
        return robot, subject
    raise InputError(
        "view takes a Robot, with or without a motion, or else a Plan, Cycle, Excitation, Run or "
        f"Comparison alone; not a {type(subject).__name__}."
    )


def clips_of(robot: Robot, motion: Playable, reference: Playable | None = None) -> dict[str, Clip]:
    """By name, each with one track. `reference` replaces the motion's own."""
    clips = _clips(robot, motion)
    if reference is None:
        return clips
    ghost, *others = _clips(robot, reference).values()
    if others:
        raise InputError(f"A reference is one motion, and this one holds {1 + len(others)}.")
    return {name: Clip(clip.tracks, ghost.every[0]) for name, clip in clips.items()}


def _clips(robot: Robot, motion: Playable) -> dict[str, Clip]:
    if isinstance(motion, str | os.PathLike):
        return {"motion": _read(robot, motion)}
    if isinstance(motion, Log):
        require_playable(q := whole_positions(robot, motion), robot.dof)
        return {"motion": Clip({"": Track(_steady(motion.t), q)})}
    if not isinstance(motion, Reported):
        raise InputError(f"Cannot play a {type(motion).__name__}. Give a trajectory, run, log or file.")
    return motion.report().clips(robot)


def _read(robot: Robot, path: PathLike) -> Clip:
    if is_yaml(path):
        return _clips(robot, read_trajectory(path, robot))["motion"]
    is_npz = Path(path).suffix.lower() == ".npz"
    columns = Columns(read_npz(path) if is_npz else read_table(path))
    if (t := columns.time()) is None:
        raise InputError(f"{path} has no time column. Head one t or time.")
    q = columns.require_joints(robot.joint_names, "q", robot.model.prismatic)
    references = [columns.named(name) for name in joint_headers("q_ref", robot.joint_names)]
    if all(x is not None for x in references):
        return Clip({"": Track(_steady(t), q)}, Track(_steady(t), np.array(references).T))
    if not is_npz and len(t) > 1 and np.diff(t).min() > _SPARSE:
        return _clips(robot, read_trajectory(path, robot))["motion"]
    return Clip({"": Track(_steady(t), q)})


def _steady(t: Array) -> Array:
    """From 0, and never back, as a log's clock may restart."""
    return np.cumsum(np.maximum(np.diff(t, prepend=t[0]), 0.0))
