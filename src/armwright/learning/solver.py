"""A trained network as a solver: proposals, their polishing, its accuracy, and its file."""

from __future__ import annotations

import math
import reprlib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from armwright.backends.arguments import as_finite, as_whole, batch_axes
from armwright.errors import InputError
from armwright.files import PathLike, write_bytes
from armwright.ik import IKResult, solve_ik
from armwright.ik.chain import Chain
from armwright.ik.inputs import TOLERANCE
from armwright.learning.network import Network, pose_error
from armwright.robot.robot import Robot
from armwright.spatial.poses import pose_matrices, require_rigid
from armwright.trace import Array

PROPOSALS = 16
MOST_PROPOSALS = 100_000_000  # over all targets
_FORMAT, _VERSION = "armwright learned ik", "1"
_ROWS_AT_ONCE = 4096
_PROBES = 16
_SAME_GEOMETRY = 1e-5  # m and rad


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

    def propose(self, target: Any, count: int = PROPOSALS, *, seed: int = 0) -> Any:
        """`count` rough solutions within limits for each 4 × 4 pose, with the axes (batch..., count, joint).

        A tensor gives a tensor, which is differentiable by the target.
        """
        given = isinstance(target, Tensor)
        poses = as_finite("target", target.detach().double().cpu() if given else pose_matrices(target))
        batch = batch_axes("target", poses, (4, 4))
        require_rigid("target", poses)
        count = as_whole("count", count, 1, MOST_PROPOSALS // max(1, math.prod(batch)))
        generator = torch.Generator().manual_seed(as_whole("seed", seed, 0, 2**32 - 1))

        network, chain = self.network, self.network.chain
        rows = (target if given else torch.tensor(poses)).to(network.span).reshape(-1, 4, 4)
        starts = network.sample((len(rows) * count,), generator)
        pieces = torch.arange(len(starts), device=rows.device).split(_ROWS_AT_ONCE)
        x = torch.cat([network.propose(starts[i], rows[i // count]) for i in pieces])
        q = network.whole(x).reshape(*batch, count, chain.model.dof)
        if given:
            return q.to(target.device, target.dtype if target.is_floating_point() else q.dtype)
        return np.clip(q.cpu().numpy().astype(float), self.robot.limits.lower, self.robot.limits.upper)

    def solutions(
        self, target: Any, count: int = PROPOSALS, *, tolerance: float = TOLERANCE, seed: int = 0
    ) -> IKResult:
        """Every proposal, polished by `solve_ik` with no restarts. The result has the axes (batch..., count)."""
        poses = as_finite("target", pose_matrices(target))
        starts = self.propose(poses, count, seed=seed)
        return solve_ik(
            self.robot, poses[..., None, :, :], starts, frame=self.frame, tolerance=tolerance, restarts=0
        )

    def solve(
        self, target: Any, count: int = PROPOSALS, *, tolerance: float = TOLERANCE, seed: int = 0
    ) -> IKResult:
        """The first of `solutions` that succeeds, or else the closest."""
        found = self.solutions(target, count, tolerance=tolerance, seed=seed)
        miss = found.position_error * (2.0 / self.network.chain.size) + found.rotation_error
        best = np.where(found.success, -1.0, miss).argmin(axis=-1)
        rows = (*np.indices(best.shape, sparse=True), best)
        picked = (getattr(found, field.name)[rows] for field in fields(found))
        result = IKResult(*(x if x.ndim else x.item() for x in picked))
        vars(result)["_joint_names"] = self.robot.joint_names
        return result

    def accuracy(self, poses: int = 1000, count: int = PROPOSALS, *, seed: int = 0) -> Accuracy:
        chain, poses = self.network.chain, as_whole("poses", poses, 1, 1_000_000)
        unit = np.random.default_rng(as_whole("seed", seed, 0, 2**32 - 1)).uniform(
            -0.5, 0.5, (poses, len(chain))
        )
        targets = _poses(self.robot, chain, chain.middle + chain.span * unit)[:, None]
        starts = self.propose(targets[:, 0], count, seed=seed)
        arrays = {"q": starts, "target": targets}
        compiled, values = self.robot._call(pose_error, arrays, {"target": (4, 4)}, frame=self.frame)
        position, rotation = np.linalg.norm(compiled(*values).reshape(-1, 2, 3), axis=-1).T
        solved = solve_ik(self.robot, targets, starts, frame=self.frame, restarts=0).success
        figures = position.mean(), np.median(position), rotation.mean(), np.median(rotation)
        return Accuracy(*map(float, (*figures, solved[:, 0].mean(), solved.any(axis=1).mean())))

    def save(self, path: PathLike) -> None:
        """As safetensors, with the geometry that the weights are for."""
        tensors = {name: x.cpu() for name, x in self.network.state_dict().items()}
        tensors |= {name: torch.tensor(x) for name, x in _geometry(self.network).items()}
        notes = {"robot": self.robot.name, "frame": self.frame, "steps": str(self.steps)}
        write_bytes(path, safetensors.torch.save(tensors, {"format": _FORMAT, "version": _VERSION, **notes}))

    def __repr__(self) -> str:
        return f"<LearnedIK for {self.frame!r} of {self.robot.name!r}, trained for {self.steps:,} steps>"


def new_network(robot: Robot, frame: str | None, seed: int = 0) -> Network:
    if not isinstance(robot, Robot):
        raise InputError(f"robot must be a Robot, as armwright.load returns, not {reprlib.repr(robot)}.")
    with torch.random.fork_rng(devices=[]):  # the caller's random stream is left as it was
        torch.default_generator.manual_seed(seed)
        return Network(robot, frame)


def load_ik(path: PathLike, robot: Robot) -> LearnedIK:
    """The solver in a file, if `robot` has the geometry and limits that it was trained for."""
    if not Path(path).is_file():
        raise InputError(f"Cannot read {path}: there is no such file.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            notes, tensors = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, OSError) as error:
        raise InputError(f"Cannot read {path} as safetensors: {error}") from None
    if notes.get("format") != _FORMAT:
        raise InputError(f"{path} does not hold Armwright's learned inverse kinematics.")
    if notes.get("version") != _VERSION:
        raise InputError(f"{path} has version {notes.get('version')}, and this Armwright reads {_VERSION}.")

    trained = f"{path} was trained for the frame {notes.get('frame')!r} of {notes.get('robot')!r}"
    if isinstance(robot, Robot) and notes.get("frame") not in robot.frame_names:
        raise InputError(f"{trained}, and {robot.name!r} has no such frame.")
    network = new_network(robot, notes["frame"])
    for name, ours in _geometry(network).items():
        theirs = tensors.pop(name, torch.zeros(0)).double().numpy()
        if theirs.shape != ours.shape or not np.allclose(theirs, ours, rtol=0, atol=_SAME_GEOMETRY):
            raise InputError(f"{trained}, and this robot has other {name}. Train it again.")
    try:
        network.load_state_dict(tensors)
        steps = int(notes["steps"])
    except (RuntimeError, KeyError, ValueError):
        raise InputError(f"{path} is damaged: it lacks part of the network.") from None
    if not all(x.isfinite().all() for x in tensors.values()):
        raise InputError(f"{path} is damaged: some weights are not finite.")
    return LearnedIK(network, steps)


def _geometry(network: Network) -> dict[str, Array]:
    """Poses at fixed probes, unlike a hash, survive another file format's rounding. Inertias are no part."""
    chain = network.chain
    probes = np.array([chain.restart(float(i)) for i in range(1, _PROBES + 1)])
    return {
        "joint limits": np.array([chain.lower, chain.upper]),
        "dimensions": _poses(network.robot, chain, probes),
    }


def _poses(robot: Robot, chain: Chain, x: Array) -> Array:
    q = np.tile(chain.default_start(), (len(x), 1))
    q[:, chain.joints] = x
    return robot.pose(q, chain.frame)
