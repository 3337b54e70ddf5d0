"""Admittance control: an arm that holds its position stiffly yields to a measured wrench."""

import functools
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from armwright.control.cartesian_impedance import controlled_frame
from armwright.control.controller import Controller, Gains, Memory, Resolved, State, gain
from armwright.control.gains import part_of, times
from armwright.control.setpoint import Setpoint
from armwright.control.shaped_goals import PlainGoals
from armwright.control.wrapper import Wrapper
from armwright.errors import InputError
from armwright.mechanics import kinematics
from armwright.mechanics.dexterity import task_rows
from armwright.numerics.least_squares import damped_solution, factorise_damped
from armwright.robot.robot import Robot
from armwright.robot.terms import Axes
from armwright.spatial.poses import pose_offset
from armwright.trace import Scalar, clip, maximum, minimum
from armwright.values import Array

_DEFAULTS = {  # along an axis, and about it
    "inertia": (5.0, 0.1),
    "damping": (500.0, 10.0),
    "stiffness": (1000.0, 30.0),
    "speed": (0.25, 1.0),
    "reach": (0.1, 0.5),
}
_WEIGHTS = np.repeat([1.0, 0.1], 3)  # m for each m and rad, where an arm cannot give all directions
_SINGULAR = 0.003  # m/rad: a direction with less leverage is given up
_TOP_SPEED = 1.5, 0.5  # rad/s, m/s: of a joint's shift, or half its limit if that is less
_CLOSING = 2.0  # times the bandwidth, at which the joints' shift is corrected
_POSTURE_SHARE = 0.1  # of that rate, at which spare joints return


@dataclass(frozen=True, eq=False)
class Admittance(Wrapper):
    """Shifts a frame's reference by x, with inertia x'' + damping x' + stiffness x = measured + `ref.wrench`.

    Made from a robot alone it sends goal positions, for the arm's own servo. Made from a law, it gives that
    the shifted reference. Only the directions of `task` yield. With no stiffness it holds a force exactly.
    The signal "deflection" is x.
    """

    _: KW_ONLY
    frame: str | None = None  # the tip, if None
    task: str = "pose"
    axes: Axes = "world"  # "local": the frame's, at its reference
    inertia: Gains = gain(6, positive=True, matrix=True)  # kg, kg m^2
    damping: Gains = gain(6, matrix=True)  # N s/m, N m s/rad
    stiffness: Gains = gain(6, matrix=True)  # N/m, N m/rad
    speed: Gains = gain(6, positive=True)  # the most of x', in m/s and rad/s
    reach: Gains = gain(6, positive=True)  # the most of x
    _passes_goals: ClassVar[bool] = True

    if TYPE_CHECKING:  # `robot` may be given as a law, which a field's type cannot say

        def __init__(
            self,
            robot: Robot | Controller,
            law: Controller | None = None,
            *,
            bandwidth: float | None = None,
            period: float | None = None,
            gravity: bool | None = None,
            friction: bool = True,
            frame: str | None = None,
            task: str = "pose",
            axes: Axes = "world",
            inertia: Gains = None,
            damping: Gains = None,
            stiffness: Gains = None,
            speed: Gains = None,
            reach: Gains = None,
        ) -> None: ...

    @property
    def sensed_frame(self) -> str | None:
        return self.value_of("frame")

    @property
    def exerts_wrench(self) -> bool:
        return True

    @property
    def compliant(self) -> bool:
        return True

    @property
    def at_rest(self) -> dict[str, Array]:
        """Its own part of the first memory."""
        in_task = {name: np.zeros(len(task_rows(self.task))) for name in ("deflection", "rate")}
        return in_task | {name: np.zeros(self.robot.dof) for name in ("shift", "shift_rate")}

    def initial_memory(self, state: State) -> Memory:
        return {"law": self.inner.initial_memory(state), **self.at_rest}

    def signals(self, memory: Memory) -> dict[str, Array]:
        return {**super().signals(memory), "deflection": memory["deflection"]}

    def step(self, memory: Memory, state: State, ref: Setpoint, dt: Scalar) -> tuple[Array, Memory]:
        shifted, own = self.shifted(memory, state, self.setpoint(ref), dt)
        command, inner = self.inner.command(memory["law"], state, shifted, dt)
        return command, {"law": inner, **own}

    def shifted(self, memory: Memory, state: State, ref: Setpoint, dt: Scalar) -> tuple[Setpoint, Memory]:
        """The reference for its law, and its own part of the next memory."""
        model, frame, rows, shift = (
            self.robot.model,
            self.value_of("frame"),
            task_rows(self.task),
            memory["shift"],
        )
        wanted, reached = (kinematics.frame_pose(model, q, frame) for q in (ref.q, ref.q + shift))
        in_axes = functools.partial(kinematics.rotate_pair, kinematics.to_axes(wanted, self.axes))
        net = in_axes(ref.wrench if state.wrench is None else ref.wrench + state.wrench)[rows]
        x, rate = self._yielded(memory["deflection"], memory["rate"], net, dt)

        # The joints' velocity gives the frame the reference's twist plus x', and closes what is left of x.
        closing = minimum(_CLOSING * self.value_of("bandwidth"), 0.5 / dt)
        spread = np.eye(6)[:, rows]
        twist = spread @ (rate + closing * memory["deflection"]) - closing * in_axes(
            pose_offset(wanted, reached)
        )
        twist = twist + in_axes(kinematics.velocity(model, ref.q, ref.qd, frame))
        J, home = in_axes(kinematics.jacobian(model, ref.q + shift, frame)), -_POSTURE_SHARE * closing * shift
        qd = home + damped_solution(
            _WEIGHTS[:, None] * J, _WEIGHTS * (twist - J @ (ref.qd + home)), _SINGULAR**2
        )

        limits = model.limits
        top = np.minimum(0.5 * limits.velocity, model.by_kind(*_TOP_SPEED))
        qd = qd / functools.reduce(maximum, abs(qd) / top, 1.0)
        q = clip(ref.q + shift + dt * qd, minimum(ref.q, limits.lower), maximum(ref.q, limits.upper))
        qd = (q - ref.q - shift) / dt
        shifted = replace(ref, q=q, qd=ref.qd + qd, qdd=ref.qdd + (qd - memory["shift_rate"]) / dt)
        if len(self.preview):
            shifted = replace(shifted, ahead=replace(ref.ahead, q=ref.ahead.q + (q - ref.q)))
        return shifted, {"deflection": x, "rate": rate, "shift": q - ref.q, "shift_rate": qd}

    def _yielded(self, x: Array, rate: Array, net: Array, dt: Scalar) -> tuple[Array, Array]:
        """One backward Euler step, which is stable for any gains. It eases into the end of its reach."""
        gains, rows = self.gains, task_rows(self.task)
        M, B, K = (
            times(part_of(gains[name], rows), np.eye(len(rows)))
            for name in ("inertia", "damping", "stiffness")
        )
        rate = factorise_damped(M + dt * (B + dt * K), 0.0).solve(M @ rate + dt * (net - K @ x))
        speed, reach = gains["speed"][rows], gains["reach"][rows]
        easing = minimum(self.value_of("bandwidth"), 0.5 / dt)
        rate = clip(rate, *clip(easing * np.array([-reach - x, reach - x]), -speed, speed))
        return x + dt * rate, rate

    def _default_law(self, options: dict[str, Any]) -> Controller:
        return PlainGoals(self.robot, period=options["period"], gravity=False)

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        kinematics.check_axes(self.axes)
        task_rows(self.task)
        if self.law is not None and self.law.sensed_frame is not None:
            raise InputError(
                f"Admittance needs a law that holds a position, and {type(self.law).__name__} yields."
            )
        own = {name: np.repeat(pair, 3) for name, pair in _DEFAULTS.items()}
        return Resolved(
            {**super()._resolve(given).defaults, **own, "frame": controlled_frame(self.robot, self.frame)}
        )
