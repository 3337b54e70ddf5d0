"""Edits of a description's drives. `free` names its free joints, in the order of q."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from armwright.errors import InputError, unknown_name
from armwright.model.description import Description
from armwright.model.drive import TERMS, Drive
from armwright.model.values import as_array
from armwright.values import per_joint


def set_terms(description: Description, joints: Sequence[str], terms: Mapping[str, ArrayLike]) -> Description:
    if strangers := [term for term in terms if term not in TERMS]:
        raise unknown_name("drive term", strangers[0], TERMS)
    values: dict[str, Any] = {term: per_joint(term, value, len(joints)) for term, value in terms.items()}
    drives = _drives(description)
    changed = {
        name: replace(drives[name], **{t: x[i] for t, x in values.items()}) for i, name in enumerate(joints)
    }
    return description.with_drives(changed)


def regear(description: Description, free: Sequence[str], ratio: ArrayLike) -> Description:
    ratios, drives = per_joint("The gear ratio", ratio, len(free)), _drives(description)
    if not ratios.all():
        raise InputError("A gear ratio cannot be 0.")
    return description.with_drives(
        {name: drives[name].regeared(x) for name, x in zip(free, ratios, strict=True)}
    )


def set_transmission(description: Description, free: Sequence[str], matrix: ArrayLike) -> Description:
    R, drives = as_array(matrix, (len(free),) * 2, "The transmission"), _drives(description)
    for i, name in enumerate(free):
        if R[i, i] == 0:
            raise InputError(
                f"The transmission's row {i} must be the motor of {name!r}, but does not turn with it."
            )
        coupling = tuple((other, R[i, j] / R[i, i]) for j, other in enumerate(free) if j != i)
        drives[name] = replace(drives[name], gear_ratio=R[i, i], coupling=coupling)
    return description.with_drives(drives)


def _drives(description: Description) -> dict[str, Drive]:
    return {joint.name: joint.drive for joint in description.joints}
