"""Keeping a law that inverts the dynamics within the motors' effort limits."""

from functools import partial

import numpy as np

from armwright.control.friction import Compensation
from armwright.mechanics.dynamics import gravity_torque
from armwright.mechanics.mass import mass_matrix
from armwright.mechanics.mass_solver import factorise_joint_matrix
from armwright.model.model import Model
from armwright.numerics.qp import Bounds, solve_qp
from armwright.trace import Scalar, any_of, clip, less, logical_and, maximum, minimum, sign, when, where
from armwright.values import Array

_OVERSHOOT = 1.001  # a joint that is held back is sent this times its limit, so that it counts as saturated
_NO_LIMIT = 1e30  # N m; finite in single precision too, because the QP multiplies a bound by 0
_ITERATIONS_PER_JOINT = 4  # of the QP, which bounds the time of a step
_MAX_QP_JOINTS = 20  # beyond this, the QP takes too long to compile
_MIN_SPARE = 0.1  # of the limit, taken to be left for motion even where gravity needs it all
_EPSILON = 1e-12  # keeps a divisor above 0


def limit_effort(
    model: Model, q: Array, load: Array, friction: Compensation, estimate: Model | None = None
) -> tuple[Array, Scalar]:
    """The torque load + friction(load), with the load cut to fit the limits; and whether it had to be.

    `load` = M qdd + C qd + g, in N m or N. Clipping each joint on its own would be wrong: a joint at its
    limit falls short of its acceleration by some δ, and the others would still get the coupling torque M δ,
    which flings the light ones about. M and g are those of `estimate`, if the law has learnt one.
    """
    effort, tau = model.limits.effort, load + friction(load)
    if not np.isfinite(effort).any():
        return tau, any_of([])
    believed, saturated = estimate or model, any_of(less(effort, abs(tau)))

    def cut(carried: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        q, tau, load = carried  # what does not depend on these would be computed in every step
        if model.dof <= _MAX_QP_JOINTS:
            return q, tau, _nearest_load(model, mass_matrix(believed, q), load, tau)
        return q, tau, _scaled_load(effort, gravity_torque(believed, q), load)

    *_, load = when(saturated, cut, (q, tau, load))
    return load + friction(load), saturated


def _nearest_load(model: Model, mass: Array, load: Array, tau: Array) -> Array:
    """load - M δ, where δ minimises ½ δᵀ M δ subject to |tau - M δ| <= effort.

    That is a box QP in x = tau - M δ, whose multipliers are δ. So δ = 0 in each joint that is within its
    limit: it keeps its acceleration. If the QP does not converge, the load stays, for the drives to clip.
    """
    effort = model.limits.effort
    bound = np.minimum(_OVERSHOOT * effort, _NO_LIMIT)
    # Friction compensation beyond the limit is left out of δ: lacking it only slows a joint.
    tau = clip(tau, minimum(load, -effort), maximum(load, effort))
    active, iterations = where(less(bound, abs(tau)), sign(tau), 0.0), _ITERATIONS_PER_JOINT * model.dof
    found = solve_qp(mass, tau, Bounds(bound, partial(factorise_joint_matrix, model)), iterations, active)
    change = mass @ found.multipliers
    return load - where(logical_and(found.status, less(abs(change), np.inf)), change, 0.0)


def _scaled_load(effort: Array, gravity: Array, load: Array) -> Array:
    """g + s (load - g), with the largest s <= 1 that fits every limit."""
    scale = 1.0
    for bound, weight, motion in zip(_OVERSHOOT * effort, gravity, load - gravity, strict=True):
        if np.isfinite(bound):
            spare = maximum(bound - sign(motion) * weight, _MIN_SPARE * bound)
            scale = minimum(scale, spare / (abs(motion) + _EPSILON))
    return gravity + scale * (load - gravity)
