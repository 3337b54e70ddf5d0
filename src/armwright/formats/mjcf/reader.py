"""Reading MJCF. MuJoCo's compiler settles defaults, units, orientations and inertias."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from armwright.findings import Finding
from armwright.formats.common import connect, describe, free_base_note, mount, round_size
from armwright.formats.extension import apply_extension, local_name
from armwright.formats.mjcf.joints import MjcfJoints
from armwright.formats.mjcf.loops import read_loops
from armwright.formats.mjcf.source import MjcfFile
from armwright.formats.urdf.reader import read_origin
from armwright.formats.xml import Node, parse_xml
from armwright.model.description import Description, Joint, Link, MjcfSource, Shape
from armwright.model.tree import fresh_name
from armwright.spatial import Inertia, Transform
from armwright.spatial.rotations import rotation_quaternion
from armwright.values import Array

EXTENSION_TEXT = "armwright"  # the name of the <custom><text> that holds the extension
_rotation = functools.lru_cache(256)(rotation_quaternion)  # most parts share a few


def read_mjcf(root: Node, source: str, folder: str) -> Description:
    with np.errstate(all="ignore"):  # MuJoCo lets infinities through; links and joints refuse them by name
        description = MjcfReader(MjcfFile(root, source, folder)).description()
    for text in root.all("custom/text"):
        if text.get("name") == EXTENSION_TEXT:
            holder = parse_xml(f"<holder>{text.attribute('data')}</holder>", text.place)
            description = _restore(apply_extension(description, holder), holder)
    return description


class MjcfReader:
    def __init__(self, mjcf: MjcfFile) -> None:
        self.mjcf, self.mujoco, self.model = mjcf, mjcf.mujoco, mjcf.model
        model = self.model
        bodies = [model.body(i).name for i in range(model.nbody)]
        joints = [model.joint(i).name for i in range(model.njnt)]
        self.sites = {site: model.site(site.id).name for site in mjcf.spec.sites if site.name}
        self.taken = {*bodies, *joints, *self.sites.values()}
        self.bodies = [name or fresh_name(f"body{i}", self.taken) for i, name in enumerate(bodies)]
        self.joints = [name or fresh_name(f"joint{i}", self.taken) for i, name in enumerate(joints)]
        self.joint_places = {joint.id: mjcf.place(joint) for joint in mjcf.spec.joints}
        self.meshes = {geom.id: file for geom, file in mjcf.meshes}
        geoms = [model.geom(i).name for i in range(model.ngeom)]
        named = set(geoms)
        self.geoms = [name or fresh_name(f"geom{i}", named) for i, name in enumerate(geoms)]
        self.paired = {*model.pair_geom1.tolist(), *model.pair_geom2.tolist()}
        self.site_links: dict[str, str] = {}  # the frame that each named site is
        self.properties = MjcfJoints(mjcf, self.joints)
        self.notes = [*mjcf.notes, *self.properties.ignored()]

    def description(self) -> Description:
        parts: list[Link | Joint] = []
        for body in sorted(self.mjcf.spec.bodies, key=lambda body: body.id):
            place = self.mjcf.place(body)
            parts.append(self._link(body.id, place))
            parts += self._joints(body.id, place) if body.id else []
        parts += self._site_frames()
        return describe(
            self.mjcf.root.get("model", ""),
            parts,
            gravity=self.model.opt.gravity if self.mjcf.enabled("GRAVITY") else np.zeros(3),
            locked=self.properties.locked,
            loops=tuple(read_loops(self.mjcf, self.bodies, self.joints)),
            other_sources=tuple(self.mjcf.included),
            notes=tuple(self.notes),
            excluded_pairs=[(pair.bodyname1, pair.bodyname2) for pair in self.mjcf.spec.excludes],
            place=self.mjcf.source,
            mjcf=(MjcfSource(self.mjcf.text, self.mjcf.source, self.mjcf.folder),),
        )

    def _link(self, i: int, place: str) -> Link:
        model = self.model
        principal = Inertia(float(model.body_mass[i]), tensor=np.diag(model.body_inertia[i]))
        inertia = principal.transformed(_pose(model.body_ipos[i], model.body_iquat[i]))
        geoms = range(model.body_geomadr[i], model.body_geomadr[i] + model.body_geomnum[i])
        shapes = tuple(filter(None, map(self._shape, geoms)))
        return Link(self.bodies[i], inertia, shapes, self.mjcf.folder, place=place)

    def geom_kind(self, i: int) -> str:
        name: str = self.mujoco.mjtGeom(self.model.geom_type[i]).name
        return name.removeprefix("mjGEOM_").lower()

    def geom_pose(self, i: int) -> Transform:
        """As the file gives it. MuJoCo has moved a mesh's geom to the mesh's centre."""
        model, mesh = self.model, self.model.geom_dataid[i]
        pose = _pose(model.geom_pos[i], model.geom_quat[i])
        return pose if mesh < 0 else pose @ _pose(model.mesh_pos[mesh], model.mesh_quat[mesh]).inverse()

    def geom_colour(self, i: int) -> tuple[float, ...]:
        model = self.model
        rgba = model.geom_rgba[i] if model.geom_matid[i] < 0 else model.mat_rgba[model.geom_matid[i]]
        return tuple(round(channel, 6) for channel in rgba.tolist())

    def _shape(self, i: int) -> Shape | None:
        """An ellipsoid, or a mesh that no file holds, collides as the box round it."""
        model, file = self.model, self.meshes.get(i)
        kind: Any = self.geom_kind(i)
        half = model.geom_size[i]
        collides = bool(model.geom_contype[i] or model.geom_conaffinity[i]) or i in self.paired
        if file:
            kind, size = "mesh", file.scale
        elif kind in ("sphere", "cylinder", "capsule"):
            size = np.array(round_size(kind, half[0], 0.0 if kind == "sphere" else 2 * half[1]))
        elif kind == "box" or (collides and kind in ("ellipsoid", "mesh", "sdf")):
            kind, size = "box", 2 * half
        else:
            if collides and kind == "plane":
                self._note_plane(i)
            return None
        origin = (
            self.geom_pose(i) @ file.T_geom_mesh if file else _pose(model.geom_pos[i], model.geom_quat[i])
        )
        path = file.path if file else ""
        return Shape(kind, size, origin, collides, path, self.geom_colour(i), name=self.geoms[i])

    def _note_plane(self, i: int) -> None:
        """No shape is a plane. A clearance's own floor covers one that is level and not above the origin."""
        pose, name = self.geom_pose(i), self.geoms[i]
        if self.model.geom_bodyid[i] or pose.rotation[2, 2] < 1 - 1e-9 or pose.translation[2] > 0:
            message = (
                f"{self.mjcf.source}: the plane {name or i!r} is an obstacle only if this file is also "
                "given as the scene."
            )
            self.notes.append(Finding("note", "shapes", name, message))

    def _joints(self, i: int, place: str) -> Iterator[Link | Joint]:
        """A body's joints apply in order, each about its own anchor in the body's frame."""
        model, name, parent = self.model, self.bodies[i], self.bodies[self.model.body_parentid[i]]
        T_parent_body = _pose(model.body_pos[i], model.body_quat[i])
        joints = range(model.body_jntadr[i], model.body_jntadr[i] + model.body_jntnum[i])
        if joints and model.jnt_type[joints[0]] == self.mujoco.mjtJoint.mjJNT_FREE:
            self.notes.append(free_base_note(name, f"{place}: Body {name!r}"))
            joints = range(0)
        if not joints:
            yield mount(parent, name, T_parent_body, self.taken, place)
        for j in joints:
            T_body_anchor, between = Transform(translation=model.jnt_pos[j]), f"{self.joints[j]}_axis"
            if j == joints[-1]:
                joint = self._joint(j, parent, name, T_parent_body @ T_body_anchor)
                yield from connect(joint, T_body_anchor.inverse(), between, self.taken)
            else:
                link = Link(fresh_name(between, self.taken), place=place)
                yield from (link, self._joint(j, parent, link.name, T_parent_body @ T_body_anchor))
                parent, T_parent_body = link.name, T_body_anchor.inverse()

    def _joint(self, j: int, parent: str, child: str, origin: Transform) -> Joint:
        properties, limits = self.properties, self.properties.limits(j)
        turning: Any = "revolute" if np.isfinite(properties.range[j]).any() else "continuous"
        joint = Joint(
            self.joints[j],
            "prismatic" if self.model.jnt_type[j] == self.mujoco.mjtJoint.mjJNT_SLIDE else turning,
            parent,
            child,
            origin,
            self.model.jnt_axis[j],
            limits,
            properties.drive(j),
            properties.mimics.get(j),
            place=self.joint_places[j],
        )
        reference = float(properties.reference[j])
        return replace(joint, origin=joint.transform(-reference)) if reference else joint

    def _site_frames(self) -> Iterator[Link | Joint]:
        model, bodies = self.model, set(self.bodies)
        for site, name in self.sites.items():
            body, place = self.bodies[model.site_bodyid[site.id]], self.mjcf.place(site)
            origin = _pose(model.site_pos[site.id], model.site_quat[site.id])
            self.site_links[site.name] = name
            if name == body and np.array_equal(origin.matrix(), np.eye(4)):
                continue
            if name in bodies:
                name = self.site_links[site.name] = fresh_name(f"{name}_site", self.taken)
                message = f"{place}: site {site.name!r} has a body's name, so its frame is {name!r}."
                self.notes.append(Finding("warning", "renamed", name, message))
            yield from (Link(name, place=place), mount(body, name, origin, self.taken, place))


def _pose(position: Array, quat_wxyz: Array) -> Transform:
    return Transform(_rotation(*quat_wxyz.tolist()), position)


def pose_attributes(pose: Transform) -> dict[str, Array]:
    from scipy.spatial.transform import Rotation

    if np.array_equal(pose.rotation, np.eye(3)):
        return {"pos": pose.translation}
    return {
        "pos": pose.translation,
        "quat": Rotation.from_matrix(pose.rotation.copy()).as_quat(True, scalar_first=True),
    }


def _restore(description: Description, holder: Node) -> Description:
    """The names of fixed joints, the links between joints, and the meshes that MuJoCo could not open."""
    welds: dict[str, str] = {}
    meshes: dict[str, list[Shape]] = {}
    for node in holder.descendants():
        if local_name(node) == "weld":
            welds[node.attribute("child")] = node.attribute("name")
        elif local_name(node) == "between":
            description = _with_link_between(description, node)
        elif local_name(node) == "mesh":
            scale, collides = np.array(node.numbers("scale", 3)), node.get("use") == "collision"
            rgba = tuple(node.numbers("rgba", 4)) if "rgba" in node.attrib else None
            shape = Shape("mesh", scale, read_origin(node), collides, node.attribute("filename"), rgba)
            meshes.setdefault(node.attribute("link"), []).append(shape)
    links = (replace(link, shapes=(*link.shapes, *meshes.get(link.name, ()))) for link in description.links)
    joints = (j if j.moves else replace(j, name=welds.get(j.child, j.name)) for j in description.joints)
    return replace(description, links=tuple(links), joints=tuple(joints))


def _with_link_between(description: Description, node: Node) -> Description:
    """Give the link after a joint, which was read with its body's axes, its own name and axes again."""
    name, turn = node.attribute("link"), read_origin(node)
    old = next((joint.child for joint in description.joints if joint.name == node.get("joint")), None)

    def adjusted(joint: Joint) -> Joint:
        if joint.child == old:
            return replace(joint, child=name, origin=joint.origin @ turn, axis=joint.axis @ turn.rotation)
        if joint.parent == old:
            return replace(joint, parent=name, origin=turn.inverse() @ joint.origin)
        return joint

    links = (replace(link, name=name) if link.name == old else link for link in description.links)
    return replace(description, links=tuple(links), joints=tuple(map(adjusted, description.joints)))
