"""Sparser inertias that need the same joint torques."""

import numpy as np

from armwright.mechanics.reframing import reframed
from armwright.model.model import WORLD, Model
from armwright.spatial import Inertia
from armwright.trace import is_traced, is_tracing


def sparsest(model: Model) -> Model:
    """A model with the same dynamics in joint space, and as many zeros as can be had. Only traces gain."""
    return regrouped(reframed(model)) if is_tracing() else model


def regrouped(model: Model, *, traced_too: bool = False) -> Model:
    """Mass on a revolute joint's axis does not move with the joint, so it may as well be the parent's.

    That leaves each body with no mass, and no first or second moment along z, which folds away a fifth of
    the arithmetic. The joints' efforts are the same; the rest of the wrenches that they carry is not.
    For traced inertias it pays only outside a loop.
    """
    inertias = [body.inertia for body in model.bodies]
    for i, body in reversed(list(enumerate(model.bodies))):
        own = inertias[i]
        if body.prismatic or (is_traced(own.parameters) and not traced_too):
            continue
        (xx, _, _), (_, yy, _), (_, _, zz) = own.tensor
        along = (xx + yy - zz) / 2  # ∫ z² dm
        on_axis = Inertia(own.mass, own.moment * [0.0, 0.0, 1.0], np.diag([along, along, 0.0]))
        tensor = own.tensor - on_axis.tensor
        tensor[2, 2] = tensor[0, 0] + tensor[1, 1]  # as it is but for rounding, so that ∫ z² dm is exactly 0
        inertias[i] = Inertia(0.0, own.moment - on_axis.moment, tensor)
        if body.parent != WORLD:
            inertias[body.parent] += on_axis.transformed(body.placement)
    return model.with_inertias(dict(enumerate(inertias)))
