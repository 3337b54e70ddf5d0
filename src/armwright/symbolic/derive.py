"""The equation of motion in SymPy, from the graph that the compiled code is made from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from armwright.errors import InputError
from armwright.mechanics.dynamics import coriolis_matrix, gravity_torque
from armwright.mechanics.kinematics import jacobian
from armwright.mechanics.mass import mass_matrix
from armwright.model.model import WORLD, Model
from armwright.robot.robot import Robot, require_robot
from armwright.symbolic.symbols import with_symbols
from armwright.trace import Argument, trace
from armwright.values import Array, as_flag

if TYPE_CHECKING:
    from armwright.symbolic.equations import Equations

MOST_MOVING_JOINTS = 40
_MOST_JOINTS_IN_CLOSED_FORM = 3  # with one more, an entry can run to thousands of terms


def derive(robot: Robot, *, symbolic: bool = False, frame: str | None = None) -> Equations:
    """M, C, g and a frame's Jacobian J, as SymPy matrices. The default frame is the tip.

    With `symbolic`, lengths, masses, inertias and gravity are symbols too. Up to three joints give closed
    forms; more give a list of `assignments`, in whose symbols the matrices are written.
    """
    import sympy

    from armwright.symbolic.closed_form import closed_forms
    from armwright.symbolic.equations import Equations, matrix
    from armwright.symbolic.expressions import assignments

    require_robot("derive", robot)
    model, tip = robot.model, robot.model.frame_name(frame)
    if len(model.bodies) > MOST_MOVING_JOINTS:
        raise InputError(
            f"derive takes {MOST_MOVING_JOINTS} moving joints, not {len(model.bodies)}. Lock some."
        )
    values: dict[str, float] = {}
    if as_flag("symbolic", symbolic):
        with_symbols(model, tip, values.setdefault)

    def terms(q: Array, qd: Array, numbers: Array) -> tuple[Array, ...]:
        named = dict(zip(values, numbers, strict=True))
        m = with_symbols(model, tip, lambda name, _: named[name]) if symbolic else model
        return mass_matrix(m, q), coriolis_matrix(m, q, qd), gravity_torque(m, q), jacobian(m, q, tip)

    q, qd = (sympy.symbols(f"{stem}1:{model.dof + 1}", seq=True) if model.dof else () for stem in ("q", "qd"))
    symbols = {"q": q, "qd": qd, "numbers": tuple(map(sympy.Symbol, values))}
    program = trace(terms, [Argument(name, (len(group),)) for name, group in symbols.items()])
    nodes, results = program.nodes(program.root), [x for result in program.results for x in result.values]
    by_argument = list(symbols.values())
    inputs = {x.number: by_argument[x.detail[0]][x.detail[1]] for x in nodes if x.op == "input"}

    lines: list[tuple[Any, Any]] = []
    depth = max((len(model.chain(i)) for i in range(len(model.bodies))), default=0)
    if model.dof <= _MOST_JOINTS_IN_CLOSED_FORM and depth <= _MOST_JOINTS_IN_CLOSED_FORM + 1:
        groups = dict(zip(q, _parallel_groups(model), strict=True))
        entries = closed_forms(nodes, results, inputs, groups, fractions=symbolic)
    else:
        lines, entries = assignments(nodes, results, inputs)
    stream = iter(entries)
    M, C, g, J = (matrix(result.shape, stream) for result in program.results)
    own = {sympy.Symbol(name): float(value) for name, value in values.items()}
    return Equations(M, C, g, J, q, qd, tuple(lines), own, model.joint_names, tip)


def _parallel_groups(model: Model) -> list[int]:
    """For each free joint, a label that it shares with its neighbours on parallel axes."""
    groups = list(range(model.dof))
    for body in model.bodies:
        if body.parent != WORLD and abs(body.placement.rotation[2, 2]) == 1.0:
            groups[body.coordinate] = groups[model.bodies[body.parent].coordinate]
    return groups
