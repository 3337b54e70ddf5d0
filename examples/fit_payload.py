"""Find a payload's mass and centre from noisy torques, by gradient descent in PyTorch."""

import torch

import armwright as aw

torch.manual_seed(0)
robot = aw.load("panda")
lower, upper = torch.tensor(robot.limits.lower), torch.tensor(robot.limits.upper)

# The measurements. On a real arm these come from a log.
q = lower + (upper - lower) * torch.rand(500, robot.dof)
qd, qdd = torch.randn(2, 500, robot.dof, dtype=torch.float64)
carrying = robot.with_payload(1.5, com=[0.02, -0.03, 0.08])
tau = carrying.inverse_dynamics(q, qd, qdd) + 0.1 * torch.randn(500, robot.dof)

# A point mass at the tip adds m, m c and m (c·c 1 - c cᵀ) to the last link, in that link's frame.
link = robot.parameter_names[10 * (robot.dof - 1)].removesuffix(".m")
T_link_tip = torch.tensor(robot.pose(robot.limits.lower, relative_to=link))
own = torch.tensor(robot.parameters)
mass = torch.tensor([0.5], dtype=torch.float64, requires_grad=True)
com = torch.zeros(3, dtype=torch.float64, requires_grad=True)


def parameters():
    c = T_link_tip[:3, :3] @ com + T_link_tip[:3, 3]
    inertia = (c @ c * torch.eye(3) - torch.outer(c, c))[*torch.triu_indices(3, 3)]
    added = torch.cat([mass, mass * c, mass * inertia])
    return own + torch.nn.functional.pad(added, (10 * (robot.dof - 1), len(own) - 10 * robot.dof))


optimiser = torch.optim.Adam([{"params": [mass], "lr": 0.05}, {"params": [com], "lr": 0.005}])
for _ in range(300):
    optimiser.zero_grad()
    loss = (robot.inverse_dynamics(q, qd, qdd, parameters=parameters()) - tau).square().mean()
    loss.backward()
    optimiser.step()

print(f"{mass.item():.3f} kg at {com.detach().numpy().round(3)} m; residual {loss.sqrt().item():.3f} N m")
