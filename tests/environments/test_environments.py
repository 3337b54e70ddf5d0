"""The Gymnasium environments: its own checker, the tasks, resets and the drawn arms."""

import runpy
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support import assert_close

import armwright as aw
from armwright.environments import ArmEnv, ArmVectorEnv

ARM = aw.two_link().with_drives(damping=0.5)
SERVOED = ARM.with_drives(servo_kp=2000, servo_kd=150)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Reach", {"robot": ARM}),
        ("Track", {"robot": SERVOED, "model_error": 0.2, "draws": 8, "setup": aw.Setup(position_noise=1e-3)}),
    ],
)
def test_gymnasiums_checker_passes(name, options):
    check_env(gymnasium.make(f"armwright/{name}-v0", **options).unwrapped)


def test_a_step_is_the_simulators_and_is_judged_by_the_distance():
    env = ArmEnv(ARM.with_limits(effort=[30, 10]), duration=0.04)
    env.reset(seed=1)
    q0, target = env.state.q, env.target
    assert env.step(np.array([5.0, -0.5]))[2:4] == (False, False)
    observation, reward, terminated, truncated, info = env.step(np.array([1.0, -0.5]))
    run = aw.simulate(ARM, lambda *_: [30, -5], q0, 0.04)
    tip = ARM.pose(run.q[-1])[:3, 3]
    assert_close(observation, [*run.q[-1], *run.qd[-1], *tip, *(target - tip)], 1e-5)
    assert_close(
        [info["distance"], reward], np.linalg.norm(target - tip) * np.array([1, -1]) - [0, 6.25e-4], 1e-5
    )
    assert (terminated, truncated) == (False, True)


def test_random_torques_do_not_spin_a_light_wrist_away():
    envs = ArmVectorEnv("ur5e", num_envs=16)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    assert not any(envs.step(envs.action_space.sample())[3].any() for _ in range(99))


def test_a_tracked_target_moves_at_the_observed_velocity():
    envs = gymnasium.make_vec("armwright/Track-v0", 5, robot=ARM)
    first, start = envs.reset(seed=0)[0], envs.target
    second = envs.step(np.zeros((5, 2)))[0]
    assert_close((envs.target - start) / 0.02, (first[:, -3:] + second[:, -3:]) / 2, 1e-3)
    assert np.abs(first[:, -3:]).max() > 0.1


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_only_the_rows_that_ended_are_reset(mode):
    rules = {"reward": lambda state, *_: state.t, "terminated": lambda _, action, __: action[:, 0] > 0}
    envs = ArmVectorEnv(ARM, num_envs=3, autoreset_mode=mode, **rules)
    envs.reset(seed=0)
    targets = envs.target
    observations, rewards, terminated, _, info = envs.step(np.outer([0, 1, 0], [1, 1]))
    assert (terminated.tolist(), rewards.tolist()) == ([False, True, False], [0.02] * 3)
    if mode == "NextStep":
        observations, rewards, terminated, _, _ = envs.step(np.outer([0, 1, 0], [1, 1]))
        assert (terminated.any(), rewards.tolist()) == (False, [0.04, 0.0, 0.04])
    elif mode == "SameStep":
        assert info["final_obs"][0] is None and info["final_obs"][1][2:4].all()
    else:
        observations, _ = envs.reset(options={"reset_mask": terminated})
    assert (envs.state.t == 0).tolist() == (observations[:, 2] == 0).tolist() == [False, True, False]
    assert (envs.target != targets).any(axis=1).tolist() == [False, True, False]


def test_each_episode_picks_one_of_the_given_arms():
    rows = np.outer([1.0, 2.0], ARM.parameters)
    envs = ArmVectorEnv(ARM, scale=50, num_envs=32, parameters=rows, spread=0.0, duration=0.02)
    envs.reset(seed=0)
    picks = []
    for _ in range(2):
        envs.step(np.ones((32, 2)))
        pushed = [aw.stepper(ARM, 0.02)([0, 0], [0, 0], [50, 50], parameters=row)[0] for row in rows]
        matches = np.abs(envs.state.q[:, None] - pushed).max(axis=-1) < 1e-10
        assert (matches.sum(axis=1) == 1).all() and matches.any(axis=0).all()
        picks.append(matches[:, 0])
        envs.step(np.ones((32, 2)))
    assert (picks[0] != picks[1]).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "reaching"}, "Did you mean 'reach'"),
        ({"durration": 1.0}, "Did you mean 'duration'"),
        ({"action": "position"}, "has no servo"),
        ({"model_error": 0.1, "parameters": ARM.parameters}, "only one of"),
        ({"reward": lambda *_: [1, 2]}, r"reward must give the shape \(\)"),
        ({"reward": lambda *_: np.nan}, "reward is nan"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(aw.InputError, match=message):
        env = ArmEnv(ARM, **options)
        env.reset()
        env.step(np.zeros(2))


def test_the_example_learns_to_reach(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(sys, "argv", ["reach_policy.py", "8"])
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "reach_policy.py"))
    assert names["after"] < names["before"] / 2


def test_an_option_of_reset_that_would_be_ignored_is_refused():
    for env in (ArmEnv("two_link"), ArmVectorEnv("two_link", num_envs=2)):
        with pytest.raises(aw.InputError, match="'target'"):
            env.reset(options={"target": [1, 0, 0]})
