"""Friction compensation that stays stable when the model overstates the friction.

Friction that is cancelled at the measured velocity is negative damping, which drives the arm if the true
friction is smaller. So it is compensated at the velocity that each drive should have, v_ref + λ e, where e is
the position error and λ the rate at which the law closes it. The true friction then brakes any other
velocity, and what the model overstates acts as a spring on e, which is softened to suit the period.

All is in the drives' coordinates, `coupling @ q`. Units are those of a revolute joint.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from armwright.control.controller import State
from armwright.control.default_gains import modal_inertias, sampled_masses
from armwright.mechanics.friction import directed_friction, saturated_sign
from armwright.model.model import Model
from armwright.robot.robot import Robot
from armwright.trace import Scalar, clip, minimum
from armwright.trajectory import Reference
from armwright.values import Array

# From the joint torques without friction, on which load-dependent friction rests, to the torques to add.
Compensation: TypeAlias = Callable[[Array], Array]

_MAX_BAND = 1e-3, 2e-4  # rad, m: beyond this error, a joint at rest gets all of its dry friction
_MIN_BAND_SHARE = 0.01  # of that; keeps the band above 0 on a drive with no Coulomb friction
_MAX_OMEGA_DT_SQUARED = 0.1  # of the spring on the drive's inertia: 20 control periods to an oscillation
_LEAD_PERIODS = 2.0  # more than the lag of the hold (0.5) and a period of delay, so the spring is damped
# A floor under the bound on λ dt, for a drive with no inertia. If its true damping is b', it closes
# λ dt b / b' of its error in a period: 1/4 even if b' is 2% of the modelled b.
_INERTIALESS_RATE_DT = 0.005
_CANCELLED_SHARE = 0.5  # of the law's own damping, so that half is left if the drive has none
_EPSILON = 1e-12  # keeps a divisor above 0


def friction_compensator(
    model: Model,
    inertia: Array | None,
    state: State,
    ref: Reference,
    dt: Scalar,
    error: Array,
    closing_rate: Array,
    damping_rate: Array | Scalar = 0.0,
    viscous_error: Array | None = None,
) -> Compensation:
    """The compensation for one control period.

    inertia        J, kg m²: from `drive_inertias`; None compensates nothing
    error          e, rad: from the joints to where they should be
    closing_rate   λ, 1/s: at which the law closes e
    damping_rate   σ, 1/s: the law's own damping over inertia, as kd is in computed torque
    viscous_error  stands in for e in the viscous term
    """
    if inertia is None:
        return lambda load: np.zeros(model.dof)
    drives, max_band = model.drives, model.by_kind(*_MAX_BAND)
    e = drives.coupling @ error
    e_viscous = e if viscous_error is None else drives.coupling @ viscous_error
    e_dot = drives.coupling @ (ref.qd - state.qd)
    v_ref = drives.coupling @ (ref.qd + 0.5 * dt * ref.qdd)  # in the middle of the period
    lead = _LEAD_PERIODS * dt * e_dot  # rad: a spring that acts on e + lead is damped
    k_max = inertia * (_MAX_OMEGA_DT_SQUARED / (dt * dt))  # N m/rad: the stiffest spring that dt allows

    # Dry friction f = friction + stiction. A switch on the sign of v_ref + λ e would chatter, so its
    # direction turns over a band of error, in which it is a spring of stiffness f / band:
    #   direction = sat(sign(v_ref) + (v_ref / λ + e) / band + lead / stable_band)
    # The band is f / k_max, the narrowest that dt allows, but at most `max_band`, for accuracy at rest. The
    # spring is then stiffer than k_max, but the gain on `lead` is not.
    stable_band = (drives.friction + drives.stiction) / k_max + _MIN_BAND_SHARE * max_band
    band = minimum(stable_band, max_band)
    feedback = (e + v_ref / (closing_rate + _EPSILON)) / band + lead / stable_band
    direction = clip(saturated_sign(v_ref) + feedback, -1.0, 1.0)

    # Viscous friction b, at v_ref + v_closing. That is a spring of stiffness b λ, so λ is bounded:
    #   v_closing = min(λ, k_max / b + 0.005 / dt) (e + lead)
    max_rate = k_max / (drives.damping + _EPSILON) + _INERTIALESS_RATE_DT / dt
    v_closing = minimum(closing_rate, max_rate) * (e_viscous + lead)

    # A part b_c = min(b, σ J / 2) is cancelled at the measured velocity v = v_ref - e' instead, so that the
    # error follows the law's own equation:
    #   (b - b_c) (v_ref + v_closing) + b_c v = b (v_ref + v_closing) - b_c (e' + v_closing)
    cancelled = minimum(drives.damping, _CANCELLED_SHARE * damping_rate * inertia)
    correction = drives.coupling.T @ (cancelled * (e_dot + v_closing))
    return lambda load: directed_friction(drives, v_ref + v_closing, direction, load) - correction


def drive_inertias(robot: Robot) -> Array:
    """J for each drive, such that diag(J) <= the drives' mass matrix in every sampled pose."""
    drives = robot.model.drives
    if not drives.has("damping", "friction", "stiction", "root_friction", "load_friction"):
        return np.ones(robot.dof)  # any value serves, so M need not be regular
    return modal_inertias(drives.coupling @ np.linalg.inv(sampled_masses(robot)) @ drives.coupling.T)


def settling_rate(kp: Array, kd: Array) -> Array:
    """The decay rate of e'' + kd e' + kp e = 0: kd / 2, or if overdamped 2 kp / kd, its upper bound."""
    return minimum(0.5 * kd, 2.0 * kp / (kd + _EPSILON))
