"""One step of the simulator as a function of state, torque and parameters, which has gradients."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armwright.backends import Compiled
from armwright.mechanics.dynamics import Wrenches
from armwright.mechanics.friction import drive_efforts, transmitted_torque
from armwright.model.drive import HIDDEN_TERMS
from armwright.model.model import Model
from armwright.robot.robot import Robot, require_robot
from armwright.robot.terms import WrenchesLike, explain_singular_mass
from armwright.simulation.forces import limited
from armwright.simulation.integrator import LONGEST_SUBSTEP, Inputs, advance, integrate
from armwright.simulation.plant import Plant
from armwright.simulation.step_size import require_divisible
from armwright.trace import Scalar, less, logical_and, sign, where
from armwright.trace.derivatives import is_differentiating
from armwright.values import Array, as_positive

_TOUCHING = 1e-6  # rad or m from a stop
_PRESSING = 1e-12  # rad/s or m/s into a stop, by which the next step knows that a joint still presses on it


def stepper(robot: Robot, dt: float = 1e-3, *, creep: float = 1e-3) -> Stepper:
    """The function `q, qd = step(q, qd, tau, wrenches=None, parameters=None)`, which advances by `dt`.

    It takes and gives arrays as a `Robot`'s methods do, and has gradients. Torque limits and joint stops act.
    It has no hidden state, so drives are rigid. Dry friction fades out below the speed `creep`.
    """
    require_robot("stepper", robot)
    require_divisible(dt := as_positive("dt", dt))
    return Stepper(robot, dt, as_positive("creep", creep))


@dataclass(frozen=True, eq=False)
class Stepper:
    """What `stepper` gives."""

    robot: Robot
    dt: float
    creep: float
    __name__ = "step"  # torch.compiler.allow_in_graph asks for it

    def __call__(
        self, q: Any, qd: Any, tau: Any, *, wrenches: WrenchesLike = None, parameters: Any = None
    ) -> tuple[Any, Any]:
        """The next position and velocity, as NumPy, PyTorch, JAX or CuPy arrays like those given."""
        plain = wrenches is None and parameters is None
        compiled, more = self.robot.cached(_kernel) if plain else _kernel(self.robot, wrenches, parameters)
        calls = math.ceil(self.dt / LONGEST_SUBSTEP - 1e-3) or 1  # a loop inside would have no gradient
        for _ in range(calls):
            q, qd = compiled(q, qd, tau, self.dt / calls, self.creep, *more)
        return q, qd


def _kernel(robot: Robot, wrenches: WrenchesLike = None, parameters: Any = None) -> tuple[Compiled, Any]:
    """With the values that follow `stepped`'s first five."""
    leading, shapes = dict.fromkeys(("q", "qd", "tau", "dt", "creep")), {"dt": (), "creep": ()}
    compiled, values = robot.term(
        stepped, leading, wrenches, parameters, shapes=shapes, explain=explain_singular_mass
    )
    return compiled, values[len(leading) :]


def stepped(
    model: Model,
    q: Array,
    qd: Array,
    tau: Array,
    dt: Scalar,
    creep: Scalar,
    wrenches: Wrenches | None = None,
) -> tuple[Array, Array]:
    """The plant's hidden state is inferred from q, qd and tau. A derivative is that of the undivided step."""
    rigid: dict[str, Any] = dict.fromkeys(HIDDEN_TERMS, np.zeros(model.dof))
    drives = replace(model.drives, **rigid)
    plant = Plant(replace(model, drives=drives), creep=creep)
    plant = plant.with_stops(q) if plant.has_limits else plant
    state, v = plant.start(q, qd), drives.coupling @ qd
    load = drive_efforts(drives, transmitted_torque(drives, qd, limited(plant, tau)))
    slip, stop = where(less(abs(v), creep), 0.0, sign(v)), _touched(plant, q, sign(qd))
    state = replace(state, load=load[: state.load.size], slip=slip[: state.slip.size], stop=stop)

    inputs = Inputs(np.array([tau]), {model.frame_name(k): w for k, w in (wrenches or {}).items()})
    state = (
        advance(plant, state, inputs, dt)
        if is_differentiating()
        else integrate(plant, state, inputs, dt, None)
    )
    if plant.stops is None:
        return state.position, state.velocity
    q, qd, side = state.position, state.velocity, _touched(plant, state.position, state.stop)
    # Masks in place of `where`, which would make a gradient guard all that came before against NaN.
    lower, upper = np.where(plant.stopped, plant.stops, 0.0)
    below, above = (where(less(*pair), 1.0, 0.0) for pair in ((q, plant.stops[0]), (plant.stops[1], q)))
    resting = where(less(side * qd, _PRESSING), abs(side), 0.0)
    q = (1.0 - below - above) * q + below * lower + above * upper
    return q, (1.0 - resting) * qd + resting * side * _PRESSING


def _touched(plant: Plant, q: Array, side: Array) -> Array:
    """`side`, which is ±1 or 0, for each joint that is at its stop on that side, and 0 for the others."""
    if plant.stops is None:
        return np.zeros(0)
    lower, upper = plant.stops
    below = logical_and(less(side, 0.0), less(q, lower + _TOUCHING))
    return where(logical_and(less(0.0, side), less(upper - _TOUCHING, q)), 1.0, where(below, -1.0, 0.0))
