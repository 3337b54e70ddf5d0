"""Train a policy that outputs tool velocities to reach goals, by gradients through the whole rollout."""

import torch

import armwright as aw

torch.manual_seed(0)
robot = aw.load("ur5e")
home = torch.tensor([0.0, -1.2, 1.6, -2.0, -1.57, 0.0])
policy = torch.nn.Sequential(torch.nn.Linear(3, 32), torch.nn.Tanh(), torch.nn.Linear(32, 3), torch.nn.Tanh())
TOP_SPEED, DT, STEPS = 0.5, 0.1, 10  # m/s on each axis, s


def final_distance(episodes):
    q = home + 0.2 * torch.randn(episodes, robot.dof)
    goal = robot.pose(q)[:, :3, 3] + 0.4 * (torch.rand(episodes, 3) - 0.5)
    for _ in range(STEPS):
        velocity = TOP_SPEED * policy(10.0 * (goal - robot.pose(q)[:, :3, 3]))
        q = q + DT * robot.resolved_rate(q, velocity, task="position")
    return (goal - robot.pose(q)[:, :3, 3]).norm(dim=-1).mean()


before = final_distance(1000).item()
optimiser = torch.optim.Adam(policy.parameters(), lr=0.01)
for _ in range(100):
    optimiser.zero_grad()
    final_distance(64).backward()
    optimiser.step()

after = final_distance(1000).item()
print(f"Mean distance from the goal after {STEPS * DT:g} s: {1e3 * before:.0f} mm, then {1e3 * after:.1f} mm")
