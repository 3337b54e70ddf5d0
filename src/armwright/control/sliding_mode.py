"""Sliding-mode control with a boundary layer."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from armwright.control.controller import Gains, Memory, Resolved, State, gain
from armwright.control.default_gains import MAX_OMEGA_DT, Tuned, sampled_masses, stable_frequency
from armwright.control.friction import drive_inertias, friction_compensator
from armwright.control.saturation import limit_effort
from armwright.errors import InputError
from armwright.mechanics.dynamics import frictionless_torque
from armwright.model.model import sampled_poses
from armwright.model.parameters import LINK_UNITS
from armwright.trace import Scalar, clip
from armwright.trajectory import Reference
from armwright.values import Array, as_positive, check_fields

# The motions that the default gains are made for, where the arm's limits are no lower.
_SPEED = 2.0, 0.5  # rad/s, m/s
_ACCELERATION = 10.0, 2.5  # rad/s^2, m/s^2
_LAYER_BANDWIDTHS = 10.0  # how many times faster than `bandwidth` s settles inside the layer
_SLOPE_SHARE = 0.2  # of that rate


@dataclass(frozen=True, eq=False)
class SlidingMode(Tuned):
    """Drive s = e' + slope e to 0 by s' = -switching · sat(s / boundary), on top of the modelled dynamics.

    While the model's error accelerates no joint by more than `switching`, s stays within ±`boundary`, and so
    the error within `error_bound`. The default `switching` covers `model_error`; see `disturbance`.
    Beyond the layer `reaching` pulls too, so that a greater error in the model still meets a spring.
    """

    _: KW_ONLY
    slope: Gains = gain(positive=True)  # 1/s
    switching: Gains = gain()  # rad/s^2, or m/s^2
    boundary: Gains = gain(positive=True)  # rad/s
    reaching: Gains = gain()  # 1/s, on the part of s that is beyond the layer
    model_error: float = 0.2  # the share by which each link's inertia and each drive's terms may be off

    def __post_init__(self) -> None:
        check_fields(self, model_error=as_positive)
        if self.model_error >= 1:
            raise InputError(f"model_error is a share below 1, such as 0.2, not {self.model_error:g}.")
        super().__post_init__()

    @property
    def error_bound(self) -> Array:
        """For each joint, in rad or m. It holds from a start on the reference, within the torque limits."""
        return self.gains["boundary"] / self.gains["slope"]

    def disturbance(self, ref: Reference) -> Array:
        """The most that `model_error` can accelerate each joint by at these states, to first order."""
        robot, size = self.robot, len(LINK_UNITS)
        inverse, count = robot.inverse_mass_matrix(ref.q), size * len(robot.model.bodies)
        parts = inverse @ (robot.regressor(ref.q, ref.qd, ref.qdd) * robot.parameters)
        links = parts[..., :count].reshape(*parts.shape[:-1], -1, size).sum(axis=-1)
        drives = np.abs(parts[..., count:]).sum(axis=-1)
        worst = (np.abs(links).sum(axis=-1) + drives) * self.model_error / (1 - self.model_error)
        if self.friction:
            return worst
        return worst + (np.abs(inverse) @ np.abs(robot.friction_torque(ref.qd))[..., None])[..., 0]

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        model, gains, error = self.robot.model, self.gains, ref.q - state.q
        slope, boundary = gains["slope"], gains["boundary"]
        s = ref.qd + slope * error - state.qd
        within = clip(s, -boundary, boundary)
        push = gains["switching"] * within / boundary + gains["reaching"] * (s - within)
        qdd = ref.qdd + slope * (ref.qd - state.qd) + push
        inertia = self.resolved.constants["drive_inertia"]
        friction = friction_compensator(model, inertia, state, ref, dt, error, slope)
        load = frictionless_torque(model, state.q, state.qd, qdd)
        tau, _ = limit_effort(model, state.q, load, friction)
        return self._to_send(tau, state.q), memory

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        lowered: Array | bool
        rate, lowered = stable_frequency(_LAYER_BANDWIDTHS * self.bandwidth, self.period)
        switching = given.get("switching")
        if switching is None:
            sampled_masses(self.robot)  # which names the joint, if M is singular
            needed = self.disturbance(self._usual_motions()).max(axis=0)
            # Inside the layer s decays at switching / boundary, which would chatter if it were too fast.
            most = given.get("boundary", np.inf) * (MAX_OMEGA_DT / self.period)
            switching, lowered = np.minimum(needed, most), lowered | (most < needed)
        slope = _SLOPE_SHARE * rate
        gains = {"slope": slope, "reaching": slope, "switching": switching, "boundary": switching / rate}
        constants = {"drive_inertia": drive_inertias(self.robot) if self.friction else None}
        return Resolved(gains, constants, lowered)

    def _usual_motions(self) -> Reference:
        """In each sampled pose, every joint at its full speed and acceleration, one way or the other."""
        model, poses = self.robot.model, sampled_poses(self.robot.model)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (2, *poses.shape))
        speed = np.minimum(model.limits.velocity, model.by_kind(*_SPEED))
        acceleration = np.minimum(model.limits.acceleration, model.by_kind(*_ACCELERATION))
        return Reference(poses, signs[0] * speed, signs[1] * acceleration)
