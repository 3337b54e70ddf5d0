"""A trained network as a solver: proposals, their polishing, and its accuracy."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from typing import overload

import numpy as np
import torch
from torch import Tensor

from armwright.errors import InputError
from armwright.files import PathLike
from armwright.foreign import on_host
from armwright.ik.inputs import PoseLike
from armwright.ik.result import IKResult, name_joints
from armwright.ik.solve import solve_ik
from armwright.learning.network import Network
from armwright.learning.weights import write_weights
from armwright.spatial.poses import pose_matrices, require_rigid
from armwright.values import Array, as_finite, as_whole, batch_axes

PROPOSALS = 16
MOST_PROPOSALS = 100_000_000  # over all targets
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Accuracy:
    """On poses drawn from uniform joint positions. Errors are of all raw proposals, in m and rad."""

    mean_position_error: float
    median_position_error: float
    mean_rotation_error: float
    median_rotation_error: float
    solved_by_first: float  # the share of poses that polishing one proposal solves
    solved: float  # and that polishing all of them does


class LearnedIK:
    """Made by `train_ik` or `load_ik`."""

    def __init__(self, network: Network, steps: int) -> None:
        self.network, self.steps = network.requires_grad_(False), steps
        self.robot, self.frame = network.robot, network.chain.frame

    @overload
    def propose(self, target: Tensor, count: int = ..., *, seed: int = ...) -> Tensor: ...
    @overload
    def propose(self, target: PoseLike, count: int = ..., *, seed: int = ...) -> Array: ...
    def propose(self, target: PoseLike, count: int = PROPOSALS, *, seed: int = 0) -> Array | Tensor:
        """`count` rough solutions within limits for each 4 × 4 pose, with the axes (batch..., count, joint).

        A tensor gives a tensor, which is differentiable by the target.
        """
        given = target.detach().double().cpu() if isinstance(target, Tensor) else pose_matrices(target)
        poses = as_finite("target", given)
        if poses.shape[-1:] == (3,):
            raise InputError("A learned solver takes whole poses, of shape (4, 4). Give the orientation too.")
        batch = batch_axes("target", poses, (4, 4))
        require_rigid("target", poses)
        count = as_whole("count", count, 1, MOST_PROPOSALS // max(1, math.prod(batch)))
        generator = torch.Generator().manual_seed(as_whole("seed", seed, 0, 2**32 - 1))

        network, chain = self.network, self.network.chain
        tensor = target if isinstance(target, Tensor) else torch.tensor(poses)
        rows = tensor.to(network.span).reshape(-1, 4, 4)
        starts = network.sample((len(rows) * count,), generator)
        pieces = torch.arange(len(starts), device=rows.device).split(_ROWS_AT_ONCE)
        x = torch.cat([network.propose(starts[i], rows[i // count]) for i in pieces])
        q = network.whole(x).reshape(*batch, count, chain.model.dof)
        lower, upper = self.robot.limits.soft_lower, self.robot.limits.soft_upper
        if isinstance(target, Tensor):
            q = q.to(target.device, target.dtype if target.is_floating_point() else q.dtype)
            return q.clamp(-_rounded_down(-lower, q), _rounded_down(upper, q))
        return np.clip(q.cpu().numpy().astype(float), lower, upper)

    def solutions(
        self, target: PoseLike, count: int = PROPOSALS, *, tolerance: float | None = None, seed: int = 0
    ) -> IKResult:
        """Every proposal, polished by `solve_ik` with no restarts. The axes are (batch..., count).

        A tensor gives tensors, which have no gradient.
        """
        poses = target if isinstance(target, Tensor) else as_finite("target", pose_matrices(target))
        starts = self.propose(poses, count, seed=seed)
        return solve_ik(
            self.robot, poses[..., None, :, :], starts, frame=self.frame, tolerance=tolerance, restarts=0
        )

    def solve(
        self, target: PoseLike, count: int = PROPOSALS, *, tolerance: float | None = None, seed: int = 0
    ) -> IKResult:
        """The first of `solutions` that succeeds, or else the closest."""
        found = self.solutions(target, count, tolerance=tolerance, seed=seed)
        miss = found.position_error * (2.0 / self.network.chain.size) + found.rotation_error
        best = np.where(on_host(found.success), -1.0, on_host(miss)).reshape(miss.shape).argmin(axis=-1)
        rows = (*np.indices(best.shape, sparse=True), best)
        picked = (getattr(found, field.name)[rows] for field in fields(found))
        result = IKResult(*(x.item() if isinstance(x, np.generic) else x for x in picked))
        name_joints(result, self.robot.joint_names)
        return result

    def accuracy(self, poses: int = 1000, count: int = PROPOSALS, *, seed: int = 0) -> Accuracy:
        """How well it does on `poses` random reachable targets, with `count` proposals for each."""
        chain, poses = self.network.chain, as_whole("poses", poses, 1, 1_000_000)
        rng = np.random.default_rng(as_whole("seed", seed, 0, 2**32 - 1))
        q = np.tile(chain.default_start(), (poses, 1))
        q[:, chain.joints] = chain.middle + chain.span * rng.uniform(-0.5, 0.5, (poses, len(chain)))
        targets = self.robot.pose(q, self.frame)[:, None]
        starts = self.propose(targets[:, 0], count, seed=seed)
        errors = self.network.whole_error(starts, targets).reshape(-1, 2, 3)
        position, rotation = np.linalg.norm(errors, axis=-1).T
        solved = solve_ik(self.robot, targets, starts, frame=self.frame, restarts=0).success
        figures = position.mean(), np.median(position), rotation.mean(), np.median(rotation)
        return Accuracy(*map(float, (*figures, solved[:, 0].mean(), solved.any(axis=1).mean())))

    def save(self, path: PathLike) -> None:
        """As safetensors, with the geometry that the weights are for."""
        write_weights(path, self.network, self.steps)

    def __repr__(self) -> str:
        return f"<LearnedIK for {self.frame!r} of {self.robot.name!r}, trained for {self.steps:,} steps>"


def _rounded_down(values: Array, like: Tensor) -> Tensor:
    """In the dtype and on the device of `like`. The nearest number may lie beyond a limit."""
    exact = torch.tensor(values, device="cpu")
    nearest = exact.to(like.dtype)
    below = nearest.nextafter(torch.full_like(nearest, -math.inf))
    return torch.where(nearest > exact, below, nearest).to(like.device)
