"""`Robot`'s kinematics."""

from numpy.typing import ArrayLike

from armwright.backends import native
from armwright.errors import SingularError
from armwright.mechanics import dexterity, energy, kinematics
from armwright.model.model import Model
from armwright.robot.base import RobotBase
from armwright.robot.terms import Axes
from armwright.trace import Scalar
from armwright.values import Array, as_flag

_DAMPING = 0.01


class Kinematics(RobotBase):
    @native
    def pose(self, q: ArrayLike, frame: str | None = None, relative_to: str | None = None) -> Array:
        """The 4 × 4 pose of a frame, in the world or in the frame `relative_to`. The default is the tip's."""
        return self.term(kinematics.pose, {"q": q}, frame=frame, relative_to=relative_to)

    @native
    def poses(self, q: ArrayLike) -> Array:
        """The pose of every frame in the world, in the order of `frame_names`."""
        return self.term(kinematics.poses, {"q": q})

    @native
    def jacobian(self, q: ArrayLike, frame: str | None = None, axes: Axes = "world") -> Array:
        """The 6 × dof matrix from joint velocities to the twist of a frame's origin, linear part first.

        The twist is in the world's axes, or in the frame's own with `axes="local"`.
        """
        return self.term(kinematics.jacobian, {"q": q}, frame=frame, axes=axes)

    @native
    def jacobian_derivative(
        self, q: ArrayLike, qd: ArrayLike, frame: str | None = None, axes: Axes = "world"
    ) -> Array:
        """The time derivative of `jacobian`."""
        return self.term(kinematics.jacobian_derivative, {"q": q, "qd": qd}, frame=frame, axes=axes)

    @native
    def velocity(self, q: ArrayLike, qd: ArrayLike, frame: str | None = None, axes: Axes = "world") -> Array:
        """J qd: the velocity of a frame's origin, then its angular velocity."""
        return self.term(kinematics.velocity, {"q": q, "qd": qd}, frame=frame, axes=axes)

    @native
    def acceleration(
        self, q: ArrayLike, qd: ArrayLike, qdd: ArrayLike, frame: str | None = None, axes: Axes = "world"
    ) -> Array:
        """The acceleration of a frame's origin through the world, then its angular acceleration."""
        return self.term(kinematics.acceleration, {"q": q, "qd": qd, "qdd": qdd}, frame=frame, axes=axes)

    @native
    def center_of_mass(self, q: ArrayLike, *, with_base: bool = False) -> Array:
        """The centre of mass of the moving links, in the world; `with_base` counts the fixed links too."""
        return self.term(
            energy.center_of_mass,
            {"q": q},
            explain=energy.require_mass,
            with_base=as_flag("with_base", with_base),
        )

    @native
    def center_of_mass_jacobian(self, q: ArrayLike, *, with_base: bool = False) -> Array:
        """The 3 × dof matrix from joint velocities to the velocity of `center_of_mass`."""
        return self.term(
            energy.center_of_mass_jacobian,
            {"q": q},
            explain=energy.require_mass,
            with_base=as_flag("with_base", with_base),
        )

    @native
    def manipulability(
        self, q: ArrayLike, frame: str | None = None, axes: Axes = "world", task: str = "pose"
    ) -> Scalar:
        """√det(J Jᵀ): the product of the Jacobian's singular values, over the joints that move the frame.

        `task` picks its rows: "pose", "position", "orientation", or directions such as "x y rz".
        """
        return self.term(dexterity.manipulability, {"q": q}, frame=frame, axes=axes, task=task)

    @native
    def singularity_distance(
        self, q: ArrayLike, frame: str | None = None, axes: Axes = "world", task: str = "pose"
    ) -> Scalar:
        """The least of those singular values: how far the Jacobian is from one that has lost a direction."""
        return self.term(dexterity.singularity_distance, {"q": q}, frame=frame, axes=axes, task=task)

    @native
    def wrench_torque(
        self, q: ArrayLike, wrench: ArrayLike, frame: str | None = None, axes: Axes = "world"
    ) -> Array:
        """Jᵀ wrench: the joint torques that make a frame exert a force and a torque at its origin."""
        arrays = {"q": q, "wrench": wrench}
        return self.term(kinematics.wrench_torque, arrays, shapes={"wrench": (6,)}, frame=frame, axes=axes)

    @native
    def resolved_rate(
        self,
        q: ArrayLike,
        twist: ArrayLike,
        frame: str | None = None,
        axes: Axes = "world",
        task: str = "pose",
        damping: ArrayLike = _DAMPING,
    ) -> Array:
        """The joint velocities Jᵀ (J Jᵀ + damping² 1)⁻¹ twist, for a twist of the task's directions.

        Their norm is never above |twist| / (2 damping). With no damping this is the pseudo-inverse.
        """
        return self._damped(
            dexterity.resolved_rate,
            {"q": q, "twist": twist},
            damping,
            _DAMPING,
            shapes={"twist": (len(dexterity.task_rows(task)),)},
            explain=explain_singular_task,
            frame=frame,
            axes=axes,
            task=task,
        )


def explain_singular_task(model: Model, state: dict[str, Array], where: str) -> None:
    raise SingularError(
        f"The Jacobian is singular{where}: the frame cannot move in all of the task's directions. Give a "
        "larger damping, or a smaller task, such as 'position' or 'x y'."
    )
