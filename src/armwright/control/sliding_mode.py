"""Sliding-mode control with a boundary layer."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from armwright.control.cancelling import Cancelling
from armwright.control.controller import Gains, Memory, State, gain
from armwright.control.default_gains import sampled_masses
from armwright.errors import InputError
from armwright.mechanics.dynamics import frictionless_torque
from armwright.model.parameters import LINK_UNITS
from armwright.model.sampling import sampled_poses
from armwright.trace import Scalar, clip
from armwright.trajectory import Reference
from armwright.values import Array, as_positive

# The motions that the default gains are made for, where the arm's limits are no lower; for rad and for m.
_SPEED = {False: 2.0, True: 0.5}
_ACCELERATION = {False: 10.0, True: 2.5}
_LAYER_BANDWIDTHS = 10.0  # how many times faster than `bandwidth` s settles inside the layer
_SLOPE_SHARE = 0.2  # of that rate


@dataclass(frozen=True, eq=False)
class SlidingMode(Cancelling):
    """Drive s = e' + slope e to 0 by s' = -switching · sat(s / boundary), on top of the modelled dynamics.

    While the model's error accelerates no joint by more than `switching`, s stays within ±`boundary`, and so
    the error within `error_bound`. The default `switching` covers `model_error`; see `disturbance`.
    Beyond the layer `reaching` pulls too, so that a greater error in the model still meets a spring.
    """

    _: KW_ONLY
    slope: Gains = gain()  # 1/s
    switching: Gains = gain()  # rad/s^2, or m/s^2
    boundary: Gains = gain()  # rad/s
    reaching: Gains = gain()  # 1/s, on the part of s that is beyond the layer
    model_error: float = 0.2  # the share by which each link's inertia and each drive's terms may be off

    def __post_init__(self) -> None:
        vars(self)["model_error"] = as_positive("model_error", self.model_error)
        if self.model_error >= 1:
            raise InputError(f"model_error is a share below 1, such as 0.2, not {self.model_error:g}.")
        super().__post_init__()
        self._require_positive("slope", "boundary")

    @property
    def error_bound(self) -> Array:
        """For each joint, in rad or m. It holds from a start on the reference, within the torque limits."""
        return self.boundary / self.slope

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
        qd_r = ref.qd + self.slope * (ref.q - state.q)
        s = qd_r - state.qd
        within = clip(s, -self.boundary, self.boundary)
        push = self.switching * within / self.boundary + self.reaching * (s - within)
        model, qdd = self.robot.model, ref.qdd + self.slope * (ref.qd - state.qd) + push
        friction = self._friction_law(state, ref, dt, ref.q - state.q, self.slope)
        load = frictionless_torque(model, state.q, state.qd, qdd)
        tau, _ = self._within_effort(model, state.q, load, friction)
        return self._sent(tau, state.q), memory

    def _complete_gains(self, **given: Array) -> dict[str, Gains]:
        sampled_masses(self.robot)  # which refuses an arm that has none
        rate = self._frequency(_LAYER_BANDWIDTHS)
        if "switching" in given:
            switching = given["switching"]
        else:
            switching = self.disturbance(self._usual_motions()).max(axis=0)
            if "boundary" in given:  # a layer that is too thin for it would chatter
                most = given["boundary"] * self._frequency(np.inf)
                self._note_lowered(most < switching)
                switching = np.minimum(switching, most)
        slope = _SLOPE_SHARE * rate
        return {"slope": slope, "reaching": slope, "switching": switching, "boundary": switching / rate}

    def _usual_motions(self) -> Reference:
        """In each sampled pose, every joint at its full speed and acceleration, one way or the other."""
        poses, limits = sampled_poses(self.robot.model), self.robot.limits
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (2, *poses.shape))
        speed, acceleration = (
            np.minimum(limit, np.where(self.robot.model.prismatic, usual[True], usual[False]))
            for limit, usual in ((limits.velocity, _SPEED), (limits.acceleration, _ACCELERATION))
        )
        return Reference(poses, signs[0] * speed, signs[1] * acceleration)
