"""Wall time of `--help`, and of the commands on a small and a large robot, where no other module has it."""

import tempfile
from pathlib import Path

from benchmarks.harness import Row, fresh_process, urdf


def _row(case, *arguments, runs=3, target=None):
    return Row(f"armwright {case}", fresh_process("-m", "armwright", *arguments, runs=runs), target=target)


def run():
    yield _row("--help", "--help", runs=5, target=0.3)
    yield _row("compare --help", "compare", "--help", runs=5, target=0.3)
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "copy.urdf")
        for name in ("ur5e", "unitree_g1"):
            yield _row(f"check, {name}", "check", urdf(name))
            yield _row(f"convert, {name}", "convert", urdf(name), "-o", copy)
            yield _row(f"diff, {name}", "diff", urdf(name), copy)
    large = (urdf("unitree_g1"), "--tip", "left_wrist_yaw_link")
    yield _row("fk, unitree_g1", "fk", *large)
    yield _row("ik, unitree_g1", "ik", *large, "--position", "0.25,0.2,0.1")
    yield _row("dynamics, unitree_g1", "dynamics", *large)
    yield _row("derive, unitree_g1", "derive", *large, runs=1)
