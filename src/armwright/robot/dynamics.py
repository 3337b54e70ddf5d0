"""`Robot`'s dynamics."""

from numpy.typing import ArrayLike

from armwright.backends import native
from armwright.mechanics import dexterity, dynamics, energy, mass
from armwright.mechanics.wrenches import joint_wrenches
from armwright.model.model import Model
from armwright.robot.base import RobotBase
from armwright.robot.kinematics import explain_singular_task
from armwright.robot.terms import Axes, WrenchesLike, explain_singular_mass
from armwright.trace import Scalar
from armwright.values import Array

_UNDAMPED = 0.0


class Dynamics(RobotBase):
    @native
    def inverse_dynamics(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        *,
        wrenches: WrenchesLike = None,
        axes: Axes = "world",
        parameters: ArrayLike | None = None,
    ) -> Array:
        """The torques M(q) qdd + C(q, qd) qd + g(q) + friction(qd) - Σ Jᵀ wrench. Dry friction is 0 at rest.

        `wrenches` maps frames to what the surroundings exert on each, at its origin and in `axes`.
        `parameters` stands in for the robot's own, and may be a batch.
        """
        return self.term(
            dynamics.inverse_dynamics, {"q": q, "qd": qd, "qdd": qdd}, wrenches, parameters, axes=axes
        )

    @native
    def forward_dynamics(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        tau: ArrayLike,
        *,
        wrenches: WrenchesLike = None,
        axes: Axes = "world",
        parameters: ArrayLike | None = None,
    ) -> Array:
        """The accelerations for which `inverse_dynamics` gives `tau`."""
        state = {"q": q, "qd": qd, "tau": tau}
        return self.term(
            dynamics.forward_dynamics, state, wrenches, parameters, explain=explain_singular_mass, axes=axes
        )

    @native
    def mass_matrix(self, q: ArrayLike, *, parameters: ArrayLike | None = None) -> Array:
        """M(q), whole and symmetric, with the rotors' inertia."""
        return self.term(mass.mass_matrix, {"q": q}, parameters=parameters)

    @native
    def inverse_mass_matrix(self, q: ArrayLike, *, parameters: ArrayLike | None = None) -> Array:
        """M(q)⁻¹."""
        return self.term(
            dynamics.inverse_mass_matrix,
            {"q": q},
            parameters=parameters,
            rows="sparse",
            explain=explain_singular_mass,
        )

    @native
    def coriolis_matrix(self, q: ArrayLike, qd: ArrayLike, *, parameters: ArrayLike | None = None) -> Array:
        """C(q, qd) from the Christoffel symbols, so that dM/dt - 2 C is skew-symmetric."""
        return self.term(dynamics.coriolis_matrix, {"q": q, "qd": qd}, parameters=parameters, rows="sparse")

    @native
    def mass_matrix_derivative(
        self, q: ArrayLike, qd: ArrayLike, *, parameters: ArrayLike | None = None
    ) -> Array:
        """dM/dt."""
        return self.term(
            dynamics.mass_matrix_derivative, {"q": q, "qd": qd}, parameters=parameters, rows="sparse"
        )

    @native
    def gravity_torque(self, q: ArrayLike, *, parameters: ArrayLike | None = None) -> Array:
        """g(q): the torques that hold the arm still."""
        return self.term(dynamics.gravity_torque, {"q": q}, parameters=parameters)

    @native
    def friction_torque(
        self, qd: ArrayLike, *, tau: ArrayLike | None = None, parameters: ArrayLike | None = None
    ) -> Array:
        """The drives' friction in steady sliding. Dry friction is 0 at rest.

        `load_friction` depends on the torques `tau` that the drives give. Without them there is no load.
        """
        state = {"qd": qd} if tau is None else {"qd": qd, "tau": tau}
        return self.term(dynamics.joint_friction, state, parameters=parameters)

    @native
    def kinetic_energy(self, q: ArrayLike, qd: ArrayLike, *, parameters: ArrayLike | None = None) -> Scalar:
        """½ qdᵀ M(q) qd, in J."""
        return self.term(energy.kinetic_energy, {"q": q, "qd": qd}, parameters=parameters)

    @native
    def potential_energy(self, q: ArrayLike, *, parameters: ArrayLike | None = None) -> Scalar:
        """Of the moving links, in J, counted from the level of the world's origin."""
        return self.term(energy.potential_energy, {"q": q}, parameters=parameters)

    @native
    def joint_wrenches(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        *,
        wrenches: WrenchesLike = None,
        axes: Axes = "world",
        parameters: ArrayLike | None = None,
    ) -> Array:
        """For each of `moving_joint_names`, the force and torque that the parent link exerts on the child.

        They are taken at the child link's origin, in the world's axes or with `axes="local"` in its own.
        """
        return self.term(joint_wrenches, {"q": q, "qd": qd, "qdd": qdd}, wrenches, parameters, axes=axes)

    @native
    def task_inertia(
        self,
        q: ArrayLike,
        frame: str | None = None,
        axes: Axes = "world",
        task: str = "pose",
        damping: ArrayLike = _UNDAMPED,
    ) -> Array:
        """Λ = (J M⁻¹ Jᵀ + damping² 1)⁻¹: the inertia that a frame shows in the task's directions.

        With no damping, a singularity raises `SingularError`.
        """
        return self._damped(
            dexterity.task_inertia,
            {"q": q},
            damping,
            _UNDAMPED,
            explain=_explain_singular,
            frame=frame,
            axes=axes,
            task=task,
        )

    @native
    def nullspace_projector(
        self,
        q: ArrayLike,
        frame: str | None = None,
        axes: Axes = "world",
        task: str = "pose",
        damping: ArrayLike = _UNDAMPED,
    ) -> Array:
        """N = 1 - Jᵀ Λ J M⁻¹. A torque N τ does not accelerate the task, nor a velocity Nᵀ qd move it."""
        return self._damped(
            dexterity.nullspace_projector,
            {"q": q},
            damping,
            _UNDAMPED,
            rows="sparse",
            explain=_explain_singular,
            frame=frame,
            axes=axes,
            task=task,
        )


def _explain_singular(model: Model, state: dict[str, Array], where: str) -> None:
    explain_singular_mass(model, state, where)
    explain_singular_task(model, state, where)
