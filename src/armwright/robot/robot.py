"""The robot that users hold. Its methods name a function of `mechanics` to compile, or an edit to make."""

from __future__ import annotations

import functools
import reprlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, Self, TypeVar

from numpy.typing import ArrayLike

from armwright.backends import Call, Compiled, native
from armwright.backends.arguments import Explain
from armwright.errors import InputError
from armwright.findings import warn_of
from armwright.foreign import shielded
from armwright.formats.reading import Source, load_findings, lock_findings, read_description
from armwright.mechanics import derivatives, dexterity, dynamics, kinematics, mass
from armwright.mechanics.derivatives import ForwardDynamicsDerivatives, InverseDynamicsDerivatives
from armwright.model import carried, edits
from armwright.model.build import build_model
from armwright.model.description import Description, Shape
from armwright.model.model import WORLD, Limits, Model
from armwright.model.parameters import (
    describe_parameters,
    link_inertia,
    link_inertias,
    parameter_findings,
    parameter_names,
    parameter_units,
    parameter_vector,
    parameters_of,
)
from armwright.results import Shown
from armwright.robot.terms import (
    Axes,
    RowKind,
    WrenchesLike,
    compile_term,
    explain_no_mass,
    explain_singular_mass,
    explain_singular_task,
    explain_singular_task_inertia,
)
from armwright.spatial import Transform
from armwright.spatial.inertia import as_body, inertia_fault, is_physical, pseudo_inertia
from armwright.spatial.poses import as_transform
from armwright.trace import Argument, Scalar, is_tracing
from armwright.values import Array, as_array, as_flag

if TYPE_CHECKING:
    from armwright.robot.report import RobotReport
    from armwright.scene.obstacles import Obstacle

Made = TypeVar("Made")
Pose = ArrayLike | Transform  # 4 × 4, SciPy's RigidTransform, or a position alone

_MOST_CACHED = 1024
_DAMPING = 0.01
_UNDAMPED = 0.0
_ORIGIN = (0.0, 0.0, 0.0)


class Cache(Protocol):
    def __call__(self, make: Callable[..., Made], /, *args: Any, **keywords: Any) -> Made: ...


class Robot(Shown):
    """A fixed-base arm, or tree of joints. It is immutable, thread-safe and picklable.

    Every method takes one state or, on leading axes that broadcast, a batch, and compiles on first use.
    """

    description: Description
    model: Model

    def __init__(self, description: Description) -> None:
        if not isinstance(description, Description):
            raise InputError("A Robot is made from a Description. To read a file, use armwright.load.")
        self.__dict__.update(description=description, model=build_model(description))

    @property
    def name(self) -> str:
        """As the description gives it."""
        return self.description.name

    @property
    def dof(self) -> int:
        """The number of free joints."""
        return self.model.dof

    @property
    def joint_names(self) -> tuple[str, ...]:
        """The free joints, in the order of `q`."""
        return self.model.joint_names

    @property
    def moving_joint_names(self) -> tuple[str, ...]:
        """The free joints and their mimic joints, parents first."""
        return tuple(body.joint for body in self.model.bodies)

    @property
    def frame_names(self) -> tuple[str, ...]:
        """Every name that a `frame` argument takes."""
        return tuple(self.model.frames)

    @property
    def tip(self) -> str | None:
        """The default frame, if one was given or is evident."""
        return self.model.tips[0] if len(self.model.tips) == 1 else None

    @property
    def limits(self) -> Limits:
        """`lower`, `upper`, `velocity`, `acceleration`, `jerk` and `effort` by joint; infinite if unknown.

        Plans keep to `soft_lower` and `soft_upper`, which lie within the first two.
        """
        return self.model.limits

    @property
    def gravity(self) -> Array:
        """In m/s² and world axes."""
        return self.model.gravity

    @functools.cached_property
    def cached(self) -> Cache:
        """`cached(make, *args)` is `make(robot, *args)`, made once. The arguments must hash."""
        return functools.lru_cache(_MOST_CACHED)(
            lambda make, /, *args, **named: shielded(make)(self, *args, **named)
        )

    def kernel(self, function: Callable[..., Any], arguments: Sequence[Argument], **options: Any) -> Compiled:
        """`Compiled(function, model, arguments, **options)`, made once for this robot."""
        return self.cached(_kernel, function, *arguments, **options)

    def term(
        self,
        function: Callable[..., Any],
        arrays: Mapping[str, Any],
        wrenches: WrenchesLike = None,
        parameters: ArrayLike | None = None,
        *,
        shapes: Mapping[str, tuple[int, ...]] | None = None,
        rows: RowKind | None = None,
        explain: Explain | None = None,
        **options: Hashable,
    ) -> Any:
        """The `Call` of `function(model, *arrays, **options)`, with any wrenches and parameters as inputs.

        It is for a `@native` method to return. An array has one value a joint unless `shapes` names it.
        """
        if wrenches is not None and not isinstance(wrenches, Mapping):
            raise InputError("wrenches must map frame names to wrenches, as in {robot.tip: wrench}.")
        values = (*arrays.values(), *(wrenches or {}).values(), *([] if parameters is None else [parameters]))
        form = (*arrays,), (*(shapes or {}).items(),), (*(wrenches or ()),), parameters is not None
        try:
            return Call(self.cached(_term, function, *form, rows, is_tracing(), explain, **options), values)
        except TypeError:
            raise InputError(f"These options must each be a single name or value: {options}.") from None

    def _task_term(
        self, function: Callable[..., Any], arrays: dict[str, Any], default: float, **options: Any
    ) -> Any:
        """The `default` damping is compiled in, which spares the call all Python. Another is an input."""
        if arrays["damping"] is default:
            options["damping"] = arrays.pop("damping")
        shapes: dict[str, tuple[int, ...]] = {"damping": ()}
        if "twist" in arrays:
            shapes["twist"] = (len(dexterity.task_rows(options["task"])),)
        return self.term(function, arrays, shapes=shapes, **options)

    def tree_flatten(self) -> tuple[tuple[Model], type[Self]]:
        """In compiled code, such as a controller's step, a robot is its model."""
        return (self.model,), type(self)

    @staticmethod
    def tree_unflatten(cls: type[Robot], children: tuple[Model]) -> Robot:
        robot = object.__new__(cls)
        robot.__dict__.update(model=children[0])
        return robot

    def __reduce__(self) -> tuple[type[Self], tuple[Description]]:
        return type(self), (self.description,)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(
            f"A robot cannot be changed, so {name!r} cannot be set. Its edits return a new one."
        )

    def __repr__(self) -> str:
        return f"<Robot {self.name!r}: {self.dof} joints{f', tip {self.tip!r}' if self.tip else ''}>"

    def report(self) -> RobotReport:
        from armwright.robot.report import RobotReport

        return RobotReport(self)

    # Kinematics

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
    def center_of_mass(self, q: ArrayLike, *, with_base: bool = False, link: str | None = None) -> Array:
        """The centre of mass of the moving links, in the world; `with_base` counts the fixed links too.

        `link` picks one moving link, with all that is fixed to it.
        """
        with_base = as_flag("with_base", with_base)
        return self.term(
            kinematics.center_of_mass, {"q": q}, explain=explain_no_mass, with_base=with_base, link=link
        )

    @native
    def center_of_mass_jacobian(
        self, q: ArrayLike, *, with_base: bool = False, link: str | None = None
    ) -> Array:
        """The 3 × dof matrix from joint velocities to the velocity of `center_of_mass`."""
        term, with_base = kinematics.center_of_mass_jacobian, as_flag("with_base", with_base)
        return self.term(term, {"q": q}, explain=explain_no_mass, with_base=with_base, link=link)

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
        arrays = {"q": q, "twist": twist, "damping": damping}
        options = {"frame": frame, "axes": axes, "task": task, "explain": explain_singular_task}
        return self._task_term(dexterity.resolved_rate, arrays, _DAMPING, **options)

    # Dynamics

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
        term = dynamics.inverse_mass_matrix
        return self.term(term, {"q": q}, parameters=parameters, rows="sparse", explain=explain_singular_mass)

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
        """g(q): the torques that hold the arm still, against its weight and its springs."""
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
        return self.term(dynamics.kinetic_energy, {"q": q, "qd": qd}, parameters=parameters)

    @native
    def potential_energy(self, q: ArrayLike, *, parameters: ArrayLike | None = None) -> Scalar:
        """Of the springs and the moving links, in J. Height counts from the world's origin."""
        return self.term(dynamics.potential_energy, {"q": q}, parameters=parameters)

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
        state = {"q": q, "qd": qd, "qdd": qdd}
        return self.term(dynamics.joint_wrenches, state, wrenches, parameters, axes=axes)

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
        options = {"frame": frame, "axes": axes, "task": task, "explain": explain_singular_task_inertia}
        return self._task_term(dexterity.task_inertia, {"q": q, "damping": damping}, _UNDAMPED, **options)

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
        arrays = {"q": q, "damping": damping}
        options = {"frame": frame, "axes": axes, "task": task, "explain": explain_singular_task_inertia}
        return self._task_term(dexterity.nullspace_projector, arrays, _UNDAMPED, rows="sparse", **options)

    # Derivatives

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

    # Inertial and drive parameters, and the regressors that they multiply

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
        vector = parameter_vector(self.model, parameters)
        robot = type(self)(describe_parameters(self.description, self.model, vector))
        warn_of(parameter_findings(self.model, vector))
        return robot

    def pseudo_inertia(self, link: str, parameters: ArrayLike | Mapping[str, float] | None = None) -> Array:
        """A moving link's 4 × 4 matrix ∫ [r; 1] [r; 1]ᵀ dm, in its frame."""
        return pseudo_inertia(link_inertia(self.model, link, parameters))

    def is_physical(
        self, link: str | None = None, parameters: ArrayLike | Mapping[str, float] | None = None
    ) -> bool:
        """Whether a moving link's `pseudo_inertia`, or every one's, is positive semidefinite."""
        if link is None:
            return all(map(is_physical, link_inertias(self.model, parameters).values()))
        return is_physical(link_inertia(self.model, link, parameters))

    # Edits, each of which returns a new robot

    def rigid(self) -> Self:
        """The rigid bodies alone: no rotor inertia, friction, spring or other term of a drive."""
        return type(self)(edits.rigid(self.description))

    def with_drives(self, joints: Iterable[str] | None = None, **terms: ArrayLike) -> Self:
        """With these of `Drive`'s terms set on some free joints, by default all. Other terms stay.

        Each is one value, or one for each of the joints, as seen from the joint side.
        """
        return type(self)(edits.set_drives(self.description, edits.chosen(self.joint_names, joints), terms))

    def with_limits(
        self,
        joints: Iterable[str] | None = None,
        *,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        velocity: ArrayLike | None = None,
        acceleration: ArrayLike | None = None,
        jerk: ArrayLike | None = None,
        effort: ArrayLike | None = None,
        soft_lower: ArrayLike | None = None,
        soft_upper: ArrayLike | None = None,
    ) -> Self:
        """With these limits set on some joints, by default all the free ones. Other limits stay.

        Each is one value, or one for each of the joints. An infinite one is no limit. A mimic joint's limits
        go on binding its leader; name it to change them.
        """
        ends = {"lower": lower, "upper": upper, "soft_lower": soft_lower, "soft_upper": soft_upper}
        rates = {"velocity": velocity, "acceleration": acceleration, "jerk": jerk, "effort": effort}
        given = {key: x for key, x in (ends | rates).items() if x is not None}
        names = edits.chosen(self.joint_names, joints, self.moving_joint_names)
        return type(self)(edits.set_limits(self.description, names, given))

    def with_gear_ratio(self, ratio: ArrayLike) -> Self:
        """With the same motors behind other gearboxes: one ratio, or one a joint.

        Rotor inertia and friction are taken to be the motor's, and scale with the ratio. Limits stay.
        """
        return type(self)(edits.regear(self.description, self.joint_names, ratio))

    def with_transmission(self, matrix: ArrayLike) -> Self:
        """With motor angles = matrix @ q, which sets gear ratios and couplings. Joint-side terms stay."""
        return type(self)(edits.set_transmission(self.description, self.joint_names, matrix))

    @property
    def transmission(self) -> Array:
        """The matrix for which motor angles = transmission @ q."""
        return self.model.drives.gear_ratio[:, None] * self.model.drives.coupling

    def with_gravity(self, vector: ArrayLike) -> Self:
        """Under another gravity, in m/s² and world axes."""
        return type(self)(replace(self.description, gravity=as_array("Gravity", vector, (3,))))

    def with_payload(
        self,
        mass: float,
        com: ArrayLike = _ORIGIN,
        inertia: ArrayLike | None = None,
        frame: str | None = None,
        *,
        shape: Obstacle | Iterable[Obstacle | Shape] | None = None,
    ) -> Self:
        """Carrying `mass` (kg) at `com` in a frame, by default the tip, in place of any payload there.

        `inertia` is about the centre of mass, in the frame's axes: 3 × 3, its diagonal, or None for a point.
        `shape` is a `Box` or other solid in that frame, or several. Without one, a sphere is assumed.
        """
        payload = as_body("The payload", mass, com, inertia)
        if fault := inertia_fault(payload):
            raise InputError(f"The payload {fault}.")
        link = self.model.frame_name(frame)
        shapes = self._shapes(link, shape, carried.payload_sphere(payload))
        description = carried.with_payload_shapes(self.description, link, shapes)
        return type(self)(replace(description, payloads={**description.payloads, link: payload}))

    def with_tip(self, frame: str) -> Self:
        """With another default frame."""
        return type(self)(replace(self.description, tip=self.model.frame_name(frame)))

    def with_tool(
        self,
        pose: Pose,
        name: str = "tcp",
        frame: str | None = None,
        *,
        shape: Obstacle | Iterable[Obstacle | Shape] | None = None,
    ) -> Self:
        """With a new tip `name` at `pose` in a frame, by default the present tip.

        `shape` is a `Box` or other solid, or several, in that same frame. Without one, a sphere is assumed.
        """
        origin, link = as_transform("The tool's pose", pose), self.model.frame_name(frame)
        shapes = self._shapes(link, shape, carried.tool_sphere(origin.translation))
        moved = [replace(x, origin=origin.inverse() @ x.origin) for x in shapes]
        description = edits.add_frame(self.description, name, link, origin)
        return type(self)(replace(carried.with_tool_shapes(description, name, moved), tip=name))

    def _shapes(
        self, link: str, given: Obstacle | Iterable[Obstacle | Shape] | None, assumed: list[Shape]
    ) -> list[Shape]:
        if given is None:
            return [] if self.model.frames[link].body == WORLD else assumed
        from armwright.scene.shapes import as_shapes

        return as_shapes(given)

    def with_base(self, pose: Pose) -> Self:
        """With its root link at `pose` in the world, as on a wall or ceiling. Gravity stays as it is."""
        return type(self)(replace(self.description, base=as_transform("The base pose", pose)))

    def with_locked(self, positions: Mapping[str, float]) -> Self:
        """With these joints, and those that mimic them, held still and gone from `q`."""
        robot = type(self)(edits.lock(self.description, positions))
        warn_of(note for note in lock_findings(robot.description) if note.subject in positions)
        return robot

    def with_joint_order(self, names: Iterable[str]) -> Self:
        """With the free joints in this order in `q`."""
        return type(self)(replace(self.description, order=tuple(names)))

    def with_attached(
        self, part: Robot | Source, frame: str | None = None, pose: Pose = _ORIGIN, prefix: str = ""
    ) -> Self:
        """With a gripper or other robot fixed at `pose` in a frame, by default the tip.

        `part` is a robot or what `load` takes. Its names gain `prefix`, and its joints come last in `q`.
        Its tool frame becomes the tip, if it has one.
        """
        added = part.description if isinstance(part, Robot) else read_description(part)
        origin = as_transform("The attached part's pose", pose)
        robot = type(self)(
            edits.attach(self.description, added, self.model.frame_name(frame), origin, str(prefix))
        )
        if not isinstance(part, Robot):
            warn_of(note for note in load_findings(added) if note.code != "free-base")
        return robot


def require_robot(what: str, robot: object) -> None:
    """`what` names the function that was given it."""
    if not isinstance(robot, Robot):
        raise InputError(f"{what} takes a Robot, as armwright.load returns, not {reprlib.repr(robot)}.")


def _kernel(robot: Robot, function: Callable[..., Any], *arguments: Argument, **options: Any) -> Compiled:
    return Compiled(function, robot.model, arguments, **options)


def _term(robot: Robot, *form: Any, **options: Any) -> Compiled:
    return compile_term(robot.model, *form, **options)
