"""What a user must be told about a description that loads."""

import warnings
from collections.abc import Iterable, Iterator

import numpy as np

from armwright.errors import ArmwrightWarning
from armwright.model.description import BUILT_IN, Description, Note
from armwright.spatial import Inertia

_PRINTED_DIGITS = 1e-4  # a thin plate meets the triangle inequality only as well as its file rounds
_ROUNDING = 1e-13


def warn_of(notes: Iterable[Note]) -> None:
    """Warn on behalf of the caller's caller, who is the user."""
    for note in notes:
        if note.warn:
            warnings.warn(note.message, ArmwrightWarning, stacklevel=3)


def cautions(description: Description) -> Iterator[Note]:
    yield from description.notes
    yield from lock_notes(description)
    if description.place != BUILT_IN:  # their published faults are for `check` to tell, not for every load
        yield from impossible_inertias(description)


def inertia_fault(inertia: Inertia) -> str | None:
    """Why no real body has this inertia, if none has."""
    if inertia.mass < 0:
        return f"has a negative mass, {inertia.mass:g} kg"
    if not np.count_nonzero(inertia.tensor) and not np.count_nonzero(inertia.moment):
        return None
    least, middle, most = np.linalg.eigvalsh(inertia.central_tensor).tolist()
    largest_entry = max(map(abs, inertia.tensor.ravel().tolist()))
    if most - least - middle <= _PRINTED_DIGITS * most + _ROUNDING * largest_entry:
        return None
    cause = "one is negative" if least < 0 else "the largest exceeds the sum of the other two"
    moments = f"{least:.4g}, {middle:.4g}, {most:.4g} kg m²"
    return f"has principal moments that no real body can have ({moments}): {cause}"


def impossible_inertias(description: Description) -> Iterator[Note]:
    for link in description.links:
        if fault := inertia_fault(link.inertia):
            yield Note(link.name, f"{link.label} {fault}. It is used as given.", code="inertia")


def lock_notes(description: Description) -> Iterator[Note]:
    """Joints that their limits lock, and joints that the user locked beyond their limits."""
    for joint in description.joints:
        lower, upper = joint.limits.lower, joint.limits.upper
        position = description.locked.get(joint.name)
        if joint.mimic is not None:
            continue
        if position is None and lower == upper:
            yield Note(
                joint.name,
                f"{joint.label} is locked at {lower:g}, since its lower and upper limits are equal. "
                "To free it, give it a range in the file.",
                code="locked",
            )
        elif position is not None and not lower <= position <= upper:
            message = f"{joint.label} is locked at {position:g}, outside its limits [{lower:g}, {upper:g}]."
            yield Note(joint.name, message, code="locked")
