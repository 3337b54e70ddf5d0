"""Impedance control of the joints."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from armwright.control.controller import Gains, Memory, Resolved, State, gain
from armwright.control.default_gains import Tuned, pid_gains
from armwright.mechanics.dynamics import passive_torque
from armwright.mechanics.friction import friction_compensation
from armwright.trace import Scalar
from armwright.trajectory import Reference
from armwright.values import Array


@dataclass(frozen=True, eq=False)
class JointImpedance(Tuned):
    """A spring and a damper from each joint to its reference: M e'' + (C + damping) e' + stiffness e = -τ.

    τ is the external torque. Friction is compensated at the reference's velocity, which keeps the arm
    passive; so the drives' own damping adds to `damping`.
    """

    _: KW_ONLY
    stiffness: Gains = gain()  # N m/rad, or N/m
    damping: Gains = gain()  # N m s/rad

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        model, gains = self.robot.model, self.gains
        load = passive_torque(model, state.q, state.qd, ref.qd, ref.qdd)
        if self.friction:
            load = load + friction_compensation(model.drives, ref.qd, load)
        spring = gains["stiffness"] * (ref.q - state.q) + gains["damping"] * (ref.qd - state.qd)
        return spring + self._to_send(load, state.q), memory

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        kp, kd = given.get("stiffness"), given.get("damping")
        gains, lowered = pid_gains(self.robot, self.bandwidth, self.period, kp, np.zeros(1), kd)
        return Resolved({"stiffness": gains["kp"], "damping": gains["kd"]}, lowered=lowered)
