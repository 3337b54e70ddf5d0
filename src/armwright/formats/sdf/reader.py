"""Reading SDF 1.4 to 1.12."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from armwright.errors import listed
from armwright.findings import Finding
from armwright.formats.common import (
    TENSOR_ENTRIES,
    central_inertia,
    check_joint_kind,
    connect,
    describe,
    free_base_note,
    geometry_of,
    mount,
    read_shapes,
    repeats,
    round_size,
    with_zero_efforts,
)
from armwright.formats.sdf.frames import WORLD, FrameGraph, SdfFrame, is_true, minor_version, text_at
from armwright.formats.transmissions import with_transmissions
from armwright.formats.xml import Node
from armwright.model.description import (
    STANDARD_GRAVITY,
    Description,
    Drive,
    Joint,
    JointLimits,
    Link,
    Mimic,
    Shape,
    ShapeKind,
)
from armwright.spatial import Inertia, Transform
from armwright.spatial.rotations import as_direction
from armwright.values import as_number

_WORLD_GRAVITY = (0.0, 0.0, -9.8)  # what a <world> has unless it says otherwise
_UNIT_TENSOR = dict(zip(TENSOR_ENTRIES, (1.0, 0.0, 0.0, 1.0, 0.0, 1.0), strict=True))
_ENCLOSED_IN: dict[str, ShapeKind] = {"cone": "cylinder", "ellipsoid": "box"}
_WATER = 1000.0  # kg/m^3, the default density


def read_sdf(sdf: Node, source: str, folder: str) -> Description:
    model, world = _only_model(sdf), sdf.optional("world")
    frames = FrameGraph(model, minor_version(sdf), folder)
    links, joints, named = (frames.of_kind(tag) for tag in ("link", "joint", "frame"))
    taken = {WORLD, *(part.name for part in (*links, *named))}
    taken_too = {part.scope.full(part.node.attribute("name")) for part in joints}

    parts: list[Link | Joint] = [_link(part, frames) for part in links]
    for part in joints:
        parts += _joint(part, frames, taken)
    taken |= taken_too
    for part in named:
        host = frames.link(part.name, part.node)
        origin = _relative(frames, host, part.name, part.node)
        parts += [Link(part.name, place=part.node.place), mount(host, part.name, origin, taken)]

    notes, base = [*frames.notes, *_ignored(model, links, joints)], Transform()
    if any(isinstance(part, Joint) and part.parent == WORLD for part in parts):
        parts.insert(0, Link(WORLD))
    else:
        children = {part.child for part in parts if isinstance(part, Joint)}
        root = next((link.name for link in links if link.name not in children), WORLD)
        base = frames.pose(root, model)
        if not is_true(text_at(model, "static")):
            notes.append(free_base_note(root, f"{source}: Link {root!r}, which no joint ties to the world,"))
    description = describe(
        model.get("name", ""),
        parts,
        gravity=STANDARD_GRAVITY if world is None else _gravity(world),
        base=base,
        other_sources=tuple(frames.included),
        notes=tuple(notes),
        place=source,
    )
    zero = [part.name for part in joints if _number(part.node, "axis/limit/effort", 1.0) == 0]
    return with_zero_efforts(with_transmissions(description, model), zero)


def _only_model(sdf: Node) -> Node:
    """In a world, the one model that has joints; the others are scenery."""
    models = [*sdf.all("model"), *sdf.all("world/model")]
    jointed = [
        model for model in models if any(node.tag == "joint" for node in model.descendants())
    ] or models
    if len(jointed) != 1:
        found = listed([model.get("name", "") for model in jointed]) or "none"
        raise sdf.error(
            f"the file must hold one robot's <model>, and has {found}. Load the model's own file."
        )
    if (joint := sdf.optional("world/joint")) is not None:
        raise joint.error("a joint between models cannot be read. Nest the models in one, with the joint.")
    return jointed[0]


def _gravity(world: Node) -> list[float]:
    given = [*world.all("gravity"), *world.all("physics/gravity")]
    return given[0].numbers(None, 3) if given else list(_WORLD_GRAVITY)


def _number(parent: Node, path: str, default: float) -> float:
    node = parent.optional(path)
    return default if node is None else node.number(None)


def _relative(frames: FrameGraph, a: str, b: str, user: Node) -> Transform:
    """T_a_b."""
    return Transform() if a == b else frames.pose(a, user).inverse() @ frames.pose(b, user)


def pose_in_link(node: Node, link: SdfFrame, frames: FrameGraph) -> Transform:
    pose, frame = frames.local_pose(node, link.scope, link.name)
    return _relative(frames, link.name, frame, node) @ pose


def _link(part: SdfFrame, frames: FrameGraph) -> Link:
    shapes = read_shapes(part.node, part.name, lambda node: read_shape(node, part, frames), frames.notes)
    return Link(part.name, _inertia(part, frames), shapes, part.scope.folder, place=part.node.place)


def read_shape(node: Node, link: SdfFrame, frames: FrameGraph) -> Shape:
    form, kind = geometry_of(node, _ENCLOSED_IN)
    if kind in ("box", "mesh"):
        given = form.optional({"box": "size", "mesh": "scale", "ellipsoid": "radii"}[form.tag])
        size = [1.0, 1.0, 1.0] if given is None else given.numbers(None, 3)
        size = [2 * radius for radius in size] if form.tag == "ellipsoid" else size
    else:
        radius = _number(form, "radius", 0.5 if form.tag in ("capsule", "cone") else 1.0)
        size = round_size(kind, radius, 0.0 if kind == "sphere" else _number(form, "length", 1.0))
    colour = node.optional("material/diffuse")
    count = 3 if colour is not None and len(colour.content.split()) == 3 else 4
    rgba = None if colour is None else (*colour.numbers(None, count), 1.0)[:4]
    origin = pose_in_link(node, link, frames)
    return Shape(kind, np.array(size), origin, node.tag == "collision", text_at(form, "uri"), rgba)


def _inertia(link: SdfFrame, frames: FrameGraph) -> Inertia:
    inertial = link.node.optional("inertial")
    if inertial is None:
        message = "with no <inertial>, SDF gives it 1 kg and a unit tensor."
        frames.notes.append(link.node.note(message, code="mass"))
        return Inertia(1.0, tensor=np.eye(3))
    if is_true(inertial.get("auto")):
        return _automatic_inertia(inertial, link, frames)
    entries = [_number(inertial, f"inertia/{key}", default) for key, default in _UNIT_TENSOR.items()]
    centre = pose_in_link(inertial, link, frames)
    return central_inertia(inertial, _number(inertial, "mass", 1.0), entries, centre)


def _automatic_inertia(inertial: Node, link: SdfFrame, frames: FrameGraph) -> Inertia:
    """Of the collision shapes as uniform solids, scaled to <mass> if that is given."""
    total = Inertia()
    for node in link.node.all("collision"):
        shape, form = read_shape(node, link, frames), geometry_of(node, _ENCLOSED_IN)[0].tag
        if form not in _SOLIDS:
            raise node.error(
                f"the inertia of link {link.name!r} would come from a {shape.kind}, which cannot be done "
                "here. Write out its <inertial>, as `gz sdf --print --expand-auto-inertials` does."
            )
        fill, spread = _SOLIDS[form]
        mass = _number(node, "density", _number(inertial, "density", _WATER)) * fill * math.prod(shape.size)
        x, y, z = (
            mass * float(extent) ** 2 / share for extent, share in zip(shape.size, spread, strict=True)
        )
        centre = Transform(translation=np.array([0.0, 0.0, -shape.size[2] / 4 if form == "cone" else 0.0]))
        total += central_inertia(node, mass, [y + z, 0.0, 0.0, x + z, 0.0, x + y], shape.origin @ centre)
    if total.mass <= 0:
        raise inertial.error("an automatic inertia needs a <collision> with a volume and a density.")
    mass = as_number(inertial.located("the mass"), _number(inertial, "mass", total.mass))
    return Inertia.from_parameters(total.parameters * (mass / total.mass))


# The share of its bounding box that a solid fills, and extent² / mean of x² on each axis.
_SOLIDS = {
    "box": (1.0, (12, 12, 12)),
    "cylinder": (math.pi / 4, (16, 16, 12)),
    "sphere": (math.pi / 6, (20, 20, 20)),
    "ellipsoid": (math.pi / 6, (20, 20, 20)),
    "cone": (math.pi / 12, (80 / 3, 80 / 3, 80 / 3)),
}


def _joint(part: SdfFrame, frames: FrameGraph, taken: set[str]) -> list[Link | Joint]:
    node, name = part.node, part.scope.full(part.node.attribute("name"))
    kind = check_joint_kind(node, node.attribute("type"))
    parent, child = (frames.link(part.scope.full(node.one(end).content), node) for end in ("parent", "child"))
    motion = {} if kind == "fixed" else _motion(part, frames)
    origin = _relative(frames, parent, part.name, node)
    joint = Joint(name, kind, parent, child, origin, **motion, place=node.place)
    return connect(joint, _relative(frames, part.name, child, node), name, taken)


def _motion(joint: SdfFrame, frames: FrameGraph) -> dict[str, Any]:
    node, scope = joint.node, joint.scope
    xyz = node.optional("axis/xyz")
    axis = as_direction(node.located("the axis"), [0, 0, 1] if xyz is None else xyz.numbers(None, 3))
    if scope.minor == 4 or (scope.minor < 7 and is_true(text_at(node, "axis/use_parent_model_frame"))):
        axis = _relative(frames, joint.name, scope.frame, node).rotation @ axis
    elif xyz is not None and xyz.get("expressed_in", "").strip():
        axis = _relative(frames, joint.name, scope.full(xyz.attribute("expressed_in")), node).rotation @ axis

    limits = {
        key: _number(node, f"axis/limit/{key}", default) for key, default in vars(JointLimits()).items()
    }
    limits["acceleration"] = _number(node, "axis/limit/drake:acceleration", math.inf)
    ratio = _number(node, "drake:gear_ratio", 1.0)
    drive = Drive(
        rotor_inertia=_number(node, "drake:rotor_inertia", 0.0) * ratio * ratio,
        damping=_number(node, "axis/dynamics/damping", 0.0),
        friction=_number(node, "axis/dynamics/friction", 0.0),
        parallel_stiffness=(stiffness := _number(node, "axis/dynamics/spring_stiffness", 0.0)),
        rest_position=_number(node, "axis/dynamics/spring_reference", 0.0) if stiffness else 0.0,
        gear_ratio=ratio or 1.0,
    )
    return {"axis": axis, "limits": JointLimits(**limits), "drive": drive, "mimic": _mimic(joint)}


def _mimic(joint: SdfFrame) -> Mimic | None:
    """position = multiplier · (leader - reference) + offset. Drake's tag has URDF's form."""
    if (node := joint.node.optional("drake:mimic")) is not None:
        multiplier, offset = node.number("multiplier", 1.0), node.number("offset", 0.0)
    elif (node := joint.node.optional("axis/mimic")) is not None:
        multiplier = _number(node, "multiplier", 1.0)
        offset = _number(node, "offset", 0.0) - multiplier * _number(node, "reference", 0.0)
    else:
        return None
    return Mimic(joint.scope.full(node.attribute("joint")), multiplier, offset)


def _ignored(model: Node, links: list[SdfFrame], joints: list[SdfFrame]) -> Iterator[Finding]:
    yield from repeats(
        (part.node for part in (*links, *joints)), ("pose", "inertial", "axis", "parent", "child")
    )
    for link in (part.node for part in links):
        if not is_true(text_at(link, "gravity", "true")):
            yield link.note("<gravity> is ignored: the link has weight.")
        if is_true(text_at(link, "kinematic")):
            yield link.note("<kinematic> is ignored: the link has dynamics.")
        for path in "inertial/fluid_added_mass", "velocity_decay":
            if any(value.content.strip("0. ") for node in link.all(path) for value in node.elements()):
                yield link.note(f"<{path}> is ignored.")
    for node in (*model.all("model_state"), *model.all("include/model_state")):
        yield node.note("<model_state> is ignored: the model is read with its joints at 0.", warn=False)
    for node in model.elements():
        coupling = node.tag == "plugin" and "mimic" in node.get("filename", "").lower()
        if coupling or node.tag in ("drake:joint", "drake:ball_constraint", "drake:linear_bushing_rpy"):
            yield node.note(f"<{node.tag}> is ignored, and with it the forces that it adds.")
