"""A `Simulator`'s step beside `mj_step`, and a vector environment beside Gymnasium's of MuJoCo."""

import functools
import time

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv

import armwright as aw
from armwright.environments import ArmVectorEnv
from benchmarks.harness import Row, race
from benchmarks.peers import load_arm
from benchmarks.simulation import apart, geared

STEPS, ENVIRONMENTS, PERIOD = 250, 1024, 0.02
_START = np.array([0, -0.4, 0, -2, 0, 1.7, 0.7])
# All follow one slow swing, on which joints slide, stick and reverse.
_OURS = "state = start\nfor tau in torques: state = simulator.step(state, tau)"
_STEPPER = "q, qd = start.q, start.qd\nfor tau in torques: q, qd = step(q, qd, tau)"
_MUJOCO = """
mujoco.mj_resetData(model, data)
data.qpos = start.q
for tau in torques: mujoco.mj_step(model, data)
"""
_MUJOCO_WITH_TORQUE = _MUJOCO.replace(": mujoco", ": applied[:] = tau; mujoco")


def run():
    robot, model = geared(load_arm("panda"))
    model.opt.integrator = mujoco.MjOption().integrator
    yield from _steps(robot, model)
    yield from _environments(robot, model)


def _steps(robot, model):
    simulator, data = aw.Simulator(robot), mujoco.MjData(model)
    swing = np.sin(np.outer(np.linspace(0, 1, STEPS), np.arange(3, 10)))
    names = {"simulator": simulator, "start": simulator.reset(_START), "step": aw.stepper(robot)}
    names |= {"torques": list(robot.gravity_torque(_START) + 3 * swing), "applied": data.qfrc_applied}
    names |= {"mujoco": mujoco, "model": model, "data": data}
    ours, stepper, bare, driven = (
        x / STEPS for x in race([_OURS, _STEPPER, _MUJOCO, _MUJOCO_WITH_TORQUE], names, 60)
    )
    yield Row("panda, friction and stops: Simulator.step of 1 ms", ours, "mj_step, given torques", driven, 3)
    yield Row("the same", ours, "mj_step alone", bare, 3)
    yield Row("the same by stepper", stepper, "mj_step, given torques", driven)
    ended = functools.reduce(simulator.step, names["torques"], names["start"])
    yield apart("  the arm after those steps", ended.q, data.qpos, 0.01)


class _Reach(MujocoEnv):
    """`ArmEnv`'s task, written as Gymnasium's own are, at MuJoCo's default step of 2 ms."""

    def __init__(self, model, effort):
        self._given, self._effort = model, effort
        super().__init__(
            __file__, round(PERIOD / model.opt.timestep), gymnasium.spaces.Box(-np.inf, np.inf, (20,), float)
        )
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, (model.nv,))

    def _initialize_simulation(self):
        return self._given, mujoco.MjData(self._given)

    def reset_model(self):
        self.set_state(_START + self.np_random.uniform(-0.5, 0.5, 7), np.zeros(7))
        self._target = self.data.xpos[-1] + self.np_random.uniform(-0.2, 0.2, 3)
        return self._observed()

    def step(self, action):
        self.data.qfrc_applied[:] = self._effort * action
        mujoco.mj_step(self.model, self.data, self.frame_skip)
        seen = self._observed()
        distance = np.linalg.norm(seen[-3:])
        return seen, -distance - 1e-3 * np.square(action).mean(), False, False, {"distance": distance}

    def _observed(self):
        tip = self.data.xpos[-1]
        return np.concatenate([self.data.qpos, self.data.qvel, tip, self._target - tip])


def _environments(robot, model):
    """A step of each of 1,024, over the first second of random actions. They take turns."""
    model.opt.timestep = mujoco.MjOption().timestep
    same = gymnasium.vector.SyncVectorEnv([lambda: _Reach(model, robot.limits.effort)] * ENVIRONMENTS)
    options = {"num_envs": ENVIRONMENTS, "home": _START, "scale": robot.limits.effort}
    envs = {
        "ours": ArmVectorEnv(robot, **options),
        "at 2 ms": ArmVectorEnv(robot, **options, dt=model.opt.timestep),
        "varied": ArmVectorEnv(robot, **options, model_error=0.2),
        "same": same,
        "pusher": gymnasium.make_vec("Pusher-v5", ENVIRONMENTS, "sync"),
    }
    seconds = {name: [] for name in envs}
    for env in envs.values():
        env.reset(seed=0)
        env.action_space.seed(0)
        env.step(env.action_space.sample())
    for _ in range(round(1 / PERIOD)):
        for name, env in envs.items():
            actions, begun = env.action_space.sample(), time.thread_time()
            env.step(actions)
            seconds[name].append(time.thread_time() - begun)
    each = {name: np.mean(times) / ENVIRONMENTS for name, times in seconds.items()}
    case = f"a 20 ms step of each of {ENVIRONMENTS:,} environments"
    yield Row(case, each["ours"], "the same in MuJoCo", each["same"], 30)
    yield Row(case, each["ours"], "Pusher-v5", each["pusher"], 30)
    yield Row("the same, each with its own parameters", each["varied"], "the same in MuJoCo", each["same"])
    yield Row("the same, held to MuJoCo's step of 2 ms", each["at 2 ms"], "the same in MuJoCo", each["same"])

    envs["ours"].reset(seed=0)
    for peer, q in zip(same.envs, envs["ours"].state.q, strict=True):
        peer.set_state(q, np.zeros(robot.dof))
    actions = same.action_space.sample()
    ours, theirs = (env.step(actions)[0][:, : robot.dof] for env in (envs["ours"], same))
    yield apart("  a step from the same states", ours, theirs, 0.02)
