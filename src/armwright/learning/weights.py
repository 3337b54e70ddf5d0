"""A network as a safetensors file, with the geometry that its weights are for."""

from pathlib import Path

import numpy as np
import safetensors
import safetensors.torch
import torch

from armwright.errors import InputError
from armwright.files import PathLike, write_bytes
from armwright.learning.network import Network, new_network
from armwright.robot.robot import Robot
from armwright.values import Array

_FORMAT, _VERSION = "armwright learned ik", "1"
_PROBES = 16
_SAME_GEOMETRY = 1e-5  # m and rad


def write_weights(path: PathLike, network: Network, steps: int) -> None:
    tensors = {name: x.cpu() for name, x in network.state_dict().items()}
    tensors |= {name: torch.tensor(x) for name, x in _geometry(network).items()}
    notes = {"robot": network.robot.name, "frame": network.chain.frame, "steps": str(steps)}
    write_bytes(path, safetensors.torch.save(tensors, {"format": _FORMAT, "version": _VERSION, **notes}))


def read_weights(path: PathLike, robot: Robot) -> tuple[Network, int]:
    """The network, and the steps that it was trained for."""
    if not Path(path).is_file():
        raise InputError(f"Cannot read {path}: there is no such file.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            notes = file.metadata() or {}
    except (safetensors.SafetensorError, OSError) as error:
        raise InputError(f"Cannot read {path} as safetensors: {error}") from None
    if notes.get("format") != _FORMAT:
        raise InputError(f"{path} does not hold Armwright's learned inverse kinematics.")
    if notes.get("version") != _VERSION:
        raise InputError(f"{path} has version {notes.get('version')}, and this Armwright reads {_VERSION}.")

    trained = f"{path} was trained for the frame {notes.get('frame')!r} of {notes.get('robot')!r}"
    if notes.get("frame") not in robot.frame_names:
        raise InputError(f"{trained}, and {robot.name!r} has no such frame.")
    network, tensors = new_network(robot, notes["frame"]), safetensors.torch.load_file(path)
    for name, ours in _geometry(network).items():
        theirs = tensors.pop(name, torch.zeros(0)).double().numpy()
        if theirs.shape != ours.shape or not np.allclose(theirs, ours, rtol=0, atol=_SAME_GEOMETRY):
            raise InputError(f"{trained}, and this robot has other {name}. Train it again.")
    if not all(x.isfinite().all() for x in tensors.values()):
        raise InputError(f"{path} is damaged: some weights are not finite.")
    try:
        network.load_state_dict(tensors)
        return network, int(notes["steps"])
    except (RuntimeError, KeyError, ValueError):
        raise InputError(f"{path} is damaged: it lacks part of the network.") from None


def _geometry(network: Network) -> dict[str, Array]:
    """Poses at fixed probes, unlike a hash, survive another file format's rounding. Inertias are no part."""
    chain = network.chain
    poses = [chain.pose(chain.restart(float(i))).matrix() for i in range(1, _PROBES + 1)]
    return {"joint limits": np.array([chain.lower, chain.upper]), "dimensions": np.array(poses, dtype=float)}
