"""Simulated servo arms, their recordings, and MuJoCo's replay of those."""

import numpy as np

import armwright as aw

TERMS = {
    "servo_kp": 9.0,
    "servo_stall_torque": 1.8,
    "servo_back_emf": 0.55,
    "servo_delay": 0.025,
    "rotor_inertia": 0.02,
    "friction": 0.1,
}
PERIOD = 1 / 30
_LINK = """<link name="{}"><inertial><origin xyz="0.06 0 0"/><mass value="0.2"/>
<inertia ixx="1e-4" iyy="3e-4" izz="3e-4" ixy="0" ixz="0" iyz="0"/></inertial></link>"""
_JOINT = """<joint name="{}" type="revolute"><parent link="{}"/><child link="{}"/><origin xyz="0.12 0 0"/>
<axis xyz="0 1 0"/><limit lower="-1.7" upper="1.7" effort="10" velocity="10"/></joint>"""
URDF = (
    f'<robot name="desk"><link name="base"/>{_LINK.format("upper")}{_LINK.format("lower")}'
    f"{_JOINT.format('shoulder_lift', 'base', 'upper')}"
    f"{_JOINT.format('elbow_flex', 'upper', 'lower')}</robot>"
)


def bare_arm(folder):
    (folder / "desk.urdf").write_text(URDF, "utf-8")
    return aw.load(folder / "desk.urdf")


def wandering(dof, seed, seconds=8.0):
    """Goals that move, rest and now and then jump, as a hand on a leader arm makes them."""
    rng, t = np.random.default_rng(seed), np.arange(round(seconds / PERIOD)) * PERIOD
    knots = np.cumsum([0, *rng.choice([0.15, 0.5, 0.9], 40)])
    places = np.repeat(rng.uniform(-0.9, 0.9, (21, dof)), 2, axis=0)[:41]
    return t, np.column_stack([np.interp(t, knots, x) for x in places.T])


def recording(plant, seed):
    """By stepping, which shares no code with a fit but the plant."""
    t, goal = wandering(plant.dof, seed)
    setup = aw.Setup(servo=aw.Servo.of(plant), control_period=PERIOD, stops=False)
    simulator, q = aw.Simulator(plant, setup=setup, dt=PERIOD / 10), []
    state = simulator.reset(goal[0])
    for row in goal:
        q.append(state.q)
        state = simulator.step(state, row)
    return aw.Log(t, np.array(q), goal=goal)


def in_mujoco(path, joint_names, log):
    """The positions of each run, with nothing but `ctrl` set."""
    import mujoco

    model, found = mujoco.MjModel.from_xml_path(str(path)), []
    joints = [model.joint(name).id for name in joint_names]
    actuators = [list(model.actuator_trnid[:, 0]).index(joint) for joint in joints]
    for rows in np.split(np.arange(len(log.t)), [start for start in log.starts if start]):
        data, t = mujoco.MjData(model), log.t[rows] - log.t[rows[0]]
        data.qpos[model.jnt_qposadr[joints]] = log.q[rows[0]]
        for until, goal in zip([*t[1:], 0.0], log.goal[rows], strict=True):
            found.append(data.qpos[model.jnt_qposadr[joints]])
            data.ctrl[actuators] = goal
            while data.time < until - model.opt.timestep / 2:
                mujoco.mj_step(model, data)
    return np.array(found)
