"""Trains the network through the differentiable pose. There is no data set: targets are drawn as it goes."""

from __future__ import annotations

import itertools
import time

import torch
from torch import Tensor

from armwright.learning.network import PASSES, Network
from armwright.learning.solver import LearnedIK
from armwright.values import Progress

_COHORT = 48  # targets that enter at each step, and stay for all their passes
_RATE, _WARM_UP = 4e-3, 0.02  # Adam's highest learning rate, and the share of the time taken to reach it
_FINE = 0.1  # above this error the loss grows as its logarithm, so that hopeless starts do not rule it
_GUIDANCE = 7.0  # the weight of the distance from a known solution; more makes proposals less diverse
_SHORT_STEPS = 0.05  # the weight of a step's length: starts then keep to their own solutions


@torch.enable_grad()
def train(network: Network, seconds: float, steps: int | None, seed: int, progress: Progress) -> LearnedIK:
    """Each step makes one pass on a queue of cohorts, so the network learns on its own earlier outputs."""
    generator = torch.Generator().manual_seed(seed)
    optimiser = torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), fused=True)
    x = known = torch.zeros(0, len(network.chain), dtype=torch.float32)
    target = torch.zeros(0, 4, 4, dtype=torch.float32)
    start, done = time.monotonic(), 0.0
    for step in itertools.count(1):
        starts, solutions = network.sample((2, _COHORT), generator)
        x = torch.cat([starts, x])[: PASSES * _COHORT]
        known = torch.cat([solutions, known])[: len(x)]
        target = torch.cat([network.pose(solutions), target])[: len(x)]

        moved = network(x, network.error(x, target))
        optimiser.zero_grad()
        _loss(network, x, moved, target, known).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        optimiser.param_groups[0]["lr"] = _RATE * min(done / _WARM_UP + 0.01, 1.0 - done)
        optimiser.step()
        x = network.admitted(moved.detach())

        done = min(1.0, step / steps if steps else (time.monotonic() - start) / seconds)
        progress(done)
        if done == 1.0:
            break
    return LearnedIK(network, step)


def _loss(network: Network, x: Tensor, moved: Tensor, target: Tensor, known: Tensor) -> Tensor:
    admitted = network.admitted(moved)
    error = (network.error(admitted, target) * network.balance).norm(dim=-1)
    beyond, stride, astray = (
        (moved - other).div(network.span).norm(dim=-1) for other in (admitted, x, known)
    )
    # The error alone would leave a start stuck at a joint limit, so while it is large a known solution pulls.
    pull = _GUIDANCE * error.detach().tanh()
    return (torch.log(error + _FINE) + beyond + _SHORT_STEPS * stride + pull * astray).mean()
