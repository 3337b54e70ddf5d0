"""Laws that close a PID or PD loop on each joint, and their default gains."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from armwright.control.controller import Gains, Memory, Resolved, State, gain
from armwright.control.default_gains import Tuned, least_inertias, sampled_masses
from armwright.control.gains import times
from armwright.mechanics.dynamics import frictionless_torque, gravity_torque, passive_torque
from armwright.mechanics.friction import friction_compensation
from armwright.robot.robot import Robot
from armwright.trace import Scalar, exp, less, logical_and, where
from armwright.trajectory import Reference
from armwright.values import Array

_GAIN_MARGIN = 2.5  # how many times longer the control period can be before the loop is unstable
_DEAD_BAND = 5e-3, 1e-3  # rad, m: the error at which kp alone overcomes dry friction
_LOWERED_BELOW = 0.9  # a gain counts as lowered below this share of what the bandwidth asks for


@dataclass(frozen=True, eq=False)
class PID(Tuned):
    """tau = kp e + ki ∫e + kd e' + g(q). A `derivative_filter` puts e' through a first-order low-pass.

    Gains that are left out follow from `bandwidth`, the others, and the arm's inertia, damping and friction.
    They are lowered where a control period of `period` could not hold them.
    """

    _: KW_ONLY
    kp: Gains = gain(matrix=True)  # N m/rad, or N/m
    ki: Gains = gain(matrix=True)  # N m/(rad s)
    kd: Gains = gain(matrix=True)  # N m s/rad
    derivative_filter: Gains = gain(optional=True, positive=True)  # its cut-off, in rad/s
    friction: bool = False  # at the reference's velocity

    def initial_memory(self, state: State) -> Memory:
        names = ("integral", "rate") if "derivative_filter" in self.gains else ("integral",)
        return {name: np.zeros(self.robot.dof) for name in names}

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        model, gains, error, rate = self.robot.model, self.gains, ref.q - state.q, ref.qd - state.qd
        filtered = {}
        if "rate" in memory:
            rate = filtered["rate"] = rate + exp(-dt * gains["derivative_filter"]) * (memory["rate"] - rate)
        before, integral = memory["integral"], memory["integral"] + dt * error
        tau = times(gains["kp"], error) + times(gains["ki"], integral) + times(gains["kd"], rate)
        if self.gravity:
            tau = tau + gravity_torque(model, state.q)
        if self.friction:
            tau = tau + friction_compensation(model.drives, ref.qd, gravity_torque(model, state.q))
        # Anti-windup: the integral holds while it would only push further past the effort limit.
        winding_up = logical_and(less(model.limits.effort, abs(tau)), less(0.0, tau * (integral - before)))
        return tau, {"integral": where(winding_up, before, integral), **filtered}

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        kp, ki, kd = map(given.get, ("kp", "ki", "kd"))
        lag = 1 / np.maximum(given.get("derivative_filter", np.inf), 1e-9)
        gains, lowered = pid_gains(self.robot, self.bandwidth, self.period, kp, ki, kd, lag)
        return Resolved(gains, lowered=lowered)


@dataclass(frozen=True, eq=False)
class Feedforward(Tuned):
    """tau = kp e + kd e' + the torque that the reference needs. The default gains are those of `PID`.

    Gravity alone is taken at the measured position: at the reference's, soft gains would let the arm topple.
    """

    _: KW_ONLY
    kp: Gains = gain(matrix=True)  # N m/rad, or N/m
    kd: Gains = gain(matrix=True)  # N m s/rad

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        model, gains = self.robot.model, self.gains
        inertial = frictionless_torque(model.with_potential(0.0), ref.q, ref.qd, ref.qdd)
        load = inertial + gravity_torque(model, state.q)
        if self.friction:
            load = load + friction_compensation(model.drives, ref.qd, load)
        feedback = times(gains["kp"], ref.q - state.q) + times(gains["kd"], ref.qd - state.qd)
        return feedback + self._to_send(load, state.q), memory

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        return _pd_gains(self, given, "kp", "kd")


@dataclass(frozen=True, eq=False)
class JointImpedance(Tuned):
    """A spring and a damper from each joint to its reference: M e'' + (C + damping) e' + stiffness e = -τ.

    τ is the external torque. Friction is compensated at the reference's velocity, which keeps the arm
    passive; so the drives' own damping adds to `damping`.
    """

    _: KW_ONLY
    stiffness: Gains = gain(matrix=True)  # N m/rad, or N/m
    damping: Gains = gain(matrix=True)  # N m s/rad

    @property
    def compliant(self) -> bool:
        return True

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        model, gains = self.robot.model, self.gains
        load = passive_torque(model, state.q, state.qd, ref.qd, ref.qdd)
        if self.friction:
            load = load + friction_compensation(model.drives, ref.qd, load)
        spring = times(gains["stiffness"], ref.q - state.q) + times(gains["damping"], ref.qd - state.qd)
        return spring + self._to_send(load, state.q), memory

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        return _pd_gains(self, given, "stiffness", "damping")


def _pd_gains(law: Tuned, given: dict[str, Array], spring: str, damper: str) -> Resolved:
    """`pid_gains` with no integral, under the law's own names for kp and kd."""
    kp, kd = given.get(spring), given.get(damper)
    gains, lowered = pid_gains(law.robot, law.bandwidth, law.period, kp, np.zeros(1), kd)
    return Resolved({spring: gains["kp"], damper: gains["kd"]}, lowered=lowered)


def pid_gains(
    robot: Robot,
    bandwidth: float,
    period: float,
    kp: Array | None = None,
    ki: Array | None = None,
    kd: Array | None = None,
    lag: Array | float = 0.0,
) -> tuple[dict[str, Array], Array]:
    """The gains, and for each joint whether `period`, or a filter's `lag` on the velocity, lowered them.

    Each joint is taken as I e'' + (kd + D) e' + kp e = 0, with its mean inertia I and its damping D.
    """
    lowered = np.zeros(robot.dof, dtype=bool)
    if kp is not None and ki is not None and kd is not None:  # which an arm with a singular M can be given
        return {"kp": kp, "ki": ki, "kd": kd}, lowered
    masses = sampled_masses(robot)
    inertia, damping = masses.diagonal(axis1=1, axis2=2).mean(axis=0), robot.model.drives.damping

    # kd = 2 I w and kp = I w² + D w put the poles at -w and -w - D/I. Dry friction asks for more stiffness,
    # and so does a light joint that heavy ones shake: it counts its whole row of M in place of I.
    coupled = np.linalg.norm(masses, axis=2).mean(axis=0)
    dead_band = robot.model.by_kind(*_DEAD_BAND)
    stiffness = coupled * bandwidth**2 + damping * bandwidth + robot.model.drives.friction / dead_band
    if kd is None:
        critical = 2 * np.sqrt((stiffness if kp is None else kp) * inertia) - damping
        wanted = np.maximum(critical, 2 * inertia * bandwidth if kp is None else 0.0)
        kd = _stable_when_sampled(wanted, masses + np.diag(damping * period / 2), period * _GAIN_MARGIN)
        lowered = kd < _LOWERED_BELOW * np.minimum(wanted, 2 * inertia * bandwidth)
    total = kd + damping
    if kp is None:  # a damping ratio of at least 0.5, which the hold's delay of half a period leaves intact
        kp = np.minimum(stiffness, np.minimum(total**2 / inertia, 0.2 * total / (period + lag)))
        lowered = lowered | (kp < _LOWERED_BELOW * inertia * bandwidth**2)
    if ki is None:  # its pole is at a tenth of the joint's own frequency, or lower if that is underdamped
        ki = 0.2 * kp * np.minimum(kp / np.where(total > 0, total, np.inf), total / (4 * inertia))
    return {"kp": kp, "ki": ki, "kd": kd}, lowered


def _stable_when_sampled(kd: Array, masses: Array, period: float) -> Array:
    """Lower kd until each eigenvalue of period · M⁻¹ diag(kd) is at most 2, as a held torque needs.

    Only the joints that take part in a mode that is too fast give way.
    """
    inverses = np.linalg.inv(masses) * period / 2
    kd = np.minimum(kd, least_inertias(inverses))
    while kd.size:
        root = np.sqrt(kd)[..., None, :, None]
        rates, modes = np.linalg.eigh(root * inverses * root.swapaxes(-1, -2))
        if rates.max() <= 1.0:
            break
        excess = np.where(rates > 1.0, 1.05 * rates, 1.0)[..., None, :]
        kd = kd / (excess ** (modes**2)).max(axis=(-3, -1))
    return kd
