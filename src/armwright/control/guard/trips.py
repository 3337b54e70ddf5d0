"""What the guard watches: each step's inputs, and over short windows the fit of the motion to the model."""

from dataclasses import replace

import numpy as np

from armwright.control.guard.envelope import FILTER_TIME, WINDOW, Envelope
from armwright.control.guard.memory import CANCELS, RESUME, UNLATCHED, GuardMemory, Inputs, Status, beyond
from armwright.mechanics.dynamics import external_torque, frictionless_torque, gravity_torque
from armwright.mechanics.friction import friction_compensation
from armwright.model.model import Model
from armwright.trace import (
    Scalar,
    all_of,
    any_of,
    clip,
    equal,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    maximum,
    minimum,
    when,
    where,
)

_READING_SPEED = 4.0  # times the speed bound: a position that moves faster is a bad reading
_DIFFERENCE_TIME = 0.004  # s, of the low-pass on a velocity that is taken from positions
_USUAL_TIME = 0.5  # s, of the residual's slow mean
_MISMATCH_TIME = 0.3  # s, over which a mismatch is forgotten, so that a velocity's bias does not add up
_DEAD_STOP_TIME = 0.04  # s: a joint that covers max_mismatch in this time cannot stop within a window
_SETTLING = 0.15, 0.5, 1.0  # s after a cancel's reference stops: no more swing, no more creep, no more watch
_OUTRUN_SHARE = 0.25  # of `swing`: before that, how much faster than the reference a joint may be
_STALLED_SHARE = 0.1  # of its reference's speed
_WEIGHT_MATCH = 0.4  # a residual within this share of the arm's weight is taken for it
_VELOCITY_LAG = 0.01  # s, that a drive's filter may delay its velocity by


def screen(e: Envelope, m: GuardMemory, x: Inputs) -> GuardMemory:
    """Raises `alert` unless all is well. A sound step needs no more of `read` than `accept`."""
    sound = [
        equal(abs(x.request) + m.mode + m.misses, 0.0),
        less(0.0, m.started),
        _timely(e, x.dt),
        less(abs(np.sum(x.qd_ref + x.qdd_ref) + np.sum(x.wrench)), np.inf),
        *less(abs(x.q - m.q), _reach(e, x.dt)),
        *less_equal(m.lower, x.q),
        *less_equal(x.q, m.upper),
        *less_equal(abs(x.qd), e.fault_speed),
        *less(abs(x.q_ref - x.q), np.inf if e.shapes_reference else e.max_error),
        *less(abs(x.q_ref - m.q_ref), _stride(e, x.dt)),
    ]
    return replace(m, alert=where(all_of(sound), 0.0, 1.0))


def accept(m: GuardMemory, x: Inputs) -> GuardMemory:
    m = replace(m, q_change=x.q - m.q, qd_change=x.qd - m.qd)
    m = replace(m, q=x.q, qd=x.qd, wrench=x.wrench, q_read=x.q, qd_read=x.qd, dt=x.dt)
    return _integrated(replace(m, q_ref=x.q_ref, qd_ref=x.qd_ref, qdd_ref=x.qdd_ref))


def start(e: Envelope, m: GuardMemory, x: Inputs) -> GuardMemory:
    """The first step has no past. The reference stands in for a bad position; lacking both, it waits."""
    unread = beyond(x.q, e.max_position)
    q, rest = where(unread, x.q_ref, x.q), np.zeros(len(x.q))
    known = logical_not(any_of(beyond(q, e.max_position)))
    q, qd = where(known, q, m.q), where(beyond(x.qd, _READING_SPEED * e.fault_speed), 0.0, x.qd)
    in_force = logical_and(m.sent, all_of(less(abs(q - m.q), _reach(e, e.period))))  # as after a reset
    return GuardMemory.blank(
        len(q),
        **{name: getattr(m, name) for name in ("mode", "joint", "was_reset", "holds_gravity", "load", "law")},
        **dict.fromkeys(("q", "q_read", "q_start", "q_reckoned", "q_ref"), q),
        **dict.fromkeys(("qd", "qd_read", "qd_start", "qd_reckoned", "qd_ref"), qd),
        wrench=np.zeros(len(x.wrench)),
        tau=where(in_force, m.tau, rest),
        sent=where(in_force, 1.0, 0.0),
        started=where(known, 1.0, 0.0),
        alert=1.0,
        held_for=_SETTLING[-1],
        misses=float(e.max_missed),  # there is no good reading to ride on
        elapsed=-where(_timely(e, x.dt), x.dt, e.period),
        lower=where(m.was_reset, minimum(e.fault_below, q - e.margin), e.fault_below),
        upper=where(m.was_reset, maximum(e.fault_above, q + e.margin), e.fault_above),
    )


def read(e: Envelope, m: GuardMemory, x: Inputs) -> GuardMemory:
    """All that one step's inputs can show: the status, the readings to use, and the reference."""
    before, timely = m, _timely(e, x.dt)
    resumed = logical_and(equal(x.request, float(RESUME)), m.among(UNLATCHED))
    m = replace(
        m,
        mode=where(resumed, 0.0, m.mode),
        holding=where(resumed, 0.0, m.holding),
        dt=where(timely, x.dt, e.period),
    )
    cancel, following = equal(x.request, float(Status.CANCELLED)), equal(m.mode, 0.0)
    m = m.tripped(x.request, logical_and(less(0.0, x.request), logical_or(following, logical_not(cancel))))
    m = _with_estimates(e, m, x, timely)
    m = m.tripped(Status.POSITION_LIMIT, logical_or(less(m.q, m.lower), less(m.upper, m.q)))
    m = m.tripped(Status.VELOCITY_LIMIT, less(e.fault_speed, abs(m.qd)))
    m = m.tripped(Status.BAD_DT, logical_and(equal(m.mode, 0.0), logical_not(timely)))

    following = equal(m.mode, 0.0)
    invalid = beyond(abs(x.q_ref) + abs(x.qd_ref) + abs(x.qdd_ref), np.inf)
    m = m.tripped(Status.BAD_REFERENCE, logical_and(following, invalid))
    if not e.shapes_reference:
        error = where(following, x.q_ref, where(m.among(CANCELS), m.q_ref, m.q)) - m.q
        m = m.tripped(Status.TRACKING_LIMIT, logical_and(timely, beyond(error, e.max_error)))
    # A planner may start its move where the arm is, and not where it should be.
    off_the_arm = any_of(beyond(x.q_ref - m.q, _stride(e, m.dt)))
    jumped = logical_and(logical_and(following, off_the_arm), beyond(x.q_ref - m.q_ref, _stride(e, m.dt)))
    m = m.tripped(Status.REFERENCE_JUMP, jumped)

    # The arm has coasted through a late cycle. A moving reference goes with it, so that it does not pull.
    following, coasted = equal(m.mode, 0.0), logical_not(logical_or(timely, m.at_rest))
    m = replace(
        m,
        q_ref=where(following, x.q_ref, m.q_ref + where(coasted, m.q - before.q, 0.0)),
        qd_ref=where(following, x.qd_ref, m.qd_ref + where(coasted, m.qd - before.qd, 0.0)),
        qdd_ref=where(following, x.qdd_ref, m.qdd_ref),
    )
    m = _integrated(_with_settling(e, m))
    whole = all_of([timely, less(0.0, m.elapsed), equal(m.misses + m.holding, 0.0)])
    opened = _new_window(m)
    names = "elapsed", "q_start", "qd_start", "impulse", "travel"
    return replace(m, **{name: where(whole, getattr(m, name), getattr(opened, name)) for name in names})


def _with_settling(e: Envelope, m: GuardMemory) -> GuardMemory:
    """A soft law can swing for seconds after a cancel in mid-motion. Other motion may be a push."""
    first, second, last = _SETTLING
    waited = minimum(m.held_for + where(m.at_rest, m.dt, 0.0), last)
    waited = where(m.among(CANCELS), where(any_of(less(e.settled_speed, abs(m.qd_ref))), 0.0, waited), last)
    touched = e.contact is not None and any_of(less(m.residual_bound - e.contact, abs(m.residual)))
    allowed = e.settled_speed + where(less(first, waited), 0.0, abs(m.qd_ref) + _OUTRUN_SHARE * e.swing)
    allowed = where(less(second, waited), e.creep_speed, allowed)
    unsettled = all_of([less(waited, last), any_of(less(allowed, abs(m.qd))), logical_not(touched)])
    return replace(m, held_for=where(m.holding, m.held_for, waited), unsettled=where(unsettled, 1.0, 0.0))


def _with_estimates(e: Envelope, m: GuardMemory, x: Inputs, timely: Scalar) -> GuardMemory:
    """Each of a joint's readings stands in for the other. With neither, it is taken to move as it should."""
    reach = where(timely, _reach(e, m.dt), e.max_position)
    q_moved, qd_moved = (logical_not(equal(a, b)) for a, b in ((x.q, m.q_read), (x.qd, m.qd_read)))
    # A position far from the estimate counts once it moves smoothly, which a stuck or wild one does not.
    smooth = logical_and(q_moved, less(abs(x.q - m.q_read), reach))
    still_good = logical_and(logical_not(q_moved), equal(m.misses, 0.0))
    q_good = logical_or(less(abs(x.q - m.q), reach), logical_or(smooth, still_good))
    qd_good = less(abs(x.qd), _READING_SPEED * e.fault_speed)
    wrench_good = less(np.sum(abs(x.wrench)), np.inf)
    bad = logical_not(logical_and(q_good, qd_good))
    misses = where(logical_or(any_of(bad), logical_not(wrench_good)), m.misses + 1.0, 0.0)
    too_many = less(float(e.max_missed), misses)
    m = m.tripped(Status.BAD_STATE, logical_and(too_many, bad)).tripped(Status.BAD_STATE, too_many)

    # The safe state learns nothing from a reading that repeats to the last bit: it may be frozen.
    trusting = equal(m.holding, 0.0)
    q_good = logical_and(q_good, logical_or(trusting, q_moved))
    qd_good = logical_and(qd_good, logical_or(trusting, qd_moved))
    near = logical_and(q_good, less(abs(x.q - m.q_read), reach))
    difference = m.qd + ((x.q - m.q_read) - m.qd * m.dt) / (m.dt + _DIFFERENCE_TIME)
    reckoned = where(m.holding, where(logical_or(m.lost, bad), m.qd, m.qd_ref), m.qd + m.dt * m.qdd_ref)
    qd = where(qd_good, x.qd, where(near, difference, reckoned))
    q = where(q_good, x.q, m.q + 0.5 * m.dt * (m.qd + qd))
    # A joint whose reading comes back is held where it is found.
    found = logical_and(logical_and(q_good, m.holding), logical_or(m.blind, beyond(q - m.q, reach)))
    return replace(
        m,
        q=q,
        qd=qd,
        wrench=where(wrench_good, x.wrench, m.wrench),
        q_change=q - m.q,
        qd_change=qd - m.qd,
        q_ref=m.q_ref + where(found, q - m.q, 0.0),
        q_read=where(beyond(x.q, e.max_position), m.q_read, x.q),
        qd_read=where(beyond(x.qd, np.inf), m.qd_read, x.qd),
        blind=where(logical_or(q_good, qd_good), 0.0, 1.0),
        lost=where(logical_or(q_good, qd_good), 0.0, where(bad, 1.0, m.lost)),
        misses=minimum(misses, e.max_missed + 1.0),
    )


def window_is_full(e: Envelope, m: GuardMemory) -> Scalar:
    return logical_and(less(maximum(WINDOW - 0.45 * e.period, 0.0), m.elapsed), equal(m.holding, 0.0))


def check_model(e: Envelope, model: Model, m: GuardMemory) -> GuardMemory:
    """Over a window of length T, with q and qd at its middle, the external torque is

        r = M(q) Δqd / T + C(q, qd) qd + g(q) + friction(qd) - ∫ tau dt / T

    It is low-passed, and trips beyond what friction, noise and the model's error can explain.
    """
    T, rate = m.elapsed, 1.0 / m.elapsed
    q, qd, tau = 0.5 * (m.q + m.q_start), 0.5 * (m.qd + m.qd_start), m.impulse * rate
    load = frictionless_torque(model, q, qd, (m.qd - m.qd_start) * rate)
    external = load + friction_compensation(model.drives, qd, load) - tau
    residual = m.residual + T / (T + FILTER_TIME) * (external - m.residual)
    usual = m.usual_residual + T / (T + minimum(m.age, _USUAL_TIME)) * (external - m.usual_residual)
    # A soft law presses ever harder on a blocked joint, slowly enough for the mean to follow.
    short = where(less(e.retreat, abs(m.q_ref - m.q)), e.creep_speed, 0.0)
    stalled = less(abs(qd), maximum(short, _STALLED_SHARE * (abs(m.qd_ref) - e.settled_speed)))
    usual = where(stalled, m.usual_residual, usual)

    moving = e.residual_by_inertia @ (abs(m.qdd_ref) + qd * qd) + e.residual_by_speed * abs(qd)
    bound = e.max_residual + moving + e.model_error * abs(tau)
    bound = maximum(bound, m.residual_bound + T / (T + FILTER_TIME) * (bound - m.residual_bound))

    # A rotor that the model lacks resists the acceleration, whereas a collision causes it. Friction that it
    # lacks resists the motion, which an obstacle ends.
    qdd = m.qdd + T / (T + FILTER_TIME) * ((m.qd - m.qd_start) * rate - m.qdd)
    against = where(less(0.0, residual), -1.0, 1.0)
    sliding = clip(against * qd / e.settled_speed - 1.0, 0.0, 1.0)
    gears = e.unknown_rotors * maximum(against * qdd, 0.0) + e.unknown_drag * sliding
    # The residual's low-pass remembers them, as when a joint turns round.
    gears = maximum(gears, FILTER_TIME / (T + FILTER_TIME) * m.gear_allowance)

    kept = _MISMATCH_TIME / (T + _MISMATCH_TIME)
    mismatch = kept * m.mismatch + (m.q - m.q_start) - m.travel
    speed = maximum(abs(m.qd), kept * m.recent_speed)

    m = m.tripped(Status.SENSOR_MISMATCH, less(e.max_mismatch + _VELOCITY_LAG * speed, abs(mismatch)))
    m = m.tripped(Status.RESIDUAL_LIMIT, less(bound + gears, abs(residual)))
    # A light joint's residual is too small to show that its readings have stopped dead in mid-motion.
    fast = less(e.max_mismatch / _DEAD_STOP_TIME + e.settled_speed, minimum(abs(m.qd_start), abs(m.qd_ref)))
    m = m.tripped(Status.SENSOR_MISMATCH, logical_and(fast, logical_and(m.stuck, equal(m.qd, 0.0))))
    return replace(
        _new_window(m),
        age=minimum(m.age + T, _USUAL_TIME),
        residual=residual,
        usual_residual=usual,
        residual_bound=minimum(bound, e.max_position),
        qdd=qdd,
        gear_allowance=gears,
        seen_residual=where(m.stuck, m.seen_residual, residual),
        mismatch=mismatch,
        recent_speed=speed,
        # The bounds of a joint that started past a limit follow it back.
        lower=maximum(m.lower, minimum(e.fault_below, m.q - e.margin)),
        upper=minimum(m.upper, maximum(e.fault_above, m.q + e.margin)),
    )


def check_weight(e: Envelope, model: Model, m: GuardMemory, sensed_frame: str | None) -> GuardMemory:
    """A compliant law's room for contact would hide a wrong `holds_gravity`.

    That is looked for until the arm has been in a pose whose weight would have shown it.
    """
    if (contact := e.contact) is None:
        return m

    def checked(m: GuardMemory) -> GuardMemory:
        weight = gravity_torque(model, m.q) * (1.0 - 2.0 * m.holds_gravity)
        sensed = external_torque(model, m.q, {sensed_frame: m.wrench}) if sensed_frame else 0.0
        rest = m.residual - sensed - weight
        alike = less(rest @ rest, _WEIGHT_MATCH**2 * (weight @ weight))
        explained = m.residual_bound - contact
        heavy = any_of(less(explained, (1.0 - _WEIGHT_MATCH) * abs(weight)))
        m = m.tripped(Status.RESIDUAL_LIMIT, logical_and(alike, less(explained, abs(m.residual))))
        return replace(m, weighed=where(logical_and(heavy, less_equal(_USUAL_TIME, m.age)), 1.0, 0.0))

    return when(equal(m.weighed, 0.0), checked, m)


def _integrated(m: GuardMemory) -> GuardMemory:
    return replace(
        m, elapsed=m.elapsed + m.dt, impulse=m.impulse + m.tau * m.dt, travel=m.travel + m.qd * m.dt
    )


def _new_window(m: GuardMemory) -> GuardMemory:
    zeros = np.zeros(len(m.q))
    return replace(m, elapsed=0.0, q_start=m.q, qd_start=m.qd, impulse=zeros, travel=zeros)


def _timely(e: Envelope, dt: Scalar) -> Scalar:
    return logical_and(less(0.0, dt), less_equal(dt, e.max_dt))


def _reach(e: Envelope, dt: Scalar) -> Scalar:
    """How far a sound position reading can move in a step."""
    return e.max_reading_jump + _READING_SPEED * e.fault_speed * dt


def _stride(e: Envelope, dt: Scalar) -> Scalar:
    """How far the reference may."""
    return e.max_jump + e.fault_speed * dt
