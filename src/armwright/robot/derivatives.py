"""`Robot`'s derivatives."""

from numpy.typing import ArrayLike

from armwright.backends import native
from armwright.mechanics import derivatives
from armwright.mechanics.derivatives import ForwardDynamicsDerivatives, InverseDynamicsDerivatives
from armwright.robot.base import RobotBase
from armwright.robot.terms import Axes, WrenchesLike, explain_singular_mass
from armwright.values import Array


class Derivatives(RobotBase):
    @native
    def inverse_dynamics_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        *,
        wrenches: WrenchesLike = None,
        axes: Axes = "world",
        parameters: ArrayLike | None = None,
    ) -> InverseDynamicsDerivatives:
        """`.dq`, `.dqd` and `.dqdd` of `inverse_dynamics`.

        Dry friction adds nothing, even at its jump at rest.
        """
        state = {"q": q, "qd": qd, "qdd": qdd}
        return self.term(
            derivatives.inverse_dynamics_derivatives, state, wrenches, parameters, rows="sparse", axes=axes
        )

    @native
    def inverse_dynamics_parameter_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        *,
        wrenches: WrenchesLike = None,
        axes: Axes = "world",
        parameters: ArrayLike | None = None,
    ) -> Array:
        """The derivative of `inverse_dynamics` by `parameters`: `regressor`, but for `load_friction`."""
        term, state = derivatives.inverse_dynamics_parameter_derivatives, {"q": q, "qd": qd, "qdd": qdd}
        return self.term(term, state, wrenches, parameters, rows="sparse", axes=axes)

    @native
    def forward_dynamics_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        tau: ArrayLike,
        *,
        wrenches: WrenchesLike = None,
        axes: Axes = "world",
        parameters: ArrayLike | None = None,
    ) -> ForwardDynamicsDerivatives:
        """`.dq`, `.dqd` and `.dtau` of `forward_dynamics`."""
        term, state = derivatives.forward_dynamics_derivatives, {"q": q, "qd": qd, "tau": tau}
        return self.term(
            term, state, wrenches, parameters, rows="dense", explain=explain_singular_mass, axes=axes
        )

    @native
    def forward_dynamics_parameter_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        tau: ArrayLike,
        *,
        wrenches: WrenchesLike = None,
        axes: Axes = "world",
        parameters: ArrayLike | None = None,
    ) -> Array:
        """The dof × parameters derivative of `forward_dynamics` by `parameters`."""
        term, state = derivatives.forward_dynamics_parameter_derivatives, {"q": q, "qd": qd, "tau": tau}
        return self.term(
            term, state, wrenches, parameters, rows="dense", explain=explain_singular_mass, axes=axes
        )

    @native
    def pose_derivatives(
        self, q: ArrayLike, frame: str | None = None, relative_to: str | None = None
    ) -> Array:
        """The 4 × 4 × dof derivative of `pose` by q."""
        return self.term(derivatives.pose_derivatives, {"q": q}, frame=frame, relative_to=relative_to)

    @native
    def pose_geometry_derivatives(self, q: ArrayLike, frame: str | None = None) -> Array:
        """The derivative of `pose` by where the joints are mounted, for calibration.

        Its last axis has six entries for each of `moving_joint_names`: shifts along the x, y and z of that
        joint's origin, then turns about them.
        """
        return self.term(derivatives.pose_geometry_derivatives, {"q": q}, frame=frame)
