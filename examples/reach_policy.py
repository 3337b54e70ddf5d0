"""Train a reaching policy by PPO, on UR5e arms whose masses and servos differ by up to 20%.

It needs the `gym` and `torch` extras, and takes about a minute. Give a number of iterations for less or more.
"""

import sys

import numpy as np
import torch
from torch import nn

import armwright as aw
from armwright.environments import ArmVectorEnv

ITERATIONS = int(sys.argv[1]) if len(sys.argv) > 1 else 150
ARMS, STEPS, DISCOUNT, SMOOTHING = 256, 30, 0.9, 0.8

torch.manual_seed(0)
torch.set_num_threads(1)  # the networks are too small to gain from more
robot = aw.load("ur5e").with_drives(rotor_inertia=0.3).with_limits(velocity=1.5)
setup = aw.Setup(control_period=0.05, servo=aw.Servo(kp=2000, kd=80), holds_gravity=True)
home = [0.0, -1.2, 1.6, -2.0, -1.57, 0.0]
envs = ArmVectorEnv(
    robot, num_envs=ARMS, action="velocity", setup=setup, home=home, duration=STEPS * 0.05, model_error=0.2
)


def network(outputs):
    return nn.Sequential(nn.Linear(18, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs))


actor, critic, log_std = network(robot.dof), network(1), nn.Parameter(torch.full((robot.dof,), -1.0))
optimiser = torch.optim.Adam([*actor.parameters(), *critic.parameters(), log_std], lr=3e-3)
centre = torch.from_numpy(envs.reset(seed=0)[0]).mean(0)
gain = torch.tensor(
    [2.0] * 6 + [0.5] * 6 + [3.0] * 3 + [8.0] * 3
)  # q, qd, the tip, and the way to the target


def policy(seen):
    return torch.distributions.Normal(actor(seen), log_std.exp(), validate_args=False)


@torch.no_grad()
def episodes(explore):
    """One for each arm: what it saw, did and earned, and how far from the target it ended."""
    seen, actions, rewards = [(torch.from_numpy(envs.reset()[0]) - centre) * gain], [], []
    for _ in range(STEPS):
        actions.append(policy(seen[-1]).sample() if explore else actor(seen[-1]))
        observation, reward, _, _, info = envs.step(actions[-1].numpy())
        seen.append((torch.from_numpy(observation) - centre) * gain)
        rewards.append(torch.from_numpy(reward).float())
    return torch.stack(seen), torch.stack(actions), torch.stack(rewards), float(np.mean(info["distance"]))


before = episodes(explore=False)[-1]
for iteration in range(ITERATIONS):
    optimiser.param_groups[0]["lr"] = 3e-3 * (1 - iteration / ITERATIONS)
    seen, actions, rewards, distance = episodes(explore=True)
    with torch.no_grad():  # generalised advantage estimation
        values = critic(seen)[..., 0]
        advantages = rewards + DISCOUNT * values[1:] - values[:-1]
        for k in reversed(range(STEPS - 1)):
            advantages[k] += DISCOUNT * SMOOTHING * advantages[k + 1]
        returns, old = advantages + values[:-1], policy(seen[:-1]).log_prob(actions).sum(-1)
        advantages = (advantages - advantages.mean()) / advantages.std()
    samples = [x.flatten(0, 1) for x in (seen[:-1], actions, old, advantages, returns)]
    for rows in torch.cat([torch.randperm(ARMS * STEPS) for _ in range(4)]).split(1024):
        state, action, log_chance, advantage, earned = (x[rows] for x in samples)
        ratio = (policy(state).log_prob(action).sum(-1) - log_chance).exp()
        gained = torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
        optimiser.zero_grad()
        ((critic(state)[:, 0] - earned).square() - gained).mean().backward()
        optimiser.step()
    if iteration % 25 == 0:
        print(f"Iteration {iteration}: {1e3 * distance:.0f} mm, while exploring")

after = episodes(explore=False)[-1]
print(f"Mean distance from the target at the end: {1e3 * before:.0f} mm, then {1e3 * after:.1f} mm")
