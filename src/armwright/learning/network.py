"""The network. One pass takes a configuration and a target, and gives a configuration nearer to the target.

A proposal is a few passes from a random configuration, so proposals spread over all the solutions.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from armwright.ik.chain import Chain
from armwright.mechanics.kinematics import frame_pose
from armwright.model.model import Model
from armwright.robot.robot import Robot
from armwright.spatial.poses import rotation_log
from armwright.trace import Argument
from armwright.values import Array

PASSES = 8
_WIDTH, _BLOCKS = 128, 4
_LEAST_ERROR = 1e-6  # keeps the direction of an error of 0 finite


def pose_error(model: Model, q: Array, target: Array, frame: str) -> Array:
    """The offset and the turn from a frame to a target, in the frame's axes, which hide the base's turn."""
    pose = frame_pose(model, q, frame)
    offset, turn = target[:3, 3] - pose.translation, pose.rotation.T @ target[:3, :3]
    return np.concatenate([pose.rotation.T @ offset, rotation_log(turn)])


class Network(nn.Module):
    """It works on `x`, the positions of the joints that move the frame."""

    lower: Tensor
    upper: Tensor
    middle: Tensor
    span: Tensor
    balance: Tensor
    rest: Tensor
    placing: Tensor

    def __init__(self, robot: Robot, frame: str | None) -> None:
        super().__init__()
        self.robot = robot
        self.chain = chain = Chain(robot.model, frame)
        placing = np.eye(robot.dof)[chain.joints]
        fixed = {
            "lower": chain.lower,
            "upper": chain.upper,
            "middle": chain.middle,
            "span": chain.span,
            "balance": np.repeat([2.0 / chain.size, 1.0], 3),  # as the numerical solver's
            "rest": chain.default_start() * (1.0 - placing.sum(axis=0)),
            "placing": placing,
        }
        # `balance` is saved with the weights: files of one arm differ in where a joint lies along its axis.
        for name, values in fixed.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), name == "balance")
        self.first = nn.Linear(3 * len(chain) + 13, _WIDTH, dtype=torch.float32)
        self.gates = nn.ModuleList(nn.Linear(_WIDTH, 2 * _WIDTH, dtype=torch.float32) for _ in range(_BLOCKS))
        self.mixes = nn.ModuleList(nn.Linear(_WIDTH, _WIDTH, dtype=torch.float32) for _ in range(_BLOCKS))
        self.last = nn.Linear(_WIDTH, len(chain), dtype=torch.float32)

    def forward(self, x: Tensor, error: Tensor) -> Tensor:
        """The next `x`, before the limits. The step scales with the error, so a solution stays one."""
        error = error * self.balance
        size = error.norm(dim=-1, keepdim=True) + _LEAST_ERROR
        off_centre = (2.0 * (x - self.middle) / self.span).clamp(-1.0, 1.0)
        place = x.sin(), x.cos(), off_centre**3
        miss = 2.0 * error / size, 0.5 * error, 0.3 * size.log().clamp(min=-5.0)
        hidden = self.first(torch.cat([*place, *miss], dim=-1))
        for gate, mix in zip(self.gates, self.mixes, strict=True):
            opening, value = gate(nn.functional.layer_norm(hidden, (_WIDTH,))).chunk(2, dim=-1)
            hidden = hidden + mix(nn.functional.silu(opening) * value)  # products, as in J(x)⁻¹ · error
        return x + self.last(hidden) * size.tanh() * self.span / (2 * math.pi)

    def error(self, x: Tensor, target: Tensor) -> Tensor:
        return self.whole_error(self.whole(x), target)

    def whole_error(self, q: Any, target: Any) -> Any:
        arguments = Argument("q", (self.robot.dof,)), Argument("target", (4, 4))
        return self.robot.kernel(pose_error, arguments, frame=self.chain.frame)(q, target)

    def whole(self, x: Tensor) -> Tensor:
        """`q`, with the joints off the chain at rest."""
        return self.rest + x @ self.placing

    def admitted(self, x: Tensor) -> Tensor:
        return x.clamp(self.lower, self.upper)

    def sample(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        """Uniform over the joints' ranges."""
        unit = torch.rand(*shape, len(self.chain), generator=generator, dtype=torch.float32)
        return self.middle + self.span * (unit.to(self.span.device) - 0.5)

    def pose(self, x: Tensor) -> Any:
        return self.robot.pose(self.whole(x), self.chain.frame)

    def propose(self, x: Tensor, target: Tensor) -> Tensor:
        for _ in range(PASSES):
            x = self.admitted(self(x, self.error(x, target)))
        return x


def new_network(robot: Robot, frame: str | None, seed: int = 0) -> Network:
    with torch.random.fork_rng(devices=[]):  # the caller's random stream is left as it was
        torch.default_generator.manual_seed(seed)
        return Network(robot, frame)
