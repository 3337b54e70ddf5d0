"""Writing MJCF, with every inertia explicit and none invented."""

import itertools
import math
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np

from armwright.errors import DescriptionError, listed
from armwright.findings import Finding
from armwright.formats.assets import find_asset, relative_to
from armwright.formats.extension import new_extension
from armwright.formats.mjcf.reader import EXTENSION_TEXT
from armwright.formats.urdf.writer import add_origin, moved_reference
from armwright.formats.xml import MOST_MJCF_NESTING, Node, add, document, set_attributes
from armwright.model.description import Description, Drive, Joint, JointLimits, Link, Shape
from armwright.model.edits import flatten
from armwright.model.tree import Tree, find_tips, fresh_name
from armwright.spatial import Transform
from armwright.values import Array

_LEAST = 1e-15  # MuJoCo's least mass and moment for a moving body
_ROUNDING = 1e-13
_MESH_TYPES = (".stl", ".obj", ".msh")
_DRIVE_ATTRIBUTES = {"rotor_inertia": "armature", "damping": "damping", "friction": "frictionloss"}
_WORKAROUND = "Correct its inertia, or save the robot as URDF."


def write_mjcf(description: Description, folder: str) -> tuple[str, list[Finding]]:
    """The text of a file in `folder`, and notes on what MJCF could not take."""
    writer = _MjcfWriter(flatten(description, weld_equal_limits=True), folder)
    return document(writer.root), writer.notes


class _MjcfWriter:
    def __init__(self, flat: Description, folder: str) -> None:
        self.tree, self.folder = Tree.of(flat), folder
        self.notes: list[Finding] = []
        self.still = self.tree.welded_to_root()
        self.tips = (flat.tip,) if flat.tip else find_tips(self.tree)
        self.extension = new_extension(flat, _as_plain_mjcf(flat))
        self.meshes: dict[tuple[Any, ...], str] = {}

        self.root = Node("mujoco", model=flat.name)
        add(self.root, "compiler", angle="radian", inertiafromgeom="false")
        add(self.root, "option", gravity=flat.gravity)
        self.assets = add(self.root, "asset")
        self._add_bodies(add(self.root, "worldbody"))
        self._add_couplings_and_motors()
        self._note_unsupported_terms(flat)
        if len(self.extension):
            data = ElementTree.tostring(self.extension, encoding="unicode")
            add(add(self.root, "custom"), "text", name=EXTENSION_TEXT, data=data)
        self.root[:] = [section for section in self.root if len(section) or section.attrib]
        if unused := sum(node.tag.endswith(":mesh") for node in self.extension):
            message = f"{unused} meshes are not found, or are not STL or OBJ, so MuJoCo will not show them."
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
            if depth > MOST_MJCF_NESTING - 10:
                raise DescriptionError(f"MJCF cannot nest bodies over {depth} deep. Save the robot as URDF.")
            body = add(parent, "body", name=self._body_name(last.child))
            bodies[last.child] = body, depth + 1
            self._add_joints(body, joints)
            self._fill(body, tree.links[last.child])
        self._require_inertia()

    def _is_between_joints(self, name: str) -> bool:
        """A bare link between two moving joints, which MJCF writes as two joints in one body."""
        link, before, after = self.tree.links[name], self.tree.joint_to.get(name), self.tree.joints_from[name]
        bare = link.massless and not link.shapes and name not in self.tips
        return bare and before is not None and before.moves and len(after) == 1 and after[0].moves

    def _body_name(self, link: str) -> str:
        if link != "world":
            return link
        name = fresh_name(link, set(self.tree.links))
        self._not_saved(link, f"MJCF reserves the name 'world', so that link is saved as {name!r}.")
        return name

    def _add_joints(self, body: Node, joints: list[Joint]) -> None:
        last, T_joint_body, anchors = joints[-1], Transform(), []
        for joint in reversed(joints):
            anchors.append((joint, T_joint_body.inverse()))
            T_joint_body = joint.origin @ T_joint_body
        _place(body, T_joint_body)
        if not last.moves:
            add(self.extension, "armwright:weld", name=last.name, child=body.attrib["name"])
            return
        for joint, T_body_joint in reversed(anchors):
            _add_joint(body, joint, T_body_joint)
            if joint is not last:
                between = add(self.extension, "armwright:between", joint=joint.name, link=joint.child)
                add_origin(between, Transform(T_body_joint.rotation))

    def _fill(self, body: Node, link: Link) -> None:
        if body.tag == "body" and not link.massless:
            self._add_inertial(body, link)
        if link.name in self.tips:
            add(body, "site", name=body.get("name", link.name))
        for shape in (shape for shape in link.shapes if not shape.assumed):
            self._add_shape(body, link, shape)

    def _add_inertial(self, body: Node, link: Link) -> None:
        """In principal axes, since MuJoCo's own eigenvectors of a full tensor are good to only 1e-6."""
        moments, axes = _principal(link)
        if link.inertia.mass >= 0 and moments[0] >= 0 and moments[0] + moments[1] >= moments[2]:
            inertial = add(body, "inertial", mass=link.inertia.mass, diaginertia=moments)
            _place(inertial, Transform(axes, link.inertia.com))
        elif link.name in self.still:
            message = "has an inertia that MuJoCo refuses. It is fixed, so it is saved with none."
            self._not_saved(link.name, f"{link.label} {message}")
        else:
            raise link.error(
                f"has an inertia that no real body can have, which MuJoCo refuses. {_WORKAROUND}"
            )

    def _require_inertia(self) -> None:
        solid = {
            n for n, link in self.tree.links.items() if min(link.inertia.mass, *_principal(link)[0]) >= _LEAST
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
        colour = {"rgba": shape.rgba} if shape.rgba else {}
        form: dict[str, Any]
        if shape.kind != "mesh":
            width, _, height = shape.size
            radius, length = width / 2, height - width if shape.kind == "capsule" else height
            form = {"size": {"box": shape.size / 2, "sphere": [radius]}.get(shape.kind, [radius, length / 2])}
            if min(form["size"]) <= 0:
                return  # it has no volume, and MuJoCo refuses it
        elif (path := find_asset(shape.mesh, link.folder)) and path.lower().endswith(_MESH_TYPES):
            form = {"mesh": self._mesh_name(path, shape.size)}
        else:
            use, name = "collision" if shape.collision else "visual", body.get("name", link.name)
            file = moved_reference(shape.mesh, link.folder, self.folder)
            kept = add(self.extension, "armwright:mesh", link=name, use=use, filename=file)
            set_attributes(kept, scale=shape.size, **colour)
            add_origin(kept, shape.origin)
            return
        role = {"group": 3} if shape.collision else {"contype": 0, "conaffinity": 0}
        _place(add(body, "geom", type=shape.kind, **form, **role, **colour), shape.origin)

    def _mesh_name(self, path: str, scale: Array) -> str:
        key = (path, *scale)
        if key not in self.meshes:
            self.meshes[key] = f"mesh{len(self.meshes)}"
            add(self.assets, "mesh", name=self.meshes[key], file=relative_to(self.folder, path), scale=scale)
        return self.meshes[key]

    def _add_couplings_and_motors(self) -> None:
        tendons, equalities, actuators = (add(self.root, tag) for tag in ("tendon", "equality", "actuator"))
        for joint in self.tree.joints:
            if _mjcf_drive(joint).coupling:  # a fixed tendon's length is the drive's coordinate
                tendon = add(tendons, "fixed", name=joint.name, **_drive_attributes(joint.drive))
                for name, share in (joint.name, 1.0), *joint.drive.shares.items():
                    add(tendon, "joint", joint=name, coef=share)
            if joint.mimic:
                line = [joint.mimic.offset, joint.mimic.multiplier, 0, 0, 0]
                add(equalities, "joint", joint1=joint.name, joint2=joint.mimic.leader, polycoef=line)
            elif joint.moves:
                add(actuators, "motor", name=joint.name, joint=joint.name)

    def _note_unsupported_terms(self, flat: Description) -> None:
        unsupported: dict[str, list[str]] = {}
        for joint in flat.joints:
            terms = [term for term in joint.drive.acting if term not in _DRIVE_ATTRIBUTES]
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


def _add_joint(body: Node, joint: Joint, T_body_joint: Transform) -> None:
    kind, limits = "slide" if joint.kind == "prismatic" else "hinge", _mjcf_limits(joint)
    node = add(body, "joint", name=joint.name, type=kind, axis=T_body_joint.rotation @ joint.axis)
    if T_body_joint.translation.any():
        set_attributes(node, pos=T_body_joint.translation)
    if not joint.drive.coupling:
        set_attributes(node, **_drive_attributes(joint.drive))
    if math.isfinite(limits.lower) or math.isfinite(limits.upper):
        set_attributes(node, range=[limits.lower, limits.upper])
    if math.isfinite(limits.effort):
        set_attributes(node, actuatorfrcrange=[-limits.effort, limits.effort])


def _drive_attributes(drive: Drive) -> dict[str, float]:
    return {key: getattr(drive, term) for term, key in _DRIVE_ATTRIBUTES.items() if getattr(drive, term)}


def _mjcf_drive(joint: Joint) -> Drive:
    """Motors get no gear, so that a control is the joint's torque."""
    drive = joint.drive
    coupling = drive.coupling if _drive_attributes(drive) else ()
    return Drive(drive.rotor_inertia, drive.damping, drive.friction, coupling=coupling)


def _mjcf_limits(joint: Joint) -> JointLimits:
    """A follower gets none: MuJoCo would enforce them, and URDF files often get them wrong."""
    limits = joint.limits
    return JointLimits() if joint.mimic else JointLimits(limits.lower, limits.upper, effort=limits.effort)


def _as_plain_mjcf(flat: Description) -> Description:
    joints = [replace(joint, limits=_mjcf_limits(joint), drive=_mjcf_drive(joint)) for joint in flat.joints]
    return replace(flat, joints=joints, tip=None)


def _principal(link: Link) -> tuple[Array, Array]:
    """Ascending moments, and their axes as a rotation. Rounding must not make a plate impossible."""
    moments, axes = np.linalg.eigh(link.inertia.central_tensor)
    rounding = _ROUNDING * np.abs(link.inertia.tensor).max()
    moments[np.abs(moments) <= rounding] = 0.0
    if moments[2] <= moments[0] + moments[1] + rounding:
        moments[2] = min(moments[2], moments[0] + moments[1])
    return moments, axes * np.sign(np.linalg.det(axes))


def _place(node: Node, pose: Transform) -> None:
    from scipy.spatial.transform import Rotation

    set_attributes(node, pos=pose.translation)
    if not np.array_equal(pose.rotation, np.eye(3)):
        set_attributes(node, quat=Rotation.from_matrix(pose.rotation.copy()).as_quat(True, scalar_first=True))
