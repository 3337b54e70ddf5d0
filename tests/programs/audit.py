"""A cycle judged by coal and Pinocchio, from the URDFs of the arm with and without its part."""

import functools
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pinocchio as pin

import armwright as aw
from tests.coal_judge import CoalJudge

STEP = 0.002  # rad, between the positions that coal looks at
PERIOD = 3.7e-4  # s; samples that fall between the rows


class Audit(NamedTuple):
    hits: int
    straying: float  # m, from the lines outside their blends
    tilt: float  # rad, on the moves that have a cone
    usage: float  # the largest share of a limit


@functools.cache
def judge_of(robot, srdf):
    with tempfile.TemporaryDirectory() as folder:
        aw.save(robot, path := Path(folder) / "arm.urdf")
        neighbours = [pair for pair, why in aw.Clearance(robot).left_out.items() if "neighbour" in why]
        return CoalJudge(path, robot.joint_names, srdf=srdf, without=() if srdf else neighbours)


def audit(cycle, srdf=None):
    hits, straying, tilt, usage, scene, radius = 0, 0.0, 0.0, 0.0, cycle.clearance.scene, 0.0
    bare = judge_of(cycle.robot, srdf)
    for stage, event, following in zip(cycle.stages, cycle.events, [*cycle.stages[1:], None], strict=True):
        step, judge = stage.step, judge_of(stage.robot, srdf)
        if following and following.step.obstacle:
            scene = scene.without(following.step.obstacle)
        t = np.arange(event.start, event.end, PERIOD)
        if not len(t):
            radius = 0.0
            continue
        state, frame = cycle.move(t), judge.model.getFrameId(cycle.robot.tip)
        poses, torques = [], []
        for q, qd, qdd in zip(state.q, state.qd, state.qdd, strict=True):
            torques.append(pin.rnea(judge.model, judge.data, q, qd, qdd).copy())
            pin.framesForwardKinematics(judge.model, judge.data, q)
            poses.append(judge.data.oMf[frame].homogeneous)
        places, axes = np.array(poses)[:, :3, 3], np.array(poses)[:, :3, 2]

        # Only a part that rests on its support may touch it, so the first and last micrometres are left out.
        q = state.q[
            np.append(
                True, np.diff(np.abs(np.diff(state.q, axis=0)).max(axis=1).cumsum() // STEP, prepend=0) > 0
            )
        ]
        resting = [x for x in (stage.origin, stage.target) if step.kind == "line"]
        lifted = np.all(
            [np.linalg.norm(cycle.robot.pose(q)[:, :3, 3] - x[:3, 3], axis=1) > 1e-5 for x in resting], axis=0
        )
        hits += (~bare.among(scene, ignored=fixed_links(cycle.robot)).free(q)).sum()
        hits += (~judge.among(scene, ignored=fixed_links(cycle.robot)).free(q) & lifted).sum()

        if step.kind == "line":
            a, b = stage.origin[:3, 3], stage.target[:3, 3]
            outside = (np.linalg.norm(places - a, axis=1) >= radius) & (
                np.linalg.norm(places - b, axis=1) >= step.blend
            )
            off = np.linalg.norm(np.cross(places - a, b - a), axis=1) / np.linalg.norm(b - a)
            straying = max(straying, off[outside].max())
        if step.tilt:
            tilt = max(tilt, np.arccos(np.abs(axes[:, 2]).clip(max=1)).max())
        limits, radius = stage.allowed, step.blend
        speeds = np.linalg.norm(np.diff(places, axis=0), axis=1) / PERIOD
        middle, half = (limits.upper + limits.lower) / 2, (limits.upper - limits.lower) / 2
        demands = state.q - middle, state.qd, state.qdd, torques, speeds
        bounds = half, limits.velocity, limits.acceleration, limits.effort, step.speed
        usage = max(usage, *((np.abs(x) / y).max() for x, y in zip(demands, bounds, strict=True)))
    return Audit(int(hits), straying, tilt, usage)


def fixed_links(robot):
    return [link.name for link in robot.description.links if robot.model.frames[link.name].body < 0]
