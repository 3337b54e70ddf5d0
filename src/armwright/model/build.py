"""From a description to the model that the algorithms run on."""

from collections.abc import Mapping
from dataclasses import fields, replace

import numpy as np

from armwright.errors import DescriptionError, listed, unknown_name
from armwright.model.coupling import Coupling, lumped_drives
from armwright.model.description import Description
from armwright.model.drive import TERMS, Drive
from armwright.model.limits import bound_limits
from armwright.model.model import WORLD, Body, Drives, Frame, Limits, Model
from armwright.model.tips import find_tips
from armwright.model.tree import Tree
from armwright.spatial import Inertia, Transform, rotation_z_to
from armwright.spatial.inertia import placed
from armwright.values import Array

_WORST_COUPLING = 1e8  # condition number
_NO_MASS = Inertia()
_ROUNDING = 4e-15  # relative to a quantity's largest entry: what a few roundings leave of a zero


def build_model(description: Description) -> Model:
    """Check the description, weld what cannot move, and turn every joint's axis to z."""
    tree = Tree.of(description)
    coupling = Coupling.of(description, tree)
    for name in [*description.payloads, *([] if description.tip is None else [description.tip])]:
        if not isinstance(name, str) or name not in tree.links:
            raise unknown_name("frame", name, tree.links)

    bodies, frames = _place_bodies(description, tree, coupling)
    inertias = dict.fromkeys([WORLD, *range(len(bodies))], _NO_MASS)
    masses = [(link.name, link.inertia) for link in description.links if not link.massless]
    for name, inertia in [*masses, *description.payloads.items()]:
        inertias[frames[name].body] += placed(inertia, frames[name].placement)

    bound = bound_limits(tree, coupling)[0].values()
    limits = ([getattr(own, f.name) for own in bound] for f in fields(Limits))
    return Model(
        bodies=tuple(replace(body, inertia=_without_rounding(inertias[i])) for i, body in enumerate(bodies)),
        frames=frames,
        joint_names=tuple(joint.name for joint in coupling.free),
        limits=Limits(*map(_read_only, limits)),
        drives=_drive_arrays(lumped_drives(tree, coupling)),
        gravity=description.gravity,
        base_inertia=_without_rounding(inertias[WORLD]),
        tips=find_tips(tree) if description.tip is None else (description.tip,),
        loaded=tuple(sorted({frames[name].body for name in description.payloads} - {WORLD})),
    )


def _place_bodies(
    description: Description, tree: Tree, coupling: Coupling
) -> tuple[list[Body], dict[str, Frame]]:
    coordinates = {joint.name: i for i, joint in enumerate(coupling.free)}
    bodies: list[Body] = []
    turns: dict[bytes, tuple[Array, Transform]] = {}  # by axis, which most joints share
    frames = {tree.root: Frame(WORLD, description.base.snapped())}
    for joint in tree.joints:
        parent = frames[joint.parent]
        T_body_child = parent.placement @ joint.transform(coupling.held.get(joint.name, 0.0))
        rule = coupling.moving.get(joint.name)
        if rule is None:
            frames[joint.child] = Frame(parent.body, T_body_child.snapped())
            continue
        if (axis := joint.axis.tobytes()) not in turns:
            R_child_new = rotation_z_to(joint.axis)
            turns[axis] = R_child_new, Transform(R_child_new.T).snapped()
        R_child_new, T_new_child = turns[axis]
        T_body_new = Transform(T_body_child.rotation.dot(R_child_new), T_body_child.translation)
        frames[joint.child] = Frame(len(bodies), T_new_child)
        bodies.append(
            Body(
                link=joint.child,
                joint=joint.name,
                parent=parent.body,
                prismatic=joint.kind == "prismatic",
                placement=T_body_new.snapped(),
                inertia=_NO_MASS,
                coordinate=coordinates[rule.leader],
                multiplier=rule.multiplier,
                offset=rule.offset,
            )
        )
    return bodies, frames


def _drive_arrays(drives: Mapping[str, Drive]) -> Drives:
    index, matrix = {name: i for i, name in enumerate(drives)}, np.eye(len(drives))
    for name, drive in drives.items():
        for other, share in drive.shares.items():
            matrix[index[name], index[other]] = share
    if np.count_nonzero(matrix) > len(drives) and not is_regular(matrix):
        coupled = listed([name for name, drive in drives.items() if drive.coupling])
        raise DescriptionError(
            f"The drives of {coupled} are coupled so that some motion of the joints turns no motor."
        )
    terms = {term: _read_only([getattr(drive, term) for drive in drives.values()]) for term in TERMS}
    return Drives(**terms, coupling=_read_only(matrix))


def is_regular(coupling: Array) -> bool:
    return bool(np.linalg.cond(coupling) <= _WORST_COUPLING)


def _without_rounding(inertia: Inertia) -> Inertia:
    """Restore the exact zeros that rounding has blurred, so that the tracer folds them."""
    return Inertia(inertia.mass, _rounded_to_zero(inertia.moment), _rounded_to_zero(inertia.tensor))


def _rounded_to_zero(values: Array) -> Array:
    entries = values.ravel().tolist()
    noise = _ROUNDING * max(map(abs, entries))
    return _read_only([x if abs(x) > noise else 0.0 for x in entries]).reshape(values.shape)


def _read_only(values: Array | list[float]) -> Array:
    array = np.array(values, dtype=float)
    array.setflags(write=False)
    return array
