"""Writing MJCF, with every inertia explicit and none invented."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from armwright.errors import DescriptionError, listed
from armwright.findings import Finding
from armwright.formats.extension import new_extension
from armwright.formats.mjcf.kept import Kept, keep_sources
from armwright.formats.mjcf.mechanisms import DRIVE_ATTRIBUTES, SPRING_ATTRIBUTES, Mechanisms, has_bias
from armwright.formats.mjcf.meshes import MeshAssets
from armwright.formats.mjcf.reader import EXTENSION_TEXT, pose_attributes
from armwright.formats.urdf.writer import add_origin, moved_reference
from armwright.formats.xml import MOST_MJCF_NESTING, Node, add, document, set_attributes
from armwright.model.description import Description, Drive, Joint, Link, Shape
from armwright.model.edits import flatten
from armwright.model.tips import find_tips
from armwright.model.tree import Tree, fresh_name
from armwright.spatial import Transform
from armwright.values import Array

_LEAST = 1e-15  # MuJoCo's least mass and moment for a moving body
_ROUNDING = 1e-13
_WORKAROUND = "Correct its inertia, or save the robot as URDF."


@dataclass(frozen=True)
class SavedMjcf:
    text: str
    meshes: dict[Path, bytes]  # converted for MuJoCo, by where the text expects them
    notes: list[Finding]  # on what MJCF could not take


def write_mjcf(
    description: Description, path: Path, stand_ins: Mapping[str, Drive] | None = None
) -> SavedMjcf:
    """What a file at `path` is to hold. MuJoCo gets the `stand_ins`, by joint, as its drives."""
    kept, released = keep_sources(description, str(path.parent))
    flat = flatten(replace(released, order=None), weld_equal_limits=True)
    writer = _MjcfWriter(replace(flat, order=description.order), kept, path, stand_ins or {})
    return SavedMjcf(document(writer.root), writer.meshes.files, writer.notes)


class _MjcfWriter:
    def __init__(self, true: Description, kept: Kept, path: Path, stand_ins: Mapping[str, Drive]) -> None:
        felt = [x.with_drive(stand_ins[x.name]) if x.name in stand_ins else x for x in true.joints]
        flat = replace(true, joints=felt) if stand_ins else true
        self.tree, self.kept, self.folder = Tree.of(flat), kept, str(path.parent)
        self.notes: list[Finding] = []
        self.still = self.tree.welded_to_root()
        self.tips = (flat.tip,) if flat.tip else find_tips(self.tree)
        self.places = {key: i for i, key in enumerate(kept.numbers) if key[0] == "geom"}
        self.mechanisms = Mechanisms(flat, self.tree, kept)
        self.bodies = {
            link: self._body_name(link)
            for link in self.tree.links
            if not (self._is_between_joints(link) or self._is_site(link))
        }
        pairs = [pair for pair in flat.excluded_pairs if set(pair) <= self.bodies.keys()]
        joints = [self.mechanisms.plain(joint) for joint in flat.joints]
        self.extension = new_extension(true, replace(flat, joints=joints, tip=None, excluded_pairs=pairs))

        self.root = Node("mujoco", model=flat.name)
        add(self.root, "compiler", angle="radian", inertiafromgeom="false")
        # Euler's method takes a servo's damping explicitly, and is unstable at usual gains.
        solver = {"integrator": "implicitfast"} if self.mechanisms.new_servos else {}
        option = add(self.root, "option", **solver | kept.option, gravity=flat.gravity)
        option.extend([Node("flag", kept.flags)] if kept.flags else [])
        add(self.root, "extension").extend(kept.sections["extension"])
        self.meshes = MeshAssets(add(self.root, "asset"), path)
        self._add_bodies(world := add(self.root, "worldbody"))
        kept.restore_digits(world)
        contact = add(self.root, "contact")
        for a, b in {frozenset(pair): pair for pair in (*self._at_the_base(), *pairs)}.values():
            add(contact, "exclude", body1=self.bodies[a], body2=self.bodies[b])
        self.mechanisms.write(self.root, self.bodies)
        if rescaled := self.mechanisms.rescaled:
            message = (
                f"The edits gave {listed(rescaled)} new actuators, whose controls differ from the source's: "
                "each is a goal position where there is a servo, and otherwise a torque."
            )
            self._not_saved(flat.name, message)
        self._note_unsupported_terms(flat)
        if len(self.extension):
            data = ElementTree.tostring(self.extension, encoding="unicode")
            add(add(self.root, "custom"), "text", name=EXTENSION_TEXT, data=data)
        self.root[:] = [section for section in self.root if len(section) or section.attrib]
        if unused := sum(node.tag.endswith(":mesh") for node in self.extension):
            message = f"{unused} meshes are not found or cannot be read, so MuJoCo will not have them."
            self._not_saved(flat.name, f"{message} Their names are kept for converting back.")

    def _not_saved(self, subject: str, message: str) -> None:
        self.notes.append(Finding("warning", "not-saved", subject, message))

    def _add_bodies(self, world: Node) -> None:
        tree = self.tree
        root = world if tree.root == "world" else add(world, "body", name=tree.root)
        self._fill(root, tree.links[tree.root])
        bodies = {tree.root: (root, 1)}
        for last in tree.joints:
            if self._is_between_joints(last.child):
                continue
            joints = [last]
            while self._is_between_joints(joints[0].parent):
                joints.insert(0, tree.joint_to[joints[0].parent])
            parent, depth = bodies[joints[0].parent]
            if self._is_site(last.child):
                add(
                    parent,
                    "site",
                    name=last.child,
                    **pose_attributes(last.origin),
                    **self.kept.sites[last.child],
                )
                add(self.extension, "armwright:weld", name=last.name, child=last.child)
                continue
            if depth > MOST_MJCF_NESTING - 10:
                raise DescriptionError(f"MJCF cannot nest bodies over {depth} deep. Save the robot as URDF.")
            body = add(parent, "body", name=self.bodies[last.child], **self.kept.bodies.get(last.child, {}))
            if parent is not world:
                body.attrib.pop("mocap", None)
            elif last.child in self.kept.loose:  # an object beside the arm
                add(body, "joint", **self.kept.loose[last.child])
            bodies[last.child] = body, depth + 1
            self._add_joints(body, joints)
            self._fill(body, tree.links[last.child])
        self._require_inertia()

    def _is_between_joints(self, name: str) -> bool:
        """A bare link between two moving joints of one body, or on the axis of a source body's joint."""
        link, before, after = self.tree.links[name], self.tree.joint_to.get(name), self.tree.joints_from[name]
        bare = link.massless and not link.shapes and name not in self.tips and name not in self.kept.bodies
        if not (bare and before is not None and before.moves and len(after) == 1):
            return False
        on_axis = before.name in self.kept.joints and after[0].child in self.kept.bodies
        return after[0].moves or on_axis

    def _is_site(self, name: str) -> bool:
        """One that is still a bare frame on a body."""
        link, before = self.tree.links[name], self.tree.joint_to.get(name)
        bare = link.massless and not link.shapes and not self.tree.joints_from[name]
        return bare and name in self.kept.sites and name not in self.kept.bodies and before is not None

    def _body_name(self, link: str) -> str:
        if link != "world" or link == self.tree.root:
            return link
        name = fresh_name(link, set(self.tree.links))
        self._not_saved(link, f"MJCF reserves the name 'world', so that link is saved as {name!r}.")
        return name

    def _add_joints(self, body: Node, joints: list[Joint]) -> None:
        last, T_joint_body, anchors = joints[-1], Transform(), []
        for joint in reversed(joints):
            anchors.append((joint, T_joint_body.inverse()))
            reference = float(self.kept.joints.get(joint.name, {}).get("ref", 0)) * joint.moves
            T_joint_body = joint.transform(reference) @ T_joint_body
        set_attributes(body, **pose_attributes(T_joint_body))
        if not last.moves:
            add(self.extension, "armwright:weld", name=last.name, child=body.attrib["name"])
        for joint, T_body_joint in (anchor for anchor in reversed(anchors) if anchor[0].moves):
            kind = "slide" if joint.kind == "prismatic" else "hinge"
            node = add(body, "joint", name=joint.name, type=kind, axis=T_body_joint.rotation @ joint.axis)
            if T_body_joint.translation.any():
                set_attributes(node, pos=T_body_joint.translation)
            set_attributes(node, **self.mechanisms.joint_attributes(joint))
            if joint is not last:
                between = add(self.extension, "armwright:between", joint=joint.name, link=joint.child)
                add_origin(between, Transform(T_body_joint.rotation))

    def _fill(self, body: Node, link: Link) -> None:
        if body.tag == "body" and not link.massless:
            self._add_inertial(body, link)
        if link.name in self.tips or link.name in self.kept.sites:
            add(body, "site", name=self.bodies[link.name], **self.kept.sites.get(link.name, {}))
        whole = self.kept.whole[link.name]
        for shape in (shape for shape in link.shapes if not shape.assumed and shape.name not in whole):
            self._add_shape(body, link, shape)
        for name, geom in whole.items():
            if geom["type"] == "mesh":
                add(body, "geom", **geom, mesh=self.meshes.add(self.kept.meshes[link.name, name]))
            elif geom["type"] != "plane" or link.name in self.still:  # a floor cannot move
                add(body, "geom", **geom)
        if whole:  # contacts are solved in the order of the geoms
            body[:] = sorted(body, key=lambda node: self.places.get((node.tag, node.get("name", "")), -1))

    def _add_inertial(self, body: Node, link: Link) -> None:
        """In principal axes, since MuJoCo's own eigenvectors of a full tensor are good to only 1e-6."""
        moments, axes = self._inertia(link)
        read, given = self.kept.inertials.get(link.name, (None, {}))
        if read is not None and np.array_equal(read.parameters, link.inertia.parameters):
            add(body, "inertial", **given)
        elif link.inertia.mass >= 0 and moments[0] >= 0 and moments[0] + moments[1] >= moments[2]:
            inertial = add(body, "inertial", mass=link.inertia.mass, diaginertia=moments)
            set_attributes(inertial, **pose_attributes(Transform(axes, link.inertia.com)))
        elif link.name in self.still:
            message = "has an inertia that MuJoCo refuses. It is fixed, so it is saved with none."
            self._not_saved(link.name, f"{link.label} {message}")
        else:
            raise link.error(
                f"has an inertia that no real body can have, which MuJoCo refuses. {_WORKAROUND}"
            )

    def _inertia(self, link: Link) -> tuple[Array, Array]:
        """A point mass or a thin rod gets the least moments, if its joint's rotor gives it inertia anyway."""
        (moments, axes), joint = _principal(link), self.tree.joint_to.get(link.name)
        if joint and joint.drive.rotor_inertia and 0 <= moments[0] < _LEAST:
            moments = moments + 10 * _LEAST
        return moments, axes

    def _require_inertia(self) -> None:
        solid = {
            n
            for n, link in self.tree.links.items()
            if min(link.inertia.mass, *self._inertia(link)[0]) >= _LEAST
        }
        for joint in reversed(self.tree.joints):
            if not joint.moves and joint.child in solid:
                solid.add(joint.parent)
        moving = [joint.child for joint in self.tree.joints if joint.moves]
        if lacking := [link for link in moving if link not in solid and not self._is_between_joints(link)]:
            raise DescriptionError(
                f"MuJoCo needs a mass and three moments on every moving link, and none is invented for "
                f"{listed(lacking)}. Give them inertias, or save the robot as URDF."
            )

    def _add_shape(self, body: Node, link: Link, shape: Shape) -> None:
        colour, key = {"rgba": shape.rgba} if shape.rgba else {}, (link.name, shape.name)
        form: dict[str, Any]
        if shape.kind != "mesh":
            width, _, height = shape.size
            radius, length = width / 2, height - width if shape.kind == "capsule" else height
            form = {"size": {"box": shape.size / 2, "sphere": [radius]}.get(shape.kind, [radius, length / 2])}
            if min(form["size"]) <= 0:
                return  # it has no volume, and MuJoCo refuses it
        elif mesh := self.meshes.name(link, shape, self.kept.meshes.get(key)):
            form = {"mesh": mesh}
        else:
            use, name = "collision" if shape.collision else "visual", self.bodies[link.name]
            file = moved_reference(shape.mesh, link.folder, self.folder)
            kept = add(self.extension, "armwright:mesh", link=name, use=use, filename=file)
            set_attributes(kept, scale=shape.size, **colour)
            add_origin(kept, shape.origin)
            return
        role = self.kept.geoms.get(key, {"group": 3} if shape.collision else {"contype": 0, "conaffinity": 0})
        add(body, "geom", type=shape.kind, **form, **role, **colour, **pose_attributes(shape.origin))

    def _at_the_base(self) -> Iterator[tuple[str, str]]:
        """MuJoCo skips the contacts across a joint, unless one side is fixed to the world. These are those.

        Where an MJCF source had the same two bodies so, its own choice stands.
        """
        first: set[str] = set()
        for joint in self.tree.joints:
            if joint.parent in (self.still if joint.moves else first) or (
                joint.parent in first and self._is_between_joints(joint.parent)
            ):
                first.add(joint.child)
        solid = [x.name for x in self.tree.links.values() if any(shape.collision for shape in x.shapes)]
        loose = self.kept.loose.keys() & self.still
        base = self.still - loose - {joint.child for link in loose for joint in self.tree.below(link)}
        for a, b in itertools.product(*([name for name in solid if name in x] for x in (base, first))):
            if not (a in self.kept.static and b in self.kept.bodies):
                yield a, b

    def _note_unsupported_terms(self, flat: Description) -> None:
        unsupported: dict[str, list[str]] = {}
        for joint in flat.joints:
            felt = [*DRIVE_ATTRIBUTES, *SPRING_ATTRIBUTES, *["offset"] * has_bias(joint.drive)]
            terms = [term for term in joint.drive.acting if term not in felt]
            unfelt = "servo_heating", "servo_max_velocity", "servo_max_acceleration", "servo_dead_band"
            terms += [term for term in unfelt if getattr(joint.drive, term)]
            terms += ["servo"] if joint.mimic and joint.drive.servo_kp else []
            if joint.drive.rotor_inertia and joint.drive.coupling and not self._on_one_chain(joint):
                terms.append("rotor_inertia across branches")
            for term in terms:
                unsupported.setdefault(term, []).append(joint.name)
        if unsupported:
            told = "; ".join(f"the {term} of {listed(names)}" for term, names in unsupported.items())
            self._not_saved(flat.name, f"MuJoCo will not feel {told}. It is saved for Armwright.")

    def _on_one_chain(self, joint: Joint) -> bool:
        """MuJoCo's mass matrix has entries only between a joint and those that carry it."""
        names = {joint.name, *joint.drive.shares}
        group = [x for x in self.tree.joints if x.name in names]  # depth first
        return all(outer in self.tree.below(inner.child) for inner, outer in itertools.pairwise(group))


def _principal(link: Link) -> tuple[Array, Array]:
    """Ascending moments, and their axes as a rotation. Rounding must not make a plate impossible."""
    moments, axes = np.linalg.eigh(link.inertia.central_tensor)
    rounding = _ROUNDING * np.abs(link.inertia.tensor).max()
    moments[np.abs(moments) <= rounding] = 0.0
    if moments[2] <= moments[0] + moments[1] + rounding:
        moments[2] = min(moments[2], moments[0] + moments[1])
    return moments, axes * np.sign(np.linalg.det(axes))
