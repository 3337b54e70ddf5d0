"""`Robot`'s dynamics."""

from numpy.typing import ArrayLike

from armwright.backends import native
from armwright.mechanics import dynamics, mass
from armwright.robot.base import RobotBase
from armwright.trace import Array


class Dynamics(RobotBase):
    @native
    def inverse_dynamics(self, q: ArrayLike, qd: ArrayLike, qdd: ArrayLike) -> Array:
        """The torques M(q) qdd + C(q, qd) qd + g(q) + friction(qd). Dry friction is 0 at rest."""
        return self._call(dynamics.inverse_dynamics, {"q": q, "qd": qd, "qdd": qdd})

    @native
    def forward_dynamics(self, q: ArrayLike, qd: ArrayLike, tau: ArrayLike) -> Array:
        """The accelerations for which `inverse_dynamics` gives `tau`."""
        return self._call(dynamics.forward_dynamics, {"q": q, "qd": qd, "tau": tau}, inverts_mass=True)

    @native
    def mass_matrix(self, q: ArrayLike) -> Array:
        """M(q), whole and symmetric, with the rotors' inertia."""
        return self._call(mass.mass_matrix, {"q": q})

    @native
    def gravity_torque(self, q: ArrayLike) -> Array:
        """g(q): the torques that hold the arm still."""
        return self._call(dynamics.gravity_torque, {"q": q})
