"""What a user must be told about a description that loads."""

from collections.abc import Iterator

from armwright.findings import Finding
from armwright.model.description import BUILT_IN, Description
from armwright.spatial.inertia import inertia_fault


def load_findings(description: Description) -> Iterator[Finding]:
    yield from description.notes
    yield from lock_findings(description)
    if description.place != BUILT_IN:  # their published faults are for `check` to tell, not for every load
        for link in description.links:
            if fault := inertia_fault(link.inertia):
                yield Finding.on(link, "warning", "inertia", f"{fault}. It is used as given.")


def lock_findings(description: Description) -> Iterator[Finding]:
    """Joints that their limits lock, and joints that the user locked beyond their limits."""
    for joint in description.joints:
        lower, upper = joint.limits.lower, joint.limits.upper
        position = description.locked.get(joint.name)
        if joint.mimic is not None:
            continue
        if position is None and lower == upper:
            message = (
                f"is locked at {lower:g}, since its lower and upper limits are equal. "
                "To free it, give it a range in the file."
            )
            yield Finding.on(joint, "warning", "locked", message)
        elif position is not None and not lower <= position <= upper:
            message = f"is locked at {position:g}, outside its limits [{lower:g}, {upper:g}]."
            yield Finding.on(joint, "warning", "locked", message)
