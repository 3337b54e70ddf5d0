"""Seeds from a closed form that a loop has, or nearly has, where its arm has none."""

from dataclasses import replace

import numpy as np

from armwright.ik.closed_form import FOR_POSE, FOR_UPRIGHT_POSE, recognise
from armwright.ik.closed_form.axes import JointAxis
from armwright.ik.collection import APPROXIMATE, Seeds
from armwright.ik.lanes import Lanes
from armwright.ik.loop import Loop
from armwright.spatial import Transform, cross
from armwright.trace import Scalar, less, sqrt, where

_MOST_MISMATCH = 3e-4  # of the arm and the tool's tilt together; covers π/2 written as 1.571


def formula_seeds(loop: Loop, lanes: Lanes) -> Seeds:
    """An exact form serves every target. One that is only near serves those on which elimination fails.

    At an elbow angle, a spherical wrist gives an exact one. So does a spherical shoulder, from tip to base.
    """
    table, size, still = loop.seed_table(), loop.goal.chain.size, Transform()
    none = Seeds(table, 0.0, False, loop.mismatch)
    if any(loop.slides) or any(object in (x.rotation.dtype, x.translation.dtype) for x in loop.frames):
        return none  # the axes depend on the call's arguments
    axes = [JointAxis(frame.rotation[:, 2], frame.translation, i) for i, frame in enumerate(loop.frames)]
    backwards = [replace(axis, direction=-axis.direction) for axis in reversed(axes)]
    motion = loop.wanted @ loop.frames[-1].inverse()

    mismatch: Scalar
    if (form := recognise(axes, still, size, FOR_POSE)) and form.exact:
        mismatch = form.mismatch
    elif (form := recognise(backwards, still, size, FOR_POSE)) and form.exact:
        mismatch, motion = form.mismatch, motion.inverse()
    elif (form := recognise(axes, still, size, FOR_UPRIGHT_POSE)) and form.mismatch < _MOST_MISMATCH:
        tilt = cross(loop.wanted.rotation[:, 2], axes[0].direction)
        mismatch = form.mismatch + sqrt(tilt @ tilt)
    else:
        return none
    suits = less(mismatch, _MOST_MISMATCH)
    rows = lanes.fold(
        where(suits, form.branches, 0.0),
        lambda number: form.branch(motion, np.zeros(6), number)[0],
        lambda count, _, angles: loop.add_seeds(table, count, angles, APPROXIMATE),
        0.0,
    )
    return Seeds(table, rows, suits, loop.mismatch + where(suits, mismatch, 0.0))
