"""`Robot`'s inertial and drive parameters, and the regressors that they multiply."""

import warnings
from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import native
from armwright.errors import ArmwrightWarning, InputError, unknown_name
from armwright.mechanics import derivatives
from armwright.model.parameters import (
    describe_parameters,
    parameter_names,
    parameter_units,
    parameters_of,
    split_parameters,
)
from armwright.robot.base import RobotBase
from armwright.spatial import Inertia
from armwright.spatial.inertia import inertia_fault, is_physical, pseudo_inertia
from armwright.values import Array, as_finite, as_number


class Parameters(RobotBase):
    @property
    def parameters(self) -> Array:
        """Ten for each moving link; then the joints' rotor inertias, their damping and their friction.

        A link's are m, mx, my, mz, Ixx, Ixy, Ixz, Iyy, Iyz and Izz, in its frame and about its origin. They
        include the links that are welded to it, and its payload.
        """
        return parameters_of(self.model)

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """Such as `forearm.Ixx` and `elbow.damping`."""
        return parameter_names(self.model)

    @property
    def parameter_units(self) -> tuple[str, ...]:
        """The SI unit of each of `parameters`."""
        return parameter_units(self.model)

    @native
    def regressor(self, q: ArrayLike, qd: ArrayLike, qdd: ArrayLike) -> Array:
        """The dof × parameters matrix Y for which Y @ parameters is `inverse_dynamics`."""
        return self.term(derivatives.regressor, {"q": q, "qd": qd, "qdd": qdd}, rows="sparse")

    @native
    def slotine_li_regressor(self, q: ArrayLike, qd: ArrayLike, qd_r: ArrayLike, qdd_r: ArrayLike) -> Array:
        """The Y for which Y @ parameters is M(q) qdd_r + C(q, qd) qd_r + g(q) + friction(qd)."""
        state = {"q": q, "qd": qd, "qd_r": qd_r, "qdd_r": qdd_r}
        return self.term(derivatives.slotine_li_regressor, state, rows="sparse")

    def with_parameters(self, parameters: ArrayLike | Mapping[str, float]) -> Self:
        """A robot with other `parameters`: the whole vector, or some of them by name.

        A link that is given an impossible inertia draws a warning. A negative drive term is refused.
        """
        vector = self._parameter_vector(parameters)
        robot = type(self)(describe_parameters(self.description, self.model, vector))
        before, after = self._link_inertias(), self._link_inertias(vector)
        for link, inertia in after.items():
            if (inertia.parameters != before[link].parameters).any() and (fault := _fault(inertia)):
                warnings.warn(
                    f"With these parameters, link {link!r} {fault}.", ArmwrightWarning, stacklevel=2
                )
        return robot

    def pseudo_inertia(self, link: str, parameters: ArrayLike | Mapping[str, float] | None = None) -> Array:
        """A moving link's 4 × 4 matrix ∫ [r; 1] [r; 1]ᵀ dm, in its frame."""
        return pseudo_inertia(self._link_inertia(link, parameters))

    def is_physical(
        self, link: str | None = None, parameters: ArrayLike | Mapping[str, float] | None = None
    ) -> bool:
        """Whether a moving link's `pseudo_inertia`, or every one's, is positive semidefinite."""
        if link is None:
            return all(map(is_physical, self._link_inertias(parameters).values()))
        return is_physical(self._link_inertia(link, parameters))

    def _link_inertia(self, link: str, parameters: ArrayLike | Mapping[str, float] | None) -> Inertia:
        inertias = self._link_inertias(parameters)
        if not isinstance(link, str) or link not in inertias:
            raise unknown_name("moving link", link, inertias)
        return inertias[link]

    def _link_inertias(self, parameters: ArrayLike | Mapping[str, float] | None = None) -> dict[str, Inertia]:
        links, _ = split_parameters(
            self.model, self._parameter_vector({} if parameters is None else parameters)
        )
        return {b.link: Inertia.from_parameters(x) for b, x in zip(self.model.bodies, links, strict=True)}

    def _parameter_vector(self, parameters: ArrayLike | Mapping[str, float]) -> Array:
        if isinstance(parameters, Mapping):
            named = dict(zip(self.parameter_names, self.parameters, strict=True))
            for name, value in parameters.items():
                if name not in named:
                    raise unknown_name("parameter", name, named)
                named[name] = as_number(f"The parameter {name!r}", value)
            return np.array(list(named.values()))
        vector, count = as_finite("parameters", parameters), len(self.parameter_names)
        if vector.shape != (count,):
            raise InputError(f"parameters must be {count} values, but its shape is {vector.shape}.")
        return vector


def _fault(inertia: Inertia) -> str | None:
    if inertia.mass == 0 and inertia.moment.any():
        return "has a first moment but no mass, which no real body has and no file can hold"
    return inertia_fault(inertia)
