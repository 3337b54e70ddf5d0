"""One step of the simulator as a function of state, torque and parameters, which has gradients."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from armwright.backends import Compiled
from armwright.errors import InputError
from armwright.mechanics.dynamics import Wrenches
from armwright.mechanics.friction import drive_efforts, transmitted_torque
from armwright.model.drive import HIDDEN_TERMS
from armwright.model.model import Model
from armwright.robot.robot import Robot, require_robot
from armwright.robot.terms import WrenchesLike, explain_singular_mass
from armwright.simulation.forces import limited
from armwright.simulation.integrator import LONGEST_SUBSTEP, Inputs, advance, integrate
from armwright.simulation.plant import Plant
from armwright.simulation.step_size import count_substeps, require_divisible
from armwright.trace import Scalar, less, logical_and, sign, where
from armwright.trace.derivatives import is_differentiating
from armwright.values import Array, as_flag, as_positive, set_fields

_TOUCHING = 1e-6  # rad or m from a stop
_PRESSING = 1e-12  # rad/s or m/s into a stop, by which the next step knows that a joint still presses on it


def stepper(robot: Robot, dt: float = 1e-3, *, creep: float = 1e-3, elastic: bool = False) -> Stepper:
    """The function `q, qd = step(q, qd, tau, wrenches=None, parameters=None)`, which advances by `dt`.

    It takes and gives arrays as a `Robot`'s methods do, and has gradients. Torque limits and joint stops act.
    Dry friction fades out below the speed `creep`. It has no hidden state, so drives are rigid, unless
    `elastic`: then q and qd go on with the rotor of each drive that has a stiffness, as `step.start` gives.
    """
    require_robot("stepper", robot)
    require_divisible(dt := as_positive("dt", dt))
    sprung = np.flatnonzero(robot.model.drives.stiffness * as_flag("elastic", elastic)).tolist()
    if elastic and not sprung:
        raise InputError("elastic=True needs a drive with a stiffness. Give one with with_drives.")
    return Stepper(robot, dt, as_positive("creep", creep), tuple(sprung))


@dataclass(frozen=True, eq=False)
class Stepper:
    """What `stepper` gives."""

    robot: Robot
    dt: float
    creep: float
    elastic: tuple[int, ...] = ()  # the drives whose rotors are in the state
    _calls: int = field(init=False, repr=False)  # of the kernel, in a step
    __name__ = "step"  # torch.compiler.allow_in_graph asks for it

    def __call__(
        self, q: Any, qd: Any, tau: Any, *, wrenches: WrenchesLike = None, parameters: Any = None
    ) -> tuple[Any, Any]:
        """The next position and velocity, as NumPy, PyTorch, JAX or CuPy arrays like those given."""
        plain = wrenches is None and parameters is None
        robot, elastic = self.robot, self.elastic
        compiled, more = (
            robot.cached(_kernel, elastic) if plain else _kernel(robot, elastic, wrenches, parameters)
        )
        calls = self._calls  # a loop inside would have no gradient
        for _ in range(calls):
            q, qd = compiled(q, qd, tau, self.dt / calls, self.creep, *more)
        return q, qd

    def start(self, q: Any, qd: Any, *, parameters: Any = None) -> tuple[Any, Any]:
        """The state at these joint positions and velocities, with any rotors wound up to hold the arm."""
        compiled, values = self.robot.term(
            _started, {"q": q, "qd": qd}, None, parameters, elastic=self.elastic
        )
        return tuple(compiled(*values))

    def __post_init__(self) -> None:
        least = count_substeps(self.robot, _plant(self.robot.model, self.elastic), self.dt) or 1
        set_fields(self, {"_calls": max(math.ceil(self.dt / LONGEST_SUBSTEP - 1e-3), int(least))})


def _plant(model: Model, elastic: tuple[int, ...], creep: Scalar | None = None) -> Plant:
    """With no hidden state but the rotors of the `elastic` drives."""
    terms: dict[str, Any] = dict.fromkeys(HIDDEN_TERMS, np.zeros(model.dof))
    for name in ("stiffness", "spring_damping") if elastic else ():
        terms[name] = np.where(np.isin(range(model.dof), elastic), getattr(model.drives, name), 0.0)
    return Plant(replace(model, drives=replace(model.drives, **terms)), creep=creep)


def _started(model: Model, q: Array, qd: Array, elastic: tuple[int, ...]) -> tuple[Array, Array]:
    state = _plant(model, elastic).start(q, qd)
    return state.position, state.velocity


def _kernel(
    robot: Robot, elastic: tuple[int, ...], wrenches: WrenchesLike = None, parameters: Any = None
) -> tuple[Compiled, Any]:
    """With the values that follow `stepped`'s first five."""
    leading = dict.fromkeys(("q", "qd", "tau", "dt", "creep"))
    shapes: dict[str, tuple[int, ...]] = {"dt": (), "creep": ()}
    shapes |= dict.fromkeys(("q", "qd") if elastic else (), (robot.dof + len(elastic),))
    compiled, values = robot.term(
        stepped, leading, wrenches, parameters, shapes=shapes, explain=explain_singular_mass, elastic=elastic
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
    elastic: tuple[int, ...] = (),
) -> tuple[Array, Array]:
    """The plant's hidden state is inferred from q, qd and tau. A derivative is that of the undivided step."""
    plant, dof = _plant(model, elastic, creep), model.dof
    plant, drives = plant.with_stops(q[:dof]) if plant.has_limits else plant, plant.drives
    state, v = replace(plant.start(q[:dof], qd[:dof]), position=q, velocity=qd), plant.at_drives(qd)
    load = drive_efforts(drives, transmitted_torque(drives, plant.at_motors(qd), limited(plant, tau)))
    slip, stop = where(less(abs(v), creep), 0.0, sign(v)), _touched(plant, q[:dof], sign(qd[:dof]))
    state = replace(state, load=load[: state.load.size], slip=slip[: state.slip.size], stop=stop)

    inputs = Inputs(np.array([tau]), {model.frame_name(k): w for k, w in (wrenches or {}).items()})
    state = (
        advance(plant, state, inputs, dt)
        if is_differentiating()
        else integrate(plant, state, inputs, dt, None)
    )
    if plant.stops is None:
        return state.position, state.velocity
    q, qd = state.position[:dof], state.velocity[:dof]
    side = _touched(plant, q, state.stop)
    # Masks in place of `where`, which would make a gradient guard all that came before against NaN.
    lower, upper = np.where(plant.stopped, plant.stops, 0.0)
    below, above = (where(less(*pair), 1.0, 0.0) for pair in ((q, plant.stops[0]), (plant.stops[1], q)))
    resting = where(less(side * qd, _PRESSING), abs(side), 0.0)
    q = (1.0 - below - above) * q + below * lower + above * upper
    qd = (1.0 - resting) * qd + resting * side * _PRESSING
    return np.concatenate([q, state.position[dof:]]), np.concatenate([qd, state.velocity[dof:]])


def _touched(plant: Plant, q: Array, side: Array) -> Array:
    """`side`, which is ±1 or 0, for each joint that is at its stop on that side, and 0 for the others."""
    if plant.stops is None:
        return np.zeros(0)
    lower, upper = plant.stops
    below = logical_and(less(side, 0.0), less(q, lower + _TOUCHING))
    return where(logical_and(less(0.0, side), less(upper - _TOUCHING, q)), 1.0, where(below, -1.0, 0.0))
