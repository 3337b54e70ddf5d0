"""From a result or a file to the motions to play."""

import os
from pathlib import Path

import numpy as np

from armwright.errors import InputError
from armwright.files import PathLike
from armwright.identification import Excitation, Log
from armwright.report.clips import Clip, Track
from armwright.robot.robot import Robot
from armwright.simulation import Run
from armwright.studies import Comparison
from armwright.tables.columns import Columns, joint_headers
from armwright.tables.npz import read_npz
from armwright.tables.table import read_table
from armwright.trajectory import Plan, Trajectory
from armwright.trajectory.exchange import is_yaml, read_trajectory
from armwright.trajectory.trajectory import require_single
from armwright.values import Array

Motion = Trajectory | Plan | Excitation | Run | Comparison | Log | PathLike

_SPARSE = 0.05  # s between rows, beyond which a file holds waypoints rather than samples


def robot_and_motion(subject: object, motion: Motion | None) -> tuple[Robot, Motion | None]:
    if isinstance(subject, Robot):
        return subject, motion
    if motion is None and isinstance(subject, Plan | Excitation):
        return subject.robot, subject
    if motion is None and isinstance(subject, Run | Comparison):
        return subject.plant, subject
    raise InputError(
        "view takes a Robot, with or without a motion, or else a Plan, Excitation, Run or Comparison alone; "
        f"not a {type(subject).__name__}."
    )


def clips_of(robot: Robot, motion: Motion, reference: Motion | None = None) -> dict[str, Clip]:
    """By name, each with one track. `reference` replaces the motion's own."""
    if isinstance(motion, Comparison):
        runs = {f"{move}: {law}": run for move, own in motion.runs.items() for law, run in own.items()}
        clips = {name: _clip(robot, run) for name, run in runs.items()}
    else:
        clips = {"motion": _clip(robot, motion)}
    if reference is None:
        return clips
    (ghost,) = _clip(robot, reference).tracks.values()
    return {name: Clip(clip.tracks, ghost) for name, clip in clips.items()}


def _clip(robot: Robot, motion: object) -> Clip:
    motion = motion.move if isinstance(motion, Plan | Excitation) else motion
    if isinstance(motion, Trajectory):
        require_single("The motion", motion, robot.dof)
        return Clip({"": Track.of(motion)})
    if isinstance(motion, str | os.PathLike):
        return _read(robot, motion)
    if not isinstance(motion, Run | Log):
        raise InputError(f"Cannot play a {type(motion).__name__}. Give a trajectory, run, log or file.")
    if motion.q.shape[1:] != (robot.dof,) or not len(motion.t):
        raise InputError(
            f"Playback needs one recorded run of {robot.dof} joints, but q has the shape {motion.q.shape}."
        )
    if isinstance(motion, Log):
        return Clip({"": Track(_steady(motion.t), motion.q)})
    if motion.joint_names != robot.joint_names:
        raise InputError(f"The run's joints are {', '.join(motion.joint_names)}, which are not the robot's.")
    return Clip.of_runs({"": motion})


def _read(robot: Robot, path: PathLike) -> Clip:
    if is_yaml(path):
        return _clip(robot, read_trajectory(path, robot))
    is_npz = Path(path).suffix.lower() == ".npz"
    columns = Columns(read_npz(path) if is_npz else read_table(path))
    if (t := columns.time()) is None:
        raise InputError(f"{path} has no time column. Head one t or time.")
    q = columns.require_joints(robot.joint_names, "q", robot.model.prismatic)
    references = [columns.named(name) for name in joint_headers("q_ref", robot.joint_names)]
    if all(x is not None for x in references):
        return Clip({"": Track(_steady(t), q)}, Track(_steady(t), np.array(references).T))
    if not is_npz and len(t) > 1 and np.diff(t).min() > _SPARSE:
        return _clip(robot, read_trajectory(path, robot))
    return Clip({"": Track(_steady(t), q)})


def _steady(t: Array) -> Array:
    """From 0, and never back, as a log's clock may restart."""
    return np.cumsum(np.maximum(np.diff(t, prepend=t[0]), 0.0))
