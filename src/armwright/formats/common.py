"""What the readers share."""

import functools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast, get_args

import numpy as np

from armwright.errors import InputError
from armwright.findings import Finding
from armwright.formats.xml import Node
from armwright.model.description import Description, Joint, JointKind, Link, Shape, ShapeKind
from armwright.model.tips import is_finger
from armwright.model.tree import Tree, fresh_name
from armwright.spatial import Inertia, Transform, cross, rotation_rpy
from armwright.spatial.inertia import placed
from armwright.spatial.rotations import rotation_quaternion
from armwright.values import LARGEST, Array

TENSOR_ENTRIES = ("ixx", "ixy", "ixz", "iyy", "iyz", "izz")
_SHAPE_KINDS = get_args(ShapeKind)
LARGEST_RADIANS = 9.5  # a turn and a half; no one writes more for a fixed rotation

# The joints that cannot be modelled, each with what to write instead.
WORKAROUNDS = {
    "ball": "Write it as three revolute joints, with massless links between them.",
    "planar": "Write it as two prismatic joints and a continuous one, with massless links between them.",
    "universal": "Write it as two revolute joints, with a massless link between them.",
    "revolute2": "Write it as two revolute joints, with a massless link between them.",
    "screw": "Write it as a revolute joint and a prismatic joint that mimics it.",
    "gearbox": "Make the driven joint mimic the driving one.",
}


def check_joint_kind(node: Node, kind: str) -> JointKind:
    """A floating joint reads as fixed, for `weld_free_base` to judge."""
    if kind in WORKAROUNDS:
        raise node.error(f"a {kind} joint cannot be modelled. {WORKAROUNDS[kind]}")
    return "fixed" if kind == "floating" else cast(JointKind, kind)


def weld_free_base(description: Description, floating: Collection[str]) -> Description:
    """Tell the user of the floating joints that were welded, and refuse those on a moving link."""
    if not floating:
        return description
    tree, notes = Tree.of(description), list(description.notes)
    still = tree.welded_to_root()
    for joint in tree.joints:
        if joint.name in floating:
            if joint.parent not in still:
                raise joint.error(
                    "floats on a moving link, which cannot be modelled. Make it fixed, or write it as three "
                    "prismatic and three revolute joints."
                )
            notes.append(free_base_note(joint.name, joint.label))
    return replace(description, notes=tuple(notes))


def free_base_note(subject: str, label: str) -> Finding:
    return Finding(
        "warning", "free-base", subject, f"{label} is a free base. It is welded where the file puts it."
    )


def connect(joint: Joint, T_joint_child: Transform, between: str, taken: set[str]) -> list[Link | Joint]:
    """A joint whose child link's frame lies at `T_joint_child` from the joint's own.

    A description's joints move their child about its origin. Where that is off the axis, a massless
    link named `between` goes on the axis. `taken` holds the names in use, and gains the new ones.
    """
    if np.array_equal(T_joint_child.matrix(), np.eye(4)):
        return [joint]
    off_axis = np.abs(cross(joint.axis, T_joint_child.translation)).max() > 1e-14
    if joint.kind in ("fixed", "prismatic") or not off_axis:
        return [replace(joint, origin=joint.origin @ T_joint_child, axis=joint.axis @ T_joint_child.rotation)]
    link = Link(fresh_name(between, taken), place=joint.place)
    weld = mount(link.name, joint.child, T_joint_child, taken, joint.place)
    return [link, replace(joint, child=link.name), weld]


def mount(parent: str, child: str, origin: Transform, taken: set[str], place: str = "") -> Joint:
    """The fixed joint that a format only implies."""
    return Joint(fresh_name(f"{child}_mount", taken), "fixed", parent, child, origin, place=place)


def describe(name: str, parts: Sequence[Link | Joint], **fields: Any) -> Description:
    links = tuple(part for part in parts if isinstance(part, Link))
    joints = tuple(part for part in parts if isinstance(part, Joint))
    return Description(name.strip() or "robot", links, joints, **fields)


def read_shapes(link: Node, name: str, read: Callable[[Node], Shape], notes: list[Finding]) -> list[Shape]:
    """No pose or torque depends on a shape, so a broken one is left out, with a note."""
    shapes = []
    for node in (*link.all("visual"), *link.all("collision")):
        try:
            shapes.append(read(node))
        except InputError as error:
            code = "shapes" if node.tag == "collision" else "ignored"  # a clearance's verdict names those
            notes.append(Finding("note", code, name, f"{error} This shape is left out."))
    return shapes


def geometry_of(node: Node, enclosed_in: Mapping[str, ShapeKind] | None = None) -> tuple[Node, ShapeKind]:
    """`enclosed_in` gives, for a format's further shapes, the kind that stands in for each."""
    forms = [form for form in node.one("geometry").elements() if not form.tag.startswith("xacro:")]
    if forms and enclosed_in and forms[0].tag in enclosed_in:
        return forms[0], enclosed_in[forms[0].tag]
    if not forms or forms[0].tag not in _SHAPE_KINDS:
        raise node.error("<geometry> holds no box, cylinder, capsule, sphere or mesh.")
    return forms[0], cast(ShapeKind, forms[0].tag)


def round_size(kind: str, radius: float, length: float) -> list[float]:
    """The extent of a sphere, or of a cylinder or capsule whose straight part has that length."""
    return [2 * radius, 2 * radius, length if kind == "cylinder" else length + 2 * radius]


def degrees_note(node: Node, angles: Sequence[float]) -> Iterator[Finding]:
    if max(map(abs, angles)) > LARGEST_RADIANS:
        shown = " ".join(f"{angle:g}" for angle in angles)
        yield node.note(f"the angles {shown} are read as radians, but look like degrees.", code="degrees")


def repeats(parts: Iterable[Node], paths: Sequence[str]) -> Iterator[Finding]:
    """A note for each element that links or joints should hold once, and hold again."""
    holders = {path.partition("/")[0] for path in paths if "/" in path}
    for part in parts:
        inner = (child for child in part if child.tag in holders)
        if all(len({child.tag for child in node}) == len(node) for node in (part, *inner)):
            continue  # no tag comes twice, as in most
        for path in paths:
            if len(found := part.all(path)) > 1:
                yield found[1].note(f"<{path}> is repeated. The first is used.")


def pose_of(node: Node, xyz: Sequence[float], turn: Sequence[float]) -> Transform:
    """From a position, and roll, pitch and yaw or a quaternion x, y, z, w."""
    _check_finite(node, [*xyz, *turn])
    if len(turn) == 4 and not any(turn):
        raise node.error("the quaternion is zero.")
    if not any(turn):
        return Transform(translation=np.array(xyz))
    return Transform(_rotation(*turn), np.array(xyz))


@functools.lru_cache(4)  # a link's shapes mostly share one
def _rotation(*turn: float) -> Array:
    rotation = rotation_rpy(*turn) if len(turn) == 3 else rotation_quaternion(turn[3], *turn[:3])
    rotation.setflags(write=False)
    return rotation


def central_inertia(node: Node, mass: float, entries: Sequence[float], T_link_centre: Transform) -> Inertia:
    """From ixx, ixy, ixz, iyy, iyz and izz, about the centre of mass and in the axes of its frame."""
    _check_finite(node, [mass, *entries])
    xx, xy, xz, yy, yz, zz = entries
    tensor = np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]], float)
    return placed(Inertia(mass, tensor=tensor), T_link_centre)


def _check_finite(node: Node, values: Sequence[float]) -> None:
    for value in values:
        if abs(value) >= LARGEST:
            raise node.error(
                f"the numbers of <{node.tag}> must be finite and below {LARGEST:g}, not {value:g}."
            )


def with_zero_efforts(description: Description, zero: Collection[str]) -> Description:
    """Remarks on the joints whose effort the file gives as `zero`. If all are, none was filled in."""
    free = [joint for joint in description.joints if joint.moves and not joint.mimic]
    if not (zero and any(math.isfinite(joint.limits.effort) for joint in free)):
        return description
    predicate = (
        "has an effort of 0 while others have real limits. That is ambiguous, and is taken for unknown, so "
        "for no limit. If it has no motor, declare it passive; if it has one, give its effort."
    )
    unsettled = (x for x in free if x.name in zero and math.isinf(x.limits.effort) and not x.drive.passive)
    notes = [
        Finding.on(x, "note" if is_finger(x.name) else "warning", "ambiguous", predicate) for x in unsettled
    ]
    return replace(description, notes=(*description.notes, *notes)) if notes else description
