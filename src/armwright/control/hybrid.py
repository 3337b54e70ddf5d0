"""Hybrid control of a frame: its force in some directions, and its motion in the others."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from armwright.control.cartesian_impedance import CartesianImpedance
from armwright.control.controller import Gains, Memory, Resolved, State, gain
from armwright.control.default_gains import stable_frequency
from armwright.control.gains import part_of, times
from armwright.control.steps import Steps
from armwright.errors import InputError
from armwright.mechanics.dexterity import task_rows
from armwright.trace import Scalar, clip, less, maximum, minimum, sqrt, where
from armwright.trajectory import Reference
from armwright.values import Array

APPROACH = np.repeat([0.05, 0.25], 3)  # m/s, rad/s
REACH = np.repeat([0.05, 0.25], 3)  # m, rad
_RATE_SHARE = 0.8  # of the bandwidth, for the force loop; at twice the bandwidth it would be unstable
# Shares of that rate: for nearing the end of the reach, and along the surface for the error and the friction.
_HOMING_SHARE, _INTEGRAL_SHARE, _FRICTION_SHARE = 0.25, 0.1, 2.0
_DRAG_SHARE = 2 / 3  # of the damper's force, which the integral does not make up for
_HEAVIEST = 10.0  # times the usual inertia; more comes from a singularity, or from too few joints
_LEVER = 0.2  # m, at which friction may turn the frame
_EPSILON = 1e-12  # keeps a root differentiable


@dataclass(frozen=True, eq=False)
class HybridForce(CartesianImpedance):
    """Exerts `ref.wrench` in the directions of `force`, and follows the reference's motion in the others.

    Where it controls force it has a push in place of the spring and damper, with
    push' = force_rate (wanted - measured - 2/3 D v). The damping D is 2.5 force_rate times the frame's mass,
    which is stable on a rigid surface. Without contact the frame moves at up to `speed`, to at most `reach`
    from its reference. Elsewhere it is `CartesianImpedance`, and takes over the measured friction.
    The signal "push" is what it adds to the spring, in the directions of its `task`.
    """

    _: KW_ONLY
    force: str = "z"  # directions in `axes`, such as "z" or "x y rz"
    force_rate: Gains = gain(1, positive=True)  # 1/s
    speed: Gains = gain(6, positive=True)  # m/s, rad/s
    reach: Gains = gain(6, positive=True)  # m, rad

    @property
    def sensed_frame(self) -> str | None:
        return self.value_of("frame")

    @property
    def exerts_wrench(self) -> bool:
        return True

    def initial_memory(self, state: State) -> Memory:
        push, wanted = np.zeros((2, len(task_rows(self.task))))
        return {"steps": Steps.at(state.q), "push": push, "wanted": wanted}

    def signals(self, memory: Memory) -> dict[str, Array]:
        return {"push": memory["push"]}

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        gains, wrench = self.gains, self.setpoint(ref).wrench
        ref, steps = memory["steps"].eased(self.robot.model, self.value_of("frame"), ref, self.bandwidth, dt)
        task, rate = self._task(state, ref), gains["force_rate"][0]
        pressing = np.isin(task.rows, task_rows(self.force))
        wanted, push = task.in_task(wrench), memory["push"]
        spring = times(part_of(gains["stiffness"], task.rows), where(pressing, 0.0, task.offset))

        # With the damping D, an integral is stable on any surface while its rate is below D / mass. So the
        # frame is braked in proportion to its mass, and no more: D makes it slow on a soft surface.
        braking = 2.0 * rate / _RATE_SHARE
        drag = braking * minimum(self._held_inertia(task), _HEAVIEST * self.usual_inertia[task.rows])

        # The push may only grow while the frame is slower than is allowed, and can always fade.
        ends = np.outer([-1.0, 1.0], gains["reach"][task.rows]) + task.offset
        top = gains["speed"][task.rows] + abs(task.wrench) / drag
        speeds = clip(_HOMING_SHARE * rate * ends, -top, top)
        least, most = dt * rate * drag * (speeds + task.rate)
        fading = -dt * rate * push
        least = where(less(least, 0.0), minimum(least, fading), least)
        most = where(less(0.0, most), maximum(most, fading), most)

        # The force that moves the frame against D is not missing for good. Integrated in full, it makes a
        # heavy arm ring on a soft surface, and a frame that is to exert nothing coast.
        missing = wanted + task.wrench + _DRAG_SHARE * drag * task.rate
        change = wanted - memory["wanted"] + dt * rate * missing
        pressed = push + clip(change, least, most)

        # Along the surface it takes over the friction, which is taken to be below the force that is wanted.
        size = sqrt(wrench[:3] @ wrench[:3] + _EPSILON) * np.repeat([1.0, _LEVER], 3)[task.rows]
        drift = _INTEGRAL_SHARE * spring - _FRICTION_SHARE * (task.wrench + wanted + push)
        held = clip(push + dt * rate * drift, -size, size)

        push = where(pressing, pressed, held)
        pull = push + where(pressing, 0.0, spring + wanted)
        undamped = task._replace(rate=where(pressing, 0.0, task.rate))
        tau = self._torque(undamped, state, ref, dt, pull, braking * task.rate)
        return tau, {"steps": steps, "push": push, "wanted": wanted}

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        if not {*task_rows(self.force)} <= {*task_rows(self.task)}:
            raise InputError(
                f"The directions of force, {self.force!r}, must be within the task, {self.task!r}."
            )
        found, rate = super()._resolve(given), _RATE_SHARE * stable_frequency(self.bandwidth, self.period)[0]
        return replace(
            found, defaults={**found.defaults, "force_rate": rate, "speed": APPROACH, "reach": REACH}
        )
