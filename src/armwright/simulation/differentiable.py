"""One step of the simulator as a function of state, torque and parameters, which has gradients."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armwright.mechanics.dynamics import Wrenches
from armwright.mechanics.friction import drive_efforts, dry_friction_level, transmitted_torque
from armwright.model.drive import HIDDEN_TERMS
from armwright.model.model import Model
from armwright.robot.robot import Robot, require_robot
from armwright.robot.terms import WrenchesLike, explain_singular_mass
from armwright.simulation.forces import limited
from armwright.simulation.integrator import Inputs, advance
from armwright.simulation.plant import Plant
from armwright.trace import Scalar, sqrt
from armwright.trace.derivatives import is_differentiating
from armwright.values import Array, as_positive

_LEFT_OUT = ("friction", "stiction", "load_friction", *HIDDEN_TERMS)  # of the plant that is integrated


def stepper(robot: Robot, dt: float = 1e-3, *, creep: float = 1e-3) -> Stepper:
    """The function `q, qd = step(q, qd, tau, wrenches=None, parameters=None)`, which advances by `dt`.

    It takes and gives arrays as a `Robot`'s methods do. The torque is clipped to the effort limits.
    Drives are rigid and there are no stops. Dry friction fades out below the speed `creep`, and never sticks.
    """
    require_robot("stepper", robot)
    return Stepper(robot, as_positive("dt", dt), as_positive("creep", creep))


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
        arrays = {"q": q, "qd": qd, "tau": tau, "dt": self.dt, "creep": self.creep}
        compiled, values = self.robot.term(
            stepped,
            arrays,
            wrenches,
            parameters,
            shapes={"dt": (), "creep": ()},
            explain=explain_singular_mass,
        )
        return compiled(*values)


def stepped(
    model: Model,
    q: Array,
    qd: Array,
    tau: Array,
    dt: Scalar,
    creep: Scalar,
    wrenches: Wrenches | None = None,
) -> tuple[Array, Array]:
    """Dry friction acts as the damping that gives its force at the step's first speed.

    The integrator takes damping implicitly, so that is stable however small `creep` is.
    """
    drives = model.drives
    applied = limited(Plant(model), tau)
    v, load = drives.coupling @ qd, drive_efforts(drives, transmitted_torque(drives, qd, applied))
    damping = drives.damping + dry_friction_level(drives, v, load) / sqrt(v * v + creep * creep)
    absent: dict[str, Any] = dict.fromkeys(_LEFT_OUT, np.zeros(model.dof))
    plant = Plant(replace(model, drives=replace(drives, damping=damping, **absent)))
    inputs = Inputs(np.array([tau]), {model.frame_name(k): w for k, w in (wrenches or {}).items()})
    moved = advance(plant, plant.start(q, qd), inputs, dt, unrolled=is_differentiating())
    return moved.position, moved.velocity
