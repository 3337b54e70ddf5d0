"""Impedance control of the joints."""

from dataclasses import KW_ONLY, dataclass

from armwright.control.controller import Gains, Memory, State, gain
from armwright.control.default_gains import pid_gains
from armwright.control.tuned import Tuned
from armwright.mechanics.dynamics import passive_torque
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
        load = passive_torque(self.robot.model, state.q, state.qd, ref.qd, ref.qdd)
        spring = self.stiffness * (ref.q - state.q) + self.damping * (ref.qd - state.qd)
        return spring + self._compensated(load, state.q, ref.qd), memory

    def _complete_gains(self, **given: Array) -> dict[str, Gains]:
        kp, kd = given.get("stiffness"), given.get("damping")
        gains, lowered = pid_gains(self.robot, self.bandwidth, self.period, kp=kp, kd=kd)
        self._note_lowered(lowered)
        return {"stiffness": gains["kp"], "damping": gains["kd"]}
