"""Swing up a double pendulum that has no motor at its shoulder, and balance it.

    python examples/swing_up.py [URDF]

The default is the pendulum in ../shared/logs/double_pendulum, or else one of the same masses and lengths.
"""

import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import armwright as aw

SHARED = Path(__file__).resolve().parents[2] / "shared" / "logs" / "double_pendulum" / "robot.urdf"
DT, SWING, STEPS = 0.002, 1000, 1500  # two seconds to swing up, and one more at the top
HANGING, UPRIGHT = np.zeros(2), np.array([np.pi, 0.0])


def pendulum(path=SHARED):
    """It hangs at q = 0."""
    if path and Path(path).exists():
        with warnings.catch_warnings(action="ignore"):  # that its effort of 0 may mean a passive joint
            robot = aw.load(path)
    else:
        robot = aw.two_link(0.64, 0.56, 0.2, 0.32).with_gravity([9.81, 0, 0])
    robot = robot.with_limits(lower=-2 * np.pi, upper=2 * np.pi, velocity=20.0, effort=6.0)
    return robot.with_drives(robot.joint_names[:1], passive=True)


def running(q, qd, tau, step):
    at_the_top = np.where(step >= SWING, 30.0, 0.0)
    return [tau, 0.1 * qd, at_the_top * (q - UPRIGHT)]


def terminal(q, qd):
    return [100 * (q - UPRIGHT), 30 * qd]


@dataclass(frozen=True)
class Follow(aw.Controller):
    """The planned torque, with the plan's feedback. It stays on a step of the balancing for good."""

    states: np.ndarray
    torques: np.ndarray
    feedback: np.ndarray

    def step(self, memory, state, ref, dt):
        k = np.minimum(ref.t / DT + 0.5, (SWING + STEPS) / 2).astype(int)
        return self.torques[k] + self.feedback[k] @ (np.hstack([state.q, state.qd]) - self.states[k]), memory


def main(path=SHARED):
    robot = pendulum(path)
    best = aw.OptimalControl(robot, STEPS, DT, running, terminal, limits="all").solve(HANGING)
    print(best)
    law = Follow(robot, np.hstack([best.q, best.qd]), best.tau, best.feedback)
    run = aw.simulate(robot, law, UPRIGHT, duration=5.0, q0=HANGING)
    print(
        f"With at most {abs(run.tau).max():.1f} N m, it ends {abs(run.error[-1]).max():.1e} rad from upright."
    )
    return best, run


if __name__ == "__main__":
    if len(sys.argv) > 1 and not Path(sys.argv[1]).exists():
        sys.exit(f"There is no file {sys.argv[1]}.")
    main(*sys.argv[1:2])[1].to_html("swing_up.html")
    print("Wrote swing_up.html.")
