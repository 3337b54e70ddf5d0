"""Inverse kinematics beside the Robotics Toolbox's `ik_LM` and EAIK, with Pinocchio as the judge."""

import tempfile
import time
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pinocchio as pin
import roboticstoolbox as rtb
from eaik.IK_HP import HPRobot
from roboticstoolbox.models.URDF.URDFRobot import URDF_file

import armwright as aw
from armwright.mechanics.kinematics import body_poses
from armwright.tables.table import write_table
from benchmarks.harness import Row, fresh_process, load, race, urdf

TIPS = {
    "panda": "panda_hand_tcp",
    "ur5e": "tool0",
    "ur10e": "tool0",
    "iiwa14": "iiwa_link_ee",
    "kinova_gen3": "end_effector_link",
    "xarm6": "link_eef",
    "kuka_kr6_r900": "tool0",
}
CLOSED_FORMS = ["ur5e", "abb_irb120", "kuka_kr6_r900"]
POSES, TIMED, ROUNDS = 10_000, 2_000, 3
JUDGED_TOLERANCE = 1e-5  # m and rad; ours runs at its default, which is ten times tighter
NEAR = 0.05  # rad, the standard deviation of a near start


def run():
    aw.set_threads(1)
    try:
        for folder, tip in TIPS.items():
            yield from _numerical(folder, load(folder, tip=tip))
        for folder in CLOSED_FORMS:
            yield from _closed_form(folder, load(folder, tip="tool0"))
        yield from _others()
    finally:
        aw.set_threads(None)


def _draw(robot, count, seed):
    bounds = np.nan_to_num([robot.limits.lower, robot.limits.upper], neginf=-np.pi, posinf=np.pi)
    return np.random.default_rng(seed).uniform(*bounds, (count, robot.dof))


class _Judge:
    def __init__(self, folder, robot):
        self.robot, self.model = robot, pin.buildModelFromUrdf(str(urdf(folder)))
        self.data, self.frame = self.model.createData(), self.model.getFrameId(robot.tip)
        self.places = [self.model.joints[self.model.getJointId(name)].idx_v for name in robot.joint_names]

    def pose(self, q):
        motion = np.zeros(self.model.nv)
        motion[self.places] = q
        pin.forwardKinematics(
            self.model, self.data, pin.integrate(self.model, pin.neutral(self.model), motion)
        )
        return pin.updateFramePlacement(self.model, self.data, self.frame).homogeneous

    def poses(self, q):
        return np.array([self.pose(row) for row in q])

    def accepts(self, q, target, *, limits=True):
        error = pin.SE3(self.pose(q)).actInv(pin.SE3(target))
        largest = max(np.linalg.norm(error.translation), np.linalg.norm(pin.log3(error.rotation)))
        inside = (self.robot.limits.lower < q) & (q < self.robot.limits.upper)
        return largest <= JUDGED_TOLERANCE and (inside.all() or not limits)


def _toolbox(folder, tip):
    """Its reader wants the meshes' packages, so it gets a copy without them."""
    tree = ET.parse(urdf(folder))
    for link in tree.iter("link"):
        link[:] = link.findall("inertial")
    with tempfile.TemporaryDirectory() as scratch:
        tree.write(path := Path(scratch) / "arm.urdf")
        links, name, _ = URDF_file(str(path))
    return rtb.Robot(links, name=name).ets(end=tip)


def _times(call, *arguments):
    """Seconds for each call."""
    clock, times = time.perf_counter, []
    for row in zip(*arguments, strict=True):
        start = clock()
        call(*row)
        times.append(clock() - start)
    return np.array(times)


def _in_turns(*contenders):
    """For each (call, *arguments): the mean and 99th percentile of a call, each in its best round."""
    rounds = [[_times(*contender) for contender in contenders] for _ in range(ROUNDS)]
    return np.mean(rounds, axis=2).min(axis=0), np.percentile(rounds, 99, axis=2).min(axis=0)


def _numerical(folder, robot):
    judge, chain = _Judge(folder, robot), _toolbox(folder, robot.tip)
    q, starts = _draw(robot, POSES, 11), _draw(robot, POSES, 12)
    targets = judge.poses(q)
    result = aw.solve_ik(robot, targets, starts)
    good = np.array([judge.accepts(*pair) for pair in zip(result.q, targets, strict=True)])
    yield Row(f"{folder}: unsolved of {POSES:,}", np.sum(~good), target=5, unit="poses")
    yield Row(f"{folder}: false successes", np.sum(result.success & ~good), target=0, unit="poses")

    def ours(target, start):
        return aw.solve_ik(robot, target, start)

    def theirs(target, start):
        return chain.ik_LM(target, q0=start, tol=4e-11, k=0.1)

    answers = [theirs(*pair).q for pair in zip(targets[:TIMED], starts[:, : chain.n].copy(), strict=False)]
    whole = [np.concatenate([x, start[chain.n :]]) for x, start in zip(answers, starts, strict=False)]
    wrong = sum(not judge.accepts(*pair) for pair in zip(whole, targets, strict=False))
    yield Row(f"{folder}: unsolved by ik_LM, of {TIMED:,}", wrong, unit="poses")

    def compare(starts):
        poses, starts = targets[:TIMED], starts[:TIMED]
        return _in_turns((ours, poses, starts), (theirs, poses, starts[:, : chain.n].copy()))

    (mean, peer_mean), (tail, peer_tail) = compare(starts)
    yield Row(f"{folder}: solve_ik, mean", mean, "ik_LM", peer_mean, 15 if folder == "ur10e" else 10)
    yield Row(f"{folder}: solve_ik, 99th percentile", tail, "ik_LM", peer_tail, 10)
    near = np.clip(np.random.default_rng(13).normal(q, NEAR), robot.limits.lower, robot.limits.upper)
    (mean, peer_near), _ = compare(near)
    yield Row(f"{folder}: solve_ik from a near start", mean, "ik_LM", peer_near, 10)
    (batch,) = race(["aw.solve_ik(robot, targets, starts)"], {"aw": aw} | locals())
    yield Row(f"{folder}: solve_ik in a batch, a pose", batch / POSES, "ik_LM", peer_mean, 20)

    # Far out of reach, and a thousandth of that, which is slower.
    far = targets[:100].copy()
    far[:, :3, 3] *= 1.6
    edge = robot.pose(aw.solve_ik(robot, far).q)
    edge[:, :3, 3] += 1e-3 * (far - edge)[:, :3, 3]
    missed = np.concatenate([far, edge])
    missed = missed[~aw.solve_ik(robot, missed).success]
    slowest = np.min([_times(ours, missed, starts[: len(missed)]) for _ in range(ROUNDS)], axis=0).max()
    yield Row(f"{folder}: slowest of {len(missed)} unreachable poses", slowest, target=1e-3)


def _closed_form(folder, robot):
    judge, q = _Judge(folder, robot), _draw(robot, POSES, 21)
    targets = judge.poses(q)
    branches = aw.ik_branches(robot, targets)
    apart = np.abs((branches.q - q[:, None] + np.pi) % (2 * np.pi) - np.pi).max(axis=2)
    lost = ~(branches.valid & (apart < 1e-6)).any(axis=1)
    yield Row(f"{folder}: configurations not found, of {POSES:,}", lost.sum(), target=0, unit="poses")

    singular = judge.poses(_singular(robot))
    branches = aw.ik_branches(robot, singular)
    rows = zip(branches.q, branches.valid, singular, strict=True)
    bad = sum(not (valid.any() and all(judge.accepts(x, pose) for x in q[valid])) for q, valid, pose in rows)
    yield Row(f"{folder}: singular poses not solved, of {len(singular):,}", bad, target=0, unit="poses")

    bodies, home = body_poses(robot.model, np.zeros(6)), robot.pose(np.zeros(6))
    origins = [np.zeros(3), *(bodies[i].translation for i in range(6)), home[:3, 3]]
    peer = HPRobot(np.array([bodies[i].rotation[:, 2] for i in range(6)]), np.diff(origins, axis=0))
    home[:3, 3] = 0
    untwisted = targets @ home.T
    assert peer.hasKnownDecomposition()
    exact = ([x for x, rough in zip(y.Q, y.is_LS, strict=True) if not rough] for y in map(peer.IK, untwisted))
    rows = zip(exact, targets, strict=True)
    bad = sum(
        not (found and all(judge.accepts(x, pose, limits=False) for x in found)) for found, pose in rows
    )
    yield Row(f"{folder}: poses that EAIK gets wrong, of {POSES:,}", bad, unit="poses")
    names = {"aw": aw, "poses": list(targets[:500]), "peers": list(untwisted[:500])} | locals()
    ours, theirs = race(["for T in poses: aw.ik_branches(robot, T)", "for T in peers: peer.IK(T)"], names)
    yield Row(f"{folder}: ik_branches", ours / 500, "EAIK", theirs / 500, 2)
    ours, theirs = race(["aw.ik_branches(robot, targets)", "peer.IK_batched(untwisted, 1)"], names)
    yield Row(f"{folder}: ik_branches in a batch, a pose", ours / POSES, "EAIK", theirs / POSES, 8)


def _singular(robot, count=1000):
    """A straight wrist; and the elbow or the shoulder at a root of det J, found by bisection."""
    straight = _draw(robot, count, 22) * [1, 1, 1, 1, 0, 1]
    low, high = _draw(robot, 2 * count, 23), _draw(robot, 2 * count, 24)
    high[:, 3:] = low[:, 3:]

    def side(q):
        return np.linalg.det(robot.jacobian(q))[:, None] > 0

    crossing = (side(low) != side(high))[:, 0]
    for _ in range(60):
        middle = (low + high) / 2
        same = side(middle) == side(low)
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    return np.concatenate([straight, low[crossing], low[crossing] * [1, 1, 1, 1, 0, 1]])


def _others():
    robot = aw.load("panda")
    q = np.linspace([0, -0.4, 0, -2, 0, 1.8, 0.7], [1, 0.4, 0.5, -1.2, 0.5, 2.2, 0], 100_000)
    poses = robot.pose(q)
    names = {"aw": aw, "few": poses[::1000].copy(), "T": poses[-1], "q0": q[0]} | locals()
    cases = {
        "ik_path, 100 poses": "aw.ik_path(robot, few, q0)",
        "ik_path, 100,000 poses": "aw.ik_path(robot, poses, q0)",
        "solve_ik away from limits": "aw.solve_ik(robot, T, q0, avoid='limits')",
        "ik_branches from many starts": "aw.ik_branches(robot, T, q0)",
    }
    for case, seconds in zip(cases, race(cases.values(), names), strict=True):
        yield Row(f"panda: {case}", seconds)

    command = ["-m", "armwright", "ik", "panda"]
    one = fresh_process(*command, "--position", "0.4,0.1,0.3", "--rpy", "180deg,0,0", runs=3)
    yield Row("armwright ik, one pose", one)
    with tempfile.TemporaryDirectory() as scratch:
        write_table(path := Path(scratch) / "targets.csv", ["x", "y", "z"], poses[:, :3, 3])
        many = fresh_process(*command, "--targets", path, "-o", Path(scratch) / "q.csv", runs=2)
    yield Row("armwright ik, 100,000 positions from and to CSV", many)
