"""Computed-torque control."""

from dataclasses import KW_ONLY, dataclass

from armwright.backends.arguments import as_positive
from armwright.control.controller import Controller, Gains, Memory, State, gain
from armwright.control.default_gains import BANDWIDTH
from armwright.mechanics.dynamics import frictionless_torque
from armwright.mechanics.friction import friction_compensation
from armwright.trace import Array, Scalar
from armwright.trajectory import Reference


@dataclass(frozen=True, eq=False)
class ComputedTorque(Controller):
    """Cancel the modelled dynamics, leaving e'' + kd e' + kp e = 0 in every joint.

    Gains that are left out make that critically damped: at `bandwidth`, or around the other gain.
    """

    kp: Gains = gain()  # 1/s^2
    kd: Gains = gain()  # 1/s
    _: KW_ONLY
    bandwidth: float = BANDWIDTH  # rad/s

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        model = self.robot.model
        qdd = ref.qdd + self.kd * (ref.qd - state.qd) + self.kp * (ref.q - state.q)
        # Friction is that of the velocity which the step should reach, so a stuck joint breaks away.
        friction = friction_compensation(model.drives, state.qd + dt * qdd)
        return frictionless_torque(model, state.q, state.qd, qdd) + friction, memory

    def _complete_gains(self, **given: Array) -> dict[str, Gains]:
        frequency = given["kd"] / 2 if "kd" in given else as_positive("bandwidth", self.bandwidth)
        kp = given.get("kp", frequency**2)
        return {"kp": kp, "kd": given.get("kd", 2 * kp**0.5)}
