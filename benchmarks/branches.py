"""Every branch of arms with no closed form, beside ssik's prebuilt solvers, with Pinocchio as the judge."""

import importlib
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

import armwright as aw
from benchmarks.harness import Row, load, race, timed
from benchmarks.ik import TIPS, _draw, _Judge

POSES, JUDGED, TIMED = 100_000, 2_000, 200
SAME = 1e-4  # rad
# These arms are built from the geometry in the peer's solvers.
PEERS = {
    "xArm6": "ufactory.xarm6_ik",
    "CRX-10iA/L": "fanuc.crx10ial_ik",
    "Jaco 2": "kinova.jaco2_ik",
    "PiPER": "agilex.piper_ik",
}
# The folder, the tip, and the index of the joint to hold, if any.
OTHERS = [
    ("so101", "gripper_frame_link", None),
    ("qarm", "END-EFFECTOR", None),
    ("panda", TIPS["panda"], 6),
    ("kinova_gen3", TIPS["kinova_gen3"], 2),
    ("iiwa14", TIPS["iiwa14"], 2),
]
AT_ELBOW = {"panda": "franka.panda_ik", "iiwa14": "kuka.iiwa14_ik"}


def run():
    for name, module in PEERS.items():
        peer = importlib.import_module(f"ssik.prebuilt.{module}")
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "arm.urdf").write_text(_urdf(peer))
            judge = _Judge(scratch, robot := load(scratch, tip="tip"))
        q = _draw(robot, POSES, 31)
        yield from _ours(name, judge, q, compiles=True)
        yield from _beside(name, judge, q[:JUDGED], peer)
        q = _upright(robot, q[: 5 * JUDGED])
        yield from _ours(f"{name}, tool down", judge, q)
        yield from _beside(f"{name}, tool down", judge, q[:JUDGED], peer)
    for folder, tip, held in OTHERS:
        judge = _Judge(folder, robot := load(folder, tip=tip))
        q = _draw(robot, POSES, 31)
        name = folder if held is None else f"{folder}, joint {held + 1} held"
        yield from _ours(name, judge, q, held=held, compiles=True)
        if folder in AT_ELBOW:
            yield from _ours(f"{folder}, at an elbow angle", judge, q, elbow=True, compiles=True)
            yield from _swept(
                folder, judge, q[:TIMED], importlib.import_module(f"ssik.prebuilt.{AT_ELBOW[folder]}")
            )


def _urdf(peer):
    parts, after = ['<robot name="arm"><link name="l0"/><link name="tip"/>'], np.eye(4)

    def origin(pose):
        rpy = Rotation.from_matrix(pose[:3, :3]).as_euler("xyz", suppress_warnings=True)
        return '<origin xyz="{} {} {}" rpy="{} {} {}"/>'.format(*pose[:3, 3], *rpy)

    for i, joint in enumerate(peer._KB.joints, start=1):  # noqa: SLF001
        lower, upper = joint.limits or (-np.pi, np.pi)
        parts.append(
            f'<link name="l{i}"/><joint name="j{i}" type="revolute"><parent link="l{i - 1}"/>'
            f'<child link="l{i}"/>{origin(after @ joint.T_left)}'
            f'<axis xyz="{" ".join(map(str, joint.axis))}"/>'
            f'<limit lower="{lower}" upper="{upper}" effort="1" velocity="1"/></joint>'
        )
        after = joint.T_right
    parts.append(
        f'<joint name="end" type="fixed"><parent link="l6"/><child link="tip"/>{origin(after)}</joint>'
    )
    return "".join(parts) + "</robot>"


def _upright(robot, q):
    """Near these, with the last axis pointing down."""
    poses, home = robot.pose(q), np.zeros(6)
    last = robot.pose(home)[:3, :3].T @ robot.jacobian(home)[3:, 5]
    found = aw.solve_ik(robot, poses[:, :3, 3], q, axis=[0, 0, -1], tool_axis=last, tolerance=1e-13)
    return found.q[found.success]


def _apart(a, b):
    return np.abs((a - b + np.pi) % (2 * np.pi) - np.pi).max(axis=-1)


def _ours(name, judge, q, held=None, elbow=False, compiles=False):
    robot, targets = judge.robot, judge.poses(q)
    moving = np.abs(robot.jacobian(q[0])).any(axis=0) & (np.arange(robot.dof) != held)
    starts = np.where(moving, 0.0, q)
    hold = () if held is None else robot.joint_names[held]
    angles = aw.elbow_angle(robot, q) if elbow else [None] * len(q)

    def one_by_one(count):
        for target, start, angle in zip(targets[:count], starts, angles, strict=False):
            aw.ik_branches(robot, target, start, hold=hold, elbow=angle)

    if compiles:
        start = time.process_time()
        one_by_one(1)
        yield Row(f"{name}: first call", time.process_time() - start)
    yield Row(f"{name}: a call", timed(one_by_one, JUDGED)[1] / min(JUDGED, len(q)))
    found, seconds = timed(aw.ik_branches, robot, targets, starts, hold=hold, elbow=angles if elbow else None)
    yield Row(f"{name}: in a batch, a pose", seconds / len(q))
    lost = ~(found.valid & (_apart(found.q, q[:, None]) < SAME)).any(axis=1)
    yield Row(f"{name}: lost, of {len(q):,}", lost.sum(), target=0, unit="poses")
    yield Row(f"{name}: not complete", (~found.complete).sum(), unit="poses")
    pairs = np.argwhere(found.valid[:JUDGED])
    wrong = sum(not judge.accepts(found.q[i, k], targets[i]) for i, k in pairs)
    yield Row(f"{name}: wrong, of {len(pairs):,} judged", wrong, target=0, unit="rows")


def _polished(judge, q, target):
    """Near a singularity, an answer within the judge's tolerance may be 0.02 rad from its root."""
    tight = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}
    return least_squares(lambda x: (judge.pose(x) - target)[:3].ravel(), q, method="lm", **tight).x


def _beside(name, judge, q, peer):
    robot, targets = judge.robot, judge.poses(q)
    found, lost, wrong, missed = aw.ik_branches(robot, targets), 0, 0, 0
    for own, target, rows, valid in zip(q, targets, found.q, found.valid, strict=True):
        answers = [x.q for x in peer.solve(target, enumerate_windings=False)]
        right = [x for x in answers if judge.accepts(x, target)]
        lost += not any(_apart(x, own) < SAME for x in right)
        wrong += len(answers) - len(right)
        missed += sum(not (_apart(rows[valid], _polished(judge, x, target)) < SAME).any() for x in right)
    yield Row(f"{name}: lost by ssik, of {len(q):,}", lost, unit="poses")
    yield Row(f"{name}: wrong of ssik's", wrong, unit="rows")
    yield Row(f"{name}: found by ssik alone", missed, target=0, unit="rows")
    names = {"aw": aw, "few": list(targets[:TIMED])} | locals()
    statements = [
        "for T in few: aw.ik_branches(robot, T)",
        "aw.ik_branches(robot, targets)",
        "for T in few: peer.solve(T, enumerate_windings=False)",
    ]
    one, batch, theirs = race(statements, names, rounds=3)
    yield Row(f"{name}: a call", one / TIMED, "ssik", theirs / TIMED, 10)
    yield Row(f"{name}: in a batch, a pose", batch / len(q), "ssik", theirs / TIMED, 10)


def _swept(folder, judge, q, peer):
    """The peer takes no elbow angle, but samples the self-motion by itself, in its own frames.

    On the iiwa it samples that angle, and on the Panda the last joint.
    """
    robot, starts = judge.robot, np.repeat(q[:1], 16, axis=0)
    starts[:, 6] = np.linspace(robot.limits.lower[6], robot.limits.upper[6], 16)
    names = {"aw": aw, "robot": robot, "starts": starts, "peer": peer, "ours": list(judge.poses(q))}
    names |= {"theirs": [peer.fk(x[:7]) for x in q], "angles": np.linspace(-np.pi, np.pi, 16, endpoint=False)}
    statements = [
        "for T in ours: aw.ik_branches(robot, T, elbow=angles)",
        "for T in ours: aw.ik_branches(robot, T, starts, hold=robot.joint_names[6])",
        "for T in theirs: peer.solve(T, enumerate_windings=False)",
    ]
    *ours, theirs = race(statements, names, rounds=3)
    for swept, seconds in zip(("elbow angles", "values of the last joint"), ours, strict=True):
        yield Row(f"{folder}: 16 {swept}, a pose", seconds / len(q), "ssik", theirs / len(q), 10)
