"""Dead reckoning: where the model has a joint whose readings have stopped."""

from dataclasses import replace

from armwright.control.guard.envelope import Envelope
from armwright.control.guard.memory import GuardMemory
from armwright.mechanics.dynamics import bias_torque
from armwright.mechanics.friction import drive_efforts, dry_friction_level, viscous_slope
from armwright.mechanics.mass import mass_matrix
from armwright.model.model import Model
from armwright.trace import Scalar, any_of, clip, less, logical_and, maximum, when, where
from armwright.values import Array

_FASTEST = 4.0  # times the speed bound
_EPSILON = 1e-12  # keeps a divisor above 0


def over_window(e: Envelope, model: Model, m: GuardMemory) -> GuardMemory:
    """Brings `q_reckoned` and `qd_reckoned` to the window's end, for the joints that are stuck.

    The others have their readings. So has one that stands as it should, whatever contact it bears.
    """
    stuck = logical_and(m.stuck, less(e.settled_speed, abs(m.qd) + abs(m.qd_ref)))
    T = maximum(m.elapsed, 0.0)

    def moved(seen: tuple[Array, Array]) -> tuple[Array, Array]:
        q, qd = where(stuck, m.q_reckoned, m.q), where(stuck, m.qd_reckoned, m.qd)
        change = where(stuck, 0.0, m.qd - m.qd_start)
        after = _speed_after(model, q, qd, change, m.impulse + T * m.seen_residual, T, e.fault_speed)
        q = clip(q + 0.5 * T * (qd + after), m.q - e.max_error, m.q + e.max_error)
        return where(stuck, q, m.q), where(stuck, after, m.qd)

    q, qd = when(any_of(stuck), moved, (m.q, m.qd))
    return replace(m, q_reckoned=q, qd_reckoned=qd)


def over_step(e: Envelope, model: Model, m: GuardMemory) -> GuardMemory:
    """In the safe state, the speeds of the joints that are lost."""
    change, impulse = where(m.lost, 0.0, m.qd_change), m.dt * (m.tau + m.bias)
    after = _speed_after(model, m.q, m.qd, change, impulse, m.dt, e.fault_speed)
    return replace(m, qd=where(m.lost, after, m.qd))


def _speed_after(
    model: Model, q: Array, qd: Array, change: Array, impulse: Array, T: Scalar, fault_speed: Array
) -> Array:
    """Of each joint, from its row of M Δqd = impulse - T (C qd + g + friction), given the others' `change`.

    Friction is taken at the end, so that it stops a joint and does not reverse it.
    """
    drives, M, load = model.drives, mass_matrix(model, q), bias_torque(model, q, qd)
    v, inertia = drives.coupling @ qd, M.diagonal() + _EPSILON
    dry = T * (abs(drives.coupling.T) @ dry_friction_level(drives, v, drive_efforts(drives, load)))
    viscous = T * (drives.coupling.T**2 @ viscous_slope(drives, v))
    momentum = inertia * qd + impulse - T * (load + drives.coupling.T @ drives.offset) - M @ change
    speed = (momentum - clip(momentum, -dry, dry)) / (inertia + viscous)
    return clip(speed, -_FASTEST * fault_speed, _FASTEST * fault_speed)
