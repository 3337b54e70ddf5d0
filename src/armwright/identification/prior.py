"""What is believed before the log is seen: the file's values, and how far each may plausibly be off."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from armwright.identification.equations import NormalEquations
from armwright.identification.extras import Spring
from armwright.identification.torque_model import FURTHER_TERMS, SPRING, TERMS, TorqueModel
from armwright.model.model import WORLD, Model
from armwright.model.parameters import LINK_UNITS
from armwright.spatial import Inertia
from armwright.spatial.inertia import from_pseudo_inertia, pseudo_inertia
from armwright.values import Array

PER_LINK = len(LINK_UNITS)
LINK_SPREAD = 0.25  # of a link's pseudo-inertia, relative to itself
_DENSITY_SPREAD = 0.25  # of a factor on all of a link, and of one on all links
_GUESS_SPREAD = 1.0  # the same, where the file gives no mass
_PAYLOAD_SPREAD = 10.0  # relative to a typical link
_FURTHER_SPREAD = 0.3  # of a joint's RMS torque, as the effect of a further friction term; others get 1
_DELAY_SPREAD = 0.005  # s
_GIRTH = 0.03  # of the arm's length: the least radius of gyration that a link is taken to have
_LEAST_SHARE = 0.1  # of the mean link's mass, which is taken to be spread at that radius


def _symmetric_basis() -> Array:
    """Orthonormal, in the order of Clarabel's triangle."""
    basis = np.zeros((PER_LINK, 4, 4))
    for k, (i, j) in enumerate(zip(*np.tril_indices(4), strict=True)):
        basis[k, i, j] = basis[k, j, i] = 1.0 if i == j else np.sqrt(0.5)
    return basis


SYMMETRIC = _symmetric_basis()


@dataclass(frozen=True, eq=False)
class PhysicalBounds:
    """Unknowns are physical if `matrix @ unknowns + margins` is not negative in its first `scalars` entries,
    and each ten after those are the triangle of a positive semidefinite matrix."""

    matrix: Array
    margins: Array
    scalars: int


@dataclass(frozen=True, eq=False)
class Prior:
    """The unknowns are centre + spread @ x, with x standard normal. Those without a spread are fixed."""

    centre: Array
    spread: Array
    bounds: PhysicalBounds


@dataclass(frozen=True, eq=False)
class LinkPrior:
    """The prior of one link, or of the payload on it, as pseudo-inertias."""

    index: int
    centre: Array
    shape: Array  # positive definite; deviations count as shape^-½ (J - centre) shape^-½
    spread: float
    fixed: Array  # the ten parameters that it is added to
    walls: Array | None = None  # rows w for which w · (m, m c) ≥ 0

    @functools.cached_property
    def basis(self) -> Array:
        """The parameters of unit deviations."""
        root = np.linalg.cholesky(self.shape)
        return np.column_stack([from_pseudo_inertia(root @ unit @ root.T).parameters for unit in SYMMETRIC])

    @functools.cached_property
    def inverse_basis(self) -> Array:
        return np.linalg.inv(self.basis)

    @functools.cached_property
    def parameters(self) -> Array:
        """Of its centre."""
        return from_pseudo_inertia(self.centre).parameters

    @property
    def place(self) -> slice:
        return slice(PER_LINK * self.index, PER_LINK * (self.index + 1))


def link_priors(model: TorqueModel, typical_mass: float) -> list[LinkPrior]:
    """A massless link is guessed at. A point or a rod is given some girth, in which it may then differ."""
    tree, bodies = model.robot.model, []
    girth, known = _GIRTH * arm_length(tree), has_mass(model)
    for i, own in enumerate(model.nominal[: model.links].reshape(-1, PER_LINK)):
        J, spread = pseudo_inertia(Inertia.from_parameters(own)), LINK_SPREAD
        if own[0] <= 0 or not known:
            J, spread = typical_mass * (_LEAST_SHARE if known else 1.0) * guessed_link(tree, i), _GUESS_SPREAD
        mass, centre = J[3, 3], J[:, 3] / J[3, 3]
        point = mass * np.outer(centre, centre)
        sizes, axes = np.linalg.eigh((J - point)[:3, :3])
        J = point + np.pad((axes * np.maximum(sizes, 0.0)) @ axes.T, (0, 1))
        floor = max(mass, _LEAST_SHARE * typical_mass) * girth**2
        bodies.append(LinkPrior(i, J, J + np.diag([floor, floor, floor, 0.0]), spread, np.zeros(PER_LINK)))
    return bodies


def payload_prior(model: TorqueModel, typical_mass: float) -> LinkPrior:
    """At the tip or, if none is evident, on the last link."""
    tree = model.robot.model
    moves = len(tree.tips) == 1 and tree.frame().body != WORLD
    frame = tree.frame(None if moves else tree.bodies[-1].link)
    index, radius = frame.body, 3 * _GIRTH * arm_length(tree)
    to_link = tree.frames[tree.bodies[index].link].placement.rotation.T
    tip = np.append(to_link @ frame.placement.translation, 1.0)
    shape = typical_mass * (np.outer(tip, tip) + np.diag([radius**2] * 3 + [0.0]))
    fixed = model.nominal[PER_LINK * index : PER_LINK * (index + 1)]
    return LinkPrior(index, np.zeros((4, 4)), shape, _PAYLOAD_SPREAD, fixed)


def with_unknown_tool(model: TorqueModel, bodies: list[LinkPrior]) -> list[LinkPrior]:
    """The links' priors, where the last may carry a tool about as heavy as a link."""
    tool = payload_prior(model, float(np.mean([body.centre[3, 3] for body in bodies])))
    return [
        replace(x, shape=x.shape + tool.shape, spread=1.0) if x.index == tool.index else x for x in bodies
    ]


def has_mass(model: TorqueModel) -> bool:
    """Whether the file says anything about the links' masses."""
    return bool((model.nominal[: model.links : PER_LINK] > 0).any()) and not has_placeholders(model)


def has_placeholders(model: TorqueModel) -> bool:
    """Whether most links have one and the same mass and moments, as typed to make a simulator load a file.

    A chain of equal rods or point masses is real, and shows it by centres that are off the joints.
    """
    rows = model.nominal[: model.links].reshape(-1, PER_LINK)
    links = [Inertia.from_parameters(x) for x in rows if x[0] > 0]
    shapeless = Counter(
        round(float(x.mass), 9)
        for x in links
        if np.allclose(x.com, 0.0) or (x.central_tensor[0, 0] > 1e-9 and _is_round(x.central_tensor))
    )
    return max(shapeless.values(), default=0) > max(2, len(links) / 2)


def _is_round(tensor: Array) -> bool:
    return bool(np.allclose(tensor / tensor[0, 0], np.eye(3)))


def arm_length(tree: Model) -> float:
    reaches = [body.placement.translation for body in tree.bodies if body.parent != WORLD]
    reaches = reaches or [frame.placement.translation for frame in tree.frames.values() if frame.body >= 0]
    return float(np.linalg.norm(reaches, axis=1).sum()) or 1.0


def guessed_link(tree: Model, index: int) -> Array:
    """The pseudo-inertia of 1 kg, as a thick rod from the joint to the furthest that the link carries."""
    ends = [body.placement.translation for body in tree.bodies if body.parent == index]
    ends += [frame.placement.translation for frame in tree.frames.values() if frame.body == index]
    end = tree.frames[tree.bodies[index].link].placement.rotation.T @ max(ends, key=lambda x: x @ x)
    middle, radius = np.append(end / 2, 1.0), 2 * _GIRTH * arm_length(tree)
    return np.outer(middle, middle) + np.pad(np.outer(end, end) / 12 + radius**2 * np.eye(3), (0, 1))


def build_prior(
    model: TorqueModel,
    bodies: list[LinkPrior],
    terms: Collection[str],
    equations: NormalEquations,
    prior_values: Array,
) -> Prior:
    """`bodies` and `terms` are free, and all else is as in `prior_values`. Delay and springs are terms."""
    centre, unit = prior_values.copy(), np.eye(model.size)
    sizes = np.sqrt(equations.mean_squares())
    bounds: list[Array] = [np.zeros((0, model.size))]
    spreads, margins = [np.zeros((model.size, 0))], [np.zeros(0)]
    for term in [*(term for term in TERMS if term in terms), *(SPRING if model.elastic else ())]:
        place, channels = model.place(term), np.arange(model.dof) + model.dof * (term in SPRING)
        effect = sizes[channels, place]
        floor = 0.0 if term in SPRING else 0.05 * effect.max()  # a drive that stands still is not set free
        scale = np.maximum(sizes[channels, -1], 1e-9) / np.maximum(effect, max(floor, 1e-9))
        if term in FURTHER_TERMS and term != "offset":
            scale = _FURTHER_SPREAD * (np.minimum(scale, 1.0) if term == "load_friction" else scale)
        spreads.append(unit[:, place] * scale)
        if term not in ("offset", "zero"):
            bounds.append(unit[place] / scale[:, None])
            margins.append(np.zeros(model.dof))
        if term == "load_friction":  # from 1 up, the gears would lock
            bounds.append(-unit[place])
            margins.append(np.full(model.dof, 0.9))
    for extra, columns in model.placed():
        if "springs" in terms or not isinstance(extra, Spring):
            effects = sizes[: model.dof, columns]
            strongest = effects.argmax(axis=0)
            scale = (
                extra.width * np.maximum(sizes[strongest, -1], 1e-9) / np.maximum(effects.max(axis=0), 1e-9)
            )
            spreads.append(unit[:, columns] * scale)
            unsigned = [name.endswith("stiffness") for name in extra.terms]
            bounds.append((unit[columns] / scale[:, None])[unsigned])
            margins.append(np.zeros(sum(unsigned)))
    if "delay" in terms:
        spreads.append(_DELAY_SPREAD * unit[:, [model.delay]])
    for body in bodies:
        if body.walls is not None:
            bounds.append(body.walls @ unit[body.place][:4] / body.shape[3, 3])
            margins.append(np.zeros(len(body.walls)))
    scalars = sum(map(len, margins))
    for body in bodies:
        centre[body.place] = body.fixed + body.parameters
        spreads.append(body.spread * unit[:, body.place] @ body.basis)
        bounds.append(body.inverse_basis @ unit[body.place])
        margins.append(-bounds[-1][:, body.place] @ body.fixed)
    # A file's errors go together: it leaves out motors, covers and cables, from one link or from all.
    weights = [unit[:, x.place] @ x.parameters for x in bodies if x.centre.any()]
    if weights:
        spreads.append(_DENSITY_SPREAD * np.column_stack([*weights, sum(weights)]))
    physical = PhysicalBounds(np.vstack(bounds), np.concatenate(margins), scalars)
    return Prior(centre, np.hstack(spreads), physical)
