"""What the tests of controllers share."""

from functools import partial

import numpy as np

import armwright as aw

KINDS = [
    aw.PID,
    aw.ComputedTorque,
    aw.Feedforward,
    aw.JointImpedance,
    aw.CartesianImpedance,
    aw.Adaptive,
    aw.SlidingMode,
    aw.MomentumObserver,
    aw.Limiter,
]
PANDA = aw.load("panda")
HOME = np.array([0.0, -0.4, 0.0, -2.0, 0.0, 1.7, 0.7])
# These runs are short, so compiling takes most of their time.
simulate = partial(aw.simulate, optimise=False)
