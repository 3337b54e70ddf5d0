"""Do MuJoCo Menagerie's arms load, and does each, saved as MJCF, move in MuJoCo as its source does?

python -m benchmarks.menagerie FOLDER [PATTERN ...]
"""

import sys
import tempfile
import warnings
from pathlib import Path

import mujoco
import numpy as np

import armwright as aw

ARMS = (
    "agilex_piper aloha arx_l5 dynamixel_2r flexiv_* franka_* i2rt_yam kinova_* kuka_* low_cost_robot_arm "
    "rethink_* robotstudio_* stanford_tidybot trossen_* trs_* ufactory_* unitree_z1 universal_robots_*"
)
TOLERANCE = 1e-6  # rad or m
RUNS = 4


def motion(model: mujoco.MjModel, start: np.ndarray, controls: np.ndarray) -> tuple[np.ndarray, int]:
    """The positions over 1 s, and the most contacts at any step."""
    data, positions, contacts = mujoco.MjData(model), [], 0
    data.qpos, data.ctrl = start, controls
    for _ in range(round(1 / model.opt.timestep)):
        mujoco.mj_step(model, data)
        positions.append(data.qpos.copy())
        contacts = max(contacts, data.ncon)
    return np.array(positions), contacts


def compare(source: mujoco.MjModel, saved: mujoco.MjModel) -> str:
    """From rest and from the first keyframe, towards random controls in their whole ranges."""
    if (source.nq, source.nu, source.opt.timestep) != (saved.nq, saved.nu, saved.opt.timestep):
        return f"DIFFERS: {source.nq} positions and {source.nu} controls, against {saved.nq} and {saved.nu}"
    lower, upper = np.where(source.actuator_ctrllimited[:, None], source.actuator_ctrlrange, [-1, 1]).T
    worst, own, most = 0.0, 0.0, 0
    for run, controls in enumerate(np.random.default_rng(0).uniform(lower, upper, (RUNS, source.nu))):
        start = source.key_qpos[0] if run % 2 and source.nkey else source.qpos0
        wanted, contacts = motion(source, start, controls)
        if (gap := np.abs(motion(saved, start, controls)[0] - wanted).max()) > TOLERANCE:
            own = max(own, np.abs(motion(source, start + 1e-14, controls)[0] - wanted).max())
        worst, most = max(worst, gap), max(most, contacts)
    figures = f"{worst:.1e}, up to {most} contacts"
    if worst <= TOLERANCE:
        return f"follows: {figures}"
    return f"DIFFERS: {figures}; the source differs from itself by {own:.1e} if started 1e-14 away"


def verdict(path: Path, folder: Path) -> str | None:
    """None for a file that is only a part of others."""
    try:
        source = mujoco.MjModel.from_xml_path(str(path))
    except ValueError:
        return None
    try:
        aw.save(aw.load(path), folder / "saved.xml")
    except aw.ArmwrightError as error:
        return f"REFUSED: {error}"
    if not aw.diff(path, folder / "saved.xml").same:
        return "DIFFERS when read back"
    return compare(source, mujoco.MjModel.from_xml_path(str(folder / "saved.xml")))


def main(menagerie: str, *patterns: str) -> None:
    warnings.simplefilter("ignore", aw.ArmwrightWarning)
    for pattern in patterns or [f"{arm}/*.xml" for arm in ARMS.split()]:
        for path in sorted(Path(menagerie).glob(pattern)):
            with tempfile.TemporaryDirectory() as folder:
                if told := verdict(path, Path(folder)):
                    print(f"{path.relative_to(menagerie)}: {told}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
