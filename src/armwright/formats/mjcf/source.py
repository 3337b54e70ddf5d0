"""An MJCF file and its includes, compiled by MuJoCo without the assets that no physics depends on."""

import os
import re
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

import numpy as np

from armwright.errors import DescriptionError, import_extra, listed
from armwright.findings import Finding, Severity
from armwright.formats.assets import MOST_INCLUDES, find_asset, read_bytes
from armwright.formats.common import WORKAROUNDS
from armwright.formats.xml import MOST_MJCF_NESTING, Node, parse_xml
from armwright.model.description import MISSING_MESH
from armwright.model.tree import check_size
from armwright.spatial import Transform
from armwright.spatial.rotations import rotation_quaternion
from armwright.values import Array

_NOT_FINITE = re.compile(r"(?=[-+.\de\s]*nan)(?:[-+.\de\s]|nan)*+", re.IGNORECASE)
_IDENTITY = Transform()
_UNUSED_SECTIONS = ("sensor", "visual", "size", "statistic")


def import_mujoco() -> Any:
    return import_extra("mujoco", "mjcf", "Reading MJCF, or simulating in MuJoCo,")


@dataclass(frozen=True)
class MeshFile:
    """A geom holds the vertices T_geom_mesh · (scale · v)."""

    path: str
    scale: Array
    T_geom_mesh: Transform
    settings: dict[str, str]  # the asset's attributes that bear on contacts


@dataclass
class MjcfFile:
    root: Node
    source: str
    folder: str
    included: list[str] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)
    closures: list[Any] = field(default_factory=list)  # the equalities that close loops
    meshes: list[tuple[Any, MeshFile]] = field(default_factory=list)  # a geom, and its file

    def __post_init__(self) -> None:
        self.mujoco = import_mujoco()
        self._folders = [self.folder]
        self._splice_includes()
        self.text = self._one_element_a_line()
        try:
            self.spec = self.mujoco.MjSpec.from_string(self.text)
            self.spec.compiler.fusestatic = self.spec.compiler.discardvisual = False  # each body is a frame
            self._refuse_what_cannot_be_modelled()
            self._drop_assets()
            self._drop_stale_contacts()
            self.keyframes = self._take_keyframes()
            self.model = self.spec.compile()
        except DescriptionError:
            raise
        except (ValueError, RuntimeError, self.mujoco.FatalError) as error:
            cause = " ".join(str(error).split()).removeprefix("XML ").removeprefix("Error: ")
            raise DescriptionError(
                f"{self._place_in(cause)}: MuJoCo refuses it: {re.sub(r',? line [0-9]+', '', cause)}"
            ) from None

    def place(self, element: Any) -> str:
        """Of an element of MuJoCo's spec."""
        return self._place_in(element.info) if len(self._folders) == 1 else self.source

    def enabled(self, feature: str) -> bool:
        return not self.model.opt.disableflags & getattr(self.mujoco.mjtDisableBit, f"mjDSBL_{feature}").value

    def on_joint(self, actuator: int) -> bool:
        kinds = self.mujoco.mjtTrn
        return int(self.model.actuator_trntype[actuator]) in (kinds.mjTRN_JOINT, kinds.mjTRN_JOINTINPARENT)

    def tendon_arms(self, tendon: int) -> list[tuple[int, float]]:
        """The joints of a fixed tendon, with their coefficients. A spatial tendon has none."""
        model = self.model
        wraps = model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon])
        on_joints = wraps[model.wrap_type[wraps] == self.mujoco.mjtWrap.mjWRAP_JOINT.value]
        return [(model.wrap_objid[i], model.wrap_prm[i]) for i in on_joints if model.wrap_prm[i]]

    def _place_in(self, text: str) -> str:
        line = re.search(r"line (\d+)", text)
        return (
            self._places[int(line[1]) - 1] if line and 0 < int(line[1]) <= len(self._places) else self.source
        )

    def _splice_includes(self) -> None:
        """Here, not in MuJoCo, so that included files get the same encodings, limits and messages."""
        waiting = [(self.root, self.folder, 1)]
        while waiting:
            parent, folder, depth = waiting.pop()
            if depth > MOST_MJCF_NESTING:
                raise parent.error(f"the limit of nesting is {MOST_MJCF_NESTING}.")
            children, pending = [], [(child, folder) for child in reversed(parent.elements())]
            while pending:
                child, home = pending.pop()
                if child.tag == "include":
                    path = self._included_file(child, home)
                    inner = parse_xml(read_bytes(path), path).elements()
                    pending += [(node, os.path.dirname(path)) for node in reversed(inner)]
                elif parent is not self.root or child.tag not in _UNUSED_SECTIONS:
                    children.append(child)
                    waiting.append((child, home, depth + 1))
            parent[:] = children
            self._locate_file(parent, folder)

    def _included_file(self, include: Node, home: str) -> str:
        name = include.attribute("file")
        path = find_asset(name, self.folder) or find_asset(name, home)
        if path is None:
            raise include.error(f"the included file {name} does not exist.")
        if path in self.included or len(self.included) >= MOST_INCLUDES:
            raise include.error(f"{name} is included twice or in a cycle, or is one include too many.")
        self.included.append(path)
        return path

    def _locate_file(self, node: Node, home: str) -> None:
        if node.tag == "model" and "file" in node.attrib:  # another model, for <attach>
            path = self._included_file(node, home)
            self._folders.append(os.path.dirname(path))
            node.set("file", path)
        elif node.tag == "mesh" and home != self.folder and node.get("file"):
            node.set("file", find_asset(node.attrib["file"], home) or node.attrib["file"])

    def _one_element_a_line(self) -> str:
        """So that the line in MuJoCo's message tells the element, and hence its own file and line."""
        nodes = self.root.descendants()
        kinds = [node.tag for node in nodes]
        check_size(self.source, kinds.count("body"), kinds.count("joint"))
        self._places = [node.place for node in nodes]
        for node in nodes:
            node.text, node.tail = "\n", None
            for key, value in list(node.items()):
                if key.startswith(("xmlns", "xsi:")):
                    del node.attrib[key]
                elif key != "name" and _NOT_FINITE.fullmatch(value):
                    raise node.error(f'{key!r} of <{node.tag}> must be numbers, not "{value}".')
        return ElementTree.tostring(self.root, encoding="unicode")

    def _refuse_what_cannot_be_modelled(self) -> None:
        kinds = self.mujoco.mjtEq
        targets = {body.name for body in self.spec.bodies if body.mocap}
        for equality in self.spec.equalities:
            if equality.type == kinds.mjEQ_JOINT:
                continue
            ends = [name for name in (equality.name1, equality.name2) if name]
            what = (
                f"{self.place(equality)}: the <{equality.type.name[5:].lower()}> equality on {listed(ends)}"
            )
            if equality.active and equality.type == kinds.mjEQ_TENDON:
                raise DescriptionError(f"{what} cannot be modelled. Write it as <joint> equalities.")
            if equality.active and not targets.intersection(ends):
                if equality.type not in (kinds.mjEQ_CONNECT, kinds.mjEQ_WELD):
                    raise DescriptionError(f"{what} cannot be modelled. Remove it.")
                self.closures.append(equality)
                continue
            severity: Severity = "warning" if equality.active else "note"
            self.notes.append(Finding(severity, "ignored", equality.name, f"{what} is ignored."))
        for joint in self.spec.joints:
            if joint.type == self.mujoco.mjtJoint.mjJNT_BALL:
                raise DescriptionError(
                    f"{self.place(joint)}, in joint {joint.name!r} of body {joint.parent.name!r}: "
                    f"a ball joint cannot be modelled. {WORKAROUNDS['ball']}"
                )
        if flexes := [flex.name for flex in self.spec.flexes]:
            raise DescriptionError(f"{self.source}: the flex {flexes[0]!r} cannot be modelled. Remove it.")

    def _drop_assets(self) -> None:
        """A mesh's geom becomes a massless speck, unless its inertia or its form needs the mesh."""
        spec, needed = self.spec, set()
        meshes = {mesh.name: mesh for mesh in spec.meshes}
        moving: set[Any] = set()
        for body in spec.bodies[1:]:
            jointed = any(joint.type != self.mujoco.mjtJoint.mjJNT_FREE for joint in body.joints)
            if jointed or body.parent in moving or spec.compiler.settotalmass > 0:
                moving.add(body)
        for geom in spec.geoms:
            mesh = meshes.get(geom.meshname)
            if mesh is not None:
                path = self._mesh_file(mesh)
                file, sheared = _placed(mesh, path)
                # Only MuJoCo can make these, and only from the mesh: a primitive is fitted to it.
                made = not mesh.file or sheared or geom.type.name not in ("mjGEOM_MESH", "mjGEOM_SDF")
                heavy = self._adds_inertia(geom)
                found = not mesh.file or ((made or heavy) and find_asset(path, self.folder))
                self.meshes += [] if made and found else [(geom, file)]
                if found:
                    needed.add(mesh.name)
                    continue
                if heavy:
                    self._lacks_mesh(geom, path, geom.parent in moving)
                geom.type, geom.meshname = self.mujoco.mjtGeom.mjGEOM_SPHERE, ""
                geom.size, geom.mass, geom.density = [1e-6, 0.0, 0.0], 0.0, 0.0
            elif geom.hfieldname and (terrain := spec.hfield(geom.hfieldname)):
                geom.type, geom.hfieldname = self.mujoco.mjtGeom.mjGEOM_BOX, ""
                geom.size, geom.mass, geom.density = [*terrain.size[:2], max(terrain.size[2:])], 0.0, 0.0
                message = f"{self.place(geom)}: the height field is read as a box that holds it."
                self.notes.append(Finding("warning", "ignored", geom.name, message))
        for material in spec.materials:
            material.textures = [""] * len(material.textures)
        for light in spec.lights:
            light.texture = ""
        for name in needed:
            meshes[name].file = meshes[name].file and find_asset(self._mesh_file(meshes[name]), self.folder)
        for asset in (
            *spec.textures,
            *spec.skins,
            *spec.hfields,
            *(meshes[m] for m in reversed(meshes) if m not in needed),
        ):
            spec.delete(asset)

    def _drop_stale_contacts(self) -> None:
        """A pair that names what the file no longer has bears on nothing."""
        spec = self.spec
        excludes = [(x, spec.body, x.bodyname1, x.bodyname2) for x in spec.excludes]
        for pair, find, *names in *excludes, *((x, spec.geom, x.geomname1, x.geomname2) for x in spec.pairs):
            if missing := [name for name in names if find(name) is None]:
                message = f"{self.place(pair)}: the contact pair is ignored, as there is no {missing[0]!r}."
                self.notes.append(Finding("warning", "ignored", missing[0], message))
                spec.delete(pair)

    def _take_keyframes(self) -> list[tuple[str, dict[str, list[float]]]]:
        """Out of the spec, where one of the wrong length would refuse the file."""
        keyframes = []
        for key in self.spec.keys:
            values = {name: list(getattr(key, name)) for name in ("qpos", "qvel", "ctrl")}
            keyframes.append((key.name, {name: x for name, x in values.items() if x}))
            self.spec.delete(key)
        return keyframes

    def _mesh_file(self, mesh: Any) -> str:
        name = os.path.basename(mesh.file) if self.spec.strippath else mesh.file
        path = name if "://" in name else os.path.join(mesh.compiler.meshdir, name)
        if len(self._folders) == 1 or find_asset(path, self.folder):
            return path
        return next(filter(None, (find_asset(path, folder) for folder in self._folders)), path)

    def _adds_inertia(self, geom: Any) -> bool:
        body, modes = geom.parent, self.mujoco.mjtInertiaFromGeom
        mode, (first, last) = body.compiler.inertiafromgeom, body.compiler.inertiagrouprange
        from_geoms = mode == modes.mjINERTIAFROMGEOM_TRUE or (
            mode == modes.mjINERTIAFROMGEOM_AUTO and not body.explicitinertial
        )
        heavy = geom.mass > 0 or (geom.mass != 0 and geom.density > 0)  # an unset mass is NaN
        return from_geoms and heavy and first <= geom.group <= last and body.parent is not None

    def _lacks_mesh(self, geom: Any, path: str, moving: bool) -> None:
        name = geom.parent.name
        cause = f"{self.place(geom)}: the inertia of body {name!r} comes from {path}, which is missing."
        if moving:
            raise DescriptionError(f"{cause} Put the mesh there, or give the body an <inertial>.")
        if not any(note.subject == name for note in self.notes[-1:]):
            message = f"{cause} The body is fixed, so no torque depends on it."
            self.notes.append(Finding("note", MISSING_MESH, name, message))


def _placed(mesh: Any, path: str) -> tuple[MeshFile, bool]:
    """MuJoCo takes a vertex to S Rᵀ (v - refpos). That is a scaling and then a pose, unless it shears."""
    scale, T_geom_mesh, sheared = np.array(mesh.scale), _IDENTITY, False
    if (mesh.refpos.tolist(), mesh.refquat.tolist()) != ([0, 0, 0], [1, 0, 0, 0]) and scale.all():
        linear = scale[:, None] * rotation_quaternion(*mesh.refquat).T
        scale = np.linalg.norm(linear, axis=0) * np.sign(scale)
        sheared = not np.allclose((turn := linear / scale).T @ turn, np.eye(3), rtol=0, atol=1e-6)
        left, _, right = np.linalg.svd(turn)
        T_geom_mesh = Transform(left @ right, -linear @ mesh.refpos)
    method = mesh.inertia.name.removeprefix("mjMESH_INERTIA_").lower()  # it sets the frame of the vertices
    settings = {} if method == "legacy" else {"inertia": method}
    settings |= {"maxhullvert": str(mesh.maxhullvert)} if mesh.maxhullvert > 0 else {}
    return MeshFile(path, scale, T_geom_mesh, settings), sheared
