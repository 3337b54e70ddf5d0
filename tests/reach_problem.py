"""The reach problem of optimal control, and its cost by Pinocchio alone. Tests and benchmarks share it."""

import numpy as np
import pinocchio as pin

import armwright as aw

STEPS, DT = 50, 0.01
PANDA_START = np.pi * np.array([0.0, -0.25, 0.0, -0.75, 0.0, 0.5, 0.25])
PANDA_GOAL = np.array([0.9, 0.2, 0.3, -1.7, 0.4, 2.0, 0.2])


def log6(goal, pose):
    """log(goal⁻¹ pose): its linear part, and its angular part."""
    p, w = goal[:3, :3].T @ (pose[:3, 3] - goal[:3, 3]), goal[:3, :3].T @ aw.rotation_error(goal, pose)
    half = 0.5 * np.sqrt(w @ w + 1e-30)
    share = np.where(half < 5e-3, 1 / 12 + w @ w / 720, (1.0 - half / np.tan(half)) / (w @ w))
    return p - 0.5 * np.cross(w, p) + share * np.cross(w, np.cross(w, p)), w


def reach(robot, q0, goal, limits=None, steps=STEPS):
    holding = robot.gravity_torque(q0)

    def running(q, qd, tau, goal):
        linear, angular = log6(goal, robot.pose(q))
        return [10 * linear, 10**0.5 * angular, 0.1**0.5 * (q - q0), qd, 1e-3**0.5 * (tau - holding)]

    def terminal(q, qd, goal):
        linear, angular = log6(goal, robot.pose(q))
        return [100 * linear, 1e3**0.5 * angular, 10**0.5 * qd]

    return aw.OptimalControl(robot, steps, DT, running, terminal, limits=limits, parameters={"goal": goal})


def judge(path, robot, q0):
    """`cost(goal, torques)`, by a rollout."""
    model = pin.buildModelFromUrdf(str(path))
    locked = [i for i, name in enumerate(model.names) if i and name not in robot.joint_names]
    model = pin.buildReducedModel(model, locked, pin.neutral(model))
    data, frame = model.createData(), model.getFrameId(robot.tip)
    holding = pin.computeGeneralizedGravity(model, data, q0).copy()

    def pose_cost(q, goal):
        pin.framesForwardKinematics(model, data, q)
        error = pin.log6(pin.SE3(goal).inverse() * data.oMf[frame])
        return 100 * error.linear @ error.linear + 10 * error.angular @ error.angular

    def cost(goal, torques):
        q, qd, total = q0, np.zeros(model.nv), 0.0
        for tau in np.asarray(torques):
            posture, effort = np.sum((q - q0) ** 2), np.sum((tau - holding) ** 2)
            total += 0.5 * DT * (pose_cost(q, goal) + 0.1 * posture + qd @ qd + 1e-3 * effort)
            qd = qd + DT * pin.aba(model, data, q, qd, tau)
            q = q + DT * qd
        return total + 0.5 * (100 * pose_cost(q, goal) + 10 * qd @ qd)

    return cost
