"""A model whose lengths, masses and gravity are symbols."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from armwright.model.model import WORLD, Model
from armwright.spatial import Inertia, Transform
from armwright.trace import Scalar
from armwright.values import Array

Symbolise = Callable[[str, float], Scalar]  # what stands for the number of that name

_ROUNDING = 1e-12  # relative; what rounding leaves of a zero


def with_symbols(model: Model, frame: str, symbol: Symbolise) -> Model:
    """Each number that is not zero becomes `symbol(name, number)`. Links count from 1, and the base is 0.

    m2: a mass. l2, or l2x, l2y, l2z: the size of the offset from link 2 to the next joint or to `frame`,
    in link 2's axes. c2x: that of its centre of mass, unless it lies at such an offset. I2xx: its inertia
    about the centre of mass. Ir2: a rotor's. g: gravity. Angles and directions stay numbers.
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

    rotors = np.array(
        [symbol(f"Ir{k}", x) if x else 0.0 for k, x in enumerate(model.drives.rotor_inertia, 1)]
    )
    strength = float(np.linalg.norm(model.gravity))
    return replace(
        model,
        bodies=tuple(bodies),
        frames={**model.frames, frame: tip},
        drives=replace(model.drives, rotor_inertia=rotors),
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
