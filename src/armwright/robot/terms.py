"""What the terms of the equation of motion share: optional wrenches and parameters, and a layout of rows."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.backends.arguments import Explain
from armwright.errors import InputError, SingularError
from armwright.mechanics import derivatives, dexterity, dynamics, mass
from armwright.mechanics.kinematics import check_axes
from armwright.mechanics.mass_solver import require_masses, require_regular_mass
from armwright.model.model import Model
from armwright.model.parameters import parameter_count, with_parameters
from armwright.trace import Argument
from armwright.trace.lanes import with_spare_lanes
from armwright.values import Array

Axes = Literal["world", "local"]
WrenchesLike = Mapping[str, ArrayLike] | Mapping[str | None, ArrayLike] | None  # None names the tip
# A term with rows takes a layout. They are sparse if a row involves just one joint's own branch.
RowKind = Literal["sparse", "dense"]

# Pairs of a joint and a body that it moves. Above it a batch loops over the rows, which compiles in O(n).
_MOST_PAIRS_UNROLLED = 60
_NEED_MASSES = {
    *(dynamics.inverse_dynamics, dynamics.forward_dynamics, dynamics.gravity_torque, dynamics.joint_wrenches),
    *(
        mass.mass_matrix,
        dynamics.inverse_mass_matrix,
        dynamics.mass_matrix_derivative,
        dynamics.coriolis_matrix,
    ),
    *(
        dynamics.kinetic_energy,
        dynamics.potential_energy,
        dexterity.task_inertia,
        dexterity.nullspace_projector,
    ),
    *(derivatives.inverse_dynamics_derivatives, derivatives.forward_dynamics_derivatives),
    derivatives.forward_dynamics_parameter_derivatives,
}


def compile_term(
    model: Model,
    term: Callable[..., Any],
    names: tuple[str, ...],
    shapes: tuple[tuple[str, tuple[int, ...]], ...],
    frames: tuple[str, ...],
    has_parameters: bool,
    rows: RowKind | None,
    nested: bool,
    explain: Explain | None,
    **options: Any,
) -> Compiled:
    """Its arguments are those named, a wrench on each frame, and parameters. A `nested` one is inlined."""
    if term in _NEED_MASSES and not has_parameters:
        require_masses(model)
    if "axes" in options:
        check_axes(options["axes"])  # also where no wrench makes use of them
    arguments = [Argument(name, dict(shapes).get(name, (model.dof,))) for name in names]
    arguments += [Argument(f"wrenches[{frame!r}]", (6,)) for frame in frames]
    if has_parameters:
        arguments.append(Argument("parameters", (parameter_count(model),)))
    if rows:
        pairs = sum(len(model.chain(i)) for i in range(len(model.bodies)))
        small = rows == "sparse" and pairs <= _MOST_PAIRS_UNROLLED
        options["layout"] = "unrolled" if nested else "direct" if small else "loop"
    return Compiled(
        _evaluate,
        model,
        arguments,
        explain=explain,
        single=_evaluate_in_lanes if rows else with_spare_lanes(_evaluate),
        term=term,
        frames=tuple(map(model.frame_name, frames)),
        has_parameters=has_parameters,
        **options,
    )


def explain_singular_mass(model: Model, state: dict[str, Array], where: str) -> None:
    if "parameters" in state:
        model, where = with_parameters(model, state["parameters"]), f" with these parameters{where}"
    require_regular_mass(model, state["q"], where)


def explain_no_mass(model: Model, state: dict[str, Array], where: str) -> None:
    if not sum(body.inertia.mass for body in model.bodies):
        raise InputError("There is no centre of mass: the moving links have no mass. Give them inertias.")


def explain_singular_task(model: Model, state: dict[str, Array], where: str) -> None:
    raise SingularError(
        f"The Jacobian is singular{where}: the frame cannot move in all of the task's directions. Give a "
        "larger damping, or a smaller task, such as 'position' or 'x y'."
    )


def explain_singular_task_inertia(model: Model, state: dict[str, Array], where: str) -> None:
    explain_singular_mass(model, state, where)
    explain_singular_task(model, state, where)


def _evaluate(
    model: Model,
    *arrays: Array,
    term: Callable[..., Any],
    frames: tuple[str, ...],
    has_parameters: bool,
    **options: Any,
) -> Any:
    state = list(arrays)
    if has_parameters:
        model = with_parameters(model, state.pop())
    for frame in reversed(frames):
        wrenches = options.setdefault("wrenches", {})
        wrenches[frame] = wrenches.get(frame, 0.0) + state.pop()  # None and the tip's name are one frame
    return term(model, *state, **options)


def _evaluate_in_lanes(model: Model, *arrays: Array, **options: Any) -> Any:
    options["layout"] = "lanes"
    return _evaluate(model, *arrays, **options)
