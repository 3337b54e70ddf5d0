"""How the guard stops the arm: a reference that brakes, the safe state's own law, and the torque's limits."""

import functools
from dataclasses import replace

import numpy as np

from armwright.control.controller import State
from armwright.control.friction import friction_compensator
from armwright.control.guard.envelope import Envelope
from armwright.control.guard.memory import CANCELS, GuardMemory, Status
from armwright.control.guard.reckoning import over_window
from armwright.mechanics.dynamics import frictionless_torque, gravity_torque
from armwright.mechanics.mass import mass_matrix
from armwright.model.model import Model
from armwright.trace import (
    Scalar,
    all_of,
    any_of,
    clip,
    equal,
    less,
    logical_and,
    logical_not,
    logical_or,
    maximum,
    minimum,
    sqrt,
    where,
)
from armwright.trajectory import Reference
from armwright.values import Array

# After these, the arm may be pressing on something, and the latest residual says little about its load.
_CONTACTS = (
    *(Status.POSITION_LIMIT, Status.VELOCITY_LIMIT, Status.TRACKING_LIMIT),
    *(Status.RESIDUAL_LIMIT, Status.SENSOR_MISMATCH, Status.ABORTED),
)
_FELT_SHARE = 0.02  # of the effort limit: a lighter push gets less than the whole retreat
_RETREAT_TIME = 0.05  # s
_RELEASE_TIME = 1.0  # s: no shorter than the watch on a law's settling, which would take the arm back
_FINAL_RATE = 60.0  # 1/s, at which the last of the speed decays
_STILL = 1e-4  # rad/s or m/s
_RATE_SHARE = 0.6  # of the torque-rate limit for braking; feedback and gravity need the rest
_EASING_SHARE = 0.7  # of the jerk that is planned for easing off, so that the rest can catch up
_FEEDBACK_SHARE = 0.6  # of the effort limit
_MAX_KD_DT = 0.5
_FADE_TIME = 0.75  # s: the integral gain is whole for about this long, and fades in as long again
_INTEGRAL_SHARES = 0.1, 1.15  # of that gain: at last, and at first
_EPSILON = 1e-12  # keeps a divisor above 0


def take_over(e: Envelope, model: Model, m: GuardMemory) -> GuardMemory:
    """The safe state starts from the arm's own position and speed, and the load that it has felt."""
    yielding, rest = m.among(_CONTACTS), np.zeros(len(m.q))
    # Any step along the external torque does negative work on the obstacle, so it eases the contact.
    push = m.residual - m.usual_residual
    felt = minimum(_largest(abs(push) / (_FELT_SHARE * e.limits.effort)), 1.0)
    retreat = push * e.retreat * (felt / (_largest(abs(push)) + _EPSILON))
    # An arm that was stopped short still gets the braking torque of its reference, which backs it off.
    # Any speed beyond the limit, as of a wrist that an impact has flung, is left to the quicker feedback.
    faster = clip(
        where(less(abs(m.qd), abs(m.qd_ref)), m.qd_ref, m.qd), -e.limits.velocity, e.limits.velocity
    )
    # A joint whose position repeats is braked from where the model has it. If it is in truth blocked, that
    # backs it off, and the first new reading puts the estimate right.
    stuck, reckoned = logical_and(yielding, m.stuck), over_window(e, model, m)
    q, qd = where(stuck, reckoned.q_reckoned, m.q), where(stuck, reckoned.qd_reckoned, m.qd)
    # A law may also race ahead of the rate limit because a reading is frozen, which spoils the residual.
    load = where(m.among((*_CONTACTS, Status.EFFORT_RATE_LIMIT)), m.usual_residual, m.residual)
    # Nothing corrects a lost joint's bias, so it may be no more than an error in its weight.
    lost, most = logical_or(stuck, m.lost), e.model_error * abs(gravity_torque(model, q))
    return replace(
        m,
        holding=1.0,
        held_for=0.0,
        passive=0.0,
        law_started=0.0,
        yielding=where(yielding, 1.0, 0.0),
        q=q,
        qd=qd,
        blind=where(stuck, 1.0, m.blind),
        q_ref=q,
        qd_ref=where(stuck, clip(qd, -e.limits.velocity, e.limits.velocity), where(yielding, faster, m.qd)),
        qdd_ref=where(yielding, rest, clip(m.qdd_ref, -e.deceleration, e.deceleration)),
        retreat=where(yielding, retreat, rest),
        bias=where(lost, clip(m.seen_residual, -most, most), load),
        lost=where(lost, 1.0, 0.0),
    )


def brake(e: Envelope, model: Model, m: GuardMemory) -> GuardMemory:
    """One step of the reference towards qdd = -k qd, so that all joints stop together, on a straight line.

    k is the most that each joint's deceleration and torque allow, and from which the jerk and the torque
    rate can still ease off to rest. Near a position limit it may pass a deceleration that was only assumed.
    """
    v, a, dt, M = m.qd_ref, m.qdd_ref, m.dt, mass_matrix(model, m.q)
    speed, momentum = abs(v) + _EPSILON, abs(M @ v) + _EPSILON
    final = minimum(_FINAL_RATE, 0.5 / dt)
    easing = _smallest(_easing_rate(speed, e.jerk, final))
    if e.effort_rate is not None:
        easing = minimum(easing, _smallest(_easing_rate(momentum, _RATE_SHARE * e.effort_rate, final)))
    usual = minimum(_smallest(e.deceleration / speed), _smallest(e.braking_effort / momentum))
    room = maximum(where(less(0.0, v), e.limits.upper - m.q_ref, m.q_ref - e.limits.lower), 0.2 * e.margin)
    urgent = minimum(_largest(speed / (1.5 * room + _EPSILON)), _smallest(e.limits.acceleration / speed))
    change = -minimum(maximum(usual, urgent), easing) * v - a

    excess = _largest(abs(change) / e.jerk)
    if e.effort_rate is not None:
        excess = maximum(excess, _largest(abs(M @ change) / (_RATE_SHARE * e.effort_rate)))
    step = minimum(dt, e.period)
    qdd = a + change * (step / maximum(excess, step))
    qd = v + 0.5 * dt * (a + qdd)
    still = all_of([*less(abs(qd), _STILL), *less(abs(qdd), 2 * _FINAL_RATE * _STILL)])
    ahead = m.q_ref + 0.5 * dt * (v + qd)
    q = clip(ahead, minimum(m.q_ref, e.limits.lower), maximum(m.q_ref, e.limits.upper))
    arrived = logical_and(still, logical_not(m.yielding))  # one that yields has followed the arm already
    q = where(m.holding, where(arrived, m.q, ahead), q)  # the safe state holds wherever the arm has got to
    return replace(m, q_ref=q, qd_ref=where(still, 0.0, qd), qdd_ref=where(still, 0.0, qdd))


def _easing_rate(speed: Array, jerk: Array, final: Scalar) -> Array:
    """Deceleration over speed: √(2 jerk speed) / speed while fast, and `final` near rest."""
    planned = _EASING_SHARE * jerk
    knee = planned / final
    return 2.0 * planned / (sqrt(2.0 * planned * speed + knee * knee) + knee)


def hold(e: Envelope, model: Model, m: GuardMemory) -> GuardMemory:
    """Computed torque with an integral, which nothing that the law does at run time can spoil:

        tau = M qdd_ref + C qd + g + friction + K (e' + kd e / 3) - bias,    K = kd M + joint_damping
        bias' = -rate K kd e / 3

    With no joint damping, rate = kd / 9 puts three poles at -kd / 3. An integral is unstable on a joint with
    over kd / rate times the model's inertia, as from unknown rotors. So it slows while a joint swings, and
    fades over a second or two.
    """
    dt, kd = m.dt, minimum(e.hold_rate, _MAX_KD_DT / m.dt)
    rate = kd / 9 * clip(2.0 - m.held_for / _FADE_TIME, *_INTEGRAL_SHARES)

    # While it brakes after a contact, it has no spring, and asks no joint for more speed than it has.
    sliding = logical_and(m.yielding, any_of(less(e.settled_speed, abs(m.qd_ref))))
    backed = where(logical_or(sliding, m.blind), 0.0, m.retreat * (dt / (dt + _RETREAT_TIME)))
    # No error may build up against a joint that is not seen.
    unseen = logical_or(m.lost, logical_and(m.blind, logical_not(m.at_rest)))
    q_ref = where(logical_or(sliding, unseen), m.q, m.q_ref + backed)
    qd_ref = where(sliding, clip(m.qd_ref, minimum(m.qd, 0.0), maximum(m.qd, 0.0)), m.qd_ref)
    error, slip = q_ref - m.q, qd_ref - m.qd

    # M is wrong once a joint has moved unseen, and gains that are shaped by it can then be unstable. If the
    # arm runs away, a spring and a damper on each joint take over, which are stable in any pose.
    runaway = logical_and(m.at_rest, any_of(less(e.fault_speed, abs(m.qd))))
    passive = any_of([m.passive, logical_and(runaway, any_of(m.lost)), e.drive_inertia is None])
    M, weight = mass_matrix(model, m.q), gravity_torque(model, m.q)
    closing = slip + kd / 3 * error
    feedback = M @ (kd * closing) + e.joint_damping * closing
    share = _feasible_share(e, feedback, kd)
    load = frictionless_torque(model, m.q, m.qd, m.qdd_ref) + share * feedback
    ref, state = Reference(q_ref, qd_ref, m.qdd_ref), State(m.q, m.qd)
    load = load + friction_compensator(model, e.drive_inertia, state, ref, dt, error, kd / 3, kd)(load)

    demand = where(passive, weight + maximum(e.damping, e.joint_damping) * closing, load) - m.bias

    resisted = any_of(less(e.max_residual + e.model_error * abs(load), abs(feedback)))  # it has hit something
    paused = any_of([passive, *less(e.limits.effort, abs(demand))])
    gained = where(m.blind, 0.0, share * rate * dt * kd / 3 * error / (1.0 + (slip / e.swing) ** 2))
    learnt = _leaving_free(M, m.lost, kd * gained) + e.joint_damping * gained
    # A compliant law gets the arm back when it is pushed, once the safe state has ended a cancel for it.
    pushed = any_of(less(_FELT_SHARE * e.limits.effort, abs(feedback)))
    released = all_of([e.contact is not None, m.among(CANCELS), less(_RELEASE_TIME, m.held_for), pushed])
    return replace(
        m,
        holding=where(released, 0.0, 1.0),
        q_ref=q_ref,
        yielding=where(logical_and(resisted, logical_not(m.at_rest)), 1.0, m.yielding),
        passive=where(passive, 1.0, 0.0),
        retreat=m.retreat - backed,
        bias=m.bias - where(logical_or(m.blind, paused), 0.0, learnt),
        held_for=where(m.at_rest, minimum(m.held_for + dt, 2 * _FADE_TIME), 0.0),
        demand=where(logical_and(m.started, less(np.sum(abs(demand)), np.inf)), demand, m.tau),
    )


def _leaving_free(M: Array, free: Array, qdd: Array) -> Array:
    """The torque for these accelerations with none on the `free` joints, which it would drive unseen.

    That is M's Schur complement: exactly for one free joint, and to first order for more.
    """
    tau = M @ qdd
    return where(free, 0.0, tau - M @ where(free, tau / (M.diagonal() + _EPSILON), 0.0))


def _feasible_share(e: Envelope, torque: Array, kd: Scalar) -> Scalar:
    """Of a feedback torque u, as a whole: what the motors have, and can take back again in time.

    u is to remove a momentum of u / kd. A torque that falls at half the rate R does so if it is √(R u / kd).
    More would overshoot, and the rate limit's lag would keep the arm swinging.
    """
    size = abs(torque) + _EPSILON
    share = minimum(_smallest(e.limits.effort * _FEEDBACK_SHARE / size), 1.0)
    if e.effort_rate is None:
        return share
    return minimum(share, sqrt(_smallest(_RATE_SHARE * e.effort_rate / (kd * size))))


def limit(e: Envelope, m: GuardMemory) -> GuardMemory:
    """Clamps the torque. `lag` is the time that the rate limit would need to get there."""
    demand = clip(m.demand, -e.limits.effort, e.limits.effort)
    if e.effort_rate is None:
        return replace(m, tau=demand)
    lag = _largest(abs(demand - m.tau) * (1.0 / e.effort_rate)) * m.sent
    return replace(m, tau=where(is_too_steep(e, replace(m, lag=lag)), m.tau, demand), lag=lag, sent=m.started)


def is_too_steep(e: Envelope, m: GuardMemory) -> Scalar:
    return less(minimum(m.dt, e.period), m.lag)  # a driver limits each of its own periods


def limit_rate(e: Envelope, m: GuardMemory) -> GuardMemory:
    """Scales the whole change of torque, which keeps its direction, as clipping each joint's would not."""
    if e.effort_rate is None:
        return m
    change = clip(m.demand, -e.limits.effort, e.limits.effort) - m.tau
    tau = clip(m.tau + change * (minimum(m.dt, e.period) / m.lag), -e.limits.effort, e.limits.effort)
    # A law that is far ahead of its torque overshoots, and can swing the arm ever wider.
    ahead = logical_and(equal(m.holding, 0.0), less(e.max_lag * e.effort_rate, abs(change)))
    return replace(m.tripped(Status.EFFORT_RATE_LIMIT, ahead), tau=tau)


def _largest(values: Array) -> Scalar:
    return functools.reduce(maximum, values)


def _smallest(values: Array) -> Scalar:
    return functools.reduce(minimum, values)
