"""PD control with inverse-dynamics feed-forward."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from armwright.control.controller import Gains, Memory, Resolved, State, gain
from armwright.control.default_gains import Tuned, pid_gains
from armwright.mechanics.dynamics import frictionless_torque, gravity_torque
from armwright.mechanics.friction import friction_compensation
from armwright.trace import Scalar
from armwright.trajectory import Reference
from armwright.values import Array


@dataclass(frozen=True, eq=False)
class Feedforward(Tuned):
    """tau = kp e + kd e' + the torque that the reference needs. The default gains are those of `PID`.

    Gravity alone is taken at the measured position: at the reference's, soft gains would let the arm topple.
    """

    _: KW_ONLY
    kp: Gains = gain()  # N m/rad, or N/m
    kd: Gains = gain()  # N m s/rad

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        model, gains = self.robot.model, self.gains
        inertial = frictionless_torque(replace(model, gravity=np.zeros(3)), ref.q, ref.qd, ref.qdd)
        load = inertial + gravity_torque(model, state.q)
        if self.friction:
            load = load + friction_compensation(model.drives, ref.qd, load)
        feedback = gains["kp"] * (ref.q - state.q) + gains["kd"] * (ref.qd - state.qd)
        return feedback + self._to_send(load, state.q), memory

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        kp, kd = given.get("kp"), given.get("kd")
        gains, lowered = pid_gains(self.robot, self.bandwidth, self.period, kp, np.zeros(1), kd)
        return Resolved({"kp": gains["kp"], "kd": gains["kd"]}, lowered=lowered)
