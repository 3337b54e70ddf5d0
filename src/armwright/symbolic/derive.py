"""The equation of motion in SymPy, from the graph that the compiled code is made from."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import sympy

from armwright.errors import InputError
from armwright.mechanics.derivatives import by_parameters
from armwright.mechanics.dynamics import coriolis_matrix
from armwright.mechanics.friction import rotor_torque
from armwright.mechanics.kinematics import body_poses, first_moment, jacobian
from armwright.mechanics.mass import mass_matrix
from armwright.mechanics.mass_solver import require_masses
from armwright.mechanics.newton_euler import rigid_torque
from armwright.mechanics.springs import spring_energy, spring_torque
from armwright.model.drive import SPRING_FORCES
from armwright.model.model import WORLD, Model
from armwright.model.parameters import LINK_UNITS, parameter_names
from armwright.robot.robot import Robot, require_robot
from armwright.spatial import Inertia, Transform
from armwright.symbolic.equations import Equations
from armwright.symbolic.expressions import assignments, closed_forms, expression
from armwright.trace import Argument, Scalar, trace
from armwright.values import Array, as_flag

MOST_MOVING_JOINTS = 40
_MOST_JOINTS_IN_CLOSED_FORM = 3  # with one more, an entry can run to thousands of terms
_MOST_PLANAR_JOINTS = 6  # where all turn about parallel axes, or slide
Symbolise = Callable[[str, float], Scalar]  # what stands for the number of that name

_ROUNDING = 1e-12  # relative; what rounding leaves of a zero


def derive(
    robot: Robot, *, symbolic: bool = False, frame: str | None = None, regressor: bool = False
) -> Equations:
    """M, C, g, the energies T and V, and a frame's Jacobian J, in SymPy. The default frame is the tip.

    With `symbolic`, lengths, masses, inertias and gravity are symbols too. `regressor` adds Y. Up to three
    joints give closed forms, as do six that turn about parallel axes or slide, like a SCARA's. More give a
    list of `assignments`, in whose symbols the matrices are written.
    """
    require_robot("derive", robot)
    model, tip = robot.model, robot.model.frame_name(frame)
    if len(model.bodies) > MOST_MOVING_JOINTS:
        raise InputError(
            f"derive takes {MOST_MOVING_JOINTS} moving joints, not {len(model.bodies)}. Lock some."
        )
    require_masses(model)
    values: dict[str, float] = {}
    if as_flag("symbolic", symbolic):
        with_symbols(model, tip, values.setdefault)

    def named_model(numbers: Array) -> Model:
        named = dict(zip(values, numbers, strict=True))
        return with_symbols(model, tip, lambda name, _: named[name]) if symbolic else model

    # Friction is no part of the equations. A cylinder is no polynomial in sines and cosines, so the springs
    # are written out apart.
    names = np.array(parameter_names(model) if as_flag("regressor", regressor) else (), dtype=str)
    kinds = np.array([name.rpartition(".")[2] for name in names], dtype=str)
    inertial, sprung = np.isin(kinds, [*LINK_UNITS, "rotor_inertia"]), np.isin(kinds, SPRING_FORCES)

    def columns(m: Model, torque: Callable[[Model], Array], chosen: Array) -> Array:
        if not chosen.any():
            return np.zeros((model.dof, 0))
        return np.array(list(map(by_parameters(m, torque), np.eye(model.dof))))[:, chosen]

    def terms(q: Array, qd: Array, qdd: Array, numbers: Array) -> tuple[Array, ...]:
        m, rest = named_model(numbers), np.zeros(model.dof)
        return (
            mass_matrix(m, q),
            coriolis_matrix(m, q, qd),
            rigid_torque(m, q, rest, rest),
            jacobian(m, q, tip),
            np.array([0.5 * (qd @ mass_matrix(m, q) @ qd), -m.gravity @ first_moment(m, q)]),
            columns(m, lambda m: rigid_torque(m, q, qd, qdd) + rotor_torque(m.drives, qdd), inertial),
        )

    def spring_terms(q: Array, qd: Array, qdd: Array, numbers: Array) -> tuple[Array, ...]:
        m = named_model(numbers)
        energy = np.array([0.0, spring_energy(m.drives, q)])
        return spring_torque(m.drives, q), energy, columns(m, lambda m: spring_torque(m.drives, q), sprung)

    q, qd, qdd = (
        tuple(sympy.Symbol(f"{stem}{k + 1}") for k in range(model.dof)) for stem in ("q", "qd", "qdd")
    )
    symbols = {"q": q, "qd": qd, "qdd": qdd, "numbers": tuple(map(sympy.Symbol, values))}
    program, nodes, results, inputs = _traced(terms, symbols)

    lines: list[tuple[Any, Any]] = []
    if (groups := _closed_form_groups(model)) is not None:
        entries = closed_forms(nodes, results, inputs, dict(zip(q, groups, strict=True)), fractions=symbolic)
    else:
        lines, entries = assignments(nodes, results, inputs)
    M, C, g, J, energies, Y = _matrices(program, entries)
    program, _, results, inputs = _traced(spring_terms, symbols)
    springs, stored, by_spring = _matrices(program, [expression(x, inputs) for x in results])
    (T, V), own = energies + stored, {sympy.Symbol(name): float(value) for name, value in values.items()}
    found = Equations(M, C, g + springs, J, q, qd, tuple(lines), own, model.joint_names, tip, T, V)
    if not regressor:
        return found
    parameters = dict(
        zip(names[inertial | sprung].tolist(), robot.parameters[inertial | sprung].tolist(), strict=True)
    )
    return replace(found, Y=Y.row_join(by_spring), qdd=qdd, parameters=parameters)


def _matrices(program: Any, entries: list[Any]) -> list[sympy.Matrix]:
    """A vector is a column."""
    stream, shapes = iter(entries), ((*result.shape, 1)[:2] for result in program.results)
    return [sympy.Matrix(m, n, list(itertools.islice(stream, m * n))) for m, n in shapes]


def _traced(
    function: Callable[..., Any], symbols: dict[str, Any]
) -> tuple[Any, Any, list[Scalar], dict[int, Any]]:
    """The program, its nodes and its results, and the symbol of each input node."""
    program = trace(function, [Argument(name, (len(group),)) for name, group in symbols.items()])
    nodes, groups = program.nodes(program.root), list(symbols.values())
    inputs = {x.number: groups[x.detail[0]][x.detail[1]] for x in nodes if x.op == "input"}
    return program, nodes, [x for result in program.results for x in result.values], inputs


def _closed_form_groups(model: Model) -> list[int] | None:
    """For each free joint, a label that it shares with its neighbours on parallel axes; None if too many."""
    depth = max((len(model.chain(i)) for i in range(len(model.bodies))), default=0)
    if model.dof > _MOST_JOINTS_IN_CLOSED_FORM or depth > _MOST_JOINTS_IN_CLOSED_FORM + 1:
        poses = body_poses(model, np.zeros(model.dof))
        axes = np.array(
            [poses[i].rotation[:, 2] for i, x in enumerate(model.bodies) if not x.prismatic]
        ).reshape(-1, 3)
        planar = (np.abs(np.cross(axes, axes[:1])) < _ROUNDING).all()
        return [0] * model.dof if planar and len(model.bodies) <= _MOST_PLANAR_JOINTS else None
    groups = list(range(model.dof))
    for body in model.bodies:
        if body.parent != WORLD and abs(body.placement.rotation[2, 2]) == 1.0:
            groups[body.coordinate] = groups[model.bodies[body.parent].coordinate]
    return groups


def with_symbols(model: Model, frame: str, symbol: Symbolise) -> Model:
    """Each number that is not zero becomes `symbol(name, number)`. Links count from 1, and the base is 0.

    m2: a mass. l2, or l2x, l2y, l2z: the size of the offset from link 2 to the next joint or to `frame`,
    in link 2's axes. c2x: that of its centre of mass, unless it lies at such an offset. I2xx: its inertia
    about the centre of mass. Ir2: a rotor's. k2: a joint's parallel stiffness. g: gravity. Angles, directions
    and cylinders stay numbers.
    """
    bodies, tip = list(model.bodies), model.frames[frame]
    for i in range(WORLD, len(bodies)):
        R_body_link = np.eye(3) if i == WORLD else model.frames[bodies[i].link].placement.rotation
        children = [k for k, body in enumerate(bodies) if body.parent == i]
        ends = [model.bodies[k].placement for k in children] + ([tip.placement] if tip.body == i else [])
        points = _name_offsets([R_body_link.T @ end.translation for end in ends], i + 1, symbol)
        placed = [Transform(end.rotation, R_body_link @ p) for end, (_, p) in zip(ends, points, strict=True)]
        for k, placement in zip(children, placed, strict=False):
            bodies[k] = replace(bodies[k], placement=placement)
        if tip.body == i:
            tip = replace(tip, placement=placed[-1])
        if i != WORLD:
            inertia = _name_inertia(bodies[i].inertia.rotated(R_body_link.T), points, i + 1, symbol)
            bodies[i] = replace(bodies[i], inertia=inertia.rotated(R_body_link))

    rotors, springs = (
        np.array([symbol(f"{stem}{k}", x) if x else 0.0 for k, x in enumerate(values, 1)])
        for stem, values in (("Ir", model.drives.rotor_inertia), ("k", model.drives.parallel_stiffness))
    )
    strength = float(np.linalg.norm(model.gravity))
    return replace(
        model,
        bodies=tuple(bodies),
        frames={**model.frames, frame: tip},
        drives=replace(model.drives, rotor_inertia=rotors, parallel_stiffness=springs),
        gravity=model.gravity / strength * symbol("g", strength) if strength else model.gravity,
    )


def _name_offsets(offsets: list[Array], link: int, symbol: Symbolise) -> list[tuple[Array, Array]]:
    """Each offset, in numbers and in symbols."""
    offsets = [_rounded_to_zero(offset, np.abs(offset).max()) for offset in offsets]
    several, stems = sum(offset.any() for offset in offsets) > 1, []
    for number, offset in enumerate(offsets, 1):
        stem = f"l{link}_{number}" if several else f"l{link}"
        stems.append([stem + axis if np.count_nonzero(offset) > 1 else stem for axis in "xyz"])
    return [(offset, _sizes(offset, names, symbol)) for offset, names in zip(offsets, stems, strict=True)]


def _name_inertia(
    inertia: Inertia, points: list[tuple[Array, Array]], link: int, symbol: Symbolise
) -> Inertia:
    com = _rounded_to_zero(inertia.com, np.abs(inertia.com).max())
    same = [named for point, named in points if np.abs(point - com).max() <= _ROUNDING * np.abs(com).max()]
    mass = symbol(f"m{link}", inertia.mass) if inertia.mass else 0.0
    centre = same[0] if same else _sizes(com, [f"c{link}{axis}" for axis in "xyz"], symbol)
    central = _rounded_to_zero(inertia.central_tensor, np.abs(inertia.tensor).max())
    entries = [
        symbol(f"I{link}{'xyz'[row]}{'xyz'[column]}", central[row, column]) if central[row, column] else 0.0
        for row, column in zip(*np.triu_indices(3), strict=True)
    ]
    moment = np.zeros(3) if inertia.mass else inertia.moment  # which no centre of mass could give
    return Inertia.from_parameters(np.array([mass, *moment, *entries])).shifted(centre)


def _sizes(vector: Array, names: list[str], symbol: Symbolise) -> Array:
    """Symbols for the components' sizes, with their signs kept apart."""
    pairs = zip(names, vector.tolist(), strict=True)
    return np.array([symbol(name, abs(x)) * (1.0 if x > 0 else -1.0) if x else 0.0 for name, x in pairs])


def _rounded_to_zero(values: Array, scale: float) -> Array:
    return np.where(np.abs(values) > _ROUNDING * scale, values, 0.0)
