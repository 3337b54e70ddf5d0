"""One step of the plant under a held command.

A plant without damping or friction gets the classical RK4. Otherwise the same four stages follow a
semi-implicit pair of tableaux: inertia, springs and the bias torque are taken from the explicit one, while
friction and the change of position come from the implicit one. That is L-stable and of third order, and
a stuck joint has no velocity in any stage, so it does not creep.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from armwright.mechanics.dynamics import external_torque, frictionless_torque
from armwright.mechanics.friction import drive_efforts, dry_friction_level, viscous_slope
from armwright.mechanics.mass_solver import (
    UnformedMass,
    balancing_acceleration,
    factorise_joint_matrix,
    mass_in_drives,
)
from armwright.model.model import Model
from armwright.numerics.qp import Bounds, solve_qp
from armwright.simulation.forces import (
    bristle_friction,
    demanded_torque,
    limited,
    outside_wrenches,
    spring_torque,
)
from armwright.simulation.plant import Plant, PlantState
from armwright.simulation.stops import JointStops, overshoots
from armwright.trace import (
    Scalar,
    all_of,
    clip,
    equal,
    is_present,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    maximum,
    minimum,
    rint,
    row,
    scan,
    sign,
    sqrt,
    when,
    where,
)
from armwright.trace.derivatives import repeat
from armwright.trace.trees import as_vector, from_vector
from armwright.values import Array

LONGEST_SUBSTEP = 0.01  # s
FINE_STEP = 1e-3  # s; a substep of at most this is never retried
_STAGES = 4
_TRAVEL = 0.1  # rad or m: the norm of all the joints' motion in one substep
_RUNAWAY_SPEED = 1e3  # rad/s or m/s


@dataclass(frozen=True)
class Inputs:
    """What is held over a step."""

    command: Array  # see `demanded_torque`
    wrenches: Mapping[str, Array]


@dataclass(frozen=True)
class Tableaux:
    explicit: Array  # below the diagonal
    implicit: Array  # below the diagonal
    diagonal: float  # of the implicit one
    weights: Array


def _classical() -> Tableaux:
    lower = np.diag([0.5, 0.5, 1.0], k=-1)
    return Tableaux(lower, lower, 0.0, np.array([1.0, 2.0, 2.0, 1.0]) / 6)


def _semi_implicit() -> Tableaux:
    """Alexander's three-stage SDIRK after one extra stage, and an explicit partner with the same weights."""
    g = 0.43586652150845899941601945  # the root of 6g³ - 18g² + 9g - 1 that is L-stable
    c3 = (1 + g) / 2
    b2, b3 = -(6 * g * g - 16 * g + 1) / 4, (6 * g * g - 20 * g + 5) / 4
    implicit = np.array([[0, 0, 0, 0], [0, 0, 0, 0], [0, c3 - g, 0, 0], [0, b2, b3, 0]])

    # The explicit stages are at times c = (0, g, c3, 1), the implicit ones at (g, g, c3, 1). Third order asks
    # that b·A·c = 1/6 for both, and b·A·A·c = 1/24 gives the explicit part RK4's region of stability.
    a43 = (1 / 6 - g / 2) / (g * (c3 - g))
    a32 = 1 / (24 * g * g * a43)
    a42 = (1 / 2 - b3 * a32) / g - a43
    explicit = np.array([[0, 0, 0, 0], [g, 0, 0, 0], [c3 - a32, a32, 0, 0], [1 - a42 - a43, a42, a43, 0]])
    return Tableaux(explicit, implicit, g, np.array([0.0, b2, b3, g]))


def integrate(
    plant: Plant,
    state: PlantState,
    inputs: Inputs,
    dt: Scalar,
    substeps: Scalar | None,
    *,
    coarse: bool = True,
) -> PlantState:
    """`advance` in at least so many substeps, and in more where the motion needs them.

    The step is divided by the joints' speed. If it may be `coarse`, that is above `FINE_STEP`, so is what
    is left of it after each substep; and one that ends too fast, or past a stop, is taken again, shorter.
    """
    dof, least = plant.model.dof, 1.0 if substeps is None else substeps

    def needed(now: PlantState, seconds: Scalar, least: Scalar) -> Scalar:
        speed = sqrt(now.velocity[:dof] @ now.velocity[:dof])
        travel = seconds * where(less(speed, _RUNAWAY_SPEED), speed, _RUNAWAY_SPEED)
        return maximum(rint(maximum(least, travel * (1.0 / _TRAVEL)) + 0.499), 1.0)

    if not coarse:
        fast = less((least * _TRAVEL / dt) ** 2, state.velocity[:dof] @ state.velocity[:dof])
        count, h = when(
            fast, lambda _: (n := needed(state, dt, least), dt / n), (least, dt / least), hoist=False
        )
        return scan(lambda now, _: (advance(plant, now, inputs, h), None, False), state, count)[0]

    def substep(carry: tuple[PlantState, Scalar, Scalar], _: Scalar) -> Any:
        now, left, rate = carry  # the rate is the least number of substeps a second
        count = needed(now, left, left * rate)
        h = left / count
        moved = advance(plant, now, inputs, h)
        travel = h * moved.velocity[:dof]
        too_fast = logical_not(less_equal(travel @ travel, (2 * _TRAVEL) ** 2))
        wrong = logical_or(too_fast, overshoots(plant, now.position[:dof], moved.position[:dof]))
        again = logical_and(less(1.001 * FINE_STEP, h), wrong)
        moved = from_vector(moved, where(again, as_vector(now), as_vector(moved)))
        rate = where(again, minimum(2.0 / h, 1.0 / FINE_STEP), rate)
        return (
            (moved, where(again, left, left - h), rate),
            None,
            logical_and(logical_not(again), count == 1.0),
        )

    return scan(substep, (state, dt, maximum(least / dt, 1.0 / LONGEST_SUBSTEP)), 1e9)[0][0]


def is_bounded(state: PlantState, dt: Scalar) -> Scalar:
    """False for an arm that has run away: by more than 1 rad or m in a step, and in a millisecond."""
    return all_of(less_equal(abs(state.velocity), maximum(1.0 / dt, _RUNAWAY_SPEED)))


def advance(plant: Plant, state: PlantState, inputs: Inputs, dt: Scalar) -> PlantState:
    """One undivided step. Its stages are a loop, which keeps the code in the cache."""
    method, dof = _semi_implicit() if plant.stiff else _classical(), plant.model.dof
    depth = 3 if plant.stiff else 1  # how many earlier stages a stage can draw on
    state = with_ramp(plant, state, inputs.command, dt)
    start, stops = _integrated(state), JointStops.of(plant, state, dt)

    def stage(carry: tuple[Array, Array, Array, Array], number: Scalar) -> Any:
        changes, total, slip, load = carry  # dt · rates of the last stages, newest first; their weighted sum

        def combined(tableau: Array) -> PlantState:
            by_age = (np.append(np.zeros(age), tableau.diagonal(-age)) for age in range(1, depth + 1))
            change = sum(row(column, number) * x for column, x in zip(by_age, changes, strict=True))
            return _with_integrated(replace(state, slip=slip, load=load), start + change)

        at, known, h = combined(method.explicit), combined(method.implicit), method.diagonal * dt
        # The explicit tableau's own positions are as accurate, but would slowly feed an undamped spring.
        at = replace(at, position=known.position + h * at.velocity)
        found = _rates(plant, at, known, h, inputs, stops)
        change = dt * _integrated(found)
        total = total + row(method.weights, number) * change
        return np.array([change, *changes[:-1]]), total, found.slip, found.load

    nothing = np.zeros((depth, len(start)))
    _, total, slip, load = repeat(stage, (nothing, nothing[0], state.slip, state.load), _STAGES)
    moved = _with_integrated(replace(state, slip=slip, load=load), start + total)
    if plant.stops is not None:
        mean_acceleration = _with_integrated(state, total).velocity[:dof] * (1.0 / dt)
        moved = replace(moved, stop=stops.still_pressing(mean_acceleration))
    moved = with_heat(plant, moved, inputs.command, dt)
    sticks = plant.sticky.any() and plant.creep is None
    return replace(moved, velocity=_zeroed_where_stuck(plant, moved)) if sticks else moved


def _integrated(state: PlantState) -> Array:
    return np.concatenate([state.position, state.velocity, state.bristles])


def _with_integrated(state: PlantState, values: Array) -> PlantState:
    position, velocity, bristles = np.split(values, [state.position.size, 2 * state.position.size])
    return replace(state, position=position, velocity=velocity, bristles=bristles)


def with_ramp(plant: Plant, state: PlantState, command: Array, dt: Scalar) -> PlantState:
    """With its servo's ramp set for the next `dt`."""
    if not (plant.servo and plant.servo.has_ramp):
        return state
    ramp = plant.servo.resumed(state.ramp, plant.at_motors(state.position))
    return replace(state, ramp=plant.servo.ramped(ramp, command[1], dt))


def with_heat(plant: Plant, state: PlantState, command: Array, dt: Scalar) -> PlantState:
    """With its servo's winding heated for `dt`."""
    if not plant.servo or plant.servo.heating is None:
        return state
    tau = limited(plant, demanded_torque(plant, command, state))
    return replace(state, heat=plant.servo.heated(state.heat, tau, dt))


def _zeroed_where_stuck(plant: Plant, state: PlantState) -> Array:
    """The velocities, rid of what rounding leaves in a drive that is stuck."""
    drives, dof = plant.drives, plant.model.dof
    stuck = logical_and(plant.sticky, equal(state.slip, 0.0))
    links = where(logical_and(~plant.elastic, stuck), 0.0, drives.coupling @ state.velocity[:dof])
    return np.concatenate([drives.uncoupling @ links, where(stuck[plant.elastic], 0.0, state.velocity[dof:])])


class _Solved(NamedTuple):
    """Of the links, or of the elastic drives' rotors."""

    velocity: Array
    acceleration: Array
    slip: Array  # of each drive
    friction: Array


def _rates(
    plant: Plant, at: PlantState, known: PlantState, h: Scalar, inputs: Inputs, stops: JointStops
) -> PlantState:
    """The equations of motion: the rates of position, velocity and bristles, with the new slip and load.

    All is evaluated `at` one state, but for friction, which acts on `known` + h · rates.
    """
    model, drives, elastic, dof = plant.model, plant.drives, plant.elastic, plant.model.dof
    q, qd, v = at.position[:dof], at.velocity[:dof], plant.at_drives(at.velocity)

    # In the drives' coordinates: what the motors push with, and what resists.
    level = dry_friction_level(drives, v, at.load if at.load.size else np.zeros(dof))
    slope, dry = viscous_slope(drives, v), where(plant.sticky, level, 0.0)
    push = drive_efforts(drives, limited(plant, demanded_torque(plant, inputs.command, at)))
    push, bristle_rates = push - drives.offset, known.bristles
    if plant.bristled.any():
        bristles, bristle_rates = bristle_friction(plant, known.bristles, v, level, h)
        push = push - bristles
    spring = spring_torque(plant, at.position, at.velocity) if elastic.any() else np.zeros(dof)

    outside = external_torque(model, q, outside_wrenches(plant, inputs.wrenches, q, qd, at.anchors))
    net = drives.coupling.T @ where(elastic, spring, push) + outside
    links = _move_links(plant, at, known, net, where(elastic, 0.0, slope), where(elastic, 0.0, dry), h, stops)
    rotors = _move_rotors(
        plant, known.velocity[dof:], (push - spring)[elastic], slope[elastic], dry[elastic], h
    )

    slip, friction = np.array(links.slip, dtype=object), np.array(links.friction, dtype=object)
    slip[elastic], friction[elastic] = rotors.slip, rotors.friction
    return replace(
        at,
        position=np.concatenate([links.velocity, rotors.velocity]),
        velocity=np.concatenate([links.acceleration, rotors.acceleration]),
        bristles=bristle_rates,
        slip=slip[: at.slip.size],
        load=(push - friction)[: at.load.size],
    )


def _move_links(
    plant: Plant,
    at: PlantState,
    known: PlantState,
    net: Array,
    slope: Array,
    dry: Array,
    h: Scalar,
    stops: JointStops,
) -> _Solved:
    """`slope` is each drive's viscous friction per speed, and `dry` the level of its dry friction."""
    links, drives, dof = plant.links, plant.drives, plant.model.dof
    qd, slip = known.velocity[:dof], known.slip if known.slip.size else np.zeros(dof)
    q, speed = at.position[:dof], at.velocity[:dof]

    def unbalanced(qdd: Array) -> Array:
        """What is left for friction."""
        return net - frictionless_torque(links, q, speed, qdd) + stops.inertia * (stops.acceleration - qdd)

    if not (is_present(dry).any() or (drives.coupled and is_present(slope).any())):
        qdd = balancing_acceleration(
            links, q, lambda qdd: unbalanced(qdd) - slope * (qd + h * qdd), h * slope + stops.inertia
        )
        return _Solved(qd + h * qdd, qdd, slip, slope * (qd + h * qdd))

    def impulse(v: Array) -> Array:
        """Of dry friction, in the drives' coordinates. It is impulse(0) - (M + h D) v."""
        return h * (drive_efforts(drives, unbalanced((drives.uncoupling @ v - qd) * (1.0 / h))) - slope * v)

    mass, momentum = mass_in_drives(links, q, stops.inertia), impulse(np.zeros(dof))
    v, slip = sliding_velocity(
        links, mass + np.diag(slope) * h, momentum, h * dry, slip, plant.creep, impulse
    )
    velocity = drives.uncoupling @ v
    return _Solved(velocity, (velocity - qd) * (1.0 / h), slip, (momentum - mass @ v) * (1.0 / h))


def _move_rotors(plant: Plant, known: Array, net: Array, slope: Array, dry: Array, h: Scalar) -> _Solved:
    """The same for the elastic drives' rotors, each of which is on its own."""
    inertia = plant.drives.rotor_inertia[plant.elastic]
    if not plant.stiff:
        return _Solved(known, net / inertia, 0.0 * known, 0.0 * known)
    momentum = inertia * known + h * net
    v = (momentum - clip(momentum, -h * dry, h * dry)) / (inertia + h * slope)
    return _Solved(v, (v - known) * (1.0 / h), sign(v), (momentum - inertia * v) * (1.0 / h))


def sliding_velocity(
    model: Model,
    matrix: Array | UnformedMass,
    momentum: Array,
    bound: Array,
    slip: Array,
    creep: Scalar | None = None,
    impulse: Callable[[Array], Array] | None = None,
) -> tuple[Array, Array]:
    """Solve matrix · v = momentum - bound · s, where s = sign(v), or anything in [-1, 1] if v = 0.

    `slip` is each joint's last mode: ±1 for sliding that way, 0 for stuck. Returns v, which is NaN if the
    modes do not settle, and the modes. The impulse bound · s solves a box QP whose multipliers are v.
    With `creep`, s = clip(v / creep, -1, 1). `impulse(v)` is momentum - matrix · v, for derivatives.
    """
    if not is_present(bound).any():
        return factorise_joint_matrix(model, matrix).solve(momentum), slip
    most, factorise = 100 + 20 * is_present(bound).sum(), partial(factorise_joint_matrix, model)
    found = solve_qp(matrix, momentum, Bounds(bound, factorise, creep), most, slip, minimum=impulse)
    return found.multipliers * where(found.status, 1.0, math.nan), found.sides
