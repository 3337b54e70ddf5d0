"""The MotionBenchMaker problems in ../shared/planning, for tests and benchmarks."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import armwright as aw

PLANNING = Path(__file__).resolve().parents[2] / "shared" / "planning"
# Those of the real Panda, which cuRobo's benchmark uses too.
PANDA_LIMITS = {"max_velocity": np.array([2.175] * 4 + [2.61] * 3), "max_acceleration": 15.0}


@dataclass(frozen=True)
class Problem:
    name: str
    scene: aw.Scene
    start: np.ndarray
    goal: np.ndarray
    reference: dict  # `scene_clearance` at both ends, by coal, and `vamp_length`


def files(robot):
    """The URDF and the SRDF of "panda" or "ur5"."""
    return [PLANNING / "robots" / robot / f"{robot}.{suffix}" for suffix in ("urdf", "srdf")]


def problems(robot, each=50):
    """The first problems of each of the seven scenes."""
    references = json.loads((PLANNING / "problems" / f"{robot}_reference.json").read_text())
    for path in sorted((PLANNING / "problems" / robot).glob("*.json")):
        known = {own["index"]: own for own in references[path.stem]}
        for own in json.loads(path.read_text())["problems"][:each]:
            scene, ends = (
                aw.Scene(map(_obstacle, own["obstacles"])),
                np.array([own["start"], own["goals"][0]]),
            )
            yield Problem(f"{path.stem} {own['index']}", scene, *ends, known[own["index"]])


def _obstacle(own):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_quat(own["quat_xyzw"]).as_matrix(), own["position"]
    if own["type"] == "box":
        return aw.Box(own["size"], pose, name=own["name"])
    return aw.Cylinder(own["radius"], own["length"], pose, name=own["name"])
