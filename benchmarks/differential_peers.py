"""The note's differential IK task in placo or mink, for an interpreter that has one. It prints JSON.

The arguments are the peer's name, a file of the arm, the frame, the start and the goal's pose.
"""

import json
import sys
import time

import numpy as np

STEPS, DT, POSTURE = 100, 0.01, 1e-2


def placo_steps(path, frame, start, goal):
    import placo

    robot = placo.RobotWrapper(path, placo.Flags.ignore_collisions)
    names, solver = list(robot.joint_names()), placo.KinematicsSolver(robot)
    solver.mask_fbase(True)
    solver.dt = DT
    solver.enable_joint_limits(True)
    solver.enable_velocity_limits(True)
    solver.add_frame_task(frame, goal).configure("tool", "soft", 1.0, 1.0)
    posture = solver.add_joints_task()
    posture.set_joints(dict(zip(names, start, strict=True)))
    posture.configure("posture", "soft", POSTURE**2)
    while True:
        for name, position in zip(names, start, strict=True):
            robot.set_joint(name, position)
        began = time.perf_counter()
        for _ in range(STEPS):
            robot.update_kinematics()
            solver.solve(True)
        yield time.perf_counter() - began, [robot.get_joint(name) for name in names]


def mink_steps(path, frame, start, goal):
    import mink
    import mujoco

    model = mujoco.MjModel.from_xml_path(path)
    tool, posture = mink.FrameTask(frame, "body", 1.0, 1.0), mink.PostureTask(model, POSTURE)
    tool.set_target(mink.SE3.from_matrix(goal))
    posture.set_target(np.array(start))
    speeds = {model.joint(i).name: speed for i, speed in enumerate([2.175] * 4 + [2.61] * 3)}
    limits = [mink.ConfigurationLimit(model), mink.VelocityLimit(model, speeds)]
    while True:
        state, began = mink.Configuration(model, np.array(start)), time.perf_counter()
        for _ in range(STEPS):
            state.integrate_inplace(mink.solve_ik(state, [tool, posture], DT, "daqp", limits=limits), DT)
        yield time.perf_counter() - began, state.q.tolist()


if __name__ == "__main__":
    peer, path, frame, start, goal = sys.argv[1:]
    runs = {"placo": placo_steps, "mink": mink_steps}[peer](
        path, frame, json.loads(start), np.array(json.loads(goal))
    )
    seconds, end = min(next(runs) for _ in range(30))
    print(json.dumps([seconds / STEPS, end]))
