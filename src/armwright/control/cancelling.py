"""Cancelling an arm's dynamics safely, where its friction or its motors fall short of the model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from armwright.control.controller import State
from armwright.control.default_gains import sampled_masses
from armwright.control.tuned import Tuned
from armwright.mechanics.dynamics import gravity_torque
from armwright.mechanics.friction import creeping_sign, friction_along
from armwright.mechanics.mass import mass_matrix
from armwright.mechanics.mass_solver import factorise_joint_matrix
from armwright.model.model import Model
from armwright.numerics.box_qp import solve_box_qp
from armwright.trace import Scalar, any_of, clip, less, logical_and, maximum, minimum, sign, when, where
from armwright.trajectory import Reference
from armwright.values import Array

_STICKING_BAND = {False: 1e-3, True: 2e-4}  # rad, m: the most error at which dry friction is not all paid
_STIFFEST = 0.1  # (rad a period)², of the spring that compensation makes if the friction is not there
_CREEPING = 0.005  # of the gap a period, which a joint with no inertia and 2% of its stated damping bears
_LEAD = 2.0  # periods by which that spring looks ahead, which damps it through the hold and a period of delay
_CANCELLED = 0.5  # the share of the law's own damping that it may stake on the model's
_OVERSHOOT = 1.001  # of the torque limit, so that a joint which is held back counts as saturated
_ROUNDS = 4  # for each joint, of the search for those that saturate; this bounds a step's time
_MOST_SEARCHED = 20  # joints
_LEAST_ROOM = 0.1  # of the torque limit, for a joint whose weight leaves none
_UNLIMITED = 1e30
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Cancelling(Tuned):
    """Friction that is cancelled at the measured velocity drives the arm if the model overstates it.

    So it is compensated at the velocity that the arm should have: the reference's, plus a slope times the gap
    that is left. The true friction then brakes the difference, and what is overstated acts as a spring.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        terms = ("damping", "friction", "stiction", "root_friction", "load_friction")
        resisted = self.friction and self.robot.model.drives.has(*terms)
        vars(self)["_lightest"] = self._lightest_drives() if resisted else np.ones(self.robot.dof)

    def _friction_law(
        self,
        state: State,
        ref: Reference,
        dt: Scalar,
        gap: Array,
        slope: Array,
        rate: Array | Scalar = 0.0,
        viscous_gap: Array | None = None,
    ) -> Callable[[Array], Array]:
        """The compensation for each frictionless load. `viscous_gap` stands in for `gap` in damping.

        A law that damps its error at `rate` (1/s) cancels as much damping outright as it can do without.
        """
        model, lightest = self.robot.model, vars(self)["_lightest"]
        if not self.friction:
            return lambda load: np.zeros(model.dof)
        drives, stiffest = model.drives, lightest * (_STIFFEST / (dt * dt))
        wanted, lag = drives.coupling @ (ref.qd + 0.5 * dt * ref.qdd), drives.coupling @ (ref.qd - state.qd)
        gap, viscous_gap = (drives.coupling @ x for x in (gap, gap if viscous_gap is None else viscous_gap))

        # Dry friction is all paid along the reference, and turns round over a band: a switch would chatter.
        widest = np.where(model.prismatic, _STICKING_BAND[True], _STICKING_BAND[False])
        stable = (drives.friction + drives.stiction) / stiffest + 0.01 * widest
        turning = (gap + wanted / (slope + _TINY)) / minimum(stable, widest) + _LEAD * dt * lag / stable
        direction = clip(creeping_sign(wanted) + turning, -1.0, 1.0)

        fastest = stiffest / (drives.damping + _TINY) + _CREEPING / dt
        closing = minimum(slope, fastest) * (viscous_gap + _LEAD * dt * lag)
        outright = minimum(drives.damping, _CANCELLED * rate * lightest) * (lag + closing)
        return lambda load: (
            friction_along(drives, wanted + closing, direction, load) - drives.coupling.T @ outright
        )

    def _within_effort(
        self, believed: Model, q: Array, load: Array, friction: Callable[[Array], Array]
    ) -> tuple[Array, Scalar]:
        """The load with its friction, and whether that is at a torque limit.

        A joint at its limit falls short of its acceleration by some δ, and the others must not be given the
        coupling torque M δ, which would fling the light ones about. So the arm gets the acceleration nearest
        to the one asked for, in the metric of M, that the motors can give. For many joints that search
        takes too long to compile, and all but the weight is scaled alike instead.
        """
        effort, asked = self.robot.limits.effort, load + friction(load)
        if not np.isfinite(effort).any():
            return asked, any_of([])

        def feasible(load: Array) -> Array:
            mass, most = mass_matrix(believed, q), np.minimum(_OVERSHOOT * effort, _UNLIMITED)
            # Compensation that does not fit leaves a joint slower, which is no lasting acceleration.
            tau = clip(asked, minimum(load, -effort), maximum(load, effort))
            guess = where(less(most, abs(tau)), sign(tau), 0.0)
            factorise = partial(factorise_joint_matrix, self.robot.model)
            lack, _, settled = solve_box_qp(mass, tau, most, guess, _ROUNDS * len(q), factorise)
            change = mass @ lack
            return load - where(logical_and(settled, less(abs(change), np.inf)), change, 0.0)

        def scaled(load: Array) -> Array:
            weight, share = gravity_torque(believed, q), 1.0
            for most, held, rest in zip(_OVERSHOOT * effort, weight, load - weight, strict=True):
                if np.isfinite(most):
                    room = maximum(most - sign(rest) * held, _LEAST_ROOM * most)
                    share = minimum(share, room / (abs(rest) + _TINY))
            return weight + share * (load - weight)

        saturated = any_of(less(effort, abs(asked)))
        load = when(saturated, feasible if len(q) <= _MOST_SEARCHED else scaled, load)
        return load + friction(load), saturated

    def _lightest_drives(self) -> Array:
        """Inertias whose diagonal matrix is below the drives' mass matrix in every sampled pose."""
        coupling = self.robot.model.drives.coupling
        inverses = coupling @ np.linalg.inv(sampled_masses(self.robot)) @ coupling.T
        root = inverses.diagonal(axis1=1, axis2=2).max(axis=0) ** -0.5
        return root**2 / np.linalg.eigvalsh(root[:, None] * inverses * root).max()


def settling_rate(kp: Array, kd: Array) -> Array:
    """About how fast e'' + kd e' + kp e = 0 decays; exactly so unless it is overdamped."""
    return minimum(0.5 * kd, 2.0 * kp / (kd + _TINY))
